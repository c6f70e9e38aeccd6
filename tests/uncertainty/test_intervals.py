import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint
from support.interval_coverage import NAMES, grid, simulate, true_values
from support.snapshots import CANCER_SCREEN, counted, noisy_rows

import fourfold as ff


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_proportions_get_wilsons_interval(level):
    s = ff.Snapshot.from_counts(**CANCER_SCREEN)
    shares = {"accuracy": (92, 100), "f1.micro": (92, 100), "precision": (5, 8), "fpr": (3, 90)}
    for name, (hits, trials) in shares.items():
        expected = proportion_confint(hits, trials, 1 - level, "wilson")
        assert s.interval(name, level) == pytest.approx(expected, rel=1e-12)


def test_resampling_agrees_with_a_bootstrap_of_rows():
    truth, pred = noisy_rows(0, 3_000, 4)
    s, cells, random = counted(truth, pred), truth * 4 + pred, np.random.default_rng(0)
    samples = (np.bincount(random.choice(cells, 3_000), minlength=16) for _ in range(1_500))
    draws = [true_values(sample.reshape(4, 4) / 3_000) for sample in samples]
    for name, ends in zip(NAMES, np.quantile(draws, [0.025, 0.975], axis=0).T, strict=True):
        assert s.interval(name) == pytest.approx(ends, abs=0.06 * (ends[1] - ends[0])), name


def test_resampling_works_at_any_count():
    matrix = np.array([[40, 5, 1], [7, 30, 4], [0, 6, 20]]) * 10**15
    theirs = cohens_kappa(matrix.astype(float))
    ends = pytest.approx((theirs.kappa_low, theirs.kappa_upp), abs=0.2 * theirs.std_kappa, rel=0)
    assert ff.Snapshot.from_matrix(matrix).interval("kappa") == ends


def test_resampling_is_seeded():
    s = ff.Snapshot.from_counts(**CANCER_SCREEN)
    assert s.interval("mcc") == tuple(s.to_dict(level=0.95)["intervals"]["mcc"])
    assert s.interval("mcc") != s.interval("mcc", seed=1)


@pytest.mark.parametrize("classes", [1, 2, 10, 1_000])
def test_a_perfect_sample_leaves_room_but_not_too_much(classes):
    labels = np.arange(classes).repeat(10)
    s = counted(labels, labels)
    for name in ("accuracy", "f1.macro", "balanced_accuracy", *["kappa", "mcc"] * (classes > 1)):
        low, high = s.interval(name)
        is_macro = name in ("f1.macro", "balanced_accuracy")
        assert 1 - max(10 / s.rows, is_macro * 0.2 / classes**0.5) < low < 1 - 1 / s.rows
        assert high == 1


def test_bad_levels_are_refused():
    for level in (0, 1, 95, "0.95", np.nan):
        with pytest.raises(ff.FourfoldError, match="between 0 and 1"):
            counted([0], [0]).interval("accuracy", level)


def test_coverage_on_a_small_grid():
    # Half of the grid, in which every pair of values still meets.
    settings = grid((2, 4), (200, 2_000), (8,), (0.6, 0.9))
    mean, well_filled, _ = simulate([settings[at] for at in (0, 3, 5, 6)], samples=200)
    assert ((mean >= 0.93) & (mean <= 0.98)).all(), mean
    assert (well_filled >= 0.9).all(), well_filled
