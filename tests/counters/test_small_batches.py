"""Small batches take a path of their own, which must count and refuse as one large batch does."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fourfold as ff
from fourfold.kinds.confusion.accumulator import ConfusionAccumulator

WORDS = np.array(["", "a", "é", "a" * 14, "a" * 15, "a" * 16, "a" * 30, "a" * 29 + "b", "skip"])
TEXTS = {
    "string": pa.array,
    "large": lambda x: pa.array(["pad", *x], pa.large_string())[1:],
    "chunked": lambda x: pa.chunked_array([x]),
    "dictionary": lambda x: pa.array(x).dictionary_encode(),
    "list": np.ndarray.tolist,
    "numpy": np.asarray,
    "pandas": pd.Series,
    "polars": pl.Series,
}
ROWS, BATCH = 1200, 200
random = np.random.default_rng(0)
TRUTH, PRED, GROUP = random.integers(0, len(WORDS), (3, ROWS))
WEIGHTS = random.random(ROWS).round(1)


def cut(value, at, size, wrap):
    if isinstance(value, dict):
        return {name: cut(each, at, size, wrap) for name, each in value.items()}
    part = value[at : at + size]
    return wrap(part) if part.dtype.kind == "U" else part


@pytest.fixture
def compare(monkeypatch):
    """Gives the counter of small batches, of which the last must take the short path."""

    def run(columns, wrap=pa.array, **settings):
        small, whole = ff.ConfusionCounter(**settings), ff.ConfusionCounter(**settings)
        whole.update(**columns)
        for at in range(0, ROWS - BATCH, BATCH):
            small.update(**cut(columns, at, BATCH, wrap))
        with monkeypatch.context() as patch:
            patch.setattr(ConfusionAccumulator, "stage", None)
            small.update(**cut(columns, ROWS - BATCH, BATCH, wrap))
        assert small.snapshot() == whole.snapshot()
        intervals = [x.snapshot().interval("accuracy") for x in (small, whole)]
        assert intervals[0] == pytest.approx(intervals[1], rel=1e-9)
        return small

    return run


@pytest.mark.parametrize("wrap", TEXTS.values(), ids=TEXTS)
def test_text_labels_and_groups(compare, wrap):
    columns = {"truth": WORDS[TRUTH], "pred": WORDS[PRED % 8]}
    compare(columns, wrap, ignore="skip")
    compare(columns | {"by": {"word": WORDS[GROUP], "number": 10**12 * (PRED % 2)}}, wrap)


@pytest.mark.parametrize(
    "more", [{"weights": WEIGHTS}, {"by": -GROUP}, {"cluster": GROUP, "weights": WEIGHTS}]
)
def test_weights_and_groups(compare, more):
    compare({"truth": TRUTH, "pred": PRED} | more, ignore=3)
    scores = random.dirichlet(np.ones(9), ROWS).round(2)
    compare({"truth": TRUTH, "scores": scores} | more, ignore=3, score_type="probability")


def test_a_refused_batch_adds_nothing(compare):
    sound = {"truth": WORDS[TRUTH], "pred": WORDS[PRED], "weights": WEIGHTS + 1, "by": GROUP}
    counter = compare(sound, labels=WORDS.tolist())
    before, batch = counter.snapshot(), cut(sound, 0, 3, pa.array)
    for fault in [
        {"pred": pa.array(["a", "a", "a" * 31])},
        {"pred": pa.array(["a", "a", None])},
        {"pred": pa.array(["a", "a"])},
        {"truth": np.arange(3)},
        {"by": None},
        {"by": {"other": GROUP[:3]}},
        {"by": GROUP[:4]},
        {"weights": np.ones(2)},
        *({"weights": np.array([1, 1, x])} for x in (-1, np.nan, np.inf, 1e300)),
    ]:
        with pytest.raises(ff.FourfoldError):
            counter.update(**batch | fault)
    assert counter.snapshot() == before


def test_rows_without_weights_weigh_one_and_new_groups_are_seen():
    counter, ones = ff.ConfusionCounter(), np.ones(2, int)
    for weights, by in [(None, [1, 1]), (ones / 2, [1, 1]), (None, [1, 1]), (None, ["1", "1"])]:
        counter.update(ones, ones, weights=weights, by=by)
    groups = counter.snapshot().groups
    assert {key: each.matrix.sum() for key, each in groups.items()} == {1: 5, "1": 2}
