"""The arguments of one `update`, which can be cut along their first axis into panes."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fourfold.counters.engine import Engine
from fourfold.inputs.arrays import as_array, named_columns

if TYPE_CHECKING:
    from fourfold.counters.staging import Staged


class WholeRows:
    def __init__(self, engine: Engine, truth: Any, **others: Any) -> None:
        self._engine = engine
        # As arrays at once, since an iterator can be read only once.
        self._columns = {"truth": as_array(truth, "truth")}
        self._columns |= {name: _arrays(x, name) for name, x in others.items() if x is not None}
        self.whole = engine.stage(**self._columns)
        self.size = len(self._columns["truth"])

    @cached_property
    def _scores_by_class(self) -> bool:
        """Whether the scores' first axis is that of the classes."""
        scores, truth = self._columns["scores"], self._columns["truth"]
        if not isinstance(scores, np.ndarray) or scores.size == getattr(truth, "size", self.size):
            return False
        return self._engine.settings.class_axis % scores.ndim == 0

    def stage(self, rows: Any) -> "Staged":
        """The rows of a slice, or at some positions."""
        if isinstance(rows, slice) and rows.stop - rows.start == self.size:
            return self.whole
        columns = {}
        for name, column in self._columns.items():
            across = name == "scores" and self._scores_by_class
            columns[name] = column[:, rows] if across else _taken(column, rows)
        return self._engine.stage(**columns)


def _arrays(value: Any, name: str) -> Any:
    columns = named_columns(value) if name in ("scores", "by") else None
    if columns is None:
        return as_array(value, name)
    return {key: as_array(column, name) for key, column in columns.items()}


def _taken(column: Any, rows: Any) -> Any:
    if isinstance(column, dict):
        return {name: _taken(each, rows) for name, each in column.items()}
    if isinstance(column, np.ndarray) or isinstance(rows, slice):
        return column[rows]
    import pyarrow as pa

    # Arrow cannot yet take from views.
    if pa.types.is_string_view(column.type) or pa.types.is_binary_view(column.type):
        column = column.cast(pa.large_binary())
    return column.take(rows)
