"""From the confusion table of each image to a tally."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fourfold.counting.products import summed_products
from fourfold.inputs.arrays import Array
from fourfold.inputs.labels import GroupKey
from fourfold.kinds.confusion.tally import ConfusionTally, resolve
from fourfold.kinds.segmentation.settings import SegmentationSettings
from fourfold.kinds.segmentation.tally import MOMENTS, SegmentationTally
from fourfold.metrics.classes import Classes
from fourfold.metrics.counts import ratio
from fourfold.tally.cells import Cells, pack
from fourfold.tally.header import Header
from fourfold.tally.sums import as_weights
from fourfold.tally.tables import OUTCOME_CODES
from fourfold.tally.vocabulary import ordered_groups, positions

# A product of matrices adds this many images with no care for rounding.
_IMAGES_AT_ONCE = 512


def tally_of_images(
    blank: Header,
    by_image: ConfusionTally,
    by: tuple[str, ...],
    keys: Sequence[GroupKey],
    weights: Array | None,
) -> SegmentationTally:
    """`by_image` has a group for each image, and `keys` and `weights` an entry for each."""
    own, settings = by_image.header, blank.settings
    assert isinstance(settings, SegmentationSettings)
    if not by_image.rows:
        return SegmentationTally(replace(blank, skipped=own.skipped))
    if not own.untyped:
        by_image = resolve(by_image)
    labels, cells = by_image.header.labels, by_image.cells
    distinct = ordered_groups(keys) if by else ()
    group = positions(keys, distinct) if by else np.zeros(len(keys), np.int64)
    header = replace(blank, labels=labels, by=by, groups=distinct, skipped=own.skipped)
    image, each = cells.group, np.ones(len(keys)) if weights is None else weights
    amounts = None if weights is None else _pixel_weights(cells.rows, weights[image])
    tables = {
        "pixels": Cells.collect(pack(group[image], cells.truth, cells.pred), cells.rows, amounts),
        "images": Cells.collect(pack(group, group * 0, 0), np.ones_like(group)),
    }
    tables["products"] = _products(cells, group, each)
    counted_as = settings
    if own.untyped and settings.labels is None and settings.ignore is not None:
        counted_as = replace(settings, ignore=str(settings.ignore))
    classes = Classes(labels, None, counted_as)
    codes, takes_part, dice, iou = _values(cells, len(keys), classes, settings.skip_empty)
    tables |= _moments(codes, takes_part, dice, iou, group, each)
    covered = takes_part if classes.averaged is None else takes_part & classes.averaged[codes]
    sizes = covered.sum(axis=1, keepdims=True)
    means = ((x * covered).sum(axis=1, keepdims=True) / sizes.clip(1) for x in (dice, iou))
    of_means = _moments(np.zeros(1, np.int64), sizes > 0, next(means), next(means), group, each)
    return SegmentationTally(header, tables | {f"mean_{x}": of_means[x] for x in of_means})


@np.errstate(over="ignore")
def _pixel_weights(rows: Array, weights: Array) -> Array:
    return as_weights(rows * weights, rows * weights**2)


def _products(cells: Cells, group: Array, weights: Array) -> Cells:
    """An image's cell is pixels found, or else missed of one class and added to another."""
    is_hit, image = cells.truth == cells.pred, cells.group.repeat(2)
    codes = np.stack([cells.truth, cells.pred], axis=1) * OUTCOME_CODES + [2, 1]
    codes[is_hit, 0] -= 2
    amounts = np.stack([cells.rows, cells.rows * ~is_hit], axis=1).ravel() * weights[image]
    ends = image.searchsorted(np.arange(len(weights)), "right")
    return summed_products(codes.ravel(), amounts, ends, group[image])


def _values(
    cells: Cells, images: int, classes: Classes, skip_empty: str
) -> tuple[Array, Array, Array, Array]:
    """Some classes, and in the shape (images, those): whether each takes part, Dice and IoU."""
    codes = np.arange(classes.size) if skip_empty == "none" else np.union1d(cells.truth, cells.pred)
    codes = codes[codes < classes.size]
    places = np.full(len(classes.labels), len(codes))
    places[codes] = np.arange(len(codes))

    def totals(labels: Array, rows: Array) -> Array:
        found = np.zeros((images, len(codes) + 1), np.int64)
        np.add.at(found, (cells.group, places[labels]), rows)
        return found[:, :-1]

    true, predicted = totals(cells.truth, cells.rows), totals(cells.pred, cells.rows)
    hits, both = totals(cells.truth, cells.rows * (cells.truth == cells.pred)), true + predicted
    takes_part = {"both": both > 0, "truth": true > 0, "none": both >= 0}[skip_empty]
    dice, iou = (np.nan_to_num(x, nan=1) for x in (ratio(2 * hits, both), ratio(hits, both - hits)))
    return codes, takes_part, dice * takes_part, iou * takes_part


def _moments(
    codes: Array, takes_part: Array, dice: Array, iou: Array, group: Array, weights: Array
) -> dict[str, Cells]:
    order = np.argsort(group, kind="stable")
    edges = np.union1d(
        np.diff(group[order]).nonzero()[0] + 1, range(0, len(order), _IMAGES_AT_ONCE)
    )
    keys, rows, sums = [], [], []
    for some in np.split(order, edges[1:].astype(np.intp)):
        there, weight = takes_part[some].astype(np.float64), weights[some, None]
        squared = np.minimum(weight, 1e140) ** 2
        pairs = [(there, there), (there * weight, there), (there * squared, there)]
        for x in (dice[some], iou[some]):
            pairs += [(x * weight, there), (x * squared, there), (x * squared, x)]
        left, right = map(np.stack, zip(*pairs, strict=True))
        products = np.einsum("kia,kib->kab", left, right)
        first, second = products[0].nonzero()
        keys.append(pack(np.full(len(first), group[some[0]]), codes[first], codes[second]))
        rows.append(products[0, first, second].astype(np.int64))
        sums.append(products[1:, first, second])
    every_key, every_row = np.concatenate(keys), np.concatenate(rows)
    total = np.concatenate(sums, axis=1)
    return {
        name: Cells.collect(every_key, every_row, as_weights(total[first], total[second]))
        for name, first, second in zip(MOMENTS, (0, 2, 4, 5, 7), (1, 3, 4, 6, 7), strict=True)
    }
