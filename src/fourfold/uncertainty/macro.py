"""The interval of a macro average, by a jackknife that takes one row from each cell in turn.

An average over thin classes is biased, and the jackknife moves the interval to allow for that.
"""

from statistics import NormalDist

import numpy as np

from fourfold.metrics.counts import Array, ClassCounts, ConfusionTable, ratio
from fourfold.metrics.evaluate import apply, in_averages
from fourfold.metrics.names import MetricName, named

# How much of a class's false positives and false negatives is in each metric's denominator.
_DENOMINATORS = {
    "precision": (1, 0), "fdr": (1, 0), "recall": (0, 1), "fnr": (0, 1),
    "f1": (0.5, 0.5), "fbeta": (0.5, 0.5), "iou": (1, 1),
}  # fmt: skip
# Among more, one row changes a metric by little more than its rounding.
_MOST_ROWS = 1 << 30


def macro_interval(
    name: MetricName, table: ConfusionTable, value: float, level: float
) -> tuple[float, float] | None:
    """None for a metric that it does not suit. Those that use true negatives are among them."""
    # A cell of weighted rows varies as this many rows would, each of this weight.
    units = 1.0 if table.squares is None else table.squares / table.amounts
    repeats = table.amounts / units
    counts, rows = table.counts, float(repeats.sum())
    is_there = in_averages(counts)
    if str(name) == "balanced_accuracy":
        name, is_there = named("recall", average="macro"), is_there & (counts.tp + counts.fn > 0)
    if name.average != "macro" or name.metric.name not in _DENOMINATORS or rows > _MOST_ROWS:
        return None
    of_fp, of_fn = _DENOMINATORS[name.metric.name]
    sizes = counts.tp + of_fp * counts.fp + of_fn * counts.fn
    # A class with no rows to judge it by says nothing of the population.
    is_there = is_there & (sizes > 0)
    if is_there.sum() < 2:
        return None
    own = np.where(is_there, apply(name, counts), 0)
    total, classes = own.sum(), is_there.sum()

    def change(at: Array, tp: Array, fp: Array, fn: Array) -> Array:
        """For each cell, what becomes of the sum and of the number of classes without that row."""
        less = ClassCounts(
            counts.tp[at] - tp, counts.fp[at] - fp, counts.fn[at] - fn, counts.tn[at]
        )
        stays = is_there[at] & (tp + of_fp * fp + of_fn * fn < sizes[at] * (1 - 1e-12))
        with np.errstate(invalid="ignore"):
            values = np.where(stays, apply(name, less), 0)
        return np.stack([values - own[at], 1.0 * stays - is_there[at]])

    truth, pred = (table.occurring.searchsorted(side) for side in (table.truth, table.pred))
    hit, miss, none = units * (truth == pred), units * (truth != pred), np.zeros(len(truth))
    of_sum, of_classes = change(truth, hit, none, miss) + change(pred, none, miss, none)
    whole = total / classes
    moves = (of_sum - whole * of_classes) / np.maximum(classes + of_classes, 1)
    mean_move = (repeats * moves).sum() / rows
    variance = (rows - 1) / rows * (repeats * (moves - mean_move) ** 2).sum()
    if table.squares is not None:
        squared = table.with_amounts(table.squares).counts
        sizes = ratio(sizes**2, squared.tp + of_fp * squared.fp + of_fn * squared.fn)
    # Without this, a class of one row would seem certain.
    variance += (1 / (sizes[is_there] + 1) ** 2).sum() / classes**2
    centre = min(max(whole - (rows - 1) * mean_move, 0), 1)
    reach = -NormalDist().inv_cdf((1 - level) / 2) * variance**0.5
    return min(max(centre - reach, 0), value), max(min(centre + reach, 1), value)
