"""A score tally, read by class and by sum. It says what to declare when something is not there."""

import math
from collections.abc import Mapping

import numpy as np

from fourfold.errors import FourfoldError, option, warn, worded
from fourfold.inputs.labels import Label
from fourfold.metrics.counts import Array, ratio
from fourfold.metrics.scores.curves import CalibrationCurve
from fourfold.metrics.scores.ranking import Ranking, against_the_rest
from fourfold.tally.header import Header
from fourfold.tally.scores import (
    CONFIDENCE,
    FEW_CLASSES,
    HITS,
    LOG_LOSS,
    MISSES,
    ScoreTally,
    Summaries,
    wider_cells,
)
from fourfold.tally.settings import Settings
from fourfold.tally.sketch import GREATEST, LEAST, merge_sketches

_NOTHING = np.zeros(0)
NO_RANKING = Ranking(_NOTHING, _NOTHING, _NOTHING, _NOTHING, weighted=False)


def require_score_type(settings: Settings, purpose: object) -> None:
    if settings.score_type is None:
        raise FourfoldError(
            f'{purpose} needs scores. Declare {option("score_type")} as "probability", "logit" or '
            f'"raw", and pass {option("scores")}{worded(" with every batch", "")}.'
        )


def require_curves(settings: Settings, purpose: object) -> None:
    require_score_type(settings, purpose)
    if not settings.curves:
        raise FourfoldError(
            f"{purpose} needs the sketch of the scores, and {option('curves', False)} keeps none. "
            "Count without it."
        )


class ScoreSource:
    """Classes are positions among the score columns, or 0 and 1 for one score a row."""

    def __init__(
        self, header: Header, scores: ScoreTally | None, truths: Mapping[Label | None, float]
    ) -> None:
        """The header's labels must be typed. `truths` has the rows of each, or their weight."""
        self.settings, self._has_rows = header.settings, any(truths.values())
        self.whole = None if scores is None else scores.whole
        self.labels = header.layout.classes if header.layout else ()
        self.single = header.layout is not None and header.layout.single
        self.positions = {label: position for position, label in enumerate(self.labels)}
        self.support = np.array([truths.get(label, 0) for label in self.labels], np.float64)

    def require_scores(self, purpose: object, curves: bool = True) -> None:
        (require_curves if curves else require_score_type)(self.settings, purpose)
        if self.whole is None and self._has_rows:
            raise FourfoldError(
                f"{purpose} needs scores, and this snapshot has only counts. Pass "
                f"{option('scores')}{worded(' with every batch', '')}."
            )

    def require_probabilities(self, purpose: str) -> None:
        if self.settings.score_type == "raw":
            raise FourfoldError(
                f"{purpose} needs probabilities, and these scores were declared raw. Declare "
                f'{option("score_type", "probability")} or "logit", if that is what they are.'
            )

    def side(self, position: int) -> int:
        """Which side of its own column's sketch a class is on."""
        return position if len(self.labels) <= FEW_CLASSES else 1

    def ranking(self, position: int | None, other: int | None = None) -> Ranking:
        """A class against another, or else against the rest. None is a class with no scores."""
        if self.whole is None or position is None:
            return NO_RANKING
        if self.single:
            ranking = Ranking.of(self.whole.sketches, 0, 1)
            return ranking if position else ranking.mirrored()
        return Ranking.of(self.whole.sketches, position, self.side(position), other)

    def pooled_ranking(self, positions: list[int]) -> Ranking:
        """Several classes, each against the rest, as one."""
        if self.whole is None or not positions:
            return NO_RANKING
        sketches, first = self.whole.sketches, np.zeros(1, np.int64)
        parts = [
            (against_the_rest(sketches.between(at, at + 1), self.side(at)), first)
            for at in positions
        ]
        return Ranking.of(merge_sketches(parts, 1, len(sketches.bins) + 1), 0, 1)

    def mean(self, first: int, count: int = 1) -> float:
        """Some places among the sums, together, for an average row."""
        if self.whole is None:
            return math.nan
        return float(ratio(self.whole.sums[0, first : first + count].sum(), self.support.sum()))

    def cross_entropy(self) -> float:
        """Probabilities are clipped still, since one of 0 may have been rounded to that."""
        self.require_probabilities("Cross entropy")
        loss = self.mean(LOG_LOSS)
        if self.whole is None or self.settings.score_type != "logit":
            return loss
        if math.isnan(excess := self.whole.excess[0]):
            warn(
                "An earlier release counted these rows, so cross entropy is clipped as log loss is."
            )
            return loss
        return loss + float(ratio(excess, self.support.sum()))

    def calibration(self, bins: int) -> CalibrationCurve:
        """Over equal bins, each of which includes its upper edge."""
        self.require_probabilities("Calibration")
        if self.whole is None:
            return CalibrationCurve(*np.zeros((3, 0)))
        if self.whole.calibration.shape[1] % bins:
            table = self._calibration_from_sketch(self.whole, bins)
        else:
            table = wider_cells(self.whole.calibration, bins)[0].sum(axis=-1)
        table = table[table[:, MISSES] + table[:, HITS] > 0]
        support = table[:, MISSES] + table[:, HITS]
        return CalibrationCurve(table[:, HITS] / support, table[:, CONFIDENCE] / support, support)

    def _calibration_from_sketch(self, whole: Summaries, bins: int) -> Array:
        scores, cells = whole.sketches.bins[:, LEAST], whole.calibration.shape[1]
        is_exact = self.settings.curves and (scores == whole.sketches.bins[:, GREATEST]).all()
        if not (self.single and is_exact):
            choices = ", ".join(str(each) for each in range(2, cells + 1) if not cells % each)
            raise FourfoldError(
                f"bins is {bins}. Calibration was kept in {cells} equal cells, so here it must "
                f"divide that number: one of {choices}."
            )
        if self.settings.score_type == "logit":
            odds = np.exp(-np.abs(scores))
            scores = np.maximum(odds, scores >= 0) / (1 + odds)
        below = np.floor(scores * bins)
        places = np.unique(np.maximum(below - (scores <= below / bins), 0), return_inverse=True)[1]
        misses, hits = whole.sketches.amounts.T
        parts = (misses, hits, scores * (misses + hits))
        return np.stack([np.bincount(places, part) for part in parts], axis=1)
