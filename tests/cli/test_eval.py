"""`fourfold eval` and `fourfold report`: flags, messages and exit status."""

import csv
import io

import pytest
from support.commands import run, run_json
from support.tables import CSV, written

import fourfold as ff


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return written(tmp_path, "a.csv", CSV).name


def test_json_is_what_python_gives(table):
    assert run_json("eval", table, "--truth", "y_true", "--pred", 3) == ff.evaluate(table).to_dict()


def test_standard_input_and_notes_on_standard_error():
    result = run("eval", "-", input=CSV)
    assert "Source: standard input\n6 rows read, 6 counted, 0 skipped" in result.stdout
    assert result.stderr.splitlines() == [
        "note: Taking the truth from the column 'y_true'.",
        "note: Taking the predictions from the column 'y_pred'.",
    ]


def test_counting_flags():
    text = "b;a;0,5;x;u\nb;b;1,5;x;v\nNA;NA;1;y;u\n-;a;1;y;u\n;a;1;y;u\nA;a;1;y;u\n"
    flags = "--no-header --truth 1 --pred 2 --weights 3 --by 4 --by 5 --ignore - --missing skip"
    flags += " --labels b,a,NA --positive b --fold-case --threads 1 --metric recall"
    report = run_json("eval", "-", *flags.split(), input=text)
    assert report["labels"] == ["b", "a", "na"]
    assert report["matrix"] == [[1.5, 0.5, 0], [0, 1, 0], [0, 0, 1]]
    assert report["skipped"] == {"ignored": 1, "missing": 1}
    assert report["metrics"]["recall"] == 0.75
    assert [group["rows"] for group in report["groups"]] == [1, 1, 2]


def test_labels_with_commas_and_labels_as_a_number():
    text = 'label,pred\n"a, b",c\nc,c\n'
    assert run_json("eval", "-", "--labels", 'c, "a, b"', input=text)["labels"] == ["c", "a, b"]
    assert run_json("eval", "-", "--labels", 3, input="label,pred\n1,1\n")["labels"] == [0, 1, 2]


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        (["--require", "accuracy >= 0.6"], 0),
        (["--require", "accuracy >= 0.6", "--require", "recall[dog] > 0.5"], 1),
        (["--require", "accuracy >= 0.6", "--interval", 0.95], 3),
    ],
)
def test_requirements_set_the_exit_status(table, flags, status):
    result = run("eval", table, *flags)
    assert (result.exit_code, "accuracy" in result.stdout) == (status, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            ["--truth", "label"],
            "a.csv has no column 'label'. Its columns are: 'id', 'y_true', 'y_pred', 'score'. "
            "Did you mean --truth y_true?",
        ),
        (["--labels", "cat,dog"], "a.csv, line 7: column 'y_true' is 'New York', which is not"),
        (["--scores", "score"], "needs --score-type"),
        (["--scores", "score", "--score-type", "raw", "--threshold", "x"], "must be a number"),
        (["--limit", "labels=2"], "--limit labels=N"),
        (["--limit", "rows=2"], "Write NAME=N"),
        (["--metric", "f2x"], "f2x"),
        (["--require", "accuracy"], "accuracy"),
        (["--interval", "95"], "95"),
        (["--save", "nowhere/a.ff"], "its folder does not exist"),
        (["--save", "a.csv"], "would be overwritten"),
        (["--encoding", "klingon"], "not known"),
        (["--delimiter", "::"], "one ASCII character"),
        (["--unmatched", "skip"], "--unmatched is for a join. Name the column of ids with --on."),
        (["--pred", "y_pred", "--pred", "id"], "use fourfold compare"),
        (["missing.csv"], "missing.csv cannot be opened: No such file or directory."),
    ],
)
def test_bad_input_gives_one_message_and_exit_2(table, flags, message):
    result = run("eval", table, *flags)
    [error] = [line for line in result.stderr.splitlines() if not line.startswith("note: ")]
    assert (result.exit_code, result.stdout) == (2, "")
    assert error.startswith("error: ")
    assert message in error


def test_messages_name_flags_and_leave_the_users_text(tmp_path):
    path = written(tmp_path, "run labels=3.csv", "y_true,y_pred\n1,1\n,0\n")
    message = run("eval", path).stderr
    assert "run labels=3.csv, line 3" in message and "set --missing skip." in message
    with pytest.raises(ff.FourfoldError, match='set missing="skip"'):
        ff.evaluate(path)


AWKWARD = ["=SUM(A1)", "a|b", "[red]", "\x1b[31mred"]


@pytest.mark.parametrize("form", ["text", "csv", "markdown"])
def test_awkward_labels_stay_text(form):
    text = "label,pred\n" + "".join(f"{label},{label}\n" for label in AWKWARD)
    assert set(run_json("eval", "-", input=text)["labels"]) == set(AWKWARD)
    output = run("eval", "-", "--format", form, input=text).stdout
    assert "\x1b" not in output
    assert "[red]" in output.replace("\\", "")
    if form == "csv":
        assert not any(x.startswith("=") for row in csv.reader(io.StringIO(output)) for x in row)
    if form == "markdown":
        assert "a|b" not in output


def test_html(table, tmp_path):
    pytest.importorskip("matplotlib")
    assert run("eval", table, "--html", "a.html", "--require", "accuracy > 0.9").exit_code == 1
    assert "New York" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_a_file_name_cannot_drive_the_terminal():
    assert "\x1b" not in run("eval", "\x1b[2Ja.csv").stderr


def test_report_merges_saved_shards_as_one_file(tmp_path):
    shards = {"a": "label,pred\n1,1\n2,1\n", "b": "label,pred\n1,1\nx,1\n"}
    for name, text in shards.items():
        assert run("eval", written(tmp_path, f"{name}.csv", text), "--save", tmp_path / name).stdout
    merged = run_json("report", tmp_path / "a", tmp_path / "b", "--save", tmp_path / "both")
    assert merged == run_json("eval", tmp_path / "*.csv") == run_json("report", tmp_path / "both")
    assert run_json("report", tmp_path / "[ab]") == merged
    assert "fourfold report" in run("eval", tmp_path / "a").stderr
    assert run("report", tmp_path / "a", "--require", "accuracy > 0.9").exit_code == 1


def test_report_refuses_what_would_count_wrongly(table):
    run("eval", table, "--save", "a")
    run("eval", table, "--save", "b", "--ignore", "cat")
    messages = {"a": "named twice", "b": "b does not merge with a", "c": "No such", table: "a.csv"}
    for other, message in messages.items():
        result = run("report", "a", other)
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


def test_a_report_names_its_filters_after_a_save_and_a_merge(tmp_path):
    rows = {"y": [1, 0, 1], "p": [1, 1, 0], "os": ["<b>", "ios", "web"], "age": [20, 30, 40]}
    first = ff.evaluate(rows, "y", "p", where=["os != '<b>'", "age > 25"])
    (first + ff.evaluate(rows, "y", "p", where="age > 25")).save(tmp_path / "saved")
    result = run("report", tmp_path / "saved", "--html", tmp_path / "page.html")
    assert "Filter: age > 25; os != '<b>'\n6 rows read" in result.stdout
    assert "&lt;b&gt;" in (tmp_path / "page.html").read_text(encoding="utf-8")
