"""The fixed hash from a cluster's id to its bucket.

A whole number, or text that spells one, is hashed by its last 64 bits. Other text is first made a
number by FNV-1a, without the spaces round it. All missing ids share one bucket.
"""

from typing import Any

import numpy as np

from fourfold.kernels.runtime.dtypes import Bytes, Integers, Word
from fourfold.kernels.runtime.jit import inline, kernel

MISSING_BUCKET = 0
# The first two rounds of SplitMix64, of which the top five bits are taken.
_FIRST, _SECOND, _THIRD = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_STEP, _MIX, _REMIX = np.uint64(_FIRST), np.uint64(_SECOND), np.uint64(_THIRD)
_MISSING = np.array(
    [int.from_bytes(x) for x in (b"", b"NA", b"NaN", b"nan", b"null", b"NULL", b"None")], np.uint64
)
_SPACE, _MINUS, _POINT, _ZERO = b" -.0"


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


@kernel
def bucket_texts(data: Bytes, ends: Integers, out: Bytes) -> None:
    for row in range(len(out)):
        start, stop = np.int64(ends[row]), np.int64(ends[row + 1])
        while start < stop and data[start] <= _SPACE:
            start += 1
        while start < stop and data[stop - 1] <= _SPACE:
            stop -= 1
        hashed, packed, number = _FNV_START, np.uint64(0), np.uint64(0)
        first = start + (start < stop and data[start] == _MINUS)
        # A column of whole numbers that has gaps is often saved as 7.0.
        has_point = stop - first > 2 and data[stop - 2] == _POINT and data[stop - 1] == _ZERO
        last = stop - 2 * has_point
        is_whole = 0 < last - first <= 20 and (data[first] != _ZERO or last - first == 1)
        for at in range(start, stop):
            byte = np.uint64(data[np.uint64(at)])
            hashed, packed = (hashed ^ byte) * _FNV_PRIME, packed << np.uint64(8) | byte
            if first <= at < last:
                digit = byte - np.uint64(_ZERO)
                is_whole &= digit < np.uint64(10)
                number = number * np.uint64(10) + digit
        if is_whole:
            hashed = np.uint64(0) - number if first > start else number
        out[row] = _bucket(hashed)
        for word in range(len(_MISSING) if stop - start <= 4 else 0):
            if packed == _MISSING[word]:
                out[row] = MISSING_BUCKET
