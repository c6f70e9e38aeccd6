"""What a kind says in its report, page and summary. The defaults give a plain version of each."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Generic

from fourfold.core import group_views
from fourfold.core.reader import R
from fourfold.core.review import views
from fourfold.core.review.baseline import changes_from
from fourfold.core.review.trend import trend_charts
from fourfold.core.wording import (
    Remark,
    interval_title,
    marked,
    tile_title,
    value_text,
    with_positive,
)
from fourfold.metrics.names import MetricName, named
from fourfold.present import explain
from fourfold.present.blocks import Block, TextTable, amount, span
from fourfold.present.charts import LineChart
from fourfold.present.data import Summary, json_pairs
from fourfold.present.page import Part, Section, Tile

TILES, GROUPS_DRAWN = 5, 15
_GROUP_CHARTS, _MOST_CLASSES_ONE_BY_ONE = 4, 200


@dataclass(frozen=True)
class Presenter(Generic[R]):
    """One is made for each output. Only `explanation` and `add_details` are asked with no rows."""

    TITLE: ClassVar[str] = "Classification report"
    VALUE_NOUN: ClassVar[str] = "metric"
    ROW_TITLES: ClassVar[Mapping[str, str]] = {}
    """For the metrics whose name alone would mislead."""
    MOST_RESAMPLED_GROUPS: ClassVar[float] = math.inf
    """Past this many, a summary gives groups only the intervals that are quick, unless asked."""
    JUDGES: ClassVar[bool] = True
    """Whether its values are sure enough for findings."""
    COMPARES: ClassVar[bool] = False
    """Whether they are differences between two models."""

    reader: R
    chosen: list[MetricName]
    level: float | None = None
    digits: int = 4
    top: int = 30
    """The most labels or groups to list."""
    baseline: R | None = None
    title: str | None = None

    def usual_level(self, for_page: bool) -> float | None:
        """Of intervals that were not asked for."""
        return 0.95 if for_page and self.reader.tally.row_cells.has_squares else None

    @property
    def headline(self) -> list[MetricName]:
        return self.chosen or self.reader.defaults("headline")

    def explanation(self) -> list[str]:
        weighted = self.reader.tally.weighted
        findings = (explain.Finding(x, self.reader.estimate(x).value) for x in self.headline)
        return [explain.paragraph(finding, weighted) for finding in findings]

    # The findings

    def watched(self, in_groups: bool = False) -> list[MetricName]:
        """The few metrics whose changes are tested."""
        names = group_views.rates(self.tile_names())
        if self.chosen and not names:
            return replace(self, chosen=[]).watched(in_groups)
        if in_groups and not self.chosen:
            # An FNR says no more than recall does.
            names += [x for x in self.reader.defaults("charts") if str(x) != "fnr"]
        # A part's calibration error is larger than the whole's from noise alone.
        return [x for x in dict.fromkeys(names) if x.metric.name not in ("ece", "mce")]

    def subject(self, name: MetricName) -> str:
        """A metric, as a sentence begins with it."""
        return tile_title(name)

    def has_probabilities(self) -> bool:
        return False

    def cautions(self) -> Iterable[Remark]:
        """Findings that need no test."""
        return ()

    # The report

    def lead(self) -> Iterator[str]:
        """What comes before the metrics."""
        if self.reader.tally.weighted:
            yield f"Rows are weighted. The weights total {amount(self.reader.total_weight)}."

    def metric_table(self) -> TextTable:
        names, digits = self.headline, self.digits
        estimates = [self.reader.estimate(name) for name in names]
        columns = {
            "metric": [self.ROW_TITLES.get(str(name), str(name)) for name in names],
            "value": [
                value_text(name, each.value, digits)
                for name, each in zip(names, estimates, strict=True)
            ],
        }
        if self.level is not None:
            ends = self.reader.intervals(names, self.level)
            columns[interval_title(self.level)] = [span(ends.get(x), digits) for x in names]
        if any(low < high for _, low, high in estimates):
            columns["approximate, within"] = [
                span((low, high), digits + 2) if low < high else "" for _, low, high in estimates
            ]
        title = with_positive("Metrics", self.reader)
        return TextTable(title, list(columns), list(zip(*columns.values(), strict=True)))

    def interval_notes(self) -> str:
        """What the intervals assume, and why any is absent."""
        reader = self.reader
        notes = [f"Intervals take {reader.independent} as independent."]
        if reader.is_clustered:
            notes = ["Intervals take clusters as independent, and not the rows within one."]
        if reader.tally.weighted:
            notes.append("They take weights as sampling weights, and not as counts of repeats.")
        reasons = (reader.why_no_interval(name) for name in self.headline)
        return " ".join([*notes, *{x.partition(" ")[2]: x for x in reasons if x}.values()])

    def add_class_intervals(self, summary: Summary, metrics: Sequence[str]) -> None:
        """For rows that are not plain, and so have no formula for all classes at once."""
        reader, labels = self.reader, self.reader.classes.handles()
        if self.level is not None and len(labels) <= _MOST_CLASSES_ONE_BY_ONE:
            names = [named(metric).of(label) for metric in metrics for label in labels]
            summary["intervals"] |= json_pairs(reader.intervals(names, self.level))

    def tables(self) -> Iterable[Block]:
        """What comes between the metrics and the groups."""
        return ()

    def group_tables(self) -> Iterator[TextTable]:
        names = self.chosen or self.reader.defaults("groups")
        yield group_views.group_table(self.reader, names, self.level, self.digits, self.top)
        header = self.reader.header
        if len(header.groups) > 1 and self.reader.defaults("gaps") and not views.periods_of(header):
            yield group_views.gap_table(self.reader, self.digits)

    # The page

    def subtitle(self) -> str:
        """What follows the rows that were read."""
        return ""

    def tile_names(self) -> list[MetricName]:
        return self.headline[:TILES]

    def tile_wording(self, name: MetricName) -> tuple[str, str]:
        """Its title, and a sentence."""
        return tile_title(name), name.metric.sentence

    def tiles(self) -> Iterator[Tile]:
        names, level = self.tile_names(), self.level
        ends = {} if level is None else self.reader.intervals(names, level)
        for name in names:
            (title, sentence), detail = self.tile_wording(name), span(ends.get(name), 3)
            detail = detail and f"{detail} ({100 * (level or 0):.10g}%)"
            yield Tile(title, marked(name, self.reader.estimate(name), 3), detail, sentence)

    def notices(self) -> Iterable[Part]:
        """What comes below the tiles."""
        return ()

    def sections(self) -> Iterable[Section]:
        """What comes between those and the groups."""
        return [Section("", [self.metric_table()])]

    def trend_charts(self, names: Sequence[MetricName]) -> Iterator[LineChart]:
        before = {}
        if self.baseline is not None and not views.columns_besides_time(self.reader.header):
            changes = changes_from(self.reader, self.baseline, names, None)
            before = {name: change.before for name, change in changes.items()}
        return trend_charts(self.reader, {x: self.subject(x) for x in names}, self.level, before)

    def group_charts(self) -> Iterator[Part]:
        names = group_views.rates(self.chosen or self.reader.defaults("charts"))
        for name in names[:_GROUP_CHARTS]:
            yield group_views.group_chart(self.reader, name, GROUPS_DRAWN, self.level)

    # The summary

    def summary_names(self, of_groups: bool) -> list[MetricName]:
        return self.chosen or self.reader.defaults("summary")

    def add_details(self, summary: Summary) -> None:
        """Add the kind's own keys to the summary of the whole, and to those of its "groups"."""
