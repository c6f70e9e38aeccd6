import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import run
from support.watching import (
    JOINED,
    START,
    comparable,
    get,
    killed_again_and_again,
    last_line,
    late_events,
    saved_rows,
    wait_for,
    watch,
)

import fourfold as ff
from fourfold.live import watching
from fourfold.live.sources import followed

EXAMPLES = Path(__file__).parents[2] / "examples"
PLAIN = ["--truth", "y", "--pred", "p"]
pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals and file locks")


def invoke(*arguments):
    return run("watch", *arguments, "--until-end")


def replay(*arguments):
    result = invoke(*arguments, "--format", "json")
    assert result.exit_code == 0, result.stderr
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    return comparable(lines[-1]), [x for line in lines for x in line["changes"]], result.stderr


def appended(path, lines):
    with open(path, "a", encoding="utf-8") as file:
        file.writelines(f"{x if isinstance(x, str) else json.dumps(x)}\n" for x in lines)
    return path


def test_malformed_events_are_counted_and_reported_and_stop_nothing(tmp_path):
    good = {"y": 1, "p": 1, "t": START, "s": 0.9, "w": 1}
    faults = [
        {"y": None},
        {"p": 0.73},
        {"p": [1]},
        {"t": "soon"},
        {"s": "high"},
        {"s": 7},
        {"w": -1},
    ]
    faults += [{"y": "maybe"}, {"s": [0.1, 0.9]}]
    lines = [good, "{oops", "[1]", *(good | fault for fault in faults), good]
    path = appended(tmp_path / "events", lines)
    flags = ["--time", "t", "--scores", "s", "--score-type", "probability", "--weights", "w"]
    last, _, messages = replay(path, *PLAIN, *flags)
    assert (last["total"]["rows"], last["total"]["skipped"]) == (2, {"malformed": 11})
    assert f"{path}, line 2: '{{oops' is not a JSON object." in messages
    assert "line 5: 'p' is 0.73" in messages
    assert len(messages.splitlines()) == 6


def test_watch_counts_as_eval_does(tmp_path):
    events = [
        {"y": y, "out": {"s": s}, "g": g}
        for y, s, g in [
            ("b", [0.2, 0.8], 1),
            ("a", [0.5, 0.5], None),
            (" b", [1, 0], 2),
            (None, [1, 0], 2),
        ]
    ]
    path = appended(tmp_path / "events.jsonl", events)
    flags = ["--scores", "out.s", "--score-type", "probability", "--labels", "a,b", "--by", "g"]
    replay(path, "--truth", "y", *flags, "--missing", "skip", "--save", tmp_path / "saved")
    options = {"score_type": "probability", "labels": ["a", "b"], "by": "g", "missing": "skip"}
    assert ff.load(tmp_path / "saved") == ff.evaluate(path, truth="y", scores="out.s", **options)


def test_a_window_types_its_labels_and_keys_as_the_whole_does(tmp_path):
    path = appended(tmp_path / "a.csv", ["y,p,g", "x,x,eu", "1,1,7", "0,1,7"])
    last, *_ = replay(path, *PLAIN, "--by", "g", "--window", 2, "--metric", "recall[x]")
    assert last["window"]["labels"] == ["0", "1"]
    assert [group["key"] for group in last["window"]["groups"]] == [{"g": "7"}]
    assert (last["window"]["metrics"], last["total"]["metrics"]) == (
        {"recall[x]": None},
        {"recall[x]": 1},
    )


def test_any_size_of_block_gives_one_result(tmp_path, monkeypatch):
    path = appended(tmp_path / "events", late_events(12_000))
    whole = replay(path, *JOINED)[:2]
    monkeypatch.setattr(followed, "_BLOCK", 9973)
    assert replay(path, *JOINED)[:2] == whole
    assert [alert["state"] for alert in whole[1]] == ["firing"]
    assert set(whole[0]["total"]["skipped"]) == {"duplicate", "expired", "malformed"}


def test_a_truth_file_longer_than_the_buffer_is_read_in_step(tmp_path, monkeypatch):
    monkeypatch.setattr(followed, "_BLOCK", 2000)
    monkeypatch.setattr(watching, "_MOST_LABELS_AHEAD", 500)
    events = appended(tmp_path / "a", [{"id": n, "t": START + n, "p": n % 2} for n in range(5000)])
    truths = appended(tmp_path / "b.csv", ["key,y", *(f"{n},1" for n in range(1, 5003))])
    flags = ["--truth-file", truths, "--id", "id=key", "--time", "t", "--limit", "pending_ids=1500"]
    last, *_ = replay(events, *PLAIN, *flags, "--window", "10m", "--step", "5m")
    assert last["total"]["matrix"] == [[0, 0], [2499, 2500]]
    assert (last["expired"], last["waiting_labels"]) == (1, 3)


def test_a_whole_truth_file_waits_for_predictions_that_come_slowly(tmp_path):
    truths = appended(tmp_path / "b.csv", ["id,y", "stray,1", *(f"{n},1" for n in range(30))])
    flags = ["--truth-file", truths, "--id", "id", "--time", "t", "--state", tmp_path / "state"]
    for start in (0, 10, 20):
        events = [{"id": n, "t": START + 30 * n, "p": 1} for n in range(start, start + 10)]
        last, *_ = replay(appended(tmp_path / "a", events), *PLAIN, *flags, "--window", "1m")
    assert (last["total"]["rows"], last["total"]["skipped"]) == (30, {"orphan": 1})


def test_a_full_buffer_skips_and_names_its_limit(tmp_path):
    path = appended(tmp_path / "a", [{"id": n, "p": 1} for n in range(5)] + [{"id": 0, "y": 1}])
    last, _, messages = replay(path, *PLAIN, "--id", "id", "--limit", "pending_ids=3")
    assert (last["total"]["rows"], last["total"]["skipped"]) == (1, {"pending_limit": 2})
    assert "--limit pending_ids=N" in messages


def test_a_saved_total_serves_as_a_baseline_and_the_page_is_written(tmp_path):
    before = appended(tmp_path / "a.csv", ["y,p", *["1,1", "0,0"] * 100])
    after = appended(tmp_path / "b.csv", ["y,p", *["1,1", "0,1"] * 100])
    replay(before, *PLAIN, "--save", tmp_path / "saved")
    flags = ["--baseline", tmp_path / "saved", "--alert", "precision drops", "--window", 100]
    last, changes, _ = replay(after, *PLAIN, *flags, "--html", tmp_path / "page.html")
    assert (last["mix"], last["drift"], len(changes)) == ({"1": 1}, 0.5, 1)
    assert "precision drops below 0.93" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_half_line_at_the_end_is_taken_up_by_the_next_run(tmp_path):
    path, flags = tmp_path / "a.csv", [*PLAIN, "--state", tmp_path / "state"]
    path.write_text("y,p\n1,1\n12,1")
    assert replay(path, *flags)[0]["total"]["labels"] == [1, 12]
    appended(path, ["2"])
    assert replay(path, *flags)[0]["total"]["matrix"] == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--truth", "y"], "--pred or --scores"),
        (["--truth", "label", "--pred", "p"], "No event could be read"),
        ([*PLAIN, "--time", "t"], "--time-format"),
        ([*PLAIN, "--truth-file", "x"], "needs --id"),
        ([*PLAIN, "--alert", "f1 is low"], "is no condition"),
        ([*PLAIN, "--metric", "roc_auc"], "needs scores"),
        ([*PLAIN, "--serve", "localhost"], "PORT"),
        ([*PLAIN, "--window", "1h", "--step", "7m"], "whole number of steps"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(tmp_path, flags, message):
    result = invoke(appended(tmp_path / "a", [{"y": 1, "p": 1, "t": "01/02/2021"}]), *flags)
    assert result.exit_code == 2
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "other",
    [
        ["--window", "2h"],
        ["--positive", "0"],
        ["--by", "y"],
        ["--label-wait", "1m"],
        ["--fold-case"],
    ],
)
def test_other_settings_are_refused_and_the_state_kept(tmp_path, other):
    state = tmp_path / "state"
    flags = [appended(tmp_path / "a", [{"y": 1, "p": 1}]), *PLAIN, "--state", state]
    replay(*flags)
    before = state.read_bytes()
    result = invoke(*flags, *other)
    assert (result.exit_code, state.read_bytes()) == (2, before)
    assert "same settings" in result.stderr
    assert replay(*flags, "--alert", "f1 < 0.5")[0]["total"]["rows"] == 1


@pytest.mark.integration
def test_a_file_killed_again_and_again_ends_as_an_unbroken_run(tmp_path):
    path = appended(tmp_path / "events", [])
    last = killed_again_and_again(
        [path, *JOINED], tmp_path / "state", lambda part: appended(path, part), late_events(30_000)
    )
    assert last == replay(path, *JOINED)[0]
    assert last["alerts"]
    assert sorted(os.listdir(tmp_path)) == ["events", "state"]


def test_sigterm_saves_and_a_second_process_is_refused(tmp_path):
    path, state = appended(tmp_path / "a", []), tmp_path / "state"
    flags = [path, *PLAIN, "--state", state, "--format", "json"]
    with watch(*flags, "--save-every", "1h", "--print-every", "0") as process:
        wait_for(state.exists)
        assert "Another process is using" in invoke(*flags).stderr
        appended(path, [{"y": 1, "p": 1}] * 3)
        assert json.loads(process.stdout.readline())["total"]["rows"] == 3
        assert saved_rows(state) == 0
        process.send_signal(signal.SIGTERM)
        assert last_line(process)["total"]["rows"] == saved_rows(state) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit")
def test_a_disk_that_takes_no_more_leaves_the_last_good_state(tmp_path):
    import resource

    path, state = appended(tmp_path / "a", [{"y": 1, "p": 1}]), tmp_path / "state"
    with watch(path, *PLAIN, "--state", state, "--save-every", "0") as process:
        wait_for(lambda: saved_rows(state) == 1)
        # A limit on a file's size fails a write halfway, as a full disk does.
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (500, resource.RLIM_INFINITY))
        appended(path, [{"y": 1, "p": 0}])
        assert "could not be saved" in process.stderr.readline()
        assert saved_rows(state) == 1
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        wait_for(lambda: saved_rows(state) == 2)


def test_standard_input_is_served_on_loopback_and_read_only():
    pytest.importorskip("prometheus_client")
    flags = ["--window", 4, "--step", 2, "--serve", 0, "--stale-after", "1h", "--format", "json"]
    with watch("-", *PLAIN, *flags, stdin=subprocess.PIPE) as process:
        url = process.stderr.readline().split()[2]
        assert url.startswith("http://127.0.0.1:")
        assert get(url)[0] == 200
        print("y,p\n<script>x,<script>x\nb,b\nb,b\nb,c", file=process.stdin, flush=True)
        wait_for(lambda: "fourfold_rows_total 4.0" in get(f"{url}metrics")[1])
        assert get(f"{url}health")[0] == 200
        page = get(url)[1]
        assert "History" in page and "&lt;script&gt;x" in page and "<script>x" not in page
        assert (get(url, "POST")[0], get(f"{url}other")[0]) == (501, 404)
        assert last_line(process)["window"]["metrics"]["accuracy"] == 0.75


def test_a_silent_stream_is_stale_and_unhealthy(tmp_path):
    pytest.importorskip("prometheus_client")
    with watch(
        appended(tmp_path / "a", []), *PLAIN, "--serve", 0, "--stale-after", "1ms"
    ) as process:
        url = process.stderr.readline().split()[2]
        status, body = get(f"{url}health")
        assert (status, json.loads(body)["status"]) == (503, "stale")
        assert "STALE" in process.stdout.readline()


def test_a_terminal_gets_a_live_view_in_which_labels_stay_text(tmp_path):
    import pty

    path = appended(tmp_path / "a", [{"y": "[red]\x1b[2J", "p": "[red]\x1b[2J"}] * 4)
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    with watch(path, *PLAIN, "--window", 2, stdout=theirs, env=environment):
        os.close(theirs)
        screen = b""
        while b"by step" not in screen:
            screen += os.read(ours, 65_536)
    os.close(ours)
    assert b"[red]\\x1b[2J 100%" in screen
    assert b"\x1b[2J" not in screen


@pytest.mark.parametrize("two_files", [pytest.param(False, marks=pytest.mark.integration), True])
def test_california_with_late_targets(tmp_path, public_data, manifest, two_files):
    predictions, targets = (
        public_data / f"nannyml_california_{x}.csv" for x in ("predictions", "targets")
    )
    flags = ["--truth", "clf_target", "--pred", "y_pred", "--id", "id", "--time", "timestamp"]
    flags += ["--scores", "y_pred_proba", "--score-type", "probability", "--format", "json"]
    flags += ["--window", "30d", "--step", "1d", "--label-wait", "7d", "--alert", "accuracy < 0.7"]
    if two_files:
        source = [predictions, "--truth-file", targets]
    else:
        rows, labels = (
            list(csv.DictReader(x.read_text().splitlines())) for x in (predictions, targets)
        )
        # Each target comes three days after its prediction.
        timed = [*enumerate(rows), *enumerate(labels, 72)]
        events = [event for _, event in sorted(timed, key=lambda pair: pair[0])]
        source = [appended(tmp_path / "events", [])]
        killed = killed_again_and_again(
            [*source, *flags], tmp_path / "state", lambda part: appended(source[0], part), events, 1
        )
    last, changes, _ = replay(*source, *flags)
    assert two_files or killed == last
    known = manifest[predictions.name]["computed"]
    assert last["total"]["matrix"] == [[known["tn"], known["fp"]], [known["fn"], known["tp"]]]
    for name in ("accuracy", "mcc", "roc_auc", "average_precision", "brier"):
        assert last["total"]["metrics"][name] == pytest.approx(known[name], rel=1e-12)
    assert (changes[0]["state"], changes[0]["time"][:7]) == ("firing", "2021-08")


@pytest.mark.integration
def test_the_example_raises_both_of_its_alerts():
    command = [sys.executable, EXAMPLES / "live_monitor.py", "--seconds", "0"]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=600).stdout
    assert "Z: recall < 0.7 for 5m" in output
    assert "Z: accuracy drops below 0.92" in output
