"""The kernels in plain torch operations, for any device. None of them waits for it."""

import torch
from torch import Tensor

from fourfold.device.batch import DeviceBatch, widest_float
from fourfold.device.blocks import RowBlock, cut
from fourfold.device.rules import (
    CLEAR,
    COUNTED,
    FAULT_PARTS,
    IGNORED,
    MISSING,
    PART_BITS,
    PLACE_BITS,
    PRED,
    SCORES,
    TRUTH,
    WEIGHTLESS,
    WEIGHTS,
    Destination,
    LabelRule,
    RowRule,
    widened_dtype,
)
from fourfold.device.sums import added_up
from fourfold.inputs.row_rules import HEAVIEST, ROUNDING
from fourfold.limits import CODE_BITS

_SCORES_AT_ONCE = 1 << 20


def read_label_rows(rule: LabelRule, batch: DeviceBatch, whole: RowBlock, to: Destination) -> None:
    for block in cut(whole, max(_SCORES_AT_ONCE // max(rule.columns, 1), 1)):
        entries = slice(start := to.at + block.first - whole.first, start + block.rows)
        rows = _Rows(rule, block, to, entries)
        values = block.part_of(batch.truth)
        truth, is_ignored, is_missing = _coded(values, rule)
        rows.skip(IGNORED, is_ignored)
        rows.refuse(TRUTH, (truth < 0) & ~is_missing, values)
        rows.missing(TRUTH, is_missing, values)
        pred = truth = truth.clamp(min=0)
        if batch.pred is not None:
            pred, is_ignored, is_missing = _coded(values := block.part_of(batch.pred), rule)
            pred = torch.where((is_ignored | rule.misses) & (pred < 0), rule.side - 1, pred)
            is_missing = is_missing & (pred < 0)
            rows.refuse(PRED, (pred < 0) & ~is_missing, values)
            rows.missing(PRED, is_missing, values)
        if batch.scores is not None:
            scores = _scores(batch.scores, block, rule)
            (top, first), least = scores.max(1), scores.amin(1)
            rows.missing(SCORES, least.isnan(), least)
            if rule.score_type == "probability":
                odd = torch.where(top > 1 + ROUNDING, top, least)
                rows.refuse(SCORES, _is_improbable(odd), odd)
            if batch.pred is None and (rule.columns > 1 or rule.cutoffs is not None):
                pred = first if rule.cutoffs is None else (top >= rule.cutoffs).long()
            if "stats" in to.columns:
                to.columns["stats"][entries] = _stats(scores, truth, first, rule.score_type)
        cells = rows.cells(truth * rule.side + pred.clamp(min=0))
        if to.item_rows:
            _add_to_tables(cells, rows.numbers, block, to)
        else:
            to.columns["cells"][entries] = cells


def read_flag_rows(rule: RowRule, batch: DeviceBatch, whole: RowBlock, to: Destination) -> None:
    width = rule.columns
    for block in cut(whole, max(_SCORES_AT_ONCE // width, 1)):
        entries = slice(start := to.at + block.first - whole.first, start + block.rows)
        rows = _Rows(rule, block, to, entries)
        given = {
            argument: block.part_of(column, width).view(-1, width)
            for argument, column in ((TRUTH, batch.truth), (PRED, batch.pred))
            if column is not None
        }
        if batch.scores is not None:
            given[SCORES] = _scores(batch.scores, block, rule)
        for values in given.values() if rule.skips_missing else ():
            rows.skip(MISSING, values.isnan().any(1))
        for argument, values in given.items():
            if argument != SCORES:
                bad = (values != 0) & (values != 1)
            else:
                bad = values.isnan() | (_is_improbable(values) & (rule.score_type == "probability"))
            is_bad, label = bad.to(torch.uint8).max(1)
            rows.refuse(argument, is_bad > 0, values.gather(1, label[:, None])[:, 0], width, label)
        truth = given[TRUTH] == 1
        pred = given[PRED] == 1 if PRED in given else truth
        if PRED not in given and rule.cutoffs is not None:
            pred = given[SCORES] >= rule.cutoffs
        outcomes = torch.stack([pred & ~truth, truth & ~pred, truth & pred])
        if "totals" in to.columns:
            to.columns["totals"][to.slot] += outcomes.sum(1)
        else:
            to.columns["outcomes"][entries] = 2 * truth.to(torch.uint8) + pred
        extra, missed, hits = outcomes.sum(2)
        sizes = ((hits << CODE_BITS) + extra << CODE_BITS) + missed
        to.columns["cells"][entries] = rows.cells(sizes)


class _Rows:
    """Which rows of a block still count. One that does not is never at fault."""

    def __init__(self, rule: RowRule, block: RowBlock, to: Destination, entries: slice) -> None:
        self._rule, self._fault = rule, to.faults[to.slot]
        self.numbers = torch.arange(block.first, block.first + block.rows, device=to.faults.device)
        self._states = torch.full_like(self.numbers, COUNTED)
        if "weights" in to.columns:
            weights = to.columns["weights"][entries]
            heaviest = min(HEAVIEST, torch.finfo(weights.dtype).max)
            self.refuse(WEIGHTS, ~((weights >= 0) & (weights <= heaviest)), weights)
            self.skip(WEIGHTLESS, weights == 0)

    def skip(self, reason: int, rows: Tensor) -> None:
        self._states.masked_fill_(rows & (self._states == COUNTED), reason)

    def missing(self, argument: int, rows: Tensor, values: Tensor) -> None:
        if values.is_floating_point() and self._rule.skips_missing:
            self.skip(MISSING, rows)
        elif values.is_floating_point():
            self.refuse(argument, rows, values)

    def refuse(
        self, argument: int, rows: Tensor, values: Tensor, width: int = 1, label: Tensor | int = 0
    ) -> None:
        if values.is_floating_point():
            values = values.to(widened_dtype(values.dtype)).contiguous()
            values = values.view(torch.int64 if values.dtype == torch.float64 else torch.int32)
        places = self.numbers * width + label + (argument << PLACE_BITS)
        places = places.masked_fill(~rows | (self._states != COUNTED), CLEAR >> PART_BITS)
        first, row = places.min(0, keepdim=True)
        shifts = torch.arange(FAULT_PARTS, device=rows.device) * PART_BITS
        parts = values.gather(0, row).long() >> shifts & (1 << PART_BITS) - 1
        words = torch.where(first == CLEAR >> PART_BITS, CLEAR, first << PART_BITS | parts)
        self._fault.copy_(torch.minimum(self._fault, words))

    def cells(self, counted: Tensor) -> Tensor:
        return torch.where(self._states == COUNTED, counted + COUNTED, self._states)


def _coded(values: Tensor, rule: LabelRule) -> tuple[Tensor, Tensor, Tensor]:
    """Each label's code or -1, whether it is the ignored one, and whether it is missing."""
    is_missing = is_broken = values.isnan()
    if values.is_floating_point():
        values = values.to(widened_dtype(values.dtype))
        is_broken = (values != values.floor()) | (values.abs() >= 2.0**62)
        values = values.masked_fill(is_broken, 0)
    whole = values.long()
    is_outside = is_broken | (whole < rule.low) | (whole >= rule.low + rule.span)
    codes = (whole - rule.low).masked_fill(is_outside, 0)
    codes = codes if rule.codes is None else rule.codes.gather(0, codes)
    is_ignored = torch.zeros_like(is_broken) if rule.ignore is None else whole == rule.ignore
    return codes.masked_fill(is_outside, -1), is_ignored & ~is_broken, is_missing


def _scores(scores: Tensor, block: RowBlock, rule: RowRule) -> Tensor:
    return block.of(scores, rule.columns).to(widened_dtype(scores.dtype)).reshape(-1, rule.columns)


def _is_improbable(scores: Tensor) -> Tensor:
    return (scores < -ROUNDING) | (scores > 1 + ROUNDING)


def _stats(scores: Tensor, truth: Tensor, first: Tensor, score_type: str | None) -> Tensor:
    """As `counting.row_stats` lists them."""
    scores, truth = scores.to(widest_float(scores.device)), truth[:, None]
    scores = scores.clamp(0, 1) if score_type == "probability" else scores
    classes = torch.arange(scores.shape[1], device=scores.device)
    top, own = scores.amax(1, keepdim=True), scores.gather(1, truth)
    ahead = ((scores > own) | ((scores == own) & (classes < truth))).sum(1)
    rival = scores.masked_fill(classes == truth, -torch.inf).amax(1)
    if score_type == "logit":
        parts = (scores - top).masked_fill_(scores == top, 0).exp_()
        parts.masked_fill_(classes == first[:, None], 0)
    else:
        parts = scores - (classes == truth).to(scores.dtype)
    sums = parts.sum(1), parts.square().sum(1), ahead.to(scores.dtype)
    return torch.stack([top[:, 0], own[:, 0], rival, *sums], 1)


def _add_to_tables(cells: Tensor, rows: Tensor, block: RowBlock, to: Destination) -> None:
    first, last = block.first // to.item_rows, (block.first + block.rows - 1) // to.item_rows
    tables = to.columns["cells"][to.at + first : to.at + last + 1]
    places = (rows // to.item_rows - first) * tables.shape[1] + cells
    tables += added_up(places, torch.ones_like(places), tables.numel()).view_as(tables)
