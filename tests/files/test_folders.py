"""Which files of a folder, a pattern or a list are its rows."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.commands import run
from support.tables import COLUMNS, CSV, written

import fourfold as ff

pytestmark = pytest.mark.filterwarnings("error")
ROWS = len(COLUMNS["id"])
LOGS = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Iceberg": "metadata/00001-9c12d441-03fe-4693-9a96-a0705ddf69c1.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Paimon": "snapshot/snapshot-1",
    "Spark stream": "_spark_metadata/0",
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shards(*names):
    for name in names:
        path = written(Path(), name, CSV)
        if ".parquet" in name:
            pq.write_table(pa.table(COLUMNS), path)
    return list(names)


def rows(source):
    return ff.evaluate(source, "y_true", "y_pred").rows


def table(log=LOGS["Delta"]):
    """The layout of a table that was written twice. Its log is not read, so it is a mock."""
    written(Path("lake/t"), log, "{}")
    return shards(*(f"lake/t/data/day=a/{name}.parquet" for name in ("old", "new", "newer")))


@pytest.mark.parametrize("name", LOGS)
def test_a_versioned_table_is_refused_however_it_is_spelt(tmp_path, monkeypatch, name):
    files = table(LOGS[name])
    os.symlink(tmp_path / "lake/t/data", "link")
    os.mkdir("farm")
    for file in files:
        os.symlink(tmp_path / file, f"farm/{os.path.basename(file)}")
    spellings = ["lake", "lake/t/data", "lake/t/data/day=a", "link", "link/*", "farm"]
    spellings += ["lake/t/**/*.parquet", "*/t/data/*/*.parquet", "lake/t/*", "link/day=a/o*"]
    spellings += [f"file://{tmp_path}/lake{rest}" for rest in ("", "/t/data", "/t/**/*.parquet")]
    spellings += [files, [f"file://{tmp_path}/{x}" for x in files], list(Path("farm").iterdir())]
    spellings += ["lake/t/"] * (name not in ("Delta", "Iceberg"))
    for source in spellings:
        with pytest.raises(ff.FourfoldError, match=rf"{name}.* at \S*lake/t\..*current rows"):
            rows(source)
    with pytest.raises(ff.FourfoldError, match=name):
        ff.evaluate(COLUMNS, truth_file=files)
    assert run("eval", *files).exit_code == 2
    monkeypatch.chdir("lake/t/data/day=a")
    for source in (".", "*.parquet", "../day=a", os.listdir()):
        with pytest.raises(ff.FourfoldError, match=name):
            rows(source)


def test_a_folder_that_a_table_links_to_is_the_tables(tmp_path):
    shards("disk/old.parquet", "disk/new.parquet")
    os.makedirs("t/_delta_log")
    os.symlink(tmp_path / "disk", "t/day=a")
    with pytest.raises(ff.FourfoldError, match="Delta"):
        rows("t/day=a")


@pytest.mark.parametrize("count", [1, 2])
def test_files_chosen_from_a_table_are_read_with_one_warning(count):
    with pytest.warns(ff.FourfoldWarning, match="Delta table.*counted whole") as caught:
        assert rows(table()[:count]) == count * ROWS
    assert len(caught) == 1


def test_what_only_lies_near_a_table_is_read_quietly(caplog):
    table()
    written(Path(), "metadata/run.metadata.json", "{}")
    written(Path(), "snapshot/model.pt", "")
    shards("lake/t/export.csv", "lake/t2/a.parquet", "lake/t2/b.parquet")
    assert (rows("lake/t/*.csv"), rows("lake/t2"), caplog.text) == (ROWS, 2 * ROWS, "")


LEFTOVERS = ["p.csv~", "p.csv.~1~", "p.csv._COPYING_", "~$p.xlsx", "#p.csv#", "p.csv.bak2"]
LEFTOVERS += ["p.csv.tmp", "p.csv.part", "p.csv.md5", "p.csv_.gstmp", "p.csv#1", "_SUCCESS"]
LEFTOVERS += ["p.csv:Zone.Identifier", "day_$folder$", "_temporary/0/attempt_1/p.csv"]


@pytest.mark.parametrize("source", ["out", "out/*", "out/**", "out/**/*", "out/**/p*", "o*"])
def test_leftovers_are_left_out_quietly(tmp_path, caplog, source):
    shards("out/p.csv", *(f"out/{name}" for name in LEFTOVERS))
    assert (rows(source), rows(f"file://{tmp_path}/{source}"), caplog.text) == (ROWS, ROWS, "")


def test_leftovers_that_a_shell_has_named(caplog):
    assert rows(shards("p.csv", *LEFTOVERS)) == ROWS
    assert "Left out as leftovers: p.csv~, p.csv.~1~, p.csv._COPYING_ and 12 more." in caplog.text


def test_a_job_that_left_only_its_temporary_files_has_no_rows():
    shards("out/_temporary/0/p.parquet")
    with pytest.raises(ff.FourfoldError, match="No file matches"):
        rows("out/**/*.parquet")


@pytest.mark.parametrize(
    "source", ["p.csv~", "*.bak", "_runs/**/*.csv", "*/_eval/*.csv", "_runs/a", "a/_*.csv"]
)
def test_what_is_spelt_out_is_read(caplog, source):
    shards("p.csv~", "p.csv.bak", "_runs/a/p.csv", "_runs/_temporary/p.csv")
    shards("a/_eval/p.csv", "a/_p.csv")
    assert (rows(source), caplog.text) == (ROWS, "")


@pytest.mark.parametrize(
    "name", ["p.csv.1", "p.csv-20260105", "p (1).csv", "p - Copy.csv", "p.csv.gz"]
)
def test_a_shard_that_may_be_a_copy_is_read_and_named(caplog, name):
    shards("out/p.csv", f"out/{name}")
    assert (rows("out"), rows("out/p*")) == (2 * ROWS, 2 * ROWS)
    assert caplog.messages == [f"Read as shards, though they may be copies: out/{name}."] * 2


def test_ordinary_shards_are_read_quietly(caplog):
    names = ["p (1).csv", "p (2).csv", "000000_0", "part-0.c000.csv.gz", "v1.2", "a.old.b.csv"]
    shards(*(f"out/{name}" for name in names), "out/curve.png", "out/README.txt")
    assert (rows("out"), caplog.text) == (len(names) * ROWS, "")


@pytest.mark.parametrize(
    ("name", "source"), [("b/q.xls", "out"), ("b/q.csv.zip", "out"), ("_b/p.csv", "out/*/p.csv")]
)
def test_what_is_left_out_and_may_hold_rows_is_named(caplog, name, source):
    shards("out/a/p.csv", f"out/{name}")
    assert rows(source) == ROWS
    assert "Left out" in caplog.text and name in caplog.text
