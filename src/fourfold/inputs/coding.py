"""A slice of any column as small integer codes, and the values that they stand for.

Nothing here validates a value. That is done later, once for each code that a counted row has.
"""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.inputs.arrays import Array
from fourfold.inputs.arrow import (
    ArrowArray,
    Bits,
    ColumnSlice,
    bits_in,
    items_in,
    numeric_dtype,
    type_name,
    validity,
)
from fourfold.inputs.labels import TooMany
from fourfold.kernels.encoding import encode_bytes, mark_nulls

Lookup = Callable[[Array], list[object]]

_NARROW_RANGE, _WIDEST_RANGE = 1 << 11, 1 << 20
_SAMPLE = 2048
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


@dataclass(slots=True)
class Coded:
    """Rows as codes, which lie in the 2**bits from `low` on. `lookup` takes them less `low`."""

    data: Array | Bits
    low: int
    bits: int
    lookup: Lookup
    widen: Callable[[int | None], "Coded"] | None = None
    """Set where the range is a guess. It gives one that holds the rows near one, or all rows."""
    whole: bool = False
    """Whether each value is the whole number `low` plus its code."""

    @property
    def codes(self) -> Array:
        if isinstance(self.data, Bits):
            self.data = self.data.unpacked()
        return self.data

    @property
    def wrapped_low(self) -> int:
        """`low` as an int64 with the same last bits."""
        return self.low - 2**64 if self.low >= 2**63 else self.low

    def certain(self) -> "Coded":
        return self if self.widen is None else self.widen(None)

    def from_zero(self) -> Array:
        codes = self.codes
        if self.low:
            codes = codes - codes.dtype.type(self.low % 256**codes.itemsize)
        # NumPy 2.0 will not index with uint64.
        return codes.view(np.int64) if codes.itemsize == 8 else codes

    def through(self, outer: Callable[[list[object]], list[object]]) -> "Coded":
        """The same rows, with `outer` applied to the values."""
        inner, widen = self.lookup, self.widen
        return Coded(
            self.data,
            self.low,
            self.bits,
            lambda codes: outer(inner(codes)),
            widen and (lambda row: widen(row).through(outer)),
        )


def listing(codes: Array | Bits, values: Sequence[object]) -> Coded:
    bits = max(len(values) - 1, 1).bit_length()
    return Coded(codes, 0, bits, lambda used: [values[code] for code in used.tolist()])


def encode(part: ColumnSlice, most: int) -> Coded:
    """Code a one-dimensional NumPy or Arrow array. Beyond `most` values it may give up."""
    if isinstance(part, np.ma.MaskedArray):
        mask = np.ma.getmask(part)
        coded = encode(np.asarray(part.data), most)
        return with_nulls(coded, Bits.of(~np.asarray(mask))) if mask.any() else coded
    if not isinstance(part, np.ndarray):
        return _encode_arrow(part, most)
    kind = part.dtype.kind
    if kind in "iu":
        if not (part.dtype.isnative and part.flags.c_contiguous and part.flags.aligned):
            part = np.array(part, part.dtype.newbyteorder("="))
        return _encode_integers(part, most)
    if kind == "b":
        flags = _encode_integers(np.ascontiguousarray(part).view(np.uint8), 256)
        return flags.through(lambda values: [bool(value) for value in values])
    if kind in "fSUM" and part.itemsize:
        return _encode_fixed(np.ascontiguousarray(part), most)
    return _encode_objects(part.tolist())


def with_nulls(coded: Coded, valid: Bits | None, value: object = None) -> Coded:
    """Give the rows that are not valid a code of their own, which stands for `value`."""
    if valid is None:
        return coded
    null = 1 << coded.bits
    codes: Array = np.empty(valid.length, np.uint16 if coded.bits < 16 else np.uint32)
    if not mark_nulls(coded.codes, coded.wrapped_low, valid.data, valid.offset, null, codes):
        return with_nulls(coded.certain(), valid, value)

    def lookup(used: Array) -> list[object]:
        return [*coded.lookup(used[:-1]), value] if null in used[-1:] else coded.lookup(used)

    return Coded(codes, 0, coded.bits + 1, lookup)


def _encode_integers(values: Array, most: int) -> Coded:
    """Integers in a narrow range are their own codes. The range is guessed, to save a pass."""
    if len(values) <= 8 * _SAMPLE:
        return _covering(values, most, int(values.min()), int(values.max()), sure=True)
    # The start shows the usual labels, and a stride those of sorted rows.
    sample = np.concatenate([values[:_SAMPLE], values[:: -(len(values) // 32)]])
    return _covering(values, most, int(sample.min()), int(sample.max()), sure=False)


def _covering(values: Array, most: int, low: int, high: int, sure: bool) -> Coded:
    if high - low >= _NARROW_RANGE and _are_sparse(values, high - low):
        return _encode_fixed(values, most)
    low = 0 if 0 <= low <= max(high - low, 8) else low
    bits = max(high - low, 1).bit_length()
    # The range must not wrap round the end of the type.
    first = min(low, (1 << (8 * values.itemsize - (values.dtype.kind == "i"))) - (1 << bits))

    def widen(row: int | None) -> Coded:
        near = values if row is None else values[row : row + 32 * _SAMPLE]
        wider = min(low, int(near.min())), max(high, int(near.max()))
        return _covering(values, most, *wider, sure=row is None)

    return Coded(
        values.view(_UNSIGNED[values.itemsize]),
        first,
        bits,
        lambda used: [first + code for code in used.tolist()] if first else used.tolist(),
        None if sure else widen,
        whole=True,
    )


def _are_sparse(values: Array, span: int) -> bool:
    """Whether few of the integers in a wide range occur, so that hashing them shrinks the table."""
    if span >= min(_WIDEST_RANGE, 8 * len(values)):
        return True
    return len(np.unique(values[:_SAMPLE])) <= _SAMPLE // 4


def _encode_objects(values: list[object]) -> Coded:
    try:
        places = {value: place for place, value in enumerate(dict.fromkeys(values))}
        codes = np.fromiter(map(places.__getitem__, values), np.uint32, len(values))
    except TypeError:  # Something cannot be hashed, and is refused if its row counts.
        return listing(np.arange(len(values), dtype=np.uint32), values)
    return listing(codes, list(places))


def _hash(
    rows: int,
    most: int,
    values_of: Callable[[Array], list[object]],
    data: Array,
    *,
    width: int = 0,
    offsets: Array | None = None,
    buffers: Array | None = None,
) -> Coded:
    """`values_of` is given the row, address and size of each value's first appearance."""
    for room, slots in ((128, 1 << 11), (8192, 1 << 15), (1 << 17, 1 << 19), (rows, 0)):
        room = min(room, most, rows)
        table = np.zeros(4 * (slots or 1 << (2 * room).bit_length()), np.uint64)
        found = np.empty((room, 3), np.int64)
        codes: Array = np.empty(rows, np.uint16 if room < 65_535 else np.uint32)
        done, count = encode_bytes(data, width, offsets, buffers, table, found, codes)
        if done == rows or room == most:
            break
    codes[done:] = count

    def lookup(used: Array) -> list[object]:
        if count in used[-1:]:
            return [*values_of(found[used[:-1]]), TooMany]
        return values_of(found[used])

    return Coded(codes, 0, max(count - (done == rows), 1).bit_length(), lookup)


def _encode_fixed(values: Array, most: int) -> Coded:
    def values_of(found: Array) -> list[object]:
        distinct = values[found[:, 0]]
        return list(distinct) if values.dtype.kind == "M" else distinct.tolist()

    return _hash(len(values), most, values_of, values.view(np.uint8), width=values.itemsize)


def _encode_arrow(array: ArrowArray, most: int) -> Coded:
    kind = type_name(array)
    if dtype := numeric_dtype(array):
        coded = encode(items_in(array, dtype), most)
    elif kind == "bool":
        coded = listing(bits_in(array, 1), (False, True))
    elif kind.removeprefix("large_").removesuffix("_view") in ("string", "binary"):
        coded = _encode_strings(array, kind, most)
    elif kind == "dictionary":
        dictionary = array.dictionary
        return encode(array.indices, most).through(lambda places: _entries(dictionary, places))
    elif kind.startswith(("date", "time", "decimal")):
        width = array.type.byte_width
        data = items_in(array, f"V{width}").view(np.uint8)
        return _hash_scalars(array, most, data, width)
    else:
        return _encode_objects(array.to_pylist())
    return with_nulls(coded, validity(array))


def _hash_scalars(array: ArrowArray, most: int, data: Array, width: int) -> Coded:
    if array.null_count:
        # A null's bytes may equal a value's, and be the first appearance that is looked up.
        import pyarrow as pa

        whole = pa.Array.from_buffers(
            array.type, len(array), [None, array.buffers()[1]], offset=array.offset
        )
        return with_nulls(_hash_scalars(whole, most, data, width), validity(array))
    return _hash(
        len(array), most, lambda found: [array[row] for row in found[:, 0]], data, width=width
    )


def _encode_strings(array: ArrowArray, kind: str, most: int) -> Coded:
    buffers = array.buffers()

    # The default argument keeps the array alive for as long as addresses in it may be read.
    def values_of(found: Array, owner: ArrowArray = array) -> list[object]:
        return [ctypes.string_at(address, size) for _, address, size in found.tolist()]

    if kind.endswith("_view"):
        places = [(each.address, each.size) if each else (0, 0) for each in buffers[2:]]
        table = np.array(places, np.int64).reshape(-1, 2)
        views = items_in(array, "V16").view(np.uint8)
        return _hash(len(array), most, values_of, views, buffers=table)
    offsets = items_in(array, np.int64 if kind.startswith("large") else np.int32, extra=1)
    data = np.frombuffer(buffers[2] or b"", np.uint8)
    return _hash(len(array), most, values_of, data, offsets=offsets)


def _entries(dictionary: ArrowArray, places: list[object]) -> list[object]:
    entries = dictionary.to_pylist() if len(dictionary) <= 8 * len(places) else dictionary
    return [entries[place] if isinstance(place, int) else place for place in places]


def with_key_part(keys: Coded, part: Coded, most: int) -> Coded:
    """The codes of each row's key with one more part."""
    pairs = keys.from_zero().astype(np.int64)
    pairs <<= part.bits
    np.bitwise_or(pairs, part.from_zero(), out=pairs, dtype=np.int64, casting="unsafe")

    def unpack(values: list[object]) -> list[object]:
        whole = np.array([value for value in values if value is not TooMany], np.int64)
        sides = []
        for coded, codes in ((keys, whole >> part.bits), (part, whole & ((1 << part.bits) - 1))):
            used, places = np.unique(codes, return_inverse=True)
            found = coded.lookup(used)
            sides.append([found[place] for place in places.tolist()])
        longer = [key if key is TooMany else (*key, x) for key, x in zip(*sides, strict=True)]
        return [*longer, *[TooMany] * (len(values) - len(whole))]

    return encode(pairs, most).through(unpack)
