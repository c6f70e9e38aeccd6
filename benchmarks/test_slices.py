"""The search for weak slices, beside DuckDB making the same tables."""

from itertools import combinations

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fourfold as ff

ROWS, COLUMNS = 5_000_000, [f"c{at}" for at in range(10)]


def test_ten_columns(race, tmp_path):
    random = np.random.default_rng(0)
    columns = {name: random.integers(0, 5 + at, ROWS) for at, name in enumerate(COLUMNS)}
    truth, is_wrong = (
        random.integers(0, 2, ROWS),
        random.random(ROWS) < 0.1 + 0.05 * (columns["c1"] == 0),
    )
    for name in COLUMNS[::2]:
        columns[name] = pa.array([f"value {at}" for at in range(15)]).take(columns[name])
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table(columns | {"y": truth, "p": truth ^ is_wrong}), path)
    sets = ", ".join(f"({', '.join(x)})" for size in (1, 2) for x in combinations(COLUMNS, size))
    query = (
        f"SELECT {', '.join(COLUMNS)}, count(*), count(*) FILTER (y = p) FROM read_parquet(?) "
        f"GROUP BY GROUPING SETS ({sets})"
    )

    def agree(found, table):
        ((*_, rows, right),) = (x for x in table if x[:10] == (None, 0, *[None] * 8))
        return (found[0].key, found[0].rows, found[0].value) == ({"c1": 0}, rows, right / rows)

    race(
        "Weak slices among 10 columns, 5M rows",
        ours=lambda: ff.find_slices(path, "y", "p"),
        peers={"DuckDB GROUPING SETS": lambda: duckdb.execute(query, [str(path)]).fetchall()},
        agree=agree,
        rows=ROWS,
        target=1,
        rounds=3,
    )
