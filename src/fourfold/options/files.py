"""The options for counting files and streams. `fourfold.evaluate` describes them."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

from fourfold.options.flag import Flag, comma_list

ColumnName: TypeAlias = str | int
ColumnNames: TypeAlias = ColumnName | Sequence[ColumnName] | None


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    truth: Annotated[
        ColumnNames,
        Flag("Columns", "COL", "The column of true labels: its name, or its position from 1.", str),
    ] = None
    pred: Annotated[ColumnNames, Flag("Columns", "COL", "The column of predicted labels.", str)] = (
        None
    )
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
        ColumnName | None, Flag("Columns", "COL", "The column of row weights.", str)
    ] = None
    by: Annotated[
        ColumnNames,
        Flag(
            "Columns",
            "COL",
            "Also report on each value of this column, or on bands as in age:25,45,65.",
            list[str],
        ),
    ] = None
    cluster: Annotated[
        ColumnName | None,
        Flag(
            "Columns",
            "COL",
            "The column, such as a user's id, that marks rows which belong together. "
            "Intervals allow for it.",
            str,
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class RowOptions:
    where: Annotated[
        str | Sequence[str] | None,
        Flag(
            "Rows",
            "FILTER",
            "Count only the rows that meet this, such as 'age >= 18' or 'os in ios,web'.",
            list[str],
        ),
    ] = None
    sql: Annotated[
        str | None,
        Flag("Rows", "QUERY", "Count the result of this DuckDB query, in place of files."),
    ] = None
    time: Annotated[
        ColumnName | None,
        Flag("Rows", "COL", "Also report on each period of this column of times.", str),
    ] = None
    every: Annotated[
        str | datetime.timedelta | None,
        Flag(
            "Rows",
            "PERIOD",
            "How long a period is: hour, day, week, month, or a length such as 15m.",
            str,
        ),
    ] = None
    timezone: Annotated[
        str | None,
        Flag(
            "Rows", "ZONE", "The time zone of days and periods, such as Europe/Paris. Default: UTC."
        ),
    ] = None
    time_format: Annotated[
        str | None,
        Flag(
            "Rows",
            "FORMAT",
            "How times are written: s, ms, us, ns, excel, or as in '%d/%m/%Y'.",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class TextLabelOptions:
    not_missing: Annotated[
        Sequence[str],
        Flag(
            "Labels",
            "WORD",
            "Take a word such as NA or None as a label, not as a missing value.",
            list[str],
        ),
    ] = ()
    fold_case: Annotated[
        bool,
        Flag("Labels", None, "Treat labels that differ only in case, such as Cat and cat, as one."),
    ] = False


@dataclass(frozen=True, kw_only=True)
class JoinOptions:
    truth_file: Annotated[
        Any,
        Flag(
            "Truth file",
            "FILE",
            "The file that holds the true labels. Rows pair by their order, unless --on is given.",
            list[str],
        ),
    ] = None
    on: Annotated[
        ColumnNames,
        Flag(
            "Truth file",
            "ID",
            "Pair rows by this id column. Write ID=OTHER if the truth file names it otherwise.",
            list[str],
        ),
    ] = None
    unmatched: Annotated[
        Literal["error", "skip"],
        Flag(
            "Truth file",
            "error|skip",
            "What to do with an id that only one file has. Default: error.",
        ),
    ] = "error"
    duplicates: Annotated[
        Literal["error", "first", "last", "skip"],
        Flag(
            "Truth file",
            "WHAT",
            "What to do with a repeated id: error (the default), keep the first or last, or skip.",
        ),
    ] = "error"


@dataclass(frozen=True, kw_only=True)
class FormatOptions:
    """What is None is found from each file."""

    header: Annotated[
        bool | None, Flag("Reading", None, "Whether the first row names the columns.")
    ] = None
    delimiter: Annotated[
        str | None,
        Flag("Reading", "CHAR", "What separates cells: one character, or tab, space or none."),
    ] = None
    decimal: Annotated[
        str | None, Flag("Reading", "MARK", "The decimal mark: a point or a comma.")
    ] = None
    quotes: Annotated[
        bool | None, Flag("Reading", None, "Whether quotes enclose cells, or are plain text.")
    ] = None
    encoding: Annotated[
        str | None,
        Flag("Reading", "NAME", "The text's encoding, such as cp1252, if it is not Unicode."),
    ] = None
    sheet: Annotated[str | None, Flag("Reading", "NAME", "The sheet of an Excel workbook.")] = None


@dataclass(frozen=True, kw_only=True)
class FileOptions(FormatOptions, JoinOptions, TextLabelOptions, RowOptions, ColumnOptions):
    """All but the counter's."""
