"""All that is kept of scores, frozen: sketches for the ranking metrics, and running sums."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fourfold.limits import Limits
from fourfold.storage.container import State
from fourfold.tally.cells import Ints
from fourfold.tally.header import Header
from fourfold.tally.settings import ScoreLayout, Settings
from fourfold.tally.sketch import FEWEST_BINS, Placed, Sketches, merge_sketches
from fourfold.tally.sums import Floats, sum_runs

LOG_LOSS, BRIER, HINGE, RANKS = 0, 1, 2, 3
"""Places among the sums. From RANKS on: the rows whose true class came first, second, ..."""
LEAST_LOSS, GREATEST_LOSS = -math.log1p(-(2.0**-52)), 52 * math.log(2)
"""Where log loss clips a row's."""
MISSES, HITS, CONFIDENCE = 0, 1, 2
"""Places in a calibration cell."""
CALIBRATION_CELLS = 300
GROUP_CALIBRATION_CELLS = 60
"""Equal cells of [0, 1]. Any number of bins that divides them can be read exactly."""
FEW_CLASSES = 10
"""Up to this many classes, bins tell the true classes apart, as one-against-one AUC needs."""

SketchMerge = Callable[[Placed, int, int], Sketches]


def dimensions(settings: Settings, layout: ScoreLayout) -> tuple[int, int, int]:
    """The score columns, the sides of a bin, and the ranks that are counted."""
    classes = len(layout.classes)
    if layout.single:
        return 1, 2, 0
    return classes, classes if classes <= FEW_CLASSES else 2, min(settings.top_k or 1, classes)


def whole_budget(limits: Limits, columns: int) -> int:
    """The bins of each score column's sketch over all rows."""
    return max(min(limits.sketch_bins, limits.sketch_total_bins // columns), FEWEST_BINS)


def group_budget(limits: Limits, columns: int) -> int:
    """The bins of each score column's sketch in one group."""
    return max(min(whole_budget(limits, columns), limits.group_sketch_bins // columns), FEWEST_BINS)


@dataclass(frozen=True)
class ThresholdEstimate:
    """Marks cells as estimates, since they were cut from a sketch at a threshold inside a bin."""

    whole: bool = True
    """False where only the groups' cells are, and they add up to the exact ones."""
    exact_threshold: float | None = None
    """One nearby that is inside no bin, if it is known."""


@dataclass(frozen=True, eq=False)
class Summaries:
    """The scores of each of several sets of rows."""

    sketches: Sketches
    """Set by set, one for each score column. Without curves, an empty one for each set."""
    sums: Floats
    """Pairs, by set and place."""
    calibration: Floats
    """Pairs, by set, cell and place. Raw scores have no cells."""
    excess: Floats
    """By set, what log loss has clipped off logits. NaN where an earlier release counted rows."""
    squares: Floats = field(default_factory=lambda: np.full((1, 1, 2), np.nan))
    """By set and place, the sums of w²x and of w²x² for rows of weight w. NaN likewise."""

    def __post_init__(self) -> None:
        if self.squares.shape != self.sums.shape:
            vars(self)["squares"] = np.broadcast_to(self.squares, self.sums.shape)
        self.sums.flags.writeable = self.calibration.flags.writeable = False

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def nbytes(self) -> int:
        return self.sketches.bins.nbytes + self.sums.nbytes + self.calibration.nbytes

    def between(self, start: int, stop: int) -> "Summaries":
        columns = len(self.sketches) // len(self)
        sketches = self.sketches.between(start * columns, stop * columns)
        parts = (self.sums, self.calibration, self.excess, self.squares)
        return Summaries(sketches, *(part[start:stop] for part in parts))

    @staticmethod
    def merged(
        parts: Sequence[tuple["Summaries", Ints]], count: int, budget: int, merge: SketchMerge
    ) -> "Summaries":
        """Each part comes with the code of each of its sets, or -1 for an empty one to drop."""
        first, first_codes = parts[0]
        if (
            (len(parts), len(first)) == (1, count)
            and np.array_equal(first_codes, np.arange(count))
            and np.diff(first.sketches.starts).max() <= budget
        ):
            return first
        columns = len(first.sketches) // len(first)
        # A set that is dropped has no rows, so it can as well be added to another.
        codes = [np.maximum(codes[: len(part)], 0).astype(np.int64) for part, codes in parts]
        column = np.arange(columns)
        placed = [
            (part.sketches, (each[:, None] * columns + column).ravel())
            for (part, _), each in zip(parts, codes, strict=True)
        ]
        owners = np.concatenate(codes)
        cells = min(part.calibration.shape[1] for part, _ in parts)
        calibration = [wider_cells(part.calibration, cells) for part, _ in parts]
        excess = np.concatenate([part.excess for part, _ in parts])
        squares = np.zeros((count, *first.sums.shape[1:]))
        with np.errstate(over="ignore"):
            np.add.at(squares, owners, np.concatenate([part.squares for part, _ in parts]))
        return Summaries(
            merge(placed, count * columns, budget),
            _sum_by_owner(np.concatenate([part.sums for part, _ in parts]), owners, count),
            _sum_by_owner(np.concatenate(calibration), owners, count),
            np.bincount(owners, excess, count).astype(np.float64),
            squares,
        )

    def same_as(self, other: "Summaries") -> bool:
        known = ~np.isnan(self.excess + other.excess) if len(self) == len(other) else None
        if known is None or not np.allclose(self.excess[known], other.excess[known], 1e-12, 1e-9):
            return False
        return self.sketches.same_as(other.sketches) and all(
            ours.shape == theirs.shape
            and np.allclose(ours.sum(axis=-1), theirs.sum(axis=-1), rtol=1e-12, atol=0)
            for ours, theirs in ((self.sums, other.sums), (self.calibration, other.calibration))
        )

    def to_state(self) -> State:
        later: State = {} if np.isnan(self.excess).all() else {"excess": self.excess}
        if np.isfinite(self.squares).all():
            later["squares"] = self.squares.ravel()
        return later | {
            "sets": len(self),
            "sketches": self.sketches.to_state(),
            "sums": self.sums.ravel(),
            "calibration": self.calibration.ravel(),
        }

    @classmethod
    def from_state(cls, state: State) -> "Summaries":
        sets, sketches = int(state["sets"]), Sketches.from_state(state["sketches"])
        if sets < 1 or not len(sketches) or len(sketches) % sets:
            raise ValueError("its score sketches do not fit its groups")
        sums = np.array(state["sums"], np.float64).reshape(sets, -1, 2)
        calibration = np.array(state["calibration"], np.float64)
        calibration = calibration.reshape(sets, calibration.size // (sets * 6), 3, 2)
        cells = (0, GROUP_CALIBRATION_CELLS, CALIBRATION_CELLS)
        if sums.shape[1] < RANKS or calibration.shape[1] not in cells:
            raise ValueError("the sums of its scores are incomplete")
        excess = np.array(state.get("excess", [np.nan] * sets), np.float64).reshape(sets)
        squares = np.array(state.get("squares", sums * np.nan), np.float64).reshape(sums.shape)
        return cls(sketches, sums, calibration, excess, squares)


def wider_cells(calibration: Floats, cells: int) -> Floats:
    """Calibration over fewer cells, whose number divides the present one."""
    if calibration.shape[1] == cells:
        return calibration
    joined: Floats = calibration.reshape(len(calibration), cells, -1, 3, 2).sum(axis=2)
    return joined


def settle_overflow(pairs: Floats) -> Floats:
    """An infinite score makes a loss infinite, which the arithmetic of pairs turns into NaN."""
    pairs[~np.isfinite(pairs[..., 0] + pairs[..., 1])] = np.inf, 0
    return pairs


def _sum_by_owner(pairs: Floats, owners: Ints, count: int) -> Floats:
    """Add up arrays of non-negative pairs, which lie along the first axis, into `count` of them."""
    totals = np.zeros((count, *pairs.shape[1:]))
    if not pairs.size:
        return totals
    alone = np.bincount(owners, minlength=count)[owners] == 1
    totals[owners[alone]] = pairs[alone]
    shared = np.flatnonzero(~alone)
    if len(shared):
        shared = shared[np.argsort(owners[shared], kind="stable")]
        runs = np.flatnonzero(np.diff(owners[shared], prepend=-1))
        by_place = pairs[shared].reshape(len(shared), -1, 2).swapaxes(0, 1)
        starts = (np.arange(len(by_place))[:, None] * len(shared) + runs).ravel()
        with np.errstate(invalid="ignore", over="ignore"):
            sums = settle_overflow(sum_runs(by_place.reshape(-1, 2), starts))
        by_owner = sums.reshape(-1, len(runs), 2).swapaxes(0, 1)
        totals[owners[shared[runs]]] = by_owner.reshape(len(runs), *pairs.shape[1:])
    return totals


@dataclass(frozen=True, eq=False)
class ScoreTally:
    """Classes are positions in the layout. With one score a row there is one score column."""

    whole: Summaries
    """One set or, with several labels a row, a set for each label."""
    groups: Summaries | None = None
    """Group by group, as many sets each. They are kept apart, since their sketches are coarser."""

    @property
    def nbytes(self) -> int:
        return self.whole.nbytes + (0 if self.groups is None else self.groups.nbytes)

    @staticmethod
    def merged(
        parts: Sequence[tuple["ScoreTally", Ints | None]],
        group_count: int,
        limits: Limits,
        merge: SketchMerge = merge_sketches,
    ) -> "ScoreTally":
        """The codes map a part's groups to the result's, and may join several."""
        wholes = [part.whole for part, _ in parts if len(part.whole)]
        sets, columns = len(wholes[0]), len(wholes[0].sketches)
        own, budget = np.arange(sets), whole_budget(limits, columns)
        whole = Summaries.merged([(each, own) for each in wholes], sets, budget, merge)
        grouped = []
        for part, codes in parts:
            if part.groups is not None:
                groups = np.arange(len(part.groups) // sets) if codes is None else codes
                grouped.append((part.groups, (groups[:, None] * sets + own).ravel()))
        if not (group_count and grouped):
            return ScoreTally(whole)
        budget = group_budget(limits, columns)
        return ScoreTally(whole, Summaries.merged(grouped, group_count * sets, budget, merge))

    def require_fit(self, settings: Settings, layout: ScoreLayout | None, groups: int) -> None:
        """Raise a ValueError unless a counter with these could have made this tally."""
        if layout is None or settings.score_type is None:
            raise ValueError("it has scores, but does not say what they stand for")
        columns, sides, ranks = dimensions(settings, layout)
        columns = columns if settings.curves else 1
        if (0 if self.groups is None else len(self.groups)) != groups or len(self.whole) != 1:
            raise ValueError("its scores do not fit its groups")
        for part in (self.whole, self.groups):
            if part is not None and (
                (len(part.sketches), part.sketches.sides) != (len(part) * columns, sides)
                or part.sketches.folded != (settings.score_type == "probability")
                or part.sums.shape[1] != RANKS + ranks
                or (part.calibration.size == 0) != (settings.score_type == "raw")
            ):
                raise ValueError("its scores do not fit its settings")

    def of_groups(self, start: int, stop: int, header: Header) -> "ScoreTally":
        if self.groups is None:
            return self
        sets = len(self.whole)
        chosen = self.groups.between(start * sets, stop * sets)
        if not header.by:
            return ScoreTally(chosen)
        budget = group_budget(header.limits, len(self.whole.sketches))
        codes = np.tile(np.arange(sets), stop - start)
        whole = Summaries.merged([(chosen, codes)], sets, budget, merge_sketches)
        kept = ScoreTally.merged(
            [(ScoreTally(whole, chosen), None)], stop - start, header.score_limits
        )
        return ScoreTally(whole, kept.groups)

    def same_as(self, other: "ScoreTally") -> bool:
        """Equal bins and rows, and sums that agree to 1e-12."""
        if self.groups is None or other.groups is None:
            return self.groups is other.groups and self.whole.same_as(other.whole)
        return self.whole.same_as(other.whole) and self.groups.same_as(other.groups)

    def to_state(self) -> State:
        groups = None if self.groups is None else self.groups.to_state()
        return {"whole": self.whole.to_state(), "groups": groups}

    @classmethod
    def from_state(cls, state: State) -> "ScoreTally":
        """Arrays may be lists. A fault is a Key-, Type- or ValueError."""
        groups = None if state["groups"] is None else Summaries.from_state(state["groups"])
        return cls(Summaries.from_state(state["whole"]), groups)
