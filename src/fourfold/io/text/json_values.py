"""What JSON means as a table: which fields are columns, and what text each value is."""

import dataclasses
import json
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from fourfold.errors import FourfoldError, option, shown
from fourfold.io.columns import ColumnIndex
from fourfold.io.content import not_text
from fourfold.io.derived.items import item_in, item_path
from fourfold.io.table import ColumnType, Pick, ReadOptions
from fourfold.io.types import Cell

WHOLE_RECORD = "values"
"""The one column of a table whose records are bare values."""


class _Number(str):
    """A number as it is written, since a long id would lose digits as a float."""

    __repr__ = str.__str__


_STORED_TYPES = {_Number: pa.int64(), bool: pa.bool_()}
PARSER = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=str)


class JsonField(NamedTuple):
    name: str | None
    """With dots where it is nested. None is the record itself."""
    is_number: bool
    takes_lists: bool
    needs_object: bool
    path: str = ""
    """The steps from its value to the item that is wanted, such as `[0].label`."""


@dataclasses.dataclass(frozen=True)
class JsonColumns:
    names: list[str]
    listed: frozenset[ColumnType]
    """The kinds of column whose cells may be lists. A list of numbers always may."""
    is_bare: bool = False
    needs_objects: bool = True
    """Where not, a record that is no object is a row of missing values."""
    items: dict[str, tuple[str, str]] = dataclasses.field(default_factory=dict)
    """For each name that stands for an item of a list: the list's name, and the path."""

    @classmethod
    def found_in(cls, records: Iterable[object], options: ReadOptions) -> "JsonColumns":
        found: dict[tuple[str, ...], bool] = {}

        def visit(value: object, path: tuple[str, ...]) -> None:
            if not isinstance(value, dict):
                found[path] = found.get(path, False) or (value is not None and path != ())
            elif len(path) < 32:
                for key, inner in value.items():
                    visit(inner, (*path, key))

        flat_shapes = set()
        for record in records:
            # Most records are flat and alike, and show nothing new.
            shape = (*record, *map(type, record.values())) if isinstance(record, dict) else (dict,)
            if dict in shape or shape not in flat_shapes:
                flat_shapes.add(shape)
                visit(record, ())
        # An object that is null in one record is no column of its own.
        outer = {path[:length] for path in found for length in range(len(path))}
        paths = [path for path, has_value in found.items() if has_value or path not in outer]
        names = [".".join(path) if path else WHOLE_RECORD for path in paths]
        listed = {ColumnType.VALUE, ColumnType.LABEL} if options.label_lists else {ColumnType.VALUE}
        is_bare = list(found) == [()]
        needs_objects = not (is_bare or options.keep_empty_rows)
        return cls([*dict.fromkeys(names)], frozenset(listed), is_bare, needs_objects)

    def item_position(self, name: str) -> int | None:
        """Make a column of an item of a list, such as `output[0].label`."""
        if self.is_bare or not (item := item_path(name)):
            return None
        if name not in self.names:
            self.names.append(name)
            self.items[name] = self.names[ColumnIndex(self.names).named(item[0])[0]], item[1]
        return self.names.index(name)

    def field(self, pick: Pick) -> JsonField:
        name = self.names[pick.position]
        name, path = self.items.get(name, (name, ""))
        is_number, takes_lists = pick.kind is ColumnType.NUMBER, pick.kind in self.listed
        own = None if self.is_bare else name
        return JsonField(own, is_number, takes_lists, self.needs_objects, path)

    def stored_type(self, pick: Pick, sample: Iterable[object]) -> pa.DataType | None:
        """For a column that is wanted as stored, the type that its first value suggests."""
        if pick.kind is not ColumnType.VALUE:
            return None
        name = self.names[pick.position]
        name, path = self.items.get(name, (name, ""))
        for record in sample:
            value = item_in(_value_named(record, name), path)
            value = value[0] if isinstance(value, list) and value else value
            if value not in (None, []):
                return _STORED_TYPES.get(type(value))
        return None


def json_problem(error: Exception, encoding: str) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"this {not_text(encoding)}"
    cause = getattr(error, "msg", "it is too deep or too long").removesuffix(" at")
    return f"this is not valid JSON ({cause}). The file may be cut short or damaged."


def cell_of(record: object, field: JsonField, encoding: str) -> Cell:
    """The text that a CSV file would hold, as types may differ by row. Errors lack its place."""
    if field.needs_object and not (record is None or isinstance(record, dict)):
        raise FourfoldError(f"{shown(record)} is not a JSON object.")
    value = record if field.name is None else _value_named(record, field.name)
    return cell_of_value(item_in(value, field.path) if field.path else value, field, encoding)


def cell_of_value(value: object, field: JsonField, encoding: str) -> Cell:
    if not isinstance(value, list):
        return _text(value, field, encoding)
    if field.is_number and value and all(isinstance(row, list) for row in value):
        return b"[%s]" % b",".join(_numbers_text(row, field, encoding) for row in value)
    if field.is_number:
        return _numbers_text(value, field, encoding)
    items = [_text(item, field, encoding) for item in value]
    if not field.takes_lists:
        if len(items) == 1:
            return items[0]
        name = (field.name or WHOLE_RECORD) + field.path
        raise FourfoldError(
            f"{shown(name)} is {shown(value)}, where one value was expected. "
            f"For lists of labels, evaluate a file with {option('multilabel', True)} or "
            f"{option('flatten', True)}."
        )
    return items


def _numbers_text(values: list[object], field: JsonField, encoding: str) -> bytes:
    items = (_text(item, field, encoding) or b"null" for item in values)
    # A comma within an item would make two of it.
    return b"[%s]" % b",".join(item.replace(b",", b";") for item in items)


def _value_named(record: object, name: str) -> object:
    if not isinstance(record, dict):
        return None
    if "." not in name:
        return record.get(name)
    found = None
    for key, value in record.items():
        if key == name:
            found = value
        elif name.startswith(f"{key}."):
            inner = _value_named(value, name[len(key) + 1 :])
            found = found if inner is None else inner
    return found


def _text(value: object, field: JsonField, encoding: str) -> bytes | None:
    if value is None:
        return None
    if isinstance(value, bool):
        return json.dumps(int(value) if field.is_number else value).encode()
    if not isinstance(value, str):
        problem = "which is neither a value nor a list of values"
        raise FourfoldError(f"a field is {shown(value)}, {problem}.")
    if isinstance(value, _Number) and not field.is_number:
        value = _plainly(value)
    try:
        return value.encode()
    except UnicodeEncodeError as error:
        if "\udc80" <= value[error.start] <= "\udcff":
            raise FourfoldError(f"this {not_text(encoding)}") from None
        raise FourfoldError(f"a field is {shown(value)}, which is not valid Unicode.") from None


def _plainly(number: str) -> str:
    """1.5, 1.50 and 15e-1 are one label."""
    if "e" in number or "E" in number:
        value = float(number)
        return f"{value:.1f}" if value.is_integer() and abs(value) < 2**63 else repr(value)
    whole, point, fraction = number.partition(".")
    return f"{whole}.{fraction.rstrip('0') or '0'}" if point else number
