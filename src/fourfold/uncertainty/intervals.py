"""Sampling intervals from counts alone. Rows are taken as independent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np

from fourfold.errors import FourfoldError, shown
from fourfold.metrics.classes import Classes
from fourfold.metrics.counts import Array, ClassCounts, Table, ratio
from fourfold.metrics.evaluate import apply, chosen_class, evaluate, pooled
from fourfold.metrics.names import MetricName, named
from fourfold.metrics.record import is_number
from fourfold.tallies.cells import Cells, pack

REPLICATES = 4_000
_FEWEST_REPLICATES = 100
_MOST_DRAWS = 20_000_000
_DRAWS_AT_ONCE = 500_000
# Each class gets up to half a row right and half a row wrong, and all together at most this many.
_PRIOR_ROWS = 4.0
_MICRO_PROPORTIONS = ("precision", "recall", "fdr", "fnr")


def checked_level(level: Any) -> float:
    if not is_number(level) or not 0 < level < 1:
        raise FourfoldError(
            f"The interval's level is {shown(level)}. It must lie between 0 and 1, such as 0.95."
        )
    return float(level)


def wilson(hits: Array, trials: Array, level: float) -> tuple[Array, Array]:
    z = -NormalDist().inv_cdf((1 - level) / 2)
    share, pull = ratio(hits, trials), ratio(z * z, trials)
    reach = np.sqrt(pull * (share * ratio(trials - hits, trials) + pull / 4))
    low, high = ((share + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return np.clip(low, 0, share), np.clip(high, share, 1)


def class_intervals(name: MetricName, counts: Any, level: float) -> tuple[Array, Array]:
    """Wilson's interval for a metric that has a proportion, from what its formula takes."""
    assert name.metric.proportion is not None
    hits, trials = name.metric.proportion(counts)
    low, high = wilson(hits, trials, level)
    if (rise := name.metric.from_proportion) is not None:
        value = apply(name, counts)
        return np.minimum(rise(low, trials), value), np.maximum(rise(high, trials), value)
    return low, high


def closed_form(name: MetricName, table: Table, level: float) -> tuple[Array, Array] | None:
    """The interval for each leading index of the table, or None where it takes resampling."""
    if name.metric.name == "rows":
        return table.total, table.total
    if str(name) in ("recall.weighted", "f1.micro") and table.classes.ignored is None:
        name = named("accuracy")
    if name.metric.proportion is None:
        return None
    if not name.metric.per_class:
        return class_intervals(name, table, level)
    if name.average is None:
        counts = table.counts_of(chosen_class(name, table.classes))
    elif name.average == "micro" and name.metric.name in _MICRO_PROPORTIONS:
        counts = pooled(table.counts)
    else:
        return None
    low, high = class_intervals(name, counts, level)
    return low[..., 0], high[..., 0]


def intervals(
    names: Sequence[MetricName], table: Table, level: float, seed: int = 0
) -> list[tuple[float, float]]:
    """An interval for each name, from one table of rows. It is NaN where the value is."""
    found: dict[MetricName, tuple[Any, Any]] = {}
    draws: dict[MetricName, list[Array]] = {}
    for name in names:
        if np.isnan(value := evaluate(name, table)) or not table.total:
            found[name] = (np.nan, np.nan)
        elif (ends := closed_form(name, table, level)) is not None:
            found[name] = ends
        elif name.metric.per_class and name.average is None:
            found[name] = _ends(name, _class_draws(name, table, seed), float(value), level)
        elif name.arguments.get("costs") and len(table.classes.labels) == 1:
            found[name] = (value, value)
        else:
            draws[name] = []
    for replicates in _replicates(with_prior(table), seed) if draws else ():
        for name, values in draws.items():
            values.append(evaluate(name, replicates))
    for name, values in draws.items():
        found[name] = _ends(name, np.concatenate(values), float(evaluate(name, table)), level)
    return [(float(found[name][0]), float(found[name][1])) for name in names]


def _class_draws(name: MetricName, table: Table, seed: int) -> Array:
    counts = table.counts_of(chosen_class(name, table.classes))
    shape = np.concatenate([counts.tp, counts.fp, counts.fn, counts.tn]) + 0.5
    draws = np.random.default_rng(seed).standard_gamma(shape, (REPLICATES, 4))
    return apply(name, ClassCounts(*draws.T))


def with_prior(table: Table) -> Table:
    """The table with a few rows added, so that a perfect sample still allows for mistakes."""
    classes, counts = table.classes, table.counts
    covered = table.occurring[counts.tp + counts.fn > 0]
    if len(covered) < 2:
        classes, covered = _with_a_second_class(table, int(covered[0]))
    each = min(0.5, _PRIOR_ROWS / (2 * len(covered)))
    # One wrong cell a class, in a ring, keeps the table as sparse as it was.
    keys = [(table.truth, table.pred), (covered, covered), (covered, np.roll(covered, 1))]
    amounts: Any = np.concatenate([table.amounts, np.full(2 * len(covered), each)])
    cells = Cells.collect(np.concatenate([pack(None, *pair) for pair in keys]), amounts)
    return Table(classes, cells.truth, cells.pred, cells.rows)


def _with_a_second_class(table: Table, only: int) -> tuple[Classes, Array]:
    classes = table.classes
    rivals = [int(at) for at in (*table.occurring[:3], 0, 1) if at != only and at < classes.size]
    if rivals:
        return classes, np.array([only, rivals[0]])
    if classes.ignored is not None:
        return classes, np.array([only, classes.ignored])
    unseen = classes.positive if classes.positive not in classes.labels else None
    return replace(classes, labels=(*classes.labels, unseen)), np.array([0, 1])


def _replicates(table: Table, seed: int) -> Iterator[Table]:
    """Tables whose cells are Dirichlet draws round the given ones, a batch at a time."""
    random = np.random.default_rng(seed)
    cells = len(table.amounts)
    count = min(max(_MOST_DRAWS // cells, _FEWEST_REPLICATES), REPLICATES)
    step = max(_DRAWS_AT_ONCE // cells, 1)
    for done in range(0, count, step):
        draws = random.standard_gamma(table.amounts, (min(step, count - done), cells))
        yield replace(table, amounts=draws)


def _ends(name: MetricName, draws: Array, value: float, level: float) -> tuple[float, float]:
    """The central part of the draws, stretched where needed to hold the value itself."""
    draws = draws[np.isfinite(draws)]
    if not len(draws):
        return np.nan, np.nan
    tail = (1 - level) / 2
    low, high = np.quantile(draws, [tail, 1 - tail])
    if len(draws) * tail < 20:
        # Too few draws reach this far out, so their spread says more than their extremes.
        reach = -NormalDist().inv_cdf(tail) * draws.std()
        least, most = name.metric.range
        low = min(low, max(draws.mean() - reach, least))
        high = max(high, min(draws.mean() + reach, most))
    return min(float(low), value), max(float(high), value)
