"""Past windows as a table, and as a picture."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fourfold.core.snapshot import reader_of
from fourfold.errors import require
from fourfold.kinds.estimating.reader import is_estimable
from fourfold.live.locked_state import LockedMonitorState
from fourfold.live.settings import MonitorSettings
from fourfold.live.window_view import WindowView, value_or_nan, window_value
from fourfold.metrics.names import MetricName

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.axes import Axes


def history_table(
    locked: LockedMonitorState,
    names: Sequence[MetricName],
    per_step: bool,
    most: int | None = None,
    steps_back: int | None = None,
) -> "pa.Table":
    """A row for each step that had events, and whose window is still known in full."""
    import pyarrow as pa

    spec, rows = locked.settings.spec, []
    with locked.reading() as pipeline:
        counts, head = pipeline.counts, pipeline.counts.head or 0
        first = max(head - (steps_back or locked.settings.history) + 1, pipeline.first_whole_step)
        steps = [] if counts.head is None else counts.between(first, head + 1)
    stride = 1 if most is None else max(-(-len(steps) // most), 1)
    # The lock is let go between windows, so that a long history does not stall counting.
    for step in steps[::-stride][::-1]:
        with locked.reading() as pipeline:
            if step >= pipeline.first_whole_step:
                window = pipeline.window(step + 1 - (1 if per_step else spec.panes), step + 1)
                rows.append(_row(window, locked.settings, names))
    edge = pa.int64() if spec.in_rows else pa.timestamp("us", "UTC")
    types = {"start": edge, "end": edge, "rows": pa.int64(), "coverage": pa.float64()}
    types |= {str(name): pa.float64() for name in names if str(name) not in types}
    types |= {f"estimated {name}": pa.float64() for name in estimable(locked.settings, names)}
    return pa.table(
        {x: pa.array([row.get(x) for row in rows], types[x], from_pandas=True) for x in types}
    )


def _row(
    window: WindowView, settings: MonitorSettings, names: Sequence[MetricName]
) -> dict[str, object]:
    # The oldest panes may have let go of their scores.
    lost = window.reader.tally.scores is None and window.reader.header.settings.score_type
    known = [name for name in names if not (lost and name.metric.needs == "scores")]
    values = {str(name): window_value(window.reader_for(name), name) for name in known}
    if (estimated := estimable(settings, names)) and (estimate := window.estimate):
        values |= {f"estimated {x}": value_or_nan(reader_of(estimate), x) for x in estimated}
    edges = {"start": settings.spec.edge(window.start), "end": settings.spec.edge(window.stop)}
    return {**values, **edges, "rows": window.reader.rows, "coverage": window.coverage}


def estimable(settings: MonitorSettings, names: Sequence[MetricName]) -> list[MetricName]:
    if settings.estimating is None:
        return []
    return [name for name in names if is_estimable(name, settings.estimating.calibration.single)]


def plot_history(table: "pa.Table", ax: "Axes | None") -> "Axes":
    ax = ax or require("matplotlib.pyplot", "plot", "Plotting").subplots(figsize=(9, 4))[1]
    ends = table["end"].to_numpy()
    marker = "o" if len(ends) < 30 else None
    for name in table.column_names[4:]:
        # A pair of dollar signs would be typeset as mathematics.
        ax.plot(ends, table[name].to_numpy(), marker=marker, label=name.replace("$", r"\$"))
    if (coverage := table["coverage"].to_numpy()).min(initial=1) < 1:
        ax.plot(ends, coverage, ":", color="grey", label="coverage")
    if ends.dtype.kind == "M":
        dates = require("matplotlib.dates", "plot", "Plotting")
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.set_xlabel(f"End of the window ({'UTC' if ends.dtype.kind == 'M' else 'rows'})")
    ax.grid(alpha=0.3)
    ax.legend()
    return ax
