"""PostgreSQL writes booleans as t and f."""

import pytest
from support.tables import cells, written

import fourfold as ff

ROWS = "t,t,1,0.9,t,f\nf,t,1,0.6,f,f\nf,f,0,0.1,t,f\nf,f,0,0.2,t,f\n"
CELLS = {(True, True): 1, (False, True): 1, (False, False): 2}


@pytest.fixture
def path(tmp_path):
    return written(tmp_path, "t.csv", f"y,p,n,s,vip,sex\n{ROWS}")


@pytest.mark.parametrize(
    "options",
    [
        {"pred": "p"},
        {"pred": "n"},
        {"pred": "p", "labels": [False, True]},
        {"pred": "p", "positive": "true"},
        {"scores": "s", "score_type": "probability"},
        {"scores": "s", "score_type": "probability", "positive": True},
        {"scores": "s", "score_type": "probability", "pred": "p", "labels": 2},
    ],
)
def test_they_are_booleans(path, options):
    found = ff.evaluate(path, "y", **options)
    assert (cells(found), found.metric("precision")) == (CELLS, 0.5)
    assert "scores" not in options or found.metric("roc_auc") == 1


@pytest.mark.parametrize(
    "options", [{}, {"positive": "t"}, {"labels": ["f", "t"]}, {"names": {"t": "yes"}}]
)
def test_they_may_still_be_named_by_their_letters(path, options):
    assert ff.evaluate(path, "y", "p", **options).metric("precision[t]") == 0.5


def test_a_letter_among_others_or_alone_is_text(path, tmp_path):
    assert list(ff.evaluate(path, "y", "p", by=["vip", "sex"]).groups) == [
        (False, "f"),
        (True, "f"),
    ]
    other = written(tmp_path, "u.csv", "y,p\nf,0\nt,2\n")
    assert ff.evaluate(other, "y", "p").labels == ("0", "2", "f", "t")


def test_they_mark_several_labels_a_row(tmp_path):
    path = written(tmp_path, "t.csv", "y_a,y_b,p_a,p_b\nt,f,t,t\nf,t,f,t\n")
    assert ff.evaluate(path, "y_*", "p_*", multilabel=True).metric("precision[b]") == 0.5
