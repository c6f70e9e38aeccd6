from dataclasses import dataclass

from fourfold.tally.cells import NO_CELLS, Cells, pack
from fourfold.tally.header import Header
from fourfold.tally.protocol import Tally
from fourfold.tally.settings import checked_settings
from fourfold.tally.state import (
    cells_from_state,
    cells_to_state,
    codes_from_state,
    header_from_state,
    header_to_state,
)


@dataclass(frozen=True, eq=False)
class MatchTally(Tally):
    KIND, ONE_LABEL_A_ROW = "matches", True

    header: Header
    cells: Cells = NO_CELLS
    """Rows by group, and by whether they match."""

    @property
    def row_cells(self):
        return self.cells

    @classmethod
    def merged(cls, parts, header, bins):
        return cls(header, Cells.merged([x.tally.cells.recoded(groups=x.groups) for x in parts]))

    def of_groups(self, start, stop, header):
        return MatchTally(header, self.cells.of_groups(start, stop))

    def same_as(self, other):
        return self.cells.same_as(other.cells)

    def to_state(self):
        table = cells_to_state(self.cells, match=self.cells.truth)
        return header_to_state(self.header) | {"cells": table}

    @classmethod
    def from_state(cls, state):
        header, table = header_from_state(state, checked_settings), state["cells"]
        group, match = codes_from_state(table, group=len(header.groups) or 1, match=2)
        return cls(header, cells_from_state(table, pack(group, match, 0)).sorted())
