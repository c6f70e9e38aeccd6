"""JSON that is not one record a line: an array of any length, or objects that span lines."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice

from fourfold.errors import FourfoldError
from fourfold.io.content import Content
from fourfold.io.table import Chunk, Pick, ReadOptions, TablePart, TableReader
from fourfold.io.text.decoder import too_long
from fourfold.io.text.json_values import PARSER, JsonColumns, JsonField, cell_of, json_problem
from fourfold.io.types import Cell, column_of

_SPACE = re.compile(r"[ \t\r\n]*+")
_READ_BYTES = 1 << 18
_SAMPLE_RECORDS = 1000
# In bytes of text, or items of lists.
_BATCH_SIZE = 1 << 18


class _Values:
    """Reads one value after another, and holds little more text than the longest."""

    def __init__(self, content: Content, limit: int) -> None:
        self._content, self._limit = content, limit
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")()
        self._text, self._at, self._lines, self._is_whole = "", 0, 0, False

    def records(self) -> Iterator[object]:
        if self._next_mark() == "[":
            yield from self._items()
        elif self._next_mark():
            first = self._value()
            yield from [first] if self._next_mark() else _unwrapped(first)
        while mark := self._next_mark():
            yield from self._items() if mark == "[" else [self._value()]

    def _items(self) -> Iterator[object]:
        self._at += 1
        while self._next_mark() != "]":
            yield self._value()
            mark = self._next_mark()
            if mark not in (",", "]"):
                error = json.JSONDecodeError("Expecting ',' or ']'", self._text, self._at)
                raise self._fault(self._at, error)
            self._at += mark == ","
        self._at += 1

    def _next_mark(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or self._is_whole:
                return self._text[self._at : self._at + 1]
            self._read_on()

    def _value(self) -> object:
        while True:
            try:
                value, end = PARSER.raw_decode(self._text, self._at)
                # A number near the end of the text may go on, as 1 does in 1e+5.
                if self._is_whole or end + 2 < len(self._text):
                    break
            except (ValueError, RecursionError) as error:
                at = getattr(error, "pos", self._at)
                may_go_on = at + 16 > len(self._text) or "Unterminated" in str(error)
                if self._is_whole or not may_go_on:
                    raise self._fault(at, error) from None
            self._check_length(len(self._text) - 2)
            self._read_on()
        self._check_length(end)
        self._at = end
        return value

    def _check_length(self, end: int) -> None:
        if end - self._at > self._limit:
            advice = "Or write an array of records, or JSON Lines."
            raise self._fault(self._at, f"{too_long(self._limit, 'record')} {advice}")

    def _read_on(self) -> None:
        self._lines += self._text.count("\n", 0, self._at)
        self._text, self._at = self._text[self._at :], 0
        data = self._content.head(max(_READ_BYTES, len(self._text)), self._lines)
        try:
            self._text += self._decoder.decode(self._content.stream.read(len(data)), not data)
        except UnicodeDecodeError as error:
            self._lines += error.object.count(b"\n", 0, error.start)
            raise self._fault(len(self._text), error) from None
        self._is_whole = not data

    def _fault(self, at: int, cause: str | Exception) -> FourfoldError:
        problem = cause if isinstance(cause, str) else json_problem(cause, self._content.encoding)
        line = self._lines + self._text.count("\n", 0, at) + 1
        return FourfoldError(f"{self._content.name}, line {line:,}: {problem}")


def _unwrapped(document: object) -> list[object]:
    """The records of a lone object, which may hold a list of them, or hold columns."""
    if not isinstance(document, dict) or not document:
        return [document]
    values = list(document.values())
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    of_records = [value for value in lists.values() if value and isinstance(value[0], dict)]
    if len(of_records) == 1:
        return of_records[0]
    if lists.keys() >= {"columns", "data"}:
        names = [str(name) for name in document["columns"]]
        rows = [row if isinstance(row, list) else [] for row in document["data"]]
        return [dict(zip(names, row, strict=False)) for row in rows]
    if len(lists) == len(values) and len({len(value) for value in values}) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        return [{name: document[name][row] for name in document} for row in values[0]]
    return [document]


class JsonDocumentTable(TableReader):
    textual = True

    def __init__(self, content: Content, options: ReadOptions) -> None:
        self.name, self._content, self.decimal = content.name, content, options.decimal
        records = _Values(content, options.limits.line_bytes).records()
        sample: list[object] = []
        for record in islice(records, _SAMPLE_RECORDS):
            sample.append(record)
            if content.stream.position > 4 * _READ_BYTES:
                break
        self._records = chain(sample, records)
        self._columns = JsonColumns.found_in(sample, options)
        self.columns = self._columns.names

    def item_column(self, name: str) -> int | None:
        return self._columns.item_position(name)

    def parts(self, picks: Sequence[Pick]) -> Iterator[TablePart]:
        fields = [self._columns.field(pick) for pick in picks]
        first = stored = 0
        while rows := list(self._next_rows(fields, first)):
            arrays = [column_of(cells) for cells in zip(*rows, strict=True)]
            share = self._content.stored_bytes_read - stored
            yield partial(iter, [Chunk(arrays, partial(_place, first), share)])
            first, stored = first + len(rows), stored + share

    def _next_rows(self, fields: Sequence[JsonField], first: int) -> Iterator[list[Cell]]:
        held, encoding = 0, self._content.encoding
        for row, record in enumerate(self._records):
            try:
                cells = [cell_of(record, field, encoding) for field in fields]
            except FourfoldError as fault:
                raise FourfoldError(f"{self.name}, {_place(first, row)}: {fault}") from None
            yield cells
            held += sum(len(cell or b"") + 1 for cell in cells)
            if held >= _BATCH_SIZE:
                return


def _place(first: int, row: int) -> str:
    return f"record {first + row + 1:,}"
