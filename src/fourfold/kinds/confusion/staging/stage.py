"""The heavy half of an update, which touches no counter's state and so needs no lock."""

from collections.abc import Callable, Iterator

import numpy as np

from fourfold.counting.scoring import ScoreRecorder
from fourfold.counting.validator import LabelValidator, Skip
from fourfold.errors import RowError, warn
from fourfold.inputs.coding import encode
from fourfold.inputs.columns import GivenColumns
from fourfold.inputs.labels import Label, NotALabel
from fourfold.inputs.row_rules import logits_that_are_probabilities, look_like_softmax
from fourfold.kernels.runtime.pool import parallel_map
from fourfold.kinds.confusion.staging.arguments import UpdateArguments
from fourfold.kinds.confusion.staging.counted_slice import CountedSlice
from fourfold.kinds.confusion.staging.layout import score_layout
from fourfold.kinds.confusion.staging.staged import StagedSlices
from fourfold.tally.header import common_layout, limits_for_scores
from fourfold.tally.settings import ScoreLayout

Visit = Callable[[CountedSlice, tuple[int, int], ScoreLayout | None, tuple[str, ...]], None]
"""Takes a slice, its first row and its end, the layout of its scores, and its `by`."""


def stage_slices(
    columns: GivenColumns,
    validator: LabelValidator,
    threads: int | None,
    earlier: ScoreLayout | None = None,
    visit: Visit | None = None,
) -> StagedSlices:
    """`visit` sees each slice that has counted rows, while it still has them, on any thread."""
    settings, limits, layout, recorder = validator.settings, validator.limits, None, None
    batch = UpdateArguments(settings, columns)
    if not batch.rows:
        return StagedSlices([])
    if batch.scores is not None:
        layout = score_layout(batch.scores, validator, _truths(batch, validator), earlier)
    if batch.scores_b is not None:
        of_b = score_layout(batch.scores_b, validator, _truths(batch, validator), earlier)
        layout = common_layout(layout, of_b) if layout and of_b else None
    elif layout is not None and settings.score_type is not None:
        budgets = limits_for_scores(limits, batch.by, layout.columns)
        recorder = ScoreRecorder(settings, budgets, layout, bool(batch.by))

    def count(rows: tuple[int, int]) -> CountedSlice:
        counted = CountedSlice(batch, validator, layout, *rows)
        if layout is not None and counted.labels:
            StagedSlices([counted]).require_fit(counted.labels, (), validator, layout)
            if recorder is not None:
                scored = counted.scored_rows(layout.places)
                is_first = not rows[0] and not layout.single
                if is_first and settings.score_type == "logit" and look_like_softmax(scored[1]):
                    warn(logits_that_are_probabilities())
                try:
                    counted.scored = recorder.stage(*scored)
                except RowError as error:
                    raise counted.score_fault(error) from None
        if visit is not None and counted.labels:
            visit(counted, rows, layout, batch.by)
        counted.release()
        return counted

    undecided = not batch.preds and layout and layout.single and settings.cutoff is None
    slices = parallel_map(count, batch.slices(threads), threads)
    return StagedSlices(
        slices, batch.by, layout, not undecided, batch.hints(settings, limits.labels)
    )


def _truths(batch: UpdateArguments, validator: LabelValidator) -> Iterator[Label]:
    """The labels among the truths, read only as far as they are asked for."""
    for start, stop in batch.slices(1):
        for begin in range(start, stop, 4096):
            coded = encode(batch.truth.slice(begin, min(begin + 4096, stop)), 4096).certain()
            for value in coded.lookup(np.unique(coded.from_zero()).astype(np.intp)):
                try:
                    if not isinstance(label := validator.truth(value, None), Skip):
                        yield label
                except NotALabel:  # Counting will refuse it, and name its row.
                    continue
