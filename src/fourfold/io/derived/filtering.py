"""Leaving out the rows that fail a clause, and accounting for them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from fourfold.errors import FourfoldError, option, shown
from fourfold.inputs.arrow import items_in, numeric_dtype
from fourfold.inputs.labels import Label
from fourfold.io.derived.cells import CellRules, Flags, entries_of, flags_by_row
from fourfold.io.derived.clauses import Clause
from fourfold.io.derived.matching import match_problem, matches
from fourfold.io.rows import REPEATS, ColumnBatch, repeated
from fourfold.io.table import Array, CellFault, note
from fourfold.io.types import (
    arrow_numbers,
    arrow_strings,
    pooled_empty,
    takeable,
    without_dictionary,
)

# Until the whole source is counted, a row that is left out has a reason that names its clause.
FAILED, UNREAD = "filtered by {}", "unread for {}"
_FEW_TEXTS = 256
_NO_YES = arrow_numbers(np.arange(2, dtype=np.uint8))


def met_column(clause: Clause, column: Array, rules: CellRules) -> Array:
    """Whether each row meets the clause, as 1 or 0. It stays coded. Raises CellFault."""
    entries, codes = entries_of(column)
    if codes is not None and not codes.null_count:
        is_few = len(entries) <= _FEW_TEXTS and pa.types.is_string(entries.type)
        flags = (
            _of_texts(clause, tuple(entries.to_pylist()), rules)
            if is_few
            else _of_entries(clause, entries, rules)
        )
        if flags is not None:
            return pa.DictionaryArray.from_arrays(codes, flags, safe=False)
    is_met, is_fault = matches(clause, column, rules)
    if is_fault is not None:
        row = int(is_fault.argmax())
        raise CellFault(row, match_problem(clause, without_dictionary(column)[row], rules))
    return pa.DictionaryArray.from_arrays(arrow_numbers(is_met.view(np.uint8)), _NO_YES, safe=False)


def _of_entries(clause: Clause, entries: Array, rules: CellRules) -> Array | None:
    """None where one is a fault, which it takes the rows to place."""
    is_met, is_fault = matches(clause, entries, rules)
    return arrow_numbers(is_met.view(np.uint8)) if is_fault is None else None


@lru_cache(256)
def _of_texts(clause: Clause, texts: tuple[str | None, ...], rules: CellRules) -> Array | None:
    """Batch after batch has the same few, and each of Arrow's calls lets go of the GIL."""
    return _of_entries(
        clause, arrow_strings([None if x is None else x.encode() for x in texts]), rules
    )


@lru_cache(1024, typed=True)
def may_meet(clause: Clause, value: Label | None, rules: CellRules) -> bool:
    """For a partition's value. One that is a fault may, so that its first row is named."""
    is_met, is_fault = matches(clause, repeated(value, 1), rules)
    return bool(is_met[0]) or is_fault is not None


def met_flags(met: Array) -> Flags:
    """Of a `met_column`, which a join may have decoded."""
    entries, codes = entries_of(met)
    return flags_by_row(items_in(entries, np.bool_), codes)


def kept_rows(
    batch: ColumnBatch, clauses: Sequence[str], skipped: Counter[str], spared: Flags | None = None
) -> ColumnBatch | None:
    """`clauses` are the keys of its `met_column`s. Gives None if no row is left."""
    is_kept, left = None, len(batch)
    repeats = items_in(batch.columns[REPEATS], np.int64) if REPEATS in batch.columns else None
    standing = left if repeats is None else int(repeats.sum())
    for number, key in enumerate(clauses):
        is_met = met_flags(batch.columns[key])
        is_met = is_met if spared is None else is_met | spared
        is_kept = is_met if is_kept is None else is_kept & is_met
        left = int(np.count_nonzero(is_kept))
        before, standing = standing, left if repeats is None else int(repeats[is_kept].sum())
        skipped[FAILED.format(number)] += before - standing
    columns = {key: array for key, array in batch.columns.items() if key not in clauses}
    if is_kept is None or left == len(batch):
        return replace(batch, columns=columns)
    if not left:
        return None
    flags = is_kept
    return replace(
        batch,
        columns={key: _kept(array, flags, left) for key, array in columns.items()},
        locate=lambda key, row: batch.locate(key, int(np.flatnonzero(flags)[row])),
    )


def _kept(column: Array, is_kept: Flags, count: int) -> Array:
    from fourfold.kernels.selecting import copy_kept

    if pa.types.is_dictionary(column.type):
        codes, is_ordered = _kept(column.indices, is_kept, count), column.type.ordered
        return pa.DictionaryArray.from_arrays(
            codes, column.dictionary, ordered=is_ordered, safe=False
        )
    if column.null_count or (dtype := numeric_dtype(column)) is None:
        return takeable(column).take(arrow_numbers(np.flatnonzero(is_kept)))
    values = items_in(column, f"u{column.type.byte_width}")
    kept = pooled_empty(count + 1, values.dtype)
    copy_kept(values, is_kept.view(np.uint8), kept)
    return arrow_numbers(kept[:count].view(dtype))


def as_filtered(
    skipped: Mapping[str, int], clauses: Sequence[Clause], rows: int, examples: Mapping[str, object]
) -> dict[str, int]:
    """With one reason for all the clauses. Raises if they left nothing of a source."""
    reasons = {form.format(at): x for form in (UNREAD, FAILED) for at, x in enumerate(clauses)}
    met = [reason for reason in reasons if skipped.get(reason)]
    others = {reason: count for reason, count in skipped.items() if reason not in reasons}
    for clause in clauses if rows else ():
        if clause.operator == "!=" and clause.values and clause not in map(reasons.get, met):
            note(f"The filter {shown(clause.text)} left out no row. Check its spelling.")
    if not met:
        return others
    filtered = sum(skipped[reason] for reason in met)
    if rows or others.keys() & {"missing", "ignored", "zero_weight"}:
        return others | {"filtered": filtered}
    last = reasons[met[-1]]
    among = " that the other filters leave" * (len({reasons[x] for x in met}) > 1)
    example = examples.get(last.text)
    has = (
        ""
        if example is None
        else f" The column {shown(last.column)} has values such as {shown(example)}."
    )
    raise FourfoldError(
        f"{option('where', last.text)} holds for none of the rows{among}, so all {filtered:,} "
        f"are left out.{has}"
    )
