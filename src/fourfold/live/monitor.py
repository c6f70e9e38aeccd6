"""Metrics over a window of a live stream, with late labels and alerts."""

from numbers import Number
from typing import TYPE_CHECKING, Any, Self, cast
from uuid import UUID

from fourfold.core.counter import BaseCounter, accumulator_of
from fourfold.errors import FourfoldError, shown
from fourfold.inputs.columns import GivenColumns
from fourfold.kinds.confusion.counter import ConfusionCounter
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.kinds.estimating.snapshot import EstimatingSnapshot
from fourfold.kinds.multilabel.counter import MultilabelCounter
from fourfold.limits import check_limit
from fourfold.live.alerting.alert import OnAlert
from fourfold.live.history import history_table, plot_history
from fourfold.live.intake import require_room_for_groups
from fourfold.live.late_labels.events import LABEL, PREDICTION
from fourfold.live.late_labels.ids import read_ids
from fourfold.live.locked_state import LockedMonitorState
from fourfold.live.pipeline import EventPipeline
from fourfold.live.serve.exporter import MetricsCollector
from fourfold.live.settings import Counting, MonitorSettings
from fourfold.live.state_file import KIND, read_monitor_state
from fourfold.live.status import Status, listed_metrics, read_out, read_status
from fourfold.metrics.names import Names, parse_names
from fourfold.options.monitor import MonitorOptions
from fourfold.options.signatures import taking
from fourfold.storage import container as saved

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.axes import Axes

_SLICE = 1 << 18
_ONE_VALUE = (str, bytes, Number, UUID)


class Monitor:
    """Metrics over the newest rows of a stream. Any number of threads may use one at once.

    >>> monitor = Monitor(window=4, step=2)
    >>> monitor.update(truth=[1, 1, 0, 1, 0, 1], pred=[0, 0, 0, 1, 0, 1])
    >>> monitor.snapshot().accuracy(), monitor.total().rows
    (1.0, 6)

    Args:
        counter: Its settings are copied, and it is never changed. With a MultilabelCounter, rows
            must come whole, and the snapshots are MultilabelSnapshots.
        window: A time such as "1h", or a number of rows. The other lengths are in the same unit.
        step: How often the window advances. Equal to `window`, no two windows overlap.
        label_wait: How long predictions and labels wait for each other: one window if left out.
        alerts: Rules such as "recall[fraud] < 0.8 for 10m", "estimated f1 < 0.7" and "accuracy
            drops below 0.9".
        on_alert: Called with an `Alert` when a rule begins to fire, and when it is resolved.
        webhook: An address to which the same are posted.
        baseline: A snapshot or its file, for the drift of the predicted mix and for "f1 drops".
            One that has scores also turns on `estimate()`.
        min_rows: The fewest rows on which a threshold is judged: 30 if left out.
        min_coverage: Judge a window as soon as this share of it has labels. Left out, a window is
            judged when no label is awaited, provided that half of them came.
        false_alarm_rows: The least mean number of rows between a drop rule's false alarms.
        max_gap: A leap in time beyond this needs later events to confirm it. Left out, any leap
            that would empty the window does.
        stale_after: The silence, by the wall clock, after which the stream is stale.
        history: How many steps `history()` reaches back.
        time_format: An epoch unit (s, ms, us, ns), excel or a strptime format, for unclear times.
        name: What to call the monitor in pages and alerts, and in Prometheus's label `monitor`.
        correct_within: For this long after a prediction, a new label for it replaces the earlier
            one. Left out, the first label stands.
        webhook_format: "json", "slack" or "alertmanager".
        replay_alerts: Post to the webhook even an alert that fires and is resolved within one call.
    """

    @taking(MonitorOptions)
    def __init__(self, options: MonitorOptions) -> None:
        settings = MonitorSettings.checked(options, _counting_of(options.counter))
        self._locked = LockedMonitorState(
            settings,
            options.on_alert,
            options.webhook,
            options.webhook_format,
            options.replay_alerts,
        )

    def update(
        self,
        truth: object,
        pred: object = None,
        *,
        scores: object = None,
        weights: object = None,
        by: object = None,
        time: object = None,
    ) -> None:
        """Count rows whose truth is known, as a counter does.

        `time` is one for each row or one for them all. Left out, it is the time of the call.
        """
        self._locked.update(GivenColumns(truth, pred, scores, weights, by), time)

    def add(
        self,
        truth: object,
        pred: object = None,
        *,
        score: object = None,
        weight: object = None,
        by: object = None,
        time: object = None,
    ) -> None:
        """Count one row. One with a weight, or with a score for each class, is far slower."""
        if weight is not None or not self._locked.queue.take(truth, pred, score, by, time):
            self._locked.add_row(GivenColumns(truth, pred, score, weight, by), time)

    def add_predictions(
        self,
        ids: object,
        pred: object = None,
        *,
        scores: object = None,
        weights: object = None,
        by: object = None,
        time: object = None,
    ) -> None:
        """Take predictions whose labels come at another time. They count in their own window."""
        self._add(PREDICTION, ids, GivenColumns(None, pred, scores, weights, by), time)

    def add_labels(self, ids: object, truth: object, *, time: object = None) -> None:
        """Take the labels of predictions, past or to come. `time` is when they became known."""
        self._add(LABEL, ids, GivenColumns(truth), time)

    def _add(self, kind: int, ids: object, given: GivenColumns, time: object) -> None:
        from fourfold.live.late_labels.encoder import EventEncoder

        if self._locked.settings.counting.has_label_sets:
            raise FourfoldError(
                "Late labels are for one label a row. With several, pass whole rows to update(), "
                "or use a monitor for each label."
            )
        for name, value in {"ids": ids, **given._asdict()}.items():
            if isinstance(value, _ONE_VALUE) or getattr(value, "shape", None) == ():
                method = "add_labels" if kind == LABEL else "add_predictions"
                raise FourfoldError(
                    f"{name} is one value, {shown(value)}. Pass an array, a column or a list, even "
                    f"for one event, as in {method}([7], [1])."
                )
        locked, keys = self._locked, read_ids(ids)
        if not len(keys):
            return
        times, limits = locked.times_of(time, len(keys)), locked.settings.counting.limits
        with locked.changing() as pipeline, pipeline.late_labels.codebook.unchanged_on_failure():
            late, changes = pipeline.late_labels, list(pipeline.changes)
            room = limits.pending_ids - late.pending - late.join.waiting_labels
            before = pipeline.to_state() if len(keys) + len(pipeline.clock.held) > room else None
            encoder = EventEncoder(late.codebook, pipeline.counts.total, len(keys))
            if kind == LABEL:
                encoder.read_truth(given.truth)
            else:
                encoder.read_predictions(given.pred, given.scores, given.weights, given.by)
            encoder.events.kinds[:], encoder.events.keys = kind, keys
            events = encoder.finish()
            if encoder.faults:
                raise encoder.faults[min(encoder.faults)]
            if kind == PREDICTION:
                require_room_for_groups(pipeline, events, times)
            # In slices, so that a huge batch is refused before room is made for all of it.
            for start in range(0, len(events), _SLICE):
                rows = slice(start, start + _SLICE)
                refused = locked.add_events(events[rows], None if times is None else times[rows])
                if refused and before:
                    locked.pipeline = EventPipeline(locked.settings, before)
                    locked.pipeline.changes = changes
                    what, advice = "or more waiting ids", "Shorten label_wait."
                    check_limit(limits, "pending_ids", limits.pending_ids + refused, what, advice)

    def finish(self) -> None:
        """For the end of a replay: judge the open step, and wait for the webhook."""
        self._locked.finish()

    def snapshot(self) -> Snapshot:
        """The labelled rows of the newest window, whose edges `status()` gives."""
        with self._locked.reading() as pipeline:
            return pipeline.window().snapshot

    def labelled(self) -> Snapshot | None:
        """The newest window whose labels are in, or None until there is one.

        They are in when none is awaited any more, or once the share `min_coverage` has come.
        `status()` gives the window's edges, age and coverage.
        """
        with self._locked.reading() as pipeline:
            window = pipeline.labelled_window()
            return None if window is None else window.snapshot

    def estimate(self) -> EstimatingSnapshot:
        """The newest window's metrics, estimated from its scores and the `baseline`'s labels.

        It warns, and `status().estimate_trusted` is False, once labels show it to be wrong.
        """
        self._locked.settings.require_estimating()
        with self._locked.reading() as pipeline:
            if labelled := pipeline.labelled_window():
                self._locked.check_estimate(labelled.check)
            estimate = pipeline.window().estimate
            assert estimate is not None
            return estimate

    def merge(self, other: "Monitor") -> Self:
        """Add another worker's events, and return this monitor. The other is left as it was.

        A prediction that waits in one joins its label in the other. Both need the same window of
        time and the same settings. This one's rules are then judged on the whole.
        """
        if not isinstance(other, Monitor) or other is self:
            what = "itself" if other is self else f"the type {type(other).__name__}"
            raise FourfoldError(f"A Monitor merges with another Monitor, and not with {what}.")
        state = other._locked.to_state()  # noqa: SLF001 (any attribute would be public)
        self._locked.merge([state], "The other monitor")
        return self

    def total(self) -> Snapshot:
        """Every labelled row since the start. Its `skipped` accounts for all but those waiting."""
        with self._locked.reading() as pipeline:
            return pipeline.total()

    def status(self) -> Status:
        """The window's edges and coverage, how the join stands, and the alerts that are firing."""
        return read_status(self._locked)

    def history(self, metrics: Names = None, *, per_step: bool = False) -> "pa.Table":
        """An Arrow table of start, end, rows, coverage and metrics, for each step that had events.

        A row is the window that ended with that step or, with `per_step`, the step alone. A
        monitor that estimates adds columns such as "estimated f1".
        """
        return history_table(self._locked, listed_metrics(self.total(), metrics), per_step)

    def plot(
        self, metrics: Names = None, *, per_step: bool = False, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the history on matplotlib axes, and return them."""
        names = listed_metrics(self.total(), metrics)[: None if metrics else 4]
        return plot_history(history_table(self._locked, names, per_step), ax)

    def to_html(self, path: saved.FilePath | None = None, *, metrics: Names = None) -> str | None:
        """A page of the status, the history and the window's report: written, or else returned."""
        from fourfold.live.serve.page import monitor_page

        text = monitor_page(self._locked, parse_names(metrics))
        if path is None:
            return text
        saved.write_atomically(path, text.encode(errors="replace"))
        return None

    def collector(self, metrics: Names = None, *, prefix: str = "fourfold") -> MetricsCollector:
        """A collector to register with a prometheus-client registry."""
        return MetricsCollector(self._locked, parse_names(metrics), prefix)

    def state_dict(self) -> saved.State:
        """Settings, panes, waiting ids and alert state as plain Python values."""
        return saved.to_plain(KIND, self._locked.to_state())

    def load_state_dict(self, state: saved.State) -> None:
        """Carry on from a state that was counted with the same settings. Rules may differ."""
        self._locked.resume(saved.from_plain(state, KIND), "The state")

    def save(self, path: saved.FilePath) -> None:
        """Write the state to a file, which is either whole or as it was."""
        saved.write_state(path, KIND, self._locked.to_state())

    @classmethod
    def load(
        cls,
        path: saved.FilePath,
        *,
        on_alert: OnAlert | None = None,
        webhook: str | None = None,
        webhook_format: str = "json",
        replay_alerts: bool = False,
    ) -> Self:
        """The monitor that `save` or `watch --state` wrote. Where alerts go is not saved."""
        self = cls.__new__(cls)
        state = read_monitor_state(path)
        settings = MonitorSettings.saved_in(state, str(path))
        self._locked = LockedMonitorState(
            settings, on_alert, webhook, webhook_format, replay_alerts
        )
        self._locked.resume(state, str(path))
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return saved.pickled("Monitor", saved.to_plain(KIND, self._locked.to_state(), packed=True))

    def __setstate__(self, plain: saved.State) -> None:
        state = saved.from_plain(plain, KIND)
        self._locked = LockedMonitorState(MonitorSettings.saved_in(state, "The pickle"), None, None)
        self._locked.resume(state, "The pickle")

    def __repr__(self) -> str:
        window, total, status, *_ = read_out(self._locked)
        return (
            f"<Monitor {self._locked.settings.spec}: {window.rows:,} rows in the window, "
            f"{total.rows:,} in all, {status.pending:,} pending, {len(status.alerts)} firing>"
        )


def _counting_of(counter: object) -> Counting:
    counter = ConfusionCounter() if counter is None else counter
    if isinstance(counter, ConfusionCounter | MultilabelCounter):
        accumulator = accumulator_of(cast("BaseCounter[Any, Any]", counter))
        return Counting(accumulator.settings, accumulator.limits, accumulator.threads)
    if isinstance(counter, BaseCounter):
        raise FourfoldError(
            f"There is no monitor for a {type(counter).__name__}. Pass a ConfusionCounter or a "
            "MultilabelCounter, and use a monitor for each model."
        )
    raise FourfoldError(
        f"counter is {shown(counter)}. Pass a ConfusionCounter, or name window= instead."
    )
