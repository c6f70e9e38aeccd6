"""One slice of a batch, counted on its own.

Rows are first reduced to cells of raw codes. The settings are then applied to the few cells and
not to the many rows, which are read again only to name the one at fault.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain, compress, count, filterfalse, zip_longest
from typing import Any, cast

import numpy as np

from fourfold.counting.books import RankedNumbers
from fourfold.counting.reducing import Entries, reduce
from fourfold.counting.scoring import ScoredRows
from fourfold.counting.validator import LabelValidator, MissingScore, Skip
from fourfold.errors import FourfoldError, RowError, option
from fourfold.inputs.arrays import Array
from fourfold.inputs.arrow import Bits
from fourfold.inputs.coding import Coded, encode, with_key_part, with_nulls
from fourfold.inputs.columns import Column
from fourfold.inputs.labels import Label, NotALabel, TooMany
from fourfold.inputs.row_rules import flat_row, miss_advice, read_weights
from fourfold.inputs.scores import Scores, rows_of
from fourfold.inputs.spelling import parse_label
from fourfold.kinds.confusion.staging.arguments import UpdateArguments
from fourfold.kinds.confusion.staging.predicting import Decided, predictions
from fourfold.kinds.confusion.staging.staged import CountedRows
from fourfold.limits import ID_HINT, MOST_CODES, check_limit
from fourfold.tally.cells import Ints
from fourfold.tally.scores import ScoreTally
from fourfold.tally.settings import ScoreLayout
from fourfold.tally.sums import Floats

_MOST_FAULTS = 1000
_MANY_BITS = 13
# Room for values that occur only in skipped rows, or that are spellings of one another.
_SPARE_VALUES = 1024

Verdicts = Callable[[list[Any]], list[Any]]
"""From some distinct values, what each is counted as: a label, a key, or a reason to skip."""


class CountedSlice(CountedRows):
    """Its axes are the truth, each prediction, and then the group, if there is one.

    The entries' codes are those of the rows. `cells` takes them to `labels` and `keys`.
    """

    labels: Mapping[Label | None, int]

    def __init__(
        self,
        batch: UpdateArguments,
        validator: LabelValidator,
        layout: ScoreLayout | None,
        start: int,
        stop: int,
    ) -> None:
        self._batch, self._validator, self._layout = batch, validator, layout
        self._start, self._stop = start, stop
        self.labels, self.keys, self.skipped = {}, {}, {}
        self.booleans = True
        self.scored: ScoredRows | ScoreTally | None = None
        self._maps: list[Array] = []
        self._scores: list[tuple[Array, int]] = []
        self._weights = None if batch.weights is None else read_weights(batch.weights, start, stop)
        self._axes = self._code_axes()
        self._label_axes = len(self._axes) - bool(batch.by)
        self.entries = self._reduce()
        if self._weights is not None:
            self._skip("zero_weight", stop - start - int(self.entries.rows.sum()))
        if not self._take_many_numbers():
            book: dict[Label | None, int] = {}
            self.labels = book
            self._validate_axis(book, self._truths)
            for _ in range(1, self._label_axes):
                self._validate_axis(book, self._preds)
            if self.skipped:
                self._drop_unused()
        if batch.by:
            self._validate_axis(self.keys, self._groups)
        check_limit(validator.limits, "labels", len(self.labels), "distinct labels", ID_HINT)

    def release(self) -> None:
        """Let go of the rows' scratch, so that a long batch never holds all of it."""
        self._axes, self._weights, self._scores = [], None, []

    @property
    def amounts(self) -> tuple[Ints, Floats | None]:
        return self.entries.rows, self.entries.weights

    def cells(self, labels: Ints, groups: Ints | None) -> tuple[Ints | None, list[Ints]]:
        axes = zip(self.entries.codes, self._maps[: self._label_axes], strict=False)
        codes = [_mapped(own, labels[places]) for own, places in axes]
        if groups is None:
            return None, codes
        return _mapped(self.entries.codes[-1], groups[self._maps[-1]]), codes

    def _encode(self, column: Column, most: int) -> Coded:
        coded = encode(column.slice(self._start, self._stop), most + _SPARE_VALUES)
        if column.repeat == 1:
            return coded
        coded = coded.certain()
        return replace(coded, data=column.spread(coded.codes, self._start, self._stop))

    def _code_axes(self) -> list[Coded]:
        batch, limits = self._batch, self._validator.limits
        truth, *preds = [self._encode(x, limits.labels) for x in (batch.truth, *batch.preds)]
        if models := [x for x in (batch.scores, batch.scores_b) if x is not None]:
            preds = [self._apply_scores(truth, *pair) for pair in zip_longest(models, preds)]
        parts = [self._encode(column, limits.groups) for column in batch.keys.values()]
        if not parts:
            return [truth, *preds]
        group = parts[0].through(lambda values: [(value,) for value in values])
        for part in parts[1:]:
            group = with_key_part(group.certain(), part.certain(), limits.groups + _SPARE_VALUES)
        return [truth, *preds, group]

    def _reduce(self) -> Entries:
        axes, rows = self._axes, self._stop - self._start
        if self._batch.repeats is not None:
            axes[:] = [axis.certain() for axis in axes]
            codes = [axis.from_zero().astype(np.int64) for axis in axes]
            return Entries(codes, self._batch.repeats[self._start : self._stop])
        if len(axes) < 4:
            return reduce(axes, self._weights, rows)
        # The kernels take three axes, so the last two travel as one.
        high, low = axes[2:] = axes[2].certain(), axes[3].certain()
        both = high.from_zero().astype(np.int64) << low.bits | low.from_zero()
        three = [*axes[:2], Coded(both.view(np.uint64), 0, high.bits + low.bits, list)]
        entries = reduce(three, self._weights, rows)
        axes[:2] = three[:2]
        entries.codes[2:] = np.divmod(entries.codes[2], 1 << low.bits)
        return entries

    def _apply_scores(self, truth: Coded, scores: Scores, pred: Coded | None) -> Coded:
        rows, layout = self._stop - self._start, self._layout
        try:
            block, first = scores.block(self._start, self._stop)
        except RowError as error:
            raise self.score_fault(error, len(self._scores)) from None
        self._scores.append((block, first))
        cutoff = self._validator.settings.cutoff
        if pred is None and (block.shape[1] > 1 or cutoff is not None):
            return predictions(block, first, rows, cutoff, layout)
        pred = pred or replace(truth)
        if not np.isnan(block.min()):
            return pred
        present = np.asarray(~np.isnan(rows_of(block, first, rows)).any(axis=1))
        return with_nulls(pred, Bits.of(present), MissingScore)

    def _skip(self, reason: str, rows: int) -> None:
        if rows:
            self.skipped[reason] = self.skipped.get(reason, 0) + rows

    def _take_many_numbers(self) -> bool:
        """Enter all the labels at once, if they are many whole numbers that need no verdict."""
        axes, ignore = self._axes[: self._label_axes], self._validator.settings.ignore
        if axes[0].bits < _MANY_BITS or self._scores or not self._validator.takes_any_number:
            return False
        if not all(axis.whole and abs(axis.low) <= MOST_CODES for axis in axes):
            return False
        if isinstance(ignore, int) and 0 <= ignore - axes[0].low < 1 << axes[0].bits:
            ignored = self.entries.codes[0] == ignore - axes[0].low
            self._skip(Skip.IGNORED.value, int(self.entries.rows[ignored].sum()))
            self.entries = self.entries.where(~ignored)
        pairs = zip(self.entries.codes, axes, strict=False)
        used = [_distinct(codes, 1 << axis.bits) + axis.low for codes, axis in pairs]
        if not all(len(x) and x[0] >= 0 and x[-1] <= MOST_CODES for x in used):
            return False
        seen = np.zeros(max(x[-1] for x in used) + 1, bool)
        for numbers in used:
            seen[numbers] = True
        book, ranks = RankedNumbers(seen.nonzero()[0]), seen.cumsum(dtype=np.int32) - 1
        if ignore in book:
            return False
        for numbers, axis in zip(used, axes, strict=True):
            self._maps.append(np.full(1 << axis.bits, -1, np.int32))
            self._maps[-1][numbers - axis.low] = ranks[numbers]
        self.labels, self.booleans = book, False
        return True

    def _validate_axis(self, book: dict[Any, int], verdicts_of: Verdicts) -> None:
        """Apply the settings to the next axis, and enter what it counts into `book`."""
        axis = len(self._maps)
        coded, codes = self._axes[axis], self.entries.codes[axis]
        used = _distinct(codes, 1 << coded.bits)
        values = coded.lookup(used)
        try:
            verdicts = verdicts_of(values)
        except NotALabel:
            raise self._first_fault(axis, used, values, verdicts_of) from None
        places = np.full(1 << coded.bits, -1, np.int32)
        if Skip not in set(map(type, verdicts)):
            places[used] = _enter(book, verdicts)
        else:
            kept = [type(verdict) is not Skip for verdict in verdicts]
            places[used[kept]] = _enter(book, list(compress(verdicts, kept)))
            for reason in Skip:
                skipping = used[[verdict is reason for verdict in verdicts]]
                if len(skipping):
                    self._skip(reason.value, int(self.entries.rows[np.isin(codes, skipping)].sum()))
            self.entries = self.entries.where(places[codes] >= 0)
        self._maps.append(places)

    def _labels(self, values: list[object], verdict: Callable[..., object]) -> list[object]:
        if not self._validator.all_plain(values):
            values = [verdict(value, self._layout) for value in values]
        if self.booleans:
            ignore = self._validator.settings.ignore
            self.booleans = all(type(x) in (bool, Skip) or x in (ignore, None) for x in values)
        return values

    def _truths(self, values: list[object]) -> list[object]:
        return self._labels(values, self._validator.truth)

    def _preds(self, values: list[object]) -> list[object]:
        validator = self._validator
        if self._batch.preds:
            return self._labels(values, validator.prediction)
        return [
            validator.as_counted(value.label)
            if type(value) is Decided
            else validator.pred(value, self._layout)
            for value in values
        ]

    def _groups(self, keys: list[tuple[object, ...]]) -> list[tuple[object, ...]]:
        validator = self._validator
        if TooMany in cast("list[object]", keys):
            validator.key(TooMany)
        needed = len(keys) - _SPARE_VALUES
        check_limit(validator.limits, "groups", needed, "or more groups", ID_HINT)
        if validator.are_keys(chain.from_iterable(keys)):
            return keys
        return [tuple(map(validator.key, key)) for key in keys]

    def _drop_unused(self) -> None:
        """A label that only skipped rows had is not added."""
        maps, used = self._maps[: self._label_axes], np.zeros(len(self.labels) + 1, bool)
        for codes, own in zip(self.entries.codes, maps, strict=False):
            used[own[codes]] = True
        places = np.where(used, np.cumsum(used) - 1, -1).astype(np.int32)
        self.labels = dict(zip(compress(self.labels, used), count()))
        self._maps[: len(maps)] = [places[own] for own in maps]

    def _counted(self) -> Array:
        """The rows that the axes validated so far have kept."""
        counted = np.ones(self._stop - self._start, bool)
        if self._weights is not None:
            counted &= self._weights != 0
        for coded, places in zip(self._axes, self._maps, strict=False):
            counted &= places.take(coded.from_zero(), mode="clip") >= 0
        return counted

    def _first_fault(
        self, axis: int, used: Array, values: list[Any], verdicts_of: Verdicts
    ) -> RowError:
        problems: dict[int, str] = {}
        for code, value in zip(used.tolist(), values, strict=True):
            try:
                verdicts_of([value])
            except NotALabel as fault:
                problems[code] = str(fault)
                if len(problems) == _MOST_FAULTS:
                    break
        codes = self._axes[axis].from_zero()
        row = int(np.argmax(self._counted() & np.isin(codes, list(problems))))
        code, batch = int(codes[row]), self._batch
        value = values[int(np.searchsorted(used, code))]
        if value is MissingScore:
            return self.score_fault(RowError("scores", row, problems[code]), axis - 1)
        if axis < self._label_axes:
            return (batch.truth, *batch.preds)[axis].fault(self._start + row, problems[code])
        for part, column in zip(value, batch.keys.values(), strict=True):
            try:
                self._validator.key(part)
            except NotALabel:
                return column.fault(self._start + row, problems[code])
        raise AssertionError("A key was refused, but none of its parts.")

    def score_fault(self, error: RowError, model: int = 0) -> RowError:
        name = "scores" if self._batch.scores_b is None else ("scores_a", "scores_b")[model]
        return self._batch.truth.fault(self._start + flat_row(error), error.problem, name)

    def label_fault(self, label: Label, problem: str) -> FourfoldError:
        """The error for one of this slice's labels, at the first row that has it."""
        if not self._axes:
            again = CountedSlice(
                self._batch, self._validator, self._layout, self._start, self._stop
            )
            return again.label_fault(label, problem)
        counted = self._counted()
        for axis, column in enumerate((self._batch.truth, *self._batch.preds)):
            places = self._maps[axis].take(self._axes[axis].from_zero(), mode="clip")
            if (rows := counted & (places == self.labels[label])).any():
                advice = f" Or declare {option('labels')}. {miss_advice()}" if axis else ""
                return column.fault(
                    self._start + int(np.argmax(rows)), f"is {label!r}, {problem}{advice}"
                )
        return FourfoldError(
            f"The scores predict {label!r}, {problem} Or declare {option('labels')}."
        )

    def row_labels(self) -> list[Array]:
        """The place among `labels` of each row's truth and prediction, or -1 if it is skipped."""
        axes = zip(self._axes[: self._label_axes], self._maps, strict=False)
        places = [own.take(coded.from_zero(), mode="clip") for coded, own in axes]
        return [np.where(self._counted(), x, -1) for x in places] if self.skipped else places

    def scored_rows(
        self, class_of: dict[Label | None, int], model: int = 0
    ) -> tuple[Array, Array, Array | None, Array | None, int]:
        """The arguments of `ScoreRecorder.stage`. A label that has no place is the negative."""
        untyped = self._validator.text_rules is not None
        names = [parse_label(x) if untyped and x is not None else x for x in self.labels]
        places = [
            class_of.get(x, class_of.get(y, 0)) for x, y in zip(self.labels, names, strict=True)
        ]
        narrow = np.int8 if len(class_of) < 128 else np.int32
        classes: Array = np.array([*places, -1], narrow)[self._maps[0]]
        truth = self._axes[0].from_zero()
        present = np.flatnonzero(classes >= 0)
        if self.skipped:
            truth = np.where(self._counted(), classes.take(truth, mode="clip"), narrow(-1))
        elif not np.array_equal(classes[present], present):
            truth = classes.take(truth, mode="clip")
        elif truth.itemsize > 1 and len(class_of) < 1 << 15:
            truth = truth.view(f"i{truth.itemsize}")
        scores = rows_of(*self._scores[model], self._stop - self._start)
        weights = None if self._weights is None else self._weights.astype(np.float64, copy=False)
        groups = None
        if self._batch.by:
            groups, own = self._axes[-1].from_zero(), self._maps[-1]
            if self.skipped or not _keeps_codes(own):
                groups = own.clip(0).take(groups, mode="clip")
        return (
            truth,
            scores[:, 0] if scores.shape[1] == 1 else scores,
            weights,
            groups,
            len(self.keys),
        )


def _mapped(codes: Ints, places: Ints) -> Ints:
    if len(codes) > 4096 and _keeps_codes(places):
        return codes
    return places[codes]


def _keeps_codes(places: Array) -> bool:
    return bool(((places == np.arange(len(places))) | (places < 0)).all())


def _enter(book: dict[Any, int], values: list[Any]) -> Array:
    """Each value's place in the book, to which new ones are added. There may be a million."""
    was_empty = not book
    book.update(zip(filterfalse(book.__contains__, values), count(len(book))))
    if was_empty and len(book) == len(values):
        return np.arange(len(values))
    return np.fromiter(map(book.__getitem__, values), np.int32, len(values))


def _distinct(codes: Array, span: int) -> Array:
    seen = np.zeros(span, bool)
    seen[codes] = True
    return seen.nonzero()[0]
