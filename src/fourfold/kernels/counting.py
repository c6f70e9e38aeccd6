"""Loops that count rows into a table. Codes come as unsigned integers of any width."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold.kernels.intrinsics import address_of, load, on_stack, popcount, prefetch
from fourfold.kernels.jit import brief_kernel, inline, kernel

Array = NDArray[Any]

_BLOCK = 256
_AHEAD = 1024

LOOKUP_HEADER = 3


@inline
def _fetch_ahead(array: Array, start: int) -> None:
    # The scatter reads no input, so without this memory would idle for half of every block.
    first = address_of(array) + (start + _AHEAD) * array.itemsize
    for line in range(_BLOCK * array.itemsize // 64):
        prefetch(first + 64 * line)


@kernel
def count_cells(
    truth: Array,
    pred: Array,
    groups: Array | None,
    weights: Array | None,
    lows: tuple[int, int, int],
    bits: tuple[int, int, int],
    copy_bits: int,
    diagonal: int | None,
    out: Array,
) -> int:
    """Count rows until a block has a code outside its range, and return how many were counted.

    A column's range is 2**bits codes from its low. `out` has the axes (group, truth, prediction,
    copy): with several copies, a run of equal rows does not wait on its own last store. Weighted,
    a last axis holds the sum, what rounding lost, and the rows. Where `diagonal` is given, hits go
    to a compact table at that cell, since the diagonal of a wide one fits in no cache.
    """
    cells = on_stack(np.uint32, _BLOCK)
    as_truth, as_pred, u32 = truth.dtype.type, pred.dtype.type, np.uint32
    pred_shift, copies = u32(copy_bits & 31), u32((1 << copy_bits) - 1)
    truth_shift = u32((copy_bits + bits[1]) & 31)
    for start in range(0, len(truth), _BLOCK):
        size = min(_BLOCK, len(truth) - start)
        first = np.uint64(start)
        seen_truth, seen_pred = as_truth(0), as_pred(0)
        for i in range(size):
            t = as_truth(truth[first + np.uint64(i)] - as_truth(lows[0]))
            p = as_pred(pred[first + np.uint64(i)] - as_pred(lows[1]))
            seen_truth, seen_pred = as_truth(seen_truth | t), as_pred(seen_pred | p)
            cell = u32(u32(u32(t) << truth_shift) | u32(u32(p) << pred_shift))
            if diagonal is not None:
                cell = u32(diagonal + (u32(t) << 2) + (i & 3)) if u32(t) == u32(p) else cell
            cells[i] = u32(cell | (u32(i) & copies))
        if np.uint64(seen_truth) >> np.uint64(bits[0]) | np.uint64(seen_pred) >> np.uint64(bits[1]):
            return start
        if groups is not None:
            as_group = groups.dtype.type
            seen_group, group_shift = as_group(0), u32((truth_shift + bits[0]) & 31)
            for i in range(size):
                g = as_group(groups[first + np.uint64(i)] - as_group(lows[2]))
                seen_group = as_group(seen_group | g)
                cells[i] |= u32(u32(g) << group_shift)
            if np.uint64(seen_group) >> np.uint64(bits[2]):
                return start
            _fetch_ahead(groups, start)
        _fetch_ahead(truth, start)
        _fetch_ahead(pred, start)
        if weights is None:
            for i in range(size):
                out[cells[i]] += u32(1)
        else:
            for i in range(size):
                at, weight = np.uint64(cells[i]) << np.uint64(2), weights[first + np.uint64(i)]
                before = out[at]
                total = before + weight
                taken = total - before
                out[at] = total
                out[at + np.uint64(1)] += (before - (total - taken)) + (weight - taken)
                out[at + np.uint64(2)] += weight != 0
    return len(truth)


@kernel
def count_two_classes(truth: Array, pred: Array, out: Array) -> int:
    """Like `count_cells`, for 0 and 1 in one type. `out` gets the ones of each, and of both.

    The rows of a 64-bit word are added side by side, each in its own lane.
    """
    lane_bits = 8 * truth.itemsize
    per_word = 8 // truth.itemsize
    lane = ~np.uint64(0) >> np.uint64(64 - lane_bits)
    ones = ~np.uint64(0) // lane
    words = len(truth) // per_word
    # A byte lane holds the sum of 255 words.
    step = 224 if truth.itemsize == 1 else 4096
    for start in range(0, words, step):
        truths = preds = both = seen = np.uint64(0)
        truth_at, pred_at = address_of(truth) + 8 * start, address_of(pred) + 8 * start
        for word in range(min(step, words - start)):
            t, p = load(np.uint64, truth_at + 8 * word), load(np.uint64, pred_at + 8 * word)
            truths, preds, both, seen = truths + t, preds + p, both + (t & p), seen | t | p
        if seen & ~ones:
            return start * per_word
        for shift in range(0, 64, lane_bits):
            out[0] += truths >> np.uint64(shift) & lane
            out[1] += preds >> np.uint64(shift) & lane
            out[2] += both >> np.uint64(shift) & lane
    for row in range(words * per_word, len(truth)):
        if truth[row] > 1 or pred[row] > 1:
            return row
        out[0] += truth[row]
        out[1] += pred[row]
        out[2] += truth[row] & pred[row]
    return len(truth)


@inline
def _word(bits: Array, offset: int, word: int) -> Any:
    at = address_of(bits) + 8 * word
    # In two steps, since a shift by 64 is undefined.
    above = load(np.uint64, at + 8) << np.uint64(1) << np.uint64(63 - offset)
    return load(np.uint64, at) >> np.uint64(offset) | above


@inline
def _bit(bits: Array, place: int) -> Any:
    return np.uint64(bits[place >> 3] >> (place & 7) & 1)


@kernel
def count_packed(
    truth: Array, truth_offset: int, pred: Array, pred_offset: int, rows: int, out: Array
) -> None:
    """Like `count_two_classes`, for bits that start at an offset below 8."""
    truths = preds = both = 0
    words = max(rows // 64 - 1, 0)
    for word in range(words):
        t, p = _word(truth, truth_offset, word), _word(pred, pred_offset, word)
        truths, preds, both = truths + popcount(t), preds + popcount(p), both + popcount(t & p)
    for row in range(64 * words, rows):
        t, p = _bit(truth, truth_offset + row), _bit(pred, pred_offset + row)
        truths, preds, both = truths + popcount(t), preds + popcount(p), both + popcount(t & p)
    out[0], out[1], out[2] = truths, preds, both


@inline
def _look_up(lookup: Array, value: Any) -> Any:
    last = np.uint64(len(lookup) - LOOKUP_HEADER - 1)
    return lookup[min(np.uint64(np.int64(value) - lookup[0]), last) + np.uint64(LOOKUP_HEADER)]


@brief_kernel
def count_known(truth: Array, pred: Array, out_lookup: Array, out: Array) -> bool:
    """Count a small batch straight into a table. If a label is new, undo that and return False.

    The lookup holds the lowest value, the ignored label (or the least int64) and the rows ignored;
    then the code of each value from the lowest, or -1; then a last -1.
    """
    if len(truth) != len(pred):
        return False
    ignore, ignored, stop, step = out_lookup[1], 0, len(truth), 1
    while True:
        for row in range(stop):
            t, p = _look_up(out_lookup, truth[row]), _look_up(out_lookup, pred[row])
            if np.int64(truth[row]) == ignore and ignore != -(1 << 63):
                ignored += step
            elif (t | p) >= 0:
                out[np.uint64(t), np.uint64(p)] += step
            else:
                stop = row
                break
        else:
            out_lookup[2] += ignored
            return step > 0
        step = -1
