"""Choosing rows, and placing numbers among edges."""

import numpy as np

from fourfold.kernels.runtime.dtypes import Bytes, Integers
from fourfold.kernels.runtime.jit import kernel

_BLOCK = 2048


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
    """An edge at a time, in vectors. For a few, that beats a search and its wrong guesses."""
    for start in range(0, len(values), _BLOCK):
        block, places = values[start : start + _BLOCK], out[start : start + _BLOCK]
        for row in range(len(block)):
            places[row] = 0
        for at in range(len(edges)):
            edge = edges[at]
            for row in range(len(block)):
                places[row] += edge <= block[row]
