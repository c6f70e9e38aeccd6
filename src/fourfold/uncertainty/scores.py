"""Intervals for the metrics of scores. Rows are taken as independent, and may have weights."""

import math
from itertools import permutations

import numpy as np

from fourfold.metrics.counts import Array
from fourfold.metrics.names import MetricName, named
from fourfold.metrics.scores.ranking import Estimate
from fourfold.metrics.scores.reader import ScoreReader, estimate_of
from fourfold.metrics.scores.source import ScoreSource
from fourfold.tally.scores import BRIER, HINGE, LOG_LOSS, RANKS, ScoreTally
from fourfold.uncertainty.clusters import share_interval
from fourfold.uncertainty.intervals import effective_trials
from fourfold.uncertainty.ranking import SampledRanking, mean_interval, ranking_interval, z_of

LOSSES = {"log_loss": LOG_LOSS, "cross_entropy": LOG_LOSS, "brier": BRIER, "hinge": HINGE}
_OF_LOSSES = {"perplexity": "cross_entropy", "d2_log_loss": "log_loss", "d2_brier": "brier"}
# What a confident mistake costs, which a few rows may not have shown.
_MISTAKE = {LOG_LOSS: 4.0, BRIER: 1.0, HINGE: 3.0}


def lacking_sums(name: MetricName, scores: ScoreTally | None) -> str:
    if name.metric.name not in (*LOSSES, *_OF_LOSSES, "top_k_accuracy") or scores is None:
        return ""
    is_plain_share = name.metric.name == "top_k_accuracy" and not scores.whole.sketches.weighted
    if not np.isnan(scores.whole.squares).any() or is_plain_share:
        return ""
    return "an earlier release counted these rows, and kept no sums of squares. Count them again"


def interval_of_scores(
    name: MetricName, reader: ScoreReader, squares: Array, level: float
) -> tuple[float, float]:
    """`squares` has, for each class, the sum of the squares of its rows' weights."""
    source, value = reader.source, reader.estimate(name)
    if not math.isfinite(value.value):
        return math.nan, math.nan
    if name.metric.name == "roc_auc_ovo":
        return _one_against_one(value, reader, squares, level)
    if not name.metric.per_class:
        return interval_of_sums(name, source, squares, level)

    def sample(at: int) -> SampledRanking:
        return SampledRanking(source.ranking(at), (squares[at], np.delete(squares, at).sum()))

    if name.average is None or source.single:
        position = reader.position(name) if name.average is None else 1
        assert position is not None
        return ranking_interval(name, sample(position), level)
    covered = reader.covered
    if name.average == "micro":
        # A row is on both sides here, which at worst doubles the variance.
        ours = squares[covered].sum()
        totals = 2 * ours, 2 * (len(covered) * squares.sum() - ours)
        return ranking_interval(name, SampledRanking(source.pooled_ranking(covered), totals), level)
    weights = source.support[covered] if name.average == "weighted" else None
    # Two classes have the same rows on opposite sides, and so vary as one.
    shared = 2.0 if len(source.labels) == 2 else None
    return mean_interval(name, value, list(map(sample, covered)), weights, level, shared)


def _one_against_one(
    value: Estimate, reader: ScoreReader, squares: Array, level: float
) -> tuple[float, float]:
    """Classes are independent, and it allows for the worst among the pairs that one is in."""
    source, auc = reader.source, named("roc_auc")
    present = [at for at in reader.covered if source.support[at]]
    pairs, errors = list(permutations(present, 2)), np.zeros(len(squares))
    for ours, theirs in pairs:
        sample = SampledRanking(source.ranking(ours, theirs), (squares[ours], squares[theirs]))
        errors[[ours, theirs]] += np.sqrt(sample.variances(auc)) / len(pairs)
    sizes = source.support[present] ** 2 / squares[present]
    variance = (errors**2).sum() + (1 / (sizes + 1) ** 2).sum() / len(present) ** 2 / 4
    reach = z_of(level) * math.sqrt(variance)
    return max(value.low - reach, 0), min(value.high + reach, 1)


def interval_of_sums(
    name: MetricName, source: ScoreSource, squares: Array, level: float, shared: float = 1
) -> tuple[float, float]:
    """`shared` multiplies the variance, where the sums hold several decisions of each row."""
    assert source.whole is not None
    metric, value, z = name.metric.name, estimate_of(name, source).value, z_of(level)
    total, z = source.support.sum(), z * math.sqrt(shared)
    size = total**2 / squares.sum()
    if metric == "ece":
        return _calibration_interval(value, source, name.arguments["bins"], size, z)
    if metric == "top_k_accuracy":
        if name.arguments["k"] >= len(source.labels):
            return value, value
        hits = source.whole.squares[0, RANKS : RANKS + name.arguments["k"], 0].sum()
        trials = effective_trials(value * total, total, hits, squares.sum())
        return share_interval(value, z * z / float(trials))
    loss = named(_OF_LOSSES.get(metric, metric))
    low, high = _loss_interval(loss, source, squares.sum(), z)
    if metric == "perplexity":
        with np.errstate(over="ignore"):
            return float(np.exp(low)), float(np.exp(high))
    if metric in LOSSES:
        return low, high
    # A skill is 1 - loss / baseline, and the baseline is a mean over the rows as well.
    mean, shares = estimate_of(loss, source).value, source.support / total
    surprise = -np.log(np.maximum(shares, 1e-300))
    each = surprise if metric == "d2_log_loss" else 1 - 2 * shares + shares @ shares
    baseline = shares @ each
    doubt = z * math.sqrt(squares @ (each - baseline) ** 2) / total / baseline * mean
    scale = 1 / (baseline / (2 if metric == "d2_brier" and len(shares) == 2 else 1))
    below, above = (scale * math.hypot(end - mean, doubt) for end in (high, low))
    return float(value - below), float(min(value + above, 1))


def _loss_error(source: ScoreSource, place: int, squares: float) -> float:
    """The standard error of the mean of one place among the sums."""
    assert source.whole is not None
    mean, (first, second) = source.mean(place), source.whole.squares[0, place]
    spread = max(second - 2 * mean * first + mean**2 * squares, 0)
    return math.sqrt(spread) / float(source.support.sum())


def _loss_interval(
    name: MetricName, source: ScoreSource, squares: float, z: float
) -> tuple[float, float]:
    """A score interval for a mean that a few large terms make up, as of a count of rare events."""
    place, value = LOSSES[name.metric.name], estimate_of(name, source).value
    summed, error = source.mean(place), _loss_error(source, place, squares)
    size = source.support.sum() ** 2 / squares
    if value > summed:
        error += value - summed  # What was clipped off may be one row's alone.
    elif summed:
        error *= value / summed
    events = min((value / error) ** 2, size) if error else size * (value > 0)
    step = error**2 / value if value else 0.0
    pull = z * z * max(step, (events * step + _MISTAKE[place] / size) / (events + 1))
    reach = math.sqrt(pull * (value + pull / 4))
    low, high = (float(value + pull / 2 + sign * reach) for sign in (-1, 1))
    return min(max(low, 0), value), min(high, name.metric.range[1])


def _calibration_interval(
    value: float, source: ScoreSource, bins: int, size: float, z: float
) -> tuple[float, float]:
    """Noise in a bin looks like a gap, so the low end takes off all that it is likely to add."""
    observed, _, support = source.calibration(bins)
    shares = support / support.sum()
    rows = shares * size
    eased = (observed * rows + 1) / (rows + 2)
    errors = shares * np.sqrt(eased * (1 - eased) / np.maximum(rows, 1))
    reach, noise = z * math.sqrt((errors**2).sum()), math.sqrt(2 / math.pi) * errors.sum()
    return max(value - reach - float(noise), 0), min(value + reach, 1)
