"""What is kept of a row's class scores where no curve is wanted, and the losses that follow.

Kernels on the host and on a device make the stats in one read of the scores. The formulas take
NumPy or torch as `xp`, so that they run wherever the stats lie.
"""

from types import ModuleType
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fourfold.tally.scores import BRIER, GREATEST_LOSS, HINGE, LEAST_LOSS, LOG_LOSS
from fourfold.tally.sums import Floats

Values = TypeVar("Values", bound=Any)

STATS = 6
"""A row's stats are:
- the top score, the true class's own, and the best of its rivals';
- for logits, the sum of exp(logit - top) over all classes but the top one, and that of its squares;
  for probabilities, nothing, and the sum of squared errors;
- how many classes come before the true one.
"""


class ScoreTerms(NamedTuple, Generic[Values]):
    """What each of some rows adds to the sums."""

    hits: Values
    losses: dict[int, Values]
    """By place among the sums."""
    ranks: Values | None = None
    confidence: Values | None = None
    excess: Values | None = None
    """What log loss has clipped off. None where that is nothing."""


def row_stats(truth: NDArray[np.int32], scores: NDArray[np.floating], score_type: str) -> Floats:
    """Those of a row whose truth is negative mean nothing."""
    from fourfold.kernels.class_stats import read_stats

    stats = np.empty((len(truth), STATS))
    read_stats(truth, scores, score_type == "logit", score_type == "probability", stats)
    return stats


def terms_of_stats(xp: ModuleType, stats: Values, score_type: str) -> ScoreTerms[Values]:
    """`stats` are float64, with a row for each of STATS."""
    top, own, rival, others, squares, ranks = stats
    hits, losses = ranks == 0, {}
    if score_type == "probability":
        losses = {LOG_LOSS: _clipped(xp, -xp.log(own)), BRIER: squares}
        return ScoreTerms(hits, losses, ranks, top)
    # Equal infinities have no difference, but they do tie.
    losses[HINGE] = xp.where(own == rival, 1.0, xp.clip(1 - (own - rival), 0, None))
    if score_type == "raw":
        return ScoreTerms(hits, losses, ranks)
    behind, total = xp.where(own == top, 0.0, top - own), 1 + others
    loss = behind + xp.log1p(others)
    wrong = 1 + (1 + squares) / total**2 - 2 * xp.exp(-behind) / total
    losses[BRIER] = xp.where(hits, (others**2 + squares) / total**2, wrong)
    losses[LOG_LOSS] = _clipped(xp, loss)
    return ScoreTerms(hits, losses, ranks, 1 / total, xp.clip(loss - GREATEST_LOSS, 0, None))


def _clipped(xp: ModuleType, losses: Values) -> Values:
    clipped: Values = xp.clip(losses, LEAST_LOSS, GREATEST_LOSS)
    return clipped
