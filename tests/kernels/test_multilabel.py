"""Each multilabel kernel against a naive twin."""

from collections import Counter

import numpy as np
import pytest

from fourfold.kernels import multilabel as kernels

SHAPES = [(1, 1), (600, 1), (3, 2), (256, 7), (511, 8), (300, 9), (40, 64), (260, 203)]


def flags(shape, density, seed):
    return (np.random.default_rng(seed).random(shape) < density).astype(np.uint8)


def naive_match(truth, pred):
    entries, sizes = [], []
    for ours, theirs in zip(truth.tolist(), pred.tolist(), strict=True):
        outcomes = [2 * a + b for a, b in zip(ours, theirs, strict=True)]
        entries.append([4 * at + outcome for at, outcome in enumerate(outcomes) if outcome])
        sizes.append(outcomes.count(3) << 42 | outcomes.count(1) << 21 | outcomes.count(2))
    return entries, sizes


def naive_ranking(truth, scores):
    own = [score for score, flag in zip(scores, truth, strict=True) if flag]
    others = [score for score, flag in zip(scores, truth, strict=True) if not flag]
    coverage = sum(score >= min(own) for score in scores) if own else 0
    if not (own and others):
        return coverage, 0, 1
    loss = np.mean([a <= b for a in own for b in others])
    shares = [sum(b >= a for b in own) / sum(b >= a for b in scores) for a in own]
    return coverage, loss, np.mean(shares)


@pytest.mark.parametrize("density", [0, 0.3, 1])
@pytest.mark.parametrize("shape", SHAPES)
def test_counting_and_matching(shape, density):
    (rows, width), truth, pred = shape, flags(shape, density, 0), flags(shape, density, 1)
    entries, sizes = naive_match(truth, pred)
    flat = [entry for row in entries for entry in row]

    totals = np.zeros((width, 3), np.int64)
    cube, found = np.zeros((kernels.FEW,) * 3, np.int64), np.empty(rows, np.int64)
    spills = kernels.count_flags(truth.ravel(), pred.ravel(), totals, cube.ravel(), found)
    seen = Counter({a << 42 | b << 21 | c: cube[a, b, c] for a, b, c in np.argwhere(cube)})
    assert seen + Counter(found[:spills]) == Counter(sizes)
    assert totals.T.tolist() == [
        x.sum(axis=0).tolist() for x in (truth & pred, truth < pred, truth > pred)
    ]

    out = np.empty(len(flat), np.int64)
    assert kernels.match_flags(truth.ravel(), pred.ravel(), width, out, found) == len(flat)
    assert (out.tolist(), found.tolist()) == (flat, sizes)

    lists = []
    for side in (truth, pred):
        twice = [np.tile(np.flatnonzero(row), 2) for row in side]
        lists += [np.cumsum([0, *map(len, twice)]), np.concatenate(twice).astype(np.int32)]
    marks, out = np.zeros(width, np.uint8), np.empty(len(lists[1]) + len(lists[3]), np.int64)
    assert kernels.match_lists(*lists, marks, out, found) == len(flat)
    by_row = np.split(out[: len(flat)], np.cumsum([len(row) for row in entries])[:-1])
    assert ([sorted(row) for row in by_row], found.tolist()) == (entries, sizes)
    assert not marks.any()


@pytest.mark.parametrize("shape", [(50, 1), (200, 5), (20, 70)])
def test_ranking(shape):
    truth = flags(shape, 0.5, 0)
    scores = np.random.default_rng(1).choice([-np.inf, -1, -0.0, 0, 0.5, 2, np.inf], shape)
    expected = np.array([naive_ranking(*row) for row in zip(truth, scores, strict=True)]).T
    compared, ordered = np.empty((2, 3, len(truth)))
    kernels.rank_labels(truth, scores, np.empty(shape[1]), compared)
    kernels.rank_sorted_labels(np.sort(np.where(truth, scores, np.nan)), np.sort(scores), ordered)
    np.testing.assert_allclose([compared, ordered], [expected, expected], rtol=1e-13)


@pytest.mark.parametrize("place", [None, 0, 64, 100])
def test_reading_and_deciding_notice_one_odd_value(place):
    values, out = flags(101, 0.5, 0).astype(np.float64), np.empty(101, np.uint8)
    if place is not None:
        values[place] = np.nan
    assert kernels.read_flags(values, out) == (place is None)
    assert out.tolist() == (values == 1).tolist()
    cutoffs = np.array([0, 1, 1.5])
    assert kernels.decide_flags(values, cutoffs, out) == (place is None)
    assert out.tolist() == [value >= cutoffs[at % 3] for at, value in enumerate(values)]
