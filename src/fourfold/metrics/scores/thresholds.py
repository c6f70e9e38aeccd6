"""Thresholds after the fact: the counts at any of them, and the best one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fourfold.errors import FourfoldError, option
from fourfold.metrics.classes import Classes
from fourfold.metrics.counts import Array, ConfusionTable
from fourfold.metrics.evaluate import value_of_table
from fourfold.metrics.names import MetricName
from fourfold.metrics.requirement import Requirement
from fourfold.metrics.scores.floors import assured
from fourfold.metrics.scores.ranking import Ranking, against_the_rest
from fourfold.tally.cells import Cells, pack
from fourfold.tally.scores import ScoreTally, ThresholdEstimate
from fourfold.tally.sketch import GREATEST, LEAST, Sketches
from fourfold.tally.sums import as_pairs


def best_threshold(
    ranking: Ranking,
    classes: Classes,
    name: MetricName,
    requirements: Sequence[Requirement],
    highest: float,
    level: float | None = None,
) -> float:
    """`classes` are the two of the ranking, and no threshold may be above `highest`."""
    for each in (name, *(requirement.name for requirement in requirements)):
        if each.metric.needs != "counts":
            raise FourfoldError(
                f"{each} does not depend on a threshold. Use a metric of the counts, such as f1."
            )
    if name.metric.better is None:
        raise FourfoldError(
            f"{name} is neither better high nor better low, so no threshold is best for it. "
            "Use it in require=, with a metric such as f1 or recall."
        )
    if level is not None and not requirements:
        raise FourfoldError(
            f"A level is for a condition that must hold on new rows. Give one with "
            f"{option('require')}, such as 'precision >= 0.9'."
        )
    if not len(ranking.least):
        return math.nan
    top = float(ranking.greatest[0])
    thresholds = np.append(math.nextafter(top, math.inf), ranking.least)
    counts = [ranking.tp, ranking.fp, ranking.fn, ranking.tn]
    if top >= highest:
        thresholds, counts = thresholds[1:], [count[1:] for count in counts]
    tp, fp, fn, tn = counts
    table = ConfusionTable.from_binary(tp, fp, fn, tn, classes)

    allowed = np.ones(len(thresholds), bool)
    for requirement in requirements:
        values = value_of_table(requirement.name, table)
        if not (allowed & requirement.holds(values)).any():
            raise FourfoldError(_unmet(requirement, values[allowed], allowed.all()))
        allowed &= requirement.holds(values)
        if level is not None:
            allowed &= assured(requirement, table, (1 - level) / len(requirements))
            if not allowed.any():
                raise FourfoldError(
                    f"No threshold is sure enough to give {requirement} and the conditions before "
                    "it on new rows. Count more rows, or ease a limit."
                )
    merits = value_of_table(name, table) * (1 if name.metric.better == "higher" else -1)
    allowed &= ~np.isnan(merits)
    if not allowed.any():
        return math.nan
    best = np.flatnonzero(allowed & (merits == merits[allowed].max()))
    return float(thresholds[best[np.argmin((fp + fn)[best])]])


def _unmet(requirement: Requirement, values: Array, alone: np.bool_ | bool) -> str:
    values = values[~np.isnan(values)]
    start = f"No threshold gives {requirement}{'' if alone else ' and the conditions before it'}."
    if not len(values):
        return f"{start} It is undefined at every one."
    nearest = values.max() if ">" in requirement.operator else values.min()
    return f"{start} The nearest that {requirement.name} comes is {nearest:.6g}."


@dataclass(frozen=True)
class _Cut:
    """Some sketches at a threshold. Arrays are by sketch, rows or weight, and true side."""

    below: Array
    inside: Array
    """In the bin that has scores on both sides of the threshold, if there is one."""
    above: Array
    share: Array
    """By sketch: how much of that bin's range is at or above the threshold."""
    edges: tuple[float, float]
    """The least and greatest score of all such bins."""

    @classmethod
    def of(cls, sketches: Sketches, indices: range, side: int, threshold: float) -> "_Cut":
        parts, share = np.zeros((3, len(indices), 2, 2)), np.zeros(len(indices))
        low, high = math.inf, -math.inf
        for at, index in enumerate(indices):
            sketch = against_the_rest(sketches.between(index, index + 1), side)
            least, greatest = sketch.bins[:, LEAST], sketch.bins[:, GREATEST]
            first, last = np.searchsorted(greatest, threshold), np.searchsorted(least, threshold)
            columns = np.concatenate([sketch.rows.T, sketch.amounts.T])
            for part, chosen in enumerate((slice(first), slice(first, last), slice(last, None))):
                parts[part, at] = np.ascontiguousarray(columns[:, chosen]).sum(axis=1).reshape(2, 2)
            if first < last:
                start, end = float(least[first]), float(greatest[first])
                share[at] = (end - threshold) / (end - start) if end - start < math.inf else 0.5
                low, high = min(low, start), max(high, end)
        return cls(parts[0], parts[1], parts[2], share, (low, high))


def cells_at(
    scores: ScoreTally,
    column: int,
    side: int,
    threshold: float,
    places: tuple[int, int],
    has_groups: bool,
) -> tuple[Cells, ThresholdEstimate | None, str]:
    """The cells at a threshold, and if they are estimates, how far that goes and a warning.

    `places` are those of the negative and the positive class among the labels. Groups that are
    only buckets of clusters are not warned of.
    """
    whole = cut = _Cut.of(scores.whole.sketches, range(column, column + 1), side, threshold)
    raised = np.round(whole.inside[:, 0] * whole.share[:, None])
    if scores.groups is not None:
        sketches = scores.groups.sketches
        indices = range(column, len(sketches), len(scores.whole.sketches))
        cut = _Cut.of(sketches, indices, side, threshold)
        # The whole's sketch is finer, so the groups share out what it puts above the threshold.
        wanted = whole.above[0, 0] + raised[0] - cut.above[:, 0].sum(axis=0)
        raised = np.stack([_shared_out(cut, truth, wanted[truth]) for truth in (0, 1)], axis=1)
    moved = cut.inside * (raised / np.maximum(cut.inside[:, 0], 1))[:, None]
    by_pred = np.stack([cut.below + (cut.inside - moved), cut.above + moved], axis=-1)
    rows = np.rint(by_pred[:, 0]).astype(np.int64)
    group, truth, pred = np.nonzero(rows)
    weights = as_pairs(by_pred[:, 1][rows > 0]) if scores.whole.sketches.weighted else None
    keys = pack(group, np.take(places, truth), np.take(places, pred))
    doubt = None
    if whole.inside.any():
        doubt = ThresholdEstimate(exact_threshold=whole.edges[0])
    elif cut.inside.any():
        # The groups' rows add up to the whole's, but their weights were shared out evenly.
        doubt = ThresholdEstimate(whole=weights is not None)
    warning = _warning(whole, cut if has_groups else whole, threshold)
    return Cells.collect(keys, rows[rows > 0], weights), doubt, warning


def _shared_out(cut: _Cut, truth: int, wanted: float) -> Array:
    """How many of each group's doubtful rows to put above, so that they add up to `wanted`."""
    rows = cut.inside[:, 0, truth]
    likely = rows * cut.share
    missing = min(max(wanted, 0), rows.sum()) - likely.sum()
    room = rows - likely if missing > 0 else likely
    if room.any():
        likely += missing * room / room.sum()
    shared: Array = np.diff(np.floor(np.cumsum(likely) + 0.5), prepend=0)
    return np.clip(shared, 0, rows)


def _warning(whole: _Cut, groups: _Cut, threshold: float) -> str:
    doubts = []
    if whole.inside.any():
        negatives, positives = whole.inside[0, 0]
        least, greatest = whole.edges
        doubts.append(
            f"The threshold {threshold!r} is inside a bin of the score sketch, from {least!r} to "
            f"{greatest!r}, whose {positives:,.0f} positive and {negatives:,.0f} negative rows "
            "may be on either side. They were shared out in proportion, so counts may be off by "
            f"that many. Use {least!r}, or raise Limits.sketch_bins."
        )
    if groups is not whole and groups.inside.any():
        rows = groups.inside[:, 0].sum(axis=1)
        doubts.append(
            f"In {np.count_nonzero(rows):,} of the groups the threshold {threshold!r} is inside "
            f"a bin, so a group's counts may be off by up to {rows.max():,.0f} rows. "
            "For finer bins raise Limits.group_sketch_bins."
        )
    return " ".join(doubts)


def with_squares_of(cut: Cells, counted: Cells) -> Cells:
    """Bins keep no squares, so weights are taken to vary in each cell as they do in all rows."""
    if cut.weights is None or counted.squares is None or not counted.has_squares:
        return cut
    amounts = cut.weights[:, 0]
    least = amounts**2 / cut.rows
    squares = least * max(counted.squares.sum() / least.sum(), 1)
    return replace(cut, weights=np.column_stack([cut.weights[:, :2], squares]))
