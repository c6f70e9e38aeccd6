"""Metrics in plain sentences, with the reader's own numbers."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fourfold.metrics.counts import Array
from fourfold.metrics.names import MetricName
from fourfold.present.blocks import amount, counted, label_text, number, percent

_TERM = re.compile(r"\b(TP|FP|FN|TN|N|right|wrong|beta)\b")
_AVERAGES = {
    "macro": "This is the plain mean over the classes, so a rare class counts as much as a common "
    "one.",
    "micro": "This adds up the counts of all classes first, so common classes count most.",
    "weighted": "This is a mean over the classes, in which one with more true rows counts more.",
}


@dataclass(frozen=True)
class Finding:
    """One metric's value, and the numbers behind it."""

    name: MetricName
    value: float
    label: object = None
    terms: Mapping[str, float] = field(default_factory=dict)
    """A value for each term of the formula, such as TP."""
    proportion: tuple[Array, Array] | None = None


@dataclass(frozen=True)
class ClassRecord:
    label: object
    rows: float
    missed: float


def _quoted(label: object) -> str:
    text = label_text(label)
    return f'"{text}"' if isinstance(label, str) and not text.startswith('"') else text


def _rows(count: float, weighted: bool) -> str:
    return counted(count, "weighted row" if weighted else "row")


def four_counts_in_words(label: object, terms: Mapping[str, float], weighted: bool) -> str:
    name = _quoted(label)
    meanings = {
        "TP": f"true positives: truth is {name}, and the model said so",
        "FP": f"false positives, or false alarms: the model said {name}, wrongly",
        "FN": f"false negatives, or misses: truth is {name}, and the model did not say so",
        "TN": f"true negatives: truth is not {name}, and the model agreed",
    }
    width = max(len(amount(terms[term])) for term in meanings)
    lines = [f"  {term} {amount(terms[term]):>{width}}  {text}" for term, text in meanings.items()]
    opening = f"The positive class is {name}. The {_rows(terms['N'], weighted)} split four ways:"
    return "\n".join([opening, *lines])


def paragraph(finding: Finding, weighted: bool) -> str:
    name, metric = finding.name, finding.name.metric
    title = metric.title if str(name) == metric.name else f"{metric.title} ({name})"
    value = amount(finding.value) if metric.is_count else number(finding.value)
    terms, formula = {**finding.terms, **name.arguments}, metric.formula
    if finding.terms and (used := _TERM.findall(formula)) and terms.keys() >= {*used}:
        formula += " = " + _TERM.sub(lambda term: _term(terms[term[0]]), formula)
    lines = (
        f"{title} is {'undefined' if math.isnan(finding.value) else value}. {metric.sentence}",
        in_numbers(finding, weighted),
        f"{'For each class' if name.average in _AVERAGES else 'Formula'}: {formula}",
    )
    return "\n  ".join(filter(None, lines))


def _term(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.10g}"


def in_numbers(finding: Finding, weighted: bool) -> str:
    """What the value means for these rows, if there is more to say than the usual sentence."""
    name, metric = finding.name, finding.name.metric
    if math.isnan(finding.value):
        return f"It is undefined when {metric.undefined}." if metric.undefined else ""
    if name.average is not None:
        if metric.needs == "images" and name.average == "samples":
            return "This takes the mean over the classes of each image first."
        return _AVERAGES.get(name.average, "")
    if finding.proportion is None or not metric.with_numbers:
        return ""
    hits, trials = (part.item() for part in finding.proportion)
    return metric.with_numbers.format(
        hits=amount(hits),
        misses=amount(trials - hits),
        trials=_rows(trials, weighted),
        share=percent(hits / trials),
        rest=percent((trials - hits) / trials),
        label=_quoted(finding.label),
    )


def imbalance_warning(
    classes: Sequence[ClassRecord], accuracy: float, balanced: float, weighted: bool
) -> str | None:
    """A warning where uneven classes make accuracy look better than the model is."""
    total = sum(record.rows for record in classes)
    common = max(classes, key=lambda record: record.rows)
    baseline = common.rows / total
    if len(classes) == 1:
        return (
            f"Warning: every row's truth is {_quoted(common.label)}, so always answering that "
            "would score an accuracy of 1. These rows say nothing about any other class."
        )
    uneven = common.rows >= 2 * min(record.rows for record in classes)
    if not uneven or (accuracy - balanced < 0.05 and accuracy > baseline):
        return None
    others = (record for record in classes if record is not common)
    worst = max(others, key=lambda record: (record.missed / record.rows, record.rows))
    return (
        f"Warning: the classes are imbalanced, so accuracy flatters this model. Always answering "
        f"{_quoted(common.label)} would score {number(baseline)} ({percent(baseline)}), against "
        f"the model's {number(accuracy)}. The model misses {amount(worst.missed)} of the "
        f"{_rows(worst.rows, weighted)} whose truth is {_quoted(worst.label)} "
        f"({percent(worst.missed / worst.rows)}). Look at recall, precision and balanced "
        f"accuracy ({number(balanced)}) instead."
    )
