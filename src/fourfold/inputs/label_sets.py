"""Each row's set of labels, however it is given: as a matrix of indicators, or as lists."""

from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from fourfold.errors import FourfoldError, RowError, option, shown
from fourfold.inputs.arrays import Array, as_array, named_columns
from fourfold.inputs.arrow import ArrowArray, ColumnSlice, items_in, numeric_dtype
from fourfold.inputs.coding import encode
from fourfold.inputs.columns import Column
from fourfold.inputs.label_cells import labels_in
from fourfold.inputs.labels import NotALabel, as_label
from fourfold.inputs.spelling import MISSING_WORDS, parse_flag
from fourfold.kernels.multilabel import read_flags

if TYPE_CHECKING:
    from scipy.sparse import sparray

ABSENT, INVALID = 2, 3
"""The flags of a missing value, and of one that is neither 0 nor 1."""


def distinct(part: ColumnSlice) -> tuple[Array, list[Any]]:
    """A code for each item of a flat NumPy or Arrow array, and the values that they stand for."""
    if not len(part):
        return np.zeros(0, np.int32), []
    coded = encode(part, len(part)).certain()
    codes, places = coded.from_zero(), np.zeros(1 << coded.bits, np.int32)
    places[codes] = 1
    used = places.nonzero()[0]
    places[used] = np.arange(len(used))
    return places.take(codes), coded.lookup(used)


def flag_of(value: object) -> int:
    try:
        label = as_label(value)
    except NotALabel:
        return INVALID
    if isinstance(label, str):
        label = None if label.strip() in MISSING_WORDS else parse_flag(label.strip())
    return ABSENT if label is None else int(label) if label in (0, 1) else INVALID


def flags_in(part: ColumnSlice) -> tuple[Array, bool]:
    """The flags of a flat array, and whether they are all 0 or 1."""
    plain = part
    if not isinstance(part, np.ndarray) and not part.null_count and numeric_dtype(part):
        plain = items_in(part, numeric_dtype(part))
    if type(plain) is np.ndarray and plain.dtype.isnative and plain.dtype.char in "?bBhHiIlLqQfd":
        values = plain if plain.flags.c_contiguous and plain.flags.aligned else plain.copy()
        flags = np.empty(len(plain), np.uint8)
        if read_flags(values if values.dtype.kind == "f" else _unsigned(values), flags):
            return flags, True
    codes, found = distinct(part)
    meanings = np.array([flag_of(value) for value in found], np.uint8)
    return meanings.take(codes), bool((meanings < ABSENT).all())


def _unsigned(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


class Indicators:
    """A 0 or a 1 for each row and label: one array, or a named column for each label."""

    def __init__(self, matrix: Array | dict[str, object], name: str) -> None:
        self.name = name
        self.names: list[str] | None = None
        self.columns: list[Column] = []
        if not isinstance(matrix, dict):
            self._matrix, (self.rows, self.width) = matrix, matrix.shape
            return
        self.names, self.width = list(matrix), len(matrix)
        self.columns = [Column(column, f"{name}[{key!r}]") for key, column in matrix.items()]
        self.rows = self.columns[0].shape[0]
        for column in self.columns:
            column.fit((self.rows,))

    def reorder(self, order: Sequence[int]) -> None:
        self.columns = [self.columns[place] for place in order]

    def flags(self, start: int, stop: int) -> tuple[Array, bool]:
        """A new array of these rows' flags, and whether they are all 0 or 1."""
        if not self.columns:
            flags, plain = flags_in(self._matrix[start:stop].reshape(-1))
            return flags.reshape(-1, self.width), plain
        read = [flags_in(column.slice(start, stop)) for column in self.columns]
        return np.stack([flags for flags, _ in read], axis=1), all(plain for _, plain in read)

    def fault(self, row: int, label: int, advice: str) -> RowError:
        if self.columns:
            value = distinct(self.columns[label].slice(row, row + 1))[1][0]
            return self.columns[label].fault(row, f"{_quoted(value)}. {advice}")
        value = self._matrix[row, label : label + 1].tolist()[0]
        return RowError(self.name, (row, label), f"{_quoted(value)}. {advice}")


def _quoted(value: object) -> str:
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    return "is missing" if flag_of(value) == ABSENT else f"is {shown(value)}"


@dataclass(frozen=True, eq=False)
class Lists:
    """Row r holds the values whose codes lie from `ends[r]` up to `ends[r + 1]`.

    A row that is missing as a whole holds one None.
    """

    name: str
    ends: Array
    codes: Array
    values: Sequence[Any]
    width: int | None = None
    """The columns of a sparse matrix, whose values are then positions."""
    sets: bool = False
    """True where the rows were sets, which cannot be indicators."""
    text: bool = False
    """True where values were cut from cells of text, and so have no type of their own."""

    @property
    def rows(self) -> int:
        return len(self.ends) - 1

    def missing_rows(self) -> Array:
        """The rows that hold one missing value and nothing else."""
        absent = np.array([flag_of(value) == ABSENT for value in self.values], bool)
        alone: Array = np.diff(self.ends) == 1
        alone[alone] = absent[self.codes[self.ends[:-1][alone]]]
        return alone

    def as_indicators(self) -> Indicators:
        missing, lengths = self.missing_rows(), np.diff(self.ends)
        width = int(lengths[missing.argmin()])
        if len(odd := np.flatnonzero((lengths != width) & ~missing)):
            raise RowError(
                self.name,
                int(odd[0]),
                f"has {lengths[odd[0]]} indicators, where others have {width}. If the rows are "
                f"lists of labels, set {option('lists', 'labels')}.",
            )
        codes = self.codes
        if missing.any():
            codes = np.repeat(codes, np.repeat(np.where(missing, width, 1), lengths))
        meanings = np.array([flag_of(value) for value in self.values], np.uint8)
        if (meanings >= ABSENT).any():
            meanings = np.fromiter(self.values, object, len(self.values))
        return Indicators(meanings.take(codes).reshape(self.rows, width), self.name)


def ends_of(lengths: Array | list[int]) -> Array:
    ends = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=ends[1:])
    return ends


def label_sets(value: Any, name: str, separator: str | None) -> Indicators | Lists:
    if hasattr(value, "tocsr"):
        return _from_sparse(value, name)
    if (columns := named_columns(value)) is not None:
        if not columns:
            raise FourfoldError(f"{name} has no columns. Pass one for each label.")
        if len(columns) > 1 or _is_numeric(as_array(next(iter(columns.values())), name)):
            return Indicators(columns, name)
    elif isinstance(value, list | tuple):
        return _from_rows(value, name, separator)
    elif hasattr(value, "__next__"):
        return _from_rows(list(value), name, separator)
    array = as_array(value, name)
    if not isinstance(array, np.ndarray):
        return _from_arrow(array, name, separator)
    if array.ndim == 2:
        return Indicators(array, name)
    if array.ndim != 1:
        raise FourfoldError(
            f"{name} has shape {array.shape}. An indicator matrix has two axes, rows and labels: "
            "move the labels last, and reshape to (-1, labels)."
        )
    return _from_rows(array.tolist(), name, separator)


def _is_numeric(array: ColumnSlice) -> bool:
    if isinstance(array, np.ndarray):
        return array.dtype.kind in "biuf" or (len(array) > 0 and isinstance(array[0], int | float))
    return numeric_dtype(array) is not None or str(array.type) == "bool"


def _from_sparse(matrix: "sparray", name: str) -> Lists:
    if matrix.ndim != 2:
        raise FourfoldError(f"{name} has shape {matrix.shape}. It needs rows and labels.")
    matrix = matrix.tocsr()
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    ends, width = matrix.indptr.astype(np.int64), matrix.shape[1]
    codes, data = matrix.indices[: ends[-1]], matrix.data[: ends[-1]]
    if len(codes) and not 0 <= codes.min() <= codes.max() < width:
        raise FourfoldError(f"{name} is a damaged sparse matrix: an index lies outside its shape.")
    if not (data == 1).all():
        if len(odd := np.flatnonzero((data != 1) & (data == data))):
            place = (int(np.searchsorted(ends, odd[0], "right")) - 1, int(codes[odd[0]]))
            raise RowError(name, place, f"is {data[odd[0]]}. An indicator is 0 or 1.")
        codes = np.where(data == 1, codes, width)
    return Lists(name, ends, codes, (), width)


def _from_rows(rows: Sequence[Any], name: str, separator: str | None) -> Lists:
    kinds = set(map(type, rows))
    if not kinds <= {list, tuple, set, frozenset}:
        cells: dict[str, list[object]] = {}
        rows = [_items(row, name, at, separator, cells) for at, row in enumerate(rows)]
    ends = ends_of(np.fromiter(map(len, rows), np.int64, len(rows)))
    codes, values = distinct(np.fromiter(chain.from_iterable(rows), object, ends[-1]))
    sets = any(issubclass(kind, Set) for kind in kinds)
    text = any(issubclass(kind, str | bytes) for kind in kinds)
    return Lists(name, ends, codes, values, sets=sets, text=text)


def _items(
    row: Any, name: str, at: int, separator: str | None, cells: dict[str, list[object]]
) -> list[object]:
    if getattr(row, "ndim", 0):
        items: list[object] = row.tolist()
        return items
    if isinstance(row, Iterable) and not isinstance(row, str | bytes | Mapping):
        with suppress(TypeError):  # An array with no axes only seems to be iterable.
            return list(row)
    try:
        if isinstance(row, str | bytes):
            cell = str(as_label(row))
            return cells.get(cell) or cells.setdefault(cell, labels_in(cell, separator))
    except NotALabel as fault:
        raise RowError(name, at, str(fault)) from None
    if flag_of(row) == ABSENT:
        return [None]
    raise RowError(
        name,
        at,
        f"is {shown(row)}, where a list of labels or a row of indicators was expected. "
        "For one label a row, use ConfusionCounter.",
    )


def _from_arrow(array: ArrowArray, name: str, separator: str | None) -> Lists:
    array = array.combine_chunks() if hasattr(array, "chunks") else array
    array = getattr(array, "storage", array)
    if not hasattr(array, "value_lengths"):
        return _from_cells(array, name, separator)
    lengths = array.value_lengths().fill_null(0).to_numpy()
    codes, values = distinct(array.flatten())
    if array.null_count:
        missing = array.is_null().to_numpy(zero_copy_only=False)
        codes = np.insert(codes, ends_of(lengths)[:-1][missing], len(values))
        values, lengths = [*values, None], lengths + missing
    return Lists(name, ends_of(lengths), codes, values)


def _from_cells(array: ArrowArray, name: str, separator: str | None) -> Lists:
    """Each distinct cell is read once."""
    places, cells = distinct(array)
    try:
        each = _from_rows(cells, name, separator)
    except RowError as error:
        raise RowError(name, int(np.argmax(places == error.row)), error.problem) from None
    lengths = np.diff(each.ends)[places]
    ends = ends_of(lengths)
    sources = np.arange(ends[-1]) + np.repeat(each.ends[places] - ends[:-1], lengths)
    return replace(each, ends=ends, codes=each.codes[sources])
