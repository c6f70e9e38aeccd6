"""The counter for masks."""

from typing import Any

from fourfold.core.counter import BaseCounter, Kind
from fourfold.counting.clusters import with_cluster, with_clusters
from fourfold.inputs.columns import GivenColumns
from fourfold.inputs.single_row import as_item, naming_no_row
from fourfold.kinds.segmentation.accumulator import SegmentationAccumulator
from fourfold.kinds.segmentation.options import SegmentationOptions
from fourfold.kinds.segmentation.settings import checked_segmentation_settings
from fourfold.kinds.segmentation.snapshot import SegmentationSnapshot
from fourfold.kinds.segmentation.tally import SegmentationTally
from fourfold.options.signatures import taking

KIND = Kind(
    checked_segmentation_settings,
    SegmentationAccumulator,
    SegmentationTally,
    SegmentationSnapshot,
    on_device=True,
)


class SegmentationCounter(BaseCounter[SegmentationTally, SegmentationSnapshot]):
    """Counts Dice and IoU for each image or volume, so that a small one weighs as much as a large.

    >>> counter = SegmentationCounter(exclude=[0])
    >>> counter.update(truth=[[1, 1, 1, 1], [1, 0, 0, 0]], pred=[[1, 1, 1, 1], [0, 0, 0, 0]])
    >>> counter.snapshot().metric("image_dice[1]")
    0.5

    Args:
        skip_empty: When an image does not count for a class. "both": if neither mask has the class.
            "truth": if the truth lacks it. "none": never, and a class that both lack scores 1.
        exclude: Classes that stay out of every average, such as the background.
        ignore: Skip pixels whose truth is this, such as 255.
        threshold: With one score a pixel, the lowest score that counts as class 1.
        class_axis: The axis of class scores.

    The other arguments are ConfusionCounter's.
    """

    _NAME, _kind = "SegmentationCounter", KIND

    @taking(SegmentationOptions)
    def __init__(self, options: SegmentationOptions) -> None:
        super().__init__(options)

    def update(
        self,
        truth: Any,
        pred: Any = None,
        *,
        scores: Any = None,
        weights: Any = None,
        by: Any = None,
        cluster: Any = None,
    ) -> None:
        """Count whole images: all of them or, on an error, none.

        Masks are (N, ...) or (N, 1, ...), and `scores` (N, C, ...). Images of different sizes come
        as a list of arrays. `weights` and `by` have a value for each image.
        Intervals take images as independent, or with `cluster` such things as patients.
        """
        by = with_clusters(by, cluster, self._accumulator.threads)
        self._count(GivenColumns(truth, pred, scores, weights, by))

    def add(
        self,
        truth: Any,
        pred: Any = None,
        *,
        score: Any = None,
        weight: Any = None,
        by: Any = None,
        cluster: Any = None,
    ) -> None:
        """Count one image."""
        with naming_no_row():
            self._count(
                as_item(GivenColumns(truth, pred, score, weight, with_cluster(by, cluster)))
            )
