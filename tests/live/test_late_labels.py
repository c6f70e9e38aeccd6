import pickle
import uuid
from collections import Counter
from itertools import groupby

import numpy as np
import pyarrow as pa
import pytest

import fourfold as ff
from fourfold.kernels import join as kernel
from fourfold.live.late_labels import events as coded
from fourfold.live.late_labels import join
from fourfold.live.late_labels.ids import read_ids

START = 1_700_000_040


def monitor_at_start(counter=None, **options):
    return ff.Monitor(counter, **{"window": "10m", "step": "1m", "label_wait": "20m"} | options)


def naive(events, wait_steps):
    """One event at a time, with dictionaries. Steps are 10 seconds, and no time leaps."""
    head, waiting, done, rows, lost = None, {}, {}, [], Counter()
    for is_label, key, value, time in events:
        if not is_label:
            head = time // 10 if head is None else max(head, time // 10)
        pane = head if time is None else time // 10
        for name, (kind, _, at, _) in list(waiting.items()):
            if at < head - wait_steps:
                lost["orphan" if kind else "expired"] += 1
                del waiting[name]
        done = {name: at for name, at in done.items() if at >= head - wait_steps}
        other = waiting.get(key)
        if key in done or (other and other[0] == is_label):
            lost["duplicate"] += 1
        elif other:
            ours = (is_label, value, pane, time)
            prediction, label = sorted([waiting.pop(key), ours], key=lambda each: each[0])
            done[key] = prediction[2]
            if label[3] is not None and label[3] - prediction[3] > 10 * wait_steps:
                lost.update(expired=1, orphan=1)
            else:
                rows.append((label[1], prediction[1], prediction[2]))
        elif pane < head - wait_steps:
            lost["orphan" if is_label else "expired"] += 1
        else:
            waiting[key] = (is_label, value, pane, time)
    return rows, dict(lost), Counter(each[0] for each in waiting.values()), head


def random_events(seed):
    random = np.random.default_rng(seed)
    events = [(-1000 + at, (False, f"first{at}", 0, START)) for at in range(3)]
    for at in range(1500):
        time, key = START + at // 4 - int(random.integers(0, 60) * (at % 50 == 49)), int(at * 0.97)
        events.append((at, (False, key, int(random.integers(3)), time)))
        for _ in range(random.choice([0, 1, 2], p=[0.1, 0.85, 0.05])):
            comes = at + int(random.integers(-200, 300))
            known = None if seed % 2 else START + comes // 4
            events.append((comes, (True, key, int(random.integers(3)), known)))
    return [event for _, event in sorted(events, key=lambda each: each[0])]


@pytest.mark.parametrize("seed", range(4))
def test_the_join_equals_its_naive_twin(seed):
    events = random_events(seed)
    monitor = ff.Monitor(window="60s", step="10s", label_wait="40s")
    for at, (is_label, batch) in enumerate(groupby(events, key=lambda event: event[0])):
        _, ids, values, times = zip(*batch, strict=True)
        add = monitor.add_labels if is_label else monitor.add_predictions
        add(ids, values, time=None if times[0] is None else times)
        monitor = pickle.loads(pickle.dumps(monitor)) if at % 400 == 0 else monitor
    rows, lost, waiting, head = naive(events, 4)
    assert set(lost) == {"expired", "orphan", "duplicate"}
    for snapshot, first in ((monitor.total(), 0), (monitor.snapshot(), head - 5)):
        expected = np.zeros((3, 3), int)
        for truth, pred, pane in rows:
            expected[truth, pred] += pane >= first
        assert snapshot.matrix.tolist() == expected.tolist()
    status = monitor.status()
    assert monitor.total().skipped == lost
    assert (status.pending, status.waiting_labels) == (waiting[False], waiting[True])


@pytest.mark.filterwarnings("ignore:The alert")
@pytest.mark.parametrize("window", [{"window": 60, "step": 20}, {"window": "60s", "step": "10s"}])
def test_any_chunking_gives_the_same_alerts(window):
    events = random_events(1)
    phases = [sorted(events[at : at + 90], key=lambda event: event[0]) for at in range(0, 900, 90)]

    def replay(size):
        seen = []
        rules = ["accuracy < 0.33 clear after 0", "recall[1] drops below 0.6"]
        monitor = ff.Monitor(
            **window,
            alerts=rules,
            on_alert=seen.append,
            min_coverage=0.1,
            min_rows=3,
            false_alarm_rows=500,
        )
        for phase in phases:
            for is_label, batch in groupby(phase, key=lambda event: event[0]):
                batch = list(batch)
                for at in range(0, len(batch), size):
                    _, ids, values, times = zip(*batch[at : at + size], strict=True)
                    if is_label:
                        monitor.add_labels(ids, values)
                    else:
                        monitor.add_predictions(ids, values, time=times)
        return monitor.total(), monitor.history("accuracy"), seen

    assert replay(1) == replay(7) == replay(1000)
    assert {alert.rule[:6] for alert in replay(1000)[2]} == {"accura", "recall"}


def test_a_label_counts_in_its_predictions_window():
    monitor = monitor_at_start()
    monitor.add_predictions(range(15), [1] * 15, time=START + 60 * np.arange(15))
    monitor.add_labels([0, 14], [0, 1], time=START + 900)
    assert monitor.snapshot().matrix.tolist() == [[1]]
    assert monitor.total().rows == 2
    assert monitor.history("accuracy", per_step=True)["accuracy"][0].as_py() == 0
    assert (monitor.status().coverage, monitor.status().pending) == (0.1, 13)


@pytest.mark.parametrize("labels_first", [False, True])
def test_one_pair_alone_is_joined(labels_first):
    monitor = monitor_at_start()
    steps = [
        lambda: monitor.add_predictions(["a"], ["cat"], time=START),
        lambda: monitor.add_labels(["a"], ["cat"]),
    ]
    for step in steps[:: -1 if labels_first else 1]:
        assert monitor.total().rows == 0
        step()
    assert monitor.snapshot().accuracy() == 1


@pytest.mark.parametrize(
    ("settings", "classes", "width"),
    [
        ({"score_type": "probability"}, [0, 1], ()),
        ({"score_type": "raw"}, [False, True], ()),
        ({"score_type": "logit", "positive": "bad", "threshold": 0.4}, ["good", "bad"], ()),
        ({"score_type": "logit", "labels": ["c", "a", "b"], "top_k": 2}, ["a", "b", "c"], (3,)),
        ({"ignore": 255, "missing": "skip"}, [0, 1, 255, None], (2,)),
    ],
)
def test_scores_weights_and_groups_wait_with_their_prediction(settings, classes, width):
    random = np.random.default_rng(2)
    truth = np.array(classes, object)[random.integers(0, len(classes), 300)]
    columns = {
        "scores": random.random((300, *width)).astype(np.float32),
        "weights": random.integers(0, 3, 300),
        "by": {
            "os": pa.array(random.choice(["a", "b", None], 300)),
            "v": random.integers(0, 3, 300),
        },
    }
    counter = ff.ConfusionCounter(**settings)
    monitor = monitor_at_start(counter)
    order = random.permutation(300)
    monitor.add_labels(order[:100], truth[order[:100]])
    monitor.add_predictions(np.arange(300), time=START + np.arange(300), **columns)
    monitor = pickle.loads(pickle.dumps(monitor))
    monitor.add_labels(order[100:], truth[order[100:]])
    counter.update(truth, **columns)
    assert monitor.total() == monitor.snapshot() == counter.snapshot()


def test_the_mix_and_its_drift_need_no_labels():
    baseline = ff.Snapshot.from_matrix([[85, 5], [5, 5]], labels=["ok", "fraud"])
    seen = []
    monitor = monitor_at_start(baseline=baseline, alerts="drift > 0.2", on_alert=seen.append)
    monitor.add_predictions(range(100), ["ok", "fraud"] * 50, time=START + np.arange(100))
    monitor.add_labels(range(0, 100, 2), ["ok"] * 50)
    status = monitor.status()
    assert status.mix == {"fraud": 0.5, "ok": 0.5}
    assert status.drift == pytest.approx(0.4)
    assert [alert.rule for alert in seen] == ["drift > 0.2"]


def test_the_mix_of_thresholded_scores():
    monitor = monitor_at_start(ff.ConfusionCounter(positive="bad", score_type="probability"))
    monitor.add_predictions(range(4), scores=[0.5, 0.1, 0.2, 0.3], time=START)
    assert monitor.status().mix == {"bad": 0.25, "not bad": 0.75}
    monitor.add_labels([1], ["good"])
    assert monitor.status().mix == {"bad": 0.25, "good": 0.75}


def test_a_stream_sent_twice_is_counted_once():
    monitor = monitor_at_start()
    for _ in range(2):
        monitor.add_predictions(range(5), [1] * 5, time=START)
        monitor.add_labels(range(5), [1] * 5)
    assert (monitor.total().rows, monitor.total().skipped) == (5, {"duplicate": 10})


def test_a_full_buffer_refuses_the_batch_and_recovers():
    counter = ff.ConfusionCounter(limits=ff.Limits(pending_ids=10))
    monitor = monitor_at_start(counter, label_wait="1m")
    monitor.add_predictions(range(8), [1] * 8, time=START)
    before = monitor.state_dict()
    with pytest.raises(ff.FourfoldError, match=r"Limits\.pending_ids, which is 10"):
        monitor.add_predictions(range(8, 11), [0] * 3, time=START + 60)
    assert monitor.state_dict() == before
    monitor.add_predictions(range(8, 16), [0] * 8, time=START + 120)
    assert (monitor.status().pending, monitor.status().expired) == (8, 8)


def test_a_batch_of_several_slices_is_joined_whole():
    monitor, ids = monitor_at_start(), np.arange(600_000)
    monitor.add_predictions(ids, ids % 3, time=START + ids // 100_000)
    monitor.add_labels(ids[::-1], ids[::-1] % 2)
    assert monitor.total().matrix.tolist() == [[100_000] * 3] * 2 + [[0] * 3]


def test_the_state_does_not_grow_with_the_stream():
    monitor, sizes = ff.Monitor(window=1000, step=500, history=2), []
    for start in range(0, 60_000, 1000):
        ids = np.arange(start, start + 1000)
        monitor.add_predictions(ids, ids % 2)
        monitor.add_labels(ids - 300, ids % 2)
        sizes.append(
            (len(pickle.dumps(monitor)), len(monitor._locked.pipeline.late_labels.join._entries))
        )
    assert (np.array(sizes[-1]) < 1.05 * np.array(sizes[10])).all()


@pytest.mark.parametrize(
    ("add", "arguments", "message"),
    [
        ("add_labels", {"ids": [1, None], "truth": [7, 1]}, r"ids\[1\]"),
        ("add_labels", {"ids": [1, 2.5], "truth": [7, 1]}, r"ids\[1\]"),
        ("add_labels", {"ids": [1, 2], "truth": [7]}, "one value for each id"),
        ("add_labels", {"ids": [1, 2], "truth": [7, "1"]}, r"truth\[1\].*Text never equals"),
        ("add_labels", {"ids": [1, 2], "truth": [7, None]}, r"truth\[1\] is missing"),
        ("add_predictions", {"ids": [8, 9], "pred": [7, 0.5]}, r"pred\[1\].*scores="),
        ("add_predictions", {"ids": [8], "pred": [7], "by": ["a"]}, "differ .* in by"),
        ("add_predictions", {"ids": [8]}, "Pass pred or scores="),
    ],
)
def test_a_fault_is_raised_when_it_comes_and_changes_nothing(add, arguments, message):
    monitor = monitor_at_start()
    monitor.add_predictions(range(5), [1] * 5, time=START)
    before = monitor.state_dict()
    with pytest.raises(ff.FourfoldError, match=message):
        getattr(monitor, add)(**arguments, time=START)
    assert monitor.state_dict() == before


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"scores": [0.5]}, "needs score_type"),
        ({"score_type": "probability"}, {"pred": [1]}, "needs scores"),
        ({"score_type": "probability"}, {"scores": [1.5]}, "logit"),
        ({}, {"pred": [1], "weights": [-1]}, r"weights\[0\]"),
        ({}, {"scores": {"a": [0.1], "b": [0.9]}}, "Pass labels="),
    ],
)
def test_a_prediction_is_checked_before_its_label_comes(settings, arguments, message):
    with pytest.raises(ff.FourfoldError, match=message):
        monitor_at_start(ff.ConfusionCounter(**settings)).add_predictions([1], **arguments)


def test_ids_are_equal_across_types_and_otherwise_distinct():
    for number in (0, 17, -3, 2**63 - 1, -(2**63), 2**64 - 1, 10**30):
        forms = [[number], [str(number)], np.array([number]), [number, "x"]]
        assert len({read_ids(form)[0].tobytes() for form in forms}) == 1
    assert read_ids([17.0, "17.0"]).tolist() == 2 * read_ids(pa.array([17], pa.uint8())).tolist()
    texts = [
        "7",
        "07",
        "-0",
        "0",
        "",
        "\0",
        "a",
        "a\0",
        *(str(uuid.UUID(int=x)) for x in range(9000)),
    ]
    assert len(np.unique(read_ids(texts), axis=0)) == len(texts)


def test_constants_that_are_kept_twice_agree():
    assert (coded.PREDICTION, coded.LABEL, coded.NO_ID) == (
        kernel.PREDICTION,
        kernel.LABEL,
        kernel.NO_ID,
    )
    assert (join._PANE, join._STATE, join._TRUTH) == (kernel.PANE, kernel.STATE, kernel.TRUTH)


@pytest.mark.parametrize("arguments", [(1, 1), ([1], "ok"), ([1], np.int64(1))])
@pytest.mark.parametrize("method", ["add_predictions", "add_labels"])
def test_one_bare_value_is_told_to_come_in_a_list(method, arguments):
    with pytest.raises(ff.FourfoldError, match=rf"even for one event, as in {method}"):
        getattr(ff.Monitor(), method)(*arguments)


@pytest.mark.parametrize("kind", ["SpanCounter", "PairedCounter"])
def test_other_counters_are_told_that_they_have_no_monitor(kind):
    with pytest.raises(ff.FourfoldError, match=f"no monitor for a {kind}"):
        ff.Monitor(getattr(ff, kind)(), window=100)


def test_labels_that_come_first_are_saved_with_no_stray_bytes():
    monitor = monitor_at_start()
    monitor.add_labels(range(500), [1] * 500)
    np.full(2000, 7.0)  # Freed at once, so that its memory is used again.
    monitor.add_predictions([-1, -2, -3], [1] * 3, weights=[2] * 3, time=START)
    numbers = monitor.state_dict()["state"]["stream"]["join"]["numbers"]["values"]
    assert numbers == [0] * 500 + [2] * 3
