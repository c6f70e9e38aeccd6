"""Seeded snapshots of made-up models, for the tests of plots and pages."""

import numpy as np

import fourfold as ff

AWKWARD = ["<script>alert(1)</script>", "$x$", r"$\oops$", "_hidden", '"><img src=x>', "{{ 7*7 }}"]


def binary(rows=4000, **columns):
    random = np.random.default_rng(0)
    region = random.choice(
        ["Europe", "Asia", "Americas", "Oceania"], rows, p=[0.4, 0.3, 0.27, 0.03]
    )
    truth = random.random(rows) < 0.12
    logits = np.where(region == "Asia", 1.6, 3.6) * truth - 3 + 1.4 * random.normal(size=rows)
    counter = ff.ConfusionCounter(positive="fraud", score_type="probability")
    scores = 1 / (1 + np.exp(-logits))
    counter.update(np.where(truth, "fraud", "ok"), scores=scores, by={"region": region}, **columns)
    return counter.snapshot()


def _logits(size, rows, seed):
    truth = np.random.default_rng(0).integers(0, size, rows)
    logits = np.random.default_rng(seed).standard_normal((rows, size), np.float32)
    logits[np.arange(rows), truth] += np.log(size) / 3 + 1.5 + np.cos(truth)
    logits[np.arange(rows), (truth + 1 + truth % 3) % size] += 1.2
    return truth, 2 * logits


def classes(labels, rows=3000):
    """`labels` is a list or a number. Its own labels are its groups too."""
    names = np.array([f"class {at}" for at in range(labels)] if type(labels) is int else labels)
    truth, logits = _logits(len(names), rows, 1)
    counter = ff.ConfusionCounter(names.tolist(), score_type="logit")
    counter.update(
        names[truth], scores=logits, by={"<b>site</b>": names[np.arange(rows) % min(len(names), 6)]}
    )
    return counter.snapshot()


def comparison(labels=tuple("abc"), rows=3000, **columns):
    names = np.array(labels)
    truth, logits = _logits(len(names), rows, 1)
    better = logits + 0.3 * _logits(len(names), rows, 2)[1]
    by = np.arange(rows) % 3
    counter = ff.PairedCounter()
    b = np.where((by == 0) & (np.arange(rows) % 5 == 0), 0, better.argmax(1))
    counter.update(names[truth], names[logits.argmax(1)], names[b], by={"week": by}, **columns)
    return counter.snapshot()
