"""The running sums of a batch of scores: losses, ranks and calibration."""

from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fourfold.counting.row_stats import ScoreTerms, terms_of_stats
from fourfold.inputs.arrays import Array
from fourfold.tally.scores import (
    BRIER,
    GREATEST_LOSS,
    HINGE,
    LOG_LOSS,
    RANKS,
    Summaries,
    settle_overflow,
    wider_cells,
)
from fourfold.tally.sums import Floats, add_pairs

NO_GROUPS = np.zeros(0, np.int32)
# The kernel has this in place of an infinite logit.
_ENDLESS = 1e299
Terms: TypeAlias = ScoreTerms[Array]


def binary_score_terms(
    truth: NDArray[np.uint8], scores: NDArray[np.floating], score_type: str
) -> Terms:
    """For one score a row, where truth is 0 or 1."""
    from fourfold.kernels.score_sums import hinge_losses, logit_losses, probability_losses

    losses, confidence, excess = {}, None, None
    if score_type != "probability":
        losses[HINGE] = np.empty(len(scores))
        hinge_losses(truth, scores, losses[HINGE])
    if score_type != "raw":
        room = losses[LOG_LOSS], losses[BRIER], confidence = np.empty((3, len(truth)))
        (logit_losses if score_type == "logit" else probability_losses)(truth, scores, *room)
    if score_type == "logit":
        excess = _excess(losses[HINGE], GREATEST_LOSS + 1)
    return ScoreTerms(truth, losses, None, confidence, excess)


def _excess(deficits: Array, allowed: float) -> Floats | None:
    """So far out, a row's loss is just how far its logit trails."""
    if deficits.max(initial=0) <= allowed:
        return None
    return np.where(deficits > _ENDLESS, np.inf, np.maximum(deficits - allowed, 0))


def class_score_terms(
    truth: NDArray[np.int32], scores: NDArray[np.floating], score_type: str
) -> tuple[Terms, NDArray[np.floating]]:
    """For one score a class. Also gives the scores that each class is ranked by."""
    from fourfold.kernels.score_sums import class_hinge_losses, class_losses, rank_classes, softmax

    ranks = np.empty(len(truth), np.int32)
    rank_classes(truth, scores, ranks)
    losses, confidence, excess = {}, None, None
    probabilities = ranked = scores
    if score_type != "probability":
        losses[HINGE] = np.empty(len(truth))
        class_hinge_losses(truth, scores, losses[HINGE])
    if score_type == "logit":
        flat = np.empty((3, scores.size))
        softmax(scores.reshape(-1), scores.shape[1], *flat)
        probabilities, ranked, _ = flat.reshape(3, *scores.shape)
    if score_type != "raw":
        room = losses[LOG_LOSS], losses[BRIER], confidence = np.empty((3, len(truth)))
        class_losses(truth, probabilities, *room)
    if score_type == "logit" and losses[LOG_LOSS].max(initial=0) > GREATEST_LOSS - 1:
        excess = _excess(-ranked[np.arange(len(truth)), truth], GREATEST_LOSS)
    return ScoreTerms((ranks == 0).view(np.uint8), losses, ranks, confidence, excess), ranked


@np.errstate(all="ignore")
def stats_terms(stats: Array, score_type: str) -> Terms:
    """For what `row_stats` has kept of one score a class."""
    columns = np.ascontiguousarray(stats.T, np.float64)
    terms = terms_of_stats(np, columns, score_type)
    return terms._replace(hits=terms.hits.view(np.uint8), ranks=columns[-1].astype(np.int32))


class RunningSums:
    """The sums and calibration cells of several sets of rows, while terms are added."""

    def __init__(self, sets: int, ranks: int, cells: int, score_type: str) -> None:
        self.excess = np.full(sets, 0.0 if score_type == "logit" else np.nan)
        self.sums = np.zeros((sets, RANKS + ranks, 2))
        self.squares = np.zeros_like(self.sums)
        self.calibration = np.zeros((sets, cells, 3, 2))

    @np.errstate(over="ignore")
    def add(self, terms: Terms, weights: Floats, groups: NDArray[np.int32]) -> None:
        from fourfold.kernels.score_sums import add_calibration, add_losses, add_ranks

        pairs, places = self.sums.reshape(-1, 2), self.sums.shape[1]
        for place, losses in terms.losses.items():
            add_losses(losses, weights, groups, place, self.sums, self.squares)
        if terms.excess is not None:
            excess = terms.excess * weights if len(weights) else terms.excess
            self.excess += (
                np.bincount(groups, excess, len(self.excess)) if len(groups) else excess.sum()
            )
        if terms.ranks is not None:
            add_ranks(terms.ranks, weights, groups, RANKS, places, pairs)
            spots = np.minimum(terms.ranks + RANKS, places)
            spots = spots + groups * np.int64(places + 1) if len(groups) else spots
            size = len(self.sums) * (places + 1)
            ranked = np.bincount(spots, weights * weights if len(weights) else None, size)
            self.squares += ranked.reshape(-1, places + 1, 1)[:, :-1]
        if terms.confidence is not None:
            cells, pairs = self.calibration.shape[1], self.calibration.reshape(-1, 2)
            add_calibration(terms.confidence, terms.hits, weights, groups, cells, pairs)

    @staticmethod
    @np.errstate(over="ignore", invalid="ignore")
    def total(parts: Sequence["RunningSums"], earlier: Summaries | None) -> tuple[Floats, ...]:
        """The fields of Summaries but its sketches, for all parts and any earlier rows."""
        sums = [settle_overflow(part.sums) for part in parts]
        calibration = [part.calibration for part in parts]
        if earlier is not None:
            # A group's tally that became a counter's has fewer cells.
            cells = min(earlier.calibration.shape[1], calibration[0].shape[1])
            sums.append(earlier.sums)
            calibration = [wider_cells(x, cells) for x in (*calibration, earlier.calibration)]
        excess = sum(
            (part.excess for part in parts), np.zeros(1) if earlier is None else earlier.excess
        )
        squares = reduce(np.add, (x.squares for x in (*parts, earlier) if x is not None))
        total = settle_overflow(reduce(add_pairs, sums))
        return total, reduce(add_pairs, calibration), excess, squares
