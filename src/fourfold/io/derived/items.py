"""Items of lists, as in `output[0].label`."""

import ast
import json
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from fourfold.errors import listed, multilabel_counter, option, shown
from fourfold.inputs.label_cells import list_in
from fourfold.inputs.labels import NotALabel
from fourfold.inputs.spelling import MISSING_WORDS
from fourfold.io.table import Array, CellFault
from fourfold.io.types import arrow_numbers, column_of, is_list, is_text, takeable, texts_of

_INDEX = r"\[(-?[0-9]{1,9})\]"
_STEP = re.compile(rf"{_INDEX}|\.((?:(?!{_INDEX})[^.])+)")


def item_path(name: str) -> tuple[str, str] | None:
    """The column, and the steps into its cells, if the name has a place in a list."""
    found = re.fullmatch(rf"(.+?)({_INDEX}(?:{_STEP.pattern})*)", name, re.S)
    return (found[1], found[2]) if found else None


def steps_of(path: str) -> list[int | str]:
    """Each index and each field."""
    return [field or int(index) for index, field, _ in _STEP.findall(path)]


def item_in(value: object, path: str) -> object:
    """Of parsed JSON. None where a list is too short, or a field is not there."""
    for index, field, _ in _STEP.findall(path):
        if field:
            value = value.get(field) if isinstance(value, dict) else None
        elif isinstance(value, list | tuple) and -len(value) <= int(index) < len(value):
            value = value[int(index)]
        else:
            return None
    return value


def items_at(column: Array, path: str) -> Array:
    """Null where a list is too short. Lists written as text give text. Raises CellFault."""
    for step in _STEP.finditer(path):
        kind, index, field = column.type, step[1], step[2]
        if pa.types.is_null(kind):
            break
        if is_text(texts_of(column).type):
            return _written_items(column, path[step.start() :])
        if index and is_list(kind):
            column = _item(column, int(index))
        elif field and pa.types.is_struct(kind) and kind.get_field_index(field) >= 0:
            column = column.flatten()[kind.get_field_index(field)]
        else:
            what = (
                f"has the fields {listed([x.name for x in kind])}"
                if pa.types.is_struct(kind)
                else f"is of the type {kind}"
            )
            raise CellFault(0, f"has no {step[0]}: what comes before it {what}.")
    return column


def sole_items(lists: Array) -> Array:
    """Lists of one label as those labels. Raises CellFault for any other list."""
    is_other = np.asarray(lists.value_lengths().fill_null(1)) != 1
    if is_other.any():
        raise CellFault(
            row := int(is_other.argmax()),
            f"is {shown(lists[row].as_py())}. A label is a whole number, a boolean or text. For "
            f"lists of tokens, set {option('flatten', True)}. For sets of labels, use "
            f"{multilabel_counter()}. For the first item, put [0] after the column's name.",
        )
    return _item(lists, 0)


def _item(lists: Array, index: int) -> Array:
    lengths = np.asarray(lists.value_lengths().fill_null(0), np.int64)
    places = np.cumsum(lengths) + (index if index < 0 else index - lengths)
    is_there = lengths >= -index if index < 0 else lengths > index
    items = lists.flatten()
    try:
        return takeable(items).take(arrow_numbers(places * is_there, is_there))
    except pa.ArrowNotImplementedError:  # A view lies deeper within.
        return pa.array(items.to_pylist()).take(arrow_numbers(places * is_there, is_there))


def _written_items(column: Array, path: str) -> Array:
    coded = column if pa.types.is_dictionary(column.type) else takeable(column).dictionary_encode()
    cells: list[bytes | None] = []
    for code, text in enumerate(coded.dictionary.cast(pa.large_string()).to_pylist()):
        try:
            item = item_in(_parsed(text.strip()), path) if text else None
        except NotALabel:
            for row in np.flatnonzero(np.asarray(coded.indices.fill_null(-1)) == code)[:1]:
                raise CellFault(int(row), f"is {shown(text)}, which is no list.") from None
            item = None
        if item is not None and not isinstance(item, str):
            item = json.dumps(item, default=str, ensure_ascii=False)
        cells.append(None if item is None else item.encode(errors="backslashreplace"))
    return column_of(cells).take(coded.indices)


def _parsed(text: str) -> object:
    """As JSON, Python, NumPy or a database writes it."""
    if text in MISSING_WORDS:
        return None
    for parse in (json.loads, ast.literal_eval) if "{" in text else (json.loads,):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(value := parse(text), list | tuple | dict):
                return value
    if (items := list_in(text)) is None:
        raise NotALabel
    return items
