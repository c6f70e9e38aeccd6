"""The arguments of an update as tensors on one device."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fourfold.inputs.arrays import Array, as_array, on_a_device
from fourfold.inputs.columns import UNNAMED, Column, GivenColumns
from fourfold.inputs.label_sets import distinct

DEVICE_TYPES = ("cuda", "mps", "cpu")
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


class ForTheHost(Exception):
    """The batch is not one that a device can count. The host will, or will say what is wrong."""


class DeviceBatch(NamedTuple):
    truth: Tensor
    pred: Tensor | None
    scores: Tensor | None
    weights: Tensor | None
    by: dict[str, Tensor]
    keys: dict[str, Array]
    """For each group column that is not of integers, the keys that its codes stand for."""
    lane: tuple[torch.device, int]
    """The device, and the stream that is current there."""
    waits: bool
    """Whether its caller must. Another library may reuse its arrays' memory on its own stream."""

    @classmethod
    def of(cls, given: GivenColumns) -> "DeviceBatch":
        """On the device of the scores, or else of the predictions."""
        truth, pred, scores, weights, by, *_ = given
        if scores is None:
            pred = leader = _as_tensor(pred)
        else:
            scores = leader = _as_tensor(scores)
        device = leader.device
        if device.type not in DEVICE_TYPES:
            raise ForTheHost
        groups, keys = ({}, {}) if by is None else _groups(by, device)
        waits = _has_foreign(given)
        if groups:
            waits |= bool(keys) or (isinstance(by, Mapping) and _has_foreign(by.values()))
        lane = device, _stream_of(device) if leader.is_cuda else 0
        pred = None if pred is None else _moved(pred, device)
        weights = None if weights is None else _moved(weights, device)
        return cls(_moved(truth, device), pred, scores, weights, groups, keys, lane, waits)

    @property
    def device(self) -> torch.device:
        return self.truth.device

    def signature(self) -> Hashable:
        """All that a plan depends on."""
        truth, pred, scores, weights, by, _, lane, _ = self
        return (
            (lane, truth.shape, truth.dtype),
            pred is not None and (pred.shape, pred.dtype),
            scores is not None and (scores.shape, scores.dtype, scores.stride()),
            weights is not None and (weights.shape, weights.dtype),
            tuple([(name, column.shape) for name, column in by.items()]),
        )

    def stand_ins(self) -> GivenColumns:
        """Zeros of the same shapes that take no memory, to go through the host's own checks."""
        scores_are_odd = self.scores is not None and self.scores.dtype not in FLOATS
        others = [x.dtype for x in (self.truth, self.pred, self.weights) if x is not None]
        if scores_are_odd or not {*others} <= {*FLOATS, *INTEGERS, torch.bool}:
            raise ForTheHost
        if not all(x.numel() for x in self[:3] if x is not None):
            raise ForTheHost
        truth, pred, scores, weights = (None if x is None else _zeros_like(x) for x in self[:4])
        by = {name: _zeros_like(column) for name, column in self.by.items()}
        return GivenColumns(truth, pred, scores, weights, by or None)


def _stream_of(device: torch.device) -> int:
    """As Triton asks. The public way makes an object, which is slow beside a small batch."""
    return int(torch._C._cuda_getCurrentRawStream(device.index))  # noqa: SLF001


def _has_foreign(columns: Iterable[object]) -> bool:
    return any(on_a_device(x) for x in columns if x is not None and not isinstance(x, Tensor))


def _zeros_like(tensor: Tensor) -> Array:
    return np.broadcast_to(np.float32(0), tensor.shape)


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def uploaded(values: Array | Tensor, device: torch.device) -> Tensor:
    """A copy on the device. Only one from pinned memory does not wait for the device's work."""
    tensor = values.detach() if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
    dtype = widest_float(device) if tensor.dtype == torch.float64 else tensor.dtype
    if device.type != "cuda":
        return tensor.to(dtype).to(device)
    pinned = torch.empty(tensor.shape, dtype=dtype, device="cpu", pin_memory=True)
    return pinned.copy_(tensor).to(device, non_blocking=True)


def _as_tensor(value: Any) -> Tensor:
    if type(value) is not Tensor:
        if not isinstance(value, Tensor):
            try:
                value = torch.from_dlpack(value)
            except (AssertionError, BufferError, RuntimeError, TypeError, ValueError):
                raise ForTheHost from None
        elif type(value).__torch_dispatch__ is Tensor.__torch_dispatch__:
            value = value.as_subclass(Tensor)
        else:
            raise ForTheHost  # Such as a DTensor, which has no memory of its own.
    if value.layout is not torch.strided or value.is_nested:
        raise ForTheHost
    return value


def _moved(value: object, device: torch.device) -> Tensor:
    if isinstance(value, Tensor) or on_a_device(value):
        tensor = _as_tensor(value)
        if tensor.device == device:
            return tensor
        return uploaded(tensor, device) if tensor.is_cpu else tensor.to(device, non_blocking=True)
    numbers = _numbers(value, "biuf")
    if numbers is None:
        raise ForTheHost
    return uploaded(numbers, device)


def _numbers(value: object, kinds: str) -> Array | None:
    if not (isinstance(value, list | tuple) or type(value) is np.ndarray):
        value = as_array(value, "a column") if hasattr(value, "__len__") else None
    if type(value) is np.ndarray and value.dtype != object:
        array = value
    elif getattr(value, "null_count", 0) or isinstance(value, np.ma.MaskedArray):
        return None
    else:
        try:
            array = np.array(value)
        except (ValueError, TypeError, RuntimeError):
            return None
    fits = array.dtype.kind in kinds and array.dtype.isnative and array.itemsize <= 8
    return array if fits else None


def _groups(by: object, device: torch.device) -> tuple[dict[str, Tensor], dict[str, Array]]:
    groups, keys = {}, {}
    for name, column in by.items() if isinstance(by, Mapping) else [(UNNAMED, by)]:
        if not hasattr(column, "__len__") or hasattr(column, "columns"):
            raise ForTheHost
        if isinstance(column, Tensor) or on_a_device(column):
            is_whole = _as_tensor(column).dtype in INTEGERS
        else:
            is_whole = _numbers(column, "i") is not None
        if not is_whole:
            read = Column(column, "by")
            if len(read.chunks) > 1:
                raise ForTheHost
            codes, values = distinct(read.chunks[0])
            column, keys[str(name)] = codes.reshape(read.shape), np.fromiter(values, object)
        groups[str(name)] = _moved(column, device)
    return groups, keys
