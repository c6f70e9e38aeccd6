"""What reports, pages and summaries say about rows with any number of labels."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fourfold.core.presenter import Presenter
from fourfold.core.summary import json_lists
from fourfold.core.wording import class_title, marked
from fourfold.kinds.confusion import charts
from fourfold.kinds.confusion.explanation import class_finding
from fourfold.kinds.multilabel.reader import AVERAGES, RANKED, MultilabelReader
from fourfold.metrics.evaluate import apply, pooled
from fourfold.metrics.names import MetricName, bracketed, named, parse_names
from fourfold.present import explain
from fourfold.present.blocks import Block, TextTable, amount, number, percent
from fourfold.present.charts import COLOURS, LineChart
from fourfold.present.data import Summary, finite, json_pairs
from fourfold.present.page import Section
from fourfold.uncertainty.intervals import class_intervals

_EACH_LABEL = ("precision", "recall", "f1", "support", "tp", "fp", "fn")
_LABELS_ON_A_PAGE = 2_000
# Past this many groups times labels, a summary gives groups only the metrics of all labels.
_GROUP_LABELS = 200_000
WORDING = {
    "accuracy": ("Subset accuracy", "The share of rows whose labels are all right."),
    "error_rate": ("Error rate", "The share of rows with any label wrong."),
    "hamming_loss": (
        "Hamming loss",
        "Of all decisions, one for each row and label, the share that are wrong.",
    ),
}
"""The title and sentence of each metric that means something else for one label a row."""


class MultilabelPresenter(Presenter[MultilabelReader]):
    TITLE = "Multilabel classification report"
    ROW_TITLES = {"accuracy": "accuracy (every label right)"}  # noqa: RUF012 (a class variable)

    def explanation(self) -> list[str]:
        return _paragraphs(self.reader, self.chosen)

    def has_probabilities(self) -> bool:
        return named("log_loss") in self.reader.defaults("headline")

    def tables(self) -> Iterator[Block]:
        yield self._label_table(self.top)
        if not self.reader.header.predicted:
            yield "These rows have raw scores and no threshold, so there are no predictions."

    def _label_names(self, *more: str) -> list[MetricName]:
        header = self.reader.header
        counts = (*_EACH_LABEL, *more) if header.predicted else ("support",)
        return parse_names(
            [*counts, *(RANKED if header.settings.score_type and header.settings.curves else ())]
        )

    def _label_table(self, top: int) -> TextTable:
        reader, digits, names = self.reader, self.digits, self._label_names()
        labels, predicted, counts = reader.header.labels, reader.header.predicted, reader.counts
        places, title = np.arange(len(labels)), "Labels"
        if len(labels) > top:
            lead = named("f1" if predicted else "roc_auc")
            values = apply(lead, counts) if predicted else np.array(reader.each(lead))[:, 0]
            places = np.lexsort((-(counts.fp + counts.fn), values))[:top]
            title = f"Labels: the {top:,} with the lowest {lead}, of {len(labels):,}"
        rows = [
            [
                class_title(reader, label),
                *(marked(x, reader.estimate(x.of(label)), digits) for x in names),
            ]
            for label in (labels[at] for at in places.tolist())
        ]
        for average in AVERAGES if predicted and not reader.excludes else AVERAGES[:3]:
            row = [f"{average} average"]
            for name in names:
                if name.metric.is_count:
                    row.append(
                        amount(apply(name, pooled(counts)).item()) if average == "micro" else ""
                    )
                elif average == "samples" and name.metric.needs == "scores":
                    row.append("")
                else:
                    averaged = named(name.metric.name, average=average)
                    row.append(marked(name, reader.estimate(averaged), digits))
            rows.append(row)
        return TextTable(title, ["label", *map(str, names)], rows)

    def tile_wording(self, name: MetricName) -> tuple[str, str]:
        return WORDING.get(str(name)) or super().tile_wording(name)

    def sections(self) -> Iterator[Section]:
        yield Section("Metrics", [replace(self.metric_table(), title="")])
        labels = self._label_table(_LABELS_ON_A_PAGE)
        averages = len(labels.rows) - min(len(self.reader.header.labels), _LABELS_ON_A_PAGE)
        yield Section("Each label", [replace(labels, footer=averages, wide=True)])
        if self.reader.tally.scores is not None and self.reader.header.settings.curves:
            yield Section("Curves", list(self._curves()))

    def _curves(self) -> Iterator[LineChart]:
        """A line for each label or, of many, for the weakest."""
        for draw, metric, short in (
            (charts.roc_chart, "roc_auc", "AUC"),
            (charts.precision_recall_chart, "average_precision", "AP"),
        ):
            estimates = self.reader.each(named(metric))
            values = np.array([each.value for each in estimates])
            defined = np.flatnonzero(~np.isnan(values))
            drawn = np.sort(defined[np.argsort(values[defined], kind="stable")[: len(COLOURS)]])
            lines = []
            for at in drawn.tolist():
                chart, label = draw(self.reader.of_label(at)), self.reader.header.labels[at]
                area = marked(named(metric), estimates[at], 3)
                legend = f"{self.reader.label_text(label)} ({short} {area})"
                lines.append(replace(chart.lines[0], name=legend))
            if lines:
                some = f": the {len(lines)} weakest labels" if len(lines) < len(defined) else ""
                guide = chart.guide if metric == "roc_auc" else None
                yield replace(chart, title=chart.title + some, lines=lines, guide=guide)

    def add_details(self, summary: Summary) -> None:
        summary["multilabel"] = True
        self._add_labels(summary, self.reader)
        if self.reader.header.predicted and not (self.chosen or self.reader.has_plain_rows):
            self.add_class_intervals(summary, _EACH_LABEL[:3])
        few = len(summary["groups"]) * len(self.reader.header.labels) <= _GROUP_LABELS
        for code, entry in enumerate(summary["groups"]):
            self._add_labels(entry, self.reader.group(code) if few else None)

    def _add_labels(self, entry: Summary, reader: MultilabelReader | None) -> None:
        """Each label's matrix and values, unless there is no reader for them."""
        entry |= {"matrix": None, "matrices": None}
        if reader and reader.header.predicted:
            entry["matrices"] = reader.table.reshape(-1, 2, 2).tolist()
        bounds, intervals = entry.setdefault("bounds", {}), entry.setdefault("intervals", {})
        if reader is None or self.chosen:
            return
        labels = list(map(bracketed, reader.classes.handles()))
        for name in self._label_names("tn"):
            keys = [name.metric.name + label for label in labels]
            if name.metric.needs == "scores":
                estimates = dict(zip(keys, reader.each(name), strict=True))
                entry["metrics"] |= {key: finite(each.value) for key, each in estimates.items()}
                bounds |= json_pairs({key: each[1:] for key, each in estimates.items()})
                continue
            entry["metrics"].update(zip(keys, json_lists(apply(name, reader.counts)), strict=True))
            if self.level is not None and reader.has_plain_rows and not name.metric.is_count:
                ends = np.stack(class_intervals(name, reader.counts, self.level), axis=-1)
                intervals.update(zip(keys, json_lists(ends), strict=True))


def _paragraphs(reader: MultilabelReader, chosen: list[MetricName]) -> list[str]:
    names, counts = chosen or reader.defaults("headline"), reader.counts
    found = [
        "A row can have any number of labels, so each label is a yes-or-no question of its own. "
        "Its true positives (TP) are the rows where the model found it, its false negatives (FN) "
        "those where the model missed it, and its false positives (FP) those where the model "
        "added it wrongly."
    ]
    if not chosen and reader.header.predicted and counts.tp.sum() + counts.fn.sum():
        weakest = reader.classes.handles()[int(np.nanargmin(apply(named("recall"), counts)))]
        found[0] += " The label with the lowest recall is the example here."
        names = [*(name.of(weakest) for name in parse_names(("precision", "recall", "f1"))), *names]
    return found + [_paragraph(reader, name) for name in names]


def _paragraph(reader: MultilabelReader, name: MetricName) -> str:
    value, metric = reader.estimate(name).value, name.metric
    weighted = reader.tally.weighted
    sizes, amounts = reader.sizes
    total, width = amounts.sum().item(), len(reader.header.labels)
    rows = f"{amount(total)} {'weighted rows' if weighted else 'rows'}"
    title, sentence = WORDING.get(metric.name, (metric.title, metric.sentence))
    if metric.name in ("accuracy", "error_rate"):
        right = amounts[sizes[1:].sum(axis=0) == 0].sum().item()
        return (
            f"{title} is {number(value)}. {sentence}\n  "
            f"Of the {rows}, {amount(right)} are right ({percent(right / total)})."
        )
    if metric.name == "hamming_loss" and not math.isnan(value):
        wrong = (reader.counts.exact[1] + reader.counts.exact[2]).sum().item()
        return (
            f"{title} is {number(value)}. {sentence}\n  "
            f"With {rows} and {width:,} labels there are {amount(total * width)} "
            f"decisions, and {amount(wrong)} are wrong. Where labels are rare it looks good even "
            f"for a model that never gives one, which would score "
            f"{number((reader.counts.tp + reader.counts.fn).sum() / total / width)}."
        )
    if name.average == "samples":
        empty = amounts[np.isnan(apply(name, reader.row_counts(sizes)))].sum().item()
        fate = "counts as 0" if metric.zero_division else "is left out"
        text = (
            f"{title} ({name}) is {number(value)}. It is worked out for each row from that "
            "row's own labels, and then averaged over the rows."
        )
        if empty:
            text += (
                f"\n  It is 0/0 for {amount(empty)} of the {rows}, and each of those {fate}, even "
                "one that rightly has no label."
            )
        return text
    if not (metric.per_class and metric.needs == "counts" and name.average is None and width):
        return explain.paragraph(explain.Finding(name, value), weighted)
    place = reader.position(name)
    counts = reader.counts.counts_of(np.array([place]))
    label = reader.header.settings.name_of(reader.header.labels[place])
    return explain.paragraph(class_finding(name, value, label, counts), weighted)
