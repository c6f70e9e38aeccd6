"""The same rows in fewer groups, and the periods that they fall in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fourfold.core.reader import AnyReader, R
from fourfold.inputs.columns import CLUSTER
from fourfold.inputs.labels import GroupKey
from fourfold.io.derived.calendar import DAY, Calendar, period_bounds, zone_named
from fourfold.io.times import as_datetime
from fourfold.tally.header import Header, Periods
from fourfold.tally.protocol import Aligned
from fourfold.tally.sketch import merge_sketches
from fourfold.tally.vocabulary import ordered_groups, positions

# Rows never come at a period's very edges. With more than this share bare, it is partial.
_BARE_SHARE = 0.1


def regrouped_reader(reader: R, by: tuple[str, ...], keys: Sequence[GroupKey]) -> R:
    """With a new key for each of its groups. Clusters stay as they are."""
    tally = reader.bucketed
    if reader.is_clustered:
        new = dict(zip(reader.header.groups, keys, strict=True))
        by, keys = (*by, CLUSTER), [(*new[key[:-1]], key[-1]) for key in tally.header.groups]
    header = replace(tally.header, by=by, groups=ordered_groups(keys))
    parts = [Aligned(tally, None, positions(keys, header.groups))]
    return type(reader)(tally.merged(parts, header, merge_sketches))


def view(reader: R, columns: Sequence[str]) -> R:
    """Grouped by one or more of its group columns alone."""
    header = reader.header
    if list(columns) == header.group_columns:
        return reader
    places = [header.group_columns.index(column) for column in columns]
    keys = [tuple(key[at] for at in places) for key in header.groups]
    return regrouped_reader(reader, tuple(header.by[at] for at in places), keys)


def periods_of(header: Header) -> Periods | None:
    """The hint outlives its column, in one group or in a view."""
    periods = header.hints.periods
    return periods if periods and header.groups and header.by[0] == periods.column else None


def columns_besides_time(header: Header) -> list[str]:
    return header.group_columns[1 if periods_of(header) else 0 :] if header.groups else []


def over_time(reader: R) -> R | None:
    """By period alone, if it has periods."""
    return view(reader, reader.header.group_columns[:1]) if periods_of(reader.header) else None


def across_time(reader: R) -> R | None:
    """By its other group columns, if it has any, with all periods together."""
    columns = columns_besides_time(reader.header)
    return view(reader, columns) if columns else None


def period_noun(periods: Periods) -> str:
    return periods.every if periods.every.isalpha() else "period"


class Period(NamedTuple):
    start: int
    end: int
    is_partial: bool
    """Whether the rows begin well after its start, or stop well before its end."""


def timeline(reader: AnyReader) -> dict[object, Period]:
    """The periods that have rows, in order, by key. Rows with no time are in none."""
    if (periods := periods_of(reader.header)) is None:
        return {}
    rows: dict[object, int] = {}
    for key, count in zip(reader.header.groups, reader.tally.group_rows().tolist(), strict=True):
        if key[0] is not None:
            rows[key[0]] = rows.get(key[0], 0) + count
    found, usual = dict[object, Period](), np.median([*rows.values()] or 0)
    for period, count in rows.items():
        start, end = period_bounds(periods, str(period))
        last = periods.last
        if last < end and count >= usual / 2:
            last = _end_of_rounded(periods, end - start)
        bare = max(periods.first - start, end - last - 1)
        # A day is an hour short when the clocks go forward.
        found[period] = Period(start, end, bare >= min(_BARE_SHARE * (end - start), DAY * 23 / 24))
    return found


def _end_of_rounded(periods: Periods, length: int) -> int:
    """Times that were rounded down to midnight, or to their period, stand for all of it."""
    calendar = Calendar.of("day" if length > DAY else periods.every, periods.timezone)
    start, end = calendar.period_at(periods.last)
    return end if periods.last == start else periods.last


def period_text(header: Header) -> str:
    """When the rows are from, if that is known."""
    if (periods := periods_of(header)) is None:
        return ""
    zone = zone_named(periods.timezone)
    is_long = Calendar.of(periods.every, periods.timezone).length >= DAY
    # Python's dates end with the years 1 and 9999, and a zone must not carry a time past them.
    instants = np.clip([periods.first, periods.last], -719_161 * DAY, 2_932_896 * DAY).tolist()
    ends = (as_datetime(instant).astimezone(zone).isoformat(" ") for instant in instants)
    stretch = " to ".join(dict.fromkeys(end[: 10 if is_long else 16] for end in ends))
    return f"{stretch}, by {periods.every} in {periods.timezone}"
