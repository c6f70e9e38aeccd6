"""From a name and counts to a value: choosing the class, and averaging over classes."""

from typing import Any

import numpy as np

from fourfold.errors import FourfoldError, listed, multilabel_counter, option, worded
from fourfold.metrics.classes import ABSENT, Classes
from fourfold.metrics.counts import Array, ClassCounts, ConfusionTable, ratio
from fourfold.metrics.names import MetricName


def value_of_table(name: MetricName, table: ConfusionTable) -> Array:
    """A count metric's value for each leading index of the table. A 0/0 is NaN."""
    if not name.metric.per_class or name.metric.needs == "images":
        return apply(name, table)
    if name.average is not None:
        return averaged(name, table.counts)
    return apply(name, table.counts_of(chosen_class(name, table.classes)))[..., 0]


def apply(name: MetricName, counts: ClassCounts | ConfusionTable) -> Array:
    """The metric's formula alone. On ClassCounts it gives a value for each class."""
    metric = name.metric
    if metric.needs == "images":
        counter = worded("SegmentationCounter", "--segmentation")
        raise FourfoldError(f"{name} is for masks, image by image. Count with {counter}.")
    if metric.needs != "counts":
        raise FourfoldError(f"{name} needs {metric.needs} data, and does not come from counts.")
    if metric.compute is None and metric.proportion is not None:
        return ratio(*metric.proportion(counts))
    assert metric.compute is not None
    return np.asarray(metric.compute(counts, **name.arguments))


def chosen_class(name: MetricName, classes: Classes) -> Array:
    """The position of the name's label, or else of the positive class, as an array of one."""
    label = classes.positive if name.label is None else name.label
    if label is not None:
        return np.array([classes.position(label)])
    if not classes.labels:
        return np.array([ABSENT])
    by_name = [f"{name}.{average}" for average in name.metric.averages]
    by_name.append(str(name.of(classes.handles(classes.labels[:1])[0])))
    by_keyword = f'average="{name.metric.averages[0]}", ' if name.metric.averages else ""
    in_a_method = f" (in a method: {by_keyword}average=None or label={classes.labels[0]!r})"
    raise FourfoldError(
        f"{name} is for one class, and none of the labels ({listed(classes.labels)}) is the "
        f"positive one. Ask for {', '.join(by_name)}{worded(in_a_method, '')}, or count with "
        f"{option('positive')}."
    )


def in_averages(counts: ClassCounts) -> Array:
    """Which classes an average covers: those that occur, and are not left out."""
    occurs: Array = counts.tp + counts.fp + counts.fn > 0
    return occurs if counts.averaged is None else occurs & counts.averaged


def pooled(counts: ClassCounts) -> ClassCounts:
    """The averaged classes as one."""
    covered = in_averages(counts)
    parts = (counts.tp, counts.fp, counts.fn, counts.tn)
    return ClassCounts(*((part * covered).sum(axis=-1, keepdims=True) for part in parts))


def averaged(name: MetricName, counts: ClassCounts, zero_division: float | None = None) -> Array:
    """The name's average. A class's 0/0 counts as `zero_division`, or is left out if that is NaN.

    By default that is 0 where scikit-learn has the metric, and NaN for the others.
    """
    if name.average == "samples":
        raise FourfoldError(f"{name} is for several labels a row. Use {multilabel_counter()}.")
    if zero_division is None:
        zero_division = 0.0 if name.metric.zero_division else np.nan
    if name.average == "micro":
        counts = pooled(counts)
    values = apply(name, counts)
    values = np.where(np.isnan(values), zero_division, values)
    covered = in_averages(counts) & ~np.isnan(values)
    weights: Any = covered
    if name.average == "weighted":
        support = (counts.tp + counts.fn) * covered
        weights = np.where(support.any(axis=-1, keepdims=True), support, covered)
    return ratio((np.where(covered, values, 0) * weights).sum(axis=-1), weights.sum(axis=-1))
