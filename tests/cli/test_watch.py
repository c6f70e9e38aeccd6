import csv
import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from support.commands import run
from support.tables import cells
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
        {"p": [1, 0]},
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
    assert f"{path}, line 2: this is not valid JSON" in messages
    assert "line 3: [1] is not a JSON object." in messages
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


def test_a_window_types_its_own_labels_and_its_keys_as_the_whole_does(tmp_path):
    path = appended(tmp_path / "a.csv", ["y,p,g", "x,x,eu", "1,1,7", "0,1,7"])
    last, *_ = replay(path, *PLAIN, "--by", "g", "--window", 2, "--metric", "recall[x]")
    assert last["window"]["labels"] == [0, 1]
    assert [group["key"] for group in last["window"]["groups"]] == [{"g": "7"}]
    assert (last["window"]["metrics"], last["total"]["metrics"]) == (
        {"recall[x]": None},
        {"recall[x]": 1},
    )


@pytest.mark.parametrize("stray", ["x,x", "1,error", "2,1"])
@pytest.mark.parametrize("rule", ["f1 < 0.5", "f1 drops below 0.9"])
def test_stray_labels_do_not_silence_an_alert(tmp_path, stray, rule):
    right, wrong = ["1,1", "0,0"] * 40, ["1,0", "0,1"] * 20
    path = appended(tmp_path / "a.csv", ["y,p", *right, *[stray, *wrong] * 4])
    last, changes, messages = replay(path, *PLAIN, "--window", 100, "--step", 20, "--alert", rule)
    assert [alert["state"] for alert in changes] == ["firing"]
    assert (last["total"]["rows"], "cannot be judged" in messages) == (244, False)
    assert messages.count("counts as a class too") == (stray != "2,1")
    assert messages.count("takes 1 as the positive class") == 1


@pytest.mark.parametrize("rule", ["accuracy < 0.5", "accuracy drops below 0.9"])
def test_an_alert_keeps_its_group_when_a_stray_key_makes_the_keys_text(tmp_path, rule):
    wrong = ["1,0,7"] * 200
    path = appended(tmp_path / "a.csv", ["y,p,g", *wrong, "1,1,x", *wrong, *["1,1,7"] * 400])
    flags = ["--by", "g", "--window", 100, "--step", 50, "--alert", f"{rule} for each group"]
    last, changes, _ = replay(path, *PLAIN, *flags)
    assert ([alert["state"] for alert in changes], last["alerts"]) == (["firing", "resolved"], [])


def test_a_stray_word_makes_no_misses_however_the_stream_is_cut(tmp_path, monkeypatch):
    right = ["1,1.0", "0,0.0"] * 40
    lines = ["y,p", *right, "1,error", *right, *right]
    flags = [*PLAIN, "--window", 100, "--step", 20, "--alert", "accuracy < 0.9"]
    last, changes, _ = replay(appended(tmp_path / "a.csv", lines), *flags)
    assert (changes, last["total"]["metrics"]["accuracy"]) == ([], 240 / 241)
    assert (last["window"]["labels"], last["window"]["metrics"]["f1"]) == ([0, 1], 1)
    monkeypatch.setattr(followed, "_BLOCK", 97)
    for part in (lines[:90], lines[90:]):
        again = replay(appended(tmp_path / "b.csv", part), *flags, "--state", tmp_path / "state")
    assert again[:2] == (last, [])


@pytest.mark.parametrize("flag", ["--truth", "--pred", "--by", "--id"])
@pytest.mark.parametrize("events", [3, 150])
def test_a_field_that_no_event_has_is_pointed_out_once(tmp_path, flag, events):
    path = appended(tmp_path / "a", [{"id": n, "y": 1, "p": 1, "g": 1} for n in range(events)])
    flags = {"--truth": "y", "--pred": "p", "--by": "g", "--id": "id", flag: "oops"}
    *_, messages = replay(path, *(word for pair in flags.items() for word in pair))
    assert messages.count("No event") == 1
    assert f"'oops', which {flag} names" in messages


def test_a_run_that_brings_only_labels_is_not_warned(tmp_path):
    path, flags = tmp_path / "a", [*PLAIN, "--id", "id", "--state", tmp_path / "state"]
    for events in ([{"id": 1, "p": 1, "y": 1}, {"id": 2, "p": 1}], [{"id": 2, "y": 1}]):
        assert replay(appended(path, events), *flags)[2] == ""


@pytest.mark.parametrize("header", ["y,p", '"y","p"\r', "\ufeffy,p", '\ufeff"y","p"'])
def test_a_repeated_header_is_no_row(tmp_path, header):
    path = appended(tmp_path / "a.csv", ["y,p", "1,1", header, "0,1"])
    last, _, messages = replay(path, *PLAIN)
    assert (last["total"]["labels"], last["total"]["skipped"]) == ([0, 1], {"repeated_header": 1})
    assert (ff.evaluate(path, "y", "p").skipped, messages) == ({"repeated_header": 1}, "")


def test_true_is_one_label_with_or_without_quotes(tmp_path):
    path = appended(tmp_path / "a.jsonl", [{"y": True, "p": "true"}, {"y": "cat", "p": "cat"}])
    assert replay(path, *PLAIN)[0]["total"]["metrics"]["accuracy"] == 1
    assert cells(ff.evaluate(path, "y", "p")) == {("true", "true"): 1, ("cat", "cat"): 1}


def test_labels_that_look_alike_are_warned_of_once_as_eval_does(tmp_path, monkeypatch):
    monkeypatch.setattr(followed, "_BLOCK", 16)
    path = appended(tmp_path / "a.csv", ["y,p", "ok,ok", "OK,ok", *(f"x{n},ok" for n in range(30))])
    warning = run("eval", path, *PLAIN).stderr
    assert "'OK' and 'ok' differ only in case" in warning
    assert replay(path, *PLAIN)[2] == warning
    assert replay(path, *PLAIN, "--fold-case")[2] == ""


@pytest.mark.parametrize("rows", [200, 3000])
def test_scores_of_the_other_class_are_warned_of_once_as_eval_does(tmp_path, rows):
    path = appended(tmp_path / "a", [{"y": 1, "s": 0.1}, {"y": 0, "s": 0.9}] * rows)
    messages = replay(path, "--truth", "y", "--scores", "s", "--score-type", "probability")[2]
    assert messages.count("far below 0.5") == 1


def test_spellings_of_one_number_bring_no_warning(tmp_path):
    last, _, messages = replay(appended(tmp_path / "a.csv", ["y,p", "true,1", "0,1.0"]), *PLAIN)
    assert (last["total"]["matrix"], messages) == ([[0, 1], [0, 1]], "")


def test_empty_and_padded_cells_of_late_labels(tmp_path):
    lines = ["id,t,y,p,s", "b,,0,,", f" a , {START} ,,1,0.9", "a,,1,,", f"b,{START},,0,0.2"]
    flags = ["--id", "id", "--time", "t", "--scores", "s", "--score-type", "probability"]
    last, _, messages = replay(appended(tmp_path / "a.csv", lines), *PLAIN, *flags)
    assert (last["total"]["matrix"], messages) == ([[1, 0], [0, 1]], "")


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


def test_a_kill_on_standard_input_takes_back_no_row_that_was_scraped(tmp_path):
    pytest.importorskip("prometheus_client")
    flags = ["-", *PLAIN, "--serve", 0, "--state", tmp_path / "state", "--save-every", "1h"]
    with watch(*flags, stdin=subprocess.PIPE) as process:
        url = process.stderr.readline().split()[2]
        print("y,p\n1,1\n1,0\n0,0", file=process.stdin, flush=True)
        wait_for(lambda: "fourfold_rows_total 3.0" in get(f"{url}metrics")[1])
    with watch(*flags, stdin=subprocess.PIPE) as process:
        assert "cannot be read again" in process.stderr.readline()
        series = get(f"{process.stderr.readline().split()[2]}metrics")[1]
        assert "fourfold_rows_total 3.0" in series and "fourfold_gaps_total 1.0" in series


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
    if not two_files:
        # Sums of floats differ in their last digits with where the batches were cut.
        loosely = partial(json.loads, parse_float=lambda x: pytest.approx(float(x), rel=1e-12))
        assert killed == loosely(json.dumps(last))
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
