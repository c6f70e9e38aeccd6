"""Alert rules as they are written, such as "recall[fraud] < 0.8 for 10m for each group"."""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from fourfold.core.snapshot import reader_of
from fourfold.errors import FourfoldError, option, option_name, shown, warn
from fourfold.inputs.spelling import parse_label
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.kinds.multilabel.settings import MultilabelSettings
from fourfold.live.windows.spec import WindowSpec
from fourfold.live.windows.views import Mix, needs_positive
from fourfold.metrics.classes import Classes
from fourfold.metrics.evaluate import chosen_class
from fourfold.metrics.names import NUMBER, MetricName, expanded, read_name
from fourfold.metrics.requirement import Requirement, read_requirement
from fourfold.metrics.scores.source import require_curves
from fourfold.tally.cells import Ints
from fourfold.tally.header import Header
from fourfold.tally.settings import Settings
from fourfold.tally.vocabulary import ordered_labels
from fourfold.uncertainty.intervals import wilson

_OF_THE_STREAM = re.compile(r"\s*(drift|coverage)\b")
_DROPS = re.compile(rf"\s+drops(?:\s+below\s+({NUMBER})(%?))?(?=\s|\Z)")
_LENGTH = r"([0-9][0-9a-z_.]*(?: (?!for\b|in\b|clear\b)[a-z]+)?)"
_CLAUSE = re.compile(
    rf"\s*(?:((?:for|in) (?:each|every) (?:group|slice))|for {_LENGTH}|clear after {_LENGTH}),?"
)
_ESTIMATED = re.compile(r"\s*estimated\s+")
_OF_PREDICTIONS = ("selection_rate", "predicted", "invalid_rate")
_RATES = ("accuracy", "precision", "recall", "f1")


class AlertPolicy(NamedTuple):
    min_rows: int
    min_coverage: float | None
    false_alarm_rows: float
    baseline: Mix
    name: str | None = None


@dataclass(frozen=True)
class AlertRule:
    text: str
    subject: MetricName | str
    """A metric, or "drift" or "coverage"."""
    condition: Requirement | None
    """None for a drop, which has a `baseline` instead."""
    baseline: float
    each_group: bool
    hold: int
    """The steps for which the condition must have held."""
    clear: int
    """The steps for which it must then have ceased to."""
    is_estimated: bool = False

    @property
    def reads(self) -> Literal["labels", "predictions", "estimate"]:
        if self.is_estimated:
            return "estimate"
        name = self.subject
        if isinstance(name, str) or name.average or name.metric.name not in _OF_PREDICTIONS:
            return "labels"
        return "predictions"

    @property
    def rate(self) -> float:
        """The baseline as a share of hits. F1 rises with TP / (TP + FP + FN)."""
        assert isinstance(self.subject, MetricName)
        f1 = self.subject.metric.name == "f1"
        return self.baseline / (2 - self.baseline) if f1 else self.baseline

    def value(self, hits: int, misses: int) -> float:
        assert isinstance(self.subject, MetricName)
        hits *= 2 if self.subject.metric.name == "f1" else 1
        return hits / (hits + misses)


def parse_rule(
    text: str, spec: WindowSpec, settings: Settings, baseline: Snapshot | None
) -> AlertRule:
    if isinstance(text, str) and (mark := _ESTIMATED.match(text)):
        rule = parse_rule(text[mark.end() :], spec, settings, baseline)
        if rule.condition is None or isinstance(rule.subject, str) or rule.is_estimated:
            raise FourfoldError(
                f"{shown(text)} is no rule. An estimate takes a metric and a limit, as in "
                "'estimated f1 < 0.7'."
            )
        return replace(rule, text=f"estimated {rule.text}", is_estimated=True)
    subject: MetricName | str
    condition, level = None, math.nan
    if isinstance(text, str) and (special := _OF_THE_STREAM.match(text)):
        subject = special[1]
        try:
            condition, rest = read_requirement(f"accuracy {text[special.end() :]}")
        except FourfoldError:
            raise FourfoldError(
                f"{shown(text)} is no rule. Write 'drift > 0.2' or 'coverage < 0.5'."
            ) from None
    else:
        subject, rest = read_name(text)
        check_answerable(text, subject, settings)
        if drops := _DROPS.match(rest):
            if isinstance(settings, MultilabelSettings):
                raise FourfoldError(
                    f"{shown(text)}: a drop can be detected with one label a row. For several, "
                    f"write a threshold, as in '{subject} < 0.8 for 10m'."
                )
            level, rest = _baseline(text, subject, drops, baseline), rest[drops.end() :]
        else:
            condition, rest = read_requirement(text)
    each_group, hold, clear = _clauses(text, " ".join(rest.split()), spec)
    if condition is None and (hold is not None or clear is not None):
        raise FourfoldError(f"{shown(text)}: a drop is weighed by its evidence, and takes no time.")
    if each_group and isinstance(subject, str):
        raise FourfoldError(f"{shown(text)}: {subject} is known only for the whole stream.")
    if condition is None:
        words = [f"{subject} drops below {_written(level)}"]
    else:
        _check_reachable(text, subject, condition)
        words = [f"{subject} {condition.operator} {_written(condition.limit)}"]
    for clause, length in (("for", hold or None), ("clear after", clear)):
        words += [] if length is None else [clause, spec.text(length).replace(",", "")]
    words += ["for each group"] * each_group
    steps = spec.steps(hold or 0)
    clearing = max(steps, spec.panes) if clear is None else spec.steps(clear)
    return AlertRule(" ".join(words), subject, condition, level, each_group, steps, clearing)


def _written(number: float) -> str:
    """Every digit that matters, since a saved rule is its text."""
    short = f"{number:.15g}"
    return short if float(short) == number else repr(number)


def _clauses(text: str, rest: str, spec: WindowSpec) -> tuple[bool, int | None, int | None]:
    each_group, waits = False, dict[str, int]()
    while rest:
        if not (clause := _CLAUSE.match(rest)):
            raise FourfoldError(
                f"{shown(text)} has {shown(rest.strip())} at its end. What may follow a condition "
                "is 'for 10m', 'clear after 30m' and 'for each group'."
            )
        each_group = each_group or bool(clause[1])
        for words, written in (("for", clause[2]), ("clear after", clause[3])):
            if written:
                length = spec.length(f"In {shown(text)}, the wait", written)
                if waits.setdefault(words, length) != length:
                    raise FourfoldError(f"{shown(text)} has two waits after {words!r}. Keep one.")
        rest = rest[clause.end() :]
    return each_group, waits.get("for"), waits.get("clear after")


def check_answerable(text: str, name: MetricName, settings: Settings) -> None:
    """Refuse now what the settings already show that no window will answer."""
    if name.metric.needs == "scores" and settings.score_type is None:
        declare = option_name("score_type")
        raise FourfoldError(f"{shown(text)} needs scores. Declare {declare}, and pass scores.")
    if name.metric.needs_curves:
        require_curves(settings, shown(text))
    if isinstance(settings, MultilabelSettings):
        if needs_positive(name):
            raise FourfoldError(
                f"{shown(text)} is for one label, and these rows have several. Name it, as in "
                f"{name}[cat], or an average, as in {name}.micro."
            )
    elif name.metric.needs == "multilabel":
        raise FourfoldError(f"{shown(text)} is for several labels a row, and these rows have one.")
    if settings.labels is not None and name.metric.per_class and name.average is None:
        classes = known_classes(settings)
        chosen_class(expanded([name], classes)[0], classes)


def known_classes(settings: Settings) -> Classes:
    """Those that are declared or named, and so known before any row."""
    named = tuple(x for x in map(parse_label, settings.names) if x != settings.ignore)
    labels = ordered_labels((), settings) or named
    return Classes(labels, Header(settings, labels=labels).positive, settings)


def rules_for_each_class(text: str, settings: Settings) -> list[str]:
    """The rule itself, unless it is of such as recall[*]."""
    if not isinstance(text, str) or "*" not in text or _OF_THE_STREAM.match(text):
        return [text]
    if mark := _ESTIMATED.match(text):
        return [f"estimated {x}" for x in rules_for_each_class(text[mark.end() :], settings)]
    name, rest = read_name(text)
    if name.label == "*" and not (settings.labels or settings.names):
        warn(
            f"In {shown(text)}, * is taken as a label. For a rule on each class, declare them with "
            f"{option('labels')}."
        )
    return [f"{each}{rest}" for each in expanded([name], known_classes(settings))]


def _check_reachable(text: str, subject: MetricName | str, condition: Requirement) -> None:
    low, high = (0.0, 1.0) if isinstance(subject, str) else subject.metric.range
    if not low <= condition.limit <= high:
        raise FourfoldError(
            f"{shown(text)} has a limit that {subject} never crosses: it lies from {low:g} to "
            f"{high:g}. Write a percentage with its sign, as in 80%."
        )


def _baseline(text: str, name: MetricName, drops: re.Match[str], saved: Snapshot | None) -> float:
    if name.metric.name not in _RATES or name.average:
        raise FourfoldError(
            f"{shown(text)}: a drop can be detected in accuracy, or in one class's precision, "
            f"recall or f1. For {name}, write a threshold, as in '{name} < 0.8 for 10m'."
        )
    if drops[1]:
        # Rounded, so that 99.9% is the same float as 0.999.
        level = float(f"{float(drops[1]) / 100:.15g}" if drops[2] else drops[1])
    elif saved is None:
        raise FourfoldError(
            f"{shown(text)} needs a baseline. Write '{name} drops below 0.9', or pass a snapshot "
            f"as {option('baseline')}."
        )
    else:
        # A baseline that was measured on a lucky sample would make every later row look worse.
        _, hits, misses = trials(name, reader_of(saved), each_group=False)
        low = float(wilson(hits, hits + misses, 0.99)[0][0])
        level = round(2 * low / (1 + low) if name.metric.name == "f1" else low, 6)
    if not 0 < level < 1:
        raise FourfoldError(f"{shown(text)} has the baseline {level}. It must lie between 0 and 1.")
    return level


def trials(name: MetricName, reader: ConfusionReader, each_group: bool) -> tuple[Ints, Ints, Ints]:
    """The rows, the hits and the misses of the whole or of each group. Weights play no part."""
    cells, classes = reader.tally.cells, reader.classes
    truth, pred = cells.truth, cells.pred
    right = truth == pred
    counts = np.ones(len(right), bool)
    if name.metric.per_class:
        place = chosen_class(name, classes)[0] if name.label is None else classes.find(name.label)
        actual, predicted = truth == place, pred == place
        among = {"recall": actual, "precision": predicted, "f1": actual | predicted}
        counts = among[name.metric.name]
    group = cells.group if each_group else np.zeros(len(right), np.int64)
    sums = np.zeros((3, len(reader.header.groups) if each_group else 1), np.int64)
    for total, chosen in zip(sums, (slice(None), counts & right, counts & ~right), strict=True):
        np.add.at(total, group[chosen], cells.rows[chosen])
    return sums[0], sums[1], sums[2]
