"""How a kind takes its rows from files and frames. The defaults suit one label a row."""

from typing import Any, Generic

import numpy as np

from fourfold.counting.accumulator import Accumulator
from fourfold.counting.clusters import with_clusters
from fourfold.errors import FourfoldError, listed, option
from fourfold.inputs.arrow import items_in
from fourfold.inputs.columns import GivenColumns
from fourfold.io.plan import Plan
from fourfold.io.rows import REPEATS, BatchStream, ColumnBatch
from fourfold.io.types import as_grid
from fourfold.tally.protocol import T

ROLE_NAMES = ("truth", "pred", "scores", "weights", "by", "cluster")


class ColumnRoles(Generic[T]):
    threads: int | None = 1
    """For the accumulator, whose batches come from several threads already."""

    def __init__(self, plan: Plan, source: object) -> None:
        """Opens the source, and tells the plan which columns are wanted."""
        self.plan = plan
        self.choose(source)
        self.require_one_column("cluster")

    def choose(self, source: object) -> None:
        self.plan.want_usual(*self.plan.open_usual(source))
        self.require_one_column("truth", "pred", "weights")

    def require_one_column(self, *roles: str) -> None:
        for role in roles:
            if len(names := self.plan.names(role)) > 1:
                raise FourfoldError(
                    f"{option(role)} takes one column, and was given {listed(names)}."
                )

    def chosen(self) -> dict[str, list[str]]:
        """The columns, as the options that would name them exactly."""
        return {role: self.plan.names(role) for role in ROLE_NAMES}

    def settings(self) -> dict[str, object]:
        """The counter's options, with their labels named as the source will give them."""
        return self.plan.request.settings(self.plan.text_rules, self.plan.has_numeric_labels)

    def takes_repeats(self, accumulator: Accumulator[T, Any]) -> bool:
        """Whether a batch may come as its distinct rows, with their numbers under REPEATS."""
        return False

    def regrouped(self, rows: BatchStream) -> BatchStream:
        """For a kind whose rows must not be parted just anywhere."""
        return rows

    def columns(self, batch: ColumnBatch) -> GivenColumns:
        given: dict[str, Any] = {}
        for role in ("truth", "pred", "scores", "weights"):
            columns = self.plan.columns(batch, role)
            if len(columns) > 1:
                given[role] = self.several(role, columns)
            elif columns:
                given[role] = as_grid(*columns.values())
        by = self.plan.columns(batch, "by") or None
        for ids in self.plan.columns(batch, "cluster").values():
            by = with_clusters(by, ids, threads=1)
        if REPEATS in batch.columns:
            given["repeats"] = items_in(batch.columns[REPEATS], np.int64)
        return GivenColumns(**given, by=by)

    def several(self, role: str, columns: dict[str, Any]) -> object:
        """A role's columns as one argument."""
        if role not in self.plan.nameless_roles:
            return columns
        # Positions are no labels, so these stand for 0..K-1, or follow the declared ones.
        return np.stack([each.to_numpy(zero_copy_only=False) for each in columns.values()], axis=1)

    def count(self, accumulator: Accumulator[T, Any], batch: ColumnBatch) -> None:
        accumulator.update(self.columns(batch))

    def tell_choices(self) -> None:
        """Say what the user should know of the columns, once for all partitions."""

    def warn_of_slips(self, whole: T) -> None:
        """Point out what looks mistaken in the counts of a whole source."""
