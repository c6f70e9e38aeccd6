"""`watch` with filters, bands, names, items of lists, Parquet and several labels a row."""

import csv
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from support.commands import run, run_json
from support.plain import plain

import fourfold as ff

START, TAGS = 1_767_225_600, np.array(["ant", "bee", "cat"])


def rows():
    random = np.random.default_rng(0)
    return [
        {
            "id": at,
            "t": START + at,
            "y": int(random.integers(2)),
            "p": int(random.integers(2)),
            "age": int(random.integers(10, 80)),
            "country": ["BR", "US", "FR"][at % 3],
            "output": [{"label": int(random.integers(2))}],
            "tags": TAGS[random.random(3) < 0.5].tolist(),
            "guesses": TAGS[random.random(3) < 0.5].tolist(),
        }
        | {f"y_{tag}": int(random.integers(2)) for tag in TAGS}
        | {f"s_{tag}": round(random.random(), 3) for tag in TAGS}
        for at in range(200)
    ]


def written(path, events):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(events), path, row_group_size=64)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, events[0])
            writer.writeheader()
            writer.writerows(
                {k: json.dumps(x) if isinstance(x, list) else x for k, x in row.items()}
                for row in events
            )
    else:
        path.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    return path


def watched(path, *flags):
    result = run("watch", path, *flags, "--time", "t", "--until-end", "--format", "json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def counts(summary):
    kept = ("rows", "skipped", "labels", "names", "matrix", "matrices", "key", "metrics")
    found = {key: summary[key] for key in kept if key in summary}
    found["metrics"] = plain(found["metrics"], digits=9)
    return found | {"groups": list(map(counts, summary.get("groups", ())))}


PLAIN = ["--truth", "y", "--pred", "p"]
COLUMNS = ["--truth", "y_ant,y_bee,y_cat", "--scores", "s_ant,s_bee,s_cat"]


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize(
    "flags",
    [
        [*PLAIN, "--where", "country in BR,US", "--where", "age >= 18", "--names", "ok,fraud"],
        [*PLAIN, "--by", "age:25,45", "--where", "t < 2026-01-01T01:02", "--timezone", "CET"],
        ["--truth", "y", "--pred", "output[0].label"],
        [
            "--multilabel",
            "--truth",
            "tags",
            "--pred",
            "guesses",
            "--by",
            "age:40",
            "--where",
            "p = 1",
        ],
        ["--multilabel", *COLUMNS, "--score-type", "probability"],
    ],
    ids=["filters", "bands", "items", "lists", "columns"],
)
def test_the_total_is_that_of_eval(tmp_path, form, flags):
    path = written(tmp_path / f"events.{form}", rows())
    found = watched(path, *flags)
    assert counts(found["total"]) == counts(run_json("eval", path, *flags))
    assert found["window"]["rows"] == found["total"]["rows"] > 50


@pytest.mark.parametrize("labels_first", [False, True])
def test_the_label_of_a_filtered_prediction_is_dropped_with_it(tmp_path, labels_first):
    events = [{key: row[key] for key in ("id", "t", "p", "country")} for row in rows()]
    labels = [{"id": row["id"], "y": row["y"]} for row in rows()]
    events[1]["p"] = "not declared"
    flags = [*PLAIN, "--where", "country = BR", "--labels", "0,1"]
    path = written(tmp_path / "events.jsonl", labels + events if labels_first else events + labels)
    found = watched(path, *flags, "--id", "id")
    whole = run_json("eval", written(tmp_path / "rows.jsonl", rows()), *flags)
    assert counts(found["total"]) == counts(whole)
    assert (found["pending"], found["waiting_labels"], found["coverage"]) == (0, 0, 1)


@pytest.mark.parametrize(
    ("spoilt", "flags"),
    [
        ("age", [*PLAIN, "--by", "age:40"]),
        ("age", [*PLAIN, "--where", "age > 0"]),
        (
            "tags",
            ["--multilabel", "--truth", "tags", "--pred", "guesses", "--labels", "ant,bee,cat"],
        ),
        ("s_bee", ["--multilabel", *COLUMNS, "--score-type", "probability"]),
    ],
)
def test_a_bad_cell_costs_only_its_own_event(tmp_path, spoilt, flags):
    events = rows()
    events[7][spoilt] = events[150][spoilt] = ["old"] if spoilt == "tags" else "old"
    total = watched(written(tmp_path / "events.jsonl", events), *flags)["total"]
    assert (total["rows"], total["skipped"]) == (198, {"malformed": 2})


def test_a_replay_of_parquet_resumes_and_takes_na_as_a_label(tmp_path):
    events = [row | {"y": "NA", "p": "NA"} for row in rows()]
    flags = [*PLAIN, "--state", tmp_path / "state"]
    (folder := tmp_path / "days").mkdir()
    written(folder / "1.parquet", events[:90])
    assert watched(folder, *flags)["total"]["matrix"] == [[90]]
    written(folder / "2.parquet", events[90:])
    assert watched(folder, *flags)["total"]["matrix"] == [[200]]


def test_several_labels_alert_resume_and_merge(tmp_path):
    flags = ["--multilabel", "--truth", "tags", "--pred", "guesses", "--alert", "f1.micro < 0.9"]
    flags += ["--by", "country", "--html", tmp_path / "page.html"]
    whole = watched(written(tmp_path / "all.jsonl", rows()), *flags)
    for name, events in (("a", rows()[:50]), ("a", rows()[:120]), ("b", rows()[120:])):
        path = written(tmp_path / f"{name}.jsonl", events)
        watched(path, *flags, "--state", tmp_path / f"{name}.state")
    merged = run_json("report", tmp_path / "*.state")
    assert counts(merged["window"]) == counts(whole["window"])
    assert [alert["rule"] for alert in merged["alerts"]] == ["f1.micro < 0.9"]
    families = ff.Monitor.load(tmp_path / "a.state").collector().collect()
    assert any(x.name == "fourfold_outcomes" and x.samples for x in families)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, pd.DataFrame, "lists"])
def test_a_window_of_label_sets_in_python(form):
    truth, pred = np.random.default_rng(0).random((2, 25, 3)) < 0.5

    def given(matrix):
        return [TAGS[row].tolist() for row in matrix] if form == "lists" else form(matrix)

    monitor, counter = ff.Monitor(ff.MultilabelCounter(), 10, 5), ff.MultilabelCounter()
    monitor.update(given(truth), given(pred))
    counter.update(given(truth[15:]), given(pred[15:]))
    assert pickle.loads(pickle.dumps(monitor)).snapshot() == counter.snapshot()
    with pytest.raises(ff.FourfoldError, match="as many"):
        monitor.update(given(truth), given(pred[:24]))
    assert monitor.total().rows == 25


def test_the_total_of_label_sets_lets_go_of_too_many_groups():
    monitor = ff.Monitor(ff.MultilabelCounter(limits=ff.Limits(groups=4)), 2, 1)
    with pytest.warns(ff.FourfoldWarning, match="The total has more groups"):
        for group in range(9):
            monitor.add(["ant"], ["ant", "bee"], by=group)
    assert (monitor.total().rows, list(monitor.snapshot().groups)) == (9, [7, 8])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--multilabel", "--id", "id"], "Late labels are for one label a row"),
        (["--multilabel", "--label-wait", "1h"], "no use for --label-wait"),
        (["--multilabel", "--alert", "f1 < 0.5"], "f1.micro"),
        (["--multilabel", "--alert", "accuracy drops below 0.5"], "write a threshold"),
        (["--separator", "|"], "--multilabel"),
        (["--timezone", "CET"], "--timezone is for the dates in --where"),
        (["--id", "id", "--where", "y = 1"], "--ignore"),
        (["--webhook-format", "slack"], "is for a webhook"),
    ],
)
def test_no_flag_is_dropped_in_silence(tmp_path, flags, message):
    result = run("watch", written(tmp_path / "events.jsonl", rows()), *PLAIN, *flags, "--until-end")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("name", ["age:40", "code:1", "tags[0]"])
def test_a_field_s_own_name_wins(tmp_path, form, name):
    events = [row | {name: "uv"[row["id"] % 2]} for row in rows()]
    path, state = written(tmp_path / f"a.{form}", events), tmp_path / "state"
    flags = [*PLAIN, "--by", name]
    expected = counts(run_json("eval", path, *flags))
    assert {group["key"][name] for group in expected["groups"]} == {"u", "v"}
    assert counts(watched(path, *flags, "--state", state)["total"]) == expected
    if form == "jsonl":
        written(path, [*events, rows()[0] | {"tags": []}])
        groups = watched(path, *flags, "--state", state)["total"]["groups"]
        assert {x["key"][name]: x["rows"] for x in groups} == {"u": 100, "v": 100, None: 1}


def test_corrections_need_ids(tmp_path):
    path = written(tmp_path / "a.jsonl", rows())
    result = run("watch", path, *PLAIN, "--time", "t", "--until-end", "--correct-within", "1h")
    assert (result.exit_code, "needs --id" in result.stderr) == (2, True)


@pytest.mark.usefixtures("parser")
def test_items_of_lists_in_every_role(tmp_path):
    events = [x | {"a": [x["t"], x["s_ant"], x["age"], x["id"], x["y"]]} for x in rows()]
    path = written(tmp_path / "a.jsonl", events)
    flags = ["--truth", "a[4]", "--scores", "a[1]", "--score-type", "probability"]
    flags += ["--weights", "a[2]", "--by", "a[2]:40", "--where", "a[3] < 150"]
    result = run("watch", path, *flags, "--time", "a[0]", "--until-end", "--format", "json")
    total = json.loads(result.stdout.splitlines()[-1])["total"]
    assert counts(total) == counts(run_json("eval", path, *flags))


def test_ids_with_fractions_stay_apart_in_a_typed_file(tmp_path):
    events = {
        "id": [1.2, 1.7, 3.0, 1.7, 1.2, 3.0],
        "p": [0, 1, 1, None, None, None],
        "y": [None, None, None, 1, 0, 1],
    }
    pq.write_table(pa.table(events), path := tmp_path / "events.parquet")
    flags = ["--truth", "y", "--pred", "p", "--id", "id", "--window", "100"]
    assert run("watch", path, *flags, "--save", tmp_path / "total").exit_code == 0
    total = ff.load(tmp_path / "total")
    assert (total.rows, total.accuracy(), total.skipped) == (3, 1, {})


def test_labels_that_only_watch_takes_as_one_are_named_and_can_be_kept_apart(tmp_path):
    (path := tmp_path / "codes.csv").write_text("y,p\nbeta,beta\nrc,rc\n1,1.0\n1.0,1.0\n")
    flags = ["watch", path, "--truth", "y", "--pred", "p", "--until-end", "--format", "json"]
    joined, apart = run(*flags), run(*flags, "--labels", "beta,rc,1,1.0")
    assert "'1', '1.0' count as one" in joined.stderr
    totals = [json.loads(x.stdout.splitlines()[-1])["total"] for x in (joined, apart)]
    assert [total["metrics"]["accuracy"] for total in totals] == [1, 0.75]


def test_a_stream_with_no_labels_at_all_is_estimated_and_resumes(tmp_path):
    scores, counter = np.linspace(0, 1, 200), ff.ConfusionCounter(score_type="probability")
    counter.update(np.random.default_rng(0).random(200) < scores, scores=scores)
    counter.snapshot().save(baseline := tmp_path / "baseline")
    lines = [json.dumps({"t": 1_767_225_600 + at, "s": x}) + "\n" for at, x in enumerate(scores)]
    flags = ["watch", path := tmp_path / "events.jsonl", "--scores", "s", "--time", "t"]
    flags += ["--score-type", "probability", "--until-end", "--format", "json"]
    path.write_text("")
    for extra, message in (
        ([], "If the stream has none"),
        (["--alert", "f1 < 0.9"], "The alert 'f1 < 0.9' needs labels"),
        (["--baseline", baseline, "--label-wait", "1h"], "--label-wait needs labels"),
    ):
        assert message in run(*flags, *extra).stderr
    flags += ["--baseline", baseline, "--state", tmp_path / "state", "--where", "s > 0.2"]
    flags += ["--alert", "estimated f1 < 0.99", "--alert", "selection_rate > 0.6"]
    for count in (42, 200):  # The clock still doubts the first two that pass the filter.
        path.write_text("".join(lines[:count]))
        result = run(*flags)
    found, wanted = json.loads(result.stdout.splitlines()[-1]), ff.EstimatingCounter(baseline)
    wanted.update(scores=scores[scores > 0.2])
    assert found["estimated"]["metrics"]["f1"] == pytest.approx(wanted.snapshot().metric("f1"))
    assert found["total"]["skipped"] == {"filtered": 40, "unlabelled": 160}
    assert (found["pending"], len(found["alerts"]), result.stderr) == (0, 2, "")
