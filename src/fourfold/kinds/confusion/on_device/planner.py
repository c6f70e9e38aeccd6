"""From the shapes of a batch to the way in which a device reads it."""

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np
import torch
from torch import Tensor

from fourfold.counting.validator import LabelValidator
from fourfold.device.batch import DeviceBatch, ForTheHost
from fourfold.device.blocks import RowBlock, cut, whole_block
from fourfold.device.forms import BatchPlan, Doubt, Planner, dtypes_of
from fourfold.inputs.arrays import as_array
from fourfold.inputs.columns import GivenColumns, Shape, squeezed
from fourfold.inputs.labels import Label
from fourfold.inputs.row_rules import logits_that_are_probabilities
from fourfold.kinds.confusion.accumulator import ConfusionAccumulator
from fourfold.kinds.confusion.on_device.form import ConfusionForm
from fourfold.kinds.confusion.on_device.long_scores import LongScoresForm
from fourfold.kinds.confusion.staging.arguments import UpdateArguments
from fourfold.kinds.confusion.staging.layout import score_layout
from fourfold.tally.settings import ScoreLayout
from fourfold.tally.vocabulary import positions

_LEAST_FOR_TABLES = 1 << 15
# Labels that nobody has declared are nearly always among these.
_LIKELY_LABELS = range(-(1 << 10), 1 << 19)


class ConfusionPlanner(Planner):
    accumulator: ConfusionAccumulator

    def prepared(self, given: GivenColumns) -> GivenColumns:
        """Text becomes its place among the declared labels, after which comes the ignored one."""
        settings = self.accumulator.settings
        if settings.labels is None or not isinstance(settings.labels[0], str):
            return given
        if given.pred is not None or not hasattr(given.truth, "__len__"):
            raise ForTheHost
        truth = as_array(given.truth, "truth")
        texts = truth.ravel().tolist() if isinstance(truth, np.ndarray) else truth.to_pylist()
        if set(map(type, texts)) != {str}:
            raise ForTheHost
        places = positions(texts, list(dict.fromkeys([*settings.labels, settings.ignore])))
        return given._replace(truth=places.reshape(getattr(truth, "shape", -1)))

    def plan(self, batch: DeviceBatch, large: bool | None = None) -> BatchPlan:
        settings, limits = self.accumulator.settings, self.accumulator.limits
        arguments = UpdateArguments(settings, batch.stand_ins())
        shape, rows, layout, columns = arguments.truth.shape, arguments.rows, None, 0
        if arguments.scores is not None:
            columns = arguments.scores.classes
            layout = score_layout(arguments.scores, LabelValidator(settings, limits, None))
        classes: Sequence[Label | None] | None = layout.classes if layout else settings.labels
        is_known = classes is not None and classes[0] is not None
        is_large = rows >= _LEAST_FOR_TABLES if large is None else large
        if not is_known and (layout or is_large):
            classes = _found_labels(batch, settings.ignore, layout)
        found = classes or _LIKELY_LABELS
        by_item = all(column.repeat > 1 for column in arguments.keys.values())
        item_rows = rows // shape[0] if batch.by else rows
        is_plain = is_large and batch.weights is None and by_item
        has_room = large or item_rows >= 4 * (len(found) + 1) ** 2
        tables = is_plain and settings.score_type is None and has_room
        is_long = is_plain and columns == 1 and settings.score_type is not None
        kind = LongScoresForm if is_long else ConfusionForm
        make = partial(kind, self.accumulator, batch, layout, found, columns, tables)
        form = self.form(batch, (kind, columns, tables, None if is_known else found), make)
        block = _rows_of(
            batch.scores, shape, columns, settings.class_axis, tables and bool(batch.by)
        )
        plan = BatchPlan(form, block, shape, dtypes_of(batch), item_rows * tables)
        plan.waits, plan.lasts = not is_known or isinstance(found[0], str), is_known or not classes
        for axis, message, is_refusal in arguments.one_hot_axes(settings):
            doubt: Doubt = message, partial(_is_one_hot, axis)
            plan.refusal = doubt if is_refusal else None
            plan.doubts += [doubt] * (not is_refusal)
        if settings.score_type == "logit" and columns > 1:
            plan.doubts.append((logits_that_are_probabilities(), partial(_sum_to_1, plan, columns)))
        return plan


def _found_labels(
    batch: DeviceBatch, ignore: Label | None, layout: ScoreLayout | None
) -> Sequence[Label]:
    """Labels that will most likely cover the batch. This waits for the device."""
    labels = torch.cat(
        [x.detach().reshape(-1).float().nan_to_num() for x in batch[:2] if x is not None]
    )
    positive = layout.classes[1] if layout else 0
    if isinstance(ignore, str) or not isinstance(positive, int):
        raise ForTheHost
    if ignore is not None:
        labels.masked_fill_(labels == ignore, positive)
    low, high = map(int, torch.stack(labels.aminmax()).tolist())
    if layout and low == high == positive:
        raise ForTheHost
    if layout:
        return (high if low == positive else low), positive
    if high - low >= len(_LIKELY_LABELS):
        raise ForTheHost
    # Rounded, so that few kernels are ever built.
    return range(low := low & -4, low + (1 << (high - low).bit_length()))


def _rows_of(
    scores: Tensor | None, shape: Shape, columns: int, axis: int, by_item: bool
) -> RowBlock:
    if scores is None:
        return whole_block((shape[0], prod(shape[1:])), (prod(shape[1:]), 1), 0, by_item)
    sizes, strides = list(scores.shape), list(scores.stride())
    if squeezed(tuple(sizes)) == squeezed(shape):
        return whole_block(sizes, strides, 0, by_item)
    del sizes[axis]
    class_stride = strides.pop(axis)
    return whole_block(sizes, strides, class_stride, by_item)


def _is_one_hot(axis: int, batch: DeviceBatch) -> Tensor:
    ones = batch.truth == 1
    return (ones | (batch.truth == 0)).all() & (ones.sum(axis) == 1).all()


def _sum_to_1(plan: BatchPlan, columns: int, batch: DeviceBatch) -> Tensor:
    """As the host's `look_like_softmax`."""
    some = next(cut(plan.block, 32)).of(batch.scores, columns).reshape(-1, columns).float()
    distinct = (some.flatten()[:4096].sort().values.diff() > 0).sum() + 1
    return (some.amin() >= 0) & ((some.sum(1) - 1).abs().amax() <= 0.01) & (distinct > 4)
