"""The running sums of a batch of scores: losses, ranks and calibration."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fourfold.counters.sketching import NO_WEIGHTS
from fourfold.tallies.scores import BRIER, HINGE, LOG_LOSS, RANKS, settle_overflow
from fourfold.tallies.sums import Floats

NO_GROUPS = np.zeros(0, np.int32)
_EPSILON = float(np.finfo(np.float64).eps)
_LOSS_RANGE = (-np.log1p(-_EPSILON), -np.log(_EPSILON))


@dataclass
class Terms:
    """What each of some rows adds to the sums."""

    losses: dict[int, Floats] = field(default_factory=dict)
    """By place among the sums."""
    ranks: NDArray[np.int32] | None = None
    confidence: Floats | None = None
    hits: NDArray[np.uint8] | None = None


def binary_terms(truth: NDArray[np.uint8], scores: NDArray[np.floating], score_type: str) -> Terms:
    """For one score a row, where truth is 0 or 1."""
    from fourfold.kernels.score_sums import hinge_losses

    terms = Terms(hits=truth)
    if score_type != "probability":
        terms.losses[HINGE] = np.empty(len(scores))
        hinge_losses(truth, scores, terms.losses[HINGE])
    if score_type == "raw":
        return terms
    wide = scores.astype(np.float64, copy=False)
    if score_type == "probability":
        terms.confidence = wide
        terms.losses[LOG_LOSS] = _log_losses(np.abs(wide - (truth ^ 1)))
    else:
        odds = np.exp(-np.abs(wide))
        terms.confidence = np.maximum(odds, wide >= 0) / (1 + odds)
        losses = np.log1p(odds) + np.maximum(wide * (1.0 - 2.0 * truth), 0)
        terms.losses[LOG_LOSS] = np.clip(losses, *_LOSS_RANGE)
    terms.losses[BRIER] = np.square(terms.confidence - truth)
    return terms


def class_terms(
    truth: NDArray[np.int32], scores: NDArray[np.floating], score_type: str
) -> tuple[Terms, NDArray[np.floating]]:
    """For one score a class. Also gives the scores that each class is ranked by."""
    from fourfold.kernels.score_sums import rank_classes, read_probabilities, softmax

    ranks, hinge = np.empty(len(truth), np.int32), np.empty(len(truth))
    rank_classes(truth, scores, ranks, hinge)
    terms = Terms({} if score_type == "probability" else {HINGE: hinge}, ranks)
    if score_type == "raw":
        return terms, scores
    probabilities = ranked = scores
    if score_type == "logit":
        probabilities, ranked = np.empty(scores.shape), np.empty(scores.shape)
        softmax(scores, probabilities, ranked)
    own, terms.confidence, terms.losses[BRIER] = np.empty((3, len(truth)))
    read_probabilities(truth, probabilities, own, terms.confidence, terms.losses[BRIER])
    terms.losses[LOG_LOSS] = _log_losses(own)
    terms.hits = (ranks == 0).view(np.uint8)
    return terms, ranked


def _log_losses(own: Floats) -> Floats:
    losses: Floats = -np.log(np.clip(own, _EPSILON, 1 - _EPSILON))
    return losses


class RunningSums:
    """The sums and calibration cells of several sets of rows, while terms are added."""

    def __init__(self, sets: int, ranks: int, cells: int) -> None:
        self._sums = np.zeros((sets, RANKS + ranks, 2))
        self._calibration = np.zeros((sets, cells, 3, 2))
        self._edges = np.arange(cells + 1) / max(cells, 1)

    def add(self, terms: Terms, weights: Floats, groups: NDArray[np.int32] = NO_GROUPS) -> None:
        from fourfold.kernels.score_sums import add_calibration, add_ranks, add_values

        pairs, places = self._sums.reshape(-1, 2), self._sums.shape[1]
        for place, losses in terms.losses.items():
            if len(groups):
                add_values(losses, weights, groups, place, places, pairs)
            else:
                # NumPy adds pairwise, which is both quicker and close enough for one block.
                total = (losses * weights if len(weights) else losses).sum(keepdims=True)
                add_values(total, NO_WEIGHTS, groups, place, places, pairs)
        if terms.ranks is not None:
            add_ranks(terms.ranks, weights, groups, RANKS, places, pairs)
        if terms.confidence is not None:
            cells = self._calibration.reshape(-1, 2)
            add_calibration(terms.confidence, terms.hits, weights, groups, self._edges, cells)

    def finish(self) -> tuple[Floats, Floats]:
        return settle_overflow(self._sums), self._calibration
