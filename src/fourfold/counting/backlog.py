"""The accumulator of a kind that counts each batch apart, and leaves the adding up to `merge`.

Batches join a backlog, which is folded in once it is about as large as the tally, so that each
row pays a constant share of the work.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Protocol, TypeVar

from fourfold.counting.accumulator import Accumulator
from fourfold.counting.changes import Changes
from fourfold.inputs.labels import GroupKey, Label
from fourfold.tally.cells import check_total
from fourfold.tally.header import (
    Header,
    common_layout,
    require_among,
    require_same_columns,
    require_same_shape,
    total_skipped,
)
from fourfold.tally.merge import merge, typed
from fourfold.tally.protocol import T, amended
from fourfold.tally.settings import Settings
from fourfold.tally.vocabulary import ordered_labels, require_fit


class Counted(Protocol):
    """Rows that passed every check of their own, and are not yet a tally."""

    @property
    def header(self) -> Header: ...
    @property
    def rows(self) -> int: ...
    @property
    def cell_count(self) -> int: ...
    @property
    def nbytes(self) -> int: ...


Part = TypeVar("Part", bound=Counted)

_BACKLOG_BYTES = 2_000_000
_BYTES_PER_ENTRY = 2_000


class BacklogAccumulator(Accumulator[T, T | Part]):
    """A kind gives `empty` and `stage`. If that gives other parts than tallies, `fold` too."""

    blank: Header
    """The header of no rows."""
    seen: Header
    """That of some committed rows, if there are any, which shows what later ones must be like."""
    rows: int
    backlog_limit: int
    _settled: T
    _backlog: list[T | Part]
    _backlog_bytes: int
    _skipped: dict[str, int]
    """By batches that counted nothing."""
    _labels: set[Label | None]
    _keys: set[GroupKey]
    _most_cells: int

    @abstractmethod
    def empty(self, header: Header) -> T:
        """The tally of no rows."""

    def fold(self, settled: T, backlog: Sequence[T | Part]) -> T:
        """The tally of all these rows."""
        return merge([settled, *(part for part in backlog if isinstance(part, type(settled)))])

    def reset(self) -> None:
        with self.lock:
            self._hold(self._no_rows(self.settings))

    def _no_rows(self, settings: Settings) -> T:
        labels, untyped = ordered_labels((), settings), self.text_rules is not None
        return self.empty(Header(settings, self.limits, labels, untyped=untyped))

    def _hold(self, tally: T) -> None:
        header, changes = tally.header, Changes()
        changes.set(
            self,
            settings=header.settings,
            blank=self._no_rows(header.settings).header,
            seen=header,
            rows=tally.rows,
            backlog_limit=max(_BACKLOG_BYTES, tally.nbytes),
            _settled=tally,
            _backlog=[],
            _backlog_bytes=0,
            _skipped={},
            _labels=set() if header.closed else set(header.labels),
            _keys=set(header.groups),
            _most_cells=tally.cell_count,
        )
        changes.apply()

    def check(self, staged: T | Part) -> None:
        ours, theirs, labels = self.seen, staged.header, len(staged.header.labels)
        if theirs.settings is not self.settings:
            self.settings.require_same(theirs.settings)
        if not staged.rows:
            return
        check_total(self.rows + staged.rows)
        if self.rows:
            require_same_shape(ours.by, ours.predicted, theirs.by, theirs.predicted)
            _ = ours.hints | theirs.hints
            common_layout(ours.layout, theirs.layout)
        if ours.closed and theirs.closed:
            require_same_columns(ours.labels, theirs.labels)
        elif ours.closed:
            require_among(theirs.labels, ours.labels)
        elif theirs.closed:
            require_among(self._labels, theirs.labels)
        else:
            require_fit([*ours.labels[:2], *theirs.labels[:2]], self.settings, None, ours.untyped)
            if (layout := theirs.layout) is not None and layout.classes[0] is None:
                require_fit([*self._labels, *theirs.labels], self.settings, layout, ours.untyped)
            labels = len(self._labels) + len(set(theirs.labels) - self._labels)
        groups = len(self._keys) + len(set(theirs.groups) - self._keys)
        self.settings.check_room(self.limits, labels, groups)

    def commit(self, staged: T | Part) -> None:
        header, changes = staged.header, Changes()
        with self.lock:
            self.check(staged)
            if not staged.rows:
                self._skipped = total_skipped(self._skipped, header.skipped)
                return
            cells = self._most_cells + staged.cell_count
            size = self._backlog_bytes + _BYTES_PER_ENTRY + staged.nbytes
            if cells > self.limits.cells or size > self.backlog_limit:
                self._hold(self._folded([*self._backlog, staged]))
                return
            changes.call(self._backlog.append, staged)
            changes.set(self, rows=self.rows + staged.rows, _backlog_bytes=size, _most_cells=cells)
            if not self.rows or (not self.seen.closed and header.labels):
                changes.set(self, seen=header)
            if not (header.closed or self.seen.closed):
                changes.call(self._labels.update, header.labels)
            if header.groups:
                changes.call(self._keys.update, header.groups)
            changes.apply()

    def _folded(self, backlog: Sequence[T | Part]) -> T:
        header = self._settled.header
        skipped = total_skipped(header.skipped, self._skipped)
        tally = self.fold(amended(self._settled, skipped=skipped), backlog)
        return self._as_ours(tally, self.settings)

    def freeze(self) -> T:
        with self.lock:
            if self._backlog or self._skipped:
                self._hold(self._folded(self._backlog))
            return self._settled

    def absorb(self, tally: T) -> None:
        with self.lock:
            if self.text_rules is None and tally.header.untyped:
                tally = typed(tally, [self.freeze().header])
            self.commit(self._as_ours(tally, tally.header.settings))

    def restore(self, tally: T) -> None:
        tally = tally if self.text_rules else typed(tally)
        with self.lock:
            self._hold(merge([self._as_ours(tally, tally.header.settings)]))

    def _as_ours(self, tally: T, settings: Settings) -> T:
        return amended(tally, settings=settings, limits=self.limits)
