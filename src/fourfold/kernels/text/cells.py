"""Loops for any text whose cells have been found."""

import numpy as np
from numpy.typing import NDArray

from fourfold.kernels.runtime.dtypes import Bytes, Integer, Integers, Word, Words
from fourfold.kernels.runtime.intrinsics import address_of, load_at, on_stack, popcount
from fourfold.kernels.runtime.jit import inline, kernel
from fourfold.kernels.runtime.lanes import as_bits, load_lanes, splat

MOST_TEXTS = 4096
_LONGEST, _SLOTS, _SLOT_SHIFT = 512, 2 * MOST_TEXTS, np.uint64(64 - 13)
_MIX, _OTHER_MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
# For each size that two words can hold with a byte to spare: the masks of both.
_SHORT = 15
_MASKS = np.array(
    [[(1 << 8 * min(max(size - skip, 0), 8)) - 1 for size in range(16)] for skip in (0, 8)],
    np.uint64,
)


@kernel
def count_bytes(text: Bytes, one: int, other: int) -> int:
    """How many bytes are one or the other."""
    whole, count = len(text) // 64 * 64, 0
    for at in range(0, whole, 64):
        piece = load_lanes(text, at, 64)
        ones, others = piece == splat(np.uint8(one), 64), piece == splat(np.uint8(other), 64)
        count += popcount(as_bits(ones) | as_bits(others))
    for at in range(whole, len(text)):
        count += text[at] == one or text[at] == other
    return count


@inline
def _short_key(at: Integer, size: Integer) -> tuple[Word, Word]:
    """Two words that settle equality. Sixteen bytes must be there to read."""
    tail = load_at(np.uint64, at + 8) & _MASKS[1, np.uint64(size)]
    return load_at(np.uint64, at) & _MASKS[0, np.uint64(size)], tail | np.uint64(size << 56)


@inline
def _any_key(text: Bytes, start: Integer, size: Integer) -> tuple[Word, Word]:
    """For a text that is not short, a hash, whose top byte no short key has."""
    at, head, tail = address_of(text) + start, np.uint64(0), np.uint64(size << 56)
    if size > _SHORT:
        head = load_at(np.uint64, at + size - 8)
        for offset in range(0, size - 8, 8):
            head = (head ^ head >> np.uint64(29)) * _MIX + load_at(np.uint64, at + offset)
        return head, np.uint64(size) | np.uint64(0xFF << 56)
    for place in range(size):
        byte = np.uint64(text[start + place]) << np.uint64(8 * place & 63)
        head, tail = (head | byte, tail) if place < 8 else (head, tail | byte)
    return head, tail


@inline
def _same_bytes(at: Integer, other: Integer, size: Integer) -> bool:
    differences = load_at(np.uint64, at + size - 8) ^ load_at(np.uint64, other + size - 8)
    for offset in range(0, size - 8, 8):
        differences |= load_at(np.uint64, at + offset) ^ load_at(np.uint64, other + offset)
    return not differences


@inline
def _first_slot(head: Word, tail: Word) -> Word:
    """Without the size in the tail's top byte, so that one word is enough for a short text."""
    return (head * _MIX + (tail << np.uint64(8)) * _OTHER_MIX) >> _SLOT_SHIFT


@inline
def _code_known(
    text: Bytes,
    bounds: Integers,
    step: int,
    slots: Integers,
    keys: Words,
    longest: int,
    first: int,
    out: Integers,
) -> int:
    """Up to a row that is longer, or not in its first slot. So all it needs stays in registers."""
    for row in range(first, len(out)):
        start = np.int64(bounds[np.uint64(row * step)])
        size = np.int64(bounds[np.uint64(row * step + 1)]) - start
        if size > longest or start + 16 > len(text):
            return row
        head, tail = _short_key(address_of(text) + start, size)
        tail = tail if longest > 8 else np.uint64(size << 56)
        code = np.int64(slots[_first_slot(head, tail)])
        if (keys[2 * code] ^ head) | (keys[2 * code + 1] ^ tail):
            return row
        out[np.uint64(row)] = code
    return len(out)


@inline
def _code_column(text: Bytes, bounds: Integers, step: int, spans: Integers, out: Integers) -> int:
    # A slot holds a code. An empty one holds that of a key which no text has.
    slots, keys = on_stack(np.uint16, _SLOTS), on_stack(np.uint64, 8194)
    for empty in range(_SLOTS):
        slots[empty] = MOST_TEXTS
    keys[2 * MOST_TEXTS] = keys[2 * MOST_TEXTS + 1] = ~np.uint64(0)
    base, found, row, longest = address_of(text), 0, 0, 0
    while True:
        if longest > 8:
            row = _code_known(text, bounds, step, slots, keys, _SHORT, row, out)
        else:
            row = _code_known(text, bounds, step, slots, keys, 8, row, out)
        if row == len(out):
            return found
        start = np.int64(bounds[row * step])
        size = np.int64(bounds[row * step + 1]) - start
        if size > _SHORT or start + 16 > len(text):
            head, tail = _any_key(text, start, size)
        else:
            head, tail = _short_key(base + start, size)
        longest = max(longest, int(size))
        slot = _first_slot(head, tail)
        while True:
            code = np.int64(slots[slot])
            if code == MOST_TEXTS:
                break
            if keys[2 * code] == head and keys[2 * code + 1] == tail:  # noqa: SIM102
                if size <= _SHORT or _same_bytes(base + start, base + spans[code, 0], size):
                    break
            slot = (slot + np.uint64(1)) % np.uint64(_SLOTS)
        if code == MOST_TEXTS:
            if found == MOST_TEXTS or size > _LONGEST:
                return -1
            code, found = np.int64(found), found + 1
            slots[slot], keys[2 * code], keys[2 * code + 1] = code, head, tail
            spans[code, 0], spans[code, 1] = start, start + size
        out[row] = code
        row += 1


@kernel
def code_cells(
    text: Bytes,
    bounds: NDArray[np.uint32],
    firsts: Integers,
    step: int,
    out_counts: Integers,
    out_spans: Integers,
    out: NDArray[np.uint16],
) -> None:
    """Number the cells of some columns by their bytes, in order of appearance.

    A column's cells lie between two neighbours in `bounds`, at every `step`th from its first.
    `out_spans` gets the first cell with each text, and `out_counts` how many texts there are, or
    -1 where they are too many or too long.
    """
    for column in range(len(firsts)):
        own = bounds[firsts[column] :]
        out_counts[column] = _code_column(text, own, step, out_spans[column], out[column])
