"""Event times of any kind, as microseconds since 1970. A time with no zone is taken as UTC."""

import datetime
import numbers
import re
from contextlib import suppress
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fourfold.errors import FourfoldError, RowError, option, option_name, shown
from fourfold.inputs.arrays import Array, as_array, is_arrow
from fourfold.inputs.arrow import items_in
from fourfold.io.text.time_notations import (
    EXCEL,
    UnclearTime,
    format_of_digits,
    from_iso,
    other_formats,
)

if TYPE_CHECKING:
    import pyarrow as pa

Ints = NDArray[np.int64]
NO_TIME = -(2**63)

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
MICROSECOND = datetime.timedelta(microseconds=1)
_FIRST, _LAST = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1
# What Arrow's cast reads, with a zone and without, in years that nanoseconds can hold.
# The forms fit no impossible time, such as 30 February, since one would fail a whole cast.
_ISO_DATE = (
    r"^(19|2[01])([0-9]{2}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)"
    r"|(0[13578]|1[02])-31)|(0[48]|[2468][048]|[13579][26])-02-29)"
)
_ISO_CLOCK = r"[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,9})?)?"
_ISO_FORMS = {
    "UTC": f"{_ISO_DATE}{_ISO_CLOCK}(Z|[+-]([01][0-9]|2[0-3])(:?[0-5][0-9])?)$",
    None: f"{_ISO_DATE}({_ISO_CLOCK})?$",
}
_DAY_OR_MONTH_FIRST = re.compile(r"[0-9]{1,2}([/.-])[0-9]{1,2}\1[0-9]{2,4}\b")
# Where digits such as 20260105 fall as epoch numbers: in 1970, in 1976, or after 2570.
_DOUBTFUL = ((19 * 10**12, 21 * 10**12), (19 * 10**13, 21 * 10**13), (19 * 10**15, 21 * 10**15))
# Where other dates in digits do: up to 1971, and from 2033. A stream that is there already counts
# seconds.
_DOUBTFUL_AT_FIRST = ((0, 32 * 10**12), (20 * 10**14, 21 * 10**14))
_EXCEL_DAYS_TO_1970 = 25_569

_UNITS = {"d": 86_400_000_000, "h": 3_600_000_000, "m": 60_000_000, "s": 1_000_000, "ms": 1000}
_SIZES = _UNITS | {"w": 7 * _UNITS["d"]}
# A longer spelling has the size of its first letter.
_UNIT = r"w(?:eeks?)?|d(?:ays?)?|h(?:r|ours?)?|ms|m(?:in(?:utes?)?)?|s(?:ec(?:onds?)?)?"
_PART = rf"([0-9]{{1,15}}(?:\.[0-9]{{1,9}})?) ?({_UNIT}) ?"


def length_of(value: object) -> int | None:
    """The microseconds of a timedelta, or of a text such as 1h30m."""
    if isinstance(value, datetime.timedelta):
        return value // MICROSECOND
    if not isinstance(value, str) or not re.fullmatch(f"(?:{_PART})+", value.strip()):
        return None
    parts = re.findall(_PART, value)
    return int(sum(Fraction(n) * _SIZES.get(unit, _SIZES[unit[0]]) for n, unit in parts))


def length_text(size: int) -> str:
    """Microseconds as they would be written, such as 1h30m."""
    parts = []
    for unit, each in _UNITS.items():
        count, size = divmod(size, each)
        fraction = f".{size:03}".rstrip("0") if unit == "ms" and size else ""
        parts += [f"{count}{fraction}{unit}"] if count or fraction else []
    return "".join(parts) or "0s"


def checked_format(time_format: str | None) -> str | None:
    if time_format in (None, EXCEL, *_NANOSECONDS) or "%" in str(time_format):
        return time_format
    raise FourfoldError(
        f"{option_name('time_format')} is {shown(time_format)}. Use an epoch unit (s, ms, us or "
        'ns), excel, or a strptime format such as "%d/%m/%Y %H:%M".'
    )


def as_datetime(time: int) -> datetime.datetime:
    return EPOCH + min(max(time, _FIRST), _LAST) * MICROSECOND


def instant_of(moment: datetime.datetime, zone: datetime.tzinfo = datetime.UTC) -> int:
    """`zone` is for a moment that has none."""
    return int(((moment if moment.tzinfo else moment.replace(tzinfo=zone)) - EPOCH) // MICROSECOND)


def read_times(
    value: object, rows: int, time_format: str | None, earlier: int | None = None
) -> Ints:
    """One time for each row, from a column or from one time for them all."""
    single = isinstance(value, str | numbers.Number | datetime.date | np.datetime64)
    column = as_array([value] if single else value, "time")
    if isinstance(column, np.ndarray) and (column.ndim == 0 or column.shape[1:] == (1,)):
        single, column = column.ndim == 0, column.reshape(-1)
    if not single and (len(column) != rows or getattr(column, "ndim", 1) > 1):
        raise FourfoldError(
            f"time has {len(column):,} values for {rows:,} rows. "
            "Pass one for each row, or one for them all."
        )
    times = parse_times(column, time_format, earlier)
    if len(times) and times.min() == NO_TIME:
        row = int(np.argmin(times))
        raise RowError("time", row, time_problem(column[row], time_format))
    return np.full(rows, times[0]) if single else times


def parse_times(
    column: "Array | pa.Array", time_format: str | None, earlier: int | None = None
) -> Ints:
    """NO_TIME stands for what is missing, is no time, or may be either of two.

    `earlier` is a time that the stream has had already.
    """
    times = _parsed(column, time_format)
    if time_format is not None or not len(times):
        return times
    least, greatest = times.min(), times.max()

    def rows_within(low: int, high: int) -> Ints:
        may_have = low <= greatest and least < high
        return np.flatnonzero((low <= times) & (times < high)) if may_have else times[:0]

    for era in _DOUBTFUL:
        if dates := [row for row in rows_within(*era) if format_of_digits(_text(column[row]))]:
            times[dates] = NO_TIME
    for low, high in _DOUBTFUL_AT_FIRST:
        if earlier is None or not low <= earlier < high:
            for row in rows_within(low, high):
                if not other_formats(_text(column[row])):
                    break
                times[row] = NO_TIME
    return times


def _text(value: Any) -> str:
    return str(value.as_py() if is_arrow(value) else value).strip()


def _parsed(column: "Array | pa.Array", time_format: str | None) -> Ints:
    from fourfold.kernels.text import times as kernels

    unit = _NANOSECONDS.get(time_format or "", 0)
    if is_arrow(column):
        return _from_arrow(column, time_format)
    if isinstance(column, np.ma.MaskedArray):
        return np.where(column.mask, NO_TIME, _parsed(column.data, time_format))
    times = np.empty(len(column), np.int64)
    if column.dtype.kind == "M":
        return np.ascontiguousarray(column, "datetime64[us]").view(np.int64)
    if column.dtype.kind not in "iuf" or "%" in (time_format or ""):
        return _from_objects(column.tolist(), time_format)
    if time_format == EXCEL:
        # A spreadsheet keeps milliseconds, and its fractions of a day only come near them.
        milliseconds = np.rint((column.astype(np.float64) - _EXCEL_DAYS_TO_1970) * 86_400_000)
        times = _parsed(milliseconds, "ms")
        return np.where((times < _FIRST) | (times > _LAST), NO_TIME, times)
    if column.dtype.kind == "f":
        kernels.from_floats(np.ascontiguousarray(column, np.float64), unit, times)
    else:
        kernels.from_integers(np.ascontiguousarray(column, np.int64), unit, times)
    return times


def time_problem(value: Any, time_format: str | None) -> str:
    """The rest of a sentence on why a value is no time."""
    value = value.as_py() if is_arrow(value) else value
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or value is np.ma.masked or value != value:
        return "is missing. Every event needs a time."
    if time_format and "%" in time_format:
        return f"is {shown(value)}, which does not fit the format {shown(time_format)}."
    named = option("time_format")
    text = _text(value)
    if formats := [digits] if (digits := format_of_digits(text)) else other_formats(text):
        date = "an Excel serial date" if formats == [EXCEL] else "a date"
        choices = " or ".join(f'"{each}"' for each in formats)
        advice = f'Say which with {named}: {choices}, or a unit such as "s" or "ms".'
        return f"is {shown(value)}, which may be {date} or an epoch number. {advice}"
    try:
        from_iso(text)
    except UnclearTime as cause:
        advice = f"Write it as in 2026-01-05T09:30+01:00, or give its format with {named}."
        return f"is {shown(value)}, {cause}. {advice}"
    except (ValueError, OverflowError):
        pass
    if found := _DAY_OR_MONTH_FIRST.match(text):
        day, month = (found[1].join(order) for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y")))
        return (
            f"is {shown(value)}, and in such a date either the day or the month may come first. "
            f'Say which with {named}, as in "{day} %H:%M" or "{month} %H:%M".'
        )
    return (
        f"is {shown(value)}, which is no time. Use ISO 8601, or epoch seconds or milliseconds, "
        f"or give its format with {named}."
    )


def _from_arrow(column: "pa.Array", time_format: str | None) -> Ints:
    import pyarrow as pa

    column = column.combine_chunks() if hasattr(column, "chunks") else column
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    kind = str(column.type)
    if kind.startswith(("timestamp", "date")):
        times = _parsed(column.to_numpy(zero_copy_only=False), None)
    elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        times = _parsed(column.fill_null(0).to_numpy(), time_format)
    elif "string" in kind and time_format in (None, *_NANOSECONDS) and len(column):
        times = _from_text(column.cast(pa.string()), time_format)
    else:
        return np.array([_from_value(value, time_format) for value in column.to_pylist()], np.int64)
    return np.where(column.is_valid(), times, NO_TIME) if column.null_count else times


def _from_text(texts: "pa.Array", time_format: str | None) -> Ints:
    """ISO 8601 by Arrow, epoch numbers by a kernel, and what neither reads one at a time."""
    from fourfold.kernels.text.times import from_text

    times, is_valid = np.empty(len(texts), np.int64), np.asarray(texts.is_valid())
    first = texts[int(is_valid.argmax())].as_py() or ""
    for zone, form in _ISO_FORMS.items():
        if re.match(form, first):
            with suppress(ValueError):
                return _cast(texts, zone, in_nanoseconds=bool(re.search(r"\.[0-9]{7}", first)))
    data = np.frombuffer(texts.buffers()[2] or b"", np.uint8)
    unit = _NANOSECONDS.get(time_format or "", 0)
    from_text(items_in(texts, np.int32, extra=1), data, unit, times)
    for zone in _ISO_FORMS:
        if len(left := np.flatnonzero((times == NO_TIME) & is_valid)):
            times[left] = _in_iso_form(texts.take(left), zone)
    if len(left := np.flatnonzero((times == NO_TIME) & is_valid)):
        others = texts.take(left).to_pylist()
        known = {text: _from_value(text, time_format) for text in set(others)}
        times[left] = [known[text] for text in others]
    return times


def _cast(texts: "pa.Array", zone: str | None, in_nanoseconds: bool) -> Ints:
    """Raises ValueError if any one is not a time of that form."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if not in_nanoseconds:
        times = items_in(texts.cast(pa.timestamp("us", zone)), np.int64)
        return times.copy() if times.min() >= _FIRST else np.where(times < _FIRST, NO_TIME, times)
    # pyarrow 18 lets nanoseconds overflow.
    if not all(re.match(_ISO_DATE, text) for text in pc.min_max(texts).as_py().values()):
        raise ValueError("a year is out of range")
    return items_in(texts.cast(pa.timestamp("ns", zone)), np.int64) // 1000


def _in_iso_form(texts: "pa.Array", zone: str | None) -> Ints:
    """Those that have the form, also with slashes, a decimal comma or nanoseconds."""
    import pyarrow.compute as pc

    # Times come in runs, and a pattern is slow.
    runs = pc.run_end_encode(texts)
    texts = pc.replace_substring(runs.values, ",", ".")
    if ord("/") in np.frombuffer(texts.buffers()[2] or b"", np.uint8):
        texts = pc.replace_substring_regex(texts, r"^(....)/(..)/", r"\1-\2-")
    times, fits = np.full(len(texts), NO_TIME), pc.match_substring_regex(texts, _ISO_FORMS[zone])
    if fits.true_count:
        times[np.asarray(fits)] = _cast(texts.filter(fits), zone, in_nanoseconds=True)
    return np.repeat(times, np.diff(runs.run_ends, prepend=0))


def _from_objects(values: list[object], time_format: str | None) -> Ints:
    kinds = set(map(type, values))
    if kinds == {str}:
        import pyarrow as pa

        with suppress(UnicodeError):
            return _from_arrow(pa.array(values), time_format)
    if kinds <= {int, float} and "%" not in (time_format or ""):
        with suppress(OverflowError):
            numbers = np.array(values, np.int64 if kinds == {int} else np.float64)
            return _parsed(numbers, time_format)
    return np.array([_from_value(value, time_format) for value in values], np.int64)


def _from_value(value: object, time_format: str | None) -> int:
    with suppress(ValueError, OverflowError, TypeError):
        if time_format and "%" in time_format and isinstance(value, str | numbers.Real):
            value = int(value) if isinstance(value, float) and value.is_integer() else value
            value = datetime.datetime.strptime(str(value).strip(), time_format)
        elif isinstance(value, str):
            try:
                value = float(value)
            except ValueError:
                value = from_iso(str(value))
        if isinstance(value, np.datetime64):
            return int(_parsed(np.array([value]), None)[0])
        if isinstance(value, numbers.Real) and not isinstance(value, bool):
            kind = np.int64 if isinstance(value, numbers.Integral) else np.float64
            return int(_parsed(np.array([value], kind), time_format)[0])
        if isinstance(value, datetime.date):
            if not isinstance(value, datetime.datetime):
                value = datetime.datetime.combine(value, datetime.time())
            return instant_of(value)
    return NO_TIME
