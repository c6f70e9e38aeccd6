"""Parquet, a few row groups to a part."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fourfold.files.locations import Location
from fourfold.files.table import BATCH_BYTES, Chunk, Kind, Pick, TablePart, reading, rows_from
from fourfold.files.types import ArrowTable, is_text

_PART_ROWS = 1 << 21
_BATCH_ROWS = 1 << 18


class ParquetTable(ArrowTable):
    def __init__(self, location: Location) -> None:
        self._location = location
        with reading(location.name, "Parquet"), location.open() as file:
            reader = _open(file)
            self._metadata = reader.metadata
            super().__init__(location.name, reader.schema_arrow)
        # A list or a map of structs is one column here, and several in the file.
        self._stored: list[range] = []
        for kind in self.types:
            start = self._stored[-1].stop if self._stored else 0
            self._stored.append(range(start, start + _stored_columns(kind)))

    def parts(self, picks: Sequence[Pick]) -> Iterator[TablePart]:
        groups: list[int] = []
        first = rows = 0
        for group in range(self._metadata.num_row_groups):
            groups.append(group)
            rows += self._metadata.row_group(group).num_rows
            if rows >= _PART_ROWS or group == self._metadata.num_row_groups - 1:
                if rows:
                    yield partial(self._read, picks, groups, first, rows)
                groups, first, rows = [], first + rows, 0

    def _read(
        self, picks: Sequence[Pick], groups: list[int], first: int, rows: int
    ) -> Iterator[Chunk]:
        positions = sorted({pick.position for pick in picks})
        stored = [column for position in positions for column in self._stored[position]]
        coded = [
            self._stored[position].start
            for position, kind in picks
            if kind is Kind.LABEL and is_text(self.types[position])
        ]
        bytes_a_row = (self._location.size or 0) / self._metadata.num_rows
        place = f"{self.name}, from row {first + 1:,},"
        with reading(place, "Parquet"), self._location.open() as file:
            reader = _open(file, metadata=self._metadata, read_dictionary=coded)
            size = self._batch_rows(groups, stored, rows)
            end = first + rows
            for batch in reader.iter_batches(size, groups, stored, use_threads=False):
                leaves = dict(zip(positions, _leaves(batch.columns), strict=True))
                arrays = [leaves[pick.position] for pick in picks]
                for array in arrays:
                    if pa.types.is_dictionary(array.type):
                        array.dictionary.validate(full=True)
                yield Chunk(arrays, rows_from(first), bytes_a_row * len(batch))
                first += len(batch)
            if first != end:
                raise OSError("it has fewer rows than its footer says")

    def _batch_rows(self, groups: list[int], stored: list[int], rows: int) -> int:
        """Fewer rows where each holds many values."""
        values = sum(
            self._metadata.row_group(group).column(column).num_values
            for group in groups
            for column in stored
        )
        return max(min(_BATCH_ROWS, int(BATCH_BYTES // 2 * rows // max(values, 1))), 1)


def _open(file: Any, **options: Any) -> Any:
    # Without these two settings, a reader holds the whole file, or a whole row group.
    reader = pq.ParquetReader()
    reader.open(
        file, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True, **options
    )
    return reader


def _stored_columns(kind: Any) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_stored_columns(kind.field(at).type) for at in range(kind.num_fields)) or 1


def _leaves(arrays: Sequence[Any]) -> Iterator[Any]:
    for array in arrays:
        yield from _leaves(array.flatten()) if pa.types.is_struct(array.type) else [array]
