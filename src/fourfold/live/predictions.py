"""Predictions counted as they come, for what needs no labels. Each count is kept only if needed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import fields, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fourfold.counting.validator import LabelValidator
from fourfold.errors import FourfoldError
from fourfold.inputs.columns import GivenColumns
from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.live.settings import MonitorSettings
from fourfold.live.windows.check import Check
from fourfold.live.windows.groups import TotalAccumulator
from fourfold.live.windows.panes import WindowedCounts
from fourfold.storage.container import State
from fourfold.tally.cells import Ints
from fourfold.tally.settings import Settings

if TYPE_CHECKING:
    from fourfold.kinds.confusion.staging.staged import StagedSlices


class HeldRow(NamedTuple):
    """A whole row that waits for the clock."""

    tally: ConfusionTally
    scored: ConfusionTally | None = None
    check: Check = Check()

    def to_state(self) -> State:
        if self.scored is None:
            return {"row": self.tally.to_state()}
        return {"row": self.tally.to_state(), "scored": self.scored.to_state(), "check": self.check}

    @classmethod
    def from_state(cls, state: State, kind: type[ConfusionTally]) -> HeldRow:
        scored = ConfusionTally.from_state(state["scored"]) if "scored" in state else None
        return cls(kind.from_state(state["row"]), scored, Check(*state.get("check", ())))


class PredictionCounts:
    """Their truths are stand-ins, which nothing may read."""

    def __init__(self, settings: MonitorSettings, labelled: WindowedCounts) -> None:
        self._labelled, self.estimating = labelled, settings.estimating
        self.classes: WindowedCounts | None = None
        """For rules on metrics that need no labels."""
        self.classes_from = -math.inf
        """The first pane that those are whole in, since a rule may be added to a saved monitor."""
        self.scored: WindowedCounts | None = None
        """For estimates."""
        counting, spec = settings.counting, settings.spec
        if any(x.reads == "predictions" for x in settings.rules) and not counting.has_label_sets:
            self.classes = WindowedCounts(TotalAccumulator(*counting), spec)
        if self.estimating is not None:
            shared = {x.name: getattr(self.estimating, x.name) for x in fields(Settings)}
            # A row that the monitor takes must not be refused for its estimate's sake.
            counting = counting._replace(settings=replace(Settings(**shared), missing="skip"))
            self.scored = WindowedCounts(TotalAccumulator(*counting), spec)
            self._validator = LabelValidator(
                counting.settings, counting.limits, counting.text_rules
            )

    def __iter__(self) -> Iterator[WindowedCounts]:
        return (counts for counts in (self.classes, self.scored) if counts is not None)

    def __bool__(self) -> bool:
        return self.classes is not None or self.scored is not None

    def add(self, index: int, columns: GivenColumns, stage: Callable[[], StagedSlices]) -> None:
        """`stage` gives the same rows as the monitor would count them, with any truth."""
        if self.classes is not None:
            with self._forgiving():
                self.classes.commit(index, _without_scores(stage()))
        if self.scored is not None:
            with self._forgiving():
                self.scored.commit(index, self._staged(columns))

    def check(self, columns: GivenColumns) -> Check:
        """What some labelled rows say of the estimate. Weights play no part."""
        return self.checks(columns, [slice(None)])[0]

    def checks(self, columns: GivenColumns, parts: Sequence[slice | Ints]) -> list[Check]:
        if self.estimating is not None:
            from fourfold.kinds.estimating.staging import places_of, read_predictions

            with self._forgiving():
                calibration = self.estimating.calibration
                if predictions := read_predictions(columns, self._validator, calibration):
                    truths = places_of(columns.truth, "truth", self._validator, predictions.layout)
                    chances = predictions.chances_of_being_right(calibration)
                    chances[truths < 0], is_right = np.nan, truths == predictions.places
                    return [Check.of(is_right[rows], chances[rows]) for rows in parts]
        return [Check()] * len(parts)

    def held(self, tally: ConfusionTally, columns: Callable[[], GivenColumns]) -> HeldRow:
        if self.scored is not None:
            with self._forgiving():
                row = columns()
                return HeldRow(tally, self.scored.tally_of(self._staged(row)), self.check(row))
        return HeldRow(tally)

    def add_held(self, index: int, row: HeldRow) -> None:
        if self.classes is not None:
            self.classes.absorb_row(index, replace(row.tally, scores=None))
        if self.scored is not None and row.scored is not None:
            self.scored.absorb_row(index, row.scored)
            self._labelled.pane(index).check += row.check

    def _staged(self, columns: GivenColumns) -> StagedSlices:
        from fourfold.kinds.estimating.staging import read_predictions

        assert self.estimating is not None and self.scored is not None
        predictions = read_predictions(columns, self._validator, self.estimating.calibration)
        assert predictions is not None
        return self.scored.total.stage(predictions.as_counted(invalid_as_missing=True))

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except FourfoldError as error:
            self._labelled.notices["unestimated"] = (
                f"Some predictions are left out of what is judged without labels. {error}"
            )

    def to_state(self) -> State:
        state: State = {}
        if self.classes is not None:
            state["predicted"] = self.classes.to_state() | {"from": self.classes_from}
        if self.scored is not None and self.estimating is not None:
            checks = ((x, self._labelled.pane(x).check) for x in self._labelled.between())
            state["scored"] = self.scored.to_state() | {
                "baseline": self.estimating.calibration.digest,
                "checks": [[index, *check] for index, check in checks if check.rows],
            }
        return state

    def restore(self, state: State) -> None:
        """Rules and the baseline may have changed, so what does not fit them starts afresh."""
        if self.classes is not None and "predicted" in state:
            self.classes.restore(state["predicted"])
            self.classes_from = state["predicted"]["from"]
        elif state["head"] is not None:
            self.classes_from = state["head"] + 1
        if self.scored is None or self.estimating is None or "scored" not in state:
            return
        saved = state["scored"]
        was = ConfusionTally.from_state(saved["total"]).header.settings
        if was == self.scored.total.settings:
            self.scored.restore(saved)
        if saved["baseline"] == self.estimating.calibration.digest:
            for index, *check in saved["checks"]:
                self._labelled.pane(index).check = Check(*check)


def _without_scores(staged: StagedSlices) -> StagedSlices:
    slices = list(map(copy, staged.slices))
    for each in slices:
        each.scored = None
    return replace(staged, slices=slices)
