"""Rows in batches, whatever they are read from, and the ways to go through them."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from queue import SimpleQueue
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from fourfold.errors import FourfoldError, option
from fourfold.io.table import Array
from fourfold.kernels.runtime.pool import start, usable_cores

# More would wait for the GIL, and each holds a block and its columns: up to 20 MB.
_MOST_THREADS = 16

REPEATS = "repeats"
"""The key of a column that says how many rows each one stands for, in a batch that has it."""

Progress: TypeAlias = Callable[[int, float | None], None]
"""Told the rows so far, and the share of the input that is done, where that is known."""


@dataclass(frozen=True)
class ColumnBatch:
    columns: dict[str, Array]
    """Arrow arrays of one length, under the keys that they were asked for by."""
    locate: Callable[[str, int], str]
    """For a key and a row, where the cell came from, such as "a.csv, line 7". It may be slow."""
    file: str = ""
    stored_bytes: float = 0

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def slice(self, start: int, length: int) -> "ColumnBatch":
        return ColumnBatch(
            {key: array.slice(start, length) for key, array in self.columns.items()},
            lambda key, row: self.locate(key, start + row),
            self.file,
            self.stored_bytes * length / len(self),
        )


Part: TypeAlias = Callable[[], Iterator[ColumnBatch]]


@dataclass(frozen=True)
class BatchStream:
    """Rows that can be read once. No batch is empty."""

    name: str
    parts: Iterator[Part]
    """Parts may run on any threads, but each must be started, and in order."""
    stored_bytes: float | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    """The rows that were left out, by reason. Complete once the parts have been read."""

    def in_order(self) -> Iterator[ColumnBatch]:
        for part in self.parts:
            yield from part()

    def numbered(self) -> "BatchStream":
        """With two more columns: each row's file, and its number there, from 1 below any header."""

        def batches() -> Iterator[ColumnBatch]:
            counts: Counter[str] = Counter()
            for batch in self.in_order():
                numbers = np.arange(len(batch)) + (counts[batch.file] + 1)
                counts[batch.file] += len(batch)
                added = {"file": repeated(batch.file, len(batch)), "row": pa.array(numbers)}
                yield replace(batch, columns=batch.columns | added)

        return self.giving(batches())

    def giving(self, batches: Iterator[ColumnBatch]) -> "BatchStream":
        """With these batches, which one thread makes, in place of its own."""
        return replace(self, parts=(partial(iter, [batch]) for batch in batches))

    def scan(
        self, consume: Callable[[ColumnBatch], None], threads: int | None, progress: Progress | None
    ) -> None:
        """Hand over every batch, on several threads and in any order. Raises the earliest fault."""
        lock, is_over = threading.Lock(), threading.Event()
        rows_done, bytes_done, total = 0, 0.0, self.stored_bytes

        def read(part: Part) -> None:
            nonlocal rows_done, bytes_done
            for batch in takewhile(lambda _: not is_over.is_set(), part()):
                consume(batch)
                if progress is not None:
                    with lock:
                        rows_done += len(batch)
                        bytes_done += batch.stored_bytes
                        progress(rows_done, bytes_done / total if total else None)

        threads = threads or min(usable_cores(), _MOST_THREADS)
        if threads == 1:
            for part in self.parts:
                read(part)
            return
        _read_on_threads(self.parts, read, threads, is_over)


def _read_on_threads(
    parts: Iterator[Part], read: Callable[[Part], None], threads: int, is_over: threading.Event
) -> None:
    """Start parts until one fails, and raise the earliest fault.

    The caller's thread makes the parts, so that it alone touches a stream and hears Ctrl-C.
    Futures would do, but waiting on them holds the GIL for as long as reading a part does.
    """
    waiting: SimpleQueue[tuple[int, Part] | None] = SimpleQueue()
    finished: SimpleQueue[tuple[int, BaseException | None]] = SimpleQueue()
    running: set[int] = set()
    faults: dict[int, BaseException] = {}

    def work() -> None:
        while task := waiting.get():
            try:
                read(task[1])
                finished.put((task[0], None))
            except BaseException as error:
                finished.put((task[0], error))
            del task

    def hear_of_one() -> None:
        number, fault = finished.get()
        running.remove(number)
        if fault is not None:
            faults[number] = fault

    workers: list[Future[None]] = []
    try:
        try:
            for number, part in enumerate(parts):
                running.add(number)
                waiting.put((number, part))
                if len(workers) < min(len(running), threads):
                    workers.append(start(work))
                while running and (len(running) >= threads + 2 or not finished.empty()):
                    hear_of_one()
                if faults:
                    break
        except Exception as error:
            # A fault in making parts comes after those that were made.
            faults[sys.maxsize] = error
        while running and min(running) < min(faults, default=sys.maxsize):
            hear_of_one()
    finally:
        is_over.set()
        for _ in range(threads):
            waiting.put(None)
        wait(workers)
    if faults:
        raise faults[min(faults)]


def repeated(value: object, length: int) -> Array:
    """A column with one value throughout."""
    if isinstance(value, str):
        value = value.encode(errors="backslashreplace").decode()
    if value is None:
        return pa.nulls(length, pa.string())
    return pa.DictionaryArray.from_arrays(np.zeros(length, np.int8), pa.array([value]))


def paired(sides: Sequence[BatchStream]) -> Iterator[ColumnBatch]:
    """The columns of all the sides, which must have equally many rows."""
    streams = [side.in_order() for side in sides]
    held = [next(stream, None) for stream in streams]
    done = 0
    while len(batches := [batch for batch in held if batch is not None]) == len(sides):
        length = min(map(len, batches))
        yield side_by_side([batch.slice(0, length) for batch in batches])
        done += length
        held = [
            batch.slice(length, len(batch) - length) if len(batch) > length else next(stream, None)
            for batch, stream in zip(batches, streams, strict=True)
        ]
    if batches:
        lengths = (
            f"{side.name} has {done + len(batch or ()) + sum(map(len, stream)):,}"
            for side, batch, stream in zip(sides, held, streams, strict=True)
        )
        raise FourfoldError(
            f"Rows are paired by their order, but their numbers differ: {' and '.join(lengths)}. "
            f"Check for a header or a blank line on one side, or join by id with {option('on')}."
        )


def side_by_side(batches: Sequence[ColumnBatch]) -> ColumnBatch:
    homes = {key: batch for batch in batches for key in batch.columns}
    return ColumnBatch(
        {key: batch.columns[key] for key, batch in homes.items()},
        lambda key, row: homes[key].locate(key, row),
        batches[0].file,
        batches[0].stored_bytes,
    )
