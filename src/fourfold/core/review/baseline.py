"""A baseline: whether it can be compared with, and each metric's change from it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fourfold.core.reader import AnyReader
from fourfold.core.review import views
from fourfold.core.review.measures import UNKNOWN, Measure
from fourfold.core.wording import interval_title, value_text
from fourfold.errors import FourfoldError, listed, option, shown
from fourfold.metrics.names import MetricName
from fourfold.present.blocks import Block, TextTable, counted, label_text, signed
from fourfold.present.data import Summary, finite, json_pairs

UNPAIRED = (
    "The test is unpaired: it allows for the noise of both, and takes them as different rows. "
    "For two models on the same rows, fourfold compare is sharper."
)
_MEANINGS = ("exclude", "scheme", "skip_empty")
"""The settings that change what a metric's name stands for."""


class ChangeFromBaseline(NamedTuple):
    now: float
    before: float
    change: Measure
    has_interval: bool


def require_comparable(reader: AnyReader, baseline: AnyReader) -> None:
    if not reader.header.labels or not baseline.header.labels:
        return
    pairs = {
        name: [getattr(x.bucketed.header.settings, name, None) for x in (baseline, reader)]
        for name in _MEANINGS
    }
    if None not in (baseline.positive, reader.positive):
        pairs["positive"] = [baseline.positive, reader.positive]
    pairs["exclude"] = [sorted(map(str, labels or ())) for labels in pairs["exclude"]]
    for name, (theirs, ours) in pairs.items():
        if theirs != ours:
            raise FourfoldError(
                f"The baseline was counted with {option(name)} {shown(theirs)} and these rows with "
                f"{shown(ours)}, so their metrics mean different things. Count both alike."
            )


def baseline_view(baseline: AnyReader, columns: Sequence[str], what: str) -> AnyReader:
    """Grouped as the rows that it is to be compared with."""
    has = baseline.header.group_columns
    if lacks := [column for column in columns if column not in has]:
        raise FourfoldError(
            f"{what} needs the baseline's groups, and it was not counted by {listed(lacks)}. "
            f"Count the baseline with the same {option('by')}."
        )
    return views.view(baseline, columns)


def changes_from(
    reader: AnyReader, baseline: AnyReader, names: Sequence[MetricName], level: float | None
) -> dict[MetricName, ChangeFromBaseline]:
    """A metric that the baseline cannot give, for lack of scores or of a label, is NaN there."""
    shared = [name for name in names if _can_give(baseline, name)]
    ours, theirs = ({} if level is None else x.intervals(shared, level) for x in (reader, baseline))
    found = {}
    for name in names:
        both = name in ours and name in theirs
        now = Measure.of(reader.estimate(name), ours[name] if both else None)
        before = UNKNOWN
        if name in shared:
            before = Measure.of(baseline.estimate(name), theirs[name] if both else None)
        found[name] = ChangeFromBaseline(now.value, before.value, now.minus(before), both)
    return found


def _can_give(baseline: AnyReader, name: MetricName) -> bool:
    try:
        baseline.estimate(name)
    except FourfoldError:
        return False
    return True


def baseline_blocks(
    reader: AnyReader,
    baseline: AnyReader,
    names: Sequence[MetricName],
    level: float | None,
    digits: int,
) -> list[Block]:
    rows = []
    for name, (now, before, change, has_interval) in changes_from(
        reader, baseline, names, level
    ).items():
        mark = "~" * bool(change.least < change.most)
        row = [str(name), value_text(name, now, digits), value_text(name, before, digits)]
        row.append(mark + signed(change.value, digits))
        if level is not None:
            is_known = has_interval and not math.isnan(change.low)
            row.append(f"{signed(change.low, digits)} to {signed(change.high, digits)}" * is_known)
        rows.append(row)
    header = ["metric", "now", "baseline", "change"]
    header += [] if level is None else [interval_title(level)]
    notes = [_described(baseline)]
    if {*reader.header.labels} != {*baseline.header.labels}:
        notes.append("Its labels are not the same, so an average may cover other classes.")
    notes += [] if level is None else [UNPAIRED]
    return [TextTable("Against the baseline", header, rows, wide=True), " ".join(notes)]


def _described(baseline: AnyReader) -> str:
    text = f"The baseline has {counted(baseline.rows, 'row')}"
    if sources := baseline.header.hints.sources:
        text += f" from {', '.join(map(label_text, sources))}"
    period = views.period_text(baseline.header)
    return f"{text} ({period})." if period else f"{text}."


def baseline_summary(
    reader: AnyReader, baseline: AnyReader, names: Sequence[MetricName], level: float | None
) -> Summary:
    found = changes_from(reader, baseline, names, level)
    ranges = {name: (x.change.low, x.change.high) for name, x in found.items() if x.has_interval}
    return {
        "rows": baseline.rows,
        "metrics": {str(name): finite(each.before) for name, each in found.items()},
        "changes": {str(name): finite(each.change.value) for name, each in found.items()},
        "intervals": json_pairs({name: map(float, ends) for name, ends in ranges.items()}),
        "test": None if level is None else "unpaired",
    }
