"""Following what a message about files, columns or a join says gives the right value."""

import gzip
import io
import re
import shlex
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc
from support.commands import run, run_json
from support.tables import CELLS, COLUMNS, CSV, cells, written

import fourfold as ff

FILES = {
    "plain.csv": "y,guess,s\na,a,0.9\nb,a,0.6\nb,b,0.2\nb,b,0.1\n",
    "twice.csv": "y,p,p\na,a,b\nb,a,b\nb,b,a\nb,b,a\n",
    "na.csv": "y,p\nNA,NA\nb,NA\nb,b\nb,b\n",
    "nested.jsonl": "".join(
        f'{{"y": "{y}", "out": {{"p": "{p}"}}}}\n' for y, p in ["aa", "ba", "bb", "bb"]
    ),
    "p.csv": "id,p\n1,a\n2,a\n3,b\n4,b\n",
    "t.csv": "id,y\n4,b\n3,b\n2,b\n1,a\n",
    "more.csv": "id,y\n4,b\n3,b\n2,b\n1,a\n5,a\n",
    "again.csv": "id,y\n4,b\n3,b\n2,b\n1,a\n1,b\n",
    "mixed/a.csv": "y,p\na,a\nb,a\nb,b\nb,b\n",
    "mixed/a.json": "{}",
    "shard": "y,p\nb,b\nb,b\n",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """However each is rightly read, three of its four rows are hits."""
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        written(tmp_path, name, text)
    pq.write_table(pa.table({"y": ["a", "b"], "p": ["a", "a"]}), "half.parquet")
    vectors = [
        {"type": 1, "size": None, "indices": None, "values": [x, 1 - x]} for x in (1, 1, 0, 0)
    ]
    pq.write_table(pa.table({"y": [0, 1, 1, 1], "probability": vectors}), "spark.parquet")
    np.save("truth.npy", [0, 1, 1, 1])
    with pd.ExcelWriter("book.xlsx") as book:
        for sheet, pred in {"Old": "bbaa", "New": "aabb"}.items():
            pd.DataFrame({"y": [*"abbb"], "p": [*pred]}).to_excel(book, sheet_name=sheet)


JOIN = "p.csv --truth y --pred p --truth-file"


@pytest.mark.parametrize(
    ("line", "advice", "old", "new"),
    [
        ("plain.csv --truth y --pred gues", "Did you mean --pred guess?", "gues", "guess"),
        ("plain.csv --truth 0 --pred 2", "Positions count from 1", "0", "1"),
        ("plain.csv --truth y", "Name it with --pred", "", "--pred guess"),
        ("plain.csv --pred guess", "Name it with --truth", "", "--truth y"),
        ("plain.csv --truth y --pred guess --by s --by s", "Name it once", "--by s --by", "--by"),
        ("plain.csv ./plain.csv --truth y --pred guess", "Name it once", "./plain.csv", ""),
        ("twice.csv --truth y --pred p", "Choose by position: 2 or 3", "--pred p", "--pred 2"),
        ("na.csv --truth y --pred p", "set --not-missing NA", "", "--not-missing NA"),
        ("nested.jsonl --truth y --pred out", "Did you mean --pred out.p?", "out", "out.p"),
        (
            "spark.parquet --truth y --scores probability",
            "use --scores probability.values",
            "probability",
            "probability.values",
        ),
        ("mixed --truth y --pred p", "such as 'mixed/**/*.csv'", "mixed", "mixed/**/*.csv"),
        (
            "half.parquet shard --truth y --pred p",
            "Name it first",
            "half.parquet shard",
            "shard half.parquet",
        ),
        ("book.xlsx --truth y --pred p", "For another, use --sheet", "", "--sheet New"),
        ("book.xlsx --truth y --pred p --sheet new", "Its sheets are: 'Old', 'New'", "new", "New"),
        ("plain.csv --truth y --pred guess --decimal x", 'Use "." or ","', "mal x", "mal ."),
        ("p.csv --truth y --pred p --on id", "with --truth-file", "", "--truth-file t.csv"),
        (f"{JOIN} t.csv", "To join by it, set --on id", "", "--on id"),
        (f"{JOIN} more.csv --unmatched skip", "ids with --on", "", "--on id"),
        (f"{JOIN} more.csv", "join by id with --on", "", "--on id --unmatched skip"),
        (f"{JOIN} more.csv --on id", "set --unmatched skip", "", "--unmatched skip"),
        (f"{JOIN} again.csv --on id", "set --duplicates to first", "", "--duplicates first"),
    ],
)
def test_a_flag(line, advice, old, new):
    assert advice in run("eval", *shlex.split(line)).stderr
    mended = line.replace(old, new) if old else f"{line} {new}"
    result = run(
        "eval",
        *shlex.split(mended),
        "--require",
        "accuracy >= 0.75",
        "--require",
        "accuracy <= 0.75",
    )
    assert result.exit_code == 0, result.stdout + result.stderr


def test_a_truth_file_of_several_columns_among_shards_of_one():
    np.savez("wide.npz", y=[1, 1], other=[0, 0])
    np.savez("narrow.npz", y=[0, 1])
    sides = {"source": {"p": [0, 0, 1, 1]}, "truth_file": ["narrow.npz", "wide.npz"]}
    with pytest.raises(ff.FourfoldError, match=r"has several columns\. Name truth="):
        ff.evaluate(**sides)
    assert ff.evaluate(**sides, truth="y").accuracy() == 0.75


@pytest.mark.parametrize("flags", ["--threshold 0.5", "--pred guess"])
def test_mistakes_of_raw_scores(flags):
    line = shlex.split("errors plain.csv --truth y --scores s --score-type raw --positive a")
    assert flags.split()[0] in run(*line).stderr
    (cell,) = run_json(*line, *flags.split())["cells"]
    assert (cell["truth"], cell["pred"], cell["count"]) == ("b", "a", 1)


def test_a_cell_whose_label_has_a_comma(tmp_path):
    line = ["errors", written(tmp_path, "a.csv", 'y_true,y_pred\n"a,b",c\nc,c\n'), "--cell"]
    assert "in double quotes" in run(*line, "a,b,c").stderr
    assert run_json(*line, '"a,b",c')["cells"][0]["count"] == 1


def test_saved_counts():
    ff.evaluate(COLUMNS).save("counts")
    assert "`fourfold report`, or in Python with fourfold.load" in run("eval", "counts").stderr
    assert (run_json("report", "counts")["rows"], cells(ff.load("counts"))) == (6, CELLS)


@pytest.mark.integration
def test_the_current_rows_of_a_versioned_table():
    for _ in range(2):
        write = pytest.importorskip("deltalake").write_deltalake
        write("t", pa.table(COLUMNS), mode="overwrite")
    with pytest.raises(ff.FourfoldError, match="name that folder itself") as caught:
        ff.evaluate("t/*.parquet")
    assert cells(ff.evaluate(re.search(r", at (\S+)\. ", str(caught.value))[1])) == CELLS


def test_a_duckdb_database():
    with pytest.importorskip("duckdb").connect("a.duckdb") as database:
        database.from_arrow(pa.table(COLUMNS)).create("name")
        database.execute("CHECKPOINT")
        message = run("eval", "a.duckdb").stderr
        assert "is a DuckDB database" in message
        database.execute(re.search(r"COPY .*'", message)[0])
        assert cells(ff.evaluate("rows.parquet")) == CELLS
        assert cells(ff.evaluate(database.sql("FROM name"))) == CELLS


def sqlite(path):
    with closing(sqlite3.connect(path)) as database:
        pd.DataFrame(COLUMNS).to_sql("rows", database)


def tar(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.add("plain.csv")


def zipped(member):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(member, "")
    return file.getvalue()


ARFF = b"% Made by Weka\r\n\r\n@RELATION runs\n@attribute y {a,b}\n@attribute p {a,b}\n@data\na,a\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a SQLite database", sqlite),
        ("an ORC file", lambda path: orc.write_table(pa.table(COLUMNS), path)),
        ("a Stata file", lambda path: pd.DataFrame(COLUMNS).to_stata(path)),
        ("a Stata file", lambda path: pd.DataFrame(COLUMNS).to_stata(path, version=118)),
        ("a tar archive", tar),
        ("an ARFF file", ARFF),
        ("an ARFF file", gzip.compress(ARFF)),
        # Of these, only the beginnings.
        ("an Avro file", b"Obj\x01\x04\x14avro.codec"),
        ("a data file of R", gzip.compress(b"X\n\0\0\0\x03")),
        ("an XML or HTML document", b"\n<!DOCTYPE html>\n<html>"),
        ("a pointer of Git LFS", b"version https://git-lfs.github.com/spec/v1\n"),
        ("an OpenDocument file", zipped("content.xml")),
        ("a binary Excel workbook", zipped("xl/workbook.bin")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, content):
    path = tmp_path / "a.parquet"
    content(path) if callable(content) else path.write_bytes(content)
    result = run("eval", path, "--truth", "y", "--pred", "p")
    assert (result.exit_code, f"a.parquet is {name}" in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("first", ["ORCID", "PARENT", "12345678DUCK", "% right", "<html_id>", "X"])
def test_a_table_that_only_begins_like_another_format(tmp_path, first):
    assert cells(ff.evaluate(written(tmp_path, "a.csv", first + CSV[2:]))) == CELLS
