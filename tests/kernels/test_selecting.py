"""The kernels for choosing rows, beside NumPy."""

import numpy as np
import pytest

from fourfold.kernels.selecting import copy_kept, count_edges_reached, look_up_flags


@pytest.mark.parametrize("rows", [0, 1, 2100])
def test_they_equal_numpy(rows):
    rng = np.random.default_rng(rows)
    values, places = rng.integers(-2, 40, rows), np.empty(rows, np.uint16)
    for count in (0, 1, 2, 3, 4, 5, 6, 7, 12, 19):
        count_edges_reached(values, edges := 2 * np.arange(count), places)
        assert np.array_equal(places, edges.searchsorted(values, "right"))
    flags, is_kept = rng.integers(0, 2, 9, np.uint8), np.empty(rows, np.uint8)
    look_up_flags(places, flags, is_kept)
    assert np.array_equal(is_kept, flags.take(places, mode="clip"))
    copy_kept(places, is_kept, kept := np.empty(int(is_kept.sum()) + 1, np.uint16))
    assert np.array_equal(kept[:-1], places[is_kept == 1])
