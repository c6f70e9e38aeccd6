"""y_true, y_pred and sample_weight, read as scikit-learn reads them, and counted."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fourfold.inputs.arrays import Array, as_array, library_of
from fourfold.inputs.arrow import ArrowArray, ColumnSlice
from fourfold.inputs.columns import GivenColumns
from fourfold.inputs.labels import Label
from fourfold.kinds.confusion.accumulator import ConfusionAccumulator
from fourfold.limits import Limits
from fourfold.sklearn._fallback import expect
from fourfold.tally.settings import Settings
from fourfold.tally.vocabulary import positions

# Up to here sorting is as quick, and a script that scores a few rows never waits for Numba.
MOST_TO_SORT = 2048
_EXACT_IN_FLOAT = 2**53
_SETTINGS, _LIMITS = Settings(), Limits()

Amount = float | np.integer | np.floating
"""Rows, or their weight."""
_Cells = tuple[list[Any], Array, Array, Array]
"""Sorted labels, and the truth code, prediction code and amount of each cell."""


class Sums(NamedTuple):
    """For each label (or each sample): how much was right, was predicted, and was true."""

    hits: Array
    predicted: Array
    actual: Array


@dataclass
class LabelCounts:
    """One label a row, as cells that may repeat. Codes index `labels`, which are sorted."""

    labels: list[Label]
    truth: Array
    pred: Array
    amounts: Array
    weighted: bool
    dtypes: tuple[np.dtype, np.dtype]

    def places(self, labels: ArrayLike | None) -> Array:
        """The code of each label asked for, or one past the last where it does not occur."""
        if labels is None:
            return np.arange(len(self.labels))
        wanted = _distinct(labels)
        kinds = (str,) if isinstance(self.labels[0], str) else (int, float, bool)
        expect(all(type(label) in kinds and label == label for label in wanted))
        codes = {label: code for code, label in enumerate(self.labels)}
        return np.array([codes.get(label, len(codes)) for label in wanted])

    def sums(self, labels: ArrayLike | None = None, samplewise: bool = False) -> Sums:
        expect(not samplewise)
        places, size = self.places(labels), len(self.labels) + 1
        right, amounts = self.truth == self.pred, self.amounts
        parts = (self.truth, amounts * right), (self.pred, amounts), (self.truth, amounts)
        sums = (np.bincount(codes, added, size)[places] for codes, added in parts)
        # scikit-learn's counts are floats when no row is right, and its report prints them so.
        dtype = np.int64 if right.any() and not self.weighted else np.float64
        return Sums(*(each.astype(dtype, copy=False) for each in sums))

    def among(self, labels: ArrayLike | None) -> tuple[Array, Array, Array, int]:
        """The cells whose two labels are asked for, coded by their order, and how many labels."""
        if labels is None:
            return self.truth, self.pred, self.amounts, len(self.labels)
        places = self.places(labels)
        order = np.full(len(self.labels) + 1, -1)
        order[places] = np.arange(len(places))
        truth, pred = order[self.truth], order[self.pred]
        expect((truth >= 0).any())
        kept = (truth >= 0) & (pred >= 0)
        return truth[kept], pred[kept], self.amounts[kept], len(places)

    def typed_labels(self) -> Array:
        """The labels in truth's type, widened to pred's only if pred adds one."""
        if isinstance(self.labels[0], str):
            return np.array(self.labels)
        added = len(np.unique(self.truth)) < len(self.labels)
        return np.array(self.labels, np.result_type(*self.dtypes) if added else self.dtypes[0])


@dataclass
class IndicatorCounts:
    """Several labels a row, as boolean matrices."""

    truth: Array
    pred: Array
    amounts: Array | None
    """Each row's weight."""

    def sums(self, labels: ArrayLike | None = None, samplewise: bool = False) -> Sums:
        truth, pred = self.truth, self.pred
        if labels is not None:
            wanted = _distinct(labels)
            expect(all(type(label) is int and 0 <= label < truth.shape[1] for label in wanted))
            truth, pred = truth[:, wanted], pred[:, wanted]
        add_up = self._by_row if samplewise else self._by_column
        return Sums(add_up(truth & pred), add_up(pred), add_up(truth))

    def _by_row(self, flags: Array) -> Array:
        counts: Array = np.einsum("ij->i", flags, dtype=np.int64)
        return counts if self.amounts is None else counts * self.amounts

    def _by_column(self, flags: Array) -> Array:
        if self.amounts is not None:
            return np.einsum("ij,i->j", flags, self.amounts, dtype=float)  # type: ignore[no-any-return]
        # Short rows are laid end to end, so that NumPy's inner loop is long.
        rows, columns = flags.shape
        tail = rows % 256
        wide = flags[tail:].reshape(-1, 256 * columns).sum(axis=0, dtype=np.uint32)
        counts: Array = wide.reshape(256, columns).sum(axis=0, dtype=np.int64)
        counts += flags[:tail].sum(axis=0)
        return counts

    def typed_labels(self) -> Array:
        return np.arange(self.truth.shape[1])


Counts = LabelCounts | IndicatorCounts


def total_amount(counts: Counts) -> Amount:
    return len(counts.truth) if counts.amounts is None else counts.amounts.sum()


def count_targets(y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None) -> Counts:
    truth = as_column(y_true)
    if is_flat(truth):
        return count_labels(truth, y_pred, sample_weight)
    pred, weights = as_column(y_pred), _weights(sample_weight, len(truth))
    expect(truth.shape == np.shape(pred))
    expect(weights is None or weights.dtype in (np.int64, np.float64))
    _expect_plain(weights)
    return IndicatorCounts(_flags(truth), _flags(pred), weights)


def count_labels(
    y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None
) -> LabelCounts:
    truth, pred = as_column(y_true), as_column(y_pred)
    expect(is_flat(truth) and is_flat(pred) and len(truth) == len(pred))
    weights = _weights(sample_weight, len(truth))
    dtypes = _dtype(truth), _dtype(pred)
    expect((dtypes[0].kind in "OU") == (dtypes[1].kind in "OU"))
    cells = _by_sorting if len(truth) <= MOST_TO_SORT else _by_counting
    labels, truths, preds, amounts = cells(truth, pred, weights)
    if dtypes[0].kind in "OU":
        expect(all(isinstance(label, str) for label in labels))
    else:
        expect(labels[0] > -_EXACT_IN_FLOAT and labels[-1] < _EXACT_IN_FLOAT)
    if weights is not None and weights.dtype.kind != "f":
        expect(amounts.sum() < _EXACT_IN_FLOAT)
        amounts = amounts.astype(np.int64)
    return LabelCounts(labels, truths, preds, amounts, weights is not None, dtypes)


def right_and_wrong(
    y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[Amount, Amount]:
    truth, pred = as_column(y_true), as_column(y_pred)
    if sample_weight is None and all(_dtype(x).kind in "biu" and is_flat(x) for x in (truth, pred)):
        # Any integer is a label, so there is nothing to check and no table to fill.
        expect(len(truth) == len(pred))
        right = np.count_nonzero(truth == pred)
        return right, len(truth) - right
    counts = count_targets(truth, pred, sample_weight)
    wrong = counts.truth != counts.pred
    wrong = wrong if wrong.ndim == 1 else np.einsum("ij->i", wrong)
    if counts.amounts is None:
        return np.count_nonzero(~wrong), np.count_nonzero(wrong)
    return counts.amounts[~wrong].sum(), counts.amounts[wrong].sum()


def _by_sorting(truth: ColumnSlice, pred: ColumnSlice, weights: Array | None) -> _Cells:
    _expect_plain(weights)
    both = np.concatenate([truth, pred])
    labels = np.unique(both)
    expect(labels.dtype.kind != "f" or (labels == np.floor(labels)).all())
    truths, preds = labels.searchsorted(both).reshape(2, -1)
    amounts = np.ones(len(truth), np.int64) if weights is None else weights.astype(np.float64)
    return labels.tolist(), truths, preds, amounts


def _by_counting(truth: ColumnSlice, pred: ColumnSlice, weights: Array | None) -> _Cells:
    accumulator = ConfusionAccumulator(_SETTINGS, _LIMITS)
    accumulator.update(GivenColumns(truth, pred, weights=weights))
    tally = accumulator.freeze()
    header, cells = tally.header, tally.cells
    expect(header.labels)
    if not header.skipped:
        return list(header.labels), cells.truth, cells.pred, cells.amounts
    # A counter skips rows of weight 0, but in scikit-learn they still bring their labels.
    labels, truths, preds, rows = _by_counting(truth, pred, None)
    codes = positions(header.labels, labels)
    return (
        labels,
        np.concatenate([truths, codes[cells.truth]]),
        np.concatenate([preds, codes[cells.pred]]),
        np.concatenate([np.zeros(len(rows)), cells.amounts]),
    )


def as_column(value: Any) -> ColumnSlice:
    """A NumPy vector or matrix, or an Arrow array of text, which NumPy would be slow to take."""
    if type(value) is not np.ndarray:
        expect(isinstance(value, list | tuple | range) or hasattr(value, "__array__"))
        expect(not isinstance(value, np.ndarray))
        if (text := _arrow_text(value)) is not None:
            return text
        if "pandas" in library_of(value):
            # scikit-learn turns some nullable columns into floats, which changes how labels print.
            dtypes = list(value.dtypes) if value.ndim == 2 else [value.dtype]
            expect(all(isinstance(dtype, np.dtype) or dtype.kind in "OU" for dtype in dtypes))
        value = np.asarray(value)
    expect(value.ndim in (1, 2) and value.size and value.dtype.kind in "biufOU")
    expect(value.dtype.kind != "O" or isinstance(value.flat[0], str))
    return value[:, 0] if value.shape[1:] == (1,) else value


def _arrow_text(value: Any) -> "ArrowArray | None":
    if isinstance(value, list | tuple | range) or len(value) <= MOST_TO_SORT:
        return None
    if not is_flat(value) or not library_of(value) & {"pandas", "polars", "pyarrow"}:
        return None
    kind = getattr(array := as_array(value, "labels"), "type", None)
    values = kind.value_type if str(kind).startswith("dictionary") else kind  # type: ignore[union-attr]
    return array if str(values) in ("string", "large_string", "string_view") else None


def is_flat(column: object) -> bool:
    return getattr(column, "ndim", 1) == 1


def _dtype(column: ColumnSlice) -> np.dtype:
    return column.dtype if isinstance(column, np.ndarray) else np.dtype(object)


def _weights(value: ArrayLike | None, rows: int) -> Array | None:
    if value is None:
        return None
    expect(not isinstance(value, np.ma.MaskedArray))
    weights = np.asarray(value)
    expect(weights.shape == (rows,) and weights.dtype.kind in "biuf")
    return weights


def _expect_plain(weights: Array | None) -> None:
    expect(weights is None or (weights.min() >= 0 and 0 < weights.max() < np.inf))


def _flags(matrix: Array) -> Array:
    if matrix.dtype.kind == "b":
        return matrix
    expect(matrix.dtype.kind in "iuf")
    flags: Array = matrix != 0
    expect(np.count_nonzero(flags) == np.count_nonzero(matrix == 1))
    return flags


def _distinct(labels: ArrayLike) -> list[Any]:
    array = np.asarray(labels)
    wanted: list[Any] = array.tolist()
    expect(array.ndim == 1 and len(set(wanted)) == len(wanted) > 0)
    return wanted
