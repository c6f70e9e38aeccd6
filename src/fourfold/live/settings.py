"""A monitor's options after they have been checked, and as they are saved."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from fourfold.core.snapshot import reader_of
from fourfold.errors import FourfoldError, option, option_name, shown
from fourfold.inputs.spelling import TextLabelRules
from fourfold.io.times import checked_format
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.kinds.estimating.calibration import Calibration, checked_baseline
from fourfold.kinds.estimating.reader import check_estimable
from fourfold.kinds.estimating.settings import (
    EstimatingSettings,
    saved_estimating_settings,
    settings_for,
)
from fourfold.kinds.multilabel.settings import MultilabelSettings, checked_multilabel_settings
from fourfold.limits import Limits, check_limit
from fourfold.live.alerting.rules import AlertPolicy, AlertRule, parse_rule, rules_for_each_class
from fourfold.live.windows.spec import SECOND, WindowSpec, read_length
from fourfold.live.windows.views import mix_of
from fourfold.metrics.names import MetricName
from fourfold.metrics.record import is_number
from fourfold.options.monitor import Length, MonitorOptions
from fourfold.storage.container import State, refusing_damage
from fourfold.tally.naming import label_key
from fourfold.tally.settings import Settings, checked_settings, whole_number
from fourfold.tally.state import limits_from_state, limits_to_state

_FOR_ONE_LABEL = ("baseline", "label_wait", "correct_within", "min_coverage")
_USUAL_ROWS = 30
_USUAL_SILENCE = 300 * SECOND
_SAVED_OF_THE_SPEC = ("in_rows", "step", "panes", "wait")
_SAVED_OF_THE_POLICY = ("min_rows", "min_coverage", "false_alarm_rows")


class Counting(NamedTuple):
    """The arguments of an accumulator."""

    settings: Settings
    limits: Limits
    threads: int | None
    text_rules: TextLabelRules | None = None

    @property
    def has_label_sets(self) -> bool:
        return isinstance(self.settings, MultilabelSettings)


@dataclass(frozen=True)
class MonitorSettings:
    counting: Counting
    spec: WindowSpec
    rules: tuple[AlertRule, ...]
    policy: AlertPolicy
    reach: int
    """How many steps ahead an event must lie for the clock to doubt it."""
    history: int
    stale_seconds: float
    time_format: str | None
    estimating: EstimatingSettings | None = None
    no_estimate: str | None = None
    """Why there is none, where a baseline was given."""

    @property
    def kept_steps(self) -> int:
        """With slow labels, the page must reach back to windows that have them."""
        return max(self.history, 2 * self.spec.steps(self.spec.wait))

    @property
    def needs_format_2(self) -> bool:
        rules = any(rule.reads != "labels" for rule in self.rules)
        later = self.estimating or self.policy.name or self.spec.correcting
        later = later or self.counting.has_label_sets
        return bool(rules or later or self.counting.settings.beyond_format_1())

    def require_estimating(self) -> EstimatingSettings:
        if self.counting.has_label_sets:
            raise FourfoldError("Estimates are for one label a row. Use a monitor for each label.")
        if self.estimating is None:
            raise FourfoldError(
                self.no_estimate
                or "An estimate needs labelled rows with scores. Pass their snapshot as "
                f"{option('baseline')}."
            )
        return self.estimating

    @classmethod
    def checked(cls, options: MonitorOptions, counting: Counting) -> Self:
        spec = WindowSpec.of(
            options.window,
            options.step,
            options.label_wait,
            counting.limits,
            options.correct_within,
        )
        for name in _FOR_ONE_LABEL if counting.has_label_sets else ():
            if getattr(options, name) is not None:
                raise FourfoldError(
                    f"With several labels a row there is no use for {option(name)}, since late "
                    "labels, drift and estimates are for one label a row. Leave it out."
                )
        baseline = None if options.baseline is None else checked_baseline(options.baseline)
        policy = _policy(options, spec, baseline)
        texts = [options.alerts] if isinstance(options.alerts, str) else options.alerts
        texts = [each for text in texts for each in rules_for_each_class(text, counting.settings)]
        parsed = [parse_rule(text, spec, counting.settings, baseline) for text in texts]
        if baseline is None and any(rule.subject == "drift" for rule in parsed):
            raise FourfoldError(f"An alert on drift needs a snapshot as {option('baseline')}.")
        rules = tuple({rule.text: rule for rule in parsed}.values())
        history = whole_number(option_name("history"), options.history, least=1)
        check_limit(counting.limits, "panes", history, "steps of history")
        gap, name = options.max_gap, option_name("max_gap")
        reach = max(spec.panes if gap is None else spec.steps(spec.length(name, gap)) + 1, 2)
        silence = _silence(options.stale_after, spec) / SECOND
        time_format = checked_format(options.time_format)
        checked = cls(counting, spec, rules, policy, reach, history, silence, time_format)
        try:
            if baseline is not None:
                checked = replace(checked, estimating=_estimating(baseline, counting))
        except FourfoldError as error:
            checked = replace(checked, no_estimate=str(error))
        for rule in rules:
            if rule.is_estimated and isinstance(rule.subject, MetricName):
                check_estimable(rule.subject, checked.require_estimating().calibration.single)
        return checked

    def require_same_counting(self, saved: Self) -> None:
        """Rules and the like may change between runs. What decides the counts may not."""
        if change := self.difference_from(saved):
            name, ours, theirs = change
            raise changed_settings("The state", f"{name} was {theirs} and is now {ours}")

    def difference_from(self, other: Self) -> tuple[str, object, object] | None:
        """A setting that decides the counts and is not the same, with our value and theirs."""
        if self.counting.has_label_sets != other.counting.has_label_sets:
            return "multilabel", self.counting.has_label_sets, other.counting.has_label_sets
        self.counting.settings.require_same(other.counting.settings)
        both = (self.spec, other.spec)
        for name, (ours, theirs) in {
            option_name("window"): tuple(map(str, both)),
            option_name("label_wait"): tuple(x.text(x.wait) for x in both),
            option_name("correct_within"): tuple(x.text(x.correcting) for x in both),
            f"{option_name('max_gap')}, in steps,": (self.reach, other.reach),
            option_name("time_format"): (self.time_format, other.time_format),
            "the spelling of labels": (self.counting.text_rules, other.counting.text_rules),
        }.items():
            if ours != theirs:
                return name, ours, theirs
        return None

    def to_state(self) -> State:
        (settings, limits, threads, text_rules), spec = self.counting, self.spec
        bars = {key: getattr(self.policy, key) for key in _SAVED_OF_THE_POLICY}
        later = {
            "multilabel": self.counting.has_label_sets,
            "name": self.policy.name,
            "correcting": spec.correcting,
            "estimating": self.estimating and self.estimating.to_state(),
        }
        return {key: value for key, value in later.items() if value} | {
            "settings": settings.to_state(),
            "limits": limits_to_state(limits),
            "threads": threads,
            "spelling": text_rules and [sorted(text_rules.missing_words), text_rules.fold_case],
            "grid": {key: getattr(spec, key) for key in _SAVED_OF_THE_SPEC},
            "rules": [rule.text for rule in self.rules],
            "policy": bars | {"baseline": [list(pair) for pair in self.policy.baseline.items()]},
            "others": [self.reach, self.history, self.stale_seconds, self.time_format],
        }

    @classmethod
    def saved_in(cls, monitor: State, source: str) -> Self:
        with refusing_damage(source):
            state = monitor["options"]
            limits, words = limits_from_state(state["limits"]), state["spelling"]
            checked = checked_multilabel_settings if "multilabel" in state else checked_settings
            settings = checked(limits, **state["settings"])
            text_rules = words and TextLabelRules(frozenset(words[0]), words[1])
            counting = Counting(settings, limits, state["threads"], text_rules)
            spec = WindowSpec(*(state["grid"][key] for key in _SAVED_OF_THE_SPEC))
            spec = replace(spec, correcting=state.get("correcting", 0))
            rules = tuple(parse_rule(text, spec, settings, None) for text in state["rules"])
            bars = (state["policy"][key] for key in _SAVED_OF_THE_POLICY)
            policy = AlertPolicy._make(
                [*bars, dict(state["policy"]["baseline"]), state.get("name")]
            )
            saved = cls(counting, spec, rules, policy, *state["others"])
            if "estimating" not in state:
                return saved
            return replace(
                saved, estimating=saved_estimating_settings(limits, **state["estimating"])
            )


def changed_settings(source: str, change: str) -> FourfoldError:
    return FourfoldError(
        f"{source} was saved with other settings: {change}. Use the same settings, or start a "
        "new state."
    )


def _estimating(baseline: Snapshot, counting: Counting) -> EstimatingSettings:
    """Of the monitor's own predictions, so with its threshold and its order of score columns."""
    ours, theirs = counting.settings, reader_of(baseline).header.settings.score_type
    if theirs is not None and ours.score_type != theirs:
        raise FourfoldError(
            f"An estimate needs scores like the baseline's. Pass them, with "
            f"{option('score_type', theirs)}."
        )
    if ours.flatten or ours.class_axis not in (-1, 1):
        raise FourfoldError("An estimate needs scores with one row for each prediction.")
    calibration = Calibration.of(baseline)
    if calibration.single:
        scored, positive = calibration.classes[1], 1 if ours.positive is None else ours.positive
        if label_key(scored) != label_key(positive):
            raise FourfoldError(
                f"The baseline's scores are for the class {shown(scored)}, and the monitor's for "
                f"{shown(positive)}. An estimate needs the same {option('positive')}."
            )
        calibration, labels = replace(calibration, cutoff=ours.cutoff), None
    else:
        labels = ours.labels or calibration.classes
        # The monitor takes unnamed columns as 0, 1, 2, whatever order the baseline had them in.
        if ours.labels is None and set(labels) == set(range(len(labels))):
            labels = tuple(sorted(labels))
    known = {label_key(label): label for label in calibration.classes}
    return settings_for(
        counting.limits,
        calibration,
        labels,
        positive=None if ours.positive is None else known.get(label_key(ours.positive)),
        threshold=ours.threshold,
        missing=ours.missing,
        names={key: name for key, name in ours.names.items() if key in known},
        exclude=[key for key in ours.exclude if key in known],
    )


def _checked_name(name: object) -> str | None:
    if name is None or (isinstance(name, str) and name.strip() and name.isprintable()):
        return name
    raise FourfoldError(f'{option_name("name")} is {shown(name)}. Use text, such as "fraud-v7".')


def _policy(options: MonitorOptions, spec: WindowSpec, baseline: Snapshot | None) -> AlertPolicy:
    rows, coverage, quiet = options.min_rows, options.min_coverage, options.false_alarm_rows
    if coverage is not None and not (is_number(coverage) and 0 <= coverage <= 1):
        raise FourfoldError(
            f"{option_name('min_coverage')} is {shown(coverage)}. It must lie from 0 to 1."
        )
    if not (is_number(quiet) and 1 < quiet < math.inf):
        raise FourfoldError(
            f"{option_name('false_alarm_rows')} is {shown(quiet)}. It must be a number above 1."
        )
    if rows is None:
        most = (spec.panes - 1) * spec.step or spec.step
        rows = min(_USUAL_ROWS, most) if spec.in_rows else _USUAL_ROWS
    mix = {} if baseline is None else mix_of(reader_of(baseline).tally)
    rows = whole_number(option_name("min_rows"), rows, least=0)
    return AlertPolicy(rows, coverage, float(quiet), mix, _checked_name(options.name))


def _silence(stale_after: Length | None, spec: WindowSpec) -> int:
    if stale_after is None:
        return _USUAL_SILENCE if spec.in_rows else min(5, spec.panes + 1) * spec.step
    size, in_rows = read_length(name := option_name("stale_after"), stale_after)
    if in_rows:
        raise FourfoldError(f'{name} is {shown(stale_after)}. Give it a unit, as in "5m".')
    return size
