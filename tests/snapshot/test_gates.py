import numpy as np
import pytest
from support import review_marks as marks
from support.snapshots import CANCER_SCREEN, counted, noisy_rows

import fourfold as ff

SCREEN = ff.Snapshot.from_counts(**CANCER_SCREEN)


@pytest.mark.parametrize(
    ("requirements", "level", "status"),
    [
        (["recall >= 0.5"], None, 0),
        (["recall > 0.5"], None, 1),
        (["fn <= 5", "accuracy >= 92%", "rows >= 100"], None, 0),
        (["recall >= 0.2", "fpr < 0.1", "rows >= 100"], 0.95, 0),
        (["recall >= 0.4"], 0.95, 3),
        (["recall >= 0.6"], 0.95, 3),
        (["recall >= 0.9"], 0.95, 1),
        (["recall >= 0.4", "mcc > 0.9"], 0.95, 1),
    ],
)
def test_verdicts(requirements, level, status):
    gates = SCREEN.check(*requirements, level=level)
    assert (gates.exit_status, bool(gates)) == (status, status == 0)
    assert SCREEN.check(requirements, level=level) == gates


def test_an_undefined_value_is_inconclusive():
    for s in (counted([0, 1], [0, 0]), ff.ConfusionCounter().snapshot()):
        for text in ("precision >= 0", "precision < 0"):
            assert s.check(text).verdict == s.check(text, level=0.9).verdict == "inconclusive"


def test_an_approximate_value_whose_bounds_straddle_the_limit_is_inconclusive():
    random = np.random.default_rng(0)
    truth = random.integers(0, 2, 500)
    scores = random.normal(truth, 1)
    s = counted(truth, scores=scores, score_type="logit", limits=ff.Limits(sketch_bins=16))
    low, high = s.bounds("roc_auc")
    limits = (low, (low + high) / 2, high + 0.01)
    assert [s.check(f"roc_auc >= {limit}").exit_status for limit in limits] == [0, 3, 1]


def test_a_metric_without_an_interval_is_judged_on_its_value_with_a_warning():
    s = counted([0, 1], scores=[0.2, 0.9], score_type="probability")
    with pytest.warns(ff.FourfoldWarning, match="mce has no interval"):
        assert s.check("mce < 0.5", level=0.95)


def test_require_suits_pytest():
    SCREEN.require("accuracy > 0.9")
    with pytest.raises(AssertionError, match=r"failed +recall >= 0\.9 +0\.5"):
        SCREEN.require("accuracy > 0.9", "sensitivity >= 0.9")


@pytest.mark.parametrize("level", [None, 0.9])
@pytest.mark.parametrize("text", ["recall[0] >= 0.7", "f1.macro > 0.68"])
def test_for_each_group_is_each_group_alone_but_slower_to_fail(text, level):
    truth, pred = noisy_rows(3, 4_000, 3)
    s = counted(truth, pred, by={"fold": np.arange(4_000) % 40})
    outcomes = s.check(f"{text} for each group", level=level).outcomes
    assert len({outcome.verdict for outcome in outcomes}) > 1
    for outcome, (key, group) in zip(outcomes, s.groups.items(), strict=True):
        (alone,) = group.check(text, level=level).outcomes
        if level and alone.verdict == "failed":
            assert outcome.low < alone.low < alone.high < outcome.high
            continue
        assert (outcome.group, outcome.verdict) == ({"fold": key}, alone.verdict)
        assert (outcome.low, outcome.high) == pytest.approx((alone.low, alone.high))


@pytest.mark.parametrize(
    ("requirements", "message"),
    [([], "no requirement"), (["f1 > 0 for each group"], "by="), (["f1[7] > 0"], "no label")],
)
def test_a_gate_that_checks_nothing_is_an_error(requirements, message):
    with pytest.raises(ff.FourfoldError, match=message):
        SCREEN.check(*requirements)


def test_every_kind_judges_a_score_metric_with_no_interval_on_its_value():
    one, several = (
        kind(score_type="probability") for kind in (ff.ConfusionCounter, ff.MultilabelCounter)
    )
    one.update([0, 1], scores=[0.25, 0.75])
    several.update(np.eye(2), scores=[[0.75, 0.25], [0.25, 0.75]])
    for counter in (one, several):
        with pytest.warns(ff.FourfoldWarning, match="mce has no interval"):
            (outcome,) = counter.snapshot().check("mce < 5", level=0.95).outcomes
        assert (outcome.verdict, outcome.value) == ("passed", pytest.approx(0.25))


def right(hits, rows):
    return ff.Snapshot.from_counts(tp=hits, fn=rows - hits, fp=0, tn=0)


@pytest.mark.parametrize(
    ("text", "level", "verdict"),
    [
        ("accuracy >= baseline - 0.01", None, "passed"),
        ("accuracy > baseline-1%", None, "failed"),
        ("error_rate <= Baseline + 0.01", None, "passed"),
        ("accuracy >= baseline", None, "failed"),
        ("accuracy >= baseline", 0.95, "inconclusive"),
        ("accuracy >= baseline - 0.1", 0.95, "inconclusive"),
        ("accuracy >= baseline - 0.13", 0.95, "passed"),
        ("accuracy >= baseline + 0.13", 0.95, "failed"),
    ],
)
def test_gates_on_the_baseline(text, level, verdict):
    gates = right(79, 100).check(text, level=level, baseline=right(80, 100))
    assert (gates.verdict, gates.outcomes[0].baseline) in [(verdict, 0.8), (verdict, 0.2)]
    assert ("unpaired" in str(gates)) == bool(level)


def test_the_change_has_newcombes_interval(tmp_path):
    """The first example of his 1998 paper on the difference between independent proportions."""
    right(48, 80).save(tmp_path / "last")
    gates = right(56, 70).check("accuracy > baseline", level=0.95, baseline=tmp_path / "last")
    (outcome,) = gates.outcomes
    ends = (outcome.low - outcome.baseline, outcome.high - outcome.baseline)
    assert (outcome.value, *ends) == pytest.approx((0.8, 0.0524, 0.3339), abs=5e-5)


def test_a_gate_on_its_baselines_limit_is_seldom_decided():
    assert max(marks.baseline_errors("f1", 200, 5_000, 400, np.random.default_rng(0))) <= 0.045


def test_each_group_is_held_to_its_own_baseline():
    before = counted([1] * 4, [1, 1, 1, 0], by={"shop": list("aabb"), "till": [1, 2, 1, 2]})
    now = counted([1] * 6, [1, 0, 1, 0, 1, 1], by={"shop": list("aabbcc")})
    outcomes = now.check("accuracy >= baseline for each group", baseline=before).outcomes
    assert [each.verdict for each in outcomes] == ["failed", "passed", "inconclusive"]
    with pytest.raises(ff.FourfoldError, match="not counted by 'till'"):
        before.check("accuracy >= baseline for each group", baseline=now)


@pytest.mark.parametrize(
    ("text", "baseline", "message"),
    [
        ("f1 > baseline", None, "needs a baseline"),
        ("f1 > baseline * 0.9", SCREEN, "baseline - 0.01"),
        ("f1 > baseline", 0.8, "Give a snapshot"),
        ("f1 > baseline", ff.MultilabelCounter().snapshot(), "'multilabel'"),
        ("f1 > baseline", counted([0, 1], [0, 1], positive=0), "positive= 0"),
        ("f1.macro > baseline", counted([0, 1], [0, 1], exclude=0), "exclude="),
        ("f1 > baseline", counted(["a", "b"], ["a", "b"]), "baseline cannot answer"),
        ("gap(fpr) < 0.1", None, "needs groups"),
        ("gap(fpr < 0.1", None, "Write it as"),
        ("gap(fpr) < 0.1 for each group", None, "between groups"),
    ],
)
def test_what_cannot_be_judged_is_refused(text, baseline, message):
    with pytest.raises(ff.FourfoldError, match=message):
        SCREEN.check(text, baseline=baseline)


@pytest.mark.parametrize("text", ["recall >= baseline - 0.01", "gap(fpr) <= 0.05"])
def test_thresholds_and_alerts_refuse_gaps_and_baselines(text):
    s = counted([0, 1], scores=[0.2, 0.9], score_type="probability", by=[1, 2])
    with pytest.raises(ff.FourfoldError, match="only check, require"):
        s.best_threshold(require=text)
    with pytest.raises(ff.FourfoldError, match=r"only check, require|no metric 'gap"):
        ff.Monitor(ff.ConfusionCounter(), window=10, alerts=[text], baseline=s)


def test_a_gap_is_the_highest_group_minus_the_lowest():
    truth, pred = noisy_rows(1, 3_000, 3)
    shop, till = np.arange(3_000) % 3, np.arange(3_000) % 2
    s = counted(truth, pred, by={"shop": shop, "till (no.)": till})
    for text, alone in (("", s), (", till (no.)", counted(truth, pred, by=till))):
        (outcome,) = s.check(f"gap(fbeta(2)[0]{text}) <= 0.5", level=0.95).outcomes
        assert outcome.value == alone.gaps("fbeta(2)[0]")["fbeta(beta=2)[0]"].difference
        assert outcome.low == 0 < outcome.value < outcome.high < 0.5
    assert s.check("gap(accuracy, shop) <= baseline", baseline=s)
    with pytest.raises(ff.FourfoldError, match="grouped by 'shop'"):
        s.check("gap(accuracy, age) < 1")


def test_a_gap_needs_two_groups_with_a_value():
    s = counted([0, 0, 1, 0], [0, 1, 1, 0], by=[1, 1, 2, 3])
    assert s.check("gap(recall) < 0.1").verdict == "inconclusive"
    assert "of the 2 among 3 groups that have a value" in str(s.check("gap(fpr) < 0.1"))


@pytest.mark.parametrize(("groups", "gap"), [(2, 0.05), (20, 0)])
def test_a_gaps_interval_keeps_its_level(groups, gap):
    assert marks.gap_coverage(groups, 300, gap, 200, np.random.default_rng(0)) >= 0.92


def test_a_range_against_a_baseline_stays_within_the_metric_s():
    now, before = (ff.Snapshot.from_matrix([[right, 1], [1, right]]) for right in (20, 2))
    [outcome] = now.check("accuracy >= baseline", level=0.95, baseline=before).outcomes
    assert (outcome.verdict, outcome.high) == ("passed", 1)
    assert 0 < outcome.low < outcome.value
