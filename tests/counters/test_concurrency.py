"""Threads and forks."""

import multiprocessing
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fourfold as ff

SMALL, LARGE = np.arange(4), np.tile(np.arange(4, dtype=np.uint8), 150_000)


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_eight_threads_update_while_one_takes_snapshots(frequent_switches):
    counter = ff.ConfusionCounter(threads=2)

    def work(thread):
        for step in range(30):
            counter.update(SMALL, SMALL)
            # New labels make the table grow under the other threads.
            counter.update([10 + thread * 30 + step] * 4, [0, 1, 2, 3])
            for _ in range(20):
                counter.add(4, 4)
        counter.update(LARGE, LARGE)

    with ThreadPoolExecutor(8) as pool:
        jobs, rows = [pool.submit(work, thread) for thread in range(8)], 0
        while not all(job.done() for job in jobs):
            snapshot = counter.snapshot()
            # A batch shows whole or not at all.
            assert len(set(snapshot.matrix.sum(axis=0)[:4].tolist())) <= 1 or snapshot.labels == (
                4,
            )
            assert snapshot.rows >= rows
            rows = snapshot.rows
    for job in jobs:
        job.result()
    assert counter.snapshot().matrix.diagonal()[:5].tolist() == [8 * 150_030] * 4 + [8 * 600]
    assert counter.snapshot().rows == 8 * (30 * 28 + len(LARGE))


def test_counters_that_merge_each_other_do_not_deadlock(frequent_switches):
    one, other = ff.ConfusionCounter(), ff.ConfusionCounter()
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(a.merge, b) for a, b in [(one, other), (other, one), (one, one)] * 50]
        assert all(job.result(timeout=120).snapshot().rows == 0 for job in jobs)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_in_the_middle_of_updates():
    counter, stop = ff.ConfusionCounter(threads=2), threading.Event()
    counter.update(LARGE, LARGE)

    def keep_updating():
        while not stop.is_set():
            counter.update(SMALL, SMALL)
            counter.update(LARGE, LARGE)
            counter.snapshot()

    def in_child():
        before = counter.snapshot().rows
        counter.update(LARGE, LARGE)
        assert (before % 4, counter.snapshot().rows) == (0, before + len(LARGE))

    thread = threading.Thread(target=keep_updating)
    thread.start()
    try:
        for _ in range(8):
            child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
            child.start()
            child.join(120)
            assert child.exitcode == 0
    finally:
        stop.set()
        thread.join()
