"""A batch from Python, checked as a whole before the pipeline counts any of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from fourfold.errors import FourfoldError
from fourfold.inputs.columns import GivenColumns
from fourfold.kinds.confusion.accumulator import ConfusionAccumulator
from fourfold.limits import ID_HINT, check_limit
from fourfold.live.late_labels.events import CodedEvents
from fourfold.live.late_labels.join import by_pane
from fourfold.live.pipeline import ClockMove, EventPipeline
from fourfold.live.predictions import HeldRow
from fourfold.live.windows.clock import ReleasedEvent, follow_rows
from fourfold.live.windows.groups import are_too_many
from fourfold.tally.cells import Ints

if TYPE_CHECKING:
    from fourfold.kinds.confusion.staging.staged import StagedSlices
    from fourfold.live.windows.batches import Selection, WholeRows

_Piece: TypeAlias = tuple[int, "StagedSlices", "Selection", int]
"""A pane, some of a batch's rows in it, which they are, and their number."""
# From here on, the rows of a pane cost more than the pane does.
_LONGEST_SHORT_STEP = 30_000


def add_whole_rows(
    pipeline: EventPipeline, batch: WholeRows, times: Ints | None, checker: ConfusionAccumulator
) -> None:
    """All or nothing: every row is staged, and passed by `checker`, before anything changes."""
    if times is None and _add_many_panes(pipeline, batch):
        return
    clock, counts, held = pipeline.clock, pipeline.counts, list[int]()

    def hold(row: int) -> HeldRow:
        held.append(row)
        tally = counts.tally_of(batch.stage(slice(row, row + 1)))
        return pipeline.predictions.held(tally, lambda: batch.columns(slice(row, row + 1)))

    try:
        moves: Iterable[ClockMove]
        if times is None:
            if first := _forgotten(pipeline, batch.size):
                batch.stage_for_total(0, first)
            rows = range(first, batch.size)
            moves = follow_rows(pipeline.rows_seen + first, pipeline.spec.step, rows, rows)
        else:
            clock = copy(clock)
            clock.held = list(clock.held)
            moves = clock.follow(times, hold)
        plan = [(move, list(_pieces(pipeline, batch, move, times))) for move in moves]
        if batch.by and batch.size > 1:
            _require_room_for_rows(pipeline, [piece for _, pieces in plan for piece in pieces])
        # One commit to the total is quicker, but rules and held rows need it step by step.
        by_step = bool(pipeline.evaluators or pipeline.clock.held or held)
        (checker.check if by_step else counts.total.commit_promised)(batch.all_staged())
    except FourfoldError as fault:
        batch.place_fault(fault, checker)
        raise
    pipeline.clock = clock
    pipeline.rows_seen += batch.size * pipeline.spec.in_rows
    for move, pieces in plan:
        pipeline.move_to(move.head)
        for pane, staged, chosen, events in pieces:
            counts.commit(pane, staged, to_total=by_step)
            counts.note_arrivals(pane, events)
            if pipeline.predictions:
                _count_predictions(pipeline, pane, batch.columns(chosen), staged)
        pipeline.end_move(move)


def _add_many_panes(pipeline: EventPipeline, batch: WholeRows) -> bool:
    """Count plain rows at once, with their panes as groups. False where that will not do."""
    counts, step, seen = pipeline.counts, pipeline.spec.step, pipeline.rows_seen
    is_watched = pipeline.evaluators or pipeline.predictions or len(pipeline.late_labels.join)
    if (
        is_watched
        or batch.size < 4 * step
        or step > _LONGEST_SHORT_STEP
        or _forgotten(pipeline, batch.size)
    ):
        return False
    first, last = seen // step, (seen + batch.size - 1) // step
    edges = np.clip(np.arange(first, last + 2) * step, seen, seen + batch.size)
    sizes: Ints = edges[1:] - edges[:-1]
    if (tally := batch.tally_by_pane(sizes)) is None:
        return False
    counts.add_panes(first, tally, sizes.tolist())
    pipeline.rows_seen += batch.size
    pipeline.move_to(last)
    return True


def _count_predictions(
    pipeline: EventPipeline, pane: int, columns: GivenColumns, staged: StagedSlices
) -> None:
    pipeline.predictions.add(pane, columns, lambda: staged)
    pipeline.counts.pane(pane).check += pipeline.predictions.check(columns)


def _require_room_for_rows(pipeline: EventPipeline, pieces: list[_Piece]) -> None:
    first = max((pane for pane, *_ in pieces), default=0) - pipeline.spec.panes + 1
    keys = [x.keys for pane, staged, *_ in pieces if pane >= first for x in staged.slices]
    if are_too_many(keys, pipeline.counts.total.limits):
        _require_room(pipeline, len(set(chain(*keys))))


def require_room_for_groups(
    pipeline: EventPipeline, predictions: CodedEvents, times: Ints | None
) -> None:
    codes = predictions.codes[:, 1]
    if (
        len(codes) > pipeline.counts.total.limits.groups
        and pipeline.late_labels.codebook.groups.values
    ):
        places = pipeline.rows_seen + np.arange(len(codes)) if pipeline.spec.in_rows else times
        if places is not None:
            panes = places // pipeline.spec.step
            codes = codes[panes > panes.max() - pipeline.spec.panes]
        _require_room(pipeline, len(np.unique(codes)))


def _require_room(pipeline: EventPipeline, groups: int) -> None:
    """A call that would crowd the window by itself is refused, as its caller can mend it."""
    check_limit(pipeline.counts.total.limits, "groups", groups, "groups in one window", ID_HINT)


def _forgotten(pipeline: EventPipeline, size: int) -> int:
    """How many rows of a batch only the total would still hold at its end."""
    kept = 2 * pipeline.spec.panes + pipeline.spec.steps(pipeline.spec.wait) + pipeline.kept_steps
    return 0 if pipeline.evaluators else max(size - kept * pipeline.spec.step, 0)


def _pieces(
    pipeline: EventPipeline, batch: WholeRows, move: ClockMove, times: Ints | None
) -> Iterator[_Piece]:
    if isinstance(move, ReleasedEvent) or move.head is None:
        return
    rows = slice(move.start, move.stop)
    if move.in_head or times is None:
        yield move.head, batch.stage(rows), rows, move.stop - move.start
        return
    for pane, chosen in by_pane(times[rows] // pipeline.spec.step):
        among = np.arange(move.start, move.stop)[chosen]
        yield pane, batch.stage(among), among, len(among)
