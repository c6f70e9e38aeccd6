"""Sources read into a monitor, with their positions saved beside its counts."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fourfold.errors import FourfoldError, shown
from fourfold.live.feeding.feed import Feed, Fields
from fourfold.live.feeding.label_set_feed import LabelSetFeed
from fourfold.live.locked_state import LockedMonitorState
from fourfold.live.settings import changed_settings
from fourfold.live.sources.base import EventSource, Loss, Position, Records
from fourfold.live.state_file import StateFile
from fourfold.storage.container import State, refusing_damage

_IDLE_SECONDS = 0.05
_MOST_LABELS_AHEAD = 1_000_000
_PORTION_SECONDS = 0.25
_FIRST_PORTION, _LEAST_PORTION = 1000, 50
_LAST_READS = 3
_RETELL_SECONDS = 60.0


class WatchedSource:
    """Records are counted in portions, so that no rule or window makes a signal wait long."""

    def __init__(self, source: EventSource, fields: Fields, locked: LockedMonitorState) -> None:
        feed = LabelSetFeed if locked.settings.counting.has_label_sets else Feed
        self.source, self.feed = source, feed(locked, fields)
        self._fields, self._locked = fields, locked
        self.position: Position | None = source.position()
        """None while the counts are in the middle of a portion."""
        self.changes = 0
        self._uncounted: Records | None = None
        self._portion = _FIRST_PORTION
        self._told: str | None = None
        self._retell_at = 0.0

    @property
    def has_ended(self) -> bool:
        return self.source.closed and not self._uncounted

    @property
    def has_uncounted(self) -> bool:
        return bool(self._uncounted)

    def read(self, saving: threading.Lock) -> bool:
        """Whether there may be more just now."""
        records = self._uncounted or self.source.read()
        # Until the loop's step is over, when it is known whether more is waiting.
        self._locked.is_behind = True
        with saving:
            before, self.position = self.position, None
            if records:
                self._count(records)
            self.position = self.source.position()
            self.changes += bool(records) or self.position != before
        self._tell_trouble()
        return bool(records) or (self.source.connected and not self.source.caught_up)

    def _count(self, records: Records) -> None:
        began = time.perf_counter()
        portion, self._uncounted = records.split(self._portion)
        self.feed.take(portion, more=bool(self._uncounted))
        pace = portion.size / (time.perf_counter() - began)
        self._portion = max(int(pace * _PORTION_SECONDS), _LEAST_PORTION)

    def _tell_trouble(self) -> None:
        trouble, now = self.source.trouble, time.monotonic()
        if trouble != self._told and not (trouble and self._told and now < self._retell_at):
            self._locked.notify(trouble or f"{self.source.name} can be read again.")
            self._told, self._retell_at = trouble, now + _RETELL_SECONDS

    def settings(self) -> State:
        fields = self._fields.to_state()
        return {"the source": self.source.identity} | {f"--{name}": x for name, x in fields.items()}

    def to_state(self, is_last: bool) -> State:
        state: State = {"settings": self.settings(), "position": self.position}
        if self._uncounted:
            state["uncounted"] = self._uncounted.to_state()
        if not (self.source.replays or (is_last and self.source.caught_up)):
            state["unfinished"] = True
        return state

    def resume(self, state: State, saved_at: int) -> None:
        name = self.source.name
        self.source.seek(state["position"], saved_at)
        self.position = self.source.position()
        if "uncounted" in state:
            self._uncounted = Records.from_state(state["uncounted"], f"{name}, before the restart")
        if state.get("unfinished"):
            cause = f"The last run ended while it was reading {name}, which cannot be read again."
            self.feed.take(Records(losses=[Loss(cause)]))


class WatchLoop:
    """Everything happens on the thread of `run`, but that another may call `saved`."""

    def __init__(
        self,
        locked: LockedMonitorState,
        streams: list[WatchedSource],
        state: StateFile | None,
        save_seconds: float,
    ) -> None:
        """`streams` are the predictions, and then any labels that come apart from them."""
        self.locked, self.streams = locked, streams
        self._state, self._save_seconds = state, save_seconds
        self.stopping = False
        self.saved_at: float | None = None
        self._save_due, self._saved_changes = 0.0, -1
        self._saving = threading.Lock()
        self._earlier_lead = 0
        self.locked.is_behind = True
        if state is not None:
            if (saved := state.read()) is not None:
                self._resume(saved, state.name, state.written_at())
            self._save()
        self.locked.pipeline.late_labels.dates_labels = len(streams) == 1

    def _resume(self, saved: State, name: str, saved_at: int) -> None:
        with refusing_damage(name):
            earlier = saved.get("streams", [])
            pairs = [(dict(each["settings"]), each) for each in earlier]
        if len(pairs) != len(self.streams):
            change = f"it read {len(pairs)} sources, and there are now {len(self.streams)}"
            raise changed_settings(name, change)
        for stream, (settings, _) in zip(self.streams, pairs, strict=True):
            for key, value in (dict.fromkeys(settings) | stream.settings()).items():
                if (was := settings.get(key)) != value:
                    raise changed_settings(
                        name, f"{key} was {shown(was)} and is now {shown(value)}"
                    )
        self.locked.resume(saved, name)
        with refusing_damage(name):
            self._earlier_lead = saved["lead"]
            for stream, (_, each) in zip(self.streams, pairs, strict=True):
                stream.resume(each, saved_at)

    @property
    def events(self) -> int:
        """How many have been read by this process."""
        return sum(stream.feed.events for stream in self.streams)

    @property
    def _lead(self) -> int:
        """How many more events have been read from the labels than from the predictions."""
        return self._earlier_lead + self.streams[-1].feed.events - self.streams[0].feed.events

    def run(self, between_batches: Callable[[], None]) -> None:
        """Read until the sources end, or until `stopping` is set."""
        ended = False
        while not (self.stopping or ended):
            busy = self.step()
            ended = not busy and all(stream.has_ended for stream in self.streams)
            between_batches()
            if not (busy or ended):
                time.sleep(_IDLE_SECONDS)
        for stream in self.streams:
            # What is left in a pipe would be lost.
            for _ in range(0 if stream.source.replays else _LAST_READS):
                stream.read(self._saving)
        if not ended and self._state is None:
            # With a state, the next run takes them up.
            self._release_alerts()
        with self._saving:
            self._save(is_last=True, has_ended=ended)
            self._state = None
        if ended:
            # After the save, so that a later run takes up a half line and the open step anew.
            for stream in reversed(self.streams):
                for records in stream.source.rest():
                    stream.feed.take(records)
            for stream in self.streams:
                stream.feed.require_some_sense()
            self.locked.finish(may_wait=lambda: not self.stopping)
        elif self.locked.webhook:
            self.locked.webhook.flush(5)
        for stream in self.streams:
            stream.feed.give_warnings(ended=True)

    def step(self) -> bool:
        """One read, and a save if one is due. Returns whether there may be more just now."""
        busy = self.streams[0].read(self._saving) if len(self.streams) == 1 else self._read_both()
        if not busy or all(x.source.caught_up and not x.has_uncounted for x in self.streams):
            self._catch_up()
        self.locked.troubles = tuple(x.source.trouble for x in self.streams if x.source.trouble)
        if time.monotonic() >= self._save_due:
            with self._saving:
                self._save_or_warn()
        return busy

    def _catch_up(self) -> None:
        """Let the alerts that still stand go to the webhook."""
        if self.locked.outbox and self.locked.outbox.is_holding:
            # The last step of a replay may yet resolve them, and `finish` lets them go then.
            if not all(stream.has_ended for stream in self.streams):
                self._release_alerts()
        else:
            self.locked.is_behind = False

    def _release_alerts(self) -> None:
        with self.locked.changing():
            self.locked.is_behind = False
        self._saved_changes = -1

    def _read_both(self) -> bool:
        """Labels go first, since a prediction that ran ahead of its label would expire."""
        (events, labels), pipeline = self.streams, self.locked.pipeline
        counts, join = pipeline.counts, pipeline.late_labels.join
        most = min(counts.total.limits.pending_ids // 2, _MOST_LABELS_AHEAD)
        is_full = join.waiting_labels >= most
        busy = (not is_full or self._lead <= 0 or events.has_ended) and labels.read(self._saving)
        if not busy and labels.source.connected:
            busy = events.read(self._saving)
        if counts.head is not None and (is_full or (not busy and events.source.caught_up)):
            # A label that is merely ahead of the predictions is no orphan, however far ahead.
            with self.locked.changing():
                join.date(counts.head, only_passed=True)
        return busy

    @contextmanager
    def saved(self) -> Iterator[None]:
        """Within this nothing is counted that is not saved, so no restart can show less."""
        with self._saving:
            if all(stream.position is not None for stream in self.streams):
                self._save_or_warn()
            yield

    def _save_or_warn(self) -> None:
        try:
            self._save()
        except FourfoldError as error:
            self.locked.warn("save", str(error))

    def _save(self, is_last: bool = False, has_ended: bool = False) -> None:
        began, changes = time.monotonic(), sum(stream.changes for stream in self.streams)
        if self._state is None:
            return
        try:
            if changes != self._saved_changes or is_last:
                streams = [stream.to_state(is_last) for stream in self.streams]
                state = self.locked.to_state() | {"streams": streams, "lead": self._lead}
                if has_ended:
                    state.pop("unsent", None)  # They are about to be sent.
                if any(map(_needs_format_2, streams)):
                    state.setdefault("format", 2)
                self._state.write(state)
                self._saved_changes = changes
            self.saved_at = time.time()
        finally:
            # However large the state, saving takes a fifth of the time at most.
            now = time.monotonic()
            self._save_due = now + max(self._save_seconds, 4 * (now - began))


def _needs_format_2(stream: State) -> bool:
    settings = stream["settings"]
    has_no_labels = settings["--truth"] is None and settings["--id"] is None
    return "uncounted" in stream or "--where" in settings or has_no_labels
