"""Rows into score sketches, and sketches into one another, at the speed of the kernels."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold.tallies.cells import Ints
from fourfold.tallies.sketch import (
    Placed,
    Sketches,
    coarsest_shifts,
    score_keys,
    stacked_bins,
    table_width,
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

    parts: list[tuple[Sketches, Ints]] = []
    for group in np.flatnonzero(sizes >= max(4 * shape.budget, _LONG_RUN)):
        for column in range(columns):
            place = np.array([group * columns + column])
            run = rows.run(column, *spans[group])
            parts += [(part, place) for part in _sketch_long_run(run, shape, shifts[place][0])]
        spans[group] = 0
    rest = _sketch_spans(rows, spans, shape, shifts)
    if not parts:
        return rest
    return merge_quickly([*parts, (rest, np.arange(len(rest)))], len(rest), shape.budget)


def merge_quickly(parts: Placed, count: int, budget: int) -> Sketches:
    """As `merge_sketches`, by a kernel. The parts' bins need not be in order."""
    from fourfold.kernels.sketch import merge_bins

    first, source = parts[0][0], stacked_bins(parts)
    places = np.concatenate([places for _, places in parts])
    sizes = np.concatenate([np.diff(part.starts) for part, _ in parts])
    ends, order = np.cumsum(sizes), np.argsort(places, kind="stable")
    spans = np.stack([ends - sizes, ends], axis=1)[order]
    first_spans = np.searchsorted(places[order], np.arange(count + 1))
    shape = SketchShape(first.sides, first.folded, budget)
    totals = np.bincount(places, sizes, count).astype(np.int64)
    room = _room(totals, shape, source.shape[1], coarsest_shifts(parts, count))
    merge_bins(source, spans, first_spans, shape.sides, shape.folded, budget, *room)
    return _filled(room, shape)


def _sketch_spans(rows: Columns, spans: Ints, shape: SketchShape, floors: Ints) -> Sketches:
    from fourfold.kernels.sketch import bin_rows

    sizes = np.repeat(spans[:, 1] - spans[:, 0], len(rows.scores))
    room = _room(sizes, shape, table_width(shape.sides, len(rows.weights) > 0), floors)
    bin_rows(rows.scores, rows.sides, rows.weights, spans, shape.folded, shape.budget, *room)
    return _filled(room, shape)


def _room(sizes: Ints, shape: SketchShape, width: int, floors: Ints) -> tuple[Any, ...]:
    """The scratch and the results of a kernel that makes sketches from so many items each."""
    most = int(sizes.max())
    return (
        np.empty(most, np.uint64),
        np.empty(most, np.uint32),
        np.empty((3, min(most, shape.budget) + 1), np.uint64),
        np.empty((int(np.minimum(sizes, shape.budget).sum()), width)),
        np.zeros(len(sizes) + 1, np.int64),
        floors.copy(),
    )


def _filled(room: tuple[Any, ...], shape: SketchShape) -> Sketches:
    table, starts, shifts = room[-3:]
    bins = table[: starts[-1]]
    bins = bins if 2 * len(bins) > len(table) else bins.copy()
    return Sketches(bins, starts, shifts, shape.sides, shape.folded)


def _sketch_long_run(run: Columns, shape: SketchShape, floor: int) -> list[Sketches]:
    """Parts of one sketch, in a single pass if a sample foretells its shift.

    The guess decides only the speed. One that proves coarser than the rows need is thrown away.
    """
    from fourfold.kernels.sketch import FIRST_WINDOW_CELL, bin_in_windows, occupied_cells

    def ranked(rows: Columns, least_shift: int) -> Sketches:
        span = np.array([[0, rows.scores.shape[1]]])
        return _sketch_spans(rows, span, shape, np.array([least_shift]))

    scores, weighted = run.scores[0], len(run.weights) > 0
    shift, windows = _plan(scores, shape, floor)
    narrow = not weighted and len(scores) <= _FLOAT32_COUNTS
    table = np.empty(
        (FIRST_WINDOW_CELL + windows[1] + windows[3], table_width(shape.sides, weighted)),
        scores.dtype if narrow else np.float64,
    )
    spilled, bins = np.empty(len(scores), np.intp), np.empty(table.shape)
    spills = bin_in_windows(
        scores, run.sides[0], run.weights, shape.folded, shift, windows, table, spilled
    )
    count, finer, single = occupied_cells(table, shape.folded, shift, bins)
    if finer > shape.budget:
        floor = max(floor, shift)
    elif shift > floor and not single:
        return [ranked(run, floor)]
    rest = ranked(run.take(spilled[:spills]), floor)
    return [rest, replace(rest, bins=bins[:count], starts=np.array([0, count]))]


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
