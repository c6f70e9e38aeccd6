"""Counts that let go of their groups, and of no row, when there are more than `Limits.groups`.

Whether they do depends only on which rows they hold, and so not on chunking or the order of merges.
"""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain, filterfalse
from typing import TYPE_CHECKING

import numpy as np

from fourfold.errors import worded
from fourfold.inputs.labels import GroupKey
from fourfold.inputs.spelling import parse_label
from fourfold.kinds.confusion.accumulator import ConfusionAccumulator
from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.limits import ID_HINT, Limits
from fourfold.storage.container import State
from fourfold.tally.header import require_same_shape
from fourfold.tally.merge import merge
from fourfold.tally.protocol import Aligned, T
from fourfold.tally.sketch import merge_sketches

if TYPE_CHECKING:
    from fourfold.kinds.confusion.staging.staged import StagedSlices

_Keys = Sequence[Collection[GroupKey]]


class SheddingAccumulator(ConfusionAccumulator):
    shed: tuple[str, ...] = ()
    """The names of the group columns, once it has let go of them and `by` is empty."""

    @property
    def grouping(self) -> tuple[str, ...]:
        """The group columns that rows come with."""
        return self.by or self.shed

    def check(self, staged: "StagedSlices") -> None:
        if self._is_crowded_by(staged.by, [each.keys for each in staged.counted]):
            staged = _without_keys(staged, self.by)
        super().check(staged)

    def commit_promised(self, staged: "StagedSlices") -> None:
        if staged.by or self.shed:
            keys = [each.keys for each in staged.counted]
            if self._is_crowded_by(staged.by, keys):
                if not self.shed:
                    self.check(staged)
                    self._shed(staged.by)
                staged = _without_keys(staged, ())
        super().commit_promised(staged)

    def absorb(self, tally: ConfusionTally) -> None:
        if tally.rows and self._is_crowded_by(tally.header.by, [tally.header.groups]):
            if not self.shed:
                self._shed(tally.header.by)
            tally = ungrouped(tally)
        super().absorb(tally)

    def _is_crowded_by(self, by: tuple[str, ...], keys: _Keys) -> bool:
        """Whether rows with these keys must be counted without them."""
        if not keys or not (by or self.shed):
            return False
        if self.rows:
            require_same_shape(self.grouping, True, by, True)
        room = self.limits.groups - len(self.keys)
        if self.shed or sum(map(len, keys)) <= room:
            return bool(self.shed)
        return len(set(filterfalse(self.keys.__contains__, chain.from_iterable(keys)))) > room

    def _shed(self, by: tuple[str, ...]) -> None:
        self.restore(ungrouped(self.freeze()))
        self.shed = by


class TotalAccumulator(SheddingAccumulator):
    text_columns: frozenset[int] = frozenset()
    """The group columns of a file in which any key has been a word, which makes text of all."""

    def commit_promised(self, staged: "StagedSlices") -> None:
        if self.text_rules is not None:
            self._look_for_words(staged.by, [each.keys for each in staged.slices])
        super().commit_promised(staged)

    def absorb(self, tally: ConfusionTally) -> None:
        self._look_for_words(tally.header.by, [tally.header.groups])
        super().absorb(tally)

    def for_a_pane(self) -> SheddingAccumulator:
        return SheddingAccumulator(self.settings, self.limits, self.threads, self.text_rules)

    def absorb_total(self, other: "TotalAccumulator") -> None:
        tally = other.freeze()
        if self.rows and other.rows:
            require_same_shape(self.grouping, True, other.grouping, True)
        self.text_columns |= other.text_columns
        if other.shed:
            self._shed(other.shed)
            super(SheddingAccumulator, self).absorb(tally)
        else:
            self.absorb(tally)

    def _look_for_words(self, by: tuple[str, ...], keys: _Keys) -> None:
        if self.text_rules is not None and len(self.text_columns) < len(by):
            new = filterfalse(self.keys.__contains__, chain.from_iterable(keys))
            self.text_columns |= text_columns_among(new)

    def to_state(self) -> State:
        state: State = {"total": self.freeze().to_state()}
        if self.shed:
            state["ungrouped"] = {"by": list(self.shed), "text": sorted(self.text_columns)}
        return state

    def resume(self, state: State) -> None:
        tally = ConfusionTally.from_state(state["total"])
        self._look_for_words(tally.header.by, [tally.header.groups])
        self.restore(tally)
        if saved := state.get("ungrouped"):
            self.shed, self.text_columns = tuple(saved["by"]), frozenset(saved["text"])


def _without_keys(staged: "StagedSlices", by: tuple[str, ...]) -> "StagedSlices":
    slices = list(map(copy, staged.slices))
    for each in slices:
        each.keys = {}
        if each.scored is not None:
            each.scored = replace(each.scored, groups=None)
    return replace(staged, slices=slices, by=by)


def ungrouped(tally: T) -> T:
    all_as_one = Aligned(tally, None, np.zeros(len(tally.header.groups) or 1, np.int64))
    return tally.merged([all_as_one], replace(tally.header, by=(), groups=()), merge_sketches)


def text_columns_among(keys: Iterable[GroupKey]) -> set[int]:
    """The columns in which some key is a word."""
    parts = (part for key in keys for part in enumerate(key))
    return {at for at, x in parts if isinstance(x, str) and isinstance(parse_label(x), str)}


def are_too_many(keys: _Keys, limits: Limits) -> bool:
    return sum(map(len, keys)) > limits.groups and len(set(chain(*keys))) > limits.groups


def merge_shedding(parts: Sequence[T], limits: Limits) -> T:
    """Without groups, if any part has shed its own or there are too many in all."""
    if any(keys := [part.header.groups for part in parts]) and (
        any(part.rows and not part.header.by for part in parts) or are_too_many(keys, limits)
    ):
        parts = list(map(ungrouped, parts))
    return merge(parts)


def too_many_groups(where: str, limits: Limits) -> str:
    larger = worded("limits=Limits(groups=...)", "--limit groups=N")
    return (
        f"The {where} has more groups than Limits.groups, which is {limits.groups:,}, so it counts "
        f"its rows without them. To keep more, pass {larger}."
    )


def crowded_window(limits: Limits) -> str:
    return f"{too_many_groups('window', limits)} {ID_HINT}"
