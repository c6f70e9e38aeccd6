"""The lock round a pipeline, the wall clock, and the delivery of alerts and warnings."""

import time as wall
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fourfold.counting.signals import signals_deferred
from fourfold.errors import FourfoldError, listed, option, option_name, shown, warn
from fourfold.inputs.columns import GivenColumns
from fourfold.inputs.single_row import as_batch, naming_no_row
from fourfold.io.times import as_datetime, read_times
from fourfold.kernels.runtime.locks import fork_safe_lock
from fourfold.live.alerting.alert import Alert, OnAlert, case_of, moment
from fourfold.live.alerting.outbox import open_outbox
from fourfold.live.fleet import merged_pipeline, require_mergeable
from fourfold.live.intake import add_whole_rows
from fourfold.live.late_labels.events import PREDICTION, CodedEvents
from fourfold.live.pipeline import EventPipeline
from fourfold.live.row_queue import RowQueue
from fourfold.live.settings import MonitorSettings
from fourfold.live.windows.check import Check
from fourfold.present.blocks import percent
from fourfold.storage.container import State, refusing_damage
from fourfold.tally.cells import Ints
from fourfold.tally.header import require_same_shape

if TYPE_CHECKING:
    from fourfold.live.windows.batches import WholeRows

_WARN_EVERY_SECONDS = 60.0


class LockedMonitorState:
    def __init__(
        self,
        settings: MonitorSettings,
        on_alert: OnAlert | None,
        webhook: str | None,
        webhook_format: str = "json",
        replay_alerts: bool = False,
    ) -> None:
        if on_alert is not None and not callable(on_alert):
            raise FourfoldError(f"on_alert is {shown(on_alert)}. Pass a function of one Alert.")
        self.settings, self.pipeline = settings, EventPipeline(settings)
        self.notify: Callable[[str], None] = warn
        self.outbox = open_outbox(webhook, webhook_format, replay_alerts, lambda x: self.notify(x))
        self.webhook = self.outbox.webhook if self.outbox else None
        self.is_behind = False
        """Whether a source has more events waiting, which may resolve what has just fired."""
        self._remarked: set[str] = set()
        self.heard = wall.monotonic()
        self.queue = RowQueue()
        self.troubles: tuple[str, ...] = ()
        self._lock, self._on_alert = fork_safe_lock(), on_alert
        self._warned: dict[str, float] = {}
        self._untold = deque[Alert]()
        """Alerts that `on_alert` has not had yet."""

    @contextmanager
    def changing(self) -> Iterator[EventPipeline]:
        """The pipeline under the lock. Callbacks run afterwards, so that they hold up no one.

        After an exception, as from Ctrl-C, they wait for the next call.
        """
        alerts: deque[Alert] = deque()
        notices: dict[str, str] = {}
        try:
            with self._lock:
                pipeline = self.pipeline
                with signals_deferred():
                    self._count_queued()
                    if pipeline.by_arrival:
                        pipeline.tick(wall.time_ns() // 1000)
                    strays = pipeline.clock.strays
                    yield pipeline
                    pipeline.tidy()
                    self.queue.follow(self.pipeline, self.settings.time_format)
                    if pipeline.clock.strays > strays:
                        pipeline.counts.notices["stray"] = _stray_notice(pipeline.clock.last_stray)
                    self._dispatch(pipeline.changes)
                alerts, self._untold = self._untold, alerts
                counts = self.pipeline.counts
                notices, counts.notices = counts.notices, notices
            while alerts:
                self._tell(alerts.popleft())
            for kind in list(notices):
                self.warn(kind, notices.pop(kind))
        finally:
            if alerts or notices:
                with self._lock:
                    self._untold.extendleft(reversed(alerts))
                    self.pipeline.counts.notices.update(notices)

    def _count_queued(self) -> None:
        """Before the clock moves, since they all lie in the open step."""
        if not self.queue.rows:
            return
        pipeline, (columns, own_times) = self.pipeline, self.queue.drained()
        batch, times = self.whole_rows(columns), None
        if pipeline.by_arrival:
            times = np.full(batch.size, pipeline.clock.now)
        elif not pipeline.spec.in_rows:
            times = read_times(own_times, batch.size, self.settings.time_format, pipeline.clock.now)
        add_whole_rows(pipeline, batch, times, pipeline.counts.total)
        self.heard = max(self.heard, self.queue.heard)

    def add_row(self, row: GivenColumns, time: object) -> None:
        """The long way, after which others like it can wait in the queue."""
        counting = self.settings.counting
        with naming_no_row():
            self.update(as_batch(row, counting.has_label_sets, counting.settings.class_axis), time)
        if row.weights is None and not counting.has_label_sets:
            with self._lock:
                self.queue.learn(row, time, self.pipeline)
                self.queue.follow(self.pipeline, self.settings.time_format)

    def update(self, given: GivenColumns, time: object) -> None:
        if (batch := self.whole_rows(given)).size:
            self.add_rows(batch, self.times_of(time, batch.size))

    def times_of(self, time: object, rows: int) -> Ints | None:
        if time is None or self.settings.spec.in_rows:
            return None
        return read_times(time, rows, self.settings.time_format, self.pipeline.recent_time)

    def _dispatch(self, alerts: list[Alert]) -> None:
        if self.outbox:
            for alert in alerts:
                self.outbox.add(alert)
            self.outbox.release(self.is_behind and not self._is_at_present)
        if self._on_alert:
            self._untold += alerts
        alerts.clear()

    @property
    def _is_at_present(self) -> bool:
        """A busy stream always has more events waiting, though none of them is old."""
        now = None if self.pipeline.by_arrival else self.pipeline.clock.now
        return now is not None and wall.time_ns() // 1000 - now < self.settings.spec.step

    def _tell(self, alert: Alert) -> None:
        assert self._on_alert
        try:
            self._on_alert(alert)
        except Exception as error:  # The rows are counted, so raising would invite a second try.
            self.notify(f"on_alert raised {error!r} for this alert: {alert}")

    def warn(self, kind: str, message: str) -> None:
        if wall.monotonic() - self._warned.get(kind, -np.inf) > _WARN_EVERY_SECONDS:
            self._warned[kind] = wall.monotonic()
            self.notify(message)

    @contextmanager
    def reading(self) -> Iterator[EventPipeline]:
        with self.changing() as pipeline:
            yield self.settled()
            self._remark("unmatched", pipeline.late_labels.are_mostly_unmatched, unmatched_notice)

    def check_estimate(self, check: Check) -> None:
        """Warn when labels first refute the estimate. Hold the lock."""
        if check.is_passed is not None:
            self._remark("refuted", not check.is_passed, lambda: refuted_notice(check))

    def _remark(self, kind: str, is_so: bool, message: Callable[[], str]) -> None:
        """Once each time that it comes to be so."""
        if not is_so:
            self._remarked.discard(kind)
        elif kind not in self._remarked:
            self._remarked.add(kind)
            self.pipeline.counts.notices[kind] = message()

    def merge(self, others: Sequence[State], source: str) -> None:
        """Take in the states of other monitors: all of them or, on a FourfoldError, none."""
        theirs = [MonitorSettings.saved_in(state, source) for state in others]
        for settings in theirs:
            require_mergeable(self.settings, settings)
        names = sorted({x.policy.name for x in (self.settings, *theirs) if x.policy.name})
        with self.changing() as before:
            streams = [before.to_state(), *(state["stream"] for state in others)]
            after = merged_pipeline(self.settings, streams)
            if len(names) > 1:
                after.counts.notices["names"] = (
                    f"The merged monitors are named {listed(names)}. Check that they watch the "
                    "same model."
                )
            # Its rules went through the past again, and only where they now stand is news.
            was, now = ({case_of(x): x for x in each.firing()} for each in (before, after))
            turns = {case_of(alert): alert for alert in after.changes}
            for case, alert in was.items():
                if case not in now:
                    before.changes.append(turns.get(case) or replace(alert, state="resolved"))
            before.changes += [alert for case, alert in now.items() if case not in was]
            after.changes, self.pipeline = [], after

    def settled(self) -> EventPipeline:
        """The pipeline or, while its first events are unconfirmed, a copy that believes them."""
        if self.pipeline.counts.head is not None or not self.pipeline.clock.held:
            return self.pipeline
        copy = EventPipeline(self.settings, self.pipeline.to_state())
        copy.settle_clock()
        return copy

    def whole_rows(self, given: GivenColumns) -> "WholeRows":
        # These load Numba, which reading a saved monitor does without.
        from fourfold.live.windows.batches import WholeRows

        if not self.settings.counting.has_label_sets:
            return WholeRows(self.pipeline.counts.total, given)
        from fourfold.live.windows.label_sets import LabelSetRows

        return LabelSetRows(self.pipeline.counts.total, given)

    def add_rows(self, batch: "WholeRows", times: Ints | None) -> None:
        with self.changing() as pipeline:
            if shape := pipeline.late_labels.codebook.shape:
                require_same_shape(shape.by, True, batch.by, True)
            checker = self.settled().counts.total
            if times is None and pipeline.counts.head is None and not pipeline.spec.in_rows:
                # The wall clock is about to start, which a batch that is refused must not cause.
                batch.check_whole(checker)
            add_whole_rows(pipeline, batch, self.stamped(times, batch.size), checker)

    def add_events(self, events: CodedEvents, times: Ints | None) -> int:
        """Returns how many of them found no room to wait."""
        if (events.kinds & PREDICTION).any():
            times = self.stamped(times, len(events))
        if times is not None:
            events.times[:] = times
        refused = self.pipeline.counts.skipped["pending_limit"]
        self.pipeline.add_events(events)
        return self.pipeline.counts.skipped["pending_limit"] - refused

    def stamped(self, times: Ints | None, rows: int) -> Ints | None:
        """The times of some predictions, which are those of their arrival if they have none."""
        pipeline, self.heard = self.pipeline, wall.monotonic()
        if pipeline.spec.in_rows:
            return None
        if pipeline.has_begun and pipeline.by_arrival != (times is None):
            earlier = "had no time" if pipeline.by_arrival else "each had a time"
            raise FourfoldError(
                f"Earlier rows {earlier}. Pass {option('time')} for every row, or for none."
            )
        pipeline.by_arrival = times is None
        return np.full(rows, pipeline.tick(wall.time_ns() // 1000)) if times is None else times

    def finish(self, may_wait: Callable[[], bool] = lambda: True) -> None:
        with self.changing() as pipeline:
            pipeline.finish()
            self.is_behind = False
        if self.webhook:
            self.webhook.flush(may_wait=may_wait)

    def to_state(self) -> State:
        with self._lock:
            with signals_deferred():
                self._count_queued()
                self.queue.follow(self.pipeline, self.settings.time_format)
                self.pipeline.counts.count_all_deferred()
            state = {"options": self.settings.to_state(), "stream": self.pipeline.to_state()}
            held = self.outbox.to_state() if self.outbox else []
            is_new = self.settings.needs_format_2 or self.pipeline.counts.total.shed or held
            return state | ({"unsent": held} if held else {}) | ({"format": 2} if is_new else {})

    def resume(self, state: State, source: str) -> None:
        self.settings.require_same_counting(MonitorSettings.saved_in(state, source))
        with refusing_damage(source):
            pipeline = EventPipeline(self.settings, state["stream"])
        with self._lock, refusing_damage(source):
            if self.outbox:
                self.outbox.resume(state.get("unsent", ()), pipeline.firing())
            self.pipeline, self.queue = pipeline, RowQueue()


def _stray_notice(time: int | None) -> str:
    when = moment(as_datetime(time or 0))
    return f"An event dated {when} was skipped, since it lies far ahead of those that followed it."


def unmatched_notice() -> str:
    return (
        "Many labels find no prediction, so the metrics cover only part of the stream. Another "
        "worker may hold those predictions: send all events to one monitor, or merge the monitors. "
        f"Or else the ids differ, or {option_name('label_wait')} is too short."
    )


def refuted_notice(check: Check) -> str:
    right, expected = (percent(rows / check.rows) for rows in (check.right, check.expected))
    return (
        f"The estimate is no longer trustworthy: of the newest {check.rows:,} labelled rows it "
        f"expected {expected} to be right, and {right} were. Most likely the scores have "
        "changed their meaning. If this lasts, use a newer baseline."
    )
