"""The ranking metrics of one class against others, with bounds that always hold.

Only the order inside a bin is unknown, and only where the bin holds several scores. The value
takes each bin as a tie. The bounds come from the kindest and the harshest order.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fourfold.errors import FourfoldError
from fourfold.metrics.counts import Array, ratio
from fourfold.tally.sketch import GREATEST, LEAST, Sketches

# Far above the rounding of these formulas, and of the exact value that a reader compares with.
_ROUNDING = 1e-12


class Estimate(NamedTuple):
    """A value, and the bounds between which the exact one lies."""

    value: float
    low: float
    high: float

    @classmethod
    def exact(cls, value: float) -> "Estimate":
        return cls(float(value), float(value), float(value))


UNDEFINED = Estimate.exact(math.nan)


def _bounded(value: float, low: float, high: float) -> Estimate:
    value = min(max(float(value), 0.0), 1.0)
    if low == high:
        return Estimate.exact(value)
    return Estimate(value, max(float(low) - _ROUNDING, 0.0), min(float(high) + _ROUNDING, 1.0))


def mean_estimate(estimates: Sequence[Estimate], weights: Sequence[float] | None) -> Estimate:
    """The mean of those that are defined."""
    table = np.array(estimates, np.float64).reshape(-1, 3)
    shares = np.ones(len(table)) if weights is None else np.array(weights, np.float64)
    defined = ~np.isnan(table[:, 0])
    if not shares[defined].sum():
        return UNDEFINED
    return Estimate(*(float(np.average(x, weights=shares[defined])) for x in table[defined].T))


def running_total(amounts: Array, weighted: bool) -> Array:
    """0, and then the total after each amount."""
    totals = np.zeros(len(amounts) + 1)
    if not weighted:
        np.cumsum(amounts, out=totals[1:])
        return totals
    # Rounded to the grid of a power of two above their total, weights add with no error.
    grid = np.ldexp(1.0, min(int(np.frexp(amounts.sum())[1]), 1022))
    coarse = (amounts + grid) - grid
    totals[1:] = np.cumsum(coarse) + np.cumsum(amounts - coarse)
    return np.maximum.accumulate(totals)


@dataclass(frozen=True, eq=False)
class Ranking:
    """A sketch's bins from the highest score down, with their weight, or else their rows."""

    least: Array
    greatest: Array
    positives: Array
    negatives: Array
    weighted: bool
    rows: tuple[Array, Array] | None = None
    """The positive and the negative rows of each bin, where they are weighted."""

    @classmethod
    def of(cls, sketches: Sketches, index: int, side: int, other: int | None = None) -> "Ranking":
        """One side of one sketch, against another side or else against all the rest."""
        sketch = sketches.between(index, index + 1)
        amounts, bins = sketch.amounts[::-1], sketch.bins[::-1]
        negatives = _rest(amounts, side) if other is None else amounts[:, other].copy()
        positives = amounts[:, side].copy()
        rows = None
        if sketch.weighted:
            each = sketch.rows[::-1]
            rows = each[:, side], _rest(each, side) if other is None else each[:, other]
        return cls(bins[:, LEAST], bins[:, GREATEST], positives, negatives, sketch.weighted, rows)

    def mirrored(self) -> "Ranking":
        """The negative class, ranked by the negated scores."""
        least, greatest = 0.0 - self.greatest[::-1], 0.0 - self.least[::-1]
        rows = self.rows and (self.rows[1][::-1], self.rows[0][::-1])
        sides = self.negatives[::-1], self.positives[::-1]
        return Ranking(least, greatest, *sides, self.weighted, rows)

    @cached_property
    def mixed(self) -> Array:
        """The bins that hold more than one score."""
        return self.least < self.greatest

    @cached_property
    def tp(self) -> Array:
        """With no bin predicted positive, then with the first, the first two, and so on."""
        return running_total(self.positives, self.weighted)

    @cached_property
    def fp(self) -> Array:
        return running_total(self.negatives, self.weighted)

    @cached_property
    def fn(self) -> Array:
        return running_total(self.positives[::-1], self.weighted)[::-1]

    @cached_property
    def tn(self) -> Array:
        return running_total(self.negatives[::-1], self.weighted)[::-1]

    @cached_property
    def tpr(self) -> Array:
        return ratio(self.tp, self.tp[-1])

    @cached_property
    def fpr(self) -> Array:
        return ratio(self.fp, self.fp[-1])

    @property
    def has_both(self) -> bool:
        return bool(self.positives.any() and self.negatives.any())

    def ordered(self, positives_first: bool) -> "Ranking":
        """Each mixed bin as two ties, one for each class."""

        def split(amounts: Array, first: bool) -> Array:
            later = amounts * self.mixed * (not first)
            return np.stack([amounts - later, later], axis=1).ravel()

        scores = np.stack([self.greatest, self.least], axis=1).ravel()
        positives = split(self.positives, positives_first)
        negatives = split(self.negatives, not positives_first)
        return Ranking(scores, scores, positives, negatives, self.weighted)

    def extremes(self, formula: Callable[["Ranking"], float]) -> tuple[float, float, float]:
        """A formula of the ROC curve: as it stands, at its harshest and at its kindest."""
        value = formula(self)
        if not (self.mixed & (self.positives > 0) & (self.negatives > 0)).any():
            return value, value, value
        return value, formula(self.ordered(False)), formula(self.ordered(True))


def _rest(amounts: Array, side: int) -> Array:
    if amounts.shape[1] == 2:
        return amounts[:, 1 - side].copy()
    rest: Array = np.einsum("ij,j->i", amounts, 1.0 * (np.arange(amounts.shape[1]) != side))
    return rest


def against_the_rest(sketches: Sketches, side: int) -> Sketches:
    """Sketches of two sides, where the given one is positive and all others are negative."""
    if (sketches.sides, side) == (2, 1):
        return sketches
    columns = [*sketches.bins.T[:2], _rest(sketches.rows, side), sketches.rows[:, side]]
    if sketches.weighted:
        amounts, nothing = sketches.amounts, np.zeros(len(sketches.bins))
        columns += [_rest(amounts, side), nothing, amounts[:, side], nothing]
    return replace(sketches, bins=np.stack(columns, axis=1), sides=2)


def roc_auc(ranking: Ranking, max_fpr: float = 1) -> Estimate:
    if not ranking.has_both:
        return UNDEFINED
    if max_fpr < 1:
        return _bounded(*ranking.extremes(lambda each: _partial_auc(each, max_fpr)))
    # A power of two scales exactly, and keeps the product of two totals in range.
    unit = 2.0 ** math.floor(math.log2(ranking.tp[-1]))
    pairs = ranking.negatives.sum() * (ranking.tp[-1] / unit)
    ties = ranking.negatives * (ranking.positives / unit)
    wins = (ranking.negatives * (ranking.tp[:-1] / unit)).sum()
    value = (wins + ties.sum() / 2) / pairs
    doubt = (ties * ranking.mixed).sum() / 2 / pairs
    return _bounded(value, value - doubt, value + doubt)


def _partial_auc(ranking: Ranking, max_fpr: float) -> float:
    stop = int(np.searchsorted(ranking.fpr, max_fpr, "right"))
    edge = np.interp(max_fpr, ranking.fpr[stop - 1 : stop + 1], ranking.tpr[stop - 1 : stop + 1])
    fpr, tpr = np.append(ranking.fpr[:stop], max_fpr), np.append(ranking.tpr[:stop], edge)
    chance = max_fpr * max_fpr / 2
    return float(1 + (np.trapezoid(tpr, fpr) - chance) / (max_fpr - chance)) / 2


def average_precision(ranking: Ranking) -> Estimate:
    found = np.flatnonzero(ranking.positives)
    if not len(found):
        return UNDEFINED
    positives, tp, fp = ranking.positives[found], ranking.tp[1:][found], ranking.fp[1:][found]
    total = positives.sum()
    tied = positives * (tp / (tp + fp))
    value = tied.sum() / total
    mixed = np.flatnonzero(ranking.mixed[found] & (fp > 0))
    positives, tp, fp, tied = positives[mixed], tp[mixed], fp[mixed], tied[mixed]
    # At best the positives come first, as one tie. At worst they come last, a crumb at a time.
    kindest = positives * (tp / (tp + ranking.fp[found[mixed]]))
    harshest = positives - fp * np.log1p(positives / (ranking.tp[found[mixed]] + fp))
    low, high = (value + (extreme - tied).sum() / total for extreme in (harshest, kindest))
    return _bounded(value, min(low, value), high)


def kolmogorov_smirnov(ranking: Ranking) -> Estimate:
    if not ranking.has_both:
        return UNDEFINED
    # Every point between bins is on the exact curve, so the exact gap is no smaller.
    gaps = ranking.extremes(lambda each: float(np.abs(each.tpr - each.fpr).max()))
    return _bounded(gaps[0], gaps[0], max(gaps))


def equal_error_rate(ranking: Ranking) -> Estimate:
    if not ranking.has_both:
        return UNDEFINED
    value, harshest, kindest = ranking.extremes(
        lambda each: float(np.interp(1.0, each.fpr + each.tpr, each.fpr))
    )
    return _bounded(value, kindest, harshest)


def delong_variance(ranking: Ranking) -> Estimate:
    """Of the ROC AUC of unweighted rows, from each row's share of the other class that it beats."""
    if ranking.weighted:
        raise FourfoldError(
            "DeLong's variance is for rows of equal weight. Count without weights to get it."
        )
    if min(ranking.tp[-1], ranking.fp[-1]) < 2:
        return UNDEFINED
    variance = doubt = 0.0
    for own, rates in ((ranking.positives, ranking.fpr), (ranking.negatives, ranking.tpr)):
        rows, shares = own.sum(), (rates[:-1] + rates[1:]) / 2
        deviations = shares - (own * shares).sum() / rows
        variance += (own * deviations**2).sum() / (rows * (rows - 1))
        doubt += (own * ranking.mixed * (np.diff(rates) / 2) ** 2).sum() / (rows * (rows - 1))
    if not doubt:
        return Estimate.exact(variance)
    # A standard deviation is a norm, so it moves by no more than the norm of the shares' doubt.
    error, slack = math.sqrt(variance), math.sqrt(doubt) * (1 + 1e-9)
    return Estimate(float(variance), max(error - slack, 0) ** 2, (error + slack) ** 2)
