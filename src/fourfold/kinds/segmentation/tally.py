"""All that is counted of masks."""

from fourfold.kinds.segmentation.settings import checked_segmentation_settings
from fourfold.tally.tables import TableTally

MOMENTS = ("weight", "dice", "dice_product", "iou", "iou_product")


class SegmentationTally(TableTally):
    """`pixels` is a confusion table, and `images` holds each image once.

    The moments have a cell for each pair of classes, with the images in which both take part. Its
    weight is the sum over those of the image's weight, of the first class's value times that, or of
    the product of both values and the squared weight. Where the other two have squares, they have
    the squared weight for the weight. Those named `mean_...` are the same for each image's mean.
    """

    KIND = "segmentation"
    TABLES = ("pixels", *MOMENTS)
    UNLABELLED = ("images", *(f"mean_{name}" for name in MOMENTS))

    saved_settings = staticmethod(checked_segmentation_settings)
