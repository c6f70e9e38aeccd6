"""Bytes as they come, cut into whole records for the decoder of whichever format they are in."""

import codecs
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath

from fourfold.errors import FourfoldError, shown
from fourfold.io.columns import disagreements, find_positions
from fourfold.io.content import as_utf8, text_encoding
from fourfold.io.derived.items import item_path, items_at
from fourfold.io.table import ColumnType, Pick, note
from fourfold.io.text.decoder import Block, Decoder, long_record_fault, too_long
from fourfold.io.text.delimited import DelimitedDecoder
from fourfold.io.text.dialect import Dialect, sniff
from fourfold.io.text.json_lines import JsonLinesDecoder
from fourfold.io.text.json_values import JsonColumns
from fourfold.io.text.records import count_lines, next_line, whole_lines_end
from fourfold.live.sources.arrow_stream import ArrowStream
from fourfold.live.sources.base import FieldSelection, Position, Records
from fourfold.live.sources.derived import sparing_rows

_ARROW = (b"\xff\xff\xff\xff", b"ARROW1")
_UNFOLLOWABLE = (b"PAR1", b"PK\x03\x04", b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"BZh9", b"\x93NUMPY")
# A stream may begin in the middle of a line, so its second line is asked too.
_OPENS_JSON = re.compile(rb'\s*(?:[^\r\n]*+\s*)?\{\s*["}]')
_STAND_IN = b"-"
_MOST_QUOTED_LINES = 100
_LINES_TO_SETTLE_DOUBT = 10


class _TextFormat:
    """A decoder, and where the wanted fields are among its columns."""

    def __init__(
        self, name: str, wanted: FieldSelection, dialect: Dialect | None, encoding: str
    ) -> None:
        """With no dialect it is JSON. Any event may bring a field, so all that are wanted count."""
        self._name, self._decimal = name, dialect.decimal if dialect else None
        wanted = wanted.among(dialect.names.__contains__) if dialect else wanted
        items = {x: item for x in wanted.names if (item := item_path(x))}
        # JSON has no header to show that a field is really called `a[0]`, so both are read.
        self._literal = {} if dialect else {f"{x} itself": x for x in items}
        items |= {key: (x, "") for key, x in self._literal.items()}
        roles = wanted.roles | {key: wanted.roles[x] for key, x in self._literal.items()}
        wanted = replace(wanted, roles=roles)
        columns = dialect.names if dialect else wanted.names
        listed = frozenset([ColumnType.LABEL] if wanted.options.label_lists else [])
        self.decoder: Decoder = JsonLinesDecoder(
            JsonColumns([*columns], listed, items=items), encoding
        )
        if dialect:
            grammar = replace(dialect.grammar, most_quoted_lines=_MOST_QUOTED_LINES)
            dialect = replace(dialect, grammar=grammar)
            self.decoder = DelimitedDecoder(name, dialect, wanted.options, encoding)
        # JSON finds the items of lists by itself.
        self._items = {x: item for x, item in items.items() if x not in columns}
        self._positions = {
            field: find_positions(columns, (self._items.get(field) or [field])[0], name, role)
            for field, role in wanted.roles.items()
        }
        self._picks = [
            Pick(position, ColumnType.VALUE if field in self._items else wanted.kind_of(field))
            for field, positions in self._positions.items()
            for position in positions
        ]

    def records(self, block: Block) -> Records:
        chunk = self.decoder.decode(block, self._picks)
        arrays, columns, faults = iter(chunk.arrays), {}, dict(chunk.faults)
        for field, positions in self._positions.items():
            copies = {position: next(arrays) for position in positions}
            columns[field] = copies[positions[0]]
            problems = {fault.row: fault.problem for fault in disagreements(copies)}
            if item := self._items.get(field):
                columns[field] = sparing_rows(
                    partial(items_at, path=item[1]), columns[field], problems
                )
            faults |= {row: f"column {shown(field)} {text}" for row, text in problems.items()}
        for key, field in self._literal.items():
            if (own := columns.pop(key)).null_count < len(own):
                columns[field] = own
        size, place = len(chunk.arrays[0]), lambda row: f"{self._name}, {chunk.place(row)}"
        return Records(size, columns, place, faults, chunk.skipped, self._decimal)


class StreamDecoder:
    """`offset` is that of `buffer`, which holds what has come and is not yet a whole event."""

    def __init__(self, name: str, wanted: FieldSelection) -> None:
        self._name, self._wanted = name, wanted
        self.buffer, self.offset = b"", 0
        self._line, self._skipping, self._encoding = 1, False, "utf-8"
        self._format: ArrowStream | _TextFormat | None = None

    def position(self) -> Position:
        return {"offset": self.offset, "line": self._line, "skipping": self._skipping}

    def resume(self, position: Position, read_at: Callable[[int], bytes]) -> None:
        """Read again what later events depend on: a header, or Arrow's schema and dictionaries."""
        read, end = 0, position["offset"]
        while read < end and not isinstance(self._format, _TextFormat):
            block = read_at(read)[: end - read]
            read += len(block) or end
            self.buffer += block
            if self._format is None:
                self._recognise(must_judge=read >= end)
            if isinstance(self._format, ArrowStream):
                self.decode(b"", final=False)
        self.buffer, self.offset = b"", end
        self._line, self._skipping = position["line"], position["skipping"]

    def decode(self, block: bytes, final: bool) -> Records | None:
        """The events that are whole. After a `final` block, a line needs no end."""
        self.buffer += block
        if self._format is None:
            self._recognise(final or len(self.buffer) > self._wanted.options.limits.line_bytes)
        if self._format is None:
            return None
        if isinstance(self._format, ArrowStream):
            records, used = self._format.decode(self.buffer, final)
            self.buffer, self.offset = self.buffer[used:], self.offset + used
            return records
        lines, data, faults = partial(int, self._line - 1), b"", {}
        while piece := self._next_piece(self._format.decoder, final):
            if isinstance(piece, str):
                faults[len(data)], piece = piece, _STAND_IN + b"\n"
            data += piece
        if not data:
            return None
        return self._format.records(Block(data, 0, len(data), lines, faults=faults))

    def _next_piece(self, decoder: Decoder, final: bool) -> bytes | str:
        """Whole records as UTF-8, or why the next one is dropped."""
        if self._skipping:
            self._skip_line()
        buffer, limit = self.buffer, self._wanted.options.limits.line_bytes
        if self._skipping:
            return b""
        if problem := long_record_fault(decoder, Block(buffer, 0, len(buffer)), limit):
            self._skipping = True
            return problem
        end = min(len(buffer), limit + 1)
        if not final or len(buffer) > limit:
            end = decoder.whole_records_end(buffer, 0, end)
        self._pass(end)
        return as_utf8(buffer[:end], self._encoding)

    def _skip_line(self) -> None:
        """Drop what has come of a line that is too long. A last CR stays, since LF may follow."""
        size = len(self.buffer)
        self._skipping = not whole_lines_end(self.buffer, 0, size)
        if self._skipping:
            self._pass(size - self.buffer.endswith(b"\r"))
        else:
            self._pass(next_line(self.buffer, 0, size))

    def _pass(self, size: int) -> None:
        self._line += count_lines(self.buffer, 0, size)
        self.buffer, self.offset = self.buffer[size:], self.offset + size

    def _recognise(self, must_judge: bool) -> None:
        """Set the format and pass any header, unless more bytes are needed and may come."""
        buffer, options = self.buffer, self._wanted.options
        if buffer.startswith(_ARROW):
            self._format = ArrowStream(self._name, self._wanted)
            return
        self._encoding = text_encoding(buffer[:4096], options.encoding)
        if buffer.startswith(_UNFOLLOWABLE) or self._encoding.startswith(("utf-16", "utf-32")):
            raise FourfoldError(
                f"{self._name} is in a format that cannot be followed. Use uncompressed JSON Lines "
                "or CSV in UTF-8, as from zcat FILE | fourfold watch -, or an Arrow IPC stream. Or "
                "name a Parquet file to replay."
            )
        end = whole_lines_end(buffer, 0, len(buffer))
        if must_judge and count_lines(buffer, 0, end) < _LINES_TO_SETTLE_DOUBT:
            end = len(buffer)
        head = as_utf8(buffer[:end], self._encoding)
        text, suffix = head.removeprefix(codecs.BOM_UTF8), PurePath(self._name).suffix.lower()
        if _OPENS_JSON.match(text) or (text and suffix in (".jsonl", ".ndjson")):
            self._format = _TextFormat(self._name, self._wanted, None, self._encoding)
            self._pass(len(head) - len(text))
            return
        dialect = sniff(head, options, suffix)
        if dialect.names and (must_judge or self._is_settled(dialect, head)):
            self._format = _TextFormat(self._name, self._wanted, dialect, self._encoding)
            for message in dialect.notes:
                note(f"{self._name}: {message}")
            # A recoded header has as many lines as the one that came, though not as many bytes.
            size = dialect.data_start if self._encoding == "utf-8" else 0
            for _ in range(count_lines(head, size, dialect.data_start)):
                size = next_line(buffer, size, end)
            self._pass(size)

    def _is_settled(self, dialect: Dialect, head: bytes) -> bool:
        """Whether a row has come, and bears out what the header alone says."""
        options, lines = self._wanted.options, count_lines(head, dialect.data_start, len(head))
        if not head[dialect.data_start :].strip():
            return False
        if dialect.is_nameless:
            return options.header is False or lines > 1
        alone = sniff(head[: dialect.data_start], options)
        is_borne_out = (alone.grammar, alone.names) == (dialect.grammar, dialect.names)
        return is_borne_out or lines >= _LINES_TO_SETTLE_DOUBT


def decode_messages(
    messages: Sequence[bytes], wanted: FieldSelection, place: Callable[[int], str]
) -> Records:
    """One event for each message, which may be JSON over several lines."""
    limit, data, faults = wanted.options.limits.line_bytes, bytearray(), {}
    for message in messages:
        if len(message) > limit or not message.strip():
            faults[len(data)] = too_long(limit) if len(message) > limit else "The message is empty."
            message = _STAND_IN
        data += message.replace(b"\n", b" ").replace(b"\r", b" ") + b"\n"
    block = Block(bytes(data), 0, len(data), faults=faults)
    return replace(_TextFormat("", wanted, None, "utf-8").records(block), place=place)
