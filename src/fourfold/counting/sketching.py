"""Rows into score sketches, and sketches into one another, at the speed of the kernels."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fourfold.kernels.runtime.pool import parallel_map, usable_cores
from fourfold.tally.cells import Ints
from fourfold.tally.sketch import (
    Placed,
    Sketches,
    coarsest_shifts,
    score_keys,
    tables_alike,
)
from fourfold.tally.sums import Floats

NO_WEIGHTS = np.zeros(0)

_Words = NDArray[np.uint64]
_Room = tuple[bool, int, _Words, NDArray[np.uint32], _Words, Floats, Ints, Ints]

_LONG_RUN = 65_536
_BUNCH = 131_072
_LEAST_FOR_A_THREAD = 262_144
_FLOAT32_COUNTS = 2**24
_SAMPLE = 4096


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

    def by_group(self, groups: NDArray[np.int32], count: int) -> tuple["Columns", Ints]:
        """The rows in order of group, and the edges between the groups."""
        from fourfold.kernels.sketch import count_groups, scatter

        edges, scratch = np.zeros(count + 1, np.int64), np.zeros(count, np.int64)
        count_groups(groups, scratch)
        scratch.cumsum(out=edges[1:])
        ours = self.scores, self.sides, self.weights
        moved = np.empty_like(ours[0]), np.empty_like(ours[1]), np.empty_like(ours[2])
        scatter(*ours, groups, edges, scratch, *moved)
        return Columns(*moved), edges

    def run(self, column: int, begin: int, end: int) -> "Columns":
        scores = self.scores[column, begin:end]
        sides = self.sides[column % len(self.sides), begin:end]
        return Columns(scores[None], sides[None], self.weights[begin:end])


def sketch_rows(
    rows: Columns,
    shape: SketchShape,
    groups: NDArray[np.int32] | None = None,
    group_count: int = 1,
    onto: Sketches | None = None,
    threads: int | None = 1,
) -> Sketches:
    """A sketch for each group and column: of these rows, and of those in `onto`, if given."""
    columns, length = rows.scores.shape
    if onto is None:
        onto = Sketches.empty(group_count * columns, shape.sides, shape.folded)
    if len(rows.weights):
        onto = onto.with_weights()
    elif onto.weighted:
        rows = replace(rows, weights=np.ones(length))
    edges = np.array([0, length])
    if groups is not None:
        rows, edges = rows.by_group(groups, group_count)
    spans = np.repeat(np.stack([edges[:-1], edges[1:]], axis=1), columns, axis=0)
    spans = np.column_stack([np.tile(np.arange(columns), group_count), spans])

    # Each thread fills its own stretch of one table, and the gaps are closed afterwards.
    items = spans[:, 2] - spans[:, 1] + np.diff(onto.starts)
    room = np.append(0, np.cumsum(np.minimum(items, shape.budget)))
    table = np.empty((room[-1], onto.bins.shape[1]))
    shares = _shares(items, threads)

    def build(share: tuple[int, int]) -> _Builder:
        first, last = share
        earlier = onto.between(first, last)
        builder = _Builder(shape, table[room[first] : room[last]], earlier.shifts.copy())
        _add_spans(builder, rows, spans[first:last], earlier)
        return builder

    return _gathered(parallel_map(build, shares, threads), table)


def thread_count(items: int, threads: int | None) -> int:
    if items < 2 * _LEAST_FOR_A_THREAD:
        return 1
    return min(threads or usable_cores(), items // _LEAST_FOR_A_THREAD)


def _shares(items: Ints, threads: int | None) -> list[tuple[int, int]]:
    """Runs of sketches with about equal work."""
    totals = np.cumsum(items)
    count = thread_count(int(totals[-1]), threads)
    cuts = np.searchsorted(totals - items / 2, totals[-1] / count * np.arange(1, count))
    return list(pairwise(sorted({0, *cuts.tolist(), len(items)})))


def _add_spans(builder: "_Builder", rows: Columns, spans: Ints, earlier: Sketches) -> None:
    """A span is a column, and where its rows begin and end."""
    sizes = spans[:, 2] - spans[:, 1]
    long = sizes >= max(2 * builder.shape.budget, _LONG_RUN)
    # Short runs go in bunches whose bins stay in cache until they are merged.
    bunch = np.cumsum(sizes + np.diff(earlier.starts)) // _BUNCH + np.cumsum(long)
    cuts = np.flatnonzero((np.diff(bunch) > 0) | long[:-1]) + 1
    for first, last in pairwise([0, *cuts.tolist(), len(spans)]):
        old = earlier.between(first, last)
        if long[first] and builder.add_long_run(rows.run(*spans[first]), old):
            continue
        if len(old.bins):
            builder.add_bins([old, builder.beside(rows, spans[first:last], old.shifts)])
        else:
            builder.add_rows(rows, spans[first:last])


def merge_quickly(parts: Placed, count: int, budget: int) -> Sketches:
    """As `merge_sketches`, by a kernel."""
    first, tables = parts[0][0], [np.ascontiguousarray(table) for table in tables_alike(parts)]
    places = np.concatenate([places for _, places in parts])
    spans = np.concatenate(
        [_spans(table, part.starts) for table, (part, _) in zip(tables, parts, strict=True)]
    )
    room = np.minimum(np.bincount(places, spans[:, 1], count), budget).sum()
    table, order = np.empty((int(room), tables[0].shape[1])), np.argsort(places, kind="stable")
    shape = SketchShape(first.sides, first.folded, budget)
    builder = _Builder(shape, table, coarsest_shifts(parts, count))
    builder.add_spans_of_bins(spans[order], np.searchsorted(places[order], np.arange(count + 1)))
    return _gathered([builder], table)


def _gathered(builders: list["_Builder"], table: Floats) -> Sketches:
    """The sketches of builders that filled stretches of the table, in order."""
    filled, starts = 0, [np.zeros(1, np.int64)]
    for builder in builders:
        bins = builder.table[: builder.starts[-1]]
        # Only in one dimension does NumPy move overlapping items without a second copy.
        table[filled : filled + len(bins)].reshape(-1)[:] = bins.reshape(-1)
        starts.append(builder.starts[1:] + filled)
        filled += len(bins)
    bins = table[:filled] if 2 * filled > len(table) else table[:filled].copy()
    shifts, shape = np.concatenate([builder.shifts for builder in builders]), builders[0].shape
    return Sketches(bins, np.concatenate(starts), shifts, shape.sides, shape.folded)


def _spans(table: Floats, starts: Ints) -> Ints:
    """The address and the length of each run of bins. Keep the table for as long as these."""
    addresses = table.ctypes.data + starts[:-1] * table.shape[1] * table.itemsize
    return np.stack([addresses, np.diff(starts)], axis=1)


class _Builder:
    """Makes sketches one after another, in a table that has room for them."""

    def __init__(self, shape: SketchShape, table: Floats, floors: Ints) -> None:
        self.shape, self.table, self.shifts = shape, table, floors
        self.starts = np.zeros(len(floors) + 1, np.int64)
        self._done = 0

    def add_rows(self, rows: Columns, spans: Ints) -> None:
        from fourfold.kernels.sketch import bin_rows

        room = self._room(len(spans), (spans[:, 2] - spans[:, 1]).max())
        bin_rows(rows.scores, rows.sides, rows.weights, spans, *room)

    def beside(self, rows: Columns, spans: Ints, floors: Ints) -> Sketches:
        """Sketches of rows, in a table of their own."""
        room = np.minimum(spans[:, 2] - spans[:, 1], self.shape.budget).sum()
        other = _Builder(self.shape, np.empty((room, self.table.shape[1])), floors.copy())
        other.add_rows(rows, spans)
        return Sketches(
            other.table, other.starts, other.shifts, self.shape.sides, self.shape.folded
        )

    def add_bins(self, parts: list[Sketches]) -> None:
        """The next sketches, each from the one at its place in every part."""
        spans = np.stack([_spans(part.bins, part.starts) for part in parts], axis=1)
        floors = np.max([part.shifts for part in parts], axis=0)
        self.shifts[self._done : self._done + len(floors)] = floors
        self.add_spans_of_bins(spans.reshape(-1, 2), np.arange(len(floors) + 1) * len(parts))

    def add_spans_of_bins(self, spans: Ints, first_spans: Ints) -> None:
        from fourfold.kernels.sketch import merge_bins

        most = np.diff(np.append(0, np.cumsum(spans[:, 1]))[first_spans]).max()
        merge_bins(spans, first_spans, self.shape.sides, *self._room(len(first_spans) - 1, most))

    def add_long_run(self, run: Columns, earlier: Sketches) -> bool:
        """Add one sketch in a single pass, if a sample foretells its shift.

        The guess decides only the speed. One that proves coarser than the rows need adds nothing.
        """
        from fourfold.kernels.sketch import FIRST_WINDOW_CELL, bin_in_windows, occupied_cells

        shape, scores, floor = self.shape, run.scores[0], int(earlier.shifts[0])
        shift, windows = plan_windows(scores, shape.folded, shape.budget, floor)
        narrow = not len(run.weights) and len(scores) <= _FLOAT32_COUNTS
        size = (FIRST_WINDOW_CELL + windows[1] + windows[3], self.table.shape[1])
        table = np.empty(size, scores.dtype if narrow else np.float64)
        bins = table if table.dtype == np.float64 else np.empty(size)
        spilled = np.empty(len(scores) // 4, np.uint32)
        spills = bin_in_windows(
            scores, run.sides[0], run.weights, shape.folded, shift, windows, table, spilled
        )
        if spills < 0:
            return False
        count, finer, single = occupied_cells(table, shape.folded, shift, bins)
        if finer > shape.budget:
            floor = max(floor, shift)
        elif shift > floor and not single:
            return False
        rest = self.beside(
            run.take(spilled[:spills]), np.array([[0, 0, spills]]), np.array([floor])
        )
        self.add_bins([earlier, rest, replace(rest, bins=bins, starts=np.array([0, count]))])
        return True

    def _room(self, count: int, most: int) -> _Room:
        """A kernel's last arguments, for the next `count` sketches of up to `most` items each."""
        first, self._done = self._done, self._done + count
        return (
            self.shape.folded,
            self.shape.budget,
            np.empty(most, np.uint64),
            np.empty(most, np.uint32),
            np.empty((3, min(most, self.shape.budget) + 1), np.uint64),
            self.table,
            self.starts[first : self._done + 1],
            self.shifts[first : self._done],
        )


def plan_windows(
    scores: NDArray[np.floating], folded: bool, budget: int, floor: int
) -> tuple[int, Ints]:
    """A shift that is likely no coarser than the true one, and windows that hold most rows."""
    sample = scores[:: len(scores) // _SAMPLE | 1]
    ordinary = sample[(sample != 0) & (sample != 1)]
    keys = score_keys(np.sort(ordinary), folded)
    gaps = np.diff(keys.view(np.uint64)).astype(np.float64)
    gaps, rows_in_gap = gaps[gaps > 0], len(scores) / len(sample)

    def fits(shift: int) -> bool:
        # Rows thrown at random into each gap's bins fill about this many.
        filled = 1 / np.hypot(2.0**shift / gaps, 1 / rows_in_gap)
        return bool(filled.sum() <= 1.25 * budget)

    halves = np.split(keys, [int(np.searchsorted(keys, 0))])
    likely = bisect_left(range(63), True, lo=floor, key=fits)
    # Two bits more keep the windows' arithmetic inside int64.
    for shift in range(max(likely, 2), 64):
        low, high = (_window(half >> shift, 2 * budget) for half in halves)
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
