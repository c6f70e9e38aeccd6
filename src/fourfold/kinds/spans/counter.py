"""The counter for entities."""

from typing import Any

from fourfold.core.counter import BaseCounter, Kind
from fourfold.counting.clusters import with_cluster, with_clusters
from fourfold.inputs.columns import GivenColumns
from fourfold.inputs.single_row import as_item, naming_no_row
from fourfold.kinds.spans.accumulator import SpanAccumulator
from fourfold.kinds.spans.options import SpanOptions
from fourfold.kinds.spans.settings import checked_span_settings
from fourfold.kinds.spans.snapshot import SpanSnapshot
from fourfold.kinds.spans.tally import SpanTally
from fourfold.options.signatures import taking

KIND = Kind(checked_span_settings, SpanAccumulator, SpanTally, SpanSnapshot)


class SpanCounter(BaseCounter[SpanTally, SpanSnapshot]):
    """Counts entities in tagged sentences. One is right only with the right ends and type.

    >>> counter = SpanCounter()
    >>> counter.update(truth=[["B-PER", "I-PER", "B-LOC"]], pred=[["B-PER", "O", "B-LOC"]])
    >>> counter.snapshot().metric("f1.micro")
    0.5

    Args:
        labels: Every tag, in the order of their ids. Any other is then an error.
        names: The tag of each id, as in a model's `id2label`.
        scheme: None for conlleval's lenient rules. With "IOB2", "IOE2", "IOBES" or "BILOU", tags
            that break the scheme are no entity.
        ignore: Skip tokens whose truth is this, as if they were not in the sentence.
        exclude: Types that stay out of every average, or tags that stay out of the tokens'.
        invalid: "miss" takes a prediction that is missing, or no tag, as outside any entity.
        missing: "skip" skips tokens that have a missing value.
    """

    _NAME, _kind = "SpanCounter", KIND

    @taking(SpanOptions)
    def __init__(self, options: SpanOptions) -> None:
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
        """Count whole sentences: all of them or, on an error, none.

        Tags or their ids come as an (N, T) array or as a list for each sentence. `scores` have one
        more axis, the last. `weights` and `by` have a value for each sentence, or for each token.
        Intervals take sentences as independent, or with `cluster` such things as documents.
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
        """Count one sentence."""
        with naming_no_row():
            self._count(
                as_item(GivenColumns(truth, pred, score, weight, with_cluster(by, cluster)))
            )
