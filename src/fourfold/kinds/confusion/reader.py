"""From a confusion tally to numbers."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from fourfold.core.class_methods import ClassReader
from fourfold.core.reader import Ends, Purpose
from fourfold.errors import FourfoldError, listed, multilabel_counter, option, shown, warn
from fourfold.inputs.labels import Label
from fourfold.kinds.confusion.building import mergeable_group
from fourfold.kinds.confusion.tally import ConfusionTally, resolve
from fourfold.limits import check_limit
from fourfold.metrics.classes import Classes
from fourfold.metrics.counts import Array, ClassCounts, ConfusionTable
from fourfold.metrics.evaluate import chosen_class, value_of_table
from fourfold.metrics.names import MetricName, parse_names
from fourfold.metrics.scores.ranking import Estimate
from fourfold.metrics.scores.reader import ScoreReader
from fourfold.metrics.scores.source import ScoreSource
from fourfold.uncertainty.intervals import closed_form, count_intervals
from fourfold.uncertainty.scores import interval_of_scores, lacking_sums

_CLASSES_AT_ONCE = 1 << 18

_OVERALL = "accuracy balanced_accuracy mcc kappa"
_AVERAGED = " ".join(
    f"{metric}.{average}"
    for metric in ("precision", "recall", "f1", "iou")
    for average in ("macro", "micro", "weighted")
)
_POSITIVE = "precision recall f1 specificity npv fpr fnr selection_rate iou tp fp fn tn"
_WITH_POSITIVE: dict[Purpose, str] = {
    "headline": "accuracy precision recall f1 specificity balanced_accuracy mcc kappa",
    "summary": f"{_OVERALL} {_POSITIVE} {_AVERAGED}",
    "groups": "accuracy precision recall selection_rate fpr fnr",
    "charts": "fpr fnr",
    "gaps": "selection_rate fpr fnr",
    "repr": "accuracy f1",
}
_WITHOUT_POSITIVE: dict[Purpose, str] = {
    "headline": "accuracy balanced_accuracy f1.macro mcc kappa",
    "summary": f"{_OVERALL} {_AVERAGED}",
    "groups": "accuracy balanced_accuracy f1.macro",
    "charts": "accuracy balanced_accuracy",
    "gaps": "accuracy f1.macro",
    "repr": "accuracy f1.macro",
}


class ConfusionReader(ClassReader[ConfusionTally]):
    TALLY = ConfusionTally

    def resolved(self, counted: ConfusionTally) -> ConfusionTally:
        return resolve(counted)

    @cached_property
    def table(self) -> ConfusionTable:
        """Of all groups together."""
        return ConfusionTable.from_cells(self.tally.cells.ungrouped(), self.classes)

    @cached_property
    def scores(self) -> ScoreReader:
        cells, labels = self.tally.cells, self.header.labels
        truths = np.bincount(cells.truth, cells.amounts, len(labels)).tolist()
        source = ScoreSource(self.header, self.tally.scores, dict(zip(labels, truths, strict=True)))
        return ScoreReader(source, self.classes)

    def defaults(self, purpose: Purpose) -> list[MetricName]:
        usual = _WITHOUT_POSITIVE if self.positive is None else _WITH_POSITIVE
        counts = usual[purpose].split() if self.header.predicted else []
        scored = self.scores.usual_names()
        if purpose in ("headline", "summary"):
            counts += ["invalid_rate"] * (self.header.settings.misses and bool(counts))
            return parse_names(counts + scored)
        if purpose == "groups" or (purpose == "charts" and not counts):
            return parse_names(counts + scored[:1])
        return parse_names(counts)

    def estimate(self, name: MetricName) -> Estimate:
        if name.metric.needs == "scores":
            return self.scores.estimate(name)
        value = value_of_table(name, self.table_for(name)).item()
        return Estimate(value, value, value)

    def require_certain(self, name: MetricName, *, each_group: bool = False) -> None:
        """Counts that were shared out at a threshold must not pass for certain."""
        estimate = self.tally.estimate
        if name.metric.needs == "scores" or estimate is None or not (estimate.whole or each_group):
            return
        advice = f"Count with {option('threshold')} to have them exactly"
        if estimate.exact_threshold is not None and not each_group:
            advice += f", or use at_threshold({estimate.exact_threshold!r}), which is inside no bin"
        raise FourfoldError(
            f"{name} has no certain bounds, since at_threshold cut through a bin of the score "
            f"sketch and had to estimate these counts. {advice}."
        )

    def lacks_for_interval(self, name: MetricName) -> str:
        return super().lacks_for_interval(name) or lacking_sums(name, self.tally.scores)

    def independent_interval(self, name: MetricName, level: float, seed: int = 0) -> Ends:
        if name.metric.needs == "scores":
            return interval_of_scores(name, self.scores, self.class_squares, level)
        return count_intervals([name], self.table_for(name), level, seed)[0]

    def independent_intervals(
        self, names: Sequence[MetricName], level: float
    ) -> dict[MetricName, Ends]:
        """The metrics of counts share their draws."""
        counts = self._count_names(names)
        found = dict(zip(counts, count_intervals(counts, self.table, level), strict=True))
        return {x: found.get(x) or self.independent_interval(x, level) for x in names}

    @cached_property
    def class_squares(self) -> Array:
        """For each class that has scores, the sum of the squares of its rows' weights."""
        cells, labels = self.tally.cells, self.header.labels
        squares = cells.rows if cells.squares is None else cells.squares
        found = dict(zip(labels, np.bincount(cells.truth, squares, len(labels)), strict=True))
        return np.array([found.get(label, 0.0) for label in self.scores.source.labels])

    def group_tally(self, code: int) -> ConfusionTally:
        return mergeable_group(self.counted, super().group_tally(code))

    def group_tables(self) -> Iterator[ConfusionTable]:
        """Tables with an axis of groups, in order, and few enough groups in each to stay small."""
        cells, count = self.tally.cells, len(self.header.groups)
        group, truth, pred = cells.group, cells.truth, cells.pred
        step = max(_CLASSES_AT_ONCE // max(len(self.table.occurring), 1), 1)
        for first in range(0, count, step):
            part = slice(*np.searchsorted(group, [first, first + step]))
            yield ConfusionTable(
                self.classes,
                truth[part],
                pred[part],
                cells.amounts[part],
                group[part] - first,
                min(step, count - first),
                cells.rows[part],
                None if cells.squares is None else cells.squares[part],
            )

    def by_group(self, names: Sequence[MetricName]) -> dict[MetricName, Array]:
        parts: dict[MetricName, list[Array]] = {name: [] for name in self._count_names(names)}
        for table in self.group_tables() if parts else ():
            for name, values in parts.items():
                values.append(value_of_table(name, table))
        found = super().by_group([name for name in names if name not in parts])
        for name, values in parts.items():
            whole = np.concatenate(values or [np.zeros(0)])
            found[name] = np.broadcast_to(whole, (3, len(whole)))
        return {name: found[name] for name in names}

    def quick_intervals(self, names: Sequence[MetricName], level: float) -> dict[MetricName, Array]:
        found: dict[MetricName, list[Array]] = {}
        for table in self.group_tables():
            for name in names:
                if name.metric.needs == "counts" and (ends := closed_form(name, table, level)):
                    found.setdefault(name, []).append(np.stack(ends, axis=-1))
        return {name: np.concatenate(parts) for name, parts in found.items()}

    def proportions(self, name: MetricName) -> Array | None:
        if (proportion := name.metric.proportion) is None or name.average is not None:
            return None

        def parts(table: ConfusionTable) -> Array:
            if not name.metric.per_class:
                return np.stack([*proportion(table), table.total])
            hits, trials = proportion(table.counts_of(chosen_class(name, table.classes)))
            return np.stack([hits[..., 0], trials[..., 0], table.total])

        return np.concatenate([parts(table) for table in self.group_tables()], axis=-1)

    def class_counts(self, name: MetricName, positions: Array | None) -> tuple[ClassCounts, Array]:
        table = self.table_for(name)
        if positions is None:
            return table.counts, table.occurring
        return table.counts_of(positions), positions

    def each(self, name: MetricName) -> list[Estimate]:
        return self.scores.each(name)

    def table_for(self, what: MetricName | str) -> ConfusionTable:
        """The table, once it is clear that it can answer for `what`."""
        name = what if isinstance(what, MetricName) else None
        over_labels = name and name.average == "samples" and name.metric.needs == "counts"
        if name and (name.metric.needs == "multilabel" or over_labels):
            raise FourfoldError(f"{name} is for several labels a row. Use {multilabel_counter()}.")
        if not self.header.predicted and not (name and name.metric.truth_only):
            raise FourfoldError(
                f"{what} needs predictions, and these rows have only raw scores. Count with "
                f"{option('threshold')} or pass pred, or choose a threshold now with "
                "at_threshold(t)."
            )
        if name and name.metric.name == "kappa" and name.arguments["weights"]:
            self._warn_of_unclear_order()
        return self.table

    def _count_names(self, names: Sequence[MetricName]) -> list[MetricName]:
        """Those that are not of scores, once it is clear that the table can answer for them."""
        counts = [name for name in names if name.metric.needs != "scores"]
        for name in counts:
            self.table_for(name)
        return counts

    def _warn_of_unclear_order(self) -> None:
        labels = self.header.labels[: self.classes.size]
        if self.classes.size < len(self.header.labels):
            warn("Weighted kappa takes an invalid or ignored prediction as past the last class.")
        scale = [x for x in self.header.hints.scale or () if x != self.header.settings.ignore]
        if self.header.settings.labels is not None or list(labels) == scale or len(labels) < 3:
            return
        first, last = labels[0], labels[-1]
        if not (isinstance(first, int) and isinstance(last, int) and last - first < len(labels)):
            warn(
                "Weighted kappa takes the labels as evenly spaced, in the order "
                f"{listed(labels)}. Declare the whole scale, in order, with {option('labels')}."
            )

    def dense(self, table: ConfusionTable) -> Array:
        """A new matrix, with truth in rows."""
        size = len(table.classes.labels)
        what = f"cells, for a matrix of {size:,} labels,"
        advice = "Use to_arrow() for the non-zero cells, or most_confused() for the worst."
        check_limit(self.header.limits, "matrix_cells", size * size, what, advice)
        try:
            matrix = np.zeros((size, size), table.amounts.dtype)
        except MemoryError:
            raise FourfoldError(f"A matrix of {size:,} labels is beyond memory. {advice}") from None
        places = table.truth * size
        places += table.pred
        matrix.reshape(-1)[places] = table.amounts
        return matrix

    def most_confused(self, top: int | None) -> list[tuple[Label | None, Label | None, float]]:
        table, labels = self.table_for("most_confused"), self.header.labels
        wrong = np.flatnonzero(table.truth != table.pred)
        order = np.argsort(-table.amounts[wrong], kind="stable")
        return [
            (labels[table.truth[at]], labels[table.pred[at]], table.amounts[at].item())
            for at in wrong[order[:top]]
        ]

    def thresholded_class(self, purpose: str, label: object) -> int:
        """The position, among the scored classes, of the one that a threshold is to cut."""
        position, source = self.scores.chosen(purpose, label), self.scores.source
        if source.whole is None or position == 1:
            return 1
        if position is None or source.single:
            raise FourfoldError(
                f"No score is that of {shown(self.positive if label is None else label)}, "
                f"so {purpose} has nothing to cut. Pass the label of a class that has scores."
            )
        return position

    def two_classes(self, position: int) -> Classes:
        """A scored class against the rest."""
        scored = self.scores.source.labels or (0, 1)
        label = scored[position]
        if len(scored) > 2:
            return Classes((f"not {label}", str(label)), str(label))
        return Classes(
            tuple(x for x in self.classes.labels if x in scored), label, self.header.settings
        )
