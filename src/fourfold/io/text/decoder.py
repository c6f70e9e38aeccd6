"""The seam between a text format and those who read it."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fourfold.errors import option, worded
from fourfold.io.table import Array, Chunk, Pick
from fourfold.io.text.records import count_lines, next_line, whole_lines_end
from fourfold.io.types import Cell, arrow_numbers, column_of, with_cells

# Python reads this much in the time that it takes to load the kernels.
KERNELS_FROM_BYTES = 1 << 16


@dataclass(frozen=True)
class Block:
    """Whole records, at `data[start:stop]`. Only the last of a text may lack its line end."""

    data: bytes
    start: int
    stop: int
    lines_before: Callable[[], int] = int
    """Slow for a range of a file, so it is for messages only."""
    stored_bytes: int = 0
    is_last: bool = False
    faults: Mapping[int, str] = field(default_factory=dict)
    """By their offsets, lines that stand in for records which were dropped, and why."""

    def line(self, offset: int) -> str:
        return f"line {self.lines_before() + count_lines(self.data, self.start, offset) + 1:,}"

    def terminated(self) -> np.ndarray:
        """For the kernels, whose every scan stops at the LF that this ends with."""
        text = np.frombuffer(self.data, np.uint8, self.stop - self.start, self.start)
        return text if text[-1] == ord("\n") else np.append(text, np.uint8(ord("\n")))


class ParsedRecord(NamedTuple):
    """What Python made of `data[start:stop]`. It is no row unless it has cells or a fault."""

    start: int
    stop: int
    cells: Sequence[Cell] = ()
    fault: str = ""
    skipped_as: str = ""


class KernelRows(NamedTuple):
    """What the kernels made of a block. Offsets count from its start, and ascend."""

    arrays: Sequence[Array]
    starts: np.ndarray
    odd_lines: np.ndarray
    """Where the lines start that are left to Python, whose records overrule any rows there."""


class Decoder(ABC):
    """One text's format. Where the text is cut into blocks changes no row and no fault."""

    _bytes_decoded = 0

    def lines_are_records_from(self, data: bytes) -> int:
        """If a record begins at or after this offset, each line end from there on ends one."""
        return 0

    def whole_records_end(self, data: bytes, start: int, stop: int) -> int:
        """Where the last finished record ends, given that one begins at `start`."""
        return whole_lines_end(data, start, stop)

    @abstractmethod
    def _records(self, block: Block, offset: int, picks: Sequence[Pick]) -> list[ParsedRecord]:
        """The record that begins there, or each line of what only seemed one.

        This defines the format.
        """

    @abstractmethod
    def _with_kernels(self, block: Block, picks: Sequence[Pick]) -> KernelRows:
        """Raises ArrowInvalid where a cell is not sound text."""

    def decode(self, block: Block, picks: Sequence[Pick]) -> Chunk:
        """The picked columns, as text. A bad row is a fault, and never raises. Thread-safe."""
        self._bytes_decoded += block.stop - block.start
        if not self._suits_kernels() or block.start == block.stop:
            return self.parse_in_python(block, picks)
        try:
            found = self._with_kernels(block, picks)
        except pa.ArrowInvalid:
            # Python reads every row that is not ASCII, and the kernels the others.
            masked = np.minimum(np.frombuffer(block.data, np.uint8), 127).tobytes()
            found = self._with_kernels(replace(block, data=masked), picks)
            rows = found.starts[1:].searchsorted(np.flatnonzero(block.terminated() > 127), "right")
            found = found._replace(odd_lines=np.union1d(found.odd_lines, found.starts[rows]))
        return self._completed(block, picks, found)

    def _suits_kernels(self, more_bytes: int = 0) -> bool:
        return self._bytes_decoded + more_bytes >= KERNELS_FROM_BYTES

    def parse_in_python(self, block: Block, picks: Sequence[Pick]) -> Chunk:
        lengths = map(len, block.data[block.start : block.stop].splitlines(keepends=True))
        lines, no_rows = np.cumsum([0, *lengths])[:-1], [column_of([])] * len(picks)
        return self._completed(block, picks, KernelRows(no_rows, lines[:0], lines))

    def _completed(self, block: Block, picks: Sequence[Pick], found: KernelRows) -> Chunk:
        """The kernels' rows, and among them in order those that Python makes of the odd lines."""
        arrays, starts, faults = found.arrays, found.starts, {}
        skipped: Mapping[str, int] = {}
        records, done = {}, 0
        for at in sorted([block.start + x for x in found.odd_lines.tolist()] + [*block.faults]):
            if fault := block.faults.get(at):
                records[at] = ParsedRecord(at, next_line(block.data, at, block.stop), fault=fault)
            elif at >= done:
                done = at
                for record in self._records(block, at, picks):
                    records[done], done = record, record.stop
        if records:
            is_kept = np.ones(len(starts), np.bool_)
            spans = np.array([(at, record.stop) for at, record in records.items()]) - block.start
            for low, high in np.searchsorted(starts, spans).tolist():
                is_kept[low:high] = False
            skipped = Counter(x.skipped_as for x in records.values() if x.skipped_as)
            rows = [record for record in records.values() if record.cells or record.fault]
            kept, offsets = np.flatnonzero(is_kept), [row.start - block.start for row in rows]
            before = np.searchsorted(starts[kept], offsets)
            order = arrow_numbers(np.insert(kept, before, len(starts) + np.arange(len(rows))))
            cells = [row.cells or [None] * len(picks) for row in rows]
            arrays = [
                with_cells(array, [row[at] for row in cells]) for at, array in enumerate(arrays)
            ]
            if len(starts):  # Spares a small file the import of Arrow's kernels.
                arrays = [array.take(order) for array in arrays]
            starts = np.insert(starts[kept], before, offsets)
            faults = {int(before[at]) + at: row.fault for at, row in enumerate(rows) if row.fault}

        def place(row: int) -> str:
            return block.line(block.start + int(starts[row]))

        return Chunk(arrays, place, block.stored_bytes, faults, skipped)


def long_record_fault(decoder: Decoder, block: Block, limit: int) -> str | None:
    """Only the first record is judged, so the others must lie within `limit` bytes."""
    data, start, stop = block.data, block.start, block.start + limit + 1
    if block.stop < stop or decoder.whole_records_end(data, start, stop) > start:
        return None
    if whole_lines_end(data, start, stop) > start:
        return f"{stray_quote()} Or else {too_long(limit, 'record')}"
    return too_long(limit)


def too_long(limit: int, what: str = "line") -> str:
    more = f"To allow more, pass {worded('limits=Limits(line_bytes=...)', '--limit line_bytes=N')}"
    return f"the {what} is longer than Limits.line_bytes, which is {limit:,}. {more}."


def stray_quote() -> str:
    return (
        "a quote opens a cell and does not close it. The file is cut short or damaged, "
        f"or its quotes are plain text: then use {option('quotes', False)}."
    )
