"""The tally of a kind whose counts are a few named tables of cells."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from fourfold.limits import Limits
from fourfold.storage.container import State
from fourfold.tally import state as saved
from fourfold.tally.cells import NO_CELLS, Cells, Ints, pack
from fourfold.tally.header import Header
from fourfold.tally.protocol import Aligned, Tally
from fourfold.tally.scores import SketchMerge
from fourfold.tally.settings import Settings

OUTCOME_CODES = 4
"""In a table of products, a code is this times a label's, plus 0, 1 or 2 for TP, FP or FN."""


@dataclass(frozen=True, eq=False)
class TableTally(Tally):
    ONE_LABEL_A_ROW = False
    TABLES: ClassVar[tuple[str, ...]]
    """Those of a group and two labels. The first holds each row once."""
    UNLABELLED: ClassVar[tuple[str, ...]] = ()
    """Those of a group alone, and of at most OUTCOME_CODES codes that are no labels."""

    header: Header
    tables: Mapping[str, Cells] = field(default_factory=dict)
    """Besides those, "products" may sum the products of the counts of each sentence or image."""

    @staticmethod
    @abstractmethod
    def saved_settings(limits: Limits, **state: Any) -> Settings: ...

    def __getitem__(self, name: str) -> Cells:
        return self.tables.get(name, NO_CELLS)

    @classmethod
    def _names(cls) -> tuple[str, ...]:
        return (*cls.TABLES, *cls.UNLABELLED, "products")

    @property
    def row_cells(self) -> Cells:
        return self[self.TABLES[0]]

    @property
    def cell_count(self) -> int:
        return max((len(cells.keys) for cells in self.tables.values()), default=0)

    @property
    def nbytes(self) -> int:
        return sum(cells.nbytes for cells in self.tables.values())

    @classmethod
    def merged(cls, parts: Sequence[Aligned[Self]], header: Header, bins: SketchMerge) -> Self:
        def joined(name: str) -> Cells:
            return Cells.merged([x.tally.table_recoded(name, x.labels, x.groups) for x in parts])

        return cls(header, {name: joined(name) for name in cls._names()})

    def table_recoded(self, name: str, labels: Ints | None, groups: Ints | None = None) -> Cells:
        if name == "products" and labels is not None:
            labels = np.add.outer(OUTCOME_CODES * labels, np.arange(OUTCOME_CODES)).ravel()
        return self[name].recoded(None if name in self.UNLABELLED else labels, groups)

    def without_unused_labels(self) -> Self:
        """For a batch, whose skipped rows must add none."""
        is_used = np.zeros(len(self.header.labels), bool)
        is_used[self.row_cells.truth] = is_used[self.row_cells.pred] = True
        if is_used.all():
            return self
        labels = tuple(self.header.labels[at] for at in is_used.nonzero()[0])
        places = np.cumsum(is_used) - 1
        tables = {name: self.table_recoded(name, places) for name in self.tables}
        return type(self)(replace(self.header, labels=labels), tables)

    def of_groups(self, start: int, stop: int, header: Header) -> Self:
        tables = {name: cells.of_groups(start, stop) for name, cells in self.tables.items()}
        return type(self)(header, tables)

    def same_as(self, other: Self) -> bool:
        return all(self[name].same_as(other[name]) for name in self._names())

    def to_state(self) -> State:
        tables = {
            name: saved.cells_to_state(self[name], truth=self[name].truth, pred=self[name].pred)
            for name in self._names()
        }
        return saved.header_to_state(self.header) | {"format": 2, "tables": tables}

    @classmethod
    def from_state(cls, state: State) -> Self:
        header, tables = saved.header_from_state(state, cls.saved_settings), {}
        for name in cls._names():
            table, width = (
                state["tables"][name],
                1 if name in cls.UNLABELLED else len(header.labels),
            )
            width *= 1 if name in cls.TABLES else OUTCOME_CODES
            depth = max(len(header.groups), 1)
            keys = pack(*saved.codes_from_state(table, group=depth, truth=width, pred=width))
            tables[name] = saved.cells_from_state(table, keys).sorted()
        return cls(header, tables)
