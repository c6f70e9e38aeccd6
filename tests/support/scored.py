"""Seeded scores, and a naive twin of the score sketch that uses nothing of the package."""

import math
import struct

import numpy as np

import fourfold as ff


def _bits(value):
    return struct.unpack("q", struct.pack("d", abs(value)))[0]


def naive_key(score, folded):
    if not folded:
        return -_bits(score) if score < 0 else _bits(score)
    return _bits(score) - _bits(0.5) if score < 0.5 else _bits(0.5) - _bits(1 - score)


def naive_bins(scores, sides, weights, side_count, folded, budget):
    """For each bin: least, greatest, the rows on each side, and then the weight on each side."""
    scores = [float(score) for score in scores]
    keys = [naive_key(score, folded) for score in scores]
    shift = next(s for s in range(64) if len({key >> s for key in keys}) <= budget)
    members = {}
    for row, key in enumerate(keys):
        members.setdefault(key >> shift, []).append(row)
    bins = []
    for _, rows in sorted(members.items()):
        by_side = [[row for row in rows if sides[row] == side] for side in range(side_count)]
        own = [scores[row] for row in rows]
        amounts = [math.fsum(1 if weights is None else weights[r] for r in s) for s in by_side]
        bins.append([min(own), max(own), *map(len, by_side), *amounts])
    return np.array(bins).reshape(-1, 2 + 2 * side_count)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def _fraud(rng, truth, signal):
    return sigmoid(signal + np.log(1e-5))


DISTRIBUTIONS = {
    "balanced": ("probability", lambda rng, truth, signal: sigmoid(signal)),
    "fraud": ("probability", _fraud),
    "overconfident": ("probability", lambda _, __, signal: sigmoid(3 * signal + 9).astype("f4")),
    "zeros": ("probability", lambda rng, _, s: sigmoid(s) * (rng.random(len(s)) > 0.3)),
    "narrow": ("probability", lambda _, __, signal: 0.5 + 0.002 * np.tanh(signal / 2)),
    "margins": ("raw", lambda _, __, signal: 1000 + signal),
    "logits": ("logit", lambda _, __, signal: (3 * signal).astype("f4")),
}


def scored_rows(name, rows, seed=0):
    """The score type, truth and scores of one of the DISTRIBUTIONS."""
    rng = np.random.default_rng(seed)
    truth = rng.random(rows) < (0.001 if name == "fraud" else 0.5)
    score_type, make = DISTRIBUTIONS[name]
    return score_type, truth, make(rng, truth, rng.standard_normal(rows) + truth - 0.5)


def class_rows(rows, classes, score_type, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, classes, rows)
    scores = rng.standard_normal((rows, classes))
    scores[np.arange(rows), truth] += 1.5
    if score_type == "probability":
        scores = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    return truth, scores


def counted(truth, scores, score_type, *, weights=None, by=None, **settings):
    """The snapshot of one batch."""
    counter = ff.ConfusionCounter(score_type=score_type, **settings)
    counter.update(truth, scores=scores, weights=weights, by=by)
    return counter.snapshot()
