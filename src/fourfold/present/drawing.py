"""Charts on matplotlib axes."""

import math
from typing import TYPE_CHECKING

import numpy as np

from fourfold.errors import require
from fourfold.present.blocks import amount, percent
from fourfold.present.charts import COLOURS, HIT, MISS, PARTIAL, LineChart, MatrixChart, RangeChart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SOFT, _RULE, _INK, _EMPTY = "#5b6678", "#e3e7ee", "#19212e", "#f4f6fa"
# A label such as $x$ is text, and not a formula.
_PLAIN = {"parse_math": False, "usetex": False}
_DATA, _GUIDE, _HOLLOW = "fourfold-line", "fourfold-guide", "fourfold-partial"


def _axes(
    ax: "Axes | None", size: tuple[float, float], title: str, x_title: str, y_title: str
) -> "Axes":
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot", "Plotting")
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.set_title(title, loc="left", fontweight="bold", fontsize="medium", **_PLAIN)
    ax.set_xlabel(x_title, **_PLAIN)
    ax.set_ylabel(y_title, **_PLAIN)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, pad=5, labelsize="small")
    ax.set_axisbelow(True)
    return ax


def draw_lines(chart: LineChart, ax: "Axes | None" = None) -> "Axes":
    """Lines that an earlier call left on the axes keep their colours and their legend."""
    ax = _axes(ax, (5.6, 4.6), chart.title, chart.x_title, chart.y_title)
    earlier = [line.get_gid() for line in ax.lines]
    for place, line in enumerate(chart.side_by_side(), earlier.count(_DATA)):
        style = {"color": COLOURS[place % len(COLOURS)], "marker": "o" if line.dots else ""}
        ax.plot(line.x, line.y, label=line.name, gid=_DATA, linewidth=1.8, markersize=4, **style)
        if line.ends is not None:
            ax.vlines(line.x, *line.ends, colors=style["color"], linewidth=3, alpha=0.35)
        if chart.has_partial:
            hollow = {"markerfacecolor": "white", "markeredgewidth": 1.5, "gid": _HOLLOW}
            ax.plot(*line.partial_points(), "o", color=style["color"], label=PARTIAL, **hollow)
    if chart.guide and _GUIDE not in earlier:
        style = {"color": _SOFT, "linestyle": "--", "gid": _GUIDE}
        ax.plot(chart.guide.x, chart.guide.y, label=chart.guide.name, linewidth=0.8, **style)
    for ends, set_limits in ((chart.x_range, ax.set_xlim), (chart.y_range, ax.set_ylim)):
        if ends is not None:
            margin = (ends[1] - ends[0]) / 100
            set_limits(ends[0] - margin, ends[1] + margin)
    if chart.x_ticks:
        ax.set_xticks(*zip(*chart.x_ticks, strict=True))
    ax.grid(color=_RULE)
    named = [line for line in ax.lines if line.get_gid() in (_DATA, _GUIDE)]
    named.sort(key=lambda line: line.get_gid() == _GUIDE)
    named += [line for line in ax.lines if line.get_gid() == _HOLLOW][:1]
    if named:
        # The texts go in afterwards, since a legend drops those that begin with an underscore.
        legend = ax.legend(named, ["?"] * len(named), fontsize="small", edgecolor=_RULE, loc="best")
        for text, line in zip(legend.get_texts(), named, strict=True):
            text.update({"text": line.get_label(), **_PLAIN})
    return ax


def draw_ranges(chart: RangeChart, ax: "Axes | None" = None) -> "Axes":
    count = len(chart.ranges)
    ax = _axes(ax, (6.8, 1.3 + 0.32 * count), chart.title, chart.x_title, "")
    for place, each in enumerate(chart.ranges):
        colour = MISS if chart.are_worse[place] else HIT
        bar = {"linewidth": 4, "alpha": 0.4, "solid_capstyle": "round"}
        ax.plot([each.low, each.high], [place, place], color=colour, **bar)
        ax.plot([each.value], [place], "o", color=colour)
    if math.isfinite(chart.reference):
        ax.axvline(chart.reference, color=_SOFT, linewidth=0.8, linestyle="--")
    ax.set_yticks(range(count), [each.name for each in chart.ranges], **_PLAIN)
    ax.set_ylim(max(count, 1) - 0.4, -0.6)
    ax.grid(axis="x", color=_RULE)
    return ax


def draw_matrix(chart: MatrixChart, ax: "Axes | None" = None) -> "Axes":
    size = len(chart.labels)
    inches = min(4.2 + 0.24 * size, 11) if chart.is_named else 6.5
    ax = _axes(ax, (inches, inches * 0.92), chart.title, "Predicted", "Truth")
    to_rgb = require("matplotlib.colors", "plot", "Plotting").to_rgb
    shades = chart.shades()
    tones = np.where(np.eye(len(shades))[..., None], to_rgb(HIT), to_rgb(MISS))
    picture = to_rgb(_EMPTY) + (tones - to_rgb(_EMPTY)) * shades[..., None]
    ax.imshow(picture, extent=(-0.5, size - 0.5, size - 0.5, -0.5), interpolation="nearest")
    ax.grid(False)
    places = np.linspace(0, size - 1, size if chart.is_named else 11).round().astype(int)
    names = [chart.labels[place] for place in places]
    turned = max(map(len, names)) * len(names) > 9 * inches
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if turned else {}
    ax.set_xticks(places, names, **slant, **_PLAIN)
    ax.set_yticks(places, names, **_PLAIN)
    if not chart.is_named:
        return ax
    for draw in (ax.hlines, ax.vlines):
        draw(np.arange(size - 1) + 0.5, -0.5, size - 0.5, color="white", linewidth=1.5)
    matrix = chart.dense()
    # The largest type in which the longest number fits its cell.
    cell_points = min(ax.bbox.size) * 72 / ax.figure.dpi / size
    points = min(11, 1.35 * cell_points / max(len(amount(matrix.max().item())), 3))
    for (truth, pred), count in np.ndenumerate(matrix):
        lines = [amount(count.item())]
        if size <= 4 and chart.totals[truth]:
            lines += [percent(float(count / chart.totals[truth]))]
        if name := chart.cell_name(truth, pred):
            lines += [f"{name}s"]
        if count or size <= 4:
            colour = "white" if truth == pred and shades[truth, pred] > 0.7 else _INK
            ax.text(pred, truth, "\n".join(lines), ha="center", va="center", c=colour, size=points)
    return ax
