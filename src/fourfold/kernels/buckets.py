"""The fixed hash from a cluster's id to its bucket.

A whole number, or text that spells one, is hashed by its last 64 bits. Other text is first made a
number by FNV-1a, without the spaces round it. All missing ids share one bucket.
"""

from typing import Any

import numpy as np

from fourfold.kernels.runtime.dtypes import Bytes, Integer, Integers, Word
from fourfold.kernels.runtime.jit import inline, kernel

MISSING_BUCKET = 0
# The first two rounds of SplitMix64, of which the top five bits are taken.
_FIRST, _SECOND, _THIRD = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_STEP, _MIX, _REMIX = np.uint64(_FIRST), np.uint64(_SECOND), np.uint64(_THIRD)
_MISSING = np.array(
    [int.from_bytes(x) for x in (b"", b"NA", b"NaN", b"nan", b"null", b"NULL", b"None")], np.uint64
)
_SPACE, _MINUS, _POINT, _ZERO, _NINE = b" -.09"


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


@kernel
def bucket_texts(data: Bytes, ends: Integers, out: Bytes) -> None:
    for row in range(len(out)):
        start, stop = np.int64(ends[row]), np.int64(ends[row + 1])
        while start < stop and data[np.uint64(start)] <= _SPACE:
            start += 1
        while start < stop and data[np.uint64(stop - 1)] <= _SPACE:
            stop -= 1
        if stop - start <= 4 and _is_missing(data, start, stop):
            out[row] = MISSING_BUCKET
            continue
        if data[np.uint64(start)] <= _NINE:
            number, is_whole = _spelled(data, start, stop)
            if is_whole:
                out[row] = _bucket(number)
                continue
        hashed, at = _FNV_START, np.uint64(start)
        while at < np.uint64(stop):
            hashed, at = (hashed ^ np.uint64(data[at])) * _FNV_PRIME, at + np.uint64(1)
        out[row] = _bucket(hashed)
