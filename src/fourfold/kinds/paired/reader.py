"""From joint counts to numbers. Every metric is read as B minus A."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fourfold.core.reader import Ends, Purpose, Reader
from fourfold.errors import FourfoldError
from fourfold.inputs.labels import Label
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.kinds.confusion.tally import with_scored_labels
from fourfold.kinds.paired.tally import PairedTally
from fourfold.metrics.counts import Array
from fourfold.metrics.names import MetricName, parse_names
from fourfold.metrics.scores.ranking import Estimate
from fourfold.tally.joint_cells import JointCells
from fourfold.tally.merge import on_its_scale, typed
from fourfold.uncertainty import paired
from fourfold.uncertainty.paired import PairedTable
from fourfold.uncertainty.paired_scores import PairedScores

Change = tuple[Label | None, Label | None, float]
"""A truth, the wrong prediction, and how often only one model made it."""


@dataclass(frozen=True)
class Difference:
    """One metric for both models. `value`, `low` and `high` are B minus A."""

    value: float
    low: float
    high: float
    p_value: float
    a: float
    b: float


@dataclass(frozen=True)
class McNemar:
    """Whether one model is right more often, from the rows where exactly one is."""

    statistic: float
    p_value: float
    both_right: int
    fixed: int
    broke: int
    both_wrong: int


class PairedReader(Reader[PairedTally]):
    TALLY = PairedTally

    def __init__(self, counted: PairedTally) -> None:
        super().__init__(counted)
        self._last: dict[bool, tuple[object, dict[MetricName, list[Difference]]]] = {}

    def resolved(self, counted: PairedTally) -> PairedTally:
        tally = typed(counted)
        header, places = with_scored_labels(tally.header)
        return on_its_scale(replace(tally, header=header, joint=tally.joint.recoded(places, None)))

    @cached_property
    def models(self) -> tuple[ConfusionReader, ConfusionReader]:
        a, b = self.counted.models()
        return ConfusionReader(a), ConfusionReader(b)

    @cached_property
    def whole(self) -> PairedTable:
        return self._table(self.tally.joint.ungrouped(), 1)

    @cached_property
    def grouped(self) -> PairedTable:
        return self._table(self.tally.joint, max(len(self.header.groups), 1))

    def _table(self, joint: JointCells, groups: int) -> PairedTable:
        (b, truth, a), cells = joint.codes, joint.cells
        amounts, classes = cells.amounts, self.models[0].classes
        return PairedTable(classes, truth, a, b, amounts, cells.group, groups, cells.squares)

    def defaults(self, purpose: Purpose) -> list[MetricName]:
        usual = [x for x in self.models[0].defaults("headline") if x.metric.name != "ece"]
        if purpose in ("headline", "summary", "gaps"):
            return [] if purpose == "gaps" else usual
        # These need no resampling, so that any number of groups is quick.
        binary = () if self.positive is None else ("recall", "fpr")
        return parse_names(["accuracy", *binary]) if self.header.predicted else usual[:1]

    def estimate(self, name: MetricName) -> Estimate:
        a, b = (model.estimate(name) for model in self.models)
        return Estimate(b.value - a.value, b.low - a.high, b.high - a.low)

    def lacks_for_interval(self, name: MetricName) -> str:
        return self.models[0].lacks_for_interval(name)

    def independent_interval(self, name: MetricName, level: float, seed: int = 0) -> Ends:
        low, high, _ = self._independent_ends([name], level, seed)[0][:, 0].tolist()
        return low, high

    def interval(self, name: MetricName, level: float, seed: int = 0) -> Ends:
        found = self.difference(name, level, seed)
        return found.low, found.high

    def difference(self, name: MetricName, level: float | None, seed: int = 0) -> Difference:
        if level is not None and (reason := self.why_no_interval(name)):
            raise FourfoldError(f"{reason} For the difference alone, pass level=None.")
        return self.differences([name], level, seed)[name]

    def intervals(self, names: Sequence[MetricName], level: float) -> dict[MetricName, Ends]:
        found = self.differences(names, level)
        return {name: (x.low, x.high) for name, x in found.items() if self.has_interval(name)}

    def by_group(self, names: Sequence[MetricName]) -> dict[MetricName, Array]:
        found = self.group_differences(names, None)
        return {name: np.array([[x.value for x in each]] * 3) for name, each in found.items()}

    def quick_intervals(self, names: Sequence[MetricName], level: float) -> dict[MetricName, Array]:
        found = self.group_differences(names, level)
        return {name: np.array([(x.low, x.high) for x in each]) for name, each in found.items()}

    def differences(
        self, names: Sequence[MetricName], level: float | None, seed: int = 0
    ) -> dict[MetricName, Difference]:
        return {name: each[0] for name, each in self._measured(names, level, False, seed).items()}

    def group_differences(
        self, names: Sequence[MetricName], level: float | None
    ) -> dict[MetricName, list[Difference]]:
        return self._measured(names, level, True, 0)

    def _measured(
        self, names: Sequence[MetricName], level: float | None, grouped: bool, seed: int
    ) -> dict[MetricName, list[Difference]]:
        """The last answer is kept, since a summary asks for the intervals and then the p-values."""
        question, last = (tuple(names), level, seed), self._last.get(grouped)
        if last and last[0] == question:
            return last[1]
        a, b = (
            {name: each[0] for name, each in model.by_group(names).items()}
            if grouped
            else {name: np.array([model.estimate(name).value]) for name in names}
            for model in self.models
        )
        count = max(len(self.header.groups), 1) if grouped else 1
        ends = dict.fromkeys(names, np.full((3, count), math.nan))
        if level is not None and self.rows:
            ends |= self.ends_of(list(filter(self.has_interval, names)), level, grouped, seed)
        found = {x: _records(a[x], b[x], ends[x]) for x in names}
        self._last[grouped] = question, found
        return found

    def ends_of(
        self, names: list[MetricName], level: float, grouped: bool, seed: int
    ) -> dict[MetricName, Array]:
        """For each name the low end, the high end and the p-value, as (3, groups)."""
        is_quick = not self.is_clustered and all(x.metric.needs != "scores" for x in names)
        if is_quick and grouped:
            return dict(
                zip(names, paired.uncertainty(names, self.grouped, level, seed), strict=True)
            )
        if grouped:
            groups = map(self.group, range(len(self.header.groups)))
            each = [group.ends_of(names, level, False, seed) for group in groups]
            return {name: np.hstack([ends[name] for ends in each]) for name in names}
        known = [name for name in names if not self.lacks_for_interval(name)]
        found = dict(zip(known, self._independent_ends(known, level, seed), strict=True))
        for name in names if self.is_clustered else ():
            value, spread = self.estimate(name), self.spread(name)
            low, high = value.low - spread.reach(level), value.high + spread.reach(level)
            own = np.array([[low], [high], [spread.p_value(value.value)]])
            # No surer than independent rows would be.
            least = found.get(name, own)
            found[name] = np.vstack([np.minimum(own, least)[:1], np.maximum(own, least)[1:]])
        return found

    def _independent_ends(self, names: list[MetricName], level: float, seed: int) -> list[Array]:
        counts = [name for name in names if name.metric.needs != "scores"]
        found = dict(zip(counts, paired.uncertainty(counts, self.whole, level, seed), strict=True))
        a, b = self.models
        for name in (name for name in names if name not in found):
            scores = PairedScores(a.scores, b.scores, self.tally.scores[2].whole, a.class_squares)
            found[name] = np.array(scores.uncertainty(name, level))[:, None]
        return [found[name] for name in names]

    @property
    def outcomes(self) -> list[float]:
        """The rows that both got right, that B fixed, that B broke and that both got wrong."""
        self.models[0].table_for("What B fixed and broke")
        outcomes: list[float] = self.whole.outcomes[:, 0].tolist()
        return outcomes

    def mcnemar(self, exact: bool = True) -> McNemar:
        self.require_plain_rows("McNemar's test")
        both_right, fixed, broke, both_wrong = map(int, self.outcomes)
        return McNemar(*paired.mcnemar(fixed, broke, exact), both_right, fixed, broke, both_wrong)

    def changes(self, fixed: bool, top: int | None) -> list[Change]:
        """The mistakes that B fixed, or those that it added, commonest first."""
        table, labels = self.whole, self.header.labels
        wrong, right = (table.a, table.b) if fixed else (table.b, table.a)
        cells = np.flatnonzero((right == table.truth) & (wrong != table.truth))
        order = np.lexsort((wrong[cells], table.truth[cells], -table.amounts[cells]))
        return [
            (labels[table.truth[at]], labels[wrong[at]], table.amounts[at].item())
            for at in cells[order[:top]]
        ]

    def ranked_groups(self) -> list[int]:
        """Their codes, from the clearest net loss of right answers to the clearest gain."""
        _, fixed, broke, _ = self.grouped.outcomes
        evidence = (fixed - broke) / np.sqrt(np.where(fixed + broke > 0, fixed + broke, 1))
        codes: list[int] = np.argsort(evidence, kind="stable").tolist()
        return codes


def _records(a: Array, b: Array, ends: Array) -> list[Difference]:
    """An interval always holds its value, and is undefined where that is."""
    with np.errstate(invalid="ignore"):
        value = b - a
    low, high = np.minimum(ends[0], value), np.maximum(ends[1], value)
    columns = (value, low, high, np.where(np.isnan(value), math.nan, ends[2]), a, b)
    return [Difference(*row) for row in zip(*(x.tolist() for x in columns), strict=True)]
