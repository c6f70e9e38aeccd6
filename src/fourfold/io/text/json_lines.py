"""JSON Lines. A kernel reads the usual lines, and Python's parser each odd one."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa

from fourfold.errors import FourfoldError
from fourfold.io.content import Content
from fourfold.io.derived.items import steps_of
from fourfold.io.table import Array, Chunk, ColumnType, Pick, ReadOptions, TablePart, TableReader
from fourfold.io.text.blocks import Blocks, opening_lines
from fourfold.io.text.decoder import Block, Decoder, KernelRows, ParsedRecord
from fourfold.io.text.json_values import (
    PARSER,
    JsonColumns,
    JsonField,
    cell_of,
    cell_of_value,
    json_problem,
)
from fourfold.io.text.records import next_line
from fourfold.io.types import arrow_lists, arrow_text, is_list, pooled_empty

_SAMPLE_RECORDS = 20


class JsonLinesDecoder(Decoder):
    def __init__(self, columns: JsonColumns, encoding: str = "utf-8") -> None:
        """`encoding` is what the text was before it was recoded, for messages."""
        self._columns, self._encoding = columns, encoding

    def _records(self, block: Block, offset: int, picks: Sequence[Pick]) -> list[ParsedRecord]:
        stop = next_line(block.data, offset, block.stop)
        if not (line := block.data[offset:stop].strip()):
            return [ParsedRecord(offset, stop)]
        try:
            record = _parsed(line, self._encoding)
            cells = [cell_of(record, self._columns.field(pick), self._encoding) for pick in picks]
        except FourfoldError as fault:
            return [ParsedRecord(offset, stop, fault=str(fault))]
        return [ParsedRecord(offset, stop, cells)]

    def _with_kernels(self, block: Block, picks: Sequence[Pick]) -> KernelRows:
        from fourfold.io.text.coded_cells import coded_cells
        from fourfold.kernels.text import json_lines as kernels
        from fourfold.kernels.text.cells import count_bytes

        fields, text = [self._columns.field(pick) for pick in picks], block.terminated()
        codes = list(map(_code_of, fields))
        names = list(dict.fromkeys(codes))
        lines = count_bytes(text, ord("\n"), ord("\r"))
        room = pooled_empty((len(names) + 1) * lines * 2, np.int32).reshape(-1, lines, 2)
        spans, (starts, odd) = room[1:], room[0].reshape(2, lines)
        stack = np.empty((kernels.MOST_DEPTH, kernels.LEVEL_FIELDS), np.int64)
        shape = np.empty((kernels.MOST_STEPS, 3), np.int32)
        rows, odd_count = kernels.find_fields(
            text, np.array(names, np.int64), stack, shape, starts, odd, spans
        )
        places = list(map(names.index, codes))
        labels = [at for at, pick in enumerate(picks) if pick.kind is ColumnType.LABEL]
        firsts = [places[at] * lines * 2 for at in labels]
        coded = coded_cells(text, spans.reshape(-1).view(np.uint32), firsts, 2, rows)
        arrays: dict[int, Array] = {}
        for at, found in zip(labels, coded, strict=True):
            with suppress(FourfoldError):
                if found:
                    arrays[at] = found.column(partial(_label, fields[at], self._encoding))
        starts, odd = starts[:rows], odd[:odd_count]
        if len(arrays) < len(picks):
            is_odd, has_escapes = np.zeros(rows, np.bool_), count_bytes(text, *b"\\\\") > 0
            is_odd[odd] = True
            for at in {*range(len(picks))} - arrays.keys():
                own = spans[places[at], :rows]
                arrays[at] = _column(text, has_escapes, own, fields[at], is_odd)
            odd = np.flatnonzero(is_odd)
        return KernelRows([arrays[at] for at in range(len(picks))], starts, starts[odd])

    def decode(self, block: Block, picks: Sequence[Pick]) -> Chunk:
        # The kernel cannot count a list's items from its end.
        if self._columns.is_bare or any("[-" in self._columns.field(x).path for x in picks):
            return self.parse_in_python(block, picks)
        return super().decode(block, picks)


@lru_cache(1 << 13)
def _code_of(field: JsonField) -> int:
    from fourfold.kernels.text.json_lines import name_code

    return name_code(field.name or "", steps_of(field.path))


@lru_cache(1 << 13)
def _label(field: JsonField, encoding: str, spelling: bytes) -> bytes | None:
    """Raises FourfoldError for anything but one label or none."""
    cell = cell_of_value(_parsed(spelling or b"null", encoding), field, encoding)
    if isinstance(cell, list):
        raise FourfoldError("a list of labels has no code.")
    return cell


def _parsed(line: bytes, encoding: str) -> object:
    """Bytes that are not UTF-8 do harm only in a field that is read."""
    try:
        return PARSER.decode(line.decode(errors="surrogateescape").removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise FourfoldError(json_problem(error, encoding)) from None


def _sound_records(lines: list[bytes], encoding: str) -> list[object]:
    """In one call if every line allows it, which is several times as fast."""
    with suppress(FourfoldError):
        together = _parsed(b"[%s]" % b",".join(lines), encoding)
        if isinstance(together, list) and len(together) == len(lines):
            return together
    records: list[object] = []
    for line in lines:
        with suppress(FourfoldError):
            records.append(_parsed(line, encoding))
    return records


def _column(
    text: np.ndarray, has_escapes: bool, spans: np.ndarray, field: JsonField, is_odd: np.ndarray
) -> Array:
    """One field of every record. It marks in `is_odd` those whose value it leaves to Python."""
    from fourfold.kernels.text import json_lines as kernels

    if field.takes_lists:
        is_present = spans[:, 0] != kernels.ABSENT
        firsts = text[spans[:, 0]]
        if (is_present & (firsts == ord("["))).any():
            ends = np.empty(len(spans) + 1, np.int32)
            items = pooled_empty(len(text), np.int32)[: len(text) // 2 * 2].reshape(-1, 2)
            kernels.find_items(text, spans, ends, items)
            is_odd_item = np.zeros(ends[-1], np.bool_)
            item = field._replace(takes_lists=False)
            values = _column(text, has_escapes, items[: ends[-1]], item, is_odd_item)
            is_odd[np.searchsorted(ends, np.flatnonzero(is_odd_item), side="right") - 1] = True
            return arrow_lists(ends, values, is_present & (firsts != ord("n")))
    ends, is_valid = np.empty(len(spans) + 1, np.int32), np.empty(len(spans), np.bool_)
    scratch = pooled_empty(len(text), np.uint8)
    kernels.gather_values(
        text, spans, field.is_number, has_escapes, ends, scratch, is_valid, is_odd
    )
    cell_bytes = scratch[: ends[-1]].copy()
    column = arrow_text(ends, cell_bytes, is_valid)
    if cell_bytes.max(initial=0) > 127:
        column.validate(full=True)
    return column


def _typed(column: Array, kind: pa.DataType | None) -> Array:
    """In that type, if it changes no value's spelling, as it would that of 007."""
    if kind is not None:
        with suppress(pa.ArrowInvalid):
            typed = column.cast(pa.list_(kind) if is_list(column.type) else kind)
            return typed if typed.cast(column.type).equals(column) else column
    return column


class JsonLinesTable(TableReader):
    textual = True

    def __init__(self, content: Content, options: ReadOptions) -> None:
        self.name, self._content, self._limits = content.name, content, options.limits
        head = opening_lines(content, options.limits)
        self._start = len(head) - len(head.removeprefix(codecs.BOM_UTF8))
        records = _sound_records(head[self._start :].splitlines(), content.encoding)
        self._columns = columns = JsonColumns.found_in(records, options)
        self._sample = records[:_SAMPLE_RECORDS]
        self.columns, self._decoder = columns.names, JsonLinesDecoder(columns, content.encoding)
        # JSON's own numbers have points, whatever the mark of the other files is.
        self.decimal = options.decimal if re.search(rb'"[+-]?[0-9]*,[0-9]+"', head) else None

    def item_column(self, name: str) -> int | None:
        return self._columns.item_position(name)

    def parts(self, picks: Sequence[Pick]) -> Iterator[TablePart]:
        types = [self._columns.stored_type(pick, self._sample) for pick in picks]

        def read(block: Callable[[], Block]) -> Iterator[Chunk]:
            chunk = self._decoder.decode(block(), picks)
            yield chunk._replace(arrays=list(map(_typed, chunk.arrays, types)))

        for block in Blocks(self._content, self._decoder, self._limits).after(self._start):
            yield partial(read, block)
