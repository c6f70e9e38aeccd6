"""The labels or group keys that a counter has met, in a form in which a kernel finds them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fourfold.inputs.arrays import Array, as_array, is_arrow, library_of
from fourfold.inputs.arrow import type_name
from fourfold.inputs.labels import GroupKey
from fourfold.kernels.encoding import follow_numbers, follow_texts
from fourfold.kinds.confusion.staging.quick_views import INTEGERS, quick_view

# By the id of an Arrow type of strings, the bytes in each of its offsets.
_OFFSET_BYTES: dict[int, int] = {}


class KnownValues:
    """A tree with a level for each column. It leaves out keys of other types than most have."""

    def __init__(self, codes: Mapping[GroupKey, int]) -> None:
        model = next((key for key in codes if None not in key), ())
        texts = [type(part) is str for part in model]
        keys = [key for key in codes if model and all(map(_is_findable, key, texts))]
        columns = list(zip(*keys, strict=True))
        steps = sum(1 + len(x.encode()) // 15 if type(x) is str else 1 for y in keys for x in y)
        self._slots = np.zeros(4 << (4 * steps + 256).bit_length(), np.uint64)
        leaves = np.zeros(len(keys), np.int64)
        for level, column in enumerate(columns):
            if texts[level]:
                self._follow_list(column, leaves, not level, grow=True)
            else:
                follow_numbers(np.array(column, np.int64), not level, True, self._slots, leaves)
        self._slots[leaves] = [codes[key] for key in keys]

    def follow(self, column: Any, nodes: Array, first: bool = True) -> bool:
        """Take each row a level down, and at last to its code or -1, if the column suits."""
        if type(column) is np.ndarray and column.dtype in INTEGERS:
            if column.shape != nodes.shape:
                return False
            follow_numbers(np.ascontiguousarray(column, np.int64), first, False, self._slots, nodes)
            return True
        try:
            width = _OFFSET_BYTES[column.type.id]
            _, ends, data = column.buffers()
        except (AttributeError, KeyError):
            return self._follow_converted(column, nodes, first)
        if column.null_count or len(column) != len(nodes) or data is None or not data.is_cpu:
            return False
        start = ends.address + width * column.offset
        follow_texts(start, width, data.address, data.size, first, False, self._slots, nodes)
        return True

    def _follow_converted(self, column: Any, nodes: Array, first: bool) -> bool:
        if not hasattr(column, "__len__") or getattr(column, "ndim", 1) != 1:
            return False
        if len(column) != len(nodes):
            return False
        if type(column) is np.ndarray:
            return column.dtype.kind in "OU" and self._follow_list(column.tolist(), nodes, first)
        if type(column) in (list, tuple) and type(column[0]) is str:
            return self._follow_list(column, nodes, first)
        plainer = _plainer(column)
        return plainer is not column and self.follow(plainer, nodes, first)

    def _follow_list(
        self, values: Sequence[Any], nodes: Array, first: bool, grow: bool = False
    ) -> bool:
        try:
            joined = "".join(values)
            data = np.frombuffer(joined.encode(), np.uint8)
        except (TypeError, UnicodeEncodeError):
            return False
        if set(map(type, values)) != {str}:
            return False
        sizes = map(len, values if joined.isascii() else map(str.encode, values))
        ends = np.array([0, *sizes], np.int64).cumsum()
        places = ends.ctypes.data, 8, data.ctypes.data, len(data)
        follow_texts(*places, first, grow, self._slots, nodes)
        return True


def _plainer(column: Any) -> Any:
    """The same values a step nearer to what a kernel reads, or else the column itself."""
    if (view := quick_view(column)) is not column:
        return view
    if not is_arrow(column):
        is_series = hasattr(column, "dtype") and library_of(column) & {"pandas", "polars"}
        return as_array(column, "") if is_series else column
    if hasattr(column, "chunks"):
        return column.chunk(0) if column.num_chunks == 1 else column
    kind = type_name(column) if hasattr(column, "null_count") else ""
    if kind in ("string", "large_string") and column.type.id not in _OFFSET_BYTES:
        _OFFSET_BYTES[column.type.id] = 4 if kind == "string" else 8
        return column[:]
    if kind == "string_view":
        return column.cast("large_string")
    # The order of a dictionary is a hint, which only the long way notes.
    if kind == "dictionary" and not column.type.ordered:
        entries = column.dictionary
        if type_name(entries) in ("string", "large_string"):
            return entries.take(column.indices)
    return column


def _is_findable(part: object, is_text: bool) -> bool:
    if is_text:
        return type(part) is str and (part.isascii() or part.isprintable())
    return isinstance(part, int) and abs(part) < 2**63
