"""Thresholds chosen after counting give what counting with them would have."""

import math
import re
import warnings

import numpy as np
import pytest
from sklearn import metrics as sk
from support.scored import class_rows, counted, scored_rows

import fourfold as ff


@pytest.fixture(scope="module")
def rows():
    _, truth, scores = scored_rows("balanced", 400)
    return truth, scores.round(2)


@pytest.mark.parametrize("threshold", [0, 0.3, 0.305, 0.5, 1])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_at_threshold_equals_counting_with_it(rows, threshold, weighted, grouped):
    rng = np.random.default_rng(0)
    extra = {
        "weights": rng.random(400) if weighted else None,
        "by": rng.choice(["b", "a", "c"], 400) if grouped else None,
    }
    expected = counted(*rows, "probability", threshold=threshold, **extra)
    with warnings.catch_warnings(action="error"):
        found = counted(*rows, "probability", **extra).at_threshold(threshold)
    assert found == expected
    assert found.labels == expected.labels and type(found.labels[0]) is bool
    assert found + expected == expected + expected


@pytest.mark.parametrize(
    ("truth", "settings"),
    [
        (["ham", "spam", "ham"], {"positive": "spam"}),
        (["ham", "spam", "ham"], {"positive": "ham", "labels": ["spam", "ham"]}),
        ([2, 2, 2], {"positive": 2}),
        ([0, 0, 0], {}),
        ([0, 1, 255], {"ignore": 255}),
    ],
)
def test_at_threshold_gives_raw_scores_a_matrix(truth, settings):
    found = counted(truth, [1.0, 5.0, 9.0], "raw", **settings).at_threshold(5)
    assert found == counted(truth, [1.0, 5.0, 9.0], "raw", threshold=5, **settings)


def test_a_straddled_bin_is_reported_with_the_rows_in_doubt():
    _, truth, scores = scored_rows("balanced", 5000)
    s = counted(truth, scores, "probability", limits=ff.Limits(sketch_bins=64))
    with pytest.warns(ff.FourfoldWarning, match="inside a bin") as caught:
        found = s.at_threshold(0.3)
    edges = s.roc_curve().thresholds
    inside = (scores >= edges[edges < 0.3].max()) & (scores < edges[edges >= 0.3].min())
    doubtful = (inside & truth).sum(), (inside & ~truth).sum()
    assert "{} positive and {} negative rows".format(*doubtful) in str(caught[0].message)
    expected = sk.confusion_matrix(truth, scores >= 0.3)
    assert (abs(found.matrix - expected) <= np.array(doubtful)[::-1, None]).all()
    assert (found.matrix.sum(axis=1) == expected.sum(axis=1)).all()


def test_the_threshold_that_was_counted_with_needs_no_sketch(rows):
    s = counted(*rows, "probability", threshold=0.3, limits=ff.Limits(sketch_bins=2))
    with warnings.catch_warnings(action="error"):
        assert s.at_threshold(0.3) == s


def test_coarse_groups_add_up_to_the_exact_whole():
    _, truth, scores = scored_rows("balanced", 5000)
    by = np.arange(5000) % 7
    s = counted(truth, scores, "probability", by=by, limits=ff.Limits(group_sketch_bins=16))
    with pytest.warns(ff.FourfoldWarning, match="7 of the groups"):
        found = s.at_threshold(0.3)
    assert (found.matrix == sk.confusion_matrix(truth, scores >= 0.3)).all()
    for key, group in s.groups.items():
        assert (found.groups[key].matrix.sum(axis=1) == group.matrix.sum(axis=1)).all()


@pytest.mark.parametrize("classes", [2, 4, 12])
def test_one_class_against_the_rest(classes):
    truth, scores = class_rows(300, classes, "probability")
    s = counted(truth, scores, "probability")
    for label in (0, 1):
        threshold = s.best_threshold(f"f1[{label}]")
        best = max(
            sk.f1_score(truth == label, scores[:, label] >= t)
            for t in scores[truth == label, label][:20]
        )
        found = s.at_threshold(threshold, label=label).metric(f"f1[{label}]")
        assert found == pytest.approx(sk.f1_score(truth == label, scores[:, label] >= threshold))
        assert found >= best - 1e-12


@pytest.mark.parametrize(
    ("name", "require"),
    [
        ("f1", ()),
        ("mcc", ()),
        ("f1.macro", ()),
        ("expected_cost(fp=1, fn=5)", ()),
        ("expected_cost(costs=[[0, 1000], [1, 0]])", ()),
        ("recall", "precision >= 0.8"),
        ("fpr", ["recall >= 0.5", "selection_rate < 0.6"]),
    ],
)
def test_best_threshold_against_trying_every_one(rows, name, require):
    truth, scores = rows
    conditions = [require] if isinstance(require, str) else require
    choices = [
        ff.Snapshot.from_matrix(np.bincount(2 * truth + (scores >= t), minlength=4).reshape(2, 2))
        for t in [*set(scores), 1]
    ]
    values = [c.metric(name) for c in choices if not conditions or c.check(*conditions)]
    s = counted(truth, scores, "probability")
    found = s.at_threshold(s.best_threshold(name, require=require))
    assert found.metric(name) == pytest.approx(
        (min if "cost" in name or name == "fpr" else max)(values)
    )
    if conditions:
        found.require(*conditions)


def test_the_best_threshold_of_a_coarse_sketch_straddles_no_bin():
    _, truth, scores = scored_rows("logits", 5000)
    s = counted(truth, scores, "raw", limits=ff.Limits(sketch_bins=64))
    threshold = s.best_threshold("f1")
    with warnings.catch_warnings(action="error"):
        assert (
            s.at_threshold(threshold).matrix == sk.confusion_matrix(truth, scores >= threshold)
        ).all()


def test_estimated_counts_never_pass_for_certain(tmp_path):
    _, truth, scores = scored_rows("logits", 5000)
    s = counted(truth, scores, "raw", limits=ff.Limits(sketch_bins=64))
    with pytest.warns(ff.FourfoldWarning, match="inside a bin"):
        rough = s.at_threshold(0.7)
    with pytest.raises(ff.FourfoldError, match="no certain bounds") as refusal:
        rough.bounds("tp")
    nearby = float(re.search(r"at_threshold\((.+?)\)", str(refusal.value))[1])
    assert rough.at_threshold(nearby).bounds("tp") == (truth[scores >= nearby].sum(),) * 2
    assert rough.bounds("roc_auc") == s.bounds("roc_auc")
    rough.save(tmp_path / "rough")
    for kept in (ff.load(tmp_path / "rough"), rough + rough, rough.at_threshold(0.7)):
        with pytest.raises(ff.FourfoldError, match="no certain bounds"):
            kept.require("recall > 0")
    with pytest.raises(ff.FourfoldError, match="counts are estimates"):
        ff.ConfusionCounter(score_type="raw", threshold=0.7).merge(rough)


def test_the_whole_has_bounds_where_only_groups_are_estimates():
    _, truth, scores = scored_rows("logits", 5000)
    limits = ff.Limits(group_sketch_bins=64)
    s = counted(truth, scores, "raw", by=np.arange(5000) % 3, limits=limits)
    with pytest.warns(ff.FourfoldWarning, match="of the groups"):
        rough = s.at_threshold(0.7)
    assert rough.bounds("tp") == (truth[scores >= 0.7].sum(),) * 2
    with pytest.raises(ff.FourfoldError, match="no certain bounds"):
        rough.groups[0].bounds("tp")
    with pytest.raises(ff.FourfoldError, match="no certain bounds"):
        rough.check("recall > 0 for each group")


def test_of_equally_good_thresholds_the_one_with_fewest_errors_wins():
    s = counted([0, 0, 1, 1], [1.0, 2.0, 3.0, 4.0], "raw")
    assert s.best_threshold("recall") == s.best_threshold("precision") == 3


def test_without_rows_there_is_no_best_threshold():
    s = ff.ConfusionCounter(score_type="raw").snapshot()
    assert math.isnan(s.best_threshold())
    assert s.at_threshold(1).rows == 0


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda s: s.at_threshold(5), "from 0 to 1"),
        (lambda s: s.at_threshold(math.nan), "must be a number"),
        (lambda s: s.at_threshold(0.5, label=0), "nothing to cut"),
        (lambda s: s.best_threshold("roc_auc"), "does not depend on a threshold"),
        (lambda s: s.best_threshold("selection_rate"), "neither better"),
        (
            lambda s: s.best_threshold(require="precision > 0.9"),
            "nearest that precision comes is 0.5",
        ),
        (lambda s: s.best_threshold(require="recall > 0 for each group"), "all rows together"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ask(counted([1, 0], [0.2, 0.8], "probability"))
