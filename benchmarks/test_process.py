"""Start-up time and memory, each in a process of its own."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

DEMO = Path(__file__).resolve().parents[1] / "examples" / "digits.csv"
EVAL = ["-m", "fourfold", "eval", str(DEMO), "--truth", "digit", "--pred", "predicted"]
PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def run(*arguments, **environment):
    start = time.perf_counter()
    command = [sys.executable, *arguments]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
    return time.perf_counter() - start, done.stdout


def seconds_and_megabytes(code):
    seconds, output = run("-c", f"import numpy as np, fourfold as ff\n{code}\n{PEAK}")
    return seconds, int(output.split()[-1]) / 1000


def test_start_up(record, tmp_path):
    first, *later = (run(*EVAL, NUMBA_CACHE_DIR=str(tmp_path))[0] for _ in range(8))
    usual = statistics.median(later)
    record("The README's run, first ever", f"{first:.1f} s", "6 s", first <= 6)
    record("The README's run, afterwards", f"{usual:.2f} s", "1.2 s", usual <= 1.2)


def test_many_classes(record):
    for classes, rows, target in [(100_000, 1_000_000, 500), (1_000_000, 10_000_000, None)]:
        code = f"""
random, counter = np.random.default_rng(0), ff.ConfusionCounter()
for _ in range({rows // 1_000_000}):
    truth, wrong = random.integers(0, {classes}, (2, 1_000_000))
    counter.update(truth, np.where(random.random(len(truth)) < 0.8, truth, wrong))
assert 0.7 < counter.snapshot().f1(average="macro") < 0.9
"""
        seconds, peak = seconds_and_megabytes(code)
        record(
            f"Macro-F1 over {classes:,} classes, {rows // 10**6}M rows",
            f"{peak:.0f} MB, {seconds:.1f} s",
            f"{target} MB" if target else "",
            peak < target if target else None,
        )


def test_many_groups(record):
    def code(groups):
        return f"""
random, counter = np.random.default_rng(0), ff.ConfusionCounter()
for _ in range(20):
    truth, pred = random.integers(0, 10, (2, 500_000))
    counter.update(truth, pred, by=random.integers(0, {groups}, len(truth)))
assert len(counter.snapshot().groups) == {groups}
"""

    seconds_and_megabytes(code(1))
    _, base = seconds_and_megabytes(code(1))
    for groups, target in [(10_000, 100), (100_000, 200)]:
        seconds, peak = seconds_and_megabytes(code(groups))
        record(
            f"{groups:,} groups of 10 classes, 10M rows",
            f"{peak - base:.0f} MB more than one group, {seconds:.1f} s",
            f"{target} MB" if target else "",
            peak - base < target if target else None,
        )


def test_ten_billion_rows(record):
    code = """
truth = np.tile(np.arange(10, dtype=np.uint8), 5_000_000)
counter, pred = ff.ConfusionCounter(), truth.clip(0, 4)
for _ in range(200):
    counter.update(truth, pred)
snapshot = counter.snapshot()
assert (snapshot.rows, snapshot.accuracy(), snapshot.metric("fp[4]")) == (10**10, 0.5, 5 * 10**9)
"""
    seconds, peak = seconds_and_megabytes(code)
    record("Ten billion rows through one counter", f"{peak:.0f} MB, {seconds:.1f} s")
