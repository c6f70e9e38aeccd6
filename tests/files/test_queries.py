"""SQL, database cursors and iterators of frames."""

import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import weakref
from contextlib import closing
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.commands import run, run_json
from support.tables import CELLS, COLUMNS, CSV, cells, written

import fourfold as ff
from fourfold.io.formats import frames


def test_every_command_takes_a_query(tmp_path):
    path = written(tmp_path, "t.csv", CSV)
    query = f"SELECT *, {{'a b': [y_true]}} AS o FROM '{path}' WHERE id > 1 ORDER BY id; -- why"
    assert cells(ff.evaluate(sql=query)) == CELLS - cells(ff.evaluate(path, where="id = 1"))
    flags = ("--sql", query, "--truth", "o.a b[0]", "--pred", "y_pred", "--where", "id < 6")
    for command in (["eval"], ["compare", "--pred", "y_true"], ["slices", "--among", "score:0.5"]):
        assert run_json(*command, *flags)["rows"] == 4
    assert [x["row"] for cell in run_json("errors", *flags)["cells"] for x in cell["rows"]] == [
        3,
        1,
    ]


def test_a_query_uses_the_time_zone_and_may_be_empty():
    query = "SELECT 1 AS y, 1 AS p, TIMESTAMPTZ '2026-01-01 23:30:00Z'::DATE AS day"
    for zone, day in ((None, "2026-01-01"), ("Asia/Tokyo", "2026-01-02")):
        assert list(
            ff.evaluate(sql=query, truth="y", pred="p", by="day", timezone=zone).groups
        ) == [day]
    assert ff.evaluate(sql=f"{query} WHERE false", truth="y", pred="p").rows == 0


LATE_FAULT = "SELECT 1 y_true, if(i < 900000, 1, error('late')) y_pred FROM range(1000000) t(i)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--sql", "SELEC 1"], "DuckDB could not run the query: Parser Error"),
        (["--sql", "FROM settings"], "settings does not exist"),
        (["--sql", LATE_FAULT], "DuckDB could not run the query"),
        (["--sql", "CREATE TABLE t (a INT)"], "gives no rows. End it with a query"),
        (["--sql", "SELECT 1 AS y", "--truth", "z"], "the query has no column 'z'"),
        (["--sql", "SELECT 1", "t.csv"], "Give either files, or a query with --sql."),
        (["--truth", "y"], "Give either files, or a query with --sql."),
    ],
)
def test_a_bad_query_gets_one_message(arguments, message):
    result = run("eval", *arguments)
    [line] = (x for x in result.stderr.splitlines() if not x.startswith("note"))
    assert (result.exit_code, message in line) == (2, True), line


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_an_iterator_of_frames(make):
    def pieces():
        for start in (0, 6, 2, 4):
            names = sorted(COLUMNS, reverse=start == 4)
            yield make({name: COLUMNS[name][start : start + 2] for name in names})

    assert cells(ff.evaluate(pieces())) == cells(ff.evaluate(list(pieces()))) == CELLS


def test_frames_are_let_go_and_their_faults_are_placed():
    held = []

    def pieces(last):
        for _ in range(30):
            held.append(weakref.ref(frame := pd.DataFrame({"y": [0, 1], "p": [1.0, 1.0]})))
            assert sum(ref() is not None for ref in held[-30:]) < 10
            yield frame
        yield last

    with pytest.raises(ff.FourfoldError, match="row 62: column 'p' is missing"):
        ff.evaluate(pieces({"y": [0, 1], "p": [0, None]}), "y", "p")
    with pytest.raises(ff.FourfoldError, match="After row 60, the stream has no one column 'p'"):
        ff.evaluate(pieces({"y": [0]}), "y", "p")
    with pytest.raises(ff.FourfoldError, match="is one value, 'cat'"):
        ff.evaluate(iter([{"y": "cat", "p": "cow"}]), "y", "p")


@pytest.mark.parametrize(
    "row_factory", [None, sqlite3.Row, lambda c, row: dict(sqlite3.Row(c, row))]
)
def test_a_sqlite_cursor(monkeypatch, row_factory):
    monkeypatch.setattr(frames, "_FETCHED_ROWS", 4)
    with closing(sqlite3.connect(":memory:")) as database:
        pd.DataFrame(COLUMNS).to_sql("t", database)
        database.row_factory = row_factory
        assert cells(ff.evaluate(database.execute("SELECT * FROM t"))) == CELLS
        assert ff.evaluate(database.execute("SELECT * FROM t WHERE id > 9")).rows == 0
        with pytest.raises(ff.FourfoldError, match="Execute a SELECT"):
            ff.evaluate(database.cursor())


@pytest.fixture(scope="module")
def postgresql():
    """The environment in which libpq finds a real server of this test's own."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        pytest.skip("PostgreSQL is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # It refuses to run as root.
    user = {"user": "postgres"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)

        def call(program, *flags):
            command = [programs / program, "-D", f"{folder}/data", *flags]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)

        call("initdb", "--no-sync", "--auth=trust", "--username=tester", "--encoding=UTF8")
        call("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            names = {"PGHOST": "127.0.0.1", "PGUSER": "tester", "PGDATABASE": "postgres"}
            yield names | {"PGPORT": str(port), "PATH": f"{programs}:{os.environ['PATH']}"}
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


@pytest.mark.integration
def test_the_recipes_for_postgresql(postgresql, monkeypatch):
    psycopg = pytest.importorskip("psycopg")
    for name, value in postgresql.items():
        monkeypatch.setenv(name, value)
    with psycopg.connect() as connection:
        connection.execute(
            "CREATE TABLE payments AS SELECT n % 4 = 0 AS is_fraud, n % 2 = 0 AS flagged, "
            "(ARRAY['BR', 'PT', NULL])[n % 3 + 1] AS country FROM generate_series(1, 40000) n"
        )
    page = (Path(__file__).parents[2] / "docs/databases.md").read_text().partition("## PostgreSQL")
    python, shell, *_ = re.findall(r"```\w+\n(.*?)\n```", page[2], re.S)
    exec(python, names := {"ff": ff})
    snapshot = names["snapshot"]
    assert cells(snapshot) == {(False, False): 20000, (False, True): 10000, (True, True): 10000}
    assert list(snapshot.groups) == ["BR", "PT", None]
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    printed = subprocess.check_output(["bash", "-c", f"{shell} --format json"])
    assert json.loads(printed)["matrix"] == snapshot.to_dict()["matrix"]
