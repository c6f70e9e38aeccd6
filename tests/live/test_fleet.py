"""Several monitors, merged, against the one that saw every event."""

import json
import pickle

import numpy as np
import pytest
from support.commands import run, run_json

import fourfold as ff

pytestmark = pytest.mark.filterwarnings("ignore:Many labels find no prediction")
START, ROWS = 1_767_225_600, 600
WORDS = np.array(["ok", "fraud"])


def baseline():
    counter = ff.ConfusionCounter(positive="fraud", score_type="probability")
    counter.update(WORDS[[0, 1, 0, 1, 1]], scores=[0.1, 0.3, 0.5, 0.7, 0.9])
    return counter.snapshot()


def new(scored=False, **options):
    counter = ff.ConfusionCounter(positive="fraud", score_type="probability" if scored else None)
    options = {"window": "5m", "step": "1m", "label_wait": "20m", "min_rows": 5} | options
    rules = ["f1 < 0.99", "selection_rate > 0.1"] + ["estimated f1 < 0.99"] * scored
    return ff.Monitor(counter, alerts=rules, baseline=baseline() if scored else None, **options)


def spread(seed, workers, scored=False):
    """The workers, and then one monitor that gets everything. A few labels never come."""
    random, monitors = np.random.default_rng(seed), [new(scored) for _ in range(workers + 1)]
    for ids in np.arange(ROWS).reshape(10, -1):
        columns = {"pred": WORDS[random.integers(0, 2, 60)], "time": START + ids}
        if scored:
            columns |= {"scores": random.random(60), "weights": random.random(60), "by": ids % 7}
        labelled = ids[(ids < 540) | (random.random(60) < 0.5)]
        truth = WORDS[random.integers(0, 2, len(labelled))]
        first, second = random.integers(0, workers, 60), random.integers(0, workers, len(truth))
        for at, monitor in enumerate(monitors):
            rows, labels = ((x == at) | (at == workers) for x in (first, second))
            monitor.add_predictions(ids[rows], **{name: x[rows] for name, x in columns.items()})
            monitor.add_labels(labelled[labels], truth[labels])
    return monitors[:-1], monitors[-1]


def everything(monitor):
    status = monitor.status().to_dict() | {"idle_seconds": 0}
    status["alerts"] = [(x["rule"], x["time"], round(x["value"], 9)) for x in status["alerts"]]
    return monitor.snapshot(), monitor.total(), monitor.labelled(), status


@pytest.mark.filterwarnings("ignore:The estimate is no longer")
@pytest.mark.parametrize("scored", [False, True])
@pytest.mark.parametrize("workers", [2, 3])
def test_merged_workers_are_one_monitor_and_carry_on_as_one(workers, scored):
    parts, whole = spread(workers, workers, scored)
    before = [part.state_dict() for part in parts[1:]]
    for part in parts[1:]:
        assert parts[0].merge(part) is parts[0]
    assert [part.state_dict() for part in parts[1:]] == before
    merged = pickle.loads(pickle.dumps(parts[0]))
    assert everything(merged) == everything(whole)
    assert whole.status().pending > 0 < len(whole.status().alerts)
    assert not scored or merged.estimate() == whole.estimate()
    for monitor in (merged, whole):
        monitor.add_labels(range(500, ROWS), ["ok"] * 100)
    assert everything(merged) == everything(whole)


def test_a_worker_says_that_another_may_hold_its_predictions():
    (part, other), whole = spread(0, 2)
    with pytest.warns(ff.FourfoldWarning, match="Another worker may hold"):
        part.snapshot()
    assert part.status().unmatched
    assert "Another worker may hold" in part.to_html()
    assert not whole.status().unmatched
    assert not part.merge(other).status().unmatched


def test_labels_that_merely_come_first_are_no_such_sign():
    monitor = new()
    monitor.update(["ok"] * 3, ["ok"] * 3, time=START)
    monitor.add_labels(range(500), ["ok"] * 500)
    assert not monitor.status().unmatched


def test_workers_that_had_only_labels_or_too_few_events_to_trust_their_clock():
    labels, few, fewer = new(), new(), new()
    labels.add_labels(["a", "b", "c"], ["ok", "fraud", "ok"])
    few.add_predictions(["a", "b"], ["ok", "ok"], time=START)
    fewer.add_predictions(["c"], ["fraud"], time=START + 60)
    fewer.update(["fraud"], ["fraud"], time=START + 60)
    assert labels.merge(few).merge(fewer).snapshot().matrix.tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("grouped", [False, True])
def test_an_event_that_two_workers_got_counts_once(grouped):
    parts, whole = [new(), new()], new()
    for part, ids, labelled in zip(
        parts, ([1, 2, 3, 4], [4, 3, 5, 6]), ([1, 4], [3, 4]), strict=True
    ):
        for monitor in (part, whole):
            by = [f"shop {x}" for x in ids] if grouped else None
            monitor.add_predictions(ids, ["ok"] * 4, time=START, by=by)
            monitor.add_labels(labelled, ["fraud"] * 2)
    with pytest.warns(ff.FourfoldWarning) as said:
        parts[0].merge(parts[1])
    assert "the same 1 id. Each now counts once" in str(said[0].message)
    assert "the same 2 predictions. Each counts twice in any estimate" in str(said[1].message)
    assert everything(parts[0]) == everything(whole)


def test_a_row_whose_group_is_forgotten_is_never_taken_from_another_group():
    ours, theirs, shops = ff.Monitor(), ff.Monitor(), 1100
    for monitor in (ours, theirs):
        monitor.add_predictions([0, 1, 2], [1] * 3, by=["gone", "busy", "gone"], time=START)
        monitor.add_labels([0, 1, 2], [1] * 3)
    # So many groups that it keeps only those of the predictions that wait.
    by = ["busy", *map(str, range(shops - 1))]
    theirs.add_predictions(range(3, 3 + shops), [1] * shops, by=by, time=START)
    with pytest.warns(ff.FourfoldWarning, match="same 3 ids. Of those, 2 still count twice"):
        groups = ours.merge(theirs).total().groups
    assert {key: group.rows for key, group in groups.items()} == {"gone": 4, "busy": 1}


def test_a_merge_that_comes_after_the_wait_says_what_it_cannot_join():
    ours, theirs = ff.Monitor(window="5m"), ff.Monitor(window="5m")
    ours.add_predictions(range(100), ["ok"] * 100, time=START)
    theirs.add_predictions(range(100, 200), ["ok"] * 100, time=START)
    theirs.add_labels(range(100), ["ok"] * 100)
    ours.update(["ok"] * 3, ["ok"] * 3, time=START + 3600)
    with pytest.warns(ff.FourfoldWarning) as said:
        assert ours.merge(theirs).total().rows == 3
    assert any("given up on 100 predictions and 0 labels" in str(x.message) for x in said)


def test_a_correction_across_workers_says_that_its_order_is_unknown():
    ours, theirs = begun(new(correct_within="20m")), new(correct_within="20m")
    ours.add_labels([-1], ["ok"])
    theirs.add_labels([-1], ["fraud"])
    with pytest.warns(ff.FourfoldWarning, match="corrected 1 label by what another monitor held"):
        assert ours.merge(theirs).total().accuracy() == 0


def test_monitors_of_two_names_may_be_of_two_models():
    with pytest.warns(ff.FourfoldWarning, match="named 'v7', 'v8'"):
        new(name="v7").merge(new(name="v8"))


def test_only_a_change_in_what_is_firing_is_announced():
    alerts = []
    ours, theirs = (
        ff.Monitor(window="2m", step="1m", alerts="accuracy < 0.8", on_alert=on_alert)
        for on_alert in (alerts.append, None)
    )
    for minute in range(6):
        ours.update([1] * 40, [0] * 40, time=START + 60 * minute)
        theirs.update([1] * 400, [1] * 400, time=START + 60 * minute)
    ours.merge(theirs)
    assert [alert.state for alert in alerts] == ["firing", "resolved"]


def numbers():
    monitor = ff.Monitor(ff.ConfusionCounter(), window="5m", step="1m", label_wait="20m")
    monitor.update([1] * 3, [1] * 3, time=START)
    return monitor


def begun(monitor, **columns):
    monitor.add_predictions([-1, -2, -3], ["ok"] * 3, **{"time": START} | columns)
    return monitor


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: new(window="10m"), "window is 5m by 1m in one and 10m by 1m"),
        (lambda: new(label_wait="1m"), "label_wait is 20m in one"),
        (lambda: new(window=10, step=5, label_wait=5), "A window of rows cannot merge"),
        (numbers, "positive is 'fraud' in one"),
        (lambda: begun(new(), time=None), "times of arrival"),
        (lambda: begun(new(), by=[1, 2, 3]), "by"),
        (ff.ConfusionCounter, "not with the type ConfusionCounter"),
    ],
)
def test_monitors_that_cannot_merge_say_why_and_change_nothing(other, message):
    monitor = begun(new())
    before = monitor.state_dict()
    with pytest.raises(ff.FourfoldError, match=message):
        monitor.merge(other())
    with pytest.raises(ff.FourfoldError, match="not with itself"):
        monitor.merge(monitor)
    assert monitor.state_dict() == before


def test_report_on_the_states_of_watch(tmp_path):
    random = np.random.default_rng(0)
    events = [{"id": at, "t": START + at, "p": int(at % 3 > 0)} for at in range(300)]
    events += [{"id": at, "y": int(at % 4 > 0)} for at in range(280)]
    workers = random.integers(0, 2, len(events))
    flags = ["--truth", "y", "--pred", "p", "--id", "id", "--time", "t", "--until-end"]
    flags += ["--alert", "f1 < 0.9", "--name", "fraud-v7"]
    for name in (0, 1, "all"):
        lines = (
            json.dumps(x) for x, at in zip(events, workers, strict=True) if name in (at, "all")
        )
        (tmp_path / f"{name}.jsonl").write_text("\n".join([*lines, ""]))
        last = run(
            "watch",
            tmp_path / f"{name}.jsonl",
            *flags,
            "--state",
            tmp_path / f"{name}.state",
            "--format",
            "json",
        )
        assert ("Another worker may hold" in last.stderr) == (name != "all")
    whole, states = json.loads(last.stdout.splitlines()[-1]), tmp_path / "[01].state"
    found = run_json("report", states, "--html", tmp_path / "page.html")
    for key in ("name", "window", "labelled", "pending", "alerts"):
        assert found[key] == whole[key]
    assert {key: found["total"][key] for key in whole["total"]} == whole["total"]
    assert "FIRING" in (tmp_path / "page.html").read_text()
    gated = run("report", states, "--require", "f1 > 0.99")
    assert (gated.exit_code, "Newest window with its labels in" in gated.stdout) == (1, True)
    new().save(tmp_path / "other")
    refused = run("report", states, tmp_path / "other")
    assert (refused.exit_code, "other does not merge with" in refused.stderr) == (2, True)
