"""Coded rows to their distinct cells, by whichever kernel suits the ranges of the codes."""

from dataclasses import dataclass

import numpy as np

from fourfold.inputs.arrays import Array
from fourfold.inputs.arrow import Bits
from fourfold.inputs.coding import Coded
from fourfold.kernels.counting import (
    NARROW_CELLS,
    WIDE_CELLS,
    count_cells,
    count_packed,
    count_two_classes,
    list_cells,
    set_misses_aside,
)
from fourfold.tally.cells import Cells
from fourfold.tally.sums import Floats, add_weights, as_weights

_DENSE_BITS = 24
_WIDE_BITS = 14
_GUESSES = 3
_FEW_ROWS = 1 << 13


@dataclass(slots=True)
class Entries:
    """Cells as parallel arrays. A cell may occur more than once."""

    codes: list[Array]
    """Truth, prediction and, if there are any, group."""
    rows: Array
    weights: Floats | None = None

    def where(self, kept: Array) -> "Entries":
        weights = None if self.weights is None else self.weights[kept]
        return Entries([codes[kept] for codes in self.codes], self.rows[kept], weights)


def reduce(axes: list[Coded], weights: Array | None, rows: int) -> Entries:
    """Count the rows whose weight is not 0. An axis with a wrongly guessed range is replaced."""
    if rows <= _FEW_ROWS:
        # Widening a few rows is free, and each mix of types would compile a kernel of its own.
        axes[:] = [
            Coded(axis.from_zero().astype(np.uint64, copy=False), 0, axis.bits, axis.lookup)
            for axis in (each.certain() for each in axes)
        ]
        weights = None if weights is None else weights.astype(np.float64, copy=False)
    guesses = 0
    while True:
        bits = sum(axis.bits for axis in axes)
        if bits > _DENSE_BITS or 1 << bits > max(16 * rows, 4096):
            axes[:] = [axis.certain() for axis in axes]
            if weights is None and len(axes) == 2 and 1 << axes[0].bits <= rows and bits < 63:
                return _by_sorting_misses(*axes)
            return _by_sorting(axes, weights)
        binary = weights is None and bits == 2 and rows > _FEW_ROWS
        counted = _two_classes(axes, rows) if binary else None
        if counted is None:
            counted = _by_table(axes, weights, rows)
        if isinstance(counted, Entries):
            return counted
        if all(axis.widen is None for axis in axes):
            raise RuntimeError("An array was changed while it was being counted.")
        guesses += 1
        near = counted if guesses < _GUESSES else None
        axes[:] = [axis.widen(near) if axis.widen else axis for axis in axes]


def _two_classes(axes: list[Coded], rows: int) -> Entries | int | None:
    truth, pred = axes
    ones = np.zeros(3, np.uint64)
    if isinstance(t := truth.data, Bits) and isinstance(p := pred.data, Bits):
        count_packed(t.data, t.offset, p.data, p.offset, rows, ones)
    elif truth.low or pred.low or truth.codes.dtype != pred.codes.dtype:
        return None
    elif (done := count_two_classes(truth.codes, pred.codes, ones)) < rows:
        return done
    truths, preds, both = ones.tolist()
    table = np.array([rows - truths - preds + both, preds - both, truths - both, both], np.int64)
    cells = table.nonzero()[0]
    counts = table[cells]
    return Entries(_split(cells, axes), counts)


def _by_table(axes: list[Coded], weights: Array | None, rows: int) -> Entries | int:
    truth, pred, group = axes[0], axes[1], axes[2] if len(axes) > 2 else None
    bits = sum(axis.bits for axis in axes)
    size = 1 << bits
    plain = weights is None and group is None and truth.low == pred.low
    wide = plain and bits > _WIDE_BITS and rows > _FEW_ROWS
    copy_bits = 0 if rows < 32 * size else min(max(14 - bits, 0), 3 if weights is None else 1)
    carries = np.zeros(rows // 256 + 2, np.uint32) if wide else None
    table: Array
    if wide:
        table = np.zeros(size + (4 << truth.bits), np.uint8)
    elif weights is None:
        table = np.zeros(size << copy_bits, np.uint32)
    else:
        table = np.zeros(4 * size << copy_bits)
    narrow = bits + copy_bits <= 16 and not wide and truth.codes.itemsize <= 2
    done = count_cells(
        truth.codes,
        pred.codes,
        group.codes if group else None,
        weights,
        (truth.wrapped_low, pred.wrapped_low, group.wrapped_low if group else 0),
        (truth.bits, pred.bits, group.bits if group else 0),
        copy_bits,
        NARROW_CELLS if narrow else WIDE_CELLS,
        carries,
        table,
    )
    if done < rows:
        return done
    if weights is not None:
        return _weighted_entries(table.reshape(size, -1, 4), axes)
    if carries is not None:
        return _wide_entries(table, carries, axes)
    if copy_bits:
        table = np.einsum("ij->i", table.reshape(size, -1))
    cells = (table != 0).nonzero()[0]
    counts = table[cells].astype(np.int64)
    return Entries(_split(cells, axes), counts)


def _wide_entries(table: Array, carries: Array, axes: list[Coded]) -> Entries:
    wrapped, times = np.unique(carries[1 : carries[0] + 1], return_counts=True)
    used = table != 0
    used[wrapped] = True
    cells = used.nonzero()[0]
    rows = table.take(cells).astype(np.int64)
    rows[cells.searchsorted(wrapped)] += 256 * times
    size = 1 << axes[0].bits + axes[1].bits
    aside = cells[cells.searchsorted(size) :]
    aside[:] = (aside - size >> 2) * ((1 << axes[1].bits) + 1)
    return Entries(_split(cells, axes), rows)


def _weighted_entries(table: Array, axes: list[Coded]) -> Entries:
    counts = np.einsum("ij->i", table[:, :, 3])
    cells = (counts != 0).nonzero()[0]
    copies = table[cells]
    sums = np.zeros((len(cells), 3))
    for copy in range(table.shape[1]):
        sums = add_weights(sums, copies[:, copy, :3])
    rows = counts[cells].astype(np.int64)
    return Entries(_split(cells, axes), rows, sums)


def _by_sorting_misses(truth: Coded, pred: Coded) -> Entries:
    """The hits, which are most rows, need only a table of the labels."""
    hits, misses = np.zeros(1 << truth.bits, np.uint32), np.empty(len(truth.codes), np.int64)
    count = set_misses_aside(truth.from_zero(), pred.from_zero(), pred.bits, hits, misses)
    misses = misses[:count]
    misses.sort()
    cells = np.empty((3, count + np.count_nonzero(hits)), np.int64)
    *codes, rows = cells[:, : list_cells(hits, misses, pred.bits, cells)]
    return Entries(codes, rows)


def _by_sorting(axes: list[Coded], weights: Array | None) -> Entries:
    if sum(axis.bits for axis in axes) > 63:
        codes = [axis.from_zero().astype(np.intp) for axis in axes]
        each = Entries(codes, np.ones(len(codes[0]), np.int64))
        if weights is None:
            return each
        return Entries(codes, each.rows, as_weights(weights)).where(weights != 0)
    keys = np.zeros(len(axes[0].codes), np.int64)
    for axis in (*axes[2:], *axes[:2]):
        keys <<= axis.bits
        np.bitwise_or(keys, axis.from_zero(), out=keys, dtype=np.int64, casting="unsafe")
    if weights is not None:
        keys, weights = keys[weights != 0], weights[weights != 0]
        cells = Cells.collect(keys, np.ones_like(keys), as_weights(weights))
        return Entries(_split(cells.keys.copy(), axes), cells.rows, cells.weights)
    keys.sort()
    starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
    return Entries(_split(keys[starts[:-1]], axes), starts[1:] - starts[:-1])


def _split(cells: Array, axes: list[Coded]) -> list[Array]:
    """Takes over `cells`, since with a million of them new memory costs more than the sums."""
    pred = cells & ((1 << axes[1].bits) - 1)
    cells >>= axes[1].bits
    if len(axes) == 2:
        return [cells, pred]
    return [cells & ((1 << axes[0].bits) - 1), pred, cells >> axes[0].bits]
