"""From a tally to numbers: all that gates, slices, reports and alerts may see of a kind."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from fourfold.core import buckets
from fourfold.errors import FourfoldError, listed, option, option_name, warn
from fourfold.inputs.labels import Label
from fourfold.metrics.classes import Classes
from fourfold.metrics.counts import Array
from fourfold.metrics.names import MetricName, Names, expanded, parse_names
from fourfold.metrics.scores.ranking import Estimate
from fourfold.present.blocks import label_text
from fourfold.tally.header import Header
from fourfold.tally.merge import on_its_scale, typed
from fourfold.tally.naming import label_key
from fourfold.tally.protocol import T, Tally
from fourfold.uncertainty.clusters import Spread, jackknife

Ends: TypeAlias = tuple[float, float]
Purpose: TypeAlias = Literal["headline", "summary", "groups", "charts", "gaps", "repr"]
"""Where metrics are shown: atop a report, in JSON, or in a table, chart or gap of groups."""

_MOST_KEPT_GROUPS = 200
NO_SQUARES = (
    "the squares of the weights were not kept: an earlier release counted them, they came as a "
    "matrix, or they lie beyond 1e±140. Count the rows again to get one"
)


class Reader(Protocol[T]):
    """A kind gives the abstract methods. It overrides the others to be quicker, or to do more."""

    TALLY: ClassVar[type[Tally]]
    INDEPENDENT: ClassVar[str] = "rows"
    """What intervals take as independent draws, unless there are clusters."""
    counted: T
    """The tally as it was counted, which merges and saves."""
    bucketed: T
    """The same with its labels typed and in order."""
    tally: T
    """The tally as it is read, which is that with any buckets of clusters added up."""
    classes: Classes
    """What per-class metrics are of."""

    def __init__(self, counted: T) -> None:
        self.counted, self.bucketed = counted, self.resolved(counted)
        self.tally = buckets.without_buckets(self.bucketed)
        self.classes = Classes(self.header.labels, self.positive, self.header.settings)

    def resolved(self, counted: T) -> T:
        return on_its_scale(typed(counted))

    def metrics_named(self, names: Names) -> list[MetricName]:
        return expanded(parse_names(names), self.classes)

    def label_text(self, label: Label | None) -> str:
        return label_text(self.header.settings.name_of(label))

    def warn_of_unmet_exclusions(self) -> None:
        settings, classes = self.header.settings, self.classes
        if (
            settings.exclude
            and self.rows
            and all(map(classes.is_averaged, classes.labels[: classes.size]))
        ):
            known = {*settings.names, *(label_key(x) for x in self.header.labels if x is not None)}
            if not known & {*settings.exclude}:
                warn(
                    f"{option_name('exclude')} has {listed(settings.exclude)}, which no row has, "
                    "so it changes no average. Check its spelling."
                )

    @abstractmethod
    def estimate(self, name: MetricName) -> Estimate:
        """A metric's value, and the bounds between which the exact one lies."""

    @abstractmethod
    def defaults(self, purpose: Purpose) -> list[MetricName]:
        """The metrics to show unless others are named."""

    @abstractmethod
    def independent_interval(self, name: MetricName, level: float, seed: int = 0) -> Ends:
        """Where the value lies on the population, if there are no clusters."""

    def independent_intervals(
        self, names: Sequence[MetricName], level: float
    ) -> dict[MetricName, Ends]:
        return {name: self.independent_interval(name, level) for name in names}

    def lacks_for_interval(self, name: MetricName) -> str:
        """What `independent_interval` would need, to end "It has no interval, since ..."."""
        return "" if self.tally.row_cells.has_squares else NO_SQUARES

    @property
    def total_weight(self) -> float:
        return float(self.tally.row_cells.amounts.sum())

    @property
    def header(self) -> Header:
        return self.tally.header

    @property
    def rows(self) -> int:
        return self.tally.rows

    @property
    def positive(self) -> Label | None:
        return self.header.positive if self.tally.ONE_LABEL_A_ROW else None

    @property
    def is_clustered(self) -> bool:
        return self.bucketed is not self.tally

    @property
    def independent(self) -> str:
        return "clusters" if self.is_clustered else self.INDEPENDENT

    @property
    def has_plain_rows(self) -> bool:
        """Whether they are independent and weigh the same, as exact tests need."""
        return self.independent == "rows" and not self.tally.weighted

    def require_plain_rows(self, what: str) -> None:
        if not self.has_plain_rows:
            problem = "have weights" if self.tally.weighted else f"come in {self.independent}"
            raise FourfoldError(
                f"These rows {problem}, and {what} is only for independent rows of equal weight."
            )

    def why_no_interval(self, name: MetricName) -> str:
        """A sentence, or nothing where it has one."""
        lacking = "" if self.is_clustered else self.lacks_for_interval(name)
        reason = name.metric.no_interval or lacking
        return reason and f"{name} has no interval, since {reason}."

    def has_interval(self, name: MetricName) -> bool:
        return not self.why_no_interval(name)

    def interval(self, name: MetricName, level: float, seed: int = 0) -> Ends:
        """Where the value lies on the population. It refuses a metric that has no interval."""
        if reason := self.why_no_interval(name):
            self.estimate(name)
            raise FourfoldError(reason)
        self._warn_of_items()
        if not self.is_clustered:
            return self.independent_interval(name, level, seed)
        lacks = self.lacks_for_interval(name)
        least = None if lacks else self.independent_interval(name, level, seed)
        return self.spread(name).interval(name, self.estimate(name), level, least)

    def intervals(self, names: Sequence[MetricName], level: float) -> dict[MetricName, Ends]:
        """For those of the names that have one."""
        self._warn_of_items()
        found = self.independent_intervals(
            [x for x in names if not (x.metric.no_interval or self.lacks_for_interval(x))], level
        )
        return {
            name: self.spread(name).interval(name, self.estimate(name), level, found.get(name))
            if self.is_clustered
            else found[name]
            for name in filter(self.has_interval, names)
        }

    def _warn_of_items(self) -> None:
        if (items := self.header.hints.items) and not self.is_clustered:
            warn(
                f"These rows are parts of {items}, so an interval that takes them as independent "
                f"is too narrow. Ask the snapshot of the {items}, or count with "
                f"{option('cluster')}."
            )

    def spread(self, name: MetricName) -> Spread:
        """How much a value moves as each bucket of clusters is left out in turn."""
        needs_scores = name.metric.needs in ("scores", "multilabel")
        if needs_scores not in self._replicates:
            tally = self.bucketed if needs_scores else buckets.without_scores(self.bucketed)
            self._replicates[needs_scores] = list(map(type(self), buckets.each_left_out(tally)))
        return jackknife([each.estimate(name) for each in self._replicates[needs_scores]])

    @cached_property
    def _replicates(self) -> dict[bool, list[Self]]:
        return {}

    def require_certain(self, name: MetricName, *, each_group: bool = False) -> None:
        """Refuse where the bounds of `estimate` might not hold."""
        return

    def group_tally(self, code: int) -> T:
        """One group, such that it can merge with others."""
        if not self.is_clustered:
            return self.tally.of_group(code)
        return buckets.group_in_buckets(self.bucketed, *self._group_edges[code : code + 2])

    @cached_property
    def _group_edges(self) -> list[int]:
        return buckets.group_edges(self.bucketed.header)

    def group(self, code: int) -> Self:
        if not self.is_clustered or len(self.header.groups) > _MOST_KEPT_GROUPS:
            return type(self)(self.group_tally(code))
        # A page asks for each group many times, and its jackknife is dear.
        if code not in self._groups:
            self._groups[code] = type(self)(self.group_tally(code))
        return self._groups[code]

    @cached_property
    def _groups(self) -> dict[int, Self]:
        return {}

    def by_group(self, names: Sequence[MetricName]) -> dict[MetricName, Array]:
        """Each metric's value, low bound and high bound, in the shape (3, groups)."""
        groups = map(self.group, range(len(self.header.groups) if names else 0))
        found = [[group.estimate(name) for name in names] for group in groups]
        return {
            name: np.array([row[at] for row in found]).reshape(-1, 3).T
            for at, name in enumerate(names)
        }

    def quick_intervals(self, names: Sequence[MetricName], level: float) -> dict[MetricName, Array]:
        """In the shape (groups, 2), for the metrics that can do all groups at once."""
        return {}

    def proportions(self, name: MetricName) -> Array | None:
        """For a metric that is a share: each group's hits, trials and total, as (3, groups)."""
        return None


AnyReader: TypeAlias = Reader[Any]
R = TypeVar("R", bound=AnyReader)
