"""Rows that each hold a list of any length, as sentences hold tokens, opened into their items."""

from collections.abc import Mapping
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fourfold.errors import FourfoldError, RowError
from fourfold.inputs.arrays import Array, as_array, is_sequence, named_columns
from fourfold.inputs.columns import GivenColumns, key_name


class Ragged(NamedTuple):
    items: Any
    """Of all rows, end to end, as a NumPy or Arrow array."""
    lengths: Array
    """-1 for a row that is missing."""


def ragged(array: Any) -> Ragged | None:
    """None unless the array is of lists."""
    if not isinstance(array, np.ndarray):
        if not str(array.type).startswith(("list", "large_list", "fixed_size_list")):
            return None
        array = array.combine_chunks() if hasattr(array, "chunks") else array
        return Ragged(array.flatten(), array.value_lengths().fill_null(-1).to_numpy())
    if array.ndim > 1:
        return Ragged(
            array.reshape(len(array) * array.shape[1], *array.shape[2:]),
            np.full(len(array), array.shape[1]),
        )
    rows = array.tolist() if array.dtype == object and array.ndim else []
    if not is_sequence(next((row for row in rows if row is not None), None)):
        return None
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
    # A value in place of a list is one item, so that it is refused for its length or its value.
    rows = [row if row is None or is_sequence(row) else [row] for row in rows]
    lengths = np.array([-1 if row is None else len(row) for row in rows])
    return Ragged(as_array(list(chain.from_iterable(filter(None, rows))), ""), lengths)


class ItemRows:
    """A row for each item of the truth's lists. A missing list is one missing item."""

    def __init__(self, lengths: Array) -> None:
        self._lengths = lengths

    @cached_property
    def owners(self) -> Array:
        """Each item's list."""
        return np.repeat(np.arange(len(self._lengths)), np.abs(self._lengths))

    def of(self, array: Any, own: Ragged | None, name: str) -> Any:
        """The items of a column's `own` lists. Without any, each value is repeated."""
        lengths = self._lengths
        if own is None:
            return _taken(array, self.owners, np.zeros(len(self.owners), bool))
        absent = (lengths < 0) | (own.lengths < 0)
        for row in np.flatnonzero((own.lengths != lengths) & ~absent)[:1].tolist():
            problem = f"has {own.lengths[row]:,} items, where the truth has {lengths[row]:,}."
            raise RowError(name, row, f"{problem} They must be as many.")
        if not absent.any():
            return own.items
        surplus = np.maximum(own.lengths, 0) - np.abs(lengths)
        shifts, owners = np.cumsum(surplus) - surplus, self.owners
        return _taken(own.items, np.arange(len(owners)) + shifts[owners], absent[owners])


def row_for_each_item(given: GivenColumns) -> tuple[GivenColumns, Array | None]:
    """A row for each item, and where each list starts. An argument of no lists is repeated."""
    truth = as_array(given.truth, "truth")
    lists = ragged(truth) if getattr(truth, "ndim", 1) == 1 else None
    if lists is None:
        return given._replace(truth=truth), None
    opener, sizes = ItemRows(lists.lengths), np.abs(lists.lengths)

    def items_of(value: object, name: str) -> object:
        columns = named_columns(value) if name in ("scores", "scores_b", "by") else None
        if isinstance(columns, Mapping):
            names = {x: key_name(x) if name == "by" else f"{name}[{x!r}]" for x in columns}
            return {key: items_of(column, names[key]) for key, column in columns.items()}
        array = as_array(value, name)
        if len(array) != len(sizes):
            raise FourfoldError(
                f"truth has {len(sizes):,} lists and {name} has {len(array):,} rows. "
                "They must have as many."
            )
        return opener.of(array, lists if name == "truth" else ragged(array), name)

    columns = {name: items_of(x, name) for name, x in given._asdict().items() if x is not None}
    return GivenColumns(**columns), np.cumsum(sizes) - sizes


def _taken(array: Any, places: Array, absent: Array) -> Any:
    if isinstance(array, np.ndarray):
        if not absent.any():
            return array[places]
        taken = np.ma.MaskedArray(np.zeros((len(places), *array.shape[1:]), array.dtype), True)
        taken[~absent] = array[places[~absent]]
        return taken
    import pyarrow as pa

    # Arrow cannot yet take from views.
    array = array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array
    return array.take(pa.array(places, mask=absent))
