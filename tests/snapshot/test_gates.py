import numpy as np
import pytest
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
