"""One window of a stream, and what can be asked of it."""

import math
from collections.abc import Sequence
from functools import cached_property

from fourfold.core.reader import AnyReader
from fourfold.core.snapshot import reader_of
from fourfold.errors import FourfoldError
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.kinds.estimating.snapshot import EstimatingSnapshot
from fourfold.kinds.estimating.tally import EstimatingTally
from fourfold.live.late_labels.matching import LateLabels
from fourfold.live.predictions import PredictionCounts
from fourfold.live.windows import views
from fourfold.live.windows.check import Check
from fourfold.live.windows.panes import WindowedCounts
from fourfold.metrics.classes import UnknownLabelError
from fourfold.metrics.names import MetricName


class WindowView:
    """The panes from `start` up to `stop`. It must be read before any more events are counted."""

    def __init__(
        self,
        counts: WindowedCounts,
        late: LateLabels,
        predictions: PredictionCounts,
        start: int,
        stop: int,
    ) -> None:
        self.start, self.stop, self._counts, self._late = start, stop, counts, late
        self._predictions, self._panes = predictions, counts.panes(start, stop)

    def _of(self, counts: WindowedCounts) -> "WindowView":
        return WindowView(counts, self._late, self._predictions, self.start, self.stop)

    def ending_at(self, stop: int) -> "WindowView":
        start = stop - (self.stop - self.start)
        return WindowView(self._counts, self._late, self._predictions, start, stop)

    @cached_property
    def predicted(self) -> "WindowView":
        """With every prediction as a row, labelled or not, where those were counted."""
        counts = self._predictions.classes
        return (
            self
            if counts is None or self.start < self._predictions.classes_from
            else self._of(counts)
        )

    @cached_property
    def estimate(self) -> EstimatingSnapshot | None:
        """None without a baseline that has scores, or where old panes have let go of theirs."""
        counts, settings = self._predictions.scored, self._predictions.estimating
        if counts is None or settings is None:
            return None
        tally = views.like_the_total(counts.merged(self.start, self.stop), counts.total)
        if tally.rows and tally.scores is None:
            return None
        return EstimatingSnapshot(EstimatingTally.of(tally, settings))

    @property
    def check(self) -> Check:
        return sum((pane.check for pane in self._panes), Check())

    @cached_property
    def _tally(self) -> ConfusionTally:
        return self._counts.merged(self.start, self.stop)

    @cached_property
    def snapshot(self) -> Snapshot:
        return views.as_snapshot(views.like_the_total(self._tally, self._counts.total))

    @property
    def reader(self) -> ConfusionReader:
        return reader_of(self.snapshot)

    @property
    def has_shed(self) -> bool:
        """Whether it has too many groups to tell them apart."""
        return self._counts.has_shed(self._tally)

    @cached_property
    def has_strays(self) -> bool:
        return views.is_binary_but_for_strays(self.reader)

    def reader_for(self, name: MetricName) -> ConfusionReader:
        """A few stray labels among 0 and 1 must not take the positive class from a metric."""
        if views.needs_positive(name) and self.has_strays:
            return views.with_one_as_positive(self.reader)
        return self.reader

    @property
    def events(self) -> int:
        """Its predictions, with a label or without."""
        return sum(pane.events for pane in self._panes)

    @property
    def pending(self) -> int:
        return sum(pane.pending for pane in self._panes)

    @property
    def coverage(self) -> float:
        """The share of its predictions that have a label."""
        unlabelled = sum(pane.unlabelled.total() for pane in self._panes)
        return (events - unlabelled) / events if (events := self.events) else math.nan

    @cached_property
    def mix(self) -> views.Mix:
        """Each class's share of its predictions, with a label or without."""
        total, shape = self._counts.total, self._late.codebook.shape
        rows = views.predicted_rows(self._tally) + self._late.predicted_rows(self._panes)
        layout = total.layout or (shape.layout if shape else None)
        return views.named_mix(rows, total, layout) if rows else {}

    def drift(self, baseline: views.Mix) -> float:
        return views.drift_between(self.mix, baseline, self._counts.total.settings.positive)


def window_value(reader: AnyReader, name: MetricName) -> float:
    """A metric, where a label that has no row in the window is no data and no fault."""
    try:
        return reader.estimate(name).value if reader.rows or name.metric.is_count else math.nan
    except UnknownLabelError:
        return 0 if name.metric.is_count and name.metric.name != "tn" else math.nan


def group_values(reader: AnyReader, name: MetricName) -> Sequence[float]:
    """The same for each group."""
    try:
        return list(reader.by_group([name])[name][0].tolist())
    except UnknownLabelError:
        return [window_value(reader, name)] * len(reader.header.groups)


def value_or_nan(reader: AnyReader, name: MetricName) -> float:
    """For display, where one metric that these rows cannot give must not cost all the others."""
    try:
        return window_value(reader, name)
    except FourfoldError:
        return math.nan
