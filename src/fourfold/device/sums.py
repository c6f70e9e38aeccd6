"""The running sums of a page of scores, in float64 and without waiting for the device."""

import numpy as np
import torch
from torch import Tensor

from fourfold.counting.row_stats import ScoreTerms
from fourfold.counting.scoring import Summariser
from fourfold.inputs.arrays import Array
from fourfold.tally.scores import (
    BRIER,
    GREATEST_LOSS,
    HINGE,
    LEAST_LOSS,
    LOG_LOSS,
    RANKS,
    ScoreTally,
    Summaries,
    settle_overflow,
)
from fourfold.tally.sums import as_pairs

_SPREAD_OVER = 1 << 16


def added_up(places: Tensor, values: Tensor, size: int) -> Tensor:
    """As `bincount`, which would wait. Neighbours add to different copies, so as not to queue."""
    copies = max(min(_SPREAD_OVER // size, len(places) // size), 1)
    if copies > 1:
        places = torch.arange(len(places), device=places.device) % copies * size + places
    return values.new_zeros(copies * size).index_add_(0, places, values).view(copies, size).sum(0)


def one_score_terms(truth: Tensor, scores: Tensor, score_type: str) -> ScoreTerms[Tensor]:
    """As the host's `binary_score_terms`."""
    if score_type == "probability":
        loss = -torch.where(truth, scores, 1 - scores).log()
        error = torch.where(truth, 1 - scores, scores)
        losses = {LOG_LOSS: loss.clamp(LEAST_LOSS, GREATEST_LOSS), BRIER: error.square()}
        return ScoreTerms(truth, losses, confidence=scores)
    behind = torch.where(truth, -scores, scores)
    losses = {HINGE: (behind + 1).clamp(min=0)}
    if score_type == "raw":
        return ScoreTerms(truth, losses)
    loss = behind.clamp(min=0) + (-behind.abs()).exp().log1p()
    losses |= {LOG_LOSS: loss.clamp(LEAST_LOSS, GREATEST_LOSS), BRIER: behind.sigmoid().square()}
    return ScoreTerms(truth, losses, None, scores.sigmoid(), (loss - GREATEST_LOSS).clamp(min=0))


def summed(terms: ScoreTerms[Tensor], weights: Tensor, summariser: Summariser) -> dict[str, Tensor]:
    """Terms have a column for each set. A row that weighs 0 may hold anything."""
    sets, blank = summariser.sets, summariser.running_sums()
    weights = weights[:, None].expand(-1, sets)
    counts = weights > 0

    def weighed(values: Tensor) -> Tensor:
        return torch.where(counts, values.reshape(-1, sets) * weights, 0)

    def whole(values: Tensor, most: int) -> Tensor:
        return torch.where(counts, values.reshape(-1, sets), 0).clamp(0, most).long()

    sums = weights.new_zeros((sets, RANKS + summariser.ranks))
    squares = sums.new_zeros((*sums.shape, 2))
    for place, losses in terms.losses.items():
        sums[:, place] = (losses := weighed(losses)).sum(0)
        squares[:, place, 0], squares[:, place, 1] = (
            (losses * weights).sum(0),
            losses.square().sum(0),
        )
    if terms.ranks is not None:
        ranks, size = whole(terms.ranks, summariser.ranks).flatten(), summariser.ranks + 1
        sums[0, RANKS:] = added_up(ranks, weights.flatten(), size)[:-1]
        squares[0, RANKS:] = added_up(ranks, weights.flatten().square(), size)[:-1, None]
    parcel = {"sums": sums, "squares": squares}
    if terms.excess is not None:
        parcel["excess"] = weighed(terms.excess).sum(0)
    if terms.confidence is not None:
        cells = blank.calibration.shape[1]
        below = (terms.confidence * cells).floor()
        # Dividing by a plain number, CUDA would multiply by its inverse, and move the edges.
        on_the_edge = terms.confidence <= below / below.new_full((), cells)
        first = torch.arange(sets, device=weights.device) * cells
        places = 3 * (first + whole(below - on_the_edge.to(below.dtype), cells - 1))
        parts = (
            (places + whole(terms.hits.long(), 1), weights),
            (places + 2, weighed(terms.confidence)),
        )
        hits, confidence = (added_up(x.flatten(), y.flatten(), 3 * sets * cells) for x, y in parts)
        parcel["calibration"] = (hits + confidence).view(sets, cells, 3)
    return parcel


def landed_sums(parcel: dict[str, Array], summariser: Summariser) -> ScoreTally:
    """With empty sketches, since those stay on the device until the counter is read."""
    blank = summariser.running_sums()
    calibration = as_pairs(parcel["calibration"]) if "calibration" in parcel else blank.calibration
    excess = np.array(parcel.get("excess", blank.excess))
    sums = settle_overflow(as_pairs(parcel["sums"]))
    squares = np.array(parcel["squares"])
    return ScoreTally(Summaries(summariser.no_sketches(), sums, calibration, excess, squares))
