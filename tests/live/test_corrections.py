"""A label that corrects an earlier one."""

import pickle

import numpy as np
import pytest

import fourfold as ff

START, ROWS = 1_767_225_600, 120
SETTINGS = {
    "labels": {},
    "one score": {"score_type": "probability"},
    "coarse": {"score_type": "probability", "limits": ff.Limits(sketch_bins=16)},
    "class scores": {"score_type": "logit", "top_k": 2, "ignore": 2},
}


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("size", [7, 1000])
@pytest.mark.parametrize("case", SETTINGS)
def test_the_counts_are_those_of_each_ids_last_label(case, size, extras):
    random, classes = np.random.default_rng(0), 2 if case in ("one score", "coarse") else 3
    columns = {
        "labels": {"pred": random.integers(0, 3, ROWS)},
        "class scores": {"scores": random.normal(size=(ROWS, 3))},
    }.get(case, {"scores": random.random(ROWS)})
    if extras:
        columns |= {"weights": random.random(ROWS) + 0.1, "by": np.arange(ROWS) % 3}
    ids = np.append(np.arange(ROWS), random.integers(0, ROWS, 80))
    labels, last = random.integers(0, classes, len(ids)), np.zeros(ROWS, int)
    last[ids] = labels
    monitor = ff.Monitor(ff.ConfusionCounter(**SETTINGS[case]), correct_within="1h")
    # The first few labels, and their corrections, come before the predictions.
    monitor.add_labels(range(5), (labels[:5] + 1) % classes)
    monitor.add_labels(range(5), labels[:5])
    monitor.add_predictions(range(ROWS), **columns, time=START + np.arange(ROWS))
    for at in range(5, len(ids), size):
        monitor.add_labels(ids[at : at + size], labels[at : at + size])
        monitor = pickle.loads(pickle.dumps(monitor)) if at % 5 == 0 else monitor
    counter, status = ff.ConfusionCounter(**SETTINGS[case]), monitor.status()
    counter.update(last, **columns)
    wanted, total = counter.snapshot(), monitor.total()
    assert status.corrected + status.duplicates == 85
    assert status.corrected > 30
    assert total.rows + sum(total.skipped.values()) == ROWS + 85
    assert monitor.snapshot() == wanted
    np.testing.assert_allclose(total.matrix, wanted.matrix, rtol=1e-12)
    for name in ("accuracy", "roc_auc.macro", "log_loss")[: 1 if case == "labels" else 3]:
        assert total.metric(name) == pytest.approx(wanted.metric(name), rel=1e-12)
        if name != "roc_auc.macro":
            assert total.interval(name) == pytest.approx(wanted.interval(name), rel=1e-9)


def test_only_within_the_stated_time_and_only_if_asked():
    def after(minutes, time=None, **options):
        monitor = ff.Monitor(window="1h", step="1m", **options)
        monitor.add_predictions([1, 2, 3], ["a", "a", "a"], time=START)
        monitor.add_labels([1], ["typo"])
        monitor.add_predictions([4], ["a"], time=START + 60 * minutes)
        monitor.add_labels([1], ["a"], time=time)
        return monitor.total().labels, monitor.status().corrected, monitor.status().duplicates

    assert after(10, correct_within="10m") == (("a",), 1, 0)
    assert after(11, correct_within="10m") == after(1) == (("a", "typo"), 0, 1)
    assert after(1, START + 601, correct_within="10m") == (("a", "typo"), 0, 1)


def test_a_label_that_came_too_late_to_count_is_not_taken_out():
    monitor = ff.Monitor(window="1h", step="1m", label_wait="5m", correct_within="5m")
    monitor.add_predictions([1, 2, 3], [1, 1, 1], time=START)
    monitor.add_labels([1, 2], [0, 1], time=[START + 999, START])
    monitor.add_labels([1], [1], time=START)
    assert (monitor.total().rows, monitor.status().corrected) == (1, 0)


def test_it_cannot_outlast_the_wait():
    with pytest.raises(ff.FourfoldError, match="kept only for label_wait"):
        ff.Monitor(label_wait="1h", correct_within="2h")
