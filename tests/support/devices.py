"""Tensors on CUDA where there is one. Elsewhere, CPU tensors that say they are not."""

from contextlib import contextmanager, nullcontext

import numpy as np
import pytest

import fourfold as ff

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

import fourfold.torch  # noqa: E402
from fourfold.device import backends  # noqa: E402

HAS_CUDA = torch.cuda.is_available()
KERNELS = {"triton": "fourfold.device.launching", "portable": "fourfold.device.portable"}


class Remote(torch.Tensor):
    is_cpu = False


def moved(value):
    """Whatever is numbers, on the device, with the strides that it had."""
    if isinstance(value, dict):
        return {name: moved(each) for name, each in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        value = torch.from_numpy(value)
    if not isinstance(value, torch.Tensor):
        return value
    device = "cuda" if HAS_CUDA else "cpu"
    copy = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=device)
    return copy.copy_(value) if HAS_CUDA else copy.copy_(value).as_subclass(Remote)


def use_only(monkeypatch, kernels):
    if kernels == "triton":
        pytest.importorskip("triton")
    monkeypatch.setattr(backends, "kernel_modules", lambda device: [KERNELS[kernels]])


def no_host(monkeypatch, counter):
    """Make it an error for the host to be given a batch."""

    def refuse(columns):
        raise AssertionError("the batch was left to the host")

    monkeypatch.setattr(counter._accumulator, "update", refuse)
    return counter


class _Waits(TorchDispatchMode):
    """Refuses the operations that would wait on CUDA, since their size or result is a value."""

    NAMES = ("_local_scalar_dense", "nonzero", "bincount", "unique", "masked_select", "equal")

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name, options = operation.__name__, options or {}
        by_mask = name.startswith("index.") and any(x.dtype == torch.bool for x in arguments[1])
        unsized = "repeat_interleave.Tensor" in name and options.get("output_size") is None
        assert not (by_mask or unsized or any(x in name for x in self.NAMES)), f"{name} waits"
        return operation(*arguments, **options)


@contextmanager
def never_waiting(monkeypatch):
    """Without CUDA, nothing lands within this, and waiting for it is an error."""

    def refuse(event):
        raise AssertionError("the host waited")

    with monkeypatch.context() as patch, nullcontext() if HAS_CUDA else _Waits():
        if HAS_CUDA:
            torch.cuda.set_sync_debug_mode("error")
        else:
            patch.setattr(torch.cpu.Event, "query", lambda event: False)
            patch.setattr(torch.cpu.Event, "synchronize", refuse)
        try:
            yield
        finally:
            if HAS_CUDA:
                torch.cuda.set_sync_debug_mode("default")


def unawaited(counter, **columns):
    fourfold.torch.update(counter, wait=False, **columns)


def assert_alike(ours, hosts, tolerance, on_edges=0):
    """Equal counts and ranks, and sums within the tolerance, but for rows on a bin's edge."""
    assert (ours.rows, ours.skipped, repr(ours.labels)) == (
        hosts.rows,
        hosts.skipped,
        repr(hosts.labels),
    )
    ours, hosts = (ff.core.snapshot.reader_of(each).tally for each in (ours, hosts))
    assert ours.header.meaning(ours.rows > 0) == hosts.header.meaning(hosts.rows > 0)
    assert ours.header.hints == hosts.header.hints
    for name in ("cells", "outcomes", "sizes", "ranking"):
        if theirs := getattr(hosts, name, None):
            mine = getattr(ours, name)
            assert mine.same_as(theirs), name
            mine, theirs = (getattr(x, "cells", x).weight_pairs()[:, 2] for x in (mine, theirs))
            np.testing.assert_allclose(mine, theirs, rtol=1e-12, err_msg=name)
    assert (ours.scores is None) == (hosts.scores is None)
    for part in ("whole", "groups") if hosts.scores else ():
        mine, theirs = getattr(ours.scores, part), getattr(hosts.scores, part)
        if theirs is None:
            continue
        near = {"rtol": tolerance, "atol": tolerance}
        np.testing.assert_allclose(mine.sums.sum(-1), theirs.sums.sum(-1), **near)
        np.testing.assert_allclose(mine.squares, theirs.squares, **near)
        np.testing.assert_allclose(mine.excess, theirs.excess, **near)
        calibration = mine.calibration.sum(-1), theirs.calibration.sum(-1)
        np.testing.assert_allclose(*calibration, tolerance, tolerance + on_edges)
        layout = hosts.header.layout
        if hosts.header.settings.score_type == "logit" and layout and not layout.single:
            # Margins may differ in their last bit, which parts a tie.
            sizes = [x.sketches.rows.sum(0) for x in (mine, theirs)]
            np.testing.assert_array_equal(*sizes)
        else:
            assert mine.sketches.same_as(theirs.sketches)
