"""Choosing rows, and placing numbers among edges."""

import numpy as np

from fourfold.kernels.runtime.dtypes import Bytes, Integers
from fourfold.kernels.runtime.jit import kernel


@kernel
def look_up_flags(codes: Integers, flags: Bytes, out: Bytes) -> None:
    """A code beyond the flags, as a null may have, takes the last."""
    last = np.uint64(len(flags) - 1)
    for row in range(len(out)):
        out[row] = flags[min(np.uint64(codes[row]), last)]


@kernel
def copy_kept(values: Integers, is_kept: Bytes, out: Integers) -> None:
    """`out` has one spare place, since each value is written before it is judged."""
    done = np.uint64(0)
    for row in range(len(values)):
        out[done] = values[row]
        done += np.uint64(is_kept[row])


@kernel
def count_edges_reached(values: Integers, edges: Integers, out: Integers) -> None:
    """A binary search with no branch to mispredict. The edges ascend, and there is at least one."""
    for row in range(len(values)):
        value, low, size = values[row], np.uint64(0), np.uint64(len(edges))
        while size > np.uint64(1):
            half = size >> np.uint64(1)
            low += half * np.uint64(edges[low + half] <= value)
            size -= half
        out[row] = low + np.uint64(edges[low] <= value)
