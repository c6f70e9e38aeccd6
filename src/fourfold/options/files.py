"""The options for counting files and streams. `fourfold.evaluate` describes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

from fourfold.options.flag import Flag, comma_list

ColumnName: TypeAlias = str | int
ColumnNames: TypeAlias = ColumnName | Sequence[ColumnName] | None


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    truth: Annotated[
        ColumnNames, Flag("Columns", "COL", "The true labels: a name, or a position from 1.", str)
    ] = None
    pred: Annotated[ColumnNames, Flag("Columns", "COL", "The predicted labels.", str)] = None
    scores: Annotated[
        ColumnNames,
        Flag(
            "Columns",
            "COL,COL...",
            "The positive class's score, one column for each class, or a column of lists.",
            str,
            comma_list,
        ),
    ] = None
    weights: Annotated[
        ColumnName | None, Flag("Columns", "COL", "The weight of each row.", str)
    ] = None
    by: Annotated[
        ColumnNames, Flag("Columns", "COL", "Report each group too. May be repeated.", list[str])
    ] = None
    cluster: Annotated[
        ColumnName | None,
        Flag("Columns", "COL", "An id, such as a user's, whose rows are not independent.", str),
    ] = None


@dataclass(frozen=True, kw_only=True)
class TextLabelOptions:
    not_missing: Annotated[
        Sequence[str], Flag("Labels", "WORD", "Take NA, None or the like as a label.", list[str])
    ] = ()
    fold_case: Annotated[bool, Flag("Labels", None, "Join labels that differ only in case.")] = (
        False
    )


@dataclass(frozen=True, kw_only=True)
class JoinOptions:
    truth_file: Annotated[
        Any, Flag("Truth file", "FILE", "Where the truth is. Its rows pair by order.", list[str])
    ] = None
    on: Annotated[
        ColumnNames,
        Flag(
            "Truth file",
            "ID",
            "Join by this column instead. ID=OTHER if its names differ.",
            list[str],
        ),
    ] = None
    unmatched: Annotated[
        Literal["error", "skip"],
        Flag("Truth file", "error|skip", "For an id that only one side has."),
    ] = "error"
    duplicates: Annotated[
        Literal["error", "first", "last", "skip"],
        Flag("Truth file", "WHAT", "For a repeated id: error, first, last or skip."),
    ] = "error"


@dataclass(frozen=True, kw_only=True)
class FormatOptions:
    """What is None is found from each file."""

    header: Annotated[
        bool | None, Flag("Reading", None, "Whether the first row names the columns.")
    ] = None
    delimiter: Annotated[
        str | None, Flag("Reading", "CHAR", "One character, or tab, space or none.")
    ] = None
    decimal: Annotated[
        str | None, Flag("Reading", "MARK", "The decimal mark: a point or a comma.")
    ] = None
    quotes: Annotated[
        bool | None, Flag("Reading", None, "Whether quotes enclose cells, or are plain text.")
    ] = None
    encoding: Annotated[
        str | None, Flag("Reading", "NAME", "A legacy encoding, such as cp1252.")
    ] = None
    sheet: Annotated[str | None, Flag("Reading", "NAME", "The sheet of an Excel workbook.")] = None


@dataclass(frozen=True, kw_only=True)
class FileOptions(FormatOptions, JoinOptions, TextLabelOptions, ColumnOptions):
    """All but the counter's."""
