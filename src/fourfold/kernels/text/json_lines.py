"""Chosen fields of JSON Lines, a line at a time, so that a bad one spoils no other.

What these loops do not read they mark as `odd`, for Python's parser. The block must end with a
line end, which stops every scan.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fourfold.kernels.runtime.dtypes import Bytes
from fourfold.kernels.runtime.intrinsics import trailing_zeros
from fourfold.kernels.runtime.jit import inline, kernel
from fourfold.kernels.runtime.lanes import as_bits, load_lanes, splat, store_lanes

Offsets = NDArray[np.int32]
Codes = NDArray[np.int64]
Flags = NDArray[np.bool_]

MOST_DEPTH = 32
ABSENT = 0
"""Both ends of the span of a field that a line lacks. No value begins where the block does."""
MOST_STEPS = 1024
_QUOTE, _BACKSLASH, _OBJECT, _ARRAY = ord('"'), ord("\\"), ord("{"), ord("[")
_STIR = 0x100000001B3
# In the code of a path these stand for no byte: a step into an object within a list, and an index.
_INNER_DOT, _FIRST_INDEX = 256, 257
# What is kept of each open bracket.
_BRACKET, _PATH, _FIELD, _ITEMS, _DOT = range(5)
LEVEL_FIELDS = 5
_ESCAPES = np.full(256, -1)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@inline
def _byte(data: Bytes, at: int) -> int:
    """An unsigned index spares the test for one that counts from the end."""
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@inline
def _ends_line(byte: int) -> bool:
    return byte == ord("\n") or byte == ord("\r")


@inline
def _past_spaces(data: Bytes, at: int) -> int:
    while _byte(data, at) == ord(" ") or _byte(data, at) == ord("\t"):
        at += 1
    return at


@inline
def _past_digits(data: Bytes, at: int) -> int:
    """The end of a run of digits, or -1 where there is none."""
    start = at
    while ord("0") <= _byte(data, at) <= ord("9"):
        at += 1
    return at if at > start else -1


@inline
def _past_fraction(data: Bytes, at: int) -> int:
    """Fractions differ in length, so a branch for each digit would often be mispredicted."""
    if at + 32 <= len(data):
        values = load_lanes(data, at, 32) - splat(np.uint8(ord("0")), 32)
        digits = trailing_zeros(as_bits(values > splat(np.uint8(9), 32)))
        if 0 < digits < 32:
            return at + digits
    return _past_digits(data, at)


@inline
def _past_number(data: Bytes, at: int) -> int:
    at += _byte(data, at) == ord("-")
    at = at + 1 if _byte(data, at) == ord("0") else _past_digits(data, at)
    if at >= 0 and _byte(data, at) == ord("."):
        at = _past_fraction(data, at + 1)
    if at >= 0 and _byte(data, at) | 32 == ord("e"):
        at = _past_digits(
            data, at + 1 + (_byte(data, at + 1) == ord("+") or _byte(data, at + 1) == ord("-"))
        )
    return at


@inline
def _past_word(data: Bytes, at: int) -> int:
    """The end of true, false or null, or -1."""
    word = 0
    while ord("a") <= _byte(data, at) <= ord("z") and word < 2**40:
        word, at = word << 8 | _byte(data, at), at + 1
    return at if word in (0x74727565, 0x66616C7365, 0x6E756C6C) else -1


@inline
def _code_unit(data: Bytes, at: int) -> int:
    """The number in an escape of four hex digits, or -1."""
    if _byte(data, at) != _BACKSLASH or _byte(data, at + 1) != ord("u"):
        return -1
    unit = 0
    for place in range(at + 2, at + 6):
        if _HEX[_byte(data, place)] < 0:
            return -1
        unit = unit << 4 | _HEX[_byte(data, place)]
    return unit


@inline
def _unescaped(data: Bytes, at: int) -> tuple[int, int, int]:
    """An escape's UTF-8, first byte lowest; how many bytes that is; and the escape's end, or -1."""
    if _ESCAPES[_byte(data, at + 1)] >= 0:
        return _ESCAPES[_byte(data, at + 1)], 1, at + 2
    point, at = _code_unit(data, at), at + 6
    if 0xD800 <= point < 0xDC00 and 0xDC00 <= _code_unit(data, at) < 0xE000:
        point, at = 0x10000 + ((point & 1023) << 10 | _code_unit(data, at) & 1023), at + 6
    if point < 0 or 0xD800 <= point < 0xE000:
        return 0, 0, -1
    if point < 0x80:
        return point, 1, at
    size, word = 2 + (point >= 0x800) + (point >= 0x10000), 0
    for _ in range(size - 1):
        word, point = word << 8 | 0x80 | point & 63, point >> 6
    return word << 8 | (0xF00 >> size) & 255 | point, size, at


@inline
def _past_string(data: Bytes, at: int) -> int:
    """The end of the string whose text begins here, or -1."""
    if at + 32 <= len(data):
        piece = load_lanes(data, at, 32)
        stops = as_bits(piece == splat(np.uint8(_QUOTE), 32)) | as_bits(
            piece == splat(np.uint8(_BACKSLASH), 32)
        )
        stops |= as_bits(piece & splat(np.uint8(~31 & 255), 32) == splat(np.uint8(0), 32))
        at += min(trailing_zeros(stops), 32)
    while at >= 0:
        while _byte(data, at) != _QUOTE and _byte(data, at) != _BACKSLASH and _byte(data, at) >= 32:
            at += 1
        if _byte(data, at) != _BACKSLASH:
            return at + 1 if _byte(data, at) == _QUOTE else -1
        at = _unescaped(data, at)[2]
    return -1


@inline
def _past_scalar(data: Bytes, at: int) -> int:
    if _byte(data, at) == _QUOTE:
        return _past_string(data, at + 1)
    return _past_word(data, at) if _byte(data, at) > ord("9") else _past_number(data, at)


def name_code(name: str, steps: Sequence[int | str] = ()) -> int:
    """The code by which `find_fields` knows a dotted name, as a signed 64-bit number.

    `steps` lead on into its value, and begin with an index, which is not negative.
    """
    code, parts = 1, [*name.encode(errors="surrogatepass")]
    for step in steps:
        if isinstance(step, int):
            parts.append(_FIRST_INDEX + step)
        else:
            parts += [_INNER_DOT, *step.encode(errors="surrogatepass")]
    for part in parts:
        code = (code ^ part) * _STIR % 2**64
    return code - 2**64 if code >= 2**63 else code


@inline
def _past_key(data: Bytes, at: int, path: int) -> tuple[int, int]:
    """The end of the key whose text begins here, or -1, and the code of the path with it."""
    while at >= 0 and _byte(data, at) != _QUOTE:
        if _byte(data, at) < 32:
            return -1, 0
        if _byte(data, at) == _BACKSLASH:
            word, size, at = _unescaped(data, at)
            for place in range(size):
                path = (path ^ (word >> 8 * place) & 255) * _STIR
        else:
            path, at = (path ^ _byte(data, at)) * _STIR, at + 1
    return (at + 1 if at >= 0 else -1), path


@inline
def _read_object(
    data: Bytes, at: int, names: Codes, stack: Codes, shape: Offsets, spans: Offsets, row: int
) -> tuple[int, int]:
    """Read one line's object. Gives the place of the line's end, or -1 where it is odd, and the
    steps of its shape, or 0 where that cannot stand for another line.

    A step is some text between scalars, by its start and size, and the field of the next scalar.
    """
    if _byte(data, at) != _OBJECT:
        return -1, 0
    depth, path, field, steps, gap = -1, 0, -1, 0, at
    while True:
        byte = _byte(data, at)
        if field >= 0:
            spans[field, row, 0] = at
        opens = byte in (_OBJECT, _ARRAY)
        if opens:
            depth += 1
            if depth == MOST_DEPTH:
                return -1, 0
            steps = MOST_STEPS if field >= 0 else steps
            dot = _INNER_DOT if byte == _ARRAY else stack[depth - 1, _DOT] if depth else ord(".")
            stack[depth, _BRACKET], stack[depth, _FIELD], stack[depth, _DOT] = byte, field, dot
            inner = path if byte == _ARRAY else (path ^ dot) * _STIR
            stack[depth, _PATH], stack[depth, _ITEMS] = inner if depth else 1, 0
            at = _past_spaces(data, at + 1)
        else:
            if steps < MOST_STEPS:
                shape[steps, 0], shape[steps, 1], shape[steps, 2] = gap, at - gap, field
                steps += 1
            gap = at = _past_scalar(data, at)
            if at < 0:
                return -1, 0
            if field >= 0:
                spans[field, row, 1] = at
            at = _past_spaces(data, at)
        # In ASCII each closing bracket comes two after its opening one.
        while _byte(data, at) == stack[depth, _BRACKET] + 2:
            if stack[depth, _FIELD] >= 0:
                spans[stack[depth, _FIELD], row, 1] = at + 1
            at, opens, depth = _past_spaces(data, at + 1), False, depth - 1
            if depth < 0:
                if not _ends_line(_byte(data, at)):
                    return -1, 0
                if steps == MOST_STEPS:
                    return at, 0
                shape[steps, 0], shape[steps, 1] = gap, at + 1 - gap
                return at, steps + 1
        if not opens:
            if _byte(data, at) != ord(","):
                return -1, 0
            at = _past_spaces(data, at + 1)
        if stack[depth, _BRACKET] == _OBJECT:
            if _byte(data, at) != _QUOTE:
                return -1, 0
            at, path = _past_key(data, at + 1, stack[depth, _PATH])
            if at < 0:
                return -1, 0
            at = _past_spaces(data, at)
            if _byte(data, at) != ord(":"):
                return -1, 0
            at = _past_spaces(data, at + 1)
        else:
            path = (stack[depth, _PATH] ^ _FIRST_INDEX + stack[depth, _ITEMS]) * _STIR
            stack[depth, _ITEMS] += 1
        field = -1
        for name in range(len(names)):
            if names[name] == path:
                field = name


@inline
def _repeats(data: Bytes, at: int, earlier: int, size: int) -> bool:
    if at + size + 32 > len(data):
        return False
    while True:
        same = trailing_zeros(as_bits(load_lanes(data, at, 32) != load_lanes(data, earlier, 32)))
        if size <= 32 or same < 32:
            return same >= size
        at, earlier, size = at + 32, earlier + 32, size - 32


@inline
def _read_alike(data: Bytes, at: int, shape: Offsets, steps: int, spans: Offsets, row: int) -> int:
    """The end of a line that differs from an earlier one in its scalars alone, or else -1.

    Most lines do, and their keys and brackets then cost one comparison between two scalars.
    """
    for step in range(np.uint64(steps)):
        if not _repeats(data, at, shape[step, 0], shape[step, 1]):
            break
        start: int = at + shape[step, 1]
        if np.int64(step) == steps - 1:
            return start - 1
        at, field = _past_scalar(data, start), shape[step, 2]
        if at < 0:
            break
        if field >= 0:
            spans[field, np.uint64(row), 0], spans[field, np.uint64(row), 1] = start, at
    return -1


@inline
def _clear(spans: Offsets, row: int) -> None:
    for field in range(len(spans)):
        spans[field, np.uint64(row), 0] = spans[field, np.uint64(row), 1] = ABSENT


@kernel
def find_fields(
    data: Bytes,
    names: Codes,
    out_stack: Codes,
    out_shape: Offsets,
    out_starts: Offsets,
    out_odd: Offsets,
    out_spans: Offsets,
) -> tuple[int, int]:
    """Write where each line that is not blank starts, its fields' spans, and the rows that are
    odd. Returns how many the rows and the odd ones are.
    """
    at = row = odd = steps = 0
    while at < len(data):
        start = _past_spaces(data, at)
        if _ends_line(_byte(data, start)):
            at = start + 1
            continue
        _clear(out_spans, row)
        end = _read_alike(data, start, out_shape, steps, out_spans, row)
        if end < 0:
            _clear(out_spans, row)
            end, steps = _read_object(data, start, names, out_stack, out_shape, out_spans, row)
        if end < 0:
            _clear(out_spans, row)
            out_odd[odd], odd, end = row, odd + 1, start
            while not _ends_line(_byte(data, end)):
                end += 1
        out_starts[np.uint64(row)], at, row = start, end + 1, row + 1
    return row, odd


@kernel
def find_items(data: Bytes, spans: Offsets, out_ends: Offsets, out_items: Offsets) -> None:
    """The spans of the items of lists, and how many end with each row. A scalar is one item."""
    count = out_ends[0] = 0
    for row in range(len(spans)):
        at, stop = spans[row, 0], spans[row, 1]
        if at != ABSENT and _byte(data, at) == _ARRAY:
            at, stop = _past_spaces(data, at + 1), stop - 1
        while ABSENT < at < stop:
            is_nested = _byte(data, at) in (_OBJECT, _ARRAY)
            end = stop if is_nested else _past_scalar(data, at)
            out_items[count, 0], out_items[count, 1] = at, end
            count += 1
            at = _past_spaces(data, end)
            at = _past_spaces(data, at + 1) if at < stop else stop
        out_ends[row + 1] = count


@inline
def _plain_stop(data: Bytes, start: int, stop: int) -> int:
    """Where a number stops without spare zeros, as 1.50 does at 1.5, or -1 with an exponent."""
    point = stop
    for at in range(start, stop):
        if _byte(data, at) > ord("9"):
            return -1
        if _byte(data, at) == ord("."):
            point = at
    while stop > point + 2 and _byte(data, stop - 1) == ord("0"):
        stop -= 1
    return stop


@inline
def _holds_only_numbers(data: Bytes, start: int, stop: int) -> bool:
    others = False
    for at in range(start + 1, stop - 1):
        byte = _byte(data, at)
        others |= (byte == _QUOTE) | ((byte > ord("9")) & (byte | 32 != ord("e")))
    return not others


@kernel
def gather_values(
    data: Bytes,
    spans: Offsets,
    as_numbers: bool,
    has_escapes: bool,
    out_ends: Offsets,
    out: Bytes,
    out_valid: Flags,
    out_odd: Flags,
) -> None:
    """Copy values end to end, as Arrow lays out strings, and as `json_values.cell_of` has them."""
    size = out_ends[0] = 0
    for row in range(len(spans)):
        at, stop = spans[row, 0], spans[row, 1]
        first = ord("n") if at == ABSENT else _byte(data, at)
        if first == ord("n"):
            stop = at
        elif first == _QUOTE:
            at, stop = at + 1, stop - 1
        elif first == _ARRAY:
            stop = stop if as_numbers and _holds_only_numbers(data, at, stop) else -1
        elif first > ord("9"):
            stop = -1 if as_numbers or first == _OBJECT else stop
        elif not as_numbers:
            stop = _plain_stop(data, at, stop)
        if stop < at:
            out_odd[row] = True
        while not has_escapes and at < stop <= len(data) - 16:
            store_lanes(out, size, load_lanes(data, at, 16))
            size, at = size + min(stop - at, 16), at + 16
        while at < stop:
            if _byte(data, at) == _BACKSLASH:
                word, length, at = _unescaped(data, at)
                for place in range(length):
                    out[size + place] = (word >> 8 * place) & 255
                size += length
            else:
                out[np.uint64(size)] = _byte(data, at)
                size, at = size + 1, at + 1
        out_valid[row], out_ends[row + 1] = first != ord("n"), size
