"""Files, beside DuckDB and polars: in a warm process, as whole processes, and peak memory.

The inputs take about 6 GB, and are kept in FOURFOLD_BENCH_DATA or else in the temporary folder.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourfold as ff

FOLDER = Path(os.environ.get("FOURFOLD_BENCH_DATA", Path(tempfile.gettempdir(), "fourfold-bench")))
GROUP = 1_000_000
NAMES = pa.array(
    ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
)
COUNTRIES = pa.array(["BR", "DE", "IN", "JP", "US"])
QUERY = "SELECT y_true, y_pred, count(*) FROM {reader}('{path}') GROUP BY ALL"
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


def groups(rows, text=False):
    """Ten classes, about 80% right. Sixteen different millions of rows come in turn."""
    made = []
    for seed in range(16):
        random = np.random.default_rng(seed)
        truth = random.integers(0, 10, GROUP)
        pred = np.where(random.random(GROUP) < 0.78, truth, random.integers(0, 10, GROUP))
        columns = [NAMES.take(x) if text else x for x in (truth, pred)]
        made.append(pa.table(columns, ["y_true", "y_pred"]))
    return [made[index % len(made)] for index in range(rows // GROUP)]


def cached(name, write):
    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        write(partial := path.with_suffix(".partial"))
        partial.rename(path)
    return path


def parquet_file(rows, text=False, group_rows=GROUP):
    def write(path):
        table = pa.concat_tables(groups(rows, text))
        # pyarrow caps a row group at 64Mi rows, and polars does not.
        if group_rows > 1 << 26:
            frames = [pl.from_arrow(part).cast(pl.Int8) for part in groups(16 * GROUP)]
            turns = [frames[index % 16] for index in range(rows // GROUP)]
            pl.concat(turns, rechunk=True).write_parquet(path, row_group_size=group_rows)
        else:
            pq.write_table(table, path, row_group_size=group_rows)

    path = cached(f"{'text' if text else 'int'}-{rows}-{group_rows}.parquet", write)
    assert pq.read_metadata(path).num_row_groups == rows // group_rows
    return path


def shards(files=100):
    """A million rows each. Every row group holds every country, so no statistics can skip one."""

    def write(folder):
        folder.mkdir(exist_ok=True)
        for index, table in enumerate(groups(min(files, 16) * GROUP)):
            country = COUNTRIES.take(np.random.default_rng(100 + index).integers(0, 5, GROUP))
            pq.write_table(table.append_column("country", country), folder / f"{index}.parquet")
        for index in range(16, files):
            shutil.copy(folder / f"{index % 16}.parquet", folder / f"{index}.parquet")

    return cached(f"shards-{files}", write)


def text_file(rows, form="csv"):
    """An id, two labels and a score: about 18 bytes a row in CSV, and 50 in JSON Lines."""

    def write(path):
        random = np.random.default_rng(0)
        with path.open("wb") as file:
            for index, table in enumerate(groups(rows)):
                table = table.add_column(0, "id", [np.arange(GROUP) + index * GROUP])
                table = table.append_column("score", [random.random(GROUP).round(2)])
                if form == "csv":
                    pl.from_arrow(table).write_csv(
                        file, include_header=index == 0, float_precision=2
                    )
                else:
                    pl.from_arrow(table).write_ndjson(file)

    return cached(f"int-{rows}.{form}", write)


WORKLOADS = {
    "Parquet, 200M rows, integer labels": (lambda: parquet_file(200_000_000), 200_000_000, 1.8),
    "Parquet, 200M rows, string labels": (lambda: parquet_file(200_000_000, True), 200_000_000, 3),
    "CSV, 50M rows, 900 MB": (lambda: text_file(50_000_000), 50_000_000, 1.5),
}


def query(path):
    return QUERY.format(reader="read_csv" if path.suffix == ".csv" else "read_parquet", path=path)


def cells_of(labels, matrix):
    return {(labels[t], labels[p], int(matrix[t][p])) for t, p in np.argwhere(matrix)}


def run(*arguments):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, check=True)
    return time.perf_counter() - start, done


def eval_arguments(path):
    return ["eval", path, "--truth", "y_true", "--pred", "y_pred", "--format", "json"]


@pytest.mark.parametrize("workload", WORKLOADS, ids=["parquet_int", "parquet_text", "csv"])
def test_warm_process(race, workload):
    make, rows, target = WORKLOADS[workload]
    path = make()
    scan = pl.scan_csv if path.suffix == ".csv" else pl.scan_parquet
    race(
        workload,
        ours=lambda: ff.evaluate(path, truth="y_true", pred="y_pred"),
        peers={
            "DuckDB": lambda: duckdb.sql(query(path)).fetchall(),
            "polars": lambda: (
                scan(path).group_by("y_true", "y_pred").len().collect(engine="streaming").rows()
            ),
        },
        agree=lambda ours, theirs: cells_of(ours.labels, ours.matrix) == set(theirs),
        rows=rows,
        target=target,
        rounds=3,
    )


@pytest.mark.parametrize("workload", WORKLOADS, ids=["parquet_int", "parquet_text", "csv"])
def test_whole_process(record, workload):
    path = WORKLOADS[workload][0]()
    script = f"import duckdb, json; print(json.dumps(duckdb.sql({query(path)!r}).fetchall()))"
    ours = [run("-m", "fourfold", *eval_arguments(path)) for _ in range(3)]
    theirs = [run("-c", script) for _ in range(3)]
    report, expected = json.loads(ours[0][1].stdout), theirs[0][1].stdout.splitlines()[-1]
    assert cells_of(report["labels"], report["matrix"]) == set(map(tuple, json.loads(expected)))
    seconds = [statistics.median(taken for taken, _ in runs) for runs in (ours, theirs)]
    record(f"{workload}: whole process", f"{seconds[0]:.2f} s; DuckDB {seconds[1]:.2f} s")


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
        done = run("-c", PEAK, *eval_arguments(make(size)))[1]
        assert json.loads(done.stdout)["rows"] == size
        peaks.append(int(done.stderr.split()[-1]) / 1e6)
    record(
        f"Peak memory, {name}, {rows // 10**6:,}M and {rows // 10**5:,}M rows",
        f"{peaks[0]:.0f} MB and {peaks[1]:.0f} MB",
        target="under 500 MB, within 10%",
        met=max(peaks) < 500 and max(peaks) <= 1.1 * min(peaks),
    )
