"""Loops that turn values into small codes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold.kernels.intrinsics import address_of, load
from fourfold.kernels.jit import inline, kernel

Array = NDArray[Any]

_MIX, _OTHER_MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_FIRST_BYTES = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


@inline
def _middle_hash(at: int, size: int) -> Any:
    mixed = np.uint64(0)
    for offset in range(8, size - 8, 8):
        mixed = (mixed ^ load(np.uint64, at + offset)) * _OTHER_MIX
        mixed ^= mixed >> np.uint64(32)
    return mixed


@inline
def _same_middle(at: int, other: int, size: int) -> Any:
    differences = np.uint64(0)
    for offset in range(8, size - 8, 8):
        differences |= load(np.uint64, at + offset) ^ load(np.uint64, other + offset)
    return differences == 0


@inline
def _view(views: int, buffers: Array, row: int) -> tuple[int, int]:
    size = np.int64(load(np.uint32, views + 16 * row))
    if size <= 12:
        return views + 16 * row + 4, size
    buffer = np.int64(load(np.uint32, views + 16 * row + 8))
    offset = np.int64(load(np.uint32, views + 16 * row + 12))
    # The view of a null may point anywhere.
    if buffer >= len(buffers) or offset + size > buffers[buffer, 1]:
        return views, np.int64(0)
    return buffers[buffer, 0] + offset, size


@kernel
def encode_bytes(
    data: Array,
    width: int,
    offsets: Array | None,
    buffers: Array | None,
    out_slots: Array,
    out_found: Array,
    out: Array,
) -> tuple[int, int]:
    """Number byte strings in order of appearance. Returns the rows done and the values found.

    The strings lie in `data` between `offsets`, or are Arrow views into `buffers` (an address and a
    size each), or have one `width`. `out_slots` is a zeroed hash table, a power of two long, whose
    entries are the first 8 bytes, the last 8, the size plus one, and the code. Those settle
    equality up to 16 bytes. `out_found` gets each value's row, address and size, until it is full.
    """
    base, found = address_of(data), 0
    last_safe, wrap = base + len(data) - 8, np.uint64(len(out_slots) // 4 - 1)
    shift = np.uint64(64)
    while wrap >> (np.uint64(64) - shift):
        shift -= np.uint64(1)
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for row in range(len(out)):
        at, size = base + row * width, width
        if offsets is not None:
            begin = np.int64(offsets[np.uint64(row)])
            at, size = base + begin, np.int64(offsets[np.uint64(row) + one]) - begin
        if buffers is not None:
            at, size = _view(base, buffers, row)
        if buffers is not None or at <= last_safe:
            mask = _FIRST_BYTES[min(np.uint64(size), np.uint64(8))]
            head = load(np.uint64, at) & mask
            tail = load(np.uint64, at + max(size - 8, 0)) & mask
        else:
            head = np.uint64(0)
            for byte in range(size):
                head |= np.uint64(load(np.uint8, at + byte)) << np.uint64(8 * byte)
            tail = head
        mixed = head * _MIX + tail * _OTHER_MIX
        if size > 16:
            mixed += _middle_hash(at, size)
        place, stamp = mixed >> shift, np.uint64(size + 1)
        while True:
            slot = place << two
            code = out_slots[slot + three]
            differences = out_slots[slot] ^ head | out_slots[slot + one] ^ tail
            if not differences | out_slots[slot + two] ^ stamp:
                if size <= 16 or _same_middle(at, out_found[code, 1], size):
                    break
            elif not out_slots[slot + two]:
                if found == len(out_found):
                    return row, found
                code = np.uint64(found)
                out_slots[slot], out_slots[slot + one] = head, tail
                out_slots[slot + two], out_slots[slot + three] = stamp, code
                out_found[found, 0], out_found[found, 1], out_found[found, 2] = row, at, size
                found += 1
                break
            place = (place + one) & wrap
        out[np.uint64(row)] = code
    return len(out), found


@kernel
def mark_nulls(codes: Array, low: int, valid: Array, offset: int, null: int, out: Array) -> bool:
    """Copy codes less `low`, with `null` where the validity bit is clear.

    Returns whether all valid codes lie below `null`, which is a power of two.
    """
    as_code, seen = codes.dtype.type, codes.dtype.type(0)
    words = max(len(codes) // 32 - 1, 0)
    for word in range(words):
        bits = np.uint32(load(np.uint64, address_of(valid) + 4 * word) >> np.uint64(offset))
        for bit in range(32):
            row = np.uint64(32 * word + bit)
            present = bits & np.uint32(1 << bit) != 0
            code = as_code(codes[row] - as_code(low))
            seen = as_code(seen | (code if present else as_code(0)))
            out[row] = np.uint32(code) if present else np.uint32(null)
    for row in range(32 * words, len(codes)):
        present = valid[(row + offset) >> 3] >> ((row + offset) & 7) & 1 != 0
        code = as_code(codes[row] - as_code(low))
        seen = as_code(seen | (code if present else as_code(0)))
        out[row] = np.uint32(code) if present else np.uint32(null)
    return bool(np.uint64(seen) < np.uint64(null))
