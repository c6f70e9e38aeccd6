"""`where` chooses the rows that SQL would, from every format alike."""

import datetime
import json
import re

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from support.commands import run, run_json
from support.tables import written

import fourfold as ff

ROWS = 3000


def _table():
    rng = np.random.default_rng(0)

    def some(values, kind=None):
        return pa.array(values, kind, mask=rng.random(ROWS) < 0.1)

    minutes = np.sort(rng.integers(0, 20 * 1440, ROWS))
    times = np.datetime64("2026-09-25", "us") + minutes.astype("m8[m]")
    return pa.table(
        {
            "row": np.arange(ROWS),
            "y": rng.integers(0, 2, ROWS),
            "p": rng.integers(0, 2, ROWS),
            "country": some(rng.choice(["BR", "PT", "São Tomé", "it's", "a,b"], ROWS)),
            "age": some(rng.integers(-5, 90, ROWS)),
            "score": some(rng.integers(0, 11, ROWS) / 10).cast(pa.float32()),
            "price": some(rng.integers(0, 40, ROWS) / 10).cast(pa.decimal128(5, 2)),
            "vip": some(rng.random(ROWS) < 0.5),
            "zip": some(rng.choice(["007", "7", "0070"], ROWS)),
            "id": some(2**60 + rng.integers(0, 4, ROWS)),
            "ts": some(times, pa.timestamp("us", "UTC")),
            "day": some(times.astype("M8[D]")),
            "time in queue": rng.integers(0, 9, ROWS),
        }
    )


TABLE = _table()

# Each filter, and the same in SQL.
FILTERS = {
    "country = BR": "country = 'BR'",
    "country==BR": "country = 'BR'",
    "country != BR": "country != 'BR'",
    "country = São Tomé": "country = 'São Tomé'",
    "country = 'it''s'": "country = 'it''s'",
    'country in BR, "a,b"': "country IN ('BR', 'a,b')",
    "country NOT IN ('BR', 'PT')": "country NOT IN ('BR', 'PT')",
    "country in BR,null": "country = 'BR' OR country IS NULL",
    "country < Q": "country < 'Q'",
    "country is missing": "country IS NULL",
    "country != null": "country IS NOT NULL",
    "age >= 18": "age >= 18",
    "age < -0.5": "age < 0",
    "age > '9'": "age > 9",
    "age != 30": "age != 30",
    "age in 1,2,3.0": "age IN (1, 2, 3)",
    "age is null": "age IS NULL",
    "score >= 0.7": "score > 0.65",
    "score = 0.3": "score BETWEEN 0.25 AND 0.35",
    "price <= 0.3": "price <= 0.3",
    "vip = true": "vip",
    "vip != TRUE": "NOT vip",
    "vip = 0": "NOT vip",
    "zip = 007": "zip = '007'",
    "zip = '7'": "zip = '7'",
    f"id = {2**60 + 1}": f"id = {2**60 + 1}",
    "ts >= 2026-10-01": "ts >= '2026-10-01 00:00:00Z'",
    "ts <= 2026-10-01": "ts < '2026-10-02 00:00:00Z'",
    "ts > '2026-10-01'": "ts >= '2026-10-02 00:00:00Z'",
    "ts = 2026-10-03": "ts >= '2026-10-03 00:00:00Z' AND ts < '2026-10-04 00:00:00Z'",
    "ts != 2026-09": "ts >= '2026-10-01 00:00:00Z'",
    "ts < 2026-10-01T12:30+02:00": "ts < '2026-10-01 10:30:00Z'",
    "ts is not missing": "ts IS NOT NULL",
    "day in 2026-10-01,2026-10-05": "day IN ('2026-10-01', '2026-10-05')",
    "day < 2026-10-01": "day < '2026-10-01'",
    "time in queue > 4": '"time in queue" > 4',
    "1 >= 2500": "row >= 2500",
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("where")
    pq.write_table(TABLE, folder / "t.parquet", row_group_size=100)
    pyarrow.csv.write_csv(TABLE, folder / "t.csv")
    records = TABLE.set_column(5, "score", TABLE["score"].cast(pa.string())).to_pylist()
    written(folder, "t.jsonl", "".join(json.dumps(x, default=str) + "\n" for x in records))
    return [folder / "t.parquet", folder / "t.csv", folder / "t.jsonl", TABLE]


def chosen(source, where, **options):
    found = ff.evaluate(source, "y", "p", where=where, **options)
    return found.matrix.tolist(), found.skipped


def by_sql(condition):
    with duckdb.connect() as database:
        rows = database.from_arrow(TABLE).filter(condition).select("y * 2 + p").fetchall()
    matrix = np.bincount(np.ravel(rows), minlength=4).reshape(2, 2)
    return matrix.tolist(), {"filtered": ROWS - len(rows)}


@pytest.mark.parametrize("where", FILTERS)
def test_every_format_gives_the_rows_of_sql(sources, where):
    expected = by_sql(FILTERS[where])
    assert [chosen(source, where) for source in sources] == [expected] * len(sources)


def test_all_filters_must_hold_and_days_are_those_of_the_time_zone(sources):
    where = ["ts >= 2026-10-01", "day <= 2026-10-09", "country = BR"]
    expected = by_sql("ts >= '2026-10-01 04:00:00Z' AND day <= '2026-10-09' AND country = 'BR'")
    for source in sources:
        assert chosen(source, where, timezone="America/New_York") == expected


def _spoil(path, groups):
    """Overwrite the pages of those row groups, so that reading them would fail."""
    data, metadata = bytearray(path.read_bytes()), pq.read_metadata(path)
    for group in groups:
        for at in range(metadata.num_columns):
            chunk = metadata.row_group(group).column(at)
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            data[start : start + chunk.total_compressed_size] = bytes(chunk.total_compressed_size)
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("column", "where", "condition"),
    [
        ("row", "row >= 1550", "row >= 1550"),
        ("day", "day >= 2026-10-06", "day >= '2026-10-06'"),
        ("ts", "ts > 2026-10-05", "ts >= '2026-10-06 00:00:00Z'"),
        ("country", "country in it's,a", "country = 'it''s'"),
        ("vip", "vip = true", "vip"),
        ("score", "score >= 0.7", "score > 0.65"),
    ],
)
def test_row_groups_that_cannot_match_are_not_read(tmp_path, column, where, condition):
    pq.write_table(TABLE.sort_by(column), path := tmp_path / "t.parquet", row_group_size=100)
    _spoil(path, [0, 1, 5, *[29] * (column != "row")])
    assert chosen(path, where) == by_sql(condition)
    with pytest.raises(ff.FourfoldError, match="damaged"):
        chosen(path, None)


def test_a_fault_keeps_its_row_number_after_skipped_rows(tmp_path):
    table = {"y": [0, 0, 0, 0, 0, 0, 0, None], "p": [0] * 8, "k": [1, 1, 2, 2, 3, 3, 2, 1]}
    pq.write_table(pa.table(table), tmp_path / "t.parquet", row_group_size=2)
    with pytest.raises(ff.FourfoldError, match="row 8: column 'y' is missing"):
        chosen(tmp_path / "t.parquet", "k = 1")


def test_partitions_that_cannot_match_are_counted_and_not_read(tmp_path):
    pq.write_to_dataset(TABLE, tmp_path, partition_cols=["day"])
    for path in tmp_path.glob("day=2026-09-*/*"):
        _spoil(path, [0])
    assert chosen(tmp_path, "day >= 2026-10-01") == by_sql("day >= '2026-10-01'")
    for month in ("09", "10"):
        written(tmp_path / "_text", f"month={month}/t.csv", "y,p\n1,1\n0,1\n")
    for where in ("month = 9", "month = 09", "month < 10"):
        assert chosen(tmp_path / "_text", where) == ([[0, 1], [0, 1]], {"filtered": 2})


@pytest.mark.parametrize("last", ["age > 100", "country = XX"])
def test_a_filter_that_leaves_nothing_is_named(sources, last):
    for source in sources:
        with pytest.raises(ff.FourfoldError, match=f'where="{last}" holds for none .* 3,000'):
            chosen(source, ["vip = true", last, "y >= 0"])


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("age", "'age' is no comparison.*'age >= 18'"),
        ("age =", "has no value.*'age is missing'"),
        ("age => 3", "has the sign =>"),
        ("age > 3 and vip = true", "more than one comparison.*--sql"),
        ("country = BR or country = PT", "more than one comparison"),
        ("age > null", "neither less nor more"),
        ("ts > 2026-02-30", "no real time"),
        ("agee > 3", "no column 'agee'.*Did you mean --where age"),
        ("age > old", "'age'.*'age > old'"),
        ("ts > 10/01/2026", "'ts'.*2026-10-01"),
        ("ts > 2026", "'ts'.*'ts > 2026'"),
        ("country > 3", "'country' is .* needs a plain number"),
        ("country > 2026-10-01", "'country' is .* no time"),
    ],
)
def test_a_bad_filter_gets_one_message(sources, where, message):
    for path in sources[:2]:
        result = run("eval", path, "--truth", "y", "--pred", "p", "--where", where)
        assert result.exit_code == 2
        [line] = result.stderr.splitlines()
        assert re.search(message, line), line


def test_a_bad_cell_is_no_fault_in_a_row_that_is_left_out(tmp_path):
    path = written(tmp_path, "t.csv", "y,s,ms,state\n1,0.9,5,ok\n,timeout,never,down\n0,0.2,7,ok\n")
    found = ff.evaluate(
        path, "y", scores="s", score_type="probability", where=["state = ok", "ms < 6"]
    )
    assert (found.rows, found.skipped) == (1, {"filtered": 2})


@pytest.mark.parametrize("where", ["region != EU", "region not in EU,AS", "region > EU"])
def test_na_is_a_name_beside_other_names_in_text_as_in_parquet(tmp_path, where):
    path = written(tmp_path, "t.csv", "y,p,region\n1,1,NA\n0,0,EU\n0,1,SA\n1,0,\n")
    rows = {"y": [1, 0, 0, 1], "p": [1, 0, 1, 0], "region": ["NA", "EU", "SA", None]}
    pq.write_table(pa.table(rows), typed := tmp_path / "t.parquet")
    with pytest.warns(ff.FourfoldWarning, match="'NA' as a name.*region is not missing"):
        assert chosen(path, where)[0] == chosen(typed, where)[0] == [[0, 1], [0, 1]]
    assert chosen(path, where, not_missing="NA")[0] == [[0, 1], [0, 1]]
    assert chosen(path, "region in NA,EU")[0] == [[1, 0], [0, 1]]
    with pytest.warns(ff.FourfoldWarning) as caught:
        assert chosen(path, [where, "region is not missing"])[0] == [[0, 1], [0, 0]]
    assert any("'NA' as a missing value" in str(x.message) for x in caught)


@pytest.mark.parametrize("name", ["age>18", "a=b", "p >= 0.5", "logged in"])
def test_a_column_may_have_a_sign_in_its_name(tmp_path, name):
    rows = pa.table({"y": [0, 1, 1], "p": [0, 1, 0], name: [1, 0, 1]})
    pyarrow.csv.write_csv(rows, tmp_path / "rows.csv")
    for source in (rows, tmp_path / "rows.csv"):
        found = ff.evaluate(source, "y", "p", where=f"{name} = 1")
        assert (found.rows, found.accuracy()) == (2, 0.5)


def test_a_filtered_column_stays_in_its_pattern():
    table = {"y": ["a", "b"], "p_a": [0.8, 0.4], "p_b": [0.2, 0.6]}
    found = ff.evaluate(table, "y", scores="p_*", score_type="probability", where="p_a > 0.5")
    assert (found.labels, found.rows) == (("a", "b"), 1)


@pytest.mark.parametrize("on", [None, "id"])
def test_rows_are_paired_before_they_are_filtered(tmp_path, on):
    truths = written(tmp_path, "y.csv", "id,y,fold\n1,1,a\n2,0,b\n3,0,a\n4,1,a\n")
    preds = written(tmp_path, "p.csv", "id,p,age\n1,1,30\n2,1,30\n3,1,30\n4,0,10\n")
    found = chosen(preds, ["fold = a", "age > 18"], truth_file=truths, on=on)
    assert found == ([[0, 1], [0, 1]], {"filtered": 2})


def test_every_kind_and_command_takes_a_filter(tmp_path):
    path = written(tmp_path, "t.csv", "y,p,q,k\na,a,b,1\na,b,b,2\nb,a,b,1\n")
    flags = (path, "--truth", "y", "--pred", "p", "--where", "k = 1")
    for command in (["eval"], ["eval", "--multilabel"], ["compare", "--pred", "q"]):
        assert run_json(*command, *flags)["skipped"] == {"filtered": 1}
    [cell] = run_json("errors", *flags)["cells"]
    assert [row["row"] for row in cell["rows"]] == [3]
    masks = {"y": [[0, 1], [1, 1]], "p": [[0, 1], [0, 0]], "k": [1, 2]}
    found = ff.evaluate(masks, "y", "p", segmentation=True, where="k = 1")
    assert (found.images, found.metric("image_dice.macro")) == (1, 1)


def test_a_filter_keeps_the_ends_of_sentences(tmp_path):
    text = "y\tp\tk\nI-PER\tI-PER\t1\n\nO\tI-LOC\t2\n\nI-PER\tO\t1\n"
    found = ff.evaluate(written(tmp_path, "t.tsv", text), "y", "p", spans=True, where="k = 1")
    assert (found.metric("recall[PER]"), found.skipped) == (0.5, {"filtered": 1})


def test_a_python_date_is_no_filter():
    with pytest.raises(ff.FourfoldError, match="is no text"):
        chosen(TABLE, datetime.date(2026, 1, 1))


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_partition_that_is_left_out_may_be_unfinished_or_have_other_columns(
    tmp_path, caplog, ending
):
    write = pq.write_table if ending == "parquet" else pyarrow.csv.write_csv
    for day, columns in enumerate([{"old": [1, 2, 3]}, {"y": [0, 1], "p": [1, 1]}]):
        write(pa.table(columns), written(tmp_path, f"day={day}/t.{ending}", ""))
    written(tmp_path, f"day=2/t.{ending}", "PAR1\0")
    assert chosen(tmp_path, "day = 1") == ([[0, 1], [0, 1]], {"filtered": 3})
    assert "its rows cannot be counted" in caplog.text


def test_types_that_have_no_plain_spelling():
    table = {"y": [0, 1], "p": [0, 1], "b": [b"\xff", b"a"], "wait": np.array([1, 2], "m8[s]")}
    assert chosen(table, "b = a") == ([[1]], {"filtered": 1})
    with pytest.raises(ff.FourfoldError, match="holds lengths of time"):
        chosen(table, "wait > 1")


def test_an_exclusion_that_meets_nothing_is_noted(caplog):
    chosen(TABLE, ["row != -1", "country != BR", "row >= 0"])
    assert caplog.messages == ["The filter 'row != -1' left out no row. Check its spelling."]


@pytest.mark.parametrize("short", [b"\x01\x11", b"\x81\x00\x11"])
@pytest.mark.parametrize("damaged", [0x11111111, 0x22222222])
def test_a_statistic_that_is_cut_short_does_not_end_the_process(tmp_path, damaged, short):
    rows = pa.table({"y": [0, 1], "p": [1, 1], "a #": [0x11111111, 0x22222222]})
    pq.write_table(rows, path := tmp_path / "t.parquet")
    whole = path.read_bytes()
    start = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    footer = whole[start:-8].replace(b"\x08" + damaged.to_bytes(8, "little"), short)
    path.write_bytes(whole[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    try:
        assert ff.evaluate(path, "y", "p", where="a # > 3").rows == 2
    except ff.FourfoldError as error:  # A newer pyarrow looks at statistics as it reads.
        assert "t.parquet" in str(error)
