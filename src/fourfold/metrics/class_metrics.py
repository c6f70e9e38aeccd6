"""The metrics of one class against the rest, each from its TP, FP, FN and TN."""

import math
from functools import partial
from typing import Any

import numpy as np

from fourfold.metrics.counts import Array, ClassCounts, ratio
from fourfold.metrics.record import AVERAGES, REQUIRED, Metric, Parameter, is_number

_NO_TRUTH = "no row has the class"
_ALL_TRUTH = "every row has the class"
_NEVER_PREDICTED = "the class is never predicted"
_ALWAYS_PREDICTED = "the class is always predicted"
_NEVER_SEEN = "the class is in neither truth nor predictions"

_BETA = Parameter("beta", REQUIRED, "a number, 0 or more", lambda b: is_number(b) and b >= 0, "2")
_per_class = partial(Metric, per_class=True, averages=AVERAGES)


def _count(name: str, title: str, parts: tuple[int, ...], sentence: str, **rest: Any) -> Metric:
    """`parts` are the places, among TP, FP, FN and TN, of the counts to add."""

    def compute(counts: ClassCounts) -> Array:
        return np.asarray(sum(counts.exact[part] for part in parts))

    return Metric(
        names=(name,),
        title=title,
        formula=" + ".join(("TP", "FP", "FN", "TN")[part] for part in parts),
        sentence=sentence,
        undefined="",
        source="scikit-learn's multilabel_confusion_matrix",
        compute=compute,
        proportion=lambda counts: (compute(counts), counts.total),
        from_proportion=lambda share, trials: share * trials,
        range=(0, math.inf),
        per_class=True,
        is_count=True,
        **rest,
    )


def _fbeta(counts: ClassCounts, beta: float) -> Array:
    # Dividing through by the larger weight lets beta reach 0 and infinity.
    missed, false = (beta * beta, 1.0) if beta <= 1 else (1.0, 1 / beta / beta)
    hits = (missed + false) * counts.tp
    return ratio(hits, hits + missed * counts.fn + false * counts.fp)


def _rate(part: Array, rest: Array) -> Array:
    return ratio(part, part + rest)


CLASS_METRICS = (
    _count(
        "tp", "True positives", (0,), "Rows of the class that the model found.", better="higher"
    ),
    _count("fp", "False positives", (1,), "Rows wrongly predicted as the class.", better="lower"),
    _count(
        "fn", "False negatives", (2,), "Rows of the class that the model missed.", better="lower"
    ),
    _count(
        "tn", "True negatives", (3,), "Rows rightly predicted as another class.", better="higher"
    ),
    _count(
        "support",
        "Support",
        (0, 2),
        "Rows that really have the class.",
        better=None,
        truth_only=True,
    ),
    _count("predicted", "Predicted", (0, 1), "Rows predicted as the class.", better=None),
    _per_class(
        names=("precision", "ppv", "positive_predictive_value"),
        formula="TP / (TP + FP)",
        proportion=lambda c: (c.tp, c.tp + c.fp),
        sentence="When the model predicts the class, how often it is right.",
        with_numbers="Of the {trials} predicted as {label}, {hits} really had it ({share}).",
        undefined=_NEVER_PREDICTED,
        zero_division=True,
        source="scikit-learn's precision_score",
    ),
    _per_class(
        names=("recall", "sensitivity", "tpr", "true_positive_rate", "hit_rate"),
        formula="TP / (TP + FN)",
        proportion=lambda c: (c.tp, c.tp + c.fn),
        sentence="When a row really has the class, how often the model finds it.",
        with_numbers="Of the {trials} whose truth is {label}, the model found {hits} ({share}) "
        "and missed {misses} ({rest}).",
        undefined=_NO_TRUTH,
        zero_division=True,
        source="scikit-learn's recall_score",
    ),
    _per_class(
        names=("specificity", "tnr", "true_negative_rate", "selectivity"),
        formula="TN / (TN + FP)",
        proportion=lambda c: (c.tn, c.tn + c.fp),
        sentence="When a row does not have the class, how often the model says so.",
        with_numbers="Of the {trials} whose truth is not {label}, the model cleared {hits} "
        "({share}) and raised a false alarm on {misses}.",
        undefined=_ALL_TRUTH,
        source="PyCM's TNR",
    ),
    _per_class(
        names=("npv", "negative_predictive_value"),
        title="Negative predictive value",
        formula="TN / (TN + FN)",
        proportion=lambda c: (c.tn, c.tn + c.fn),
        sentence="When the model rules the class out, how often it is right.",
        with_numbers="Of the {trials} not predicted as {label}, {hits} really did not have it "
        "({share}).",
        undefined=_ALWAYS_PREDICTED,
        source="PyCM's NPV",
    ),
    _per_class(
        names=("fpr", "false_positive_rate", "fallout"),
        title="False positive rate",
        formula="FP / (FP + TN)",
        proportion=lambda c: (c.fp, c.fp + c.tn),
        sentence="When a row does not have the class, how often the model raises a false alarm.",
        with_numbers="Of the {trials} whose truth is not {label}, {hits} got a false alarm "
        "({share}).",
        better="lower",
        undefined=_ALL_TRUTH,
        source="PyCM's FPR",
    ),
    _per_class(
        names=("fnr", "false_negative_rate", "miss_rate"),
        title="False negative rate",
        formula="FN / (FN + TP)",
        proportion=lambda c: (c.fn, c.fn + c.tp),
        sentence="When a row really has the class, how often the model misses it.",
        with_numbers="Of the {trials} whose truth is {label}, the model missed {hits} ({share}).",
        better="lower",
        undefined=_NO_TRUTH,
        source="PyCM's FNR",
    ),
    _per_class(
        names=("fdr", "false_discovery_rate"),
        title="False discovery rate",
        formula="FP / (FP + TP)",
        proportion=lambda c: (c.fp, c.fp + c.tp),
        sentence="When the model predicts the class, how often it is a false alarm.",
        with_numbers="Of the {trials} predicted as {label}, {hits} did not have it ({share}).",
        better="lower",
        undefined=_NEVER_PREDICTED,
        source="PyCM's FDR",
    ),
    _per_class(
        names=("for", "false_omission_rate"),
        title="False omission rate",
        formula="FN / (FN + TN)",
        proportion=lambda c: (c.fn, c.fn + c.tn),
        sentence="When the model rules the class out, how often the row had it after all.",
        with_numbers="Of the {trials} not predicted as {label}, {hits} had it ({share}).",
        better="lower",
        undefined=_ALWAYS_PREDICTED,
        source="PyCM's FOR",
    ),
    _per_class(
        names=("prevalence", "base_rate"),
        formula="(TP + FN) / N",
        proportion=lambda c: (c.tp + c.fn, c.total),
        sentence="How common the class really is.",
        with_numbers="Of all {trials}, the truth is {label} for {hits} ({share}).",
        better=None,
        truth_only=True,
        source="PyCM's PRE",
    ),
    _per_class(
        names=("selection_rate", "detection_prevalence"),
        formula="(TP + FP) / N",
        proportion=lambda c: (c.tp + c.fp, c.total),
        sentence="How often the model predicts the class.",
        with_numbers="Of all {trials}, the model predicted {label} for {hits} ({share}).",
        better=None,
    ),
    _per_class(
        names=("f1", "dice", "f1_score", "f_measure"),
        formula="2 * TP / (2 * TP + FP + FN)",
        sentence="Precision and recall in one number, which is high only when both are.",
        compute=lambda c: _fbeta(c, 1),
        proportion=lambda c: (c.tp, c.tp + c.fp + c.fn),
        from_proportion=lambda iou, trials: 2 * iou / (1 + iou),
        undefined=_NEVER_SEEN,
        zero_division=True,
        source="scikit-learn's f1_score",
    ),
    _per_class(
        names=("fbeta", "fbeta_score"),
        title="F-beta",
        formula="(1 + beta^2) * TP / ((1 + beta^2) * TP + FP + beta^2 * FN)",
        sentence="Like F1, but recall matters beta times as much as precision.",
        compute=_fbeta,
        parameters=(_BETA,),
        undefined=_NEVER_SEEN,
        zero_division=True,
        source="scikit-learn's fbeta_score",
    ),
    _per_class(
        names=("iou", "jaccard", "jaccard_score", "threat_score", "csi"),
        title="Intersection over union",
        formula="TP / (TP + FP + FN)",
        proportion=lambda c: (c.tp, c.tp + c.fp + c.fn),
        sentence="How well the true and the predicted rows of the class overlap.",
        with_numbers="Of the {trials} whose truth or prediction is {label}, both are for {hits} "
        "({share}).",
        undefined=_NEVER_SEEN,
        zero_division=True,
        source="scikit-learn's jaccard_score",
    ),
    _per_class(
        names=("informedness", "youden", "youden_j"),
        formula="TP / (TP + FN) + TN / (TN + FP) - 1",
        sentence="Recall minus the false alarm rate: 1 is perfect, 0 is no better than guessing.",
        compute=lambda c: ratio(c.determinant, c.product(c.tp + c.fn, c.tn + c.fp)),
        range=(-1, 1),
        undefined="no row has the class, or every row has",
        source="PyCM's BM",
    ),
    _per_class(
        names=("markedness",),
        formula="TP / (TP + FP) + TN / (TN + FN) - 1",
        sentence="How much more common the class is where the model predicts it than elsewhere.",
        compute=lambda c: ratio(c.determinant, c.product(c.tp + c.fp, c.tn + c.fn)),
        range=(-1, 1),
        undefined="the class is never predicted, or always is",
        source="PyCM's MK",
    ),
    _per_class(
        names=("gmean", "g_mean", "geometric_mean"),
        title="G-mean",
        formula="sqrt(TP / (TP + FN) * TN / (TN + FP))",
        sentence="Recall and specificity in one number, which is high only when both are.",
        compute=lambda c: np.sqrt(_rate(c.tp, c.fn) * _rate(c.tn, c.fp)),
        undefined="no row has the class, or every row has",
        source="PyCM's GM",
    ),
    _per_class(
        names=("fowlkes_mallows",),
        title="Fowlkes-Mallows index",
        formula="TP / sqrt((TP + FP) * (TP + FN))",
        sentence="Precision and recall in one number, like F1 but kinder when they differ.",
        compute=lambda c: np.sqrt(_rate(c.tp, c.fp) * _rate(c.tp, c.fn)),
        undefined="no row has the class, or it is never predicted",
        source="PyCM's G",
    ),
    _per_class(
        names=("positive_likelihood_ratio", "lr_plus", "lr_positive", "plr"),
        formula="(TP / (TP + FN)) / (FP / (FP + TN))",
        sentence="How many times higher the odds of the class become when the model predicts it.",
        compute=lambda c: ratio(_rate(c.tp, c.fn), _rate(c.fp, c.tn)),
        range=(0, math.inf),
        undefined="no row has the class, or there is no false positive",
        source="scikit-learn's class_likelihood_ratios",
    ),
    _per_class(
        names=("negative_likelihood_ratio", "lr_minus", "lr_negative", "nlr"),
        formula="(FN / (TP + FN)) / (TN / (FP + TN))",
        sentence="How much of the odds of the class is left when the model rules it out.",
        compute=lambda c: ratio(_rate(c.fn, c.tp), _rate(c.tn, c.fp)),
        range=(0, math.inf),
        better="lower",
        undefined="no row has the class, or there is no true negative",
        source="scikit-learn's class_likelihood_ratios",
    ),
    _per_class(
        names=("diagnostic_odds_ratio", "dor"),
        formula="(TP * TN) / (FP * FN)",
        sentence="How many times higher the odds of an alarm are when the class is really there.",
        compute=lambda c: ratio(c.product(c.tp, c.tn), c.product(c.fp, c.fn)),
        range=(0, math.inf),
        undefined="there is no false positive, or no false negative",
        source="PyCM's DOR",
    ),
)
