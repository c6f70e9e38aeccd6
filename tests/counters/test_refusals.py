"""Each refusal gives the argument, the row, the value and what would work."""

import re

import numpy as np
import pyarrow as pa
import pytest

import fourfold as ff

NAN, EYE = float("nan"), np.eye(3)
PROBABILITY = {"score_type": "probability"}

BATCHES = [
    (
        {"labels": 5},
        ([0] * 5, [0, 1, 2, 3, 7]),
        {},
        "pred[4] is 7, which is not among the declared labels 0..4.",
    ),
    ({"labels": 3}, (np.array([0, 1]), np.array([9, -1])), {}, "pred[0] is 9"),
    ({"labels": 3}, (np.array([0, 1]), np.array([1, -1])), {}, "pred[1] is -1"),
    ({"labels": 3, "ignore": 9}, ([9, 0], [7, 7]), {}, "pred[1] is 7"),
    ({"labels": 2, "flatten": True}, ([[0, 1], [2, 1]], [[0, 1]] * 2), {}, "truth[1, 0] is 2"),
    ({}, (["0", "1"], [0, 1]), {}, "pred[0] is 0, which is a number, while the label '0' is text"),
    ({}, ([0, "1"], [0, 1]), {}, "truth[1] is '1', which is text"),
    ({"ignore": 255}, (["a"], ["a"]), {}, "while the label 255 is a number"),
    ({}, ([0, 1], [0, 0.7]), {}, "pred[1] is 0.7, which is not a whole number, so it is no label."),
    ({}, ([0], [0.7]), {}, "Pass probabilities or logits as scores="),
    ({}, ([0], [np.inf]), {}, "pred[0] is inf"),
    ({}, ([1, 0, NAN], [1, 0, 0]), {}, "truth[2] is missing"),
    ({}, (pa.array([b"\xff"]), ["a"]), {}, "not UTF-8"),
    ({}, (pa.array([[1, 2]]), [1]), {}, "use MultilabelCounter"),
    ({}, ([0, 1], [0]), {}, "truth has shape (2,) and pred has shape (1,)"),
    ({}, ([], [0]), {}, "truth has shape (0,)"),
    (
        {},
        (EYE, EYE[::-1]),
        {},
        "set flatten=True. If rows are one-hot or class scores, take their argmax",
    ),
    ({}, (1, 1), {}, "use add()"),
    ({}, ("cat", "cat"), {}, "use add()"),
    ({}, ([0],), {}, "Pass pred or scores="),
    ({}, ([0, 1], [0, 1]), {"weights": [2, -1]}, "weights[1] is -1.0"),
    ({}, ([0, 1], [0, 1]), {"weights": [NAN, 1]}, "weights[0] is nan"),
    ({}, ([0, 1], [0, 1]), {"weights": np.float32([1, np.inf])}, "weights[1] is inf"),
    ({}, ([0, 1], [0, 1]), {"weights": [1, "2"]}, "weights[1] is '2'"),
    ({}, ([0, 1], [0, 1]), {"weights": [1]}, "weights has shape (1,)"),
    ({}, ([0, 1], [0, 1]), {"by": {"a": [1, 2], "b": [1, {}]}}, "by['b'][1] is {}"),
    ({}, ([0, 1],), {"scores": [0.1, 0.9]}, "needs score_type"),
    (
        {},
        ([1, 2, 3],),
        {"scores": EYE},
        "truth[2] is 3, but the 3 score columns stand for the labels 0..2",
    ),
    ({"labels": 4}, ([0, 1, 2],), {"scores": EYE}, "3 columns for the 4 labels"),
    ({}, ([0, 1],), {"scores": [[1, 0], [NAN, 0]]}, "scores[1] is NaN"),
    ({}, ([0, 1],), {"scores": pa.array([[1, 0], [1]])}, "scores[1] has 1 scores"),
    ({}, (np.zeros((2, 4), int),), {"scores": np.zeros((2, 3, 4))}, "Did you mean class_axis=1?"),
    (
        {"labels": ["a", "b", "c"]},
        (["a"],),
        {"scores": {"b": [1], "a": [0], "z": [0]}},
        "name only some",
    ),
    (PROBABILITY, ([0, 1], [0, 1]), {}, "every batch needs scores"),
    (PROBABILITY, ([0, 1], [0, 1]), {"scores": [0.5, None]}, "scores[1] is NaN or missing"),
    (
        PROBABILITY,
        ([1, 2],),
        {"scores": [0.1, 0.9]},
        "Name the class that the score is for with positive=",
    ),
    (PROBABILITY, (EYE,), {"scores": EYE}, "flatten=True"),
    (
        PROBABILITY | {"threshold": 0.3},
        ([0], [0]),
        {"scores": [0.1]},
        "A threshold is set, but pred",
    ),
    (PROBABILITY | {"threshold": 0.3}, ([0, 1, 2],), {"scores": EYE}, "A threshold is set"),
    ({"limits": ff.Limits(labels=2)}, ([0, 1], [1, 2]), {}, "Limits.labels, which is 2"),
    (
        {"limits": ff.Limits(labels=2)},
        ([0] * 5000, np.arange(5000).astype(str)),
        {},
        "Limits.labels",
    ),
    ({"limits": ff.Limits(groups=2)}, ([0] * 3, [0] * 3), {"by": [1, 2, 3]}, "Limits.groups"),
    (
        {"limits": ff.Limits(groups=2)},
        ([0] * 5000,) * 2,
        {"by": dict.fromkeys("ab", np.arange(5000.0))},
        "Limits.groups",
    ),
    ({"limits": ff.Limits(cells=2)}, ([0, 0, 1], [0, 1, 1]), {}, "Limits.cells"),
]


@pytest.mark.parametrize(("settings", "arguments", "columns", "message"), BATCHES)
def test_a_bad_batch(settings, arguments, columns, message):
    counter = ff.ConfusionCounter(**settings)
    with pytest.raises(ff.FourfoldError, match=re.escape(message)):
        counter.update(*arguments, **columns)
    assert counter.state_dict() == ff.ConfusionCounter(**settings).state_dict()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": "abc"}, "as a list"),
        ({"labels": []}, "empty"),
        ({"labels": [1, 1.0]}, "twice"),
        ({"labels": [1, "a"]}, "mixes text and numbers"),
        ({"labels": 10**12}, "Limits.labels"),
        ({"labels": 2, "positive": 2}, "not among the labels"),
        ({"missing": "drop"}, '"error" or "skip"'),
        ({"score_type": "proba"}, "'probability', 'logit', 'raw'"),
        ({"threshold": 0.5}, "needs score_type"),
        ({"threshold": 5, "score_type": "probability"}, "no probability"),
        ({"threads": 0}, "1 or more"),
        ({"class_axis": None}, "whole number"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ff.FourfoldError, match=re.escape(message)):
        ff.ConfusionCounter(**settings)


def test_a_fault_late_in_a_large_batch_names_its_own_row():
    counter, truth = ff.ConfusionCounter(threads=3), np.zeros(2_000_000)
    counter.update([0], [0])
    pred = truth.copy()
    pred[[10, 1_500_000, 1_900_000]] = 5, 0.5, 0.25
    with pytest.raises(ff.FourfoldError, match=r"pred\[1500000\] is 0.5"):
        counter.update(truth, pred)
    assert counter.snapshot().labels == (0,)


def test_later_batches_must_fit_earlier_ones():
    counter = ff.ConfusionCounter()
    counter.update([0, 7], [0, 7])
    before = counter.snapshot()
    for batch, message in [
        ({"truth": ["a"], "pred": ["a"]}, r"truth\[0\] is 'a', which is text"),
        ({"truth": [0], "pred": [0], "by": ["x"]}, "same by="),
        ({"truth": [0], "scores": [[1, 0]]}, "is 7, but the 2 score columns"),
    ]:
        with pytest.raises(ff.FourfoldError, match=message):
            counter.update(**batch)
    assert counter.snapshot() == before


def test_unlike_settings_neither_merge_nor_load():
    low, high = (ff.ConfusionCounter(**PROBABILITY, threshold=each) for each in (0.3, 0.7))
    for attempt in (lambda: low.merge(high), lambda: low.load_state_dict(high.state_dict())):
        with pytest.raises(ff.FourfoldError, match=r"threshold is 0\.3 in one and 0\.7"):
            attempt()
    ff.ConfusionCounter(threads=1).merge(ff.ConfusionCounter(limits=ff.Limits(labels=9)))
