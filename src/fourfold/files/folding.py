"""Batches of few distinct rows, folded to those rows and their numbers.

A row is handed on where it first appears, so that whatever is wrong with it is found there. Its
repeats are only counted, and follow at the end. Most batches then cost one kernel call.
"""

import threading
from collections.abc import Callable, Sequence
from math import prod

import numpy as np
import pyarrow as pa

from fourfold.inputs.arrow import items_in
from fourfold.io.rows import REPEATS, ColumnBatch
from fourfold.io.table import Array
from fourfold.io.types import arrow_codes, arrow_numbers

LEAST_ROWS = 1 << 14
_ROWS_A_CELL = 4
_MOST_HELD_CELLS = 1 << 19
_PLAIN_TYPES = {
    *(pa.type_for_alias(name).id for name in ("bool", "string", "large_string", "binary")),
    *(pa.type_for_alias(f"{sign}int{bits}").id for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


class _Repeats:
    """The rows that have been handed on, in columns of the same types, and their repeats since."""

    def __init__(self, batch: ColumnBatch) -> None:
        self._keys, self._file = list(batch.columns), batch.file
        self._codes: list[dict[object, int]] = [{} for _ in self._keys]
        self._values: list[list[Array]] = [[] for _ in self._keys]
        self._held = np.empty([0] * len(self._keys), np.int64)

    def hold(
        self, dictionaries: Sequence[Array], columns: np.ndarray, table: np.ndarray, marks: bool
    ) -> int:
        """Take the repeats out of a table, or mark its rows as handed on. Returns the rows left."""
        from fourfold.kernels.folding import hold_seen

        values = [dictionary.to_pylist() for dictionary in dictionaries]
        is_known = all(x.keys() >= set(each) for x, each in zip(self._codes, values, strict=True))
        if not is_known and not self._make_room(dictionaries, values):
            return int(np.count_nonzero(table))
        offsets = [
            codes[value] * (stride // self._held.itemsize)
            for codes, own, stride in zip(self._codes, values, self._held.strides, strict=True)
            for value in own
        ]
        return hold_seen(columns, np.array(offsets), marks, table, self._held.reshape(-1))

    def _make_room(self, dictionaries: Sequence[Array], values: Sequence[list[object]]) -> bool:
        from fourfold.kernels.folding import UNSEEN

        shape = [len(x.keys() | own) for x, own in zip(self._codes, values, strict=True)]
        if prod(shape) > _MOST_HELD_CELLS:
            return False
        held = np.full(shape, UNSEEN, np.int64)
        held[tuple(map(slice, self._held.shape))] = self._held
        self._held = held
        for codes, kept, dictionary, own in zip(
            self._codes, self._values, dictionaries, values, strict=True
        ):
            new = {value: at for at, value in enumerate(own) if value not in codes}
            codes.update(zip(new, range(len(codes), len(codes) + len(new)), strict=True))
            kept += [pa.concat_arrays([dictionary[at : at + 1]]) for at in new.values()]
        return True

    def batch(self) -> ColumnBatch:
        cells = np.nonzero(self._held > 0)
        columns = {
            key: arrow_codes(codes.astype(np.int32), pa.concat_arrays(values))
            for key, codes, values in zip(self._keys, cells, self._values, strict=True)
        }
        columns[REPEATS] = arrow_numbers(self._held[cells])
        return ColumnBatch(columns, lambda key, row: self._file, self._file)

    def __bool__(self) -> bool:
        return bool((self._held > 0).any())


class RowFolder:
    """Stands before a consumer that takes the column REPEATS. Any thread may add to it."""

    def __init__(self, consume: Callable[[ColumnBatch], None]) -> None:
        self._consume, self._lock = consume, threading.Lock()
        self._repeats: dict[tuple[int, ...], _Repeats] = {}

    def add(self, batch: ColumnBatch) -> None:
        arrays, rows = list(batch.columns.values()), len(batch)
        if not (LEAST_ROWS <= rows < 2**32 and all(map(_is_coded, arrays))):
            return self._consume(batch)
        from fourfold.kernels import folding as kernels

        dictionaries = [array.dictionary for array in arrays]
        if (cells := prod(map(len, dictionaries))) > min(kernels.MOST_CELLS, rows // _ROWS_A_CELL):
            return self._consume(batch)
        columns = np.array(list(map(_place_of_codes, arrays)))
        tables = np.empty((kernels.COPIES, cells), np.uint32)
        if not kernels.fold_rows(columns, rows, tables):
            return self._consume(batch)
        # By type, since Python takes 1 and True for one value.
        types, table = tuple(dictionary.type.id for dictionary in dictionaries), tables[0]
        with self._lock:
            if types not in self._repeats:
                self._repeats[types] = _Repeats(batch)
            new = self._repeats[types].hold(dictionaries, columns, table, marks=False)
        if new:
            found = np.zeros((2, new), np.int64)
            kernels.first_rows(columns, rows, table.copy(), found)
            self._consume(_rows_of(batch, *found))
            with self._lock:
                self._repeats[types].hold(dictionaries, columns, table, marks=True)
        return None

    def finish(self) -> None:
        """Hand on the repeats, once every batch has been added."""
        for repeats in filter(None, self._repeats.values()):
            self._consume(repeats.batch())


def _is_coded(array: Array) -> bool:
    """The order of an ordered dictionary matters beyond its rows, so that is never folded."""
    kind = array.type
    if not pa.types.is_dictionary(kind) or kind.ordered or array.null_count:
        return False
    return kind.value_type.id in _PLAIN_TYPES and kind.bit_width <= 32


def _place_of_codes(array: Array) -> tuple[int, int, int]:
    width = array.type.bit_width // 8
    return array.buffers()[1].address + array.offset * width, width, len(array.dictionary)


def _rows_of(batch: ColumnBatch, rows: np.ndarray, repeats: np.ndarray) -> ColumnBatch:
    """By NumPy, which spares the process the import of Arrow's kernels."""
    columns = {
        key: arrow_codes(items_in(array, f"u{array.type.bit_width // 8}")[rows], array.dictionary)
        for key, array in batch.columns.items()
    }
    columns[REPEATS] = arrow_numbers(repeats)
    return ColumnBatch(columns, lambda key, row: batch.locate(key, int(rows[row])), batch.file)
