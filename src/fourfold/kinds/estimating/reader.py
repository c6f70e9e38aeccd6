"""From scores by predicted class to the counts that they lead one to expect."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from fourfold.core.reader import Ends, Purpose, Reader
from fourfold.errors import FourfoldError
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.kinds.estimating.calibration import middles
from fourfold.kinds.estimating.tally import EstimatingTally
from fourfold.metrics.counts import Array, ClassCounts, ConfusionTable, ratio
from fourfold.metrics.evaluate import apply, averaged, chosen_class, value_of_table
from fourfold.metrics.names import MetricName, named, parse_names
from fourfold.metrics.scores.ranking import UNDEFINED, Estimate, Ranking, mean_estimate
from fourfold.metrics.scores.reader import estimate_of

_OF_RANKINGS = ("roc_auc", "average_precision", "ks", "eer")
_OVERALL = ("rows", "accuracy", "error_rate", "balanced_accuracy")
_WITH_POSITIVE = "accuracy precision recall f1 roc_auc"
_WITHOUT_POSITIVE = "accuracy precision.macro recall.macro f1.macro roc_auc.macro"


def is_estimable(name: MetricName, single: bool) -> bool:
    metric = name.metric
    if metric.needs == "scores":
        return metric.name in _OF_RANKINGS and name.average != "micro"
    return metric.needs == "counts" and (metric.per_class or single or metric.name in _OVERALL)


def check_estimable(name: MetricName, single: bool) -> None:
    if not is_estimable(name, single):
        raise FourfoldError(
            f"{name} cannot be estimated without labels. What can: accuracy, a metric of a class's "
            "counts such as precision, recall or f1, roc_auc and average_precision."
        )


class EstimatingReader(Reader[EstimatingTally]):
    TALLY = EstimatingTally

    @cached_property
    def _predictions(self) -> ConfusionReader:
        return ConfusionReader(self.tally)

    def _expected(self, position: int) -> tuple[Ranking, Array]:
        """A class's ranking with the rows that it is expected to have, and its TP, FP, FN, TN."""
        label, source = self.header.labels[position], self._predictions.scores.source
        assert label is not None
        place = source.positions.get(label)
        found = source.ranking(place)
        # With one score a row, the negative class is ranked by the negated scores.
        scores = middles(found) * (-1 if source.single and not place else 1)
        chances = self.tally.settings.calibration.chances(label, scores)
        counts = np.stack([chances, 1 - chances]) @ np.stack([found.positives, found.negatives], 1)
        rows = found.positives + found.negatives
        expected = Ranking(found.least, found.greatest, chances * rows, (1 - chances) * rows, True)
        return expected, counts.T.ravel()

    @cached_property
    def counts(self) -> ClassCounts:
        """Each class against the rest, with no renormalising."""
        table = np.array([self._expected(at)[1] for at in range(len(self.header.labels))])
        tp, fp, fn, tn = table.T
        return ClassCounts(tp, fp, fn, tn, self.classes.averaged)

    def estimate(self, name: MetricName) -> Estimate:
        metric, single = name.metric, self.tally.settings.calibration.single
        check_estimable(name, single)
        if metric.name == "rows":
            return Estimate(self.rows, self.rows, self.rows)
        if not self.rows:
            return Estimate.exact(0) if metric.is_count else UNDEFINED
        if metric.needs == "scores":
            return Estimate.exact(self._of_rankings(name))
        counts = self.counts
        if metric.per_class and name.average:
            return Estimate.exact(averaged(name, counts).item())
        if metric.per_class:
            chosen = counts.counts_of(chosen_class(name, self.classes))
            return Estimate.exact(apply(name, chosen).item())
        if single:
            tp, fp, fn, tn = counts.counts_of(chosen_class(named("f1"), self.classes)).exact
            table = ConfusionTable.from_binary(tp, fp, fn, tn, self.classes)
            return Estimate.exact(value_of_table(name, table).item())
        if metric.name == "balanced_accuracy":
            if name.arguments.get("adjusted"):
                raise FourfoldError(f"{name} cannot be estimated. Use balanced_accuracy.")
            return self.estimate(named("recall", average="macro"))
        accuracy = ratio(counts.tp.sum(), self.total_weight).item()
        return Estimate.exact(accuracy if metric.name == "accuracy" else 1 - accuracy)

    def _of_rankings(self, name: MetricName) -> float:
        def of_class(position: int) -> Estimate:
            return estimate_of(name, self._expected(position)[0]) if position >= 0 else UNDEFINED

        if name.average is None:
            return of_class(int(chosen_class(name, self.classes)[0])).value
        if self.tally.settings.calibration.single:
            return of_class(self.classes.position(self.positive)).value
        covered = [at for at, x in enumerate(self.header.labels) if self.classes.is_averaged(x)]
        support = (self.counts.tp + self.counts.fn)[covered].tolist()
        weights = support if name.average == "weighted" else None
        return mean_estimate(list(map(of_class, covered)), weights).value

    def defaults(self, purpose: Purpose) -> list[MetricName]:
        names = (_WITHOUT_POSITIVE if self.positive is None else _WITH_POSITIVE).split()
        chosen = {"charts": names[:1], "gaps": [], "repr": [names[0], names[3]]}
        return parse_names(chosen.get(purpose, names))

    def require_certain(self, name: MetricName, *, each_group: bool = False) -> None:
        raise FourfoldError(
            f"{name} is only estimated here, from scores without labels, so it has no certain "
            "bounds and can pass no requirement. Check it on labelled rows, or alert on it with "
            f"a rule such as 'estimated {name} < 0.8'."
        )

    def lacks_for_interval(self, name: MetricName) -> str:
        return "it is an estimate, whose error only labels can show"

    def independent_interval(self, name: MetricName, level: float, seed: int = 0) -> Ends:
        raise FourfoldError(self.why_no_interval(name))
