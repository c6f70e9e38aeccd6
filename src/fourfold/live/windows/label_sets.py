"""Rows with any number of labels, in the shape that panes and the pipeline take."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Set
from typing import Any

import numpy as np

from fourfold.inputs.arrays import as_array, library_of, named_columns
from fourfold.inputs.columns import GivenColumns
from fourfold.inputs.label_sets import label_sets
from fourfold.inputs.labels import GroupKey, Label
from fourfold.kinds.multilabel.accumulator import MultilabelAccumulator
from fourfold.kinds.multilabel.tally import MultilabelTally
from fourfold.live.windows.batches import Selection, WholeRows, taken
from fourfold.live.windows.groups import merge_shedding, text_columns_among, ungrouped
from fourfold.storage.container import State
from fourfold.tally.header import require_same_shape


class LabelSetAccumulator(MultilabelAccumulator):
    """It offers what a `TotalAccumulator` does, and serves for a pane too."""

    layout = None
    shed: tuple[str, ...] = ()
    text_columns: frozenset[int] = frozenset()

    @property
    def labels(self) -> Collection[Label | None]:
        return self.seen.labels if self.seen.closed else self._labels

    @property
    def keys(self) -> Set[GroupKey]:
        return self._keys

    @property
    def grouping(self) -> tuple[str, ...]:
        return self.seen.by or self.shed

    def for_a_pane(self) -> LabelSetAccumulator:
        return type(self)(self.settings, self.limits, self.threads, self.text_rules)

    def stage(self, columns: GivenColumns) -> MultilabelTally:
        """As a tally at once, since both a pane and the total will take it."""
        staged = super().stage(columns.grouped_like(self.grouping))
        return self.fold(self.empty(self.blank), [staged])

    def check(self, staged: Any) -> None:
        if not self._is_crowded_by(staged):
            super().check(staged)
        elif self.rows:
            require_same_shape(self.grouping, True, staged.header.by, True)

    def commit_promised(self, tally: MultilabelTally) -> None:
        self.check(tally)
        if self.text_rules is not None:
            self.text_columns |= text_columns_among(set(tally.header.groups) - self._keys)
        if self._is_crowded_by(tally):
            self._shed(tally.header.by)
            tally = ungrouped(tally)
        super().absorb(tally)

    absorb = commit_promised

    def absorb_total(self, other: LabelSetAccumulator) -> None:
        if other.shed:
            self._shed(other.shed)
        self.text_columns |= other.text_columns
        self.absorb(other.freeze())

    def _is_crowded_by(self, tally: MultilabelTally) -> bool:
        new = set(tally.header.groups) - self._keys
        return bool(new and (self.shed or len(self._keys) + len(new) > self.limits.groups))

    def _shed(self, by: tuple[str, ...]) -> None:
        if not self.shed:
            self.restore(ungrouped(self.freeze()))
            self.shed = by

    def to_state(self) -> State:
        return {
            "total": self.freeze().to_state(),
            "ungrouped": {"by": list(self.shed), "text": sorted(self.text_columns)},
        }

    def resume(self, state: State) -> None:
        self.restore(MultilabelTally.from_state(state["total"]))
        self.shed = tuple(state["ungrouped"]["by"])
        self.text_columns = frozenset(state["ungrouped"]["text"])


class LabelSetRows(WholeRows):
    def __init__(self, accumulator: Any, given: GivenColumns) -> None:
        self._accumulator, self._staged, self.by = accumulator, [], ()
        self._columns = {
            name: _sliceable(value, name)
            for name, value in given._asdict().items()
            if value is not None or name == "truth"
        }
        self.size = label_sets(self._columns["truth"], "truth", accumulator.settings.separator).rows
        if any(_length(column) != self.size for column in self._columns.values()):
            self.check_whole(accumulator)

    def _part(self, name: str, column: Any, rows: Selection) -> Any:
        if isinstance(column, list):
            return column[rows] if isinstance(rows, slice) else [column[row] for row in rows]
        return column[rows] if hasattr(column, "tocsr") else taken(column, rows)

    def tally_by_pane(self, sizes: object) -> None:
        return None

    def all_staged(self) -> Any:
        return merge_shedding(self._staged, self._accumulator.limits)  # type: ignore[type-var]


def _sliceable(value: Any, name: str) -> Any:
    """Lists stay lists, since as an array those of equal length would pass for indicators."""
    if (columns := named_columns(value)) is not None:
        return {key: as_array(column, name) for key, column in columns.items()}
    if hasattr(value, "tocsr"):
        return value.tocsr()
    holds_objects = "pandas" in library_of(value) and getattr(value, "dtype", None) == np.object_
    is_listed = holds_objects or isinstance(value, list | tuple | Iterator)
    return list(value) if is_listed else as_array(value, name)


def _length(column: Any) -> int:
    if isinstance(column, dict):
        lengths = set(map(_length, column.values()))
        return lengths.pop() if len(lengths) == 1 else -1
    return int(column.shape[0] if hasattr(column, "tocsr") else len(column))
