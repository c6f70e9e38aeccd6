"""The short path: a small batch whose labels and groups are all known goes straight into the table.

Whatever it does not take, it leaves uncounted for the long way, which alone words the faults.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import starmap
from typing import TYPE_CHECKING, Any

import numpy as np

from fourfold.counting.cells import CellAccumulator
from fourfold.errors import FourfoldError
from fourfold.inputs.arrays import Array
from fourfold.inputs.columns import UNNAMED
from fourfold.inputs.labels import GroupKey
from fourfold.inputs.row_rules import HEAVIEST
from fourfold.kinds.confusion.staging.quick_views import BOOLEANS, INTEGERS, MOST_ROWS, quick_view
from fourfold.tally.scores import ScoreTally
from fourfold.tally.settings import ScoreLayout, Settings

if TYPE_CHECKING:
    from fourfold.counting.scoring import ScoreRecorder
    from fourfold.kinds.confusion.staging.known_values import KnownValues

_WIDEST_RANGE = 1 << 17
_NO_IGNORE = -(2**63)
_FLOATS = frozenset([np.dtype("f4"), np.dtype("f8")])
_NUMBERS = INTEGERS | _FLOATS
_NOTHING = np.zeros(0)


@dataclass(slots=True)
class ShortPath:
    """Valid until its accumulator next changes, and used under its lock."""

    plain_dtypes: frozenset[np.dtype[np.generic]] = frozenset()
    """The types of labels that `count` takes, where nothing else comes with them."""
    lookup: Array = None  # type: ignore[assignment]
    matrix: Array = None  # type: ignore[assignment]
    count: Callable[[Array, Array, Array, Array], bool] = None  # type: ignore[assignment]
    count_rows: Callable[..., bool] = None  # type: ignore[assignment]
    tables: tuple[Array, ...] = ()
    """The last arguments of `count_rows`: the lookup, the rows and the sums of weights."""
    dtypes: frozenset[np.dtype[np.generic]] = frozenset()
    texts: "KnownValues | None" = None
    by: tuple[str, ...] = ()
    keys: "KnownValues | None" = None
    row_shape: tuple[int, ...] | None = None
    """The shape of a row's scores, where they stand for the labels 0, 1, 2 and so on."""
    decide: Callable[..., bool] = None  # type: ignore[assignment]
    decider: float = 0
    """The threshold or the number of classes, whichever `decide` takes."""
    settings: Settings = field(default_factory=Settings)
    recorder: "ScoreRecorder | None" = None

    @property
    def skipped(self) -> dict[str, int]:
        if not self.tables:
            return {}
        return {"ignored": int(self.lookup[2]), "zero_weight": int(self.lookup[3])}

    def add(self, truth: Any, pred: Any, scores: Any, weights: Any, by: Any) -> bool:
        """Whether it has counted the batch."""
        if not self.tables or (pred is None) is (scores is None):
            return False
        if (truth := self._labels(truth)) is None:
            return False
        if pred is not None:
            pred = self._labels(pred) if self.recorder is None else None
            if pred is None or len(pred) != len(truth):
                return False
            if weights is by is None and not (self.by or len(self.tables[2])):
                return self.count(truth, pred, self.lookup, self.matrix)
        groups = np.zeros(len(truth), np.int64)
        if (by is not None or self.by) and not self._find_groups(by, groups):
            return False
        if weights is None:
            weights = _NOTHING
        else:
            weights = weights if type(weights) is np.ndarray else quick_view(weights)
            if type(weights) is not np.ndarray or weights.dtype not in _NUMBERS:
                return False
            if weights.shape != truth.shape or not len(self.tables[2]):
                return False
            weights = np.ascontiguousarray(weights, np.float64)
        if pred is None:
            return self._add_scores(truth, scores, weights, groups)
        return self.count_rows(truth, pred, weights, HEAVIEST, groups, *self.tables)

    def _labels(self, column: Any) -> Array | None:
        """As int64, which the lookup takes to codes."""
        if self.texts is not None:
            try:
                rows = len(column)
            except TypeError:
                return None
            if not 0 < rows <= MOST_ROWS:
                return None
            nodes = np.empty(rows, np.int64)
            return nodes if self.texts.follow(column, nodes) else None
        column = column if type(column) is np.ndarray else quick_view(column)
        if type(column) is not np.ndarray or column.dtype not in self.dtypes:
            return None
        if column.ndim != 1 or not 0 < len(column) <= MOST_ROWS:
            return None
        return np.ascontiguousarray(column, np.int64)

    def _find_groups(self, by: Any, groups: Array) -> bool:
        if by is None or self.keys is None:
            return False
        if type(by) is not dict:
            return self.by == (UNNAMED,) and self.keys.follow(by, groups)
        for name in self.by:
            if len(by) != len(self.by) or not self.keys.follow(by.get(name), groups, False):
                return False
        return True

    def _add_scores(self, truth: Array, scores: Any, weights: Array, groups: Array) -> bool:
        scores, rows = scores if type(scores) is np.ndarray else quick_view(scores), len(truth)
        if type(scores) is not np.ndarray or scores.dtype not in _FLOATS:
            return False
        if scores.shape[1:] != self.row_shape or scores.shape[:1] != (rows,):
            return False
        if scores.size > 4 * MOST_ROWS:
            return False
        pred = np.empty(rows, np.int64)
        if self.decide(scores.ravel(), self.decider, pred):
            return False
        arguments = truth, pred, weights, HEAVIEST, groups, *self.tables
        if self.recorder is None:
            return self.count_rows(*arguments)
        # A label that is no class is refused by the count, so any class may stand in for it.
        classes = np.maximum(np.minimum(truth, scores.size // rows - 1 or 1), 0)
        if self.settings.ignore is not None:
            classes[truth == self.settings.ignore] = -1
        if len(weights):
            classes[weights == 0] = -1
        columns = weights if len(weights) else None, groups if self.by else None
        try:
            staged = self.recorder.stage(classes, np.ascontiguousarray(scores), *columns, None)
        except FourfoldError:
            return False
        assert not isinstance(staged, ScoreTally)
        return self.recorder.add_if(staged, starmap(self.count_rows, [arguments]))

    def take_groups(self, by: tuple[str, ...], keys: dict[GroupKey, int]) -> None:
        from fourfold.kinds.confusion.staging.known_values import KnownValues

        self.by, self.keys, self.plain_dtypes = by, KnownValues(keys), frozenset()

    def take_scores(self, layout: ScoreLayout, recorder: "ScoreRecorder | None") -> None:
        from fourfold.kernels.deciding import apply_threshold, argmax_rows

        settings, classes = self.settings, len(layout.classes)
        if recorder is not None:
            self.recorder, self.plain_dtypes = recorder, frozenset()
        if self.texts is not None or layout.classes != tuple(range(classes)):
            return
        if layout.single and settings.cutoff is not None:
            self.row_shape, self.decide, self.decider = (), apply_threshold, settings.cutoff
        elif not layout.single and settings.class_axis in (-1, 1):
            self.row_shape, self.decide, self.decider = (classes,), argmax_rows, classes


CLOSED = ShortPath()


def open_path(
    labels: Mapping[Any, int], table: CellAccumulator, booleans: bool, settings: Settings
) -> ShortPath:
    from fourfold.kernels.counting import LOOKUP_HEADER, count_known, count_known_rows

    ignore: Any = settings.ignore
    texts, dtypes = None, BOOLEANS if booleans else INTEGERS
    if settings.misses:
        labels = {label: code for label, code in labels.items() if label is not None}
    if table.dense is None or not labels:
        return CLOSED
    if all(type(label) is str for label in labels):
        from fourfold.kinds.confusion.staging.known_values import KnownValues

        # Each text stands for a number, which then goes the way of any whole label.
        numbers = {x: at for at, x in enumerate({**labels, ignore: 0}) if x is not None}
        texts, dtypes = KnownValues({(x,): at for x, at in numbers.items()}), frozenset()
        labels, ignore = {numbers[x]: code for x, code in labels.items()}, numbers.get(ignore)
    elif not all(isinstance(label, int) for label in labels):
        return CLOSED
    low, high = min(labels), max(labels)
    if high - low >= _WIDEST_RANGE or max(-low, high, abs(ignore or 0)) > 2**62:
        return CLOSED
    lookup = np.full(LOOKUP_HEADER + high - low + 2, -1, np.int64)
    lookup[:LOOKUP_HEADER] = low, _NO_IGNORE if ignore is None else ignore, 0, 0
    lookup[np.array(list(labels), np.int64) + (LOOKUP_HEADER - low)] = list(labels.values())
    sums = _NOTHING if table.weights is None else table.weights.reshape(-1)
    return ShortPath(
        frozenset() if len(sums) else dtypes,
        lookup,
        table.dense[0],
        count_known,
        count_known_rows,
        (lookup, table.dense, sums),
        dtypes,
        texts,
        settings=settings,
    )
