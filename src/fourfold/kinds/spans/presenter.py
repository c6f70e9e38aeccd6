"""What reports, pages and summaries say about entities."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fourfold.core.presenter import Presenter
from fourfold.core.summary import json_lists
from fourfold.core.wording import class_title
from fourfold.kinds.spans.reader import OUTCOMES, SpanReader
from fourfold.kinds.spans.settings import SpanSettings
from fourfold.metrics.evaluate import apply
from fourfold.metrics.names import MetricName, bracketed, named, parse_names
from fourfold.present.blocks import Block, TextTable, amount, number
from fourfold.present.data import Summary
from fourfold.present.page import Section

_RATES = ("precision", "recall", "f1")
_WORDING = {
    "precision": "Of the entities that the model marked, how many are right.",
    "recall": "Of the true entities, how many the model found.",
    "f1": "Precision and recall of entities in one number, which is high only when both are.",
    "accuracy": "Of all tokens, how many have the right tag. Most are O, so it flatters a model.",
}
_RULE = (
    "An entity is found only if both its ends and its type are right. A true one that is not has "
    "the wrong type (the ends are right), has a wrong boundary (a predicted one overlaps it), or "
    "is missed. A predicted one that overlaps no true one is spurious."
)


class SpanPresenter(Presenter[SpanReader]):
    TITLE = "Entity report"
    ROW_TITLES = {"accuracy": "accuracy (of tokens)"}  # noqa: RUF012 (a class variable)
    MOST_RESAMPLED_GROUPS = 200

    @property
    def _scheme(self) -> str | None:
        settings = self.reader.tally.header.settings
        assert isinstance(settings, SpanSettings)
        return settings.scheme

    def _rules(self) -> str:
        rules = f"strict {self._scheme}" if self._scheme else "conlleval's lenient rules"
        return f"Rows are tokens. Metrics are of entities, by {rules}."

    def lead(self) -> Iterator[str]:
        yield self._rules()
        yield from super().lead()

    def subtitle(self) -> str:
        return f". {self._rules()}"

    def tile_wording(self, name: MetricName) -> tuple[str, str]:
        title, sentence = super().tile_wording(name)
        return title, _WORDING.get(name.metric.name, sentence)

    def explanation(self) -> list[str]:
        outcomes = {name: amount(x.sum().item()) for name, x in self.reader.outcomes().items()}
        found = [
            f"{_RULE}\n  Here {outcomes['found']} are found, {outcomes['wrong_type']} have the "
            f"wrong type, {outcomes['wrong_boundary']} a wrong boundary, {outcomes['missed']} are "
            f"missed and {outcomes['spurious']} spurious."
        ]
        for name in self.headline:
            (title, sentence), value = self.tile_wording(name), self.reader.estimate(name).value
            found.append(
                f"{title} is {'undefined' if np.isnan(value) else number(value)}. {sentence}"
            )
        return found

    def tables(self) -> Iterator[Block]:
        yield from self._type_tables(self.top)

    def sections(self) -> Iterator[Section]:
        types, mistakes = self._type_tables(self.top)
        yield Section("Metrics", [replace(self.metric_table(), title="")])
        yield Section("Entities", [replace(types, footer=3), replace(mistakes, footer=1)])

    def _type_tables(self, top: int) -> tuple[TextTable, TextTable]:
        reader, digits, labels = self.reader, self.digits, self.reader.header.labels
        places, title = np.arange(len(labels)), "Types"
        counts = reader.entities.table.counts_of(places)
        values = [apply(named(name), counts) for name in (*_RATES, "support")]
        if len(labels) > top:
            places = np.argsort(values[2], kind="stable")[:top]
            title = f"Types: the {top:,} with the lowest F1, of {len(labels):,}"
        rows = [
            [
                class_title(reader, labels[at]),
                *(number(each[at].item(), digits) for each in values[:3]),
                amount(values[3][at].item()),
            ]
            for at in places
        ]
        support = values[3][[reader.classes.is_averaged(label) for label in labels]].sum()
        for average in ("micro", "macro", "weighted"):
            rates = (reader.estimate(named(name, average=average)).value for name in _RATES)
            cells = [number(value, digits) for value in rates]
            rows.append([f"{average} average", *cells, amount(support.item())])
        outcomes = np.stack(list(reader.outcomes().values()), axis=-1)
        mistakes = [
            *(
                [reader.label_text(labels[at]), *map(amount, outcomes[at].tolist())]
                for at in places
            ),
            ["all", *map(amount, outcomes.sum(axis=0).tolist())],
        ]
        return (
            TextTable(title, ["type", *_RATES, "support"], rows),
            TextTable("Mistakes", ["type", *(x.replace("_", " ") for x in OUTCOMES)], mistakes),
        )

    def add_details(self, summary: Summary) -> None:
        reader = self.reader
        summary |= {"spans": True, "scheme": self._scheme}
        summary["entities"] = {name: x.sum().item() for name, x in reader.outcomes().items()}
        if self.chosen:
            return
        labels = list(map(bracketed, reader.classes.handles()))
        counts = reader.entities.table.counts_of(np.arange(len(labels)))
        for name in parse_names([*_RATES, "support"]):
            keys = [name.metric.name + label for label in labels]
            summary["metrics"].update(zip(keys, json_lists(apply(name, counts)), strict=True))
        self.add_class_intervals(summary, _RATES)
