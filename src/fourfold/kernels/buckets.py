"""The fixed hash from a cluster's id to its bucket.

A whole number, or text that spells one, is hashed by its last 64 bits. Other text is first folded
to a number, without the spaces round it. All missing ids share one bucket.
"""

from typing import Any

import numpy as np

from fourfold.kernels.runtime.dtypes import Bytes, Integer, Integers, Word
from fourfold.kernels.runtime.intrinsics import address_of, load_at
from fourfold.kernels.runtime.jit import inline, kernel

MISSING_BUCKET = 0
# The first two rounds of SplitMix64, of which the top five bits are taken.
_FIRST, _SECOND, _THIRD = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_STEP, _MIX, _REMIX = np.uint64(_FIRST), np.uint64(_SECOND), np.uint64(_THIRD)
_MISSING = np.array(
    [int.from_bytes(x) for x in (b"", b"NA", b"NaN", b"nan", b"null", b"NULL", b"None")], np.uint64
)
_SPACE, _MINUS, _POINT, _ZERO, _NINE = b" -.09"
_PAIR, _LONGEST_NUMBER = 16, 23
# For each size up to a pair of words, the bits of either word that the text fills.
_FILLED = np.array(
    [[256**size - 1 >> shift & 2**64 - 1 for shift in (0, 64)] for size in range(_PAIR + 1)],
    np.uint64,
)


@inline
def _bucket(number: Word) -> Word:
    mixed = number + _STEP
    mixed = (mixed ^ mixed >> np.uint64(30)) * _MIX
    return (mixed ^ mixed >> np.uint64(27)) * _REMIX >> np.uint64(59)


def bucket_tensor(ids: Any) -> Any:
    """The same of int64 in torch, whose shifts copy the sign."""
    mixed = ids + (_FIRST - 2**64)
    mixed = (mixed ^ (mixed >> 30 & 2**34 - 1)) * (_SECOND - 2**64)
    return (mixed ^ (mixed >> 27 & 2**37 - 1)) * (_THIRD - 2**64) >> 59 & 31


@kernel
def bucket_numbers(ids: Integers, out: Bytes) -> None:
    for row in range(len(ids)):
        out[row] = _bucket(np.uint64(np.int64(ids[row])))


@inline
def _spelled(data: Bytes, start: Integer, stop: Integer) -> tuple[Word, bool]:
    """The whole number that some text spells, and whether it spells one."""
    first = start + (data[start] == _MINUS)
    # A column of whole numbers that has gaps is often saved as 7.0.
    if stop - first > 2 and data[stop - 2] == _POINT and data[stop - 1] == _ZERO:
        stop -= 2
    number = np.uint64(0)
    if not 0 < stop - first <= 20 or (data[first] == _ZERO and stop - first > 1):
        return number, False
    for at in range(first, stop):
        digit = np.uint64(data[np.uint64(at)]) - np.uint64(_ZERO)
        if digit > np.uint64(9):
            return number, False
        number = number * np.uint64(10) + digit
    return np.uint64(0) - number if first > start else number, True


@inline
def _is_missing(data: Bytes, start: Integer, stop: Integer) -> bool:
    packed, found = np.uint64(0), False
    for at in range(start, stop):
        packed = packed << np.uint64(8) | np.uint64(data[np.uint64(at)])
    for word in range(len(_MISSING)):
        found |= packed == _MISSING[word]
    return found


@inline
def _with_word(folded: Word, word: Word) -> Word:
    return (folded ^ folded >> np.uint64(32)) * _STEP + word


@inline
def _last_words(data: Bytes, start: Integer, stop: Integer) -> tuple[Word, Word]:
    """A pair of words, filled out with zeros."""
    if start + _PAIR <= len(data):
        at, size = address_of(data) + start, np.uint64(stop - start)
        low, high = load_at(np.uint64, at), load_at(np.uint64, at + 8)
        return low & _FILLED[size, 0], high & _FILLED[size, 1]
    low = high = np.uint64(0)
    for place in range(stop - start):
        byte = np.uint64(data[start + place]) << np.uint64(8 * place & 63)
        low, high = (low | byte, high) if place < 8 else (low, high | byte)
    return low, high


@inline
def _folded(data: Bytes, start: Integer, stop: Integer) -> Word:
    """In pairs of words, since a step for each byte would cost more than the counting does."""
    folded = np.uint64(0)
    while stop - start > _PAIR:
        folded = _with_word(folded, load_at(np.uint64, address_of(data) + start))
        folded = _with_word(folded, load_at(np.uint64, address_of(data) + start + 8))
        start += _PAIR
    low, high = _last_words(data, start, stop)
    return _with_word(_with_word(folded, low), high)


@inline
def _bucket_of_text(data: Bytes, start: Integer, stop: Integer) -> Word:
    while start < stop and data[np.uint64(start)] <= _SPACE:
        start += 1
    while start < stop and data[np.uint64(stop - 1)] <= _SPACE:
        stop -= 1
    if stop - start <= 4 and _is_missing(data, start, stop):
        return np.uint64(MISSING_BUCKET)
    if stop - start <= _LONGEST_NUMBER and data[np.uint64(start)] <= _NINE:
        number, is_whole = _spelled(data, start, stop)
        if is_whole:
            return _bucket(number)
    return _bucket(_folded(data, start, stop))


@kernel
def bucket_texts(data: Bytes, ends: Integers, out: Bytes) -> None:
    row = 0
    while True:
        # The usual row has a loop to itself, so that all it needs stays in registers.
        while True:
            if row == len(out):
                return
            start, stop = np.int64(ends[np.uint64(row)]), np.int64(ends[np.uint64(row + 1)])
            if not 4 < stop - start <= _PAIR or start + _PAIR > len(data):
                break
            if data[np.uint64(start)] <= _NINE or data[np.uint64(stop - 1)] <= _SPACE:
                break
            out[np.uint64(row)] = _bucket(_folded(data, start, stop))
            row += 1
        out[np.uint64(row)] = _bucket_of_text(data, start, stop)
        row += 1
