"""What reports, pages and summaries say about a comparison."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fourfold.core.group_views import group_listing
from fourfold.core.presenter import GROUPS_DRAWN, TILES, Presenter
from fourfold.core.wording import interval_title, leading, tile_title, with_positive
from fourfold.kinds.confusion.charts import matrix_chart
from fourfold.kinds.confusion.presenter import ConfusionPresenter
from fourfold.kinds.paired.pictures import difference_chart, group_difference_chart
from fourfold.kinds.paired.reader import Difference, PairedReader
from fourfold.metrics.names import MetricName, named
from fourfold.present.blocks import TextTable, amount, counted, number, signed
from fourfold.present.charts import MOST_NAMED, Line, LineChart
from fourfold.present.data import Summary, finite
from fourfold.present.page import Notice, Part, Section, Tile
from fourfold.uncertainty.paired import mcnemar

_CHANGES_IN_A_REPORT, _CHANGES_ON_A_PAGE, _CLOSE_UP = 10, 100, 10
_FINDINGS = {"A": " A is better.", "B": " B is better.", "unclear": " No clear winner.", "": ""}


class PairedPresenter(Presenter[PairedReader]):
    TITLE = "Comparison of two models"
    VALUE_NOUN = "difference"
    COMPARES = True

    def usual_level(self, for_page: bool) -> float | None:
        """A difference says little without its interval, so there is one wherever there can be."""
        return 0.95 if self.reader.tally.row_cells.has_squares else None

    def explanation(self) -> list[str]:
        found = [
            "Both models saw the same rows, so only the rows where they disagree tell them apart. "
            "Each difference is B minus A, and so is each requirement. Its interval says where the "
            "difference may lie on more rows of the same kind: one that holds 0 shows no winner, "
            "and does not show that the models are equal. The p-value is how often chance alone "
            "would give a difference this large. Among many metrics and groups, some will have a "
            "small one by chance."
        ]
        for name, each in self.reader.differences(self.headline, None).items():
            metric = name.metric
            title = metric.title if str(name) == metric.name else f"{metric.title}, {name},"
            direction = f" {metric.better.capitalize()} is better." if metric.better else ""
            found.append(
                f"{title} is {number(each.a)} for A and {number(each.b)} for B. "
                f"{metric.sentence}{direction}"
            )
        return found

    def tile_names(self) -> list[MetricName]:
        return leading(self.headline, TILES)

    def subject(self, name: MetricName) -> str:
        return f"{tile_title(name)} (B minus A)"

    def lead(self) -> Iterator[str]:
        reader = self.reader
        if models := reader.header.hints.models:
            yield f"A is {models[0]}, and B is {models[1]}."
        if not reader.header.predicted:
            return
        _, fixed, broke, _ = reader.outcomes
        noun = "weighted row" if reader.tally.weighted else "row"
        text = (
            f"B fixed {counted(fixed, noun)} that A got wrong, "
            f"and broke {amount(broke)} that A got right."
        )
        if self.level is None or not reader.has_interval(accuracy := named("accuracy")):
            yield text
            return
        if reader.has_plain_rows:
            test, p_value = "McNemar's exact test, ", reader.mcnemar().p_value
        else:
            test, p_value = "", reader.difference(accuracy, self.level).p_value
        finding = "These rows do not show that either is right more often"
        if p_value < 1 - self.level:
            finding = f"{'B' if fixed > broke else 'A'} is right more often"
        equals = "< 0.001" if p_value < 0.001 else f"= {_p_text(p_value)}"
        yield f"{text} {finding} ({test}p {equals})."

    def metric_table(self) -> TextTable:
        found = self.reader.differences(self.headline, self.level)
        rows = [[str(name), *self._cells(name, each)] for name, each in found.items()]
        title = with_positive("Differences", self.reader)
        return TextTable(title, ["metric", *self._columns()], rows)

    def _columns(self) -> list[str]:
        sure = [] if self.level is None else [interval_title(self.level), "p", "better"]
        return ["A", "B", "B - A", *sure]

    def _cells(self, name: MetricName, found: Difference) -> list[str]:
        digits = self.digits
        cells = [number(found.a, digits), number(found.b, digits), signed(found.value, digits)]
        if self.level is None:
            return cells
        ends = "" if math.isnan(found.low) else _ends(found, digits)
        return [*cells, ends, _p_text(found.p_value), _leader(name, found)]

    def tables(self, top: int = _CHANGES_IN_A_REPORT) -> Iterator[TextTable]:
        for title, speaker, fixed in (("What B fixed", "A", True), ("What B broke", "B", False)):
            changes = self.reader.changes(fixed, top + 1)
            rows = [[*map(self.reader.label_text, pair), amount(n)] for *pair, n in changes]
            if len(rows) > top:
                title += f": the {top:,} commonest"
            if rows:
                yield TextTable(title, ["truth", f"{speaker} said", "count"], rows[:top], left=2)

    def group_tables(self) -> Iterator[TextTable]:
        reader, top, keys = self.reader, self.top, self.reader.header.groups
        some = f"{top:,} of {len(keys):,}, " if len(keys) > top else ""
        order = f"{some}those where B loses most rows for their size first"
        title, codes, cells = group_listing(reader, reader.ranked_groups()[:top], top, "")
        sizes = reader.tally.group_rows()
        for name in self.summary_names(of_groups=True):
            if len(keys) <= top:
                each = reader.group_differences([name], self.level)[name]
                found = [each[code] for code in codes]
            else:
                found = [reader.group(x).differences([name], self.level)[name] for x in codes]
            # Fixed and broken rows are about accuracy, and would mislead beside another metric.
            changes = ["fixed", "broke"] if str(name) == "accuracy" else []
            rows = [
                [
                    *key,
                    amount(int(sizes[code])),
                    *map(amount, reader.grouped.outcomes[1 : 1 + len(changes), code].tolist()),
                    *self._cells(name, difference),
                ]
                for code, key, difference in zip(codes, cells, found, strict=True)
            ]
            by = reader.header.group_columns
            header = [*by, "rows", *changes, *self._columns()]
            heading = f"{title} ({name})" if title else f"Groups: {name} ({order})"
            yield TextTable(heading, header, rows, left=len(by))

    def subtitle(self) -> str:
        return ". Differences are B minus A."

    def tiles(self) -> Iterator[Tile]:
        level, differences = self.level, self.reader.differences(self.headline, self.level)
        for name in self.tile_names():
            found = differences[name]
            detail = "" if level is None else f"{_ends(found, 3)} ({100 * level:.10g}%)"
            values = f"{number(found.a, 3)} for A, {number(found.b, 3)} for B."
            sentence = values + _FINDINGS[_leader(name, found)]
            yield Tile(tile_title(name), signed(found.value, 3), detail, sentence)

    def notices(self) -> list[Part]:
        return [Notice(text, "") for text in self.lead()]

    def sections(self) -> Iterator[Section]:
        chart = difference_chart(self.reader, self.headline, self.level)
        yield Section("Differences", [chart, self.metric_table()])
        yield Section("Changes", list(self.tables(_CHANGES_ON_A_PAGE)))
        if not self.reader.header.predicted:
            return
        top = None if len(self.reader.header.labels) <= MOST_NAMED else _CLOSE_UP
        matrices = zip("AB", (matrix_chart(x, top) for x in self.reader.models), strict=True)
        titled = [replace(x, title=f"Model {letter}: {x.title.lower()}") for letter, x in matrices]
        yield Section("Matrices", titled)

    def trend_charts(self, names: Sequence[MetricName]) -> Iterator[LineChart]:
        for chart in super().trend_charts(names):
            yield replace(chart, guide=Line("no difference", np.array(chart.x_range), np.zeros(2)))

    def group_charts(self) -> Iterator[Part]:
        for name in self.summary_names(of_groups=True):
            yield group_difference_chart(self.reader, name, GROUPS_DRAWN, self.level)

    def summary_names(self, of_groups: bool) -> list[MetricName]:
        return self.chosen or self.reader.defaults("groups" if of_groups else "summary")

    def add_details(self, summary: Summary) -> None:
        reader = self.reader
        found = reader.differences(self.summary_names(of_groups=False), self.level)
        summary |= {"positive": reader.positive} | self._entry(
            found, reader.whole.outcomes[:, 0].tolist()
        )
        for side, model_name in zip("ab", reader.header.hints.models or (), strict=False):
            summary[side]["name"] = model_name
        for side, model in zip("ab", reader.models, strict=True):
            ConfusionPresenter(model, []).add_matrix(summary[side])
        for field, fixed in (("most_fixed", True), ("most_broken", False)):
            changes = reader.changes(fixed, _CHANGES_IN_A_REPORT)
            summary[field] = [[truth, pred, finite(count)] for truth, pred, count in changes]
        if entries := summary["groups"]:
            columns = reader.group_differences(self.summary_names(of_groups=True), self.level)
            for code, outcomes in enumerate(reader.grouped.outcomes.T.tolist()):
                own = {name: each[code] for name, each in columns.items()}
                entries[code].setdefault("intervals", {})
                entries[code] |= self._entry(own, outcomes)

    def _entry(self, found: Mapping[MetricName, Difference], outcomes: list[float]) -> Summary:
        def column(field: str) -> Summary:
            return {str(name): finite(getattr(each, field)) for name, each in found.items()}

        entry = {
            "a": {"metrics": column("a")},
            "b": {"metrics": column("b")},
            "p_values": {} if self.level is None else column("p_value"),
        }
        if not self.reader.header.predicted:
            return entry
        test = None
        if self.reader.has_plain_rows:
            statistic, p_value = mcnemar(int(outcomes[1]), int(outcomes[2]), exact=True)
            test = {"statistic": statistic, "p_value": p_value}
        counts = zip(("both_right", "fixed", "broke", "both_wrong"), outcomes, strict=True)
        return {**entry, **dict(counts), "mcnemar": test}


def _ends(found: Difference, digits: int) -> str:
    return f"{signed(found.low, digits)} to {signed(found.high, digits)}"


def _p_text(p_value: float) -> str:
    if math.isnan(p_value):
        return "n/a"
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _leader(name: MetricName, found: Difference) -> str:
    """The model that the interval shows to be better, if it shows one."""
    if name.metric.better is None or math.isnan(found.low):
        return ""
    if found.low <= 0 <= found.high:
        return "unclear"
    return "B" if (found.low > 0) == (name.metric.better == "higher") else "A"
