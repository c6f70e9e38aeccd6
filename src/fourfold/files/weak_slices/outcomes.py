"""What each row is to a metric that is a share: a success, an error, or no trial."""

import numpy as np

from fourfold.errors import FourfoldError
from fourfold.files.weak_slices.tables import ERROR, NO_TRIAL, SKIPPED, SUCCESS
from fourfold.inputs.arrays import Array
from fourfold.inputs.labels import Label
from fourfold.kinds.confusion.staging.counted_slice import CountedSlice
from fourfold.metrics.counts import ClassCounts
from fourfold.metrics.names import MetricName
from fourfold.tally.naming import label_called, label_key
from fourfold.tally.settings import ScoreLayout, Settings


def require_share(name: MetricName) -> None:
    metric = name.metric
    is_of_one_class = metric.per_class and not name.average and not metric.is_count
    is_share = is_of_one_class or metric.name in ("accuracy", "error_rate")
    if not (is_share and metric.proportion and metric.better):
        raise FourfoldError(
            f"Slices are found by a share of rows, which {name} is not. Use accuracy, or a rate of "
            "one class such as recall, precision[cat], fpr or f1."
        )


def outcomes_of(
    counted: CountedSlice,
    name: MetricName,
    settings: Settings,
    layout: ScoreLayout | None,
    untyped: bool,
) -> Array:
    def meaning(label: Label | None) -> str | None:
        # Until the negative class has a name, every label but the positive one stands for it.
        if layout and layout.classes[0] is None:
            is_positive = label is not None and label_key(label) == label_key(
                settings.positive or 0
            )
            return "positive" if is_positive else ""
        if label is None:
            return None
        return label_key(label) if untyped or name.metric.per_class else repr(label)

    meanings, (truth, pred) = list(map(meaning, counted.labels)), counted.row_labels()
    if name.metric.per_class:
        wanted = next(x for x in (name.label, settings.positive, 1) if x is not None)
        wanted = label_called(wanted, settings.names, settings.labels)
        is_class = np.array([each == meaning(wanted) for each in meanings], np.uint8)
        found = _by_cell(name)[2 * is_class[truth] + is_class[pred]]
    else:
        places = {each: place for place, each in enumerate(meanings)}
        same = np.array([places[each] for each in meanings], np.int32)
        found = (same[truth] != same[pred]).view(np.uint8)
    return np.where(truth < 0, np.uint8(SKIPPED), found) if counted.skipped else found


def _by_cell(name: MetricName) -> Array:
    """For a true negative, a false positive, a false negative and a true positive."""
    assert name.metric.proportion is not None
    tn, fp, fn, tp = np.eye(4)
    hits, trials = name.metric.proportion(ClassCounts(tp, fp, fn, tn))
    is_good = (hits > 0) == (name.metric.better == "higher")
    return np.where(trials > 0, np.where(is_good, SUCCESS, ERROR), NO_TRIAL).astype(np.uint8)
