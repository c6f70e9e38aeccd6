import json
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

import numpy as np
import pytest
from support.commands import run
from support.watching import wait_for, watch

import fourfold as ff
from fourfold.live.alerting import outbox, webhook

START = 1_700_000_040


def watching(*rules, **options):
    seen = []
    options = {"window": 100, "step": 100, "on_alert": seen.append} | options
    return ff.Monitor(alerts=rules, **options), seen


def steps(monitor, *accuracies, by=None):
    for accuracy in accuracies:
        monitor.update(np.ones(100, int), np.arange(100) < accuracy, by=by and [by] * 100)


def story(seen):
    return [(alert.state, alert.time) for alert in seen]


def test_a_rule_fires_once_its_condition_has_held_long_enough():
    monitor, seen = watching("accuracy < 0.8 for 200 rows")
    steps(monitor, 90, 70, 70, 90, 70, 70)
    assert not seen
    steps(monitor, 60, 70)
    assert [str(alert) for alert in seen] == [
        "FIRING at row 700: accuracy < 0.8 for 200 rows (0.6000 over 100 rows)"
    ]
    assert monitor.status().alerts == tuple(seen)
    steps(monitor, 90, 90, 90)
    assert story(seen) == [("firing", 700), ("resolved", 1100)]
    assert monitor.status().alerts == ()


def test_a_metric_that_hovers_at_the_limit_does_not_flap():
    monitor, seen = watching("accuracy < 0.8")
    steps(monitor, *[79, 81] * 20)
    assert story(seen) == [("firing", 100)]


def test_a_rule_in_event_time():
    monitor, seen = watching("recall[fraud] < 80% for 10m", window="5m", step="1m")
    times = START + np.arange(0, 3600, 2)
    monitor.update(["fraud"] * 1800, np.where(times < START + 1200, "fraud", "ok"), time=times)
    # The window's recall is first below 0.8 at the end of minute 22.
    assert [alert.time.timestamp() - START for alert in seen] == [32 * 60]
    assert seen[0].to_dict()["time"] == "2023-11-14T22:46:00Z"


@pytest.mark.parametrize(("rule", "positive"), [("recall[fruad]", None), ("recall", "fruad")])
def test_a_label_that_no_row_has_is_pointed_out_once(rule, positive):
    counter = ff.ConfusionCounter(positive=positive)
    monitor, _ = watching(f"{rule} < 0.8", "recall[fraud] < 0.8", counter=counter)
    with pytest.warns(UserWarning, match="'fruad', which no row.*'fraud', 'ok'") as caught:
        monitor.update(["fraud", "ok"] * 200, ["ok"] * 400)
    assert len(caught) == 1


def test_a_few_stray_labels_leave_the_positive_class_to_alerts_and_history():
    monitor, seen = watching("recall < 0.8")
    with pytest.warns(UserWarning, match="takes 1 as the positive class"):
        monitor.update([1] * 99 + [-1], [0] * 100)
    assert story(seen) == [("firing", 100)]
    assert monitor.history("recall")["recall"].to_pylist() == [0]


@pytest.mark.filterwarnings("ignore:.*which no row has had")
def test_too_few_rows_and_undefined_values_are_no_data():
    monitor, seen = watching("accuracy < 0.8", min_rows=101)
    other, also_seen = watching("recall[7] < 0.8", "recall[0] < 0.8")
    steps(monitor, 0, 0)
    steps(other, 50, 50)
    assert seen == also_seen == []


def test_each_group_has_its_own_alert():
    monitor, seen = watching("accuracy < 0.8 for each group", window=200)
    for _ in range(3):
        steps(monitor, 90, by="EU")
        steps(monitor, 50, by="US")
    steps(monitor, 90, 90, 90, 90, by="EU")
    assert [(x.state, x.group) for x in seen] == [
        (x, {"group": "US"}) for x in ("firing", "resolved")
    ]


@pytest.mark.parametrize("rule", ["precision < 0.5", "accuracy drops below 0.9"])
def test_no_alert_on_the_part_that_slow_labels_bias(rule):
    """Every prediction is positive and 95% are right, but those labels take ten minutes."""
    monitor, seen = watching(rule, window="5m", step="1m", label_wait="15m")
    for minute in range(30):
        ids = 1000 * minute + np.arange(1000)
        monitor.add_predictions(ids, [1] * 1000, time=START + 60 * minute)
        monitor.add_labels(ids[:50], [0] * 50)
        if minute >= 10:
            monitor.add_labels(ids[50:] - 10_000, [1] * 950)
    assert (monitor.snapshot().precision(), monitor.status().coverage) == (0, 0.05)
    assert seen == []


def test_labels_slower_than_the_window_still_raise_an_alert():
    monitor, seen = watching("accuracy < 0.5", window="2m", step="1m", label_wait="15m")
    for minute in range(12):
        monitor.add_predictions(100 * minute + np.arange(100), [1] * 100, time=START + 60 * minute)
        monitor.add_labels(100 * (minute - 10) + np.arange(100), [0] * 100)
    assert [alert.time.timestamp() for alert in seen] == [START + 60]


@pytest.mark.parametrize(("least", "fires"), [(None, False), (0.95, False), (0.9, True)])
def test_a_least_coverage_is_acted_on_at_once(least, fires):
    monitor, seen = watching("accuracy < 0.5", label_wait=1000, min_coverage=least)
    monitor.add_labels(range(90), [0] * 90)
    monitor.add_predictions(range(100), [1] * 100)
    assert bool(seen) == fires


def test_labels_that_never_come_are_warned_of_and_can_be_a_rule():
    monitor, seen = watching("accuracy < 0.5", "coverage < 0.5", label_wait=100)
    with pytest.warns(ff.FourfoldWarning, match="Too few predictions got a label"):
        monitor.add_predictions(range(300), [1] * 300)
    assert [alert.rule for alert in seen] == ["coverage < 0.5"]


@pytest.mark.parametrize("name", ["accuracy", "precision", "recall", "f1", "f1[0]"])
def test_a_drop_is_found_and_then_resolved(name):
    random = np.random.default_rng(3)
    truth = random.integers(0, 2, 30_000)
    right = random.random(30_000) < np.repeat([0.9, 0.8, 0.9], 10_000)
    monitor, seen = watching(f"{name} drops below 0.9", window=1000)
    monitor.update(truth, np.where(right, truth, 1 - truth))
    (fired, began), (resolved, ended) = story(seen)
    assert (fired, resolved) == ("firing", "resolved")
    assert 10_000 < began <= 11_500
    assert ended > 20_000


def test_a_drop_in_one_group():
    monitor, seen = watching("accuracy drops below 0.9 for each group")
    for _ in range(5):
        steps(monitor, 91, by="EU")
        steps(monitor, 70, by="US")
    assert [alert.group for alert in seen] == [{"group": "US"}]


def test_a_measured_baseline_allows_for_its_own_luck():
    from statsmodels.stats.proportion import proportion_confint

    baseline = ff.Snapshot.from_counts(tp=450, fp=50, fn=50, tn=450)
    monitor, seen = watching("accuracy drops", baseline=baseline)
    steps(monitor, 10)
    low = proportion_confint(900, 1000, alpha=0.01, method="wilson")[0]
    assert seen[0].rule == f"accuracy drops below {round(low, 6)}"


def test_finishing_judges_the_open_step():
    monitor, seen = watching("accuracy < 0.5", window="1h", step="1m")
    monitor.update([1] * 50, [0] * 50, time=START)
    assert not seen
    monitor.finish()
    assert len(seen) == 1


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("acuracy < 0.8", "Did you mean accuracy"),
        ("accuracy < 80", "80%"),
        ("accuracy < 0.8 for 10m", "measured in rows"),
        ("accuracy < 0.8 sometimes", "What may follow"),
        ("accuracy < 0.8 for 100 for 200", "two waits"),
        ("drift() > 0.1", "is no rule"),
        ("roc_auc < 0.8", "needs scores"),
        ("mcc drops below 0.8", "write a threshold"),
        ("accuracy drops", "needs a baseline"),
        ("accuracy drops below 1", "between 0 and 1"),
        ("drift > 0.1", "baseline="),
        ("f1 < 0.8", "f1.macro"),
        ("recall[bird] < 0.8", "no label 'bird'"),
    ],
)
def test_a_rule_that_could_never_work_is_refused_at_once(rule, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ff.Monitor(ff.ConfusionCounter(["cat", "dog"]), window=100, alerts=rule)


def test_a_rule_that_does_not_fit_the_rows_warns_and_counting_goes_on():
    monitor, _ = watching("f1 < 0.8")
    with pytest.warns(ff.FourfoldWarning, match="cannot be judged.*f1.macro"):
        monitor.update(["a", "b"] * 50, ["a"] * 100)
    assert monitor.total().rows == 100


def test_a_failing_callback_loses_no_rows():
    monitor, _ = watching("accuracy < 0.8", on_alert=lambda alert: monitor.total().rows / 0)
    with pytest.warns(ff.FourfoldWarning, match="ZeroDivisionError"):
        steps(monitor, 0, 0)
    assert monitor.total().rows == 200


@pytest.fixture
def receiver(monkeypatch):
    """A server on loopback that answers with `statuses` in turn, once `open` is set."""
    monkeypatch.setattr(webhook, "_BACKOFF", 0.005)
    monkeypatch.setenv("no_proxy", "*")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            server.seen.append((self.path, self.headers["Proxy-Authorization"]))
            server.open.wait(60)
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.send_header("Location", f"{server.url}/elsewhere")
            if server.retry_after:
                self.send_header("Retry-After", server.retry_after)
            self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses, server.open = [], [], threading.Event()
        server.seen, server.retry_after = [], None
        server.url = f"http://127.0.0.1:{server.server_address[1]}/secret"
        server.handle_error = lambda *args: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.open.set()
        server.shutdown()


def test_a_slow_webhook_never_stalls_counting(receiver):
    monitor, seen = watching("accuracy < 0.8", webhook=receiver.url)
    steps(monitor, 0, 100, 100)
    assert (len(seen), monitor.total().rows) == (2, 300)
    assert len(receiver.posts) <= 1
    receiver.open.set()
    monitor.finish()
    assert receiver.posts == [alert.to_dict() for alert in seen]


@pytest.mark.parametrize(
    ("statuses", "posts", "failed"),
    [([503, 429], 3, 0), ([500] * 9, 4, 1), ([404], 1, 1), ([307], 1, 1)],
)
def test_a_webhook_is_tried_again_a_bounded_number_of_times(receiver, statuses, posts, failed):
    receiver.statuses += statuses
    receiver.open.set()
    notes = []
    hook = webhook.Webhook(receiver.url, notes.append)
    hook.send({"rule": "x"})
    hook.flush(60)
    assert (len(receiver.posts), hook.failed, len(notes)) == (posts, failed, failed)
    assert "secret" not in "".join(notes)


@pytest.mark.parametrize(("asked", "paused"), [("7", 7), ("86400", 60)])
def test_a_webhook_waits_as_long_as_it_is_asked_within_reason(receiver, monkeypatch, asked, paused):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    receiver.statuses, receiver.retry_after = [429], asked
    receiver.open.set()
    hook = webhook.Webhook(receiver.url, pytest.fail)
    hook.send({"rule": "x"})
    hook.flush(60)
    assert (pauses, len(receiver.posts), hook.failed) == ([paused], 2, 0)


@pytest.mark.parametrize("may_wait", [True, False])
def test_the_end_of_a_run_waits_out_a_pause_unless_it_is_stopped(receiver, may_wait):
    receiver.statuses, receiver.retry_after, notes = [429], "2", []
    receiver.open.set()
    hook = webhook.Webhook(receiver.url, notes.append)
    hook.send({"rule": "x"})
    wait_for(lambda: not receiver.statuses)
    hook.flush(1, lambda: may_wait)
    assert (len(receiver.posts), len(notes)) == ((2, 0) if may_wait else (1, 1))
    hook.flush(60)


def test_a_pause_that_cannot_be_read_is_the_usual_one(receiver):
    receiver.statuses, receiver.retry_after = [429, 503], "0.5"
    receiver.open.set()
    hook = webhook.Webhook(receiver.url, pytest.fail)
    hook.send({"rule": "x"})
    hook.flush(60)
    assert (len(receiver.posts), hook.failed) == (3, 0)


def test_a_webhook_goes_through_the_proxy_of_the_environment(receiver, monkeypatch):
    monkeypatch.setenv("no_proxy", "elsewhere.invalid")
    monkeypatch.setenv("http_proxy", f"me:p%40ss@127.0.0.1:{receiver.server_address[1]}")
    receiver.open.set()
    hook = webhook.Webhook(receiver.url, pytest.fail)
    hook.send({"rule": "x"})
    hook.flush(60)
    assert receiver.seen == [(receiver.url, f"Basic {b64encode(b'me:p@ss').decode()}")]


def test_a_webhook_that_hangs_times_out(receiver, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    monkeypatch.setattr(webhook, "_TIMEOUT", 0.05)
    notes = []
    hook = webhook.Webhook(receiver.url, notes.append)
    hook.send({"rule": "x"})
    hook.flush(60)
    assert hook.failed == 1
    assert "127.0.0.1" in notes[0]
    assert "secret" not in notes[0] + caplog.text


def test_a_webhook_must_be_a_web_address():
    with pytest.raises(ff.FourfoldError, match="http://"):
        ff.Monitor(webhook="alerts.txt")


def test_slack_gets_text_that_mentions_no_one(receiver):
    receiver.open.set()
    sending = {"webhook": receiver.url, "webhook_format": "slack", "name": "fraud-v7"}
    monitor = ff.Monitor(window=50, step=50, alerts="accuracy < 0.8 for each group", **sending)
    monitor.update([1] * 50, [0] * 50, by={"shop": ["<!channel> & co"] * 50})
    monitor.finish()
    text = (
        "FIRING at row 50: fraud-v7: accuracy &lt; 0.8 for each group in "
        "shop=&lt;!channel&gt; &amp; co (0.0000 over 50 rows)"
    )
    assert receiver.posts == [{"text": text, "mrkdwn": False}]


def incidents(*spans):
    """JSON Lines of 2,000 rows a minute, all wrong in the minutes given."""
    return "".join(
        f'{{"t": {1_767_225_600 + 60 * minute}, "y": 1, "p": {int(minute not in spans)}}}\n' * 2000
        for minute in range(12)
    )


CATCHING_UP = ["--truth", "y", "--pred", "p", "--time", "t", "--window", "1m", "--step", "1m"]
CATCHING_UP += ["--alert", "accuracy < 0.8"]


@pytest.mark.parametrize(
    ("minutes", "flags", "states"),
    [
        ((1, 2), [], ""),
        ((1, 2, 10, 11), [], "firing"),
        ((1, 2, 10, 11), ["--replay-alerts"], "firing resolved firing"),
    ],
)
def test_catching_up_pages_only_for_what_still_fires(receiver, tmp_path, minutes, flags, states):
    receiver.open.set()
    (tmp_path / "events").write_text(incidents(*minutes))
    flags = [*CATCHING_UP, *flags, "--webhook", receiver.url, "--until-end"]
    assert "RESOLVED" in run("watch", tmp_path / "events", *flags).stdout
    assert [post["state"] for post in receiver.posts] == states.split()


def test_a_followed_file_pages_once_it_has_caught_up(receiver, tmp_path):
    receiver.open.set()
    (tmp_path / "events").write_text(incidents(1, 2, 9, 10, 11))
    with watch(tmp_path / "events", *CATCHING_UP, "--webhook", receiver.url):
        wait_for(lambda: receiver.posts)
    assert [(x["state"], x["time"]) for x in receiver.posts] == [("firing", "2026-01-01T00:10:00Z")]


def test_an_alert_that_was_held_back_survives_a_restart_and_is_not_held_for_long(
    receiver, monkeypatch
):
    receiver.open.set()
    options = {"window": 50, "step": 50, "alerts": "accuracy < 0.8", "webhook": receiver.url}
    stopped, resumed = ff.Monitor(**options), ff.Monitor(**options)
    stopped._locked.is_behind = resumed._locked.is_behind = True
    stopped.update([1] * 50, [0] * 50)
    resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    assert resumed.status().alerts
    assert receiver.posts == []
    monkeypatch.setattr(outbox, "_LONGEST_HOLD_SECONDS", 0)
    resumed.status()
    assert wait_for(lambda: receiver.posts)[0]["state"] == "firing"
