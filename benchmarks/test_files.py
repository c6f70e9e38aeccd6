"""Files, beside DuckDB and polars: in a warm process, as whole processes, and peak memory.

The inputs take about 9 GB.
"""

import json
import subprocess
import sys
import time

import duckdb
import polars as pl
import pytest
from file_data import cells_of, duckdb_query, files_to_join, parquet_file, shards, text_file

import fourfold as ff

# A child's own high-water mark: getrusage would also count what its parent held before exec.
PEAK = """
import atexit, resource, sys
def peak():
    try:
        lines = [line for line in open("/proc/self/status") if line.startswith("VmHWM")]
        print(int(lines[0].split()[1]) * 1024, file=sys.stderr)
    except OSError:
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=sys.stderr)
atexit.register(peak)
from fourfold.cli import main
main()
"""


WORKLOADS = {
    "Parquet, 200M rows, integer labels": (parquet_file, 200_000_000, 1.8),
    "Parquet, 200M rows, string labels": (lambda rows: parquet_file(rows, True), 200_000_000, 3),
    "CSV, 50M rows, 900 MB": (text_file, 50_000_000, 3),
    "JSON Lines, 10M rows, 500 MB": (lambda rows: text_file(rows, "jsonl"), 10_000_000, 2),
}
IDS = ["parquet_int", "parquet_text", "csv", "json_lines"]
SCANS = {".parquet": pl.scan_parquet, ".csv": pl.scan_csv, ".jsonl": pl.scan_ndjson}


def run(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, check=True)


def eval_arguments(path):
    return ["eval", path, "--truth", "y_true", "--pred", "y_pred", "--format", "json"]


def with_polars(frame, *columns):
    return frame.group_by(*columns, "y_true", "y_pred").len().collect(engine="streaming").rows()


def agree(ours, theirs):
    return cells_of(ours.labels, ours.matrix) == set(theirs)


@pytest.mark.parametrize("workload", WORKLOADS, ids=IDS)
def test_warm_process(race, workload):
    make, rows, target = WORKLOADS[workload]
    path = make(rows)
    race(
        workload,
        ours=lambda: ff.evaluate(path, truth="y_true", pred="y_pred"),
        peers={
            "DuckDB": lambda: duckdb.sql(duckdb_query(path)).fetchall(),
            "polars": lambda: with_polars(SCANS[path.suffix](path)),
        },
        agree=agree,
        rows=rows,
        target=target,
        rounds=3,
    )


def test_shards(race):
    folder = shards()
    race(
        "100 Parquet shards of 1M rows",
        ours=lambda: ff.evaluate(folder, truth="y_true", pred="y_pred"),
        peers={
            "DuckDB": lambda: duckdb.sql(duckdb_query(folder)).fetchall(),
            "polars": lambda: with_polars(pl.scan_parquet(folder)),
        },
        agree=agree,
        rows=100_000_000,
        target=4,
        rounds=3,
    )


def test_shards_by_group(race):
    folder = shards()

    def cells_by_group(snapshot):
        groups = snapshot.groups.items()
        return {(key, *cell) for key, own in groups for cell in cells_of(own.labels, own.matrix)}

    race(
        "100 Parquet shards, by a text column of 5 values",
        ours=lambda: ff.evaluate(folder, truth="y_true", pred="y_pred", by="country"),
        peers={
            "DuckDB": lambda: duckdb.sql(
                duckdb_query(folder, "country, y_true, y_pred")
            ).fetchall(),
            "polars": lambda: with_polars(pl.scan_parquet(folder), "country"),
        },
        agree=lambda ours, theirs: cells_by_group(ours) == set(theirs),
        rows=100_000_000,
        target=4,
        rounds=3,
    )


def test_shards_filtered(race):
    folder = shards()
    race(
        "100 Parquet shards, where a text column has 1 of 5 values",
        ours=lambda: ff.evaluate(folder, truth="y_true", pred="y_pred", where="country = BR"),
        peers={
            "DuckDB": lambda: duckdb.sql(duckdb_query(folder, where="country = 'BR'")).fetchall(),
            "polars": lambda: with_polars(pl.scan_parquet(folder).filter(country="BR")),
        },
        agree=agree,
        rows=100_000_000,
        target=2,
        rounds=3,
    )


@pytest.mark.parametrize("workload", WORKLOADS, ids=IDS)
def test_whole_process(race, workload):
    make, rows, _ = WORKLOADS[workload]
    path = make(rows)
    script = (
        f"import duckdb, json; print(json.dumps(duckdb.sql({duckdb_query(path)!r}).fetchall()))"
    )

    def same(ours, theirs):
        report, cells = json.loads(ours.stdout), json.loads(theirs.stdout.splitlines()[-1])
        return cells_of(report["labels"], report["matrix"]) == set(map(tuple, cells))

    race(
        f"{workload}: with start-up",
        ours=lambda: run("-m", "fourfold", *eval_arguments(path)),
        peers={"DuckDB": lambda: run("-c", script)},
        agree=same,
        rows=rows,
        rounds=3,
    )


@pytest.mark.parametrize(
    ("name", "make", "rows"),
    [
        ("Parquet", parquet_file, 100_000_000),
        ("one row group", lambda rows: parquet_file(rows, group_rows=rows), 100_000_000),
        ("CSV", text_file, 5_000_000),
    ],
    ids=["parquet", "one_row_group", "csv"],
)
def test_peak_memory(record, name, make, rows):
    # Compiling takes memory of its own, so the kernels are cached first.
    run("-m", "fourfold", *eval_arguments(make(rows)))
    peaks = []
    for size in (rows, 10 * rows):
        done = run("-c", PEAK, *eval_arguments(make(size)))
        assert json.loads(done.stdout)["rows"] == size
        peaks.append(int(done.stderr.split()[-1]) / 1e6)
    record(
        f"Peak memory, {name}, {rows // 10**6:,}M and {rows // 10**5:,}M rows",
        f"{peaks[0]:.0f} MB and {peaks[1]:.0f} MB",
        target="under 500 MB, within 10%",
        met=max(peaks) < 500 and max(peaks) <= 1.1 * min(peaks),
    )


def test_join_beyond_its_memory(record):
    """The join may use 160 MB for its tables, and each file is four times that."""
    rows = 10_000_000
    predictions, truth = files_to_join(rows)
    arguments = [*eval_arguments(predictions), "--truth-file", truth, "--on", "id"]
    start = time.perf_counter()
    done = run("-c", PEAK, *arguments)
    seconds = time.perf_counter() - start
    report, expected = json.loads(done.stdout), ff.evaluate(text_file(rows), "y_true", "y_pred")
    assert cells_of(report["labels"], report["matrix"]) == cells_of(
        expected.labels, expected.matrix
    )
    peak, size = int(done.stderr.split()[-1]) / 1e6, 2 * truth.stat().st_size / 1e9
    record(
        f"Peak memory, a join on ids of {size:.1f} GB of CSV",
        f"{peak:.0f} MB, in {seconds:.0f} s",
        target="under 500 MB",
        met=peak < 500,
    )
