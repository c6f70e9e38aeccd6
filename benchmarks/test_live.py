"""The monitor beside river: windows, JSON Lines with the join, memory, and the drop detector."""

import json
import statistics
import subprocess
import sys
import time
from datetime import datetime, timedelta

import numpy as np
import pytest
from river import drift, metrics, utils
from typer.testing import CliRunner

import fourfold as ff
from fourfold.cli.app import app
from fourfold.uncertainty.sequential import DropDetector

START = 1_700_000_040
BATCH = 100_000


def labels(rows, classes=10, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(0, classes, rows)
    return truth, np.where(random.random(rows) < 0.8, truth, random.integers(0, classes, rows))


def same_matrix(snapshot, rolling):
    theirs = [[rolling.obj[truth][pred] for pred in range(10)] for truth in range(10)]
    return snapshot.matrix.tolist() == theirs


@pytest.mark.parametrize(("window", "step", "target"), [(10**6, 100_000, 200), (10_000, 1000, 50)])
def test_a_window_of_rows(race, window, step, target):
    truth, pred = labels(max(2 * window, 500_000))
    pairs = list(zip(truth.tolist(), pred.tolist(), strict=True))

    def ours():
        monitor = ff.Monitor(window=window, step=step)
        for at in range(0, len(truth), BATCH):
            monitor.update(truth[at : at + BATCH], pred[at : at + BATCH])
        return monitor.snapshot()

    def river():
        rolling = utils.Rolling(metrics.ConfusionMatrix, window_size=window)
        for actual, predicted in pairs:
            rolling.update(actual, predicted)
        return rolling

    race(
        f"Window of {window:,} rows by {step:,}",
        ours=ours,
        peers={"river Rolling": river},
        agree=same_matrix,
        rows=len(truth),
        target=target,
        rounds=2,
        note="Batches of 100,000. river moves its window row by row.",
    )


def test_one_event_at_a_time(race):
    truth, pred = labels(300_000)
    pairs = list(zip(truth.tolist(), pred.tolist(), strict=True))

    def ours():
        monitor = ff.Monitor(window=10_000, step=1000)
        for actual, predicted in pairs:
            monitor.add(actual, predicted)
        return monitor.snapshot()

    def river():
        rolling = utils.Rolling(metrics.ConfusionMatrix, window_size=10_000)
        for actual, predicted in pairs:
            rolling.update(actual, predicted)
        return rolling

    race(
        "Monitor.add, one event",
        ours=ours,
        peers={"river Rolling": river},
        agree=same_matrix,
        rows=len(pairs),
        target=1,
        rounds=3,
        note="A window of 10,000 rows by 1,000, with no alert rule.",
    )


def test_a_window_of_time(race):
    """Twenty minutes at 100,000 events a minute. Rolling is given rows: TimeRolling is slower."""
    truth, pred = labels(2_000_000)
    times = START + np.arange(len(truth)) * 60 // BATCH
    pairs = list(zip(truth.tolist(), pred.tolist(), strict=True))

    def ours():
        monitor = ff.Monitor(window="10m", step="1m")
        for at in range(0, len(truth), 250_000):
            part = slice(at, at + 250_000)
            monitor.update(truth[part], pred[part], time=times[part])
        return monitor.snapshot()

    def river():
        rolling = utils.Rolling(metrics.ConfusionMatrix, window_size=10 * BATCH)
        for actual, predicted in pairs:
            rolling.update(actual, predicted)
        return rolling

    race(
        "Window of 10m by 1m, with event times",
        ours=ours,
        peers={"river Rolling": river},
        agree=same_matrix,
        rows=len(truth),
        target=200,
        rounds=2,
        note="Batches of 250,000, at 100,000 events a minute. river is spared the times.",
    )


def test_json_lines_with_the_join(race, tmp_path):
    """Each label comes 20,000 predictions late. The peer reads no times, which we must."""
    count, lag = 600_000, 20_000
    truth, pred = (each.tolist() for each in labels(count))
    stamps = [f"{datetime(2026, 1, 1) + timedelta(seconds=x):%FT%T}Z" for x in range(count // 1000)]
    path = tmp_path / "events.jsonl"
    with open(path, "w") as file:
        for at in range(count + lag):
            if at < count:
                file.write(
                    f'{{"id": "r{at}", "time": "{stamps[at // 1000]}", "pred": {pred[at]}}}\n'
                )
            if at >= lag:
                file.write(f'{{"id": "r{at - lag}", "truth": {truth[at - lag]}}}\n')
    flags = "--truth truth --pred pred --id id --time time --window 5m --step 1m --label-wait 2m"

    def ours():
        arguments = ["watch", str(path), *flags.split(), "--until-end", "--format", "json"]
        last = json.loads(CliRunner().invoke(app, arguments).stdout.splitlines()[-1])
        return ff.Snapshot.from_matrix(last["window"]["matrix"])

    def river():
        rolling, waiting = utils.Rolling(metrics.ConfusionMatrix, window_size=300_000), {}
        with open(path) as file:
            for line in file:
                event = json.loads(line)
                if "pred" in event:
                    waiting[event["id"]] = event["pred"]
                else:
                    rolling.update(event["truth"], waiting.pop(event["id"]))
        return rolling

    race(
        "JSON Lines with late labels, end to end",
        ours=ours,
        peers={"json.loads + dict + river": river},
        agree=same_matrix,
        rows=2 * count,
        target=10,
        rounds=3,
    )


MEMORY = """
import resource, numpy as np, fourfold as ff
monitor = ff.Monitor(window="10m", step="1m", label_wait="5m", alerts="accuracy < 0.05")
truth, pred = np.random.default_rng(0).integers(0, 10, (2, 100_000))
for minute in range(500):
    ids = 100_000 * minute + np.arange(100_000)
    monitor.add_predictions(ids, pred, time=60 * minute)
    monitor.add_labels(ids[1000:] - 200_000, truth[1000:])
    if minute + 1 in (50, 500):
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, monitor.total().rows)
"""


def test_memory_is_flat(record):
    def run(code):
        # Through a shell that forks, since a child's peak would otherwise start at this process's.
        command = ["sh", "-c", '"$@"; :', "sh", sys.executable, "-c", code]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()

    run(MEMORY.replace("range(500)", "range(5)"))  # So that compiling is no part of the peak.
    early, _, late, rows = map(int, run(MEMORY))
    assert rows == 498 * 99_000
    unit = 2**20 if sys.platform == "darwin" else 2**10
    figure = f"{early / unit:,.0f} MB and {late / unit:,.0f} MB"
    record("Monitor's peak memory at 10M and 100M events", figure, "within 10%", late < 1.1 * early)


def test_a_snapshot_costs_the_same_for_any_rows(record):
    monitors = {step: ff.Monitor(window=60 * step, step=step) for step in (1000, 1_000_000)}
    for step, monitor in monitors.items():
        truth, pred = labels(step)
        for _ in range(65):
            monitor.update(truth, pred)
    times = {step: [] for step in monitors}
    for _ in range(200):
        for step, monitor in monitors.items():
            monitor.add(0, 0)
            began = time.perf_counter()
            assert monitor.snapshot().rows > 59 * step
            times[step].append(time.perf_counter() - began)
    seconds = [statistics.median(each) for each in times.values()]
    figure = f"{seconds[0] * 1000:.2f} ms and {seconds[1] * 1000:.2f} ms"
    workload = "Snapshot of a window of 60k and of 60M rows"
    record(workload, figure, "within 1.5x", seconds[1] < 1.5 * seconds[0])


BASELINE, STEP, QUIET_ROWS, CHANGE_AT, RUNS = 0.9, 32, 4_000_000, 4000, 400
# Tuned to one rate of false alarms, with any difference against us. The test measures it again.
PROMISED, ADWIN_DELTA, PAGE_HINKLEY_THRESHOLD = 13_300, 0.3, 21


def river_alarm(detector, hits):
    """The rows read when it first reports a drop. ADWIN's reports of a rise are forgiven."""
    is_adwin = isinstance(detector, drift.ADWIN)
    before = 0.0
    for row, hit in enumerate(hits, 1):
        detector.update(hit)
        if detector.drift_detected and not (is_adwin and detector.estimation > before):
            return row
        if is_adwin and row % STEP == STEP - 1:
            before = detector.estimation
    return None


def our_alarm(promised, hits):
    detector = DropDetector(BASELINE, promised)
    evidence = detector.no_evidence()
    for row, step in enumerate(zip(*[hits] * STEP, strict=False), 1):
        evidence = detector.updated(evidence, STEP, sum(step), STEP - sum(step))
        if detector.alarms(evidence):
            return row * STEP
    return None


def least_delay(rate, between, random):
    """That of Shiryaev-Roberts when told the true drop, looking at every row.

    After a long quiet run, no detector with as few false alarms is faster on average.
    """
    ratios = np.array([(1 - rate) / (1 - BASELINE), rate / BASELINE])

    def step(evidence, chance):
        return (evidence + 1) * ratios[(random.random(len(evidence)) < chance).astype(int)]

    bar, evidence = between, np.zeros(2000)
    for _ in range(2):
        alarms = 0
        for _ in range(10_000):
            evidence = step(evidence, BASELINE)
            alarms += np.count_nonzero(evidence >= bar)
            evidence[evidence >= bar] = 0
        bar *= between * alarms / (10_000 * len(evidence))
    rows = 0
    while len(evidence):
        rows, evidence = rows + len(evidence), step(evidence, rate)
        evidence = evidence[evidence < bar]
    return rows / 2000


def test_the_drop_detector_at_an_equal_rate_of_false_alarms(record):
    """Ours is told the baseline, which the others learn. It and ADWIN look every 32 rows."""
    random = np.random.default_rng(0)
    quiet = (random.random(QUIET_ROWS) < BASELINE).tolist()

    def rows_between(alarm):
        rows, alarms = iter(quiet), 0
        while alarm(rows):
            alarms += 1
        return QUIET_ROWS / max(alarms, 1)

    alarms = {
        "fourfold": lambda hits: our_alarm(PROMISED, hits),
        "ADWIN": lambda hits: river_alarm(drift.ADWIN(delta=ADWIN_DELTA, clock=STEP), hits),
        "Page-Hinkley": lambda hits: river_alarm(
            drift.PageHinkley(delta=0.05, threshold=PAGE_HINKLEY_THRESHOLD, mode="down"), hits
        ),
    }
    between = {name: rows_between(alarm) for name, alarm in alarms.items()}
    figure = ", ".join(f"{name} {rows:,.0f}" for name, rows in between.items())
    record("Rows between false alarms, as tuned", figure)
    assert PROMISED <= max(between.values()) == between["fourfold"] < 1.3 * min(between.values()), (
        figure
    )

    for rate in (0.85, 0.8, 0.7):
        chances = np.repeat([BASELINE, rate], [CHANGE_AT, 20_000])
        streams = [(random.random(len(chances)) < chances).tobytes() for _ in range(RUNS)]
        delays = {}
        for name, alarm in alarms.items():
            # A run in which a peer misses the drop altogether is not held against it.
            ends = [alarm(iter(hits)) or 0 for hits in streams]
            assert name != "fourfold" or all(ends)
            delays[name] = statistics.mean(end - CHANGE_AT for end in ends if end > CHANGE_AT)
        delays["the least possible"] = least_delay(rate, between["ADWIN"], random)
        ratio = delays["fourfold"] / delays["the least possible"]
        figure = ", ".join(f"{name} {rows:,.0f}" for name, rows in delays.items())
        workload = f"Rows to detect accuracy 0.9 falling to {rate}"
        record(workload, f"{figure} ({ratio:.2f} times)", "1.2 times the least", ratio <= 1.2)
