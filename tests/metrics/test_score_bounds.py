"""Once a sketch has coarsened, its bounds hold the exact value, and stay narrow."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk
from support.scored import DISTRIBUTIONS, class_rows, counted, scored_rows

import fourfold as ff

RANKED = [
    "roc_auc",
    "roc_auc(max_fpr=0.3)",
    "average_precision",
    "average_precision[0]",
    "ks",
    "eer",
]


def assert_within(snapshot, name, exact):
    low, high = snapshot.bounds(name)
    slack = 1e-13 if low == high else 0
    assert low - slack <= exact <= high + slack, name
    assert low <= snapshot.metric(name) <= high, name


@settings(max_examples=200)
@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(4, 120),
    budget=st.sampled_from([1, 2, 3, 5, 8, 30]),
    distinct=st.sampled_from([3, 10, 1000]),
    spread=st.sampled_from([None, 0.1, 4]),
    score_type=st.sampled_from(["probability", "raw"]),
)
def test_bounds_hold_with_ties_weights_and_tiny_budgets(
    seed, rows, budget, distinct, spread, score_type
):
    rng = np.random.default_rng(seed)
    pool = (
        rng.beta(0.3, 0.3, distinct)
        if score_type == "probability"
        else rng.standard_cauchy(distinct)
    )
    scores = rng.choice(pool, rows)
    truth = (rng.random(rows) < np.where(scores > np.median(scores), *rng.random(2))).astype(int)
    truth[:4] = 0, 0, 1, 1
    weights = None if spread is None else rng.lognormal(0, spread, rows)
    coarse = counted(
        truth, scores, score_type, weights=weights, limits=ff.Limits(sketch_bins=budget)
    )
    exact = counted(truth, scores, score_type, weights=weights)
    assert len(coarse.roc_curve().thresholds) - 1 <= max(budget, 2)
    assert_within(coarse, "roc_auc", sk.roc_auc_score(truth, scores, sample_weight=weights))
    assert_within(
        coarse,
        "average_precision",
        sk.average_precision_score(truth, scores, sample_weight=weights),
    )
    for name in RANKED + ["roc_auc_variance"] * (weights is None):
        assert_within(coarse, name, exact.metric(name))
    loss = "log_loss" if score_type == "probability" else "hinge"
    assert coarse.metric(loss) == pytest.approx(exact.metric(loss), rel=1e-12)


@pytest.mark.parametrize("classes", [4, 12])
def test_classes_share_a_budget_and_their_averages_keep_bounds(classes):
    truth, scores = class_rows(2000, classes, "probability")
    coarse = counted(truth, scores, "probability", limits=ff.Limits(sketch_total_bins=400))
    exact = counted(truth, scores, "probability")
    assert 100 < sum(len(coarse.roc_curve(label=k).thresholds) - 1 for k in range(classes)) <= 400
    names = [
        f"{m}.{a}" for m in ("roc_auc", "average_precision") for a in ("macro", "weighted", "micro")
    ]
    for name in names + ["roc_auc_ovo"] * (classes == 4):
        assert_within(coarse, name, exact.metric(name))


@pytest.mark.parametrize("score_type", ["probability", "raw"])
def test_exact_up_to_65536_distinct_scores(score_type):
    rng = np.random.default_rng(0)
    pool = np.r_[rng.random(65_534), 0.7, np.nextafter(0.7, 1)]
    scores = rng.permutation(np.tile(pool, 5))
    truth = rng.random(len(scores)) < scores
    s = counted(truth, scores, score_type)
    assert len(s.roc_curve().thresholds) == 65_537
    for name, oracle in (
        ("roc_auc", sk.roc_auc_score),
        ("average_precision", sk.average_precision_score),
    ):
        assert s.bounds(name) == pytest.approx((oracle(truth, scores),) * 2, rel=1e-12)


def exact_auc_and_precision(truth, scores):
    """By counting in sorted scores, which is several times quicker than scikit-learn."""
    positives, negatives = np.sort(scores[truth]), np.sort(scores[~truth])
    below, through = (np.searchsorted(negatives, positives, side) for side in ("left", "right"))
    tp = len(positives) - np.searchsorted(positives, positives)
    return (below + through).mean() / 2 / len(negatives), (
        tp / (tp + len(negatives) - below)
    ).mean()


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_ten_million_rows_stay_within_narrow_bounds(name):
    score_type, truth, scores = scored_rows(name, 10_000_000)
    s = counted(truth, scores, score_type)
    auc, precision = exact_auc_and_precision(truth, scores)
    assert_within(s, "roc_auc", auc)
    assert_within(s, "average_precision", precision)
    assert np.diff(s.bounds("roc_auc")) <= 2e-4
    assert s.roc_auc() == pytest.approx(auc, abs=1e-5)
    assert len(s.roc_curve().thresholds) <= 65_537
