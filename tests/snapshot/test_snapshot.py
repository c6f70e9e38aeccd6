"""What a snapshot is, its algebra, and the rules that differ from scikit-learn's."""

import json
import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.snapshots import CANCER_SCREEN, counted

import fourfold as ff

pytestmark = pytest.mark.filterwarnings("error::fourfold.errors.FourfoldWarning")


def test_the_cancer_screen():
    s = ff.Snapshot.from_counts(**CANCER_SCREEN)
    assert (s.accuracy(), s.precision(), s.recall(), s.f1()) == (0.92, 0.625, 0.5, 5 / 9)
    assert (s.sensitivity(), s.ppv(), s.dice(), s.jaccard()) == (0.5, 0.625, 5 / 9, 5 / 13)
    assert (s.rows, s.labels, s.skipped, s.matrix.tolist()) == (100, (0, 1), {}, [[87, 3], [5, 5]])
    assert repr(s) == "<Snapshot rows=100 labels=[0, 1] accuracy=0.9200 f1=0.5556>"
    assert s.bounds("recall") == (0.5, 0.5)


def test_is_frozen():
    matrix = np.array([[2, 1], [0, 3]])
    s = ff.Snapshot.from_matrix(matrix)
    matrix[0, 0] = s.confusion_matrix()[0, 0] = s.tp(average=None)[0] = s.skipped["missing"] = 9
    with pytest.raises(ValueError, match="read-only"):
        s.matrix[0, 0] = 9
    with pytest.raises(AttributeError, match="frozen"):
        s.matrix = matrix
    assert (s.matrix[0, 0], s.tp(label=0), s.skipped) == (2, 2, {})


def test_from_matrix():
    s = ff.Snapshot.from_matrix([[5, 3], [1, 9]], ["sick", "well"], rows="pred", positive="sick")
    assert (s.precision(), s.recall(), s.labels) == (5 / 8, 5 / 6, ("sick", "well"))
    frame = pd.DataFrame([[5, 1], [3, 9]], index=s.labels, columns=s.labels)
    assert ff.Snapshot.from_matrix(frame, positive="sick") == s
    assert ff.Snapshot.from_matrix([[2.0, 0], [0, 1]]) == counted([0, 0, 1], [0, 0, 1])
    assert ff.Snapshot.from_matrix([[0.5, 0], [1, 1]]).accuracy() == 0.6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 2, 3], [4, 5, 6]],), "square"),
        (([[1, 2], [3]],), "square"),
        (([[1, -2], [3, 4]],), r"matrix\[0, 1\] is -2"),
        (([[1, 2], [np.nan, 4]],), r"matrix\[1, 0\] is nan"),
        (([["1", "2"], ["3", "4"]],), "must be a number"),
        (([[2**62, 2**62], [0, 0]],), "more than a count can hold"),
        (([[2**70]],), "more than a count can hold"),
        (([[1]], ["a", "b"]), "2 labels for a matrix of 1"),
        (([[1]], None, "columns"), '"truth" or "pred"'),
        ((pd.DataFrame([[1, 2], [3, 4]], index=["a", "b"], columns=["b", "a"]),), "another order"),
    ],
)
def test_a_bad_matrix_is_refused(arguments, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ff.Snapshot.from_matrix(*arguments)


def test_counts_that_cannot_be_held_are_refused():
    with pytest.raises(ff.FourfoldError, match="fn is -1"):
        ff.Snapshot.from_counts(tp=1, fp=1, fn=-1, tn=1)
    half = ff.Snapshot.from_counts(tp=2**62, fp=0, fn=0, tn=0)
    with pytest.raises(ff.FourfoldError, match="more than a count can hold"):
        half + half


LABELS = st.sampled_from(["a", "b", "c", None])
EVENTS = st.lists(st.tuples(LABELS, LABELS, st.sampled_from([1, 2, None])), max_size=8)


def of_events(events, **settings):
    truth, pred, by = ([event[at] for event in events] for at in range(3))
    return counted(truth, pred, by=by, missing="skip", **settings)


@settings(max_examples=60)
@given(EVENTS, EVENTS, EVENTS, st.sampled_from([{}, {"ignore": "c"}, {"labels": list("cba")}]))
def test_adding_and_subtracting_match_counting(first, second, third, options):
    a, b, c = (of_events(events, **options) for events in (first, second, third))
    whole = of_events(first + second + third, **options)
    assert (a + b) + c == a + (c + b) == sum([a, b, c]) == whole
    assert hash(sum([c, a, b])) == hash(whole)
    assert whole - (a + b) == c
    assert (whole - (a + b)).to_dict() == c.to_dict()


def test_subtraction_is_never_negative_or_inexact():
    s = counted([0, 1], [0, 1])
    for other in (s + s, counted([0], [1]), counted([2], [2])):
        with pytest.raises(ff.FourfoldError, match="negative"):
            s - other
    weighted = counted([0], [0], weights=[2.0])
    with pytest.raises(ff.FourfoldError, match="weights"):
        weighted - weighted
    scored = counted([0], scores=[0.2], score_type="probability")
    with pytest.raises(ff.FourfoldError, match="scores"):
        scored - scored
    with pytest.raises(TypeError):
        s + 1


def test_what_makes_snapshots_differ():
    s = counted([0, 1], [0, 1])
    assert s == counted([1, 0], [1, 0], labels=2)
    assert s != counted([0, 1], [0, 1], positive=0)
    assert s != counted([0, 1, None], [0, 1, 1], missing="skip")
    assert s != counted([0, 1], [0, 1], by=["a", "b"])
    assert s != counted([0, 1], [0, 1], weights=[1, 2])
    assert s != "text"


def test_zero_over_zero():
    s = counted(["cat", "dog"], ["dog", "dog"], positive="cat")
    assert math.isnan(s.metric("precision"))
    assert s.to_dict()["metrics"]["precision"] is None
    assert math.isnan(s.fdr())
    assert (s.metric("precision.macro"), s.metric("fdr.macro"), s.mcc()) == (0.25, 0.5, 0)
    assert s.precision(zero_division=1) == 1
    for options in ({}, {"label": "cat"}, {"average": "macro"}):
        with pytest.warns(ff.FourfoldWarning, match="0/0 for the label 'cat'") as caught:
            assert s.precision(**options) in (0, 0.25)
        assert caught[0].filename == __file__
    assert math.isnan(ff.ConfusionCounter().snapshot().f1())


def test_absent_and_ignored_labels_stay_out_of_averages():
    assert counted([0, 2], [0, 2], labels=3).recall(average="macro") == 1
    s = counted([0, 1, 1, 2], [0, 0, 1, 2], ignore=0)
    assert (s.labels, s.recall(average="macro"), s.accuracy()) == ((1, 2, 0), 0.75, 2 / 3)
    assert (s.precision(average="micro"), s.recall(average="micro")) == (1, 2 / 3)


def test_the_class_must_be_clear():
    s = counted(["cat", "dog"], ["cat", "cat"])
    with pytest.raises(ff.FourfoldError, match=r"f1\.macro.*f1\[cat\].*positive="):
        s.f1()
    with pytest.raises(ff.FourfoldError, match=r"no label 'cow'\. The labels are 'cat', 'dog'"):
        s.metric("recall[cow]")
    with pytest.raises(ff.FourfoldError, match="needs an average"):
        s.f1(labels=["cat"])
    with pytest.warns(ff.FourfoldWarning, match="'cow'"):
        assert s.recall(average="macro", labels=["cat", "cow"]) == 1
    assert counted([True, False], [True, True]).metric("recall[true]") == 1
    assert counted([0, 0], [0, 0]).specificity() == 1


def test_weighted_kappa_warns_of_an_order_that_nobody_declared():
    for labels in (["low", "mid", "high"], [1, 2, 5]):
        with pytest.warns(ff.FourfoldWarning, match="labels="):
            counted(labels, labels).kappa("linear")
        assert counted(labels, labels, labels=labels).kappa("linear") == 1
    assert counted([1, 2, 3], [1, 2, 3]).kappa("quadratic") == 1


def test_raw_scores_without_a_threshold_have_no_matrix():
    s = counted([0, 1, 1], scores=[1.0, 2.0, 3.0], score_type="raw", by=["a", "a", "b"])
    for question in (s.accuracy, s.f1, s.to_arrow, lambda: s.matrix):
        with pytest.raises(ff.FourfoldError, match="threshold"):
            question()
    summary = s.to_dict(level=0.9)
    assert (summary["matrix"], summary["bounds"]["roc_auc"], s.support()) == (None, [1, 1], 2)
    assert "accuracy" not in s.report() + s.explain() + repr(s)


def test_many_classes_take_little_memory():
    s = counted([7], [7], labels=100_000)
    tracemalloc.start()
    assert s.f1(average="macro") == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000
    with pytest.raises(ff.FourfoldError, match=r"Limits\.matrix_cells.*to_arrow"):
        _ = s.matrix
    summary = s.to_dict()
    assert (summary["matrix"], summary["cells"]) == (None, [[7, 7, 1]])


def test_most_confused():
    s = ff.Snapshot.from_matrix([[9, 1, 4], [0, 9, 7], [1, 0, 9]], ["a", "b", "c"])
    assert s.most_confused(3) == [("b", "c", 7), ("a", "c", 4), ("a", "b", 1)]


def test_to_arrow():
    s = counted(["a", "a", "b"], ["a", "a", "a"], by={"count": [1, 1, None]}, weights=[1, 2, 4])
    assert s.to_arrow().to_pylist() == [
        {"by_count": 1, "truth": "a", "pred": "a", "count": 2, "weight": 3},
        {"by_count": None, "truth": "b", "pred": "a", "count": 1, "weight": 4},
    ]
    assert counted([2**64 - 1], [2**64 - 1]).to_arrow()["pred"].to_pylist() == [2**64 - 1]
    assert ff.ConfusionCounter().snapshot().to_arrow().num_rows == 0


def test_to_dict_is_json_and_its_keys_are_names():
    s = counted(["a]b", "c", "c"], ["a]b", "c", "d"], by={"region": ["EU", "EU", "US"]})
    summary = s.to_dict(level=0.9)
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    for part, source in zip([summary, *summary["groups"]], [s, *s.groups.values()], strict=True):
        assert (part["rows"], part["matrix"]) == (source.rows, source.matrix.tolist())
        for name, value in part["metrics"].items():
            assert source.metric(name) == pytest.approx(np.float64(value), nan_ok=True)
        for name, ends in part["intervals"].items():
            assert source.interval(name, 0.9) == pytest.approx(np.array(ends, float), nan_ok=True)
    assert [group["key"] for group in summary["groups"]] == [{"region": "EU"}, {"region": "US"}]
    assert s.to_dict(["tpr[c]", "recall[c]"])["metrics"] == {"recall[c]": 0.5}


def test_a_flat_dict_for_loggers():
    s = counted(["a/b", "a?b", ".."], ["a/b", "..", ".."], by={"os": ["x", "x", "y"]})
    names = ["recall[a/b]", "recall[a?b]", "precision[a?b]", "tp[..]", "fbeta(2).micro"]
    assert s.to_flat_dict(names, prefix="val/") == {
        "val/recall/a_b": 1.0,
        "val/recall/a_b_2": 0.0,
        "val/tp/__": 1.0,
        "val/fbeta_beta_2.micro": 2 / 3,
    }
    by_group = s.to_flat_dict("accuracy", groups=True)
    assert by_group == {"accuracy": 2 / 3, "os/x/accuracy": 0.5, "os/y/accuracy": 1}
    assert {type(value) for value in s.to_flat_dict().values()} == {float}


def test_reading_a_snapshot_never_loads_numba(tmp_path):
    counted([0, 1], scores=[0.2, 0.7], score_type="probability").save(tmp_path / "saved")
    program = (
        "import sys, fourfold; s = fourfold.load(sys.argv[1]); "
        "(s + s).report(level=0.9); s.explain(); s.to_dict(); sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "saved"], check=True)
