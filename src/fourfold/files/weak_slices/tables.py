"""The outcomes of rows, counted by each column's levels and by those of each pair of columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement

import numpy as np

from fourfold.counting.reducing import reduce
from fourfold.files.weak_slices.levels import Levels
from fourfold.inputs.arrays import Array
from fourfold.inputs.coding import Coded
from fourfold.tally.cells import Cells, pack

SUCCESS, ERROR, NO_TRIAL, SKIPPED = range(4)
OUTCOMES = 4


@dataclass(frozen=True)
class SliceTables:
    levels: Sequence[Levels]
    tables: dict[tuple[int, int], Cells] = field(default_factory=dict)
    """For two suitable columns, or one twice. A group is OUTCOMES * bucket + outcome."""

    @classmethod
    def of(
        cls, columns: Sequence[tuple[Levels, Array]], outcomes: Array, weights: Array | None
    ) -> "SliceTables":
        def coded(codes: Array, count: int) -> Coded:
            return Coded(
                codes.astype(np.uint16, copy=False), 0, max(count - 1, 1).bit_length(), list
            )

        axes = {at: coded(y, len(x.keys)) for at, (x, y) in enumerate(columns) if not x.unsuitable}
        groups, tables = coded(outcomes, int(outcomes.max()) + 1), {}
        for first, second in combinations_with_replacement(axes, 2):
            entries = reduce([axes[first], axes[second], groups], weights, len(outcomes))
            ours, theirs, group = entries.codes
            tables[first, second] = Cells(pack(group, ours, theirs), entries.rows, entries.weights)
        return cls([levels for levels, _ in columns], tables)

    def __add__(self, other: "SliceTables") -> "SliceTables":
        joined = [
            ours.joined(theirs) for ours, theirs in zip(self.levels, other.levels, strict=True)
        ]
        suitable, tables = [at for at, each in enumerate(joined) if not each[0].unsuitable], {}
        for pair in combinations_with_replacement(suitable, 2):
            parts = []
            for side, part in enumerate((self, other)):
                if (cells := part.tables.get(pair)) is not None:
                    ours, theirs = (joined[at][1:][side] for at in pair)
                    keys = pack(cells.group, ours[cells.truth], theirs[cells.pred])
                    parts.append(cells.with_keys(keys))
            tables[pair] = Cells.merged(parts) if len(parts) > 1 else parts[0].sorted()
        return SliceTables([each[0] for each in joined], tables)

    def dense(self, pair: tuple[int, int], places: Sequence[Array], buckets: int) -> Array:
        """By bucket and by the places of both columns' levels: errors, trials and rows.

        With weights, there follow those of the errors and the trials, and then their squares.
        """
        cells, (ours, theirs) = self.tables[pair], places
        bucket, outcome = np.divmod(cells.group, OUTCOMES)

        def totals(amounts: Array) -> list[Array]:
            table = np.zeros((OUTCOMES, buckets, int(ours.max()) + 1, int(theirs.max()) + 1))
            np.add.at(table, (outcome, bucket, ours[cells.truth], theirs[cells.pred]), amounts)
            trials = table[ERROR] + table[SUCCESS]
            return [table[ERROR], trials, trials + table[NO_TRIAL]]

        found = totals(cells.rows)
        if cells.squares is not None:
            found += totals(cells.amounts)[:2] + totals(cells.squares)[:2]
        return np.stack(found)
