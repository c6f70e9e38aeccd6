"""The loop that sums the products of each sentence's or image's counts."""

import numpy as np

from fourfold.kernels.runtime.dtypes import Integers, Reals
from fourfold.kernels.runtime.jit import kernel


@kernel
def add_products(
    lines: Integers,
    amounts: Reals,
    ends: Integers,
    groups: Integers,
    columns: Integers,
    out_totals: Reals,
    out_seen: Integers,
    out: Reals,
) -> None:
    """Each entry adds its amount to a line, and an item's entries stop at its end.

    `groups` and `columns` are by line. For each two lines of one item and group, `out` gets 1 and
    the product of their totals. The other outputs are scratch, and the totals start at 0.
    """
    start = 0
    for end in ends:
        seen = 0
        for entry in range(start, end):
            line, amount = np.uint64(lines[np.uint64(entry)]), amounts[np.uint64(entry)]
            out_seen[np.uint64(seen)] = line
            seen += (out_totals[line] == 0) & (amount > 0)
            out_totals[line] += amount
        # One loop for all pairs, since the end of each loop is mispredicted.
        first = second = 0
        while first < seen:
            ours, theirs = (
                np.uint64(out_seen[np.uint64(first)]),
                np.uint64(out_seen[np.uint64(second)]),
            )
            if groups[ours] == groups[theirs]:
                column = np.uint64(columns[theirs])
                out[ours, column, 0] += 1
                out[ours, column, 1] += out_totals[ours] * out_totals[theirs]
            goes_on = second + 1 < seen
            first, second = first + (not goes_on), (second + 1) * goes_on
        for first in range(seen):
            out_totals[np.uint64(out_seen[np.uint64(first)])] = 0
        start = end
