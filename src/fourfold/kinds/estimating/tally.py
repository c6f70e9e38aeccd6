"""Scores by predicted class: a confusion tally whose truth is its prediction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self, cast

from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.kinds.estimating.settings import EstimatingSettings, saved_estimating_settings
from fourfold.storage.container import State
from fourfold.tally.protocol import amended


@dataclass(frozen=True, eq=False)
class EstimatingTally(ConfusionTally):
    KIND = "estimating"

    @property
    def settings(self) -> EstimatingSettings:
        return cast("EstimatingSettings", self.header.settings)

    @classmethod
    def of(cls, tally: ConfusionTally, settings: EstimatingSettings) -> Self:
        return cls(**vars(amended(tally, settings=settings)))

    def same_as(self, other: Self) -> bool:
        ours, theirs = self.settings.calibration, other.settings.calibration
        return ours.digest == theirs.digest and super().same_as(other)

    def to_state(self) -> State:
        return super().to_state() | {"format": 2}

    @classmethod
    def from_state(cls, state: State) -> Self:
        shared = {key: x for key, x in state["settings"].items() if key != "calibration"}
        tally = ConfusionTally.from_state(state | {"settings": shared})
        return cls.of(tally, saved_estimating_settings(tally.header.limits, **state["settings"]))
