"""A seeded slice of the simulations behind the docs' table, and the parts that they rest on."""

import numpy as np
import pytest
from scipy.stats import false_discovery_control, hypergeom
from support import coverage_marks as marks
from support.commands import run, run_json

import fourfold as ff
from fourfold.uncertainty.discoveries import excess_p_values, q_values


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_macro_f1_over_thin_classes(random):
    assert marks.macro_coverage("f1", 50, 3, 0.6, 10, 200, random) >= 0.92


def test_auc_with_few_positives(random):
    assert marks.auc_coverage(5, 100, 0.95, 0, 200, random) >= 0.92


def test_equal_groups_are_seldom_found_wanting(random):
    assert marks.chance_findings(100, 25, random).max() <= 0.12


@pytest.mark.parametrize("metric", ["recall", "precision"])
def test_floors_hold_on_new_rows(random, metric):
    misses, kept = marks.floor_misses(metric, 5_000, 100, random)
    assert misses <= 0.08
    assert kept >= 0.88


@pytest.mark.parametrize(
    "case",
    [
        "10 clusters of 100 weighted rows",
        "2,000 rows, lognormal weights",
        "2,000 rows, one score",
        "3 classes, 600 rows",
        "10 labels that go together, weighted",
        "100 sentences of 30 tokens",
        "40 weighted images",
        "Two models, 1,000 weighted rows",
    ],
)
def test_intervals_cover_the_population(case, random):
    # Of 60 samples, 95% intervals miss over nine once in a thousand runs.
    assert min(marks.coverage(case, 60, random, times=30).values()) >= 0.85


def test_the_grid_gives_delongs_error(random):
    assert marks.grid_error(0.99, 200_000, random) <= 0.02


def test_planted_slices_are_found_and_little_else(random):
    false, both, length = marks.slice_findings(True, 8, random)
    assert false <= 0.1 and both == 1 and length <= 6
    assert marks.slice_findings(False, 4, random, rows_a_user=20)[0] == 0


def test_a_weak_group_is_still_found(random):
    by, counter = np.arange(50).repeat(200), ff.ConfusionCounter()
    truth = random.integers(0, 2, len(by))
    counter.update(truth, truth ^ (random.random(len(by)) < np.where(by == 7, 0.3, 0.1)), by=by)
    s = counter.snapshot()
    for name in ("accuracy", "error_rate", "mcc"):
        assert [x.key for x in s.worst_slices(name) if x.q_value <= 0.05] == [7]
    outcomes = s.check("accuracy >= 0.9 for each group", level=0.95).outcomes
    assert [x.group for x in outcomes if x.verdict == "failed"] == [{"group": 7}]
    listed = [
        float(line.split()[2]) for line in s.report().partition("Groups")[2].splitlines()[2:32]
    ]
    assert listed == sorted(listed)


def test_fishers_test_and_q_values(random):
    trials = random.integers(1, 3_000, 200)
    errors = random.binomial(trials, 0.12)
    ours, theirs = (
        excess_p_values(errors, trials, 900, 9_000),
        hypergeom.sf(errors - 1, 9_000, 900, trials),
    )
    assert ours[theirs < 0.3] == pytest.approx(theirs[theirs < 0.3], rel=1e-8)
    assert q_values(theirs) == pytest.approx(false_discovery_control(theirs))


def test_a_floor_that_needs_more_rows_says_how_many():
    def chosen(rows, rule):
        counter = ff.ConfusionCounter(score_type="raw")
        counter.update(np.arange(rows) >= rows / 2, scores=np.arange(rows))
        return counter.snapshot().best_threshold("f1", require=rule, level=0.95)

    with pytest.raises(ff.FourfoldError, match="about 37 more rows"):
        chosen(20, "recall >= 0.9")
    assert chosen(58, "recall >= 0.9") == chosen(58, "fpr <= 0.1") == 29
    with pytest.raises(ff.FourfoldError, match=r"'accuracy >= 0\.5' does not"):
        chosen(58, "accuracy >= 0.5")


def test_the_flag(tmp_path, random):
    truth = random.random(3_000) < 0.3
    np.savetxt(
        path := tmp_path / "s.csv",
        np.c_[truth, random.normal(2.5 * truth)],
        "%g",
        ",",
        header="y,s",
    )
    flags = ["--truth", "y", "--scores", "s", "--score-type", "raw", "--choose-threshold", "recall"]
    flags += ["--require", "precision >= 0.9"]
    bold, sure = (
        run_json("eval", path, *flags),
        run_json("eval", path, *flags, "--interval", "0.95"),
    )
    s = ff.evaluate(path, "y", scores="s", score_type="raw")
    assert sure["threshold"] == s.best_threshold("recall", require="precision >= 0.9", level=0.95)
    assert 0.9 <= bold["metrics"]["precision"] < sure["metrics"]["precision"]
    assert f"threshold, {bold['threshold']}" in run("eval", path, *flags).stdout
    flags += ["--by", "y", "--require", "accuracy > 0 for each group", "--save", tmp_path / "saved"]
    notes = run("eval", path, *flags).stderr
    assert "without 'accuracy > 0 for each group'" in notes
    assert "--save keeps the counts as they were" in notes
