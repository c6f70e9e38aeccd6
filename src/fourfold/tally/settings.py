"""What a counter was told. Tallies merge only when their settings are equal."""

import math
import numbers
from collections.abc import Iterable, Set
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

from fourfold.errors import FourfoldError, listed, option, option_name, shown
from fourfold.inputs.labels import Label, checked_label
from fourfold.inputs.spelling import TextLabelRules, parse_label, typed_labels
from fourfold.limits import ID_HINT, Limits, check_limit
from fourfold.tally import naming

SCORE_TYPES = ("probability", "logit", "raw")
_USUAL_THRESHOLDS = {"probability": 0.5, "logit": 0.0}


@dataclass(frozen=True)
class Settings:
    """Checked. `fourfold.options` says what each means."""

    LEAST_ONE_HOT_AXES: ClassVar[int] = 2
    """A truth with fewer axes is never suspected of being one-hot."""

    labels: tuple[Label, ...] | None = None
    positive: Label | None = None
    ignore: Label | None = None
    missing: str = "error"
    score_type: str | None = None
    threshold: float | None = None
    top_k: int | None = None
    class_axis: int = -1
    flatten: bool = False
    curves: bool = True
    invalid: str = "error"
    """Under "miss", invalid predictions have the label None, which comes last."""
    exclude: tuple[str, ...] = ()
    names: naming.LabelNames = field(default_factory=dict, compare=False)

    @property
    def misses(self) -> bool:
        return self.invalid == "miss"

    def name_of(self, label: Label | None) -> Label | None:
        """What to show for a label."""
        if label is None:
            return "(invalid)" if self.misses else None
        return self.names.get(naming.label_key(label), label) if self.names else label

    def with_names_of(self, other: "Settings") -> Self:
        names = naming.joined_names(self.names, other.names)
        return self if names is self.names else replace(self, names=names)

    @property
    def cutoff(self) -> float | None:
        """The threshold in force for one score a row."""
        if self.threshold is not None:
            return self.threshold
        return _USUAL_THRESHOLDS.get(self.score_type or "")

    def require_same(self, other: "Settings") -> None:
        naming.joined_names(self.names, other.names)
        ours, theirs = self.in_force(), other.in_force()
        for name in ours:
            if ours[name] != theirs[name]:
                raise FourfoldError(
                    f"These were counted with different settings: {name} is {shown(ours[name])} in "
                    f"one and {shown(theirs[name])} in the other. Count both with the same "
                    "settings."
                )

    def in_force(self) -> dict[str, object]:
        """All that decides the counts."""
        shared = {x.name: getattr(self, x.name) for x in fields(Settings) if x.compare}
        return shared | {"threshold": self.cutoff}

    def resumed_from(self, saved: Self) -> Self:
        """The settings after loading a state. A counter that has none takes the state's."""
        if self.in_force() == type(self)().in_force():
            return saved.with_names_of(self)
        self.require_same(saved)
        return self.with_names_of(saved)

    def check_room(self, limits: Limits, labels: int, groups: int) -> None:
        check_limit(limits, "labels", labels, "distinct labels", ID_HINT)
        check_limit(limits, "groups", groups, "groups", ID_HINT)

    def beyond_format_1(self) -> dict[str, object]:
        """The later settings, but for those that are as earlier releases had them."""
        later = {"curves": self.curves, "invalid": self.invalid, "exclude": list(self.exclude)}
        usual = {"curves": True, "invalid": "error", "exclude": [], "names": {}}
        return {key: x for key, x in (later | {"names": self.names}).items() if x != usual[key]}

    def to_state(self) -> dict[str, object]:
        """What `checked_settings` takes back."""
        return self.beyond_format_1() | {
            "labels": None if self.labels is None else list(self.labels),
            "positive": self.positive,
            "ignore": self.ignore,
            "missing": self.missing,
            "score_type": self.score_type,
            "threshold": self.threshold,
            "top_k": self.top_k,
            "class_axis": self.class_axis,
            "flatten": self.flatten,
        }


@dataclass(frozen=True)
class ScoreLayout:
    """The labels that scores stand for, which the first batch of scores fixes.

    With one score a class, `classes` is in the order of the score columns. With one score a row
    it is (negative, positive), and negative is None where only `positive` was named.
    """

    classes: tuple[Label | None, ...]
    single: bool

    @property
    def columns(self) -> int:
        return 1 if self.single else len(self.classes)

    @cached_property
    def places(self) -> dict[Label | None, int]:
        return {label: place for place, label in enumerate(self.classes)}


def checked_settings(limits: Limits, *, labels: object = None, **given: Any) -> Settings:
    """Settings from a user's arguments."""
    if not isinstance(limits, Limits):
        raise FourfoldError(f"limits is {shown(limits)}. Pass a fourfold.Limits.")
    for name in ("positive", "ignore"):
        if given.get(name) is not None:
            given[name] = checked_label(given[name], name)
    if (threshold := given.get("threshold")) is not None:
        if not isinstance(threshold, numbers.Real) or math.isnan(threshold):
            raise FourfoldError(f"threshold is {shown(threshold)}. It must be a number.")
        given["threshold"] = float(threshold)
    if given.get("top_k") is not None:
        given["top_k"] = whole_number("top_k", given["top_k"], least=1)
    given["class_axis"] = whole_number("class_axis", given.get("class_axis", -1), least=None)
    given["flatten"] = bool(given.get("flatten"))
    given["curves"] = bool(given.get("curves", True))
    declared, names = declared_labels(labels, limits), given.get("names")
    names = given["names"] = naming.checked_names(
        naming.names_among(labels) if names is None else names
    )
    given["exclude"] = naming.excluded_keys(given.get("exclude"), names, declared)
    for name in ("positive", "ignore"):
        if given.get(name) is not None:
            given[name] = naming.label_called(given[name], names, declared)
    settings = Settings(labels=declared, **given)
    _check_choices(settings)
    _check_named_labels(settings)
    return settings


def whole_number(name: str, value: object, least: int | None) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        whole = int(value)
        if least is None or whole >= least:
            return whole
    floor = "" if least is None else f", {least} or more"
    raise FourfoldError(f"{name} is {shown(value)}. It must be a whole number{floor}.")


def checked_threads(threads: object) -> int | None:
    return None if threads is None else whole_number("threads", threads, least=1)


def declared_labels(labels: object, limits: Limits) -> tuple[Label, ...] | None:
    if labels is None:
        return None
    if isinstance(labels, numbers.Integral):
        labels = range(whole_number("labels", labels, least=1))
    if isinstance(labels, range) and labels:
        check_limit(limits, "labels", len(labels), "declared labels")
        return tuple(labels)
    if isinstance(labels, str | bytes | Set) or not isinstance(labels, Iterable):
        raise FourfoldError(
            f"labels is {shown(labels)}. Pass the labels as a list, in order, or their number."
        )
    declared = tuple(checked_label(label, f"labels[{at}]") for at, label in enumerate(labels))
    if not declared:
        raise FourfoldError("labels is empty. Leave it out to count whatever appears.")
    check_limit(limits, "labels", len(declared), "declared labels")
    if len({isinstance(label, str) for label in declared}) > 1:
        raise FourfoldError(f"labels mixes text and numbers: {listed(declared)}. Use one kind.")
    seen: set[Label] = set()
    for label in declared:
        if label in seen:
            raise FourfoldError(f"labels has {shown(label)} twice. Name each label once.")
        seen.add(label)
    return declared


def _check_choices(settings: Settings) -> None:
    if settings.missing not in ("error", "skip"):
        raise FourfoldError(f'missing is {shown(settings.missing)}. Use "error" or "skip".')
    if settings.invalid not in ("error", "miss"):
        raise FourfoldError(f'invalid is {shown(settings.invalid)}. Use "error" or "miss".')
    if settings.score_type is None:
        for name in ("threshold", "top_k", "curves"):
            if getattr(settings, name) != getattr(Settings, name):
                raise FourfoldError(
                    f"{name} needs {option_name('score_type')}: one of {listed(SCORE_TYPES)}."
                )
    elif settings.score_type not in SCORE_TYPES:
        raise FourfoldError(
            f"{option_name('score_type')} is {shown(settings.score_type)}. Use one of "
            f"{listed(SCORE_TYPES)}."
        )
    if settings.score_type == "probability" and not 0 <= (settings.threshold or 0) <= 1:
        raise FourfoldError(
            f"threshold is {settings.threshold}, which is no probability. Use one from 0 to 1, or "
            f'{option_name("score_type")} "logit" or "raw".'
        )


def _check_named_labels(settings: Settings) -> None:
    labels, positive, ignore = settings.labels, settings.positive, settings.ignore
    if positive is not None and positive == ignore:
        raise FourfoldError(f"positive and ignore are both {shown(positive)}. They must differ.")
    if labels is None:
        if settings.misses and settings.score_type and positive is not None:
            raise FourfoldError(
                f"With scores and a positive class, {option('invalid', 'miss')} needs the other "
                f"class too. Declare both with {option('labels')}."
            )
        return
    for what in ("names", "exclude"):
        naming.require_declared(what, getattr(settings, what), (*labels, ignore))
    if positive is not None and positive not in labels:
        raise FourfoldError(
            f"positive is {shown(positive)}, which is not among the labels {listed(labels)}."
        )
    if ignore is not None and isinstance(ignore, str) != isinstance(labels[0], str):
        raise FourfoldError(
            f"ignore is {shown(ignore)} and the labels are {listed(labels)}. "
            "Text never equals a number: use one kind."
        )


def named_as_text(
    limits: Limits, text_rules: TextLabelRules, given: dict[str, object]
) -> dict[str, object]:
    """Options for a text file, whose labels may be named by their text or by their value."""

    def cleaned(name: str, value: object) -> str:
        return text_rules.spelling_of(checked_label(value, name))

    labels, names = given["labels"], given.get("names")
    names = naming.checked_names(naming.names_among(labels) if names is None else names)

    def unless_a_name(name: str, value: object) -> object:
        return value if value in names.values() else cleaned(name, value)

    excluded = naming.excluded_keys(given.get("exclude"), {}, None)
    given = given | {"exclude": [unless_a_name("exclude", key) for key in excluded]}
    given["names"] = {cleaned("names", key): name for key, name in names.items()}
    if isinstance(labels, Iterable) and not isinstance(labels, str | bytes | Set | range):
        labels = typed_labels([cleaned("labels", label) for label in labels])
    labels = declared_labels(labels, limits)
    given = given | {"labels": labels}
    for name in ("positive", "ignore"):
        if given.get(name) is not None and given[name] not in names.values():
            text = cleaned(name, given[name])
            given[name] = text if labels and isinstance(labels[0], str) else parse_label(text)
    return given
