"""Tables that Python already holds: frames, query results and Arrow streams."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from fourfold.errors import FourfoldError, listed, shown
from fourfold.inputs.arrays import as_array, library_of
from fourfold.io.formats.arrays import numpy_to_arrow
from fourfold.io.table import Array, Chunk, Pick, TablePart, TableReader, reading, rows_from
from fourfold.io.types import ArrowTable, is_text

_BATCH_ROWS = 1 << 19
_FETCHED_ROWS = 1 << 14
Batches = Callable[[list[int]], Iterable[pa.RecordBatch]]


class StreamTable(ArrowTable):
    """Record batches, which `batches` gives with only the schema's fields that are asked for."""

    def __init__(self, name: str, schema: pa.Schema, batches: Batches) -> None:
        super().__init__(name, schema)
        self._batches = batches

    def parts(self, picks: Sequence[Pick]) -> Iterator[TablePart]:
        fields = self.outer_fields(picks)
        with reading(self.name, "an Arrow stream"):
            yield from _as_parts(
                [self.column(batch, fields, at) for at, _ in picks]
                for batch in self._batches(fields)
            )


class ColumnsTable(TableReader):
    """Separate columns, of which only those that are asked for are converted."""

    def __init__(self, name: str, columns: Iterable[tuple[object, Any]]) -> None:
        self.name = name
        pairs = list(columns)
        self.columns = [str(name) for name, _ in pairs]
        self._values = [values for _, values in pairs]

    def type_of(self, position: int) -> pa.DataType:
        return self._array(position).type

    def holds_text(self, position: int) -> bool:
        kind = self._array(position).type
        return is_text(getattr(kind, "value_type", kind))

    def _array(self, position: int) -> Array:
        values = self._values[position]
        if isinstance(values, str | bytes):
            raise FourfoldError(
                f"Column {shown(self.columns[position])} of {self.name} is one value, "
                f"{shown(values)}. Give a list or an array, with a value for each row."
            )
        values = list(values) if isinstance(values, Iterator) else values
        try:
            if "pandas" in library_of(getattr(values, "dtype", None)):
                values = as_array(values, self.columns[position])
            if isinstance(values, np.ndarray) and values.dtype != object:
                values = numpy_to_arrow(values)
            elif hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
                values = pa.chunked_array(values)
            elif not isinstance(values, pa.Array):
                values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError) as error:
            raise FourfoldError(
                f"Column {shown(self.columns[position])} of {self.name} is not a column of one "
                f"type ({error}). Convert it to numbers or to text."
            ) from error
        self._values[position] = values
        return values

    def parts(self, picks: Sequence[Pick]) -> Iterator[TablePart]:
        arrays = [self._array(pick.position) for pick in picks]
        self.shared_length(picks, list(map(len, arrays)))
        table = pa.table(arrays, list(map(str, range(len(picks)))))
        return _as_parts(batch.columns for batch in table.to_batches())


class _Frames(TableReader):
    """One table after another, of which only a few are held. Their columns match by name."""

    def __init__(self, name: str, first: TableReader, others: Iterable[TableReader]) -> None:
        self.name, self.columns = name, first.columns
        self._first, self._others = first, others

    def type_of(self, position: int) -> pa.DataType:
        return self._first.type_of(position)

    def holds_text(self, position: int) -> bool:
        return self._first.holds_text(position)

    def parts(self, picks: Sequence[Pick]) -> Iterator[TablePart]:
        first = 0
        for table in chain([self._first], self._others):
            own = picks if table.columns == self.columns else self._picks_in(table, picks, first)
            for chunk in chain.from_iterable(part() for part in table.parts(own)):
                arrays = [
                    table.as_meant(x.position, array)
                    for x, array in zip(own, chunk.arrays, strict=True)
                ]
                yield partial(iter, [Chunk(arrays, rows_from(first))])
                first += len(arrays[0])

    def _picks_in(self, table: TableReader, picks: Sequence[Pick], first: int) -> list[Pick]:
        names = [self.columns[pick.position] for pick in picks]
        for name in names:
            if list(table.columns).count(name) != 1:
                raise FourfoldError(
                    f"After row {first:,}, {self.name} has no one column {shown(name)}. Its "
                    f"columns are then: {listed(table.columns, 30)}."
                )
        return [
            Pick(table.columns.index(name), x.kind) for name, x in zip(names, picks, strict=True)
        ]


def _as_parts(batches: Iterable[Sequence[Array]]) -> Iterator[TablePart]:
    first = 0
    for arrays in batches:
        for start in range(0, len(arrays[0]), _BATCH_ROWS):
            pieces = [array.slice(start, _BATCH_ROWS) for array in arrays]
            yield partial(iter, [Chunk(pieces, rows_from(first + start))])
        first += len(arrays[0])


def frame_table(source: Any) -> TableReader:
    """Each library is known by what it offers, so that none has to be imported."""
    library = type(source).__module__.partition(".")[0].lstrip("_")
    if isinstance(source, TableReader):
        return source
    if isinstance(source, Mapping):
        return ColumnsTable("the table", source.items())
    if isinstance(source, np.ndarray):
        fields = [(name, source[name]) for name in source.dtype.names or ()]
        return ColumnsTable("the array", fields or [("values", source)])
    if hasattr(source, "iloc"):
        return _pandas_table(source)
    if library == "polars":
        return _polars_table(source.to_frame() if hasattr(source, "to_frame") else source)
    if library == "duckdb" and not hasattr(source, "__arrow_c_stream__"):
        with warnings.catch_warnings():
            # It advises a relation instead, which is for the user to choose.
            warnings.simplefilter("ignore")
            source = duckdb_reader(source)
    if hasattr(source, "scanner"):
        names = source.schema.names
        return StreamTable(
            "the dataset",
            source.schema,
            lambda fields: source.scanner(columns=[names[at] for at in fields]).to_batches(),
        )
    if isinstance(source, pa.Array | pa.ChunkedArray):
        return ColumnsTable("the array", [("values", source)])
    if hasattr(source, "__arrow_c_stream__"):
        with reading("the stream", "an Arrow stream"):
            reader = pa.RecordBatchReader.from_stream(source)
        return stream_table("the table", reader.schema, reader)
    if hasattr(source, "fetchmany"):
        tables = _fetched(source)
        return _Frames("the cursor", next(tables), tables)
    if isinstance(source, Iterable):
        batches = iter(source)
        first = next(batches, None)
        if first is None:
            return ColumnsTable("the stream", [])
        if isinstance(first, pa.RecordBatch):
            return stream_table("the stream", first.schema, chain([first], batches))
        if isinstance(first, Mapping) or hasattr(first, "columns"):
            return _Frames("the stream", frame_table(first), map(frame_table, batches))
    raise FourfoldError(
        f"The source is {shown(source)}. Pass a path, a list of paths, a data frame, "
        "a dict of columns, an iterator of frames, a database cursor, or an Arrow stream."
    )


def duckdb_reader(result: Any, *batch_rows: int) -> pa.RecordBatchReader:
    """Older versions of DuckDB have another name for it."""
    return (getattr(result, "to_arrow_reader", None) or result.fetch_record_batch)(*batch_rows)


def _fetched(cursor: Any) -> Iterator[TableReader]:
    """A DB-API cursor's rows. The first table may have none."""
    # A server-side cursor may know its columns only once rows are fetched.
    has_result = getattr(cursor, "description", True) or getattr(cursor, "name", None)
    rows = cursor.fetchmany(_FETCHED_ROWS) if has_result else []
    described = cursor.description if hasattr(cursor, "description") else zip(cursor.keys())
    if not (names := [column[0] for column in described or ()]):
        raise FourfoldError("The cursor has no result. Execute a SELECT on it first.")
    while True:
        keys = names if rows and isinstance(rows[0], Mapping) else range(len(names))
        columns = (map(itemgetter(key), rows) for key in keys)
        yield ColumnsTable("the cursor", zip(names, columns, strict=True))
        if not (rows := cursor.fetchmany(_FETCHED_ROWS)):
            return


def stream_table(name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> TableReader:
    def selected(fields: list[int]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if batch.schema.names != schema.names:
                raise FourfoldError(f"The columns of {name} change from one batch to the next.")
            yield batch.select(fields)

    return StreamTable(name, schema, selected)


def _pandas_table(frame: Any) -> TableReader:
    frame = frame.to_frame() if frame.ndim == 1 else frame
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    index = [(name, frame.index.get_level_values(name)) for name in levels]
    return ColumnsTable("the frame", [*frame.items(), *index])


def _polars_table(frame: Any) -> TableReader:
    names = frame.collect_schema().names()

    def batches(fields: list[int]) -> Iterator[pa.RecordBatch]:
        chosen = frame.drop([name for at, name in enumerate(names) if at not in fields])
        streams = hasattr(chosen, "collect_batches")
        for piece in chosen.collect_batches() if streams else [chosen.lazy().collect()]:
            yield from piece.to_arrow().to_batches()

    return StreamTable("the frame", frame.clear().lazy().collect().to_arrow().schema, batches)
