"""Scores into the bins of sketches, with no sorting.

A bin is a row of a table: least score, greatest score, rows on each side, and with weights a
drift-free pair for each side. An empty `weights` means that there are none.
"""

import numpy as np

from fourfold.kernels.runtime.dtypes import Integer, Integers, Reals, Word, Words
from fourfold.kernels.runtime.intrinsics import (
    address_of,
    load_at,
    on_stack,
    popcount,
    prefetch,
    trailing_zeros,
)
from fourfold.kernels.runtime.jit import greater, inline, kernel, lesser

SPILL_CELL, ZERO_CELL, ONE_CELL, FIRST_WINDOW_CELL = 0, 1, 2, 3

_HALF = int(np.float64(0.5).view(np.int64))
_SIGN = np.uint64(1 << 63)
_ONE = np.uint64(1)
_DIGIT_BITS = 6
_BLOCK = 1024
_AHEAD = 16
_BLOCK_AND_AHEAD = _BLOCK + _AHEAD


@inline
def _key(score: float, folded: bool) -> Integer:
    wide = np.float64(score)
    size = np.float64(abs(lesser(wide, 1.0 - wide) if folded else wide)).view(np.int64)
    depth = _HALF - size if folded else size
    return -depth if wide < (0.5 if folded else 0.0) else depth


@inline
def _add_pair(table: Reals, row: Integer, column: Word, value: float, lost: float) -> None:
    before = table[row, column]
    total = before + value
    taken = total - before
    table[row, column] = total
    table[row, column + _ONE] += (before - (total - taken)) + (value - taken) + lost


@inline
def _clear(bins: Reals) -> None:
    for at in range(bins.size):
        bins.flat[at] = 0
    for row in range(len(bins)):
        bins[row, 0], bins[row, 1] = np.inf, -np.inf


@inline
def _count(table: Reals, row: Integer, score: float, side: Integer) -> None:
    table[row, 0] = lesser(table[row, 0], score)
    table[row, 1] = greater(table[row, 1], score)
    table[row, np.uint64(2 + side)] += np.float32(1)


@inline
def _child(words: Words, firsts: Words, parent: Integer, digit: Word) -> Word:
    return np.uint64(firsts[parent]) + np.uint64(popcount(words[parent] & ((_ONE << digit) - _ONE)))


@inline
def _rank(
    keys: Words, floor: int, budget: int, out_ranks: Integers, out_trie: Words
) -> tuple[int, int]:
    """Number each key's bin, in order, at the least shift from `floor` that fits the budget.

    Descends a trie six bits at a time. A bin's word has a bit for each occupied child, so a
    child's rank is a popcount away. Returns the number of bins, and the shift.
    """
    differing, least, greatest = np.uint64(0), ~np.uint64(0), np.uint64(0)
    for key in keys:
        differing |= key ^ keys[0]
        least, greatest = lesser(least, key), greater(greatest, key)
    differing = differing >> np.uint64(floor) << np.uint64(floor)
    if not differing:
        for at in range(len(keys)):
            out_ranks[at] = 0
        return min(len(keys), 1), floor
    lowest = trailing_zeros(differing)

    # The trie starts as deep as it can with a word for every key in range, occupied or not.
    words, next_words, firsts = out_trie[0], out_trie[1], out_trie[2]
    top = np.uint64(min(lowest + _DIGIT_BITS, 63))
    while (greatest >> top) - (least >> top) >= np.uint64(max(min(budget, len(keys) // 4), 2)):
        top += _ONE
    count, shift = int(np.int64((greatest >> top) - (least >> top))) + 1, int(np.int64(top))
    step = min(_DIGIT_BITS, shift - lowest)
    shift -= step
    digit_mask, digit_shift = np.uint64((1 << step) - 1), np.uint64(shift)
    for parent in range(count):
        words[parent] = 0
    for at in range(len(keys)):
        rank = out_ranks[at] = (keys[at] >> top) - (least >> top)
        words[rank] |= _ONE << ((keys[at] >> digit_shift) & digit_mask)

    while True:
        span = _ONE
        while True:
            children = 0
            for parent in range(count):
                firsts[parent] = children
                children += popcount(words[parent])
            if children <= budget:
                break
            # Too many: give up the digit's last bit, which joins children two by two.
            kept = _ONE if span == 32 else ~np.uint64(0) // ((_ONE << (span + span)) - _ONE)
            for parent in range(count):
                words[parent] = (words[parent] | words[parent] >> span) & kept
            digit_mask &= ~span
            span, shift = span + span, shift + 1
        count, full = children, span > _ONE
        if full or count == len(keys) or shift == lowest:
            for at in range(len(keys)):
                digit = (keys[at] >> digit_shift) & digit_mask
                out_ranks[at] = _child(words, firsts, out_ranks[at], digit)
            return count, shift if full else floor

        step = min(_DIGIT_BITS, shift - lowest)
        shift -= step
        next_mask, next_shift = np.uint64((1 << step) - 1), np.uint64(shift)
        for parent in range(count):
            next_words[parent] = 0
        for at in range(len(keys)):
            key = keys[at]
            rank = _child(words, firsts, out_ranks[at], (key >> digit_shift) & digit_mask)
            out_ranks[at] = rank
            next_words[rank] |= _ONE << ((key >> next_shift) & next_mask)
        words, next_words = next_words, words
        digit_mask, digit_shift = next_mask, next_shift


@kernel
def bin_rows(
    scores: Reals,
    sides: Integers,
    weights: Reals,
    spans: Integers,
    folded: bool,
    budget: int,
    out_keys: Words,
    out_ranks: Integers,
    out_trie: Words,
    out_bins: Reals,
    out_starts: Integers,
    out_shifts: Integers,
) -> None:
    """A sketch for each span: a line of `scores`, and where its rows begin and end.

    `sides` has as many lines, or one for all. `out_shifts` comes holding the floors.
    """
    filled = out_starts[0]
    first_pair = 2 + (out_bins.shape[1] - 2) // 3
    for sketch in range(len(out_shifts)):
        column, begin, end = spans[sketch, 0], spans[sketch, 1], spans[sketch, 2]
        own, own_sides = scores[column][begin:end], sides[column % len(sides)][begin:end]
        for at in range(len(own)):
            out_keys[at] = np.uint64(_key(own[at], folded)) ^ _SIGN
        count, out_shifts[sketch] = _rank(
            out_keys[: len(own)], out_shifts[sketch], budget, out_ranks, out_trie
        )
        bins = out_bins[filled : filled + count]
        _clear(bins)
        for at in range(len(own)):
            # Adding zero turns -0.0 into 0.0.
            _count(bins, out_ranks[at], own[at] + 0.0, own_sides[at])
            if len(weights):
                pair = np.uint64(first_pair + 2 * own_sides[at])
                _add_pair(bins, out_ranks[at], pair, weights[begin + at], 0.0)
        filled += count
        out_starts[sketch + 1] = filled


@kernel
def merge_bins(
    spans: Integers,
    first_spans: Integers,
    sides: int,
    folded: bool,
    budget: int,
    out_keys: Words,
    out_ranks: Integers,
    out_trie: Words,
    out_bins: Reals,
    out_starts: Integers,
    out_shifts: Integers,
) -> None:
    """Each sketch from its spans, whose bins may come in any order.

    A span is the address of some bins as wide as `out_bins`, and their number.
    """
    filled, width = out_starts[0], out_bins.shape[1]
    for sketch in range(len(out_shifts)):
        taken = 0
        for span in range(first_spans[sketch], first_spans[sketch + 1]):
            address, keys = spans[span, 0], out_keys[taken : taken + spans[span, 1]]
            for at in range(len(keys)):
                least = load_at(np.float64, address + 8 * width * at)
                keys[at] = np.uint64(_key(least, folded)) ^ _SIGN
            taken += len(keys)
        count, out_shifts[sketch] = _rank(
            out_keys[:taken], out_shifts[sketch], budget, out_ranks, out_trie
        )
        bins = out_bins[filled : filled + count]
        _clear(bins)
        taken = 0
        for span in range(first_spans[sketch], first_spans[sketch + 1]):
            address = spans[span, 0]
            for row in out_ranks[taken : taken + spans[span, 1]]:
                bins[row, 0] = lesser(bins[row, 0], load_at(np.float64, address))
                bins[row, 1] = greater(bins[row, 1], load_at(np.float64, address + 8))
                bins[row, 2] += load_at(np.float64, address + 16)
                bins[row, 3] += load_at(np.float64, address + 24)
                for column in range(4, 2 + sides):
                    bins[row, column] += load_at(np.float64, address + 8 * column)
                for pair in range(2 + sides, width, 2):
                    value = load_at(np.float64, address + 8 * pair)
                    lost = load_at(np.float64, address + 8 * pair + 8)
                    _add_pair(bins, row, np.uint64(pair), value, lost)
                address += 8 * width
            taken += spans[span, 1]
        filled += count
        out_starts[sketch + 1] = filled


@kernel
def bin_in_windows(
    scores: Reals,
    sides: Integers,
    weights: Reals,
    folded: bool,
    shift: int,
    windows: Integers,
    out_table: Reals,
    out_spilled: Integers,
) -> int:
    """One pass into a table that is indexed by the shifted key.

    Returns how many rows missed the table, or -1 once `out_spilled` has no room to list them.

    `windows` is the first shifted key and the number of cells, for the negative keys and then
    for the others. Scores of exactly 0 and 1 are common and far from the rest, so each has a cell.
    """
    _clear(out_table)
    low_first, low_cells, high_first, high_cells = windows[0], windows[1], windows[2], windows[3]
    first_pair = 2 + (out_table.shape[1] - 2) // 3
    cells = on_stack(np.uint32, _BLOCK_AND_AHEAD)
    for at in range(_BLOCK_AND_AHEAD):
        cells[at] = SPILL_CELL
    table_address, cell_bytes = address_of(out_table), out_table.strides[0]
    spilled = 0
    for begin in range(0, len(scores), _BLOCK):
        block, block_sides = scores[begin : begin + _BLOCK], sides[begin : begin + _BLOCK]
        missed = 0
        for at in range(len(block)):
            key = _key(block[at], folded) >> shift
            cell = SPILL_CELL
            if np.uint64(key - low_first) < np.uint64(low_cells):
                cell = FIRST_WINDOW_CELL + key - low_first
            if np.uint64(key - high_first) < np.uint64(high_cells):
                cell = FIRST_WINDOW_CELL + low_cells + key - high_first
            if block[at] == 0:
                cell = ZERO_CELL
            if block[at] == 1:
                cell = ONE_CELL
            cells[at] = cell
            missed += cell == SPILL_CELL
        for at in range(len(block)):
            prefetch(table_address + cell_bytes * cells[at + _AHEAD])
            _count(out_table, cells[at], block[at], block_sides[at])
        if len(weights):
            for at in range(len(block)):
                pair = np.uint64(first_pair + 2 * block_sides[at])
                _add_pair(out_table, cells[at], pair, weights[begin + at], 0.0)
        if spilled + missed > len(out_spilled):
            return -1
        if missed:
            for at in range(len(block)):
                if cells[at] == SPILL_CELL:
                    out_spilled[spilled] = begin + at
                    spilled += 1
    return spilled


@kernel
def occupied_cells(
    table: Reals, folded: bool, shift: int, out_bins: Reals
) -> tuple[int, int, bool]:
    """Copy out the table's bins. `out_bins` may be the table itself.

    Returns their number, how many there would be at one less shift at the least, and whether
    each holds a single score.
    """
    count, finer, single = 0, 0, True
    for cell in range(ZERO_CELL, len(table)):
        least, greatest = table[cell, 0], table[cell, 1]
        # An empty cell is copied too, and overwritten by the next, which costs less than a branch.
        row, occupied = np.uint64(count), least <= greatest
        out_bins[row, 0], out_bins[row, 1] = least + 0.0, greatest + 0.0
        out_bins[row, 2], out_bins[row, 3] = table[cell, 2], table[cell, 3]
        for column in range(4, table.shape[1]):
            out_bins[row, column] = table[cell, column]
        count += occupied
        single &= least >= greatest
        apart = (_key(least, folded) ^ _key(greatest, folded)) >> max(shift - 1, 0)
        finer += (occupied & (cell >= FIRST_WINDOW_CELL)) * (1 + (apart != 0))
    return count, finer, single


@kernel
def count_groups(groups: Integers, out: Integers) -> None:
    for row in range(len(groups)):
        out[np.uint64(groups[row])] += 1


@kernel
def scatter(
    scores: Reals,
    sides: Integers,
    weights: Reals,
    groups: Integers,
    starts: Integers,
    out_next: Integers,
    out_scores: Reals,
    out_sides: Integers,
    out_weights: Reals,
) -> None:
    """A counting sort of each column, given where each group starts. `out_next` is scratch."""
    for column in range(len(scores)):
        has_sides, has_weights = column < len(sides), column == 0 and len(weights) > 0
        for group in range(len(out_next)):
            out_next[group] = starts[group]
        for row in range(len(groups)):
            own = np.uint64(groups[row])
            place = np.uint64(out_next[own])
            out_next[own] += 1
            out_scores[column, place] = scores[column, row]
            if has_sides:
                out_sides[column, place] = sides[column, row]
            if has_weights:
                out_weights[place] = weights[row]
