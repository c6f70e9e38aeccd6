"""The arguments of `add`, which are one row, as a batch."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from fourfold.errors import FourfoldError, RowError
from fourfold.inputs.arrays import is_sequence
from fourfold.inputs.columns import GivenColumns

_SINGULAR = {"scores": "score", "weights": "weight", "scores_a": "score_a", "scores_b": "score_b"}


def as_batch(row: GivenColumns, label_sets: bool = False, class_axis: int = -1) -> GivenColumns:
    """With `label_sets`, the truth and the prediction may be lists, or dicts by label."""

    def labels(value: object) -> object:
        return _columns(value, lambda part: [part]) if label_sets else one_value(value)

    scores = _columns(row.scores, lambda part: [part])
    if class_axis == 0 and is_sequence(row.scores):
        scores = [[value] for value in row.scores]
    return GivenColumns(
        labels(row.truth),
        None if row.pred is None and row.scores is not None else labels(row.pred),
        None if row.scores is None else scores,
        None if row.weights is None else one_value(row.weights),
        None if row.by is None else _columns(row.by, one_value),
    )


def _columns(value: object, column: Callable[[object], object]) -> object:
    if isinstance(value, Mapping):
        return {name: column(part) for name, part in value.items()}
    return column(value)


def one_value(value: Any) -> object:
    """As an object, so that a list of several stays one value and is refused as such."""
    return np.fromiter(value if is_sequence(value) and len(value) == 1 else [value], object, 1)


@contextmanager
def naming_no_row() -> Iterator[None]:
    """A fault of the only row names the argument of `add`, and not its place in a batch."""
    try:
        yield
    except RowError as error:
        place = str(list(error.row[1:])) if isinstance(error.row, tuple) else ""
        name = _SINGULAR.get(error.argument, error.argument)
        raise FourfoldError(f"{name}{place} {error.problem}") from None


def as_item(item: GivenColumns) -> GivenColumns:
    """One sentence or image, which is many rows, as a batch."""
    truth, pred, scores = (
        None if side is None else side[None] if getattr(side, "ndim", 0) else [side]
        for side in item[:3]
    )
    return as_batch(item._replace(scores=None))._replace(truth=truth, pred=pred, scores=scores)
