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
from fourfold.io.table import ColumnType, note
from fourfold.io.types import as_grid
from fourfold.kinds.confusion.from_files import warn_of_labels
from fourfold.kinds.paired.tally import PairedTally

_B, _TRUTH_OF_B = "b", "truth_of_b"


class PairedRoles(ColumnRoles[PairedTally]):
    """`pred` names A's column and then B's. With `b_file`, one name may do for both."""

    def choose(self, source: object) -> None:
        plan, request = self.plan, self.plan.request
        names, apart = names_in(request.pred), request.b_file is not None
        if request.scores is not None:
            raise FourfoldError(
                f"A comparison takes predicted labels, and has no use for {option('scores')}."
            )
        if len(names) > 2 or (not apart and len(names) < 2):
            advice = worded(
                "Name A's column and then B's, in a list.",
                "Give --pred twice, for A and then for B, or give two files, one for each model.",
            )
            given = f"{option('pred')} names {listed(names) or 'none'}"
            raise FourfoldError(f"A comparison needs two models, and {given}. {advice}")
        a_name, b_name = (names[0], names[-1]) if names else (None, None)
        named = (a_name, request.weights, request.by, None if apart else b_name)
        of_a = truths = plan.open(
            source, "a", *named, None if request.truth_file else request.truth
        )
        of_b = plan.open(request.b_file, "b", b_name) if apart else of_a
        if request.truth_file is not None:
            truths = plan.open(request.truth_file, "truth", request.truth)
        truth_name = plan.guess("truth", truths) if request.truth is None else request.truth
        plan.want("truth", truths, truth_name, ColumnType.LABEL)
        plan.want("pred", of_a, a_name or plan.guess("pred", of_a), ColumnType.LABEL)
        plan.want_extras()
        b_name = b_name or plan.guess("pred", of_b)
        if not of_b.is_empty:
            # A name that is not there is refused under the option that gave it.
            of_b.name_of(ColumnRequest(b_name, ColumnType.LABEL, "pred"))
        plan.want(_B, of_b, b_name, ColumnType.LABEL)
        self.require_one_column("truth", "pred", "weights")
        if len(matches := plan.names(_B)) > 1:
            raise FourfoldError(
                f"{option('pred')} takes one column, and was given {listed(matches)}."
            )
        truth = plan.names("truth")[0]
        if truths is of_a and truth == plan.names("pred")[0]:
            raise FourfoldError(
                f"The column {shown(truth)} of {of_a.name} would be both the truth and model A. "
                f"Name them with {option('truth')} and {option('pred')}, or give the truth's own "
                f"file with {option('truth_file')}."
            )
        if apart and of_b.has_column(truth) and truth not in plan.names(_B):
            plan.want(_TRUTH_OF_B, of_b, truth, ColumnType.LABEL)
        self._sources = of_a.name, of_b.name

    def chosen(self) -> dict[str, list[str]]:
        return super().chosen() | {"pred": [*self.plan.names("pred"), *self.plan.names(_B)]}

    def tell_choices(self) -> None:
        columns = zip(self.chosen()["pred"], self._sources, strict=True)
        a, b = (f"the column {shown(column)} of {source}" for column, source in columns)
        note(f"A is {a}, and B is {b}.")

    def count(self, accumulator: Accumulator[PairedTally, Any], batch: ColumnBatch) -> None:
        if accumulator.settings.flatten:
            batch = one_row_an_item(self.plan, batch)
        pred_b = as_grid(only_column(self.plan, batch, _B))
        with self.plan.placing_faults(batch):
            try:
                staged = accumulator.stage(self.columns(batch)._replace(pred_b=pred_b))
            except RowError as error:
                role = "pred" if error.argument == "a" else error.argument
                raise RowError(role, error.row, error.problem) from None
            _require_same_truth(self.plan, batch)
        accumulator.commit(staged)

    def warn_of_slips(self, whole: PairedTally) -> None:
        for model in whole.models():
            warn_of_labels(model)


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
