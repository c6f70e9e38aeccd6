"""What every reader offers: named columns, in parts that separate threads can read."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from fourfold.errors import FourfoldError, option_name, shown
from fourfold.limits import Limits
from fourfold.options.files import FormatOptions

BATCH_BYTES = 4 << 20
"""Large enough to hide the cost of a call, and small enough to stay in cache."""

BLANK_LINE = b"\n"
"""Each label of a blank line's row, where those are kept."""

Array: TypeAlias = pa.Array
"""A pyarrow Array, which has no type stubs."""


class ColumnType(Enum):
    """What a column is wanted as."""

    LABEL = "label"
    """Few distinct values, so the column may come as a dictionary."""
    NUMBER = "number"
    """Numbers, or a list of numbers a row."""
    VALUE = "value"
    """As stored: ids, and columns that are only shown."""


class Pick(NamedTuple):
    position: int
    kind: ColumnType


@dataclass(frozen=True, kw_only=True)
class ReadOptions(FormatOptions):
    """The user's options for reading, and what follows from the others."""

    limits: Limits = field(default_factory=Limits)
    named: tuple[str, ...] = ()
    """The columns that the user asked for, which tell a header from a title above it."""
    keep_empty_rows: bool = False
    """Whether a row of bare separators, or JSON that is no object, is a row of missing values."""
    keep_blank_lines: bool = False
    """Whether a blank line of delimited text is a row, as where it ends a sentence."""
    label_lists: bool = True
    """Whether a row may have a list of labels. Where not, a list is the fault of its own row."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise FourfoldError(
                f'{option_name("decimal")} is {shown(self.decimal)}. Use "." or ",".'
            )


class Chunk(NamedTuple):
    """Some rows of one table."""

    arrays: Sequence[Array]
    """One for each pick."""
    place: Callable[[int], str]
    """Where a row of the chunk lies in its file, such as "line 7". It may be slow."""
    stored_bytes: float = 0
    """How much of the file the chunk stands for."""
    faults: Mapping[int, str] = MappingProxyType({})
    """The rows that could not be read, which are null, each with a sentence on why."""
    skipped: Mapping[str, int] = MappingProxyType({})
    """How many rows were left out, by reason."""


TablePart: TypeAlias = Callable[[], Iterator[Chunk]]


class TableReader(ABC):
    """One file or frame."""

    name: str
    columns: Sequence[str]
    textual = False
    """True where labels have no type of their own."""
    decimal: str | None = None
    matrix: int | None = None
    """The column that stands for the whole of an array with several values a row."""
    is_nameless = False
    """True where the columns' names are only their positions."""
    advice = ""
    """A sentence for when a column is not found."""
    row_groups: Sequence[int] = ()
    """The rows in each run that can be left unread."""
    unread: Collection[int] = ()
    """The row groups that `parts` is to leave out."""

    @abstractmethod
    def parts(self, picks: Sequence[Pick]) -> Iterator[TablePart]:
        """Call once. Parts may run on any threads, but each must be started, and in order."""

    def holds_text(self, position: int) -> bool:
        """Whether a column's labels are strings."""
        return True

    def type_of(self, position: int) -> pa.DataType:
        return pa.string() if self.holds_text(position) else pa.null()

    def statistics(self, position: int) -> Sequence[Any]:
        """A column's Parquet statistics, or None, for each row group. Or none at all."""
        return ()

    def item_column(self, name: str) -> int | None:
        """The position of a new column such as `output[0].label`, if it can read that itself."""
        return None

    def as_meant(self, position: int, array: Array) -> Array:
        """A column's values, where those that are stored only stand for them."""
        return array

    def shared_length(self, picks: Sequence[Pick], lengths: Sequence[int]) -> int:
        """The rows of columns that are stored apart, which must be equally many."""
        if len(set(lengths)) > 1:
            names = (shown(self.columns[pick.position]) for pick in picks)
            each = ", ".join(map("{} has {:,}".format, names, lengths))
            raise FourfoldError(f"The columns of {self.name} differ in their rows: {each}.")
        return lengths[0]


class CellFault(Exception):
    """A cell that cannot be read: its row in the chunk, and the rest of a sentence about it."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row = row
        self.problem = problem


def rows_from(first: int) -> Callable[[int], str]:
    """Places for a chunk that follows `first` rows."""
    return lambda row: f"row {first + row + 1:,}"


def note(message: str) -> None:
    """Tell the user of a choice that was made for them."""
    logging.getLogger("fourfold").warning("%s", message)


@contextmanager
def reading(name: str, form: str, *faults: type[Exception]) -> Iterator[None]:
    """Turn what a library raises on a damaged file into one message."""
    try:
        yield
    except FourfoldError:
        raise
    except (OSError, ValueError, EOFError, pa.ArrowException, *faults) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise FourfoldError(
            f"{name} cannot be read as {form}, and may be cut short or damaged: {cause}."
        ) from error
