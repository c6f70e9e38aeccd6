"""From a block of a batch, or from a page, to the launch of a Triton kernel."""

from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from fourfold.counting.scoring import Summariser
from fourfold.device.batch import DeviceBatch
from fourfold.device.blocks import RowBlock
from fourfold.device.rules import Destination, LabelRule, RowRule
from fourfold.device.score_kernels import CELLS, ROUNDS, bins_kernel, sums_kernel
from fourfold.device.sketch import LAST_KEY, DeviceSketch
from fourfold.device.triton_kernels import flags_kernel, labels_kernel
from fourfold.tally.scores import RANKS

# A histogram in each program pays only while its bins are few.
_MOST_BINS = 1024
_MOST_LAUNCHES = 512
# Before this release, a built kernel took other arguments than its source.
_RELAUNCHES = tuple(map(int, triton.__version__.split(".")[:2])) >= (3, 3)


class ProgramSize(NamedTuple):
    """What one program takes at once."""

    scores: int
    warps: int


# The quickest of those that were tried on an H100.
_ACROSS, _MOST_ACROSS = ProgramSize(1024, 4), 512
_WIDE = ProgramSize(1024, 1)
_PLANES = ProgramSize(1024, 8)
_FLAGS, _FLAG_LANES = ProgramSize(1024, 4), 128
_SUMS, _SUM_PROGRAMS = ProgramSize(512, 4), 1024
_BINS, _BIN_PROGRAMS = ProgramSize(256, 1), 4096


class Launch:
    """A kernel whose grid and last arguments are fixed.

    Triton takes longer to find the build that suits some arguments than a GPU takes to count a
    small batch. Here only their alignment can change, so the build is kept.
    """

    def __init__(self, kernel: Any, programs: int, warps: int, *fixed: object) -> None:
        self._kernel, self._grid, self._warps, self._fixed = kernel, (programs, 1, 1), warps, fixed
        self._built: dict[tuple[bool, ...], Any] = {}

    def __call__(
        self, tensors: list[Tensor | None], *numbers: int, stream: int | None = None
    ) -> None:
        """The first three tensors may be the caller's, and the others are aligned."""
        addresses = [None if x is None else x.data_ptr() for x in tensors]
        aligned = tuple([not x or x % 16 == 0 for x in addresses[:3]])
        if built := self._built.get(aligned):
            built(*addresses, *numbers, *self._fixed, stream=stream)
            return
        given = *map(_as_bytes, tensors), *numbers, *self._fixed
        built = self._kernel[self._grid](*given, num_warps=self._warps)
        if built is not None and _RELAUNCHES:
            self._built[aligned] = built[self._grid]


def read_label_rows(rule: LabelRule, batch: DeviceBatch, block: RowBlock, to: Destination) -> None:
    if (launch := rule.launches.get(key := (block, to.item_rows))) is None:
        launch = _kept(rule, key, _label_launch(rule, block, to.item_rows))
    page = to.columns
    read = batch.truth, batch.pred, batch.scores, page.get("weights"), rule.codes, rule.cutoffs
    launch(
        [*read, page["cells"], page.get("stats"), to.faults], to.slot, to.at, stream=batch.lane[1]
    )


def _label_launch(rule: LabelRule, block: RowBlock, item_rows: int) -> Launch:
    outer, middle, inner = block.sizes
    if rule.columns <= 1 or (inner > 1 and block.strides[2] < block.class_stride):
        tile, lanes = _PLANES, 1
    else:
        tile = _ACROSS if rule.columns <= _MOST_ACROSS else _WIDE
        lanes = min(_power_of_two(rule.columns), tile.scores)
    rows, bins = tile.scores // lanes, 0
    if item_rows and rule.cells <= _MOST_BINS and rows >= 32 * tile.warps:
        bins = max(_power_of_two(rule.cells), 32)
    return Launch(
        labels_kernel,
        outer * middle * -(-inner // rows),
        tile.warps,
        *(item_rows, block.first, block.offset, middle, inner, *block.strides, block.class_stride),
        *(rule.low, rule.span, rule.side, rule.ignore, rule.columns, rule.score_type),
        *(rule.skips_missing, rule.misses, item_rows > 0, bins, rows, lanes),
    )


def read_flag_rows(rule: RowRule, batch: DeviceBatch, block: RowBlock, to: Destination) -> None:
    if (launch := rule.launches.get(block)) is None:
        launch = _kept(rule, block, _flag_launch(rule, block))
    page = to.columns
    read = batch.truth, batch.pred, batch.scores, page.get("weights"), rule.cutoffs
    written = page["cells"], page.get("outcomes"), page.get("totals"), to.faults
    launch([*read, *written], to.slot, to.at, stream=batch.lane[1])


def _flag_launch(rule: RowRule, block: RowBlock) -> Launch:
    lanes = min(_power_of_two(rule.columns), _FLAG_LANES)
    rows = min(_FLAGS.scores // lanes, 256)
    return Launch(
        flags_kernel,
        -(-block.rows // rows),
        _FLAGS.warps,
        *(block.first, block.offset, block.rows, block.strides[2], block.class_stride),
        *(rule.columns, rule.score_type, rule.skips_missing, rows, lanes),
    )


def _kept(rule: RowRule, key: object, launch: Launch) -> Launch:
    if len(rule.launches) > _MOST_LAUNCHES:
        rule.launches.clear()
    rule.launches[key] = launch
    return launch


def one_score_sums(cells: Tensor, scores: Tensor, summariser: Summariser) -> dict[str, Tensor]:
    """The table of a page's cells, and what `sums.summed` gives."""
    steps = summariser.running_sums().calibration.shape[1]
    programs = min(-(-len(cells) // _SUMS.scores), _SUM_PROGRAMS)
    counts = cells.new_empty((programs, CELLS), dtype=torch.int64)
    losses = cells.new_empty((programs, 2 * RANKS + 1), dtype=torch.float64)
    calibration = losses.new_zeros((programs, max(steps, 1), 3))
    sums_kernel[(programs,)](
        *(cells, scores, counts, losses, calibration, len(cells), summariser.score_type),
        *(steps, _SUMS.scores),
        num_warps=_SUMS.warps,
    )
    sums, squares, excess = losses.sum(0, keepdim=True).split(RANKS, 1)
    parcel = {"cells": counts.sum(0, keepdim=True), "sums": sums}
    parcel["squares"] = torch.stack([sums, squares], 2)
    if summariser.score_type == "logit":
        parcel["excess"] = excess[0]
    return parcel | ({"calibration": calibration.sum(0, keepdim=True)} if steps else {})


def binned(cells: Tensor, scores: Tensor, sketch: DeviceSketch) -> DeviceSketch:
    """As `sketch.with_rows`, for one column and no weights."""
    budget, earlier = sketch.shape.budget, sketch.least.shape[1]
    places = _power_of_two(4 * budget)
    tables = sketch.rows.new_full((ROUNDS, places), LAST_KEY)
    filled = tables.new_zeros(ROUNDS, dtype=torch.int32)
    ends, counts = sketch.least.new_full((places, 2), torch.inf), tables.new_zeros((places, 2))
    ends[:, 1].neg_()
    shifts = torch.empty_like(sketch.shifts)
    programs = min(-(-max(len(cells), earlier) // _BINS.scores), _BIN_PROGRAMS)
    fixed = sketch.shape.folded, places.bit_length() - 1, _BINS.scores
    launch = Launch(bins_kernel, programs, _BINS.warps, *fixed)
    tensors = [cells, scores, *(part.contiguous() for part in sketch[:3]), sketch.shifts]
    for this_round in range(ROUNDS + 1):
        numbers = len(cells), earlier, budget, this_round
        launch([*tensors, tables, filled, ends, counts, shifts], *numbers)
    # NaN puts the empty places last.
    order = ends[:, 0].masked_fill(ends[:, 0] > ends[:, 1], torch.nan).argsort()[:budget]
    least, greatest = (ends[:, end].index_select(0, order)[None] for end in range(2))
    rows = counts.index_select(0, order)[None]
    return DeviceSketch(least, greatest, rows, None, shifts, sketch.shape)


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def _as_bytes(flags: Tensor | None) -> Tensor | None:
    return flags.view(torch.uint8) if flags is not None and flags.dtype is torch.bool else flags
