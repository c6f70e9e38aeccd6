"""Two models' predictions, from one source or from two."""

from typing import Any

import numpy as np

from fourfold.core.roles import ColumnRoles
from fourfold.counting.accumulator import Accumulator
from fourfold.errors import FourfoldError, RowError, listed, option, shown, worded
from fourfold.inputs.spelling import parse_label
from fourfold.io.dataset import ColumnRequest
from fourfold.io.plan import Plan
from fourfold.io.request import names_in
from fourfold.io.row_labels import only_column, row_labels
from fourfold.io.rows import ColumnBatch
from fourfold.io.sequences import one_row_an_item
from fourfold.io.table import ColumnType
from fourfold.io.types import as_grid
from fourfold.kinds.confusion.from_files import warn_of_labels
from fourfold.kinds.paired.tally import PairedTally
from fourfold.tally.header import Hints
from fourfold.tally.protocol import amended

_B, _TRUTH_OF_B = "b", "truth_of_b"
_ROLES_OF_B = {"pred": _B, "scores": "scores_b"}


class PairedRoles(ColumnRoles[PairedTally]):
    """`pred` and `scores` name A's columns and then B's. With `b_file`, one may do for both."""

    def choose(self, source: object) -> None:
        plan, request = self.plan, self.plan.request
        apart, has_scores = request.b_file is not None, request.scores is not None
        names = {"scores": self._of_each_model("scores")} if has_scores else {}
        if request.pred is not None or not has_scores:
            names["pred"] = self._of_each_model("pred")
        named_a, named_b = ([each[model] for each in names.values()] for model in (0, 1))
        named = [*named_a, *named_b * (not apart)]
        of_a = truths = plan.open(
            source, "a", *named, None if request.truth_file else request.truth
        )
        of_b = plan.open(request.b_file, "b", *named_b) if apart else of_a
        if request.truth_file is not None:
            truths = plan.open(request.truth_file, "truth", request.truth)
        truth_name = plan.guess("truth", truths) if request.truth is None else request.truth
        plan.want("truth", truths, truth_name, ColumnType.LABEL)
        for role, (a_names, b_names) in names.items():
            kind = ColumnType.LABEL if role == "pred" else ColumnType.NUMBER
            plan.want(role, of_a, a_names or plan.guess(role, of_a), kind)
            b_names = b_names or names_in(plan.guess(role, of_b))
            for name in b_names if not of_b.is_empty else ():
                if not of_b.is_pattern(name):
                    # A name that is not there is refused under the option that gave it.
                    of_b.name_of(ColumnRequest(name, kind, role))
            plan.want(_ROLES_OF_B[role], of_b, b_names, kind)
        plan.want_extras()
        self.require_one_column("truth", "pred", "weights")
        if len(matches := plan.names(_B)) > 1:
            raise FourfoldError(
                f"{option('pred')} takes one column, and was given {listed(matches)}."
            )
        truth = plan.names("truth")[0]
        if truths is of_a and [truth] == plan.names("pred"):
            raise FourfoldError(
                f"The column {shown(truth)} of {of_a.name} would be both the truth and model A. "
                f"Name them with {option('truth')} and {option('pred')}, or give the truth's own "
                f"file with {option('truth_file')}."
            )
        if apart and of_b.has_column(truth) and truth not in plan.names(_B):
            plan.want(_TRUTH_OF_B, of_b, truth, ColumnType.LABEL)
        self._models = tuple(
            _described([*plan.names(pred), *plan.names(scores)]) + f" of {side.name}" * apart
            for side, (pred, scores) in ((of_a, _ROLES_OF_B), (of_b, _ROLES_OF_B.values()))
        )

    def _of_each_model(self, role: str) -> tuple[list[str], list[str]]:
        """The first half of the columns named are A's, but one name does for two files."""
        request = self.plan.request
        names, apart = names_in(getattr(request, role)), request.b_file is not None
        if apart and len(names) < 2:
            return names, names
        if not names or len(names) % 2 or (role == "pred" and len(names) > 2):
            advice = worded(
                "Name A's column and then B's, in a list.",
                f"Give --{role} twice, for A and then for B, or give a file for each model.",
            )
            given = f"{option(role)} names {listed(names) or 'none'}"
            raise FourfoldError(f"A comparison needs two models, and {given}. {advice}")
        return names[: len(names) // 2], names[len(names) // 2 :]

    def chosen(self) -> dict[str, list[str]]:
        names = self.plan.names
        return super().chosen() | {x: [*names(x), *names(of_b)] for x, of_b in _ROLES_OF_B.items()}

    def count(self, accumulator: Accumulator[PairedTally, Any], batch: ColumnBatch) -> None:
        if accumulator.settings.flatten:
            batch = one_row_an_item(self.plan, batch)
        of_b = {
            name: self.several(role, columns) if len(columns) > 1 else as_grid(*columns.values())
            for name, role in (("pred_b", _B), ("scores_b", "scores_b"))
            if (columns := self.plan.columns(batch, role))
        }
        with self.plan.placing_faults(batch):
            try:
                staged = accumulator.stage(self.columns(batch)._replace(**of_b))
            except RowError as error:
                role = {"a": "pred", "scores_a": "scores"}.get(error.argument, error.argument)
                raise RowError(role, error.row, error.problem) from None
            _require_same_truth(self.plan, batch)
        accumulator.commit(amended(staged, hints=staged.header.hints | Hints(models=self._models)))

    def warn_of_slips(self, whole: PairedTally) -> None:
        for model in whole.models():
            warn_of_labels(model)


def _described(columns: list[str]) -> str:
    return f"the column{'s' * (len(columns) > 1)} {listed(columns, 3)}"


def _require_same_truth(plan: Plan, batch: ColumnBatch) -> None:
    """Where B's file has the truth too, it shows whether the rows were paired rightly."""
    if not plan.names(_TRUTH_OF_B):
        return
    numbers: dict[object, int] = {None: 0}
    sides = []
    for role in ("truth", _TRUTH_OF_B):
        codes, labels = row_labels(only_column(plan, batch, role), plan.text_rules)
        meanings = (parse_label(x) if isinstance(x, str) else x for x in labels)
        sides.append(np.array([numbers.setdefault(x, len(numbers)) for x in meanings])[codes])
    differs = (sides[0] != sides[1]) & (sides[0] > 0) & (sides[1] > 0)
    if differs.any():
        row, values = int(differs.argmax()), list(numbers)
        advice = f" If the rows are in another order, join by id with {option('on')}."
        advice = "" if plan.request.on else advice
        raise RowError(
            _TRUTH_OF_B,
            row,
            f"is {shown(values[sides[1][row]])}, where the row paired with it has the truth "
            f"{shown(values[sides[0][row]])}. Both models must have seen the same rows.{advice}",
        )


ROLES = PairedRoles
