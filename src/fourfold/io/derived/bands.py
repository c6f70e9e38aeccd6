"""A column of numbers as a column of bands, as `age:25,45,65` asks."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from fourfold.errors import FourfoldError, option, shown
from fourfold.inputs.columns import CLUSTER
from fourfold.io.columns import looks_like_id
from fourfold.io.derived.cells import entries_of, flags_by_row, number_cells, range_column
from fourfold.io.table import Array, CellFault
from fourfold.io.types import arrow_strings
from fourfold.tally.protocol import Tally

_MANY_VALUES = 1000


@dataclass(frozen=True)
class Bands:
    column: str
    edges: tuple[float, ...]

    @classmethod
    def named(
        cls, name: str, has_column: Callable[[str], bool] = lambda _: False
    ) -> "Bands | None":
        """None for a name that asks for no bands, as a column's own name never does."""
        column, colon, rest = name.rpartition(":")
        if not (colon and column) or has_column(name):
            return None
        edges: tuple[float, ...] = ()
        with suppress(ValueError):
            edges = tuple(float(edge) + 0.0 for edge in rest.split(","))
        if edges and all(map(math.isfinite, edges)) and all(a < b for a, b in pairwise(edges)):
            return cls(column.strip(), edges)
        if not edges and not has_column(column):
            return None
        raise FourfoldError(
            f"The bands of {shown(column)} are {shown(rest)}. Give their edges as numbers that "
            f"rise, as in {option('by', f'{column}:25,45,65')}."
        )

    def __str__(self) -> str:
        return f"{self.column}:{','.join(map(_spelled, self.edges))}"

    def __call__(self, column: Array, decimal: str | None = None) -> Array:
        """A missing number has no band. Raises CellFault."""
        entries, codes = entries_of(column)
        if pa.types.is_nested(entries.type) or pa.types.is_duration(entries.type):
            raise self._fault(column, int(np.argmax(column.is_valid())))
        cells = number_cells(entries, decimal)
        if cells.is_odd is not None and (is_odd := flags_by_row(cells.is_odd, codes)).any():
            raise self._fault(column, int(is_odd.argmax()))
        # In the column's own precision, a float32 that prints as 0.7 is at the edge 0.7.
        kind = cells.values.dtype if cells.values.dtype.kind == "f" else np.float64
        edges = np.array(self.edges, kind)
        if kind == np.float16:
            cells, edges = cells._replace(values=cells.values.astype("f4")), edges.astype("f4")
        keys = band_keys(list(map(_spelled, self.edges)))
        bands = range_column(cells, edges, arrow_strings([key.encode() for key in keys]))
        return bands if codes is None else bands.take(codes)

    def _fault(self, column: Array, row: int) -> CellFault:
        problem = f"is {shown(str(column[row]))}, and the bands {shown(str(self))} need a number."
        return CellFault(row, f"{problem} For times, use {option('time')} and {option('every')}.")


def band_keys(edges: Sequence[str]) -> list[str]:
    """`tally.vocabulary` orders keys that are written so."""
    return [f"<{edges[0]}", *(f"{a} to <{b}" for a, b in pairwise(edges)), f">={edges[-1]}"]


def _spelled(number: float) -> str:
    return repr(number).removesuffix(".0")


def band_advice(tally: Tally) -> Iterator[str]:
    """A warning for each group column that holds thousands of numbers."""
    header = tally.header
    for at, name in enumerate(header.by if len(header.groups) >= _MANY_VALUES else ()):
        if name == CLUSTER or looks_like_id(name):
            continue
        try:
            parts = (key[at] for key in header.groups)
            values = np.array(
                ["nan" if x is None else str(x).replace(",", ".") for x in parts], float
            )
        except ValueError:
            continue
        is_finite = np.isfinite(values)
        if (count := len(np.unique(values[is_finite]))) < _MANY_VALUES:
            continue
        rows = tally.group_rows()[is_finite]
        quartiles = np.quantile(
            values[is_finite], [0.25, 0.5, 0.75], weights=rows, method="inverted_cdf"
        )
        rounded = ({float(f"{x:.{digits}g}") for x in quartiles} for digits in range(2, 18))
        edges = next(x for x in rounded if len(x) == len({*quartiles}))
        yield (
            f"The column {shown(name)} has {count:,} different numbers, and each is a group of its "
            f"own. For bands, use {option('by', str(Bands(name, tuple(sorted(edges)))))}."
        )
