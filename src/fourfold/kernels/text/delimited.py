"""Loops that split delimited text into cells: 64 bytes at a time, or else a line at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold.kernels.runtime.dtypes import Bytes
from fourfold.kernels.runtime.intrinsics import on_stack, popcount, trailing_zeros
from fourfold.kernels.runtime.jit import inline, kernel
from fourfold.kernels.runtime.lanes import as_bits, load_lanes, splat, store_lanes

Starts = NDArray[np.uint32]

SPARE = 80
"""How much longer than the text an output must be, since the loops write past what they keep."""
_LF, _CR, _QUOTE, _SPACE, _TAB = b'\n\r" \t'
_ONE, _LAST = np.uint64(1), np.uint64(63)


@inline
def _bytes_equal(piece: Any, byte: int) -> Any:
    return as_bits(piece == splat(np.uint8(byte), 64))


@inline
def _running_parity(bits: np.uint64) -> np.uint64:
    """Each bit becomes the parity of those up to it, so that the text between quotes is set."""
    for doubling in range(6):
        bits ^= bits << np.uint64(1 << doubling)
    return bits


@kernel
def find_cells(
    text: Bytes, delimiter: int, quotes: bool, width: int, out: Starts
) -> tuple[int, int, bool, bool]:
    """Write where each cell starts, and where one more would.

    Returns the cells; the lines, if each has `width` cells, or else -1; whether there are quotes;
    and whether a quoted cell holds a line end.
    The text must end with LF. Lines are uneven if a CR ends one by itself. Where `quotes` is
    set, there are no cells unless every quote opens a cell, closes one, or is doubled inside one.
    """
    tail = on_stack(np.uint8, 64)
    whole = len(text) // 64 * 64
    for at in range(64):
        tail[at] = text[whole + at] if whole + at < len(text) else 0
    out[0] = 0
    cells = lines = 0
    inside = faults = quoted_lines = lone_returns = after_return = after_closer = np.uint64(0)
    after_edge, has_quotes = _ONE, False
    for at in range(0, len(text), 64):
        piece = load_lanes(text, at, 64) if at < whole else load_lanes(tail, 0, 64)
        feeds, returns = _bytes_equal(piece, _LF), _bytes_equal(piece, _CR)
        ends = feeds | _bytes_equal(piece, delimiter)
        marks = _bytes_equal(piece, _QUOTE)
        edges = ends | returns | marks
        has_quotes |= quotes and marks != 0
        if has_quotes:
            inside = _running_parity(marks) ^ (np.uint64(0) - (inside >> _LAST))
            closers = marks & ~inside
            faults |= marks & inside & ~(edges << _ONE | after_edge)
            faults |= (closers << _ONE | after_closer) & ~edges
            after_closer = closers >> _LAST
            quoted_lines |= (feeds | returns) & inside
            ends, feeds, returns = ends & ~inside, feeds & ~inside, returns & ~inside
        lone_returns |= (returns << _ONE | after_return) & ~feeds
        after_edge, after_return = edges >> _LAST, returns >> _LAST
        lines += popcount(feeds)
        # Eight at a time, needed or not: a branch for each would often be mispredicted.
        place, cells = cells + 1, cells + popcount(ends)
        while ends:
            for step in range(8):
                out[np.uint64(place + step)] = at + 1 + trailing_zeros(ends)
                ends &= ends - _ONE
            place += 8
    cells = 0 if faults | inside >> _LAST else cells
    strays = int(lone_returns != 0) | cells - lines * width
    for cell in range(width, 0 if strays else cells + 1, width):
        strays |= text[np.uint64(out[np.uint64(cell)] - 1)] ^ _LF
    return cells, (-1 if strays else lines), has_quotes, quoted_lines != 0


@kernel
def find_doubtful_rows(
    text: Bytes,
    starts: Starts,
    width: int,
    delimiter: int,
    may_be_prose: bool,
    out: NDArray[np.bool_],
) -> None:
    """Mark the rows whose quoted cells hold a line end, and delimiters enough for another row.

    With `may_be_prose`, not those where a space follows each of these and none of the row's own.
    """
    for row in range(len(out)):
        breaks = delimiters = unspaced = np.uint32(0)
        is_prose = may_be_prose
        for cell in range(row * width, (row + 1) * width):
            start, stop = np.int64(starts[cell]), np.int64(starts[cell + 1])
            is_quoted = text[start] == _QUOTE
            is_prose &= text[start + is_quoted] != _SPACE
            for at in range(start, stop - 2 if is_quoted else start):
                byte, following = text[np.uint64(at)], text[np.uint64(at + 1)]
                breaks = np.uint32(breaks | (byte == _LF) | (byte == _CR))
                is_delimiter = byte == np.uint8(delimiter)
                delimiters = np.uint32(delimiters + is_delimiter)
                unspaced = np.uint32(unspaced | (is_delimiter & (following > _SPACE)))
        out[row] = breaks > 0 and delimiters >= width - 1 and (unspaced > 0 or not is_prose)


@inline
def _ends_line(text: Bytes, at: int) -> bool:
    return text[np.uint64(at)] in (_LF, _CR)


@kernel
def copy_rows(
    text: Bytes,
    delimiter: int,
    quotes: bool,
    width: int,
    out: Bytes,
    out_starts: Starts,
    out_rows: Starts,
    out_odd: Starts,
) -> tuple[int, int]:
    """Copy the cells of each line that is a row, without quotes, as `find_cells` would find them.

    Writes where those lines start, and where the odd ones do, and returns how many each are.
    """
    also_parts = _TAB if delimiter == _SPACE else delimiter
    out_starts[0] = at = rows = odd = 0
    while at < len(text):
        line, size, cells, is_open = at, np.int64(out_starts[rows * width]), 0, False
        while True:
            first = at
            while text[first] == _SPACE or (text[first] == _TAB and delimiter != _TAB):
                first += 1
            if delimiter == _SPACE:
                at = first
                if cells and _ends_line(text, at):
                    break
            if quotes and text[first] == _QUOTE:
                at, is_open = first + 1, True
            while not _ends_line(text, at):
                byte = text[np.uint64(at)]
                if not is_open and byte in (delimiter, also_parts):
                    break
                if is_open and byte == _QUOTE:
                    at += 1
                    is_open = text[at] == _QUOTE
                    if not is_open:
                        continue
                out[np.uint64(size)] = byte
                at, size = at + 1, size + 1
            out[np.uint64(size)] = _LF
            size, cells = size + 1, cells + 1
            out_starts[np.uint64(rows * width + cells)] = size
            if _ends_line(text, at):
                break
            at += 1
        if cells == width and not is_open:
            out_rows[rows], rows = line, rows + 1
        elif at > line:
            out_odd[odd], odd = line, odd + 1
        at += 2 if text[at] == _CR and text[at + 1] == _LF else 1
    return rows, odd


@inline
def _span(
    text: Bytes, starts: Starts, cell: int, is_last: bool, quotes: bool
) -> tuple[np.int64, np.int64]:
    """Where a cell's own text lies: without its outer quotes, or the CR of its line's end."""
    start, stop = np.int64(starts[np.uint64(cell)]), np.int64(starts[np.uint64(cell + 1)]) - 1
    if is_last and stop > start and text[np.uint64(stop - 1)] == _CR:
        stop -= 1
    if quotes and text[np.uint64(start)] == _QUOTE:
        return start + 1, stop - 1
    return start, stop


@kernel
def gather_cells(
    text: Bytes,
    starts: Starts,
    first: int,
    width: int,
    quotes: bool,
    out_ends: NDArray[np.int32],
    out: Bytes,
) -> None:
    """Copy every `width`th cell from `first`, as Arrow lays out strings."""
    is_last, filled = first == width - 1, 0
    out_ends[0] = 0
    for row in range(len(out_ends) - 1):
        start, stop = _span(text, starts, row * width + first, is_last, quotes)
        size = stop - start
        if stop + 16 <= len(text):
            store_lanes(out, filled, load_lanes(text, start, 16))
            done = 16
            while done < size:
                store_lanes(out, filled + done, load_lanes(text, start + done, 16))
                done += 16
        else:
            for done in range(size):
                out[filled + done] = text[start + done]
        filled += int(size)
        out_ends[np.uint64(row + 1)] = filled
