"""A short path for a training loop, whose batches are all small matrices of one layout."""

from dataclasses import replace
from typing import Any

import numpy as np

from fourfold.inputs.arrays import Array, as_array
from fourfold.inputs.columns import GivenColumns
from fourfold.inputs.label_sets import Indicators, flags_in
from fourfold.inputs.row_rules import are_probabilities
from fourfold.kernels.multilabel import decide_flags
from fourfold.kinds.multilabel.staging.arguments import MultilabelArguments
from fourfold.kinds.multilabel.staging.rows import LabelSetBatch, repeated_cutoffs
from fourfold.tally.header import Header

_MOST_CELLS = 1 << 17


class MultilabelFastPath:
    """Made from a batch that passed every check. It declines all that it is not sure of."""

    def __init__(self, batch: MultilabelArguments, header: Header) -> None:
        self._header, self._width = replace(header, skipped={}), len(header.labels)
        self._kept = batch.settings.score_type is not None
        self._folded = batch.settings.score_type == "probability"
        self._cutoffs = None
        if batch.cutoffs is not None:
            kinds = map(np.dtype, "fd")
            self._cutoffs = {kind: repeated_cutoffs(batch.cutoffs, kind) for kind in kinds}

    @classmethod
    def after(cls, batch: MultilabelArguments, header: Header) -> "MultilabelFastPath | None":
        unnamed = all(isinstance(side, Indicators) and not side.names for side in batch.sides)
        one_other = batch.cutoffs is not None or (batch.scores is None and len(batch.sides) == 2)
        return cls(batch, header) if unnamed and one_other and not header.by else None

    def follows(self, seen: Header) -> bool:
        """Whether it still holds, after a reset or a restore."""
        ours = self._header
        return seen.settings is ours.settings and seen.closed and len(seen.labels) == self._width

    def read(self, columns: GivenColumns) -> LabelSetBatch | None:
        truth, pred, scores, weights, by, *_ = columns
        if weights is not None or by is not None:
            return None
        other, unwanted = (pred, scores) if self._cutoffs is None else (scores, pred)
        truth, other = self._matrix(truth), self._matrix(other)
        if unwanted is not None or truth is None or other is None or len(truth) != len(other):
            return None
        shape, flat = truth.shape, other.ravel()
        truth, plain = flags_in(truth.ravel())
        if self._cutoffs is None:
            pred, sound = flags_in(flat)
        elif flat.dtype in self._cutoffs and flat.flags.aligned:
            pred = np.empty(len(flat), np.uint8)
            sound = decide_flags(flat, self._cutoffs[flat.dtype], pred)
            if self._folded:
                sound = sound and are_probabilities(flat)
        else:
            return None
        if not (plain and sound):
            return None
        kept = other.copy() if self._kept else None
        return LabelSetBatch(
            self._header, shape[0], truth.reshape(shape), pred.reshape(shape), kept
        )

    def _matrix(self, value: Any) -> Array | None:
        if type(value).__name__ == "Tensor" and value.numel() <= _MOST_CELLS:
            value = as_array(value, "a tensor")
        if type(value) is np.ndarray and value.shape[1:] == (self._width,):
            return value if 0 < value.size <= _MOST_CELLS else None
        return None
