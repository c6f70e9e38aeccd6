"""Two models' scores, summarised apart and together."""

from dataclasses import replace

import numpy as np

from fourfold.counting.losses import Terms
from fourfold.counting.row_stats import ScoreTerms
from fourfold.counting.scoring import ScoredRows, ScoreRecorder
from fourfold.errors import RowError
from fourfold.kinds.confusion.staging.counted_slice import CountedSlice
from fourfold.kinds.confusion.staging.staged import CountedRows
from fourfold.limits import Limits
from fourfold.tally.header import limits_for_scores
from fourfold.tally.scores import ScoreTally
from fourfold.tally.settings import ScoreLayout, Settings
from fourfold.uncertainty.paired_scores import interleaved


class ScoresOfSlices:
    """Visits the slices of one batch, and keeps the three tallies of each."""

    def __init__(self, settings: Settings, limits: Limits) -> None:
        self._settings, self._limits = settings, limits
        self._found: dict[int, tuple[ScoreTally, ...]] = {}

    def of(self, counted: CountedRows) -> tuple[ScoreTally, ...]:
        return self._found.get(id(counted), ())

    def visit(
        self,
        counted: CountedSlice,
        span: tuple[int, int],
        layout: ScoreLayout | None,
        by: tuple[str, ...],
    ) -> None:
        if layout is None or self._settings.score_type is None:
            return
        limits = limits_for_scores(self._limits, by, layout.columns)
        recorder, models = ScoreRecorder(self._settings, limits, layout, bool(by)), []
        for model in (0, 1):
            try:
                models.append(recorder.checked(*counted.scored_rows(layout.places, model)[:4]))
            except RowError as error:
                raise counted.score_fault(error, model) from None
        groups = len(counted.keys)
        apart = (recorder.summarise(rows, groups, None, threads=1) for rows in models)
        self._found[id(counted)] = (*apart, _together(recorder, models, groups))


def _together(recorder: ScoreRecorder, models: list[ScoredRows], groups: int) -> ScoreTally:
    (of_a, terms_of_a), (of_b, terms_of_b) = map(recorder.read, models)
    own = recorder.summariser
    both = replace(of_a, scores=np.empty(of_a.scores.shape))

    def terms_of(block: slice) -> Terms:
        a, b = terms_of_a(block), terms_of_b(block)
        if own.curves:
            scores = of_a.scores[:, block], of_b.scores[:, block]
            both.scores[:, block] = interleaved(*scores, own.folded)
        with np.errstate(invalid="ignore"):
            gaps = {x: np.nan_to_num(np.abs(b.losses[x] - a.losses[x])) for x in a.losses}
        return ScoreTerms(a.hits, gaps)

    summariser = replace(own, score_type="raw", ranks=0)
    return summariser.tally(both, models[0].groups, groups, terms_of, None, threads=1)
