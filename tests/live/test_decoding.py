import csv
import io
import json
import re

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.following import Follower

import fourfold as ff
from fourfold.io.table import ReadOptions
from fourfold.live.sources.base import FieldSelection
from fourfold.live.sources.decoding import StreamDecoder

pytestmark = pytest.mark.usefixtures("parser")


def wanted(*names, **options):
    return FieldSelection(dict.fromkeys(names, "id"), ReadOptions(named=names, **options))


def rows_of(records):
    if records is None or not records.size:
        return []
    rows = zip(*(column.to_pylist() for column in records.columns.values()), strict=True)
    return ["fault" if at in records.faults else row for at, row in enumerate(rows)]


def decoded(data, fields, size=10**9, name="x"):
    decoder, rows = StreamDecoder(name, fields), []
    for at in range(0, len(data), size):
        rows += rows_of(decoder.decode(data[at : at + size], final=False))
    return rows + rows_of(decoder.decode(b"", final=True))


scalars = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text('a1é한😀/"\\\n ', max_size=4)
)
keys = st.sampled_from(["a", "b", "c", "", "é"])
values = st.recursive(
    scalars, lambda x: st.lists(x, max_size=2) | st.dictionaries(keys, x), max_leaves=5
)
lines = st.builds(
    lambda event, escaped, tight: json.dumps(event, ensure_ascii=escaped, separators=tight),
    st.dictionaries(keys, values),
    st.booleans(),
    st.sampled_from([(",", ":"), (" ,\t", " : ")]),
)


@st.composite
def damaged(draw):
    line = draw(lines)
    at = draw(st.integers(0, len(line)))
    return (
        line[:at]
        + draw(st.text('{}[]",:-.e0tn ', max_size=1))
        + line[at + draw(st.integers(0, 1)) :]
    )


def plainly(number):
    if "e" in number and 1e16 <= abs(float(number)) < 2**63:
        return f"{float(number):.1f}"
    return repr(float(number)) if "e" in number else re.sub(r"(\.[0-9]+?)0+$", r"\1", number)


def as_python_reads(line):
    try:
        event = json.loads(line, parse_int=str, parse_float=plainly, parse_constant=str)
        found = [event.get("a"), event["b"].get("c") if isinstance(event.get("b"), dict) else None]
        found = [x[0] if isinstance(x, list) and len(x) == 1 else x for x in found]
        texts = [json.dumps(x) if isinstance(x, bool) else x for x in found]
        return tuple(None if text is None else text.encode().decode() for text in texts)
    except (ValueError, AttributeError):
        return "fault"


@settings(max_examples=300)
@given(st.lists(lines | damaged(), max_size=5), st.integers(1, 200))
def test_json_lines_equal_pythons_parser(texts, size):
    texts = [text for text in texts if text.strip()]
    rows = decoded("\r\n".join(texts).encode(), wanted("a", "b.c"), size, "x.jsonl")
    for text, row in zip(texts, rows, strict=True):
        assert row == as_python_reads(text)


@given(
    st.lists(st.tuples(*[st.text('ab,;"\né', min_size=1, max_size=4)] * 3), max_size=6),
    st.sampled_from(",;\t"),
    st.integers(1, 100),
)
def test_csv_equals_pythons_writer(rows, delimiter, size):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("x", "Y", "z"), *rows])
    data = text.getvalue().encode("utf-8-sig")
    assert decoded(data, wanted("z", "y", quotes=True), size) == [(z, y) for _, y, z in rows]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_bad_csv_line_costs_only_itself(size):
    data = b'a,b\n1, 2 \n3\n\n4,5,6\n"7,8\n9,"10"\n\xff,1\n,11'
    expected = [("1", " 2 "), "fault", "fault", "fault", ("9", "10"), "fault", ("", "11")]
    assert decoded(data, wanted("a", "b"), size) == expected


@pytest.mark.parametrize("size", [3, 1000])
def test_a_line_past_the_limit_is_one_fault(size):
    data = b'{"a": 1}\n{"a": "%s"}\n{"a": 2}\n' % (b"x" * 200)
    fields = wanted("a", limits=ff.Limits(line_bytes=50))
    assert decoded(data, fields, size) == [("1",), "fault", ("2",)]


@pytest.mark.parametrize("size", [1, 50, 10**6])
@pytest.mark.parametrize(("lines", "is_one_cell"), [(98, True), (99, False)])
def test_a_stream_waits_a_hundred_lines_for_a_closing_quote(size, lines, is_one_cell):
    cell = "x\n" + "2,y\n" * lines + "3,z"
    rows = decoded(f'a,b\n1,"{cell}"\n4,w\n'.encode(), wanted("a", quotes=True), size)
    assert rows == (
        [("1",), ("4",)] if is_one_cell else ["fault", *[("2",)] * lines, ("3",), ("4",)]
    )


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_any_line_end_in_any_pieces_keeps_the_line_numbers(end, size):
    data = end.join(["a,b", "1,x", "", "2," + "x" * 99, "3,x", "4", ""]).encode()
    decoder, places = StreamDecoder("x", wanted("a", limits=ff.Limits(line_bytes=50))), []
    for at in range(0, len(data) + size, size):
        if records := decoder.decode(data[at : at + size], final=at >= len(data)):
            places += [(records.place(at), row) for at, row in enumerate(rows_of(records))]
    rows = {2: ("1",), 4: "fault", 5: ("3",), 6: "fault"}
    assert places == [(f"x, line {line}", row) for line, row in rows.items()]


def test_two_columns_of_one_name_must_agree():
    assert decoded(b"a,b,a\n1,x,1\n2,x,3\n", wanted("a")) == [("1",), "fault"]


def test_a_legacy_encoding_and_no_header():
    fields = wanted("2", header=False, encoding="cp949")
    assert decoded("1;고양이\n2;개\n".encode("cp949"), fields) == [("고양이",), ("개",)]


@pytest.mark.parametrize(
    ("data", "message"), [(b"PAR1\0\0", "cannot be followed"), (b"x,y\n1,2\n", "no column 'a'")]
)
def test_what_can_never_be_read_is_refused(data, message):
    with pytest.raises(ff.FourfoldError, match=message):
        decoded(data, wanted("a"))


def arrow_stream(writer=pa.ipc.new_stream, groups=(["x", "y"], ["x", "y"], ["z"])):
    batches = [
        pa.record_batch({"a": pa.array(labels).dictionary_encode(), "b": [{"c": 1}] * len(labels)})
        for labels in groups
    ]
    sink = io.BytesIO()
    with writer(sink, batches[0].schema) as stream:
        for batch in batches:
            stream.write_batch(batch)
    return sink.getvalue()


@pytest.mark.parametrize("size", [1, 100, 10**6])
def test_an_arrow_stream_in_any_pieces(size):
    rows, fields = [(label, 1) for label in "xyxyz"], wanted("a", "b.c")
    assert decoded(arrow_stream() * 2, fields, size) == rows * 2
    assert decoded(arrow_stream()[:-20], fields, size) == [*rows[:4], "fault"]
    assert decoded(arrow_stream(pa.ipc.new_file, [["x"]]), fields, size) == rows[:1]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_followed_arrow_stream_keeps_its_dictionary(tmp_path, restarts):
    data, follower = arrow_stream(), Follower(tmp_path / "events", restarts)
    first = len(arrow_stream(groups=[["x", "y"]]))
    follower.append(data[: first + 10])
    assert follower.look() == "xy"
    follower.append(data[first + 10 :])
    assert follower.look() == "xyz"
