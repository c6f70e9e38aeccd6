"""Counts by group and by three codes, which is one more than a cell's key has room for."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fourfold.tally.cells import GROUP_SHIFT, NO_CELLS, Cells, Ints, pack, unpack


@dataclass(frozen=True, eq=False)
class JointCells:
    """Each distinct triple of codes is listed once, and a cell's key holds its place there."""

    triples: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Packed, and in ascending order."""
    cells: Cells = NO_CELLS

    @classmethod
    def collect(cls, group: Ints | None, unsorted: Cells) -> "JointCells":
        """From cells whose keys are triples, in any order, and the group of each."""
        triples, keys = np.unique(unsorted.keys, return_inverse=True)
        if group is not None:
            keys |= np.left_shift(group, GROUP_SHIFT, dtype=np.int64)
        return cls(triples, Cells.collect(keys, unsorted.rows, unsorted.weights))

    @classmethod
    def merged(cls, parts: Sequence["JointCells"]) -> "JointCells":
        if len(parts) == 1:
            return parts[0]
        triples = np.unique(np.concatenate([part.triples for part in parts]))
        moved = [
            part.cells.with_keys(
                (part.cells.group << GROUP_SHIFT) | triples.searchsorted(part.triples)[part.places]
            )
            for part in parts
        ]
        return cls(triples, Cells.merged(moved))

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes

    @property
    def places(self) -> Ints:
        """Each cell's place among the triples."""
        return self.cells.keys & ((1 << GROUP_SHIFT) - 1)

    @property
    def codes(self) -> tuple[Ints, Ints, Ints]:
        """Each cell's three codes."""
        return unpack(self.triples[self.places])

    def recoded(self, codes: Ints | None, groups: Ints | None) -> "JointCells":
        """With all three codes, and the groups, replaced by their entries in a map."""
        if codes is None:
            return JointCells(self.triples, self.cells.recoded(groups=groups))
        group = self.cells.group if groups is None else groups[self.cells.group]
        triples = pack(*(codes[each] for each in self.codes))
        return JointCells.collect(group, self.cells.with_keys(triples))

    def of_groups(self, start: int, stop: int) -> "JointCells":
        cells = self.cells.of_groups(start, stop)
        triples = self.triples[cells.keys & ((1 << GROUP_SHIFT) - 1)]
        return JointCells.collect(cells.group, cells.with_keys(triples))

    def ungrouped(self) -> "JointCells":
        return JointCells(self.triples, self.cells.ungrouped())

    def same_as(self, other: "JointCells") -> bool:
        return np.array_equal(self.triples, other.triples) and self.cells.same_as(other.cells)
