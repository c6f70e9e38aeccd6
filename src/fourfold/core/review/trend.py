"""A metric over time, as a chart."""

import numpy as np

from fourfold.core import slices
from fourfold.core.reader import AnyReader
from fourfold.core.review import views
from fourfold.core.wording import group_name, interval_note
from fourfold.errors import FourfoldError, option
from fourfold.inputs.labels import GroupKey
from fourfold.metrics.names import MetricName
from fourfold.present.charts import COLOURS, Line, LineChart
from fourfold.tally.vocabulary import ordered_groups

_MOST_PERIODS, _MOST_RESAMPLED, _TICKS = 500, 400, 4


def trend_chart(
    reader: AnyReader, name: MetricName, level: float | None, baseline: float, subject: str
) -> LineChart:
    """One line or, if the periods are crossed with groups, one for each of the largest."""
    header, periods = reader.header, views.periods_of(reader.header)
    if periods is None:
        raise FourfoldError(
            f"A trend needs periods. Count with {option('time')} and {option('every')}."
        )
    every_period = views.timeline(reader)
    drawn = dict([*every_period.items()][-_MOST_PERIODS:])
    series: dict[GroupKey, list[int]] = {}
    for code, key in enumerate(header.groups):
        if key[0] in drawn:
            series.setdefault(key[1:], []).append(code)
    rows = reader.tally.group_rows()
    largest = sorted(series, key=lambda key: -rows[series[key]].sum())[: len(COLOURS)]
    values, ends = reader.by_group([name])[name][0], None
    if level is not None:
        slow_too = len(header.groups) <= _MOST_RESAMPLED
        ends = slices.group_intervals(reader, [name], level, slow_too).get(name)

    origin = next(iter(drawn.values()))
    length, lines = origin.end - origin.start, []
    for key in ordered_groups(largest):
        # A row of NaN leaves a gap where a period has no rows.
        points, reached = [], None
        for code in series[key]:
            period = drawn[header.groups[code][0]]
            points += [[np.nan] * 5] * (reached not in (None, period.start))
            low, high = (np.nan, np.nan) if ends is None else ends[code]
            place, reached = (period.start - origin.start) / length, period.end
            points.append([place, values[code], low, high, period.is_partial])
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
    notes = [f"Each {noun}{interval_note(None if ends is None else level)}."]
    if len(largest) < len(series):
        notes.append(f"These are the {len(largest)} largest of {len(series):,} groups.")
    if len(drawn) < len(every_period):
        notes.append(f"These are the latest {len(drawn):,} of {len(every_period):,} {noun}s.")
    guide = None
    if np.isfinite(baseline):
        guide = Line("baseline", np.array(x_range), np.full(2, baseline))
    return LineChart(
        title,
        f"Start of the {noun} ({periods.timezone})",
        subject,
        lines,
        " ".join(notes),
        guide,
        x_range,
        None,
        marks,
    )
