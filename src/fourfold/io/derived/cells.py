"""A column's cells as text, numbers or instants, alike whether they came typed or as text."""

import datetime
import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fourfold.inputs.arrow import items_in, numeric_dtype
from fourfold.inputs.spelling import TextLabelRules, parse_flag
from fourfold.io.derived.calendar import DAY, first_instant
from fourfold.io.numbers import single_numbers, without_missing_words
from fourfold.io.table import Array
from fourfold.io.text.time_notations import EXCEL
from fourfold.io.times import NO_TIME, parse_times
from fourfold.io.types import arrow_numbers, bytes_of, is_text, pooled_empty, without_dictionary

Flags = NDArray[np.bool_]

_FEW_EDGES = 128


class CellRules(NamedTuple):
    """How one table's cells are read."""

    text: TextLabelRules | None = None
    """None for a table whose columns have types."""
    decimal: str | None = None
    zone: datetime.tzinfo = datetime.UTC
    time_format: str | None = None

    def of_table(self, textual: bool, decimal: str | None = None) -> "CellRules":
        """From a whole source's. No word stands for a missing value in a typed table."""
        text = self.text
        if text is not None and not textual:
            text = replace(text, missing_words=frozenset()) if text.fold_case else None
        return self._replace(text=text, decimal=decimal)


class CellValues(NamedTuple):
    values: np.ndarray
    is_read: Flags | None = None
    """None where every cell was read."""
    is_odd: Flags | None = None
    """Of the cells that were not, those that are not missing either."""
    are_dates: Flags | bool = False


def is_temporal(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def valid_flags(column: Array) -> Flags | None:
    return np.asarray(column.is_valid()) if column.null_count else None


def text_cells(column: Array, rules: TextLabelRules | None) -> Array:
    """As a file's labels are cleaned, but for its missing words."""
    import pyarrow.compute as pc

    if isinstance(column, pa.FixedSizeBinaryArray) and column.type.byte_width == 16:
        from uuid import UUID

        column = pa.array([x and str(UUID(bytes=x)) for x in column.to_pylist()], pa.string())
    # Bytes that are no text simply equal no value.
    text = pc.cast(column, options=pc.CastOptions(pa.string(), allow_invalid_utf8=True))
    if rules is None:
        return text
    text = pc.utf8_trim_whitespace(text)
    if bytes_of(text).max(initial=0) > 127 or rules.fold_case:
        coded = text.dictionary_encode()
        cleaned = list(map(rules.normalised, coded.dictionary.to_pylist()))
        return pa.array(cleaned, pa.string()).take(coded.indices)
    return text


def number_cells(column: Array, decimal: str | None) -> CellValues:
    """Booleans are 1 and 0, and NaN is missing."""
    is_odd = None
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.uint8())
    elif numeric_dtype(column) is None:
        # By way of text, a decimal becomes the very float that its spelling does.
        column, is_odd = _from_text(column.cast(pa.string()), decimal)
    values, is_read = items_in(column, numeric_dtype(column)), valid_flags(column)
    if values.dtype.kind == "f" and (is_nan := np.isnan(values)).any():
        is_read = ~is_nan if is_read is None else is_read & ~is_nan
    return CellValues(values, is_read, is_odd)


def _from_text(text: Array, decimal: str | None) -> tuple[Array, Flags | None]:
    # A long id would lose digits as a float. Arrow would take 0x1F for a whole number.
    digits = bytes_of(text)
    if ord(".") not in digits and ord("x") not in digits | 32:
        for tidy in (without_dictionary, without_missing_words):
            with suppress(pa.ArrowInvalid):
                # A failing cast is slow, so a few cells try it first.
                tidy(text[:64]).cast(pa.int64())
                return tidy(text).cast(pa.int64()), None
    numbers, faults = single_numbers(text, decimal)
    if not faults:
        return numbers, None
    values, is_odd = numbers.to_numpy(False, True), np.zeros(len(text), np.bool_)
    rows = np.array([fault.row for fault in faults])
    flags = (parse_flag(word.strip()) for word in text.take(arrow_numbers(rows)).to_pylist())
    values[rows] = [flag if isinstance(flag, bool) else np.nan for flag in flags]
    is_odd[rows] = np.isnan(values[rows])
    return arrow_numbers(values), is_odd


def time_cells(column: Array, rules: CellRules) -> CellValues:
    """Microseconds since 1970. A date is a day of the zone's calendar, and stands for its start."""
    import pyarrow.compute as pc

    if is_text(column.type):
        column = without_missing_words(column)
        if (
            len(column) > column.null_count
            and 7 in pc.min_max(pc.binary_length(column)).as_py().values()
        ):
            column = pc.replace_substring_regex(column, r"^([0-9]{4}-[0-9]{2})$", r"\1-01")
    if not (rules.time_format or "%Y").startswith("%Y") and _is_iso(column):
        # The format is for another column, as where folders are named by day.
        rules = rules._replace(time_format=None)
    times = parse_times(column, rules.time_format)
    is_read = is_odd = None
    if times.min(initial=0) == NO_TIME:
        is_read = times != NO_TIME
        is_odd = ~is_read & ~np.asarray(column.is_null(nan_is_null=True))
    are_dates = _are_dates(column, times, rules.time_format)
    if rules.zone is not datetime.UTC and np.any(are_dates):
        rows = np.flatnonzero(are_dates & (times != NO_TIME))
        days, places = np.unique(times[rows] // DAY, return_inverse=True)
        times = times.copy()
        times[rows] = np.array([first_instant(day, rules.zone) for day in days.tolist()])[places]
    return CellValues(times, is_read, is_odd, are_dates)


def _is_iso(column: Array) -> bool:
    import pyarrow.compute as pc

    pattern = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
    return is_text(column.type) and bool(pc.all(pc.match_substring_regex(column, pattern)).as_py())


def _are_dates(column: Array, times: np.ndarray, time_format: str | None) -> Flags | bool:
    import pyarrow.compute as pc

    if is_temporal(column.type):
        return bool(pa.types.is_date(column.type))
    if time_format and "%" in time_format:
        return not re.search("%[HIcXz]", time_format)
    if time_format != EXCEL and not is_text(column.type):
        return False
    are_dates: Flags = times % DAY == 0
    if time_format != EXCEL and len(rows := np.flatnonzero(are_dates)):
        texts = column.take(arrow_numbers(rows))
        are_dates[rows] = pc.match_substring_regex(texts, r"^[0-9]{4}[-/][-/W0-9]+$")
    return are_dates


def entries_of(column: Array) -> tuple[Array, Array | None]:
    """The distinct values and each row's code, where they are cheap, to do work once a value."""
    if pa.types.is_dictionary(column.type) and len(column.dictionary) <= len(column):
        return column.dictionary, column.indices
    if pa.types.is_date32(column.type) and len(column):
        days = items_in(column, np.int32)
        first, last = int(days.min()), int(days.max())
        if last - first < min(len(column) // 2, 1 << 16):
            codes = arrow_numbers((days - first).astype(np.uint16), valid_flags(column))
            return arrow_numbers(np.arange(first, last + 1, dtype=np.int32)).view(
                column.type
            ), codes
    return without_dictionary(column), None


def flags_by_row(flags: Flags, codes: Array | None, if_null: bool = False) -> Flags:
    """From a flag for each of `entries_of`."""
    from fourfold.kernels.selecting import look_up_flags

    if codes is None:
        return flags
    rows = pooled_empty(len(codes), np.bool_)
    table = np.append(flags, if_null).view(np.uint8)
    look_up_flags(items_in(codes, f"u{codes.type.byte_width}"), table, rows.view(np.uint8))
    if (is_valid := valid_flags(codes)) is not None:
        rows[~is_valid] = if_null
    return rows


def range_column(cells: CellValues, edges: np.ndarray, keys: Array) -> Array:
    """For each cell, the key whose place is the number of edges at or below it."""
    from fourfold.kernels.selecting import count_edges_reached

    if len(edges) > _FEW_EDGES:
        codes = edges.searchsorted(cells.values, "right").astype(np.uint32)
    else:
        count_edges_reached(
            cells.values, edges, codes := pooled_empty(len(cells.values), np.uint16)
        )
    return pa.DictionaryArray.from_arrays(arrow_numbers(codes, cells.is_read), keys, safe=False)
