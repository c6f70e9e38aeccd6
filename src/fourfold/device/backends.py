"""Which kernels read a batch: Triton's, the portable ones, or else the host's."""

import os
from collections.abc import Callable, Hashable, Mapping
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import numpy as np
import torch

from fourfold.device import portable
from fourfold.device.batch import DeviceBatch, ForTheHost
from fourfold.device.blocks import RowBlock
from fourfold.device.forms import BatchPlan
from fourfold.device.rules import Destination
from fourfold.errors import warn

_TRITON = "fourfold.device.launching"
_chosen: dict[Hashable, ModuleType | None] = {}
_without_triton: set[torch.device] = set()


def kernel_modules(device: torch.device) -> list[str]:
    can_run = device.type == "cuda" or os.environ.get("TRITON_INTERPRET") == "1"
    has_triton = can_run and device not in _without_triton and find_spec("triton")
    return [_TRITON, portable.__name__] if has_triton else [portable.__name__]


def trusted_kernels(
    device: torch.device, sort: Hashable, try_out: Callable[[ModuleType], None]
) -> ModuleType | None:
    """The first that count a sort of batch as the host does. Each sort is tried once."""
    names = kernel_modules(device)
    if (key := (device, sort, *names)) not in _chosen:
        kernels = None
        while names and not kernels:
            name = names.pop(0)
            try:
                try_out(kernels := import_module(name))
            except (ForTheHost, torch.cuda.OutOfMemoryError):
                raise
            except Exception as error:
                kernels = None
                _step_down(device, name, error)
        _chosen[key] = _chosen[device, sort, *kernel_modules(device)] = kernels
    return _chosen[key]


def read_or_step_down(
    plan: BatchPlan, batch: DeviceBatch, block: RowBlock, to: Destination
) -> None:
    """Other sizes may need another build of a Triton kernel. One that fails has written nothing."""
    try:
        plan.form.read(plan.kernels, batch, block, to)
    except Exception as error:
        if plan.kernels is portable or plan.is_a_trial:
            raise
        _step_down(plan.form.device, _TRITON, error)
        plan.kernels = portable
        plan.form.read(portable, batch, block, to)


def _step_down(device: torch.device, name: str, error: Exception) -> None:
    cause = ": ".join([type(error).__name__, *str(error).strip().splitlines()[-1:]])
    if name == _TRITON:
        _without_triton.add(device)
        what, instead = "Triton kernels", "plain torch operations count there, more slowly"
    else:
        what, instead = "plain torch kernels", "such batches are copied to the host"
    warn(f"fourfold's {what} failed on {device} ({cause}), so {instead}.")


def require_alike(ours: object, hosts: object, name: str = "") -> None:
    """Of two saved states: equal counts, and sums that agree as float32 lets them."""
    if isinstance(ours, Mapping) and isinstance(hosts, Mapping):
        for key in hosts:
            require_alike(ours.get(key), hosts[key], f"{name} {key}")
        return
    if isinstance(ours, np.ndarray) and isinstance(hosts, np.ndarray):
        tolerance = 1e-4 * (hosts.dtype.kind == "f")
        agree = ours.shape == hosts.shape and np.allclose(ours, hosts, tolerance, tolerance)
    else:
        agree = type(ours) is type(hosts) and ours == hosts
    if not agree:
        raise ArithmeticError(f"on a trial batch, the{name} differ from the host's")
