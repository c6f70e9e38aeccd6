"""How sure a difference between two models' scores is, when both saw the same rows.

The *grid* is an ordinary sketch of numbers whose bits come from A's score and B's in turn. So it
coarsens both alike, and stays finest where the models agree most. Its sums are of |B's loss - A's|.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fourfold.metrics.counts import Array, ratio
from fourfold.metrics.names import MetricName, named
from fourfold.metrics.scores.ranking import Estimate, Ranking
from fourfold.metrics.scores.reader import ScoreReader
from fourfold.tally.scores import Summaries
from fourfold.tally.sketch import score_keys
from fourfold.uncertainty.clusters import Spread
from fourfold.uncertainty.ranking import LINEARISED, SampledRanking, influences, z_of
from fourfold.uncertainty.scores import LOSSES, interval_of_scores

_KEPT_BITS = 31
_EVEN_BITS = 0x5555555555555555
_SPREADING = (
    (16, 0x0000FFFF0000FFFF), (8, 0x00FF00FF00FF00FF), (4, 0x0F0F0F0F0F0F0F0F),
    (2, 0x3333333333333333), (1, _EVEN_BITS),
)  # fmt: skip
_ROUNDING = 1e-12
_NORMAL = 10**12
"""Degrees of freedom at which Student's distribution is the normal one."""


def interleaved(a: Array, b: Array, folded: bool) -> Array:
    """For the grid. Two scores that agree in their first five or six digits are one there."""
    halves = []
    for scores in (a, b):
        bits = (score_keys(scores, folded) >> 64 - _KEPT_BITS) + (1 << _KEPT_BITS - 1)
        for shift, mask in _SPREADING:
            bits = (bits | bits << shift) & mask
        halves.append(bits)
    return np.asarray(halves[0] << 1 | halves[1]).view(np.float64)


@dataclass(frozen=True)
class PairedScores:
    a: ScoreReader
    b: ScoreReader
    together: Summaries
    squares: Array
    """For each class, the sum of the squares of its rows' weights."""

    def uncertainty(self, name: MetricName, level: float) -> tuple[float, float, float]:
        """The low end, the high end and the p-value of B minus A."""
        a, b = self.a.estimate(name), self.b.estimate(name)
        value = Estimate(b.value - a.value, b.low - a.high, b.high - a.low)
        if not math.isfinite(value.value):
            return math.nan, math.nan, math.nan
        spread = None
        if name.metric.name in LOSSES:
            spread = self._of_loss(name)
        elif name.metric.name in LINEARISED and (name.average != "micro" or self.a.source.single):
            spread = self._of_rankings(name)
            # Where every row gains alike, as with perfect rankings, no spread shows in the sample.
            if spread.error < _ROUNDING and (value.value or a.value > 1 - _ROUNDING):
                spread = None
        if spread is None:
            low, high, p_value = self._at_worst(name, value.value, level)
        else:
            nearest, reach = min(max(0, value.low), value.high), spread.reach(level)
            low, high, p_value = value.low - reach, value.high + reach, spread.p_value(nearest)
        widest = name.metric.range[1] - name.metric.range[0]
        return max(low, -widest), min(high, widest), p_value

    def _at_worst(self, name: MetricName, value: float, level: float) -> tuple[float, float, float]:
        """How the two go together was not kept, so it allows for errors in opposite directions."""
        a, b = (interval_of_scores(name, x, self.squares, level) for x in (self.a, self.b))
        low, high = b[0] - a[1], b[1] - a[0]
        reach = value - low if value > 0 else high - value
        score = abs(value) / reach * z_of(level) if reach else 0.0
        return low, high, 2 * NormalDist().cdf(-score)

    def _of_loss(self, name: MetricName) -> Spread:
        a, b, place = self.a.source, self.b.source, LOSSES[name.metric.name]
        assert a.whole is not None and b.whole is not None
        total, squares, mean = a.support.sum(), self.squares.sum(), b.mean(place) - a.mean(place)
        first = b.whole.squares[0, place, 0] - a.whole.squares[0, place, 0]
        spread = self.together.squares[0, place, 1] - 2 * mean * first + mean**2 * squares
        size = total**2 / squares
        error = math.sqrt(max(spread, 0) * ratio(size, size - 1)) / total
        if name.metric.name == "brier" and len(a.labels) == 2 and not a.single:
            error /= 2
        if name.metric.name == "cross_entropy":
            # What was clipped off may be one row's alone.
            error += sum(x.cross_entropy() - x.mean(place) for x in (a, b))
        return Spread(float(error), max(round(size) - 1, 1))

    def _of_rankings(self, name: MetricName) -> Spread:
        """For the ROC AUC of one class, this is DeLong's test."""
        source = self.a.source
        if name.average is None or source.single:
            position = self.a.position(name) if name.average is None else 1
            assert position is not None
            ours, theirs, size = self._variances(name, position)
            if name.metric.name == "roc_auc":
                return Spread(math.sqrt(ours + theirs), _NORMAL)
            return Spread(math.sqrt(ours + theirs), max(round(size) - 1, 1))
        own = named(name.metric.name, **name.arguments)
        covered = [x for x in self.a.covered if 0 < source.support[x] < source.support.sum()]
        shares = source.support[covered] if name.average == "weighted" else np.ones(len(covered))
        parts = np.array([self._variances(own, at) for at in covered])
        ours, theirs = (shares / shares.sum()) ** 2 @ np.nan_to_num(parts[:, :2])
        return Spread(math.sqrt(ours) + math.sqrt(theirs), max(round(parts[:, 2].sum()) - 1, 1))

    def _variances(self, name: MetricName, position: int) -> tuple[float, float, float]:
        """What positive rows add, what negative ones do, and the effective number of the first."""
        source, sketches = self.a.source, self.together.sketches
        column = 0 if source.single else position
        grid = Ranking.of(sketches, column, source.side(position))
        totals = self.squares[position], np.delete(self.squares, position).sum()
        sample, shift = SampledRanking(grid, totals), int(sketches.shifts[column])
        keys = grid.least.copy().view(np.int64) >> shift << shift
        # One score ranks the negative class from the other end.
        direction = 1 if source.single and not position else -1
        found = []
        for mask in (_EVEN_BITS << 1 & 2**62 - 1, _EVEN_BITS):
            scores, bins = np.unique(direction * (keys & mask), return_inverse=True)
            positives, negatives = (np.bincount(bins, x) for x in (grid.positives, grid.negatives))
            own = Ranking(scores, scores, positives, negatives, grid.weighted)
            found.append(np.array(influences(name, own))[:, bins])
        sizes = np.array(sample.sizes)
        ours, theirs = ((found[1] - found[0]) ** 2 * sample.squares).sum(axis=1) * ratio(
            sizes, sizes - 1
        )
        return float(ours), float(theirs), float(sizes[0])
