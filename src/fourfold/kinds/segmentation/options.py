"""What a SegmentationCounter takes."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fourfold.options.counting import CounterOptions
from fourfold.options.flag import Flag


@dataclass(frozen=True, kw_only=True)
class SegmentationOptions(CounterOptions):
    PURPOSE = "masks, image by image"
    SWITCH = Flag("Masks", None, "Count Dice and IoU for each image. A row holds one mask.")
    ITEMS = "images"

    skip_empty: Annotated[
        Literal["both", "truth", "none"],
        Flag(
            "Masks",
            "both|truth|none",
            "Skip an image for a class that both masks lack (default), the truth lacks, or never.",
        ),
    ] = "both"
    ignore: int | str | None = None
    threshold: float | None = None
    class_axis: int = 1


OPTIONS = SegmentationOptions
