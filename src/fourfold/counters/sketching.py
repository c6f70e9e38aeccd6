"""Rows into score sketches, and sketches into one another, at the speed of the kernels."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold.tallies.cells import Ints
from fourfold.tallies.sketch import (
    Placed,
    Sketches,
    coarsest_shifts,
    score_keys,
    table_width,
    tables_alike,
)
from fourfold.tallies.sums import Floats

NO_WEIGHTS = np.zeros(0)

_SAMPLE = 4096
_LONG_RUN = 65_536
_FLOAT32_COUNTS = 2**24


@dataclass(frozen=True)
class SketchShape:
    sides: int
    folded: bool
    budget: int


@dataclass(frozen=True)
class Columns:
    """Rows to sketch, column by column. All arrays are C-contiguous."""

    scores: NDArray[np.floating]
    """(columns, rows), float32 or float64, with no NaN."""
    sides: NDArray[np.uint8]
    """Each row's side: (columns, rows), or (1, rows) where it is the same for every column."""
    weights: Floats
    """Empty where there are none."""

    def take(self, rows: NDArray[np.integer]) -> "Columns":
        weights = self.weights.take(rows) if len(self.weights) else NO_WEIGHTS
        return Columns(self.scores.take(rows, axis=1), self.sides.take(rows, axis=1), weights)

    def run(self, column: int, begin: int, end: int) -> "Columns":
        scores = self.scores[column, begin:end]
        sides = self.sides[column % len(self.sides), begin:end]
        return Columns(scores[None], sides[None], self.weights[begin:end])


def sketch_rows(
    rows: Columns,
    shape: SketchShape,
    groups: NDArray[np.int32] | None = None,
    group_count: int = 1,
    floors: Ints | None = None,
) -> Sketches:
    """A sketch for each group and column.

    `floors` are the shifts of the sketches that these will join, and spare finer work.
    """
    from fourfold.kernels.sketch import order_by_group

    columns, length = rows.scores.shape
    sizes = np.array([length]) if groups is None else np.bincount(groups, minlength=group_count)
    ends = np.cumsum(sizes)
    spans = np.stack([ends - sizes, ends], axis=1)
    if groups is not None:
        order = np.empty(length, np.intp)
        order_by_group(groups, ends - sizes, order)
        rows = rows.take(order)
    shifts = np.zeros(group_count * columns, np.int64)
    if floors is not None:
        shifts[: len(floors)] = floors

    width = table_width(shape.sides, len(rows.weights) > 0)
    builder, done = _Builder(shape, width, np.repeat(sizes, columns), shifts), 0
    for group in np.flatnonzero(sizes >= max(4 * shape.budget, _LONG_RUN)):
        builder.add_rows(rows, spans[done:group])
        for column in range(columns):
            builder.add_long_run(rows.run(column, *spans[group]))
        done = group + 1
    builder.add_rows(rows, spans[done:])
    return builder.finish()


def merge_quickly(parts: Placed, count: int, budget: int) -> Sketches:
    """As `merge_sketches`, by a kernel."""
    first, tables = parts[0][0], [np.ascontiguousarray(table) for table in tables_alike(parts)]
    places = np.concatenate([places for _, places in parts])
    spans = np.concatenate(
        [_spans(table, part.starts) for table, (part, _) in zip(tables, parts, strict=True)]
    )
    order = np.argsort(places, kind="stable")
    builder = _Builder(
        SketchShape(first.sides, first.folded, budget),
        tables[0].shape[1],
        np.bincount(places, spans[:, 1], count).astype(np.int64),
        coarsest_shifts(parts, count),
    )
    builder.add_bins(spans[order], np.searchsorted(places[order], np.arange(count + 1)))
    return builder.finish()


def _spans(table: Floats, starts: Ints) -> Ints:
    """The address and the length of each run of bins. Keep the table for as long as these."""
    addresses = table.ctypes.data + starts[:-1] * table.shape[1] * table.itemsize
    return np.stack([addresses, np.diff(starts)], axis=1)


class _Builder:
    """Makes sketches one after another, in one table."""

    def __init__(self, shape: SketchShape, width: int, sizes: Ints, floors: Ints) -> None:
        """`sizes` are the rows, or the bins, that each sketch will be made from."""
        self._shape, self._shifts, self._done = shape, floors, 0
        self._table = np.empty((int(np.minimum(sizes, shape.budget).sum()), width))
        self._starts = np.zeros(len(sizes) + 1, np.int64)

    def add_rows(self, rows: Columns, spans: Ints) -> None:
        from fourfold.kernels.sketch import bin_rows

        if len(spans):
            room = self._room(len(spans) * len(rows.scores), (spans[:, 1] - spans[:, 0]).max())
            bin_rows(rows.scores, rows.sides, rows.weights, spans, *room)

    def add_bins(self, spans: Ints, first_spans: Ints) -> None:
        from fourfold.kernels.sketch import merge_bins

        most = np.diff(np.append(0, np.cumsum(spans[:, 1]))[first_spans]).max()
        merge_bins(spans, first_spans, self._shape.sides, *self._room(len(first_spans) - 1, most))

    def add_long_run(self, run: Columns) -> None:
        """One sketch, in a single pass if a sample foretells its shift.

        The guess decides only the speed. One that proves coarser than the rows need is dropped.
        """
        from fourfold.kernels.sketch import FIRST_WINDOW_CELL, bin_in_windows, occupied_cells

        shape, scores, floor = self._shape, run.scores[0], int(self._shifts[self._done])
        shift, windows = _plan(scores, shape, floor)
        narrow = not len(run.weights) and len(scores) <= _FLOAT32_COUNTS
        size = (FIRST_WINDOW_CELL + windows[1] + windows[3], self._table.shape[1])
        table, bins = np.empty(size, scores.dtype if narrow else np.float64), np.empty(size)
        spilled = np.empty(len(scores), np.intp)
        spills = bin_in_windows(
            scores, run.sides[0], run.weights, shape.folded, shift, windows, table, spilled
        )
        count, finer, single = occupied_cells(table, shape.folded, shift, bins)
        if finer > shape.budget:
            floor = max(floor, shift)
        elif shift > floor and not single:
            self.add_rows(run, np.array([[0, len(scores)]]))
            return
        strays = _Builder(shape, size[1], np.array([spills]), np.array([floor]))
        strays.add_rows(run.take(spilled[:spills]), np.array([[0, spills]]))
        rest = strays.finish()
        self._shifts[self._done] = rest.shifts[0]
        spans = [_spans(bins, np.array([0, count])), _spans(rest.bins, rest.starts)]
        self.add_bins(np.concatenate(spans), np.array([0, 2]))

    def finish(self) -> Sketches:
        bins = self._table[: self._starts[-1]]
        bins = bins if 2 * len(bins) > len(self._table) else bins.copy()
        return Sketches(bins, self._starts, self._shifts, self._shape.sides, self._shape.folded)

    def _room(self, count: int, most: int) -> tuple[Any, ...]:
        """A kernel's last arguments, for the next `count` sketches of up to `most` items each."""
        first, self._done = self._done, self._done + count
        return (
            self._shape.folded,
            self._shape.budget,
            np.empty(most, np.uint64),
            np.empty(most, np.uint32),
            np.empty((3, min(most, self._shape.budget) + 1), np.uint64),
            self._table,
            self._starts[first : self._done + 1],
            self._shifts[first : self._done],
        )


def _plan(scores: NDArray[np.floating], shape: SketchShape, floor: int) -> tuple[int, Ints]:
    """A shift that is likely no coarser than the true one, and windows that hold most rows."""
    sample = scores[:: len(scores) // _SAMPLE | 1]
    ordinary = sample[(sample != 0) & (sample != 1)]
    keys = score_keys(np.sort(ordinary), shape.folded)
    gaps = np.diff(keys.view(np.uint64)).astype(np.float64)
    gaps, rows_in_gap = gaps[gaps > 0], len(scores) / len(sample)

    def fits(shift: int) -> bool:
        # Rows thrown at random into each gap's bins fill about this many.
        filled = 1 / np.hypot(2.0**shift / gaps, 1 / rows_in_gap)
        return bool(filled.sum() <= 1.25 * shape.budget)

    halves = np.split(keys, [int(np.searchsorted(keys, 0))])
    likely = bisect_left(range(63), True, lo=floor, key=fits)
    # Two bits more keep the windows' arithmetic inside int64.
    for shift in range(max(likely, 2), 64):
        low, high = (_window(half >> shift, 2 * shape.budget) for half in halves)
        if low[2] + high[2] >= 0.8 * len(keys):
            break
    # A margin that reached into the other window would only waste cells.
    low_cells, high_first = min(low[1], max(-low[0], 0)), max(high[0], 0)
    return shift, np.array([low[0], low_cells, high_first, high[1]])


def _window(keys: Ints, most: int) -> tuple[int, int, int]:
    """The first key and the cells of the window that holds most keys, and how many it holds."""
    if not len(keys):
        return 0, 0, 0
    firsts = keys[::16]
    held = np.searchsorted(keys, firsts + most) - np.arange(0, len(keys), 16)
    best = int(held.argmax())
    first, last = int(firsts[best]), int(keys[16 * best + held[best] - 1])
    margin = (last - first) // 4 + 1
    return first - margin, last - first + 2 * margin, int(held[best])
