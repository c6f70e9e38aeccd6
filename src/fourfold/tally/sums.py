"""Sums of floats that do not drift. Each is a pair: the rounded sum, and what rounding lost.

A sum of weights has a third part, the sum of their squares, which intervals need.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def as_pairs(values: NDArray[np.generic]) -> Floats:
    pairs = np.zeros((*values.shape, 2))
    pairs[..., 0] = values
    return pairs


@np.errstate(over="ignore")
def as_weights(values: NDArray[np.generic], squares: NDArray[np.generic] | None = None) -> Floats:
    """Of single rows, unless they are sums that come with their squares."""
    weights = np.zeros((*values.shape, 3))
    weights[..., 0] = values
    weights[..., 2] = weights[..., 0] ** 2 if squares is None else squares
    return weights


@np.errstate(over="ignore", invalid="ignore")
def add_weights(left: Floats, right: Floats) -> Floats:
    return np.concatenate([add_pairs(left, right), left[..., 2:] + right[..., 2:]], axis=-1)


@np.errstate(over="ignore")
def sum_weight_runs(weights: Floats, starts: NDArray[np.intp]) -> Floats:
    squares = np.add.reduceat(weights[:, 2:], starts) if len(starts) else weights[:, 2:]
    return np.concatenate([sum_runs(weights, starts), squares], axis=-1)


def add_pairs(left: Floats, right: Floats) -> Floats:
    """Add pairs along their last axis (Knuth's two-sum)."""
    total = left[..., 0] + right[..., 0]
    taken = total - left[..., 0]
    lost = (left[..., 0] - (total - taken)) + (right[..., 0] - taken)
    lost += left[..., 1] + right[..., 1]
    rounded = total + lost
    return np.stack([rounded, lost - (rounded - total)], axis=-1)


def sum_runs(pairs: Floats, starts: NDArray[np.intp]) -> Floats:
    """One pair for each run of non-negative pairs, where runs begin at `starts`."""
    values = pairs[:, 0]
    # Rounded to the grid of a power of two above their run's total, values add with no error.
    exponents = np.minimum(np.frexp(np.add.reduceat(values, starts))[1], 1022)
    grid = np.repeat(np.ldexp(1.0, exponents), np.diff(starts, append=len(values)))
    coarse = (values + grid) - grid
    fine = (values - coarse) + pairs[:, 1]
    return add_pairs(
        as_pairs(np.add.reduceat(coarse, starts)), as_pairs(np.add.reduceat(fine, starts))
    )
