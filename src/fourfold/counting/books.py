"""Books of labels that are whole numbers, kept as arrays since there may be a million.

They read as the dict from label to code that other labels have.
"""

from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np

from fourfold.counting.changes import Changes
from fourfold.limits import MOST_CODES
from fourfold.tally.cells import Ints


class RankedNumbers(Mapping[Any, int]):
    """Distinct numbers from 0 to MOST_CODES in ascending order, each coded by its place."""

    def __init__(self, numbers: Ints) -> None:
        self.numbers = numbers

    def __getitem__(self, label: object) -> int:
        if _is_code(label):
            place = int(self.numbers.searchsorted(np.array(label)))
            if label in self.numbers[place : place + 1]:
                return place
        raise KeyError(label)

    def __iter__(self) -> Iterator[int]:
        return iter(cast("list[int]", self.numbers.tolist()))

    def __len__(self) -> int:
        return len(self.numbers)


class OwnCodes(Mapping[Any, int]):
    """Numbers that are their own codes, so that cells are in their final order from the start."""

    def __init__(self) -> None:
        self._seen, self._size = np.zeros(MOST_CODES + 1, bool), 0

    def __getitem__(self, label: Any) -> int:
        if _is_code(label) and self._seen[int(label)]:
            return int(label)
        raise KeyError(label)

    def __iter__(self) -> Iterator[int]:
        return iter(cast("list[int]", self.numbers.tolist()))

    def __len__(self) -> int:
        return self._size

    @property
    def numbers(self) -> Ints:
        return self._seen.nonzero()[0]

    def newcomers(self, parts: list[Ints]) -> RankedNumbers:
        new = np.sort(np.concatenate([x[~self._seen[x]] for x in parts]), kind="stable")
        return RankedNumbers(new[np.diff(new, prepend=-1) != 0])

    def add(self, new: RankedNumbers, changes: Changes) -> None:
        changes.call(self._seen.__setitem__, new.numbers, True)
        changes.set(self, _size=self._size + len(new))

    def ranks(self) -> Ints:
        """Each code's place among the labels."""
        return np.asarray(self._seen.cumsum() - 1)


def numbers_of(book: Mapping[Any, int], ignore: object) -> Ints | None:
    """Its labels in the order of their codes, if each could be its own code."""
    if isinstance(book, RankedNumbers):
        return book.numbers
    if ignore in book or not all(map(_is_code, book)):
        return None
    return np.fromiter(book, np.int64, len(book))


def _is_code(label: object) -> bool:
    return isinstance(label, int) and 0 <= label <= MOST_CODES
