"""Rules judged step by step, in order, each step once, when its labels are in."""

import math
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, product
from typing import Literal, NamedTuple

import numpy as np

from fourfold.core.reader import AnyReader
from fourfold.core.snapshot import reader_of
from fourfold.errors import FourfoldError, listed, option, option_name, shown
from fourfold.inputs.labels import GroupKey, KeyPart
from fourfold.inputs.spelling import parse_label
from fourfold.live.alerting.alert import Alert
from fourfold.live.alerting.rules import AlertPolicy, AlertRule, trials
from fourfold.live.window_view import WindowView, group_values, window_value
from fourfold.live.windows import views
from fourfold.live.windows.groups import crowded_window
from fourfold.live.windows.panes import WindowedCounts
from fourfold.metrics.names import MetricName
from fourfold.storage.container import State
from fourfold.tally.naming import label_called
from fourfold.uncertainty.sequential import DropDetector

_USUAL_COVERAGE = 0.5
_SAVED_OF_A_CASE = ("since", "fired", "evidence", "lately", "recovery")


class _Reading(NamedTuple):
    """A rule's subject over the window that ends with a step. It is saved in this order."""

    step: int
    value: float
    rows: int
    group: dict[str, KeyPart] | None = None


@dataclass
class _Case:
    """Where one rule stands with one group."""

    since: int | None = None
    """The first of the steps in a row that have spoken against the present state."""
    fired: _Reading | None = None
    evidence: list[float] = field(default_factory=list)
    lately: list[int] = field(default_factory=lambda: [0, 0, 0])
    """The rows, hits and misses since a drop seems to have begun."""
    recovery: float = 0.0

    def to_state(self) -> State:
        return {name: getattr(self, name) for name in _SAVED_OF_A_CASE}

    @classmethod
    def from_state(cls, state: State) -> "_Case":
        fired = state["fired"] and _Reading(*state["fired"])
        return cls(state["since"], fired, state["evidence"], state["lately"], state["recovery"])


class RuleEvaluator:
    """One rule. Steps in which nothing was predicted are passed over."""

    def __init__(self, rule: AlertRule, counts: WindowedCounts, policy: AlertPolicy) -> None:
        self.rule, self._counts, self._policy = rule, counts, policy
        self._next = -math.inf
        self._cases: dict[GroupKey, _Case] = {}
        """Those that are firing or about to, at which every step looks."""
        self._quiet = OrderedDict[GroupKey, _Case]()
        """Those that only gather evidence of a drop, the longest unseen first."""
        self._label_checked = self._told_of_strays = False

    def _check_label(self) -> None:
        name, total, settings = self.rule.subject, self._counts.total, self._counts.total.settings
        self._label_checked = True
        if isinstance(name, str) or settings.labels is not None:
            return
        label = settings.positive if views.needs_positive(name) else name.label
        seen = [x for x in total.labels if x is not None]
        fixed = total.layout.classes if total.layout and not total.layout.single else ()
        known = {parse_label(x) for x in (*seen, *fixed) if x is not None}
        if (
            label is not None
            and parse_label(label_called(label, settings.names, None)) not in known
        ):
            self._counts.notices[f"label of {self.rule.text}"] = (
                f"The alert {self.rule.text!r} is for the label {shown(label)}, which no row has "
                f"had so far. The labels are {listed(sorted(seen))}. If it is spelt rightly and is "
                f"only rare, declare it with {option('labels')}."
            )

    def _tell_of_strays(self) -> None:
        if not self._told_of_strays:
            self._told_of_strays = True
            self._counts.notices[f"strays of {self.rule.text}"] = (
                f"The alert {self.rule.text!r} takes 1 as the positive class, though a few rows "
                f"have other labels than 0 and 1. Name the class with {option('positive')}, or "
                f"refuse such rows with {option('labels')}."
            )

    def judge(self, closed: int, window_of: Callable[[int, int], WindowView]) -> Iterator[Alert]:
        counts = self._counts
        if not self._label_checked and counts.total.rows >= max(self._policy.min_rows, 1):
            self._check_label()
        for step in counts.between(self._next, closed):
            window = window_of(step + 1 - counts.spec.panes, step + 1)
            pane = window_of(step, step + 1)
            if not self._is_ready(window, pane):
                return
            self._next = step + 1
            try:
                self._require_labels(window)
                if self.rule.condition is None:
                    yield from self._weigh(step, pane, window)
                else:
                    yield from self._compare(step, window)
            except FourfoldError as error:
                text = self.rule.text
                counts.notices[text] = f"The alert {text!r} cannot be judged. {error}"

    def _require_labels(self, window: WindowView) -> None:
        given = self._policy.min_coverage
        least = _USUAL_COVERAGE if given is None else given
        if (
            self._needs_labels(window)
            and self.rule.subject != "coverage"
            and window.coverage < least
        ):
            raise FourfoldError(
                "Too few predictions got a label in time. Lengthen "
                f"{option_name('label_wait')}, or lower {option_name('min_coverage')}."
            )

    def _needs_labels(self, window: WindowView) -> bool:
        if self.rule.reads == "predictions":
            return window.predicted is window
        return self.rule.reads == "labels" and self.rule.subject != "drift"

    def _is_ready(self, window: WindowView, pane: WindowView) -> bool:
        """Labels that come early may be unlike the rest, so by default all are waited for."""
        if not self._needs_labels(window):
            return True
        if self.rule.condition is None:
            return not pane.pending
        floor = self._policy.min_coverage
        early = self.rule.subject != "coverage" and floor is not None and window.coverage >= floor
        return early or not window.pending

    def _readings(self, window: WindowView) -> dict[GroupKey, _Reading]:
        subject, step = self.rule.subject, window.stop - 1
        if isinstance(subject, str):
            value = window.drift(self._policy.baseline) if subject == "drift" else window.coverage
            return {(): _Reading(step, value, window.events)}
        reader: AnyReader
        if self.rule.is_estimated:
            if window.estimate is None:
                raise FourfoldError("The window has let go of its scores.")
            reader = reader_of(window.estimate)
        else:
            window = window.predicted if self.rule.reads == "predictions" else window
            reader = window.reader_for(subject)
            if reader is not window.reader:
                self._tell_of_strays()
        if not self.rule.each_group:
            return {(): _Reading(step, window_value(reader, subject), reader.rows)}
        keys, sizes = self._group_keys(window, reader), reader.tally.group_rows().tolist()
        return {
            key: _Reading(step, value, rows, reader.header.named_key(key))
            for key, value, rows in zip(keys, group_values(reader, subject), sizes, strict=False)
        }

    def _group_keys(self, window: WindowView, reader: AnyReader) -> tuple[GroupKey, ...]:
        if window.has_shed:
            raise FourfoldError(crowded_window(self._counts.total.limits))
        if reader.rows and not reader.header.by:
            raise FourfoldError(f"The rows have no groups. Pass {option('by')}.")
        return reader.header.groups

    def _follow_keys(self, keys: Collection[GroupKey]) -> None:
        """One word among a file's keys makes text of them all. The group 7 then goes on as "7"."""
        if not self._counts.total.text_columns:
            return
        for cases in filter(None, (self._cases, self._quiet)):
            for key in [key for key in keys if key not in cases]:
                forms = ((x, parse_label(x)) if isinstance(x, str) else (x,) for x in key)
                for earlier in product(*forms):
                    if earlier in cases and earlier not in keys:
                        cases[key] = cases.pop(earlier)
                        break

    def _compare(self, step: int, window: WindowView) -> Iterator[Alert]:
        rule, readings = self.rule, self._readings(window)
        assert rule.condition is not None
        self._follow_keys(readings)
        is_count = isinstance(rule.subject, MetricName) and rule.subject.metric.is_count
        least = 0 if is_count else self._policy.min_rows
        for key in dict.fromkeys([*readings, *self._cases]):
            case, reading = self._cases.pop(key, None) or _Case(), readings.get(key)
            if reading is None:
                # A group that has left the window is no longer at fault.
                reading = _Reading(step, math.nan, 0, case.fired.group if case.fired else None)
                breached = False
            elif reading.rows < least or math.isnan(reading.value):
                breached = case.fired is not None
            else:
                breached = bool(rule.condition.holds(reading.value))
            if breached == (case.fired is not None):
                case.since = None
            else:
                case.since = step if case.since is None else case.since
                if step - case.since >= (rule.hold if breached else rule.clear):
                    yield self._turn(case, reading)
            if case.fired or case.since is not None:
                self._cases[key] = case

    def _weigh(self, step: int, pane: WindowView, window: WindowView) -> Iterator[Alert]:
        rule = self.rule
        assert isinstance(rule.subject, MetricName)
        detector = DropDetector(rule.rate, self._policy.false_alarm_rows)
        latest = pane.reader
        if views.needs_positive(rule.subject) and latest.positive is None and window.has_strays:
            latest = views.with_one_as_positive(latest)
            self._tell_of_strays()
        keys = self._group_keys(pane, latest) if rule.each_group else ((),)
        counts = np.array(trials(rule.subject, latest, rule.each_group))
        present = dict.fromkeys(keys)
        self._follow_keys(present)
        if rule.each_group:
            yield from self._resolve_departed(step, present)
        readings = cache(lambda: self._readings(window))
        for key, (rows, hits, misses) in zip(keys, counts.T.tolist(), strict=True):
            if not rows:
                continue
            case = self._cases.get(key) or self._quiet_case(key)
            evidence = np.array(case.evidence) if case.evidence else detector.no_evidence()
            if case.fired:
                case.recovery = detector.recovery(case.recovery, evidence, hits, misses)
                # Real errors come in runs, so one good stretch is not enough.
                long_ago = step - case.fired.step >= self._counts.spec.panes
                if case.recovery >= 1 and long_ago and readings()[key].value >= rule.baseline:
                    yield self._turn(self._cases.pop(key), readings()[key])
                continue
            evidence = detector.updated(evidence, rows, hits, misses)
            rows, hits, misses = np.add(case.lately, (rows, hits, misses)).tolist()
            low = detector.leans_to_a_drop(hits, misses)
            case.evidence, case.lately = evidence.tolist(), [rows, hits, misses] if low else [0] * 3
            if detector.alarms(evidence):
                reading = readings()[key]
                if low:
                    reading = reading._replace(value=rule.value(hits, misses), rows=rows)
                self._cases[key] = self._quiet.pop(key)
                yield self._turn(case, reading)

    def _quiet_case(self, key: GroupKey) -> _Case:
        case = self._quiet[key] = self._quiet.pop(key, _Case())
        if len(self._quiet) > self._counts.total.limits.groups:
            self._quiet.popitem(last=False)
        return case

    def _resolve_departed(self, step: int, present: Collection[GroupKey]) -> Iterator[Alert]:
        """As with a threshold, a drop is over a while after its group has left the window."""
        for key, case in list(self._cases.items()):
            if key in present:
                case.since = None
                continue
            case.since = step if case.since is None else case.since
            if case.fired and step - case.since >= self._counts.spec.panes - 1 + self.rule.clear:
                del self._cases[key]
                yield self._turn(case, _Reading(step, math.nan, 0, case.fired.group))

    def _turn(self, case: _Case, reading: _Reading) -> Alert:
        case.since, case.fired = None, None if case.fired else reading
        return self._alert(reading, firing=case.fired is not None)

    def _alert(self, reading: _Reading, firing: bool = True) -> Alert:
        time, group = self._counts.spec.edge(reading.step + 1), copy(reading.group)
        state: Literal["firing", "resolved"] = "firing" if firing else "resolved"
        return Alert(
            self.rule.text, state, time, reading.value, reading.rows, group, self._policy.name
        )

    def go_back(self, step: int) -> None:
        self._next = min(self._next, step)
        for case in self._cases.values():
            case.since = None

    def start_at(self, step: float) -> None:
        self._next = step

    def firing(self) -> list[Alert]:
        return [self._alert(case.fired) for case in self._cases.values() if case.fired]

    def firing_now(self, newest: WindowView, labelled: WindowView | None) -> list[Alert]:
        """With each one's value in the newest window that has what the rule needs."""
        fired = {key: case.fired for key, case in self._cases.items() if case.fired}
        window = labelled if self._needs_labels(newest) else newest
        readings = {}
        if self.rule.subject == "coverage" and fired:
            window = newest.ending_at(int(self._next))
        if fired and window is not None:
            with suppress(FourfoldError):
                readings = self._readings(window)
        return [
            replace(self._alert(x), present=readings[key].value if key in readings else math.nan)
            for key, x in fired.items()
        ]

    def to_state(self) -> State:
        cases = chain(self._cases.items(), self._quiet.items())
        return {"next": self._next, "cases": [[list(key), x.to_state()] for key, x in cases]}

    def restore(self, state: State | None) -> None:
        """A rule that is new has no state, and starts from the head."""
        if state is not None:
            self._next = state["next"]
            for key, saved in state["cases"]:
                case = _Case.from_state(saved)
                is_quiet = self.rule.condition is None and not case.fired
                (self._quiet if is_quiet else self._cases)[tuple(key)] = case
        elif self._counts.head is not None:
            self._next = self._counts.head
