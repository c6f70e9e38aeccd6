"""fourfold.sklearn against the functions that it replaces."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics

import fourfold.sklearn

CALLS = {
    "accuracy_score": {},
    "balanced_accuracy_score": {},
    "classification_report": {},
    "cohen_kappa_score": {},
    "confusion_matrix": {},
    "f1_score": {"average": "macro"},
    "hamming_loss": {},
    "matthews_corrcoef": {},
}
MILLION = 1_000_000


@cache
def labels(rows, classes=10):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, classes, rows)
    return truth, np.where(rng.random(rows) < 0.8, truth, rng.integers(0, classes, rows))


def agree(ours, theirs):
    return ours == theirs if isinstance(ours, str) else np.allclose(ours, theirs, 1e-9, 0)


def run(race, name, inputs, columns, *, target, repeats=1, rounds=5, **options):
    def repeated(module):
        call = partial(getattr(module, name), *columns, **options)
        return lambda: [call() for _ in range(repeats)][-1]

    race(
        f"sklearn {name}, {inputs}",
        ours=repeated(fourfold.sklearn),
        peers={"sklearn": repeated(sklearn.metrics)},
        agree=agree,
        rows=len(columns[0]) * repeats,
        target=target,
        rounds=rounds,
    )


@pytest.mark.parametrize("name", CALLS)
def test_a_million_rows(race, name):
    run(race, name, "1M rows", labels(MILLION), target=30, **CALLS[name])


@pytest.mark.parametrize("name", CALLS)
def test_a_hundred_rows(race, name):
    run(race, name, "100 rows", labels(100), target=1, repeats=20, **CALLS[name])


def test_two_classes(race):
    run(race, "f1_score", "1M rows, 2 classes", labels(MILLION, 2), target=30)


def test_weights(race):
    options = {"average": "macro", "sample_weight": np.random.default_rng(1).random(MILLION)}
    run(race, "f1_score", "1M weighted rows", labels(MILLION), target=30, **options)


def test_text(race):
    names = pd.Series([f"class {number}" for number in range(10)])
    columns = [names.take(codes) for codes in labels(MILLION)]
    run(race, "accuracy_score", "1M rows of pandas text", columns, target=30, rounds=1)


def test_indicators(race):
    columns = [codes.reshape(MILLION, 5) for codes in labels(5 * MILLION, 2)]
    run(race, "f1_score", "1M rows of 5 indicators", columns, target=30, rounds=2, average="macro")
