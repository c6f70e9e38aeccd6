"""Pages on a device, and their way to the host."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from fourfold.device.backends import read_or_step_down
from fourfold.device.batch import DeviceBatch, uploaded
from fourfold.device.blocks import RowBlock
from fourfold.device.forms import BatchPlan, Form, Landed, Parcel
from fourfold.device.rules import CLEAR, FAULT_PARTS, NOWHERE, Destination
from fourfold.device.sketch import DeviceSketch
from fourfold.errors import FourfoldError, warn
from fourfold.inputs.arrays import Array


@dataclass(slots=True)
class Slot:
    """One batch's place in a page."""

    plan: BatchPlan
    end: int
    number: int | None
    """None for a batch whose caller has waited, and so knows of any fault."""
    is_whole: bool = False
    """Whether all of it was read, as it may not be under Ctrl-C."""


class Manifest:
    """The batches of one shipment, and their fault words."""

    def __init__(self, form: Form, slots: int) -> None:
        self.form, self.slots = form, list[Slot]()
        self.doubts: dict[str, Tensor] = {}
        self.faults = torch.full((slots, FAULT_PARTS), CLEAR, device=form.device)

    def has_room(self, form: Form, end: int) -> bool:
        """For one more batch, whose entries end there."""
        # Made under inference mode, a tensor cannot be written to outside it.
        if self.faults.is_inference() and not torch.is_inference_mode_enabled():
            return False
        return form is self.form and len(self.slots) < form.slots and end <= form.shared_capacity

    def test_shape(self, batch: DeviceBatch, plan: BatchPlan) -> None:
        """Of the last batch."""
        while plan.doubts:
            message, test = plan.doubts.pop()
            self.doubts[message] = test(batch)
        if plan.refusal:
            self.faults[len(self.slots) - 1].masked_fill_(plan.refusal[1](batch), 0)

    def last_is_sound(self) -> bool:
        """The one word that a waiting call waits for."""
        return bool(self.faults[len(self.slots) - 1, 0].item() == CLEAR)


def new_page(form: Form, entries: int, slots: int = 1) -> Parcel:
    make = torch.zeros if form.tables else torch.empty
    page = {
        name: make((entries, *shape), dtype=dtype, device=form.device)
        for name, (shape, dtype) in form.columns.items()
    }
    if form.totals:
        size = slots, *form.totals
        page["totals"] = torch.zeros(size, dtype=torch.int32, device=form.device)
    return page


def write_block(batch: DeviceBatch, plan: BatchPlan, block: RowBlock, to: Destination) -> None:
    """Read one block. The batch's truth and pred are flat."""
    if batch.by or batch.weights is not None or "scores" in to.columns:
        entries = slice(to.at, to.at + (plan.entries if to.item_rows else block.rows))
        given = {f"by {name}": column for name, column in batch.by.items()}
        for name, column in (given | {"weights": batch.weights}).items():
            if column is not None:
                flat = column.detach().reshape(-1)
                to.columns[name][entries] = flat if to.item_rows else _spread(flat, plan, block)
        if "scores" in to.columns:
            part = to.columns["scores"][entries]
            part.view(*block.sizes, -1).copy_(block.of(batch.scores, part.shape[1]))
    read_or_step_down(plan, batch, block, to)


def _spread(values: Tensor, plan: BatchPlan, block: RowBlock) -> Tensor:
    """A value for each row of the block, where there may be only one for each item."""
    if (repeat := plan.block.rows // len(values)) == 1:
        return block.part_of(values)
    rows = torch.arange(block.first, block.first + block.rows, device=values.device)
    return values.index_select(0, rows // repeat)


def without_bad_batches(page: Parcel, manifest: Manifest) -> Parcel:
    """The entries that are in use, where those of a bad batch count nowhere."""
    slots, ends = manifest.slots, [0, *(slot.end for slot in manifest.slots)]
    places = np.stack([np.diff(ends), [not slot.is_whole for slot in slots]])
    sizes, is_cut = uploaded(places, manifest.form.device)
    is_bad = (manifest.faults[: len(slots), 0] != CLEAR) | (is_cut > 0)
    used = {name: column[: ends[-1]] for name, column in page.items()}
    if "totals" in page:
        used["totals"] = page["totals"][: len(slots)].masked_fill(is_bad[:, None, None], 0)
    is_bad = is_bad.repeat_interleave(sizes, output_size=ends[-1])
    is_bad = is_bad[:, None] if manifest.form.tables else is_bad
    return used | {"cells": used["cells"].masked_fill(is_bad, NOWHERE)}


def packed(
    plan: BatchPlan, page: Parcel, sketch: DeviceSketch | None
) -> tuple[Parcel, DeviceSketch | None]:
    """A page's parcel, on its way to the host, and the sketch with its scores."""
    parcel, sketch = (
        plan.form.reduced(plan.kernels, page, sketch) if plan.form.reduces else (page, sketch)
    )
    return {name: _sent(part) for name, part in parcel.items()}, sketch


def _sent(tensor: Tensor) -> Tensor:
    return tensor.to("cpu", non_blocking=True)


class Shipment:
    """Parcels that are being copied to the host, behind whatever else the device has to do."""

    def __init__(self, manifest: Manifest, parcels: list[Parcel], keys: dict[str, Array]) -> None:
        self.form, self._slots, self._parcels = manifest.form, manifest.slots, parcels
        self._keys, self._faults = keys, _sent(manifest.faults[: len(manifest.slots)])
        self._doubts = {message: _sent(flag) for message, flag in manifest.doubts.items()}
        self.landing = getattr(torch, self.form.device.type).Event()
        self.landing.record()

    def commit(self) -> dict[int | None, str]:
        """Wait for it if need be. Returns what was wrong with each batch that was dropped."""
        self.landing.synchronize()
        faults = self._faults.numpy()
        is_clear = (faults[:, 0] == CLEAR).tolist()
        bad = {at: x for at, x in enumerate(self._slots) if not (is_clear[at] and x.is_whole)}
        dropped: dict[int | None, str] = {
            slot.number: slot.plan.problem(faults[at])
            for at, slot in bad.items()
            if slot.number is not None and slot.is_whole
        }
        good = [at for at in range(len(self._slots)) if at not in bad]
        parcels = [self._landed(parcel) for parcel in self._parcels]
        try:
            self.form.commit(parcels if good else [])
        except FourfoldError as error:
            if self.form.reduces or len(self._slots) == 1:
                dropped |= {self._slots[at].number: str(error) for at in good}
            else:
                dropped |= dict(self._one_by_one(parcels[0], good))
        return dropped

    def warn(self) -> None:
        for message, flag in self._doubts.items():
            if flag.numpy():
                warn(message)

    def _landed(self, parcel: Parcel) -> Landed:
        landed = {name: part.numpy() for name, part in parcel.items()}
        return landed | {f"by {x}": keys[landed[f"by {x}"]] for x, keys in self._keys.items()}

    def _one_by_one(self, parcel: Landed, good: list[int]) -> Iterator[tuple[int | None, str]]:
        """So that only the batches that pass a limit are lost."""
        spans = list(pairwise([0, *(slot.end for slot in self._slots)]))
        for at in good:
            try:
                self.form.commit([{name: part[slice(*spans[at])] for name, part in parcel.items()}])
            except FourfoldError as error:
                yield self._slots[at].number, str(error)
