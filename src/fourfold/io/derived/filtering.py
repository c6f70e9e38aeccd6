"""Leaving out the rows that fail a clause: by a file's statistics, or else one by one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fourfold.errors import FourfoldError, option, shown
from fourfold.inputs.arrow import items_in, numeric_dtype
from fourfold.io.derived.cells import CellRules, Flags, entries_of, flags_by_row
from fourfold.io.derived.clauses import Clause
from fourfold.io.derived.matching import match_problem, matches, may_match
from fourfold.io.rows import REPEATS, ColumnBatch
from fourfold.io.table import Array, CellFault, TableReader
from fourfold.io.types import arrow_numbers, is_text, pooled_empty, takeable, without_dictionary

# Until the whole source is counted, a row that is left out has a reason that names its clause.
FAILED, UNREAD = "filtered by {}", "unread for {}"
_NO_YES = arrow_numbers(np.arange(2, dtype=np.uint8))


def met_column(clause: Clause, column: Array, rules: CellRules) -> Array:
    """Whether each row meets the clause, as 1 or 0. It stays coded. Raises CellFault."""
    entries, codes = entries_of(column)
    if codes is not None and not codes.null_count:
        is_met, is_fault = matches(clause, entries, rules)
        if is_fault is None:
            flags = arrow_numbers(is_met.view(np.uint8))
            return pa.DictionaryArray.from_arrays(codes, flags, safe=False)
    is_met, is_fault = matches(clause, column, rules)
    if is_fault is not None:
        row = int(is_fault.argmax())
        raise CellFault(row, match_problem(clause, without_dictionary(column)[row], rules))
    return pa.DictionaryArray.from_arrays(arrow_numbers(is_met.view(np.uint8)), _NO_YES, safe=False)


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


def groups_without_matches(
    table: TableReader, position: int, clause: Clause, rules: CellRules
) -> list[int]:
    """The row groups in which, by the file's statistics, no row meets the clause."""
    if not table.row_groups:
        return []
    kind = table.type_of(position)
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    # As stored, since a logical value may not fit Python's types, and a text may be cut short.
    raw = pa.binary() if is_text(kind) else kind
    checks = ("integer", "float32", "float64", "boolean", "date32", "timestamp")
    if not is_text(kind) and not any(getattr(pa.types, f"is_{x}")(kind) for x in checks):
        return []
    takes_null = matches(clause, pa.nulls(1, kind), rules).is_met[0]
    empty, ranged = [], {}
    for group, found in enumerate(table.statistics(position)):
        if found is None or takes_null:
            continue
        if found.has_null_count and found.null_count == table.row_groups[group]:
            empty.append(group)
        elif found.has_min_max:
            try:
                ranged[group] = (
                    (found.min_raw, found.max_raw) if is_text(kind) else (found.min, found.max)
                )
            except (ValueError, OverflowError):
                continue
    if not ranged or not clause.values:
        return empty
    least, greatest = (pa.array(ends, raw) for ends in zip(*ranged.values(), strict=True))
    is_possible = may_match(clause, least, greatest, rules)
    return empty + [group for group, may in zip(ranged, is_possible, strict=True) if not may]


def as_filtered(
    skipped: Mapping[str, int], clauses: Sequence[Clause], rows: int, examples: Mapping[str, object]
) -> dict[str, int]:
    """With one reason for all the clauses. Raises if they left nothing of a source."""
    reasons = {form.format(at): x for form in (UNREAD, FAILED) for at, x in enumerate(clauses)}
    met = [reason for reason in reasons if skipped.get(reason)]
    others = {reason: count for reason, count in skipped.items() if reason not in reasons}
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
