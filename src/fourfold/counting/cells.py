"""A confusion table while it is being counted: dense while that is small, then sparse."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fourfold.counting.changes import Changes
from fourfold.limits import CODE_BITS, Limits, check_limit
from fourfold.tally.cells import GROUP_SHIFT, NO_CELLS, Cells, Codes, Ints, pack, unpack
from fourfold.tally.sums import Floats, add_weights, as_weights

Number = TypeVar("Number", bound=np.number)

DENSE_CELLS = 1 << 22
# A table may have this many times more cells, of 32 bits each, once its rows could fill enough.
_NARROW_TIMES, _CELLS_A_ROW = 4, 32
_EXACT_SIDE = 16
_CELLS_AT_ONCE = 1 << 20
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
        self.dense: Codes | None = np.zeros((1, 2, 2), np.int64)
        """Rows by group, truth and prediction, with room to spare."""
        self.weights: Floats | None = None
        self._sparse = [NO_CELLS]
        """The cells that are merged, and then those that wait to be."""
        self._waiting_cells = 0
        self._rows: int | None = None
        """How many there are, once others no longer add to the table."""

    @property
    def takes_single_rows(self) -> bool:
        """Whether rows may be added straight to `dense`."""
        return self._rows is None

    def add(
        self,
        additions: list[Addition],
        labels: int,
        groups: int,
        limits: Limits | None,
        changes: Changes,
    ) -> None:
        """Note the changes that add the cells, unless the table would then pass its limit."""
        side, depth = (1 << max(size - 1, 0).bit_length() for size in (labels, groups))
        side = max(labels, 2) if side <= _EXACT_SIDE else side
        shape, size = (depth, side, side), depth * side * side
        most = _NARROW_TIMES * DENSE_CELLS if limits is None else limits.cells
        if self.dense is not None and self._rows is None and size <= min(DENSE_CELLS, most):
            self._add_dense(self.dense, shape, additions, changes)
            return
        sparse = self._sparse if self.dense is None else None
        rows = self._rows
        if rows is None:
            sparse = [self.freeze()]
            rows = sparse[0].total_rows
        rows += sum(int(each.rows.sum()) for each in additions)
        changes.set(self, _rows=rows)
        room = min(_NARROW_TIMES * DENSE_CELLS, _CELLS_A_ROW * rows, most)
        is_narrow = DENSE_CELLS < size <= room and rows < 2**32
        sums = [x.weights for x in additions] + [x.weights for x in sparse or []]
        if is_narrow and all(each is None for each in sums):
            earlier = [Addition(*unpack(x.keys), x.rows) for x in sparse or []]
            table = np.zeros(shape, np.uint32) if sparse or self.dense is None else self.dense
            changes.set(self, dense=table, _sparse=[NO_CELLS], _waiting_cells=0)
            self._add_dense(table, shape, earlier + additions, changes)
            return
        sparse = sparse or [self.freeze()]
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

    def freeze(self, labels: Ints | None = None, groups: Ints | None = None) -> Cells:
        """With each code replaced by its place in the final order."""
        if self.dense is None:
            self._sparse = [Cells.merged(self._sparse)]
            self._waiting_cells = 0
            return self._sparse[0].recoded(labels, groups)
        if groups is None or self.weights is not None or self.dense.size <= _CELLS_AT_ONCE:
            return _cells_of(self.dense, self.weights).recoded(labels, groups)
        # Some groups at a time, so that little but the result takes memory.
        keys, rows = np.empty((2, np.count_nonzero(self.dense)), np.int64)
        order, step, done = groups.argsort(), max(_CELLS_AT_ONCE // 4 // self.dense[0].size, 1), 0
        for first in range(0, len(order), step):
            part = _cells_of(self.dense[order[first : first + step]], None).recoded(labels)
            span = slice(done, done := done + len(part.keys))
            keys[span], rows[span] = part.keys + (first << GROUP_SHIFT), part.rows
        return Cells(keys, rows)

    def _add_dense(
        self, dense: Codes, shape: tuple[int, int, int], additions: list[Addition], changes: Changes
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
            changes.call(np.add.at, dense.reshape(-1), places, rows.astype(dense.dtype, copy=False))
            if sums is not None:
                weighed.append(Cells.collect(places.copy(), rows.copy(), weights))
        if sums is not None:
            cells, flat = Cells.merged(weighed), sums.reshape(-1, 3)
            totals = add_weights(flat[cells.keys], cells.weight_pairs())
            changes.call(flat.__setitem__, cells.keys, totals)
            changes.set(self, weights=sums)


def _cells_of(dense: Codes, weights: Floats | None) -> Cells:
    counts, side = dense.reshape(-1), dense.shape[1]
    places = (counts != 0).nonzero()[0]
    # Spread the three fields of each place apart, to those of a key.
    keys = places // side
    keys *= (1 << CODE_BITS) - side
    keys += places
    if len(dense) > 1:
        keys += places // side**2 * ((1 << GROUP_SHIFT) - (side << CODE_BITS))
    sums = weights.reshape(-1, 3)[places] if weights is not None and len(places) else None
    return Cells(keys, counts.take(places).astype(np.int64, copy=False), sums)


def _grown(table: NDArray[Number], shape: tuple[int, ...]) -> NDArray[Number]:
    grown = np.zeros(shape, table.dtype)
    grown[tuple(map(slice, table.shape))] = table
    return grown
