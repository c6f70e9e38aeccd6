"""The total, and the panes that windows and their history are merged from."""

import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from fourfold.errors import FourfoldError
from fourfold.inputs.arrays import Array
from fourfold.kinds.confusion.staging.staged import StagedSlices
from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.live.windows import groups
from fourfold.live.windows.check import Check
from fourfold.live.windows.groups import SheddingAccumulator, TotalAccumulator
from fourfold.live.windows.retraction import with_own_labels, without
from fourfold.live.windows.spec import WindowSpec
from fourfold.storage.container import State
from fourfold.tally.protocol import amended

# What the past may keep of groups and scores, in rows that could each have a cell or a bin.
_DETAIL_BUDGET = 500_000
_SMALL_TABLE = 4096
_DEFERRED_BYTES, _BYTES_PER_PART = 32_000_000, 500


@dataclass
class Pane:
    frozen: ConfusionTally | tuple[ConfusionTally, int] | None
    """None while its open accumulator has newer rows. Until it is read, it may be one group of a
    batch's tally."""
    coarse: bool
    """Whether its groups and scores have been let go."""
    events: int = 0
    """Its rows and predictions, labelled or not."""
    pending: int = 0
    unlabelled: Counter[int] = field(default_factory=Counter)
    """Its predictions that have no label, by their code."""
    check: Check = Check()  # noqa: RUF009 (a tuple)


@dataclass
class _Deferred:
    """Rows that the total has, and that their pane has yet to count."""

    stage: Callable[..., StagedSlices]
    parts: list[tuple[Array, ...]] = field(default_factory=list)
    rows: int = 0
    nbytes: int = 0


class WindowedCounts:
    """There is a pane for each step that has had any event, from `floor` on."""

    def __init__(self, total: TotalAccumulator, spec: WindowSpec) -> None:
        self.total, self.spec = total, spec
        self.head: int | None = None
        self.late = 0
        self.gaps = 0
        """How often a source has lost events, or may have, without knowing how many."""
        self.skipped = Counter[str]()
        self.notices: dict[str, str] = {}
        """What to warn of, by kind."""
        self._nothing = self.total.for_a_pane().freeze()
        self._panes: dict[int, Pane] = {}
        self._order: list[int] = []
        self._open: dict[int, SheddingAccumulator] = {}
        # Merged runs of panes, so that a window takes about twice the root of its panes.
        self._block = math.isqrt(spec.panes)
        self._blocks: dict[int, ConfusionTally] = {}
        self._details: dict[int, int] = {}
        self._deferred: dict[int, _Deferred] = {}
        self._deferred_bytes = 0
        self._detail = 0
        self.floor = self._closed = -math.inf

    def pane(self, index: int) -> Pane:
        """It is made if need be, but below the floor it is not kept."""
        if (pane := self._panes.get(index)) is None:
            pane = Pane(self._nothing, coarse=index < self._closed)
            if index >= self.floor:
                self._panes[index] = pane
                insort(self._order, index)
        return pane

    def tally(self, index: int) -> ConfusionTally:
        if index in self._deferred:
            self._count_deferred(index)
        pane = self.pane(index)
        if pane.frozen is None:
            pane.frozen = self._open[index].freeze()
        elif isinstance(pane.frozen, tuple):
            pane.frozen = with_own_labels(pane.frozen[0].of_group(pane.frozen[1]))
        return pane.frozen

    def between(self, start: float = -math.inf, stop: float = math.inf) -> list[int]:
        return self._order[bisect_left(self._order, start) : bisect_left(self._order, stop)]

    def panes(self, start: int, stop: int) -> list[Pane]:
        return [self._panes[index] for index in self.between(start, stop)]

    def note_arrivals(self, index: int, events: int) -> None:
        self.pane(index).events += events
        if self.head is not None and index <= self.head - self.spec.panes:
            self.late += events

    def commit(self, index: int, staged: "StagedSlices", *, to_total: bool = True) -> None:
        if to_total:
            self.total.commit_promised(staged)
        if index < self.floor:
            return
        if (pane := self.pane(index)).coarse:
            self._absorb(index, self.tally_of(staged))
            return
        if index not in self._open:
            self._reopen(index)
        self._open[index].commit_promised(staged)
        pane.frozen = None
        self._blocks.pop(index // self._block, None)

    def defer(
        self, index: int, columns: tuple[Array, ...], stage: Callable[..., StagedSlices]
    ) -> None:
        """Leave rows that the total has taken until their pane is read.

        Slow labels come a few at a time for each of many panes, and opening one costs far more.
        """
        if index < self.floor:
            return
        rows, size = len(columns[0]), _BYTES_PER_PART + sum(x.nbytes for x in columns)
        if index in self._deferred and self._deferred[index].rows + rows > self.total.limits.groups:
            self._count_deferred(index)
        deferred = self._deferred.setdefault(index, _Deferred(stage))
        deferred.parts.append(columns)
        deferred.rows, deferred.nbytes = deferred.rows + rows, deferred.nbytes + size
        self._deferred_bytes += size
        self._blocks.pop(index // self._block, None)
        if self._deferred_bytes > _DEFERRED_BYTES:
            self.count_all_deferred()

    def count_all_deferred(self) -> None:
        while self._deferred:
            self._count_deferred(next(iter(self._deferred)))

    def _count_deferred(self, index: int) -> None:
        deferred = self._deferred.pop(index)
        self._deferred_bytes -= deferred.nbytes
        columns = map(np.concatenate, zip(*deferred.parts, strict=True))
        self.commit(index, deferred.stage(*columns), to_total=False)

    def add_panes(self, first: int, tally: ConfusionTally, sizes: list[int]) -> None:
        """Each group is a pane. All but the first are new."""
        self.total.commit_promised(StagedSlices.of(groups.ungrouped(tally)))
        self._absorb(first, with_own_labels(tally.of_group(0)))
        self.pane(first).events += sizes[0]
        for code, size in enumerate(sizes[1:], 1):
            self._panes[first + code] = Pane((tally, code), False, size)
        self._order += range(first + 1, first + len(sizes))

    def _reopen(self, index: int) -> None:
        total, tally = self.total, self.tally(index)
        if index in self._open:  # For its deferred rows.
            return
        cells = len(total.labels) ** 2 * max(len(total.keys), 1)
        is_scored = total.layout is not None or total.settings.score_type
        is_small = cells <= _SMALL_TABLE and not is_scored and not total.shed
        while len(self._open) >= (256 if is_small else 8):
            self._seal(next(iter(self._open)))
        accumulator = self._open[index] = self.total.for_a_pane()
        if tally is not self._nothing:
            accumulator.restore(tally)
            accumulator.shed = total.shed if self.has_shed(tally) else ()

    def has_shed(self, tally: ConfusionTally) -> bool:
        """Whether some of the stream's rows are counted without the groups that they had."""
        return bool(self.total.shed and tally.rows and not tally.header.by)

    def absorb_row(self, index: int, row: ConfusionTally) -> None:
        try:
            self.total.absorb(row)
        except FourfoldError as error:
            self.give_up(1, error)
        else:
            self._absorb(index, row)
            self.note_arrivals(index, 1)

    def retract(self, index: int, staged: "StagedSlices") -> None:
        """Take out rows that were committed to this pane."""
        rows, pane = self.tally_of(staged), self.pane(index)
        self.total.restore(without(self.total.freeze(), rows))
        if index >= self.floor:
            pane.frozen = without(self._seal(index), _coarse(rows) if pane.coarse else rows)
            self._blocks.pop(index // self._block, None)

    def absorb(self, other: "WindowedCounts") -> None:
        """Add the counts of another stream, but for its unlabelled predictions' codes."""
        self.total.absorb_total(other.total)
        for index in other.between():
            ours, theirs = self.pane(index), other.pane(index)
            if theirs.coarse and not ours.coarse:
                ours.frozen, ours.coarse = _coarse(self._seal(index)), True
            self._absorb(index, other.tally(index))
            ours.events += theirs.events
            ours.check += theirs.check
        self.late, self.gaps = self.late + other.late, self.gaps + other.gaps
        self.skipped.update(other.skipped)

    def give_up(self, rows: int, error: FourfoldError) -> None:
        """For rows that were sound when they came, and clash with some that were counted since."""
        self.skipped["malformed"] += rows
        self.notices["clash"] = f"Rows that had been waiting could not be counted. {error}"

    def _absorb(self, index: int, tally: ConfusionTally) -> None:
        pane = self.pane(index)
        pane.frozen = self._merge([self._seal(index), _coarse(tally) if pane.coarse else tally])
        self._blocks.pop(index // self._block, None)

    def tally_of(self, staged: "StagedSlices") -> ConfusionTally:
        accumulator = self.total.for_a_pane()
        accumulator.commit_promised(staged)
        return accumulator.freeze()

    def _merge(self, parts: list[ConfusionTally]) -> ConfusionTally:
        return parts[0] if len(parts) == 1 else groups.merge_shedding(parts, self.total.limits)

    def _seal(self, index: int) -> ConfusionTally:
        tally = self.tally(index)
        self._open.pop(index, None)
        return tally

    def merged(self, start: int, stop: int) -> ConfusionTally:
        """The rows of these panes, as counted."""
        if any(pane.coarse for pane in self.panes(start, stop)):
            return self._merge([_coarse(self.tally(x)) for x in self.between(start, stop)])
        tally = self._merge(list(self._parts(start, stop)) or [self._nothing])
        if self.has_shed(tally):
            self.notices["crowded"] = groups.crowded_window(self.total.limits)
        return tally

    def _parts(self, start: int, stop: int) -> Iterator[ConfusionTally]:
        size = self._block
        for block in range(start // size, -(-stop // size)):
            first, end = max(block * size, start), min((block + 1) * size, stop)
            indices = self.between(first, end)
            if len(indices) > 1 and end - first == size:
                if block not in self._blocks:
                    self._blocks[block] = self._merge(list(map(self.tally, indices)))
                yield self._blocks[block]
            else:
                yield from map(self.tally, indices)

    def retire(self, closed: int, floor: int) -> None:
        """Panes before `closed` serve only the history now, and those before `floor` nothing."""
        if self.total.grouping or self.total.settings.score_type:
            for index in self.between(self._closed, closed):
                tally = self._seal(index)
                if not self._panes[index].coarse:
                    header = tally.header
                    classes = header.layout.classes if header.layout else header.labels
                    bins = tally.rows * len(classes) if tally.scores else 0
                    self._details[index] = tally.cell_count + min(bins, _DETAIL_BUDGET)
                    self._detail += self._details[index]
        dropped = self.between(stop=floor)
        for index in self.between(closed, self._closed):
            # The clock went back, so these serve the window again.
            self._detail -= self._details.pop(index, 0)
            if self._panes[index].coarse:
                dropped.append(index)
        self._closed, self.floor = closed, floor
        for index in dropped:
            if index in self._deferred:
                self._deferred_bytes -= self._deferred.pop(index).nbytes
            self._open.pop(index, None)
            self._blocks.pop(index // self._block, None)
            self._detail -= self._details.pop(index, 0)
            del self._panes[index], self._order[bisect_left(self._order, index)]
        while self._detail > _DETAIL_BUDGET:
            index = next(iter(self._details))
            self._detail -= self._details.pop(index)
            self._panes[index].frozen, self._panes[index].coarse = _coarse(self._seal(index)), True
        for block in [block for block in self._blocks if (block + 1) * self._block <= closed]:
            del self._blocks[block]

    def to_state(self) -> State:
        panes = [
            {
                "index": index,
                "tallies": self.tally(index).to_state(),
                "unlabelled": sorted(map(list, (+pane.unlabelled).items())),
                "pending": pane.pending,
                "events": pane.events,
                "coarse": pane.coarse,
            }
            for index, pane in zip(self._order, map(self.pane, self._order), strict=True)
        ]
        return self.total.to_state() | {"panes": panes}

    def restore(self, state: State) -> None:
        self.total.resume(state)
        for saved in state["panes"]:
            pane = self.pane(int(saved["index"]))
            tally = type(self._nothing).from_state(saved["tallies"])
            pane.frozen, pane.coarse = amended(tally, limits=self.total.limits), saved["coarse"]
            pane.events, pane.pending = saved["events"], saved["pending"]
            pane.unlabelled = Counter(dict(saved["unlabelled"]))


def _coarse(tally: ConfusionTally) -> ConfusionTally:
    return replace(groups.ungrouped(tally), scores=None)
