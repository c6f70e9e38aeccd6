# mypy: ignore-errors
"""The kernels in Triton, which read each score once and where it lies. `portable` is their twin.

A program takes ROWS rows, and goes through their classes LANES at a time. Where each class is a
plane of its own, as in (N, C, H, W), LANES is 1.
"""

import math

import triton
import triton.language as tl

from fourfold.counting import row_stats
from fourfold.device import rules
from fourfold.inputs import row_rules
from fourfold.limits import CODE_BITS

_NOWHERE, _IGNORED, _MISSING, _WEIGHTLESS, _COUNTED = map(tl.constexpr, range(rules.COUNTED + 1))
_WEIGHTS, _TRUTH, _PRED, _SCORES = (tl.constexpr(x << rules.PLACE_BITS) for x in rules.ARGUMENTS)
_CLEAR, _PARTS = tl.constexpr(rules.CLEAR), tl.constexpr(rules.FAULT_PARTS)
_PART_BITS, _PART_MASK = tl.constexpr(rules.PART_BITS), tl.constexpr(2**rules.PART_BITS - 1)
_ROUNDING, _HEAVIEST = tl.constexpr(row_rules.ROUNDING), tl.constexpr(row_rules.HEAVIEST)
_STATS, _CODE_BITS = tl.constexpr(row_stats.STATS), tl.constexpr(CODE_BITS)
_LEAST, _LOG2_E = tl.constexpr(-math.inf), tl.constexpr(math.log2(math.e))


@triton.jit
def _load(pointers: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """As int64, float32 or float64."""
    values = tl.load(pointers, mask=mask, other=0)
    if not values.dtype.is_floating():
        values = values.to(tl.int64)
    elif values.dtype != tl.float64:
        values = values.to(tl.float32)
    return values


@triton.jit
def _bits(values: tl.tensor) -> tl.tensor:
    if values.dtype == tl.float32:
        values = values.to(tl.int32, bitcast=True).to(tl.int64)
    elif values.dtype == tl.float64:
        values = values.to(tl.int64, bitcast=True)
    return values


@triton.jit
def _refuse(
    faults: tl.tensor, argument: tl.constexpr, bad: tl.tensor, at: tl.tensor, values: tl.tensor
):
    if tl.max(bad.to(tl.int32), 0) > 0:
        place, bits = (at + argument) << _PART_BITS, _bits(values)
        for part in tl.static_range(_PARTS):
            word, bits = place | (bits & _PART_MASK), bits >> _PART_BITS
            tl.atomic_min(faults + part, tl.min(tl.where(bad, word, _CLEAR), 0))


@triton.jit
def _weighed(weights: tl.tensor, faults: tl.tensor, entry: tl.tensor, row: tl.tensor, inside):
    """Each row's state, so far as its weight decides that."""
    states = tl.where(inside, _COUNTED, _NOWHERE)
    if weights is not None:
        weight = tl.load(weights + entry, mask=inside, other=1)
        is_sound = (weight >= 0) & (weight <= tl.full([], _HEAVIEST, tl.float64))
        _refuse(faults, _WEIGHTS, inside & ~is_sound, row, weight)
        states = tl.where(weight == 0, _WEIGHTLESS, states)
    return states


@triton.jit
def _coded(
    values: tl.tensor, codes: tl.tensor, low: tl.tensor, span: tl.tensor, IGNORE: tl.constexpr
):
    """Each label's code or -1, and whether it is the ignored one."""
    if values.dtype.is_floating():
        near = tl.where(tl.abs(values) < 2.0**62, values, 0.5)
        whole = near.to(tl.int64)
        is_whole = whole.to(values.dtype) == near
    else:
        whole = values
        is_whole = values == values
    is_inside = is_whole & ((whole - low).to(tl.uint64) < span.to(tl.uint64))
    if codes is None:
        code = tl.where(is_inside, whole - low, -1)
    else:
        code = tl.load(codes + (whole - low), mask=is_inside, other=-1)
    is_ignored = is_whole & ~is_whole
    if IGNORE is not None:
        is_ignored = is_whole & (whole == IGNORE)
    return code, is_ignored


@triton.jit
def _is_improbable(scores: tl.tensor) -> tl.tensor:
    least, most = tl.full([], -_ROUNDING, scores.dtype), tl.full([], 1 + _ROUNDING, scores.dtype)
    return (scores < least) | (scores > most)


@triton.jit
def _odds(lower: tl.tensor, higher: tl.tensor) -> tl.tensor:
    """Equal infinities have no difference, but they do tie."""
    gap = lower - higher
    return tl.exp2(tl.where(gap < 0, gap, 0) * tl.full([], _LOG2_E, gap.dtype))


@triton.jit
def _clamped(probabilities: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(probabilities, 0), 1)


@triton.jit
def _read_classes(
    rows: tl.tensor,
    class_stride: tl.tensor,
    inside: tl.tensor,
    truth: tl.tensor,
    stats: tl.tensor,
    entry: tl.tensor,
    CLASSES: tl.constexpr,
    TYPE: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
):
    """Each row's first greatest class, and a NaN or an improbable score if it has one.

    For stats the loop leaves the true class out, so that its best is the rival.
    """
    own = _load(rows + truth * class_stride, inside & (stats is not None))
    ranked_own, truth = _clamped(own) if TYPE == "probability" else own, truth.to(tl.int32)
    zeros, place = tl.zeros([ROWS], own.dtype), tl.zeros([ROWS], tl.int32)
    best, least, size, rest, squares, ahead = zeros + _LEAST, zeros, zeros, zeros, zeros, place
    lanes = tl.arange(0, LANES)[None, :]
    pointers = rows[:, None] + lanes.to(tl.int64) * class_stride
    # Only the last tile needs a mask.
    WHOLE: tl.constexpr = CLASSES - CLASSES % LANES
    for is_last in tl.static_range(2):
        for start in range(WHOLE * is_last, CLASSES if is_last else WHOLE, LANES):
            is_class = lanes < (CLASSES - start if is_last else LANES)
            tile = pointers + tl.cast(start, tl.int64) * class_stride
            score, own_lane = _load(tile, inside[:, None] & is_class), truth[:, None] - start
            size += tl.sum(tl.abs(score), 1)  # Only a NaN makes this one.
            if TYPE == "probability":
                least = tl.minimum(least, tl.min(score, 1))
            if stats is not None:
                is_class &= lanes != own_lane
            score = tl.where(is_class, score, _LEAST)
            top = tl.max(score, 1)
            first = start + tl.min(tl.where(score == top[:, None], lanes, LANES - 1), 1)
            place, top = tl.where(top > best, first, place), tl.where(top > best, top, best)
            if stats is not None:
                if TYPE == "probability":
                    score = _clamped(score)
                    squares += tl.sum(score * score, 1)
                if TYPE == "logit":
                    scale, odds = _odds(best, top), _odds(score, top[:, None])
                    rest = rest * scale + tl.sum(odds, 1)
                    squares = squares * scale * scale + tl.sum(odds * odds, 1)
                is_tied = (score == ranked_own[:, None]) & (lanes < own_lane)
                ahead += tl.sum(((score > ranked_own[:, None]) | is_tied).to(tl.int32), 1)
            best = top
    top = best
    if stats is not None:
        place = tl.where((own > best) | ((own == best) & (truth < place)), truth, place)
        top, lower = tl.maximum(own, best), tl.minimum(own, best)
        if TYPE == "logit":
            # What was left out has tied with rivals that are all minus infinity.
            rest = tl.where(best == _LEAST, CLASSES - 1, rest)
            squares = tl.where(best == _LEAST, CLASSES - 1, squares)
            odds = _odds(lower, top)
            rest = tl.where(own >= best, rest * odds, rest - 1 + odds)
            squares = tl.where(own >= best, squares * odds * odds, squares - 1 + odds * odds)
        if TYPE == "probability":
            best = _clamped(best)
            squares += (1 - ranked_own) * (1 - ranked_own)
        stats += entry * _STATS
        tl.store(stats, tl.maximum(ranked_own, best), mask=inside)
        tl.store(stats + 1, ranked_own, mask=inside)
        tl.store(stats + 2, best, mask=inside)
        tl.store(stats + 3, rest, mask=inside)
        tl.store(stats + 4, squares, mask=inside)
        tl.store(stats + 5, ahead, mask=inside)
    if TYPE == "probability":
        least = tl.where((top > 1) & _is_improbable(top), top, least)
    return place.to(tl.int64), tl.where(size != size, size, least)


@triton.jit(do_not_specialize=["slot", "at", "item_rows", "low", "span", "side"])
def labels_kernel(
    truth: tl.tensor,
    pred: tl.tensor,
    scores: tl.tensor,
    weights: tl.tensor,
    codes: tl.tensor,
    cutoffs: tl.tensor,
    cells: tl.tensor,
    stats: tl.tensor,
    faults: tl.tensor,
    slot: tl.tensor,
    at: tl.tensor,
    item_rows: tl.tensor,
    first: tl.tensor,
    offset: tl.tensor,
    middle: tl.tensor,
    inner: tl.tensor,
    outer_stride: tl.tensor,
    middle_stride: tl.tensor,
    inner_stride: tl.tensor,
    class_stride: tl.tensor,
    low: tl.tensor,
    span: tl.tensor,
    side: tl.tensor,
    IGNORE: tl.constexpr,
    CLASSES: tl.constexpr,
    TYPE: tl.constexpr,
    SKIPS: tl.constexpr,
    MISSES: tl.constexpr,
    TABLES: tl.constexpr,
    BINS: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
):
    program, programs_in_a_run = tl.program_id(0), (inner + ROWS - 1) // ROWS
    run = (program // programs_in_a_run).to(tl.int64)
    within = (program % programs_in_a_run).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    inside, number = within < inner, run * inner + within
    row, entry = first + number, at + number
    faults += slot * _PARTS
    states = _weighed(weights, faults, entry, row, inside)

    values = _load(truth + row, inside)
    own, is_ignored = _coded(values, codes, low, span, IGNORE)
    is_unknown, own = own < 0, tl.maximum(own, 0)
    # Before any refusal, whose barrier would hold these loads back.
    if scores is not None:
        scores += offset + (run // middle) * outer_stride + (run % middle) * middle_stride
        rows = scores + within * inner_stride
        if CLASSES == 1:
            odd, decided = _load(rows, inside), own
            if cutoffs is not None:
                decided = (odd >= tl.load(cutoffs)).to(tl.int64)
        else:
            decided, odd = _read_classes(
                rows, class_stride, inside, own, stats, entry, CLASSES, TYPE, ROWS, LANES
            )

    states = tl.where((states == _COUNTED) & is_ignored, _IGNORED, states)
    if SKIPS:
        states = tl.where((states == _COUNTED) & (values != values), _MISSING, states)
    _refuse(faults, _TRUTH, (states == _COUNTED) & is_unknown, row, values)
    predicted = own
    if pred is not None:
        given = _load(pred + row, inside)
        predicted, is_ignored = _coded(given, codes, low, span, IGNORE)
        if MISSES:
            is_ignored = inside
        predicted = tl.where(is_ignored & (predicted < 0), side - 1, predicted)
        if SKIPS and not MISSES:
            states = tl.where((states == _COUNTED) & (given != given), _MISSING, states)
        _refuse(faults, _PRED, (states == _COUNTED) & (predicted < 0), row, given)
    if scores is not None:
        if pred is None:
            predicted = decided
        bad = odd != odd
        if SKIPS:
            states = tl.where((states == _COUNTED) & bad, _MISSING, states)
        if TYPE == "probability":
            bad |= _is_improbable(odd)
        _refuse(faults, _SCORES, (states == _COUNTED) & bad, row, odd)

    cell = tl.where(states == _COUNTED, _COUNTED + own * side + tl.maximum(predicted, 0), states)
    if TABLES:
        size = _COUNTED + side * side
        cells += (at + (first + run * inner) // item_rows) * size
        if BINS:
            counts, bins = tl.histogram(cell.to(tl.int32), BINS), tl.arange(0, BINS)
            tl.atomic_add(
                cells + bins, counts.to(tl.int64), (counts > 0) & (bins < size), "relaxed"
            )
        else:
            tl.atomic_add(cells + cell, inside.to(tl.int64), inside, "relaxed")
    else:
        tl.store(cells + entry, cell, mask=inside)


@triton.jit
def _refuse_first(
    faults: tl.tensor,
    argument: tl.constexpr,
    counts: tl.tensor,
    row: tl.tensor,
    places: tl.tensor,
    rows: tl.tensor,
    stride: tl.tensor,
    LABELS: tl.constexpr,
):
    """`places` has each lane's first bad label, or else LABELS."""
    label = tl.min(places, 1).to(tl.int64)
    bad = counts & (label < LABELS)
    _refuse(faults, argument, bad, row * LABELS + label, _load(rows + label * stride, bad))


@triton.jit
def _add_up_rows(totals: tl.tensor, flags: tl.tensor):
    counts = tl.sum(flags.to(tl.int32), 0)[None, :]
    tl.atomic_add(totals, counts, counts > 0, "relaxed")


@triton.jit(do_not_specialize=["slot", "at"])
def flags_kernel(
    truth: tl.tensor,
    pred: tl.tensor,
    scores: tl.tensor,
    weights: tl.tensor,
    cutoffs: tl.tensor,
    cells: tl.tensor,
    outcomes: tl.tensor,
    totals: tl.tensor,
    faults: tl.tensor,
    slot: tl.tensor,
    at: tl.tensor,
    first: tl.tensor,
    offset: tl.tensor,
    count: tl.tensor,
    row_stride: tl.tensor,
    label_stride: tl.tensor,
    LABELS: tl.constexpr,
    TYPE: tl.constexpr,
    SKIPS: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
):
    number = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    inside, row, entry = number < count, first + number, at + number
    faults += slot * _PARTS
    states = _weighed(weights, faults, entry, row, inside)
    zeros = tl.zeros([ROWS, LANES], tl.int32)
    hits, extra, missed, nans = zeros, zeros, zeros, zeros
    bad_truth, bad_pred, bad_score = zeros + LABELS, zeros + LABELS, zeros + LABELS
    for start in range(0, LABELS, LANES):
        label = start + tl.arange(0, LANES)[None, :]
        is_label, place = inside[:, None] & (label < LABELS), row[:, None] * LABELS + label
        flag = _load(truth + place, is_label)
        nans |= (flag != flag).to(tl.int32)
        bad_truth = tl.minimum(bad_truth, tl.where((flag == 0) | (flag == 1), LABELS, label))
        has, is_predicted = flag == 1, flag == 1
        if scores is not None:
            within = number[:, None] * row_stride + label.to(tl.int64) * label_stride
            score = _load(scores + offset + within, is_label)
            bad = score != score
            nans |= bad.to(tl.int32)
            if TYPE == "probability":
                bad |= _is_improbable(score)
            bad_score = tl.minimum(bad_score, tl.where(bad, label, LABELS))
            if cutoffs is not None:
                is_predicted = is_label & (score >= tl.load(cutoffs + label, mask=label < LABELS))
        if pred is not None:
            given = _load(pred + place, is_label)
            nans |= (given != given).to(tl.int32)
            bad_pred = tl.minimum(bad_pred, tl.where((given == 0) | (given == 1), LABELS, label))
            is_predicted = given == 1
        hits += (has & is_predicted).to(tl.int32)
        extra += (~has & is_predicted).to(tl.int32)
        missed += (has & ~is_predicted).to(tl.int32)
        if totals is None:
            outcome = (2 * has.to(tl.int32) + is_predicted.to(tl.int32)).to(tl.uint8)
            tl.store(outcomes + entry[:, None] * LABELS + label, outcome, mask=is_label)
        else:
            of_label = totals + slot * 3 * LABELS + label
            _add_up_rows(of_label, ~has & is_predicted)
            _add_up_rows(of_label + LABELS, has & ~is_predicted)
            _add_up_rows(of_label + 2 * LABELS, has & is_predicted)
    if SKIPS:
        states = tl.where((states == _COUNTED) & (tl.max(nans, 1) > 0), _MISSING, states)
    counts = states == _COUNTED
    _refuse_first(faults, _TRUTH, counts, row, bad_truth, truth + row * LABELS, 1, LABELS)
    if pred is not None:
        _refuse_first(faults, _PRED, counts, row, bad_pred, pred + row * LABELS, 1, LABELS)
    if scores is not None:
        rows = scores + offset + number * row_stride
        _refuse_first(faults, _SCORES, counts, row, bad_score, rows, label_stride, LABELS)
    sizes = (tl.sum(hits, 1).to(tl.int64) << _CODE_BITS) + tl.sum(extra, 1)
    sizes = (sizes << _CODE_BITS) + tl.sum(missed, 1)
    tl.store(cells + entry, tl.where(counts, _COUNTED + sizes, states), mask=inside)
