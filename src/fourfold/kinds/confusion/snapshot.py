"""What a counter had counted at one moment, and every question that it can answer."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fourfold.core.class_methods import ClassMethods, chosen_positions, whole_metric
from fourfold.core.summary import arrow_column, keyed_table
from fourfold.errors import FourfoldError, shown, warn
from fourfold.kinds.confusion import building
from fourfold.kinds.confusion.plotting import Plots
from fourfold.kinds.confusion.presenter import ConfusionPresenter
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.metrics.classes import Classes
from fourfold.metrics.counts import Array, ConfusionTable, ratio
from fourfold.metrics.evaluate import value_of_table
from fourfold.metrics.names import Name, named, parse_name
from fourfold.metrics.record import is_number
from fourfold.metrics.requirement import parse_requirement
from fourfold.metrics.scores import curves, thresholds
from fourfold.tally.merge import typed
from fourfold.tally.scores import ScoreTally
from fourfold.tally.settings import Settings, whole_number
from fourfold.tally.vocabulary import ordered_labels
from fourfold.uncertainty.intervals import optional_level

_AXES = {"truth": 1, "true": 1, "pred": 0, "all": None}


class Snapshot(ClassMethods[ConfusionReader]):
    """Frozen counts. Get one from a counter's `snapshot()`, `evaluate`, `load` or `from_counts`.

    >>> screen = Snapshot.from_counts(tp=5, fp=3, fn=5, tn=87)
    >>> screen.accuracy(), screen.precision(), screen.metric("recall")
    (0.92, 0.625, 0.5)

    The methods for scores, curves and thresholds need a counter with `score_type`.
    """

    _NAME = "Snapshot"
    _SOURCES = "Snapshot.from_matrix, Snapshot.from_counts or a counter's snapshot()"
    _reader_type, _presenter_type = ConfusionReader, ConfusionPresenter

    @classmethod
    def from_counts(cls, *, tp: float, fp: float, fn: float, tn: float) -> "Snapshot":
        """Build a snapshot from four counts. Its labels are 0 and 1, and 1 is positive."""
        for name, count in {"tp": tp, "fp": fp, "fn": fn, "tn": tn}.items():
            building.check_count(name, count)
        return cls.from_matrix([[tn, fp], [fn, tp]])

    @classmethod
    def from_matrix(
        cls, matrix: object, labels: object = None, rows: str = "truth", *, positive: object = None
    ) -> "Snapshot":
        """Build a snapshot from a confusion matrix. If its rows are predictions, pass rows="pred".

        >>> Snapshot.from_matrix([[8, 2], [1, 9]], labels=["cat", "dog"]).recall(label="cat")
        0.8

        Amounts that are not all whole are taken as weights, with one row for each non-zero cell.
        """
        return cls(building.from_matrix(matrix, labels, rows, positive))

    @property
    def positive(self) -> Any:
        """The positive class, or None."""
        return self._reader.positive

    @cached_property
    def matrix(self) -> Array:
        """Truth in rows and predictions in columns. It is read-only, and float64 if weighted."""
        matrix = self.confusion_matrix()
        matrix.flags.writeable = False
        return matrix.view()

    @property
    def plot(self) -> Plots:
        """Plots for matplotlib: `plot.matrix()`, `plot.roc()`, `plot.slices()` and more."""
        return Plots(self)

    def to_arrow(self) -> Any:
        """The non-zero cells as an Arrow table: any group keys, truth, pred, count, any weight."""
        self._reader.table_for("The matrix")
        cells, labels = self._reader.tally.cells, arrow_column(self.labels)
        counts = {"truth": labels.take(cells.truth), "pred": labels.take(cells.pred)}
        counts["count"] = cells.rows
        if cells.weights is not None:
            counts["weight"] = cells.amounts
        return keyed_table(self._reader.header, cells.group, counts)

    def __sub__(self, other: "Snapshot") -> "Snapshot":
        if not isinstance(other, Snapshot):
            return NotImplemented
        return type(self)(building.confusion_since(self._reader.counted, other._reader.counted))

    accuracy = whole_metric("accuracy")
    error_rate = whole_metric("error_rate")
    invalid_rate = whole_metric("invalid_rate")
    hamming_loss = whole_metric("hamming_loss")
    mcc = whole_metric("mcc")
    scott_pi = whole_metric("scott_pi")
    gwet_ac1 = whole_metric("gwet_ac1")
    krippendorff_alpha = whole_metric("krippendorff_alpha")
    cramers_v = whole_metric("cramers_v")
    mutual_information = whole_metric("mutual_information")
    normalized_mutual_information = whole_metric("normalized_mutual_information")

    def balanced_accuracy(self, *, adjusted: bool = False) -> float:
        """The mean of the classes' recalls. If `adjusted`, it is scaled so that guessing gets 0."""
        return self.metric(named("balanced_accuracy", adjusted=adjusted))

    def kappa(self, weights: str | None = None, *, labels: Iterable[object] | None = None) -> float:
        """Cohen's kappa. `weights` is "linear" or "quadratic", over the order of the labels.

        `labels` gives another order, and keeps only the rows whose two labels are both in it.
        """
        name = named("kappa", weights=weights)
        if labels is None:
            return self.metric(name)
        return float(value_of_table(name, _among(self._reader.table_for(name), labels)))

    def expected_cost(
        self, costs: Any = None, *, fp: float | None = None, fn: float | None = None
    ) -> float:
        """The mean cost of a row.

        `costs` is a matrix laid out as `matrix` is, or {(truth, pred): cost} where other cells
        cost nothing. Or give the costs of a false positive and of a false negative.
        """
        if not isinstance(costs, Mapping) or fp is not None or fn is not None:
            costs = costs.to_numpy() if hasattr(costs, "to_numpy") else costs
            return self.metric(named("expected_cost", costs=costs, fp=fp, fn=fn))
        table, spent = self._reader.table_for("expected_cost"), []
        for pair, cost in costs.items():
            if not isinstance(pair, tuple) or len(pair) != 2 or not is_number(cost):
                raise FourfoldError(
                    f"costs has {shown(pair)}: {shown(cost)}. Write it as (truth, pred): number."
                )
            truth, pred = map(self._reader.classes.position, pair)
            cell = (table.truth == truth) & (table.pred == pred)
            spent += [cost * amount for amount in table.amounts[cell].tolist()]
        return float(ratio(math.fsum(spent), table.total))

    def confusion_matrix(
        self, *, labels: Iterable[object] | None = None, normalize: str | None = None
    ) -> Array:
        """A new matrix, of chosen labels or of all, with truth in rows.

        `normalize` divides by the sum of each row ("truth"), of each column ("pred") or of "all".
        """
        if normalize is not None and normalize not in tuple(_AXES):
            raise FourfoldError(f'normalize is {shown(normalize)}. Use "truth", "pred" or "all".')
        table = self._reader.table_for("The matrix")
        table = table if labels is None else _among(table, labels)
        matrix = self._reader.dense(table)
        if normalize is None:
            return matrix
        return ratio(matrix, matrix.sum(axis=_AXES[normalize], keepdims=True))

    def most_confused(self, top: int | None = 10) -> list[tuple[Any, Any, float]]:
        """The commonest mistakes as (truth, pred, count), the largest first.

        >>> Snapshot.from_matrix([[8, 2], [1, 9]], labels=["cat", "dog"]).most_confused(1)
        [('cat', 'dog', 2)]
        """
        top = top if top is None else whole_number("top", top, least=0)
        return self._reader.most_confused(top)

    def ks(self, *, average: str | None = "binary", label: object = None) -> Any:
        """The widest gap between recall and FPR at any threshold, with the options of `roc_auc`."""
        return self._of_scores("ks", average, label)

    def eer(self, *, average: str | None = "binary", label: object = None) -> Any:
        """The error rate where FPR and FNR are equal, with the options of `roc_auc`."""
        return self._of_scores("eer", average, label)

    def roc_auc_ovo(self, *, weighted: bool = False) -> float:
        """Hand and Till's mean ROC AUC over pairs of classes, for up to 10 classes."""
        return self.metric(named("roc_auc_ovo", weighted=weighted))

    log_loss = whole_metric("log_loss")
    cross_entropy = whole_metric("cross_entropy")
    perplexity = whole_metric("perplexity")
    brier = whole_metric("brier")
    hinge = whole_metric("hinge")
    d2_log_loss = whole_metric("d2_log_loss")
    d2_brier = whole_metric("d2_brier")

    def top_k_accuracy(self, k: int | None = None) -> float:
        """How often the true class is among the `k` highest scores, by default the `top_k`."""
        k = self._reader.header.settings.top_k if k is None else k
        return self.metric(named("top_k_accuracy") if k is None else named("top_k_accuracy", k=k))

    def ece(self, bins: int = 15) -> float:
        """The mean gap between stated probability and observed share, over equal bins."""
        return self.metric(named("ece", bins=bins))

    def mce(self, bins: int = 15) -> float:
        """The largest gap between stated probability and observed share, over equal bins."""
        return self.metric(named("mce", bins=bins))

    def roc_curve(self, *, label: object = None) -> curves.RocCurve:
        """(fpr, tpr, thresholds) of the positive class, or of `label` against the rest."""
        return curves.roc_curve(self._reader.scores.ranking("roc_curve", label))

    def precision_recall_curve(self, *, label: object = None) -> curves.PrecisionRecallCurve:
        """(precision, recall, thresholds) of the positive class, or of `label`."""
        ranking = self._reader.scores.ranking("precision_recall_curve", label)
        return curves.precision_recall_curve(ranking)

    def det_curve(self, *, label: object = None) -> curves.DetCurve:
        """(fpr, fnr, thresholds) of the positive class, or of `label` against the rest."""
        return curves.det_curve(self._reader.scores.ranking("det_curve", label))

    def calibration_curve(self, bins: int = 15) -> curves.CalibrationCurve:
        """(observed, predicted, support) of the positive class, or of each row's top class."""
        return self._reader.scores.calibration_curve(bins)

    def at_threshold(self, threshold: float, *, label: object = None) -> Self:
        """The snapshot of these rows, had scores at or above `threshold` been called positive.

        With one score a class, it is that of `label` against the rest. It warns where the
        threshold falls inside a bin of the sketch, so that the counts are estimates, which
        have no `bounds` and meet no requirement.
        """
        reader, tally = self._reader, typed(self._reader.counted)
        header, source = tally.header, reader.scores.source
        position = reader.thresholded_class("at_threshold", label)
        threshold = _checked_threshold(threshold, header.settings)
        if threshold == header.settings.threshold and source.single:
            return self
        header = replace(header, settings=replace(header.settings, threshold=threshold))
        if tally.scores is None or header.layout is None:
            return type(self)(replace(tally, header=header))
        kept: ScoreTally | None = tally.scores
        if len(header.layout.classes) == 2:
            # The negative stays unnamed where it was, so that the result merges as its source does.
            pair = [header.layout.classes[at] for at in (1 - position, position)]
            # A layout has 0 and 1 where the labels are False and True.
            counted = [next((x for x in self.labels if x == each), each) for each in pair]
            labels = ordered_labels([*header.labels, *counted], header.settings)
        else:
            labels = reader.two_classes(position).labels
            names = tuple(map(str, labels))
            pair, kept = list(labels), None
            header = replace(header, settings=Settings(names, positive=names[1]), layout=None)
        column, places = 0 if source.single else position, [labels.index(x) for x in pair]
        cells, estimate, warning = thresholds.cells_at(
            tally.scores,
            column,
            source.side(position),
            threshold,
            (places[0], places[1]),
            bool(reader.header.groups),
        )
        cells = thresholds.with_squares_of(cells, tally.cells)
        if warning:
            warn(warning)
        hints = replace(header.hints, pred_given=False)
        header = replace(header, labels=labels, predicted=True, hints=hints)
        return type(self)(ConfusionTally(header, cells, kept, estimate))

    def best_threshold(
        self,
        metric: Name = "f1",
        *,
        require: str | Iterable[str] = (),
        label: object = None,
        level: float | None = None,
    ) -> float:
        """The threshold at which a metric of the counts is best, for use with `at_threshold`.

        `metric` may be a cost, as in "expected_cost(fp=1, fn=5)". `require` holds conditions
        such as "precision >= 0.9". Of equally good thresholds, it is one with the fewest errors.
        With a `level` such as 0.95, the conditions hold on new rows with that confidence.
        """
        if (level := optional_level(level)) is not None:
            self._reader.require_plain_rows("a threshold that holds on new rows")
        name, source = parse_name(metric), self._reader.scores.source
        conditions = [require] if isinstance(require, str) else require
        requirements = [parse_requirement(condition) for condition in conditions]
        if any(requirement.each_group for requirement in requirements):
            raise FourfoldError(
                "best_threshold judges all rows together. Leave out 'for each group', "
                "or call it on one of the groups."
            )
        if label is None and not source.single:
            label = name.label
        position = self._reader.thresholded_class("best_threshold", label)
        highest = 1.0 if source.settings.score_type == "probability" else math.inf
        ranking, classes = source.ranking(position), self._reader.two_classes(position)
        return thresholds.best_threshold(ranking, classes, name, requirements, highest, level)


def _among(table: ConfusionTable, labels: Iterable[object]) -> ConfusionTable:
    """The cells whose truth and prediction are both among the labels, in that order."""
    positions = chosen_positions(labels, table.classes)
    places = np.full(len(table.classes.labels) + 1, -1)
    places[positions] = np.arange(len(positions))
    truth, pred = places[table.truth], places[table.pred]
    kept = (truth >= 0) & (pred >= 0)
    return replace(
        table,
        classes=Classes(tuple(range(len(positions)))),
        truth=truth[kept],
        pred=pred[kept],
        amounts=table.amounts[kept],
        rows=None,
        squares=None,
    )


def _checked_threshold(threshold: float, settings: Settings) -> float:
    if not is_number(threshold):
        raise FourfoldError(f"threshold is {shown(threshold)}. It must be a number.")
    if settings.score_type == "probability" and not 0 <= threshold <= 1:
        raise FourfoldError(
            f"threshold is {threshold}, and these scores are probabilities. Use one from 0 to 1."
        )
    return float(threshold)
