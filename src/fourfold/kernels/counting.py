"""Loops that count rows into a table. Codes come as unsigned integers of any width."""

import numpy as np

from fourfold.kernels.runtime.dtypes import Bytes, Integer, Integers, Numbers, Reals, Word, Words
from fourfold.kernels.runtime.intrinsics import (
    address_of,
    item_size,
    on_stack,
    pointer_to,
    popcount,
    prefetch,
)
from fourfold.kernels.runtime.jit import brief_kernel, inline, kernel
from fourfold.kernels.runtime.lanes import (
    as_bits,
    convert,
    lane,
    load_lanes,
    splat,
    store_lanes,
    where,
)

LOOKUP_HEADER = 4
_SHORT_BLOCK, _LONG_BLOCK, _LANES = 64, 512, 32
_WORDS, _BYTES_AHEAD = 4, 2048
NARROW_CELLS, WIDE_CELLS = np.arange(_LANES, dtype=np.uint16), np.arange(_LANES, dtype=np.uint32)
"""The places in a vector, in a type that can number all the entries of the table."""


@inline
def _codes(
    array: Integers, row: int, low: int, bits: int, places: Integers
) -> tuple[Integers, bool]:
    """A vector of codes from zero, and whether any lies outside its range."""
    # The scatter reads no input, so without this memory would idle for half of every block.
    for byte in range(0, _LANES * item_size(array), 64):
        prefetch(address_of(array) + row * item_size(array) + byte + _BYTES_AHEAD)
    kind = array.dtype.type
    codes = load_lanes(array, row, _LANES) - splat(kind(low), _LANES)
    outside = (codes & splat(kind(-1 << bits), _LANES)) != splat(kind(0), _LANES)
    return convert(places.dtype.type, codes), as_bits(outside) != 0


@inline
def _code(array: Integers, row: int, low: int) -> Integer:
    kind = array.dtype.type
    return np.int64(min(np.uint64(kind(array[row] - kind(low))), np.uint64(1 << 40)))


@inline
def _all(value: int, places: Integers) -> Integers:
    return splat(places.dtype.type(value), _LANES)


@kernel
def count_cells(
    truth: Integers,
    pred: Integers,
    groups: Integers | None,
    weights: Reals | None,
    lows: tuple[int, int, int],
    bits: tuple[int, int, int],
    copy_bits: int,
    places: Integers,
    out_carries: Integers | None,
    out: Numbers,
) -> int:
    """Count rows until a block has a code outside its range, and return how many were counted.

    A column's range is 2**bits codes from its low. `out` has the axes (group, truth, prediction,
    copy): with several copies, a run of equal rows does not wait on its own last store. Weighted,
    a last axis holds the sum, what rounding lost, the sum of squares, and the rows.

    A table that fits in no cache is given `out_carries`. It then holds bytes, and hits go to four
    compact copies of the diagonal after its end. Each byte that wraps round is noted among the
    carries, whose first entry is their number.
    """
    cells, order = on_stack(places.dtype.type, _LONG_BLOCK), load_lanes(places, 0, _LANES)
    truth_shift, copies = copy_bits + bits[1], order & _all((1 << copy_bits) - 1, places)
    group_shift = truth_shift + bits[0]
    block = _LONG_BLOCK if item_size(truth) + item_size(pred) <= 4 else _SHORT_BLOCK
    for start in range(0, len(truth), block):
        size, first, stray = min(block, len(truth) - start), np.uint64(start), False
        whole = size & -_LANES
        for i in range(0, whole, _LANES):
            truths, stray_truth = _codes(truth, start + i, lows[0], bits[0], places)
            preds, stray_pred = _codes(pred, start + i, lows[1], bits[1], places)
            stray |= stray_truth | stray_pred
            found = truths << _all(truth_shift, places) | preds << _all(copy_bits, places) | copies
            if groups is not None:
                keys, stray_key = _codes(groups, start + i, lows[2], bits[2], places)
                found, stray = found | keys << _all(group_shift, places), stray | stray_key
            if out_carries is not None:
                aside = truths << _all(2, places) | order & _all(3, places)
                found = where(truths == preds, aside + _all(1 << group_shift, places), found)
            store_lanes(cells, i, found)
        for i in range(whole, size):
            t, p = _code(truth, start + i, lows[0]), _code(pred, start + i, lows[1])
            g = 0 if groups is None else _code(groups, start + i, lows[2])
            stray |= t >> bits[0] | p >> bits[1] | g >> bits[2] != 0
            cells[i] = g << group_shift | t << truth_shift | p << copy_bits
        if stray:
            return start
        if out_carries is not None:
            for i in range(size):
                cell = cells[i]
                count = out[cell] = np.uint8(out[cell] + 1)
                if not count:
                    out_carries[0] += 1
                    out_carries[out_carries[0]] = cell
        elif weights is None:
            for i in range(size):
                out[cells[i]] += np.uint32(1)
        else:
            for byte in range(0, block * item_size(weights), 64):
                prefetch(address_of(weights) + (start + 4 * block) * item_size(weights) + byte)
            for i in range(size):
                at, weight = np.uint64(cells[i]) << np.uint64(2), weights[first + np.uint64(i)]
                # Kahan's sum, which for terms of one sign is right to the last two bits.
                before, term = out[at], weight + out[at + np.uint64(1)]
                total = out[at] = before + term
                out[at + np.uint64(1)] = term - (total - before)
                out[at + np.uint64(2)] += np.float64(weight) * weight
                out[at + np.uint64(3)] += weight != 0
    return len(truth)


@kernel
def set_misses_aside(
    truth: Integers, pred: Integers, pred_bits: int, out_hits: Integers, out_misses: Integers
) -> int:
    """Count the hits of each code, and list the other rows' pairs. Returns how many those are."""
    misses, last = 0, np.uint64(len(out_hits) - 1)
    for row in range(len(truth)):
        t, p = np.uint64(truth[row]) & last, np.uint64(pred[row])
        out_hits[t] += t == p
        out_misses[np.uint64(misses)] = t << np.uint64(pred_bits) | p
        misses += t != p
    return misses


@kernel
def list_cells(hits: Integers, misses: Integers, pred_bits: int, out: Integers) -> int:
    """From those, once sorted, the truth, prediction and rows of each cell in order."""
    cells = code = 0
    for at in range(len(misses) + 1):
        pair = misses[at] if at < len(misses) else 1 << 62
        while code < len(hits) and (code << pred_bits) + code < pair:
            if hits[code]:
                out[0, cells], out[1, cells], out[2, cells] = code, code, hits[code]
                cells += 1
            code += 1
        if at < len(misses) and at and pair == misses[at - 1]:
            out[2, cells - 1] += 1
        elif at < len(misses):
            out[0, cells], out[1, cells] = pair >> pred_bits, pair & (1 << pred_bits) - 1
            out[2, cells] = 1
            cells += 1
    return cells


@inline
def _words(array: Integers, word: int) -> Words:
    return load_lanes(pointer_to(np.uint64, address_of(array) + 8 * word), 0, _WORDS)


@inline
def _total(words: Words, lane_bits: int) -> Word:
    total, mask = np.uint64(0), ~np.uint64(0) >> np.uint64(64 - lane_bits)
    for place in range(_WORDS):
        for shift in range(0, 64, lane_bits):
            total += lane(words, place) >> np.uint64(shift) & mask
    return total


@kernel
def count_two_classes(truth: Integers, pred: Integers, out: Integers) -> int:
    """Like `count_cells`, for 0 and 1 in one type. `out` gets the ones of each, and of both.

    The rows of a 64-bit word are added side by side, each in its own lane. The vectors are written
    out, since for AVX-512 LLVM makes gathers of a plain loop over the words.
    """
    lane_bits = 8 * item_size(truth)
    per_word: int = 8 // item_size(truth)
    ones = ~np.uint64(0) // (~np.uint64(0) >> np.uint64(64 - lane_bits))
    zeros, strays = splat(np.uint64(0), _WORDS), splat(~ones, _WORDS)
    # Two halves at once, since memory serves four streams faster than two.
    half = len(truth) // per_word // 2 & -_WORDS
    # A byte lane holds the sum of 255 words.
    step = _WORDS * (120 if item_size(truth) == 1 else 512)
    for start in range(0, half, step):
        truths = preds = both = seen = far_seen = zeros
        for word in range(start, min(start + step, half), _WORDS):
            t, p = _words(truth, word), _words(pred, word)
            truths, preds, both, seen = truths + t, preds + p, both + (t & p), seen | t | p
            t, p = _words(truth, half + word), _words(pred, half + word)
            truths, preds, both, far_seen = truths + t, preds + p, both + (t & p), far_seen | t | p
        if as_bits(seen & strays != zeros):
            return start * per_word
        if as_bits(far_seen & strays != zeros):
            return (half + start) * per_word
        out[0] += _total(truths, lane_bits)
        out[1] += _total(preds, lane_bits)
        out[2] += _total(both, lane_bits)
    for row in range(2 * half * per_word, len(truth)):
        if truth[row] > 1 or pred[row] > 1:
            return row
        out[0] += truth[row]
        out[1] += pred[row]
        out[2] += truth[row] & pred[row]
    return len(truth)


@inline
def _word(bits: Bytes, offset: int, word: int) -> Word:
    # As a vector, which LLVM does not turn into a gather.
    pair = load_lanes(pointer_to(np.uint64, address_of(bits) + 8 * word), 0, 2)
    # In two steps, since a shift by 64 is undefined.
    above = lane(pair, 1) << np.uint64(1) << np.uint64(63 - offset)
    return lane(pair, 0) >> np.uint64(offset) | above


@inline
def _bit(bits: Bytes, place: int) -> Word:
    return np.uint64(bits[place >> 3] >> (place & 7) & 1)


@kernel
def count_packed(
    truth: Bytes, truth_offset: int, pred: Bytes, pred_offset: int, rows: int, out: Integers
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
def _look_up(lookup: Integers, value: Integer) -> Integer:
    last = np.uint64(len(lookup) - LOOKUP_HEADER - 1)
    place = min(np.uint64(np.int64(value) - lookup[0]), last) + np.uint64(LOOKUP_HEADER)
    return np.int64(lookup[place])


@brief_kernel
def count_known(truth: Integers, pred: Integers, out_lookup: Integers, out: Integers) -> bool:
    """Count a small batch straight into a table. If a label is new, undo that and return False.

    The lookup holds the lowest value, the ignored label (or the least int64), the rows ignored and
    those of no weight; then the code of each value from the lowest, or -1; then a last -1.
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


@brief_kernel
def count_known_rows(
    truth: Integers,
    pred: Integers,
    weights: Reals,
    heaviest: float,
    out_groups: Integers,
    out_lookup: Integers,
    out: Integers,
    out_sums: Reals,
) -> bool:
    """The same with each row's group, which it uses up, and its weight, unless there are none.

    Sums cannot be undone, so it checks every row first. `out_sums` is flat, and may be empty.
    """
    ignore, ignored, weightless, side = out_lookup[1], 0, 0, out.shape[1]
    for row in range(len(truth)):
        t, p = _look_up(out_lookup, truth[row]), _look_up(out_lookup, pred[row])
        weight, group = weights[row] if len(weights) else 1.0, out_groups[row]
        out_groups[row] = -1
        if not 0 < weight <= heaviest:
            if weight != 0:
                return False
            weightless += 1
        elif truth[row] == ignore and ignore != -(1 << 63):
            ignored += 1
        elif (t | p | group) >= 0:
            out_groups[row] = group * side * side + t * side + p
        else:
            return False
    for row in range(len(truth)):
        if out_groups[row] < 0:
            continue
        cell = np.uint64(out_groups[row])
        out.flat[cell] += 1
        if len(out_sums):
            weight, at = weights[row] if len(weights) else 1.0, np.uint64(3) * cell
            before, term = out_sums[at], weight + out_sums[at + np.uint64(1)]
            total = out_sums[at] = before + term
            out_sums[at + np.uint64(1)] = term - (total - before)
            out_sums[at + np.uint64(2)] += weight * weight
    out_lookup[2] += ignored
    out_lookup[3] += weightless
    return True
