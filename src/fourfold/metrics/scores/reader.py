"""From a name and scores to a value: choosing the class, and averaging over classes."""

from dataclasses import replace

from fourfold.errors import FourfoldError, option
from fourfold.metrics.classes import ABSENT, Classes
from fourfold.metrics.evaluate import chosen_class
from fourfold.metrics.names import MetricName, named
from fourfold.metrics.scores.curves import CalibrationCurve
from fourfold.metrics.scores.ranking import Estimate, Ranking, mean_estimate
from fourfold.metrics.scores.source import ScoreSource
from fourfold.tally.settings import whole_number


class ScoreReader:
    def __init__(self, source: ScoreSource, classes: Classes) -> None:
        self.source = source
        self._classes = classes
        self._known: dict[tuple[MetricName, int | None], Estimate] = {}

    @property
    def covered(self) -> list[int]:
        """The positions of the classes that averages cover."""
        return [at for at, x in enumerate(self.source.labels) if self._classes.is_averaged(x)]

    def estimate(self, name: MetricName) -> Estimate:
        source = self.source
        source.require_scores(name, name.metric.needs_curves)
        if not name.metric.per_class:
            return estimate_of(name, source)
        if name.average is None:
            return self._of_class(name, self.position(name))
        if source.single:
            # As in scikit-learn: one score ranks one class, so there is nothing to average.
            return self._of_class(name, 1)
        covered = self.covered
        if name.average == "micro":
            return estimate_of(name, source.pooled_ranking(covered))
        weights = source.support[covered].tolist() if name.average == "weighted" else None
        return mean_estimate([self._of_class(name, at) for at in covered], weights)

    def each(self, name: MetricName) -> list[Estimate]:
        """For every label, in order."""
        self.source.require_scores(name)
        return [self._of_class(name, self.source.positions.get(x)) for x in self._classes.labels]

    def position(self, name: MetricName) -> int | None:
        """The name's class among those that have scores."""
        at = int(chosen_class(name, self._classes)[0])
        return None if at == ABSENT else self.source.positions.get(self._classes.labels[at])

    def ranking(self, purpose: str, label: object) -> Ranking:
        return self.source.ranking(self.chosen(purpose, label))

    def chosen(self, purpose: str, label: object) -> int | None:
        """The position of a label, or else of the positive class."""
        self.source.require_scores(purpose)
        if label is None and self._classes.positive is None and self._classes.labels:
            raise FourfoldError(
                f"{purpose} is for one class, and none is the positive one. Pass one, such as "
                f"label={self._classes.labels[0]!r}, or count with {option('positive')}."
            )
        return self.position(named("roc_auc", label=label))

    def calibration_curve(self, bins: int) -> CalibrationCurve:
        self.source.require_scores("calibration_curve", curves=False)
        return self.source.calibration(whole_number("bins", bins, least=1))

    def usual_names(self) -> list[str]:
        """What a report shows unless asked for something else."""
        source = self.source
        if source.whole is None:
            return []
        endings = [] if self._classes.positive is None else [""]
        if len(source.labels) > 2 or not endings:
            endings += [".macro", ".weighted"]
        names = [name + ending for name in ("roc_auc", "average_precision") for ending in endings]
        names *= source.settings.curves
        if source.settings.score_type != "raw":
            names += ["log_loss", "brier", "ece"]
        if not source.single and (source.settings.top_k or 0) > 1:
            names.append(f"top_k_accuracy(k={source.settings.top_k})")
        return names

    def _of_class(self, name: MetricName, position: int | None) -> Estimate:
        key = (replace(name, average=None, label=None), position)
        if key not in self._known:
            self._known[key] = estimate_of(name, self.source.ranking(position))
        return self._known[key]


def estimate_of(name: MetricName, subject: Ranking | ScoreSource) -> Estimate:
    assert name.metric.compute and name.metric.needs == "scores"
    estimate: Estimate = name.metric.compute(subject, **name.arguments)
    return estimate
