"""A snapshot's plots on matplotlib axes."""

from typing import Any

from fourfold.core.group_views import group_chart
from fourfold.core.snapshot import TrendPlots, reader_of
from fourfold.kinds.confusion import charts
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.metrics.names import Name, Names, parse_name, parse_names
from fourfold.present.drawing import draw_lines, draw_matrix, draw_ranges
from fourfold.tally.settings import whole_number
from fourfold.uncertainty.intervals import optional_level


class Plots(TrendPlots[ConfusionReader]):
    """Each method draws on `ax`, or on a new figure, and returns the axes.

    Curves are the positive class's, or else each class's against the rest (of many, the weakest).
    `label` picks one class or a list. `name` tells models apart on the same axes.
    """

    @property
    def _reader(self) -> ConfusionReader:
        return reader_of(self._snapshot)

    def __call__(self, *, ax: Any = None) -> Any:
        """The confusion matrix."""
        return self.matrix(ax=ax)

    def matrix(self, *, top: int | None = None, ax: Any = None) -> Any:
        """The confusion matrix, or that of the `top` labels in the commonest mistakes."""
        top = top if top is None else whole_number("top", top, least=1)
        return draw_matrix(charts.matrix_chart(self._reader, top), ax)

    def roc(self, *, label: object = None, name: str | None = None, ax: Any = None) -> Any:
        """The true positive rate against the false positive rate."""
        return draw_lines(charts.roc_chart(self._reader, label, name), ax)

    def precision_recall(
        self, *, label: object = None, name: str | None = None, ax: Any = None
    ) -> Any:
        """Precision against recall."""
        return draw_lines(charts.precision_recall_chart(self._reader, label, name), ax)

    def calibration(self, bins: int = 15, *, name: str | None = None, ax: Any = None) -> Any:
        """The observed share against the stated probability."""
        return draw_lines(charts.calibration_chart(self._reader, bins, name), ax)

    def thresholds(self, metrics: Names = None, *, label: object = None, ax: Any = None) -> Any:
        """Metrics of counts against the threshold: by default precision, recall and F1."""
        names = parse_names(metrics or ("precision", "recall", "f1"))
        return draw_lines(charts.threshold_chart(self._reader, names, label), ax)

    def slices(
        self,
        metric: Name = "accuracy",
        *,
        top: int = 20,
        level: float | None = 0.95,
        ax: Any = None,
    ) -> Any:
        """A metric for the worst groups, with its interval wherever it has one."""
        top, level = whole_number("top", top, least=0), optional_level(level)
        return draw_ranges(group_chart(self._reader, parse_name(metric), top, level), ax)
