"""Labels as a test of the estimate: are as many rows right as their scores led one to expect?"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fourfold.inputs.arrays import Array

# Chances are summed as whole numbers, so that any chunking gives the same sums.
_ONE = 1 << 30
_Z = 2.576
_LEAST_ROWS = 100
_LEAST_GAP = 0.1
"""As a share of the mistakes that are expected. Without it, any large window would fail."""


class Check(NamedTuple):
    rows: int = 0
    right: int = 0
    chances: int = 0
    variance: int = 0

    @classmethod
    def of(cls, is_right: Array, chances: Array) -> Check:
        """Of the rows whose chance is not NaN."""
        is_right, chances = (x[~np.isnan(chances)] for x in (is_right, chances))
        sums = (
            np.rint(x * _ONE).astype(np.int64).sum() for x in (chances, chances * (1 - chances))
        )
        return cls(len(chances), int(is_right.sum()), *map(int, sums))

    def __add__(self, other: Check) -> Check:  # type: ignore[override]
        return Check(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))

    def __sub__(self, other: Check) -> Check:
        return self + Check(*(-each for each in other))

    @property
    def expected(self) -> float:
        """The rows that the estimate takes to be right."""
        return self.chances / _ONE

    @property
    def is_passed(self) -> bool | None:
        """None for too few rows."""
        if self.rows < _LEAST_ROWS:
            return None
        # Where every score is certain, one mistake must not be infinitely many errors.
        noise = _Z * math.sqrt(max(self.variance / _ONE, 1))
        return abs(self.right - self.expected) <= max(
            noise, _LEAST_GAP * (self.rows - self.expected)
        )
