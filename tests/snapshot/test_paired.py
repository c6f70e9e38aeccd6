import csv
import io
import json
import math
import pickle

import numpy as np
import pytest
from sklearn import metrics as sk
from statsmodels.stats.contingency_tables import mcnemar
from support.snapshots import render

import fourfold as ff
from fourfold.metrics.catalogue import CATALOGUE
from fourfold.metrics.names import example_of


def models(rows=600, classes=3, seed=0):
    random = np.random.default_rng(seed)
    truth = random.choice(classes, rows, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    a = np.where(random.random(rows) < 0.7, truth, random.integers(0, classes, rows))
    change = random.random(rows)
    b = np.where(change < 0.2, truth, np.where(change < 0.26, random.integers(0, classes, rows), a))
    return truth, a, b


def compared(truth, a, b, *, by=None, weights=None, **settings):
    counter = ff.PairedCounter(**settings)
    counter.update(truth, a, b, by=by, weights=weights)
    return counter.snapshot()


def alone(truth, pred, **columns):
    counter = ff.ConfusionCounter()
    counter.update(truth, pred, **columns)
    return counter.snapshot()


def test_each_model_is_what_it_would_be_alone():
    truth, a, b = models()
    by = np.array(["x", "y", None], object)[np.arange(600) % 3]
    s = compared(truth, a, b, by=by)
    assert s.a == alone(truth, a, by=by)
    assert s.b == alone(truth, b, by=by)
    assert s.fixed == ((a != truth) & (b == truth)).sum()
    assert s.broke == ((a == truth) & (b != truth)).sum()


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(("fixed", "broke"), [(0, 1), (3, 3), (12, 4), (4, 5), (5000, 4700)])
def test_mcnemar_equals_statsmodels(fixed, broke, exact):
    counts = [20, fixed, broke, 7]
    s = compared(*(np.repeat(x, counts) for x in ([1, 1, 1, 1], [1, 0, 1, 0], [1, 1, 0, 0])))
    ours = s.mcnemar(exact=exact)
    theirs = mcnemar([[20, broke], [fixed, 7]], exact=exact, correction=False)
    assert [ours.both_right, ours.fixed, ours.broke, ours.both_wrong] == counts
    assert (ours.statistic, ours.p_value) == pytest.approx((theirs.statistic, theirs.pvalue))
    assert s.difference("accuracy").p_value == pytest.approx(s.mcnemar(exact=False).p_value)


def _from_matrix(name, m):
    tp, truths, preds = np.einsum("...ii->...i", m), m.sum(-1), m.sum(-2)
    n, chance = truths.sum(-1), (truths * preds).sum(-1)
    spread = np.sqrt((n * n - (truths**2).sum(-1)) * (n * n - (preds**2).sum(-1)))
    return {
        "accuracy": tp.sum(-1) / n,
        "recall[1]": (tp / truths)[..., 1],
        "precision[1]": (tp / preds)[..., 1],
        "f1[0]": (2 * tp / (truths + preds))[..., 0],
        "f1.macro": (2 * tp / (truths + preds)).mean(-1),
        "mcc": (n * tp.sum(-1) - chance) / spread,
        "kappa": (n * tp.sum(-1) - chance) / (n * n - chance),
    }[name]


@pytest.mark.parametrize(
    "name", ["accuracy", "recall[1]", "precision[1]", "f1[0]", "f1.macro", "mcc", "kappa"]
)
def test_the_interval_is_close_to_a_bootstrap_of_rows(name):
    truth, a, b = models(1500)
    picks = np.random.default_rng(1).integers(0, 1500, (3000, 1500))
    a_values, b_values = (
        _from_matrix(name, np.stack([np.bincount(x, minlength=9) for x in cells]).reshape(-1, 3, 3))
        for cells in ((3 * truth + a)[picks], (3 * truth + b)[picks])
    )
    low, high = np.quantile(b_values - a_values, [0.025, 0.975])
    found = compared(truth, a, b).difference(name)
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.06 * (high - low))
    assert found.p_value == pytest.approx(1 - abs(np.sign(b_values - a_values).mean()), abs=0.03)


def test_values_equal_scikit_learn_with_weights_too():
    truth, a, b = models()
    for weights in (None, np.random.default_rng(0).random(600)):
        found = compared(truth, a, b, weights=weights).difference("f1.macro", None)
        f1 = [sk.f1_score(truth, p, average="macro", sample_weight=weights) for p in (a, b)]
        assert (found.a, found.b, found.value) == pytest.approx((*f1, f1[1] - f1[0]))


@pytest.mark.parametrize(
    "metric", [m for m in CATALOGUE.values() if m.needs == "counts"], ids=lambda m: m.name
)
def test_every_count_metric_has_an_interval_round_its_difference(metric):
    truth, a, b = models(classes=2)
    s, stem = compared(truth, a, b), example_of(metric)
    if metric.name == "expected_cost":
        stem = "expected_cost(fp=1, fn=5)"
    for name in (stem, *(f"{stem}.{average}" for average in metric.averages[:1])):
        found = s.difference(name)
        assert found.value == pytest.approx(s.b.metric(name) - s.a.metric(name))
        assert found.low <= found.value <= found.high
        assert (found.low < found.high) != metric.truth_only
        assert (found.p_value < 0.05) == (not found.low <= 0 <= found.high)


@pytest.mark.parametrize("name", ["accuracy", "recall", "precision", "f1", "f1.macro", "mcc"])
def test_agreement_on_a_few_rows_proves_little(name):
    rows = [0, 1] * 10
    found = compared(rows, rows, rows).difference(name)
    assert found.low < -0.05 and found.high > 0.05
    assert found.value == 0 and found.p_value > 0.9


@pytest.mark.parametrize("label", [1, "only"])
@pytest.mark.parametrize("name", ["accuracy", "f1.macro", "balanced_accuracy"])
def test_one_label_alone_still_has_an_interval(name, label):
    found = compared(*[[label] * 5] * 3).difference(name)
    assert found.low < 0 < found.high


def test_the_seed_fixes_the_draws_whatever_the_groups():
    truth, a, b = models()
    s = compared(truth, a, b)
    assert s.difference("mcc") == compared(truth, a, b, by=np.arange(600) % 7).difference("mcc")
    assert s.difference("mcc", seed=1) != s.difference("mcc")


def test_what_was_fixed_and_broken():
    s = compared(list("cccddd"), list("ddcddf"), list("ccdddc"))
    assert s.most_fixed() == [("c", "d", 2)]
    assert s.most_broken() == [("c", "d", 1)]
    assert "B fixed 2 rows that A got wrong, and broke 1 that A got right" in s.report()


def test_groups_are_comparisons_of_their_own_rows():
    truth, a, b = models()
    by = {"os": np.array(["x", "y"])[np.arange(600) % 2], "day": np.arange(600) % 3}
    s = compared(truth, a, b, by=by)
    rows = (by["os"] == "y") & (by["day"] == 2)
    own = compared(truth[rows], a[rows], b[rows])
    assert len(s.groups) == 6 and ("z", 1) not in s.groups
    assert s.groups["y", 2] == own
    assert sum(s.groups.values()) == compared(truth, a, b)
    entry = s.to_dict(["accuracy", "mcc", "precision[1]"])["groups"][-1]
    assert entry["key"] == {"os": "y", "day": 2}
    assert entry["mcnemar"]["p_value"] == own.mcnemar().p_value
    for name, ends in entry["intervals"].items():
        assert ends == pytest.approx([own.difference(name).low, own.difference(name).high])


def test_the_group_that_b_harms_comes_first():
    truth = np.ones(300, int)
    b = np.where(np.arange(300) >= 280, 0, 1)
    report = compared(truth, truth, b, by=np.arange(300) // 100).report(top=2)
    assert report.split("Groups: accuracy")[1].splitlines()[2].split()[:4] == [
        "2",
        "100",
        "0",
        "20",
    ]


def test_gates_are_on_the_difference():
    truth, a, b = models(3000)
    s = compared(truth, a, b, by=np.arange(3000) < 12)
    found = s.difference("accuracy")
    assert s.check("accuracy > -0.03", level=0.95).verdict == "passed"
    assert s.check("accuracy > 0.5").exit_status == 1
    assert s.check(f"accuracy >= {found.value}").verdict == "passed"
    assert s.check(f"accuracy >= {found.value}", level=0.95).exit_status == 3
    each = s.check("accuracy > -0.05 for each group", level=0.95)
    assert [outcome.verdict for outcome in each.outcomes] == ["passed", "inconclusive"]
    with pytest.raises(AssertionError, match="failed"):
        s.require("f1.macro > 0.5")
    with pytest.raises(ff.FourfoldError, match="needs groups"):
        compared(truth, a, b).check("accuracy > 0 for each group")


def test_an_undefined_difference_is_inconclusive():
    s = compared([0, 1], [0, 0], [0, 1])
    assert math.isnan(s.difference("precision").low)
    assert s.check("precision > 0").verdict == "inconclusive"
    assert s.to_dict()["metrics"]["precision"] is None


def test_weights_refuse_only_the_exact_test():
    s = compared([0, 1, 1], [0, 0, 1], [0, 1, 1], weights=[1, 2.5, 1], by=list("xxy"))
    with pytest.raises(ff.FourfoldError, match="weights"):
        s.mcnemar()
    assert s.fixed == 2.5 and "sampling weights" in s.report()
    assert s.difference("f1").low < 0 < s.difference("f1").high
    assert s.to_dict()["mcnemar"] is None and s.check("accuracy > 0.5")


def test_a_score_metric_needs_scores():
    with pytest.raises(ff.FourfoldError, match="needs scores"):
        compared(*models()).difference("roc_auc")


def test_no_rows():
    s = ff.PairedCounter().snapshot()
    assert math.isnan(s.difference("accuracy").value) and s.mcnemar().p_value == 1
    assert s.check("f1 > 0 for each group").verdict == "inconclusive"
    assert "No rows" in s.report() and s.to_dict()["groups"] == []
    assert s + compared(*models()) == compared(*models())


def test_every_format():
    s = compared(*models(classes=2), by=np.arange(600) % 2)
    assert json.loads(render(s, "json"))["b"]["matrix"] == s.b.matrix.tolist()
    assert "| accuracy |" in render(s, "markdown", explain=True)
    rows = csv.DictReader(io.StringIO(render(s, "csv")))
    row = next(row for row in rows if row["metric"] == "f1")
    found = s.difference("f1")
    assert {field: float(row[field]) for field in vars(found)} == vars(found)


def test_saving_and_pickling(tmp_path):
    s = compared(*models(), by=np.arange(600) % 2)
    s.save(tmp_path / "both")
    assert ff.load(tmp_path / "both") == s == pickle.loads(pickle.dumps(s))
    with pytest.raises(AttributeError):
        s.rows = 3


def test_equal_margins_do_not_make_equal_comparisons():
    one, other = compared([1, 1], [1, 0], [1, 0]), compared([1, 1], [1, 0], [0, 1])
    assert (one.a, one.b) == (other.a, other.b) and one != other
