"""The calendar's periods in a time zone. An instant is microseconds since 1970."""

import datetime
from dataclasses import dataclass

from fourfold.errors import FourfoldError, option, option_name, shown
from fourfold.io.times import EPOCH, MICROSECOND, as_datetime, instant_of, length_of, length_text
from fourfold.tally.header import Periods

HOUR = 3_600_000_000
DAY = 24 * HOUR
_NAMED = {"hour": HOUR, "day": DAY, "week": 7 * DAY}
# The first Monday of 1970, from which weeks are counted.
_MONDAY = 4
# Python's dates end with the years 1 and 9999, which some tables use for "never".
_EARLIEST, _LATEST = -719_162 * DAY, 2_932_896 * DAY


def zone_named(name: str | datetime.tzinfo | None) -> datetime.tzinfo:
    import zoneinfo

    if name is None or str(name).upper() == "UTC":
        return datetime.UTC
    try:
        return zoneinfo.ZoneInfo(str(name))
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise FourfoldError(
            f"{option_name('timezone')} is {shown(name)}, which is not known here. Use a name such "
            f"as {option('timezone', 'Europe/Paris')}. On Windows, pip install tzdata for them."
        ) from None


def first_instant(day: int, zone: datetime.tzinfo) -> int:
    """Of a day that is counted from 1 January 1970."""
    return instant_of(as_datetime(day * DAY).replace(tzinfo=zone))


@dataclass(frozen=True)
class Calendar:
    every: str
    """As `Periods.every` holds it."""
    zone: datetime.tzinfo

    @classmethod
    def of(cls, every: object, timezone: str | datetime.tzinfo | None) -> "Calendar":
        if every == "month":
            return cls("month", zone_named(timezone))
        length = _NAMED.get(str(every)) or length_of(every)
        if not length or length % 1_000_000 or length > 3660 * DAY:
            raise FourfoldError(
                f"{option_name('every')} is {shown(every)}. Use hour, day, week or month, or a "
                'length such as "15m", "6h" or "2w".'
            )
        names = {size: name for name, size in _NAMED.items()}
        return cls(names.get(length) or length_text(length), zone_named(timezone))

    @property
    def length(self) -> int:
        """Where no clock changes. For months, that of the shortest."""
        return _NAMED.get(self.every) or length_of(self.every) or 28 * DAY

    def key(self, start: int) -> str:
        """A period's first day, or if it is not of whole days its first instant."""
        moment = self._local(start)
        return (moment if self.length % DAY else moment.date()).isoformat()

    def period_at(self, instant: int) -> tuple[int, int]:
        """The start of its period, and of the next."""
        if (length := self.length) % DAY:
            return self._by_the_clock(instant, length)
        date = self._local(instant).date()
        day = (date - EPOCH.date()).days
        if self.every == "month":
            from calendar import monthrange

            first, days = day - date.day + 1, monthrange(date.year, date.month)[1]
        else:
            days = length // DAY
            first = day - (day - _MONDAY) % days
        return first_instant(first, self.zone), max(
            first_instant(first + days, self.zone), instant + 1
        )

    def _by_the_clock(self, instant: int, length: int) -> tuple[int, int]:
        """A period starts each time that the zone's clocks show a multiple of its length."""
        before, after = (self._offset(instant + sign * (length + 3 * HOUR)) for sign in (-1, 1))
        starts = []
        for offset in {before, after}:
            near = instant - (instant + offset) % length
            for start in range(near - length, near + 3 * length, length):
                # A time that the clocks leap over comes when it would have come.
                is_leapt = (
                    offset == before < after and self._offset(start - after + before) == offset
                )
                if is_leapt or self._offset(start) == offset:
                    starts.append(start)
        return max(x for x in starts if x <= instant), min(x for x in starts if x > instant)

    def _local(self, instant: int) -> datetime.datetime:
        margin = DAY * (self.zone is not datetime.UTC)
        return as_datetime(min(max(instant, _EARLIEST + margin), _LATEST)).astimezone(self.zone)

    def _offset(self, instant: int) -> int:
        return (self._local(instant).utcoffset() or datetime.timedelta()) // MICROSECOND


def period_bounds(periods: Periods, key: str) -> tuple[int, int]:
    """The first instant of the period with that key, and the first of the next period."""
    calendar = Calendar.of(periods.every, periods.timezone)
    start = datetime.datetime.fromisoformat(key)
    return calendar.period_at(instant_of(start, calendar.zone))
