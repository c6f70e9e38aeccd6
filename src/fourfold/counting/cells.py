"""A confusion table while it is being counted: dense while that is small, then sparse."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fourfold.counting.changes import Changes
from fourfold.limits import CODE_BITS, Limits, check_limit
from fourfold.tally.cells import NO_CELLS, Cells, Codes, Ints, pack
from fourfold.tally.sums import Floats, add_weights, as_weights

Number = TypeVar("Number", bound=np.number)

DENSE_CELLS = 1 << 22
_LEAST_WAITING = 1 << 18


class Addition(NamedTuple):
    """Cells to add, among which one may occur more than once."""

    group: Codes | None
    truth: Codes
    pred: Codes
    rows: Ints
    weights: Floats | None = None


class CellAccumulator:
    def __init__(self) -> None:
        self.dense: Ints | None = np.zeros((1, 2, 2), np.int64)
        """Rows by group, truth and prediction. Each side is a power of two."""
        self.weights: Floats | None = None
        self._sparse = [NO_CELLS]
        """The cells that are merged, and then those that wait to be."""
        self._waiting_cells = 0

    def add(
        self,
        additions: list[Addition],
        labels: int,
        groups: int,
        limits: Limits | None,
        changes: Changes,
    ) -> None:
        """Note the changes that add the cells, unless the table would then pass its limit."""
        side, depth = (1 << max(size - 1, 0).bit_length() for size in (max(labels, 2), groups))
        most = DENSE_CELLS if limits is None else min(DENSE_CELLS, limits.cells)
        if self.dense is not None and depth * side * side <= most:
            self._add_dense(self.dense, (depth, side, side), additions, changes)
            return
        sparse = self._sparse if self.dense is None else [self.freeze()]
        parts = [Cells.collect(pack(*x[:3]), x.rows.copy(), x.weights) for x in additions]
        waiting = self._waiting_cells + sum(len(part.keys) for part in parts)
        settled = len(sparse[0].keys)
        # Merging only when the table would double keeps the cost of a cell logarithmic.
        if waiting > max(settled, _LEAST_WAITING) or (limits and settled + waiting > limits.cells):
            sparse, waiting = [Cells.merged([*sparse, *parts])], 0
            if limits:
                check_limit(limits, "cells", len(sparse[0].keys), "non-zero cells")
        else:
            changes.call(sparse.extend, parts)
            waiting += 64 * len(parts)
        changes.set(self, dense=None, weights=None, _sparse=sparse, _waiting_cells=waiting)

    def freeze(self) -> Cells:
        if self.dense is None:
            self._sparse = [Cells.merged(self._sparse)]
            self._waiting_cells = 0
            return self._sparse[0]
        counts, bits = self.dense.reshape(-1), self.dense.shape[1].bit_length() - 1
        places = (counts != 0).nonzero()[0]
        # Spread the three fields of each place apart, to those of a key.
        keys = places >> bits
        keys *= (1 << CODE_BITS) - (1 << bits)
        keys += places
        if len(self.dense) > 1:
            keys += (places >> 2 * bits) * ((1 << 2 * CODE_BITS) - (1 << CODE_BITS + bits))
        weights = None if self.weights is None else self.weights.reshape(-1, 3)[places]
        return Cells(keys, counts.take(places), weights if len(places) else None)

    def _add_dense(
        self, dense: Ints, shape: tuple[int, int, int], additions: list[Addition], changes: Changes
    ) -> None:
        sums, side = self.weights, shape[1]
        if dense.shape != shape:
            dense = _grown(dense, shape)
            sums = None if sums is None else _grown(sums, (*shape, 3))
            changes.set(self, dense=dense)
        if sums is None and any(each.weights is not None for each in additions):
            sums = as_weights(dense, dense)
        weighed = []
        for group, truth, pred, rows, weights in additions:
            places = np.multiply(truth, side, dtype=np.int64)
            places += pred
            if group is not None:
                places += np.multiply(group, side * side, dtype=np.int64)
            changes.call(np.add.at, dense.reshape(-1), places, rows)
            if sums is not None:
                weighed.append(Cells.collect(places.copy(), rows.copy(), weights))
        if sums is not None:
            cells, flat = Cells.merged(weighed), sums.reshape(-1, 3)
            totals = add_weights(flat[cells.keys], cells.weight_pairs())
            changes.call(flat.__setitem__, cells.keys, totals)
            changes.set(self, weights=sums)


def _grown(table: NDArray[Number], shape: tuple[int, ...]) -> NDArray[Number]:
    grown = np.zeros(shape, table.dtype)
    grown[tuple(map(slice, table.shape))] = table
    return grown
