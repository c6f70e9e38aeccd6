"""What kernels are told, and the words in which they answer."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fourfold.inputs.arrays import Array

NOWHERE, IGNORED, MISSING, WEIGHTLESS, COUNTED = range(5)
"""A row's cell is one of these, or else COUNTED plus what was counted of it."""
SKIP_REASONS = {IGNORED: "ignored", MISSING: "missing", WEIGHTLESS: "zero_weight"}

WHOLE_BATCH, WEIGHTS, TRUTH, PRED, SCORES = range(5)
"""What is at fault, in the order in which the host would find it."""
ARGUMENTS = {WEIGHTS: "weights", TRUTH: "truth", PRED: "pred", SCORES: "scores"}

CLEAR = 2**63 - 1
FAULT_PARTS, PART_BITS, PLACE_BITS = 4, 16, 42
"""A fault word comes in parts. Each holds the argument, the place, and 16 bits of the value. So an
atomic minimum of each part finds the same, first, fault, and the value needs no second look."""


@dataclass(frozen=True, eq=False)
class RowRule:
    """What every kind's kernel is told."""

    columns: int
    """The scores of a row, or its labels where it may have several."""
    score_type: str | None
    skips_missing: bool
    cutoffs: Tensor | None
    """In the type to which scores are widened."""
    launches: dict[Any, Any] = field(default_factory=dict, init=False)
    """What Triton has built for it, by block."""


@dataclass(frozen=True, eq=False)
class LabelRule(RowRule):
    """For one label a row. Its cell is COUNTED + truth * side + pred."""

    low: int
    span: int
    """The labels lie from `low` to below `low + span`."""
    codes: Tensor | None
    """For each of those its code, or -1. None where that is its distance from `low`."""
    side: int
    """The last code is for predictions: of the ignored label or, with `misses`, invalid ones."""
    ignore: int | None
    misses: bool

    @property
    def cells(self) -> int:
        return COUNTED + self.side**2


class Destination(NamedTuple):
    """Where the answers for one block go."""

    columns: dict[str, Tensor]
    faults: Tensor
    slot: int
    at: int
    """The entry of the block's first row or, for tables, of the batch's first."""
    item_rows: int
    """The rows of each table. 0 where each row has an entry."""


def widened_dtype(dtype: torch.dtype) -> torch.dtype:
    """The type in which floats are compared."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def read_fault(words: Array) -> tuple[int, int, Array]:
    """The argument, the place and the bits of the value."""
    argument, place = divmod(int(words[0]) >> PART_BITS, 1 << PLACE_BITS)
    return argument, place, words.astype("<u2").view("<i8")


def value_of(bits: Array, dtype: torch.dtype) -> Array:
    """An array of the one value at fault."""
    if not dtype.is_floating_point:
        return bits != 0 if dtype == torch.bool else bits
    return bits.view("<f8") if dtype == torch.float64 else bits.astype(np.int32).view(np.float32)
