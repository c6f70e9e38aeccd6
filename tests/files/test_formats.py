"""Every format and every kind of source gives the same counts."""

import gzip
import io
import json
import os
import pickle
import random
import subprocess
import sys
import threading
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import confusion_matrix
from support.tables import CELLS, COLUMNS, CSV, PRED, SCORE, TRUTH, cells, read, written

import fourfold as ff
from fourfold.io.formats import arrays, parquet
from fourfold.io.table import ColumnType

TABLE = pa.table(COLUMNS)
FRAME = pd.DataFrame(COLUMNS)
RECORDS = TABLE.to_pylist()
STRUCTURED = np.rec.fromarrays(list(COLUMNS.values()), names=list(COLUMNS))


def write_ipc(new):
    def write(file):
        with new(file, TABLE.schema) as writer:
            writer.write_table(TABLE, max_chunksize=2)

    return write


def write_text(text):
    return lambda file: file.write(text.encode())


WRITERS = {
    "a.parquet": lambda file: pq.write_table(TABLE, file, row_group_size=2),
    "polars.parquet": pl.DataFrame(COLUMNS).write_parquet,
    "a.arrow": write_ipc(pa.ipc.new_file),
    "a.arrows": write_ipc(pa.ipc.new_stream),
    "a.feather": FRAME.to_feather,
    "polars.ipc": pl.DataFrame(COLUMNS).write_ipc,
    "a.npy": lambda file: np.save(file, STRUCTURED),
    "a.npz": lambda file: np.savez_compressed(file, **COLUMNS, other=np.array([{}])),
    "a.xlsx": lambda file: FRAME.to_excel(file, index=False),
    "a.csv": write_text(CSV),
    "a.jsonl": write_text("\ufeff" + "\r\n\n".join(map(json.dumps, RECORDS))),
    "lines.json": write_text(FRAME.to_json(orient="records", lines=True)),
    "a.json": write_text(json.dumps(RECORDS, indent=1)),
    "array.jsonl": write_text(json.dumps(RECORDS)),
    "jq.json": write_text("\n".join(json.dumps(record, indent=2) for record in RECORDS)),
    "wrapped.json": write_text(json.dumps({"model": "a", "rows": RECORDS})),
    "lists.json": write_text(json.dumps(COLUMNS)),
    "pandas.json": write_text(FRAME.to_json()),
    "split.json": write_text(FRAME.to_json(orient="split")),
}


def stored(name):
    WRITERS[name](file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("route", ["file", "no ending", "gzip", "stream"])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format(tmp_path, name, route):
    data = stored(name)
    source = {
        "file": lambda: written(tmp_path / "Köln [1]", name.upper(), data),
        "no ending": lambda: written(tmp_path, "part-0", data),
        "gzip": lambda: written(tmp_path, name + ".gz", gzip.compress(data)),
        "stream": lambda: io.BytesIO(data),
    }[route]
    assert cells(ff.evaluate(source())) == CELLS
    assert read(source(), "score", kind=ColumnType.NUMBER) == [SCORE]


BINARY = ["a.parquet", "a.arrow", "a.arrows", "a.feather", "a.npy", "a.npz", "a.xlsx"]


@pytest.mark.parametrize("name", [*BINARY, "a.json", "a.jsonl"])
def test_a_truncated_file_is_refused_by_name(tmp_path, name):
    for cut in (20, 100):
        with pytest.raises(ff.FourfoldError, match=rf"{name}.*(cut short|damaged)"):
            ff.evaluate(written(tmp_path, name, stored(name)[:-cut]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", BINARY)
def test_flipped_bytes_give_a_result_or_our_error(tmp_path, name):
    chance, whole, refused = random.Random(0), stored(name), 0
    for _ in range(50):
        data = bytearray(whole)
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        try:
            ff.evaluate(written(tmp_path, name, bytes(data)), threads=1)
        except ff.FourfoldError:
            refused += 1
    assert refused


def test_page_checksums_are_checked(tmp_path):
    options = {"compression": "none", "write_page_checksum": True, "write_statistics": False}
    pq.write_table(TABLE, file := io.BytesIO(), **options)
    with pytest.raises(ff.FourfoldError, match="damaged"):
        ff.evaluate(written(tmp_path, "a.parquet", file.getvalue().replace(b"dog", b"dig", 1)))


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array(TRUTH, object))
    np.savez(tmp_path / "a.npz", y_true=np.array(TRUTH, object), y_pred=PRED)
    for path in (tmp_path / "a.npy", tmp_path / "a.npz", written(tmp_path, "a", pickle.dumps(1))):
        with pytest.raises(ff.FourfoldError, match="could run code"):
            ff.evaluate(path)


@cache  # A relation does not keep its connection open in DuckDB 1.4.
def duckdb_sources():
    duckdb = pytest.importorskip("duckdb")
    database = duckdb.connect()
    database.register("predictions", TABLE)
    return database


FRAMES = {
    "pandas": lambda: FRAME.assign(unread=[{}, 1, "a", 2, 3, 4]),
    "pandas categories and index": lambda: FRAME.astype("category").set_index("y_true"),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars lazy": lambda: pl.LazyFrame(COLUMNS).with_columns(
        pl.col("y_true").cast(pl.Categorical)
    ),
    "duckdb relation": lambda: duckdb_sources().sql("FROM predictions"),
    "duckdb result": lambda: duckdb_sources().execute("FROM predictions"),
    "dict": lambda: COLUMNS | {"y_true": np.array(TRUTH), "y_pred": pl.Series(PRED)},
    "table": lambda: TABLE,
    "record batch": lambda: TABLE.to_batches()[0],
    "reader": lambda: TABLE.to_reader(2),
    "batches": lambda: iter(TABLE.to_batches(2)),
    "dataset": lambda: ds.dataset(TABLE),
    "structured array": lambda: STRUCTURED,
    "text stream": lambda: io.StringIO(CSV),
}


@pytest.mark.parametrize("name", FRAMES)
def test_frames_and_streams(name):
    assert cells(ff.evaluate(FRAMES[name](), "y_true", "y_pred")) == CELLS


def test_a_stream_with_no_batches_is_an_empty_snapshot():
    assert ff.evaluate(iter([]), "y", "p", by="g").rows == 0


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (7, {}, "The source is 7"),
        ([], {}, "The list of files is empty"),
        ({"y_true": [1], "y_pred": [1, 2]}, {}, "'y_true' has 1, 'y_pred' has 2"),
        ({"y_true": [1, "a"], "y_pred": [1, 2]}, {}, "'y_true' .* not a column of one type"),
        (TABLE, {"truth": np.arange(6)}, "To count arrays, use ConfusionCounter"),
        (TABLE, {"truth": 0}, "Positions count from 1"),
        (TABLE, {"pred": "id"}, "row 1: column 'id' .* Text never equals a number"),
        (TABLE, {"threads": 0}, "threads is 0"),
        ("nowhere.csv", {}, "nowhere.csv cannot be opened: No such file"),
        ("nowhere*.csv", {}, "No file matches"),
        ("nothing://a/b", {}, "cannot be opened"),
    ],
)
def test_bad_arguments(source, options, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ff.evaluate(source, **options)


def test_labels_may_be_named_by_their_text_where_the_column_holds_numbers():
    source = {"y_true": [1, 2, 255], "y_pred": [1, 1, 1]}
    snapshot = ff.evaluate(source, labels=["2", "1"], positive="2", ignore="255")
    assert (snapshot.labels, snapshot.skipped, snapshot.recall()) == ((2, 1), {"ignored": 1}, 0)


MONTHS = pd.Series(pd.PeriodIndex(["2025-01", "2025-02", None, "2025-01"], freq="M"))
BANDS = pd.Series(pd.cut([30, 50, 99, 40], [0, 40, 80]))


@pytest.mark.parametrize(
    ("column", "keys"),
    [
        (MONTHS, ["2025-01", "2025-02"]),
        (MONTHS.astype("category"), ["2025-01", "2025-02"]),
        (BANDS, ["(0, 40]", "(40, 80]"]),
        (BANDS.astype("interval[float64]"), ["(0.0, 40.0]", "(40.0, 80.0]"]),
    ],
)
def test_periods_and_bands_mean_what_they_do_to_a_counter(column, keys):
    frame = pd.DataFrame({"y": [1, 0, 1, 0], "p": [1, 0, 0, 1], "g": column})
    counter = ff.ConfusionCounter()
    counter.update(frame["y"], frame["p"], by=frame[["g"]])
    for source in (frame, frame.set_index("g"), dict(frame.items())):
        snapshot = ff.evaluate(source, "y", "p", by="g")
        assert (snapshot, list(snapshot.groups)) == (counter.snapshot(), [*keys, None])
    assert ff.evaluate(frame.assign(p=column), "g", "p", missing="skip").labels == tuple(keys)


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_saved_periods_keep_their_names(tmp_path, write):
    write(pd.DataFrame({"y": [1] * 4, "p": [1] * 4, "g": MONTHS}), tmp_path / "a")
    keys = ["2025-01", "2025-02", None]
    assert list(ff.evaluate(tmp_path / "a", "y", "p", by="g").groups) == keys
    # In a process that has not loaded pandas, Arrow does not know the type.
    flags = ["--truth", "y", "--pred", "p", "--by", "g", "--format", "json"]
    output = subprocess.check_output(
        [sys.executable, "-m", "fourfold", "eval", tmp_path / "a", *flags]
    )
    assert [group["key"]["g"] for group in json.loads(output)["groups"]] == keys


def test_typed_text_stays_as_it_is():
    assert ff.evaluate({"y_true": ["NA", "1"], "y_pred": ["NA", "1"]}).labels == ("1", "NA")


NESTED = [
    {"x": [{"a": 1, "b": 2}], "out": {"s": [0.2, 0.8], "p": {"label": 1}}, "a.b": 1},
    {"x": [], "out": {"s": [0.9, 0.1], "p": {"label": 1}}, "a.b": 0},
    {"x": None, "out": None, "a.b": 0},
]


@pytest.mark.parametrize("form", ["parquet", "arrow", "jsonl", "json", "table"])
def test_nested_fields_by_dotted_name_and_scores_as_lists(tmp_path, form):
    table, source = pa.Table.from_pylist(NESTED), tmp_path / f"a.{form}"
    if form == "parquet":
        pq.write_table(table, source)
    elif form == "arrow":
        pl.from_arrow(table).write_ipc(source)
    elif form == "table":
        source = table
    else:
        source.write_text(
            json.dumps(NESTED) if form == "json" else "\n".join(map(json.dumps, NESTED))
        )
    snapshot = ff.evaluate(source, "a.b", "out.p.label", missing="skip")
    assert (cells(snapshot), snapshot.skipped) == ({(1, 1): 1, (0, 1): 1}, {"missing": 1})
    assert ff.evaluate(source, "a.b", scores="out.s", missing="skip").accuracy() == 1
    with pytest.raises(
        ff.FourfoldError, match=r"(row|line|record) 3: column 'out.p.label' is miss"
    ):
        ff.evaluate(source, "a.b", "out.p.label")


def test_json_lines_may_change_type_midway_and_faults_have_their_line(tmp_path, small_blocks):
    text = '{"y": 1, "p": 1}\n\n' * 50 + '{"y": "x", "p": "1"}\n'
    assert ff.evaluate(written(tmp_path, "a.jsonl", text), "y", "p").labels == ("1", "x")
    with pytest.raises(ff.FourfoldError, match="line 102: this is not valid JSON"):
        ff.evaluate(written(tmp_path, "b.jsonl", text + '{"y": 1, "p'), "y", "p")


def test_ids_and_shown_fields_of_json_lines_keep_their_types(tmp_path):
    records = [{"a": 7, "b": [True], "c": 7, "d": "7"}, {"a": 8, "b": [], "c": "007", "d": "8"}]
    path = written(tmp_path, "a.jsonl", "\n".join(map(json.dumps, records)))
    assert read(path, *"abcd") == [[7, 8], [[True], []], ["7", "007"], ["7", "8"]]


def test_parquet_in_many_parts_matches_scikit_learn_and_names_the_row(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_PART_ROWS", 700)
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 128)
    truth, pred = np.random.default_rng(0).integers(0, 7, (2, 10_000))
    pq.write_table(pa.table({"y": truth, "p": pred}), tmp_path / "a.parquet", row_group_size=300)
    for threads in (1, 5):
        snapshot = ff.evaluate(tmp_path / "a.parquet", "y", "p", threads=threads)
        assert (snapshot.matrix == confusion_matrix(truth, pred)).all()
    nulls = pa.array(pred, mask=np.arange(10_000) >= 4321)
    pq.write_table(pa.table({"y": truth, "p": nulls}), tmp_path / "b.parquet", row_group_size=300)
    with pytest.raises(ff.FourfoldError, match=r"b\.parquet, row 4,322: column 'p' is missing"):
        ff.evaluate(tmp_path / "b.parquet", "y", "p", threads=5)


def test_shards_whose_schemas_differ_harmlessly(tmp_path):
    shards = [
        {"y": pa.array([1, 0], pa.int8()), "p": pa.array([1, 1], pa.int64())},
        {"extra": ["a"], "P": [0.0], "Y": pa.array([0], pa.uint32()).dictionary_encode()},
        {"y": pa.array([], pa.null()), "p": pa.array([], pa.null())},
        {"y": [True], "p": [True]},
    ]
    for index, shard in enumerate(shards):
        pq.write_table(pa.table(shard), tmp_path / f"part-{index}.parquet")
    for name in ("_SUCCESS", ".part-0.parquet.crc", "README.txt", "curve.png"):
        written(tmp_path, name, "")
    for source in (tmp_path, tmp_path / "part-*", tmp_path / "**" / "*.parquet"):
        assert cells(ff.evaluate(source, "y", "p")) == {(1, 1): 2, (0, 1): 1, (0, 0): 1}
    pq.write_table(pa.table({"y": [1]}), tmp_path / "part-9.parquet")
    with pytest.raises(ff.FourfoldError, match=r"part-9\.parquet has no column 'p'"):
        ff.evaluate(tmp_path, "y", "p")


def test_hive_partitions_are_columns(tmp_path):
    table = TABLE.append_column("year", [[2020, 2021, None] * 2])
    pq.write_to_dataset(table, tmp_path, partition_cols=["year", "y_true"])
    snapshot = ff.evaluate(tmp_path, "y_true", "y_pred", by="year")
    assert snapshot == ff.evaluate(table, "y_true", "y_pred", by="year")
    assert len(snapshot.groups) == 3


def test_folders_that_would_count_wrongly_are_refused(tmp_path):
    path = written(tmp_path, "a.csv", CSV)
    with pytest.raises(ff.FourfoldError, match="named twice"):
        ff.evaluate([tmp_path, path])
    written(tmp_path, "a.parquet", stored("a.parquet"))
    with pytest.raises(ff.FourfoldError, match="several formats"):
        ff.evaluate(tmp_path)
    assert cells(ff.evaluate([tmp_path / "a.parquet", path])) == CELLS + CELLS
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ff.FourfoldError, match="Delta table"):
        ff.evaluate(tmp_path / "*.parquet")


def test_shards_are_read_in_natural_order_and_closed_as_they_finish(tmp_path):
    resource = pytest.importorskip("resource")
    for index in range(300):
        written(tmp_path, f"part-{index}.csv", f"y,p\n{index},0\n")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 60, limits[1]))
    try:
        assert read(tmp_path, "y") == [list(map(str, range(300)))]
        assert ff.evaluate(tmp_path, "y", "p", threads=4).rows == 300
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[CSV], daemon=True).start()
    assert cells(ff.evaluate(pipe)) == CELLS


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda x: x.astype(">f2")])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_matrix_of_scores_in_an_npy_file(tmp_path, monkeypatch, layout, compress):
    monkeypatch.setattr(arrays, "BATCH_BYTES", 500)
    chance = np.random.default_rng(0)
    scores, truth = layout(chance.random((200, 4))), chance.integers(0, 4, 200)
    np.save(file := io.BytesIO(), scores)
    np.save(tmp_path / "truth.npy", truth[:, None])
    path = written(tmp_path, "scores.npy", compress(file.getvalue()))
    snapshot = ff.evaluate(path, truth_file=tmp_path / "truth.npy")
    assert cells(snapshot) == Counter(zip(truth, scores.argmax(1), strict=True))
    assert read(path, "2") == [scores[:, 1].tolist()]


def test_masks_and_logits_for_each_pixel(tmp_path):
    chance = np.random.default_rng(0)
    logits, masks = chance.random((5, 3, 4, 2)), chance.integers(0, 3, (5, 4, 2))
    np.savez(tmp_path / "a.npz", logits=logits, y_true=masks, y_pred=logits.argmax(1))
    expected = Counter(zip(masks.flat, logits.argmax(1).flat, strict=True))
    assert cells(ff.evaluate(tmp_path / "a.npz", flatten=True)) == expected
    assert cells(ff.evaluate(tmp_path / "a.npz", scores="logits", class_axis=1)) == expected
    with pytest.raises(ff.FourfoldError, match="flatten=True"):
        ff.evaluate(tmp_path / "a.npz")


def test_lists_of_token_labels():
    source = {
        "y_true": [[1, -100], [], [0, 1, 1]],
        "y_pred": [[1, 1], [], [1, 1, 0]],
        "g": list("abc"),
    }
    snapshot = ff.evaluate(source, flatten=True, ignore=-100, by="g")
    assert cells(snapshot) == {(1, 1): 2, (0, 1): 1, (1, 0): 1}
    assert [group.rows for group in snapshot.groups.values()] == [1, 3]
    with pytest.raises(ff.FourfoldError, match=r"row 3: column 'y_pred' has 2 items, .* has 3"):
        ff.evaluate(source | {"y_pred": [[1, 1], [], [1, 1]]}, flatten=True)
    with pytest.raises(ff.FourfoldError, match="row 3: column 'y_pred' is missing"):
        ff.evaluate(source | {"y_pred": [[1, 1], [], [1, None, 0]]}, flatten=True)


def test_score_columns_by_pattern():
    source = {"y": [0, 1], "p_0": [0.9, 0.2], "p_1": [0.1, 0.8]}
    assert ff.evaluate(source, "y", scores="p_*").accuracy() == 1


def test_a_workbook_with_notes_a_title_and_an_offset(tmp_path, caplog):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["made today"]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Results"
        FRAME.assign(y_pred=[*PRED[:5], None]).to_excel(book, sheet_name="Gap")
        pd.DataFrame([[1, 1, 1], ["Total", 1, 1]], columns=list("nyp")).to_excel(
            book, sheet_name="Sum", index=False
        )
    with pytest.raises(ff.FourfoldError, match="row 3: the last row begins with 'Total'"):
        ff.evaluate(tmp_path / "a.xlsx", "y", "p")
    assert cells(ff.evaluate(tmp_path / "a.xlsx")) == CELLS
    assert "reading the sheet 'Data'" in caplog.text
    with pytest.raises(ff.FourfoldError, match="row 7: column 'y_pred' is missing"):
        ff.evaluate(tmp_path / "a.xlsx", sheet="Gap")
    with pytest.raises(ff.FourfoldError, match="Its sheets are: 'Notes', 'Data', 'Gap'"):
        ff.evaluate(tmp_path / "a.xlsx", sheet="x")
