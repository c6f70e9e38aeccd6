"""A column of times as a column of periods."""

import datetime
import re
import threading
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from fourfold.errors import shown
from fourfold.io.derived.calendar import Calendar
from fourfold.io.derived.cells import (
    CellRules,
    CellValues,
    entries_of,
    flags_by_row,
    range_column,
    time_cells,
)
from fourfold.io.table import Array, CellFault, note
from fourfold.io.times import time_problem
from fourfold.io.types import arrow_strings, without_dictionary
from fourfold.tally.header import Periods

# Beyond this many between a batch's first and last time, only those that have rows are listed.
_MOST_LISTED = 1 << 14
_WITHOUT_ZONE = re.compile(r".*[T ][0-9:.,]+")


class PeriodColumn:
    """Gives each batch's periods, on any thread, and remembers the earliest and latest time."""

    def __init__(self, name: str, calendar: Calendar, time_format: str | None) -> None:
        self._name, self._calendar = name, calendar
        self._rules = CellRules(zone=calendar.zone, time_format=time_format)
        self._lock = threading.Lock()
        self.seen: Periods | None = None

    def __call__(self, column: Array) -> Array:
        """A missing time has no period. Raises CellFault."""
        entries, codes = entries_of(column)
        cells = time_cells(entries, self._rules)
        if cells.is_odd is not None and (is_odd := flags_by_row(cells.is_odd, codes)).any():
            row = int(is_odd.argmax())
            raise CellFault(row, time_problem(column[row], self._rules.time_format))
        is_used = cells.is_read
        if codes is not None:
            is_used = np.bincount(codes.drop_null(), minlength=len(entries)) > 0
            is_used &= cells.is_read is None or cells.is_read
        times = cells.values if is_used is None else cells.values[is_used]
        if not len(times):
            return pa.nulls(len(column), pa.string())
        first, last = int(times.min()), int(times.max())
        self._see(entries, cells, first, last)
        calendar = self._calendar
        if (last - first) // calendar.length <= _MOST_LISTED:
            edges, keys = _between(
                calendar, calendar.period_at(first)[0], calendar.period_at(last)[0]
            )
        else:
            edges, keys = _holding(calendar, np.unique(times))
        periods = range_column(cells, edges, keys)
        return periods if codes is None else periods.take(codes)

    def _see(self, entries: Array, cells: CellValues, first: int, last: int) -> None:
        calendar = self._calendar
        if np.any(cells.are_dates) and np.any(cells.are_dates & (cells.values == last)):
            # A date stands for all of its day.
            last = replace(calendar, every="day").period_at(last)[1] - 1
        found = Periods(self._name, calendar.every, str(calendar.zone), first, last)
        with self._lock:
            is_first, self.seen = self.seen is None, found | (self.seen or found)
        if is_first and calendar.zone is not datetime.UTC and _lacks_zone(entries):
            note(f"The times in {shown(self._name)} have no zone, so they are taken as UTC.")


def _lacks_zone(times: Array) -> bool:
    if pa.types.is_timestamp(times.type):
        return times.type.tz is None
    return bool(_WITHOUT_ZONE.fullmatch(str(without_dictionary(times[:1])[0])))


@lru_cache(16)
def _between(calendar: Calendar, first: int, last: int) -> tuple[np.ndarray, Array]:
    starts = [first]
    while starts[-1] < last:
        starts.append(calendar.period_at(starts[-1])[1])
    return _ranges(calendar, starts)


def _holding(calendar: Calendar, ordered: np.ndarray) -> tuple[np.ndarray, Array]:
    starts, at = [], 0
    while at < len(ordered):
        start, end = calendar.period_at(int(ordered[at]))
        starts.append(start)
        at = int(ordered.searchsorted(end))
    return _ranges(calendar, starts)


def _ranges(calendar: Calendar, starts: list[int]) -> tuple[np.ndarray, Array]:
    """No time lies before the first start, but the place below it needs a key."""
    keys = [calendar.key(start).encode() for start in starts]
    return np.array(starts, np.int64), arrow_strings([keys[0], *keys])
