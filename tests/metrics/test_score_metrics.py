"""Score metrics and curves against scikit-learn and SciPy, where the sketch is exact."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from support.scored import class_rows, counted, sigmoid

import fourfold as ff


def close(expected):
    return pytest.approx(expected, rel=1e-12, abs=1e-13)


@pytest.fixture(params=["distinct", "tied", "weighted", "float32"])
def binary(request):
    rng = np.random.default_rng(0)
    truth = (rng.random(700) < 0.3).astype(int)
    logits = 2 * rng.standard_normal(700) + 2 * truth - 1
    probabilities = sigmoid(logits)
    if request.param in ("tied", "weighted"):
        logits, probabilities = logits.round(1), probabilities.round(2)
    if request.param == "float32":
        logits, probabilities = logits.astype("f4"), probabilities.astype("f4")
    return (
        truth,
        logits,
        probabilities,
        rng.lognormal(size=700) if request.param == "weighted" else None,
    )


@pytest.mark.parametrize("score_type", ["probability", "logit", "raw"])
def test_binary_ranking_metrics_and_curves(binary, score_type):
    truth, logits, probabilities, weights = binary
    scores = probabilities if score_type == "probability" else logits
    s, same = counted(truth, scores, score_type, weights=weights), {"sample_weight": weights}
    assert s.roc_auc() == close(sk.roc_auc_score(truth, scores, **same))
    assert s.bounds("roc_auc") == (s.roc_auc(), s.roc_auc())
    assert s.roc_auc(max_fpr=0.2) == close(sk.roc_auc_score(truth, scores, max_fpr=0.2, **same))
    assert s.average_precision() == close(sk.average_precision_score(truth, scores, **same))
    assert s.average_precision(average="macro") == s.average_precision()
    assert s.average_precision(label=0) == close(
        sk.average_precision_score(1 - truth, -scores, **same)
    )
    roc = sk.roc_curve(truth, scores, drop_intermediate=False, **same)
    for ours, theirs in [
        (s.roc_curve(), roc),
        (s.precision_recall_curve(), sk.precision_recall_curve(truth, scores, **same)),
        (s.det_curve(), sk.det_curve(truth, scores, **same)),
    ]:
        for our_part, their_part in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(our_part, their_part, rtol=1e-12, atol=1e-14)
    crossing = optimize.bisect(lambda x: 1 - x - np.interp(x, *roc[:2]), 0, 1, xtol=1e-14)
    assert s.eer() == close(crossing)
    if weights is None:
        assert s.ks() == close(stats.ks_2samp(scores[truth == 1], scores[truth == 0]).statistic)


@pytest.mark.parametrize("score_type", ["probability", "logit"])
def test_binary_losses(binary, score_type):
    truth, logits, probabilities, weights = binary
    scores = probabilities if score_type == "probability" else logits
    wide = scores.astype(float) if score_type == "probability" else sigmoid(scores.astype(float))
    s, same = counted(truth, scores, score_type, weights=weights), {"sample_weight": weights}
    assert s.log_loss() == close(sk.log_loss(truth, wide, **same))
    assert s.brier() == close(sk.brier_score_loss(truth, wide, **same))
    assert s.d2_log_loss() == close(sk.d2_log_loss_score(truth, wide, **same))
    assert s.d2_brier() == close(sk.d2_brier_score(truth, wide, **same))
    if score_type == "logit":
        assert s.hinge() == close(sk.hinge_loss(truth, scores.astype(float), **same))


def naive_calibration_errors(confidence, hits, weights, bins):
    weights = np.ones(len(hits)) if weights is None else weights
    places = np.searchsorted(np.arange(1, bins) / bins, confidence)
    members = [places == place for place in np.unique(places)]
    gaps = [abs(np.average((hits - confidence)[m], weights=weights[m])) for m in members]
    return np.average(gaps, weights=[weights[m].sum() for m in members]), max(gaps)


@pytest.mark.parametrize("bins", [1, 7, 10, 15, 100])
@pytest.mark.parametrize("score_type", ["probability", "logit"])
def test_binary_calibration(binary, score_type, bins):
    truth, logits, probabilities, weights = binary
    scores = probabilities if score_type == "probability" else logits
    wide = scores.astype(float) if score_type == "probability" else sigmoid(scores.astype(float))
    s = counted(truth, scores, score_type, weights=weights)
    assert (s.ece(bins), s.mce(bins)) == close(naive_calibration_errors(wide, truth, weights, bins))
    if weights is None:
        curve = s.calibration_curve(bins)
        np.testing.assert_allclose(curve[:2], calibration_curve(truth, wide, n_bins=bins), 1e-12)
        assert curve.support.sum() == len(truth)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("score_type", ["probability", "logit", "raw"])
@pytest.mark.parametrize("classes", [3, 10, 11])
def test_class_scores(classes, score_type, weighted):
    truth, scores = class_rows(600, classes, score_type)
    weights = np.random.default_rng(1).lognormal(size=600) if weighted else None
    s, same = (
        counted(truth, scores, score_type, weights=weights, top_k=2),
        {"sample_weight": weights},
    )
    ranked = special.softmax(scores, axis=1) if score_type == "logit" else scores
    hot = np.eye(classes, dtype=int)[truth]
    for average in ("macro", "weighted", "micro", None):
        assert s.roc_auc(average=average) == close(
            sk.roc_auc_score(hot, ranked, average=average, **same)
        )
        assert s.average_precision(average=average) == close(
            sk.average_precision_score(hot, ranked, average=average, **same)
        )
    assert s.metric("roc_auc[2]") == s.roc_auc(label=2) == s.roc_auc(average=None)[2]
    assert s.top_k_accuracy() == close(sk.top_k_accuracy_score(truth, scores, k=2, **same))
    assert s.top_k_accuracy(1) == close(s.accuracy())
    assert s.top_k_accuracy(classes) == 1
    if score_type != "probability":
        assert s.hinge() == close(sk.hinge_loss(truth, scores, **same))
    if score_type == "raw":
        return
    assert s.log_loss() == close(sk.log_loss(truth, ranked, **same))
    assert s.brier() == close(sk.brier_score_loss(truth, ranked, **same))
    assert s.d2_log_loss() == close(sk.d2_log_loss_score(truth, ranked, **same))
    assert s.d2_brier() == close(sk.d2_brier_score(truth, ranked, **same))
    top = ranked.max(axis=1), ranked.argmax(axis=1) == truth
    assert (s.ece(), s.mce()) == close(naive_calibration_errors(*top, weights, 15))
    if classes <= 10 and not weighted:
        for average in ("macro", "weighted"):
            expected = sk.roc_auc_score(truth, ranked, multi_class="ovo", average=average)
            assert s.roc_auc_ovo(weighted=average == "weighted") == close(expected)


def test_two_columns_agree_with_one():
    truth, scores = class_rows(300, 2, "probability")
    two, one = counted(truth, scores, "probability"), counted(truth, scores[:, 1], "probability")
    for name in ("roc_auc", "average_precision", "log_loss", "brier", "d2_brier", "roc_auc_ovo"):
        assert two.metric(name) == close(one.metric(name))


def test_exp_and_log_are_accurate_over_their_whole_range():
    logits = np.r_[np.geomspace(1e-300, 700, 150), np.linspace(0, 40, 150)]
    logits = np.r_[logits, -logits]
    by_logit = counted(np.ones(600, int), logits, "logit", by=np.arange(600)).groups
    probabilities, tiny = (
        np.r_[np.geomspace(1e-20, 1, 300), 1 - np.geomspace(1e-17, 1, 300)],
        2.0**-52,
    )
    by_probability = counted(
        np.ones(600, int), probabilities, "probability", by=np.arange(600)
    ).groups
    for groups, losses in (
        (by_logit, np.clip(np.logaddexp(0, -logits), -np.log1p(-tiny), -np.log(tiny))),
        (by_probability, -np.log(np.clip(probabilities, tiny, 1 - tiny))),
    ):
        np.testing.assert_allclose([g.log_loss() for g in groups.values()], losses, rtol=2e-15)


def test_class_logits_are_ranked_by_their_margin_however_large():
    truth, logits = class_rows(200, 4, "logit")
    logits *= 400
    margins = logits[:, 1] - special.logsumexp(np.delete(logits, 1, axis=1), axis=1)
    thresholds = counted(truth, logits, "logit").roc_curve(label=1).thresholds
    np.testing.assert_allclose(thresholds[1:], np.sort(margins)[::-1], rtol=1e-13)


def test_infinite_scores_rank_and_make_only_the_hinge_infinite():
    s = counted([0, 0, 1, 1], [-np.inf, np.inf, 0.0, np.inf], "logit")
    assert s.roc_auc() == 0.625
    assert s.log_loss() == close(sk.log_loss([0, 0, 1, 1], [0, 1, 0.5, 1]))
    assert s.hinge() == (s + s).hinge() == math.inf
    masked = [[0, -np.inf, -np.inf], [-np.inf, 1, 1], [-np.inf, -np.inf, -np.inf], [np.inf, 0, 0]]
    s = counted([0, 1, 2, 0], masked, "logit")
    assert s.log_loss() == close((math.log(2) + math.log(3)) / 4)
    assert s.roc_auc(label=0) == 1


@pytest.mark.parametrize("scale", [1e-280, 1e280])
def test_the_scale_of_weights_does_not_matter(binary, scale):
    truth, _, scores, _ = binary
    plain = counted(truth, scores, "probability")
    scaled = counted(truth, scores, "probability", weights=np.full(len(truth), scale))
    for name in ("roc_auc", "average_precision", "ks", "eer", "log_loss", "ece", "d2_brier"):
        assert scaled.metric(name) == close(plain.metric(name))


def test_delong_against_its_definition(binary):
    truth, scores, _, _ = binary
    beats = (np.sign(scores[truth == 1][:, None] - scores[truth == 0].astype(float)) + 1) / 2
    variance = sum(beats.mean(axis=a).var(ddof=1) / beats.shape[1 - a] for a in (0, 1))
    s = counted(truth, scores, "raw")
    assert s.metric("roc_auc_variance") == close(variance)
    low, high = stats.norm.interval(0.9, beats.mean(), variance**0.5)
    assert s.interval("roc_auc", 0.9) == pytest.approx((low, high), abs=(high - low) / 20)


def test_the_interval_of_a_small_perfect_sample_has_width():
    s = counted([0] * 10 + [1] * 10, np.arange(20.0), "raw")
    assert s.interval("roc_auc") == pytest.approx((0.8, 1), abs=0.001)
    # One pair is one trial, and Newcombe's interval is then Wilson's.
    pair = counted([0, 1], [0.0, 1.0], "raw")
    assert pair.interval("roc_auc") == close((1 / (1 + stats.norm.ppf(0.975) ** 2), 1))


EVERY_NAME = [
    "roc_auc",
    "roc_auc.macro",
    "roc_auc.micro",
    "roc_auc_ovo",
    "roc_auc_variance",
    "average_precision",
    "ks",
    "eer",
    "log_loss",
    "brier",
    "hinge",
    "d2_log_loss",
    "d2_brier",
    "top_k_accuracy(k=2)",
    "ece",
    "mce",
]


@pytest.mark.parametrize("name", EVERY_NAME)
def test_no_rows_give_nan_and_no_scores_say_what_to_declare(name):
    assert math.isnan(ff.ConfusionCounter(score_type="logit").snapshot().metric(name))
    with pytest.raises(ff.FourfoldError, match="Declare score_type="):
        ff.Snapshot.from_counts(tp=1, fp=1, fn=1, tn=1).metric(name)


@pytest.mark.parametrize(
    ("classes", "score_type", "ask", "message"),
    [
        (3, "raw", lambda s: s.log_loss(), 'Declare score_type="probability" or "logit"'),
        (3, "raw", lambda s: s.calibration_curve(), "declared raw"),
        (3, "probability", lambda s: s.hinge(), "needs margins"),
        (4, "raw", lambda s: s.top_k_accuracy(3), "Declare top_k=3"),
        (3, "raw", lambda s: s.roc_auc(), r"roc_auc\.macro"),
        (3, "raw", lambda s: s.roc_curve(), "label=0"),
        (3, "raw", lambda s: s.roc_auc(label=7), "no label"),
        (3, "raw", lambda s: s.interval("roc_auc_variance[0]"), "no interval"),
        (3, "logit", lambda s: s.ece(7), "must divide"),
        (3, "logit", lambda s: s.ece(0), "1 or more"),
        (11, "raw", lambda s: s.roc_auc_ovo(), "up to 10 classes"),
    ],
)
def test_what_cannot_be_answered_says_what_would_work(classes, score_type, ask, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ask(counted(*class_rows(50, classes, score_type), score_type))


def test_weighted_rows_have_no_delong_variance():
    s = counted([0, 0, 1, 1], [1.0, 3.0, 2.0, 4.0], "raw", weights=[1, 2, 1, 2])
    with pytest.raises(ff.FourfoldError, match="weight"):
        s.metric("roc_auc_variance")
