"""Count metrics against scikit-learn, SciPy, PyCM and exact fractions."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pycm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats.contingency import association
from sklearn import metrics as sk
from support.snapshots import counted, noisy_rows

import fourfold as ff

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 3), st.sampled_from([0.1, 0.5, 1.0, 7.25])),
    min_size=1,
    max_size=15,
)


def close(expected):
    return pytest.approx(expected, rel=1e-12, abs=1e-13, nan_ok=True)


def both_ways(rows, weighted):
    truth, pred, weights = map(list, zip(*rows, strict=True))
    weights = weights if weighted else None
    return counted(truth, pred, weights=weights), truth, pred, {"sample_weight": weights}


@settings(max_examples=100)
@given(
    ROWS,
    st.booleans(),
    st.sampled_from([None, "macro", "micro", "weighted"]),
    st.sampled_from(["warn", 0, 1, np.nan]),
    st.sampled_from([0, 0.5, 2, np.inf]),
    st.data(),
)
def test_per_class_metrics_equal_scikit_learn(rows, weighted, average, zero_division, beta, data):
    s, truth, pred, weights = both_ways(rows, weighted)
    some = st.lists(st.sampled_from(s.labels), min_size=1, unique=True)
    options = {
        "average": average,
        "zero_division": zero_division,
        "labels": data.draw(st.none() | some),
    }
    assert s.precision(**options) == close(sk.precision_score(truth, pred, **options, **weights))
    assert s.recall(**options) == close(sk.recall_score(truth, pred, **options, **weights))
    assert s.f1(**options) == close(sk.f1_score(truth, pred, **options, **weights))
    expected = sk.fbeta_score(truth, pred, beta=beta, **options, **weights)
    assert s.fbeta(beta, **options) == close(expected)
    if zero_division is not np.nan:
        assert s.jaccard(**options) == close(sk.jaccard_score(truth, pred, **options, **weights))


@settings(max_examples=80)
@given(ROWS, st.booleans())
def test_table_metrics_equal_scikit_learn(rows, weighted):
    s, truth, pred, weights = both_ways(rows, weighted)
    assert s.accuracy() == close(sk.accuracy_score(truth, pred, **weights))
    assert s.error_rate() == close(sk.zero_one_loss(truth, pred, **weights))
    assert s.hamming_loss() == close(sk.hamming_loss(truth, pred, **weights))
    assert s.balanced_accuracy() == close(sk.balanced_accuracy_score(truth, pred, **weights))
    if len(set(truth)) > 1:
        expected = sk.balanced_accuracy_score(truth, pred, adjusted=True, **weights)
        assert s.balanced_accuracy(adjusted=True) == close(expected)
    constant = min(len(set(truth)), len(set(pred))) == 1
    assert s.mcc() == close(0 if constant else sk.matthews_corrcoef(truth, pred, **weights))
    for scale in (None, "linear", "quadratic"):
        assert s.kappa(scale) == close(sk.cohen_kappa_score(truth, pred, weights=scale, **weights))
    tables = sk.multilabel_confusion_matrix(truth, pred, **weights).reshape(-1, 4).T
    for ours, theirs in zip((s.tn, s.fp, s.fn, s.tp), tables, strict=True):
        assert ours(average=None) == close(theirs)
    for axis in (None, "true", "pred", "all"):
        expected = sk.confusion_matrix(truth, pred, normalize=axis, **weights)
        assert np.nan_to_num(s.confusion_matrix(normalize=axis)) == close(expected)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=12))
def test_likelihood_ratios_equal_scikit_learn(rows):
    truth, pred = np.array(rows, int).T
    s = counted(truth, pred, labels=2)
    ours = (s.positive_likelihood_ratio(), s.negative_likelihood_ratio())
    assert ours == close(sk.class_likelihood_ratios(truth, pred, labels=[0, 1]))


@pytest.mark.parametrize("seed", range(4))
def test_chosen_labels_and_information_equal_scikit_learn(seed):
    truth, pred = noisy_rows(seed, 60, 6)
    s, order = counted(truth, pred, labels=8), [4, 7, 0, 2]
    assert (
        s.confusion_matrix(labels=order) == sk.confusion_matrix(truth, pred, labels=order)
    ).all()
    for scale in ("linear", "quadratic"):
        expected = sk.cohen_kappa_score(truth, pred, labels=order, weights=scale)
        assert s.kappa(scale, labels=order) == close(expected)
    assert s.mutual_information() == close(sk.mutual_info_score(truth, pred))
    assert s.normalized_mutual_information() == close(sk.normalized_mutual_info_score(truth, pred))
    assert s.cramers_v() == close(association(sk.cluster.contingency_matrix(truth, pred)))


PYCM_CLASSES = {
    "specificity": "TNR", "npv": "NPV", "fpr": "FPR", "fnr": "FNR", "fdr": "FDR", "for": "FOR",
    "prevalence": "PRE", "informedness": "BM", "markedness": "MK", "gmean": "GM",
    "fowlkes_mallows": "G", "diagnostic_odds_ratio": "DOR", "lr_plus": "PLR", "lr_minus": "NLR",
    "iou": "J", "fbeta(2)": "F2", "support": "P", "predicted": "TOP",
}  # fmt: skip
PYCM_TABLES = {
    "scott_pi": "PI", "gwet_ac1": "AC1", "krippendorff_alpha": "Alpha", "cramers_v": "V",
    "kappa": "Kappa", "mcc": "Overall_MCC", "specificity.macro": "TNR_Macro",
    "specificity.micro": "TNR_Micro", "npv.macro": "NPV_Macro", "fpr.micro": "FPR_Micro",
}  # fmt: skip


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_metrics_beyond_scikit_learn_equal_pycm(classes):
    truth, pred = noisy_rows(classes, 600, classes)
    s, theirs = counted(truth, pred), pycm.ConfusionMatrix(truth.tolist(), pred.tolist())
    for name, attribute in PYCM_CLASSES.items():
        ours = [s.metric(f"{name}[{label}]") for label in s.labels]
        assert ours == close([getattr(theirs, attribute)[label] for label in s.labels]), name
    for name, attribute in PYCM_TABLES.items():
        assert s.metric(name) == close(getattr(theirs, attribute)), name
    assert s.mutual_information() == close(theirs.MutualInformation * math.log(2))


def exact_values(matrix):
    size, n = len(matrix), sum(map(sum, matrix))
    cells = [(i, j, Fraction(matrix[i][j], n)) for i in range(size) for j in range(size)]
    truth = [sum(p for i, _, p in cells if i == k) for k in range(size)]
    pred = [sum(p for _, j, p in cells if j == k) for k in range(size)]
    right, chance = sum(p for i, j, p in cells if i == j), np.dot(truth, pred)
    pooled = sum(((t + p) / 2) ** 2 for t, p in zip(truth, pred, strict=True))
    tp = cells[0][2]
    fp, fn = pred[0] - tp, truth[0] - tp
    tn = 1 - tp - fp - fn
    phi = sum((p - truth[i] * pred[j]) ** 2 / (truth[i] * pred[j]) for i, j, p in cells)

    def weighted_kappa(power):
        seen = sum(abs(i - j) ** power * p for i, j, p in cells)
        return 1 - seen / sum(abs(i - j) ** power * truth[i] * pred[j] for i, j, _ in cells)

    def log(x):
        with localcontext(prec=80):
            return Fraction((Decimal(x.numerator) / x.denominator).ln())

    information = sum(p * log(p / truth[i] / pred[j]) for i, j, p in cells)
    spread = (1 - np.dot(truth, truth)) * (1 - np.dot(pred, pred))
    return {
        "accuracy": right,
        "error_rate": 1 - right,
        "mcc": (right - chance) / math.sqrt(spread),
        "kappa": (right - chance) / (1 - chance),
        "kappa(weights=linear)": weighted_kappa(1),
        "kappa(weights=quadratic)": weighted_kappa(2),
        "scott_pi": (right - pooled) / (1 - pooled),
        "cramers_v": math.sqrt(phi / (size - 1)),
        "mutual_information": information,
        "nmi": -2 * information / sum(p * log(p) for p in truth + pred),
        "specificity[0]": tn / (tn + fp),
        "npv[0]": tn / (tn + fn),
        "f1[0]": 2 * tp / (2 * tp + fp + fn),
        "informedness[0]": tp / (tp + fn) + tn / (tn + fp) - 1,
        "markedness[0]": tp / (tp + fp) + tn / (tn + fn) - 1,
        "specificity.micro": 1 - (1 - right) / (size - 1),
    }


COUNTS = st.builds(lambda bits, more: 2**bits + more, st.integers(0, 59), st.integers(0, 3))


@given(st.sampled_from([2, 3]), st.lists(COUNTS, min_size=9, max_size=9))
def test_metrics_stay_accurate_at_any_count(size, counts):
    matrix = [counts[row * size : (row + 1) * size] for row in range(size)]
    s = ff.Snapshot.from_matrix(matrix)
    assert s.rows == sum(map(sum, matrix))
    assert s.tn(label=0) == sum(sum(row[1:]) for row in matrix[1:])
    for name, expected in exact_values(matrix).items():
        assert s.metric(name) == close(float(expected)), name


@pytest.mark.parametrize("scale", [2**30, 2**58, 2.0**-700])
def test_products_do_not_overflow(scale):
    s = ff.Snapshot.from_matrix([[4 * scale, scale], [scale, 4 * scale]])
    assert (s.mcc(), s.kappa(), s.informedness(), s.cramers_v()) == close((0.6,) * 4)
    assert s.diagnostic_odds_ratio() == 16


def test_one_row_in_a_quintillion_still_shows():
    s = ff.Snapshot.from_counts(tp=2**60 + 1, fp=2**60, fn=2**60, tn=2**60)
    for value in (s.mcc(), s.kappa(), s.informedness(), s.cramers_v()):
        assert value == pytest.approx(2.0**-62, rel=1e-12, abs=0)


def test_tiny_weights_survive_beside_large_ones():
    s = counted([0, 0, 1, 1], [0, 1, 0, 1], weights=[3e-20, 1e-20, 0.1, 0.7])
    assert s.specificity() == close(0.75)
    assert math.isnan(counted([1, 1, 1], [1, 0, 2], weights=[0.1, 0.2, 0.3]).specificity(label=1))


def test_expected_cost():
    s = ff.Snapshot.from_counts(tp=5, fp=3, fn=5, tn=87)
    assert s.expected_cost([[0, 1], [10, 0]]) == s.expected_cost(fp=1, fn=10) == 0.53
    assert s.expected_cost({(0, 1): 1, (1, 0): 10}) == 0.53
    assert s.metric("expected_cost(costs=[[0, 1], [10, -2]])") == 0.43
    for wrong in ({}, {"fp": 1}, {"costs": np.eye(3)}, {"costs": [[0, np.nan], [1, 0]]}):
        with pytest.raises(ff.FourfoldError, match="cost"):
            s.expected_cost(**wrong)


def test_published_weighted_kappas(public_data, manifest):
    import pandas as pd

    frame = pd.read_csv(public_data / "yardstick_hpc_cv.csv")
    s = counted(frame.obs, frame.pred, labels=["VF", "F", "M", "L"])
    published = [x for x in manifest["yardstick_hpc_cv.csv"]["published"] if "kappa" in x["metric"]]
    assert len(published) == 2
    for entry in published:
        ours = s.kappa(entry["metric"].split()[0])
        assert ours == pytest.approx(entry["value"], abs=entry["tolerance"])
