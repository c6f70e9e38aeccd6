"""From a span tally to numbers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fourfold.core.class_methods import ClassReader
from fourfold.core.reader import Ends, Purpose
from fourfold.errors import FourfoldError
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.kinds.spans.settings import SpanSettings
from fourfold.kinds.spans.tags import parse_tag, type_of
from fourfold.kinds.spans.tally import SpanTally
from fourfold.metrics.counts import Array, ClassCounts
from fourfold.metrics.evaluate import chosen_class
from fourfold.metrics.names import MetricName, named, parse_names
from fourfold.metrics.scores.ranking import Estimate
from fourfold.tally.cells import Cells, Ints, pack
from fourfold.tally.header import Header
from fourfold.tally.settings import Settings
from fourfold.tally.vocabulary import positions
from fourfold.uncertainty.clusters import linearised

_OF_ENTITIES = (
    "precision", "recall", "f1", "fbeta", "iou", "fdr", "fnr", "fowlkes_mallows",
    "tp", "fp", "fn", "support", "predicted",
)  # fmt: skip
_OF_TOKENS = ("accuracy", "error_rate", "invalid_rate", "rows")
_MICRO = "f1.micro precision.micro recall.micro"
_USUAL: dict[Purpose, str] = {
    "headline": f"{_MICRO} f1.macro accuracy",
    "summary": f"{_MICRO} f1.macro precision.macro recall.macro f1.weighted precision.weighted "
    "recall.weighted accuracy",
    "groups": _MICRO,
    "charts": "f1.micro",
    "gaps": "f1.micro",
    "repr": "f1.micro",
}
_NO_ENTITY = "(no entity)"
OUTCOMES = ("found", "wrong_type", "wrong_boundary", "missed", "spurious")


class SpanReader(ClassReader[SpanTally]):
    TALLY, INDEPENDENT = SpanTally, "sentences"

    @cached_property
    def header(self) -> Header:
        """Its labels are the types."""
        header, settings = self.tally.header, self.tally.header.settings
        assert isinstance(settings, SpanSettings)
        found = filter(None, map(type_of, (*header.labels, *settings.numbered_tags)))
        types = tuple(sorted(set(found)) if settings.labels is None else dict.fromkeys(found))
        tags = {*header.labels, *settings.numbered_tags, "O"}
        excluded = tuple(x for x in settings.exclude if x not in tags or not parse_tag(x))
        names = {x: settings.names[x] for x in types if x in settings.names and not x.isdigit()}
        return replace(header, labels=types, settings=Settings(exclude=excluded, names=names))

    @cached_property
    def tokens(self) -> ConfusionReader:
        header, settings = self.bucketed.header, self.tally.header.settings
        assert isinstance(settings, SpanSettings)
        hints = replace(header.hints, items=self.INDEPENDENT)
        own = replace(header, settings=settings.of_tokens(header.labels), hints=hints)
        return ConfusionReader(ConfusionTally(own, self.bucketed["tokens"]))

    @cached_property
    def _types(self) -> Ints:
        """The place of each tag's type."""
        return positions(map(type_of, self.tally.header.labels), self.header.labels)

    @cached_property
    def entities(self) -> ConfusionReader:
        """A row for each pair with the same ends, and for each other entity of either side."""
        types, none, parts = self._types, len(self.header.labels), []
        for name in SpanTally.TABLES[1:]:
            cells = self.tally[name]
            truth, pred = types[cells.truth], types[cells.pred]
            if name != "aligned":
                (pred if name in ("cut", "missed") else truth)[:] = none
            parts.append(cells.with_keys(pack(cells.group, truth, pred)).sorted())
        settings = replace(self.header.settings, ignore=_NO_ENTITY)
        header = replace(self.header, labels=(*self.header.labels, _NO_ENTITY), settings=settings)
        return ConfusionReader(ConfusionTally(header, Cells.merged(parts)))

    def outcomes(self) -> dict[str, Array]:
        """For each type, the amount of its entities that had each outcome."""
        types, aligned = self._types, self.tally["aligned"]
        is_found = types[aligned.truth] == types[aligned.pred]
        others = (self.tally[name] for name in ("cut", "missed", "spurious"))
        found = {}
        tables = (aligned.where(is_found), aligned.where(~is_found), *others)
        for name, cells in zip(OUTCOMES, tables, strict=True):
            found[name] = np.zeros(len(self.header.labels), self.tally.row_cells.amounts.dtype)
            np.add.at(found[name], types[cells.truth], cells.amounts)
        return found

    def defaults(self, purpose: Purpose) -> list[MetricName]:
        has_invalid = self.tally.header.settings.misses and purpose in ("headline", "summary")
        return parse_names(_USUAL[purpose].split() + ["invalid_rate"] * has_invalid)

    def _source(self, name: MetricName) -> tuple[ConfusionReader, MetricName]:
        """With no type and no average, a metric is of all entities together."""
        if name.metric.name in _OF_TOKENS:
            return self.tokens, name
        if name.metric.name not in _OF_ENTITIES or name.average == "samples":
            raise FourfoldError(
                f"Entities have no {name}: they have no scores, and no true negatives. They have "
                f"{', '.join(_OF_ENTITIES)}. The snapshot's `tokens` has the metrics of tags."
            )
        is_bare = name.label is None and name.average is None
        return self.entities, replace(name, average="micro") if is_bare else name

    def estimate(self, name: MetricName) -> Estimate:
        reader, name = self._source(name)
        return reader.estimate(name)

    def by_group(self, names: Sequence[MetricName]) -> dict[MetricName, Array]:
        sources = {name: self._source(name) for name in names}
        return {name: reader.by_group([own])[own] for name, (reader, own) in sources.items()}

    def independent_interval(self, name: MetricName, level: float, seed: int = 0) -> Ends:
        reader, name = self._source(name)
        value, least = reader.estimate(name), reader.independent_interval(name, level, seed)
        products = self.tally["token_products"].ungrouped()
        sentences = int(products.rows[-1:].sum())
        if reader is self.tokens:
            tp, _, fn, _ = (x.sum(keepdims=True) for x in reader.table.counts.exact)
            invalid = (tp + fn) * reader.estimate(named("invalid_rate")).value
            counts, places = ClassCounts(tp, invalid, fn, 0 * tp), np.zeros(1, np.int64)
            spread = linearised(name, counts, 0, places, products, sentences)
        else:
            counts = reader.table.counts_of(np.arange(len(self.header.labels)))
            at = None if name.average else int(chosen_class(name, reader.classes)[0])
            products = self.tally["products"].ungrouped()
            spread = linearised(name, counts, at, self._types, products, sentences)
        return spread.interval(name, value, level, least)

    def class_counts(self, name: MetricName, positions: Array | None) -> tuple[ClassCounts, Array]:
        return self._source(name)[0].class_counts(name, positions)

    def each(self, name: MetricName) -> list[Estimate]:
        return [self.estimate(name.of(label)) for label in self.header.labels]
