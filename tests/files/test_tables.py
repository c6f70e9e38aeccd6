"""Delta and Iceberg tables by path, as deltalake and pyiceberg write them."""

import json
import struct
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.commands import run, run_json

import fourfold as ff
from fourfold.core.snapshot import reader_of

pytestmark = pytest.mark.integration


def rows(ids, place="a b/é%20"):
    """Row n has the truth n, so that the labels show which rows were read."""
    places = [place if n % 2 else None for n in ids]
    return pa.table({"y": ids, "p": ids, "place": pa.array(places, pa.string())})


def read(source, **options):
    found = ff.evaluate(source, "y", "p", **options)
    assert found.rows == len(found.labels)
    return list(found.labels)


@pytest.fixture
def deltalake():
    return pytest.importorskip("deltalake")


@pytest.fixture
def catalog(tmp_path):
    sql = pytest.importorskip("pyiceberg.catalog.sql")
    found = sql.SqlCatalog("c", uri=f"sqlite:///{tmp_path}/c.db", warehouse=f"file://{tmp_path}")
    found.create_namespace("db")
    yield found
    found.engine.dispose()


def test_a_delta_table_has_only_its_current_rows(tmp_path, deltalake):
    path = tmp_path / "my table"
    deltalake.write_deltalake(path, rows([0, 1]), partition_by="place")
    deltalake.write_deltalake(path, rows([2, 3, 4, 5]), mode="overwrite")
    deltalake.DeltaTable(path).delete("y = 4")
    later = rows([6, 7], "007").append_column("age", [[30, 40]])
    deltalake.write_deltalake(path, later, mode="append", schema_mode="merge")
    assert read(path) == read(path.as_uri()) == [2, 3, 5, 6, 7]
    found = ff.evaluate(path, "y", "p", by=["place", "age"])
    assert set(found.groups) == {("007", 40), ("a b/é%20", None), (None, 30), (None, None)}
    assert reader_of(found).header.hints.sources == ("my table",)
    assert read(path, where="age is missing") == [2, 3, 5]
    printed = run_json("eval", path, "--truth", "y", "--pred", "p", "--where", "place = '007'")
    assert (printed["rows"], printed["skipped"]) == (1, {"filtered": 4})
    with pytest.raises(ff.FourfoldError, match=r"Delta table.*name that folder itself"):
        read(path / "*" / "*.parquet")
    dask = pytest.importorskip("dask")
    with dask.config.set(scheduler="sync"):
        assert (
            pytest.importorskip("fourfold.dask").evaluate(path, "y", "p", by=["place", "age"])
            == found
        )
    deltalake.DeltaTable(path).delete()
    assert read(path) == []


def _deletion_vector(places):
    """Inline: a portable 64-bit Roaring bitmap of one array container, in Z85."""
    data = struct.pack("<IQI", 1681511377, 1, 0) + struct.pack(
        "<IIHHI", 12346, 1, 0, len(places) - 1, 16
    )
    data += struct.pack(f"<{len(places)}H", *places)
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    words = struct.unpack(f">{len(data) // 4}I", data)
    text = "".join(digits[word // 85**at % 85] for word in words for at in (4, 3, 2, 1, 0))
    return {
        "storageType": "i",
        "pathOrInlineDv": text,
        "sizeInBytes": len(data),
        "cardinality": len(places),
    }


def test_deletion_vectors_are_honoured_or_refused_by_name(tmp_path, deltalake, monkeypatch):
    """deltalake writes no vectors, so the test adds one to its log, as Delta's protocol has it."""
    enabled = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(tmp_path, rows([0, 1, 2, 3, 4]), configuration=enabled)
    log = tmp_path / "_delta_log"
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    [add] = (action["add"] for action in actions if "add" in action)
    commit = [
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": add | {"deletionVector": _deletion_vector([1, 3])}},
    ]
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, commit)))
    assert read(tmp_path) == [0, 2, 4]
    monkeypatch.delattr(deltalake.DeltaTable, "scan")
    with pytest.raises(ff.FourfoldError, match=r"'deletionVectors'.*upgrade deltalake"):
        read(tmp_path)


def test_an_iceberg_table_has_only_its_current_rows(tmp_path, catalog):
    table = catalog.create_table("db.t", rows([0]).schema)
    path = table.location().removeprefix("file://")
    assert read(path) == []
    with table.update_spec() as spec:
        spec.add_identity("place")
    table.append(rows([0, 1]))
    first = table.metadata_location
    table.overwrite(rows([2, 3, 4, 5], "x y"))
    table.delete("y = 4")
    assert read(path) == read(table.location()) == [2, 3, 5]
    assert read(path, where="place = x y") == [3, 5]
    assert read(first) == read(first.removeprefix("file://")) == [0, 1]
    # The old name now means another column, which the old files lack.
    with table.update_schema() as schema:
        schema.rename_column("p", "guess")
    assert ff.evaluate(path, "y", "guess").accuracy() == 1
    with table.update_schema() as schema:
        schema.add_column("p", pytest.importorskip("pyiceberg.types").LongType())
    assert ff.evaluate(path, "y", "p", missing="skip").skipped == {"missing": 3}


def _add_delete_file(table, content, deletes):
    """pyiceberg writes no delete files, so the test commits one with its parts."""
    from pyiceberg import manifest

    pq.write_table(
        deletes, path := f"{table.location()}/data/deletes.parquet".removeprefix("file://")
    )
    file = manifest.DataFile.from_args(
        content=content,
        file_path=f"file://{path}",
        file_format=manifest.FileFormat.PARQUET,
        partition=pytest.importorskip("pyiceberg.typedef").Record(),
        record_count=len(deletes),
        file_size_in_bytes=1,
    )
    with table.transaction() as changes, changes.update_snapshot().fast_append() as append:
        append.append_data_file(file)


def test_icebergs_deletes_are_honoured_or_refused_by_name(catalog):
    table = catalog.create_table("db.t", rows([0]).schema)
    table.append(rows([0, 1, 2, 3]))
    [task] = table.scan().plan_files()
    contents = type(task.file.content)
    places = pa.table({"file_path": [task.file.file_path] * 2, "pos": [0, 2]})
    _add_delete_file(table, contents.POSITION_DELETES, places)
    assert read(table.location()) == [1, 3]
    _add_delete_file(table, contents.EQUALITY_DELETES, pa.table({"y": [1]}))
    with pytest.raises(ff.FourfoldError, match="equality deletes"):
        read(table.location())


def test_a_folder_that_held_two_iceberg_tables_is_refused(catalog):
    catalog.create_table("db.t", rows([0]).schema).append(rows([0, 1]))
    catalog.drop_table("db.t")
    table = catalog.create_table("db.t", rows([0]).schema)
    with pytest.raises(ff.FourfoldError, match="only its catalog knows"):
        read(table.location())


@pytest.mark.parametrize(
    ("log", "module", "extra"),
    [
        ("_delta_log/00000000000000000000.json", "deltalake", "delta"),
        ("metadata/v1.metadata.json", "pyiceberg.table", "iceberg"),
    ],
)
def test_a_damaged_log_or_a_missing_extra_gets_one_message(
    tmp_path, monkeypatch, log, module, extra
):
    pytest.importorskip(module)
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).write_text("{")
    [line] = run("eval", tmp_path).stderr.splitlines()
    assert f"cannot be read as a{'n' * (extra == 'iceberg')} {extra.title()} table" in line
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in run("eval", tmp_path).stderr
