"""Which cells meet a clause, and whether any can that lie between a least and a greatest."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fourfold.errors import FourfoldError, option, shown, warn
from fourfold.io.derived.cells import (
    CellRules,
    CellValues,
    Flags,
    entries_of,
    flags_by_row,
    is_temporal,
    number_cells,
    text_cells,
    time_cells,
)
from fourfold.io.derived.clauses import Bounds, Clause
from fourfold.io.table import Array
from fourfold.io.times import time_problem
from fourfold.io.types import arrow_strings

_ORDERS = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}


class Matches(NamedTuple):
    is_met: Flags
    is_fault: Flags | None
    """The cells that cannot be compared, if there are any. `match_problem` says why."""


def matches(clause: Clause, column: Array, rules: CellRules) -> Matches:
    """A missing cell meets only a clause that asks for one. Raises where the type cannot do."""
    entries, codes = entries_of(column)
    clause = for_type(clause, entries.type)
    if clause.kind == "text":
        is_met, is_fault = _text_matches(clause, entries, rules)
    else:
        cells, bounds = _comparable(clause, entries, rules)
        is_met, is_fault = compared(clause.operator, cells.values, bounds), cells.is_odd
        if cells.is_read is not None:
            is_met = np.where(cells.is_read, is_met, clause.takes_missing)
        if cells.is_odd is not None and not clause.orders:
            # A word is plainly not the number or the day. An unclear 1,234 or 01/02/2026 may be.
            is_met[cells.is_odd] = clause.operator == "!="
            unclear = r"^[0-9]" if clause.kind == "time" else r"^[+-]?[0-9]+[.,][0-9]+$"
            is_fault = cells.is_odd & _fits(entries.cast(pa.string()), unclear)
    if is_fault is not None and not (is_fault := flags_by_row(is_fault, codes)).any():
        is_fault = None
    return Matches(flags_by_row(is_met, codes, clause.takes_missing), is_fault)


def match_problem(clause: Clause, cell: Any, rules: CellRules) -> str:
    """The rest of a sentence about an Arrow scalar that is a fault."""
    if clause.kind == "time":
        return time_problem(cell, rules.time_format)
    if clause.kind == "number":
        return (
            f"is {shown(cell.as_py())}, and the filter {shown(clause.text)} needs a plain number."
        )
    return (
        f"is {shown(cell.as_py())}, and the filter {shown(clause.text)} has no number or date to "
        "compare it with, such as 0.5 or 2026-10-01. To compare as text, put the value in quotes."
    )


def for_type(clause: Clause, kind: pa.DataType) -> Clause:
    """With its values as what a typed column holds."""
    is_number = any(
        getattr(pa.types, f"is_{x}")(kind) for x in ("integer", "floating", "decimal", "boolean")
    )
    if pa.types.is_nested(kind) and clause.values:
        holds, example = "lists or records", f"{clause.column}[0] = yes"
    elif pa.types.is_duration(kind) and clause.values:
        holds, example = "lengths of time", f"{clause.column} is missing"
    elif clause.kind == "time" or not (is_number or is_temporal(kind)):
        return clause
    else:
        values = tuple(value for value in clause.values if value != "NA" or clause.orders)
        clause = replace(
            clause, values=values, has_missing=clause.has_missing or values != clause.values
        )
        if is_temporal(kind) and not values:
            return replace(clause, kind="time")
        holds, example = "times", f"{clause.column} >= 2026-10-01"
        if is_number:
            try:
                clause.numbers()
                return replace(clause, kind="number")
            except ValueError:
                holds, example = "numbers", f"{clause.column} >= 0.5"
        if pa.types.is_boolean(kind):
            holds, example = "booleans", f"{clause.column} = true"
    raise FourfoldError(
        f"The column {shown(clause.column)} holds {holds}, which the filter {shown(clause.text)} "
        f"cannot compare. Write it as in {option('where', example)}."
    )


def _comparable(clause: Clause, column: Array, rules: CellRules) -> tuple[CellValues, list[Bounds]]:
    if clause.kind == "time":
        return time_cells(column, rules), clause.instants(rules.zone)
    # NumPy gives a Python number the array's type, so a float32 that prints as 0.7 equals 0.7.
    return number_cells(column, rules.decimal), clause.numbers()


def compared(sign: str, values: np.ndarray, bounds: list[Bounds]) -> Flags:
    with np.errstate(over="ignore"):
        if sign in _ORDERS:
            [(low, high)] = bounds
            return np.asarray(
                getattr(np, _ORDERS[sign])(values, low if sign in ("<", ">=") else high)
            )
        is_among = np.zeros(len(values), np.bool_)
        for low, high in bounds:
            is_among |= values == low if low == high else (low <= values) & (values <= high)
    return is_among if sign == "=" else ~is_among


def _text_matches(clause: Clause, column: Array, rules: CellRules) -> tuple[Flags, Flags | None]:
    import pyarrow.compute as pc

    if pa.types.is_nested(column.type):
        return np.asarray(column.is_null() if clause.operator == "=" else column.is_valid()), None
    text = text_cells(column, rules.text)
    spell = str if rules.text is None else rules.text.normalised
    values = arrow_strings([spell(value).encode() for value in clause.values])
    if clause.orders:
        is_met = np.asarray(getattr(pc, _ORDERS[clause.operator])(text, values[0]).fill_null(False))
    else:
        is_met = np.asarray(pc.is_in(text, values)) == (clause.operator == "=")
    # A word that the clause names is no missing value. Nor is NA beside other names, such as EU.
    words = {""} | set(map(spell, rules.text.missing_words if rules.text else ()))
    words -= set(map(spell, clause.values))
    if spell("NA") in words:
        is_na = np.asarray(pc.is_in(text, arrow_strings([spell("NA").encode()])))
        if not clause.has_missing:
            words.remove(spell("NA"))
            is_na = is_na & is_met
        if is_na.any():
            warn(_doubt_of_na(clause))
    is_missing = np.asarray(pc.is_in(text, arrow_strings([None, *(x.encode() for x in words)])))
    is_fault = _fits(text, r"^[+-]?\.?[0-9]") if clause.orders and not clause.is_quoted else None
    return np.where(is_missing, clause.takes_missing, is_met), is_fault


def _doubt_of_na(clause: Clause) -> str:
    start, as_name = f"The filter {shown(clause.text)} takes 'NA' as", option("not_missing", "NA")
    if clause.has_missing:
        return f"{start} a missing value. If it is a name, set {as_name}."
    without = option("where", f"{clause.column} is not missing")
    return f"{start} a name. If it is one, set {as_name}. If it is a missing value, add {without}."


def _fits(text: Array, pattern: str) -> Flags:
    import pyarrow.compute as pc

    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))
