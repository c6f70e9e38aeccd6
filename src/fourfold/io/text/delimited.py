"""CSV, TSV and their kin."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from fourfold.errors import option, shown, warn
from fourfold.io.content import not_text
from fourfold.io.table import BLANK_LINE, ColumnType, Pick, ReadOptions, note
from fourfold.io.text.decoder import Block, Decoder, KernelRows, ParsedRecord, stray_quote
from fourfold.io.text.dialect import Dialect, cell_text
from fourfold.io.text.quote_marks import QuoteJudge
from fourfold.io.text.records import line_start, next_line, whole_lines_end
from fourfold.io.types import bytes_of, texts_of


class DelimitedDecoder(Decoder):
    def __init__(
        self, name: str, dialect: Dialect, options: ReadOptions, encoding: str = "utf-8"
    ) -> None:
        """`encoding` is what the text was before it was recoded, for messages."""
        self._name, self._dialect, self._encoding = name, dialect, encoding
        self._grammar, self._width = dialect.grammar, len(dialect.names)
        self._keep_empty_rows = options.keep_empty_rows
        self._keep_blank_lines = options.keep_blank_lines
        self._note_once = cache(note)
        self._judge = (
            QuoteJudge(dialect) if options.quotes is None and self._grammar.quotes else None
        )
        self._first_doubts: dict[str, object] = {}
        self._seems_simple = True
        """Whether every line so far had its quotes in order, and closed them."""
        self.is_ascii_only = False
        """Set where the text is known not to be UTF-8, so that no other cell can be trusted."""

    def lines_are_records_from(self, data: bytes) -> int:
        if not self._grammar.quotes or not self._suits_kernels(len(data)):
            return len(data) * self._grammar.has_quotes(data, 0, len(data))
        from fourfold.io.text.fast_lane import plain_cells
        from fourfold.kernels.text.cells import count_bytes

        # Unlike `bytes.find`, this frees the GIL.
        if not count_bytes(np.frombuffer(data, np.uint8), ord('"'), ord('"')):
            return 0
        start, stop = next_line(data, 0, len(data)), whole_lines_end(data, 0, len(data))
        if start < stop and self._seems_simple:
            cells = plain_cells(Block(data, start, stop), self._grammar, 1)
            if cells and not cells.has_quoted_lines:
                return start
            self._seems_simple = False
        return len(data)

    def whole_records_end(self, data: bytes, start: int, stop: int) -> int:
        """As the grammar gives it, but sooner where the quotes open and close cells by turns."""
        end, is_long = whole_lines_end(data, start, stop), self._suits_kernels(stop - start)
        if is_long and self._grammar.has_quotes(data, start, end):
            from fourfold.io.text.fast_lane import plain_cells

            # A cell that is still open has its last line in the next block.
            closed, quotes = end, np.count_nonzero(np.frombuffer(data, np.uint8)[start:end] == 34)
            while quotes % 2:
                closed, last = line_start(data, start, data.rfind(b'"', start, closed)), closed
                quotes -= data.count(b'"', closed, last)
            if closed > start and plain_cells(Block(data, start, closed), self._grammar, 1):
                start = closed
        return self._grammar.whole_records_end(data, start, stop)

    def _suits_kernels(self, more_bytes: int = 0) -> bool:
        # The kernels do not say whether an empty line lies inside a quoted cell.
        is_unclear = self._keep_blank_lines and self._grammar.quotes
        return not is_unclear and super()._suits_kernels(more_bytes)

    def _with_kernels(self, block: Block, picks: Sequence[Pick]) -> KernelRows:
        from fourfold.io.text.fast_lane import rows_holding, split_rows

        may_be_prose = self._judge is None or self._judge.may_be_prose
        found = split_rows(block, self._grammar, self._width, picks, may_be_prose)
        if self.is_ascii_only and any(
            bytes_of(texts_of(array)).max(initial=0) > 127 for array in found.arrays
        ):
            raise pa.ArrowInvalid
        # The kernels take an empty row or a repeated header for data, so Python judges their like.
        words = [] if self._keep_empty_rows or self._width == 1 else [""]
        if self._dialect.header:
            words += [self._dialect.names[pick.position] for pick in picks]
        suspects = found.starts[rows_holding(found.arrays, words)]
        if self._keep_blank_lines:
            text = block.terminated()
            follows_end = (text[:-1] == 10) | ((text[:-1] == 13) & (text[1:] != 10))
            suspects = np.append(suspects, (np.append(True, follows_end) & (text <= 32)).nonzero())
        if not len(suspects):
            return found
        return found._replace(odd_lines=np.sort(np.append(found.odd_lines, suspects)))

    def _records(self, block: Block, offset: int, picks: Sequence[Pick]) -> list[ParsedRecord]:
        _, cells, stop = record = self._grammar.record(block.data, offset, block.stop)
        if self._judge is None or not self._grammar.has_quotes(block.data, offset, stop):
            return [self._row(block, picks, *record)]
        lines, doubt = self._judge.verdict(block.data, offset, stop, cells, picks)
        if doubt and self._first_doubts.setdefault(doubt, mine := object()) is mine:
            warn(f"{self._name}, {block.line(offset)}: {doubt}")
        return [self._row(block, picks, *line) for line in lines or [record]]

    def _row(
        self, block: Block, picks: Sequence[Pick], start: int, cells: list[bytes], stop: int
    ) -> ParsedRecord:
        if not cells:
            return ParsedRecord(start, stop, fault=stray_quote())
        header = self._dialect.header
        if self._keep_blank_lines and not b"".join(cells).strip(b" \t\x1a"):
            marks = [BLANK_LINE if pick.kind is ColumnType.LABEL else None for pick in picks]
            return ParsedRecord(start, stop, marks)
        # With one column, a blank line may be a missing value that keeps rows paired.
        if self._width > 1 and not b"".join(cells).strip(b" \t\x1a"):
            if len(cells) != self._width:
                return ParsedRecord(start, stop)
            if not self._keep_empty_rows:
                self._note_once(
                    f"{self._name}: rows with every cell empty are taken as blank lines."
                )
                return ParsedRecord(start, stop)
        elif header and cell_text(cells[0]) == header[0] and tuple(map(cell_text, cells)) == header:
            return ParsedRecord(start, stop, skipped_as="repeated_header")
        if len(cells) != self._width and (fault := self._shape_problem(cells, picks, block, start)):
            return ParsedRecord(start, stop, fault=fault)
        picked = [cells[pick.position] for pick in picks]
        try:
            for cell in picked:
                cell.decode("ascii" if self.is_ascii_only else "utf-8")
        except UnicodeDecodeError as error:
            # The bytes of a recoded cell are not those of its file.
            subject = shown(error.object) if self._encoding == "utf-8" else "this"
            return ParsedRecord(start, stop, fault=f"{subject} {not_text(self._encoding)}")
        return ParsedRecord(start, stop, picked)

    def _shape_problem(
        self, cells: list[bytes], picks: Sequence[Pick], block: Block, offset: int
    ) -> str | None:
        """A row may lack columns that have no name and are not wanted."""
        cause = "A cell may hold the delimiter without quotes, or the header may lack a name."
        if len(cells) < self._width:
            has_name = any(self._dialect.names[len(cells) :])
            if not has_name and all(pick.position < len(cells) for pick in picks):
                return None
            cause = "The file may be cut short or damaged, or the line is no row of the table."
        line = block.data[offset : next_line(block.data, offset, block.stop)].rstrip(b"\r\n")
        if len(cells) < self._width and self._grammar.has_quotes(line, 0, len(line)):
            cause += f" If its quotes are plain text, use {option('quotes', False)}."
        return (
            f"the row has {len(cells):,} cell{'s' * (len(cells) != 1)} where the table has "
            f"{self._width:,}: {shown(line.decode(errors='replace'))}. {cause}"
        )
