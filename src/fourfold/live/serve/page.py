"""A monitor's page: how the stream stands and its history, above the window's report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fourfold.core.report import html_page
from fourfold.core.snapshot import presenter_of, reader_of
from fourfold.io.times import as_datetime
from fourfold.live import wording
from fourfold.live.history import history_table
from fourfold.live.locked_state import LockedMonitorState
from fourfold.live.status import read_out, shown_metrics
from fourfold.live.windows.spec import SECOND
from fourfold.metrics.names import MetricName
from fourfold.present.charts import Line, LineChart
from fourfold.present.page import Notice, Part, Section

if TYPE_CHECKING:
    import pyarrow as pa

_POINTS = 200
_LINES = 4
_MOSTLY = 0.5


def monitor_page(
    locked: LockedMonitorState,
    names: Sequence[MetricName],
    refresh: float | None = None,
    title: str | None = None,
) -> str:
    settings, readout = locked.settings, read_out(locked)
    window, total, status, labelled, estimate, _ = readout
    names = reader_of(total).metrics_named(names)
    usual = shown_metrics(readout, names)
    first, *others = wording.status_lines(settings, status)
    stream: list[Part] = [Notice(line, "failed") for line in wording.alert_lines(status)]
    stream += map(Notice, wording.doubts(readout))
    stream += [Notice(first) if status.stale else first, *others]
    stream += wording.comparison(readout, usual)
    drawn = wording.answered(total if total.rows or estimate is None else estimate, usual)[:_LINES]
    history = history_table(locked, drawn, False, _POINTS, settings.kept_steps)
    lead = [
        Section("The stream", stream),
        Section("History", _charts(history, settings.policy.min_rows)),
    ]
    # The few labels that came first would give a report that looks whole and is not.
    if labelled is not None and status.labelled_age and not status.coverage >= _MOSTLY:
        age = wording.age_text(settings, status)
        note = f"The report below is of the newest window whose labels are in, from {age} ago."
        window, lead = labelled, [*lead, Section("The labelled window", [note])]
    return html_page(
        presenter_of(window, wording.answered(window, names)),
        title=title or settings.policy.name or "Live monitor",
        lead=lead,
        refresh=refresh,
    )


def _charts(history: "pa.Table", min_rows: int) -> list[Part]:
    if history.num_rows < 2:
        return []
    ends = history["end"].to_numpy()
    is_time = ends.dtype.kind == "M"
    x = ends.astype(np.int64).astype(float)
    coverage = history["coverage"].to_numpy()
    lines = {name: Line(name, x, history[name].to_numpy()) for name in history.column_names[4:]}
    # The first few labels of a window would make its line leap about.
    is_early = (coverage < _MOSTLY) & (history["rows"].to_numpy() < min_rows)
    real = [
        replace(line, y=np.where(is_early, np.nan, line.y))
        for name, line in lines.items()
        if not name.startswith("estimated ")
    ]
    chart = LineChart(
        "Each window, as it stands now",
        f"End of the window ({'UTC' if is_time else 'rows'})",
        "Value",
        real,
        caption="Where coverage is low, the labels that came first may be unlike the rest.",
        guide=Line("coverage", x, coverage),
        x_range=None,
        y_range=None,
        x_ticks=_time_ticks(x[0], x[-1]) if is_time else (),
        wide=True,
    )
    caption = "The real value fills in as labels come. Where the two part, trust the real one."
    compared = [
        replace(
            chart,
            title=f"{line.name}: real and estimated",
            lines=[line, estimated],
            caption=caption,
            guide=None,
            wide=False,
        )
        for line in real
        if (estimated := lines.get(f"estimated {line.name}"))
    ]
    return [chart, *compared]


def _time_ticks(first: float, last: float) -> list[tuple[float, str]]:
    seconds = (last - first) / SECOND
    forms = ((600, "%H:%M:%S"), (86_400, "%H:%M"), (6 * 86_400, "%d %b %H:%M"))
    form = next((form for longest, form in forms if seconds < longest), "%Y-%m-%d")
    places = np.linspace(first, last, 9)[1::2].tolist()
    return [(place, as_datetime(int(place)).strftime(form)) for place in places]
