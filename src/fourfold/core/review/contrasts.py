"""Some of the rows against the rest: a weak group, a bad period, or a change over time.

Values pick the contrast to test, and the level allows for every one that might have been picked.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fourfold.core import slices
from fourfold.core.reader import AnyReader
from fourfold.core.review import views
from fourfold.core.review.measures import strict_measures
from fourfold.errors import FourfoldError
from fourfold.metrics.counts import Array, ratio
from fourfold.metrics.names import MetricName

LEAST_ROWS = 30
# With enough rows any difference is real. It must also be this share of the room for one.
_LEAST_SHARE = 0.02
_MOST_READ_ONE_BY_ONE = 1_000
_PART, _REST, _NEITHER = range(3)


class Contrast(NamedTuple):
    name: MetricName
    code: int
    """The group, or the first of the periods, that the part is."""
    rows: int
    part: float
    rest: float
    harm: float
    """Above 1 where the part is clearly worse, and below -1 where it is clearly better."""


def harm_of(name: MetricName, strength: float) -> float:
    return -strength if name.metric.better == "higher" else strength


def why_untestable(reader: AnyReader, name: MetricName) -> str:
    """A sentence, or nothing where its groups can be tested."""
    try:
        reader.require_certain(name, each_group=True)
    except FourfoldError as error:
        return str(error)
    if name.metric.needs != "counts" and len(reader.header.groups) > _MOST_READ_ONE_BY_ONE:
        return f"The groups are too many to read {name} for each."
    return reader.why_no_interval(name)


def testable(reader: AnyReader, names: Sequence[MetricName]) -> list[MetricName]:
    return [name for name in names if not why_untestable(reader, name)]


def weak_groups(
    reader: AnyReader, name: MetricName, level: float, among: Array | None = None
) -> Iterator[Contrast]:
    """From the weakest for its size, for as long as they are clearly worse than the rest."""
    rows = reader.tally.group_rows()
    among = np.ones(len(rows), bool) if among is None else among
    codes, _, shortfalls = slices.ranked(reader, name)
    for code in codes[(among & (rows >= LEAST_ROWS) & (shortfalls > 0))[codes]].tolist():
        sides = np.where(among, _REST, _NEITHER)
        sides[code] = _PART
        found = _contrast(reader, name, code, sides, level)
        if found is None or found.harm <= 1:
            return
        yield found


def turning_point(periods: AnyReader, name: MetricName, level: float) -> Contrast | None:
    """The periods from one onwards against those before, split where they differ most."""
    count = sum(key[0] is not None for key in periods.header.groups)
    values = periods.by_group([name])[name][0][:count]
    rows = periods.tally.group_rows()[:count] * np.isfinite(values)
    if count < 2 or not rows.any():
        return None
    values = np.where(rows > 0, values, 0)
    before, excess = np.cumsum(rows), np.cumsum(rows * (values - np.average(values, None, rows)))
    after = before[-1] - before
    evidence = np.nan_to_num(ratio(excess**2, 1.0 * before * after))
    first = int(np.argmax((evidence * (np.minimum(before, after) >= LEAST_ROWS))[:-1])) + 1
    sides = np.full(len(periods.header.groups), _NEITHER)
    sides[:first], sides[first:count] = _REST, _PART
    found = _contrast(periods, name, first, sides, level)
    return found if found and abs(found.harm) > 1 else None


def _contrast(
    reader: AnyReader, name: MetricName, code: int, sides: Array, level: float
) -> Contrast | None:
    rows = np.bincount(sides, reader.tally.group_rows(), 2)
    if rows[:2].min() < LEAST_ROWS:
        return None
    if reader.is_clustered:
        # Clusters are slow to read, and can only take away from what independent rows would show.
        first_look = _contrast(type(reader)(reader.tally), name, code, sides, level)
        if first_look is None or abs(first_look.harm) <= 1:
            return None
    split = views.regrouped_reader(reader, ("side",), [(side,) for side in sides.tolist()])
    part, rest = strict_measures(split, name, level, [_PART, _REST]).values()
    difference = part.minus(rest)
    room = min(abs(rest.value - end) for end in name.metric.range)
    if not abs(difference.value) > _LEAST_SHARE * room:
        return None
    harm = harm_of(name, difference.strength)
    return Contrast(name, code, int(rows[_PART]), part.value, rest.value, harm)
