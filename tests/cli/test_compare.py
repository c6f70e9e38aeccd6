import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import commands
from support.commands import run
from threadpoolctl import threadpool_limits

import fourfold as ff

COLUMNS = ("--truth", "y", "--pred", "old", "--pred", "new")


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    y = random.integers(0, 3, 500)
    old, new = (np.where(random.random(500) < right, y, (y + 1) % 3) for right in (0.7, 0.85))
    frame = pd.DataFrame({"id": range(500), "y": y, "old": old, "new": new})
    frame["os"] = random.choice(["mac", "win"], 500)
    frame.to_csv("both.csv", index=False)
    frame.rename(columns={"old": "pred"}).drop(columns="new").to_csv("a.csv", index=False)
    frame.rename(columns={"new": "pred"})[["id", "y", "pred"]].to_parquet("b.parquet")
    return frame


def run_json(*arguments):
    """Without what only a file can say."""
    found = commands.run_json(*arguments)
    assert all(found[side].pop("name").startswith("the column") for side in "ab")
    return found


def expected(frame, by=None):
    counter = ff.PairedCounter()
    counter.update(frame["y"], frame["old"], frame["new"], by=by and frame[[by]])
    return counter.snapshot()


@pytest.mark.parametrize(
    "arguments",
    [
        ("both.csv", *COLUMNS),
        ("a.csv", "b.parquet", "--truth", "y", "--pred", "pred"),
        ("a.csv", "b.parquet", "--truth", "y"),
        ("a.csv", "--b-file", "both.csv", "--truth", "y", "--pred", "pred", "--pred", "new"),
        ("a.csv", "b.parquet", "--truth-file", "both.csv", "--truth", "y"),
    ],
)
def test_one_file_or_two_give_what_python_gives(frame, arguments):
    assert run_json("compare", *arguments, "--by", "os") == expected(frame, "os").to_dict()


def test_two_files_with_two_columns_are_shards(frame):
    frame[:200].to_csv("1.csv", index=False)
    frame[200:].to_csv("2.csv", index=False)
    assert run_json("compare", "1.csv", "2.csv", *COLUMNS) == expected(frame).to_dict()


def test_files_of_one_column_each(frame):
    for name in ("y", "old", "new"):
        np.save(name, frame[name].to_numpy())
    found = run_json("compare", "old.npy", "new.npy", "--truth-file", "y.npy")
    assert found == expected(frame).to_dict()


def test_rows_in_another_order_are_refused_until_joined_by_id(frame):
    pd.read_parquet("b.parquet")[::-1].to_parquet("b.parquet", index=False)
    result = run("compare", "a.csv", "b.parquet", "--truth", "y")
    assert result.exit_code == 2 and "b.parquet, row" in result.stderr and "--on" in result.stderr
    joined = run_json("compare", "a.csv", "b.parquet", "--truth", "y", "--on", "id")
    assert joined == expected(frame).to_dict()


def test_a_label_that_only_b_gives_makes_all_labels_text(tmp_path):
    (tmp_path / "x.csv").write_text("y,old,new\n1,2,1\n2,2,x\n")
    found = run_json("compare", tmp_path / "x.csv", *COLUMNS)
    assert (found["most_fixed"], found["most_broken"]) == ([["1", "2", 1]], [["2", "x", 1]])


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        (("accuracy > 0", "--interval", 0.95), 0),
        (("accuracy > 0.5",), 1),
        (("accuracy > 0.17", "--interval", 0.95), 3),
        (("recall[1] > 0 for each group", "--by", "os"), 0),
    ],
)
def test_requirements_are_on_the_difference(frame, flags, status):
    assert run("compare", "both.csv", *COLUMNS, "--require", *flags).exit_code == status


def test_saved_comparisons_merge_and_make_a_page(frame):
    for name in ("one", "two"):
        assert run("compare", "both.csv", *COLUMNS, "--save", name).exit_code == 0
    found = run_json("report", "one", "two", "--html", "page.html")
    assert found["fixed"] == 2 * expected(frame).fixed
    assert "B is right more often" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("both.csv", "--truth", "y", "--pred", "old"), "needs two models"),
        (("both.csv", *COLUMNS, "--pred", "id"), "needs two models"),
        (("both.csv", *COLUMNS[:-1], "neww"), "Did you mean --pred new"),
        (("both.csv", *COLUMNS, "--metric", "roc_auc"), "needs scores"),
        (("gap.csv", *COLUMNS), "gap.csv, line 3: column 'new'"),
        (("gap.csv", "--truth", "y", "--pred", "new", "--pred", "old"), "line 3: column 'new'"),
        (("a.csv", "short.csv", "--truth", "y"), "numbers differ"),
        (("short.csv", "short.csv"), "both the truth and model A"),
    ],
)
def test_bad_input_gets_one_message(frame, arguments, message):
    Path("gap.csv").write_text("y,old,new\n1,1,1\n0,1,\n")
    Path("short.csv").write_text("pred\n1\n")
    result = run("compare", *arguments)
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.integration
def test_the_example_takes_two_models_through_comparison_gate_and_page(frame, capsys):
    # On a busy machine, BLAS threads that wait for each other take minutes.
    with threadpool_limits(1), pytest.raises(SystemExit) as end:
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / "compare_models.py"))
    assert end.value.code == 0 and "B is right more often" in capsys.readouterr().out
    assert "Requirements: passed" in Path("comparison.html").read_text(encoding="utf-8")
    assert "ROC curve" in Path("current.html").read_text(encoding="utf-8")
