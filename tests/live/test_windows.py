import datetime
import datetime as dt
import pickle
import threading
import time
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fourfold as ff
from fourfold.live.windows import panes

START = 1_700_000_040
YEAR = 365 * 86_400
pytestmark = pytest.mark.filterwarnings("ignore:An event dated")


def counted(counter, chosen, truth, **columns):
    counter.update(truth[chosen], **{name: each[chosen] for name, each in columns.items()})
    return counter.snapshot()


@pytest.mark.parametrize("step", ["1m", "10m"])
def test_a_window_is_a_fresh_count_of_the_rows_between_its_edges(step):
    random = np.random.default_rng(0)
    times = START + np.arange(3000) + random.integers(-200, 1, 3000)
    truth = random.integers(0, 2, 3000)
    columns = {
        "scores": random.random(3000).round(2),
        "weights": random.random(3000),
        "by": np.array(["EU", "US", "KR"])[random.integers(0, 3, 3000) * (np.arange(3000) < 1500)],
    }
    counter = ff.ConfusionCounter(score_type="probability")
    monitor = ff.Monitor(counter, window="10m", step=step)
    for start, stop in pairwise([0, 1, 2, 700, 701, 1900, 3000]):
        part = {name: each[start:stop] for name, each in columns.items()}
        monitor.update(truth[start:stop], time=times[start:stop], **part)
        status, seen = monitor.status(), np.arange(3000) < stop
        inside = seen & (times >= status.start.timestamp()) & (times < status.end.timestamp())
        assert status.end - status.start == dt.timedelta(minutes=10)
        assert status.end.timestamp() % 60 == 0
        fresh = ff.ConfusionCounter(score_type="probability")
        assert monitor.snapshot() == counted(fresh, inside, truth, **columns)
        fresh.reset()
        assert monitor.total() == counted(fresh, seen, truth, **columns)
    assert list(monitor.snapshot().groups) == ["EU"]
    assert counter.snapshot().rows == 0

    for row in monitor.history(["roc_auc", "f1"]).to_pylist()[5::7]:
        inside = (times >= row["start"].timestamp()) & (times < row["end"].timestamp())
        fresh = counted(ff.ConfusionCounter(score_type="probability"), inside, truth, **columns)
        assert row["rows"] == fresh.rows
        assert row["roc_auc"] == pytest.approx(fresh.roc_auc(), rel=1e-12)


def test_an_hour_by_minutes_is_sixty_panes_with_the_open_one():
    monitor = ff.Monitor(window="1h", step="1m")
    monitor.update([1] * 61, [1] * 61, time=START + 60 * np.arange(61))
    assert monitor.snapshot().rows == 60
    assert monitor.status().end.timestamp() == START + 61 * 60


@pytest.mark.parametrize("alerts", [(), "accuracy < 0.1"])
@pytest.mark.parametrize(("rows", "first"), [(7, 0), (100, 0), (101, 10), (2005, 1910)])
def test_a_window_of_rows(rows, first, alerts):
    truth, pred = np.random.default_rng(1).integers(0, 3, (2, rows))
    monitor = ff.Monitor(window=100, step=10, history=5, alerts=alerts)
    monitor.update(truth, pred)
    assert monitor.status().start == first
    assert monitor.snapshot() == counted(
        ff.ConfusionCounter(), slice(first, None), truth, pred=pred
    )
    assert monitor.total() == counted(ff.ConfusionCounter(), slice(None), truth, pred=pred)
    assert monitor.history("accuracy")["rows"].to_pylist()[:-1] in (
        [],
        [100] * 4,
        [60, 70, 80, 90],
        [70, 80, 90, 100],
    )


def test_a_label_leaves_with_its_last_row():
    monitor = ff.Monitor(window=2, step=1)
    monitor.update(["cat", "dog", "dog"], ["cat", "dog", "dog"])
    assert monitor.snapshot().labels == ("dog",)
    assert monitor.total().labels == ("cat", "dog")


def test_a_window_has_its_own_positive_class_and_the_classes_of_scores(tmp_path):
    monitor = ff.Monitor(window=2, step=1)
    monitor.update([2, 0, 1], [2, 0, 1])
    assert monitor.snapshot().labels == (0, 1)
    monitor.snapshot().save(tmp_path / "window")
    assert (monitor.snapshot().positive, ff.load(tmp_path / "window").positive) == (1, 1)

    monitor = ff.Monitor(ff.ConfusionCounter(positive="bad", score_type="logit"), window=1)
    monitor.update(["good", "bad"], scores=[-1.0, -1.0])
    assert monitor.snapshot().labels == ("bad", "good")


@pytest.mark.parametrize("place", [0, 1, 2, 50, 99])
def test_a_stray_a_year_ahead_is_skipped_and_the_window_keeps_its_rows(place):
    times = START + np.arange(100)
    times[place] += YEAR
    monitor = ff.Monitor(window="1h")
    for each in times:
        monitor.add(1, 1, time=each)
    assert monitor.snapshot().rows == monitor.total().rows == 99
    assert monitor.total().skipped == {"stray_time": 1}
    assert monitor.status().strays == 1


def test_a_stray_is_warned_of():
    with pytest.warns(ff.FourfoldWarning, match="dated 2024-11-13T.* was skipped"):
        times = [START] * 3 + [START + YEAR] + [START] * 2
        ff.Monitor().update([1] * 6, [1] * 6, time=times)


def test_a_real_gap_is_accepted_once_later_events_confirm_it():
    monitor = ff.Monitor(window="1h")
    monitor.update([0] * 10, [0] * 10, time=START + np.arange(10))
    monitor.add(1, 1, time=START + 86_400)
    assert monitor.snapshot().rows == 10
    monitor.update(
        [1, 0, 1, 1], [1, 0, 1, 1], time=[START + 86_401, START, START + 86_402, START + 86_403]
    )
    assert (monitor.snapshot().rows, monitor.snapshot().labels) == (4, (1,))
    assert (monitor.total().rows, monitor.total().skipped) == (15, {})


@pytest.mark.filterwarnings("ignore:The alert")
@pytest.mark.parametrize("joined", [False, True])
def test_a_run_of_wrong_times_does_not_blind_the_monitor_for_good(joined):
    times = START + np.arange(600)
    times[100:110] += YEAR
    right = np.arange(600) < 300

    def replay(size):
        seen = []
        monitor = ff.Monitor(window="2m", step="1m", alerts="accuracy < 0.1", on_alert=seen.append)
        with pytest.warns(ff.FourfoldWarning, match="The clock went back"):
            for at in range(0, 600, size):
                part = slice(at, at + size)
                if joined:
                    monitor.add_predictions(range(600)[part], right[part], time=times[part])
                else:
                    monitor.update(np.ones_like(right[part]), right[part], time=times[part])
                monitor.load_state_dict(monitor.state_dict())
        if joined:
            monitor.add_labels(range(420, 600), [1] * 180)
        monitor.finish()
        return monitor.snapshot(), monitor.total(), monitor.history("accuracy"), seen

    window, total, _, seen = whole = replay(600)
    assert replay(37) == whole
    assert (window.rows, len(seen)) == (120, 1)
    assert joined or total.rows == 600


def test_a_stream_that_always_leaps_loses_nothing():
    monitor = ff.Monitor(window="1h")
    monitor.update([1] * 20, [1] * 20, time=START + 86_400 * np.arange(20))
    assert (monitor.snapshot().rows, monitor.total().rows) == (1, 20)


def test_a_row_older_than_the_window_is_in_the_total_and_reported():
    monitor = ff.Monitor(window="1h")
    monitor.update([1] * 5, [1] * 5, time=[START] * 3 + [0, START - 7200])
    assert (monitor.snapshot().rows, monitor.total().rows, monitor.status().late) == (3, 5, 2)


leaps = st.sampled_from([0, 1, 1, 7, 7, 20, -15, -100, 500, 86_400, YEAR, -YEAR])


@settings(max_examples=40)
@given(
    st.lists(st.tuples(leaps, st.booleans(), st.integers(0, 2)), min_size=1, max_size=40), st.data()
)
def test_any_chunking_and_any_restart_give_one_result(events, data):
    now, times = START, []
    for leap, stays, _ in events:
        times.append(now + leap)
        now += leap * (stays and leap > -YEAR)
    truth = np.array([label for *_, label in events])
    pred = np.roll(truth, 1)
    cuts = sorted({0, len(events), *data.draw(st.lists(st.integers(0, len(events))))})

    def replay(cuts, restart):
        seen = []
        options = {"alerts": "accuracy < 0.5", "min_rows": 1, "on_alert": seen.append, "history": 9}
        monitor = ff.Monitor(window="30s", step="10s", **options)
        for start, stop in pairwise(cuts):
            monitor.update(truth[start:stop], pred[start:stop], time=times[start:stop])
            if restart:
                state, monitor = (
                    monitor.state_dict(),
                    ff.Monitor(window="30s", step="10s", **options),
                )
                monitor.load_state_dict(state)
        total = monitor.total()
        assert total.rows + sum(total.skipped.values()) == len(events)
        return monitor.snapshot(), total, monitor.status().late, monitor.history("accuracy"), seen

    assert replay([0, len(events)], False) == replay(cuts, False) == replay(cuts, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"truth": [0, 0, 0, 1.5]}, r"truth\[3\]"),
        ({"truth": list("abcd"), "pred": list("abcd")}, "Text never equals a number"),
        ({"time": [START, START + 60, START + 120, "soon"]}, r"time\[3\]"),
        ({"time": [START]}, "1 values for 4 rows"),
        ({"time": None}, "for every row, or for none"),
        ({"by": list("abcd")}, "same by="),
    ],
)
@pytest.mark.parametrize("rows", [1, 5])
def test_a_rejected_batch_changes_nothing(arguments, message, rows):
    monitor = ff.Monitor(window="2m", step="1m")
    monitor.update([1] * rows, [1] * rows, time=START)
    before = monitor.state_dict()
    good = {"truth": [0] * 4, "pred": [0] * 4, "time": START + 60 * np.arange(4)}
    with pytest.raises(ff.FourfoldError, match=message):
        monitor.update(**good | arguments)
    assert monitor.state_dict() == before


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_cut_into_panes(frame):
    rows = frame(
        {"y": list("abab") * 2, "a": [0.9, 0.2, 0.3, 0.4] * 2, "g": list("xxyy") * 2}
        | {"b": [0.1, 0.8, 0.7, 0.6] * 2, "t": [START + x for x in (0, 0, 0, 60, 1, 61, 120, 62)]}
    )
    monitor = ff.Monitor(window="2m", step="1m")
    monitor.update(rows["y"], scores=rows[["a", "b"]], by=rows[["g"]], time=rows["t"])
    assert monitor.snapshot().matrix.tolist() == [[0, 1], [0, 3]]


def test_images_have_one_time_each():
    monitor = ff.Monitor(ff.ConfusionCounter(flatten=True, class_axis=1), window=2, step=1)
    monitor.update(np.zeros((5, 4, 4), int), scores=np.ones((5, 3, 4, 4)))
    assert (monitor.snapshot().rows, monitor.total().rows) == (32, 80)


def test_without_times_the_window_follows_the_wall_clock_and_goes_stale(monkeypatch):
    monitor = ff.Monitor(window="1h")
    monitor.update([1, 0], [1, 1])
    assert monitor.snapshot().rows == 2
    assert not monitor.status().stale
    wall, steady = time.time_ns(), time.monotonic()
    monkeypatch.setattr(time, "time_ns", lambda: wall + 7200 * 10**9)
    monkeypatch.setattr(time, "monotonic", lambda: steady + 7200)
    assert (monitor.snapshot().rows, monitor.total().rows) == (0, 2)
    assert monitor.status().stale


def test_the_oldest_history_gives_up_its_scores_and_keeps_its_counts(monkeypatch):
    monkeypatch.setattr(panes, "_DETAIL_BUDGET", 100)
    monitor = ff.Monitor(ff.ConfusionCounter(score_type="probability"), window=20, step=10)
    monitor.update([0, 1] * 100, scores=[0.2, 0.7] * 100, by=[1, 2] * 100)
    history = pickle.loads(pickle.dumps(monitor)).history(["accuracy", "roc_auc"]).to_pydict()
    assert history["accuracy"] == [1] * 20
    assert (history["roc_auc"][0], history["roc_auc"][-7:]) == (None, [1] * 7)


def test_history_by_step_and_its_plot():
    matplotlib = pytest.importorskip("matplotlib")
    matplotlib.use("agg")
    monitor = ff.Monitor(window="2m", step="1m")
    monitor.update([1, 1, 1, 1], [1, 1, 0, 1], time=[START, START + 1, START + 60, START + 120])
    assert monitor.history("accuracy", per_step=True)["accuracy"].to_pylist() == [1, 0, 1]
    assert monitor.plot("accuracy").lines[0].get_ydata().tolist() == [1, 2 / 3, 0.5]


def test_an_empty_monitor_answers():
    monitor = ff.Monitor()
    monitor.update([], [])
    monitor.finish()
    assert monitor.snapshot().rows == monitor.history().num_rows == 0
    assert monitor.status().start is None
    assert "0 rows" in repr(monitor)


def test_threads_share_a_monitor():
    monitor = ff.Monitor(window=100, step=10)

    def work():
        for _ in range(50):
            monitor.update([0, 1, 1], [0, 1, 0])
            assert monitor.total().rows % 3 == 0

    threads = [threading.Thread(target=work) for _ in range(4)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert monitor.total().matrix.tolist() == [[200, 0], [200, 200]]


def test_a_saved_monitor_carries_on(tmp_path):
    monitor = ff.Monitor(window="1h", alerts="recall[1] < 0.5 for 90s for each group")
    monitor.update([1, 1, 1], [1, 1, 1], by=["a"] * 3, time=START)
    monitor.save(tmp_path / "state")
    monitor = ff.Monitor.load(tmp_path / "state")
    monitor.add(1, 0, by="a", time=START)
    assert monitor.snapshot().accuracy() == 0.75
    with pytest.raises(ff.FourfoldError, match="window was 1h by 1m and is now 2h by 1m"):
        ff.Monitor(window="2h").load_state_dict(monitor.state_dict())
    with pytest.raises(ff.FourfoldError, match="different settings"):
        ff.Monitor(ff.ConfusionCounter(2)).load_state_dict(monitor.state_dict())


@pytest.mark.parametrize("declared", [{}, {"labels": 9, "invalid": "miss"}])
def test_a_batch_of_many_panes_counts_as_its_pieces_do(declared):
    random = np.random.default_rng(0)
    truth, pred = random.integers(0, 3, (2, 1003))
    truth[100], pred[700] = 8, 11
    monitors = [ff.Monitor(ff.ConfusionCounter(**declared), 40, 10) for _ in range(2)]
    for monitor, size in zip(monitors, (25, 333), strict=True):
        for at in range(0, len(truth), size):
            monitor.update(truth[at : at + size], pred[at : at + size])
    assert monitors[0].state_dict() == monitors[1].state_dict()
    with pytest.raises(ff.FourfoldError, match=r"truth\[50\]"):
        monitors[1].update(np.where(np.arange(99) == 50, np.nan, 1), np.ones(99))
    assert monitors[0].state_dict() == monitors[1].state_dict()


@pytest.mark.parametrize("form", ["rows", "seconds", "datetimes", "scores and groups"])
def test_single_rows_count_and_alert_at_the_moments_that_batches_of_one_do(form):
    random, alerts = np.random.default_rng(0), [[], []]
    window = {"window": 40, "step": 20} if form == "rows" else {"window": "2m", "step": "1m"}
    counter = ff.ConfusionCounter(score_type="probability" if "scores" in form else None)
    single, batched = (
        ff.Monitor(counter, **window, alerts="accuracy < 0.5", on_alert=each.append)
        for each in alerts
    )
    for at in range(305):
        # Some are out of order, one is a stray, and booleans come among the numbers.
        time = 1_767_225_600.5 + 2 * at - 90 * (at % 17 == 16) + 9999 * (at == 150)
        row = {"truth": at % 7 == 6 or at % 2, "pred": int(random.random() < 0.5), "time": time}
        if form == "datetimes":
            row["time"] = datetime.datetime.fromtimestamp(time, datetime.UTC)
        if "scores" in form:
            row |= {"pred": None, "score": random.random(), "by": {"shop": "ab"[at % 2]}}
        batch = {name.replace("score", "scores"): [x] for name, x in row.items() if x is not None}
        batch["by"] = {"shop": [row["by"]["shop"]]} if "by" in row else None
        with warnings.catch_warnings(action="ignore"):
            single.add(**row)
            batched.update(**batch)
        assert alerts[0] == alerts[1]
    assert single._locked.queue.rows
    assert alerts[0]
    assert (single.snapshot(), single.total()) == (batched.snapshot(), batched.total())
    assert single.history() == batched.history()
    if "scores" in form:
        with pytest.raises(ff.FourfoldError, match=r"score is 1\.5"):
            single.add(**row | {"score": 1.5})
