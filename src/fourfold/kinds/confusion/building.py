"""Build a tally from a matrix, from one group of another, or by subtraction."""

from dataclasses import replace
from typing import Any

import numpy as np

from fourfold.errors import FourfoldError, option, shown
from fourfold.kinds.confusion.tally import ConfusionTally, resolve
from fourfold.limits import Limits
from fourfold.metrics.counts import Array
from fourfold.metrics.record import is_number
from fourfold.tally.cells import Cells, check_total, pack
from fourfold.tally.difference import negated, remainder, trimmed
from fourfold.tally.header import Header
from fourfold.tally.protocol import amended
from fourfold.tally.settings import checked_settings
from fourfold.tally.sums import as_pairs


def from_matrix(matrix: Any, labels: object, rows: str, positive: object) -> ConfusionTally:
    if rows not in ("truth", "pred"):
        raise FourfoldError(f'rows is {shown(rows)}. Use "truth" or "pred".')
    values = _checked_matrix(matrix)
    if labels is None and hasattr(matrix, "columns") and hasattr(matrix, "index"):
        labels = _frame_labels(list(matrix.index), list(matrix.columns))
    settings = checked_settings(Limits(), labels=labels, positive=positive)
    names = settings.labels or tuple(range(len(values)))
    if len(names) != len(values):
        raise FourfoldError(
            f"There are {len(names):,} labels for a matrix of {len(values):,} rows. "
            "Give one label for each row, in order."
        )
    if settings.positive is not None and settings.positive not in names:
        raise FourfoldError(
            f"positive is {shown(positive)}. Name the rows with {option('labels')}."
        )
    values = values if rows == "truth" else values.T
    truth, pred = np.nonzero(values)
    amounts = values[truth, pred]
    if amounts.dtype.kind == "f" and (amounts != np.floor(amounts)).any():
        # Sums of weights do not say how many rows made them, and a cell has at least one.
        cells = Cells(pack(None, truth, pred), np.ones(len(truth), np.int64), as_pairs(amounts))
    else:
        check_total(sum(map(int, amounts.tolist())))
        cells = Cells(pack(None, truth, pred), amounts.astype(np.int64))
    return ConfusionTally(Header(settings, labels=names), cells)


def _frame_labels(index: list[object], columns: list[object]) -> list[object] | None:
    if index != columns:
        raise FourfoldError(
            "The frame's rows and columns have different names, or another order. Reindex both to "
            f"the same labels, or pass {option('labels')} to take them as they stand."
        )
    return None if index == list(range(len(index))) else index


def _checked_matrix(matrix: Any) -> Array:
    try:
        values = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)
    except (ValueError, TypeError):
        values = np.asarray(None)
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise FourfoldError(
            f"matrix is {shown(matrix)}. It must be square, with a row and a column a label."
        )
    if values.dtype == object and all(isinstance(value, int) for value in values.flat):
        check_total(sum(map(abs, values.flat)))
        values = values.astype(np.int64)
    if values.dtype.kind not in "iuf":
        raise FourfoldError(f"The counts are {shown(matrix)}. Each must be a number, 0 or more.")
    for truth, pred in np.argwhere(~np.isfinite(values) | (values < 0))[:1]:
        raise FourfoldError(
            f"matrix[{truth}, {pred}] is {values[truth, pred]}. A count must be finite, 0 or more."
        )
    return values


def mergeable_group(counted: ConfusionTally, part: ConfusionTally) -> ConfusionTally:
    """`part` is one group of the resolved tally."""
    layout = counted.header.layout
    header = part.header
    if layout is None or header.layout is None or layout.classes[0] is not None:
        return part
    # The negative class goes back to having no name, so that a merge can still give one.
    negative, positive = header.layout.classes
    unnamed = negative == f"not {positive}" and negative not in counted.header.labels
    labels = tuple(None if unnamed and x == negative else x for x in header.labels)
    layout = replace(layout, classes=(None, positive))
    return amended(part, labels=labels, layout=layout)


def confusion_since(later: ConfusionTally, earlier: ConfusionTally) -> ConfusionTally:
    """The rows of `later` that `earlier` lacks, as a new counter would have counted them."""
    if later.header.untyped != earlier.header.untyped:
        later, earlier = resolve(later), resolve(earlier)
    rest = remainder(later, replace(earlier, cells=negated(earlier.cells)))
    header, cells = rest.header, rest.cells.where(rest.cells.rows > 0)
    used = np.zeros(len(header.labels), bool)
    used[cells.truth] = used[cells.pred] = True
    if header.settings.labels is not None:
        used |= np.array([label not in (header.settings.ignore, None) for label in header.labels])
    return trimmed(replace(rest, cells=cells), used)


def check_count(name: str, count: Any) -> None:
    count = count.item() if getattr(count, "ndim", None) == 0 else count
    if not is_number(count) or not 0 <= count < np.inf:
        raise FourfoldError(f"{name} is {shown(count)}. A count must be a number, 0 or more.")
