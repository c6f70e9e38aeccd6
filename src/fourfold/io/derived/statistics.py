"""Which row groups cannot meet a clause, by the least and greatest value that a file records."""

import datetime
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from fourfold.io.derived.calendar import first_instant
from fourfold.io.derived.cells import CellRules, Flags, is_temporal
from fourfold.io.derived.clauses import Bounds, Clause
from fourfold.io.derived.matching import compared, for_type
from fourfold.io.table import TableReader
from fourfold.io.times import instant_of
from fourfold.io.types import is_text

_FLOATS = {pa.float32(): np.float32, pa.float64(): np.float64}


def groups_without_matches(
    table: TableReader, position: int, clause: Clause, rules: CellRules
) -> list[int]:
    kind = table.type_of(position)
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    clause = for_type(clause, kind)
    if clause.takes_missing or not _is_stored_in_order(kind, clause, rules):
        return []
    empty, ranges = [], {}
    for group, found in enumerate(table.statistics(position)):
        if found is None:
            continue
        if found.has_null_count and found.null_count == table.row_groups[group]:
            empty.append(group)
        elif found.has_min_max and is_text(kind):
            # As bytes, since a long text is cut short, maybe within a character.
            ranges[group] = [_bytes(found.min_raw), _bytes(found.max_raw)]
        elif found.has_min_max:
            with suppress(ValueError, OverflowError):
                ranges[group] = [_number(found.min, rules), _number(found.max, rules)]
    if not ranges or not clause.values:
        return empty
    if clause.kind == "text":
        bounds = [Bounds(value.encode(), value.encode()) for value in clause.values]
    else:
        bounds = clause.instants(rules.zone) if clause.kind == "time" else clause.numbers()
    lows, highs = np.array(list(ranges.values()), _FLOATS.get(kind, object)).T
    # Some writers record NaN, or have another idea of the order.
    is_possible = _overlap(clause.operator, lows, highs, bounds) | ~(lows <= highs)
    return empty + [group for group, may in zip(ranges, is_possible, strict=True) if not may]


def _is_stored_in_order(kind: pa.DataType, clause: Clause, rules: CellRules) -> bool:
    """Text is in the order of its bytes, and the unit of an epoch number is not known."""
    if clause.kind == "text":
        return is_text(kind) and rules.text is None
    if clause.kind == "time":
        return is_temporal(kind)
    return kind in _FLOATS or pa.types.is_integer(kind) or pa.types.is_boolean(kind)


def _bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


def _number(value: Any, rules: CellRules) -> Any:
    if isinstance(value, datetime.datetime):
        return instant_of(value)
    if isinstance(value, datetime.date):
        return first_instant((value - datetime.date(1970, 1, 1)).days, rules.zone)
    return value


def _overlap(sign: str, lows: np.ndarray, highs: np.ndarray, bounds: list[Bounds]) -> Flags:
    """Whether some value from each low to its high may compare so."""
    if sign not in ("=", "!="):
        return compared(sign, lows if "<" in sign else highs, bounds)
    if sign == "=":
        found = [compared("<=", lows, [x]) & compared(">=", highs, [x]) for x in bounds]
        return np.asarray(np.any(found, axis=0))
    within = [compared(">=", lows, [x]) & compared("<=", highs, [x]) for x in bounds]
    return np.asarray(~np.any(within, axis=0))
