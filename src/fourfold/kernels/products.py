"""The loop that sums the products of each sentence's or image's counts."""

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
            line = lines[entry]
            out_seen[seen] = line
            seen += (out_totals[line] == 0) & (amounts[entry] > 0)
            out_totals[line] += amounts[entry]
        for first in range(seen):
            ours = out_seen[first]
            for second in range(seen):
                theirs = out_seen[second]
                if groups[ours] == groups[theirs]:
                    out[ours, columns[theirs], 0] += 1
                    out[ours, columns[theirs], 1] += out_totals[ours] * out_totals[theirs]
        for first in range(seen):
            out_totals[out_seen[first]] = 0
        start = end
