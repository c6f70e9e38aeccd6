"""All that is counted of rows with one label each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from fourfold.storage.container import State
from fourfold.tally import state as saved
from fourfold.tally.cells import NO_CELLS, Cells, Ints, pack
from fourfold.tally.header import Header
from fourfold.tally.merge import on_its_scale, typed
from fourfold.tally.protocol import Aligned, Tally
from fourfold.tally.scores import ScoreTally, SketchMerge, ThresholdEstimate
from fourfold.tally.settings import checked_settings
from fourfold.tally.vocabulary import ordered_labels, positions


@dataclass(frozen=True, eq=False)
class ConfusionTally(Tally):
    """As counted, it merges and saves. To read it, pass it through `resolve` first."""

    KIND, ONE_LABEL_A_ROW = "confusion", True

    header: Header
    cells: Cells = NO_CELLS
    """Rows by group, truth and prediction."""
    scores: ScoreTally | None = None
    estimate: ThresholdEstimate | None = None

    @property
    def row_cells(self) -> Cells:
        return self.cells

    @classmethod
    def merged(cls, parts: Sequence[Aligned[Self]], header: Header, bins: SketchMerge) -> Self:
        cells = Cells.merged([x.tally.cells.recoded(x.labels, x.groups) for x in parts])
        scored = [(x.tally.scores, x.groups) for x in parts if x.tally.scores is not None]
        scores = None
        if scored:
            scores = ScoreTally.merged(scored, len(header.groups), header.score_limits, bins)
        return cls(header, cells, scores, joint_estimate([x.tally for x in parts]))

    def of_groups(self, start: int, stop: int, header: Header) -> Self:
        return type(self)(
            header,
            self.cells.of_groups(start, stop),
            self.scores and self.scores.of_groups(start, stop, header),
            self.estimate and ThresholdEstimate(),
        )

    def same_as(self, other: Self) -> bool:
        if not self.cells.same_as(other.cells):
            return False
        if self.scores is None or other.scores is None:
            return self.scores is other.scores or not self.rows
        return self.header.layout == other.header.layout and self.scores.same_as(other.scores)

    def to_state(self) -> State:
        cells, estimate = self.cells, self.estimate
        return saved.header_to_state(self.header) | {
            "layout": saved.layout_to_state(self.header.layout),
            "doubt": estimate
            and {"whole": estimate.whole, "exact_threshold": estimate.exact_threshold},
            "cells": saved.cells_to_state(cells, truth=cells.truth, pred=cells.pred),
            "scores": self.scores and self.scores.to_state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        header = saved.header_from_state(state, checked_settings)
        width, depth = len(header.labels), max(len(header.groups), 1)
        keys = pack(*saved.codes_from_state(state["cells"], group=depth, truth=width, pred=width))
        scores = estimate = None
        if state["scores"] is not None:
            scores = ScoreTally.from_state(state["scores"])
            scores.require_fit(header.settings, header.layout, len(header.groups))
        if doubt := state.get("doubt"):
            estimate = ThresholdEstimate(doubt["whole"], doubt["exact_threshold"])
        return cls(header, saved.cells_from_state(state["cells"], keys).sorted(), scores, estimate)


def joint_estimate(parts: Sequence[ConfusionTally]) -> ThresholdEstimate | None:
    if len(parts) == 1:
        return parts[0].estimate
    estimates = [part.estimate for part in parts if part.estimate]
    return ThresholdEstimate(any(each.whole for each in estimates)) if estimates else None


def resolve(tally: ConfusionTally) -> ConfusionTally:
    """Type a file's labels and keys, and make a label of every class that scores stand for."""
    tally = typed(tally)
    header, places = with_scored_labels(tally.header)
    if places is not None:
        tally = replace(tally, header=header, cells=tally.cells.recoded(places))
    return on_its_scale(tally)


def with_scored_labels(header: Header) -> tuple[Header, Ints | None]:
    """And the new place of each label, unless nothing has changed."""
    layout, settings = header.layout, header.settings
    if layout is None or settings.labels is not None:
        return header, None
    seen = list(header.labels)
    if layout.classes[0] is None:
        positive = layout.classes[1]
        other = next((x for x in seen if x not in (None, positive, settings.ignore)), None)
        pair = (f"not {positive}" if other is None else other, positive)
        layout = replace(layout, classes=pair)
        seen = [pair[0] if label is None else label for label in seen]
        if other is None:
            labels = (*pair, *(label for label in seen if label not in pair))
        else:
            labels = ordered_labels([*seen, positive], settings)
    else:
        booleans = seen and layout.classes == (0, 1) and all(type(x) is bool for x in seen)
        classes = (False, True) if booleans else layout.classes
        unseen = (label for label in classes if label != settings.ignore)
        labels = ordered_labels([*seen, *unseen], settings)
    return replace(header, labels=labels, layout=layout), positions(seen, labels)
