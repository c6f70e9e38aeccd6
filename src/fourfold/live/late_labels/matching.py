"""Events through the join into the counts, and the predictions that each pane still lacks."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

import numpy as np

from fourfold.errors import FourfoldError
from fourfold.inputs.arrays import Array
from fourfold.inputs.labels import Label
from fourfold.io.times import NO_TIME
from fourfold.live.late_labels.events import (
    MISSING,
    NO_ID,
    PREDICTION,
    Codebook,
    CodedEvents,
    Interner,
)
from fourfold.live.late_labels.join import UNDATED, IdJoin, JoinOutcome, by_pane, value_counts
from fourfold.live.predictions import PredictionCounts
from fourfold.live.windows.panes import Pane, WindowedCounts
from fourfold.tally.cells import Ints

_SPARE_GROUPS = 1024
_FEW_PANES = 4
_LEAST_UNMATCHED = 50


class LateLabels:
    def __init__(self, counts: WindowedCounts, predictions: PredictionCounts) -> None:
        self._counts, self._predictions, self.codebook = counts, predictions, Codebook()
        spec = counts.spec
        self.join = IdJoin(spec.wait, counts.total.limits.pending_ids, bool(spec.correcting))
        self.dates_labels = True
        """False while a file of labels is read ahead, so that their wait has not yet begun."""
        self.pending = 0
        self._needed_groups = 0

    @property
    def oldest(self) -> int:
        """The first pane whose predictions are still waited for."""
        head, spec = self._counts.head, self._counts.spec
        return NO_TIME if head is None else head - spec.steps(spec.wait)

    def add(self, events: CodedEvents, panes: Ints | None = None, is_new: bool = True) -> None:
        """Events that are not new come from another monitor, which has seen their predictions."""
        counts, panes = self._counts, self._panes_of(events) if panes is None else panes
        if not len(events):
            return
        if events.kinds[0] == PREDICTION | NO_ID:
            self._add_without_labels(events, panes)
            return
        outcome = self.join.add(events, panes, self.pending)
        if counts.skipped["filtered"]:
            outcome = self.join.without_filtered(events, outcome)
        taken, joined, lapsed, duplicates, refused, _ = outcome
        counts.skipped.update(duplicate=duplicates, pending_limit=refused)
        self.join.mark_uncounted(lapsed)
        if counts.spec.correcting and duplicates:
            self._correct(events, outcome)
        waiting, codes = Counter[int](), events.codes[taken, 0]
        for index, rows in by_pane(panes[taken]):
            waiting[index] = len(codes[rows])
            self._note_unlabelled(index, codes[rows])
            if is_new and self._predictions:
                self._count_predictions(index, events[taken[rows]])
        waiting.subtract(value_counts(self.join.panes_of(lapsed)))
        counts.skipped.update(expired=len(lapsed), orphan=len(lapsed))
        pieces = list(by_pane(self.join.panes_of(joined)))
        is_counted = len(pieces) > _FEW_PANES and self._count_across(pieces, joined)
        for index, rows in pieces:
            waiting[index] -= len(joined[rows]) if is_counted else self._count(index, joined[rows])
        for index, count in waiting.items():
            if index < self.oldest:
                counts.skipped["expired"] += count
            else:
                counts.pane(index).pending += count
                self.pending += count
        counts.skipped["orphan"] += self.join.expire(self.oldest)

    def _add_without_labels(self, events: CodedEvents, panes: Ints) -> None:
        """The predictions of a stream that has no labels at all, so that nothing need wait."""
        self._counts.skipped["unlabelled"] += len(events)
        for index, rows in by_pane(panes):
            self._note_unlabelled(index, events.codes[rows, 0])
            if self._predictions:
                self._count_predictions(index, events[rows])

    def _note_unlabelled(self, index: int, codes: Array) -> None:
        self._counts.note_arrivals(index, len(codes))
        self._counts.pane(index).unlabelled.update(value_counts(codes))

    def _panes_of(self, events: CodedEvents) -> Ints:
        head, spec = self._counts.head, self._counts.spec
        panes = np.where(events.times == NO_TIME, UNDATED, events.times // spec.step)
        if head is not None and (self.dates_labels or spec.in_rows):
            panes[(panes == UNDATED) & (self.dates_labels or events.kinds & PREDICTION > 0)] = head
        return panes

    def _count_predictions(self, index: int, events: CodedEvents) -> None:
        total, shape = self._counts.total, self.codebook.shape
        assert shape is not None
        columns = self.codebook.columns(total.settings, events.truths, events.codes, events.numbers)
        known = (*(shape.layout.classes if shape.layout else ()), *(total.settings.labels or ()))
        classes = [label for label in known if label not in (None, total.settings.ignore)]
        truth = np.full(len(events), classes[-1], object) if classes else columns.pred
        self._predictions.add(index, columns, lambda: total.stage(columns._replace(truth=truth)))

    def _correct(self, events: CodedEvents, outcome: JoinOutcome) -> None:
        counts, spec = self._counts, self._counts.spec
        oldest = NO_TIME if counts.head is None else counts.head - spec.steps(spec.correcting)
        replaced, entries, earlier = self.join.correct(events, outcome, spec.correcting, oldest)
        counts.skipped.update(duplicate=-replaced, corrected=replaced)
        for index, rows in by_pane(self.join.panes_of(entries)):
            truths, codes, numbers = self.join.rows_of(entries[rows])
            try:
                self._commit(index, truths, codes, numbers)
            except FourfoldError as error:
                counts.give_up(len(truths), error)
                self.join.mark_uncounted(entries[rows])
            self.retract(index, earlier[rows].astype(np.int32), codes, numbers)

    def _commit(self, index: int, truths: Array, codes: Array, numbers: Array) -> None:
        counts = self._counts
        columns = self.codebook.columns(counts.total.settings, truths, codes, numbers)
        counts.commit(index, counts.total.stage(columns))
        if self._predictions:
            counts.pane(index).check += self._predictions.check(columns)

    def retract(self, index: int, truths: Array, codes: Array, numbers: Array) -> None:
        counts = self._counts
        columns = self.codebook.columns(counts.total.settings, truths, codes, numbers)
        counts.retract(index, counts.total.stage(columns))
        counts.pane(index).check -= self._predictions.check(columns)

    def withdraw_pending(self) -> None:
        """Take the waiting predictions off the panes, so that another join can take them in."""
        events, panes = self.join.alive_events()
        waiting = np.flatnonzero(events.kinds == PREDICTION)
        for index, rows in by_pane(panes[waiting]):
            pane, codes = self._counts.pane(index), events.codes[waiting[rows], 0]
            pane.events, pane.pending = pane.events - len(codes), 0
            pane.unlabelled.subtract(value_counts(codes))

    def absorb_unlabelled(self, other: Codebook, theirs: WindowedCounts) -> None:
        """The predictions that another stream's panes never got a label for."""
        codes = self.codebook.codes_for(other) if other.shape and other.shape.has_pred else None
        for index in theirs.between():
            for code, count in theirs.pane(index).unlabelled.items():
                ours = code if codes is None else int(codes[code])
                self._counts.pane(index).unlabelled[ours] += count

    @property
    def are_mostly_unmatched(self) -> bool:
        """Whether many labels find no prediction, while as many predictions find no label.

        With two workers each gets about half. Labels that merely come first leave no prediction
        waiting.
        """
        counts, waiting = self._counts, self.join.overdue_labels
        ever, lonely = waiting + counts.skipped["orphan"], self.pending + counts.skipped["expired"]
        if ever < _LEAST_UNMATCHED or 2 * lonely < waiting or lonely < _LEAST_UNMATCHED:
            return False
        panes = counts.panes(self.oldest, UNDATED)
        lately = sum(pane.events - pane.unlabelled.total() for pane in panes)
        return 2 * ever > counts.total.rows or 2 * waiting > max(lately, 2 * _LEAST_UNMATCHED)

    def _count_across(self, pieces: list[tuple[int, slice | Ints]], joined: Ints) -> bool:
        """Rows of many panes, which the total takes at once. False if it will not."""
        counts, (truths, codes, numbers) = self._counts, self.join.rows_of(joined)
        if max(len(joined[rows]) for _, rows in pieces) > counts.total.limits.groups:
            return False
        columns = self.codebook.columns(counts.total.settings, truths, codes, numbers)
        try:
            counts.total.commit_promised(counts.total.stage(columns))
        except FourfoldError:
            return False
        stage = partial(self.codebook.stage, counts.total)
        checks = self._predictions.checks(columns, [rows for _, rows in pieces])
        for (index, rows), check in zip(pieces, checks, strict=True):
            counts.defer(index, (truths[rows], codes[rows], numbers[rows]), stage)
            pane = counts.pane(index)
            pane.unlabelled.subtract(value_counts(codes[rows, 0]))
            if check.rows:
                pane.check += check
        return True

    def _count(self, index: int, joined: Ints) -> int:
        counts, (truths, codes, numbers) = self._counts, self.join.rows_of(joined)
        try:
            self._commit(index, truths, codes, numbers)
        except FourfoldError as error:
            if len(joined) <= counts.total.limits.groups:
                counts.give_up(len(joined), error)
                self.join.mark_uncounted(joined)
            else:  # They may have more groups than can be staged at once.
                for half in np.array_split(joined, 2):
                    self._count(index, half)
        else:
            counts.pane(index).unlabelled.subtract(value_counts(codes[:, 0]))
        return len(joined)

    def expire_from(self, start: int) -> None:
        """End the waits that the head has left behind, since `oldest` was `start`."""
        counts, oldest = self._counts, self.oldest
        if self.dates_labels and counts.head is not None:
            self.join.date(counts.head)
        for pane in counts.panes(start, oldest):
            self.pending -= pane.pending
            counts.skipped["expired"] += pane.pending
            pane.pending = 0
        counts.skipped["orphan"] += self.join.expire(oldest)

    @property
    def has_stale_groups(self) -> bool:
        """Whether enough groups have come to pay for a pass over the join."""
        spare = len(self.codebook.groups.values) - 2 * self._needed_groups
        return spare > _SPARE_GROUPS and spare > len(self.join) // 16

    def forget_groups(self, held: list[CodedEvents]) -> None:
        """Keep only the groups of the predictions that wait, in the join or for the clock."""
        self._counts.count_all_deferred()
        used = self.join.renumber_groups(np.array([x.codes[0, 1] for x in held], np.int32))
        for event in held:
            event.codes[:, 1] = np.searchsorted(used, event.codes[:, 1])
        keys = self.codebook.groups.values
        self.codebook.groups = Interner([keys[code] for code in used.tolist()])
        self._needed_groups = len(used)

    def predicted_rows(self, panes: Iterable[Pane]) -> Counter[Label | None]:
        """How often each label was predicted, among these panes' unlabelled predictions."""
        rows, codes = Counter[Label | None](), Counter[int]()
        for pane in panes:
            codes.update(pane.unlabelled)
        for code, count in codes.items():
            if count and code != MISSING:
                rows[self.codebook.predicted(code, self._counts.total)] += count
        return rows
