"""Estimates, frozen, and how they are shown: always marked as estimates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from fourfold.core.presenter import Presenter
from fourfold.core.snapshot import MetricSnapshot
from fourfold.core.wording import tile_title
from fourfold.errors import FourfoldError, option
from fourfold.kinds.estimating.reader import EstimatingReader
from fourfold.metrics.evaluate import apply
from fourfold.metrics.names import MetricName, Names, named
from fourfold.present.blocks import TextTable, amount, number
from fourfold.present.data import Summary
from fourfold.present.page import Notice, Part, Section

ASSUMPTION = (
    "These are estimates, made without labels. They assume that a score means what it did in the "
    "baseline, and cannot show that it no longer does."
)
_RATES = ("precision", "recall", "f1")


class EstimatingPresenter(Presenter[EstimatingReader]):
    TITLE = "Estimated without labels"
    JUDGES = False

    def __post_init__(self) -> None:
        if self.level is not None:
            raise FourfoldError(f"An estimate has no interval. Leave out {option('interval')}.")

    def usual_level(self, for_page: bool) -> float | None:
        return None

    def explanation(self) -> list[str]:
        return [f"Estimated without labels: {text}" for text in super().explanation()]

    def subject(self, name: MetricName) -> str:
        return f"{tile_title(name)} (estimated)"

    def lead(self) -> Iterator[str]:
        yield ASSUMPTION
        yield from super().lead()

    def metric_table(self) -> TextTable:
        table = super().metric_table()
        return replace(_marked(table), header=["metric", "estimate"])

    def tables(self) -> Iterator[TextTable]:
        reader, counts = self.reader, self.reader.counts
        rates = [apply(named(name), counts).tolist() for name in _RATES]
        support = (counts.tp + counts.fn).round().tolist()
        order = sorted(range(len(support)), key=lambda at: rates[2][at])[: self.top]
        rows = [
            [
                reader.label_text(reader.header.labels[at]),
                *(number(each[at], self.digits) for each in rates),
                amount(support[at]),
            ]
            for at in sorted(order)
        ]
        title = "Classes" if len(rows) == len(support) else f"The {len(rows):,} weakest classes"
        yield _marked(TextTable(title, ["label", *_RATES, "support"], rows))

    def group_tables(self) -> Iterator[TextTable]:
        return map(_marked, super().group_tables())

    def group_charts(self) -> Iterator[Part]:
        return iter(())

    def tile_wording(self, name: MetricName) -> tuple[str, str]:
        return f"{tile_title(name)}, estimated", name.metric.sentence

    def notices(self) -> Iterator[Part]:
        yield Notice(ASSUMPTION)

    def sections(self) -> Iterator[Section]:
        yield Section("", [self.metric_table(), *self.tables()])

    def add_details(self, summary: Summary) -> None:
        summary |= {"positive": self.reader.positive, "assumption": ASSUMPTION}
        for entry in (summary, *summary["groups"]):
            entry.pop("bounds", None)
            entry["estimated"] = True


def _marked(table: TextTable) -> TextTable:
    return replace(table, title=f"Estimated {table.title[:1].lower()}{table.title[1:]}")


class EstimatingSnapshot(MetricSnapshot[EstimatingReader]):
    """Metrics that are estimated without labels. Ask for one by name, as in `metric("f1")`.

    It has groups, adds up, reports and saves as any snapshot does. It has no intervals, and
    `check` refuses it, since an estimate must not pass a gate.
    """

    _NAME = "EstimatingSnapshot"
    _SOURCES = "an EstimatingCounter's snapshot()"
    _reader_type, _presenter_type = EstimatingReader, EstimatingPresenter

    def to_flat_dict(
        self, metrics: Names = None, *, prefix: str = "estimated_", groups: bool = False
    ) -> dict[str, float]:
        """{prefix + name: number} for loggers, as in "estimated_f1"."""
        return super().to_flat_dict(metrics, prefix=prefix, groups=groups)
