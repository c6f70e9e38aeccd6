"""The counter for rows that have any number of labels."""

from typing import Any

from fourfold.core.counter import BaseCounter, Kind
from fourfold.counting.clusters import with_cluster, with_clusters
from fourfold.inputs.columns import GivenColumns
from fourfold.inputs.single_row import as_batch, naming_no_row
from fourfold.kinds.multilabel.accumulator import MultilabelAccumulator
from fourfold.kinds.multilabel.options import MultilabelOptions
from fourfold.kinds.multilabel.settings import checked_multilabel_settings
from fourfold.kinds.multilabel.snapshot import MultilabelSnapshot
from fourfold.kinds.multilabel.tally import MultilabelTally
from fourfold.options.signatures import taking

KIND = Kind(
    checked_multilabel_settings,
    MultilabelAccumulator,
    MultilabelTally,
    MultilabelSnapshot,
    on_device=True,
)


class MultilabelCounter(BaseCounter[MultilabelTally, MultilabelSnapshot]):
    """Counts rows that have any number of labels. Any number of threads may use one at once.

    >>> counter = MultilabelCounter()
    >>> counter.update(truth=[["cat", "dog"], ["cat"], []], pred=[["cat"], ["cat"], []])
    >>> counter.snapshot().f1(average="micro")
    0.8

    Args:
        labels: A sequence, which fixes their order, or n for range(n). Any other label is then an
            error. Left out, they are the columns of a matrix, or are discovered and sorted.
        missing: "skip" leaves out rows with None, NaN or a null. By default they are an error.
        invalid: "miss" counts a prediction that is missing, or not among `labels`, as wrong.
        names: What to call each label in reports and keys: a dict, or a list for 0..n-1.
        exclude: Labels that stay out of every average. Their rows still count.
        score_type: "probability", "logit" or "raw". It turns on ROC AUC, log loss and the like.
        curves: False is faster, but gives up ROC AUC, curves and the choice of thresholds.
        threshold: A label is predicted at or above this: one number, one for each label in order,
            or a dict by label. 0.5 for probabilities, 0 for logits and none for raw scores.
        lists: What rows that are lists hold. Needed only where both readings make sense, as with
            [0, 1].
        separator: What stands between the labels in a cell of text. Left out, "|", ";" or ",".
        threads: The most threads for a large batch. Left out, all cores.
        limits: Bounds on memory.
    """

    _NAME, _kind = "MultilabelCounter", KIND

    @taking(MultilabelOptions)
    def __init__(self, options: MultilabelOptions) -> None:
        super().__init__(options)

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

        Args:
            truth: A matrix of 0 and 1 with a column for each label (an array, a tensor, a frame or
                a SciPy sparse matrix), or for each row a list, a set or a text of its labels.
            pred: The predicted labels, in any of those forms. Left out, they come from `scores`.
            scores: A score for each row and label.
            weights: A weight for each row.
            by: A group key for each row, or a dict of several such columns.
            cluster: An id, such as a user's, whose rows are not independent. Intervals and tests
                then allow for that.
        """
        by = with_clusters(by, cluster, self._accumulator.threads)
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
        """Count one row. `score` has a number for each label, in order or as a dict."""
        row = GivenColumns(truth, pred, score, weight, with_cluster(by, cluster))
        with naming_no_row():
            self._count(as_batch(row, label_sets=True))
