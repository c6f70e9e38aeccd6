"""Predictions and labels that wait for each other, for a bounded time and in bounded number."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fourfold.inputs.arrays import Array
from fourfold.io.times import NO_TIME
from fourfold.live.late_labels.events import LABEL, PREDICTION, CodedEvents
from fourfold.storage.container import State
from fourfold.tally.cells import Ints

UNDATED = 2**62
"""The pane of a label that has no time, until the clock gives it one."""
# As in `kernels.join`, which loading a saved join must do without.
_COLUMNS, _PANE, _TIME, _STATE, _TRUTH = 6, 2, 3, 4, 5
_HAS_PREDICTION, _HAS_LABEL = -1, -2
UNCOUNTED = -1
"""The truth of an entry that was joined but is not in the counts, as its label came too late."""
FILTERED = -2
"""That of a prediction which a filter left out. It is remembered so that its label is dropped."""
FORGOTTEN = -1
"""The group of a joined entry, once the codebook has let go of that group."""
_LEAST_ROOM = 1024


class JoinOutcome(NamedTuple):
    taken: Ints
    """The events that were new predictions."""
    joined: Ints
    """The entries that now have both halves."""
    lapsed: Ints
    """The entries whose label came, but after the wait."""
    duplicates: int
    refused: int
    places: Ints
    """For each event, as `kernels.join` writes them."""

    @property
    def repeats(self) -> Ints:
        """The events whose entry had their half already."""
        return np.flatnonzero(self.places < -1)


class IdJoin:
    """Entries are appended, and cleared out only when the arrays are full."""

    def __init__(self, wait: int, most: int, corrects: bool) -> None:
        """With `corrects`, a joined entry keeps all that it takes to count it anew."""
        self._wait, self._most, self._corrects = wait, most, corrects
        # Joined ids are remembered, so that an event which is sent twice is not counted twice.
        self._memory = most if corrects else max(most // 5, 1)
        self._entries = np.empty((0, _COLUMNS), np.int64)
        self._codes = np.empty((0, 2), np.int32)
        self._numbers = np.empty((0, 0))
        self._table: Ints | None = None
        self._used = self._serial = self._dated = 0
        self._passed = 0
        """The entries before this one came before a label that has since been joined."""
        self._oldest = NO_TIME
        self._labels = Counter[int]()

    @property
    def waiting_labels(self) -> int:
        return self._labels.total()

    @property
    def overdue_labels(self) -> int:
        """Those that wait, but for any that were only read ahead of the predictions."""
        return self.waiting_labels - self._labels[UNDATED]

    def __len__(self) -> int:
        """Its entries, some of which may be dead."""
        return self._used

    def renumber_groups(self, others: Array) -> Array:
        """Number from 0 the groups of waiting predictions and `others`. Gives their old codes."""
        entries, groups = self._entries[: self._used], self._codes[: self._used, 1]
        waiting = (entries[:, _STATE] == _HAS_PREDICTION) | (
            entries[:, _STATE] > 0
        ) & self._corrects
        waiting &= entries[:, _PANE] >= self._oldest
        used = np.union1d(groups[waiting], others)
        groups[:] = np.where(np.isin(groups, used), np.searchsorted(used, groups), FORGOTTEN)
        return used

    def add(self, events: CodedEvents, panes: Ints, pending: int) -> JoinOutcome:
        """Take events in order. `pending` is the number of predictions that are waiting."""
        from fourfold.kernels import join as kernel

        size, width = len(events), events.numbers.shape[1]
        if width > self._numbers.shape[1]:
            self._numbers = np.zeros((len(self._entries), width))
        if self._table is None or self._used + size > len(self._entries):
            self._make_room(size)
        places, lists = np.empty(size, np.int64), np.empty((4, size), np.int64)
        room = self._most - pending - self.waiting_labels
        counts = np.array([0, 0, 0, 0, self._used, self._serial, room, 0, 0])
        assert self._table is not None
        kernel.join_events(
            *(events.kinds, events.keys, panes, events.times, events.truths),
            *(self._oldest, self._wait, self._memory),
            *(self._table, self._entries, places, lists, counts),
        )
        before = self._used
        self._used, self._serial = int(counts[kernel.USED]), int(counts[kernel.SERIAL])
        taken = np.flatnonzero(places >= 0)
        if len(taken):
            # A pair of codes moves as one word, which is several times faster.
            self._codes.view(np.int64)[places[taken], 0] = events.codes.view(np.int64)[taken, 0]
            if width:
                self._numbers[places[taken]] = events.numbers[taken]
        joined, lapsed, came, went = (
            each[:count] for each, count in zip(lists, counts, strict=False)
        )
        if len(joined):
            self._passed = max(self._passed, int(joined.max()) if len(went) else before)
        self._labels.update(value_counts(came))
        self._labels.subtract(value_counts(went))
        duplicates, refused = int(counts[kernel.DUPLICATES]), int(counts[kernel.REFUSED])
        return JoinOutcome(taken, joined, lapsed, duplicates, refused, places)

    def correct(
        self, events: CodedEvents, outcome: JoinOutcome, within: int, oldest: int
    ) -> tuple[int, Ints, Ints]:
        """Give each entry the last of its labels that came in time, just after `add`.

        Returns how many labels were replaced, and the entries that were counted under another
        label in an earlier batch, with those labels.
        """
        rows, entries = outcome.repeats, self._entries
        rows = rows[(events.kinds[rows] & LABEL > 0) & (events.truths[rows] > 0)]
        owners = -2 - outcome.places[rows]
        is_disputed = np.isin(owners, owners[entries[owners, _TRUTH] != events.truths[rows]])
        predicted_at = (
            dict(zip(outcome.places[outcome.taken].tolist(), outcome.taken.tolist(), strict=True))
            if is_disputed.any()
            else {}
        )
        replaced, earlier = 0, dict[int, int]()
        for row, entry in zip(
            rows[is_disputed].tolist(), owners[is_disputed].tolist(), strict=True
        ):
            _, _, pane, predicted, state, truth = entries[entry].tolist()
            time, label = int(events.times[row]), int(events.truths[row])
            in_time = pane >= oldest and (
                NO_TIME in (time, predicted) or time - within <= predicted
            )
            was_waiting = state == _HAS_LABEL or row < predicted_at.get(entry, -1)
            if (in_time or was_waiting) and 0 <= truth != label:
                replaced, entries[entry, _TRUTH] = replaced + 1, label
                if not was_waiting:
                    earlier.setdefault(entry, truth)
        counted, truths = (np.array([*x], np.int64) for x in (earlier, earlier.values()))
        is_old = ~np.isin(counted, outcome.joined)
        return replaced, counted[is_old], truths[is_old]

    def without_filtered(self, events: CodedEvents, outcome: JoinOutcome) -> JoinOutcome:
        """Just after `add`: the outcome as if those predictions and their labels had not come."""
        truths, is_filtered = self._entries[:, _TRUTH], events.truths[outcome.taken] == FILTERED
        entries = outcome.places[outcome.taken[is_filtered]]
        labels = np.count_nonzero(truths[entries] != FILTERED)
        truths[entries] = FILTERED
        labels += np.count_nonzero(truths[-2 - outcome.places[outcome.repeats]] == FILTERED)
        joined, lapsed = (x[truths[x] != FILTERED] for x in (outcome.joined, outcome.lapsed))
        duplicates = outcome.duplicates - int(labels)
        return JoinOutcome(outcome.taken[~is_filtered], joined, lapsed, duplicates, *outcome[4:])

    def mark_uncounted(self, entries: Ints) -> None:
        self._entries[entries, _TRUTH] = UNCOUNTED

    def alive_events(self) -> tuple[CodedEvents, Ints]:
        """What waits and what is remembered, as events, and their panes."""
        alive = self._alive()
        entries = self._entries[alive]
        halves = [entries[:, _STATE] == state for state in (_HAS_PREDICTION, _HAS_LABEL)]
        kinds = np.select(halves, [PREDICTION, LABEL], PREDICTION | LABEL).astype(np.uint8)
        truths, codes, numbers = self.rows_of(alive)
        codes[kinds == LABEL] = 0
        keys, times = entries[:, :_PANE].copy(), entries[:, _TIME].copy()
        return CodedEvents(kinds, keys, times, truths, codes, numbers), entries[:, _PANE].copy()

    def panes_of(self, entries: Ints) -> Ints:
        return np.asarray(self._entries[entries, _PANE])

    def rows_of(self, entries: Ints) -> tuple[Array, Array, Array]:
        """The truths, codes and numbers of joined entries."""
        truths = self._entries[entries, _TRUTH].astype(np.int32)
        return truths, self._codes.take(entries, axis=0), self._numbers.take(entries, axis=0)

    def expire(self, oldest: int) -> int:
        """End the wait of all before a pane, and give the number of labels among them."""
        self._oldest = oldest
        labels = self._labels
        return sum(labels.pop(pane) for pane in [x for x in labels if x < oldest or not labels[x]])

    def date(self, pane: int, only_passed: bool = False) -> None:
        """Start the wait of the labels that have no time: all, or those that were passed over."""
        stop = self._passed if only_passed else self._used
        if self._labels[UNDATED]:
            panes = self._entries[self._dated : stop, _PANE]
            undated = np.flatnonzero(panes == UNDATED)
            panes[undated] = pane
            self._labels.update({pane: len(undated), UNDATED: -len(undated)})
        self._dated = max(self._dated, stop)

    def clear_out(self) -> None:
        """Remove what has expired, so that it stays gone should the clock go back."""
        self._make_room(0)

    def _alive(self) -> Ints:
        panes, states = self._entries[: self._used, _PANE], self._entries[: self._used, _STATE]
        remembered = states > max(self._serial - self._memory, 0)
        return np.flatnonzero((panes >= self._oldest) & ((states < 0) | remembered))

    def _make_room(self, size: int) -> None:
        from fourfold.kernels.join import index_entries

        alive = self._alive()
        self._used, self._dated, self._table = len(alive), 0, None
        self._passed = int(np.searchsorted(alive, self._passed))
        room = max(2 * len(alive) + 2 * size, _LEAST_ROOM)
        self._entries, self._codes, self._numbers = (
            _moved(array, alive, room) for array in (self._entries, self._codes, self._numbers)
        )
        self._table = np.zeros(1 << (len(self._entries) * 3 // 2).bit_length(), np.int64)
        index_entries(self._entries[: self._used], self._table)

    def to_state(self) -> State:
        alive = self._alive()
        return {
            # By column, since like numbers side by side compress best.
            "entries": [self._entries[alive, column] for column in range(_COLUMNS)],
            "codes": self._codes[alive].reshape(-1),
            "numbers": self._numbers[alive].reshape(-1),
            "width": self._numbers.shape[1],
            "serial": self._serial,
            "passed": int(np.searchsorted(alive, self._passed)),
            "oldest": self._oldest,
            "labels": [list(pair) for pair in self._labels.items() if pair[1]],
        }

    def restore(self, state: State) -> None:
        self._entries = np.stack(state["entries"], axis=1, dtype=np.int64).reshape(-1, _COLUMNS)
        self._used = used = len(self._entries)
        self._codes = np.array(state["codes"], np.int32).reshape(used, 2)
        self._numbers = np.array(state["numbers"], np.float64).reshape(used, state["width"])
        self._passed = int(state["passed"])
        self._serial, self._oldest = int(state["serial"]), int(state["oldest"])
        self._labels, self._table, self._dated = Counter(dict(state["labels"])), None, 0


def _moved(array: Array, alive: Ints, room: int) -> Array:
    """The living rows at the start of an array with this much room: the same one, if it suits."""
    kept = array.take(alive, axis=0)
    if not room * 3 // 4 <= len(array) <= room * 4:
        array = np.zeros((room, array.shape[1]), array.dtype)
    array[: len(kept)] = kept
    return array


def value_counts(values: Ints) -> dict[int, int]:
    """Each distinct value, and how often it occurs."""
    if not len(values):
        return {}
    least, greatest = int(values.min()), int(values.max())
    if greatest - least > 4 * len(values):
        distinct, counts = np.unique(values, return_counts=True)
    else:
        counts = np.bincount(values - least)
        distinct, counts = np.flatnonzero(counts) + least, counts[counts > 0]
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


def by_pane(panes: Ints) -> Iterator[tuple[int, slice | Ints]]:
    """Each pane, and an index of its rows."""
    if not len(panes):
        return
    least, greatest = int(panes.min()), int(panes.max())
    if least == greatest:
        yield least, slice(None)
        return
    # NumPy sorts narrow integers by radix.
    keys = (panes - least).astype(np.uint16) if greatest - least < 2**16 else panes
    order, start = np.argsort(keys, kind="stable"), 0
    for pane, count in value_counts(panes).items():
        yield pane, order[start : start + count]
        start += count
