import csv
import gc
import io
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import softmax
from support.commands import run, run_json

from fourfold.files.driver import request_of
from fourfold.files.mistakes import MistakeQuery, find_mistakes

PETS = np.array(["cat", "dog", "eel"])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    logits = random.normal(size=(900, 3)) + 5 * random.normal(size=(900, 1))
    frame = pd.DataFrame(logits, columns=PETS)
    frame["y"], frame["p"] = random.choice(PETS, 900, p=[0.6, 0.3, 0.1]), PETS[logits.argmax(1)]
    frame["sure"], frame["id"] = softmax(logits, axis=1).max(axis=1), np.arange(900)
    frame[:400].to_csv("1.csv", index=False)
    frame[400:].to_parquet("2.parquet", row_group_size=100)
    return frame


def listed(text, *flags):
    found = run_json("errors", "-", *flags, input=text)
    return {(x["truth"], x["pred"]): [row["row"] for row in x["rows"]] for x in found["cells"]}


@pytest.mark.parametrize("pred", [(), ("--pred", "p")])
def test_the_most_confident_rows_of_the_worst_cells_equal_a_sort_in_pandas(frame, pred):
    scores = ("--scores", "eel,cat,dog", "--score-type", "logit", "--show", "id", "--top", 3)
    found = run_json("errors", "1.csv", "2.parquet", "--truth", "y", *pred, *scores, "--rows", 7)
    wrong = frame[frame["y"] != frame["p"]]
    worst = wrong.value_counts(["y", "p"])[:3]
    assert found["mistakes"] == len(wrong)
    assert [((x["truth"], x["pred"]), x["count"]) for x in found["cells"]] == list(worst.items())
    for cell in found["cells"]:
        own = wrong[(wrong["y"] == cell["truth"]) & (wrong["p"] == cell["pred"])]
        own = own.nlargest(7, "sure")
        places = [("1.csv", at + 1) if at < 400 else ("2.parquet", at - 399) for at in own["id"]]
        assert [(row["file"], row["row"]) for row in cell["rows"]] == places
        assert [int(row["columns"]["id"]) for row in cell["rows"]] == own["id"].tolist()
        assert [row["score"] for row in cell["rows"]] == pytest.approx(own["sure"].tolist())


def test_without_scores_the_first_rows_of_a_chosen_cell(frame):
    flags = ("--truth", "y", "--pred", "p", "--cell", "dog,dog", "--rows", 3)
    (cell,) = run_json("errors", "1.csv", "2.parquet", *flags)["cells"]
    own = frame[(frame["y"] == "dog") & (frame["p"] == "dog")]
    assert cell["count"] == len(own)
    assert [row["row"] - 1 for row in cell["rows"]] == own["id"][:3].tolist()


def test_one_score_ranks_false_alarms_down_and_misses_up():
    text = "y,s\nham,.6\nham,.9\nspam,.4\nspam,.1\nham,.5\nspam,\nspam,.8\n"
    flags = ("--truth", "y", "--scores", "s", "--score-type", "probability", "--missing", "skip")
    found = listed(text, *flags, "--positive", "spam")
    assert found == {("ham", "spam"): [2, 1, 5], ("spam", "ham"): [4, 3]}


def test_spellings_of_one_label_share_a_cell_and_skipped_rows_are_in_none():
    text = "y,p\n1,0\n1.0, 0\n1,1.0\ntrue,false\n9,0\n,0\n1,NA\n0,9\n"
    flags = ("--truth", "y", "--pred", "p", "--ignore", 9, "--missing", "skip")
    assert listed(text, *flags) == {(1, 0): [1, 2, 4], (0, 9): [8]}
    assert listed(text, *flags, "--cell", "9,0") == {(9, 0): []}


def test_a_named_cell_follows_fold_case():
    text = "y,p\nCat,DOG\ncat,dog\n"
    flags = ("--truth", "y", "--pred", "p", "--fold-case", "--cell", "Cat,Dog")
    assert listed(text, *flags) == {("cat", "dog"): [1, 2]}


def test_a_join_keeps_the_row_numbers_of_the_predictions_and_shows_either_side():
    pd.DataFrame({"id": [3, 1, 2], "p": [1, 1, 0]}).to_csv("p.csv", index=False)
    pd.DataFrame({"id": [1, 2, 3], "y": 0, "note": list("abc")}).to_parquet("y.parquet")
    flags = ("--truth-file", "y.parquet", "--on", "id", "--truth", "y", "--pred", "p")
    (cell,) = run_json("errors", "p.csv", *flags, "--show", "note")["cells"]
    assert [(row["row"], row["columns"]["note"]) for row in cell["rows"]] == [(1, "c"), (2, "a")]


def test_a_matrix_of_scores_in_a_numpy_file():
    np.save("s.npy", np.array([[0.4, 0.6], [0.1, 0.9], [0.5, 0.5]], np.float16))
    np.save("y.npy", [0, 0, 0])
    (cell,) = run_json("errors", "s.npy", "--truth-file", "y.npy")["cells"]
    assert [row["row"] for row in cell["rows"]] == [2, 1]


def test_columns_of_any_type_stay_text():
    columns = {"y": ["a"], "p": ["b"], "text": ["=1+1\x1b[2J\n<b>"], "tags": [[1.5, np.nan]]}
    pq.write_table(pa.table(columns | {"day": pa.array([0], pa.date32())}), "x.parquet")
    command = ("errors", "x.parquet", "--truth", "y", "--pred", "p", "--show", "*")
    shown = run_json(*command)["cells"][0]["rows"][0]["columns"]
    assert (shown["tags"], shown["day"]) == ([1.5, None], "1970-01-01")
    assert "\x1b" not in run(*command).stdout
    assert "<b>" not in run(*command, "--format", "markdown").stdout
    (row,) = csv.DictReader(io.StringIO(run(*command, "--format", "csv").stdout))
    assert row["text"].startswith("'=") and (row["file"], row["row"]) == ("x.parquet", "1")


@pytest.mark.parametrize("text", ["y,p\n", "y,p\n1,1\n"])
def test_no_mistakes(text):
    assert "0 mistakes" in run("errors", "-", "--truth", "y", "--pred", "p", input=text).stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--pred", "p", "--cell", "cat"), "as in cat,dog"),
        (("--pred", "p", "--cell", "cat,cow"), "no label 'cow'"),
        (("--pred", "p", "--rows", 0), "--rows is 0"),
        (("--pred", "p", "--show", "idd"), "no column 'idd'"),
        (("--pred", "p", "--labels", "cat,dog"), "1.csv, line"),
    ],
)
def test_bad_input_gets_one_message(frame, flags, message):
    result = run("errors", "1.csv", "--truth", "y", *flags)
    assert result.exit_code == 2 and message in result.stderr


def test_raw_scores_need_a_threshold():
    flags = ("--truth", "y", "--scores", "s", "--score-type", "raw")
    assert "--threshold" in run("errors", "-", *flags, input="y,s\n1,3\n").stderr


def test_memory_does_not_grow_with_rows():
    schema = pa.schema({"y": pa.int64(), "p": pa.int64()})

    def stream(batches):
        random = np.random.default_rng(0)
        for done in range(batches):
            if not done % 10:
                gc.collect()
            yield pa.record_batch(list(random.integers(0, 100, (2, 20_000))), schema)

    def peak(batches):
        source = pa.RecordBatchReader.from_batches(schema, stream(batches))
        tracemalloc.start()
        found = find_mistakes(source, request_of(truth="y", pred="p", threads=1), MistakeQuery())
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert found.rows == 20_000 * batches
        return most

    peak(1)
    assert peak(40) < 1.2 * peak(10)


@pytest.mark.parametrize("files", [["1.csv"], ["2.parquet"], ["1.csv", "2.parquet"]])
@pytest.mark.parametrize("cell", [(), ("--cell", "cat,dog")])
def test_each_group_lists_its_own_mistakes(frame, files, cell):
    frame["shop"] = pd.array([10, 2, None] * 300, "Int64")
    frame["band"] = np.where(frame.sure < 0.6, "<0.6", ">=0.6")
    parts = {"1.csv": frame[:400], "2.parquet": frame[400:]}
    parts["1.csv"].to_csv("1.csv", index=False)
    parts["2.parquet"].to_parquet("2.parquet")
    flags = ("--truth", "y", "--pred", "p", "--by", "shop", "--by", "sure:0.6", "--top", 1, *cell)
    found = run_json("errors", *files, *flags, "--show", "id", "--rows", 3)["cells"]
    keys = [(shop, band) for shop in (2, 10, None) for band in ("<0.6", ">=0.6")]
    assert [(x["group"]["shop"], x["group"]["sure"]) for x in found] == keys
    wrong = pd.concat(parts[name] for name in files).query("y != p").fillna({"shop": 0})
    for (shop, band), each in zip(keys, found, strict=True):
        own = wrong[(wrong.shop == (shop or 0)) & (wrong.band == band)]
        rows = own[(own.y == each["truth"]) & (own.p == each["pred"])]
        assert each["count"] == len(rows)
        assert cell or len(rows) == own.value_counts(["y", "p"]).max()
        assert [int(row["columns"]["id"]) for row in each["rows"]] == rows.id[:3].tolist()
