"""One current file of a Delta or Iceberg table, under the table's own columns."""

from collections.abc import Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from fourfold.io.formats.frames import StreamTable
from fourfold.io.formats.parquet import ParquetTable
from fourfold.io.formats.versioned import TableEntry
from fourfold.io.locations import Location
from fourfold.io.table import Array, Chunk, ColumnType, Pick, TablePart, TableReader
from fourfold.io.types import ArrowTable, arrow_numbers

_FIELD_ID = b"PARQUET:field_id"


def entry_table(location: Location, entry: TableEntry) -> TableReader:
    if entry.is_plain:
        table = _PlainEntry(location, entry)
        if entry.by_library is None or table.is_whole:
            return table
    assert entry.by_library is not None
    return StreamTable(location.name, entry.schema, entry.by_library)


class _PlainEntry(ArrowTable):
    """A column that the file lacks is a partition's value, or was added later and is null."""

    def __init__(self, location: Location, entry: TableEntry) -> None:
        super().__init__(location.name, entry.schema)
        self._file, self._constants = ParquetTable(location), entry.constants
        self.row_groups = self._file.row_groups
        stored = {_identity(x, entry): at for at, x in enumerate(self._file.fields)}
        self._places = {
            at: stored[identity]
            for at, field in enumerate(self.fields)
            if (identity := _identity(field, entry)) in stored and field.name not in entry.constants
        }
        self.is_whole = len(self._places) == len(self.fields) and all(
            _inner_names(field.type) == _inner_names(self.type_of(at))
            for at, field in enumerate(self.fields)
        )

    def type_of(self, position: int) -> pa.DataType:
        if position in self._places:
            return self._file.type_of(self._places[position])
        return super().type_of(position)

    def statistics(self, position: int) -> Sequence[Any]:
        if position in self._places:
            return self._file.statistics(self._places[position])
        value = self._constants.get(self.columns[position])
        ends = dict.fromkeys(("min", "max", "min_raw", "max_raw"), value)
        return [
            SimpleNamespace(
                has_null_count=True, null_count=rows * (value is None), has_min_max=True, **ends
            )
            for rows in self.row_groups
        ]

    def parts(self, picks: Sequence[Pick]) -> Iterator[TablePart]:
        own = {
            x: x._replace(position=self._places[x.position])
            for x in picks
            if x.position in self._places
        }

        def read(part: TablePart) -> Iterator[Chunk]:
            for chunk in part():
                found, rows = dict(zip(own, chunk.arrays, strict=False)), len(chunk.arrays[0])
                arrays = [
                    found[x] if x in found else self._constant(x.position, rows) for x in picks
                ]
                yield chunk._replace(arrays=arrays)

        self._file.unread = self.unread
        for part in self._file.parts(list(own.values()) or [Pick(0, ColumnType.VALUE)]):
            yield partial(read, part)

    def _constant(self, position: int, rows: int) -> Array:
        value, kind = self._constants.get(self.columns[position]), self.fields[position].type
        if value is None:
            return pa.nulls(rows, kind)
        codes = arrow_numbers(np.zeros(rows, np.uint8))
        return pa.DictionaryArray.from_arrays(codes, pa.array([value], kind))


def _identity(field: pa.Field, entry: TableEntry) -> object:
    """Iceberg knows a column by its number, whatever it was called when a file was written."""
    return (field.metadata or {}).get(_FIELD_ID) if entry.has_ids else field.name.lower()


def _inner_names(kind: pa.DataType) -> list[object]:
    fields = [kind.field(at) for at in range(kind.num_fields)]
    is_struct = pa.types.is_struct(kind)
    return [
        ((x.name, (x.metadata or {}).get(_FIELD_ID)) if is_struct else None, _inner_names(x.type))
        for x in fields
    ]
