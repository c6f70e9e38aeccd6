"""What every kind's tally offers."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import Field, dataclass, replace
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

from fourfold.storage.container import State
from fourfold.tally.cells import Cells, Ints
from fourfold.tally.header import Header
from fourfold.tally.scores import SketchMerge

T = TypeVar("T", bound="Tally")
_T_co = TypeVar("_T_co", covariant=True)


@dataclass(frozen=True)
class Aligned(Generic[_T_co]):
    """A tally, with the code that each of its labels and groups has in a merge.

    None stands for codes that stay as they are. Several codes may become one.
    """

    tally: _T_co
    labels: Ints | None
    groups: Ints | None


class Tally(Protocol):
    """A frozen dataclass that can be made from a header alone, and then has no rows."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    KIND: ClassVar[str]
    """The kind's name, which saved files hold."""
    ONE_LABEL_A_ROW: ClassVar[bool]
    """Whether two labels can be made one afterwards, by adding up their counts."""
    header: Header

    @property
    @abstractmethod
    def row_cells(self) -> Cells:
        """Cells that hold each row once, under its group."""

    @property
    def rows(self) -> int:
        return self.row_cells.total_rows

    @property
    def weighted(self) -> bool:
        return self.row_cells.weights is not None

    @property
    def cell_count(self) -> int:
        """What it adds, at most, towards the limit on cells."""
        return len(self.row_cells.keys)

    @property
    def nbytes(self) -> int:
        return sum(getattr(part, "nbytes", 0) for part in vars(self).values())

    def group_rows(self) -> Ints:
        return self.row_cells.group_rows(len(self.header.groups))

    @classmethod
    @abstractmethod
    def merged(cls, parts: Sequence[Aligned[Self]], header: Header, bins: SketchMerge) -> Self:
        """The sum of the parts under the header that `merge` made for them."""

    @abstractmethod
    def of_groups(self, start: int, stop: int, header: Header) -> Self:
        """The rows of these groups, which are the header's. If it has none, they are one group."""

    def of_group(self, code: int) -> Self:
        return self.of_groups(code, code + 1, self.header.of_one_group())

    @abstractmethod
    def same_as(self, other: Self) -> bool:
        """For equal headers: equal counts, and sums that agree to 1e-12."""

    @abstractmethod
    def to_state(self) -> State:
        """Dicts with text keys, lists, scalars and flat arrays. The keys are the saved format."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: State) -> Self:
        """The inverse, where arrays may be lists. A fault is a Key-, Type- or ValueError."""


def amended(tally: T, **header_fields: Any) -> T:
    """The same counts, with some fields of the header replaced."""
    return replace(tally, header=replace(tally.header, **header_fields))
