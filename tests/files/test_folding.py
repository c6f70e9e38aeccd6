"""Batches that are folded to their distinct rows give what the rows themselves would."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.effort import cases

import fourfold as ff
from fourfold.files import folding
from fourfold.io.formats import parquet
from fourfold.io.rows import REPEATS, ColumnBatch
from fourfold.io.text import blocks


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(folding, "LEAST_ROWS", 1)
    monkeypatch.setattr(parquet, "KERNELS_FROM_ROWS", 0)
    monkeypatch.setattr(parquet, "_BATCH_CODES", 1500)
    monkeypatch.setattr(parquet, "_PART_ROWS", 1000)
    monkeypatch.setattr(blocks, "BATCH_BYTES", 1 << 15)


def coded(chance, values, rows):
    dictionary = chance.choices(values, k=chance.randint(1, 5))
    kind = chance.choice([np.int8, np.uint16, np.int32, np.int64])
    codes = np.array(chance.choices(range(len(dictionary)), k=rows + 3), kind)
    return pa.DictionaryArray.from_arrays(codes, pa.array(dictionary))[3:]


@pytest.mark.parametrize("most_held", [20, 10_000])
def test_every_row_is_handed_on_once_however_dictionaries_differ(monkeypatch, most_held):
    monkeypatch.setattr(folding, "_MOST_HELD_CELLS", most_held)
    chance, given, handed = random.Random(0), [], []

    def rows_of(batch):
        columns = [batch.columns[key].to_pylist() for key in "ab"]
        repeats = batch.columns[REPEATS].to_pylist() if REPEATS in batch.columns else None
        rows = zip(zip(*columns, strict=True), repeats or [1] * len(batch), strict=True)
        return [repr(row) for row, count in rows for _ in range(count)]

    folder = folding.RowFolder(handed.append)
    for _ in range(cases(150)):
        rows, values = (
            chance.choice([1, 103, 1030]),
            chance.choice([[0, 1, 2, None], [True, False]]),
        )
        columns = {"a": coded(chance, values, rows), "b": coded(chance, [*"abcdef", None], rows)}
        folder.add(batch := ColumnBatch(columns, lambda key, row: ""))
        given += rows_of(batch)
    folder.finish()
    assert sorted(row for batch in handed for row in rows_of(batch)) == sorted(given)
    assert sum(map(len, handed)) < len(given) * 0.7


def stored(folder, form, columns):
    table, path = pa.table(columns), folder / f"a.{form}"
    if form == "parquet":
        pq.write_table(table, path, row_group_size=700)
    elif form == "csv":
        table.to_pandas().to_csv(path, index=False)
    else:
        table.to_pandas().to_json(path, orient="records", lines=True)
    return path


def columns_of(rows=20_000):
    chance = random.Random(1)
    return {
        "y": chance.choices(["a", "b", "rare", "void"], [9, 9, 0.01, 1], k=rows),
        "p": chance.choices(["a", "b", "c"], k=rows),
        "g": chance.choices(["x", "z", None], [9, 9, 0.01], k=rows),
    }


@pytest.mark.parametrize("form", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": "g", "ignore": "void"},
        {"where": ["g = x", "p != c"]},
        {"labels": ["a", "b", "rare", "void"], "invalid": "miss"},
        {"cluster": "g", "missing": "skip"},
    ],
)
def test_the_snapshot_is_the_same(tmp_path, monkeypatch, form, options):
    path = stored(tmp_path, form, columns_of())
    folded = ff.evaluate(path, "y", "p", threads=3, **options)
    monkeypatch.setattr(folding, "LEAST_ROWS", 2**32)
    plain = ff.evaluate(path, "y", "p", **options)
    assert (folded, folded.skipped) == (plain, plain.skipped)


@pytest.mark.parametrize(("form", "place"), [("parquet", "row 15,001"), ("csv", "line 15,002")])
def test_the_first_bad_row_is_named(tmp_path, form, place):
    columns = columns_of()
    # The same prediction is no fault where the truth is ignored.
    columns["y"][9], columns["p"][9] = "void", "zebra"
    for row in range(15_000, 20_000, 7):
        columns["y"][row], columns["p"][row] = "ba"[row % 2], "zebra"
    options = {"labels": ["a", "b", "c", "rare"], "ignore": "void", "threads": 4}
    with pytest.raises(ff.FourfoldError, match=f"{place}: column 'p' is 'zebra'"):
        ff.evaluate(stored(tmp_path, form, columns), "y", "p", **options)
