"""Whatever an interrupt stops, a counter is left as it was before the call or as it is after it."""

import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support.kinds import CASES, take

pytestmark = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
# Where the state of a counter is written. Staging, which is most of the lines, writes none.
WRITERS = {
    "accumulator.py", "backlog.py", "cells.py", "changes.py", "counter.py", "scoring.py",
    "single_events.py", "small_batches.py",
}  # fmt: skip
SINGULAR = {"scores": "score", "weights": "weight", "scores_a": "score_a", "scores_b": "score_b"}


def interrupted_at(line, action):
    """Whether the action was still running at that line of the writers."""
    left = line

    def on_line(frame, event, _):
        nonlocal left
        if event == "line" and (left := left - 1) < 0:
            raise KeyboardInterrupt
        return on_line

    def on_call(frame, event, _):
        path = Path(frame.f_code.co_filename)
        return on_line if path.name in WRITERS and path.parent.name != "tally" else None

    earlier = sys.gettrace()
    sys.settrace(on_call)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(earlier)
    return False


def add_rows(counter, columns, rows):
    for row in rows:
        counter.add(**{SINGULAR.get(name, name): x for name, x in take(columns, row).items()})


ACTIONS = {
    "new labels": lambda case, counter: partial(counter.update, **case.columns(1, 30)),
    "known labels": lambda case, counter: partial(counter.update, **case.columns(0, 4)),
    "snapshot": lambda case, counter: counter.snapshot,
    "merge": lambda case, counter: partial(
        counter.merge, case.counted(case.columns(1, 3)).snapshot()
    ),
    "reset": lambda case, counter: counter.reset,
}


@pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)
def test_at_any_line(case, action):
    first = case.columns(0, 4)

    def started():
        counter = case.counted(first)
        add_rows(counter, first, [0, 0, 0])
        return counter

    finished = started()
    action(case, finished)()
    either = [started().snapshot(), finished.snapshot()]
    outcomes, line = set(), 0
    while interrupted_at(line, action(case, counter := started())):
        outcomes.add(either.index(counter.snapshot()))
        line += 1
    assert line > 5
    assert 0 in outcomes


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
def test_under_real_signals(case):
    batch, random = case.columns(0, 40), np.random.default_rng(0)
    one = case.counted(batch).snapshot()
    # Numba does not survive an interrupt while it loads a kernel, so load the short path's now.
    case.counted(*[batch] * 5).snapshot()
    counter, interrupts = case.counter(), 0
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        while interrupts < 150:
            with suppress(KeyboardInterrupt):
                # Python drops an interrupt that lands in a finalizer, so the timer repeats.
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 1e-3), 0.5)
                while True:
                    counter.update(**batch)
            interrupts += 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
    counter.update(**batch)
    batches = counter.snapshot().rows // one.rows
    assert counter.snapshot() == case.counted(*[batch] * batches).snapshot()
