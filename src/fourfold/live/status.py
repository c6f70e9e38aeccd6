"""How a stream stands, and its readout."""

import datetime
import math
import time as wall
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fourfold.core.snapshot import reader_of
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.kinds.estimating.snapshot import EstimatingSnapshot
from fourfold.live.alerting.alert import Alert, moment
from fourfold.live.locked_state import LockedMonitorState
from fourfold.live.pipeline import EventPipeline
from fourfold.live.window_view import WindowView
from fourfold.live.windows.check import Check
from fourfold.live.windows.spec import SECOND
from fourfold.live.windows.views import Mix
from fourfold.metrics.names import MetricName, Names


@dataclass(frozen=True)
class Status:
    start: datetime.datetime | int | None
    """The window's first instant in UTC, or its first row from 0. None before any event."""
    end: datetime.datetime | int | None
    """The first instant or row after it."""
    coverage: float
    """The share of the window's predictions that have a label."""
    mix: Mix
    """Each class's share of the window's predictions, which needs no labels."""
    drift: float
    """How far that mix is from the baseline's, from 0 to 1."""
    stale: bool
    idle_seconds: float
    """Since the last prediction came, by the wall clock."""
    pending: int
    """Predictions that are waiting for a label."""
    waiting_labels: int
    """Labels that are waiting for a prediction."""
    expired: int
    """Predictions whose label did not come in time."""
    orphans: int
    """Labels whose prediction did not."""
    duplicates: int
    strays: int
    """Events whose time lay far ahead, and which no later ones confirmed."""
    late: int
    """Events that were older than the window when they came. They are in the total."""
    malformed: int
    alerts: tuple[Alert, ...]
    """Those that are firing."""
    ungrouped: tuple[str, ...] = ()
    """Which of "total" and "window" have more groups than `Limits.groups`, and so keep none."""
    lost: int = 0
    """Events that a source of `watch` dropped before they were read."""
    gaps: int = 0
    """How often one dropped events, or may have, and could not say how many."""
    troubles: tuple[str, ...] = ()
    """What keeps a source from being read in full just now."""
    corrected: int = 0
    """Labels that a later one replaced."""
    unmatched: bool = False
    """Whether many labels find no prediction, as when another worker holds those."""
    labelled_start: datetime.datetime | int | None = None
    """The edges of the window that `labelled()` gives. None until there is one."""
    labelled_end: datetime.datetime | int | None = None
    labelled_age: float | None = None
    """How far that window is behind the newest: in seconds of the stream's time, or in rows."""
    labelled_coverage: float | None = None
    estimate_trusted: bool | None = None
    """Whether that window's labels bear out the estimate. None until there are enough."""

    def to_dict(self) -> dict[str, object]:
        """As plain values for JSON, with None for NaN."""
        return vars(self) | {
            "start": moment(self.start),
            "end": moment(self.end),
            "labelled_start": moment(self.labelled_start),
            "labelled_end": moment(self.labelled_end),
            "coverage": None if math.isnan(self.coverage) else self.coverage,
            "mix": {str(label): share for label, share in self.mix.items()},
            "drift": None if math.isnan(self.drift) else self.drift,
            "alerts": [alert.to_dict() for alert in self.alerts],
            "troubles": list(self.troubles),
            "ungrouped": list(self.ungrouped),
        }


def _status(
    locked: LockedMonitorState,
    pipeline: EventPipeline,
    window: WindowView,
    labelled: WindowView | None,
) -> Status:
    skipped, started = pipeline.skipped(), pipeline.counts.head is not None
    idle = wall.monotonic() - locked.heard
    shed = {"total": pipeline.counts.total.shed, "window": window.has_shed}
    status = Status(
        start=pipeline.spec.edge(window.start) if started else None,
        end=pipeline.spec.edge(window.stop) if started else None,
        coverage=window.coverage,
        mix=window.mix,
        drift=window.drift(locked.settings.policy.baseline),
        stale=idle > locked.settings.stale_seconds,
        idle_seconds=idle,
        pending=pipeline.late_labels.pending,
        waiting_labels=pipeline.late_labels.join.waiting_labels,
        expired=skipped["expired"],
        orphans=skipped["orphan"],
        duplicates=skipped["duplicate"],
        strays=skipped["stray_time"],
        late=pipeline.counts.late,
        malformed=skipped["malformed"],
        lost=skipped["lost"],
        gaps=pipeline.counts.gaps,
        troubles=locked.troubles,
        alerts=tuple(
            alert for each in pipeline.evaluators for alert in each.firing_now(window, labelled)
        ),
        ungrouped=tuple(name for name in shed if shed[name]),
        corrected=skipped["corrected"],
        unmatched=pipeline.late_labels.are_mostly_unmatched,
    )
    if labelled is None:
        return status
    spec, check = pipeline.spec, labelled.check
    locked.check_estimate(check)
    return replace(
        status,
        labelled_start=spec.edge(labelled.start),
        labelled_end=spec.edge(labelled.stop),
        labelled_age=(window.stop - labelled.stop) * spec.step / (1 if spec.in_rows else SECOND),
        labelled_coverage=labelled.coverage,
        estimate_trusted=check.is_passed,
    )


def read_status(locked: LockedMonitorState) -> Status:
    with locked.reading() as pipeline:
        return _status(locked, pipeline, pipeline.window(), pipeline.labelled_window())


class Readout(NamedTuple):
    window: Snapshot
    total: Snapshot
    status: Status
    labelled: Snapshot | None
    estimate: EstimatingSnapshot | None
    check: Check
    """Of the estimate, by the labelled window."""


def read_out(locked: LockedMonitorState) -> Readout:
    """All of one moment."""
    with locked.reading() as pipeline:
        window, labelled = pipeline.window(), pipeline.labelled_window()
        labelled = window if labelled and labelled.stop == window.stop else labelled
        return Readout(
            window.snapshot,
            pipeline.total(),
            _status(locked, pipeline, window, labelled),
            labelled.snapshot if labelled else None,
            window.estimate,
            labelled.check if labelled else Check(),
        )


def headline(snapshot: Snapshot) -> Sequence[MetricName]:
    """The metrics to show unless others are named."""
    return reader_of(snapshot).defaults("headline")


def listed_metrics(total: Snapshot, names: Names) -> Sequence[MetricName]:
    """Those named, with the total's classes for a [*], or else the usual ones."""
    return reader_of(total).metrics_named(names) or headline(total)


def shown_metrics(readout: Readout, names: Sequence[MetricName]) -> Sequence[MetricName]:
    """As `listed_metrics`, but before any label the estimate knows the classes."""
    if readout.estimate is None or readout.total.rows:
        return listed_metrics(readout.total, names)
    reader = reader_of(readout.estimate)
    return reader.metrics_named(names) or reader.defaults("headline")
