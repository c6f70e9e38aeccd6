"""How metrics are named and their values written, in every kind's tables and pages."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from fourfold.core.reader import AnyReader
from fourfold.inputs.labels import GroupKey, KeyPart, Label
from fourfold.metrics.names import MetricName
from fourfold.metrics.scores.ranking import Estimate
from fourfold.present.blocks import amount, label_text, number

_CAPITALISED = ("Brier", "Dice", "F-beta", "G-mean", "Hamming", "Matthews")

RemarkKind: TypeAlias = Literal[
    "failed", "inconclusive", "comparison", "baseline", "trend", "slice", "accuracy",
    "calibration", "untested", "improvement",
]  # fmt: skip
"""From the worst down."""


class Remark(NamedTuple):
    """A finding."""

    kind: RemarkKind
    text: str


def value_text(name: MetricName, value: float, digits: int) -> str:
    return amount(value) if name.metric.is_count else number(value, digits)


def marked(name: MetricName, estimate: Estimate, digits: int) -> str:
    """A value, after a ~ if it is approximate."""
    text = value_text(name, estimate.value, digits)
    return f"~{text}" if estimate.low < estimate.high else text


def interval_title(level: float) -> str:
    return f"{100 * level:.10g}% interval"


def interval_note(level: float | None) -> str:
    return "" if level is None else f", with {interval_title(level)}s"


def with_positive(title: str, reader: AnyReader) -> str:
    positive = reader.positive
    return title if positive is None else f"{title} (positive class: {reader.label_text(positive)})"


def class_title(reader: AnyReader, label: Label | None) -> str:
    """For a table of classes that has their averages below."""
    return reader.label_text(label) + " (not averaged)" * (not reader.classes.is_averaged(label))


def group_name(key: GroupKey | KeyPart) -> str:
    return ", ".join(label_text(part, 32) for part in (key if isinstance(key, tuple) else [key]))


def tile_title(name: MetricName) -> str:
    plain = MetricName(name.metric, name.arguments)
    title = name.metric.title if str(plain) == name.metric.name else str(plain)
    part = name.average or (None if name.label is None else label_text(name.label))
    return f"{title} ({part})" if part else title


def leading(names: Sequence[MetricName], most: int) -> list[MetricName]:
    """The first metrics of counts, and the first of scores."""
    scored = [name for name in names if name.metric.needs == "scores"]
    counts = [name for name in names if name.metric.needs != "scores"][: most - 1]
    return counts + scored[: 1 if counts else most]


def mid_sentence(name: MetricName) -> str:
    """Its title with a small letter, unless that begins an acronym or somebody's name."""
    title = tile_title(name)
    first = title.split()[0]
    is_proper = not first[1:].islower() or "'" in first or first in _CAPITALISED
    return title if is_proper else title[0].lower() + title[1:]


def where_key(key: Mapping[str, KeyPart]) -> str:
    parts = [f"{label_text(column)} is {label_text(part)}" for column, part in key.items()]
    return f"where {in_a_list(parts, 'and')}"


def in_a_list(words: Sequence[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def told_apart(first: float, second: float) -> tuple[str, str]:
    """With three digits, or as many as show that they differ."""
    digits = next((x for x in range(3, 12) if abs(first - second) >= 2 * 10.0**-x), 12)
    return number(first, digits), number(second, digits)
