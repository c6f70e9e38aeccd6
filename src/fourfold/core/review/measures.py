"""Values with the ranges that they may lie in, and the differences of those of separate rows."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fourfold.core import slices
from fourfold.core.reader import AnyReader
from fourfold.metrics.names import MetricName
from fourfold.uncertainty.intervals import exact_interval

_MOST_PAIRED, _CANDIDATES = 1_000, 30


class Measure(NamedTuple):
    """Each field is a number, or an array of them."""

    value: Any
    least: Any
    most: Any
    """The bounds of an approximate value on these rows."""
    low: Any
    high: Any
    """Those, widened by any interval."""

    @classmethod
    def of(cls, estimate: Iterable[float], ends: Iterable[float] | None = None) -> "Measure":
        value, least, most = estimate
        low, high = (least, most) if ends is None else ends
        if math.isnan(low):
            return cls(value, least, most, low, high)
        return cls(value, least, most, min(low, least), max(high, most))

    def minus(self, other: "Measure") -> "Measure":
        """Newcombe's square-and-add interval (1998), which needs the rows of the two to differ."""
        with np.errstate(invalid="ignore"):
            least, most = self.least - other.most, self.most - other.least
            below = np.hypot(self.least - self.low, other.high - other.most)
            above = np.hypot(self.high - self.most, other.least - other.low)
            return Measure(self.value - other.value, least, most, least - below, most + above)

    @property
    def strength(self) -> float:
        """Of a difference: its size over its margin. Beyond 1 or -1, chance does not explain it."""
        margin = self.value - self.low if self.value > 0 else self.high - self.value
        return 0.0 if math.isnan(margin) else float(self.value / max(margin, 1e-300))


UNKNOWN = Measure.of([math.nan] * 3)


def measure(reader: AnyReader, name: MetricName, level: float | None) -> Measure:
    estimate = reader.estimate(name)
    return Measure.of(estimate, None if level is None else reader.interval(name, level))


def group_measures(reader: AnyReader, name: MetricName, level: float | None) -> list[Measure]:
    estimates = reader.by_group([name])[name].T.tolist()
    if level is None:
        return [Measure.of(estimate) for estimate in estimates]
    if not reader.has_interval(name):
        reader.interval(name, level)  # It refuses, and says why.
    intervals = slices.group_intervals(reader, [name], level)[name].tolist()
    return [Measure.of(*each) for each in zip(estimates, intervals, strict=True)]


def strict_measures(
    reader: AnyReader, name: MetricName, level: float, codes: Iterable[int]
) -> dict[int, Measure]:
    """Of some groups, at a level so high that a proportion needs its exact interval."""
    if (shares := reader.proportions(name) if reader.has_plain_rows else None) is None:
        return {code: measure(reader.group(code), name, level) for code in codes}
    estimates = reader.by_group([name])[name]
    return {
        code: Measure.of(
            estimates[:, code].tolist(),
            exact_interval(name, shares[0, code], shares[1, code], level),
        )
        for code in codes
    }


class MeasuredGap(NamedTuple):
    measure: Measure
    codes: list[int]
    """Of the groups that have a value, from the lowest to the highest."""


def measured_gap(reader: AnyReader, name: MetricName, level: float | None) -> MeasuredGap:
    """The highest group's value minus the lowest's.

    Noise drives the extremes apart. That only raises the high end, but the low end must allow for
    the number of pairs.
    """
    each = group_measures(reader, name, level) if reader.header.groups else []
    codes = [code for code, found in enumerate(each) if not math.isnan(found.value)]
    codes.sort(key=lambda code: each[code].value)
    if len(codes) < 2:
        return MeasuredGap(UNKNOWN, codes)
    gap = _widest([each[code] for code in codes])
    if level is not None and gap.low > 0 and len(codes) > 2:
        highest = sorted(codes, key=lambda code: each[code].low)[-_CANDIDATES:]
        lowest = sorted(codes, key=lambda code: each[code].high)[:_CANDIDATES]
        strict = 1 - (1 - level) / math.comb(len(codes), 2)
        sure = strict_measures(reader, name, strict, {*highest, *lowest})
        gap = gap._replace(low=min(_widest([*sure.values()]).low, gap.low))
    return MeasuredGap(gap, codes)


def _widest(measures: list[Measure]) -> Measure:
    """For each field, the greatest among all differences of two."""
    columns = np.array(measures, np.float64).T
    if len(measures) > _MOST_PAIRED:
        # Margins that are simply added are safe, and need no table of pairs.
        ends = columns.max(axis=1) - columns[[0, 2, 1, 4, 3]].min(axis=1)
    else:
        pairs = np.array(Measure(*columns[:, :, None]).minus(Measure(*columns[:, None])))
        ends = pairs[:, ~np.eye(len(measures), dtype=bool)].max(axis=1)
    return Measure(*np.maximum(ends, 0).tolist())
