"""The short path: a small batch of labels that are all known goes straight into the table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fourfold.inputs.arrays import Array

MOST_ROWS = 1 << 16
_WIDEST_RANGE = 1 << 17
_NO_IGNORE = -(2**63)
_BOOLEANS = frozenset([np.dtype(bool)])
# Not uint64, whose largest values would pass for negative labels.
_INTEGERS = _BOOLEANS | {np.dtype(code) for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4")}
_FLOATS = frozenset([np.dtype("f4"), np.dtype("f8")])


@dataclass(slots=True)
class ShortPath:
    """Valid until the engine next changes, and used under its lock."""

    dtypes: frozenset[np.dtype[Any]] = frozenset()
    lookup: Array = None  # type: ignore[assignment]
    table: Array = None  # type: ignore[assignment]
    count: Callable[[Array, Array, Array, Array], bool] = None  # type: ignore[assignment]
    classes: int = 0
    """The number of score columns, where they stand for 0, 1, 2 and so on, along the last axis."""

    def take_ignored(self) -> int:
        if not self.dtypes:
            return 0
        ignored, self.lookup[2] = int(self.lookup[2]), 0
        return ignored

    def count_scores(self, truth: Array, scores: Array) -> bool:
        if scores.shape != (len(truth), self.classes) or scores.dtype not in _FLOATS:
            return False
        from fourfold.kernels.deciding import argmax_rows

        pred = np.empty(len(truth), np.uint32)
        any_nan = argmax_rows(scores.ravel(), self.classes, pred)
        return not any_nan and self.count(truth, pred, self.lookup, self.table)


CLOSED = ShortPath()


def open_path(
    labels: dict[Any, int], ignore: Any, table: Array, booleans: bool, classes: int
) -> ShortPath:
    if not all(isinstance(label, int) for label in labels):
        return CLOSED
    low, high = min(labels), max(labels)
    if high - low >= _WIDEST_RANGE or max(-low, high, abs(ignore or 0)) > 2**62:
        return CLOSED
    from fourfold.kernels.counting import LOOKUP_HEADER, count_known

    lookup = np.full(LOOKUP_HEADER + high - low + 2, -1, np.int64)
    lookup[:LOOKUP_HEADER] = low, _NO_IGNORE if ignore is None else ignore, 0
    lookup[np.array(list(labels), np.int64) + (LOOKUP_HEADER - low)] = list(labels.values())
    return ShortPath(_BOOLEANS if booleans else _INTEGERS, lookup, table, count_known, classes)


def tensor_view(value: Any) -> Any:
    """A CPU tensor as an array. Anything else comes back as it is, for the long path."""
    try:
        return value.numpy() if not value.requires_grad else value.detach().numpy()
    except (AttributeError, TypeError, RuntimeError):
        return value
