# mypy: ignore-errors
"""Triton kernels that reduce a page of one score a row. `sums` and `sketch` are their twins.

The sketch needs the least shift at which the scores fill no more bins than the budget. Each *round*
of a binary search tries one shift, by putting every row's bin into a hash table of its own, and
gives up once there are too many. The host cannot know when the search is over, so it launches every
round. The first tries the shift so far, which nearly always holds, and the others then end at once.
"""

import triton
import triton.language as tl

from fourfold.device import rules, sketch
from fourfold.tally import scores as sums

ROUNDS = 7
CELLS = rules.COUNTED + 3 * 3
"""Truth and prediction each have two labels and a last code."""

_COUNTED, _CELLS, _ROUNDS = tl.constexpr(rules.COUNTED), tl.constexpr(CELLS), tl.constexpr(ROUNDS)
_NO_KEY, _HALF = tl.constexpr(sketch.LAST_KEY), tl.constexpr(sketch.HALF)
_LEAST_LOSS, _GREATEST_LOSS = tl.constexpr(sums.LEAST_LOSS), tl.constexpr(sums.GREATEST_LOSS)
_GOLDEN = tl.constexpr(0x9E3779B97F4A7C15 - 2**64)


@triton.jit
def _page_rows(cells: tl.tensor, scores: tl.tensor, row: tl.tensor, rows, FOLDED: tl.constexpr):
    """Each row's cell, whether it is positive, and its score."""
    cell = tl.load(cells + row, mask=row < rows, other=0).to(tl.int32)
    score = tl.load(scores + row, mask=row < rows, other=0).to(tl.float64)
    if FOLDED:
        score = tl.minimum(tl.maximum(score, 0), 1)
    return cell, cell >= _COUNTED + 3, tl.where(cell >= _COUNTED, score, 0)


@triton.jit
def _one_score_losses(truth: tl.tensor, score: tl.tensor, TYPE: tl.constexpr):
    """The log loss before it is clipped, the error, the hinge loss, and the confidence."""
    behind = tl.where(truth, -score, score)
    if TYPE == "probability":
        loss = -tl.log(tl.where(truth, score, 1 - score))
        error, hinge, confidence = tl.where(truth, 1 - score, score), 0 * score, score
    else:
        odds = tl.exp(-tl.abs(score))
        total = 1 + odds
        likely = 1 / total
        # The last term makes it log1p.
        loss = tl.maximum(behind, 0) + (tl.log(total) + (odds - (total - 1)) * likely)
        error, hinge = tl.where(behind >= 0, likely, odds * likely), tl.maximum(behind + 1, 0)
        confidence = tl.where(score >= 0, likely, odds * likely)
    return loss, error, hinge, confidence


@triton.jit
def _with_squares(total: tl.tensor, squares: tl.tensor, values: tl.tensor, counted: tl.tensor):
    values = tl.where(counted, values, 0)
    return total + values, squares + values * values


@triton.jit(do_not_specialize=["rows"])
def sums_kernel(
    cells: tl.tensor,
    scores: tl.tensor,
    counts: tl.tensor,
    losses: tl.tensor,
    calibration: tl.tensor,
    rows: tl.tensor,
    TYPE: tl.constexpr,
    STEPS: tl.constexpr,
    ROWS: tl.constexpr,
):
    """Each program has its own row of the counts, the losses and the STEPS cells of calibration."""
    program, zeros = tl.program_id(0), tl.zeros([ROWS], tl.float64)
    log_loss, brier, hinges, excess, start = zeros, zeros, zeros, zeros, program * ROWS
    log_loss_squares, brier_squares, hinge_squares = zeros, zeros, zeros
    by_cell = tl.zeros([32], tl.int32)
    least, greatest = tl.full([], _LEAST_LOSS, tl.float64), tl.full([], _GREATEST_LOSS, tl.float64)
    calibration += program * STEPS * 3
    while start < rows:
        row = tl.multiple_of(start, ROWS) + tl.arange(0, ROWS)
        cell, truth, score = _page_rows(cells, scores, row, rows, TYPE == "probability")
        loss, error, hinge, confidence = _one_score_losses(truth, score, TYPE)
        counted = cell >= _COUNTED
        by_cell += tl.histogram(cell, 32)
        hinges, hinge_squares = _with_squares(hinges, hinge_squares, hinge, counted)
        if TYPE != "raw":
            clipped = tl.minimum(tl.maximum(loss, least), greatest)
            log_loss, log_loss_squares = _with_squares(log_loss, log_loss_squares, clipped, counted)
            brier, brier_squares = _with_squares(brier, brier_squares, error * error, counted)
            below = tl.floor(confidence * STEPS)
            step = below.to(tl.int32) - (confidence <= below / STEPS).to(tl.int32)
            step = tl.minimum(tl.maximum(step, 0), STEPS - 1)
            tl.atomic_add(calibration + 3 * step + 2, confidence, counted, "relaxed")
            tl.atomic_add(
                calibration + 3 * step + truth.to(tl.int32), zeros + 1, counted, "relaxed"
            )
        if TYPE == "logit":
            excess += tl.where(counted, tl.maximum(loss - greatest, 0), 0)
        start += tl.num_programs(0) * ROWS
    places = tl.arange(0, 32)
    tl.store(counts + program * _CELLS + places, by_cell, mask=places < _CELLS)
    losses += program * 7
    tl.store(losses, tl.sum(log_loss, 0))
    tl.store(losses + 1, tl.sum(brier, 0))
    tl.store(losses + 2, tl.sum(hinges, 0))
    tl.store(losses + 3, tl.sum(log_loss_squares, 0))
    tl.store(losses + 4, tl.sum(brier_squares, 0))
    tl.store(losses + 5, tl.sum(hinge_squares, 0))
    tl.store(losses + 6, tl.sum(excess, 0))


@triton.jit
def _score_keys(score: tl.tensor, FOLDED: tl.constexpr) -> tl.tensor:
    if FOLDED:
        depth = _HALF - tl.abs(tl.minimum(score, 1 - score)).to(tl.int64, bitcast=True)
        keys = tl.where(score < 0.5, -depth, depth)
    else:
        size = tl.abs(score).to(tl.int64, bitcast=True)
        keys = tl.where(score < 0, -size, size)
    return keys


@triton.jit
def _any(flags: tl.tensor) -> tl.tensor:
    return tl.max(flags.to(tl.int32), 0) > 0


@triton.jit
def _placed(table: tl.tensor, filled: tl.tensor, budget, key: tl.tensor, pending, BITS):
    """Each key's place in the table, and whether the table was found to be over its budget."""
    last = (1 << BITS) - 1
    place = (((key ^ (key >> 32)) * _GOLDEN) >> (64 - BITS)).to(tl.int32) & last
    is_over, probes = pending & ~pending, 0
    # For each row, since Triton's interpreter would spread a scalar comparison as integers.
    budget += tl.zeros_like(place)
    while _any(pending):
        held = tl.load(table + place, mask=pending, other=0, cache_modifier=".cg")
        is_free = pending & (held == _NO_KEY)
        if _any(is_free):
            # It takes no mask, so the other rows would swap their key for itself.
            found = tl.atomic_cas(table + place, tl.where(is_free, _NO_KEY, key), key, "relaxed")
            is_new = is_free & (found == _NO_KEY)
            added = tl.sum(is_new.to(tl.int32), 0)
            is_over |= tl.atomic_add(filled, added, sem="relaxed") + added > budget
            held = tl.where(is_new, key, tl.where(is_free, found, held))
        probes += 1
        if probes % 16 == 0:  # Other programs may have left no place free.
            is_over |= tl.load(filled, volatile=True) > budget
        pending &= (held != key) & ~is_over
        place = tl.where(pending, (place + 1) & last, place)
    return place, _any(is_over)


@triton.jit
def _widen(ends: tl.tensor, least: tl.tensor, greatest: tl.tensor, used: tl.tensor):
    """Few rows move an end of their bin, and a look costs less than an atomic."""
    low = tl.load(ends, mask=used, other=0, cache_modifier=".cg")
    high = tl.load(ends + 1, mask=used, other=0, cache_modifier=".cg")
    tl.atomic_min(ends, least, used & (least < low), "relaxed")
    tl.atomic_max(ends + 1, greatest, used & (greatest > high), "relaxed")


@triton.jit(do_not_specialize=["rows", "earlier", "budget", "this_round"])
def bins_kernel(
    cells: tl.tensor,
    scores: tl.tensor,
    old_least: tl.tensor,
    old_greatest: tl.tensor,
    old_counts: tl.tensor,
    old_shift: tl.tensor,
    tables: tl.tensor,
    filled: tl.tensor,
    ends: tl.tensor,
    counts: tl.tensor,
    new_shift: tl.tensor,
    rows: tl.tensor,
    earlier: tl.tensor,
    budget: tl.tensor,
    this_round: tl.tensor,
    FOLDED: tl.constexpr,
    BITS: tl.constexpr,
    ROWS: tl.constexpr,
):
    """One round. That after the last adds the rows and the earlier bins to the table that won."""
    low = tl.load(old_shift).to(tl.int32)
    shift, high, table = low, low * 0 + 64, low * 0
    for past in tl.static_range(_ROUNDS):
        was_tried = (past < this_round) & (low < high)
        fits = tl.load(filled + past) <= budget
        table, high = (
            tl.where(was_tried & fits, past, table),
            tl.where(was_tried & fits, shift, high),
        )
        low = tl.where(was_tried & ~fits, shift + 1, low)
        shift = tl.where(was_tried, (low + high) // 2, shift)
    adds = this_round == _ROUNDS
    table, is_over = tl.where(adds, table, this_round), (low == high) & ~adds
    tables, filled = tables + (table << BITS), filled + table
    tl.store(new_shift, shift, mask=adds)

    start = tl.program_id(0) * ROWS
    while (start < earlier) & ~is_over:
        at = start + tl.arange(0, ROWS)
        least = tl.load(old_least + at, mask=at < earlier, other=1)
        greatest = tl.load(old_greatest + at, mask=at < earlier, other=0)
        key, used = _score_keys(least, FOLDED) >> shift, least <= greatest
        place, is_over = _placed(tables, filled, budget, key, used, BITS)
        if adds:
            _widen(ends + 2 * place, least, greatest, used)
            for side in tl.static_range(2):
                count = tl.load(old_counts + 2 * at + side, mask=used, other=0)
                tl.atomic_add(counts + 2 * place + side, count, used, "relaxed")
        start += tl.num_programs(0) * ROWS

    start = tl.program_id(0) * ROWS
    while (start < rows) & ~is_over:
        row = tl.multiple_of(start, ROWS) + tl.arange(0, ROWS)
        cell, truth, score = _page_rows(cells, scores, row, rows, FOLDED)
        key, used = _score_keys(score, FOLDED) >> shift, cell >= _COUNTED
        place, is_over = _placed(tables, filled, budget, key, used, BITS)
        if adds:
            _widen(ends + 2 * place, score, score, used)
            tl.atomic_add(counts + 2 * place + truth.to(tl.int32), 1, used, "relaxed")
        start += tl.num_programs(0) * ROWS
