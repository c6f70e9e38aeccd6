"""The metrics that need scores.

A per-class formula takes a Ranking, and any other a ScoreSource. Each gives an Estimate.
Those of how a row's scores rank its labels have none, since a multilabel tally sums them.
"""

import math
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from fourfold.errors import FourfoldError, option
from fourfold.metrics.classes import Classes
from fourfold.metrics.counts import ratio
from fourfold.metrics.record import AVERAGES, REQUIRED, Metric, Parameter, is_number, switch
from fourfold.metrics.scores import ranking
from fourfold.metrics.scores.ranking import UNDEFINED, Estimate, mean_estimate
from fourfold.metrics.scores.source import ScoreSource
from fourfold.tally.scores import BRIER, FEW_CLASSES, HINGE, LOG_LOSS, RANKS

_ONE_SIDE = "no row has the class, or every row has"
_ONE_CLASS = "fewer than two classes occur"
_EPSILON = float(np.finfo(np.float64).eps)


def _one_against_one(source: ScoreSource, weighted: bool) -> Estimate:
    if len(source.labels) > FEW_CLASSES:
        raise FourfoldError(
            f"roc_auc_ovo is kept for up to {FEW_CLASSES} classes, and these scores have "
            f"{len(source.labels):,}. Use roc_auc.macro, which takes each class against the rest."
        )
    covered = Classes(source.labels, None, source.settings).is_averaged
    present = [at for at in np.flatnonzero(source.support).tolist() if covered(source.labels[at])]
    pairs = sorted(permutations(present, 2), key=sorted)
    return mean_estimate(
        [ranking.roc_auc(source.ranking(*pair)) for pair in pairs],
        [source.support[list(pair)].sum() for pair in pairs] if weighted else None,
    )


def _log_loss(source: ScoreSource) -> Estimate:
    source.require_probabilities("Log loss")
    return Estimate.exact(source.mean(LOG_LOSS))


@np.errstate(over="ignore")
def _perplexity(source: ScoreSource) -> Estimate:
    return Estimate.exact(np.exp(source.cross_entropy()))


def _brier(source: ScoreSource) -> Estimate:
    source.require_probabilities("The Brier score")
    halved = len(source.labels) == 2 and not source.single
    return Estimate.exact(source.mean(BRIER) / (2 if halved else 1))


def _hinge(source: ScoreSource) -> Estimate:
    if source.settings.score_type == "probability":
        raise FourfoldError(
            "Hinge loss needs margins, and these scores were declared probabilities. Count the "
            f'model\'s decision values with {option("score_type", "raw")} or "logit".'
        )
    return Estimate.exact(source.mean(HINGE))


def _d2_log_loss(source: ScoreSource) -> Estimate:
    loss, shares = _log_loss(source).value, ratio(source.support, source.support.sum())
    if np.count_nonzero(source.support) < 2:
        return UNDEFINED
    baseline = -(shares * np.log(np.clip(shares, _EPSILON, 1 - _EPSILON))).sum()
    return Estimate.exact(1 - loss / baseline)


def _d2_brier(source: ScoreSource) -> Estimate:
    loss, shares = _brier(source).value, ratio(source.support, source.support.sum())
    if np.count_nonzero(source.support) < 2:
        return UNDEFINED
    baseline = (shares * (1 - shares)).sum() / (2 if len(shares) == 2 else 1)
    return Estimate.exact(1 - loss / baseline)


def _top_k_accuracy(source: ScoreSource, k: int) -> Estimate:
    if source.single:
        raise FourfoldError(
            "top_k_accuracy needs one score a class, and these rows have one score. Use accuracy."
        )
    if source.whole is None or not source.support.any():
        return UNDEFINED
    if k >= len(source.labels):
        return Estimate.exact(1)
    if k > (ranks := source.whole.sums.shape[1] - RANKS):
        raise FourfoldError(
            f"top_k_accuracy(k={k}) needs the first {k} places, and only {ranks} "
            f"{'was' if ranks == 1 else 'were'} counted. Declare {option('top_k', k)} or more."
        )
    return Estimate.exact(min(source.mean(RANKS, k), 1))


def _calibration_error(source: ScoreSource, bins: int, largest: bool) -> Estimate:
    observed, predicted, support = source.calibration(bins)
    if not len(support):
        return UNDEFINED
    gaps = np.abs(observed - predicted)
    return Estimate.exact(gaps.max() if largest else np.average(gaps, weights=support))


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 1


_BINS = Parameter("bins", 15, "a whole number, 1 or more", _is_count, "10")
_scored = partial(Metric, needs="scores")
_ranked = partial(_scored, per_class=True, averages=AVERAGES, undefined=_ONE_SIDE)
_loss = partial(_scored, better="lower")
_of_rows = partial(Metric, needs="multilabel")
_skill = partial(_scored, range=(-math.inf, 1), undefined=_ONE_CLASS)

SCORE_METRICS = (
    _ranked(
        names=("roc_auc", "auc", "auroc", "roc_auc_score"),
        title="ROC AUC",
        formula="the area under the curve of recall against the false positive rate (with max_fpr, "
        "its first part, rescaled)",
        sentence="How often a random positive row scores higher than a random negative one: 1 is "
        "perfect, 0.5 is guessing.",
        source="scikit-learn's roc_auc_score",
        compute=ranking.roc_auc,
        parameters=(
            Parameter(
                "max_fpr", 1, "above 0 and at most 1", lambda x: is_number(x) and 0 < x <= 1, "0.1"
            ),
        ),
    ),
    _scored(
        names=("roc_auc_ovo", "hand_till", "roc_auc_hand_till"),
        title="ROC AUC, one against one",
        formula="the mean, over ordered pairs of classes, of the ROC AUC of one against the other",
        sentence="How well the scores tell two classes apart, for an average pair of classes.",
        undefined=_ONE_CLASS,
        source="scikit-learn's roc_auc_score",
        compute=_one_against_one,
        parameters=(switch("weighted"),),
    ),
    _ranked(
        names=("roc_auc_variance", "delong_variance"),
        title="Variance of ROC AUC",
        formula="var(each positive's share of negatives beaten) / positives, plus the same for "
        "negatives",
        sentence="How much the ROC AUC would vary between samples of this size.",
        undefined="either side has fewer than two rows",
        compute=ranking.delong_variance,
        no_interval="it is itself a measure of uncertainty",
        better=None,
        averages=(),
    ),
    _ranked(
        names=("average_precision", "ap", "auprc", "average_precision_score"),
        formula="the sum over thresholds of precision times the gain in recall",
        sentence="Precision, averaged over every level of recall. Guessing scores about the share "
        "of rows that are positive.",
        undefined="no row has the class",
        source="scikit-learn's average_precision_score",
        compute=ranking.average_precision,
    ),
    _ranked(
        names=("ks", "kolmogorov_smirnov"),
        title="Kolmogorov-Smirnov",
        formula="the largest |TPR - FPR| at any threshold",
        sentence="How well the best threshold separates positive rows from negative ones.",
        source="SciPy's ks_2samp",
        compute=ranking.kolmogorov_smirnov,
    ),
    _ranked(
        names=("eer", "equal_error_rate"),
        title="Equal error rate",
        formula="FPR where the ROC curve crosses FPR = FNR",
        sentence="The miss rate at the threshold where it equals the false alarm rate.",
        compute=ranking.equal_error_rate,
        better="lower",
    ),
    _loss(
        names=("log_loss", "logloss"),
        formula="the mean of -ln(the true class's probability), clipped at float64's epsilon",
        sentence="How surprised the model is by the truth. A confident mistake costs a lot.",
        source="scikit-learn's log_loss",
        compute=_log_loss,
        range=(0, math.inf),
    ),
    _loss(
        names=("cross_entropy",),
        formula="log loss, but from logits with no clipping",
        sentence="The loss that training minimises: how surprised the model is by the truth.",
        source="PyTorch's cross_entropy",
        compute=lambda source: Estimate.exact(source.cross_entropy()),
        range=(0, math.inf),
    ),
    _loss(
        names=("perplexity",),
        formula="exp(cross entropy)",
        sentence="The model is as unsure as if it were guessing among this many classes.",
        source="TorchMetrics' Perplexity",
        compute=_perplexity,
        range=(1, math.inf),
    ),
    _loss(
        names=("brier", "brier_score", "brier_score_loss"),
        title="Brier score",
        formula="the mean of (probability - outcome)² summed over classes, halved for two classes",
        sentence="How far the probabilities are from what happened, as a mean squared error.",
        source="scikit-learn's brier_score_loss",
        compute=_brier,
        range=(0, 2),
    ),
    _loss(
        names=("hinge", "hinge_loss"),
        title="Hinge loss",
        formula="the mean of max(0, 1 - the true class's margin)",
        sentence="How far the true class falls short of winning by a margin of 1, on average.",
        source="scikit-learn's hinge_loss",
        compute=_hinge,
        range=(0, math.inf),
    ),
    _skill(
        names=("d2_log_loss", "d2_log_loss_score"),
        title="D² of log loss",
        formula="1 - log loss / the log loss of always giving the classes' shares",
        sentence="Log loss on a scale where 1 is perfect, and 0 is knowing only how common each "
        "class is.",
        source="scikit-learn's d2_log_loss_score",
        compute=_d2_log_loss,
    ),
    _skill(
        names=("d2_brier", "d2_brier_score", "brier_skill_score"),
        title="D² of Brier score",
        formula="1 - Brier score / the Brier score of always giving the classes' shares",
        sentence="The Brier score on a scale where 1 is perfect, and 0 is knowing only how common "
        "each class is.",
        source="scikit-learn's d2_brier_score",
        compute=_d2_brier,
    ),
    _scored(
        names=("top_k_accuracy", "top_k_accuracy_score"),
        title="Top-k accuracy",
        formula="rows whose true class is among the k highest scores / rows",
        sentence="How often the right answer is among the model's first k guesses.",
        source="scikit-learn's top_k_accuracy_score",
        compute=_top_k_accuracy,
        parameters=(Parameter("k", REQUIRED, "a whole number, 1 or more", _is_count, "2"),),
    ),
    _loss(
        names=("ece", "expected_calibration_error"),
        title="Expected calibration error",
        formula="the mean over rows of |observed share - mean probability| in their bin",
        sentence="How far the stated probabilities are from how often they come true, on average.",
        source="TorchMetrics' calibration_error",
        compute=partial(_calibration_error, largest=False),
        parameters=(_BINS,),
    ),
    _loss(
        names=("mce", "maximum_calibration_error"),
        title="Maximum calibration error",
        formula="the largest |observed share - mean probability| of any bin",
        sentence="How far the stated probabilities are from how often they come true, at worst.",
        source="TorchMetrics' calibration_error",
        compute=partial(_calibration_error, largest=True),
        no_interval="its worst bin may be one that these rows have hardly met",
        parameters=(_BINS,),
    ),
    _of_rows(
        names=("coverage_error",),
        formula="mean over rows of the rank of the lowest-scored true label",
        sentence="How many of a row's top-scored labels it takes to include all its true ones.",
        source="scikit-learn's coverage_error",
        range=(0, math.inf),
        better="lower",
    ),
    _of_rows(
        names=("ranking_loss", "label_ranking_loss"),
        formula="mean over rows of the share of (true, other) pairs of labels in the wrong order",
        sentence="How often a wrong label scores at least as high as a true one.",
        source="scikit-learn's label_ranking_loss",
        better="lower",
    ),
    _of_rows(
        names=("label_ranking_average_precision", "lrap", "label_ranking_average_precision_score"),
        formula="mean over rows and their true labels of (true labels ranked as high) / rank",
        sentence="How well each row's scores put its true labels first: 1 is perfect.",
        source="scikit-learn's label_ranking_average_precision_score",
    ),
)
