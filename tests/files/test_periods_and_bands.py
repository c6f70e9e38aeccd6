"""Groups that are made from times and from numbers."""

import datetime
import itertools
import zoneinfo
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.commands import run
from support.tables import written

import fourfold as ff
from fourfold.core.snapshot import reader_of
from fourfold.io.derived.calendar import Calendar, period_bounds
from fourfold.io.times import instant_of


def groups(source, **options):
    found = ff.evaluate(source, "y", "p", **options)
    return [(key, group.rows) for key, group in found.groups.items()]


def table(**columns):
    rows = len(next(iter(columns.values())))
    return {"y": np.arange(rows) % 2, "p": np.ones(rows, int), **columns}


def instant(text):
    return instant_of(datetime.datetime.fromisoformat(text))


def hints(snapshot):
    return reader_of(snapshot).header.hints


ZONES = [
    "UTC",
    "Europe/Paris",
    "America/New_York",
    "Asia/Kathmandu",
    "America/Havana",
    "America/Santiago",
]


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("every", ["hour", "day", "week", "month"])
def test_periods_are_those_of_the_local_calendar(zone, every):
    times = pd.date_range(
        "2026-03-01", "2026-11-10", freq="37min" if every == "hour" else "7h", tz="UTC"
    )
    if every == "hour":
        times = times[(times.month == 3) | (times.day_of_year > 295)]

    def key(time):
        local = time.astimezone(zoneinfo.ZoneInfo(zone))
        day = local.date()
        monday = day - datetime.timedelta(day.weekday())
        starts = {"hour": local.replace(minute=0), "day": day, "week": monday}
        return starts.get(every, day.replace(day=1)).isoformat()

    expected = list(Counter(map(key, times.to_pydatetime())).items())
    assert groups(table(ts=times[::-1]), time="ts", every=every, timezone=zone) == expected


@pytest.mark.parametrize("zone", [*ZONES, "Australia/Lord_Howe"])
@pytest.mark.parametrize("every", ["45m", "hour", "2h", "6h", "day", "3d"])
def test_periods_tile_the_time_round_a_change_of_the_clocks(zone, every):
    calendar = Calendar.of(every, zone)
    for day in ("03-08", "03-29", "04-05", "09-06", "10-04", "10-25", "11-01"):
        times = range(
            first := instant(f"2026-{day}T00:00Z") - 10**11, first + 2 * 10**11, 9 * 10**8
        )
        periods = [calendar.period_at(time) for time in times]
        assert all(start <= time < end for time, (start, end) in zip(times, periods, strict=True))
        assert all(a == b or a[1] == b[0] for a, b in itertools.pairwise(periods))


def test_a_period_knows_its_bounds_and_its_rows_first_and_last_time():
    times = ["2026-10-25T00:30Z", "2026-10-25T01:30Z", None]
    found = ff.evaluate(table(ts=times), "y", "p", time="ts", every="1h", timezone="Europe/Paris")
    assert list(found.groups) == ["2026-10-25T02:00:00+02:00", "2026-10-25T02:00:00+01:00", None]
    periods = hints(found).periods
    assert (periods.column, periods.every, periods.timezone) == ("ts", "hour", "Europe/Paris")
    assert (periods.first, periods.last) == (instant(times[0]), instant(times[1]))
    bounds = period_bounds(periods, "2026-10-25T02:00:00+01:00")
    assert bounds == (instant("2026-10-25T01:00Z"), instant("2026-10-25T02:00Z"))
    daily = ff.evaluate(table(ts=times), "y", "p", time="ts", every="day", timezone="Europe/Paris")
    start, end = period_bounds(hints(daily).periods, "2026-10-25")
    assert (start, end - start) == (instant("2026-10-24T22:00Z"), 25 * 3600 * 10**6)


@pytest.mark.parametrize(
    ("column", "time_format"),
    [
        ([datetime.date(2026, 10, 4), datetime.date(2026, 10, 5)], None),
        (["2026-10-04", "2026-10-05"], None),
        (pa.array(["2026-10-05", "2026-10-04", "bad"]).dictionary_encode()[:2], None),
        (["04/10/2026", "05/10/2026"], "%d/%m/%Y"),
        (["2026-10-04", "2026-10-05"], "%d/%m/%Y %H:%M"),
        ([20261004, 20261005], "%Y%m%d"),
        ([46299, 46300], "excel"),
    ],
)
def test_a_date_is_a_day_of_the_zones_calendar(column, time_format):
    options = {"every": "week", "timezone": "America/New_York", "time_format": time_format}
    found = ff.evaluate(table(day=column), "y", "p", time="day", **options)
    assert list(found.groups) == ["2026-09-28", "2026-10-05"]
    assert hints(found).periods.last == instant("2026-10-06T04:00Z") - 1


def test_times_far_apart_and_in_any_notation():
    times = ["9999-12-31", "0001-01-01", "2026-10-05 09:20:00", "1791192000", "2026-10-05T11:00+02"]
    for zone in ("UTC", "Asia/Tokyo"):
        found = groups(table(ts=times), time="ts", every="hour", timezone=zone)
        assert [rows for _, rows in found] == [1, 3, 1]


def test_saved_days_merge_into_one_trend_that_is_crossed_with_bands(tmp_path):
    for day, ages in (("06", [70, 5, ""]), ("05", [25, 100.5, 9]), ("13", [44.9])):
        rows = "".join(f"1,1,2026-10-{day}T10:00Z,{age}\n" for age in ages)
        path = written(tmp_path, f"{day}.csv", f"y,p,ts,age\n{rows}")
        options = {"by": "age:9,25,100", "time": "ts", "every": "week"}
        ff.evaluate(path, "y", "p", **options).save(tmp_path / f"{day}.fourfold")
    first, *others = map(ff.load, sorted(tmp_path.glob("*.fourfold")))
    merged = sum(others, first)
    bands = ["<9", "9 to <25", "25 to <100", ">=100", None]
    assert list(merged.groups) == [*(("2026-10-05", x) for x in bands), ("2026-10-12", bands[2])]
    assert merged == ff.evaluate(tmp_path / "*.csv", "y", "p", **options)
    assert hints(merged).sources == ("05.csv", "06.csv", "13.csv")
    assert hints(merged).periods.last == instant("2026-10-13T10:00Z")


@pytest.mark.parametrize(
    "kind", [pa.float16(), pa.float32(), pa.float64(), pa.decimal128(4, 2), pa.string()]
)
def test_a_number_at_an_edge_is_in_the_band_above(kind):
    values = pa.array([0.7, 0.69, -2, -1.5, None, 0.1]).cast(kind)
    expected = [("<-1.5", 1), ("-1.5 to <0.1", 1), ("0.1 to <0.7", 2), (">=0.7", 1), (None, 1)]
    assert groups(table(x=values), by="x:-1.5,0.1,0.7") == expected


def test_a_columns_own_name_wins_over_bands():
    assert groups(table(**{"a": [1, 9], "a:5": ["x", "x"]}), by="a:5") == [("x", 2)]


def test_every_kind_takes_bands_and_periods():
    extras = {"age": [70, 5], "ts": ["2026-10-05", "2026-10-05"]}
    options = {"by": "age:10", "time": "ts", "every": "month"}
    tags, masks = [["B-X"], ["O"]], [[0, 1], [1, 1]]
    for kind, cells in (
        ("multilabel", tags),
        ("spans", tags),
        ("segmentation", masks),
        ("paired", [0, 1]),
    ):
        source = {"y": cells, "p": cells, "q": cells, **extras}
        found = ff.evaluate(
            source, "y", ["p", "q"] if kind == "paired" else "p", **{kind: True}, **options
        )
        assert list(found.groups) == [("2026-10-01", "<10"), ("2026-10-01", ">=10")]
        assert hints(found).periods.every == "month"


def test_periods_and_bands_are_no_labels_in_a_file_of_one_column_a_label():
    truth = pa.table({"ts": ["2026-01-05", "2026-02-05"], "cat": [1, 0], "dog": [1, 1]})
    pred = pa.table({"age": [20, 50], "cat": [1, 0], "dog": [0, 1]})
    grouping = {"time": "ts", "every": "month", "by": "age:30"}
    found = ff.evaluate(pred, truth_file=truth, multilabel=True, **grouping)
    assert (found.labels, found.accuracy()) == (("cat", "dog"), 0.5)
    assert list(found.groups) == [("2026-01-01", "<30"), ("2026-02-01", ">=30")]


def test_thousands_of_numbers_get_advice_that_works(tmp_path):
    pd.DataFrame(table(amount=np.arange(2000) / 8)).to_csv(path := tmp_path / "t.csv")
    for source in (path, pd.read_csv(path)):
        with pytest.warns(ff.FourfoldWarning, match='2,000 different .* by="amount:62,120,190"'):
            groups(source, by="amount")
    with pytest.raises(ff.FourfoldError, match=r'Limits\.groups.* write by="amount:25,45,65"'):
        groups(path, by="amount", limits=ff.Limits(groups=100))
    assert [rows for _, rows in groups(path, by="amount:62,120,190")] == [496, 464, 560, 480]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--by age:45,25", "bands of 'age' are '45,25'. Give their edges as numbers that rise"),
        ("--by age:young", "--by age:25,45,65"),
        ("--by name,age:25,45", "For several, use --by name --by age:25,45."),
        ("--by agee:25", "no column 'agee'"),
        ("--by name:25", "line 2: column 'name' is 'Ann', which is not a number"),
        ("--time ts", "--time ts and --every week"),
        ("--every day", "--time ts and --every week"),
        ("--time ts --every fortnight", "--every is 'fortnight'. Use hour, day"),
        ("--time ts --every day --timezone Paris", "--timezone Europe/Paris"),
        ("--timezone Europe/Paris", "--timezone is for --time"),
        ("--time tss --every day", "Did you mean --time ts?"),
        ("--time name --every day", "line 2: column 'name' is 'Ann', which is no time"),
        ("--time ts --every day", "line 3: column 'ts' is '01/02/2026', and in such a date"),
    ],
)
def test_a_bad_band_or_time_gets_one_message(tmp_path, flags, message):
    text = "y,p,age,name,ts\n1,1,30,Ann,2026-01-05\n0,1,40,Bo,01/02/2026\n"
    result = run(
        "eval", written(tmp_path, "t.csv", text), "--truth", "y", "--pred", "p", *flags.split()
    )
    [line] = result.stderr.splitlines()
    assert (result.exit_code, message in line) == (2, True), line


def test_a_period_and_a_band_may_be_a_weak_slice():
    day, age = np.arange(4000) % 4, np.arange(4000) // 50
    rows = {"y": np.ones(4000, int), "p": (day != 2) | (age < 40), "age": age}
    rows["ts"] = np.datetime64("2026-10-01") + day
    [found, *_] = ff.find_slices(
        rows, "y", "p", among="age:40", time="ts", every="day", where="age > 9"
    )
    assert (found.key, found.rows) == ({"age": ">=40", "ts": "2026-10-03"}, 500)


def test_a_merge_of_other_bands_warns():
    a, b = (ff.evaluate(table(x=[1, 4, 9]), "y", "p", by=by) for by in ("x:2,5", "x:3,5"))
    with pytest.warns(ff.FourfoldWarning, match="bands '<2' and '<3' overlap"):
        assert (a + b).rows == 6


def test_periods_do_not_merge_with_the_plain_values_of_their_column():
    rows = {"y": [1, 0], "p": [1, 1], "at": ["2026-10-05", "2026-10-06"]}
    with pytest.raises(ff.FourfoldError, match="periods of 'at', and others by its values"):
        ff.evaluate(rows, "y", "p", time="at", every="week") + ff.evaluate(rows, "y", "p", by="at")
