"""Files by thread count, beside DuckDB with as many threads, and the share of time in the GIL."""

import ctypes
import os
import signal
import sys
import time

import duckdb
import numba
import pytest
from file_data import cells_of, duckdb_query, parquet_file, text_file

import fourfold as ff

# Each with its rows, and its target on 16 threads.
FILES = {
    "Parquet": (parquet_file, 100_000_000, 2.5),
    "CSV": (text_file, 50_000_000, 3),
    "JSON Lines": (lambda rows: text_file(rows, "jsonl"), 20_000_000, 2),
}
# Two threads are what test_files.py has on the smallest machine.
THREADS = [count for count in (2, 4, 8, 16, 32) if count <= os.cpu_count() > 2]


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("form", FILES)
def test_by_threads(race, form, threads):
    make, rows, target = FILES[form]
    path, database = make(rows), duckdb.connect(config={"threads": threads})
    race(
        f"{form}, {rows // 10**6}M rows, {threads} threads",
        ours=lambda: ff.evaluate(path, truth="y_true", pred="y_pred", threads=threads),
        peers={"DuckDB": lambda: database.sql(duckdb_query(path)).fetchall()},
        agree=lambda ours, theirs: cells_of(ours.labels, ours.matrix) == set(theirs),
        rows=rows,
        target=target if threads == 16 else None,
        rounds=5 if threads > 4 else 2,
    )


def share_in_the_gil(work, seconds=3):
    """Of the processor time of all threads, by asking whichever one a profiling timer stops."""
    samples, libc = (ctypes.c_int64 * 2)(), ctypes.CDLL(None)
    holds_gil = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", ctypes.pythonapi))
    as_pointer = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_int64), ctypes.c_int64)(("labs", libc))
    address = ctypes.addressof(samples)

    @numba.cfunc("void(int32)")
    def on_signal(number):
        # Numba cannot make a pointer of a number, and `labs` returns the one that it is given.
        as_pointer(address)[holds_gil()] += 1

    libc.signal(signal.SIGPROF, ctypes.c_void_p(on_signal.address))
    signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
    try:
        end = time.process_time() + seconds
        while time.process_time() < end:
            work()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, signal.SIG_IGN)
    return samples[1] / sum(samples)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a timer that stops the running thread")
@pytest.mark.parametrize("form", FILES)
def test_share_in_the_gil(record, form):
    make, rows, _ = FILES[form]
    path = make(rows)
    assert share_in_the_gil(lambda: sum(range(10**5)), 0.2) > 0.9

    def work():
        assert ff.evaluate(path, truth="y_true", pred="y_pred", threads=2).rows == rows

    work()
    share = share_in_the_gil(work)
    record(f"{form}: time in the GIL", f"{share:.0%}", target="under 3%", met=share < 0.03)
