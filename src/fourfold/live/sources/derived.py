"""Filters, bands and items of lists for a stream, where a bad cell costs only its own event."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from fourfold.errors import RowError
from fourfold.inputs.arrays import Array
from fourfold.io.derived.cells import CellRules
from fourfold.io.derived.clauses import Clause
from fourfold.io.derived.matching import match_problem, matches
from fourfold.io.table import CellFault
from fourfold.io.types import takeable


def sparing_rows(
    derive: Callable[[pa.Array], pa.Array], column: pa.Array, problems: dict[int, str]
) -> pa.Array:
    """A cell that `derive` refuses is taken as missing, and noted in `problems`."""
    is_refused = np.zeros(len(column), bool)
    while True:
        try:
            return derive(column)
        except CellFault as fault:
            if is_refused[fault.row]:
                # The fault is in the column's type, and so in every row.
                problems |= dict.fromkeys(range(len(column)), fault.problem)
                return pa.nulls(len(column))
            is_refused[fault.row], problems[fault.row] = True, fault.problem
            column = takeable(column).take(pa.array(np.arange(len(column)), mask=is_refused))


def filtered_out(
    clauses: Sequence[Clause], columns: dict[str, pa.Array], rules: CellRules
) -> tuple[Array, dict[int, RowError]]:
    """Which events fail a clause, and those that no clause fails but one cannot judge."""
    is_out, faults = np.zeros(len(next(iter(columns.values()))), bool), {}
    for clause in clauses:
        column = columns[clause.column]
        is_met, is_fault = matches(clause, column, rules)
        is_out |= ~is_met if is_fault is None else ~is_met & ~is_fault
        for row in () if is_fault is None else np.flatnonzero(is_fault).tolist():
            problem = match_problem(clause, column[row], rules)
            faults[row] = RowError("", row, f"{clause.column!r} {problem}")
    return is_out, {row: fault for row, fault in faults.items() if not is_out[row]}
