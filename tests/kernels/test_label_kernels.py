"""Each kernel against its naive twin, on inputs that end at a page that may not be read."""

import ctypes
import mmap
import sys

import numpy as np
import pyarrow as pa
import pytest
from support import naive

from fourfold.inputs.coding import encode
from fourfold.kernels.counting import (
    NARROW_CELLS,
    WIDE_CELLS,
    count_cells,
    count_known,
    count_packed,
    count_two_classes,
)
from fourfold.kernels.deciding import apply_threshold, argmax_planes, argmax_rows
from fourfold.kernels.encoding import encode_bytes, mark_nulls

SIZES = [1, 7, 31, 32, 33, 63, 64, 65, 127, 128, 129, 1000, 2049, 5000]
random = np.random.default_rng(0)


def guarded(array):
    """A copy after whose last byte any read crashes. Bounds checks do not see wide loads."""
    if sys.platform == "win32":
        return array
    size = -(-max(array.nbytes, 1) // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    end = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(end, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize(
    ("dtype", "places", "bytewise"),
    [("u1", NARROW_CELLS, False), ("u8", WIDE_CELLS, False), ("u8", WIDE_CELLS, True)],
)
def test_count_cells(dtype, places, bytewise):
    for rows in [*SIZES, 40_000]:
        truth, pred = (guarded(random.integers(3, 11, rows).astype(dtype)) for _ in range(2))
        copy_bits, carries = (0, np.zeros(rows // 32 + 2, np.uint32)) if bytewise else (2, None)
        out = np.zeros(96, np.uint8) if bytewise else np.zeros(256, np.uint32)
        arguments = None, None, (3, 3, 0), (3, 3, 0), copy_bits, places, carries
        assert count_cells(truth, pred, *arguments, out) == rows
        counts = out.astype(int)
        if bytewise:
            np.add.at(counts, carries[1 : carries[0] + 1], 256)
        table = counts[: 64 << copy_bits].reshape(8, 8, -1).sum(axis=2)
        if bytewise:
            table += np.diag(counts[64:].reshape(8, 4).sum(axis=1))
        found = {(t + 3, p + 3): table[t, p] for t, p in zip(*table.nonzero(), strict=True)}
        assert found == naive.cells(truth, pred)[0]
        for column, stray in ((truth, 11), (pred, 2), (pred, np.iinfo(dtype).max)):
            row = random.integers(rows)
            kept, column[row] = column[row], stray
            assert count_cells(truth, pred, *arguments, out) <= row
            column[row] = kept


def test_count_cells_with_groups_and_weights():
    for rows in SIZES:
        truth, pred, by = (guarded(random.integers(0, 4, rows, np.uint64)) for _ in range(3))
        weights, out = guarded(random.random(rows).round(1)), np.zeros(4 * 64)
        arguments = truth, pred, by, weights, (0, 0, 0), (2, 2, 2), 0, WIDE_CELLS, None, out
        assert count_cells(*arguments) == rows
        table = out.reshape(4, 4, 4, 4)
        found = {
            (t, p, g): table[g, t, p, :2].sum()
            for g, t, p in zip(*table[..., 2].nonzero(), strict=True)
        }
        assert found == pytest.approx(naive.cells(truth, pred, weights, by)[0], rel=5e-16, abs=0)
        by[-1] = 4
        assert count_cells(*arguments) < rows


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
@pytest.mark.parametrize("share", [0.5, 1])
def test_count_two_classes(dtype, share):
    for rows in [*SIZES, 40_000]:
        truth, pred = (guarded((random.random(rows) < share).astype(dtype)) for _ in range(2))
        out = np.zeros(3, np.uint64)
        assert count_two_classes(truth, pred, out) == rows
        assert out.tolist() == [sum(each.tolist()) for each in (truth, pred, truth & pred)]
        pred[row := random.integers(rows)] = 2
        assert count_two_classes(truth, pred, out) <= row


@pytest.mark.parametrize("offsets", [(0, 0), (3, 7)])
def test_count_packed(offsets):
    for rows in SIZES:
        flags = [random.random(rows + offset) < 0.5 for offset in offsets]
        truth, pred = (guarded(np.packbits(each, bitorder="little")) for each in flags)
        out = np.zeros(3, np.uint64)
        count_packed(truth, offsets[0], pred, offsets[1], rows, out)
        t, p = flags[0][offsets[0] :], flags[1][offsets[1] :]
        assert out.tolist() == [t.sum(), p.sum(), (t & p).sum()]


def test_count_known_counts_all_or_nothing():
    lookup, table = np.array([-1, 9, 0, 0, 1, -1, 0, -1]), np.zeros((2, 2), np.int64)
    assert count_known(np.array([-1, 1, 9, 1]), np.array([1, 1, 77, -1]), lookup, table)
    for stray in (0, 2, -2, 9, 2**62, -(2**63)):
        assert not count_known(np.array([1, 9, 1]), np.array([1, 1, stray]), lookup, table)
    assert (table.tolist(), lookup[2]) == ([[1, 1], [1, 0]], 1)


def tied_scores(shape, dtype):
    choices = [-np.inf, -1.0, -0.0, 0.0, 1.0, 2.0, np.inf, np.nan]
    rare = 0.3 / shape[1]
    odds = np.array([0.2, 0.2, 0.2, 0.2, 3 * rare, 2 * rare, rare, rare])
    scores = random.choice(choices, shape, p=odds / odds.sum()).astype(dtype)
    scores[0] = np.where(random.random(shape[1:]) < 0.5, -np.inf, scores[0].clip(max=-np.inf))
    return scores


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_argmax_rows(dtype):
    for classes in [*range(2, 36), 63, 64, 65, 100, 1000]:
        scores, out = tied_scores((60, classes), dtype), np.zeros(60, np.uint32)
        any_nan = argmax_rows(guarded(scores).ravel(), classes, out)
        assert out.tolist() == [naive.argmax(row) for row in scores.tolist()]
        assert any_nan == np.isnan(scores).any()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_argmax_planes(dtype):
    for classes, plane, first in [(2, 3, 0), (3, 8, 5), (19, 77, 80), (4, 1300, 1)]:
        scores = tied_scores((3, classes, plane), dtype)
        out = np.zeros(3 * plane - first, np.uint8)
        any_nan = argmax_planes(guarded(scores).ravel(), classes, plane, first, out)
        rows = scores.transpose(0, 2, 1).reshape(-1, classes)[first:]
        assert out.tolist() == [naive.argmax(row) for row in rows.tolist()]
        assert any_nan == np.isnan(rows).any()


def test_a_score_is_widened_before_it_meets_the_threshold():
    scores, out = guarded(np.array([0.1, 0.7, 0.8, np.nan], np.float32)), np.zeros(4, np.uint8)
    assert apply_threshold(scores, 0.7, out)
    assert out.tolist() == [0, 0, 1, 2]


def near_twins():
    """Strings of every size that differ in one byte, a trailing zero included."""
    words = [b"a" * size for size in range(42)] + [b"a" * size + b"\0" for size in range(42)]
    words += [
        b"a" * at + b"b" + b"a" * (n - at) for n in (7, 14, 15, 16, 40) for at in range(n + 1)
    ]
    return [words[at] for at in random.integers(0, len(words), 3000)]


def test_encode_bytes_between_offsets():
    words = near_twins()
    for last in (b"", b"a", b"a" * 9, b"a" * 15, b"a" * 16):
        values = [*words, last, last]
        data = guarded(np.frombuffer(b"".join(values), np.uint8))
        offsets = guarded(np.cumsum([0, *map(len, values)], dtype=np.int32))
        out, found = np.zeros(len(values), np.uint16), np.zeros((250, 3), np.int64)
        done = encode_bytes(data, 0, offsets, None, np.zeros(4 * 256, np.uint64), found, out)
        assert done == (len(values), len(set(values)))
        assert out.tolist() == naive.numbering(values)


@pytest.mark.parametrize("kind", [pa.binary_view(), pa.large_binary(), "S3", "S41"])
def test_other_layouts_of_strings(kind):
    values = near_twins()
    array = guarded(np.array(values, kind)) if isinstance(kind, str) else pa.array(values, kind)
    expected = array[5:].tolist()
    coded = encode(array[5:], 1000)
    assert coded.codes.tolist() == naive.numbering(expected)
    assert coded.lookup(np.arange(len(set(expected)))) == list(dict.fromkeys(expected))


@pytest.mark.parametrize("dtype", ["u1", "u8"])
def test_mark_nulls(dtype):
    for rows in SIZES:
        flags = random.random(rows + 5) < 0.7
        flags[-1] = True
        codes = guarded(np.where(flags[5:], random.integers(2, 6, rows), 200).astype(dtype))
        valid, out = guarded(np.packbits(flags, bitorder="little")), np.zeros(rows, np.uint16)
        assert mark_nulls(codes, 2, valid, 5, 4, out)
        assert out.tolist() == [x - 2 if x < 200 else 4 for x in codes.tolist()]
        codes[random.choice(np.flatnonzero(flags[5:]))] = 6
        assert not mark_nulls(codes, 2, valid, 5, 4, out)
