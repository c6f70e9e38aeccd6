"""Fuzzing: each decoder against Python's own parser, however the text is cut."""

import csv
import gzip
import io
import json
import random
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import run
from support.effort import cases
from support.tables import CSV, read, written

import fourfold as ff
from fourfold.io.table import ColumnType, Pick, ReadOptions
from fourfold.io.text import delimited, json_document
from fourfold.io.text.decoder import Block
from fourfold.io.text.dialect import sniff
from fourfold.io.text.json_lines import JsonLinesDecoder
from fourfold.io.text.json_values import JsonColumns


def random_table(chance, width, delimiter, is_wild):
    pieces = [
        "a",
        "1",
        "é",
        "0.25",
        "a longer piece of text",
        *['"', "\n", "\r\n", ",", ", ", "\t"] * is_wild,
    ]
    rows = [
        ["".join(chance.choices(pieces, k=chance.randrange(4))) for _ in range(width)]
        for _ in range(chance.randrange(1, 30))
    ]
    text = io.StringIO()
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    end = chance.choice(["\n", "\r\n"])
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=end).writerows(rows)
    return rows, text.getvalue().encode()


def damaged(chance, data, marks=b'",\n\r \t\xff\x00a'):
    data = bytearray(data)
    for _ in range(chance.randrange(1, 4)):
        at = chance.randrange(len(data))
        data[at : at + chance.randrange(2)] = bytes([chance.choice(marks)])
    return bytes(data)


def decoded(decoder, data, picks):
    """Each row's cells, or its line and fault. The block lies among bytes that are not its own."""
    block = Block(b'"\n' + data + b'"', 2, 2 + len(data))
    return rows_in(decoder(block, picks))


def rows_in(chunk):
    rows = zip(*(array.to_pylist() for array in chunk.arrays), strict=True)
    return [
        f"{chunk.place(at)}: {chunk.faults[at]}" if at in chunk.faults else row
        for at, row in enumerate(rows)
    ]


def delimited_decoder(width, delimiter=",", quotes=True, header=False, keep_empty_rows=True):
    options = ReadOptions(
        header=header, delimiter=delimiter, quotes=quotes, keep_empty_rows=keep_empty_rows
    )
    dialect = sniff(delimiter.join("wxyz"[:width]).encode(), options)
    return delimited.DelimitedDecoder("a", dialect, options)


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
def test_delimited_text_is_decoded_as_its_grammar_says(small_blocks, monkeypatch, delimiter):
    chance, quick = random.Random(0), 0
    for _ in range(cases(1000)):
        width, header, keep = chance.randrange(1, 5), *chance.choices([1, 1, 0], k=2)
        quotes = chance.choice([None, None, None, True, False])
        lines = random_table(chance, width, delimiter, chance.random() < 0.4)[1].splitlines(True)
        if chance.random() < 0.2:
            names = delimiter.join("wxyz"[:width]).replace("w", chance.choice(["w", "\ufeffw\xa0"]))
            lines.insert(chance.randrange(len(lines)), f"{names}\n".encode())
        data = b"".join(lines)
        data = damaged(chance, data) if chance.random() < 0.5 else data
        positions = chance.sample(range(width), chance.randint(1, width))
        picks = [Pick(at, chance.choice([ColumnType.LABEL, ColumnType.VALUE])) for at in positions]
        decoder = delimited_decoder(width, delimiter, quotes, bool(header), bool(keep))
        span = (data, 0, chance.randrange(len(data) + 1))
        assert decoder.whole_records_end(*span) == decoder._grammar.whole_records_end(*span)
        monkeypatch.setattr(delimited, "warn", (told := []).append)
        expected = decoded(decoder.parse_in_python, data, picks)
        decoder._records, decoder._first_doubts = Mock(wraps=decoder._records), {}
        monkeypatch.setattr(delimited, "warn", (told_again := []).append)
        assert (decoded(decoder.decode, data, picks), told_again) == (expected, told)
        quick += not decoder._records.called
    assert quick > cases(50 if delimiter == " " else 200)


@pytest.mark.parametrize("odd", ["1", "1,2,3", '1,"2', "w,x", ",", " "])
@pytest.mark.parametrize("end", ["\n", "\r"])
def test_an_odd_line_sends_no_other_to_python(small_blocks, odd, end):
    decoder = delimited_decoder(2, header=True, keep_empty_rows=False)
    decoder._records = Mock(wraps=decoder._records)
    data = end.join(['1,5"', ' "a""b" ,2', ""] * 50 + [odd, "3,4", ""]).encode()
    rows = decoded(decoder.decode, data, [Pick(0, ColumnType.LABEL), Pick(1, ColumnType.VALUE)])
    assert (rows[:2], rows[-1]) == ([("1", '5"'), ('a"b ', "2")], ("3", "4"))
    assert decoder._records.call_count == 1


@pytest.mark.parametrize("count", [1024, 1025, 5000])
def test_the_kernels_take_any_number_of_labels(small_blocks, count):
    data = "".join(f"{number % count},x\n" for number in range(5000)).encode()
    rows = decoded(delimited_decoder(2).decode, data, [Pick(0, ColumnType.LABEL)])
    assert rows == [(str(number % count),) for number in range(5000)]


@settings(max_examples=cases(400))
@given(st.text('ab,"\n\r', max_size=25), st.integers(1, 3), st.booleans())
def test_delimited_text_agrees_with_the_csv_module(text, width, kernels):
    picks = [Pick(at, ColumnType.VALUE) for at in range(width)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fourfold.io.text.decoder.KERNELS_FROM_BYTES", 0 if kernels else 100)
        ours = decoded(delimited_decoder(width).decode, text.encode(), picks)
    if any("does not close" in row for row in ours):
        with pytest.raises(csv.Error):
            list(csv.reader(io.StringIO(text, newline=""), strict=True))
        return
    theirs = [row or [""] for row in csv.reader(io.StringIO(text, newline=""))]
    theirs = [row for row in theirs if any(row) or len(row) == width or width == 1]
    assert [None if isinstance(row, str) else list(row) for row in ours] == [
        row if len(row) == width else None for row in theirs
    ]


def outcome(source, *names, **options):
    try:
        return read(source, *names, **options)
    except ff.FourfoldError as error:
        return str(error).partition(", ")[2]


def test_any_cut_into_blocks_gives_the_same_rows_or_the_same_fault(tmp_path, request):
    chance, files = random.Random(1), []
    for index in range(cases(80)):
        rows, data = random_table(chance, 3, ",", is_wild=True)
        is_intact = chance.random() < 0.5
        data = b"x,y,z\n0,0,0\n" + (data if is_intact else damaged(chance, data, b'",\n\r a'))
        path = written(tmp_path, f"{index}.csv", data)
        files.append((path, outcome(path, "x", "z", missing="skip", quotes=True)))
        if is_intact:
            assert files[-1][1] == [["0", *(row[at] for row in rows)] for at in (0, 2)]
    request.getfixturevalue("small_blocks")
    for path, expected in files:
        for source in (path, io.BytesIO(gzip.compress(path.read_bytes()))):
            found = outcome(source, "x", "z", missing="skip", quotes=True)
            assert found == expected or "not UTF-8" in expected


SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('a"\\é\n ')
)
RECORDS = st.lists(
    st.fixed_dictionaries({"y": SCALARS}, optional={"m": st.fixed_dictionaries({"p": SCALARS})}),
    min_size=1,
    max_size=6,
)


def as_text(values):
    def text(x):
        return f"{x:.1f}" if isinstance(x, float) and 1e16 <= abs(x) < 2**63 else json.dumps(x)

    return [x if x is None or isinstance(x, str) else text(x) for x in values]


@settings(max_examples=cases(150))
@given(RECORDS, st.sampled_from([None, 0, 2]), st.integers(1, 20))
def test_json_arrays_agree_with_the_json_module_however_they_are_cut(records, indent, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_document, "_READ_BYTES", size)
        text = json.dumps(records, indent=indent, ensure_ascii=size % 2).encode()
        assert read(io.BytesIO(text), "y") == [as_text(record["y"] for record in records)]


JSON_VALUES = [
    *["1", "-0", "1.50", "2.000", "15e-1", "1E2", str(2**70), "true", "false", "null", '""'],
    *['"é"', r'"\u00e9\/\n"', r'"\uD55C\ud83d\ude00"', r'"\ud83d"', r'"\x"', "{}", "[]", "[[1]]"],
    *["[1, 2.50 ]", '["a,b", "\\"", null]', "[true]", "[1e2]", "[{}]", "[[1, 2], []]"],
    *['[{"é": 1.0}, 2]', '[{"é": "a long label of many bytes"}, "b"]', '{"0": 1}', f"0.{'3' * 40}"],
]


@pytest.mark.parametrize("kind", ColumnType)
@pytest.mark.parametrize("listed", [frozenset(), frozenset([ColumnType.LABEL, ColumnType.VALUE])])
def test_the_json_kernel_reads_each_line_as_pythons_parser_does(small_blocks, kind, listed):
    columns = JsonColumns(["y", "m.é", "x"], listed)
    places = [0, 1, *map(columns.item_position, ["x[1]", "x[0].é", "x[0][0]"])]
    decoder, chance = JsonLinesDecoder(columns), random.Random(2)

    def meaning(cell):
        if kind is ColumnType.NUMBER:
            return cell and cell.replace(" ", "")
        # One list makes lists of its whole column.
        return [cell] if listed and isinstance(cell, str) else cell

    for _ in range(cases(300)):
        # With few values, lines often have the shape of the one before.
        lines, values = [], chance.sample(JSON_VALUES, chance.choice([2, 3, len(JSON_VALUES)]))
        picks = [Pick(place, kind) for place in chance.sample(places, 2)]
        for _ in range(chance.randint(1, 6)):
            y, x, p = chance.choices(values, k=3)
            key = chance.choice(["é", r"\u00e9", r"\u00E9"])
            line = f'"y": {y},"x":{x} , "m": {{"{key}":{p}}}}}'.encode()
            lines.append(
                damaged(chance, line, b'{}[]",:\xff\\ 1') if chance.random() < 0.3 else line
            )
        data = b"\n".join(b"{" + line for line in lines)
        quick, slow = (decoded(x, data, picks) for x in (decoder.decode, decoder.parse_in_python))
        for ours, theirs in zip(quick, slow, strict=True):
            if isinstance(theirs, str):
                assert ours == theirs
            else:
                assert list(map(meaning, ours)) == list(map(meaning, theirs)), lines


@pytest.mark.usefixtures("parser")
@pytest.mark.parametrize("route", ["lines", "array"])
def test_items_of_json_lists(route):
    outputs = [[{"label": "a"}, {"label": "b"}], [{"label": "c"}], [], None, [{"label": 1}, {}]]
    records = [json.dumps({"Output": output, "n": [7, 8]}) for output in outputs]
    text = "\n".join([*records, ""]) if route == "lines" else f"[{','.join(records)}]"

    def column(name, kind=ColumnType.LABEL):
        return read(io.BytesIO(text.encode()), name, kind=kind)[0]

    assert column("output[0].label") == ["a", "c", None, None, "1"]
    assert column("Output[1].label") == ["b", None, None, None, None]
    assert column("Output[-1].label") == ["b", "c", None, None, None]
    assert column("n[1]", ColumnType.NUMBER) == [8] * 5


@pytest.mark.parametrize("distinct", [3, 4096, 4097])
@pytest.mark.parametrize("form", ["{},x\n", '{{"y":"{}"}}\n'], ids=["csv", "json"])
def test_labels_of_every_length_that_differ_in_one_place_stay_apart(form, distinct):
    chance, labels = random.Random(4), set()
    while len(labels) < distinct:
        label = ["a"] * chance.choice([*range(1, 40), 500])
        label[chance.randrange(len(label))] = chance.choice("bcdefghi")
        labels.add("".join(label))
    cells = chance.sample(sorted(labels) * 3, 3 * distinct) * (20_000 // distinct)
    text = "y,p\n" * (form[1] == "}") + "".join(map(form.format, cells))
    assert read(io.BytesIO(text.encode()), "y", kind=ColumnType.LABEL) == [cells]


@pytest.mark.usefixtures("parser")
@pytest.mark.parametrize(
    "text", ['{"y":1}\n7\n\f\n[1]\n"a"\n{"y":0}\n', '[{"y":1},7,[1],"a",{"y":0}]']
)
def test_a_record_that_is_no_object_is_a_row_of_missing_values(tmp_path, text):
    path = written(tmp_path, "a.json", text.replace("}", ',"p":1}'))
    snapshot = ff.evaluate(path, "y", "p", missing="skip")
    assert (snapshot.rows, snapshot.skipped) == (2, {"missing": 3})
    with pytest.raises(ff.FourfoldError, match="2: 7 is not a JSON object"):
        ff.evaluate(path, "y", "p")


@pytest.mark.usefixtures("parser")
@pytest.mark.parametrize("route", ["lines", "array"])
def test_what_json_values_mean(route):
    def column(kind, *values, **options):
        records = [f'{{"a": {value}}}' for value in values]
        text = "\n".join([*records, ""]) if route == "lines" else f"[{','.join(records)}]"
        return read(io.BytesIO(text.encode()), "a", kind=kind, **options)[0]

    labels = column(ColumnType.LABEL, "true", '"true"', "1.50", "15e-1", 2**70, r'"\ud55c"', "null")
    assert labels == ["true", "true", "1.5", "1.5", str(2**70), "한", None]
    assert column(ColumnType.LABEL, "1e16", f"{10**16}.00") == [f"{10**16}.0"] * 2
    assert column(ColumnType.NUMBER, "true", "1.234", '"2"', "null") == [1, 1.234, 2, None]
    assert column(ColumnType.NUMBER, "[1, null]", '["2", 3e0]', "null") == [[1, None], [2, 3], None]
    assert column(ColumnType.LABEL, '["a", 1]', "[]", "2", flatten=True) == [["a", "1"], [], ["2"]]
    assert column(ColumnType.LABEL, "1", "[2]", '["a"]', "[null]") == ["1", "2", "a", None]
    with pytest.raises(ff.FourfoldError, match=r" 2: 'a' is \[1, 2\], where one value was"):
        column(ColumnType.LABEL, "1", "[1, 2]")


@pytest.mark.usefixtures("parser")
@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.jsonl"])
def test_damaged_text_gives_a_result_or_one_message_and_status_2(tmp_path, name):
    records = list(csv.DictReader(io.StringIO(CSV)))
    texts = {
        "a.csv": CSV,
        "a.json": json.dumps(records),
        "a.jsonl": "\n".join(map(json.dumps, records)),
    }
    chance, refused = random.Random(3), 0
    for _ in range(cases(30)):
        data = damaged(chance, texts[name].encode(), b'{}[]",;:\n\r \t\xff\x00\\1')
        path = written(tmp_path, name, data[: chance.choice([None, chance.randrange(len(data))])])
        result = run("eval", path, "--weights", "score", "--format", "json")
        errors = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
        assert (result.exit_code, len(errors)) in ((0, 0), (2, 1)), data
        assert errors or json.loads(result.stdout)["rows"] <= 7
        refused += len(errors)
    assert cases(5) < refused < cases(30)
