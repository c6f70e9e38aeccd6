"""What a chart shows, as plain data. The page and matplotlib each draw it their own way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Values: TypeAlias = NDArray[np.integer | np.floating]

# They stay apart for readers who confuse red and green, on a light or a dark ground.
COLOURS = ("#2f6fde", "#e8710a", "#11a07a", "#b659c8", "#c7a008", "#2aa9d2")
HIT, MISS = COLOURS[:2]
MOST_NAMED = 30
"""The most labels of a matrix whose cells show their numbers."""
PARTIAL = "partial period"
_MOST_BLOCKS = 125
_COLUMNS = 400


@dataclass(frozen=True)
class Line:
    name: str
    x: Values
    y: Values
    """NaN leaves a gap."""
    dots: bool = False
    ends: tuple[Values, Values] | None = None
    """Of each point's interval."""
    is_partial: NDArray[np.bool_] | None = None
    """Which points are drawn hollow."""

    def partial_points(self) -> tuple[Values, Values]:
        chosen = np.isfinite(self.y) & (False if self.is_partial is None else self.is_partial)
        return self.x[chosen], self.y[chosen]


@dataclass(frozen=True)
class LineChart:
    title: str
    x_title: str
    y_title: str
    lines: Sequence[Line]
    caption: str = ""
    guide: Line | None = None
    """A dashed line to compare with."""
    x_range: tuple[float, float] | None = (0.0, 1.0)
    y_range: tuple[float, float] | None = (0.0, 1.0)
    """None fits the lines."""
    x_ticks: Sequence[tuple[float, str]] = ()
    """Places and their text, for an axis that is not one of plain numbers."""
    wide: bool = False

    def side_by_side(self) -> list[Line]:
        """Lines with intervals are moved a little apart, so that their bars do not coincide."""
        middle = (len(self.lines) - 1) / 2
        return [
            line if line.ends is None else replace(line, x=line.x + (at - middle) * 0.09)
            for at, line in enumerate(self.lines)
        ]

    @property
    def has_partial(self) -> bool:
        return any(len(line.partial_points()[0]) for line in self.lines)


class Range(NamedTuple):
    name: str
    value: float
    low: float
    high: float
    text: str
    """The value in words, printed beside it."""


@dataclass(frozen=True)
class RangeChart:
    """A dot for each value and a bar for its interval, beside a line to compare with."""

    title: str
    x_title: str
    ranges: Sequence[Range]
    reference: float
    are_worse: Sequence[bool]
    """For each range, whether it stands out."""
    caption: str = ""

    def extent(self) -> tuple[float, float]:
        return extent([self.reference, *(end for each in self.ranges for end in each[1:4])])


@dataclass(frozen=True)
class MatrixChart:
    """Non-zero cells, as places among the labels."""

    title: str
    labels: Sequence[str]
    truth: NDArray[np.integer]
    pred: NDArray[np.integer]
    amounts: Values
    totals: Values
    """Of each true label, including any cells that are not shown."""
    caption: str = ""
    positive: int | None = None
    """With two labels, the place of the positive one."""

    @property
    def is_named(self) -> bool:
        return len(self.labels) <= MOST_NAMED

    def dense(self) -> Values:
        matrix = np.zeros((len(self.labels),) * 2, self.amounts.dtype)
        matrix[self.truth, self.pred] = self.amounts
        return matrix

    def cell_name(self, truth: int, pred: int) -> str:
        if self.positive is None:
            return ""
        return f"{str(truth == pred).lower()} {'positive' if pred == self.positive else 'negative'}"

    def shades(self) -> Values:
        """From 0 to 1 for each cell or, of very many labels, for each block of neighbours."""
        size = len(self.labels)
        step = -(-size // _MOST_BLOCKS)
        side = -(-size // step)
        places = self.truth // step * side + self.pred // step
        blocks = np.bincount(places, self.amounts, side * side).reshape(side, side)
        totals = np.bincount(np.arange(size) // step, self.totals, side)[:, None]
        shares = blocks / np.where(totals > 0, totals, 1)
        mistakes = shares * (1 - np.eye(side))
        if not self.is_named and mistakes.any():
            mistakes = mistakes / mistakes.max()
        # The root lets a rare mistake show.
        shades: Values = np.where(np.eye(side), shares, mistakes ** (0.5 if self.is_named else 0.8))
        return shades


def extent(values: ArrayLike) -> tuple[float, float]:
    """The least and the greatest finite value, held apart."""
    values = np.asarray(values, np.float64)
    values = values[np.abs(values) < 1e300]
    if not len(values):
        return 0.0, 1.0
    low, high = float(values.min()), float(values.max())
    if high - low > max(1e-9 * abs(high), 1e-300):
        return low, high
    margin = max(abs(high) / 20, 0.05)
    return low - margin, high + margin


def ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Three to six round numbers in a range."""
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * size for size in (1, 2, 2.5, 5, 10) if (high - low) / (power * size) < 5.01)
    first, last = math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6)
    return [(step * at, f"{step * at:,.10g}") for at in range(first, last + 1)]


def stepped(x: Values, y: Values) -> tuple[Values, Values]:
    """The corners of a staircase in which each y holds from the x before it up to its own."""
    return np.repeat(x, 2)[:-1], np.repeat(y, 2)[1:]


def thinned(line: Line, low: float, high: float) -> tuple[Values, Values]:
    """The points that show: in each narrow column the first, last, lowest and highest."""
    x, y = np.asarray(line.x, np.float64), np.asarray(line.y, np.float64)
    if len(x) <= 4 * _COLUMNS:
        return x, y
    columns = np.where(np.isnan(y), -1, np.floor((x - low) / (high - low) * _COLUMNS))
    changes = np.diff(columns, prepend=-2) != 0
    starts = np.flatnonzero(changes)
    ends = np.append(starts[1:], len(x)) - 1
    by_height = np.lexsort((y, np.cumsum(changes)))
    kept = np.unique(np.concatenate([starts, ends, by_height[starts], by_height[ends]]))
    return x[kept], y[kept]
