"""Where a chart's marks go on the page, in percent of its frame, so that it fits any width."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from fourfold.present.charts import Line, LineChart, MatrixChart, extent, thinned, ticks

_SHADES = 12


class Scale(NamedTuple):
    low: float
    high: float
    given_ticks: Sequence[tuple[float, str]] = ()

    def at(self, value: float) -> float:
        return round(min(max(100 * ((value - self.low) / (self.high - self.low)), 0), 100), 2)

    def ticks(self) -> list[tuple[float, str]]:
        marks = self.given_ticks or ticks(self.low, self.high)
        return [(self.at(value), text) for value, text in marks]


def padded(low: float, high: float) -> Scale:
    margin = (high - low) / 25
    return Scale(low - margin, high + margin)


def scales(chart: LineChart) -> tuple[Scale, Scale]:
    lines = [*chart.lines, *filter(None, [chart.guide])]
    xs, ys = (np.concatenate([[], *(getattr(line, axis) for line in lines)]) for axis in "xy")
    ys = np.concatenate([ys, *(end for line in lines for end in line.ends or ())])
    x = Scale(*(chart.x_range or extent(xs)), chart.x_ticks)
    return x, Scale(*chart.y_range) if chart.y_range else padded(*extent(ys))


def path(line: Line, x: Scale, y: Scale, dots: bool = False) -> str:
    """Each unbroken run of the line, or each of its dots, measured from the top left corner."""
    points = np.column_stack(thinned(line, x.low, x.high)).tolist()
    runs = (run for gap, run in groupby(points, lambda at: any(map(math.isnan, at))) if not gap)
    texts = ((f"{x.at(across):g},{round(100 - y.at(up), 2):g}" for across, up in r) for r in runs)
    # The closing h0 makes a dot of a run that has only one point.
    return "".join(f"M{('h0M' if dots else ' ').join(run)}h0" for run in texts)


def bars(line: Line, x: Scale, y: Scale) -> str:
    """Each point's interval."""
    points = zip(line.x, *line.ends, strict=True) if line.ends else ()
    return "".join(
        f"M{x.at(across):g},{round(100 - y.at(low), 2):g}V{round(100 - y.at(high), 2):g}"
        for across, low, high in points
        if not math.isnan(low + high)
    )


def hollow_dots(line: Line, x: Scale, y: Scale) -> str:
    return path(Line("", *line.partial_points()), x, y, dots=True)


def matrix_overview(chart: MatrixChart) -> tuple[int, list[tuple[str, float, str]]]:
    """The side of a large matrix's picture, and a (kind, opacity, path) for each shade in it."""
    levels = np.ceil(chart.shades() * _SHADES).astype(int)
    squares: dict[tuple[bool, int], list[str]] = {}
    for row, column in np.argwhere(levels).tolist():
        key = (row == column, int(levels[row, column]))
        squares.setdefault(key, []).append(f"M{column},{row}h1v1h-1z")
    return len(levels), [
        ("hit" if hit else "miss", round(level / _SHADES, 2), "".join(parts))
        for (hit, level), parts in sorted(squares.items())
    ]
