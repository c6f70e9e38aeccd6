"""From a segmentation tally to numbers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fourfold.core.reader import Ends, Purpose, Reader
from fourfold.errors import option
from fourfold.inputs.labels import Label
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.kinds.segmentation.settings import SegmentationSettings
from fourfold.kinds.segmentation.tally import SegmentationTally
from fourfold.metrics.counts import Array, ratio
from fourfold.metrics.evaluate import chosen_class
from fourfold.metrics.names import MetricName, parse_names
from fourfold.metrics.scores.ranking import Estimate
from fourfold.tally.cells import Cells
from fourfold.uncertainty.clusters import linearised
from fourfold.uncertainty.intervals import mean_of_shares

_BY_IMAGE = "image_dice.macro image_iou.macro"
_HEADLINE = f"{_BY_IMAGE} image_dice.samples iou.macro accuracy"
_USUAL: dict[Purpose, str] = {
    "headline": _HEADLINE,
    "summary": f"{_HEADLINE} image_iou.samples f1.macro",
    "groups": _BY_IMAGE,
    "charts": "image_dice.macro",
    "gaps": "image_dice.macro",
    "repr": "image_dice.macro",
}
_OF_MARGINS = (
    "rows", "accuracy", "error_rate", "hamming_loss", "invalid_rate", "balanced_accuracy",
    "mcc", "kappa", "scott_pi", "gwet_ac1", "krippendorff_alpha",
)  # fmt: skip
"""Metrics of the whole table that need only each class's counts, which are kept by image."""


class ImageMean(NamedTuple):
    value: float
    variance: float
    """Of the mean, as estimated from how the images differ."""
    images: float
    """Those of the class that has fewest. With weights, it is their effective number."""


class SegmentationReader(Reader[SegmentationTally]):
    TALLY, INDEPENDENT = SegmentationTally, "images"

    @property
    def positive(self) -> Label | None:
        return self.header.positive

    @cached_property
    def pixels(self) -> ConfusionReader:
        settings = self.header.settings
        assert isinstance(settings, SegmentationSettings)
        hints = replace(self.header.hints, items=self.INDEPENDENT)
        header = replace(self.bucketed.header, settings=settings.of_pixels(), hints=hints)
        return ConfusionReader(ConfusionTally(header, self.bucketed["pixels"]))

    @cached_property
    def _whole(self) -> dict[str, Cells]:
        return {name: self.tally[name].ungrouped() for name in self.tally.tables}

    def images_by_class(self) -> Array:
        cells, found = self.tally["weight"], np.zeros(len(self.header.labels), np.int64)
        np.add.at(found, cells.truth, cells.rows * (cells.truth == cells.pred))
        return found

    def defaults(self, purpose: Purpose) -> list[MetricName]:
        has_invalid = self.header.settings.misses and purpose in ("headline", "summary")
        return parse_names(_USUAL[purpose].split() + ["invalid_rate"] * has_invalid)

    def estimate(self, name: MetricName) -> Estimate:
        if name.metric.needs != "images":
            return self.pixels.estimate(name)
        return Estimate.exact(self._mean(name).value)

    def by_group(self, names: Sequence[MetricName]) -> dict[MetricName, Array]:
        found = self.pixels.by_group([name for name in names if name.metric.needs != "images"])
        found |= super().by_group([name for name in names if name not in found])
        return {name: found[name] for name in names}

    def lacks_for_interval(self, name: MetricName) -> str:
        is_of_margins = name.metric.name in _OF_MARGINS and not name.arguments.get("weights")
        if name.metric.per_class or is_of_margins:
            return super().lacks_for_interval(name)
        return (
            "the pixels of an image are not independent, and it was not kept by image. Give each "
            f"image's id as {option('cluster')} to get one"
        )

    def independent_interval(self, name: MetricName, level: float, seed: int = 0) -> Ends:
        if name.metric.needs == "images":
            return mean_of_shares(*self._mean(name), level)
        pixels, labels, at = self.pixels, self.header.labels, None
        value, places = pixels.estimate(name), np.arange(len(labels))
        if name.metric.per_class and name.average is None:
            at = int(chosen_class(name, self.classes)[0])
        elif name.metric.name == "invalid_rate" and None in labels:
            at = labels.index(None)
        images, products = self.tally["images"].total_rows, self.tally["products"].ungrouped()
        spread = linearised(name, pixels.table.counts_of(places), at, places, products, images)
        return spread.interval(name, value, level, pixels.independent_interval(name, level, seed))

    def _mean(self, name: MetricName) -> ImageMean:
        """The mean of some classes' means. Classes that share images vary together."""
        is_chosen = np.zeros(len(self.header.labels) + 1, bool)
        if name.average == "samples":
            is_chosen[0] = True
        elif name.average is None:
            is_chosen[chosen_class(name, self.classes)] = True
        else:
            is_chosen[:-1] = True if self.classes.averaged is None else self.classes.averaged
        prefix = "mean_" * (name.average == "samples")
        stem = prefix + name.metric.name.removeprefix("image_")
        if (pairs := self._whole.get(f"{prefix}weight")) is None:
            return ImageMean(math.nan, math.nan, 0)
        kept = is_chosen[pairs.truth] & is_chosen[pairs.pred]
        first, second, weights = pairs.truth[kept], pairs.pred[kept], pairs.weight_pairs()[kept]
        sums, products = (self._whole[x].weight_pairs()[kept] for x in (stem, f"{stem}_product"))
        if not (own := first == second).any():
            return ImageMean(math.nan, math.nan, 0)
        means, sizes = np.zeros((2, len(is_chosen)))
        means[first[own]], sizes[first[own]] = ratio(sums, weights)[own, 0], weights[own, 0]
        # Each pair is there both ways round, so twice one cross term stands for both.
        squares = weights[:, 2]
        spread = products[:, 0] - 2 * means[second] * sums[:, 2]
        spread += squares * means[first] * means[second]
        with np.errstate(all="ignore"):
            variance = (spread / (sizes[first] * sizes[second])).sum() / own.sum() ** 2
            images = (weights[own, 0] ** 2 / squares[own]).min()
        return ImageMean(float(means[first[own]].mean()), float(variance), float(images))
