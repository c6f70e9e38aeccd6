"""Where events go: through the clock and the join, into the counts, and on to the alerts."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import TypeAlias, cast

import numpy as np

from fourfold.io.times import NO_TIME
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.live.alerting.alert import Alert
from fourfold.live.alerting.evaluator import RuleEvaluator
from fourfold.live.late_labels.events import PREDICTION, CodedEvents
from fourfold.live.late_labels.matching import LateLabels
from fourfold.live.predictions import HeldRow, PredictionCounts
from fourfold.live.settings import Counting, MonitorSettings
from fourfold.live.window_view import WindowView
from fourfold.live.windows.clock import EventRun, ReleasedEvent, StreamClock, follow_rows
from fourfold.live.windows.groups import TotalAccumulator, too_many_groups
from fourfold.live.windows.panes import WindowedCounts
from fourfold.live.windows.views import as_snapshot, numbers_joined
from fourfold.storage.container import State
from fourfold.tally.header import total_skipped
from fourfold.tally.protocol import amended

_Held: TypeAlias = CodedEvents | HeldRow
ClockMove: TypeAlias = EventRun | ReleasedEvent[_Held]
_SAVED_OF_THE_CLOCK = ("now", "votes", "strays", "last_stray", "left", "doubt")


class EventPipeline:
    """Whatever depends on more than one event happens when a step ends, never when a batch does.

    That is why any chunking of one order of arrival gives one result. It takes no lock.
    """

    def __init__(self, settings: MonitorSettings, state: State | None = None) -> None:
        self.spec, self._history = settings.spec, settings.history
        self.clock = StreamClock[_Held](self.spec.step, settings.reach)
        self.counts = WindowedCounts(_new_total(settings.counting), self.spec)
        self.predictions = PredictionCounts(settings, self.counts)
        self.late_labels = LateLabels(self.counts, self.predictions)
        self._policy, self.kept_steps = settings.policy, settings.kept_steps
        self.known_from = -math.inf
        """A monitor that kept fewer steps has dropped the panes before this."""
        self.evaluators = [RuleEvaluator(x, self.counts, settings.policy) for x in settings.rules]
        self.by_arrival = False
        """Whether events take the time at which they come. The first of them decides."""
        self.changes: list[Alert] = []
        self.rows_seen = 0
        if state is not None:
            self._restore(state)
        self._told_of_shedding = bool(self.counts.total.shed)

    @property
    def has_begun(self) -> bool:
        return self.counts.head is not None or bool(self.clock.held)

    @property
    def recent_time(self) -> int | None:
        """Of the events so far, whether the clock has believed one yet or not."""
        return (
            self.clock.held[0][0] if self.clock.now is None and self.clock.held else self.clock.now
        )

    def add_events(self, events: CodedEvents) -> None:
        predictions = events.kinds & PREDICTION > 0
        moves: Iterable[ClockMove]
        if self.spec.in_rows:
            places = np.flatnonzero(predictions)
            events.times[:] = NO_TIME
            moves = follow_rows(self.rows_seen, self.spec.step, range(len(events)), places)
            self.rows_seen += len(places)
        else:
            times = np.where(predictions, events.times, NO_TIME)
            moves = self.clock.follow(times, lambda row: events[np.array([row])])
        for move in moves:
            self.move_to(move.head)
            if isinstance(move, EventRun):
                self.late_labels.add(events[move.start : move.stop])
            self.end_move(move)

    def end_move(self, move: ClockMove) -> None:
        """Judge the pane that a run has filled, or count the event that the clock has let go."""
        if isinstance(move, EventRun):
            if move.fills and move.head is not None:
                self.judge(move.head + 1)
        else:
            self.count_held(move.time, move.event)

    def count_held(self, time: int, event: _Held) -> None:
        if isinstance(event, CodedEvents):
            self.late_labels.add(event)
        else:
            self.counts.absorb_row(time // self.spec.step, event.tally)
            self.predictions.add_held(time // self.spec.step, event)

    def move_to(self, head: int | None) -> None:
        counts = self.counts
        if head is None or head == counts.head:
            return
        if counts.head is not None and head < counts.head:
            self.late_labels.join.clear_out()
            self.known_from = -math.inf
            for evaluator in self.evaluators:
                evaluator.go_back(head)
            counts.notices["back"] = (
                "The clock went back, since the events after a gap kept to the time before it. The "
                "window may lack earlier rows for a while. The total has them all."
            )
        awaited, counts.head = self.late_labels.oldest, head
        self.late_labels.expire_from(awaited)
        self.judge(head)
        self._retire(head)

    def _retire(self, head: int) -> None:
        # The newest window whose wait is over ends where the oldest awaited pane begins.
        closed = self.late_labels.oldest - self.spec.panes
        for counts in (self.counts, *self.predictions):
            counts.retire(closed, min(closed, head - self.kept_steps - self.spec.panes + 2))

    @property
    def first_whole_step(self) -> float:
        """The first step whose window has lost no pane."""
        return max(self.counts.floor, self.known_from) + self.spec.panes - 1

    def judge(self, closed: int) -> None:
        if not self.evaluators:
            return
        window_of = cache(self.window)
        for evaluator in self.evaluators:
            self.changes += evaluator.judge(closed, window_of)

    def tidy(self) -> None:
        """Between batches, when no coded event is on its way in."""
        total = self.counts.total
        if self.late_labels.has_stale_groups:
            held = [event for _, event in self.clock.held if isinstance(event, CodedEvents)]
            self.late_labels.forget_groups(held)
        if total.shed and not self._told_of_shedding:
            self._told_of_shedding = True
            self.counts.notices["shed"] = (
                f"{too_many_groups('total', total.limits)} Windows and their alerts keep their own."
            )

    def tick(self, now: int) -> int:
        """Move a clock that goes by arrival, and give its time, which never runs back."""
        self.clock.now = max(now, self.clock.now or now)
        self.move_to(self.clock.head)
        return self.clock.now

    def settle_clock(self) -> None:
        for move in self.clock.settle():
            self.move_to(move.head)
            self.end_move(move)

    def finish(self) -> None:
        """Decide on held events, and judge the open step as it stands."""
        self.settle_clock()
        if self.counts.head is not None:
            self.judge(self.counts.head + 1)

    def window(self, start: int | None = None, stop: int | None = None) -> WindowView:
        """Some panes: by default, the newest window."""
        stop = (self.counts.head or 0) + 1 if stop is None else stop
        start = stop - self.spec.panes if start is None else start
        return WindowView(self.counts, self.late_labels, self.predictions, start, stop)

    def labelled_window(self) -> WindowView | None:
        """The newest that has labels and awaits no more, or has as many as `min_coverage` asks."""
        counts, size, enough = self.counts, self.spec.panes, self._policy.min_coverage
        if counts.head is None:
            return None
        # The window's own panes first, since with prompt labels it is the answer.
        if (window := self.window()).coverage > 0 and not window.pending:
            return window
        steps = counts.between(stop=counts.head + 1)
        table = [(x.events, x.unlabelled.total(), x.pending) for x in map(counts.pane, steps)]
        sums = np.cumsum([(0, 0, 0), *table], axis=0)
        events, unlabelled, pending = (
            sums[1:] - sums[np.searchsorted(steps, np.array(steps) - size + 1)]
        ).T
        is_in = pending == 0
        if enough is not None:
            is_in |= events - unlabelled >= enough * events
        is_in &= (events > unlabelled) & (np.array(steps) >= self.first_whole_step)
        if not is_in.any():
            return None
        step = steps[np.flatnonzero(is_in)[-1]]
        return self.window(stop=step + 1)

    def firing(self) -> list[Alert]:
        return [alert for evaluator in self.evaluators for alert in evaluator.firing()]

    def skipped(self) -> Counter[str]:
        """A held event counts as a stray until it is believed."""
        return self.counts.skipped + Counter(stray_time=self.clock.strays + len(self.clock.held))

    def total(self) -> Snapshot:
        tally = self.counts.total.freeze()
        skipped = total_skipped(self.skipped(), tally.header.skipped)
        return as_snapshot(numbers_joined(amended(tally, skipped=skipped)))

    def to_state(self) -> State:
        clock, counts, late = self.clock, self.counts, self.late_labels
        held = [
            {"time": time}
            | ({"event": x.to_state()} if isinstance(x, CodedEvents) else x.to_state())
            for time, x in clock.held
        ]
        is_long = self.kept_steps > self._history
        return (
            counts.to_state()
            | self.predictions.to_state()
            | {
                **({"known_from": self.known_from} if is_long else {}),
                "book": late.codebook.to_state(),
                "join": late.join.to_state(),
                "clock": {key: getattr(clock, key) for key in _SAVED_OF_THE_CLOCK} | {"held": held},
                "advances": list(clock.advances),
                "alerts": [[each.rule.text, each.to_state()] for each in self.evaluators],
                "skipped": dict(+counts.skipped),
                "head": counts.head,
                "by_arrival": self.by_arrival,
                "rows": self.rows_seen,
                "pending": late.pending,
                "late": counts.late,
                **({"gaps": counts.gaps} if counts.gaps else {}),
            }
        )

    def _restore(self, state: State) -> None:
        clock, counts, late = self.clock, self.counts, self.late_labels
        counts.restore(state)
        self.predictions.restore(state)
        late.codebook.restore(state["book"])
        late.join.restore(state["join"])
        counts.head, counts.late, late.pending = state["head"], state["late"], state["pending"]
        self.by_arrival, self.rows_seen = state["by_arrival"], state["rows"]
        counts.gaps = state.get("gaps", 0)
        counts.skipped, clock.advances = Counter(state["skipped"]), tuple(state["advances"])
        for key in _SAVED_OF_THE_CLOCK:
            setattr(clock, key, state["clock"][key])
        for held in state["clock"]["held"]:
            if "row" in held:
                clock.held.append(
                    (held["time"], HeldRow.from_state(held, type(counts.total.freeze())))
                )
            else:
                clock.held.append((held["time"], CodedEvents.from_state(held["event"])))
        for evaluator in self.evaluators:
            evaluator.restore(dict(state["alerts"]).get(evaluator.rule.text))
        if counts.head is not None:
            usual = min(late.oldest + 1, counts.head - self._history + 2) - self.spec.panes
            self.known_from = state.get("known_from", usual)
            self._retire(counts.head)


def _new_total(counting: Counting) -> TotalAccumulator:
    if not counting.has_label_sets:
        return TotalAccumulator(*counting)
    from fourfold.live.windows.label_sets import LabelSetAccumulator

    return cast("TotalAccumulator", LabelSetAccumulator(*counting))
