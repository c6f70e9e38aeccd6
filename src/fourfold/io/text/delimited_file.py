"""A finished file of delimited text. Unlike a stream it has a last row, which may show damage."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from fourfold.errors import FourfoldError, shown, warn
from fourfold.io.content import Content, not_text
from fourfold.io.table import Chunk, ColumnType, Pick, ReadOptions, TablePart, TableReader, note
from fourfold.io.text.blocks import Blocks, opening_lines
from fourfold.io.text.decoder import Block, stray_quote
from fourfold.io.text.delimited import DelimitedDecoder
from fourfold.io.text.dialect import cell_text, sniff
from fourfold.io.text.header import check_last_row, is_word_for_totals
from fourfold.io.text.records import Grammar, line_start


class DelimitedTable(TableReader):
    textual = True

    def __init__(self, content: Content, options: ReadOptions) -> None:
        self.name, self._content, self._options = content.name, content, options
        head = opening_lines(content, options.limits, least=3)
        self._dialect = sniff(head, options, content.location.suffix)
        self.columns, self.decimal = self._dialect.names, self._dialect.decimal
        self.is_nameless = self._dialect.is_nameless
        if not self.columns and b'"' in head:
            raise FourfoldError(f"{self.name}, line 1: {stray_quote()}")
        self._decoder = DelimitedDecoder(self.name, self._dialect, options, content.encoding)
        if content.encoding == "utf-8" and head.decode(errors="replace").encode() != head:
            self._decoder.is_ascii_only = True
            self.advice = f"It {not_text(content.encoding)}"

    def parts(self, picks: Sequence[Pick]) -> Iterator[TablePart]:
        for message in self._dialect.notes:
            note(f"{self.name}: {message}")
        blocks = Blocks(self._content, self._decoder, self._options.limits)
        for block in blocks.after(self._dialect.data_start):
            yield partial(self._read, picks, block)

    def _read(self, picks: Sequence[Pick], read: Callable[[], Block]) -> Iterator[Chunk]:
        block = read()
        data, stop = block.data, block.stop
        if block.start == stop:
            return
        if block.is_last and data[max(stop - 3, 0) : stop].rstrip().endswith(b"\0"):
            place = block.line(data.rfind(b"\0", 0, stop))
            raise FourfoldError(
                f"{self.name}, {place}: the file ends in NUL bytes, so it is damaged."
            )
        chunk = self._decoder.decode(block, picks)
        if block.is_last and not chunk.faults:
            if len(self.columns) > 1:
                self._check_totals(block, picks)
            for pick, array in zip(picks, chunk.arrays, strict=True):
                is_last = pick.position == len(self.columns) - 1
                if is_last and len(array) and data[stop - 1] not in b'\r\n"':
                    self._check_last_cell(block, array[-10_000:].to_pylist(), pick.kind)
        yield chunk

    def _check_totals(self, block: Block, picks: Sequence[Pick]) -> None:
        data, grammar = block.data, self._dialect.grammar
        end = block.stop - 1 - data.endswith(b"\r\n", block.start, block.stop)
        start = line_start(data, block.start, end)
        # A line with an odd number of quotes is the end of a cell that began on an earlier line.
        if data.count(b'"', start, end + 1) % 2:
            return
        first = Grammar(grammar.delimiter, quotes=False).record(data, start, block.stop)[1][0]
        word, is_label = cell_text(first).strip('"'), Pick(0, ColumnType.LABEL) in picks
        if is_word_for_totals(word) and b"\n" + first not in b"\n" + data[block.start : start]:
            check_last_row(word, is_label, lambda: f"{self.name}, {block.line(start)}")

    def _check_last_cell(self, block: Block, cells: list[str], kind: ColumnType) -> None:
        """A file may well lack its last line end, but so does one that was cut in its last cell."""
        *others, last = cells
        if kind is ColumnType.NUMBER and last[-1:] == "." and all(x[-1:] != "." for x in others):
            raise FourfoldError(
                f"{self.name}, {block.line(block.stop)}: the file ends in the middle of the "
                f"number {shown(last)}, so it is cut short."
            )
        is_new = kind is ColumnType.LABEL and last and last not in others
        if is_new and any(other.strip().startswith(last) for other in others):
            warn(
                f"{self.name} ends with {shown(last)} and no line end. That is how another label "
                "begins, so the file may be cut short."
            )
