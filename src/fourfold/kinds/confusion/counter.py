"""The counter for one label a row."""

from typing import Any, cast

from numpy import ndarray

from fourfold.core.counter import BaseCounter, Kind
from fourfold.core.snapshot import reader_of
from fourfold.counting.accumulator import Accumulator
from fourfold.counting.clusters import with_cluster, with_clusters
from fourfold.errors import warn
from fourfold.inputs.columns import GivenColumns
from fourfold.kinds.confusion.options import ConfusionOptions
from fourfold.kinds.confusion.single_events import EventAccumulator
from fourfold.kinds.confusion.slips import likely_slips
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.kinds.confusion.staging.quick_views import MOST_ROWS, quick_view
from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.options.signatures import taking
from fourfold.tally.settings import checked_settings

KIND = Kind(checked_settings, EventAccumulator, ConfusionTally, Snapshot, on_device=True)


class ConfusionCounter(BaseCounter[ConfusionTally, Snapshot]):
    """Counts hits and misses batch by batch. Any number of threads may use one at once.

    >>> counter = ConfusionCounter()
    >>> counter.update(truth=["cat", "cat", "dog"], pred=["cat", "dog", "dog"])
    >>> counter.snapshot().recall(label="cat")
    0.5

    Args:
        labels: All the labels in order, or a number n for 0 to n-1. Any other is then an error.
            By default they are found in the rows, and sorted.
        positive: The class that the model looks for, which `precision()` and `recall()` are about.
            By default it is 1 or True, if the labels are 0 and 1 or booleans.
        ignore: Skip rows whose truth is this label, such as 255 or -100.
        missing: "skip" leaves out rows with None, NaN or a null. By default they are an error.
        invalid: "miss" counts a prediction that is missing, or not among `labels`, as wrong.
        names: What to call each label in reports and keys: a dict, or a list for 0..n-1.
        exclude: Labels that stay out of every average. Their rows still count.
        score_type: "probability", "logit" or "raw". It turns on ROC AUC, log loss and the like.
        curves: False is faster, but gives up ROC AUC, curves and the choice of a threshold.
        threshold: The lowest score that counts as positive. By default it is 0.5 for
            probabilities and 0 for logits. Raw scores have no default.
        top_k: The largest k that top-k accuracy will be asked for.
        class_axis: The axis of class scores: 1 for (N, C, H, W).
        flatten: True counts each item of a many-axis `pred` as a row, as for pixels and tokens.
        threads: The most threads for a large batch. Left out, all cores.
        limits: Bounds on memory.
    """

    _NAME, _kind = "ConfusionCounter", KIND
    _accumulator: EventAccumulator

    @taking(ConfusionOptions)
    def __init__(self, options: ConfusionOptions) -> None:
        super().__init__(options)

    def _start(self, accumulator: Accumulator[ConfusionTally, Any]) -> None:
        self._accumulator = cast("EventAccumulator", accumulator)
        self._lock, self._ticks = accumulator.lock, self._accumulator.ticks

    def snapshot(self) -> Snapshot:
        """The counts so far, frozen."""
        snapshot = super().snapshot()
        for message in likely_slips(reader_of(snapshot)):
            warn(message)
        return snapshot

    def update(
        self,
        truth: Any,
        pred: Any = None,
        *,
        scores: Any = None,
        weights: Any = None,
        by: Any = None,
        cluster: Any = None,
    ) -> None:
        """Count a batch: all of it or, on a FourfoldError, none of it.

        Each argument is a NumPy, Arrow, pandas, polars or torch array, or a list. Tensors on a GPU
        are counted there.

        Args:
            truth: The true labels.
            pred: The predicted labels. Left out, they come from `scores`.
            scores: One score a row, for the positive class, or one for each class.
            weights: A weight for each row, or for each item of truth's first axis.
            by: Group keys, shaped like weights, or a dict of several such columns.
            cluster: An id, such as a user's, whose rows are not independent. Intervals and tests
                then allow for that.
        """
        accumulator = self._accumulator
        if cluster is not None:
            by = with_clusters(by, cluster, accumulator.threads)
        with self._lock:
            path = accumulator.short_path or accumulator.open_short_path()
            if scores is weights is by is None and (dtypes := path.plain_dtypes):
                # Written out in place, since every call adds a twentieth to a small batch.
                labels = truth if type(truth) is ndarray else quick_view(truth)
                other = pred if type(pred) is ndarray else quick_view(pred)
                if (
                    type(labels) is type(other) is ndarray
                    and labels.dtype in dtypes
                    and other.dtype in dtypes
                    and labels.ndim == other.ndim == 1
                    and len(labels) <= MOST_ROWS
                    and path.count(labels, other, path.lookup, path.matrix)
                ):
                    return
            elif path.add(truth, pred, scores, weights, by):
                return
        self._count(GivenColumns(truth, pred, scores, weights, by))

    def add(
        self,
        truth: Any,
        pred: Any = None,
        *,
        score: Any = None,
        weight: Any = None,
        by: Any = None,
        cluster: Any = None,
    ) -> None:
        """Count one row. `score` is a number, or one for each class. `by` is a key, or a dict."""
        if score is weight is by is cluster is None:
            try:
                self._ticks[truth][pred]()
                return
            except (KeyError, TypeError):
                pass
        self._collect()
        self._accumulator.add(truth, pred, score, weight, with_cluster(by, cluster))
