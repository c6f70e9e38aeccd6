"""The live tally of a counter's scores.

A large batch is summarised as it is staged. A small one only joins a backlog, which is folded in
once it is about half as large as the tally, so that each row pays a constant share.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress, pairwise

import numpy as np
from numpy.typing import NDArray

from fourfold.counting.changes import Changes
from fourfold.counting.losses import (
    NO_GROUPS,
    RunningSums,
    Terms,
    binary_score_terms,
    class_score_terms,
    stats_terms,
)
from fourfold.counting.row_stats import STATS, row_stats
from fourfold.counting.sketching import (
    NO_WEIGHTS,
    Columns,
    SketchShape,
    merge_quickly,
    sketch_rows,
    thread_count,
)
from fourfold.inputs.row_rules import as_probabilities
from fourfold.kernels.runtime.pool import parallel_map
from fourfold.limits import Limits
from fourfold.tally.cells import Ints
from fourfold.tally.scores import (
    CALIBRATION_CELLS,
    GROUP_CALIBRATION_CELLS,
    ScoreTally,
    Summaries,
    dimensions,
    group_budget,
    whole_budget,
)
from fourfold.tally.settings import ScoreLayout, Settings
from fourfold.tally.sketch import Sketches, merge_sketches, table_width
from fourfold.tally.sums import Floats

_BLOCK_SCORES = 65_536
_BACKLOG_BYTES = 3_500_000
_BYTES_PER_ENTRY = 600
_FINELY_CALIBRATED_SETS = 128


@dataclass(frozen=True)
class ScoredRows:
    """Checked rows, all of which count."""

    truth: NDArray[np.integer]
    scores: NDArray[np.floating]
    """Without curves, the stats of class scores stand in for them."""
    weights: Floats | None
    groups: NDArray[np.int32] | None

    @property
    def nbytes(self) -> int:
        extra = (self.weights is not None) * 8 + (self.groups is not None) * 4
        return self.scores.nbytes + self.truth.nbytes + extra * len(self.truth)

    @staticmethod
    def joined(parts: list["ScoredRows"]) -> "ScoredRows":
        if len(parts) == 1:
            return parts[0]
        weights = None
        if any(part.weights is not None for part in parts):
            weights = np.concatenate(
                [np.ones(len(p.truth)) if p.weights is None else p.weights for p in parts]
            )
        groups = [part.groups for part in parts if part.groups is not None]
        return ScoredRows(
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.scores for part in parts]),
            weights,
            np.concatenate(groups) if groups else None,
        )


@dataclass(frozen=True)
class Summariser:
    """Makes a ScoreTally of rows. With several sets, each row has a score in every one of them."""

    score_type: str
    limits: Limits
    columns: int
    sides: int
    ranks: int
    sets: int = 1
    curves: bool = True

    @property
    def folded(self) -> bool:
        return self.score_type == "probability"

    def running_sums(self, groups: int | None = None) -> RunningSums:
        """For all rows together, or for each of some groups."""
        is_fine = groups is None and self.sets <= _FINELY_CALIBRATED_SETS
        cells = CALIBRATION_CELLS if is_fine else GROUP_CALIBRATION_CELLS
        sets = self.sets * (1 if groups is None else groups)
        return RunningSums(sets, self.ranks, cells * (self.score_type != "raw"), self.score_type)

    def no_sketches(self, groups: int = 1) -> Sketches:
        count = groups * (self.columns if self.curves else self.sets)
        return Sketches.empty(count, self.sides, self.folded)

    def tally(
        self,
        rows: Columns,
        groups: NDArray[np.int32] | None,
        group_count: int,
        terms_of: Callable[[slice], Terms],
        onto: ScoreTally | None,
        threads: int | None,
    ) -> ScoreTally:
        """`terms_of` is given each block of rows once, and may fill its part of `rows` then."""
        sets, (width, length) = self.sets, rows.scores.shape
        step = max(min(_BLOCK_SCORES // width, length), 16)
        set_codes = np.tile(np.arange(sets, dtype=np.int32), step) if sets > 1 else NO_GROUPS

        def add_up(span: tuple[int, int]) -> tuple[RunningSums, RunningSums]:
            whole, each = self.running_sums(), self.running_sums(group_count)
            for first in range(*span, step):
                block = slice(first, min(first + step, span[1]))
                terms, weights = terms_of(block), rows.weights[block]
                weights = weights.repeat(sets) if sets > 1 else weights
                own = set_codes[: len(terms.hits)]
                whole.add(terms, weights, own)
                if groups is not None:
                    codes = (groups[block] * sets).repeat(sets) + own if sets > 1 else groups[block]
                    each.add(terms, weights, codes)
            return whole, each

        edges = np.linspace(0, length, thread_count(rows.scores.size, threads) + 1, dtype=int)
        sums = parallel_map(add_up, list(pairwise(edges.tolist())), threads)

        def summaries(place: int, codes: NDArray[np.int32] | None, count: int) -> Summaries:
            old = None if onto is None else (onto.whole, onto.groups)[place]
            budget = (whole_budget, group_budget)[place](self.limits, self.columns)
            if self.curves:
                shape = SketchShape(self.sides, self.folded, budget)
                earlier = None if old is None else old.sketches
                sketches = sketch_rows(rows, shape, codes, count, earlier, threads)
            else:
                sketches = self.no_sketches(count)
            return Summaries(sketches, *RunningSums.total([part[place] for part in sums], old))

        by_group = None if groups is None else summaries(1, groups, group_count)
        return ScoreTally(summaries(0, None, 1), by_group)


class ScoreRecorder:
    """`stage` may run on any thread. The other methods need their owner's lock."""

    def __init__(
        self,
        settings: Settings,
        limits: Limits,
        layout: ScoreLayout,
        grouped: bool,
        threads: int | None = None,
    ) -> None:
        self._score_type = settings.score_type or "raw"
        self._limits, self._threads = limits, threads
        self._single, self._grouped = layout.single, grouped
        self._columns, sides, ranks = dimensions(settings, layout)
        self.summariser = Summariser(
            self._score_type, limits, self._columns, sides, ranks, curves=settings.curves
        )
        self._keeps_stats = not (settings.curves or layout.single)
        full = self._columns * whole_budget(limits, self._columns) * table_width(sides, False) * 8
        self._least_limit = max(_BACKLOG_BYTES, full // 2 * settings.curves)

        self._tally: ScoreTally | None = None
        self._rows: list[ScoredRows] = []
        self._parts: list[tuple[ScoreTally, Ints | None]] = []
        self._backlog, self._backlog_limit = 0, self._least_limit
        # Until there are rows to count, merging must not load the kernels.
        self._merge = merge_sketches

    def stage(
        self,
        truth: NDArray[np.integer],
        scores: NDArray[np.floating],
        weights: Floats | None,
        groups: NDArray[np.integer] | None,
        group_count: int | None,
    ) -> ScoredRows | ScoreTally:
        """`truth` holds positions in the layout, and -1 for the rows to leave out.

        With no `group_count` they stay rows, however many they are.
        """
        rows = self.checked(truth, scores, weights, groups)
        if group_count is not None and rows.nbytes > self._least_limit:
            return self.summarise(rows, group_count, None, threads=1)
        weights = None if rows.weights is None else rows.weights.copy()
        return ScoredRows(rows.truth.copy(), rows.scores.copy(), weights, rows.groups)

    def checked(
        self,
        truth: NDArray[np.integer],
        scores: NDArray[np.floating],
        weights: Floats | None,
        groups: NDArray[np.integer] | None,
    ) -> ScoredRows:
        """They may share memory with the arguments."""
        signed = truth.dtype.kind == "i"
        if self._single:
            narrow = truth.view(np.int8) if truth.itemsize == 1 else truth.astype(np.int8)
        else:
            narrow = truth.astype(np.int32)
        kept, is_probability = None, self._score_type == "probability"
        if self._keeps_stats and not is_probability:
            # First, so that leaving rows out copies no scores.
            scores = row_stats(narrow.view(np.int32), scores, self._score_type)
        if signed and len(truth) and narrow[narrow.argmin()] < 0:
            kept = np.flatnonzero(narrow >= 0)
            narrow, scores = narrow.take(kept), scores.take(kept, axis=0)
            weights = None if weights is None else weights.take(kept)
            groups = None if groups is None else groups.take(kept)
        if is_probability and scores.size:
            scores = as_probabilities(scores, kept)
        codes = None if groups is None else groups.astype(np.int32)
        if self._keeps_stats and is_probability:
            scores = row_stats(narrow.view(np.int32), scores, self._score_type)
        return ScoredRows(narrow, scores, weights, codes)

    def add(self, part: ScoredRows | ScoreTally, groups: Ints | None, changes: Changes) -> None:
        """Note the changes that add a part, given the code of each of its groups."""
        if isinstance(part, ScoreTally):
            changes.call(self._parts.append, (part, None if groups is None else groups.copy()))
        elif len(part.truth):
            if part.groups is not None and groups is not None:
                part = replace(part, groups=groups.take(part.groups).astype(np.int32))
            changes.call(self._rows.append, part)
        self._backlog += part.nbytes + _BYTES_PER_ENTRY

    def add_if(self, part: ScoredRows, counted: Iterator[bool]) -> bool:
        """Add rows if a lazy call of a kernel counts them, with no bytecode between the two."""
        before = len(self._rows)
        self._rows.extend(compress([part], counted))
        if len(self._rows) == before:
            return False
        self._backlog += part.nbytes + _BYTES_PER_ENTRY
        self.fold_if_due()
        return True

    def fold_if_due(self, kernels_loaded: bool = True) -> None:
        if kernels_loaded:
            self._merge = merge_quickly
        if self._backlog > self._backlog_limit:
            self._fold()

    def freeze(self, group_codes: Ints | None, group_count: int) -> ScoreTally:
        tally = self._fold()
        if tally.groups is None:
            return tally
        return ScoreTally.merged([(tally, group_codes)], group_count, self._limits, self._merge)

    def _fold(self) -> ScoreTally:
        if self._tally is not None and not (self._rows or self._parts):
            return self._tally
        parts = [*self._parts] if self._tally is None else [(self._tally, None), *self._parts]
        group_count = max((_groups_needed(*part) for part in parts), default=int(self._grouped))
        rows = ScoredRows.joined(self._rows or [self._no_rows()])
        self._rows = [rows]
        if rows.groups is not None:
            group_count = max(group_count, int(rows.groups.max(initial=0)) + 1)
        tally = ScoreTally.merged(parts, group_count, self._limits, self._merge) if parts else None
        if tally is None or len(rows.truth):
            tally = self.summarise(rows, group_count, tally, self._threads)
        limit, changes = max(self._least_limit, tally.nbytes // 2), Changes()
        changes.set(self, _tally=tally, _rows=[], _parts=[], _backlog=0, _backlog_limit=limit)
        changes.apply()
        return tally

    def _no_rows(self) -> ScoredRows:
        scores = np.zeros(0 if self._single else (0, STATS if self._keeps_stats else self._columns))
        groups = np.zeros(0, np.int32) if self._grouped else None
        return ScoredRows(np.zeros(0, np.int8 if self._single else np.int32), scores, None, groups)

    def summarise(
        self, rows: ScoredRows, group_count: int, onto: ScoreTally | None, threads: int | None
    ) -> ScoreTally:
        columns, terms_of = self.read(rows)
        return self.summariser.tally(columns, rows.groups, group_count, terms_of, onto, threads)

    def read(self, rows: ScoredRows) -> tuple[Columns, Callable[[slice], Terms]]:
        """What `Summariser.tally` takes."""
        length, weights = len(rows.truth), NO_WEIGHTS if rows.weights is None else rows.weights
        if self._single:
            columns = Columns(rows.scores[None], rows.truth.view(np.uint8)[None], weights)
        elif self._keeps_stats:
            columns = Columns(rows.scores.T, np.zeros((1, 0), np.uint8), weights)
        else:
            kind = np.float64 if self._score_type == "logit" else rows.scores.dtype
            ranked = np.empty((self._columns, length), kind)
            columns = Columns(ranked, self._sides(rows.truth), weights)

        def terms_of(block: slice) -> Terms:
            scores = rows.scores[block]
            if self._single:
                return binary_score_terms(columns.sides[0, block], scores, self._score_type)
            if self._keeps_stats:
                return stats_terms(scores, self._score_type)
            truth = rows.truth[block].view(np.int32)
            terms, by_row = class_score_terms(truth, scores, self._score_type)
            columns.scores[:, block] = by_row.T
            return terms

        return columns, terms_of

    def _sides(self, truth: NDArray[np.integer]) -> NDArray[np.uint8]:
        if self.summariser.sides == self._columns:
            return truth.astype(np.uint8)[None]
        sides = np.zeros((self._columns, len(truth)), np.uint8)
        sides[truth, np.arange(len(truth))] = 1
        return sides


def _groups_needed(tally: ScoreTally, codes: Ints | None) -> int:
    if tally.groups is None:
        return 0
    return len(tally.groups) if codes is None else int(codes.max(initial=0)) + 1
