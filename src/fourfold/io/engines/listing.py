"""The current files of a Delta or an Iceberg table, as deltalake and pyiceberg list them."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa

from fourfold.errors import FourfoldError, listed, require
from fourfold.io.formats.versioned import TableEntry
from fourfold.io.table import note

# With any other of Delta's features, a file may not mean what it holds.
_PLAIN_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
_METADATA = re.compile(r"v?([0-9]+)(-[^.]+)?(\.gz)?\.metadata\.json")


class Listed(NamedTuple):
    uri: str
    size: int
    entry: TableEntry


def delta_files(uri: str) -> list[Listed]:
    deltalake = require("deltalake", "delta", "Reading a Delta table")
    root, names = _address(uri), ("ENDPOINT_URL", "REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY")
    options = _store_options(uri, [f"AWS_{name}" for name in names])
    if options.get("AWS_ENDPOINT_URL", "").startswith("http:"):
        options["AWS_ALLOW_HTTP"] = "true"
    with _asking(root, "a Delta table"):
        table = deltalake.DeltaTable(root, storage_options=options or None)
        schema, protocol = pa.schema(table.schema().to_arrow()), table.protocol()
        features = set(protocol.reader_features or ()) - _PLAIN_FEATURES
        if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            features.add("columnMapping")
        if features or protocol.min_reader_version > 3:
            if not hasattr(table, "scan"):
                raise FourfoldError(
                    f"{root} is a Delta table with {listed(sorted(features))}, which this "
                    "deltalake cannot read. Update it with: pip install --upgrade deltalake"
                )
            scan = partial(_delta_rows, root, options, table.version(), schema.names)
            return [Listed(root, 0, TableEntry(schema, scan, is_plain=False))]
        actions = pa.table(table.get_add_actions()) if table.file_uris() else None
    if actions is None:
        return [_no_files(root, schema)]
    keys = ["partition"] * bool(table.metadata().partition_columns)
    found = []
    for file in actions.select(["path", "size_bytes", *keys]).sort_by("path").to_pylist():
        path, constants = unquote(file["path"]), file.get("partition") or {}
        path = path if re.match(r"\w+:/|/", path) else f"{root.rstrip('/')}/{path}"
        found.append(Listed(path, file["size_bytes"], TableEntry(schema, constants=constants)))
    return found


def _delta_rows(
    root: str, options: Mapping[str, str], version: int, names: Sequence[str], fields: list[int]
) -> Iterator[pa.RecordBatch]:
    deltalake = require("deltalake", "delta", "Reading a Delta table")
    with _asking(root, "a Delta table"):
        table = deltalake.DeltaTable(root, version=version, storage_options=options or None)
        yield from pa.RecordBatchReader.from_stream(table.scan([names[at] for at in fields]))


def iceberg_files(uri: str, metadata_names: Sequence[str] | None = None) -> list[Listed]:
    """`uri` is a metadata file, or with the names in its folder "metadata" a table's root."""
    tables = require("pyiceberg.table", "iceberg", "Reading an Iceberg table")
    from pyiceberg.io.pyarrow import schema_to_pyarrow

    root, names = _address(uri), ("endpoint", "region", "access-key-id", "secret-access-key")
    options = _store_options(uri, [f"s3.{name}" for name in names])
    load = partial(tables.StaticTable.from_metadata, properties=options)
    with _asking(root, "an Iceberg table"):
        table = load(root) if metadata_names is None else _newest(root, metadata_names, load)
        schema, found = schema_to_pyarrow(table.schema()), []
        for task in sorted(table.scan().plan_files(), key=lambda task: task.file.file_path):
            is_plain = task.file.file_format == "PARQUET" and not task.delete_files
            scan = partial(_iceberg_rows, table.metadata, table.io, task)
            entry = TableEntry(schema, scan, is_plain, has_ids=True)
            found.append(Listed(task.file.file_path, task.file.file_size_in_bytes, entry))
    return found or [_no_files(root, schema)]


def _newest(root: str, names: Sequence[str], load: Any) -> Any:
    """Only a catalog knows for certain, so anything that gives cause for doubt is refused."""
    numbers = {name: int(found[1]) for name in names if (found := _METADATA.fullmatch(name))}
    counts, last = Counter(numbers.values()), max(numbers.values())
    rivals = {
        name: load(posixpath.join(root, "metadata", name))
        for name, number in sorted(numbers.items(), key=lambda item: item[::-1])
        if number == last or counts[number] > 1
    }
    *_, newest = rivals
    if counts[last] > 1 or len({table.metadata.table_uuid for table in rivals.values()}) > 1:
        raise FourfoldError(
            f"{root} is an Iceberg table whose current version only its catalog knows. Name the "
            f"metadata file that the catalog points to, as in {root}/metadata/{newest}."
        )
    note(f"{root} is read as of metadata/{newest}.")
    return rivals[newest]


def _iceberg_rows(metadata: Any, io: Any, task: Any, fields: list[int]) -> Iterator[pa.RecordBatch]:
    from pyiceberg.expressions import AlwaysTrue
    from pyiceberg.io.pyarrow import ArrowScan
    from pyiceberg.schema import Schema

    with _asking(task.file.file_path, "a file of an Iceberg table"):
        wanted = Schema(*(metadata.schema().fields[at] for at in fields))
        yield from ArrowScan(metadata, io, wanted, AlwaysTrue()).to_record_batches([task])


def _no_files(root: str, schema: pa.Schema) -> Listed:
    return Listed(root, 0, TableEntry(schema, _no_rows, is_plain=False))


def _no_rows(fields: list[int]) -> Iterator[pa.RecordBatch]:
    return iter(())


def _address(uri: str) -> str:
    """Without what only pyarrow understands."""
    if not re.match(r"\w+://", uri):
        return uri
    parts = urlsplit(uri)
    host = parts.netloc.rpartition("@")[2] if parts.password else parts.netloc
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"


def _store_options(uri: str, names: Sequence[str]) -> dict[str, str]:
    """What an S3 URI says of its endpoint, region, key and secret, under a library's names."""
    if not uri.startswith("s3://"):
        return {}
    parts = urlsplit(uri)
    query = dict(parse_qsl(parts.query))
    if (endpoint := query.get("endpoint_override")) and "://" not in endpoint:
        endpoint = f"{query.get('scheme', 'https')}://{endpoint}"
    values = (
        endpoint,
        query.get("region"),
        unquote(parts.username or ""),
        unquote(parts.password or ""),
    )
    return {name: value for name, value in zip(names, values, strict=True) if value}


@contextmanager
def _asking(name: str, form: str) -> Iterator[None]:
    """These libraries raise anything from ValueError to a plain Exception."""
    try:
        yield
    except FourfoldError:
        raise
    except Exception as error:
        cause = " ".join(re.sub(r"\x1b\[[0-9;]*m", "", str(error)).split())[:300].rstrip(".")
        raise FourfoldError(f"{name} cannot be read as {form}: {cause or repr(error)}.") from error
