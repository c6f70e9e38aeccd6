"""The files that benchmarks read. They are kept in FOURFOLD_BENCH_DATA or the temporary folder."""

import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

FOLDER = Path(os.environ.get("FOURFOLD_BENCH_DATA", Path(tempfile.gettempdir(), "fourfold-bench")))
GROUP = 1_000_000
NAMES = pa.array(
    ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
)
COUNTRIES = pa.array(["BR", "DE", "IN", "JP", "US"])


@cache
def _million(seed):
    random = np.random.default_rng(seed)
    truth = random.integers(0, 10, GROUP, np.int8)
    others = random.integers(0, 10, GROUP, np.int8)
    return truth, np.where(random.random(GROUP) < 0.78, truth, others)


def group(index, text=False):
    """Ten classes, about 80% right. Sixteen different millions of rows come in turn."""
    columns = [NAMES.take(x) if text else x.astype(np.int64) for x in _million(index % 16)]
    return pa.table(columns, ["y_true", "y_pred"])


def cached(name, write):
    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        write(partial := path.with_suffix(".partial"))
        partial.rename(path)
    return path


def parquet_file(rows, text=False, group_rows=GROUP):
    def write(path):
        tables = [group(index, text) for index in range(16)]
        if group_rows > 1 << 26:
            # pyarrow caps a row group at 64Mi rows, and polars does not.
            import polars as pl

            frames = [pl.from_arrow(table).cast(pl.Int8) for table in tables]
            turns = [frames[index % 16] for index in range(rows // GROUP)]
            pl.concat(turns, rechunk=True).write_parquet(path, row_group_size=group_rows)
        else:
            table = pa.concat_tables(tables[index % 16] for index in range(rows // GROUP))
            pq.write_table(table, path, row_group_size=group_rows)

    path = cached(f"{'text' if text else 'int'}-{rows}-{group_rows}.parquet", write)
    assert pq.read_metadata(path).num_row_groups == rows // group_rows
    return path


def shards(files=100):
    """A million rows each. Every row group holds every country, so no statistics can skip one."""

    def write(folder):
        folder.mkdir(exist_ok=True)
        for index in range(files):
            path = folder / f"{index}.parquet"
            if index < 16:
                country = COUNTRIES.take(np.random.default_rng(100 + index).integers(0, 5, GROUP))
                pq.write_table(group(index).append_column("country", country), path)
            else:
                shutil.copy(folder / f"{index % 16}.parquet", path)

    return cached(f"shards-{files}", write)


def _write_lines(path, header, rows, pieces_of):
    """`pieces_of` gives the columns and constants that make up the lines of one million."""

    def lines(index):
        pieces = [x if isinstance(x, str) else x.cast(pa.string()) for x in pieces_of(index)]
        text = pc.binary_join_element_wise(*pieces, "\n", "")
        text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
        return text.buffers()[2][: pc.sum(pc.binary_length(text)).as_py()]

    with path.open("wb") as file, ThreadPoolExecutor(os.cpu_count()) as pool:
        file.write(header)
        file.writelines(pool.map(lines, range(rows // GROUP)))


def text_file(rows, form="csv"):
    """An id, two labels and a score: about 18 bytes a row in CSV, and 50 in JSON Lines."""
    scores = pa.array([f"{score / 100:.2f}" for score in range(101)])

    def pieces_of(index):
        ids, (truth, pred) = pa.array(np.arange(GROUP) + index * GROUP), group(index).columns
        score = scores.take(np.random.default_rng(index).integers(0, 101, GROUP))
        if form == "csv":
            return [ids, ",", truth, ",", pred, ",", score]
        return ['{"id":', ids, ',"y_true":', truth, ',"y_pred":', pred, ',"score":', score, "}"]

    header = b"id,y_true,y_pred,score\n" * (form == "csv")
    return cached(f"int-{rows}.{form}", lambda path: _write_lines(path, header, rows, pieces_of))


def files_to_join(rows):
    """Predictions and truth in different orders, with ids of 64 hex digits, as hashes are."""

    def write(column, path):
        def pieces_of(index):
            index = index if column == "y_true" else index * 7 % (rows // GROUP)
            digits = np.random.default_rng(index).bytes(32 * GROUP).hex().encode()
            ids = pa.array(np.frombuffer(digits, "S64"))
            order = np.random.default_rng([index, column == "y_true"]).permutation(GROUP)
            return [ids.take(order), ",", group(index)[column].take(order)]

        _write_lines(path, f"id,{column}\n".encode(), rows, pieces_of)

    return [
        cached(f"{column}-{rows}.csv", lambda path, column=column: write(column, path))
        for column in ("y_pred", "y_true")
    ]


def duckdb_query(path, columns="y_true, y_pred", where="true"):
    source = path / "*.parquet" if path.is_dir() else path
    return f"SELECT {columns}, count(*) FROM '{source}' WHERE {where} GROUP BY ALL"


def cells_of(labels, matrix):
    return {(labels[t], labels[p], int(matrix[t][p])) for t, p in np.argwhere(matrix)}
