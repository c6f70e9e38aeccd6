"""The counter for rows that have no labels."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from fourfold.core.counter import BaseCounter, Kind
from fourfold.errors import FourfoldError, RowError, option, warn
from fourfold.inputs.columns import GivenColumns
from fourfold.inputs.single_row import as_batch, naming_no_row
from fourfold.kinds.confusion.accumulator import ConfusionAccumulator
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.kinds.confusion.staging.staged import StagedSlices
from fourfold.kinds.estimating.options import EstimatingOptions
from fourfold.kinds.estimating.settings import EstimatingSettings, checked_estimating_settings
from fourfold.kinds.estimating.snapshot import EstimatingSnapshot
from fourfold.kinds.estimating.tally import EstimatingTally
from fourfold.limits import Limits
from fourfold.storage.container import FilePath


class EstimatingAccumulator(ConfusionAccumulator):
    settings: EstimatingSettings

    def stage(self, columns: GivenColumns) -> StagedSlices:
        # This loads Numba, which merging and reading counts do without.
        from fourfold.kinds.estimating.staging import read_predictions

        calibration = self.settings.calibration
        if (predictions := read_predictions(columns, self._validator, calibration)) is None:
            return StagedSlices([])
        is_guessed = columns.pred is None and self.settings.threshold is None
        if is_guessed and calibration.single and calibration.pred_given and not self.rows:
            warn(
                "The baseline came with its own predictions, and these rows have none, so they are "
                f"cut at {calibration.cutoff}. If the model decides otherwise, pass "
                f"{option('pred')} or {option('threshold')}."
            )
        try:
            return super().stage(predictions.as_counted())
        except RowError as error:
            name = "pred" if error.argument == "truth" else error.argument
            # The type of the scores is the baseline's, so advice to declare another is no help.
            problem = re.sub(
                r" Declare .*score.type.*", " Pass scores like the baseline's.", error.problem
            )
            raise RowError(name, error.row, problem) from None

    def freeze(self) -> EstimatingTally:
        return EstimatingTally.of(super().freeze(), self.settings)


def refuse_clusters(cluster: object) -> None:
    if cluster is not None:
        raise FourfoldError(
            "Clusters change only intervals, and an estimate has none. Leave out "
            f"{option('cluster')}."
        )


KIND: Kind[Any, EstimatingSnapshot] = Kind(
    checked_estimating_settings, EstimatingAccumulator, EstimatingTally, EstimatingSnapshot
)


class EstimatingCounter(BaseCounter[EstimatingTally, EstimatingSnapshot]):
    """Estimates metrics from scores alone, assuming that a score means what it did before.

    >>> import fourfold as ff
    >>> labelled = ff.ConfusionCounter(score_type="probability")
    >>> labelled.update([0, 0, 0, 1, 0, 1, 1, 1], scores=[0.2] * 4 + [0.9] * 4)
    >>> estimating = ff.EstimatingCounter(labelled.snapshot())
    >>> estimating.update(scores=[0.9, 0.9, 0.2])
    >>> estimating.snapshot().metric("precision")
    0.75

    Args:
        baseline: A Snapshot of labelled rows with scores, or its file. The model must not have
            been trained on them. It gives the classes, the type of the scores and the threshold.
        labels: The baseline's classes in another order, if the score columns are in that one.
        threshold: One score a row is positive at or above this. Left out, as in the baseline.
        missing: What None, NaN, a null or a masked entry does to its row.
        names: What to call each label. Left out, as in the baseline.
        exclude: Labels that stay out of every average. Left out, as in the baseline.
        threads: The most threads for a large batch. Left out, all cores.
        limits: Bounds on memory.
    """

    _NAME, _kind = "EstimatingCounter", KIND

    def __init__(
        self,
        baseline: Snapshot | FilePath,
        *,
        labels: Iterable[int | str] | int | None = None,
        threshold: float | None = None,
        missing: Literal["error", "skip"] = "error",
        names: Mapping[Any, str] | Iterable[str] | None = None,
        exclude: Iterable[int | str] | int | None = None,
        threads: int | None = None,
        limits: Limits = Limits(),  # noqa: B008 (frozen)
    ) -> None:
        options = EstimatingOptions(
            labels,
            baseline=baseline,
            threshold=threshold,
            missing=missing,
            names=names,
            exclude=exclude,
            threads=threads,
            limits=limits,
        )
        super().__init__(options)

    def update(
        self,
        *,
        scores: Any,
        pred: Any = None,
        weights: Any = None,
        by: Any = None,
        cluster: Any = None,
    ) -> None:
        """Count a batch: all of it or, on a FourfoldError, none of it.

        Args:
            scores: As the baseline's were: one a row, or one for each class.
            pred: The predicted labels. Left out, they come from `scores`.
            weights: A weight for each row.
            by: A group key for each row, or a dict of several such columns.
            cluster: Refused, since clusters change only intervals and an estimate has none.
        """
        refuse_clusters(cluster)
        self._count(GivenColumns(None, pred, scores, weights, by))

    def add(
        self,
        *,
        score: Any,
        pred: Any = None,
        weight: Any = None,
        by: Any = None,
        cluster: Any = None,
    ) -> None:
        """Count one row."""
        refuse_clusters(cluster)
        with naming_no_row():
            self._count(as_batch(GivenColumns(None, pred, score, weight, by)))
