"""Fuzzing: the kernels that read Parquet's pages, against pyarrow."""

import io
import json
import random
import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import flipped
from support.commands import run, run_json
from support.effort import cases
from support.tables import read, written

import fourfold as ff
from fourfold.io.formats import parquet, parquet_codes
from fourfold.io.formats.parquet_codes import DECLINED, CodedColumn, may_be_coded
from fourfold.io.table import ColumnType

TYPES = [pa.int8(), pa.uint8(), pa.int32(), pa.uint32(), pa.int64(), pa.uint64(), pa.string()]


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(parquet, "KERNELS_FROM_ROWS", 0)
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 700)
    monkeypatch.setattr(parquet, "_BATCH_CODES", 1400)
    monkeypatch.setattr(parquet_codes, "_WINDOW_BYTES", 600)


def random_column(chance):
    numbers = np.random.default_rng(chance.randrange(2**32))
    rows, kind = chance.choice([1, 7, 64, 3000]), chance.choice(TYPES)
    values = numbers.integers(-1, chance.choice([0, 1, 9, 255, 256, 2000]), rows)
    values = np.repeat(values, numbers.choice([1, chance.choice([1, 30])], rows))[:rows]
    values = values.astype(str if kind == pa.string() else kind.to_pandas_dtype())
    return pa.array(values, mask=numbers.random(rows) < chance.choice([0, 0, 0.01, 0.5, 1]))


def stored(chance, column, checksums=False):
    field = pa.field("y", column.type, nullable=column.null_count > 0 or chance.random() < 0.5)
    pq.write_table(
        pa.table([column], schema=pa.schema([field])),
        file := io.BytesIO(),
        compression=chance.choice(["none", "snappy", "zstd"]),
        version=chance.choice(["2.4", "2.6"]),
        data_page_version=chance.choice(["1.0", "2.0"]),
        row_group_size=chance.choice([900, 5000]),
        data_page_size=chance.choice([50, 10_000]),
        write_batch_size=chance.choice([37, 1000]),
        write_statistics=chance.random() < 0.5,
        write_page_checksum=checksums,
    )
    return file.getvalue()


def with_kernels(data, metadata):
    kind, column = metadata.schema.to_arrow_schema()[0].type, metadata.schema.column(0)
    assert may_be_coded(kind, column)
    chunks = [metadata.row_group(group).column(0) for group in range(metadata.num_row_groups)]
    coded = CodedColumn(pa.BufferReader(data), chunks, kind, column.max_definition_level == 1)
    sizes = [min(1111, metadata.num_rows - start) for start in range(0, metadata.num_rows, 1111)]
    return [value for size in sizes for value in coded.take(size).to_pylist()]


def test_what_pyarrow_writes():
    chance = random.Random(0)
    for _ in range(cases(150)):
        column = random_column(chance)
        data = stored(chance, column, checksums=chance.random() < 0.5)
        assert with_kernels(data, pq.read_metadata(io.BytesIO(data))) == column.to_pylist()


@pytest.mark.parametrize("writer", ["polars", "duckdb"])
def test_what_others_write(tmp_path, writer):
    path, values = tmp_path / "a.parquet", random.Random(0).choices(["a", "é", "", None], k=5000)
    table = pa.table({"y": values})
    if writer == "polars":
        pl.from_arrow(table).write_parquet(path, row_group_size=2000)
    else:
        pytest.importorskip("duckdb").from_arrow(table).write_parquet(str(path))
    assert with_kernels(path.read_bytes(), pq.read_metadata(path)) == values


def test_damaged_pages_are_declined_or_read_as_pyarrow_reads_them():
    chance, outcomes = random.Random(1), {"declined": 0, "agreed": 0}
    for _ in range(cases(80)):
        whole = stored(chance, random_column(chance), checksums=chance.random() < 0.3)
        metadata = pq.read_metadata(io.BytesIO(whole))
        end = len(whole) - metadata.serialized_size - 8
        first_page = metadata.row_group(0).column(0).data_page_offset
        for _ in range(20):
            # Half of the damage is near a page's header, its levels and its first runs.
            at = chance.choice([chance.randrange(4, end), first_page + chance.randrange(60)])
            data = bytearray(whole)
            data[min(at, end - 1)] ^= chance.choice([1 << at % 8, chance.randrange(1, 256)])
            try:
                ours = with_kernels(bytes(data), metadata)
            except DECLINED:
                outcomes["declined"] += 1
                continue
            theirs = pq.ParquetFile(io.BytesIO(data), page_checksum_verification=True).read()
            assert ours == theirs["y"].to_pylist()
            outcomes["agreed"] += 1
    assert min(outcomes.values()) > 100


def test_a_flipped_byte_anywhere_gives_our_error_or_all_rows_with_kernels_or_without(tmp_path):
    command = [sys.executable, flipped.__file__, tmp_path / "a.parquet", "0", str(cases(12))]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert min(map(json.loads(done.stdout).get, ["read", "refused"])) > 100


def test_a_sound_file_is_read_by_the_kernels(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet.ParquetTable, "_with_arrow", None)
    pq.write_table(pa.table({"y": [1, 0] * 9}), path := tmp_path / "a.parquet", row_group_size=4)
    assert read(path, "y", kind=ColumnType.LABEL) == [[1, 0] * 9]


@pytest.mark.parametrize("kernels_from", [0, 100])
def test_a_code_beyond_the_dictionary_is_reported(tmp_path, monkeypatch, kernels_from):
    monkeypatch.setattr(parquet, "KERNELS_FROM_ROWS", kernels_from)
    pq.write_table(pa.table({"y": list("abcabcab")}), file := io.BytesIO(), compression="none")
    data = file.getvalue().replace(bytes([2, 3, 0b00100100]), bytes([2, 3, 0b00100111]))
    result = run("eval", written(tmp_path, "a.parquet", data), "--truth", "y", "--pred", "y")
    assert (result.exit_code, result.stderr.count("may be cut short or damaged")) == (2, 1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_dictionary": False},
        {"compression": "gzip"},
        {"dictionary_pagesize_limit": 200, "data_page_size": 50, "write_batch_size": 50},
    ],
)
def test_other_layouts_go_to_pyarrow_with_no_row_lost_or_doubled(tmp_path, options):
    labels = [0, 1, None] * 1000 + list(range(2000))
    table = pa.table({"y": labels, "p": labels[::-1], "w": np.arange(5000) + 1.0})
    pq.write_table(table, path := tmp_path / "a.parquet", **options)
    assert read(path, "y", "p", kind=ColumnType.LABEL) == [labels, labels[::-1]]
    options = {"weights": "w", "missing": "skip"}
    assert ff.evaluate(path, "y", "p", **options) == ff.evaluate(table, "y", "p", **options)


def test_every_command_takes_codes_as_it_takes_values(tmp_path, monkeypatch):
    columns = np.random.default_rng(0).integers(0, 2, (4, 500))
    pq.write_table(pa.table(list(columns), list("abcd")), path := tmp_path / "a.parquet")
    commands = [
        "eval --truth a,b --pred c,d --multilabel",
        "eval --truth a --pred b --by c --by d",
        "eval --truth a --pred b --truth-file FILE",
        "compare --truth a --pred b --pred c",
        "errors --truth a --pred b --show c",
    ]

    def outputs():
        lines = [f"{command} FILE".split() for command in commands]
        return [run_json(*(path if x == "FILE" else x for x in line)) for line in lines]

    with_codes = outputs()
    monkeypatch.setattr(parquet, "KERNELS_FROM_ROWS", 10**9)
    assert with_codes == outputs()


def test_a_wrong_checksum_is_reported(tmp_path):
    options = {"compression": "none", "write_page_checksum": True, "write_statistics": False}
    pq.write_table(pa.table({"y": ["dog"]}), file := io.BytesIO(), **options)
    with pytest.raises(ff.FourfoldError, match="damaged"):
        ff.evaluate(written(tmp_path, "a.parquet", file.getvalue().replace(b"dog", b"dig")), 1, 1)
