"""Loops that read the pages of a dictionary-encoded Parquet column.

The bytes come from a file, so every length is checked before it is used. Whatever is unexpected
makes a loop give up, and says nothing about the cause.
"""

import numpy as np

from fourfold.kernels.runtime.dtypes import Bytes, Integers
from fourfold.kernels.runtime.intrinsics import address_of, load_at, on_stack
from fourfold.kernels.runtime.jit import inline, kernel
from fourfold.kernels.runtime.lanes import load_lanes, store_lanes

UNCOMPRESSED, SNAPPY, JOINED = range(3)
"""How pages are compressed. The bodies of JOINED ones are decompressed by the caller, together."""
# What one call tells the next: the places reached in the stored and the decompressed bytes; the
# rows that the chunk has left, and the entries of its dictionary, or -1; the labels so far, the
# code of a null, or -1, and whether dictionaries have differed; the codes and checksums written.
AT, JOINED_AT, ROWS_LEFT, ENTRIES, LABELS, NULL, ORDERS_DIFFER, FILLED, CHECKSUMS = range(9)
STATE_FIELDS = 9
# Why a call ended. The last three come with the size that is needed.
PAUSED, NO_PAGE, GAVE_UP, NEEDS_CODES, NEEDS_LEVELS, NEEDS_BODY = range(6)
MOST_LABELS = 1 << 13
ABSENT = -(2**62)
NO_CODE = 0xFFFF
"""Every true code is below 2**15, so that no union of their bits is this."""
SPARE = 32
"""How many bytes or codes an array needs beyond its last, for wide loads and whole groups."""

# Thrift's types, and Parquet's kinds of page and encodings.
_TRUE, _FALSE, _INT64, _BINARY, _STRUCT = 1, 2, 6, 8, 12
_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 0, 2, 3
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8
# The types of each struct's fields: a hex digit for each id, with id 0 on the right. 5 is an int32.
_PAGE_FIELDS, _STATISTICS_FIELDS = 0xCC0C55550, 0x6118866880
_DATA_FIELDS, _DICTIONARY_FIELDS, _DATA_V2_FIELDS = 0xC55550, 0x1550, 0xC15555550
# What is kept of a page: where its stored bytes lie, and its rows or its dictionary's entries.
# A page of the second version has _LEVELS bytes of definition levels at _START, before its body.
_START, _END, _CHECKSUM, _KIND, _VALUES, _IS_PACKED, _BODY, _BODY_SIZE, _LEVELS = range(9)
_BITS = np.array([0, 1], np.uint16)


@inline
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A number and the place after it, which lies beyond `end` if the number does."""
    value = 0
    for shift in range(0, 63, 7):
        if at >= end:
            break
        value |= (np.int64(data[at]) & 127) << shift  # type: ignore[assignment]
        at += 1
        if data[at - 1] < 128:
            return value, at
    return 0, end + 1


@inline
def _inner_fields(kind: int, field: int) -> int:
    """The fields of the header that a PageHeader has at that id, if it suits the kind of page."""
    if kind == _DATA_PAGE and field == 5:
        return _DATA_FIELDS
    if kind == _DICTIONARY_PAGE and field == 7:
        return _DICTIONARY_FIELDS
    return _DATA_V2_FIELDS if kind == _DATA_PAGE_V2 and field == 8 else 0


@inline
def _read_header(raw: Bytes, at: int, end: int, outer: Integers, inner: Integers) -> int:
    """Read a PageHeader in Thrift's compact form. Returns the place after it, or -1.

    Its numbers go to `outer` by field id, and those of the header within it to `inner`.
    """
    for field in range(8):
        outer[field] = inner[field] = ABSENT
    ids, fields, depth = on_stack(np.int64, 3), on_stack(np.int64, 3), 0
    ids[0], fields[0] = 0, _PAGE_FIELDS
    while at < end:
        step, kind, number = raw[at] >> 4, raw[at] & 15, ABSENT
        at += 1
        if not step:
            depth -= 1
            if kind or depth < 0:
                return -1 if kind else at
            continue
        ids[depth] += step
        expected = fields[depth] >> 4 * min(ids[depth], 15) & 15
        if not kind or expected != (_TRUE if kind == _FALSE else kind):
            return -1
        if kind == _STRUCT:
            depth += 1
            ids[depth] = 0
            fields[depth] = _inner_fields(outer[1], ids[0]) if depth == 1 else _STATISTICS_FIELDS
            continue
        if kind in (_TRUE, _FALSE):
            number = _FALSE - kind
        else:
            start = at
            value, at = _varint(raw, at, end)
            if kind != _INT64 and (value >> 32 or at > start + 5):
                return -1
            number = value >> 1 ^ -(value & 1)
            at += value if kind == _BINARY else 0
        if depth < 2 and ids[depth] < 8:
            (inner if depth else outer)[ids[depth]] = number
    return -1


@inline
def _read_page(raw: Bytes, at: int, is_compressed: bool, page: Integers) -> bool:
    """Describe the page at `at`, if it is whole and of a usual kind."""
    outer, inner = on_stack(np.int64, 8), on_stack(np.int64, 8)
    start = _read_header(raw, at, len(raw) - SPARE, outer, inner)
    kind, plain_size, size, rows = outer[1], outer[2], outer[3], inner[1]
    levels, encoding, is_packed = 0, inner[2], is_compressed
    if kind == _DATA_PAGE_V2:
        levels, encoding, is_packed = inner[5], inner[4], is_compressed and inner[7] != 0
        is_usual = inner[6] == 0 and inner[3] == rows and 0 <= inner[2] <= rows
    else:
        is_usual = kind == _DICTIONARY_PAGE or (inner[3] == _RLE and inner[4] != ABSENT)
    usual_encoding = _PLAIN if kind == _DICTIONARY_PAGE else _RLE_DICTIONARY
    if start < 0 or not is_usual or encoding not in (usual_encoding, _PLAIN_DICTIONARY):
        return False
    if not 0 <= levels <= size <= len(raw) - SPARE - start:
        return False
    if not (levels <= plain_size < 2**31 and 0 <= rows < 2**31):
        return False
    page[_START], page[_END], page[_CHECKSUM] = start, start + size, outer[4]
    page[_KIND], page[_VALUES], page[_IS_PACKED] = kind, rows, is_packed and size > levels
    page[_BODY], page[_BODY_SIZE] = start + levels, plain_size - levels
    page[_LEVELS] = levels if kind == _DATA_PAGE_V2 else ABSENT
    return bool(page[_IS_PACKED] or size == plain_size)


@inline
def _copy(source: Bytes, at: int, length: int, target: Bytes, to: int) -> None:
    """It reads and writes up to SPARE bytes more."""
    for done in range(0, length, SPARE):
        store_lanes(target, to + done, load_lanes(source, at + done, SPARE))


@inline
def _unsnap(raw: Bytes, at: int, end: int, size: int, out: Bytes) -> bool:
    """Decompress a Snappy body, which must make just `size` bytes."""
    stated, at = _varint(raw, at, end)
    made = 0
    while at < end:
        word: int = np.int64(load_at(np.int64, address_of(raw) + at))  # type: ignore[assignment]
        kind, length, after = word & 3, (word >> 2 & 63) + 1, word >> 8
        if kind == 0:
            extra = max(length - 60, 0)
            length = (after & (1 << 8 * extra) - 1) + 1 if extra else length
            at += 1 + extra + length
            if at > end or made + length > size:
                return False
            _copy(raw, at - length, length, out, made)
        else:
            extra = 4 if kind == 3 else kind
            distance = after & (1 << 8 * extra) - 1
            if kind == 1:
                length, distance = (word >> 2 & 7) + 4, distance | (word & 224) << 3
            if not 0 < distance <= made or made + length > size:
                return False
            if distance >= min(length, SPARE):
                _copy(out, made - distance, length, out, made)
            else:
                for to in range(made, made + length):
                    out[np.uint64(to)] = out[np.uint64(to - distance)]
            at += 1 + extra
        made += length
    return at == end and made == size == stated


@kernel
def join_bodies(raw: Bytes, most_bytes: int, out: Bytes) -> tuple[int, int, int]:
    """Join the compressed bodies of the whole pages that `raw` begins with, so that one call
    decompresses all. Returns where those pages end, and that call's sizes in and out.
    """
    page = on_stack(np.int64, 9)
    at = joined = plain = 0
    while plain < most_bytes and _read_page(raw, at, True, page):
        at = page[_END]
        if page[_IS_PACKED]:
            _copy(raw, page[_BODY], at - page[_BODY], out, joined)
            joined, plain = joined + at - page[_BODY], plain + page[_BODY_SIZE]
    return at, joined, plain


@inline
def _code_of(value: Bytes, state: Integers, slots: Integers, ends: Integers, labels: Bytes) -> int:
    """A value's place among the labels, to which it is added if new, or -1 if they are full."""
    slot = len(value)
    for byte in value:
        slot = (slot ^ np.int64(byte)) * 0x1E3779B97F4A7C15  # type: ignore[assignment]
    slot = slot >> 40 & len(slots) - 1
    while slots[slot]:
        code = int(np.int64(slots[slot])) - 1
        is_same = ends[code + 1] - ends[code] == len(value)
        for at in range(len(value) if is_same else 0):
            is_same &= labels[ends[code] + at] == value[at]
        if is_same:
            return code
        slot = slot + 1 & len(slots) - 1
    code = _new_code(len(value), state, ends, labels)
    if code >= 0:
        slots[slot] = code + 1
        for at in range(len(value)):
            labels[ends[code] + at] = value[at]
    return code


@inline
def _new_code(size: int, state: Integers, ends: Integers, labels: Bytes) -> int:
    code: int = state[LABELS]
    if code == MOST_LABELS or ends[code] + size > len(labels):
        return -1
    ends[code + 1], state[LABELS] = ends[code] + size, code + 1
    return code


@inline
def _read_dictionary(
    body: Bytes,
    entries: int,
    width: int,
    state: Integers,
    slots: Integers,
    ends: Integers,
    labels: Bytes,
    codes: Integers,
) -> bool:
    """Give each entry its code. They have one `width`, or else each begins with its size."""
    if entries > MOST_LABELS:
        return False
    at, known = 0, state[LABELS] - (state[NULL] >= 0)
    for entry in range(entries):
        size = width
        if not width:
            size, at = int(np.int64(load_at(np.uint32, address_of(body) + at))), at + 4
        if at + size > len(body):
            return False
        code, at = _code_of(body[at : at + size], state, slots, ends, labels), at + size
        if code < 0:
            return False
        codes[entry] = code
        state[ORDERS_DIFFER] |= code != entry or 0 < known != entries
    codes[entries : max(2 * entries, 256)] = NO_CODE
    state[ENTRIES] = entries
    return at == len(body)


@inline
def _unpack(data: Bytes, width: int, codes: Integers, pairs: Integers, out: Integers) -> None:
    """Fill `out` with groups of eight values of `width` bits each, least significant first."""
    address, groups, mask = address_of(data), len(out) >> 3, np.uint64((1 << width) - 1)
    if width <= 4:
        for group in range(groups):
            narrow = np.int64(load_at(np.uint32, address + group * width))
            for step in range(4):
                pair = narrow >> 2 * width * step & (1 << 2 * width) - 1
                store_lanes(out, 8 * group + 2 * step, load_lanes(pairs, 2 * pair, 2))
    elif width <= 8:
        for group in range(groups):
            word = load_at(np.uint64, address + group * width)
            for step in range(8):
                out[np.uint64(8 * group + step)] = codes[word & mask]
                word >>= np.uint64(width)
    else:
        for value in range(8 * groups):
            word = np.uint64(load_at(np.uint32, address + (value * width >> 3)))
            out[np.uint64(value)] = codes[word >> np.uint64(value * width & 7) & mask]


@inline
def _read_runs(data: Bytes, width: int, codes: Integers, rows: int, out: Integers) -> bool:
    """Fill `out[:rows]` from runs that either repeat a value or pack several."""
    pairs, at, first = on_stack(np.uint16, 512), 0, 0
    # The codes of every two narrow values side by side, which halves the look-ups.
    for pair in range(1 << 2 * width if width <= 4 else 0):
        pairs[2 * pair], pairs[2 * pair + 1] = codes[pair % (1 << width)], codes[pair >> width]
    while first < rows:
        header, at = _varint(data, at, len(data))
        length = header >> 1
        if header & 1:
            # The last run may be padded, but all that it claims must be there.
            if not 0 < length < 2**28 or at + length * width > len(data):
                return False
            groups = min(length, (rows - first + 7) >> 3)
            length = min(8 * groups, rows - first)
            _unpack(data[at:], width, codes, pairs, out[first : first + 8 * groups])
            at += groups * width
        else:
            size = (width + 7) >> 3
            if not 0 < length <= rows - first or at + size > len(data):
                return False
            value = np.int64(load_at(np.uint32, address_of(data) + at)) & ((1 << 8 * size) - 1)
            out[first : first + length] = NO_CODE if value >> width else codes[value]
            at += size
        first += length
    return True


@inline
def _read_levels(data: Bytes, rows: int, out: Integers) -> int:
    """How many rows are not null, or -1. Unless that is all, `out` says which."""
    header, after = _varint(data, 0, len(data))
    if header == 2 * rows and after < len(data) and data[after] == 1:
        return rows
    if not _read_runs(data, 1, _BITS, rows, out):
        return -1
    present = strays = 0
    for row in range(rows):
        present += out[np.uint64(row)]
        strays |= out[np.uint64(row)]
    return present if strays <= 1 else -1


@inline
def _read_codes(body: Bytes, present: int, entries: int, codes: Integers, out: Integers) -> bool:
    """The code of each row of a page that is not null."""
    width = int(np.int64(body[0])) if len(body) else 0
    if width > 16 or 1 << width > max(2 * entries, 256):
        return False
    if present and not _read_runs(body[1:], width, codes, present, out):
        return False
    seen = np.uint16(0)
    for row in range(present):
        seen = np.uint16(seen | out[np.uint64(row)])
    return bool(seen != NO_CODE)


@kernel
def read_pages(
    raw: Bytes,
    codec: int,
    width: int,
    is_optional: bool,
    wanted: int,
    out_state: Integers,
    out_body: Bytes,
    out_checksums: Integers,
    out_slots: Integers,
    out_ends: Integers,
    out_labels: Bytes,
    out_places: Integers,
    out_levels: Integers,
    out: Integers,
) -> tuple[int, int]:
    """Read on through a chunk's pages, until `out` has `wanted` codes. Returns why it ended.

    Labels lie in `out_labels` between `out_ends`, and `out_slots` is their hash table.
    `out_places` has the code of each entry of the chunk's dictionary. `out_body` is scratch, or
    holds the JOINED bodies, and `out_levels` is scratch for a page's rows. Checksums are only
    listed, each after the bounds of its page. The last SPARE bytes of `raw` are only a margin.
    """
    page, state = on_stack(np.int64, 9), out_state
    state[CHECKSUMS] = 0
    while state[FILLED] < wanted and state[ROWS_LEFT] and state[CHECKSUMS] < len(out_checksums):
        if not _read_page(raw, state[AT], codec != UNCOMPRESSED, page):
            return NO_PAGE, 0
        rows, size, first = page[_VALUES], page[_BODY_SIZE], state[FILLED]
        is_dictionary = page[_KIND] == _DICTIONARY_PAGE
        if is_dictionary != (state[ENTRIES] < 0) or (not is_dictionary and rows > state[ROWS_LEFT]):
            return GAVE_UP, 0
        if not is_dictionary and first + rows + SPARE > len(out):
            return NEEDS_CODES, first + rows
        if is_optional and rows + SPARE > len(out_levels):
            return NEEDS_LEVELS, rows
        body = raw[page[_BODY] : page[_END]]
        if page[_IS_PACKED] and codec == JOINED:
            body = out_body[state[JOINED_AT] : state[JOINED_AT] + size]
            state[JOINED_AT] += size
        elif page[_IS_PACKED]:
            if size + SPARE > len(out_body):
                return NEEDS_BODY, size
            if not _unsnap(raw, page[_BODY], page[_END], size, out_body):
                return GAVE_UP, 0
            body = out_body[:size]
        state[AT] = page[_END]
        if page[_CHECKSUM] != ABSENT:
            for field in range(3):
                out_checksums[state[CHECKSUMS], field] = page[field]
            state[CHECKSUMS] += 1
        if is_dictionary:
            if not _read_dictionary(
                body, rows, width, state, out_slots, out_ends, out_labels, out_places
            ):
                return GAVE_UP, 0
            continue

        present = rows
        if is_optional:
            levels = raw[page[_START] : page[_BODY]]
            if page[_LEVELS] == ABSENT:
                end = 4 + np.int64(load_at(np.uint32, address_of(body)))
                if end > len(body):
                    return GAVE_UP, 0
                levels, body = body[4:end], body[end:]
            present = _read_levels(levels, rows, out_levels)
        if present < 0 or not _read_codes(body, present, state[ENTRIES], out_places, out[first:]):
            return GAVE_UP, 0
        if present < rows and state[NULL] < 0:
            state[NULL] = _new_code(width, state, out_ends, out_labels)
            if state[NULL] < 0:
                return GAVE_UP, 0
        # From the end, so that each value moves to its row before its place is written over.
        row, null = rows, state[NULL]
        while present < row:
            row -= 1
            present -= out_levels[row]
            out[first + row] = out[first + present] if out_levels[row] else null
        state[FILLED] += rows
        state[ROWS_LEFT] -= rows
    return PAUSED, 0
