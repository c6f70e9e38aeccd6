"""Columns of labels as dictionaries, so that Python reads each spelling once and no row."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fourfold.io.table import Array
from fourfold.io.types import arrow_codes, arrow_text, pooled_empty
from fourfold.kernels.text.cells import MOST_TEXTS, code_cells


class CodedCells(NamedTuple):
    codes: np.ndarray
    spellings: list[bytes]

    def column(self, meaning_of: Callable[[bytes], bytes | None]) -> Array:
        """Raises ArrowInvalid where a label is not UTF-8."""
        labels, is_valid = list(map(meaning_of, self.spellings)), None
        if None in labels:
            is_valid = np.array([label is not None for label in labels])[self.codes]
        texts = [label or b"" for label in labels]
        joined = b"".join(texts)
        dictionary = arrow_text(np.array([0, *accumulate(map(len, texts))], np.int32), joined)
        if not joined.isascii():
            dictionary.validate(full=True)
        return arrow_codes(self.codes, dictionary, is_valid)


def coded_cells(
    text: np.ndarray, bounds: np.ndarray, firsts: Sequence[int], step: int, rows: int
) -> Iterator[CodedCells | None]:
    """For each of the columns that `code_cells` takes. None for one that is too varied."""
    if not firsts:
        return
    codes = pooled_empty(len(firsts) * rows, np.uint16).reshape(len(firsts), rows)
    counts, spans = (
        np.empty(len(firsts), np.int64),
        np.empty((len(firsts), MOST_TEXTS, 2), np.int32),
    )
    code_cells(text, bounds, np.array(firsts), step, counts, spans, codes)
    data = text.data
    for column, count in enumerate(counts.tolist()):
        spellings = [data[a:b].tobytes() for a, b in spans[column, : max(count, 0)].tolist()]
        yield CodedCells(codes[column], spellings) if count >= 0 else None
