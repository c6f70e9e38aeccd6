"""From a multilabel tally to numbers."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from fourfold.core.class_methods import ClassReader
from fourfold.core.reader import Ends, Purpose
from fourfold.errors import FourfoldError, listed, option, worded
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.kinds.multilabel.intervals import LabelSetSample
from fourfold.kinds.multilabel.parts import label_counts, of_label
from fourfold.kinds.multilabel.tally import INVALID_BIT, RANKING_METRICS, MultilabelTally
from fourfold.metrics.classes import ABSENT
from fourfold.metrics.counts import Array, ClassCounts, ratio
from fourfold.metrics.evaluate import apply, averaged, in_averages
from fourfold.metrics.names import MetricName, parse_names
from fourfold.metrics.scores.ranking import UNDEFINED, Estimate, Ranking, mean_estimate
from fourfold.metrics.scores.reader import estimate_of
from fourfold.metrics.scores.source import ScoreSource, require_curves, require_score_type
from fourfold.tally.header import Header
from fourfold.tally.merge import typed
from fourfold.tally.scores import ScoreTally, Summaries
from fourfold.tally.settings import ScoreLayout
from fourfold.tally.sketch import merge_sketches
from fourfold.uncertainty.scores import lacking_sums

AVERAGES = ("micro", "macro", "weighted", "samples")
RANKED = ("roc_auc", "average_precision")

_OF_WHOLE_ROWS = ("accuracy", "error_rate", "hamming_loss", "invalid_rate")
_OF_EVERY_CELL = ("log_loss", "cross_entropy", "brier", "hinge", "ece", "mce")
_HEADLINE = ("f1.micro", "f1.macro", "f1.samples", "accuracy", "hamming_loss")
_AVERAGED = [f"{x}.{average}" for x in ("precision", "recall", "f1", "iou") for average in AVERAGES]
_MOST_SHOWN: dict[Purpose, int] = {"groups": len(_HEADLINE), "charts": 2, "gaps": 0, "repr": 2}


class MultilabelReader(ClassReader[MultilabelTally]):
    TALLY = MultilabelTally

    def resolved(self, counted: MultilabelTally) -> MultilabelTally:
        return typed(counted)

    @cached_property
    def _known(self) -> dict[tuple[MetricName, int], Estimate]:
        return {}

    def defaults(self, purpose: Purpose) -> list[MetricName]:
        counts = ("accuracy", "hamming_loss", *_AVERAGED) if purpose == "summary" else _HEADLINE
        counts += ("invalid_rate",) * self.header.settings.misses
        names = [x for x in counts if not (x.endswith("samples") and self.excludes)]
        names *= self.header.predicted
        if score_type := self.header.settings.score_type:
            ranked = RANKED * self.header.settings.curves
            names += [f"{name}.{average}" for name in ranked for average in ("macro", "micro")]
            names += [*RANKING_METRICS, *(("log_loss", "brier") if score_type != "raw" else ())]
        return parse_names(names[: _MOST_SHOWN.get(purpose)])

    @property
    def excludes(self) -> bool:
        """Whether averages cover other labels than the sizes of rows do."""
        return self.classes.averaged is not None

    def of_label(self, position: int) -> ConfusionReader:
        return ConfusionReader(of_label(self.bucketed, position))

    @cached_property
    def table(self) -> Array:
        """For each label, TN, FP, FN and TP: weights where there are any, and otherwise rows."""
        rows, pairs = label_counts(self.tally)
        return rows if pairs is None else pairs[..., 0].copy()

    @cached_property
    def counts(self) -> ClassCounts:
        tn, fp, fn, tp = self.table.T
        return ClassCounts(tp, fp, fn, tn, self.classes.averaged)

    @cached_property
    def sizes(self) -> tuple[Array, Array]:
        """Hits, extra labels, missed labels and whether invalid; the amount of each sort of row."""
        sizes = self.tally.sizes.ungrouped()
        hits, *wrong = sizes.codes
        invalid = hits // INVALID_BIT * self.header.settings.misses
        return np.stack([hits - invalid * INVALID_BIT, *wrong, invalid]), sizes.cells.amounts

    def class_counts(self, name: MetricName, positions: Array | None) -> tuple[ClassCounts, Array]:
        self.require_predictions(name)
        if positions is None:
            return self.counts, np.arange(len(self.classes.labels))
        return self.counts.counts_of(positions), positions

    def lacks_for_interval(self, name: MetricName) -> str:
        return super().lacks_for_interval(name) or lacking_sums(name, self.tally.scores)

    def independent_interval(self, name: MetricName, level: float, seed: int = 0) -> Ends:
        """Rows are taken as independent, and their labels not."""
        value = self.estimate(name)
        if not self.rows or math.isnan(value.value) or name.metric.name == "rows":
            return value.value, value.value
        low, high = LabelSetSample(self, level, seed).interval(name, value)
        return min(low, value.value), max(high, value.value)

    def estimate(self, name: MetricName) -> Estimate:
        metric = name.metric
        if metric.needs in ("scores", "multilabel"):
            return self._of_scores(name)
        if metric.name == "rows":
            return Estimate(*[self.tally.rows] * 3)
        self.require_predictions(name)
        if metric.name in _OF_WHOLE_ROWS or name.average == "samples":
            value = self.over_rows(name, *self.sizes)
        elif not metric.per_class:
            raise self._for_one_label_a_row(name)
        elif name.average is not None:
            value = averaged(name, self.counts)
        else:
            value = apply(name, self.counts.counts_of(np.array([self.position(name)])))[0]
        return Estimate(*[value.item()] * 3)

    def require_predictions(self, what: MetricName | str) -> None:
        truth_only = isinstance(what, MetricName) and what.metric.truth_only
        if not (self.header.predicted or truth_only):
            raise FourfoldError(
                f"{what} needs predictions, and these rows have only raw scores. Count with "
                f"{option('threshold')} or pass pred. best_thresholds() can find one for each "
                "label."
            )

    def position(self, name: MetricName) -> int:
        """The place of the name's label, which it must have."""
        if name.label is not None:
            return self.classes.position(name.label)
        if len(self.classes.labels) < 2:
            return 0 if self.classes.labels else ABSENT
        averages = [*name.metric.averages]
        if averages and name.metric.needs == "counts":
            averages.append("samples")
        first = self.classes.labels[0]
        choices = [*(f"{name}.{average}" for average in averages), str(name.of(first))]
        keyword = f'average="{averages[0]}", ' if averages else ""
        in_a_method = f" (in a method: {keyword}average=None or label={first!r})"
        raise FourfoldError(
            f"{name} is for one label, and there are several ({listed(self.classes.labels)}). Ask "
            f"for {', '.join(choices)}{worded(in_a_method, '')}."
        )

    def row_counts(self, sizes: Array) -> ClassCounts:
        """The four counts of each sort of row, over its labels."""
        hits, extra, missed, _ = sizes
        rest = np.maximum(len(self.classes.labels) - hits - extra - missed, 0)
        return ClassCounts(hits, extra, missed, rest)

    def over_rows(
        self, name: MetricName, sizes: Array, amounts: Array, fill: float | None = None
    ) -> Array:
        """A metric that the sizes of rows suffice for. `amounts` may have leading axes."""
        counts = self.row_counts(sizes)
        wrong = counts.fp + counts.fn
        if name.average == "micro":
            unseen = len(self.classes.labels) - int(in_averages(self.counts).sum())
            parts = (counts.tp, counts.fp, counts.fn, counts.tn - unseen)
            return apply(name, ClassCounts(*(amounts @ part for part in parts)))
        values: Array
        if name.average == "samples" and self.excludes:
            raise FourfoldError(
                f"{name} takes each row's labels together, so {option('exclude')} cannot leave one "
                "out. Use the micro or macro average, or count only the labels that you want."
            )
        if name.average == "samples":
            values = apply(name, counts)
            if fill is None:
                fill = 0.0 if name.metric.zero_division else math.nan
            values = np.where(np.isnan(values), fill, values)
        elif name.metric.name == "hamming_loss":
            values = ratio(wrong, len(self.classes.labels))
        elif name.metric.name == "invalid_rate":
            values = sizes[3]
        else:
            values = (wrong + sizes[3] > 0) == (name.metric.name == "error_rate")
        known = ~np.isnan(values)
        return ratio((amounts[..., known] * values[known]).sum(-1), amounts[..., known].sum(-1))

    def _for_one_label_a_row(self, name: MetricName) -> FourfoldError:
        example = self.classes.labels[0] if self.classes.labels else "cat"
        return FourfoldError(
            f"{name} is not defined for several labels a row. For one label against its absence, "
            f'use per_label[{example!r}].metric("{name}").'
        )

    def _of_scores(self, name: MetricName) -> Estimate:
        metric, scores = name.metric, self.tally.scores
        (require_curves if metric.per_class else require_score_type)(self.header.settings, name)
        if not (metric.per_class or metric.name in (*RANKING_METRICS, *_OF_EVERY_CELL)):
            raise self._for_one_label_a_row(name)
        if scores is None:
            return UNDEFINED
        if metric.name in RANKING_METRICS:
            sums = self.tally.ranking.ungrouped().amounts
            total = self.sizes[1].sum()
            return Estimate.exact(sums[RANKING_METRICS.index(metric.name)] / total)
        if not metric.per_class:
            return estimate_of(name, self.every_cell)
        covered = self.covered
        if name.average == "micro":
            return estimate_of(name, self.pooled_ranking()) if covered else UNDEFINED
        if name.average is None:
            return self._of_label(name, self.position(name))
        support = (self.counts.tp + self.counts.fn)[covered].tolist()
        each = [self._of_label(name, at) for at in covered]
        return mean_estimate(each, support if name.average == "weighted" else None)

    @property
    def covered(self) -> list[int]:
        """The places of the labels that averages cover."""
        return [at for at, x in enumerate(self.classes.labels) if self.classes.is_averaged(x)]

    def pooled_ranking(self) -> Ranking:
        return (self._pooled(self.covered) if self.excludes else self.every_cell).ranking(1)

    def each(self, name: MetricName) -> list[Estimate]:
        """A ranking metric for every label, in order."""
        require_curves(self.header.settings, name)
        return [self._of_label(name, at) for at in range(len(self.classes.labels))]

    def _of_label(self, name: MetricName, position: int) -> Estimate:
        if (scores := self.tally.scores) is None:
            return UNDEFINED
        key = (replace(name, average=None, label=None), position)
        if key not in self._known:
            self._known[key] = estimate_of(name, Ranking.of(scores.whole.sketches, position, 1))
        return self._known[key]

    @cached_property
    def every_cell(self) -> ScoreSource:
        return self._pooled(None)

    def _pooled(self, places: list[int] | None) -> ScoreSource:
        """The scores of some labels, or of all, as those of one two-class problem."""
        assert self.tally.scores is not None
        scores = self.tally.scores.whole
        parts = [scores] if places is None else [scores.between(at, at + 1) for at in places or [0]]
        together = [(part, np.zeros(len(part), np.int64)) for part in parts]
        pooled = Summaries.merged(together, 1, len(scores.sketches.bins) + 1, merge_sketches)
        header = Header(self.header.settings, labels=(0, 1), layout=ScoreLayout((0, 1), True))
        truths = self.table.reshape(-1, 2, 2).sum(axis=(0, 2), dtype=np.float64)
        return ScoreSource(header, ScoreTally(pooled), {0: truths[0], 1: truths[1]})
