"""Losses, ranks and calibration of rows, and their drift-free sums.

An empty `weights` means a weight of 1, and an empty `groups` means group 0.
"""

from typing import Any

import numpy as np

from fourfold.kernels.jit import inline, kernel

_HUGE = 1e300


@inline
def _add(pairs: Any, place: Any, value: float) -> None:
    before = pairs[place, 0]
    total = before + value
    taken = total - before
    pairs[place, 0] = total
    pairs[place, 1] += (before - (total - taken)) + (value - taken)


@kernel
def add_values(
    values: Any, weights: Any, groups: Any, place: int, places: int, out_pairs: Any
) -> None:
    """Add to one place of each row's group, where a group has `places` of them."""
    for row in range(len(values)):
        first = groups[row] * places if len(groups) else 0
        weight = weights[row] if len(weights) else 1.0
        _add(out_pairs, np.uint64(first + place), values[row] * weight)


@kernel
def add_ranks(
    ranks: Any, weights: Any, groups: Any, place: int, places: int, out_pairs: Any
) -> None:
    """Count each row at `place` plus its rank, if its group has such a place."""
    for row in range(len(ranks)):
        if place + ranks[row] < places:
            first = groups[row] * places if len(groups) else 0
            weight = weights[row] if len(weights) else 1.0
            _add(out_pairs, np.uint64(first + place + ranks[row]), weight)


@kernel
def add_calibration(
    confidence: Any, hits: Any, weights: Any, groups: Any, edges: Any, out_pairs: Any
) -> None:
    """Misses, hits and confidence by group and cell. A cell includes its upper edge."""
    cells = len(edges) - 1
    for row in range(len(confidence)):
        cell = np.int64(confidence[row] * cells)
        cell = max(cell - (confidence[row] <= edges[np.uint64(cell)]), 0)
        first = 3 * (cell + (groups[row] * cells if len(groups) else 0))
        weight = weights[row] if len(weights) else 1.0
        _add(out_pairs, np.uint64(first + hits[row]), weight)
        _add(out_pairs, np.uint64(first + 2), confidence[row] * weight)


@kernel
def hinge_losses(truth: Any, scores: Any, out_losses: Any) -> None:
    for row in range(len(scores)):
        score = np.float64(scores[row])
        out_losses[row] = max(1.0 - (score if truth[row] else -score), 0.0)


@kernel
def rank_classes(truth: Any, scores: Any, out_ranks: Any, out_hinge: Any) -> None:
    """How many classes come before the true one, where ties go to the first class."""
    for row in range(len(scores)):
        line, own = scores[row], truth[row]
        score, ahead, rival = line[own], 0, -np.inf
        for other in range(len(line)):
            ahead += (line[other] > score) | ((line[other] == score) & (other < own))
            rival = max(rival, -np.inf if other == own else np.float64(line[other]))
        out_ranks[row] = ahead
        # Equal infinities have no difference, but they do tie.
        out_hinge[row] = 1.0 if score == rival else max(1.0 - (score - rival), 0.0)


@kernel
def read_probabilities(
    truth: Any, probabilities: Any, out_own: Any, out_top: Any, out_brier: Any
) -> None:
    for row in range(len(probabilities)):
        line, top, squares = probabilities[row], 0.0, 0.0
        for other in range(len(line)):
            value = np.float64(line[other])
            error = value - (other == truth[row])
            squares += error * error
            top = max(top, value)
        out_own[row], out_top[row], out_brier[row] = line[truth[row]], top, squares


@kernel
def softmax(logits: Any, out_probabilities: Any, out_margins: Any) -> None:
    """Probabilities, and margins: each logit less the logsumexp of the others in its row."""
    for row in range(len(logits)):
        shares, margins = out_probabilities[row], out_margins[row]
        top, best, second = 0, -np.inf, -np.inf
        for column in range(len(shares)):
            logit = margins[column] = min(max(np.float64(logits[row, column]), -_HUGE), _HUGE)
            second = max(second, min(best, logit))
            top = column if logit > best else top
            best = max(best, logit)
        # Measured against the runner-up, the others' sum cannot vanish however far they trail.
        others = 0.0
        for column in range(len(shares)):
            shares[column] = 0.0 if column == top else np.exp(margins[column] - second)
            others += shares[column]
        scale = np.exp(second - best)
        total = 1.0 + others * scale
        for column in range(len(shares)):
            rest = 1.0 + (others - shares[column]) * scale
            margins[column] = (margins[column] - best) - np.log(rest)
            shares[column] = shares[column] * scale / total
        margins[top], shares[top] = (best - second) - np.log(others), 1.0 / total
