"""A comparison's charts, and its plots on matplotlib axes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fourfold.core.group_views import is_ordered, require_groups_to_plot
from fourfold.core.snapshot import TrendPlots, reader_of
from fourfold.core.wording import group_name, interval_note
from fourfold.kinds.paired.reader import Difference, PairedReader
from fourfold.metrics.names import MetricName, Name, Names, parse_name
from fourfold.present.blocks import signed
from fourfold.present.charts import Range, RangeChart
from fourfold.present.drawing import draw_ranges
from fourfold.tally.settings import whole_number
from fourfold.uncertainty.intervals import optional_level


class PairedPlots(TrendPlots[PairedReader]):
    """Each method draws on `ax`, or on a new figure, and returns the axes."""

    def __call__(self, *, ax: Any = None) -> Any:
        """The differences in the usual metrics."""
        return self.differences(ax=ax)

    def differences(
        self, metrics: Names = None, *, level: float | None = 0.95, ax: Any = None
    ) -> Any:
        """B minus A in each metric, with its interval."""
        reader = reader_of(self._snapshot)
        names = reader.metrics_named(metrics) or reader.defaults("headline")
        return draw_ranges(difference_chart(reader, names, optional_level(level)), ax)

    def slices(
        self,
        metric: Name = "accuracy",
        *,
        top: int = 20,
        level: float | None = 0.95,
        ax: Any = None,
    ) -> Any:
        """B minus A in the groups where B loses most rows for their size."""
        reader = reader_of(self._snapshot)
        require_groups_to_plot(reader)
        top, level = whole_number("top", top, least=1), optional_level(level)
        return draw_ranges(group_difference_chart(reader, parse_name(metric), top, level), ax)


def difference_chart(
    reader: PairedReader, names: Sequence[MetricName], level: float | None
) -> RangeChart:
    found = reader.differences(names, level)
    return _chart("B minus A", [(str(name), name, each) for name, each in found.items()], level)


def group_difference_chart(
    reader: PairedReader, name: MetricName, top: int, level: float | None
) -> RangeChart:
    keys, codes = reader.header.groups, reader.ranked_groups()[:top]
    codes = sorted(codes) if is_ordered(reader) else codes
    rows = [
        (group_name(keys[code]), name, reader.group(code).differences([name], level)[name])
        for code in codes
    ]
    some = f": {len(codes):,} of {len(keys):,}" if len(codes) < len(keys) else ""
    chart = _chart(f"Difference in {name} by group{some}", rows, level)
    # The worst of many groups would look worse by chance.
    strict = level and 1 - (1 - level) / len(keys)
    are_worse = [
        seems and _is_worse(name, reader.group(code).differences([name], strict)[name])
        for code, seems in zip(codes, chart.are_worse, strict=True)
    ]
    return replace(chart, are_worse=are_worse)


def _is_worse(name: MetricName, difference: Difference) -> bool:
    if name.metric.better == "higher":
        return difference.high < 0
    return name.metric.better == "lower" and difference.low > 0


def _chart(
    title: str, rows: list[tuple[str, MetricName, Difference]], level: float | None
) -> RangeChart:
    axis = f"B minus A{interval_note(level)}"
    caption = f"{axis}."
    if level:
        caption += " A bar across the dashed line shows no winner. Orange is clearly worse in B."
    ranges = [Range(text, x.value, x.low, x.high, signed(x.value, 3)) for text, _, x in rows]
    are_worse = [_is_worse(name, difference) for _, name, difference in rows]
    return RangeChart(title, axis, ranges, 0.0, are_worse, caption)
