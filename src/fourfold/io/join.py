"""Joining sources by id. DuckDB does it, on disk where memory would not do.

It joins on a key of two words, as a monitor does: a whole number and 0, or a 127-bit hash of any
other id. So long ids take no more room than short ones, and their text is read only for messages.
"""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fourfold.errors import FourfoldError, listed, option, require
from fourfold.inputs.arrow import items_in, validity
from fourfold.io.formats.frames import duckdb_reader
from fourfold.io.request import Request, names_in
from fourfold.io.rows import BatchStream, ColumnBatch, Progress, side_by_side
from fourfold.io.table import Array
from fourfold.io.types import (
    arrow_numbers,
    arrow_strings,
    bytes_of,
    float_id_text,
    is_list,
    is_text,
    takeable,
    without_dictionary,
)
from fourfold.kernels.runtime.pool import usable_cores
from fourfold.present.blocks import counted

# DuckDB needs about 80 MB a thread, and this keeps the whole process under 500 MB.
_MEMORY, _MOST_THREADS = "160MB", 2
_BATCH_VALUES = 1 << 18
_EXAMPLES = 3
# Given Python's own values, Arrow would import pandas, which takes 50 MB.
_BETWEEN, _EMPTY, _NULL = arrow_strings([b"\x1f", b"", None])
_ZEROS_OF_A_TIME = r"(:[0-9]{2})(?:\.0+|(\.[0-9]*[1-9])0+)(Z|[+-][0-9:]+)?$"


class _Form(NamedTuple):
    """What a column is given back as, once DuckDB has had it in a type of its own."""

    kind: pa.DataType
    order: tuple[object, ...] | None = None
    """The dictionary of an ordered column, of which only the indices are stored."""

    def restored(self, stored: Array) -> Array:
        if self.order is not None:
            values = pa.array(self.order, self.kind)
            return pa.DictionaryArray.from_arrays(stored, values, ordered=True)
        try:
            return pa.nulls(len(stored)) if pa.types.is_null(self.kind) else stored.cast(self.kind)
        except pa.ArrowNotImplementedError:
            return stored


_Forms: TypeAlias = dict[str, _Form]


@dataclass
class _Side:
    """One source, copied to disk with its ids as one column and its rows numbered."""

    name: str
    word: str
    keys: list[str] = field(default_factory=list)
    copies: dict[str, _Forms] = field(default_factory=dict)
    """A table for each set of forms, so that DuckDB converts no shard's values to another's."""
    without: str = ""
    """SQL that leaves the repeated rows out of a table."""
    has_text_ids: bool = False
    rows: int = 0
    values: int = 0
    starts: dict[str, int] = field(default_factory=dict)
    """The number of each file's first row."""

    def part_of(self, joined: pa.RecordBatch, copy: str, share: float) -> ColumnBatch:
        def locate(key: str, row: int) -> str:
            number = joined[f"{self.word}_number"][row].as_py()
            file, start = [item for item in self.starts.items() if item[1] <= number][-1]
            return f"{file}, row {number - start + 1:,}"

        columns = {key: form.restored(joined[key]) for key, form in self.copies[copy].items()}
        return ColumnBatch(columns, locate, self.name, share)

    def record(self, batch: ColumnBatch, id_columns: int) -> tuple[pa.RecordBatch, _Forms]:
        """The batch has the columns of its ids first."""
        self.keys = list(batch.columns)[id_columns:]
        self.starts.setdefault(batch.file, self.rows)
        columns, forms = {}, {}
        for key in self.keys:
            columns[key], forms[key] = _stored(batch.columns[key])
        self.values += sum(len(x.flatten() if is_list(x.type) else x) for x in columns.values())
        self.values += 2 * len(batch)
        text, keys, is_valid = _keyed(list(batch.columns.values())[:id_columns], batch.file)
        self.has_text_ids |= bool(keys[:, 1].any())
        columns |= {
            "id": arrow_numbers(keys[:, 0], is_valid),
            "id_rest": arrow_numbers(keys[:, 1]),
            "id_text": text if self.has_text_ids else pa.nulls(len(batch), pa.string()),
            "number": arrow_numbers(np.arange(self.rows, self.rows + len(batch))),
        }
        self.rows += len(batch)
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns)), forms


class FileJoin:
    def __init__(self, request: Request, skipped: Counter[str], opened: ExitStack) -> None:
        """The temporary files last until `opened` closes."""
        self._duckdb = require("duckdb", "join", "Joining by id")
        self._request, self._skipped, self._key = request, skipped, ["id"]
        self._folder = opened.enter_context(tempfile.TemporaryDirectory(prefix="fourfold-"))
        threads = min(request.threads or usable_cores(), _MOST_THREADS)
        settings = {
            "threads": threads,
            "memory_limit": _MEMORY,
            # Otherwise each thread keeps up to 128 MB that it has freed.
            "allocator_flush_threshold": "8MB",
            "allocator_bulk_deallocation_flush_threshold": "8MB",
            "temp_directory": f"{self._folder}/spill",
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
        }
        self._database = opened.enter_context(self._duckdb.connect(config=settings))
        self._database.execute("SET enable_progress_bar = false")
        # A connection of its own, since the result may be left unfinished.
        self._cursor = opened.enter_context(self._database.cursor())

    def batches(
        self, sources: Sequence[BatchStream], words: Sequence[str], progress: Progress | None
    ) -> Iterator[ColumnBatch]:
        """The rows whose id is in every source, in any order. `progress` hears of the copying."""
        try:
            sides = [self._copied(*each, progress) for each in zip(sources, words, strict=True)]
            self._register(sides)
            pa.default_memory_pool().release_unused()
            # Sides with the same ids need no accounting, unless both repeat them alike. The join
            # would then have too many rows, and the accounting says which.
            is_deferred = self._request.duplicates == "error" and self._have_same_ids(sides)
            expected, joined = sides[0].rows if is_deferred else self._account(sides), 0
            for batch in self._joined(sides, expected) if expected else ():
                joined += len(batch)
                if joined > expected:
                    break
                yield batch
            if is_deferred and joined != expected:
                self._account(sides)
        except (self._duckdb.Error, pa.ArrowException, OSError, RuntimeError) as error:
            if "interrupted" in str(error).lower():
                raise KeyboardInterrupt from None
            cause = str(error).partition("\n")[0].rstrip(".")
            raise FourfoldError(
                f"The join failed: {cause}. It needs room for both sides in the folder for "
                "temporary files, which TMPDIR chooses."
            ) from error

    def _copied(self, source: BatchStream, word: str, progress: Progress | None) -> _Side:
        side = _Side(source.name, word)
        writers: dict[tuple[object, ...], pq.ParquetWriter] = {}
        with ExitStack() as opened:
            for batch in source.in_order():
                record, forms = side.record(batch, len(names_in(self._request.on)))
                if (types := (*record.schema.types, *forms.values())) not in writers:
                    side.copies[table := f"{word}_{len(writers)}"] = forms
                    options = {"use_dictionary": side.keys, "write_statistics": False}
                    writer = pq.ParquetWriter(f"{self._folder}/{table}", record.schema, **options)
                    writers[types] = opened.enter_context(writer)
                writers[types].write_batch(record, row_group_size=1 << 17)
                if progress is not None:
                    progress(side.rows, None)
        return side

    def _register(self, sides: Sequence[_Side]) -> None:
        """A view of each copy, and `ids`, which has the rows of all."""
        self._key = ["id", "id_rest"] if any(side.has_text_ids for side in sides) else ["id"]
        ids = ["SELECT 0 AS id, 0 AS id_rest, '' AS id_text, 0 AS number, 0 AS side WHERE false"]
        for at, side in enumerate(sides):
            for table in side.copies:
                copy = self._database.read_parquet(
                    f"{self._folder}/{table}", hive_partitioning=False
                )
                copy.create_view(table)
                ids.append(f"SELECT id, id_rest, id_text, number, {at} FROM {table}")
        self._database.execute(f"CREATE VIEW ids AS {' UNION ALL '.join(ids)}")

    def _have_same_ids(self, sides: Sequence[_Side]) -> bool:
        key = ", ".join(self._key)
        query = f"SELECT count(*), count(id), sum(hash({key})) FROM ids WHERE side = "
        prints = {self._database.sql(f"{query}{at}").fetchall()[0] for at in range(len(sides))}
        return len(prints) == 1 and prints.pop()[1] == sides[0].rows

    def _joined(self, sides: Sequence[_Side], rows: int) -> Iterator[ColumnBatch]:
        columns = [f"{side.word}.{key}" for side in sides for key in side.keys]
        columns += [f"{side.word}.number AS {side.word}_number" for side in sides]
        size = max(int(_BATCH_VALUES / sum(side.values / side.rows for side in sides)), 1)
        for copies in product(*(side.copies for side in sides)):
            pairs = list(zip(sides, copies, strict=True))
            first, *others = (f"(FROM {x} AS own {side.without}) {side.word}" for side, x in pairs)
            joins = "".join(f" JOIN {other} USING ({', '.join(self._key)})" for other in others)
            result = self._cursor.sql(f"SELECT {', '.join(columns)} FROM {first}{joins}")
            for batch in filter(len, duckdb_reader(result, size)):
                yield side_by_side([side.part_of(batch, x, len(batch) / rows) for side, x in pairs])

    def _account(self, sides: Sequence[_Side]) -> int:
        """Settle every id that is not on each side once. Returns the number of rows that join."""
        run, key = self._database.execute, ", ".join(self._key)
        counts = [f"n{at}" for at in range(len(sides))]
        choose = "max" if self._request.duplicates == "last" else "min"
        tallies = ", ".join(
            f"count(CASE side WHEN {at} THEN 1 END) AS n{at}, "
            f"{choose}(CASE side WHEN {at} THEN number END) AS kept{at}"
            for at in range(len(sides))
        )
        unmatched = f"(id IS NULL OR least({', '.join(counts)}) = 0)"
        run(
            f"CREATE TABLE odd AS SELECT *, {unmatched} AS unmatched FROM "
            f"(SELECT {key}, {tallies} FROM ids GROUP BY {key}) "
            f"WHERE {unmatched} OR greatest({', '.join(counts)}) > 1"
        )
        complaints, remedies = [], set()
        drops_all = self._request.duplicates == "skip"
        for at, side in enumerate(sides):
            lone, repeats = f"unmatched AND n{at} > 0", f"id IS NOT NULL AND n{at} > 1"
            lost, extra, twice = run(
                f"SELECT sum(n{at}) FILTER (unmatched), "
                f"sum(n{at} - {int(not drops_all)}) FILTER (NOT unmatched), "
                f"count(*) FILTER ({repeats}) FROM odd"
            ).fetchall()[0]
            self._skipped[f"unmatched_{side.word}"] += lost or 0
            self._skipped[f"duplicate_{side.word}"] += extra or 0
            if lost and self._request.unmatched == "error":
                examples = self._examples(at, lone)
                complaints.append(
                    f"{side.name} has {counted(lost, 'row')} with an unmatched id ({examples})."
                )
                remedies.add(f"To leave unmatched rows out, set {option('unmatched', 'skip')}.")
            if twice and self._request.duplicates == "error":
                examples = self._examples(at, repeats)
                complaints.append(f"{side.name} has {counted(twice, 'repeated id')} ({examples}).")
                remedies.add(
                    f"For repeated ids, set {option('duplicates')} to first, last or skip."
                )
            is_dropped = "true" if drops_all else f"number <> kept{at}"
            is_same = " AND ".join(f"own.{word} = odd.{word}" for word in self._key)
            side.without = f"ANTI JOIN odd ON {is_same} AND {is_dropped}" if extra else ""
        if complaints:
            raise FourfoldError(" ".join([*complaints, *sorted(remedies, reverse=True)]))
        # Every side now has as many rows as join.
        return int(side.rows - (lost or 0) - (extra or 0))

    def _examples(self, at: int, condition: str) -> str:
        rows = f"SELECT kept{at} FROM odd WHERE {condition} ORDER BY 1 LIMIT {_EXAMPLES + 1}"
        query = (
            f"SELECT coalesce(id_text, id::VARCHAR, '') FROM ids "
            f"WHERE side = {at} AND number IN ({rows}) ORDER BY number"
        )
        ids = [id_.replace("\x1f", ", ") for (id_,) in self._database.execute(query).fetchall()]
        return listed(ids[:_EXAMPLES]) + ", ..." * (len(ids) > _EXAMPLES)


def _keyed(parts: Sequence[Array], file: str) -> tuple[Array, np.ndarray, np.ndarray | None]:
    """Ids of one column or several: their text, where it is needed; their keys; and which exist."""
    from fourfold.kernels.join import text_keys

    keys = np.zeros((len(parts[0]), 2), np.int64)
    if len(parts) == 1 and pa.types.is_signed_integer(parts[0].type):
        ids, text = parts[0].cast(pa.int64()), pa.nulls(len(keys), pa.string())
        keys[:, 0] = items_in(ids, np.int64)
    else:
        texts = [_id_text(part, file) for part in parts]
        ids = text = texts[0] if len(texts) == 1 else pc.binary_join_element_wise(*texts, _BETWEEN)
        data = np.frombuffer(text.buffers()[2] or b"", np.uint8)
        text_keys(items_in(text, np.int32, extra=1), data, keys)
    if (valid := validity(ids)) is None:
        return text, keys, None
    is_valid = valid.unpacked().view(np.bool_)
    return text, keys * is_valid[:, None], is_valid


def _id_text(ids: Array, file: str) -> Array:
    """Ids as text, so that 7 in Parquet meets 7 and 7.0 in a CSV file, though never 007.

    An id's text follows from that id alone. A test of the whole batch may only save time.
    """
    ids = _storable(ids)
    if pa.types.is_integer(ids.type):
        return ids.cast(pa.string())
    if pa.types.is_floating(ids.type):
        return float_id_text(ids)
    try:
        text = ids.cast(pa.string())
    except pa.ArrowException:
        if not (is_text(ids.type) or pa.types.is_fixed_size_binary(ids.type)):
            raise FourfoldError(f"{file} has ids that are not numbers or text.") from None
        text = pa.array(map(_bytes_text, ids.to_pylist()), pa.string())
    text = pc.utf8_trim_whitespace(text)
    if ord(".") in bytes_of(text):
        if pc.any(pc.match_substring(text, ".0")).as_py():
            text = pc.replace_substring_regex(text, r"^(-?[0-9]+)\.0+$", r"\1")
        if ord(":") in bytes_of(text):
            text = pc.replace_substring_regex(text, _ZEROS_OF_A_TIME, r"\1\2\3")
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.utf8_normalize(text, "NFC")
    return pc.if_else(pc.equal(text, _EMPTY), _NULL, text)


def _bytes_text(id_: bytes | None) -> str | None:
    if id_ is None:
        return None
    try:
        return id_.decode()
    except UnicodeDecodeError:
        return id_.hex()


def _stored(array: Array) -> tuple[Array, _Form]:
    if getattr(array.type, "ordered", False):
        values = takeable(array.dictionary)
        return array.indices, _Form(values.type, tuple(values.to_pylist()))
    array = _storable(array)
    return array, _Form(array.type)


def _storable(array: Array) -> Array:
    """In a type that Parquet and DuckDB keep faithfully."""
    array = takeable(without_dictionary(array))
    return array.cast(pa.float32()) if pa.types.is_float16(array.type) else array
