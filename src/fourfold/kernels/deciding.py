"""Loops that turn scores into predictions. A row with a NaN gets the code after the last class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold.kernels.intrinsics import address_of, on_stack, prefetch, trailing_zeros
from fourfold.kernels.jit import inline, kernel
from fourfold.kernels.lanes import (
    LANES,
    equal_bits,
    first_lanes,
    greater,
    greatest,
    load_lanes,
    nan_bits,
)

Array = NDArray[Any]

_PLANE_BLOCK = 1024
_BYTES_AHEAD = 2048


@kernel
def apply_threshold(scores: Array, threshold: float, out: Array) -> bool:
    """Returns whether any score is NaN, as the other kernels here do."""
    any_nan = False
    for row in range(len(scores)):
        score = np.float64(scores[row])
        any_nan |= score != score
        out[row] = 2 if score != score else score >= threshold
    return any_nan


@inline
def _argmax_plain(scores: Array, at: int, classes: int) -> int:
    best = 0
    for column in range(classes):
        if scores[at + column] != scores[at + column]:
            return classes
        if scores[at + column] > scores[at + best]:
            best = column
    return best


@inline
def _argmax_few(scores: Array, at: int, classes: int) -> Any:
    """Up to one vector of classes. Its load runs on into the next row."""
    lanes = first_lanes(load_lanes(scores, at), classes)
    best = trailing_zeros(equal_bits(lanes, greatest(lanes)))
    return classes if nan_bits(lanes, lanes) else best


@inline
def _argmax_some(scores: Array, at: int, classes: int) -> Any:
    """Up to two vectors, which overlap."""
    left, right = load_lanes(scores, at), load_lanes(scores, at + classes - LANES)
    top = greatest(greater(left, right))
    places = equal_bits(left, top) | equal_bits(right, top) << np.uint64(classes - LANES)
    return classes if nan_bits(left, right) else trailing_zeros(places)


@inline
def _argmax_many(scores: Array, at: int, classes: int) -> Any:
    """The greatest score first, then its place while the row is still in the nearest cache."""
    end = at + classes - LANES
    left, right = load_lanes(scores, end - LANES), load_lanes(scores, end)
    nans = nan_bits(left, right)
    for place in range(at, end - LANES, 2 * LANES):
        prefetch(address_of(scores) + place * scores.itemsize + _BYTES_AHEAD)
        one, other = load_lanes(scores, place), load_lanes(scores, place + LANES)
        left, right, nans = greater(left, one), greater(right, other), nans | nan_bits(one, other)
    if nans:
        return classes
    top = greatest(greater(left, right))
    # One branch for 64 classes, since it cannot be predicted.
    for start in range(at, at + classes, 64):
        places = np.uint64(0)
        for place in range(start, min(start + 64, end), LANES):
            places |= equal_bits(load_lanes(scores, place), top) << np.uint64(place - start)
        if places:
            return start - at + trailing_zeros(places)
    return end - at + trailing_zeros(equal_bits(load_lanes(scores, end), top) | np.uint64(128))


@kernel
def argmax_rows(scores: Array, classes: int, out: Array) -> bool:
    """The first greatest of each row's scores, which lie side by side in a flat array."""
    any_nan, done = False, len(out)
    if classes <= LANES:
        done = max(len(out) - LANES, 0)
        for row in range(done):
            out[row] = _argmax_few(scores, row * classes, classes)
    elif classes <= 2 * LANES:
        for row in range(done):
            prefetch(address_of(scores) + row * classes * scores.itemsize + _BYTES_AHEAD)
            out[row] = _argmax_some(scores, row * classes, classes)
    else:
        for row in range(done):
            out[row] = _argmax_many(scores, row * classes, classes)
    for row in range(done, len(out)):
        out[row] = _argmax_plain(scores, row * classes, classes)
    for row in range(len(out)):
        any_nan |= out[row] == out.dtype.type(classes)
    return any_nan


@kernel
def argmax_planes(scores: Array, classes: int, plane: int, first: int, out: Array) -> bool:
    """The same from row `first` on, where the flat array's axes are (item, class, plane)."""
    tops = on_stack(scores.dtype.type, _PLANE_BLOCK)
    bests = on_stack(np.int32, _PLANE_BLOCK)
    any_nan, done = False, 0
    while done < len(out):
        item, place = divmod(first + done, plane)
        size = min(_PLANE_BLOCK, plane - place, len(out) - done)
        for i in range(size):
            tops[i], bests[i] = -np.inf, 0
        for column in range(classes):
            at = np.uint64((item * classes + column) * plane + place)
            for i in range(size):
                score, top, best = scores[at + np.uint64(i)], tops[i], bests[i]
                wins = (score > top) | (score != score)
                tops[i] = score if wins else top
                bests[i] = np.int32(column) if wins else best
        for i in range(size):
            any_nan |= tops[i] != tops[i]
            out[np.uint64(done + i)] = np.int32(classes) if tops[i] != tops[i] else bests[i]
        done += size
    return any_nan
