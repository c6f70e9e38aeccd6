"""A Parquet column of labels as the dictionary codes that it is stored as.

pyarrow would widen each code to its value, only for the counter to narrow it again. Anything but
the usual layout raises one of DECLINED, and is left to pyarrow, which also names any damage.
"""

import sys
import zlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fourfold.io.table import Array
from fourfold.io.types import arrow_codes, arrow_numbers, arrow_text, is_text, pooled_empty
from fourfold.kernels import parquet_pages as pages
from fourfold.kernels.parquet_pages import MOST_LABELS, SPARE

_CODECS = {"UNCOMPRESSED": pages.UNCOMPRESSED, "SNAPPY": pages.SNAPPY, "ZSTD": pages.JOINED}
_INTEGERS = {"INT32": 4, "INT64": 8}
_WINDOW_BYTES, _MOST_LABEL_BYTES, _USUAL_PAGE = 1 << 20, 1 << 20, 1 << 16
_MOST_BYTES = _MOST_VALUES = 1 << 24
# One more body, of zeros, gives the output the margin that the kernel's wide loads need.
_MARGIN = np.frombuffer(pa.compress(bytes(SPARE), "zstd", asbytes=True), np.uint8)
_NO_PAGES = np.zeros(SPARE, np.uint8)


class Declined(Exception):
    pass


DECLINED = (Declined, OSError, OverflowError, ValueError)


def may_be_coded(kind: pa.DataType, column: pq.ColumnSchema) -> bool:
    """Whether a column of that Arrow type and Parquet schema is one that this module reads."""
    kind = getattr(kind, "value_type", kind)
    is_flat = column.max_repetition_level == 0 and column.max_definition_level <= 1
    if column.physical_type == "BYTE_ARRAY":
        return is_flat and is_text(kind)
    return is_flat and column.physical_type in _INTEGERS and pa.types.is_integer(kind)


class CodedColumn:
    """Reads on through the chunks of one column, with one code for each value in all of them.

    The usual chunk costs one read and one kernel call, so that threads seldom wait for the GIL.
    """

    def __init__(
        self,
        file: pa.NativeFile,
        chunks: Sequence[pq.ColumnChunkMetaData],
        kind: pa.DataType,
        is_optional: bool,
    ) -> None:
        self._file, self._chunks, self._is_optional = file, iter(chunks), is_optional
        self._kind = getattr(kind, "value_type", kind)
        self._is_ordered = getattr(kind, "ordered", False)
        self._width = _INTEGERS.get(chunks[0].physical_type, 0)
        self._state = np.zeros(pages.STATE_FIELDS, np.int64)
        self._state[pages.NULL] = -1
        self._body = np.empty(_USUAL_PAGE, np.uint8)
        self._checksums = np.empty((256, 3), np.int64)
        self._slots = np.zeros(2 * MOST_LABELS, np.uint16)
        self._ends = np.zeros(MOST_LABELS + 1, np.int32)
        self._labels = pooled_empty(self._width * MOST_LABELS or _MOST_LABEL_BYTES, np.uint8)
        self._places = np.empty(2 * MOST_LABELS, np.uint16)
        self._levels, self._rest = np.empty(_USUAL_PAGE, np.uint16), np.empty(0, np.uint16)
        self._dictionary: Array | None = None
        # The window holds the file's bytes from `_at`, and its chunk ends at `_end`.
        self._window, self._at, self._end, self._codec = _NO_PAGES, 0, 0, pages.UNCOMPRESSED

    def take(self, rows: int) -> Array:
        if len(self._rest) < rows:
            self._rest = self._decoded(rows)
        codes, self._rest = self._rest[:rows], self._rest[rows:]
        labels, null, orders_differ = self._state[pages.LABELS : pages.ORDERS_DIFFER + 1].tolist()
        is_valid = None
        if self._is_ordered and orders_differ:
            raise Declined
        if self._is_ordered and null >= 0:
            if null < labels - 1:
                raise Declined
            # A null has no place in the order.
            labels, is_valid = null, codes != null
        if self._dictionary is None or len(self._dictionary) != labels:
            self._dictionary = self._first_labels(labels, null)
        return arrow_codes(codes, self._dictionary, is_valid, self._is_ordered)

    def _first_labels(self, count: int, null: int) -> Array:
        is_valid = np.arange(count) != null if null >= 0 else None
        stored = self._labels[: self._ends[count]]
        if not self._width:
            texts = arrow_text(self._ends[: count + 1].copy(), stored.copy(), is_valid)
            texts.validate(full=True)
            return texts
        sign = "u" if pa.types.is_unsigned_integer(self._kind) else "i"
        values = stored.view(f"<{sign}{self._width}").astype(f"{sign}{self._kind.byte_width}")
        return arrow_numbers(values.astype(f"{sign}8"), is_valid)

    def _decoded(self, rows: int) -> np.ndarray:
        """The codes that are left over, and those of whole pages, until there are that many."""
        state, codes = self._state, self._lengthened(self._rest, rows + _USUAL_PAGE)
        state[pages.FILLED] = len(self._rest)
        while state[pages.FILLED] < rows:
            if not state[pages.ROWS_LEFT]:
                self._begin_chunk()
            reason, size = pages.read_pages(
                self._window,
                self._codec,
                self._width,
                self._is_optional,
                rows,
                state,
                self._body,
                self._checksums,
                self._slots,
                self._ends,
                self._labels,
                self._places,
                self._levels,
                codes,
            )
            for start, end, checksum in self._checksums[: state[pages.CHECKSUMS]].tolist():
                if zlib.crc32(self._window.data[start:end]) != checksum % 2**32:
                    raise Declined
            if reason == pages.NO_PAGE:
                self._move_window()
            elif reason == pages.NEEDS_CODES and size <= rows + _MOST_VALUES:
                codes = self._lengthened(codes[: state[pages.FILLED]], max(size, rows))
            elif reason == pages.NEEDS_LEVELS and size <= rows + _MOST_VALUES:
                self._levels = pooled_empty(size + SPARE, np.uint16)
            elif reason == pages.NEEDS_BODY and size <= 4 * _MOST_BYTES:
                self._body = pooled_empty(size + _USUAL_PAGE, np.uint8)
            elif reason != pages.PAUSED:
                raise Declined
        return codes[: state[pages.FILLED]]

    def _lengthened(self, codes: np.ndarray, length: int) -> np.ndarray:
        longer = pooled_empty(length + SPARE, np.uint16)
        longer[: len(codes)] = codes
        return longer

    def _begin_chunk(self) -> None:
        chunk = next(self._chunks, None)
        if chunk is None or (codec := _CODECS.get(chunk.compression)) is None or chunk.file_path:
            raise Declined
        if _INTEGERS.get(chunk.physical_type, 0) != self._width or chunk.num_values <= 0:
            raise Declined
        self._at = min(chunk.dictionary_page_offset or sys.maxsize, chunk.data_page_offset)
        self._end, self._codec = self._at + chunk.total_compressed_size, codec
        self._state[pages.ROWS_LEFT], self._state[pages.ENTRIES] = chunk.num_values, -1
        self._read_window(_WINDOW_BYTES)

    def _move_window(self) -> None:
        """On to the next page, or to more of the file if not one page was whole."""
        if done := int(self._state[pages.AT]):
            self._at += done
            self._read_window(_WINDOW_BYTES)
        elif self._size < min(_MOST_BYTES, self._end - self._at):
            self._read_window(_MOST_BYTES)
        else:
            raise Declined

    def _read_window(self, size: int) -> None:
        # The margin is always there to read, since the footer comes after every page.
        stored = self._file.read_at(min(size, self._end - self._at) + SPARE, self._at)
        self._window, self._size = np.frombuffer(stored, np.uint8), size
        self._state[pages.AT] = self._state[pages.JOINED_AT] = 0
        if self._codec == pages.JOINED:
            joined = np.empty(len(stored) + len(_MARGIN), np.uint8)
            end, used, plain = pages.join_bodies(self._window, 4 * _WINDOW_BYTES, joined)
            if plain > 4 * _MOST_BYTES:
                raise Declined
            joined[used : used + len(_MARGIN)] = _MARGIN
            body = pa.decompress(joined[: used + len(_MARGIN)], plain + SPARE, "zstd")
            self._window, self._body = self._window[: end + SPARE], np.frombuffer(body, np.uint8)
            if len(self._body) != plain + SPARE:
                raise Declined
