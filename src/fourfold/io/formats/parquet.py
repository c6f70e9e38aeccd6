"""Parquet, a few row groups to a part."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise, starmap

import pyarrow as pa
import pyarrow.parquet as pq

from fourfold.io.locations import Location
from fourfold.io.table import Array, Chunk, ColumnType, Pick, TablePart, reading, rows_from
from fourfold.io.types import ArrowTable, is_text, leaves

# Below this many rows, loading the kernels would take longer than they can save.
KERNELS_FROM_ROWS = 1 << 18
_PART_ROWS = 1 << 22
_BATCH_ROWS, _BATCH_VALUES = 1 << 19, 1 << 21
# Codes are small, and the fewer their batches, the less Python runs between the kernels.
_BATCH_CODES = 1 << 22
_DICTIONARY_ENCODINGS = {"RLE_DICTIONARY", "PLAIN_DICTIONARY"}
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8}
# What follows a column's name in a row group's entry, in Thrift's compact form.
_ODD_STATISTIC = rb"""
    \x15. (?: [\x16\x26] [\x80-\xff]*[\x00-\x7f] ){4,}  # The codec, then sizes and offsets
    [\x1c\x2c\x3c]                                      # The statistics begin
    (?: [\x16\x26\x36\x46] [\x80-\xff]*[\x00-\x7f]      # A count
      | [\x18\x28\x38\x48\x58\x68] \x%02x .{%d} )*      # A whole value
    [\x18\x28\x38\x48\x58\x68] (?! \x%02x )            # One of another length
"""
_Picks = Sequence[Pick]
_Chunks = Mapping[int, Sequence[pq.ColumnChunkMetaData]]
_Batches = Iterator[list[Array]]


class ParquetTable(ArrowTable):
    def __init__(self, location: Location) -> None:
        self._location = location
        with reading(location.name, "Parquet"), location.open() as file:
            self._closed_reader = reader = _open(file)
            self._metadata = metadata = reader.metadata
            self.row_groups = [
                metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)
            ]
            super().__init__(location.name, reader.schema_arrow)
            if min(self.row_groups, default=0) < 0 or sum(self.row_groups) != metadata.num_rows:
                raise OSError("its footer gives two numbers of rows")
        self._uses_kernels = self._metadata.num_rows >= KERNELS_FROM_ROWS
        # A list or a map of structs is one column here, and several in the file.
        edges = accumulate((_stored_columns(field.type) for field in self.fields), initial=0)
        self._stored = list(starmap(range, pairwise(edges)))

    def statistics(self, position: int) -> Sequence[pq.Statistics | None]:
        groups, stored = list(range(len(self.row_groups))), self._stored[position].start
        if not self._has_sound_entries(groups, [stored]) or self._has_odd_statistic(stored):
            return ()
        chunks = (self._metadata.row_group(group).column(stored) for group in groups)
        # Statistics of another type than the column's would end the process too.
        kind = self._metadata.schema.column(stored).physical_type
        return [x.statistics if x.physical_type == kind else None for x in chunks]

    def _has_odd_statistic(self, stored: int) -> bool:
        """Asked for a least or greatest value that lacks bytes, pyarrow ends the process.

        It shows no lengths, so they are looked for in the footer's own bytes.
        """
        column = self._metadata.schema.column(stored)
        if (width := _WIDTHS.get(column.physical_type)) is None:
            return False
        with reading(self.name, "Parquet"), self._location.open() as file:
            size = int.from_bytes(file.read_at(4, file.size() - 8), "little")
            footer = file.read_at(size, file.size() - 8 - size)
            pattern = re.escape(column.name.encode()) + _ODD_STATISTIC % (width, width, width)
        return re.search(pattern, footer, re.DOTALL | re.VERBOSE) is not None

    def parts(self, picks: _Picks) -> Iterator[TablePart]:
        filled = [x for x, rows in enumerate(self.row_groups) if rows and x not in self.unread]
        starts = list(accumulate(self.row_groups, initial=0))
        kinds = (self.fields[pick.position].type for pick in picks)
        needs_chunks = self._uses_kernels or any(x.num_fields or _is_ordered(x) for x in kinds)
        stored = sorted({column for pick in picks for column in self._stored[pick.position]})
        sound = stored if needs_chunks and self._has_sound_entries(filled, stored) else []
        # A part's groups are neighbours, so that its rows' numbers run on.
        for _, each in groupby(
            enumerate(filled), lambda x: (starts[x[1]] // _PART_ROWS, x[1] - x[0])
        ):
            groups = [group for _, group in each]
            entries = list(map(self._metadata.row_group, groups))
            chunks = {column: [entry.column(column) for entry in entries] for column in sound}
            span = starts[groups[0]], starts[groups[-1] + 1]
            yield partial(self._read, picks, groups, chunks, *span)

    def _has_sound_entries(self, groups: list[int], stored: list[int]) -> bool:
        """Whether the footer may be asked about those stored columns in those groups.

        Asked for a damaged entry, pyarrow ends the process. As it begins to read a row group it
        looks at the same entries, but raises, and with the file closed it gets no further.
        """
        for group in groups:
            try:
                next(self._closed_reader.iter_batches(1, [group], stored, use_threads=False), None)
                return False
            except (OSError, pa.ArrowException) as error:
                if not re.search("closed (file|stream)", str(error)):
                    return False
        return True

    def _read(
        self, picks: _Picks, groups: list[int], chunks: _Chunks, first: int, end: int
    ) -> Iterator[Chunk]:
        bytes_a_row = (self._location.size or 0) / self._metadata.num_rows
        place = f"{self.name}, from row {first + 1:,},"
        with reading(place, "Parquet"), self._location.open() as file:
            for arrays in self._batches(file, picks, groups, chunks):
                yield Chunk(arrays, rows_from(first), bytes_a_row * len(arrays[0]))
                first += len(arrays[0])
            if first != end:
                raise OSError("its rows are not as many as its footer says")

    def _batches(
        self, file: pa.NativeFile, picks: _Picks, groups: list[int], chunks: _Chunks
    ) -> _Batches:
        """By our kernels for as long as they can read the labels, and from there on by pyarrow."""
        done = 0
        if self._uses_kernels and chunks:
            from fourfold.io.formats.parquet_codes import DECLINED

            try:
                for arrays in self._with_kernels(file, picks, groups, chunks):
                    yield arrays
                    done += len(arrays[0])
                return
            except DECLINED:
                self._uses_kernels = False
        for arrays in self._with_arrow(file, picks, groups, chunks):
            if done < len(arrays[0]):
                yield [array.slice(done) for array in arrays]
            done = max(done - len(arrays[0]), 0)

    def _with_kernels(
        self, file: pa.NativeFile, picks: _Picks, groups: list[int], chunks: _Chunks
    ) -> _Batches:
        from fourfold.io.formats.parquet_codes import CodedColumn, may_be_coded

        coded, sizes = {}, [self.row_groups[group] for group in groups]
        for pick in picks:
            kind, stored = self.fields[pick.position].type, self._stored[pick.position].start
            column = self._metadata.schema.column(stored)
            is_whole = [chunk.num_values for chunk in chunks[stored]] == sizes
            if pick.kind is ColumnType.LABEL and is_whole and may_be_coded(kind, column):
                coded[pick] = CodedColumn(
                    file, chunks[stored], kind, column.max_definition_level == 1
                )
        if others := [pick for pick in picks if pick not in coded]:
            for arrays in self._with_arrow(file, others, groups, chunks):
                read = dict(zip(others, arrays, strict=True))
                yield [coded[x].take(len(arrays[0])) if x in coded else read[x] for x in picks]
        else:
            for rows in _batch_sizes(sizes, max(_BATCH_CODES // len(picks), 1)):
                yield [coded[pick].take(rows) for pick in picks]

    def _with_arrow(
        self, file: pa.NativeFile, picks: _Picks, groups: list[int], chunks: _Chunks
    ) -> _Batches:
        positions = sorted({pick.position for pick in picks})
        stored = [column for position in positions for column in self._stored[position]]
        texts = [
            self._stored[position].start
            for position, kind in picks
            if kind is ColumnType.LABEL and is_text(self.fields[position].type)
        ]
        rows = sum(self.row_groups[group] for group in groups)
        values = sum(max(sum(x.num_values for x in chunks.get(at, ())), rows) for at in stored)
        size = max(min(_BATCH_ROWS, _BATCH_VALUES * rows // max(values, 1)), 1)
        unordered = [at for at in positions if self._has_lost_order(at, chunks)]
        reader = _open(file, metadata=self._metadata, read_dictionary=texts)
        for batch in reader.iter_batches(size, groups, stored, use_threads=False):
            arrays = dict(zip(positions, leaves(batch.columns), strict=True))
            for array in arrays.values():
                # pyarrow checks neither that text is UTF-8, nor that a code is in its dictionary.
                array.validate(full=True)
            for at in unordered:
                arrays[at] = pa.DictionaryArray.from_arrays(
                    arrays[at].indices, arrays[at].dictionary
                )
            yield [arrays[pick.position] for pick in picks]

    def _has_lost_order(self, position: int, chunks: _Chunks) -> bool:
        """Without a dictionary page, pyarrow would call the order of first appearance its own."""
        own = chunks.get(self._stored[position].start, ())
        is_ordered = _is_ordered(self.fields[position].type)
        return is_ordered and not all(_DICTIONARY_ENCODINGS & {*x.encodings} for x in own)


def _is_ordered(kind: pa.DataType) -> bool:
    return pa.types.is_dictionary(kind) and bool(kind.ordered)


def _batch_sizes(groups: list[int], most: int) -> Iterator[int]:
    """Batches that end where row groups do, if they can, so that no page is left for the next."""
    held = 0
    for rows in groups:
        if held and held + rows > most:
            yield held
            held = 0
        whole, rest = divmod(rows - 1, most)
        yield from [most] * whole
        held += rest + 1
    yield held


def _open(file: pa.NativeFile, **options: object) -> pq.ParquetReader:
    # Without these two settings, a reader holds the whole file, or a whole row group.
    reader = pq.ParquetReader()
    reader.open(
        file, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True, **options
    )
    return reader


def _stored_columns(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_stored_columns(kind.field(at).type) for at in range(kind.num_fields)) or 1
