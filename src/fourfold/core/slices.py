"""Any kind's groups, measured: their intervals, the worst of them, and the gaps between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from fourfold.core.reader import AnyReader
from fourfold.errors import FourfoldError, option
from fourfold.metrics.counts import Array, ratio
from fourfold.metrics.names import MetricName
from fourfold.uncertainty.discoveries import excess_p_values, q_values

_MOST_TESTED_ONE_BY_ONE = 500


@dataclass(frozen=True)
class Slice:
    key: Any
    rows: int
    value: float
    shortfall: float
    """How much worse than the whole it is. It is negative for a group that does better."""
    low: float | None = None
    high: float | None = None
    q_value: float | None = None
    """Of the groups with one this small, the share that are expected to be worse only by chance."""


@dataclass(frozen=True)
class Gap:
    difference: float
    ratio: float
    """The lowest value over the highest."""
    lowest: Any
    lowest_value: float
    highest: Any
    highest_value: float


class RankedGroups(NamedTuple):
    codes: Array
    """From the worst for its size to the best."""
    values: Array
    shortfalls: Array


def require_groups(reader: AnyReader, what: str) -> None:
    if reader.rows and not reader.header.groups:
        raise FourfoldError(f"{what} needs groups. Count with {option('by')}.")


def group_intervals(
    reader: AnyReader, names: Sequence[MetricName], level: float, slow_too: bool = True
) -> dict[MetricName, Array]:
    """In the shape (groups, 2), for the metrics that have an interval."""
    names = list(filter(reader.has_interval, names))
    found = {} if reader.is_clustered else reader.quick_intervals(names, level)
    if slow_too and (slow := [x for x in names if x not in found]):
        each = [reader.group(x).intervals(slow, level) for x in range(len(reader.header.groups))]
        found |= {x: np.array([ends.get(x, (np.nan, np.nan)) for ends in each]) for x in slow}
    return found


def ranked(reader: AnyReader, name: MetricName) -> RankedGroups:
    whole, values = reader.estimate(name).value, reader.by_group([name])[name][0]
    shortfalls = whole - values if name.metric.better == "higher" else values - whole
    evidence = np.sign(shortfalls) * _surprise(reader, name, shortfalls)
    return RankedGroups(np.argsort(-evidence, kind="stable"), values, shortfalls)


def worst(
    reader: AnyReader, name: MetricName, top: int | None, level: float | None, tested: bool = True
) -> list[Slice]:
    require_groups(reader, "worst_slices")
    if name.metric.better is None or name.metric.is_count:
        raise FourfoldError(
            f"{name} does not say which group is worse. Use a rate, such as recall."
        )
    (codes, values, shortfalls), rows, found = ranked(reader, name), reader.tally.group_rows(), []
    doubts = q_values(_p_values(reader, name, shortfalls) if tested else shortfalls * np.nan)
    for code in codes[:top].tolist():
        key, size = reader.header.public_key(code), int(rows[code])
        low, high = (None, None) if level is None else reader.group(code).interval(name, level)
        doubt = None if np.isnan(doubts[code]) else float(doubts[code])
        found.append(
            Slice(key, size, float(values[code]), float(shortfalls[code]), low, high, doubt)
        )
    return found


def _p_values(reader: AnyReader, name: MetricName, shortfalls: Array) -> Array:
    """That each group is worse than the others only by chance. NaN where there is no test."""
    untested, is_higher = np.full(len(shortfalls), np.nan), name.metric.better == "higher"
    if not len(shortfalls) or not reader.has_interval(name):
        return untested
    if reader.has_plain_rows and (proportions := reader.proportions(name)) is not None:
        hits, trials, _ = proportions
        errors = trials - hits if is_higher else hits
        tails = excess_p_values(errors, trials, errors.sum(), trials.sum())
        return np.where(trials > 0, tails, np.nan)
    if len(shortfalls) > _MOST_TESTED_ONE_BY_ONE:
        return untested
    # The end that faces the whole gives the deviation, far out since it is a tail that matters.
    level, values = 1 - 0.1 / (len(shortfalls) + 1), reader.by_group([name])[name][0]
    reaches = np.abs(group_intervals(reader, [name], level)[name][:, int(is_higher)] - values)
    scores = shortfalls / np.maximum(reaches, 1e-12) * NormalDist().inv_cdf((1 + level) / 2)
    return np.array([NormalDist().cdf(-score) for score in scores.tolist()])


def _surprise(reader: AnyReader, name: MetricName, shortfalls: Array) -> Array:
    """How hard it is to put each group's distance from the whole down to chance.

    For a proportion that is the binomial log-likelihood ratio, which one unlucky row cannot
    inflate. For other metrics it is the squared distance times the rows.
    """
    rows = reader.tally.group_rows()
    if not len(rows) or (proportions := reader.proportions(name)) is None:
        return np.asarray(shortfalls**2 * rows)
    hits, trials, total = proportions
    share, usual = ratio(hits, trials), ratio(hits.sum(), trials.sum())
    divergence = np.zeros(len(rows))
    for seen, expected in ((share, usual), (1 - share, 1 - usual)):
        quotient = ratio(seen, expected)
        divergence += seen * np.log(np.where(quotient > 0, quotient, 1))
    return np.asarray(np.abs(divergence) * rows * ratio(trials, total))


def gaps(reader: AnyReader, names: Sequence[MetricName], min_rows: int) -> dict[str, Gap]:
    require_groups(reader, "gaps")
    large, found = reader.tally.group_rows() >= min_rows, {}
    names = names or reader.defaults("gaps") or reader.defaults("charts")
    for name, estimates in reader.by_group(names).items():
        each = np.where(large, estimates[0], np.nan)
        if np.isnan(each).all():
            found[str(name)] = Gap(np.nan, np.nan, None, np.nan, None, np.nan)
            continue
        low, high = int(np.nanargmin(each)), int(np.nanargmax(each))
        least, most, key = float(each[low]), float(each[high]), reader.header.public_key
        quotient = float(ratio(least, most))
        found[str(name)] = Gap(most - least, quotient, key(low), least, key(high), most)
    return found
