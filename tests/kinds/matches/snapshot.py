import numpy as np

from fourfold.core.presenter import Presenter
from fourfold.core.reader import Reader
from fourfold.core.snapshot import MetricSnapshot
from fourfold.errors import FourfoldError
from fourfold.metrics.counts import ratio
from fourfold.metrics.names import parse_names
from fourfold.metrics.scores.ranking import Estimate
from fourfold.uncertainty.intervals import wilson

from .tally import MatchTally


class MatchReader(Reader):
    TALLY = MatchTally

    def _share(self, name):
        if str(name) != "accuracy":
            raise FourfoldError(f"Exact matches give only accuracy, and not {name}.")
        return np.array(self.tally.cells.rows @ self.tally.cells.truth), np.array(self.rows)

    def estimate(self, name):
        return Estimate.exact(ratio(*self._share(name)))

    def defaults(self, purpose):
        return parse_names("accuracy")

    def independent_interval(self, name, level, seed=0):
        return tuple(map(float, wilson(*self._share(name), level)))


class MatchSnapshot(MetricSnapshot):
    _NAME = "MatchSnapshot"
    _reader_type, _presenter_type = MatchReader, Presenter
