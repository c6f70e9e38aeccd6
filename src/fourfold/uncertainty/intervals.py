"""Sampling intervals from counts alone. Rows are taken as independent, and may have weights."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from fourfold.errors import FourfoldError, shown
from fourfold.metrics.classes import Classes
from fourfold.metrics.counts import Array, ClassCounts, ConfusionTable, ratio
from fourfold.metrics.evaluate import apply, chosen_class, pooled, value_of_table
from fourfold.metrics.names import MetricName, named
from fourfold.metrics.record import is_number
from fourfold.tally.cells import Cells, pack
from fourfold.uncertainty.macro import macro_interval

REPLICATES = 2_000
# A table with more cells gets fewer replicates, in proportion.
_FULLY_DRAWN_CELLS = 5_000
_DRAWS_AT_ONCE = 500_000
# Shared evenly among the classes, half right and half wrong. For two it is Jeffreys' prior.
_PRIOR_ROWS = 2.0
_MICRO_PROPORTIONS = ("precision", "recall", "fdr", "fnr")


def checked_level(level: float) -> float:
    if not is_number(level) or not 0 < level < 1:
        raise FourfoldError(
            f"The interval's level is {shown(level)}. It must lie between 0 and 1, such as 0.95."
        )
    return float(level)


def optional_level(level: float | None) -> float | None:
    return None if level is None else checked_level(level)


def wilson(hits: Array, trials: Array, level: float) -> tuple[Array, Array]:
    z = -NormalDist().inv_cdf((1 - level) / 2)
    share, pull = ratio(hits, trials), ratio(z * z, trials)
    reach = np.sqrt(pull * (share * ratio(trials - hits, trials) + pull / 4))
    low, high = ((share + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return np.clip(low, 0, share), np.clip(high, share, 1)


def mean_of_shares(mean: float, variance: float, size: float, level: float) -> tuple[float, float]:
    """Korn and Graubard's interval, for a mean of values from 0 to 1 and that mean's variance.

    It is that of the proportion that would vary as much, so it leans away from the nearer end.
    """
    from scipy.special import stdtrit

    trials = float(size)
    if size > 1 and variance > 1e-15:
        tail = (1 - level) / 2
        caution = (NormalDist().inv_cdf(tail) / stdtrit(size - 1, tail)) ** 2 * (size - 1) / size
        trials = max(mean * (1 - mean) / variance * caution, size)
    low, high = wilson(np.array(mean * trials), np.array(trials), level)
    return min(float(low), mean), max(float(high), mean)


def effective_trials(hits: Any, trials: Any, hit_squares: Any, squares: Any) -> Array:
    """The unweighted trials whose share would vary as much, and no more than Kish's number."""
    share = ratio(hits, trials)
    spread = (1 - share) ** 2 * hit_squares + share**2 * np.maximum(squares - hit_squares, 0)
    sizes: Array = np.fmin(ratio(share * (1 - share), spread), ratio(1, squares)) * trials**2
    return sizes


def class_intervals(
    name: MetricName, counts: Any, level: float, squares: Any = None
) -> tuple[Array, Array]:
    """Wilson's interval for a metric that has a proportion, from what its formula takes.

    `squares` are the same counts, had each row's weight been squared.
    """
    assert name.metric.proportion is not None
    hits, trials = name.metric.proportion(counts)
    low, high = wilson(hits, trials, level)
    if squares is not None:
        size = effective_trials(hits, trials, *name.metric.proportion(squares))
        share = ratio(hits, trials)
        low, high = wilson(share * size, size, level)
        low, high = np.minimum(low, share), np.maximum(high, share)
    if (rise := name.metric.from_proportion) is not None:
        value = apply(name, counts)
        return np.minimum(rise(low, trials), value), np.maximum(rise(high, trials), value)
    return low, high


def exact_interval(name: MetricName, hits: Any, trials: Any, level: float) -> tuple[float, float]:
    """Clopper and Pearson's, for levels so high that Wilson's tails are too thin."""
    from scipy.special import betaincinv

    tail, misses = (1 - level) / 2, trials - hits
    low = betaincinv(hits, misses + 1, tail) if hits else 0.0
    high = 1 - betaincinv(misses, hits + 1, tail) if misses else 1.0
    rise = name.metric.from_proportion or (lambda share, _: share)
    return float(rise(low, trials)), float(rise(high, trials))


def closed_form(
    name: MetricName, table: ConfusionTable, level: float
) -> tuple[Array, Array] | None:
    """The interval for each leading index of the table, or None where it takes resampling."""
    if name.metric.name == "rows":
        return apply(name, table), apply(name, table)
    if str(name) in ("recall.weighted", "f1.micro") and table.classes.averaged is None:
        name = named("accuracy")
    if name.metric.proportion is None:
        return None
    squares = None if table.squares is None else table.with_amounts(table.squares)
    if not name.metric.per_class:
        return class_intervals(name, table, level, squares)
    if name.average is None:
        position = chosen_class(name, table.classes)
        counts, squared = (x and x.counts_of(position) for x in (table, squares))
    elif name.average == "micro" and name.metric.name in _MICRO_PROPORTIONS:
        counts, squared = (x and pooled(x.counts) for x in (table, squares))
    else:
        return None
    low, high = class_intervals(name, counts, level, squared)
    return low[..., 0], high[..., 0]


def count_intervals(
    names: Sequence[MetricName], table: ConfusionTable, level: float, seed: int = 0
) -> list[tuple[float, float]]:
    """An interval for each name, from one table of rows. It is NaN where the value is."""
    found: dict[MetricName, tuple[Any, Any]] = {}
    resampled = {}
    for name in names:
        if np.isnan(value := float(value_of_table(name, table))) or not table.total:
            found[name] = (np.nan, np.nan)
        elif (ends := closed_form(name, table, level)) is not None:
            found[name] = ends
        elif (macro := macro_interval(name, table, value, level)) is not None:
            found[name] = macro
        elif name.metric.per_class and name.average is None:
            found[name] = _ends(name, _class_draws(name, table, seed), value, level)
        elif name.arguments.get("costs") and len(table.classes.labels) == 1:
            found[name] = (value, value)
        else:
            resampled[name] = value
    if resampled:
        random = np.random.default_rng(seed)
        # No resampled metric needs its table scaled to a fixed total, so gamma draws will do.
        draws = _draws(list(resampled), with_prior(table), REPLICATES, random.standard_gamma)
        plain = _draws(list(resampled), table, REPLICATES // 10, partial(_mirrored, random))
        for (name, value), ours, theirs in zip(resampled.items(), draws, plain, strict=True):
            found[name] = _ends(name, ours, value, level, _drift(theirs, value))
    return [(float(found[name][0]), float(found[name][1])) for name in names]


def gamma_parameters(amounts: Array, squares: Array | None) -> tuple[Array, Any]:
    """The shapes and scales of draws whose means are the amounts, and variances the squares."""
    if squares is None:
        return amounts, 1.0
    scale = np.nan_to_num(ratio(squares, amounts))
    return np.nan_to_num(ratio(amounts, scale)), scale


def _usual_weight(table: ConfusionTable) -> float:
    return 1.0 if table.squares is None else float(table.squares.sum() / table.total)


def _class_draws(name: MetricName, table: ConfusionTable, seed: int) -> Array:
    position, squares = chosen_class(name, table.classes), None
    amounts, unit = np.concatenate(table.counts_of(position).exact), _usual_weight(table)
    if table.squares is not None:
        squares = np.concatenate(table.with_amounts(table.squares).counts_of(position).exact)
        squares = squares + 0.5 * unit**2
    shape, scale = gamma_parameters(amounts + 0.5 * unit, squares)
    draws = np.random.default_rng(seed).standard_gamma(shape, (REPLICATES, 4)) * scale
    return apply(name, ClassCounts(*draws.T))


def with_prior(table: ConfusionTable) -> ConfusionTable:
    """The table with a few rows added, so that a perfect sample still allows for mistakes."""
    classes, counts = table.classes, table.counts
    covered = table.occurring[counts.tp + counts.fn > 0]
    if len(covered) < 2:
        classes, covered = _with_a_second_class(table, int(covered[0]))
    each = _PRIOR_ROWS / (2 * len(covered))
    # One wrong cell a class, in a ring, keeps the table as sparse as it was.
    keys = [(table.truth, table.pred), (covered, covered), (covered, np.roll(covered, 1))]
    every_key, unit = np.concatenate([pack(None, *pair) for pair in keys]), _usual_weight(table)

    def added(amounts: Array, each: float) -> Cells:
        return Cells.collect(every_key, np.append(amounts, np.full(2 * len(covered), each)))

    cells = added(table.amounts, each * unit)
    squares = None if table.squares is None else added(table.squares, each * unit**2).rows
    return ConfusionTable(classes, cells.truth, cells.pred, cells.rows, squares=squares)


def _with_a_second_class(table: ConfusionTable, only: int) -> tuple[Classes, Array]:
    classes = table.classes
    others = [int(at) for at in (*table.occurring[:3], 0, 1) if at != only and at < classes.size]
    if others:
        return classes, np.array([only, others[0]])
    if classes.size < len(classes.labels):
        return classes, np.array([only, classes.size])
    unseen = classes.positive if classes.positive not in classes.labels else None
    return replace(classes, labels=(*classes.labels, unseen)), np.array([0, 1])


def _draws(
    names: list[MetricName], table: ConfusionTable, most: int, draw: Callable[..., Array]
) -> Array:
    """Each metric on tables whose amounts are drawn round the given ones, a batch at a time."""
    cells = len(table.amounts)
    count = max(int(most * min(_FULLY_DRAWN_CELLS / cells, 1)), most // 20)
    step = max(_DRAWS_AT_ONCE // cells, 1)
    batches, (shapes, scale) = [], gamma_parameters(table.amounts, table.squares)
    for done in range(0, count, step):
        replicates = table.with_amounts(draw(shapes, (min(step, count - done), cells)) * scale)
        batches.append([value_of_table(name, replicates) for name in names])
    return np.concatenate(batches, axis=-1)


def _mirrored(random: np.random.Generator, amounts: Array, shape: tuple[int, int]) -> Array:
    """Nearly gamma draws (cubed normals) in opposite pairs, whose luck cancels in a median."""
    variance = 1 / 9 / amounts
    noise = random.standard_normal(shape) * np.sqrt(variance)
    roots = np.maximum(1 - variance + np.concatenate([noise, -noise]), 0)
    return np.asarray(amounts * roots * roots * roots)


def _drift(draws: Array, value: float) -> float:
    """How far resampling moves a metric, which is far for an average over many thin classes."""
    draws = draws[np.isfinite(draws)]
    return float(np.median(draws)) - value if len(draws) else 0.0


def _ends(
    name: MetricName, draws: Array, value: float, level: float, drift: float = 0.0
) -> tuple[float, float]:
    """The central part of the draws, stretched where needed to hold the value itself."""
    draws = draws[np.isfinite(draws)]
    if not len(draws):
        return np.nan, np.nan
    tail = (1 - level) / 2
    low, high = np.quantile(draws, [tail, 1 - tail])
    if len(draws) * tail < 20:
        # Too few draws reach this far out, so their spread says more than their extremes.
        reach = -NormalDist().inv_cdf(tail) * draws.std()
        low, high = min(low, draws.mean() - reach), max(high, draws.mean() + reach)
    # Draws drift from the sample about as the sample did from the truth, so the drift is taken
    # back twice. That is a rough measure, so half a drift is allowed to either side.
    least, most = (-1, 1) if name.arguments.get("adjusted") else name.metric.range
    low, high = low - 2 * drift - abs(drift) / 2, high - 2 * drift + abs(drift) / 2
    return min(max(float(low), least), value), max(min(float(high), most), value)
