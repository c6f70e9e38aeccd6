"""What a kind says in order to be counted on a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from fourfold.counting.accumulator import Accumulator
from fourfold.counting.scoring import Summariser
from fourfold.counting.sketching import SketchShape
from fourfold.counting.validator import LabelValidator
from fourfold.device import portable
from fourfold.device.batch import DeviceBatch, uploaded, widest_float
from fourfold.device.blocks import RowBlock, cut
from fourfold.device.rules import (
    ARGUMENTS,
    SKIP_REASONS,
    Destination,
    read_fault,
    value_of,
    widened_dtype,
)
from fourfold.device.sketch import DeviceSketch
from fourfold.errors import RowError
from fourfold.inputs.arrays import Array
from fourfold.inputs.columns import Column, GivenColumns, Shape
from fourfold.inputs.labels import GroupKey
from fourfold.inputs.row_rules import narrowed_cutoffs
from fourfold.limits import Limits
from fourfold.tally.header import total_skipped
from fourfold.tally.scores import whole_budget
from fourfold.tally.settings import Settings

Parcel: TypeAlias = dict[str, Tensor]
Landed: TypeAlias = dict[str, Array]
Doubt: TypeAlias = tuple[str, Callable[[DeviceBatch], Tensor]]
"""A message, and a test that gives a flag on the device."""

_SHARED_BYTES, _SHARED_ENTRIES = 1 << 24, 1 << 18
_PAGE_BYTES, _PAGE_ENTRIES = 1 << 25, 1 << 21
_SLOTS, _TOTALS = 1024, 1 << 20


class Form(ABC):
    """What pages hold. Each has "cells", and "weights", "scores" and "by" columns if they came."""

    outline: Hashable
    """What must stay the same from batch to batch, for `admit` to have nothing new to say."""
    variant: Hashable
    """What decides which of a kernel's branches run."""
    summariser: Summariser | None = None
    tables = False
    """Whether an entry is a table of many rows' cells."""
    totals: Shape = ()
    """If a page has "totals", the shape of each batch's counts there."""
    is_large = False
    """Whether it is meant for large batches, so that a trial must ask for it."""

    def __init__(self, accumulator: Accumulator[Any, Any], batch: DeviceBatch) -> None:
        self.accumulator, self.device = accumulator, batch.device
        self.settings, self.limits = accumulator.settings, accumulator.limits
        self.validator = LabelValidator(self.settings, self.limits, None)
        self.by, real, usual = tuple(batch.by), widest_float(batch.device), Limits()
        is_tight = self.limits.cells < usual.cells or self.limits.labels < usual.labels
        self.may_pass_a_limit = bool(self.by) or is_tight
        self.reduces = real == torch.float64 and not self.may_pass_a_limit
        """Otherwise entries land as they are, so that the host can tell their batches apart."""
        self.columns: dict[str, tuple[Shape, torch.dtype]] = {"cells": ((), torch.int64)}
        self.columns |= {f"by {name}": ((), torch.int64) for name in self.by}
        if batch.weights is not None:
            self.columns["weights"] = ((), real)

    @cached_property
    def shared_capacity(self) -> int:
        """The entries of a page that batches share. Tables need zeroing, so theirs is small."""
        most = _SHARED_BYTES // (16 if self.tables else 1)
        return min(most // self._entry_bytes(), _SHARED_ENTRIES)

    @cached_property
    def slots(self) -> int:
        """The batches that may share a page."""
        return max(min(_TOTALS // prod(self.totals), _SLOTS), 1)

    def capacity(self, kernels: ModuleType) -> int:
        """The entries of each page of a batch that is too large to share one."""
        return max(min(_PAGE_BYTES // self._entry_bytes(), _PAGE_ENTRIES), 1)

    def _entry_bytes(self) -> int:
        return sum(prod(shape) * dtype.itemsize for shape, dtype in self.columns.values())

    @abstractmethod
    def admit(self) -> None:
        """Raise unless such rows can join those that the accumulator has."""

    @abstractmethod
    def read(
        self, kernels: ModuleType, batch: DeviceBatch, block: RowBlock, to: Destination
    ) -> None:
        """The batch's truth and pred are flat."""

    @abstractmethod
    def reduced(
        self, kernels: ModuleType, page: Parcel, sketch: DeviceSketch | None
    ) -> tuple[Parcel, DeviceSketch | None]:
        """What is to cross of a page's entries, and the sketch with their scores."""

    @abstractmethod
    def commit(self, parcels: Sequence[Landed]) -> None:
        """All or none of them."""

    @abstractmethod
    def sample(
        self, like: DeviceBatch, random: np.random.Generator
    ) -> tuple[Settings, GivenColumns]:
        """A small sound batch of the same sort, as NumPy arrays, and settings to count it with."""

    @abstractmethod
    def problem(self, argument: str, place: int, value: Array, shape: Shape) -> RowError:
        """What the host says of that value there."""

    def cutoffs(self, thresholds: Array, scores: Tensor) -> Tensor:
        kind = np.float64 if widened_dtype(scores.dtype) == torch.float64 else np.float32
        return uploaded(narrowed_cutoffs(thresholds, np.dtype(kind)), self.device)

    def sketch_or_new(self, sketch: DeviceSketch | None) -> DeviceSketch:
        summariser = self.summariser
        assert summariser is not None
        budget = whole_budget(self.limits, summariser.columns)
        shape = SketchShape(summariser.sides, summariser.folded, budget)
        return sketch or DeviceSketch.empty(summariser.columns, shape, self.device)

    def groups_of(
        self, parcel: Landed, entries: Array
    ) -> tuple[Array | None, tuple[GroupKey, ...]]:
        columns = [Column(parcel[f"by {name}"][entries], "by") for name in self.by]
        if not len(entries):
            return None, ()
        return self.validator.groups(columns, 0, len(entries), None)

    def refusal_of(self, row: GivenColumns) -> RowError:
        settings = replace(self.settings, class_axis=-1)
        try:
            type(self.accumulator)(settings, self.limits).update(row)
        except RowError as error:
            return error
        raise RuntimeError(f"The device refused a row that the host takes: {row}")


def runs_of(cells: Array) -> tuple[Array, Array]:
    """Each run of equal cells, and its rows. A device sorts far more quickly than the host."""
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
    return cells[starts], np.diff(starts, append=len(cells))


def skipped_in(cells: Array, rows: Array) -> dict[str, int]:
    return total_skipped({why: int(rows[cells == x].sum()) for x, why in SKIP_REASONS.items()})


@dataclass
class BatchPlan:
    """How batches of one shape are read."""

    form: Form
    block: RowBlock
    shape: Shape
    """Of the rows."""
    dtypes: dict[str, torch.dtype]
    item_rows: int = 0
    """The rows of each table, if the form has tables."""
    waits: bool = False
    """Whether a fault may only mean that the labels are not as was assumed."""
    lasts: bool = True
    """Whether it holds for every batch of its shape."""
    doubts: list[Doubt] = field(default_factory=list)
    """Warnings, to be tested on its first batch."""
    refusal: Doubt | None = None
    """An error, to be tested on each."""
    kernels: ModuleType = portable
    is_a_trial: bool = False

    @cached_property
    def blocks(self) -> list[RowBlock]:
        return list(cut(self.block, self.block.rows))

    @cached_property
    def entries(self) -> int:
        return self.block.rows // (self.item_rows or 1)

    def problem(self, fault: Array) -> str:
        argument, place, bits = read_fault(fault)
        if self.refusal and argument not in ARGUMENTS:
            return self.refusal[0]
        name = ARGUMENTS[argument]
        return str(self.form.problem(name, place, value_of(bits, self.dtypes[name]), self.shape))


def dtypes_of(batch: DeviceBatch) -> dict[str, torch.dtype]:
    given = {name: getattr(batch, name) for name in ("truth", "pred", "scores")}
    dtypes = {name: tensor.dtype for name, tensor in given.items() if tensor is not None}
    return dtypes | {"weights": widest_float(batch.device)}


class Planner(ABC):
    """A kind's `on_device.py` has one, as `PLANNER`."""

    def __init__(self, accumulator: Accumulator[Any, Any]) -> None:
        self.accumulator = accumulator
        self._forms: dict[Hashable, Form] = {}

    @staticmethod
    def receiver(accumulator: Accumulator[Any, Any]) -> Accumulator[Any, Any]:
        """What a counter's pages are committed to."""
        return accumulator

    def prepared(self, given: GivenColumns) -> GivenColumns:
        """With numbers for whatever the host must turn into them."""
        return given

    @abstractmethod
    def plan(self, batch: DeviceBatch, large: bool | None = None) -> BatchPlan:
        """It raises ForTheHost, or what the host would of the shapes. `large` is for a trial."""

    def form(self, batch: DeviceBatch, key: Hashable, make: Callable[[], Form]) -> Form:
        """Batches of any size share a page, if all else is the same.

        A form's own tensors are uploaded on one stream, so another could read them too early.
        """
        key = (key, batch.lane, tuple(batch.by), batch.weights is None, *dtypes_of(batch).items())
        if key not in self._forms:
            self._forms[key] = make()
        return self._forms[key]
