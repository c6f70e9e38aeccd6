"""Intervals and tests for rows that come in clusters.

Given ids, it is Kott's jackknife over buckets of them. Sentences and images have none, so there the
products of each one's counts give the variance of the linearised metric.
"""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple, cast

import numpy as np

from fourfold.metrics.counts import Array, ClassCounts, ConfusionTable
from fourfold.metrics.evaluate import apply, averaged
from fourfold.metrics.names import MetricName
from fourfold.metrics.scores.ranking import Estimate
from fourfold.tally.cells import Cells
from fourfold.tally.tables import OUTCOME_CODES

# Where a bucket's sketch leaves more doubt than this, it would hide how the buckets differ.
_COARSE = 0.1
_STEP = 1e-6


class Spread(NamedTuple):
    """A standard error, and its degrees of freedom."""

    error: float
    freedom: int

    def reach(self, level: float) -> float:
        from scipy.special import stdtrit

        return float(-stdtrit(self.freedom, (1 - level) / 2) * self.error)

    def p_value(self, difference: float) -> float:
        from scipy.special import stdtr

        if not self.error:
            return float(difference == 0)
        return float(2 * stdtr(self.freedom, -abs(difference) / self.error))

    def interval(
        self, name: MetricName, value: Estimate, level: float, least: tuple[float, float] | None
    ) -> tuple[float, float]:
        """Never narrower than `least`, which is what independent rows would give."""
        if name.metric.name == "rows":
            return value.low, value.high
        reach, (bottom, top) = self.reach(level), name.metric.range
        if math.isnan(reach + value.value):
            return math.nan, math.nan
        low = _leaning(value.low, reach, bottom, top)[0]
        high = _leaning(value.high, reach, bottom, top)[1]
        if least is None or math.isnan(least[0]):
            return low, high
        return min(low, least[0]), max(high, least[1])


def _leaning(value: float, reach: float, bottom: float, top: float) -> tuple[float, float]:
    """It leans away from an end of the range: as Wilson's does, or else on a scale of logs."""
    if not bottom < value < top:
        return min(max(value - reach, bottom), value), max(min(value + reach, top), value)
    if math.isinf(top - bottom):
        if math.isinf(bottom):
            return value - reach, min(value + reach, top)
        factor = math.exp(min(reach / (value - bottom), 700))
        return bottom + (value - bottom) / factor, bottom + (value - bottom) * factor
    width = top - bottom
    share = (value - bottom) / width
    low, high = share_interval(share, (reach / width) ** 2 / (share * (1 - share)))
    return min(bottom + width * low, value), max(bottom + width * high, value)


def share_interval(share: float, pull: float) -> tuple[float, float]:
    """Each t for which (share - t)² is at most pull t (1 - t)."""
    reach = math.sqrt(pull * (max(share * (1 - share), 0) + pull / 4))
    low, high = ((share + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return min(max(low, 0), share), max(min(high, 1), share)


def jackknife(left_out: Sequence[Estimate]) -> Spread:
    """From the value without each bucket. One that is undefined there rests on a single bucket."""
    count = len(left_out)
    if count < 2:
        return Spread(math.nan, 1)
    values, lows, highs = np.array(left_out, np.float64).T
    with np.errstate(invalid="ignore"):
        error, doubt = math.sqrt((count - 1) * values.var()), float((highs - lows).max())
    return Spread(error + doubt / 4 * (doubt > _COARSE), count - 1)


def linearised(
    name: MetricName,
    counts: ClassCounts,
    at: int | None,
    places: Array,
    products: Cells,
    items: int,
) -> Spread:
    """Of a metric that `counts` settle, over some sentences or images.

    `at` is its class if it has one, which for invalid_rate is that of the invalid predictions.
    `places` has the place among the counts of each label that the products have.
    """
    if items < 2 or not counts.tp.size or (at or 0) < 0:
        return Spread(math.nan, 1)
    totals = np.stack([counts.tp, counts.fp, counts.fn], axis=1)
    moved = np.flatnonzero(totals)
    steps = np.zeros((len(moved) + 1, totals.size))
    steps[np.arange(len(moved)), moved] = totals.flat[moved] * _STEP
    more_tp, more_fp, more_fn = steps.reshape(len(steps), -1, 3).transpose(2, 0, 1)
    more_tn = (more_tp + more_fn).sum(axis=1, keepdims=True) - more_tp - more_fp - more_fn
    parts = counts.tp + more_tp, counts.fp + more_fp, counts.fn + more_fn, counts.tn + more_tn
    nudged = ClassCounts(*parts, counts.averaged)
    values = _value_of_counts(name, nudged, at)
    slopes = np.zeros((len(totals) + 1, OUTCOME_CODES))
    slopes[moved // 3, moved % 3] = (values[:-1] - values[-1]) / (totals.flat[moved] * _STEP)
    by_code = slopes[places].ravel()
    squares = (by_code[products.truth] * by_code[products.pred] * products.amounts).sum()
    variance = max(squares - (slopes[:-1, :3] * totals).sum() ** 2 / items, 0)
    return Spread(math.sqrt(variance * items / (items - 1)), items - 1)


def _value_of_counts(name: MetricName, counts: ClassCounts, at: int | None) -> Array:
    if name.metric.per_class:
        return averaged(name, counts) if at is None else apply(name, counts)[:, at]
    total: Array = (counts.tp + counts.fn).sum(axis=-1)
    if name.metric.name == "invalid_rate":
        return 0 * total if at is None else counts.fp[:, at] / total
    # Such a metric reads no more of a table than this.
    margins = SimpleNamespace(counts=counts, total=total, rows=None)
    return apply(name, cast("ConfusionTable", margins))
