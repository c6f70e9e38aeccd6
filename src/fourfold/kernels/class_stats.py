"""The loop that keeps a few numbers of each row's class scores, where no curve is wanted."""

import math

import numpy as np
from llvmlite import ir
from numba import types

from fourfold.kernels.runtime.dtypes import Integers, Reals
from fourfold.kernels.runtime.intrinsics import Call, lowers, on_stack
from fourfold.kernels.runtime.jit import greater, inline, kernel, lesser
from fourfold.kernels.runtime.lanes import greatest, lane, load_lanes, where

_BLOCK = 512
_LOG2_E = 1 / math.log(2)
# Adding it rounds a float to a whole number, and leaves 1023 more than that in the last bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
# (2**x - 1) / x from -1/2 to 1/2, interpolated at Chebyshev's points. 2**x is then good to 4e-14.
_SERIES = (
    0.6931471805599453,
    0.2402265069581299,
    0.055504108664760424,
    0.009618129159402558,
    0.0013333558179043112,
    0.00015403455852453838,
    1.525268684626772e-05,
    1.3255224878668817e-06,
    1.0203121063391729e-07,
)


def _fused(left: float, right: float, addend: float) -> float:
    return left * right + addend


@lowers(_fused, lambda left, right, addend: types.float64(*[types.float64] * 3))
def _emit_fused(call: Call, left: ir.Value, right: ir.Value, addend: ir.Value) -> ir.Value:
    product = call.builder.fmul(left, right, flags=["contract"])
    return call.builder.fadd(product, addend, flags=["contract"])


def _summed(total: float, left: float, right: float) -> float:
    """A step in a sum of products whose order is free, so that its loop vectorises."""
    return total + left * right


@lowers(_summed, lambda total, left, right: types.float64(*[types.float64] * 3))
def _emit_summed(call: Call, total: ir.Value, left: ir.Value, right: ir.Value) -> ir.Value:
    product = call.builder.fmul(left, right, flags=["contract"])
    return call.builder.fadd(total, product, flags=["contract", "reassoc"])


@inline
def _split(logit: float, top: float) -> tuple[float, float]:
    """exp(logit - top) as a power of two, and the exponent that is left. Equal infinities tie."""
    twos = greater(lesser(logit - top, 0.0) * _LOG2_E, -1023.0)
    rounded = twos + _ROUNDER
    power = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
    return power, twos - (rounded - _ROUNDER)


@inline
def _odds(power: float, x: float) -> float:
    c = _SERIES
    square = x * x
    odd = _fused(_fused(_fused(c[7], square, c[5]), square, c[3]), square, c[1])
    even = _fused(_fused(_fused(c[8], square, c[6]), square, c[4]), square, c[2])
    return power * _fused(_fused(odd, x, _fused(even, square, c[0])), x, 1.0)


@inline
def _most(scores: Reals) -> float:
    most, whole = -np.inf, len(scores) & -32
    if whole:
        tops = load_lanes(scores, 0, 32)
        for at in range(32, whole + 32, 32):
            lanes = load_lanes(scores, min(at, len(scores) - 32), 32)
            tops = where(lanes > tops, lanes, tops)
        return np.float64(lane(greatest(tops), 0))
    for at in range(len(scores)):
        most = greater(most, np.float64(scores[at]))
    return most


@inline
def _ahead(before: Reals, score: float, after: Reals) -> int:
    count = np.int32(0)
    for at in range(len(before)):
        count = np.int32(count + (before[at] >= score))
    for at in range(len(after)):
        count = np.int32(count + (after[at] > score))
    return int(count)


@inline
def _sums_of_odds(logits: Reals, top: float, powers: Reals, rests: Reals) -> tuple[float, float]:
    """In two loops, since one has too long a chain of steps for the processor to overlap."""
    total = squares = 0.0
    for start in range(0, len(logits), _BLOCK):
        block = logits[start : start + _BLOCK]
        for at in range(len(block)):
            powers[at], rests[at] = _split(np.float64(block[at]), top)
        for at in range(len(block)):
            odds = _odds(powers[at], rests[at])
            total, squares = _summed(total, odds, 1.0), _summed(squares, odds, odds)
    return total, squares


@inline
def _sum_of_squares(shares: Reals) -> float:
    total = 0.0
    for at in range(len(shares)):
        total = _summed(total, shares[at], shares[at])
    return total


@kernel
def read_stats(truth: Integers, scores: Reals, logits: bool, shares: bool, out: Reals) -> None:
    """As `counting.row_stats` lists them. A row whose truth is negative is passed over."""
    powers, rests = on_stack(np.float64, _BLOCK), on_stack(np.float64, _BLOCK)
    for row in range(len(scores)):
        line, own = scores[row], np.int64(truth[row])
        if own < 0:
            continue
        before, score, after = line[:own], line[own], line[own + 1 :]
        rival, others, squares = greater(_most(before), _most(after)), 0.0, 0.0
        top = greater(rival, np.float64(score))
        if logits:
            for side in (before, after):
                more, more_squares = _sums_of_odds(side, top, powers, rests)
                others, squares = others + more, squares + more_squares
            if score < rival:
                power, rest = _split(np.float64(score), top)
                odds = _odds(power, rest)
                others, squares = others - 1 + odds, squares - 1 + odds * odds
        elif shares:
            squares = _sum_of_squares(before) + (1.0 - score) ** 2 + _sum_of_squares(after)
        out[row, 0], out[row, 1], out[row, 2] = top, score, rival
        out[row, 3], out[row, 4] = others, squares
        out[row, 5] = 0 if score > rival else _ahead(before, score, after)
