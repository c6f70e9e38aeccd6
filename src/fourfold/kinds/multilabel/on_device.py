"""Rows of indicators, counted on a device."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from fourfold.counting.validator import LabelValidator
from fourfold.device.batch import DeviceBatch, ForTheHost
from fourfold.device.blocks import RowBlock, whole_block
from fourfold.device.forms import (
    BatchPlan,
    Form,
    Landed,
    Parcel,
    Planner,
    dtypes_of,
    runs_of,
    skipped_in,
)
from fourfold.device.rules import COUNTED, Destination, RowRule, widened_dtype
from fourfold.device.sketch import DeviceSketch
from fourfold.device.sums import landed_sums, one_score_terms, summed
from fourfold.errors import RowError
from fourfold.inputs.arrays import Array
from fourfold.inputs.columns import GivenColumns, Shape
from fourfold.kinds.multilabel.accumulator import MultilabelAccumulator
from fourfold.kinds.multilabel.staging.arguments import MultilabelArguments
from fourfold.kinds.multilabel.staging.counting import count_rows, label_summariser
from fourfold.kinds.multilabel.staging.rows import LabelSetBatch
from fourfold.kinds.multilabel.tally import EXTRA, HIT, MISSED, RANKING_METRICS, MultilabelTally
from fourfold.tally.cells import Cells, pack
from fourfold.tally.joint_cells import JointCells
from fourfold.tally.merge import merge
from fourfold.tally.settings import Settings
from fourfold.tally.sums import as_pairs, as_weights

_OUTCOMES = (EXTRA, MISSED, HIT)


class MultilabelPlanner(Planner):
    accumulator: MultilabelAccumulator

    def prepared(self, given: GivenColumns) -> GivenColumns:
        if any(
            getattr(x, "ndim", 0) != 2 or hasattr(x, "columns") for x in given[:3] if x is not None
        ):
            raise ForTheHost
        return given

    def plan(self, batch: DeviceBatch, large: bool | None = None) -> BatchPlan:
        blank = MultilabelTally(self.accumulator.blank)
        if blank.settings.misses and batch.pred is not None and batch.pred.is_floating_point():
            raise ForTheHost
        validator = LabelValidator(blank.settings, self.accumulator.limits, None)
        arguments = MultilabelArguments(blank.settings, validator, batch.stand_ins(), None, False)
        make = partial(MultilabelForm, self.accumulator, batch, arguments)
        strides = (0, 0) if batch.scores is None else batch.scores.stride()
        block = whole_block([arguments.rows], strides[:1], strides[1], by_item=False)
        form = self.form(batch, len(arguments.labels), make)
        return BatchPlan(form, block, (arguments.rows,), dtypes_of(batch))


class MultilabelForm(Form):
    """A row's cell holds its numbers of hits, extra labels and missed labels."""

    accumulator: MultilabelAccumulator

    def __init__(
        self, accumulator: MultilabelAccumulator, batch: DeviceBatch, arguments: MultilabelArguments
    ) -> None:
        super().__init__(accumulator, batch)
        settings, labels, width = self.settings, arguments.labels, len(arguments.labels)
        settings.check_room(self.limits, width, 0)
        self.header = replace(
            accumulator.blank, labels=labels, closed=True, by=self.by, predicted=arguments.predicted
        )
        self.given = [name for name in ("pred", "scores") if getattr(batch, name) is not None]
        cutoffs = (
            None if arguments.cutoffs is None else self.cutoffs(arguments.cutoffs, batch.scores)
        )
        self.rule = RowRule(width, settings.score_type, settings.missing == "skip", cutoffs)
        self.outline = self.by, width, arguments.predicted
        if settings.score_type is not None and batch.scores is not None:
            self.summariser = label_summariser(self.header)
            self.columns["scores"] = (width,), widened_dtype(batch.scores.dtype)
        # Totals are added as a row is read, before it could turn out to be skipped.
        may_skip = self.rule.skips_missing or batch.weights is not None
        if self.reduces and not may_skip and self.summariser is None:
            self.totals = len(_OUTCOMES), width
        else:
            self.columns["outcomes"] = (width,), torch.uint8
        branches = (
            self.totals,
            settings.score_type,
            settings.missing,
            cutoffs is None,
            batch.weights is None,
        )
        self.variant = width, *self.given, *branches

    def admit(self) -> None:
        self.accumulator.check(LabelSetBatch(self.header, 1))

    def read(
        self, kernels: ModuleType, batch: DeviceBatch, block: RowBlock, to: Destination
    ) -> None:
        kernels.read_flag_rows(self.rule, batch, block, to)

    def reduced(
        self, kernels: ModuleType, page: Parcel, sketch: DeviceSketch | None
    ) -> tuple[Parcel, DeviceSketch | None]:
        if self.totals:
            cells = page["cells"].sort().values
            return {"cells": cells, "label rows": page["totals"].sum(0).T}, sketch
        counts = page["cells"] >= COUNTED
        outcomes = page["outcomes"] * counts[:, None]
        parcel = {"cells": page["cells"]}
        parcel["label rows"] = torch.stack([(outcomes == x).sum(0) for x in _OUTCOMES], 1)
        given = page["weights"].masked_fill(~counts, 0) if "weights" in page else None
        if given is not None:
            parcel["weights"] = given
            for name, values in {"label weights": given, "label squares": given.square()}.items():
                sums = [torch.where(outcomes == x, values[:, None], 0).sum(0) for x in _OUTCOMES]
                parcel[name] = torch.stack(sums, 1)
        if (summariser := self.summariser) is None:
            return parcel, sketch
        weights, truth = counts.double() if given is None else given, outcomes >= MISSED
        scores = torch.where(counts[:, None], page["scores"], 0)
        scores = scores.clamp(0, 1) if summariser.folded else scores
        parcel["ranking"] = (_ranked(truth, scores) * weights).sum(1)
        parcel |= summed(
            one_score_terms(truth, scores.double(), summariser.score_type), weights, summariser
        )
        if summariser.curves:
            sketch = self.sketch_or_new(sketch).with_rows(scores.T.double(), truth.T, counts, given)
        return parcel, sketch

    def commit(self, parcels: Sequence[Landed]) -> None:
        if parcels:
            self.accumulator.commit(merge([self._tally(parcel) for parcel in parcels]))

    def _tally(self, parcel: Landed) -> MultilabelTally:
        cells = parcel["cells"]
        cells, rows = runs_of(cells) if self.totals else (cells, np.ones_like(cells))
        kept, skipped = np.flatnonzero(cells >= COUNTED), skipped_in(cells, rows)
        if not len(kept):
            return MultilabelTally(replace(self.accumulator.blank, skipped=skipped))
        weights = parcel["weights"][kept].astype(np.float64) if "weights" in parcel else None
        groups, keys = self.groups_of(parcel, kept)
        header = replace(self.header, groups=keys, skipped=skipped)
        if "outcomes" in parcel:
            self.settings.check_room(self.limits, len(header.labels), len(keys))
            outcomes, scores = parcel["outcomes"][kept], None
            if self.summariser is not None:
                scores = parcel["scores"][kept]
                scores = scores.clip(0, 1) if self.summariser.folded else scores
            sides = outcomes >> 1, outcomes & 1
            return count_rows(LabelSetBatch(header, len(kept), *sides, scores, weights, groups))
        label, outcome = found = parcel["label rows"].nonzero()
        sums = None
        if weights is not None:
            sums = as_weights(parcel["label weights"][found], parcel["label squares"][found])
        by_label = Cells(pack(None, label, outcome + EXTRA), parcel["label rows"][found], sums)
        sizes = Cells(
            cells[kept] - COUNTED, rows[kept], None if weights is None else as_weights(weights)
        )
        tally = MultilabelTally(header, by_label, JointCells.collect(None, sizes))
        if self.summariser is None:
            return tally
        metrics = np.arange(len(RANKING_METRICS))
        ranking = Cells(
            pack(None, metrics, 0),
            0 * metrics + sizes.total_rows,
            as_pairs(parcel["ranking"]),
        )
        return replace(tally, ranking=ranking, scores=landed_sums(parcel, self.summariser))

    def sample(
        self, like: DeviceBatch, random: np.random.Generator
    ) -> tuple[Settings, GivenColumns]:
        shape = (2 if self.rule.columns > 4096 else 37, self.rule.columns)
        truth, pred = random.integers(0, 2, (2, *shape))
        given = {"pred": pred, "scores": random.integers(0, 9, shape) / 8}
        weights = None if like.weights is None else np.arange(shape[0]) % 4 / 2
        columns = {name: given[name] for name in self.given}
        return self.settings, GivenColumns(truth, weights=weights, **columns)

    def problem(self, argument: str, place: int, value: Array, shape: Shape) -> RowError:
        width = self.rule.columns
        row, label = (place, 0) if argument == "weights" else divmod(place, width)
        given = {name: np.zeros((1, width), value.dtype) for name in ("truth", *self.given)}
        given.setdefault(argument, value[None].copy())[0, label] = value[0]
        error = self.refusal_of(GivenColumns(**given))
        place_of = (row, *error.row[1:]) if isinstance(error.row, tuple) else row
        return RowError(argument, place_of, error.problem)


def _ranked(truth: Tensor, scores: Tensor) -> Tensor:
    """Each row's value of each of RANKING_METRICS. A tie takes the lowest place that it shares."""
    width, (ordered, order) = scores.shape[1], scores.sort(1)
    is_true = truth.gather(1, order)
    below = torch.searchsorted(ordered.contiguous(), ordered.contiguous())
    trues, trues_below = is_true.sum(1), (is_true.cumsum(1) - is_true.long()).gather(1, below)
    ranks, true_ranks = width - below, trues[:, None] - trues_below
    pairs = trues * (width - trues)
    loss = ((ranks - true_ranks) * is_true).sum(1).double() / pairs.clamp(min=1)
    precision = (true_ranks.double() / ranks * is_true).sum(1) / trues.clamp(min=1)
    return torch.stack(
        [(ranks * is_true).amax(1).double(), loss, precision.masked_fill(pairs == 0, 1)]
    )


PLANNER = MultilabelPlanner
