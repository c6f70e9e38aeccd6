"""What count formulas read: sparse confusion tables, and the four counts of each class.

Both may have leading axes, for groups, resampled replicates or thresholds.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fourfold.metrics.classes import Classes
from fourfold.tally.cells import Cells, Ints

Array: TypeAlias = NDArray[Any]


def ratio(top: ArrayLike, bottom: ArrayLike) -> Array:
    """A quotient in float64, which is NaN wherever the divisor is 0."""
    with np.errstate(all="ignore"):
        return np.where(np.equal(bottom, 0), np.nan, np.divide(top, bottom, dtype=np.float64))


def others(values: Array) -> Array:
    """For each entry of the last axis, the sum of the rest."""
    total = values.sum(axis=-1, keepdims=True)
    rest: Array = total - values
    if values.dtype.kind != "f":
        return rest
    # Subtracting an entry that holds most of the total would leave only rounding.
    major = values > 0.75 * total
    return np.where(major, np.where(major, 0, values).sum(axis=-1, keepdims=True), rest)


def cross_difference(a: Array, d: Array, b: Array, c: Array, unit: Array) -> Array:
    """(a*d - b*c) / unit², where whole numbers keep their precision however close the products."""
    ad, bc = (a / unit) * (d / unit), (b / unit) * (c / unit)
    difference: Array = ad - bc
    if a.dtype.kind == "f":
        return difference
    close = (np.abs(difference) < ad / 256) & (ad * unit * unit >= 2.0**53)
    if close.any():
        a, d, b, c = (part[close].astype(object) for part in (a, d, b, c))
        units = np.broadcast_to(unit, close.shape)[close]
        difference[close] = (a * d - b * c).astype(np.float64) / units**2
    return difference


def unit_of(total: Array) -> Array:
    """A power of two near a total. Dividing by it is exact, and keeps products in range."""
    unit: Array = np.ldexp(0.5, np.frexp(np.asarray(total, np.float64))[1])
    return unit


class ClassCounts:
    """One class against the rest, with classes on the last axis. Any number type may be given."""

    def __init__(
        self, tp: Array, fp: Array, fn: Array, tn: Array, averaged: Array | None = None
    ) -> None:
        self.exact = (tp, fp, fn, tn)
        self.tp, self.fp, self.fn, self.tn = (np.asarray(x, np.float64) for x in self.exact)
        self.averaged = averaged
        """False for a class that stays out of averages."""

    @property
    def total(self) -> Array:
        return self.tp + self.fp + self.fn + self.tn

    @cached_property
    def unit(self) -> Array:
        return unit_of(self.total)

    @cached_property
    def determinant(self) -> Array:
        """TP*TN - FP*FN, in units squared."""
        tp, fp, fn, tn = self.exact
        return cross_difference(tp, tn, fp, fn, self.unit)

    def product(self, left: Array, right: Array) -> Array:
        """In units squared."""
        return np.asarray((left / self.unit) * (right / self.unit))

    def counts_of(self, positions: Ints) -> "ClassCounts":
        """The counts of chosen classes. A negative position is a class with no rows."""
        tp, fp, fn, tn = self.exact
        if not tp.shape[-1]:
            return ClassCounts(*np.zeros((4, *tp.shape[:-1], len(positions)), tp.dtype))
        known = positions >= 0
        total = tp[..., :1] + fp[..., :1] + fn[..., :1] + tn[..., :1]
        tp, fp, fn = (np.where(known, part[..., positions], 0) for part in (tp, fp, fn))
        averaged = None if self.averaged is None else self.averaged[positions] & known
        return ClassCounts(tp, fp, fn, np.where(known, tn[..., positions], total), averaged)


class Bins:
    """Adds up the last axis by code: exactly for whole numbers, and pairwise for floats."""

    def __init__(self, codes: Ints, size: int) -> None:
        self._codes, self._size = codes, size

    @cached_property
    def _runs(self) -> tuple[Ints | None, Ints, Ints]:
        """The order that sorts the codes, where each code's run then starts, and that code."""
        codes = self._codes
        order = None if (codes[1:] >= codes[:-1]).all() else np.argsort(codes, kind="stable")
        codes = codes if order is None else codes[order]
        is_first = np.ones(len(codes), bool)
        is_first[1:] = codes[1:] != codes[:-1]
        starts = is_first.nonzero()[0]
        return order, starts, codes[starts]

    def sum(self, values: Array) -> Array:
        sums = np.zeros((*values.shape[:-1], self._size), values.dtype)
        if values.ndim == 1 and values.dtype.kind == "i":
            np.add.at(sums, self._codes, values)
        elif len(self._codes):
            order, starts, codes = self._runs
            values = values if order is None else values.take(order, axis=-1)
            sums[..., codes] = np.add.reduceat(values, starts, axis=-1)
        return sums


@dataclass(frozen=True, eq=False)
class ConfusionTable:
    """Distinct cells, as positions among the labels, with `amounts` of shape (..., cells).

    With `group`, results gain one more leading axis, of length `groups`. Per-class arrays cover
    only the classes in `occurring`, so their size does not depend on how many are declared.
    """

    classes: Classes
    truth: Ints
    pred: Ints
    amounts: Array
    group: Ints | None = None
    groups: int = 1
    rows: Ints | None = None
    """The rows of each cell, where `amounts` are weights."""
    squares: Array | None = None
    """And the sum of the squares of those rows' weights."""

    @classmethod
    def from_cells(cls, cells: Cells, classes: Classes) -> "ConfusionTable":
        rows = None if cells.weights is None else cells.rows
        return cls(
            classes, cells.truth, cells.pred, cells.amounts, rows=rows, squares=cells.squares
        )

    @classmethod
    def from_binary(
        cls, tp: ArrayLike, fp: ArrayLike, fn: ArrayLike, tn: ArrayLike, classes: Classes
    ) -> "ConfusionTable":
        """Two-class tables of any shape. The negative class is the first other label."""
        yes = classes.position(classes.positive)
        no = int(yes == 0)
        amounts = np.stack(np.broadcast_arrays(tp, fp, fn, tn), axis=-1)
        return cls(classes, np.array([yes, no, yes, no]), np.array([yes, yes, no, no]), amounts)

    @cached_property
    def occurring(self) -> Ints:
        """The positions of the classes that have a cell."""
        seen = np.zeros(len(self.classes.labels), bool)
        seen[self.truth] = seen[self.pred] = True
        return np.flatnonzero(seen)

    def _places(self, positions: Ints) -> Ints:
        """Each cell's place on the flattened axes of groups and occurring classes."""
        width = len(self.occurring)
        if width < len(self.classes.labels):
            positions = np.searchsorted(self.occurring, positions)
        return positions if self.group is None else self.group * width + positions

    @cached_property
    def _outcome_bins(self) -> tuple[Array, Bins, Bins, Bins]:
        """Which cells are hits, and the bins that give TP, FN and FP."""
        hit, size = self.truth == self.pred, self.groups * len(self.occurring)
        truth, pred = self._places(self.truth), self._places(self.pred)
        return hit, Bins(truth[hit], size), Bins(truth[~hit], size), Bins(pred[~hit], size)

    def with_amounts(self, amounts: Array) -> "ConfusionTable":
        """The same cells with other amounts, without sorting them again."""
        table = replace(self, amounts=amounts, rows=None, squares=None)
        vars(table).update(occurring=self.occurring, _outcome_bins=self._outcome_bins)
        return table

    def _by_class(self, bins: Bins, values: Array) -> Array:
        sums, width = bins.sum(values), len(self.occurring)
        return sums if self.group is None else sums.reshape(*sums.shape[:-1], self.groups, width)

    def by_truth(self, per_cell: Array) -> Array:
        bins = Bins(self._places(self.truth), self.groups * len(self.occurring))
        return self._by_class(bins, per_cell)

    def sum(self, per_cell: Array) -> Array:
        if self.group is None:
            return np.asarray(per_cell.sum(axis=-1))
        return Bins(self.group, self.groups).sum(per_cell)

    def at(self, positions: Ints, per_class: Array) -> Array:
        """For each cell, the value of a class: `positions` is `truth` or `pred`."""
        if self.group is not None:
            per_class = per_class.reshape(*per_class.shape[:-2], self.groups * len(self.occurring))
        return per_class[..., self._places(positions)]

    @cached_property
    def total(self) -> Array:
        return self.sum(self.amounts)

    @cached_property
    def counts(self) -> ClassCounts:
        """The counts of the occurring classes."""
        hit, found, missed, mistaken = self._outcome_bins
        misses = self.amounts.compress(~hit, axis=-1)
        tp = self._by_class(found, self.amounts.compress(hit, axis=-1))
        fn, fp = self._by_class(missed, misses), self._by_class(mistaken, misses)
        negatives = others(tp + fn)
        tn = negatives - fp
        if tn.dtype.kind == "f":
            # Of the two ways to get TN, the one with the smaller terms loses less to rounding.
            rejected = others(tp + fp)
            tn = np.maximum(np.where(rejected < negatives, rejected - fn, tn), others(tp))
        covered = self.classes.averaged
        return ClassCounts(tp, fp, fn, tn, None if covered is None else covered[self.occurring])

    def counts_of(self, positions: Ints) -> ClassCounts:
        """The counts of the classes at these positions among the labels."""
        places = np.searchsorted(self.occurring, positions)
        found = np.append(self.occurring, -2)[places] == positions
        return self.counts.counts_of(np.where(found, places, -1))
