"""The joint counts of the truth and of two models' predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.limits import MOST_CODES
from fourfold.storage.container import State
from fourfold.tally.cells import Cells, Ints, pack, unpack
from fourfold.tally.header import Header
from fourfold.tally.joint_cells import JointCells
from fourfold.tally.protocol import Aligned, Tally
from fourfold.tally.scores import ScoreTally, SketchMerge
from fourfold.tally.settings import checked_settings
from fourfold.tally.state import (
    cells_from_state,
    cells_to_state,
    codes_from_state,
    header_from_state,
    header_to_state,
    layout_to_state,
)
from fourfold.tally.vocabulary import ordered_groups, positions

# Format 1 is a confusion table of A, with B's label as a last group column of this name.
_B_COLUMN = "\0rival"
_MOST_FORMAT_1_GROUPS = MOST_CODES


@dataclass(frozen=True, eq=False)
class PairedTally(Tally):
    KIND, ONE_LABEL_A_ROW = "paired", True

    header: Header
    joint: JointCells = field(default_factory=JointCells)
    """Rows by group, and by B's prediction, the truth and A's prediction."""
    scores: tuple[ScoreTally, ...] = ()
    """Those of A, those of B, and those of both together, as `uncertainty.paired_scores` has it."""

    @property
    def row_cells(self) -> Cells:
        return self.joint.cells

    @property
    def nbytes(self) -> int:
        return self.joint.nbytes + sum(each.nbytes for each in self.scores)

    @classmethod
    def merged(cls, parts: Sequence[Aligned[Self]], header: Header, bins: SketchMerge) -> Self:
        joints = [part.tally.joint.recoded(part.labels, part.groups) for part in parts]
        scored = [[(each, x.groups) for each in x.tally.scores] for x in parts if x.tally.scores]
        scores = tuple(
            ScoreTally.merged(each, len(header.groups), header.score_limits, bins)
            for each in zip(*scored, strict=True)
        )
        return cls(header, JointCells.merged(joints), scores)

    def of_groups(self, start: int, stop: int, header: Header) -> Self:
        scores = tuple(each.of_groups(start, stop, header) for each in self.scores)
        return type(self)(header, self.joint.of_groups(start, stop), scores)

    def models(self) -> tuple[ConfusionTally, ConfusionTally]:
        """A alone and B alone, each with the labels of both."""
        cells, (b, truth, a) = self.joint.cells, self.joint.codes

        def alone(pred: Ints, model: int) -> ConfusionTally:
            own = Cells.collect(pack(cells.group, truth, pred), cells.rows, cells.weights)
            return ConfusionTally(self.header, own, self.scores[model] if self.scores else None)

        return alone(a, 0), alone(b, 1)

    def same_as(self, other: Self) -> bool:
        pairs = zip(self.scores, other.scores, strict=False)
        return self.joint.same_as(other.joint) and all(x.same_as(y) for x, y in pairs)

    def to_state(self) -> State:
        header, cells, (b, truth, a) = self.header, self.joint.cells, self.joint.codes
        pairs, places = np.unique(pack(None, cells.group, b), return_inverse=True)
        if len(pairs) > _MOST_FORMAT_1_GROUPS or header.layout or header.settings.score_type:
            return header_to_state(header) | {
                "format": 2,
                "layout": layout_to_state(header.layout),
                "cells": cells_to_state(cells, truth=truth, pred=a, pred_b=b),
                "paired_scores": [each.to_state() for each in self.scores],
            }
        own, (_, group, label) = header.groups or [()], unpack(pairs)
        keys = [(*own[x], header.labels[y]) for x, y in zip(group, label, strict=True)]
        groups = ordered_groups(keys)
        header = replace(header, by=(*header.by, _B_COLUMN) if keys else (), groups=groups)
        codes = pack(positions(keys, groups)[places], truth, a)
        return ConfusionTally(header, Cells.collect(codes, cells.rows, cells.weights)).to_state()

    @classmethod
    def from_state(cls, state: State) -> Self:
        header, table = header_from_state(state, checked_settings), state["cells"]
        width, depth = len(header.labels), max(len(header.groups), 1)
        group, truth, a = codes_from_state(table, group=depth, truth=width, pred=width)
        if "pred_b" in table:
            (b,) = codes_from_state(table, pred_b=width)
        else:
            if len(group) and header.by[-1:] != (_B_COLUMN,):
                raise ValueError("it lacks the predictions of model B")
            b = positions((key[-1] for key in header.groups), header.labels)[group]
            if (b < 0).any():
                raise ValueError("a prediction of model B is not among its labels")
            keys = [key[:-1] for key in header.groups]
            groups, by = ordered_groups(keys), header.by[:-1]
            group = positions(keys, groups)[group]
            header = replace(header, by=by, groups=groups if by else ())
        scores = tuple(map(ScoreTally.from_state, state.get("paired_scores", ())))
        for each in scores[:2]:
            each.require_fit(header.settings, header.layout, len(header.groups))
        if len(scores) not in (0, 3):
            raise ValueError("it lacks some of its scores")
        joint = JointCells.collect(group, cells_from_state(table, pack(b, truth, a)))
        return cls(header, joint, scores)
