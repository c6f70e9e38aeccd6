"""Losses, ranks and calibration of rows, and their drift-free sums.

An empty `weights` means a weight of 1, and an empty `groups` means group 0.
"""

import math

import numpy as np

from fourfold.kernels.runtime.dtypes import Integer, Integers, Reals
from fourfold.kernels.runtime.intrinsics import on_stack
from fourfold.kernels.runtime.jit import greater, inline, kernel, lesser

_HUGE = 1e300
_BLOCK, _LANES, _THREE_LANES = 1024, 64, 192
_EPSILON = float(np.finfo(np.float64).eps)
_LEAST_LOSS, _GREATEST_LOSS = -math.log1p(-_EPSILON), -math.log(_EPSILON)

_LN2_HEAD = 0.693145751953125
_LN2_TAIL = 1.4286068203094173e-06
_LOG2_E = 1 / math.log(2)
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(2, 14))
_ATANH_SERIES = (*(1 / power for power in range(3, 23, 2)), 0.0, 0.0)


@inline
def _polynomial(x: float, c: tuple[float, ...]) -> float:
    """Twelve terms, grouped so that few steps wait for one another."""
    square = x * x
    fourth = square * square
    low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * square
    middle = (c[4] + c[5] * x) + (c[6] + c[7] * x) * square
    high = (c[8] + c[9] * x) + (c[10] + c[11] * x) * square
    return low + (middle + high * fourth) * fourth


# The C library's exp and log cannot be vectorised, and their last bit differs between machines.
# These are good to about two units in the last place, and the same everywhere.


@inline
def _exp(x: float) -> float:
    """For x of 0 or less."""
    rounded = greater(x, -709.0) * _LOG2_E + _ROUNDER
    twos = rounded - _ROUNDER
    rest = (x - twos * _LN2_HEAD) - twos * _LN2_TAIL
    scale = np.int64((np.float64(rounded).view(np.int64) - _ROUNDER_BITS + 1023) << 52)
    power = 1.0 + (rest + rest * rest * _polynomial(rest, _EXP_SERIES))
    return power * scale.view(np.float64) if x > -708.0 else 0.0


@inline
def _log(x: float) -> float:
    """For normal, finite and positive x."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    twos = np.int64(exponent + _ROUNDER_BITS).view(np.float64) - _ROUNDER
    excess = np.int64(bits - (exponent << 52)).view(np.float64) - 1.0
    ratio = excess / (excess + 2.0)
    series = 2.0 * ratio * ratio * _polynomial(ratio * ratio, _ATANH_SERIES)
    return twos * _LN2_HEAD + (excess - (ratio * (excess - series) - twos * _LN2_TAIL))


@inline
def _log_loss(probability: float) -> float:
    return -_log(lesser(greater(probability, _EPSILON), 1.0 - _EPSILON))


@inline
def _add(pairs: Reals, place: Integer, value: float) -> None:
    before = pairs[place, 0]
    total = before + value
    taken = total - before
    pairs[place, 0] = total
    pairs[place, 1] += (before - (total - taken)) + (value - taken)


@kernel
def add_losses(
    losses: Reals, weights: Reals, groups: Integers, place: int, out: Reals, out_squares: Reals
) -> None:
    """Add wx to the pair at one place of each row's group, and w²x and w²x² to its squares."""
    pairs, squares = out[:, place], out_squares[:, place]
    # Short plain sums lose nothing that matters. Each lane has its own, so the loop vectorises.
    sums, done = on_stack(np.float64, _THREE_LANES), 0
    while not len(groups) and done + _BLOCK <= len(losses):
        for lane in range(_THREE_LANES):
            sums[lane] = 0.0
        for start in range(done, done + _BLOCK, _LANES):
            some = losses[start : start + _LANES]
            for lane in range(len(some)):
                weight = weights[np.uint64(start + lane)] if len(weights) else 1.0
                weighed = weight * some[lane]
                sums[lane] += weighed
                sums[_LANES + lane] += weighed * weight
                sums[2 * _LANES + lane] += weighed * weighed
        total = first = second = 0.0
        for lane in range(_LANES):
            total += sums[lane]
            first, second = first + sums[_LANES + lane], second + sums[2 * _LANES + lane]
        _add(pairs, 0, total)
        squares[0, 0] += first
        squares[0, 1] += second
        done += _BLOCK
    for row in range(done, len(losses)):
        at = np.uint64(row)
        group = np.uint64(groups[at] if len(groups) else 0)
        weight = weights[at] if len(weights) else 1.0
        weighed = weight * losses[at]
        _add(pairs, group, weighed)
        squares[group, 0] += weighed * weight
        squares[group, 1] += weighed * weighed


@kernel
def add_values(values: Reals, weights: Reals, places: Integers, out_pairs: Reals) -> None:
    for row in range(len(values)):
        weight = weights[row] if len(weights) else 1.0
        _add(out_pairs, np.uint64(places[row] if len(places) else 0), values[row] * weight)


@kernel
def add_ranks(
    ranks: Integers, weights: Reals, groups: Integers, place: int, places: int, out_pairs: Reals
) -> None:
    """Count each row at `place` plus its rank, if its group has such a place."""
    for row in range(len(ranks)):
        if place + ranks[row] < places:
            first = groups[row] * places if len(groups) else 0
            weight = weights[row] if len(weights) else 1.0
            _add(out_pairs, np.uint64(first + place + ranks[row]), weight)


@kernel
def add_calibration(
    confidence: Reals,
    hits: Integers,
    weights: Reals,
    groups: Integers,
    cells: int,
    out_pairs: Reals,
) -> None:
    """Misses, hits and confidence by group and cell. A cell includes its upper edge."""
    places = on_stack(np.uint32, _BLOCK)
    for begin in range(0, len(confidence), _BLOCK):
        block, block_hits = confidence[begin : begin + _BLOCK], hits[begin : begin + _BLOCK]
        for at in range(len(block)):
            below = np.floor(block[at] * cells)
            below -= 1.0 if block[at] <= below / cells else 0.0
            places[at] = np.int32(3.0 * greater(below, 0.0))
        for at, group in enumerate(groups[begin : begin + _BLOCK]):
            places[at] += 3 * cells * group
        if len(weights):
            for at, weight in enumerate(weights[begin : begin + _BLOCK]):
                _add(out_pairs, np.uint64(places[at] + block_hits[at]), weight)
                _add(out_pairs, np.uint64(places[at] + 2), block[at] * weight)
        else:
            for at in range(len(block)):
                out_pairs[np.uint64(places[at] + block_hits[at]), 0] += 1.0
                _add(out_pairs, np.uint64(places[at] + 2), block[at])


@kernel
def hinge_losses(truth: Integers, scores: Reals, out_losses: Reals) -> None:
    for row in range(len(scores)):
        score = np.float64(scores[row])
        out_losses[row] = greater(1.0 - (score if truth[row] else -score), 0.0)


@kernel
def probability_losses(
    truth: Integers, scores: Reals, out_log_loss: Reals, out_brier: Reals, out_probability: Reals
) -> None:
    for row in range(len(scores)):
        probability = np.float64(scores[row])
        error = 1.0 - probability if truth[row] else probability
        out_log_loss[row] = _log_loss(probability if truth[row] else 1.0 - probability)
        out_brier[row], out_probability[row] = error * error, probability


@kernel
def logit_losses(
    truth: Integers, scores: Reals, out_log_loss: Reals, out_brier: Reals, out_probability: Reals
) -> None:
    for row in range(len(scores)):
        out_probability[row] = _exp(-abs(np.float64(scores[row])))
    for row in range(len(scores)):
        logit, odds = np.float64(scores[row]), out_probability[row]
        margin, total = logit if truth[row] else -logit, 1.0 + odds
        likelier = 1.0 / total
        # The second term puts back what `total` lost of small odds.
        loss = _log(total) + (odds - (total - 1.0)) * likelier + greater(-margin, 0.0)
        error = likelier * (odds if margin >= 0 else 1.0)
        out_log_loss[row] = lesser(greater(loss, _LEAST_LOSS), _GREATEST_LOSS)
        out_brier[row] = error * error
        out_probability[row] = likelier * (1.0 if logit >= 0 else odds)


@kernel
def rank_classes(truth: Integers, scores: Reals, out_ranks: Integers) -> None:
    """How many classes come before the true one, where ties go to the first class."""
    for row in range(len(scores)):
        line, own = scores[row], truth[row]
        score, ahead = line[own], 0
        for other in range(len(line)):
            ahead += (line[other] > score) | ((line[other] == score) & (other < own))
        out_ranks[row] = ahead


@kernel
def class_hinge_losses(truth: Integers, scores: Reals, out_losses: Reals) -> None:
    for row in range(len(scores)):
        line, own, rival = scores[row], truth[row], -np.inf
        for other in range(len(line)):
            rival = greater(rival, -np.inf if other == own else np.float64(line[other]))
        # Equal infinities have no difference, but they do tie.
        out_losses[row] = 1.0 if line[own] == rival else greater(1.0 - (line[own] - rival), 0.0)


@kernel
def class_losses(
    truth: Integers, probabilities: Reals, out_log_loss: Reals, out_brier: Reals, out_top: Reals
) -> None:
    for row in range(len(probabilities)):
        line, own, top, squares = probabilities[row], truth[row], 0.0, 0.0
        for other in range(len(line)):
            value = np.float64(line[other])
            error = value - np.float64(other == own)
            squares += error * error
            top = greater(top, value)
        out_log_loss[row], out_brier[row], out_top[row] = line[own], squares, top
    for row in range(len(probabilities)):
        out_log_loss[row] = _log_loss(out_log_loss[row])


@kernel
def softmax(
    logits: Reals, classes: int, out_shares: Reals, out_margins: Reals, out_rest: Reals
) -> None:
    """Probabilities, and margins: each logit less the logsumexp of the others in its row.

    All arrays are flat, so that the exponentials and logarithms run in long loops.
    """
    for at in range(len(logits)):
        out_margins[at] = lesser(greater(np.float64(logits[at]), -_HUGE), _HUGE)
    for first in range(0, len(logits), classes):
        margins, shares = out_margins[first : first + classes], out_shares[first : first + classes]
        top, best, second = 0, -np.inf, -np.inf
        for column in range(classes):
            second = greater(second, lesser(best, margins[column]))
            top = column if margins[column] > best else top
            best = greater(best, margins[column])
        # Measured against the runner-up, the others' sum cannot vanish however far they trail.
        for column in range(classes):
            shares[column] = margins[column] - second
            margins[column] -= best
        shares[top], margins[top], out_rest[first] = -np.inf, best - second, top
    for at in range(len(logits)):
        out_shares[at] = _exp(out_shares[at])
    for first in range(0, len(logits), classes):
        shares, rest = out_shares[first : first + classes], out_rest[first : first + classes]
        top, others = int(rest[0]), 0.0
        for column in range(classes):
            others += shares[column]
        scale = _exp(-out_margins[first + top])
        top_share = 1.0 / (1.0 + others * scale)
        for column in range(classes):
            rest[column] = 1.0 + (others - shares[column]) * scale
            shares[column] *= scale * top_share
        shares[top], rest[top] = top_share, others
    for at in range(len(logits)):
        out_margins[at] -= _log(out_rest[at])
