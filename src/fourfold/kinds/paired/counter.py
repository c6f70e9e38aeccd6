"""The counter that compares two models on the same rows."""

from typing import Any

from fourfold.core.counter import BaseCounter, Kind
from fourfold.counting.clusters import with_cluster, with_clusters
from fourfold.errors import FourfoldError
from fourfold.inputs.columns import GivenColumns
from fourfold.inputs.single_row import as_batch, naming_no_row
from fourfold.kinds.confusion.options import ConfusionOptions
from fourfold.kinds.paired.accumulator import PairedAccumulator
from fourfold.kinds.paired.snapshot import PairedSnapshot
from fourfold.kinds.paired.tally import PairedTally
from fourfold.options.signatures import taking
from fourfold.tally.settings import checked_settings

KIND = Kind(checked_settings, PairedAccumulator, PairedTally, PairedSnapshot)


class PairedCounter(BaseCounter[PairedTally, PairedSnapshot]):
    """Counts truth, model A and model B jointly. The arguments are ConfusionCounter's.

    A row that is skipped is skipped for both models.
    """

    _NAME, _kind = "PairedCounter", KIND

    @taking(ConfusionOptions)
    def __init__(self, options: ConfusionOptions) -> None:
        super().__init__(options)

    def update(
        self,
        truth: Any,
        a: Any = None,
        b: Any = None,
        *,
        scores_a: Any = None,
        scores_b: Any = None,
        weights: Any = None,
        by: Any = None,
        cluster: Any = None,
    ) -> None:
        """Count a batch of both models' labels or scores: all of it or, on an error, none."""
        if (a is None) != (b is None) or (a is None and scores_a is scores_b is None):
            raise FourfoldError("A comparison needs the predictions of both models, a and b.")
        if (scores_a is None) != (scores_b is None):
            raise FourfoldError(
                "A comparison needs the scores of both models: scores_a and scores_b."
            )
        by = with_clusters(by, cluster, self._accumulator.threads)
        self._accumulator.update(GivenColumns(truth, a, scores_a, weights, by, b, scores_b))

    def add(
        self,
        truth: Any,
        a: Any = None,
        b: Any = None,
        *,
        score_a: Any = None,
        score_b: Any = None,
        weight: Any = None,
        by: Any = None,
        cluster: Any = None,
    ) -> None:
        """Count one event."""
        by, axis = with_cluster(by, cluster), self._accumulator.settings.class_axis
        of_a = as_batch(GivenColumns(truth, a, score_a, weight, by), class_axis=axis)
        of_b = as_batch(GivenColumns(truth, b, score_b), class_axis=axis)
        with naming_no_row():
            scores = {"scores_a": of_a.scores, "scores_b": of_b.scores}
            self.update(
                of_a.truth, of_a.pred, of_b.pred, **scores, weights=of_a.weights, by=of_a.by
            )
