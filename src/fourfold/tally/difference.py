"""Subtracting an earlier tally from a later one: merge with its negation, and see what is left."""

from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from fourfold.errors import FourfoldError
from fourfold.tally.cells import Cells
from fourfold.tally.merge import merge
from fourfold.tally.protocol import Aligned, T, amended
from fourfold.tally.sketch import merge_sketches


def negated(cells: Cells) -> Cells:
    weights = None if cells.weights is None else -cells.weights
    return replace(cells, rows=-cells.rows, weights=weights)


def remainder(later: T, minus_earlier: T) -> T:
    """From an earlier tally whose cells are negated. Cells of 0 rows, or fewer, stay in it."""
    for part in (later, minus_earlier):
        if part.weighted or part.header.settings.score_type:
            raise FourfoldError(
                f"Snapshots with {'weights' if part.weighted else 'scores'} cannot be subtracted "
                "exactly. Reset the counter between them, or use a Monitor's window."
            )
    skipped = {reason: -rows for reason, rows in minus_earlier.header.skipped.items()}
    rest = merge([later, amended(minus_earlier, skipped=skipped)])
    if min(rest.header.skipped.values(), default=0) < 0 or (rest.row_cells.rows < 0).any():
        raise not_earlier()
    return amended(rest, limits=later.header.limits)


def trimmed(tally: T, labels: NDArray[np.bool_]) -> T:
    """With only these labels, and only the groups that have rows."""
    header, groups = tally.header, tally.group_rows() > 0
    header = replace(
        header,
        labels=tuple(compress(header.labels, labels)),
        groups=tuple(compress(header.groups, groups)),
        by=header.by if tally.rows else (),
    )
    part = Aligned(tally, np.cumsum(labels) - 1, np.cumsum(groups) - 1)
    return tally.merged([part], header, merge_sketches)


def not_earlier() -> FourfoldError:
    return FourfoldError(
        "The snapshot on the right has rows that the one on the left lacks, so a count would be "
        "negative. Subtract an earlier snapshot from a later one of the same counter."
    )
