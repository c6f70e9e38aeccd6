"""What an EstimatingCounter takes."""

from dataclasses import dataclass
from typing import Annotated

from fourfold.options.counting import CounterOptions
from fourfold.options.flag import Flag, read_thresholds


@dataclass(frozen=True, kw_only=True)
class EstimatingOptions(CounterOptions):
    baseline: object = None
    threshold: Annotated[
        float | None,
        Flag(
            "Scores",
            "T",
            "A score at or above it is positive. Default: as in the baseline.",
            str,
            read_thresholds,
        ),
    ] = None


OPTIONS = EstimatingOptions
