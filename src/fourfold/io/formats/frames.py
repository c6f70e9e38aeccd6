"""Tables that Python already holds: frames, query results and Arrow streams."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from fourfold.errors import FourfoldError, shown
from fourfold.inputs.arrays import as_array, library_of
from fourfold.io.formats.arrays import numpy_to_arrow
from fourfold.io.table import Array, Chunk, Pick, TablePart, TableReader, reading, rows_from
from fourfold.io.types import ArrowTable, is_text

_BATCH_ROWS = 1 << 19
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
            source = (getattr(source, "to_arrow_reader", None) or source.fetch_record_batch)()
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
    if isinstance(source, Iterable):
        batches = iter(source)
        first = next(batches, None)
        if first is None:
            return ColumnsTable("the stream", [])
        if isinstance(first, pa.RecordBatch):
            return stream_table("the stream", first.schema, chain([first], batches))
    raise FourfoldError(
        f"The source is {shown(source)}. Pass a path, a list of paths, a data frame, "
        "a dict of columns, or an Arrow stream."
    )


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
