"""An array of any shape as one run of rows, which is read a slice at a time."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fourfold.errors import FourfoldError, RowError
from fourfold.inputs.arrays import as_array, named_columns

Shape = tuple[int, ...]
Item = TypeVar("Item", bound=np.generic)

UNNAMED = ""
"""The name in `by` of a single array that was passed without one."""
CLUSTER = "\0cluster"
"""The name in `by`, which it ends, of each row's bucket of clusters."""
_SHORT_CHUNK = 16_384


class GivenColumns(NamedTuple):
    """The arguments of an update, as the user gave them."""

    truth: Any = None
    pred: Any = None
    scores: Any = None
    weights: Any = None
    by: Any = None
    pred_b: Any = None
    scores_b: Any = None
    repeats: Any = None
    """How many rows each one stands for, as int64. Only for plain labels and groups."""

    def grouped_like(self, by: tuple[str, ...]) -> "GivenColumns":
        """With the same group columns as earlier batches, in their order."""
        if len(by) > 1 and isinstance(self.by, Mapping) and self.by.keys() == set(by):
            return self._replace(by={name: self.by[name] for name in by})
        return self


def squeezed(shape: Shape) -> Shape:
    """(N, 1) is (N,), and (N, 1, H, W) is (N, H, W)."""
    return (*shape[:1], *(size for size in shape[1:] if size != 1)) if 1 in shape[1:] else shape


class Column:
    def __init__(self, value: object, name: str) -> None:
        self.name = name
        array = as_array(value, name)
        self.repeat = 1
        """How many rows each value stands for."""
        self.list_starts: NDArray[np.int64] | None = None
        """Where the rows are the items of lists, the first row of each list."""
        if isinstance(array, np.ndarray):
            if array.ndim == 0:
                raise FourfoldError(f"{name} is one value. Pass an array, or use add() for a row.")
            self.shape: Shape = array.shape
            self.chunks: list[Any] = [array.reshape(-1)]
        else:
            self.shape = (len(array),)
            self.chunks = _chunks_of(array)
        self._starts = [0, *accumulate(map(len, self.chunks))]

    @property
    def edges(self) -> Sequence[int]:
        """The rows that no slice may cross."""
        return [start * self.repeat for start in self._starts[1:-1]]

    @property
    def is_plain(self) -> bool:
        """Whether kernels can read any slice where it lies, so that its size costs no memory."""
        chunk = self.chunks[0]
        if self.repeat > 1:
            return False
        if type(chunk) is np.ndarray:
            return chunk.dtype.kind in "iub" and chunk.dtype.isnative and chunk.flags.c_contiguous
        whole = str(getattr(chunk, "type", "")).startswith(("int", "uint"))
        return whole and not any(chunk.null_count for chunk in self.chunks)

    def fit(self, shape: Shape) -> "Column":
        """Take one value for each row of `shape`, or for each item of its first axis."""
        if squeezed(self.shape) == shape[:1]:
            self.repeat = prod(shape[1:])
        elif squeezed(self.shape) != squeezed(shape):
            per_item = f", or one value for each of its {shape[0]:,} items" if shape[1:] else ""
            raise FourfoldError(
                f"{self.name} has shape {self.shape} and truth has shape {shape}. "
                f"It needs one value for each row of truth{per_item}."
            )
        return self

    def slice(self, start: int, stop: int) -> Any:
        """The values that stand for these rows, once each."""
        start, stop = start // self.repeat, -(-stop // self.repeat)
        place = bisect_right(self._starts, start) - 1
        chunk, first = self.chunks[place], self._starts[place]
        return chunk if stop - start == len(chunk) else chunk[start - first : stop - first]

    def spread(self, values: NDArray[Item], start: int, stop: int) -> NDArray[Item]:
        """From an array with an entry for each value of a slice, one with an entry a row."""
        if self.repeat == 1:
            return values
        ends = np.arange(start // self.repeat, -(-stop // self.repeat) + 1) * self.repeat
        return np.repeat(values, np.diff(ends.clip(start, stop)))

    def fault(self, row: int, problem: str, name: str | None = None) -> RowError:
        """`name` is for another argument with the same rows."""
        name, row = name or self.name, row // self.repeat
        if self.list_starts is not None:
            owner = int(self.list_starts.searchsorted(row, "right")) - 1
            return RowError(name, (owner, row - int(self.list_starts[owner])), problem)
        if len(squeezed(self.shape)) == 1:
            return RowError(name, row, problem)
        return RowError(name, tuple(map(int, np.unravel_index(row, self.shape))), problem)


def key_columns(by: object, shape: Shape) -> dict[str, Column]:
    """The group columns by name, each with a value for every row of `shape`."""
    if by is None:
        return {}
    if (columns := named_columns(by)) is None:
        return {UNNAMED: Column(by, "by").fit(shape)}
    return {name: Column(column, key_name(name)).fit(shape) for name, column in columns.items()}


def key_name(name: str) -> str:
    """The argument that a group column came as."""
    return {UNNAMED: "by", CLUSTER: "cluster"}.get(name, f"by[{name!r}]")


def cut_evenly(edges: Iterable[int], size: int) -> list[tuple[int, int]]:
    """Spans of at most `size` rows that cross no edge."""
    return [
        (start, min(start + size, end))
        for begin, end in pairwise(sorted(edges))
        for start in range(begin, end, size)
    ]


def _chunks_of(array: Any) -> list[Any]:
    if not hasattr(array, "chunks"):
        return [array]
    chunks = [chunk for chunk in array.chunks if len(chunk)]
    if len(chunks) != 1 and len(array) <= _SHORT_CHUNK * len(chunks):
        import pyarrow as pa

        # Copying short chunks costs less than visiting each. Some dictionaries will not unify.
        with suppress(pa.ArrowException):
            return [pa.concat_arrays(chunks) if chunks else pa.nulls(0)]
    return chunks
