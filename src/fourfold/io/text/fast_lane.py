"""Delimited text as columns, by the kernels. A block is *plain* if it is all as RFC 4180 has it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fourfold.inputs.arrow import items_in
from fourfold.io.table import Array, ColumnType, Pick
from fourfold.io.text.coded_cells import coded_cells
from fourfold.io.text.decoder import Block, KernelRows
from fourfold.io.text.records import SPACES, Grammar
from fourfold.io.types import arrow_strings, arrow_text, pooled_empty, texts_of
from fourfold.kernels.text import delimited as kernels
from fourfold.kernels.text.delimited import SPARE

_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + '"\ufeff\x1a'


class _Cells(NamedTuple):
    text: np.ndarray
    starts: np.ndarray
    """Where each cell starts, and where one more would."""
    has_quotes: bool
    rows: int
    """-1 unless each line is a row of the table's width."""
    has_quoted_lines: bool = False

    def label(self, spelling: bytes) -> bytes:
        """A cell's own text, given all up to the next cell."""
        cell = spelling[:-2] if spelling.endswith(b"\r\n") else spelling[:-1]
        return cell[1:-1].replace(b'""', b'"') if self.has_quotes and cell[:1] == b'"' else cell


def plain_cells(block: Block, grammar: Grammar, width: int) -> _Cells | None:
    """None unless the quotes are as RFC 4180 has them."""
    text, delimiter = block.terminated(), ord(grammar.delimiter or b"\n")
    starts = pooled_empty(len(text) + SPARE, np.uint32)
    cells, rows, quotes, has_quoted_lines = kernels.find_cells(
        text, delimiter, grammar.quotes, width, starts
    )
    if cells and has_quoted_lines and (most := grammar.most_quoted_lines):
        owners = starts[:cells].searchsorted(np.flatnonzero((text == 10) | (text == 13)), "right")
        cells *= not (owners[most - 1 :] == owners[: 1 - most]).any()
    return _Cells(text, starts[: cells + 1], quotes, rows, has_quoted_lines) if cells else None


def split_rows(
    block: Block, grammar: Grammar, width: int, picks: Sequence[Pick], may_be_prose: bool
) -> KernelRows:
    """All at once if the block is plain and its rows are even, and otherwise line by line."""
    cells = None if grammar.delimiter == SPACES else plain_cells(block, grammar, width)
    delimiter = ord(grammar.delimiter or b"\n")
    if cells and cells.rows >= 0:
        rows, odd = cells.starts[:-1:width], cells.starts[:0]
        if cells.has_quoted_lines:
            is_odd = np.empty(len(rows), np.bool_)
            kernels.find_doubtful_rows(
                cells.text, cells.starts, width, delimiter, may_be_prose, is_odd
            )
            odd = rows[is_odd]
    else:
        text = block.terminated()
        copy = pooled_empty(len(text), np.uint8)
        starts, rows, odd = (pooled_empty(len(text) + 1, np.uint32) for _ in range(3))
        rules = delimiter, grammar.quotes, width
        count, odd_count = kernels.copy_rows(text, *rules, copy, starts, rows, odd)
        cells = _Cells(copy, starts[: count * width + 1], False, count)
        rows, odd = rows[:count], odd[:odd_count]
    labels = [pick.position for pick in picks if pick.kind is ColumnType.LABEL]
    coded = coded_cells(cells.text, cells.starts, labels, width, cells.rows)
    arrays = []
    for position, kind in picks:
        found = next(coded) if kind is ColumnType.LABEL else None
        arrays.append(found.column(cells.label) if found else _gathered(cells, width, position))
    return KernelRows(arrays, rows, odd)


def rows_holding(arrays: Sequence[Array], words: list[str]) -> np.ndarray:
    """The rows in which every cell, once trimmed, is one of the words."""
    rows, words = np.empty(0, np.int64), [word.strip(_PADDING) for word in words]
    for at, array in enumerate(sorted(arrays, key=lambda array: len(texts_of(array)))):
        if not words or (at and not len(rows)):
            break
        if pa.types.is_dictionary(array.type):
            is_word = [x.strip(_PADDING) in words for x in array.dictionary.to_pylist()]
            if not any(is_word):
                return rows[:0]
            fits = np.array(is_word)[items_in(array.indices, np.uint16)]
        else:
            import pyarrow.compute as pc

            texts = arrow_strings([word.encode() for word in words])
            fits = np.asarray(pc.is_in(pc.utf8_trim(array, _PADDING), texts))
        rows = np.intersect1d(rows, np.flatnonzero(fits), True) if at else np.flatnonzero(fits)
    return rows


def _gathered(cells: _Cells, width: int, position: int) -> Array:
    """Raises ArrowInvalid where a cell is not UTF-8."""
    text, starts, quotes, rows, _ = cells
    ends, scratch = pooled_empty(rows + 1, np.int32), pooled_empty(len(text) + SPARE, np.uint8)
    kernels.gather_cells(text, starts, position, width, quotes, ends, scratch)
    cell_bytes = scratch[: ends[-1]].copy()
    column = arrow_text(ends, cell_bytes)
    if cell_bytes.max(initial=0) > 127:
        column.validate(full=True)
    if quotes and (cell_bytes == ord('"')).any():
        import pyarrow.compute as pc

        return pc.replace_substring(column, '""', '"')
    return column
