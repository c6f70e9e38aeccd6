"""One counter's batches between a device's kernels and the host's commit."""

from collections import deque
from collections.abc import Hashable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import torch

from fourfold.counting.accumulator import Accumulator
from fourfold.counting.signals import signals_deferred
from fourfold.device.backends import require_alike, trusted_kernels
from fourfold.device.batch import DeviceBatch, ForTheHost, uploaded
from fourfold.device.blocks import cut
from fourfold.device.forms import BatchPlan, Form, Parcel, Planner
from fourfold.device.pages import (
    Manifest,
    Shipment,
    Slot,
    new_page,
    packed,
    without_bad_batches,
    write_block,
)
from fourfold.device.rules import CLEAR, NOWHERE, Destination
from fourfold.device.sketch import DeviceSketch
from fourfold.errors import FourfoldError, listed
from fourfold.inputs.columns import GivenColumns
from fourfold.limits import Limits
from fourfold.tally.scores import whole_budget
from fourfold.tally.sketch import merge_sketches

_MOST_PLANS = 512
_MOST_DROPPED = 1000
_TRIAL_LIMITS = Limits(sketch_bins=8)


@dataclass
class Lane:
    stream: Any = None
    page: Parcel | None = None
    manifest: Manifest | None = None
    sketch: DeviceSketch | None = None

    def current(self) -> Any:
        return nullcontext() if self.stream is None else torch.cuda.stream(self.stream)


class DeviceQueue:
    """Every method needs the accumulator's lock."""

    def __init__(self, accumulator: Accumulator[Any, Any], planner: type[Planner]) -> None:
        self._accumulator, self._planner = accumulator, planner(accumulator)
        self._plans: dict[Hashable, BatchPlan] = {}
        self._lanes: dict[Hashable, Lane] = {}
        self._shipments = deque[Shipment]()
        self._admitted: Form | None = None
        self._dropped: dict[int | None, str] = {}
        self._dropped_count = 0

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def add(self, given: GivenColumns, number: int | None) -> bool:
        """False leaves the batch to the host. With a number, the call need not wait."""
        try:
            batch = DeviceBatch.of(self._planner.prepared(given))
            if not batch.truth.is_cuda or batch.truth.get_device() == torch.cuda.current_device():
                plan = self._admitted_plan(batch)
            else:
                with torch.cuda.device(batch.device):
                    return bool(self.add(given, number))
        except (ForTheHost, FourfoldError):
            return False
        is_counted = self._count(batch, plan, None if plan.waits or batch.waits else number)
        while self._shipments and self._shipments[0].landing.query():
            self._land()
        return is_counted

    def _admitted_plan(self, batch: DeviceBatch) -> BatchPlan:
        if batch.truth.is_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError("A CUDA graph would not replay the counting. Count outside it.")
        if (plan := self._plans.get(signature := batch.signature())) is None:
            plan = self._planner.plan(batch)
            sort = (type(plan.form), plan.form.variant, len(plan.shape), *plan.dtypes.values())
            kernels = trusted_kernels(batch.device, sort, partial(self._try_out, batch, plan))
            if kernels is None:
                raise ForTheHost
            plan.kernels = kernels
            if len(self._plans) > _MOST_PLANS:
                self._plans.clear()
            if plan.lasts:
                self._plans[signature] = plan
        if plan.form is not self._admitted:
            if self._admitted is None or self._admitted.outline != plan.form.outline:
                self.collect()
                plan.form.admit()
            self._admitted = plan.form
        return plan

    def _try_out(self, like: DeviceBatch, plan: BatchPlan, kernels: ModuleType) -> None:
        """On a stream of its own, so that it waits for none of the caller's work."""
        settings, columns = plan.form.sample(like, np.random.default_rng(0))
        curves = not settings.score_type or (settings.curves and plan.form.is_large)
        settings, sample = replace(settings, curves=curves), columns._asdict()
        here, there = (type(self._accumulator)(settings, _TRIAL_LIMITS) for _ in range(2))
        given = {x: torch.from_numpy(sample[x]) for x in plan.dtypes if sample[x] is not None}
        given = {name: tensor.to(plan.dtypes[name]) for name, tensor in given.items()}
        try:
            here.update(GivenColumns(**given))
        except FourfoldError:
            raise ForTheHost from None
        queue = DeviceQueue(there, type(self._planner))
        with Lane(torch.cuda.Stream() if like.truth.is_cuda else None).current():
            moved = {name: uploaded(tensor, like.device) for name, tensor in given.items()}
            batch = DeviceBatch.of(GivenColumns(**moved))
            trial = queue._planner.plan(batch, plan.form.is_large)
            queue._count(batch, replace(trial, kernels=kernels, is_a_trial=True, doubts=[]), 0)
            queue.finish()
        require_alike(there.freeze().to_state(), here.freeze().to_state())

    def _count(self, batch: DeviceBatch, plan: BatchPlan, number: int | None) -> bool:
        if (lane := self._lanes.get(batch.lane)) is None:
            stream = torch.cuda.current_stream() if batch.truth.is_cuda else None
            lane = self._lanes[batch.lane] = Lane(stream)
        flat = batch
        if batch.truth.stride() != (1,) or not (batch.pred is None or batch.pred.stride() == (1,)):
            truth, pred = (
                None if x is None else x.detach().contiguous().view(-1) for x in batch[:2]
            )
            flat = batch._replace(truth=truth, pred=pred)
        form, entries = plan.form, plan.entries
        at_once = number is None and (form.may_pass_a_limit or not plan.lasts)
        if at_once or entries > form.shared_capacity:
            return self._count_apart(batch, flat, plan, number, lane, at_once)
        manifest = lane.manifest
        at = manifest.slots[-1].end if manifest and manifest.slots else 0
        if not (manifest and manifest.has_room(form, at + entries)):
            self._ship(lane)
            lane.page = new_page(form, form.shared_capacity, form.slots)
            manifest, at = Manifest(form, form.slots), 0
            lane.manifest = manifest
        assert lane.page is not None
        place = len(manifest.slots)
        manifest.slots.append(slot := Slot(plan, at + entries, number))
        for block in plan.blocks:
            start = at if plan.item_rows else at + block.first
            to = Destination(lane.page, manifest.faults, place, start, plan.item_rows)
            write_block(flat, plan, block, to)
        manifest.test_shape(batch, plan)
        slot.is_whole = True
        return number is not None or manifest.last_is_sound()

    def _count_apart(
        self,
        batch: DeviceBatch,
        flat: DeviceBatch,
        plan: BatchPlan,
        number: int | None,
        lane: Lane,
        at_once: bool,
    ) -> bool:
        """In pages of its own, none of which counts until all have been read."""
        form, sketch, parcels = plan.form, lane.sketch, []
        manifest = Manifest(form, 1)
        manifest.slots.append(Slot(plan, plan.entries, number, is_whole=True))
        parts = cut(plan.block, form.capacity(plan.kernels))
        pages = [plan.blocks] if form.tables else ([part] for part in parts)
        for blocks in pages:
            page = new_page(form, plan.entries if form.tables else blocks[0].rows)
            for block in blocks:
                write_block(
                    flat, plan, block, Destination(page, manifest.faults, 0, 0, plan.item_rows)
                )
            # A bad row's scores must not become indices.
            page["cells"].masked_fill_(manifest.faults[0, 0] != CLEAR, NOWHERE)
            parcel, sketch = packed(plan, page, sketch)
            parcels.append(parcel)
        manifest.test_shape(batch, plan)
        if number is None and not manifest.last_is_sound():
            return False
        if sketch is not None and number is not None:
            sketch = sketch.unless(manifest.faults[0, 0] != CLEAR, lane.sketch)
        shipment = Shipment(manifest, parcels, batch.keys)
        with signals_deferred():
            if not at_once:
                self._shipments.append(shipment)
            elif shipment.commit():
                return False
            lane.sketch = sketch
        if at_once:
            shipment.warn()
        return True

    def _ship(self, lane: Lane) -> None:
        manifest, sketch, shipments = lane.manifest, lane.sketch, []
        if manifest and manifest.slots and lane.page:
            with lane.current():
                page = without_bad_batches(lane.page, manifest)
                parcel, sketch = packed(manifest.slots[-1].plan, page, sketch)
                shipments.append(Shipment(manifest, [parcel], {}))
        with signals_deferred():
            self._shipments += shipments
            lane.manifest, lane.page, lane.sketch = None, None, sketch

    def _land(self) -> None:
        (shipment := self._shipments[0]).landing.synchronize()
        with signals_deferred():
            dropped = shipment.commit()
            self._shipments.popleft()
            self._dropped_count += len(dropped)
            if len(self._dropped) < _MOST_DROPPED:
                self._dropped |= dropped
        shipment.warn()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def collect(self) -> None:
        """Wait for every batch so far, and commit it. The sketches stay on their devices."""
        for lane in self._lanes.values():
            if lane.manifest:
                self._ship(lane)
        while self._shipments:
            self._land()
        self._admitted = None

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def finish(self) -> None:
        """Leave all that was counted in the accumulator, and raise for any batch that was not."""
        self.collect()
        for key, lane in list(self._lanes.items()):
            tally = None
            if lane.sketch is not None and (tally := self._accumulator.freeze()).scores:
                with lane.current():
                    more = lane.sketch.on_the_host()
                whole, own = tally.scores.whole, np.arange(len(more))
                budget = whole_budget(self._accumulator.limits, len(more))
                if len(whole.sketches.bins):
                    more = merge_sketches([(whole.sketches, own), (more, own)], len(more), budget)
                scores = replace(tally.scores, whole=replace(whole, sketches=more))
                tally = replace(tally, scores=scores)
            with signals_deferred():
                if tally is not None:
                    self._accumulator.restore(tally)
                del self._lanes[key]
        if self._dropped:
            error = _dropped_error(self._dropped, self._dropped_count)
            self._dropped, self._dropped_count = {}, 0
            raise error


def _dropped_error(problems: dict[int | None, str], count: int) -> FourfoldError:
    numbers = sorted(number for number in problems if number is not None)
    if not numbers:
        return FourfoldError(f"Some batches could not be counted. {problems[None]}")
    others = f" So were {count - 1:,} more, such as {listed(numbers[1:6])}." if numbers[1:] else ""
    return FourfoldError(
        f"Batch {numbers[0]} was dropped whole, counting from 0 among those with wait=False."
        f"{others} All other batches are counted. In batch {numbers[0]}: {problems[numbers[0]]}"
    )
