"""Intervals for the metrics of one ranking, and for their means over classes.

A row's *influence* is how much it moves a metric for each unit of its weight. The variance is the
sum over rows of (weight times influence)².
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from fourfold.metrics.counts import Array, ratio
from fourfold.metrics.names import MetricName
from fourfold.metrics.scores.ranking import Estimate, Ranking, delong_variance
from fourfold.metrics.scores.reader import estimate_of
from fourfold.uncertainty.clusters import share_interval

LINEARISED = ("roc_auc", "average_precision")


def z_of(level: float) -> float:
    return -NormalDist().inv_cdf((1 - level) / 2)


@dataclass(frozen=True, eq=False)
class SampledRanking:
    """A ranking, and the sums of the squares of its positive and its negative rows' weights."""

    ranking: Ranking
    totals: tuple[float, float]

    @cached_property
    def squares(self) -> list[Array]:
        """By side and bin. They are exact in a bin of one row, and shared out among the others."""
        ranking, found = self.ranking, []
        sides = ranking.positives, ranking.negatives
        for amounts, rows, total in zip(sides, ranking.rows or sides, self.totals, strict=True):
            least = amounts**2 / np.maximum(rows, 1)
            room = least * (rows - 1) / np.maximum(rows, 1)
            room = room if room.any() else least
            found.append(
                least + room * np.nan_to_num(ratio(max(total - least.sum(), 0), room.sum()))
            )
        return found

    @property
    def sizes(self) -> tuple[float, float]:
        """Kish's effective numbers of positive and of negative rows."""
        amounts = self.ranking.tp[-1], self.ranking.fp[-1]
        positives, negatives = np.nan_to_num(ratio(np.square(amounts), self.totals)).tolist()
        return positives, negatives

    def variances(self, name: MetricName) -> tuple[float, float]:
        """What the positive rows add to a metric's variance, and what the negative ones do."""
        ours, theirs = influences(name, self.ranking)
        return float((ours**2 * self.squares[0]).sum()), float((theirs**2 * self.squares[1]).sum())


def influences(name: MetricName, ranking: Ranking) -> tuple[Array, Array]:
    """Of a positive and of a negative row in each bin, for one of LINEARISED."""
    positives, negatives, total = ranking.positives, ranking.negatives, ranking.tp[-1]
    if name.metric.name == "average_precision":
        flagged = np.maximum(ranking.tp[1:] + ranking.fp[1:], 1e-300)
        precision, share = ranking.tp[1:] / flagged, positives / flagged
        raising, lowering = (np.cumsum((share * x)[::-1])[::-1] for x in (1 - precision, precision))
        value = (positives * precision).sum() / total
        return (precision + raising - value) / total, -lowering / total
    edge = name.arguments["max_fpr"]
    fpr = np.minimum(ranking.fpr, edge)
    tpr = np.minimum(ranking.tpr, np.interp(edge, ranking.fpr, ranking.tpr) if edge < 1 else 1)
    ours, theirs = -(fpr[:-1] + fpr[1:]) / 2, (tpr[:-1] + tpr[1:]) / 2
    scale = 1 / (2 * edge - edge**2)
    return (
        (ours - np.average(ours, weights=positives)) * scale / total,
        (theirs - np.average(theirs, weights=negatives)) * scale / ranking.fp[-1],
    )


def ranking_interval(name: MetricName, sample: SampledRanking, level: float) -> tuple[float, float]:
    """It is widened by the sketch's bounds."""
    ranking, z, (positives, negatives) = sample.ranking, z_of(level), sample.sizes
    value, metric = estimate_of(name, ranking), name.metric.name
    if math.isnan(value.value):
        return math.nan, math.nan
    if metric == "eer":
        # It lies between two rates, so it varies no more than that of the rarer side.
        pull = z * z / min(positives, negatives)
        return share_interval(value.low, pull)[0], share_interval(value.high, pull)[1]
    if metric == "ks":
        return _widest_gap_interval(value, sample, level)
    seen = sum(sample.variances(name))
    if metric == "average_precision":
        return _scaled(value, seen, positives, z, lambda a: a * (1 - a) / positives)
    if (edge := name.arguments["max_fpr"]) < 1:
        # On the scale of the mean recall up to there.
        slope, least = 2 - edge, 1 - 1 / (2 - edge)
        size = 1 / (1 / positives + 1 / max(negatives * edge, 1))
        recall = Estimate(*(min(max((x - least) * slope, 0), 1) for x in value))
        ends = _scaled(recall, seen * slope**2, size, z, lambda a: a * (1 - a) / size)
        return min(least + ends[0] / slope, value.low), max(least + ends[1] / slope, value.high)
    if not ranking.weighted and sample.totals == (ranking.tp[-1], ranking.fp[-1]):
        seen = delong_variance(ranking).high
    others = (positives + negatives) / 2 - 1

    def newcombe(area: float) -> float:
        shared = (1 - area) / (2 - area) + area / (1 + area)
        return area * (1 - area) * (1 + others * shared) / (positives * negatives)

    return _scaled(value, seen, min(positives, negatives), z, newcombe)


def _scaled(
    value: Estimate, seen: float, size: float, z: float, modelled: Callable[[float], float]
) -> tuple[float, float]:
    """A score interval. Its variance is a model's, scaled towards that seen as evidence grows."""
    scale = seen / modelled(value.value) if 0 < value.value < 1 and not math.isnan(seen) else 1.0
    evidence = size * min(value.value, 1 - value.value)
    scale = max(scale, (5 + evidence * scale) / (5 + evidence))

    def end(centre: float, outer: float) -> float:
        inner = centre
        for _ in range(60):
            middle = (inner + outer) / 2
            is_inside = (centre - middle) ** 2 <= z * z * scale * modelled(middle)
            inner, outer = (middle, outer) if is_inside else (inner, middle)
        return outer

    return end(value.low, 0.0), end(value.high, 1.0)


def _widest_gap_interval(
    value: Estimate, sample: SampledRanking, level: float
) -> tuple[float, float]:
    """The widest of many gaps is too wide, so the low end allows for all thresholds at once."""
    ranking, (positives, negatives) = sample.ranking, sample.sizes
    at, z = np.abs(ranking.tpr - ranking.fpr).argmax(), z_of(level)
    reaches = [
        np.ptp(share_interval(float(rates[at]), z * z / size)) / 2
        for rates, size in ((ranking.tpr, positives), (ranking.fpr, negatives))
    ]
    reach = math.hypot(*reaches)
    everywhere = math.sqrt(-math.log((1 - level) / 2) / 2) / (z / 2)
    return max(value.low - reach * everywhere, 0), min(value.high + reach, 1)


def mean_interval(
    name: MetricName,
    value: Estimate,
    samples: Sequence[SampledRanking],
    weights: Array | None,
    level: float,
    shared: float | None = None,
) -> tuple[float, float]:
    """Of a mean over classes, each against the rest.

    How a row's ranks go together across classes is not kept. With one label a row this allows for
    the worst. With several, `shared` says how many times that multiplies the variance.
    """
    values = np.array([estimate_of(name, each.ranking).value for each in samples])
    shares = np.where(np.isnan(values), 0, 1.0 if weights is None else weights)
    if math.isnan(value.value):
        return math.nan, math.nan
    samples = [each for each, share in zip(samples, shares, strict=True) if share]
    values, shares = values[shares > 0], shares[shares > 0] / shares.sum()
    low, high = shares @ np.array([ranking_interval(name, each, level) for each in samples])
    if name.metric.name not in LINEARISED or len(samples) < 2:
        return min(float(low), value.low), max(float(high), value.high)
    ours, theirs = (shares[:, None] ** 2 * [each.variances(name) for each in samples]).T
    sizes = np.array([each.sizes[0] for each in samples])
    # Without the second term, a class of one row would seem certain.
    own = (ours * sizes / np.maximum(sizes - 1, 1) + (shares / (sizes + 1)) ** 2 / 4).sum()
    if weights is not None:
        own += (shares**2 / sizes * (values - value.value) ** 2).sum()
    if shared is None:
        error = math.sqrt(own) + math.sqrt(theirs.sum())
    else:
        error = math.sqrt(shared * (own + theirs.sum()))
    # Average precision comes out too high in a class of few rows.
    bias = (shares * (1 - values) / sizes).sum() * (name.metric.name == "average_precision")
    reach = z_of(level) * error
    return max(value.low - reach - float(bias), 0), min(value.high + reach, 1)
