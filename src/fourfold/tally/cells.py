"""A frozen, sparse table: its non-zero (group, truth, prediction) cells, in sorted order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fourfold.errors import FourfoldError
from fourfold.limits import CODE_BITS, MOST_CODES
from fourfold.tally.sums import Floats, as_weights, sum_weight_runs

Ints = NDArray[np.int64]
Codes = NDArray[np.integer]
MOST_ROWS = 2**63 - 1
GROUP_SHIFT = 2 * CODE_BITS
_BYTES_PER_CELL = 32
_CELLS_AT_ONCE = 1 << 18


def pack(group: Codes | None, truth: Codes, pred: Codes | int) -> Ints:
    keys: Ints = np.left_shift(truth, CODE_BITS, dtype=np.int64)
    keys |= pred
    if group is not None:
        keys |= np.left_shift(group, GROUP_SHIFT, dtype=np.int64)
    return keys


def unpack(keys: Ints) -> tuple[Ints, Ints, Ints]:
    return keys >> GROUP_SHIFT, (keys >> CODE_BITS) & MOST_CODES, keys & MOST_CODES


def check_total(rows: int) -> None:
    if rows > MOST_ROWS:
        raise FourfoldError(f"{rows:,} rows are more than a count can hold, {MOST_ROWS:,}.")


@dataclass(frozen=True, eq=False)
class Cells:
    """Codes index the labels and groups of a tally's header. Without `by` the group is 0."""

    keys: Ints
    rows: Ints
    weights: Floats | None = None
    """A drift-free pair and a sum of squares for each cell, or None where no row had a weight."""

    def __post_init__(self) -> None:
        if self.weights is not None and self.weights.shape[1] == 2:
            unknown = np.full((len(self.weights), 1), np.nan)
            vars(self)["weights"] = np.concatenate([self.weights, unknown], axis=1)
        for array in (self.keys, self.rows, self.weights):
            if array is not None:
                array.flags.writeable = False

    @classmethod
    def collect(cls, keys: Ints, rows: Ints, weights: Floats | None = None) -> "Cells":
        """Cells from keys in any order, adding up those that repeat. Takes over the arrays."""
        if (keys[1:] > keys[:-1]).all():
            return cls(keys, rows, weights)
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        is_first = np.ones(len(keys), bool)
        np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
        starts = is_first.nonzero()[0]
        return cls(
            keys[starts],
            np.add.reduceat(rows[order], starts),
            None if weights is None else sum_weight_runs(weights[order], starts),
        )

    @classmethod
    def merged(cls, parts: Sequence["Cells"]) -> "Cells":
        parts = [part for part in parts if len(part.keys)]
        if len(parts) < 2:
            return parts[0] if parts else NO_CELLS
        check_total(sum(part.total_rows for part in parts))
        weighted = any(part.weights is not None for part in parts)
        return cls.collect(
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.weight_pairs() for part in parts]) if weighted else None,
        )

    @property
    def group(self) -> Ints:
        return self.keys >> GROUP_SHIFT

    @property
    def truth(self) -> Ints:
        return (self.keys >> CODE_BITS) & MOST_CODES

    @property
    def pred(self) -> Ints:
        return self.keys & MOST_CODES

    @property
    def amounts(self) -> Ints | Floats:
        """What the matrix shows: weights where there are any, and otherwise rows."""
        return self.rows if self.weights is None else self.weights[:, 0]

    @property
    def squares(self) -> Floats | None:
        """Of the weights of each cell's rows, summed. NaN where that was not kept."""
        return None if self.weights is None else self.weights[:, 2]

    @property
    def has_squares(self) -> bool:
        """Those of weights near the ends of float64 are lost too."""
        squares = self.squares
        return squares is None or bool(((squares > 1e-280) & (squares < 1e280)).all())

    @cached_property
    def total_rows(self) -> int:
        return int(self.rows.sum())

    @property
    def nbytes(self) -> int:
        return _BYTES_PER_CELL * len(self.keys)

    def group_rows(self, groups: int) -> Ints:
        rows = np.zeros(max(groups, 1), np.int64)
        np.add.at(rows, self.group, self.rows)
        return rows[:groups]

    def with_keys(self, keys: Ints) -> "Cells":
        """The same amounts under other keys. Unless those are in order, call `sorted` next."""
        return Cells(keys, self.rows, self.weights)

    def sorted(self) -> "Cells":
        return Cells.collect(self.keys, self.rows, self.weights)

    def where(self, chosen: NDArray[np.bool_] | slice) -> "Cells":
        weights = None if self.weights is None else self.weights[chosen]
        return Cells(self.keys[chosen], self.rows[chosen], weights)

    def weight_pairs(self) -> Floats:
        """A row that was given no weight weighs 1."""
        return as_weights(self.rows, self.rows) if self.weights is None else self.weights

    def recoded(self, labels: Ints | None = None, groups: Ints | None = None) -> "Cells":
        """The cells with each code replaced by its entry in a map. Maps may join codes."""
        labels, groups = (
            None if codes is None or np.array_equal(codes, np.arange(len(codes))) else codes
            for codes in (labels, groups)
        )
        if labels is None and groups is None:
            return self
        keys = pack(
            self.group if groups is None else groups[self.group],
            self.truth if labels is None else labels[self.truth],
            self.pred if labels is None else labels[self.pred],
        )
        return Cells.collect(keys, self.rows, self.weights)

    def of_groups(self, start: int, stop: int) -> "Cells":
        """Some groups' cells, numbered from 0."""
        first = start << GROUP_SHIFT
        part = slice(*np.searchsorted(self.keys, [first, stop << GROUP_SHIFT]))
        weights = None if self.weights is None else self.weights[part]
        return Cells(self.keys[part] - first, self.rows[part], weights)

    def ungrouped(self) -> "Cells":
        """The cells of all groups together, as group 0."""
        if not len(self.keys) or self.keys[-1] >> GROUP_SHIFT == 0:
            return self
        # In parts, since sorting takes several times the memory of the cells.
        spans = (slice(at, at + _CELLS_AT_ONCE) for at in range(0, len(self.keys), _CELLS_AT_ONCE))
        parts = (self.where(span) for span in spans)
        return Cells.merged([x.with_keys(x.keys & (1 << GROUP_SHIFT) - 1).sorted() for x in parts])

    def same_as(self, other: "Cells") -> bool:
        """Equal counts, and weights that agree to 1e-12."""
        return (
            np.array_equal(self.keys, other.keys)
            and np.array_equal(self.rows, other.rows)
            and (
                (self.weights is None and other.weights is None)
                or np.allclose(self.amounts, other.amounts, rtol=1e-12, atol=0)
            )
        )


NO_CELLS = Cells(np.zeros(0, np.int64), np.zeros(0, np.int64))
