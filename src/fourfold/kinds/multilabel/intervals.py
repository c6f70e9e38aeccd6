"""Intervals for rows with any number of labels. Rows are independent, and their labels are not."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fourfold.core.reader import Ends
from fourfold.kinds.multilabel.parts import label_counts
from fourfold.kinds.multilabel.tally import RANKING_METRICS
from fourfold.metrics.classes import Classes
from fourfold.metrics.counts import Array, ClassCounts, ConfusionTable, ratio
from fourfold.metrics.evaluate import averaged
from fourfold.metrics.names import MetricName
from fourfold.metrics.scores.ranking import Estimate, Ranking
from fourfold.uncertainty.clusters import share_interval
from fourfold.uncertainty.intervals import (
    REPLICATES,
    count_intervals,
    effective_trials,
    gamma_parameters,
)
from fourfold.uncertainty.ranking import SampledRanking, mean_interval, ranking_interval, z_of
from fourfold.uncertainty.scores import interval_of_sums

if TYPE_CHECKING:
    from fourfold.kinds.multilabel.reader import MultilabelReader

_DRAWS_AT_ONCE, _FULLY_DRAWN_SIZES = 1_000_000, 5_000
_WITHOUT_NEGATIVES = ("precision", "recall", "f1", "fbeta", "iou", "fdr", "fnr", "fowlkes_mallows")


@dataclass(frozen=True)
class LabelSetSample:
    reader: "MultilabelReader"
    level: float
    seed: int

    def interval(self, name: MetricName, value: Estimate) -> Ends:
        reader, metric = self.reader, name.metric
        if metric.per_class and name.average is None:
            own = reader.of_label(reader.position(name))
            return own.independent_interval(replace(name, label=None), self.level, self.seed)
        if metric.name in RANKING_METRICS:
            # No value within these ends varies more than one that is always at one of them.
            most = len(reader.classes.labels) if metric.name == "coverage_error" else 1
            rows = reader.sizes[1].sum() ** 2 / self.row_squares.sum()
            low, high = share_interval(value.value / most, z_of(self.level) ** 2 / rows)
            return low * most, high * most
        if metric.needs == "scores":
            return self._of_scores(name, value)
        if metric.name in ("accuracy", "error_rate", "invalid_rate"):
            total, squares = reader.sizes[1].sum(), self.row_squares.sum()
            hit_squares = reader.over_rows(name, reader.sizes[0], self.row_squares) * squares
            trials = effective_trials(value.value * total, total, hit_squares, squares)
            return share_interval(value.value, z_of(self.level) ** 2 / float(trials))
        if name.average in ("macro", "weighted") or (name.average and reader.excludes):
            return self._over_labels(name, value.value)
        return self._over_rows(name)

    @cached_property
    def row_squares(self) -> Array:
        """For each sort of row, the sum of the squares of the weights."""
        cells = self.reader.tally.sizes.ungrouped().cells
        return cells.rows if cells.squares is None else cells.squares

    @cached_property
    def label_squares(self) -> Array:
        """The same for each label's TN, FP, FN and TP."""
        rows, weights = label_counts(self.reader.tally)
        return rows if weights is None else weights[..., 2]

    @cached_property
    def shared(self) -> float:
        """How many times the variance of a mean over labels is what independent ones would give.

        It is taken from how a row's mistakes bunch. That shows only some of what labels share, so
        the excess is doubled.
        """
        reader, width = self.reader, len(self.reader.classes.labels)
        (sizes, amounts), counts = reader.sizes, reader.counts
        ratios = []
        for of_rows, of_labels in (
            (sizes[1] + sizes[2], counts.fp + counts.fn),
            (sizes[0], counts.tp),
        ):
            mean, shares = np.average(of_rows, weights=amounts), of_labels / amounts.sum()
            spread = np.average((of_rows - mean) ** 2, weights=amounts)
            ratios.append(np.nan_to_num(ratio(spread, (shares * (1 - shares)).sum()), nan=1))
        return float(np.clip(2 * max(ratios) - 1, 1, width)) if reader.header.predicted else width

    def _of_scores(self, name: MetricName, value: Estimate) -> Ends:
        reader, covered = self.reader, self.reader.covered
        squares = self.label_squares.reshape(-1, 2, 2).sum(axis=2, dtype=np.float64)
        if not name.metric.per_class:
            totals = squares.sum(axis=0)
            return interval_of_sums(name, reader.every_cell, totals, self.level, self.shared)
        if name.average == "micro":
            negatives, positives = squares[covered].sum(axis=0) * self.shared
            pooled = SampledRanking(reader.pooled_ranking(), (positives, negatives))
            return ranking_interval(name, pooled, self.level)
        assert reader.tally.scores is not None
        sketches = reader.tally.scores.whole.sketches
        samples = [
            SampledRanking(Ranking.of(sketches, at, 1), (squares[at, 1], squares[at, 0]))
            for at in covered
        ]
        support = (reader.counts.tp + reader.counts.fn)[covered]
        weights = support if name.average == "weighted" else None
        return mean_interval(name, value, samples, weights, self.level, self.shared)

    def _over_labels(self, name: MetricName, value: float) -> Ends:
        """As if labels were independent, and then widened."""
        reader, covered = self.reader, np.array(self.reader.covered)
        amounts, squares = reader.table[covered], self.label_squares[covered]
        if name.metric.name in _WITHOUT_NEGATIVES:
            # As one label a row, with a last class, outside the average, for the label's absence.
            own, none = np.arange(len(covered)), np.full(len(covered), len(covered))
            truth, pred = np.concatenate([none, own, own]), np.concatenate([own, none, own])
            amounts, squares = amounts[:, 1:].T.ravel(), squares[:, 1:].T.ravel()
            settings = replace(reader.header.settings, ignore=len(covered), exclude=(), names={})
            classes, kept = Classes(tuple(range(len(covered) + 1)), None, settings), amounts > 0
            table = ConfusionTable(classes, truth[kept], pred[kept], amounts[kept])
            table = replace(table, squares=squares[kept] if reader.tally.weighted else None)
            low, high = count_intervals([name], table, self.level, self.seed)[0]
        else:
            unit = squares.sum() / amounts.sum() / len(covered)
            shapes, scale = gamma_parameters(
                amounts + unit / 2, squares + unit**2 * len(covered) / 2
            )
            count = max(min(REPLICATES, _DRAWS_AT_ONCE // shapes.size), REPLICATES // 10)
            draws = np.random.default_rng(self.seed).standard_gamma(shapes, (count, *shapes.shape))
            tn, fp, fn, tp = np.moveaxis(draws * scale, -1, 0)
            low, high = self._central(averaged(name, ClassCounts(tp, fp, fn, tn)))
        more, (least, most) = (high - low) / 2 * (self.shared**0.5 - 1), name.metric.range
        return max(low - more, least), min(high + more, most)

    def _over_rows(self, name: MetricName) -> Ends:
        """A Bayesian bootstrap of whole rows, for a metric of their sizes."""
        (sizes, amounts), squares = self.reader.sizes, self.row_squares
        unit = squares.sum() / amounts.sum()
        # Half a row with one hit, one extra label or one miss, so that no sample seems certain.
        sizes = np.hstack([sizes, np.eye(4, 3, dtype=np.int64)])
        shapes, scale = gamma_parameters(
            np.append(amounts, [unit / 2] * 3), np.append(squares, [unit**2 / 2] * 3)
        )
        count = max(int(REPLICATES * min(_FULLY_DRAWN_SIZES / len(shapes), 1)), REPLICATES // 5)
        step, random = (
            min(max(_DRAWS_AT_ONCE // len(shapes), 1), count),
            np.random.default_rng(self.seed),
        )
        draws = (random.standard_gamma(shapes, (step, len(shapes))) for _ in range(0, count, step))
        return self._central(
            np.concatenate([self.reader.over_rows(name, sizes, x * scale) for x in draws])
        )

    def _central(self, draws: Array) -> Ends:
        if not len(draws := draws[np.isfinite(draws)]):
            return math.nan, math.nan
        low, high = np.quantile(draws, [(1 - self.level) / 2, (1 + self.level) / 2]).tolist()
        return low, high
