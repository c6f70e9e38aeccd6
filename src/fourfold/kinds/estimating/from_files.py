"""Scores without labels, from files."""

from __future__ import annotations

from fourfold.core.roles import ColumnRoles
from fourfold.io.table import ColumnType
from fourfold.kinds.estimating.tally import EstimatingTally


class EstimatingRoles(ColumnRoles[EstimatingTally]):
    def choose(self, source: object) -> None:
        plan, request = self.plan, self.plan.request
        predictions, _ = plan.open_usual(source)
        if request.pred is not None:
            plan.want("pred", predictions, request.pred, ColumnType.LABEL)
        plan.want("scores", predictions, request.scores, ColumnType.NUMBER)
        plan.want_extras()
        self.require_one_column("pred", "weights")


ROLES = EstimatingRoles
