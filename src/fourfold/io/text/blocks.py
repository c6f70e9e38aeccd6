"""Text in blocks of whole records, which separate threads can read and parse."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from fourfold.errors import FourfoldError
from fourfold.io.content import Content
from fourfold.io.table import BATCH_BYTES, reading
from fourfold.io.text.decoder import Block, Decoder, long_record_fault, too_long
from fourfold.io.text.records import count_lines, next_line, whole_lines_end
from fourfold.limits import Limits

# A range is read with this much of the one before, which as a rule holds the record they share.
_OVERLAP = 1 << 14
# A block costs the same Python whatever its size. With these, 16 threads stay under 500 MB.
_LONG_FILE, _LONG_FILE_STEP = 64 << 20, 6 << 20


class Blocks:
    """Cuts one file. Each block is a call, which may run on any thread once the last has begun."""

    def __init__(self, content: Content, decoder: Decoder, limits: Limits) -> None:
        self._content, self._decoder, self._limit = content, decoder, limits.line_bytes
        # No block adds more than the limit, so only its first record can be too long.
        self._size = min(BATCH_BYTES, limits.line_bytes)

    def after(self, offset: int) -> Iterator[Callable[[], Block]]:
        """The blocks that follow the first `offset` bytes."""
        return self._ranges(offset) if self._content.is_direct else self._pieces(offset)

    def _ranges(self, offset: int) -> Iterator[Callable[[], Block]]:
        size = self._content.location.size or 0
        begins: Future[int] = Future()
        begins.set_result(offset)
        step = min(_LONG_FILE_STEP, self._limit) if size >= _LONG_FILE else self._size
        for low in range(offset, size, step):
            ends: Future[int] = Future()
            yield partial(self._range, low, min(low + step, size), begins, ends)
            begins = ends

    def _range(self, low: int, high: int, begins: Future[int], ends: Future[int]) -> Block:
        """Ranges are read at once. Each then learns from the last where its first record begins."""
        try:
            origin = max(low - _OVERLAP, 0)
            data = self._read(origin, high)
            # Before the wait, since all that comes after it is done by one thread at a time.
            simple_from = origin + self._decoder.lines_are_records_from(data)
            begin = begins.result()
            if begin < origin:
                origin, data = begin, self._read(begin, high)
            lines, is_last = partial(self._lines_before, begin), high == self._content.location.size
            block = Block(data, begin - origin, len(data), lines, high - low, is_last)
            block = self._cut(block, by_lines=begin >= simple_from)
        except BaseException as error:
            ends.set_exception(error)
            raise
        ends.set_result(origin + block.stop)
        return block

    def _read(self, low: int, high: int) -> bytes:
        with reading(self._content.name, "text"):
            data: bytes = self._content.file.read_at(high - low, low)
        if len(data) < high - low:
            raise FourfoldError(f"{self._content.name} became shorter while it was being read.")
        return data

    def _lines_before(self, offset: int) -> int:
        lines, last = 0, b""
        with self._content.location.open() as file:
            for low in range(0, offset, BATCH_BYTES):
                data = file.read(min(BATCH_BYTES, offset - low))
                lines += count_lines(data, 0, len(data)) - (last + data[:1] == b"\r\n")
                last = data[-1:]
        return lines

    def _pieces(self, offset: int) -> Iterator[Callable[[], Block]]:
        content = self._content
        lines, rest, stored = count_lines(content.stream.read(offset), 0, offset), b"", 0
        is_last = False
        while not is_last:
            is_last = len(content.head(self._size + 1, lines)) <= self._size
            data = rest + content.stream.read(self._size)
            share, stored = content.stored_bytes_read - stored, content.stored_bytes_read
            block = self._cut(Block(data, 0, len(data), partial(int, lines), share, is_last))
            yield partial(replace, block)
            lines, rest = lines + count_lines(data, 0, block.stop), data[block.stop :]

    def _cut(self, block: Block, by_lines: bool = False) -> Block:
        """To whole records. Blank lines wait for the next block, so none ends the file."""
        data, start, stop = block.data, block.start, block.stop
        if problem := long_record_fault(self._decoder, block, self._limit):
            raise FourfoldError(f"{self._content.name}, {block.line(start)}: {problem}")
        if not block.is_last:
            find_end = whole_lines_end if by_lines else self._decoder.whole_records_end
            stop = find_end(data, start, stop)
        filled = stop
        while filled > start and data[filled - 1] in b" \r\n":
            if stop - filled > self._size:
                return replace(block, stop=stop)
            filled -= 1
        return replace(block, stop=next_line(data, filled, stop) if filled > start else start)


def opening_lines(content: Content, limits: Limits, least: int = 1) -> bytes:
    """The whole lines that a text begins with: enough to judge it by, or all that it has."""
    head = content.head()
    size = len(head)
    while count_lines(head, 0, size) <= least and size <= limits.line_bytes:
        head = content.head(size * 4)
        if len(head) == size:
            break
        size = len(head)
    if len(content.head(size + 1)) == size:
        return head
    end = whole_lines_end(head, 0, size)
    if end == 0:
        raise FourfoldError(f"{content.name}, line 1: {too_long(limits.line_bytes)}")
    return head[:end]
