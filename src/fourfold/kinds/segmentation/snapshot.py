"""Frozen counts of masks."""

from functools import cached_property

from fourfold.core.snapshot import MetricSnapshot
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.kinds.segmentation.presenter import SegmentationPresenter
from fourfold.kinds.segmentation.reader import SegmentationReader


class SegmentationSnapshot(MetricSnapshot[SegmentationReader]):
    """Frozen counts of masks. "image_dice[2]" and "image_iou.macro" are means over images.

    Any other metric is of all pixels together, and so is `rows`.
    """

    _NAME = "SegmentationSnapshot"
    _reader_type, _presenter_type = SegmentationReader, SegmentationPresenter

    @property
    def images(self) -> int:
        """The images that had a pixel to count."""
        return self._reader.tally["images"].total_rows

    @cached_property
    def pixels(self) -> Snapshot:
        """The counts of all pixels together."""
        return Snapshot(self._reader.pixels.counted)
