"""Items of lists, as hosted models and harnesses write their answers."""

import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.commands import run_json
from support.tables import cells, written

import fourfold as ff

RECORDS = [
    {
        "y": y,
        "output": [
            {"label": label, "score": 0.75, "why": {"tags": [n]}},
            {"label": "z", "score": 0.25},
        ],
        "answer": [label],
        "resps": [[label, "x"]],
        "odds": [1 - odds, odds],
        "n": [n],
    }
    for n, (y, label, odds) in enumerate([("a", "a", 0.25), ("a", "b", 0.5), ("b", "b", 0.875)])
]
EXPECTED = {("a", "a"): 1, ("a", "b"): 1, ("b", "b"): 1}


@pytest.fixture(params=["parquet", "python.csv", "json.csv", "jsonl", "json", "pandas", "polars"])
def source(request, tmp_path):
    form, frame = request.param, pd.DataFrame(RECORDS)
    path = tmp_path / f"out.{form}"
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(RECORDS), path)
    elif form.endswith("csv"):
        spell = json.dumps if form == "json.csv" else repr
        frame.map(lambda x: x if isinstance(x, str) else spell(x)).to_csv(path)
    elif form.startswith("json"):
        frame.to_json(path, orient="records", lines=form == "jsonl")
    return {"pandas": frame, "polars": pl.from_arrow(pa.Table.from_pylist(RECORDS))}.get(form, path)


@pytest.mark.parametrize("pred", ["output[0].label", "output[-2].label", "answer", "resps[0][0]"])
def test_an_item_is_a_label(source, pred):
    assert cells(ff.evaluate(source, "y", pred)) == EXPECTED


def test_an_item_may_have_any_role(source):
    options = {"positive": "b", "score_type": "probability", "weights": "output[1].score"}
    options |= {"by": ["output[0].why.tags[0]:2", "n"], "where": "output[0].label = b"}
    found = ff.evaluate(source, "y", scores="odds[1]", **options)
    assert list(found.groups) == [("<2", 1), (">=2", 2)]
    assert cells(found) == {("a", "b"): 0.25, ("b", "b"): 0.25}


def test_an_item_beyond_the_end_is_missing(source):
    for pred in ("output[2].label", "output[-3].label"):
        assert ff.evaluate(source, "y", pred, missing="skip").skipped == {"missing": 3}
    with pytest.raises(ff.FourfoldError, match=r"column 'output\[0\].lable'"):
        ff.evaluate(source, "y", "output[0].lable")
    with pytest.raises(ff.FourfoldError, match=r"no column 'outptu\[0\]'"):
        ff.evaluate(source, "y", "outptu[0]")


def test_a_columns_own_name_wins_and_a_longer_list_is_no_label():
    table = {"y": [1, 2], "p": [[2], [1, 1]], "p[0]": [1, 2]}
    assert ff.evaluate(table, "y", "p[0]").accuracy() == 1
    with pytest.raises(ff.FourfoldError, match=r"row 2: column 'p' is \[1, 1\].*put \[0\] after"):
        ff.evaluate(table, "y", "p")


def test_errors_and_compare_take_items(tmp_path):
    pq.write_table(pa.Table.from_pylist(RECORDS), path := tmp_path / "t.parquet")
    flags = (path, "--truth", "y", "--pred", "output[0].label")
    [cell] = run_json("errors", *flags, "--show", "odds[1]")["cells"]
    assert "0.5" in json.dumps(cell["rows"])
    assert run_json("compare", *flags, "--pred", "output[1].label")["rows"] == 3


def test_a_cell_that_is_no_list(tmp_path):
    path = written(tmp_path, "t.csv", "y,p\n[unk],['[unk]']\nb,failed\n")
    with pytest.raises(ff.FourfoldError, match=r"line 3: column 'p\[0\]' is 'failed', which is no"):
        ff.evaluate(path, "y", "p[0]")
    assert cells(ff.evaluate(path, "y", "p[0]", where="y != b")) == {("[unk]", "[unk]"): 1}
