"""The accumulator for one label a row, which adds each batch into one table in place."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from itertools import chain, count, filterfalse, islice
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from fourfold.counting.accumulator import Accumulator
from fourfold.counting.books import OwnCodes, RankedNumbers, numbers_of
from fourfold.counting.cells import Addition, CellAccumulator
from fourfold.counting.changes import Changes
from fourfold.counting.validator import LabelValidator
from fourfold.errors import FourfoldError
from fourfold.inputs.columns import GivenColumns
from fourfold.inputs.labels import GroupKey, Label
from fourfold.kinds.confusion.staging.small_batches import CLOSED, ShortPath, open_path
from fourfold.kinds.confusion.staging.staged import StagedSlices
from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.limits import MOST_CODES, Limits
from fourfold.tally.cells import Ints, check_total
from fourfold.tally.header import (
    Header,
    Hints,
    common_layout,
    limits_for_scores,
    require_same_shape,
    total_skipped,
)
from fourfold.tally.merge import merge, typed
from fourfold.tally.protocol import amended
from fourfold.tally.settings import ScoreLayout, Settings
from fourfold.tally.vocabulary import (
    as_booleans,
    ordered_groups,
    ordered_labels,
    positions,
    require_fit,
)

if TYPE_CHECKING:
    from fourfold.counting.scoring import ScoreRecorder

Value = TypeVar("Value", bound=Hashable)
# Opening the short path lists every label and key. Each batch that it misses pays for this many.
_VALUES_A_BATCH = 128


class _Admitted(NamedTuple):
    """The codes of a batch's new labels and keys, and the total of rows with it."""

    labels: dict[Label | None, int] | RankedNumbers
    keys: dict[GroupKey, int]
    rows: int


class ConfusionAccumulator(Accumulator[ConfusionTally, StagedSlices]):
    """Labels and groups get codes in order of arrival, and their final order when frozen."""

    labels: dict[Label | None, int] | OwnCodes
    keys: dict[GroupKey, int]
    rows: int
    by: tuple[str, ...]
    layout: ScoreLayout | None
    predicted: bool
    hints: Hints
    booleans: bool
    """Whether every label so far came as one."""
    short_path: ShortPath | None
    _credit = 0
    """How many values the batches since the short path last opened have paid for listing."""
    _table: CellAccumulator
    _recorder: "ScoreRecorder | None"
    _skipped: dict[str, int]
    _validator: LabelValidator

    def reset(self) -> None:
        with self.lock:
            header = Header(self.settings, self.limits, ordered_labels((), self.settings))
            self.restore(ConfusionTally(header))

    def stage(self, columns: GivenColumns) -> StagedSlices:
        # This loads Numba, which merging and reading counts do without.
        from fourfold.kinds.confusion.staging.stage import stage_slices

        columns = columns.grouped_like(self.by)
        return stage_slices(columns, self._validator, self.threads, self.layout)

    def check(self, staged: StagedSlices) -> None:
        with self.lock:
            if staged.counted:
                self._admit(staged, self._numbers_in(staged))

    def commit(self, staged: StagedSlices) -> None:
        self.commit_with(staged, self.limits, Changes())

    def commit_promised(self, staged: StagedSlices) -> None:
        """For rows that were promised a place earlier, so that the limit on cells lets them in."""
        self.commit_with(staged, None, Changes())

    def commit_with(self, staged: StagedSlices, limits: Limits | None, changes: Changes) -> None:
        """Commit, and make the caller's changes in the same instant."""
        with self.lock:
            self._close_short_path()
            if staged.counted:
                self._add_rows(staged, limits, changes)
            if skipped := [each.skipped for each in staged.slices if each.skipped]:
                changes.set(self, _skipped=total_skipped(self._skipped, *skipped))
            changes.apply()
            if self._recorder is not None:
                self._recorder.fold_if_due(staged.from_kernels)

    def _numbers_in(self, staged: StagedSlices) -> tuple[OwnCodes, list[Ints]] | None:
        """Where labels are to be their own codes: the book, and the labels of each slice."""
        books = [each.labels for each in staged.counted]
        if isinstance(self.labels, OwnCodes):
            own = self.labels
        elif not self.labels and isinstance(books[0], RankedNumbers):
            own = OwnCodes()
        else:
            return None
        parts = [x for book in books if (x := numbers_of(book, self.settings.ignore)) is not None]
        return (own, parts) if len(parts) == len(books) and staged.layout is None else None

    def _admit(self, staged: StagedSlices, own: tuple[OwnCodes, list[Ints]] | None) -> _Admitted:
        if self.rows:
            require_same_shape(self.by, self.predicted, staged.by, staged.predicted)
        labels: dict[Label | None, int] | RankedNumbers
        telling: Iterable[Label | None]
        if own is None:
            telling = labels = _newcomers((each.labels for each in staged.slices), self.labels)
        else:
            labels = own[0].newcomers(own[1])
            telling = labels.numbers[:1].tolist()
        keys = _newcomers((each.keys for each in staged.slices), self.keys)
        layout, untyped = common_layout(self.layout, staged.layout), self.text_rules is not None
        if self.settings.labels is None and (labels or layout is not self.layout):
            known = () if own else self.labels
            staged.require_fit(telling, known, self._validator, layout)
            if self.layout is None and layout is not None:
                require_fit([*self.labels, *labels], self.settings, layout, untyped)
        sizes = len(self.labels) + len(labels), len(self.keys) + len(keys)
        self.settings.check_room(self.limits, *sizes)
        rows = self.rows + sum(int(each.amounts[0].sum()) for each in staged.slices)
        check_total(rows)
        return _Admitted(labels, keys, rows)

    def _add_rows(self, staged: StagedSlices, limits: Limits | None, changes: Changes) -> None:
        own = self._numbers_in(staged)
        if own is None and isinstance(self.labels, OwnCodes):
            self._holding(ConfusionAccumulator.freeze(self)).apply()
        new, recorder, additions = self._admit(staged, own), self._recorder, []
        for at, each in enumerate(staged.counted):
            groups = _codes(each.keys, self.keys, new.keys) if staged.by else None
            if own is None:
                labels = _codes(each.labels, self.labels, new.labels)
            else:
                labels = np.append(own[1][at], -1)
            group, (truth, pred) = each.cells(labels, groups)
            additions.append(Addition(group, truth, pred, *each.amounts))
            if each.scored is not None:
                recorder = recorder or self._new_recorder(self.settings, staged.layout, staged.by)
                recorder.add(each.scored, groups, changes)
        side = MOST_CODES if own else len(self.labels) + len(new.labels)
        self._table.add(additions, side, len(self.keys) + len(new.keys), limits, changes)
        if own and isinstance(new.labels, RankedNumbers):
            own[0].add(new.labels, changes)
            changes.set(self, labels=own[0])
        elif isinstance(self.labels, dict):
            changes.call(self.labels.update, new.labels)
        changes.call(self.keys.update, new.keys)
        changes.set(
            self,
            rows=new.rows,
            by=staged.by,
            layout=self.layout or staged.layout,
            predicted=staged.predicted,
            hints=self.hints | staged.hints,
            booleans=self.booleans and all(each.booleans for each in staged.counted),
            _recorder=recorder,
        )

    def add_known(self, cells: list[tuple[Label, Label, int]], changes: Changes) -> None:
        """Add rows to ungrouped cells whose labels were admitted earlier. Hold the lock."""
        truth, pred, rows = zip(*cells, strict=True)
        codes = [_codes(labels, self.labels, {})[:-1] for labels in (truth, pred)]
        self._close_short_path()
        addition = Addition(None, codes[0], codes[1], np.array(rows, np.int64))
        side = MOST_CODES if isinstance(self.labels, OwnCodes) else len(self.labels)
        self._table.add([addition], side, 0, None, changes)
        changes.set(self, rows=self.rows + sum(rows))
        changes.apply()

    def open_short_path(self) -> ShortPath:
        """Hold the lock, for this and for as long as the path is in use."""
        path, known = CLOSED, len(self.labels) + len(self.keys)
        # The path keeps no total of rows, so it closes well before one could overflow.
        if 0 < self.rows < 2**62 and self._table.takes_single_rows:
            self._credit += _VALUES_A_BATCH
            if self._credit >= known:
                self._credit = 0
                path = open_path(self.labels, self._table, self.booleans, self.settings)
        if path is not CLOSED and self.by:
            path.take_groups(self.by, self.keys)
        if path is not CLOSED and self.layout is not None:
            path.take_scores(self.layout, self._recorder)
        self.short_path = path
        return path

    def _close_short_path(self) -> None:
        if self.short_path is not None:
            skipped = total_skipped(self._skipped, self.short_path.skipped)
            changes = Changes()
            changes.set(self, short_path=None, _skipped=skipped)
            changes.apply()

    def _new_recorder(
        self, settings: Settings, layout: ScoreLayout | None, by: tuple[str, ...]
    ) -> "ScoreRecorder":
        from fourfold.counting.scoring import ScoreRecorder

        assert layout is not None
        limits = limits_for_scores(self.limits, by, layout.columns)
        return ScoreRecorder(settings, limits, layout, bool(by), self.threads)

    def freeze(self) -> ConfusionTally:
        with self.lock:
            self._close_short_path()
            keys = list(self.keys)
            groups = ordered_groups(keys)
            places = positions(keys, groups) if keys else None
            scores = self._recorder.freeze(places, len(groups)) if self._recorder else None
            labels, order = self._ordered_labels()
            header = Header(
                self.settings,
                self.limits,
                labels,
                self.by,
                groups,
                self._skipped,
                self.layout,
                predicted=self.predicted,
                untyped=self.text_rules is not None,
                hints=self.hints,
            )
            return ConfusionTally(header, self._table.freeze(order, places), scores)

    def _ordered_labels(self) -> tuple[tuple[Label | None, ...], Ints | None]:
        """And each code's place among them, unless it is the code."""
        if isinstance(self.labels, OwnCodes):
            return tuple(self.labels), self.labels.ranks()
        seen = as_booleans(list(self.labels), self.settings, self.booleans)
        labels = ordered_labels(seen, self.settings)
        return labels, None if tuple(seen) == labels else positions(seen, labels)

    def absorb(self, tally: ConfusionTally) -> None:
        if tally.estimate:
            raise FourfoldError(
                "This snapshot's counts are estimates, since at_threshold cut through a bin of the "
                "score sketch, and a counter's are exact. Merge first, and then use at_threshold."
            )
        with self.lock:
            if self.rows and tally.rows and self.text_rules is None:
                # As a batch, so that it costs its own size and not the counter's.
                tally = typed(tally, [self._outline()] if tally.header.untyped else [])
                self.settings.require_same(tally.header.settings)
                self.commit(StagedSlices.of(tally))
                return
            total = merge([self.freeze(), tally])
            total = total if self.text_rules else typed(total)
            self._holding(amended(total, settings=self.settings)).apply()

    def _outline(self) -> Header:
        """Enough of a header to show whether labels and keys are text."""
        labels = tuple(islice((x for x in self.labels if x is not None), 1))
        return Header(labels=labels, by=self.by, groups=tuple(self.keys))

    def restore(self, tally: ConfusionTally) -> None:
        changes = self._holding(tally if self.text_rules else typed(tally))
        with self.lock:
            self.forget(changes)
            changes.apply()

    def forget(self, changes: Changes) -> None:
        """For a subclass that holds rows of its own."""

    def _holding(self, tally: ConfusionTally) -> Changes:
        header, cells, settings = tally.header, tally.cells, tally.header.settings
        labels, groups = len(header.labels), len(header.groups)
        settings.check_room(self.limits, labels, groups)
        table, recorder, changes = CellAccumulator(), None, Changes()
        if tally.rows:
            addition = Addition(cells.group, cells.truth, cells.pred, cells.rows, cells.weights)
            table.add([addition], labels, groups, self.limits, changes)
        if tally.scores is not None:
            recorder = self._new_recorder(settings, header.layout, header.by)
            recorder.add(tally.scores, np.arange(groups) if groups else None, changes)
        changes.set(
            self,
            settings=settings,
            labels=dict(zip(header.labels, count())),
            keys=dict(zip(header.groups, count())),
            rows=tally.rows,
            by=header.by,
            layout=header.layout,
            predicted=header.predicted,
            hints=header.hints,
            booleans=header.booleans,
            short_path=None,
            _table=table,
            _recorder=recorder,
            _skipped=dict(header.skipped),
            _validator=LabelValidator(settings, self.limits, self.text_rules),
        )
        return changes


def _newcomers(books: Iterable[Iterable[Value]], known: Mapping[Value, int]) -> dict[Value, int]:
    """Codes for the values that have none yet."""
    new = dict.fromkeys(filterfalse(known.__contains__, chain.from_iterable(books)))
    return dict(zip(new, count(len(known))))


def _codes(values: Collection[Value], known: Mapping[Value, int], new: Mapping[Value, int]) -> Ints:
    """Each value's code, and then -1, so that -1 maps to itself."""
    codes = map(known.get, values, map(new.get, values))
    return np.fromiter(chain(codes, [-1]), np.int64, len(values) + 1)
