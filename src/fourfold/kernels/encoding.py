"""Loops that turn values into small codes."""

import numpy as np

from fourfold.kernels.runtime.dtypes import Bytes, Integer, Integers, Word, Words
from fourfold.kernels.runtime.intrinsics import (
    address_of,
    item_size,
    load_at,
    pointer_to,
    prefetch,
    trailing_zeros,
)
from fourfold.kernels.runtime.jit import brief_kernel, inline, kernel
from fourfold.kernels.runtime.lanes import (
    as_bits,
    as_flags,
    convert,
    lane,
    load_lanes,
    splat,
    store_lanes,
    where,
)

_MIX = np.uint64(0x9E3779B97F4A7C15)
_SHORT, _LANES = 15, 32
# For each size up to _SHORT: the masks of its two words, and the size to stamp on the last byte.
_KEY_PARTS = np.array(
    [
        [(1 << 8 * min(size, 8)) - 1, (1 << 8 * max(size - 8, 0)) - 1, 0, size + 1 << 56]
        for size in range(_SHORT + 1)
    ],
    np.uint64,
).reshape(-1)
_LONG_STAMP = np.uint64(0xFF << 56)
_1, _2, _3 = np.uint64(1), np.uint64(2), np.uint64(3)


@inline
def _short_key(at: Integer, size: Integer) -> Words:
    """Two words that settle equality. Sixteen bytes must be there to read."""
    masks, stamp = load_lanes(_KEY_PARTS, 4 * size, 2), load_lanes(_KEY_PARTS, 4 * size + 2, 2)
    return load_lanes(pointer_to(np.uint64, at), 0, 2) & masks | stamp


@inline
def _any_key(at: Integer, size: Integer, end: int) -> tuple[Word, Word]:
    if size > _SHORT:
        mixed = load_at(np.uint64, at + size - 8)
        for offset in range(8, size - 8, 8):
            mixed = (mixed ^ mixed >> np.uint64(29)) * _MIX + load_at(np.uint64, at + offset)
        return load_at(np.uint64, at), (mixed * _MIX >> np.uint64(8)) | _LONG_STAMP
    if at + 16 <= end:
        key = _short_key(at, size)
        return lane(key, 0), lane(key, 1)
    head, tail = np.uint64(0), _KEY_PARTS[4 * size + 3]
    for place in range(size):
        byte = np.uint64(load_at(np.uint8, at + place)) << np.uint64(8 * place & 63)
        head, tail = (head | byte, tail) if place < 8 else (head, tail | byte)
    return head, tail


@inline
def _first_slot(head: Word, tail: Word, shift: Word) -> Word:
    return (head ^ (tail << np.uint64(27) | tail >> np.uint64(37))) * _MIX >> shift << _2


@inline
def _same_bytes(at: Integer, other: int, size: Integer) -> bool:
    differences = load_at(np.uint64, at + size - 8) ^ load_at(np.uint64, other + size - 8)
    for offset in range(8, size - 8, 8):
        differences |= load_at(np.uint64, at + offset) ^ load_at(np.uint64, other + offset)
    return not differences


@inline
def _place(
    data: Bytes, width: int, offsets: Integers | None, buffers: Integers | None, row: int
) -> tuple[Integer, Integer, int]:
    """A string's address and size, and the end of its buffer."""
    base, end = address_of(data), address_of(data) + len(data)
    if offsets is not None:
        begin = np.int64(offsets[np.uint64(row)])
        return base + begin, np.int64(offsets[np.uint64(row + 1)]) - begin, end
    if buffers is not None:
        size = np.int64(load_at(np.uint32, base + 16 * row))
        if size <= 12:
            return base + 16 * row + 4, size, end
        buffer = np.int64(load_at(np.uint32, base + 16 * row + 8))
        offset = np.int64(load_at(np.uint32, base + 16 * row + 12))
        # The view of a null may point anywhere.
        if buffer >= len(buffers) or offset + size > buffers[buffer, 1]:
            return base, np.int64(0), end
        return buffers[buffer, 0] + offset, size, buffers[buffer, 0] + buffers[buffer, 1]
    return base + row * width, width, end


@kernel
def encode_bytes(
    data: Bytes,
    width: int,
    offsets: Integers | None,
    buffers: Integers | None,
    out_slots: Words,
    out_found: Integers,
    out: Integers,
) -> tuple[int, int]:
    """Number byte strings in order of appearance. Returns the rows done and the values found.

    The strings lie in `data` between `offsets`, or are Arrow views into `buffers` (an address and a
    size each), or have one `width`. `out_slots` is a zeroed hash table, a power of two long, with
    four words to an entry: the key's two, and the code. `out_found` gets each value's row, address
    and size, until it is full.
    """
    found, row, shift = 0, 0, np.uint64(64)
    while 4 << (64 - np.int64(shift)) < len(out_slots):
        shift -= _1
    while True:
        # The usual row has a loop to itself, so that all it needs stays in registers.
        while True:
            if row == len(out):
                return row, found
            at, size, end = _place(data, width, offsets, buffers, row)
            if size > _SHORT or at + 16 > end:
                break
            key = _short_key(at, size)
            slot = _first_slot(lane(key, 0), lane(key, 1), shift)
            if as_bits(load_lanes(out_slots, slot, 2) != key):
                break
            out[np.uint64(row)] = out_slots[slot + _2]
            row += 1
        head, tail = _any_key(at, size, end)
        slot = _first_slot(head, tail, shift)
        while out_slots[slot + _1]:
            if out_slots[slot] == head and out_slots[slot + _1] == tail:
                _, known_at, known_size = out_found[out_slots[slot + _2]]
                if size <= _SHORT or (size == known_size and _same_bytes(at, known_at, size)):
                    break
            slot = (slot + np.uint64(4)) & np.uint64(len(out_slots) - 1)
        else:
            if found == len(out_found):
                return row, found
            out_slots[slot], out_slots[slot + _1], out_slots[slot + _2] = head, tail, found
            out_found[found, 0], out_found[found, 1], out_found[found, 2] = row, at, size
            found += 1
        out[row] = out_slots[slot + _2]
        row += 1


@inline
def _child(slots: Words, parent: Integer, head: Word, tail: Word, grow: bool) -> Integer:
    """A node of a tree in a hash table. An entry is a key's two words, its parent, and its node."""
    above, last = np.uint64(parent), np.uint64(len(slots) - 1)
    slot = _first_slot(head + above * _MIX, tail, np.uint64(66 - trailing_zeros(last + _1)))
    while (slots[slot] ^ head) | (slots[slot + _1] ^ tail) | (slots[slot + _2] ^ above):
        if slots[slot + _1]:
            slot = (slot + np.uint64(4)) & last
        elif grow:
            slots[slot], slots[slot + _1] = head, tail
            slots[slot + _2], slots[slot + _3] = above, slot + _3
        else:
            return np.int64(-1)
    return np.int64(slots[slot + _3])


@brief_kernel
def follow_numbers(
    values: Integers, first: bool, grow: bool, out_slots: Words, out: Integers
) -> None:
    """Move each row from the root, or else from its node, to its value's child or to -1.

    A node that it grows is numbered by the place in `out_slots` of that number.
    """
    for row in range(len(out)):
        node = 0 if first else out[row]
        out[row] = _child(out_slots, node, np.uint64(values[row]), _LONG_STAMP, grow)


@inline
def _offset(ends: int, width: int, row: int) -> Integer:
    at = ends + width * row
    return load_at(np.int64, at) if width == 8 else np.int64(load_at(np.int32, at))


@brief_kernel
def follow_texts(
    ends: int,
    width: int,
    data: int,
    size: int,
    first: bool,
    grow: bool,
    out_slots: Words,
    out: Integers,
) -> None:
    """The same for Arrow's strings, by the addresses of their offsets and their bytes."""
    for row in range(len(out)):
        at, stop = _offset(ends, width, row), _offset(ends, width, row + 1)
        node = 0 if first else out[row]
        # A long text takes several steps, of which only the last is shorter than _SHORT.
        while stop - at >= _SHORT:
            head, tail = _any_key(data + at, _SHORT, data + size)
            node, at = _child(out_slots, node, head, tail, grow), at + _SHORT
        if at + 16 <= size:
            part = np.uint64(4 * (stop - at))
            head = load_at(np.uint64, data + at) & _KEY_PARTS[part]
            tail = load_at(np.uint64, data + at + 8) & _KEY_PARTS[part + _1] | _KEY_PARTS[part + _3]
        else:
            head, tail = _any_key(data + at, stop - at, data + size)
        out[row] = _child(out_slots, node, head, tail, grow)


@kernel
def mark_nulls(
    codes: Integers, low: int, valid: Bytes, offset: int, null: int, out: Integers
) -> bool:
    """Copy codes less `low`, with `null` where the validity bit is clear.

    Returns whether all valid codes lie below `null`, which is a power of two.
    """
    kind, narrow, stray = codes.dtype.type, out.dtype.type, np.uint64(0)
    # The validity is read a word at a time, which must not pass its end.
    whole = max(len(codes) // _LANES - 1, 0) * _LANES
    for row in range(0, whole, _LANES):
        for byte in range(0, _LANES * item_size(codes), 64):
            prefetch(address_of(codes) + row * item_size(codes) + byte + 2048)
        bits = load_at(np.uint64, address_of(valid) + row // 8) >> np.uint64(offset)
        lanes = load_lanes(codes, row, _LANES) - splat(kind(low), _LANES)
        stray |= bits & as_bits((lanes & splat(kind(-null), _LANES)) != splat(kind(0), _LANES))
        nulls = splat(narrow(null), _LANES)
        store_lanes(out, row, where(as_flags(bits, _LANES), convert(narrow, lanes), nulls))
    for row in range(whole, len(codes)):
        out[row] = null
        if valid[(row + offset) >> 3] >> ((row + offset) & 7) & 1:
            code = kind(codes[row] - kind(low))
            stray |= np.uint64(code & kind(-null))
            out[row] = code
    return not stray
