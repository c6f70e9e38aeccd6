"""The numbers that an explanation of a snapshot quotes."""

import numpy as np

from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.metrics.counts import ClassCounts
from fourfold.metrics.evaluate import chosen_class
from fourfold.metrics.names import MetricName, named, parse_names
from fourfold.present import explain


def paragraphs(reader: ConfusionReader, chosen: list[MetricName]) -> list[str]:
    weighted, name_of = reader.tally.weighted, reader.header.settings.name_of
    names = chosen or reader.defaults("headline")
    found: list[str | None] = []
    if reader.header.predicted and reader.positive is not None:
        counts = reader.table.counts_of(chosen_class(named("tp"), reader.classes))
        found.append(
            explain.four_counts_in_words(name_of(reader.positive), _terms(counts), weighted)
        )
    elif reader.header.predicted and not chosen:
        names = _with_weakest_class(reader, names)
        found.append(
            "Precision, recall and F1 look at one class at a time. True positives (TP) are the "
            "rows of that class that the model found. False negatives (FN) are those that it "
            "missed. False positives (FP) are other rows that it mistook for that class. The "
            "example here is the class with the lowest recall."
        )
    found += [explain.paragraph(finding(reader, name), weighted) for name in names]
    if reader.header.predicted:
        found.append(flattering_accuracy(reader))
    return [paragraph for paragraph in found if paragraph]


def _terms(counts: ClassCounts) -> dict[str, float]:
    """The terms of a formula, from the counts of one class."""
    terms = dict(zip(("TP", "FP", "FN", "TN"), (x.item() for x in counts.exact), strict=True))
    return terms | {"N": sum(terms.values())}


def _with_weakest_class(reader: ConfusionReader, names: list[MetricName]) -> list[MetricName]:
    table = reader.table
    support = table.counts.tp + table.counts.fn
    recall = np.divide(table.counts.tp, support, out=np.full(len(support), 2.0), where=support > 0)
    [label] = reader.classes.handles(
        [reader.header.labels[table.occurring[np.lexsort((-support, recall))[0]]]]
    )
    own = [name.of(label) for name in parse_names(("precision", "recall", "f1"))]
    return [names[0], *own, *parse_names(("precision.macro", "recall.macro")), *names[1:]]


def finding(reader: ConfusionReader, name: MetricName) -> explain.Finding:
    value, metric, table = reader.estimate(name).value, name.metric, reader.table
    if metric.needs != "counts" or name.average is not None:
        return explain.Finding(name, value)
    if metric.per_class:
        position = chosen_class(name, reader.classes)
        label = (
            reader.header.labels[position[0]] if position[0] >= 0 else name.label or reader.positive
        )
        return class_finding(
            name, value, reader.header.settings.name_of(label), table.counts_of(position)
        )
    if metric.proportion is None:
        return explain.Finding(name, value)
    right, _, wrong, _ = (part.sum().item() for part in table.counts.exact)
    terms = {"right": right, "wrong": wrong, "N": right + wrong}
    return explain.Finding(name, value, None, terms, metric.proportion(table))


def class_finding(
    name: MetricName, value: float, label: object, own: ClassCounts
) -> explain.Finding:
    proportion = name.metric.proportion
    return explain.Finding(name, value, label, _terms(own), proportion(own) if proportion else None)


def flattering_accuracy(reader: ConfusionReader) -> str | None:
    table = reader.table
    tp, _, fn, _ = table.counts.exact
    rows = zip(table.occurring.tolist(), (tp + fn).tolist(), fn.tolist(), strict=True)
    classes = [
        explain.ClassRecord(
            reader.header.settings.name_of(reader.header.labels[at]), support, missed
        )
        for at, support, missed in rows
        if support
    ]
    accuracy, balanced = (
        reader.estimate(named(x)).value for x in ("accuracy", "balanced_accuracy")
    )
    return explain.imbalance_warning(classes, accuracy, balanced, reader.tally.weighted)
