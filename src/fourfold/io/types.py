"""Arrow's types by family, and its nested fields by dotted name."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from fourfold.errors import FourfoldError, shown
from fourfold.inputs.arrays import as_array
from fourfold.inputs.arrow import items_in, numeric_dtype
from fourfold.io.table import BLANK_LINE, Array, Pick, TableReader

_TEXT = ("string", "large_string", "string_view", "binary", "large_binary", "binary_view")
Column = TypeVar("Column", pa.Field, Array)
Cell = bytes | list[bytes | None] | None


def is_text(kind: pa.DataType) -> bool:
    return any(getattr(pa.types, f"is_{name}")(kind) for name in _TEXT)


def is_list(kind: pa.DataType) -> bool:
    checks = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(check(kind) for check in checks)


def texts_of(array: Array) -> Array:
    """A column's strings, each only once where it is a dictionary."""
    return array.dictionary if pa.types.is_dictionary(array.type) else array


def blank_lines(labels: Array) -> np.ndarray:
    """Which rows stand for a blank line, where those are kept."""
    import pyarrow.compute as pc

    if not is_text(texts_of(labels).type):
        return np.zeros(len(labels), bool)
    flags = pc.equal(labels.cast(pa.large_string()), BLANK_LINE.decode()).fill_null(False)
    return np.asarray(flags)


def arrow_numbers(values: np.ndarray, is_valid: np.ndarray | None = None) -> Array:
    """Without a copy, and without `pyarrow.array`, whose first call imports pandas."""
    data = pa.py_buffer(np.require(values, values.dtype.newbyteorder("="), ["C", "A"]))
    kind = pa.from_numpy_dtype(values.dtype.newbyteorder("="))
    return pa.Array.from_buffers(kind, len(values), [_bitmap(is_valid), data])


def arrow_codes(
    codes: np.ndarray, dictionary: Array, is_valid: np.ndarray | None = None, ordered: bool = False
) -> Array:
    """A dictionary array, without a copy or a check. The codes must be contiguous."""
    kind = pa.dictionary(pa.from_numpy_dtype(codes.dtype), dictionary.type, ordered)
    buffers = [_bitmap(is_valid), pa.py_buffer(codes)]
    return pa.DictionaryArray.from_buffers(kind, len(codes), buffers, dictionary)


def pooled_empty(length: int, dtype: DTypeLike) -> np.ndarray:
    """Like `numpy.empty`, from Arrow's pool, which reuses pages where malloc would fault anew."""
    return np.frombuffer(pa.allocate_buffer(length * np.dtype(dtype).itemsize), dtype)


def arrow_strings(values: Sequence[bytes | None]) -> Array:
    ends = np.cumsum([0, *(len(value or b"") for value in values)], dtype=np.int32)
    is_valid = np.array([value is not None for value in values], np.bool_)
    return arrow_text(ends, b"".join(filter(None, values)), is_valid)


def arrow_text(
    ends: np.ndarray, cell_bytes: bytes | np.ndarray, is_valid: np.ndarray | None = None
) -> Array:
    """Strings from their bytes, end to end. `ends` begins with 0."""
    buffers = pa.py_buffer(ends), pa.py_buffer(cell_bytes), _bitmap(is_valid)
    return pa.StringArray.from_buffers(len(ends) - 1, *buffers)


def arrow_lists(ends: np.ndarray, items: Array, is_valid: np.ndarray) -> Array:
    buffers = [_bitmap(is_valid), pa.py_buffer(ends)]
    return pa.Array.from_buffers(pa.list_(items.type), len(ends) - 1, buffers, children=[items])


def column_of(cells: Sequence[Cell], as_lists: bool = False) -> Array:
    """Text, or lists of text if any cell is one. A lone value is then a list of one."""
    texts = [cell for cell in cells if not isinstance(cell, list)]
    if len(texts) == len(cells) and not as_lists:
        return arrow_strings(texts)
    lists = [cell if isinstance(cell, list) else [cell] for cell in cells]
    ends = np.cumsum([0, *map(len, lists)], dtype=np.int32)
    items = arrow_strings([item for each in lists for item in each])
    return arrow_lists(ends, items, np.array([cell is not None for cell in cells], np.bool_))


def with_cells(column: Array, cells: Sequence[Cell]) -> Array:
    """A column of text or of lists, and then those cells."""
    if all(cell is None for cell in cells):
        return pa.concat_arrays([column, pa.nulls(len(cells), column.type)])
    column, others = without_dictionary(column), column_of(cells, is_list(column.type))
    if others.type != column.type:
        ends = np.arange(len(column) + 1, dtype=np.int32)
        column = arrow_lists(ends, column, np.asarray(column.is_valid()))
    return pa.concat_arrays([column, others])


def bytes_of(text: Array) -> np.ndarray:
    """The bytes of a column of strings, end to end."""
    ends = items_in(text, np.int32, extra=1) if len(text) else [0]
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)[ends[0] : ends[-1]]


def takeable(array: Array) -> Array:
    """Arrow cannot take rows from views."""
    if pa.types.is_binary_view(array.type):
        return array.cast(pa.large_binary())
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def without_dictionary(array: Array) -> Array:
    is_coded = pa.types.is_dictionary(array.type)
    return takeable(array.dictionary).take(array.indices) if is_coded else array


def concatenated(parts: Sequence[Array]) -> Array:
    """One array, though each part may have a dictionary of its own, or be nulls of no type."""
    if len(parts) == 1:
        return parts[0]
    plain = [without_dictionary(part) for part in parts]
    kinds = {part.type for part in plain} - {pa.null()}
    kind = kinds.pop() if len(kinds) == 1 else pa.string()
    return pa.concat_arrays([part.cast(kind) for part in plain])


def _bitmap(flags: np.ndarray | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def leaves(columns: Iterable[Column]) -> Iterator[Column]:
    """With each struct's fields in its place, under dotted names."""
    for column in columns:
        yield from leaves(column.flatten()) if pa.types.is_struct(column.type) else [column]


def _period_of(field: pa.Field) -> str | None:
    """The frequency of pandas periods, which are stored as counts such as 660 for 2025-01."""
    # Arrow knows the type only once pandas has registered it.
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(field.type.freq)
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return None


class ArrowTable(TableReader):
    """A table with an Arrow schema, whose structs are opened into columns."""

    def __init__(self, name: str, schema: pa.Schema) -> None:
        self.name, self.schema = name, schema
        self.fields = list(leaves(schema))
        self.columns = [field.name for field in self.fields]
        self._outer = [at for at, field in enumerate(schema) for _ in leaves([field])]

    def type_of(self, position: int) -> pa.DataType:
        return self.fields[position].type

    def holds_text(self, position: int) -> bool:
        kind = self.fields[position].type
        while hasattr(kind, "value_type"):
            kind = kind.value_type
        return is_text(kind) or _period_of(self.fields[position]) is not None

    def as_meant(self, position: int, array: Array) -> Array:
        if (period := _period_of(self.fields[position])) is None:
            return array
        try:
            import pandas as pd
        except ImportError:
            raise FourfoldError(
                f"Column {shown(self.columns[position])} of {self.name} holds pandas periods, "
                "which only pandas can name. Install pandas, or save them as text."
            ) from None
        stored = without_dictionary(getattr(array, "storage", array))
        ordinals = stored.fill_null(pd.NaT.value).to_numpy()
        periods = pd.arrays.PeriodArray(ordinals, dtype=pd.PeriodDtype(period))
        return as_array(periods, self.columns[position])

    def outer_fields(self, picks: Sequence[Pick]) -> list[int]:
        """The schema's own fields that hold these columns, in order."""
        return sorted({self._outer[pick.position] for pick in picks})

    def column(self, batch: pa.RecordBatch, fields: Sequence[int], position: int) -> Array:
        """One column of a record batch that has those fields of the schema."""
        outer = self._outer[position]
        arrays = list(leaves([batch.column(bisect_left(fields, outer))]))
        return arrays[position - bisect_left(self._outer, outer)]


def as_grid(array: Array) -> Array | np.ndarray:
    """Lists of one fixed size as a NumPy array with an axis for them. Other columns as they are."""
    values, shape = array, [len(array)]
    while pa.types.is_fixed_size_list(values.type) and not values.null_count:
        shape.append(values.type.list_size)
        values = values.flatten()
    if len(shape) == 1 or values.null_count or is_list(values.type):
        return array
    if dtype := numeric_dtype(values):
        return items_in(values, dtype).reshape(shape)
    return values.to_numpy(zero_copy_only=False).reshape(shape)


def float_id_text(ids: Array) -> Array:
    """17.0 is the id 17. Arrow would write a number such as 10000000000 with an exponent."""
    import pyarrow.compute as pc

    ids = ids.cast(pa.float32()) if pa.types.is_float16(ids.type) else ids
    is_whole = pc.and_(pc.equal(pc.floor(ids), ids), pc.less(pc.abs(ids), 2.0**53))
    whole = pc.if_else(is_whole, ids, None).cast(pa.int64()).cast(pa.string())
    others = pc.if_else(pc.or_(is_whole, pc.is_nan(ids)), None, ids).cast(pa.string())
    return pc.coalesce(whole, others)
