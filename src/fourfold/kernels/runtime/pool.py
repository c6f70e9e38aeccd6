"""The threads that kernels run on. Numba's own would not survive a fork."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_pool: ThreadPoolExecutor


def _start_afresh() -> None:
    global _pool
    # Threads start only when needed, so the ceiling costs nothing.
    _pool = ThreadPoolExecutor(max_workers=256, thread_name_prefix="fourfold")


_start_afresh()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def start(work: Callable[[], None]) -> Future[None]:
    """On a thread that lives on, since the memory of a new one must first be faulted in."""
    return _pool.submit(work)


def parallel_map(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int | None
) -> list[Result]:
    """Results in order. After a failure no item starts, and the earliest item's error is raised."""
    threads = 1 if len(items) < 2 else min(threads or usable_cores(), len(items))
    if threads == 1:
        return [work(item) for item in items]
    results: dict[int, Result] = {}
    failures: dict[int, BaseException] = {}
    places, turn = iter(range(len(items))), threading.Lock()

    def drain() -> None:
        while not failures:
            with turn:
                place = next(places, None)
            if place is None:
                return
            try:
                results[place] = work(items[place])
            except BaseException as error:
                failures[place] = error

    others: list[Future[None]] = []
    with suppress(RuntimeError):  # The interpreter is closing, so the caller does the rest alone.
        others.extend(start(drain) for _ in range(threads - 1))
    drain()
    for other in others:
        if not other.cancel():
            other.result()
    if failures:
        raise failures[min(failures)]
    return [results[place] for place in range(len(items))]
