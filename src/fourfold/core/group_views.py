"""Any kind's groups as tables and charts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fourfold.core import slices
from fourfold.core.reader import AnyReader
from fourfold.core.review import views
from fourfold.core.wording import group_name, interval_note, interval_title, marked
from fourfold.errors import FourfoldError, option
from fourfold.inputs.labels import GroupKey, KeyPart
from fourfold.metrics.names import MetricName
from fourfold.present.blocks import TextTable, amount, counted, key_text, label_text, number, span
from fourfold.present.charts import Range, RangeChart
from fourfold.tally.vocabulary import has_own_order

_GAP_ROWS = 30


def rates(names: Sequence[MetricName]) -> list[MetricName]:
    """Those by which one group can be worse than another."""
    return [name for name in names if name.metric.better and not name.metric.is_count]


class GroupListing(NamedTuple):
    """The groups that a table has, in its order."""

    title: str
    codes: list[int]
    keys: list[list[str]]
    """For each, the cells of its key."""


def is_ordered(reader: AnyReader) -> bool:
    """Whether a group column holds periods or bands, which are listed in their own order."""
    header = reader.header
    columns = range(len(header.by))
    return bool(views.periods_of(header)) or any(has_own_order(header.groups, x) for x in columns)


def group_listing(reader: AnyReader, weakest: Sequence[int], top: int, title: str) -> GroupListing:
    """The `weakest` groups under that title, unless they have an order of their own."""
    groups, codes, timeline = reader.header.groups, list(weakest), views.timeline(reader)
    if timeline:
        codes = list(range(len(groups)))[-top:]
        title = "Metrics by period" + " and group" * (len(reader.header.by) > 1)
        title += f": the last {top:,} of {len(groups):,}" * (len(groups) > top)
    elif is_ordered(reader):
        codes.sort()
        title = "Groups" + f": the weakest {top:,} of {len(groups):,}" * (len(groups) > top)
    keys = [list(map(label_text, groups[code])) for code in codes]
    for code, cells in zip(codes, keys, strict=True):
        if (period := timeline.get(groups[code][0])) and period.is_partial:
            cells[0] += " (partial)"
    return GroupListing(title, codes, keys)


def group_table(
    reader: AnyReader, names: Sequence[MetricName], level: float | None, digits: int, top: int
) -> TextTable:
    header = reader.header
    count, lead = len(header.groups), next(iter(rates(names)), None)
    title = "Groups" if count <= top else f"Groups: {top:,} of {count:,}"
    weakest = np.arange(count)[:top]
    if lead is not None:
        weakest, _, shortfalls = slices.ranked(reader, lead)
        weakest = weakest[:top][np.argsort(-shortfalls[weakest[:top]], kind="stable")]
        title += f"{', the weakest for their size' * (count > top)}, worst {lead} first"
    title, codes, keys = group_listing(reader, weakest.tolist(), top, title)
    columns, rows = [*header.group_columns, "rows"], []
    for name in names:
        columns += [str(name), interval_title(level)] if level and name == lead else [str(name)]
    for code, key in zip(codes, keys, strict=True):
        group = reader.group(code)
        row = [*key, amount(group.rows)]
        for name in names:
            row.append(marked(name, group.estimate(name), digits))
            if level and name == lead:
                row.append(span(group.intervals([name], level).get(name), digits))
        rows.append(row)
    return TextTable(title, columns, rows, left=len(header.by))


def gap_table(reader: AnyReader, digits: int) -> TextTable:
    large = int((reader.tally.group_rows() >= _GAP_ROWS).sum())
    some = 2 <= large < len(reader.header.groups)
    title = "Gaps between groups"
    if some:
        title = f"Gaps between the {counted(large, 'group')} of {_GAP_ROWS} rows or more"

    def end(key: GroupKey | KeyPart, value: float) -> str:
        if math.isnan(value):
            return "n/a"
        return f"{number(value, digits)} {key_text(reader.header.named_key(key))}"

    rows = [
        [
            name,
            end(gap.lowest, gap.lowest_value),
            end(gap.highest, gap.highest_value),
            number(gap.difference, digits),
        ]
        for name, gap in slices.gaps(reader, [], _GAP_ROWS if some else 1).items()
    ]
    return TextTable(title, ["metric", "lowest", "highest", "gap"], rows, left=3)


def require_groups_to_plot(reader: AnyReader) -> None:
    if not reader.header.groups:
        raise FourfoldError(f"A plot of slices needs groups. Count with {option('by')}.")


def group_chart(reader: AnyReader, name: MetricName, top: int, level: float | None) -> RangeChart:
    """The `top` groups that fall shortest for their size, worst first or in their own order."""
    require_groups_to_plot(reader)
    if not reader.has_interval(name):
        level = None
    found = slices.worst(reader, name, top, level, tested=level is not None)
    found.sort(key=lambda each: math.inf if math.isnan(each.shortfall) else -each.shortfall)
    if is_ordered(reader):
        codes = {reader.header.public_key(code): code for code in range(len(reader.header.groups))}
        found.sort(key=lambda each: codes[each.key])
    ranges = [
        Range(group_name(x.key), x.value, _or_nan(x.low), _or_nan(x.high), number(x.value, 3))
        for x in found
    ]
    count, whole = len(reader.header.groups), reader.estimate(name).value
    some = f": the worst {len(found):,} of {count:,}" if len(found) < count else ""
    caption = f"{name.metric.title}{interval_note(level)}. The dashed line is all rows together, "
    caption += f"{number(whole, 3)}."
    if level:
        caption += f" Orange groups are clearly worse, even as the worst of {count:,}."
    are_worse = [bool(level and x.q_value is not None and x.q_value <= 1 - level) for x in found]
    axis = f"{name}{interval_note(level)}"
    return RangeChart(f"{name} by group{some}", axis, ranges, whole, are_worse, caption)


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value
