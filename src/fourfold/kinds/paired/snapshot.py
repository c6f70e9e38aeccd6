"""Two models on the same rows: their differences, and what B fixed and broke."""

from functools import cached_property
from typing import Any

from fourfold.core.snapshot import BaseSnapshot
from fourfold.errors import listed
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.kinds.paired.pictures import PairedPlots
from fourfold.kinds.paired.presenter import PairedPresenter
from fourfold.kinds.paired.reader import Difference, McNemar, PairedReader
from fourfold.metrics.names import Name, parse_name
from fourfold.present.blocks import amount
from fourfold.tally.settings import whole_number
from fourfold.uncertainty.intervals import optional_level


class PairedSnapshot(BaseSnapshot[PairedReader]):
    """Frozen joint counts of truth, A and B. Get one from `PairedCounter.snapshot()` or `load`.

    Its requirements, and the "metrics" of `to_dict`, are B minus A.
    """

    _NAME = "PairedSnapshot"
    _SOURCES = "a PairedCounter's snapshot()"
    _reader_type, _presenter_type = PairedReader, PairedPresenter

    @cached_property
    def a(self) -> Snapshot:
        """Model A alone, with the labels of both."""
        return Snapshot(self._reader.models[0].counted)

    @cached_property
    def b(self) -> Snapshot:
        """Model B alone, with the labels of both."""
        return Snapshot(self._reader.models[1].counted)

    @property
    def positive(self) -> Any:
        """The positive class, or None."""
        return self._reader.positive

    @property
    def fixed(self) -> float:
        """The rows that A got wrong and B got right, or their weight."""
        return self._reader.outcomes[1]

    @property
    def broke(self) -> float:
        """The rows that A got right and B got wrong, or their weight."""
        return self._reader.outcomes[2]

    @property
    def plot(self) -> PairedPlots:
        """Plots for matplotlib: `plot.differences()` and `plot.slices()`."""
        return PairedPlots(self)

    def difference(self, name: Name, level: float | None = 0.95, *, seed: int = 0) -> Difference:
        """B minus A in any metric, with its interval and two-sided p-value.

        For "roc_auc" that is DeLong's test. With `level=None`, only the values are given.
        """
        name, seed = parse_name(name), whole_number("seed", seed, least=0)
        return self._reader.difference(name, optional_level(level), seed)

    def mcnemar(self, *, exact: bool = True) -> McNemar:
        """McNemar's test: the exact binomial one, or chi-squared with no continuity correction."""
        return self._reader.mcnemar(exact)

    def most_fixed(self, top: int | None = 10) -> list[tuple[Any, Any, float]]:
        """(truth, A's prediction, count) of A's mistakes that B put right, commonest first."""
        return self._reader.changes(True, top if top is None else whole_number("top", top, 0))

    def most_broken(self, top: int | None = 10) -> list[tuple[Any, Any, float]]:
        """(truth, B's prediction, count) of the mistakes that B added, commonest first."""
        return self._reader.changes(False, top if top is None else whole_number("top", top, 0))

    def __repr__(self) -> str:
        text = f"<PairedSnapshot rows={self.rows:,} labels=[{listed(self.labels, 5)}]"
        if self._reader.header.predicted:
            text += f" fixed={amount(self.fixed)} broke={amount(self.broke)}"
        return f"{text}>"
