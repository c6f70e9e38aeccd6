"""What a MultilabelCounter had counted at one moment, and every question that it can answer."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from fourfold.core.class_methods import ClassMethods, ZeroDivision, checked_fill, whole_metric
from fourfold.core.parts import Parts
from fourfold.core.summary import arrow_column, keyed_table
from fourfold.errors import FourfoldError, option, warn
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.kinds.multilabel.parts import multilabel_since, of_label
from fourfold.kinds.multilabel.presenter import WORDING, MultilabelPresenter
from fourfold.kinds.multilabel.reader import MultilabelReader
from fourfold.metrics.counts import Array
from fourfold.metrics.evaluate import apply
from fourfold.metrics.names import Name, named
from fourfold.metrics.scores import curves
from fourfold.metrics.scores.source import require_curves
from fourfold.present.blocks import amount


class MultilabelSnapshot(ClassMethods[MultilabelReader]):
    """Frozen counts. Get one from a MultilabelCounter's `snapshot()`, `evaluate` or `load`.

    Besides the averages over labels, `precision` and its like take `average="samples"`.
    """

    _NAME = "MultilabelSnapshot"
    _SOURCES = "a MultilabelCounter's snapshot()"
    _reader_type, _presenter_type = MultilabelReader, MultilabelPresenter

    @cached_property
    def matrix(self) -> Array:
        """For each label, [[TN, FP], [FN, TP]]. It is read-only, and float64 if weighted."""
        self._reader.require_predictions("The matrix")
        matrix = self._reader.table.reshape(-1, 2, 2).copy()
        matrix.flags.writeable = False
        return matrix.view()

    def to_arrow(self) -> Any:
        """An Arrow table with a row for each group and label: any keys, label, tp, fp, fn, tn."""
        reader = self._reader
        reader.require_predictions("The table")
        tables = [reader.group(code).table for code in range(len(reader.header.groups))]
        tn, fp, fn, tp = np.concatenate(tables or [reader.table]).T
        group, label = np.divmod(np.arange(len(tp)), max(len(self.labels), 1))
        labels = arrow_column(self.labels).take(label)
        counts = {"label": labels, "tp": tp, "fp": fp, "fn": fn, "tn": tn}
        return keyed_table(reader.header, group, counts)

    def __sub__(self, other: "MultilabelSnapshot") -> "MultilabelSnapshot":
        if not isinstance(other, MultilabelSnapshot):
            return NotImplemented
        return type(self)(multilabel_since(self._reader.counted, other._reader.counted))

    @cached_property
    def per_label(self) -> Mapping[Any, Snapshot]:
        """Each label as a two-class Snapshot, whose positive class, 1, is to have the label."""
        return Parts("labels", [(label,) for label in self.labels], self._of_label)

    def _of_label(self, position: int) -> Snapshot:
        return Snapshot(of_label(self._reader.bucketed, position))

    accuracy = whole_metric("accuracy", WORDING["accuracy"][1])
    error_rate = whole_metric("error_rate", WORDING["error_rate"][1])
    hamming_loss = whole_metric("hamming_loss", WORDING["hamming_loss"][1])
    invalid_rate = whole_metric("invalid_rate")
    coverage_error = whole_metric("coverage_error")
    ranking_loss = whole_metric("ranking_loss")
    label_ranking_average_precision = whole_metric("label_ranking_average_precision")
    log_loss = whole_metric("log_loss")
    brier = whole_metric("brier")
    subset_accuracy = accuracy

    def roc_curve(self, *, label: object) -> curves.RocCurve:
        """(fpr, tpr, thresholds) of one label."""
        return self._one(label).roc_curve()

    def precision_recall_curve(self, *, label: object) -> curves.PrecisionRecallCurve:
        """(precision, recall, thresholds) of one label."""
        return self._one(label).precision_recall_curve()

    def det_curve(self, *, label: object) -> curves.DetCurve:
        """(fpr, fnr, thresholds) of one label."""
        return self._one(label).det_curve()

    def calibration_curve(self, bins: int = 15, *, label: object) -> curves.CalibrationCurve:
        """(observed, predicted, support) of one label."""
        return self._one(label).calibration_curve(bins)

    def best_thresholds(
        self, metric: Name = "f1", *, require: str | Iterable[str] = (), level: float | None = None
    ) -> dict[Any, float]:
        """Each label's `best_threshold`, as a dict that a counter takes for `threshold`."""
        require_curves(self._reader.header.settings, "best_thresholds")
        conditions, found = [require] if isinstance(require, str) else list(require), {}
        for label, own in self.per_label.items():
            try:
                found[label] = own.best_threshold(metric, require=conditions, level=level)
            except FourfoldError as error:
                raise FourfoldError(f"For the label {label!r}: {error}") from None
        return found

    def _one(self, label: object) -> Snapshot:
        if not self._reader.classes.labels:
            raise FourfoldError("No rows were counted, so there are no labels yet.")
        return self._of_label(self._reader.classes.position(label))

    def _for_classes(
        self,
        metric: str,
        average: str | None,
        label: object,
        labels: Iterable[object] | None,
        zero_division: ZeroDivision,
        **arguments: Any,
    ) -> Any:
        reader = self._reader
        if average == "binary" and label is None and labels is None and self._reader.classes.labels:
            label = self._reader.classes.labels[reader.position(named(metric, **arguments))]
        if average != "samples":
            return super()._for_classes(metric, average, label, labels, zero_division, **arguments)
        name = named(metric, average=average, label=label, **arguments)
        fill = checked_fill(zero_division, name)
        if labels is not None:
            raise FourfoldError(
                "The samples average covers all the labels that were counted. Leave out "
                f"{option('labels')}, or count only the labels that you want."
            )
        reader.require_predictions(name)
        sizes, amounts = reader.sizes
        undefined = amounts[np.isnan(apply(name, reader.row_counts(sizes)))].sum().item()
        if undefined and zero_division == "warn" and not math.isnan(fill):
            warn(
                f"{metric} is 0/0 for {amount(undefined)} of the rows, which have no true or no "
                "predicted label, and is taken as 0.0. Pass zero_division=0, 1 or NaN to choose."
            )
        return float(reader.over_rows(name, sizes, amounts, fill))
