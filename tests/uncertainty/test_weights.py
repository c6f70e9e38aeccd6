from pathlib import Path

import numpy as np
import pytest
from support import populations as people

import fourfold as ff

ROWS = people.two_classes(sigma=1)(np.random.default_rng(0), 3_000)
NAMES = ["accuracy", "recall", "f1.macro", "mcc", "roc_auc", "average_precision", "brier", "ece"]


def counted(**changes):
    counter = ff.ConfusionCounter(score_type="probability")
    counter.update(**ROWS | changes)
    return counter.snapshot()


@pytest.mark.parametrize("name", NAMES)
def test_equal_weights_change_nothing_whatever_their_size(name):
    plain = counted(weights=None).interval(name)
    for weight in (1e-3, 50.0):
        assert counted(weights=np.full(3_000, weight)).interval(name) == pytest.approx(plain, 1e-4)


def test_weights_for_classes_leave_recall_as_sure_as_it_was():
    s = counted(weights=np.where(ROWS["truth"], 20.0, 1.0))
    assert s.interval("recall") == pytest.approx(counted(weights=None).interval("recall"))


def test_the_widths_are_a_bootstraps():
    random = np.random.default_rng(5)
    draws = [counted(weights=ROWS["weights"] * random.exponential(size=3_000)) for _ in range(250)]
    for name in NAMES[:-1]:
        width = 3.92 * np.std([each.metric(name) for each in draws])
        assert np.ptp(counted().interval(name)) == pytest.approx(width, rel=0.2)


def test_intervals_survive_merging_saving_and_thresholds(tmp_path):
    halves = [counted(**{k: x[part] for k, x in ROWS.items()}) for part in np.s_[:900, 900:]]
    sum(halves).save(tmp_path / "s")
    for name in NAMES:
        assert ff.load(tmp_path / "s").interval(name) == pytest.approx(counted().interval(name))
    cut = counted().at_threshold(0.5).interval("accuracy")
    assert cut == pytest.approx(counted().interval("accuracy"), abs=0.003)


def test_what_lacks_its_squares_says_so():
    old = ff.load(Path(__file__).parents[1] / "snapshot/saved/format-1/confusion.fourfold")
    for s in (
        old,
        old + old,
        ff.Snapshot.from_matrix([[1.5, 1], [1, 2]]),
        counted(weights=[1e-200] * 3_000),
    ):
        with pytest.raises(ff.FourfoldError, match="squares of the weights were not kept"):
            s.interval("accuracy")
        assert "squares of the weights" in s.report(level=0.95)
        assert "accuracy" in s.to_dict(level=0.95)["without_interval"]
    old = ff.load(Path(__file__).parents[1] / "snapshot/saved/format-1/multilabel.fourfold")
    with pytest.raises(ff.FourfoldError, match="an earlier release counted"):
        old.interval("log_loss")
    assert old.interval("roc_auc.macro")[0] < old.metric("roc_auc.macro")
