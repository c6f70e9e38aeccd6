"""The metrics of a whole confusion table."""

import math
from functools import partial
from typing import Any

import numpy as np

from fourfold.errors import FourfoldError, listed, option
from fourfold.metrics import agreement
from fourfold.metrics.counts import Array, ConfusionTable, ratio
from fourfold.metrics.record import Metric, Parameter, is_number, switch

_ONE_CLASS = "truth and predictions are all one and the same class"
_SCALES = ("linear", "quadratic")
_WEIGHTS = Parameter("weights", None, " or ".join(_SCALES), lambda x: x in _SCALES, "quadratic")
_beyond_chance = partial(Metric, range=(-1, 1), undefined=_ONE_CLASS)


def _right(table: ConfusionTable) -> tuple[Array, Array]:
    right, wrong = table.counts.tp.sum(axis=-1), table.counts.fn.sum(axis=-1)
    return right, right + wrong


def _wrong(table: ConfusionTable) -> tuple[Array, Array]:
    return table.counts.fn.sum(axis=-1), _right(table)[1]


def _invalid(table: ConfusionTable) -> tuple[Array, Array]:
    return table.sum(table.amounts * (table.pred == table.classes.invalid)), table.total


def _balanced_accuracy(table: ConfusionTable, adjusted: bool) -> Array:
    counts = table.counts
    recalls = ratio(counts.tp, counts.tp + counts.fn)
    if counts.averaged is not None:
        recalls = np.where(counts.averaged, recalls, np.nan)
    classes = (~np.isnan(recalls)).sum(axis=-1)
    total = np.nansum(recalls, axis=-1)
    return ratio(total - 1, np.maximum(classes - 1, 0)) if adjusted else ratio(total, classes)


def _expected_cost(table: ConfusionTable, costs: Any, fp: float | None, fn: float | None) -> Array:
    classes = table.classes
    if (costs is None) == (fp is None and fn is None) or (fp is None) != (fn is None):
        raise FourfoldError(
            "expected_cost needs either fp and fn, as in expected_cost(fp=1, fn=5), "
            "or a matrix with truth in rows, as in expected_cost(costs=[[0, 1], [5, 0]])."
        )
    if not classes.labels:
        return np.full(table.total.shape, np.nan)
    if costs is not None:
        if len(costs) != len(classes.labels):
            raise FourfoldError(
                f"costs has {len(costs)} rows. It needs a row and a column for each of the "
                f"{len(classes.labels):,} labels, in their order: {listed(classes.labels)}."
            )
        each = np.asarray(costs, np.float64)[table.truth, table.pred]
    elif classes.positive is None:
        raise FourfoldError(
            "expected_cost(fp=..., fn=...) needs a positive class. Name one with "
            f"{option('positive')}, or pass a matrix of costs."
        )
    else:
        positive = classes.position(classes.positive)
        truth, pred = table.truth == positive, table.pred == positive
        each = np.float64(fp) * (pred & ~truth) + np.float64(fn) * (truth & ~pred)
    return ratio(table.sum(table.amounts * each), table.total)


def _is_cost(value: Any) -> bool:
    return is_number(value) and math.isfinite(value)


def _is_cost_matrix(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(row, list) and len(row) == len(value) and all(map(_is_cost, row))
        for row in value
    )


TABLE_METRICS = (
    Metric(
        names=("rows",),
        formula="N",
        sentence="Rows counted, whatever their weights.",
        compute=lambda table: table.total if table.rows is None else table.sum(table.rows),
        range=(0, math.inf),
        better=None,
        is_count=True,
        truth_only=True,
        undefined="",
    ),
    Metric(
        names=("accuracy", "accuracy_score", "subset_accuracy", "exact_match"),
        formula="right / N",
        sentence="How often the model is right.",
        with_numbers="Of all {trials}, the model got {hits} right ({share}).",
        proportion=_right,
        source="scikit-learn's accuracy_score",
    ),
    Metric(
        names=("error_rate", "zero_one_loss"),
        formula="wrong / N",
        sentence="How often the model is wrong.",
        with_numbers="Of all {trials}, the model got {hits} wrong ({share}).",
        proportion=_wrong,
        better="lower",
        source="scikit-learn's zero_one_loss",
    ),
    Metric(
        names=("invalid_rate",),
        formula="invalid / N",
        sentence="How often the model gives no answer, or one that is not among the labels.",
        with_numbers="Of all {trials}, {hits} got an invalid prediction ({share}).",
        proportion=_invalid,
        better="lower",
    ),
    Metric(
        names=("hamming_loss",),
        formula="mistaken labels / all labels",
        sentence="The share of labels that are wrong: with one label a row, the error rate.",
        proportion=_wrong,
        better="lower",
        source="scikit-learn's hamming_loss",
    ),
    Metric(
        names=("balanced_accuracy", "balanced_accuracy_score"),
        formula="the mean of the classes' recalls",
        sentence="What accuracy would be if every class were equally common.",
        compute=_balanced_accuracy,
        parameters=(switch("adjusted"),),
        undefined="there are no rows or, if adjusted, truth has one class",
        source="scikit-learn's balanced_accuracy_score",
    ),
    Metric(
        names=("mcc", "matthews_corrcoef", "matthews_correlation", "phi"),
        title="Matthews correlation",
        formula="cov(truth, prediction) / sqrt(var(truth) * var(prediction))",
        sentence="How well predictions follow truth: 1 is perfect, 0 is no better than guessing.",
        compute=agreement.mcc,
        range=(-1, 1),
        undefined="there are no rows; with a constant side it is 0",
        source="scikit-learn's matthews_corrcoef",
    ),
    _beyond_chance(
        names=("kappa", "cohen_kappa", "cohen_kappa_score"),
        title="Cohen's kappa",
        formula="1 - disagreement / disagreement by chance",
        sentence="Accuracy without the lucky guesses: 1 is perfect, 0 is no better than guessing.",
        compute=agreement.kappa,
        parameters=(_WEIGHTS,),
        source="scikit-learn's cohen_kappa_score",
    ),
    _beyond_chance(
        names=("scott_pi", "scotts_pi"),
        title="Scott's pi",
        formula="1 - disagreement / sum(p * (1 - p)), with p a class's share of both sides",
        sentence="Like kappa, but it takes truth and model to have the same mix of classes.",
        compute=agreement.scott_pi,
        source="PyCM's PI",
    ),
    _beyond_chance(
        names=("gwet_ac1", "ac1", "gwets_ac1"),
        title="Gwet's AC1",
        formula="1 - disagreement / (1 - sum(p * (1 - p)) / (classes - 1))",
        sentence="Like kappa, but it does not drop when one class dominates.",
        compute=agreement.gwet_ac1,
        source="PyCM's AC1",
    ),
    _beyond_chance(
        names=("krippendorff_alpha", "krippendorffs_alpha"),
        title="Krippendorff's alpha",
        formula="1 - (1 - Scott's pi) * (2 * N - 1) / (2 * N)",
        sentence="Scott's pi, corrected for small samples. Weights are taken as frequencies.",
        compute=agreement.krippendorff_alpha,
        source="PyCM's Alpha",
    ),
    Metric(
        names=("cramers_v", "cramer_v"),
        title="Cramér's V",
        formula="sqrt(chi-squared / N / (min(true classes, predicted classes) - 1))",
        sentence="How strongly predictions are tied to truth, whether or not the labels match.",
        compute=agreement.cramers_v,
        undefined="truth or predictions are all one class",
        source="SciPy's association",
    ),
    Metric(
        names=("mutual_information", "mutual_info", "mutual_info_score", "mi"),
        formula="sum(cell * ln(cell / (row * column))), in shares of N",
        sentence="How much a prediction tells about the truth, in nats.",
        compute=agreement.mutual_information,
        range=(0, math.inf),
        source="scikit-learn's mutual_info_score",
    ),
    Metric(
        names=("normalized_mutual_information", "nmi"),
        title="Normalised mutual information",
        formula="2 * mutual information / (entropy of truth + entropy of predictions)",
        sentence="Mutual information on a scale from 0 to 1.",
        compute=agreement.normalized_mutual_information,
        undefined="truth and predictions are each all one class",
        source="scikit-learn's normalized_mutual_info_score",
    ),
    Metric(
        names=("expected_cost", "cost"),
        formula="sum(cell * its cost) / N",
        sentence="The mean cost of a prediction, given the cost of each kind of outcome.",
        compute=_expected_cost,
        parameters=(
            Parameter("costs", None, "a square matrix of finite numbers", _is_cost_matrix),
            Parameter("fp", None, "a finite number", _is_cost, "1"),
            Parameter("fn", None, "a finite number", _is_cost, "5"),
        ),
        range=(-math.inf, math.inf),
        better="lower",
    ),
)
