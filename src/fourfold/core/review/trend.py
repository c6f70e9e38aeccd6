"""A metric over time, as a chart."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fourfold.core import slices
from fourfold.core.reader import AnyReader
from fourfold.core.review import views
from fourfold.core.wording import group_name, interval_note
from fourfold.errors import FourfoldError, option
from fourfold.inputs.labels import GroupKey
from fourfold.metrics.counts import Array
from fourfold.metrics.names import MetricName
from fourfold.present.charts import COLOURS, Line, LineChart
from fourfold.tally.vocabulary import ordered_groups

_MOST_PERIODS, _MOST_RESAMPLED, _TICKS = 500, 200, 4


def trend_charts(
    reader: AnyReader,
    subjects: Mapping[MetricName, str],
    level: float | None,
    baseline: Mapping[MetricName, float],
) -> Iterator[LineChart]:
    """Each has one line or, if the periods are crossed with groups, one for each of the largest."""
    if views.periods_of(reader.header) is None:
        raise FourfoldError(
            f"A trend needs periods. Count with {option('time')} and {option('every')}."
        )
    names, slow_too = [*subjects], len(reader.header.groups) <= _MOST_RESAMPLED
    intervals = {} if level is None else slices.group_intervals(reader, names, level, slow_too)
    for name, (values, _, _) in reader.by_group(names).items():
        ends = intervals.get(name, np.full((len(values), 2), np.nan))
        note = interval_note(level if name in intervals else None)
        chart = _chart(reader, np.column_stack([values, ends]), subjects[name], note)
        if np.isfinite(before := baseline.get(name, np.nan)):
            guide = Line("baseline", np.array(chart.x_range), np.full(2, before))
            chart = replace(chart, guide=guide)
        yield chart


def _chart(reader: AnyReader, values: Array, subject: str, note: str) -> LineChart:
    """`values` has each group's value and the ends of its interval."""
    header, periods = reader.header, reader.header.hints.periods
    assert periods is not None
    every_period = views.timeline(reader)
    drawn = dict([*every_period.items()][-_MOST_PERIODS:])
    series: dict[GroupKey, list[int]] = {}
    for code, key in enumerate(header.groups):
        if key[0] in drawn:
            series.setdefault(key[1:], []).append(code)
    rows = reader.tally.group_rows()
    largest = sorted(series, key=lambda key: -rows[series[key]].sum())[: len(COLOURS)]

    origin = next(iter(drawn.values()))
    length, lines = origin.end - origin.start, []
    for key in ordered_groups(largest):
        # A row of NaN leaves a gap where a period has no rows.
        points, reached = [], None
        for code in series[key]:
            period = drawn[header.groups[code][0]]
            points += [[np.nan] * 5] * (reached not in (None, period.start))
            place, reached = (period.start - origin.start) / length, period.end
            points.append([place, *values[code], period.is_partial])
        x, y, low, high, partial = np.array(points, np.float64).T
        legend = group_name(key) if key else "all rows"
        lines.append(Line(legend, x, y, len(drawn) <= 60, (low, high), partial == 1))

    places = {str(key): (each.start - origin.start) / length for key, each in drawn.items()}
    step = -(-len(places) // _TICKS)
    marks = [(at, key[:16].replace("T", " ")) for key, at in [*places.items()][step // 2 :: step]]
    x_range = (-0.5, max(places.values()) + 0.5)
    noun, title = views.period_noun(periods), f"{subject} over time"
    if columns := views.columns_besides_time(header):
        title += f", by {', '.join(columns)}"
    notes = [f"Each {noun}{note}."]
    if len(largest) < len(series):
        notes.append(f"These are the {len(largest)} largest of {len(series):,} groups.")
    if len(drawn) < len(every_period):
        notes.append(f"These are the latest {len(drawn):,} of {len(every_period):,} {noun}s.")
    x_title, caption = f"Start of the {noun} ({periods.timezone})", " ".join(notes)
    return LineChart(title, x_title, subject, lines, caption, None, x_range, None, marks)
