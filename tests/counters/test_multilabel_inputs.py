"""Every form of multilabel rows counts alike, and every fault is named and loses nothing."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.metrics import multilabel_confusion_matrix
from support.multilabel import NAMED_FORMS, NUMBERED_FORMS, as_lists, counted, sample

import fourfold as ff

DATA = sample()
NAMES = ["ant", "bee", "cat", "dog", "it's", "two words", "고양이"]


@pytest.mark.parametrize("form", NUMBERED_FORMS)
def test_every_form_counts_alike(form):
    convert = NUMBERED_FORMS[form]
    plain = counted(DATA.truth, DATA.pred)
    assert plain.matrix.tolist() == multilabel_confusion_matrix(DATA.truth, DATA.pred).tolist()
    assert counted(convert(DATA.truth), convert(DATA.pred)) == plain
    assert counted(convert(DATA.truth), DATA.pred) == plain
    assert counted(convert(DATA.truth), scores=DATA.scores, threshold=0.5).matrix.tolist() == (
        plain.matrix.tolist()
    )
    extras = {"weights": DATA.weights, "by": DATA.by}
    assert counted(convert(DATA.truth), convert(DATA.pred), **extras) == counted(
        DATA.truth, DATA.pred, **extras
    )


@pytest.mark.parametrize("form", NAMED_FORMS)
def test_labels_of_text(form):
    truth, pred = (NAMED_FORMS[form](as_lists(x, NAMES)) for x in (DATA.truth, DATA.pred))
    assert counted(truth, pred) == counted(DATA.truth, DATA.pred, labels=NAMES)


@pytest.mark.integration
def test_tensors():
    torch = pytest.importorskip("torch")
    truth, scores = torch.tensor(DATA.truth), torch.tensor(DATA.scores).bfloat16()
    ours = counted(truth.float(), scores=scores.requires_grad_(), score_type="logit", threshold=0.5)
    wide = scores.detach().double().numpy()
    assert ours == counted(DATA.truth, scores=wide, score_type="logit", threshold=0.5)
    counter = ff.MultilabelCounter(threshold=0.5)
    for row in range(len(truth)):
        counter.add(truth[row], score=scores[row].detach())
    assert counter.snapshot().matrix.tolist() == ours.matrix.tolist()


def test_named_columns_match_by_name_and_keep_their_order():
    names = NAMES[::-1]
    truth, pred, scores = (
        pd.DataFrame(x, columns=names) for x in vars(DATA).values() if x.ndim > 1
    )
    expected = counted(DATA.truth, DATA.pred, scores=DATA.scores, labels=names, score_type="raw")
    assert counted(truth, pred[NAMES], scores=scores[NAMES], score_type="raw") == expected
    lists = as_lists(DATA.truth, names)
    assert counted(lists, pred, scores=scores[NAMES], score_type="raw") == expected
    assert counted(truth, pred.add_prefix("p_"), scores=DATA.scores, score_type="raw") == expected
    with pytest.raises(ff.FourfoldError, match="in another order"):
        counted(truth, pred[NAMES].rename(columns={"ant": "aunt"}))


def test_a_threshold_for_each_label():
    cutoffs = np.linspace(0.2, 0.8, 7).round(1)
    expected = multilabel_confusion_matrix(DATA.truth, DATA.scores >= cutoffs).tolist()
    by_name = dict(zip(NAMES[::-1], cutoffs[::-1], strict=True))
    frame = pd.DataFrame(DATA.truth, columns=NAMES)
    for truth, settings in [
        (DATA.truth, {"threshold": cutoffs}),
        (DATA.truth, {"threshold": by_name, "labels": NAMES, "score_type": "probability"}),
        (frame, {"threshold": by_name}),
    ]:
        assert counted(truth, scores=DATA.scores, **settings).matrix.tolist() == expected


def test_narrow_scores_are_widened_before_the_threshold():
    scores, truth = np.float32([[0.1, 0.7, 0.5, np.inf]]), np.ones((1, 4))
    found = counted(truth, scores=scores, threshold=[0.1, 0.7, 0.5, 1e300])
    assert found.tp(average=None).tolist() == [1, 0, 1, 1]


def test_rows_of_zeros_and_ones_are_never_guessed():
    truth, pred = [[0, 1], [1, 0]], [[1, 0], [1, 0]]
    with pytest.raises(ff.FourfoldError, match='lists="labels" or lists="indicators"'):
        counted(truth, pred)
    assert counted(truth, pred, lists="labels").accuracy() == 1
    assert counted(truth, pred, labels=3).accuracy() == 1
    assert counted([{0, 1}, {1, 0}], pred).accuracy() == 1
    assert counted(truth, pred, lists="indicators").accuracy() == 0.5
    assert counted(truth, pred, labels=["a", "b"]).accuracy() == 0.5
    assert counted([[0, 1], [1, 1]], [[1, 0], [1, 1]]).accuracy() == 0.5
    assert counted([[0], [1]], [[1], [1]]).labels == (0, 1)


def test_cells_of_text():
    assert counted(["a b", ""], ["b  a", " "], separator=" ").accuracy() == 1
    assert counted(["a, b|c"], ["c"], separator="|").labels == ("a, b", "c")
    assert counted(["2|5", "7"], [[5, 2], [7]], labels=10).accuracy() == 1
    assert counted(["[np.int64(3), 4]", "set()"], ["{4, 3}", "()"]).accuracy() == 1
    assert counted(["(a)|(b)"], ["(b)"]).labels == ("(a)", "(b)")


def test_rows_without_any_label():
    found = counted([[], []], [[], []], weights=[1, 2], by=["a", "b"])
    assert (found.rows, found.labels, found.accuracy()) == (2, (), 1)
    assert "2 counted" in found.report() and found.explain() and found.to_dict()["labels"] == []


@pytest.mark.parametrize("empty", [[], np.zeros((0, 3)), pa.array([], pa.list_(pa.int8()))])
def test_an_empty_batch_changes_nothing(empty):
    assert counted(empty, empty, weights=[], by=[]) == ff.MultilabelCounter().snapshot()
    assert counted(empty, scores=empty, score_type="raw").rows == 0


MISSING = [
    np.array([[1, 0, 0], [np.nan, 1, 0], [0, 0, 1]]),
    np.ma.masked_array(np.eye(3, dtype=int), np.arange(9).reshape(3, 3) == 5),
    pd.DataFrame({"0": pd.array([1, None, 0], "Int8"), "1": [0, 1, 0], "2": [0, 0, 1]}),
    sparse.csr_array(np.diag([1, np.nan, 1])),
    [[1, 0, 0], None, [0, 0, 1]],
    [[0], None, [2]],
    [[0], [1, None], [2]],
    pd.Series(["[0]", np.nan, "[2]"]),
    pa.array([[0], None, [2]]),
    pa.array([[0], [None], [2]]),
]


@pytest.mark.parametrize("truth", MISSING)
def test_a_missing_value_is_an_error_or_skips_its_row(truth):
    with pytest.raises(ff.FourfoldError, match=r'truth.*\[1(, .)?\] .*missing="skip"'):
        counted(truth, np.eye(3))
    found = counted(truth, np.eye(3), missing="skip", by=["a", "b", "a"])
    assert (found.rows, found.skipped, found.accuracy()) == (2, {"missing": 1}, 1)
    assert list(found.groups) == ["a"]


def test_skipped_rows_add_no_label_and_raise_no_fault():
    found = counted([["a"], ["b"], None], [["a"], [0.5], ["c"]], weights=[2, 0, 1], missing="skip")
    assert (found.labels, found.skipped) == (("a",), {"missing": 1, "zero_weight": 1})
    scores = [[0.9, 0.1, 0.1], [np.nan, 7, 0], [0.1, 0.1, 0.9]]
    found = counted(np.eye(3), scores=scores, score_type="probability", missing="skip")
    assert (found.rows, found.accuracy(), found.ranking_loss()) == (2, 1, 0)
    nothing = pa.array([None], pa.list_(pa.float32()))
    assert counted([[0]], scores=nothing, score_type="raw", missing="skip").skipped == {
        "missing": 1
    }


EYE = np.eye(3)
FAULTS = [
    ({}, (EYE, EYE * 2), {}, r"pred\[0, 0\] is 2.0. An indicator is 0 or 1"),
    ({}, (EYE, EYE * 0.9), {}, r"pred\[0, 0\] is 0.9.*scores="),
    ({}, (-EYE.astype(int), EYE), {}, r"truth\[0, 0\] is -1"),
    ({}, (sparse.csr_array(np.diag([1, 1, 3])), EYE), {}, r"truth\[2, 2\] is 3"),
    ({}, ([[1, 0, 0], [1, 0]], EYE[:2]), {}, r"truth\[1\] has 2 indicators"),
    ({}, ([[1, 0, 0], [1, 2, 0]], [[1, 0, 0]] * 2), {}, r"truth\[1, 1\] is 2"),
    ({}, (EYE, EYE[:2]), {}, "3 rows and pred has 2"),
    ({}, (EYE, EYE[:, :2]), {}, "3 columns and pred has 2"),
    ({}, (np.eye(4), np.eye(4)), {}, "same columns"),
    ({}, (np.ones((2, 2, 3)),) * 2, {}, "two axes"),
    ({}, ([0, 1], [0, 1]), {}, "ConfusionCounter"),
    ({}, ([[2], [9]], [[2], []]), {}, "label 9"),
    ({}, ([["a"]], EYE[:1]), {}, r"truth\[0, 0\] is 'a'.*labels="),
    ({}, ([[2]], [["2"]]), {}, r"pred\[0, 0\] is '2', which is text"),
    ({}, ([[2]], [[2, 0.5]]), {}, r"pred\[0, 1\] is 0.5.*scores="),
    ({}, ([[2]], [[[2]]]), {}, r"pred\[0, 0\] is \[2\]"),
    ({}, (["a", "a,b|c"], ["a", "a"]), {}, r"truth\[1\].*separator="),
    ({}, (pa.array(["a", "a", '["a", ']), ["a"] * 3), {}, r"truth\[2\].*no list"),
    ({}, (EYE,), {}, "nothing to compare"),
    ({}, (EYE,), {"scores": EYE}, "score_type"),
    ({}, (EYE, EYE), {"weights": [1, -1, 1]}, r"weights\[1\] is -1"),
    ({}, (EYE, EYE), {"weights": [1, 1, np.inf]}, r"weights\[2\] is inf"),
    ({}, (EYE, EYE), {"weights": EYE}, "one value for each row"),
    ({}, (EYE, EYE), {"by": [1, 2, 3]}, "same by="),
    ({}, (EYE, EYE), {"by": {"k": [1, 2, {3}]}}, r"by\['k'\]\[2\]"),
    ({"labels": 3}, ([[2], [0, 3]], [[], []]), {}, r"truth\[1, 1\] is 3.*declared labels 0..2"),
    ({"labels": 3}, (np.eye(4), np.eye(4)), {}, "4 columns for the 3 labels"),
    ({"score_type": "probability"}, (EYE,), {"scores": EYE * 2}, r'scores\[0\].*"logit"'),
    ({"score_type": "logit"}, (EYE,), {"scores": np.diag([1, np.nan, 1])}, r"scores\[1\].*NaN"),
    ({"score_type": "logit"}, (EYE, EYE), {}, "every batch needs scores"),
    ({"score_type": "raw"}, (EYE, EYE), {"scores": EYE}, "only a raw score"),
    ({"threshold": 0.3}, (EYE,), {"scores": EYE[:2]}, "truth has 3 rows"),
    ({"threshold": 0.3}, (EYE[:2],), {"scores": [[1, 0, 0], [1]]}, r"scores\[1\] has 1 scores"),
    ({"threshold": 0.3}, (EYE, EYE), {}, "pred already gives"),
    ({"threshold": [0.3] * 3}, (np.eye(4),), {"scores": np.eye(4)}, "3 values for the 4 labels"),
]


@pytest.mark.parametrize(("settings", "sides", "extras", "message"), FAULTS)
def test_a_fault_is_named_and_changes_nothing(settings, sides, extras, message):
    counter, twin = ff.MultilabelCounter(**settings), ff.MultilabelCounter(**settings)
    scored = {"score_type", "threshold"} & settings.keys()
    for each in (counter, twin):
        each.update(EYE, **{"scores" if scored else "pred": EYE})
    with pytest.raises(ff.FourfoldError, match=message):
        counter.update(*sides, **extras)
    assert counter.state_dict() == twin.state_dict()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lists": "sets"}, "lists is"),
        ({"separator": ""}, "separator is"),
        ({"missing": "drop"}, "missing is"),
        ({"threshold": [0.5, np.nan]}, "must be a number"),
        ({"threshold": [0.5, None]}, "must be a number"),
        ({"threshold": "0.5"}, "must be a number"),
        ({"threshold": [0.5, 2], "score_type": "probability"}, "no probability"),
        ({"threshold": {"a": 0.5}, "labels": ["a", "b"]}, "one threshold for each label"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ff.MultilabelCounter(**settings)


def test_a_fault_late_in_a_long_batch_gives_its_row():
    truth = np.zeros((700_000, 8), np.int8)
    truth[654_321, 5] = 7
    counter = ff.MultilabelCounter(threads=2)
    with pytest.raises(ff.FourfoldError, match=r"truth\[654321, 5\] is 7"):
        counter.update(truth, truth)
    assert counter.snapshot() == ff.MultilabelCounter().snapshot()


def test_add_names_its_own_arguments():
    counter = ff.MultilabelCounter(["a", "b"], score_type="probability")
    counter.add({"a"}, score={"b": 0.2, "a": 0.9}, weight=2, by={"site": "x"})
    assert counter.snapshot().groups["x"].matrix.tolist() == [[[0, 0], [0, 2]], [[2, 0], [0, 0]]]
    with pytest.raises(ff.FourfoldError, match=r"^truth\[1\] is 'c'"):
        counter.add(["a", "c"], score=[0.5, 0.5], by={"site": "x"})
    with pytest.raises(ff.FourfoldError, match=r"^pred has a missing"):
        ff.MultilabelCounter().add(["a"], None)
