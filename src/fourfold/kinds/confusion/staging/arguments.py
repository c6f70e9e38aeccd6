"""The arguments of one update, with their shapes checked and their rows cut into slices."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from math import prod

import numpy as np

from fourfold.errors import FourfoldError, multilabel_counter, option, option_name, warn
from fourfold.inputs.arrays import named_columns
from fourfold.inputs.arrow import ArrowArray
from fourfold.inputs.columns import Column, GivenColumns, cut_evenly, key_columns, squeezed
from fourfold.inputs.labels import Label, NotALabel, as_label
from fourfold.inputs.ragged import row_for_each_item
from fourfold.inputs.row_rules import require_predictions, require_scores_if_declared
from fourfold.inputs.scores import Scores
from fourfold.kernels.runtime.pool import usable_cores
from fourfold.tally.header import NO_HINTS, Hints
from fourfold.tally.settings import Settings

# Below this many values, waking a thread costs more than it saves.
_LEAST_FOR_A_THREAD = 1 << 18
# Slices that need scratch stay near the size of a cache. Others are bound by 32-bit counts.
_SCRATCH_ROWS, _SCRATCH_SCORES, _PLAIN_ROWS = 1 << 21, 1 << 22, 1 << 31


class UpdateArguments:
    def __init__(self, settings: Settings, given: GivenColumns) -> None:
        require_predictions(given.pred, given.scores)
        given, list_starts = row_for_each_item(given) if settings.flatten else (given, None)
        self.truth = Column(given.truth, "truth")
        if given.pred_b is not None:
            self.preds = [Column(given.pred, "a"), Column(given.pred_b, "b")]
        else:
            self.preds = [] if given.pred is None else [Column(given.pred, "pred")]
        shape = self.truth.shape
        self.rows = prod(shape)
        for column in self.preds:
            _check_prediction(column, shape, settings.flatten)
        weights = given.weights
        self.weights = None if weights is None else Column(weights, "weights").fit(shape)
        self.keys = key_columns(given.by, shape)
        self.by, self.repeats = tuple(self.keys), given.repeats
        self.scores = None
        if given.scores is not None and (self.rows or _has_values(given.scores)):
            self.scores = Scores(given.scores, shape, settings.class_axis)
        self.scores_b = None
        if self.scores is not None and given.scores_b is not None:
            self.scores_b = Scores(given.scores_b, shape, settings.class_axis)
        if self.rows:
            _check_scores(self, settings)
            if len(shape) > 1:
                _check_one_hot(self, settings)
        for column in (self.truth, *self.preds):
            column.list_starts = list_starts
        self._scored = settings.score_type is not None

    def hints(self, settings: Settings, most_labels: int) -> Hints:
        hints = Hints(pred_given=True) if self.preds and settings.score_type else NO_HINTS
        for column in (self.truth, *self.preds) if settings.labels is None else ():
            for chunk in column.chunks:
                if getattr(getattr(chunk, "type", None), "ordered", False):
                    hints |= Hints(_scale_of(chunk.dictionary, most_labels))
        return hints

    def one_hot_axes(self, settings: Settings) -> Iterator[tuple[int, str, bool]]:
        """Each axis that the truth should not be one-hot along, why, and whether it must not."""
        shape, has_one_score = self.truth.shape, self.scores and self.scores.classes == 1
        if len(shape) < settings.LEAST_ONE_HOT_AXES or not (self.preds or has_one_score):
            return
        class_axis = settings.class_axis
        declared = class_axis != -1 and bool(self.scores is None or has_one_score)
        for axis in [class_axis] if declared else dict.fromkeys([len(shape) - 1, 1]):
            if not -len(shape) <= axis < len(shape) or shape[axis] < 2:
                continue
            message = (
                f"The truth has shape {shape}, and is one-hot along axis {axis}. With "
                f"{option('flatten', True)} each 0 and each 1 counts as a row. To count classes, "
                f"take the argmax of the truth along that axis, and of any pred."
            )
            if declared or self.rows >= 4 * shape[axis]:
                yield axis, message, declared

    def slices(self, threads: int | None) -> list[tuple[int, int]]:
        labels = [self.truth, *self.preds]
        labels += self.keys.values()
        edges = {0, self.rows}
        for column in (*labels, self.weights, self.scores, self.scores_b):
            edges.update(() if column is None else column.edges)
        width = 1 if self.scores is None else max(self.scores.classes, 1)
        if self.rows * width < 2 * _LEAST_FOR_A_THREAD:
            return list(pairwise(sorted(edges)))
        if self.scores is not None and width == 1:
            most = 4 * _SCRATCH_ROWS
        elif self.scores is not None and (self._scored or not self.scores.is_plain):
            most = max(_SCRATCH_SCORES // width, 1)
        elif self.scores is not None:
            most = _SCRATCH_ROWS
        elif self.weights is None and len(labels) < 4 and all(c.is_plain for c in labels):
            most = _PLAIN_ROWS
        else:
            most = _SCRATCH_ROWS
        workers = min(threads or usable_cores(), self.rows * width // _LEAST_FOR_A_THREAD)
        count = workers * -(-self.rows // (most * workers))
        return cut_evenly(edges, -(-self.rows // count))


def _scale_of(dictionary: ArrowArray, most_labels: int) -> tuple[Label, ...]:
    """Empty where the categories cannot all be labels."""
    with suppress(NotALabel):
        values = dictionary.to_pylist() if len(dictionary) <= most_labels else ()
        return tuple(label for label in dict.fromkeys(map(as_label, values)) if label is not None)
    return ()


def _check_one_hot(batch: UpdateArguments, settings: Settings) -> None:
    """Counted element by element, one-hot rows are mostly zeros that agree."""
    for axis, message, is_refusal in batch.one_hot_axes(settings):
        if _is_one_hot(batch.truth, axis):
            if is_refusal:
                raise FourfoldError(message)
            warn(message)
            return


def _is_one_hot(column: Column, axis: int) -> bool:
    along = np.moveaxis(column.chunks[0].reshape(column.shape), axis, -1)
    # The first row alone spares nearly every other batch the whole pass.
    return all(
        ((part == 0) | (part == 1)).all() and np.all((part == 1).sum(axis=-1) == 1)
        for part in (along[(0,) * (along.ndim - 1)], along)
    )


def _has_values(scores: object) -> bool:
    columns = named_columns(scores)
    parts = [scores] if columns is None else columns.values()
    return any(prod(Column(part, "scores").shape) for part in parts)


def _check_prediction(pred: Column, shape: tuple[int, ...], flatten: bool) -> None:
    if not prod(shape) and not prod(pred.shape):
        return
    if len(squeezed(pred.shape)) > 1 and not flatten:
        raise FourfoldError(
            f"{pred.name} has shape {pred.shape}, where one label a row was expected. If every "
            f"element is a label (pixels, tokens), set {option('flatten', True)}. If rows are "
            f"one-hot or class scores, take their argmax, or pass them as {option('scores')}. If "
            f"a row can have several labels, use {multilabel_counter()}."
        )
    if squeezed(pred.shape) != squeezed(shape):
        advice = " Take the argmax of one-hot rows." if len(squeezed(shape)) > 1 else ""
        raise FourfoldError(
            f"truth has shape {shape} and {pred.name} has shape {pred.shape}. They must be the "
            f"same, since nothing broadcasts.{advice}"
        )


def _check_scores(batch: UpdateArguments, settings: Settings) -> None:
    scores, shape = batch.scores, squeezed(batch.truth.shape)
    require_scores_if_declared(settings.score_type, scores)
    if scores is None:
        return
    if scores.classes == 1 and len(shape) > 1 and not settings.flatten:
        raise FourfoldError(
            f"truth and scores both have shape {shape}. If every element is a row (pixels, "
            f"tokens), set {option('flatten', True)}. If truth is one-hot, take its argmax. If a "
            f"row can have several labels, use {multilabel_counter()}."
        )
    if scores.classes == 1 and settings.score_type is None and settings.threshold is None:
        raise FourfoldError(
            f'One score a row needs {option_name("score_type")} to say what it is: "probability", '
            '"logit" or "raw".'
        )
    if settings.threshold is not None and (batch.preds or scores.classes > 1):
        decider = "pred" if batch.preds else "the greatest class score"
        raise FourfoldError(
            f"A threshold is set, but {decider} already gives the prediction. "
            "Leave out the threshold, or pass one score a row and no pred."
        )
