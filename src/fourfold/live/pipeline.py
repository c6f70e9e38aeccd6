"""Where events go: through the clock and the join, into the counts, and on to the alerts."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np

from fourfold.errors import FourfoldError
from fourfold.inputs.columns import GivenColumns
from fourfold.io.times import NO_TIME
from fourfold.kinds.confusion.accumulator import ConfusionAccumulator
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.limits import ID_HINT, check_limit
from fourfold.live.alerting.alert import Alert
from fourfold.live.alerting.evaluator import RuleEvaluator
from fourfold.live.late_labels.events import PREDICTION, CodedEvents
from fourfold.live.late_labels.join import by_pane
from fourfold.live.late_labels.matching import LateLabels
from fourfold.live.predictions import HeldRow, PredictionCounts
from fourfold.live.settings import Counting, MonitorSettings
from fourfold.live.window_view import WindowView
from fourfold.live.windows.clock import EventRun, ReleasedEvent, StreamClock, follow_rows
from fourfold.live.windows.groups import TotalAccumulator, are_too_many, too_many_groups
from fourfold.live.windows.panes import WindowedCounts
from fourfold.live.windows.views import as_snapshot, numbers_joined
from fourfold.storage.container import State
from fourfold.tally.cells import Ints
from fourfold.tally.header import total_skipped
from fourfold.tally.protocol import amended

if TYPE_CHECKING:
    from fourfold.kinds.confusion.staging.staged import StagedSlices
    from fourfold.live.windows.batches import Selection, WholeRows

_Held: TypeAlias = CodedEvents | HeldRow
_Move: TypeAlias = EventRun | ReleasedEvent[_Held]
_Piece: TypeAlias = tuple[int, "StagedSlices", "Selection", int]
"""A pane, some of a batch's rows in it, which they are, and their number."""
# From here on, the rows of a pane cost more than the pane does.
_LONGEST_SHORT_STEP = 30_000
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
        self._policy, self._kept = settings.policy, settings.kept_steps
        self._known_from = -math.inf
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

    def add_rows(
        self, batch: "WholeRows", times: Ints | None, checker: ConfusionAccumulator
    ) -> None:
        """All or nothing: every row is staged, and passed by `checker`, before anything changes."""
        if times is None and self._add_many_panes(batch):
            return
        clock, counts, held = self.clock, self.counts, list[int]()

        def hold(row: int) -> HeldRow:
            held.append(row)
            tally = counts.tally_of(batch.stage(slice(row, row + 1)))
            return self.predictions.held(tally, lambda: batch.columns(slice(row, row + 1)))

        try:
            moves: Iterable[_Move]
            if times is None:
                if first := self._forgotten(batch.size):
                    batch.stage_for_total(0, first)
                rows = range(first, batch.size)
                moves = follow_rows(self.rows_seen + first, self.spec.step, rows, rows)
            else:
                clock = copy(clock)
                clock.held = list(clock.held)
                moves = clock.follow(times, hold)
            plan = [(move, list(self._pieces(batch, move, times))) for move in moves]
            if batch.by and batch.size > 1:
                self._require_room_for_rows([piece for _, pieces in plan for piece in pieces])
            # One commit to the total is quicker, but rules and held rows need it step by step.
            by_step = bool(self.evaluators or self.clock.held or held)
            (checker.check if by_step else counts.total.commit_promised)(batch.all_staged())
        except FourfoldError as fault:
            batch.place_fault(fault, checker)
            raise
        self.clock = clock
        self.rows_seen += batch.size * self.spec.in_rows
        for move, pieces in plan:
            self._move_to(move.head)
            for pane, staged, chosen, events in pieces:
                counts.commit(pane, staged, to_total=by_step)
                counts.note_arrivals(pane, events)
                if self.predictions:
                    self._count_predictions(pane, batch.columns(chosen), staged)
            self._end(move)

    def _add_many_panes(self, batch: "WholeRows") -> bool:
        """Count plain rows at once, with their panes as groups. False where that will not do."""
        counts, step, seen = self.counts, self.spec.step, self.rows_seen
        is_watched = self.evaluators or self.predictions or len(self.late_labels.join)
        if (
            is_watched
            or batch.size < 4 * step
            or step > _LONGEST_SHORT_STEP
            or self._forgotten(batch.size)
        ):
            return False
        first, last = seen // step, (seen + batch.size - 1) // step
        edges = np.clip(np.arange(first, last + 2) * step, seen, seen + batch.size)
        sizes: Ints = edges[1:] - edges[:-1]
        if (tally := batch.tally_by_pane(sizes)) is None:
            return False
        counts.add_panes(first, tally, sizes.tolist())
        self.rows_seen += batch.size
        self._move_to(last)
        return True

    def _count_predictions(self, pane: int, columns: GivenColumns, staged: "StagedSlices") -> None:
        self.predictions.add(pane, columns, lambda: staged)
        self.counts.pane(pane).check += self.predictions.check(columns)

    def _require_room_for_rows(self, pieces: list[_Piece]) -> None:
        first = max((pane for pane, *_ in pieces), default=0) - self.spec.panes + 1
        keys = [x.keys for pane, staged, *_ in pieces if pane >= first for x in staged.slices]
        if are_too_many(keys, self.counts.total.limits):
            self._require_room(len(set(chain(*keys))))

    def require_room_for(self, predictions: CodedEvents, times: Ints | None) -> None:
        codes = predictions.codes[:, 1]
        if len(codes) > self.counts.total.limits.groups and self.late_labels.codebook.groups.values:
            places = self.rows_seen + np.arange(len(codes)) if self.spec.in_rows else times
            if places is not None:
                panes = places // self.spec.step
                codes = codes[panes > panes.max() - self.spec.panes]
            self._require_room(len(np.unique(codes)))

    def _require_room(self, groups: int) -> None:
        """A call that would crowd the window by itself is refused, as its caller can mend it."""
        check_limit(self.counts.total.limits, "groups", groups, "groups in one window", ID_HINT)

    def _forgotten(self, size: int) -> int:
        """How many rows of a batch only the total would still hold at its end."""
        kept = 2 * self.spec.panes + self.spec.steps(self.spec.wait) + self._kept
        return 0 if self.evaluators else max(size - kept * self.spec.step, 0)

    def _pieces(self, batch: "WholeRows", move: _Move, times: Ints | None) -> Iterator[_Piece]:
        if isinstance(move, ReleasedEvent) or move.head is None:
            return
        rows = slice(move.start, move.stop)
        if move.in_head or times is None:
            yield move.head, batch.stage(rows), rows, move.stop - move.start
            return
        for pane, chosen in by_pane(times[rows] // self.spec.step):
            among = np.arange(move.start, move.stop)[chosen]
            yield pane, batch.stage(among), among, len(among)

    def add_events(self, events: CodedEvents) -> None:
        predictions = events.kinds & PREDICTION > 0
        moves: Iterable[_Move]
        if self.spec.in_rows:
            places = np.flatnonzero(predictions)
            events.times[:] = NO_TIME
            moves = follow_rows(self.rows_seen, self.spec.step, range(len(events)), places)
            self.rows_seen += len(places)
        else:
            times = np.where(predictions, events.times, NO_TIME)
            moves = self.clock.follow(times, lambda row: events[np.array([row])])
        for move in moves:
            self._move_to(move.head)
            if isinstance(move, EventRun):
                self.late_labels.add(events[move.start : move.stop])
            self._end(move)

    def _end(self, move: _Move) -> None:
        """Judge the pane that a run has filled, or count the event that the clock has let go."""
        if isinstance(move, EventRun):
            if move.fills and move.head is not None:
                self._judge(move.head + 1)
        else:
            self._count_held(move.time, move.event)

    def _count_held(self, time: int, event: _Held) -> None:
        if isinstance(event, CodedEvents):
            self.late_labels.add(event)
        else:
            self.counts.absorb_row(time // self.spec.step, event.tally)
            self.predictions.add_held(time // self.spec.step, event)

    def _move_to(self, head: int | None) -> None:
        counts = self.counts
        if head is None or head == counts.head:
            return
        if counts.head is not None and head < counts.head:
            self.late_labels.join.clear_out()
            self._known_from = -math.inf
            for evaluator in self.evaluators:
                evaluator.go_back(head)
            counts.notices["back"] = (
                "The clock went back, since the events after a gap kept to the time before it. The "
                "window may lack earlier rows for a while. The total has them all."
            )
        awaited, counts.head = self.late_labels.oldest, head
        self.late_labels.expire_from(awaited)
        self._judge(head)
        self._retire(head)

    def _retire(self, head: int) -> None:
        # The newest window whose wait is over ends where the oldest awaited pane begins.
        closed = self.late_labels.oldest - self.spec.panes
        for counts in (self.counts, *self.predictions):
            counts.retire(closed, min(closed, head - self._kept - self.spec.panes + 2))

    @property
    def first_whole_step(self) -> float:
        """The first step whose window has lost no pane."""
        return max(self.counts.floor, self._known_from) + self.spec.panes - 1

    def _judge(self, closed: int) -> None:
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
        self._move_to(self.clock.head)
        return self.clock.now

    def settle_clock(self) -> None:
        for move in self.clock.settle():
            self._move_to(move.head)
            self._end(move)

    def finish(self) -> None:
        """Decide on held events, and judge the open step as it stands."""
        self.settle_clock()
        if self.counts.head is not None:
            self._judge(self.counts.head + 1)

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

    def absorb(self, other: "EventPipeline") -> None:
        """The counts of another stream with the same settings, but not its join or its clock."""
        for ours, theirs in zip(
            (self.counts, *self.predictions), (other.counts, *other.predictions), strict=True
        ):
            ours.absorb(theirs)
        self.predictions.classes_from = max(
            self.predictions.classes_from, other.predictions.classes_from
        )
        self._known_from = max(self._known_from, other.first_whole_step - self.spec.panes + 1)
        self.by_arrival |= other.by_arrival

    def take_up_clocks(self, parts: Sequence["EventPipeline"]) -> None:
        """Go to the latest of their times, decide on what they held, and judge the rules anew."""
        clock, evaluators = self.clock, self.evaluators
        self.evaluators, clock.strays = [], sum(part.clock.strays for part in parts)
        if begun := [part.clock for part in parts if part.clock.now is not None]:
            latest = max(begun, key=lambda each: each.now or 0)
            clock.now, clock.advances = latest.now, latest.advances
            self._move_to(clock.head)
        for time, event in sorted(
            (x for part in parts for x in part.clock.held), key=itemgetter(0)
        ):
            for move in clock.follow(np.array([time]), lambda _: event):  # noqa: B023
                self._move_to(move.head)
                if isinstance(move, EventRun) and move.stop > move.start:
                    self._count_held(time, event)
                self._end(move)
        self.evaluators, counts = evaluators, self.counts
        if counts.head is not None:
            coarse = [x + self.spec.panes for x in counts.between() if counts.pane(x).coarse]
            for evaluator in evaluators:
                evaluator.start_at(max([self.first_whole_step, *coarse]))
            self._judge(counts.head)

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
        is_long = self._kept > self._history
        return (
            counts.to_state()
            | self.predictions.to_state()
            | {
                **({"known_from": self._known_from} if is_long else {}),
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
            self._known_from = state.get("known_from", usual)
            self._retire(counts.head)


def _new_total(counting: Counting) -> TotalAccumulator:
    if not counting.has_label_sets:
        return TotalAccumulator(*counting)
    from fourfold.live.windows.label_sets import LabelSetAccumulator

    return cast("TotalAccumulator", LabelSetAccumulator(*counting))
