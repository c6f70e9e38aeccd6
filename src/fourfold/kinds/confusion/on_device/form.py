"""What a page holds of rows with one label each, and what the host makes of that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from types import ModuleType

import numpy as np
import torch

from fourfold.counting.row_stats import STATS, terms_of_stats
from fourfold.counting.scoring import ScoredRows, ScoreRecorder
from fourfold.device.batch import DeviceBatch, ForTheHost, uploaded, widest_float
from fourfold.device.blocks import RowBlock
from fourfold.device.forms import Form, Landed, Parcel, runs_of, skipped_in
from fourfold.device.rules import COUNTED, Destination, LabelRule, widened_dtype
from fourfold.device.sketch import DeviceSketch, logit_margins
from fourfold.device.sums import added_up, landed_sums, one_score_terms, summed
from fourfold.errors import FourfoldError, RowError, shown
from fourfold.inputs.arrays import Array
from fourfold.inputs.columns import Column, GivenColumns, Shape
from fourfold.inputs.labels import GroupKey, Label
from fourfold.kinds.confusion.accumulator import ConfusionAccumulator
from fourfold.kinds.confusion.staging.staged import CountedRows, StagedSlices
from fourfold.tally.cells import Ints
from fourfold.tally.header import Hints, common_layout, limits_for_scores, require_same_shape
from fourfold.tally.scores import ScoreTally
from fourfold.tally.settings import ScoreLayout, Settings
from fourfold.tally.sums import Floats, as_weights
from fourfold.tally.vocabulary import require_fit

_WIDEST_SPAN = 1 << 21


class ConfusionForm(Form):
    accumulator: ConfusionAccumulator

    def __init__(
        self,
        accumulator: ConfusionAccumulator,
        batch: DeviceBatch,
        layout: ScoreLayout | None,
        classes: Sequence[Label | None],
        columns: int,
        tables: bool,
    ) -> None:
        super().__init__(accumulator, batch)
        settings, scores = self.settings, batch.scores
        self.layout, self.classes, self.tables = layout, classes, tables
        self.predicted = batch.pred is not None or columns > 1 or settings.cutoff is not None
        self.pred_given = batch.pred is not None
        self.booleans = all(x.dtype == torch.bool for x in batch[:2] if x is not None)
        self.rule = self._rule(columns, batch)
        self.outline = self.by, layout, self.predicted, classes[0] if layout is None else classes
        self.recorder = None
        if layout is not None and scores is not None and settings.score_type is not None:
            limits = limits_for_scores(self.limits, self.by, layout.columns)
            self.recorder = ScoreRecorder(settings, limits, layout, bool(self.by))
            self.summariser = self.recorder.summariser
            if columns > 1 and (self.reduces or not settings.curves):
                self.columns["stats"] = (STATS,), widest_float(self.device)
            if columns == 1 or settings.curves:
                self.columns["scores"] = (columns,), widened_dtype(scores.dtype)
        if tables:
            self.columns["cells"], self.is_large = ((self.rule.cells,), torch.int64), True
        rule = self.rule
        branches = (
            rule.codes is None,
            rule.cutoffs is None,
            rule.ignore,
            rule.skips_missing,
            rule.misses,
        )
        self.variant = tables, columns, rule.score_type, "weights" in self.columns, *branches

    def _rule(self, columns: int, batch: DeviceBatch) -> LabelRule:
        settings, classes, ignore = self.settings, self.classes, self.settings.ignore
        if settings.labels is not None and isinstance(classes[0], str):
            places = dict(zip(dict.fromkeys([*settings.labels, ignore]), count()))
            classes, ignore = (
                [places[x] for x in classes],
                None if ignore is None else places[ignore],
            )
        numbers = self._numbers = np.array(classes)
        if settings.misses and self.pred_given and settings.labels != self.classes:
            raise ForTheHost
        if numbers.dtype.kind not in "bi" or isinstance(ignore, str) or abs(ignore or 0) >= 2**62:
            raise ForTheHost
        low, high, codes, cutoffs = int(numbers.min()), int(numbers.max()), None, None
        if high - low >= _WIDEST_SPAN or max(-low, high) >= 2**62:
            raise ForTheHost
        if not np.array_equal(numbers, np.arange(low, high + 1)):
            table = np.full(high - low + 1, -1)
            table[numbers.astype(np.int64) - low] = np.arange(len(numbers))
            codes = uploaded(table, self.device)
        if columns == 1 and not self.pred_given and settings.cutoff is not None:
            cutoffs = self.cutoffs(np.array([settings.cutoff]), batch.scores)
        shared = columns, settings.score_type, settings.missing == "skip", cutoffs
        ignored = None if ignore is None else int(ignore)
        return LabelRule(
            *shared, low, high - low + 1, codes, len(numbers) + 1, ignored, settings.misses
        )

    def admit(self) -> None:
        accumulator, settings = self.accumulator, self.settings
        if accumulator.rows:
            require_same_shape(accumulator.by, accumulator.predicted, self.by, self.predicted)
        layout = common_layout(accumulator.layout, self.layout)
        if settings.labels is None:
            if layout is not self.layout and self.layout is None:
                raise ForTheHost
            require_fit([*accumulator.labels, *self.classes[:2]], settings, layout, untyped=False)

    def read(
        self, kernels: ModuleType, batch: DeviceBatch, block: RowBlock, to: Destination
    ) -> None:
        kernels.read_label_rows(self.rule, batch, block, to)

    def reduced(
        self, kernels: ModuleType, page: Parcel, sketch: DeviceSketch | None
    ) -> tuple[Parcel, DeviceSketch | None]:
        cells, size, given = page["cells"], self.rule.cells, page.get("weights")
        if self.tables:
            return {"cells": cells.sum(0, keepdim=True)}, sketch
        counts = cells >= COUNTED
        given = None if given is None else given.masked_fill(~counts, 0)
        weights = counts.double() if given is None else given
        parcel = {"cells": cells} | ({} if given is None else {"weights": weights})
        if size <= len(cells):
            parcel["cells"] = torch.ones_like(cells)
            parcel |= {} if given is None else {"weight squares": given.square()}
            parcel = {name: added_up(cells, values, size)[None] for name, values in parcel.items()}
        elif given is None:
            parcel["cells"] = cells.sort().values
        if (summariser := self.summariser) is None:
            return parcel, sketch
        truth, score_type = (cells - COUNTED).clamp(min=0) // self.rule.side, summariser.score_type
        if "scores" in page:
            scores = page["scores"].double()
            scores = scores.clamp(0, 1) if summariser.folded else scores
        if "stats" in page:
            terms = terms_of_stats(torch, page["stats"].T, score_type)
        else:
            terms = one_score_terms(truth > 0, scores[:, 0], score_type)
        if summariser.curves:
            columns, sides = summariser.columns, truth[None]
            scores = logit_margins(scores) if score_type == "logit" and columns > 1 else scores
            if columns > summariser.sides:
                sides = sides == torch.arange(columns, device=self.device)[:, None]
            sketch = self.sketch_or_new(sketch).with_rows(scores.T, sides, counts, given)
        return parcel | summed(terms, weights, summariser), sketch

    def commit(self, parcels: Sequence[Landed]) -> None:
        hints = Hints(pred_given=self.pred_given and self.recorder is not None)
        slices = [self._landed_rows(parcel) for parcel in parcels]
        staged = StagedSlices(slices, self.by, self.layout, self.predicted, hints)
        accumulator = self.accumulator
        (accumulator.commit_promised if self.reduces else accumulator.commit)(staged)

    def _landed_rows(self, parcel: Landed) -> "_LandedRows":
        cells, weights, squares = parcel["cells"], parcel.get("weights"), None
        is_sorted = self.reduces and weights is None and cells.ndim == 1
        cells, rows = runs_of(cells) if is_sorted else (cells, np.ones(len(cells), np.int64))
        entries = np.arange(len(cells))
        if cells.ndim == 2:
            entries, cells = found = cells.nonzero()
            rows = parcel["cells"][found]
            if weights is not None:
                weights, squares = weights[found], parcel["weight squares"][found][cells >= COUNTED]
        kept = cells >= COUNTED
        truth, pred = np.divmod(cells[kept] - COUNTED, self.rule.side)
        entries, weights = entries[kept], None if weights is None else weights[kept].astype(float)
        groups, keys = self.groups_of(parcel, entries)
        scored: ScoredRows | ScoreTally | None = None
        if self.recorder is not None and len(entries):
            if "sums" in parcel:
                scored = landed_sums(parcel, self.recorder.summariser)
            elif "stats" in parcel:
                stats = parcel["stats"][entries].astype(np.float64)
                scored = ScoredRows(truth.astype(np.int32), stats, weights, groups)
            else:
                scores = parcel["scores"][entries]
                scores = scores[:, 0] if scores.shape[1] == 1 else scores
                scored = self.recorder.stage(truth, scores, weights, groups, len(keys))
        is_used = np.zeros(self.rule.side, bool)
        is_used[truth] = is_used[pred] = True
        used, places = is_used.nonzero()[0].tolist(), np.cumsum(is_used) - 1
        last, ignore = len(self.classes), None if self.settings.misses else self.settings.ignore
        labels = [ignore if code == last else self.classes[code] for code in used]
        return _LandedRows(
            dict(zip(labels, count())),
            dict(zip(keys, count())),
            skipped_in(cells, rows),
            self.booleans,
            scored,
            (rows[kept], None if weights is None else as_weights(weights, squares)),
            [groups, places[truth], places[pred]],
        )

    def sample(
        self, like: DeviceBatch, random: np.random.Generator
    ) -> tuple[Settings, GivenColumns]:
        rule, numbers = self.rule, self._numbers.astype(np.int64)
        usable = [*numbers[abs(numbers).argsort()[:4]].tolist(), int(numbers[-1])]
        usable += [] if rule.ignore is None else [rule.ignore]
        for dtype in (x.dtype for x in like[:2] if x is not None):
            narrowed = torch.tensor(usable, device="cpu").to(dtype).tolist()
            usable = [x for x, kept in zip(usable, narrowed, strict=True) if x == kept]
        if not usable:
            raise ForTheHost
        axes = like.truth.ndim
        shape = (2,) * axes if rule.columns > 4096 else (*(3,) * (axes - 1), 37)
        truth, pred = random.choice(np.array(usable), (2, *shape))
        scores = None
        if like.scores is not None:
            scores = random.integers(0, 9, (*shape, rule.columns)) / 8
            axis = self.settings.class_axis
            scores = scores[..., 0] if rule.columns == 1 else np.moveaxis(scores, -1, axis).copy()
        weights = None if like.weights is None else random.integers(0, 4, shape) / 2
        settings = replace(
            self.settings,
            labels=None if isinstance(self.classes, range) else tuple(numbers.tolist()),
            positive=int(numbers[1]) if rule.columns == 1 else None,
            ignore=rule.ignore,
            exclude=(),
        )
        return settings, GivenColumns(truth, pred if self.pred_given else None, scores, weights)

    def problem(self, argument: str, place: int, value: Array, shape: Shape) -> RowError:
        label = np.array([next(x for x in self.classes if x != self.settings.ignore)])
        columns = self.rule.columns
        scores = np.full((1, columns), value[0] if argument == "scores" else 0) if columns else None
        row = GivenColumns(label, label if self.pred_given else None, scores)
        error = self.refusal_of(row if argument == "scores" else row._replace(**{argument: value}))
        return Column(np.broadcast_to(0, shape), argument).fault(place, error.problem)


@dataclass
class _LandedRows(CountedRows):
    labels: dict[Label | None, int]
    keys: dict[GroupKey, int]
    skipped: dict[str, int]
    booleans: bool
    scored: ScoredRows | ScoreTally | None
    totals: tuple[Ints, Floats | None]
    codes: list[Array | None]

    @property
    def amounts(self) -> tuple[Ints, Floats | None]:
        return self.totals

    def cells(self, labels: Ints, groups: Ints | None) -> tuple[Ints | None, list[Ints]]:
        group, truth, pred = self.codes
        return None if groups is None else groups[group], [labels[truth], labels[pred]]

    def label_fault(self, label: Label, problem: str) -> FourfoldError:
        return FourfoldError(f"One of the labels is {shown(label)}, {problem}")
