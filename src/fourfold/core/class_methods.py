"""A method for each metric of one class against the rest, with scikit-learn's options."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal, Protocol, TypeAlias, TypeVar, overload

import numpy as np

from fourfold.core.reader import Reader
from fourfold.core.snapshot import MetricSnapshot
from fourfold.errors import FourfoldError, listed, option, shown, warn
from fourfold.inputs.labels import checked_label
from fourfold.metrics.catalogue import look_up
from fourfold.metrics.classes import ABSENT, Classes
from fourfold.metrics.counts import Array, ClassCounts
from fourfold.metrics.evaluate import apply, averaged, chosen_class, in_averages, pooled
from fourfold.metrics.names import MetricName, named
from fourfold.metrics.record import is_number
from fourfold.metrics.scores.ranking import Estimate
from fourfold.tally.protocol import T

ZeroDivision: TypeAlias = float | Literal["warn"]

_OPTIONS = """

This is for the positive class, or for `label`. `average=None` gives an array with a value for each
label, or for each of `labels`."""
_AVERAGING = """ `average="macro"`, `"micro"` or `"weighted"` makes one number of them.
`zero_division` (0, 1 or NaN) is the value to give for 0/0."""


class _PerClass(Protocol):
    @overload
    def __call__(
        self,
        *,
        average: None,
        labels: Iterable[object] | None = None,
        zero_division: ZeroDivision = "warn",
    ) -> Array: ...
    @overload
    def __call__(
        self,
        *,
        average: str = "binary",
        label: object = None,
        labels: Iterable[object] | None = None,
        zero_division: ZeroDivision = "warn",
    ) -> float: ...


def _per_class(metric_name: str) -> Any:
    metric = look_up(metric_name)

    def method(
        self: "HitMethods[Any]",
        *,
        average: str | None = "binary",
        label: object = None,
        labels: Iterable[object] | None = None,
        zero_division: ZeroDivision = "warn",
    ) -> Any:
        return self._for_classes(metric.name, average, label, labels, zero_division)

    options = _OPTIONS + _AVERAGING if metric.averages else _OPTIONS
    method.__name__ = method.__qualname__ = metric_name
    method.__doc__ = f"{metric.sentence} The formula is `{metric.formula}`.{options}"
    return method


def whole_metric(name: str, doc: str | None = None) -> Callable[[MetricSnapshot[Any]], float]:
    """A method for a metric that takes no options."""

    def method(self: MetricSnapshot[Any]) -> float:
        return self.metric(name)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = doc or look_up(name).sentence
    return method


class ClassReader(Reader[T], Protocol[T]):
    """A reader that has the four counts of each class against the rest."""

    @abstractmethod
    def class_counts(self, name: MetricName, positions: Array | None) -> tuple[ClassCounts, Array]:
        """The counts of these classes, or of at least all that occur, and their positions."""

    @abstractmethod
    def each(self, name: MetricName) -> list[Estimate]:
        """A metric of scores for every label, in order."""


C = TypeVar("C", bound=ClassReader[Any])


class HitMethods(MetricSnapshot[C]):
    """Those that need no true negatives."""

    _BARE_AVERAGE: ClassVar[str] = "binary"
    """What a call with no label and no average means."""

    tp: _PerClass = _per_class("tp")
    fp: _PerClass = _per_class("fp")
    fn: _PerClass = _per_class("fn")
    support: _PerClass = _per_class("support")
    predicted: _PerClass = _per_class("predicted")
    precision: _PerClass = _per_class("precision")
    recall: _PerClass = _per_class("recall")
    fnr: _PerClass = _per_class("fnr")
    fdr: _PerClass = _per_class("fdr")
    f1: _PerClass = _per_class("f1")
    iou: _PerClass = _per_class("iou")
    fowlkes_mallows: _PerClass = _per_class("fowlkes_mallows")
    sensitivity: _PerClass = recall
    ppv: _PerClass = precision
    dice: _PerClass = f1
    jaccard: _PerClass = iou

    def fbeta(
        self,
        beta: float,
        *,
        average: str | None = "binary",
        label: object = None,
        labels: Iterable[object] | None = None,
        zero_division: ZeroDivision = "warn",
    ) -> Any:
        """Like `f1`, but recall matters `beta` times as much as precision."""
        return self._for_classes("fbeta", average, label, labels, zero_division, beta=beta)

    def _for_classes(
        self,
        metric: str,
        average: str | None,
        label: object,
        labels: Iterable[object] | None,
        zero_division: ZeroDivision,
        **arguments: object,
    ) -> Any:
        if average == "binary" and label is None:
            average = self._BARE_AVERAGE
        one_class = average == "binary" or (average is None and label is not None)
        name = named(metric, average=None if one_class else average, label=label, **arguments)
        fill = checked_fill(zero_division, name)
        if one_class and labels is not None:
            raise FourfoldError(
                f'{option("labels")} needs an average, such as average="macro" or average=None. '
                "For one class, use label=."
            )
        positions = None if labels is None else chosen_positions(labels, self._reader.classes)
        if one_class:
            positions = chosen_class(name, self._reader.classes)
        elif average is None and positions is None:
            positions = np.arange(len(self._reader.classes.labels))
        counts, positions = self._reader.class_counts(name, positions)
        values = apply(name, pooled(counts) if average == "micro" else counts)
        if not self.rows or name.metric.is_count:
            return math.nan if name.average else values[0].item() if one_class else values
        if zero_division == "warn" and name.metric.zero_division:
            undefined = np.isnan(values) & (in_averages(counts) if name.average else True)
            self._warn_of(name, positions[undefined & (positions < self._reader.classes.size)])
        if name.average:
            return float(averaged(name, counts, fill))
        values = np.where(np.isnan(values), fill, values)
        return float(values[0]) if one_class else values

    def _warn_of(self, name: MetricName, positions: Array) -> None:
        if not len(positions):
            return
        classes = self._reader.classes
        labels = classes.handles([classes.labels[at] for at in positions if at != ABSENT])
        which = listed(labels or [classes.positive if name.label is None else name.label])
        noun = "labels" if len(labels) > 1 else "label"
        warn(
            f"{name.metric.name} is 0/0 for the {noun} {which}, and is "
            f"taken as 0.0. That happens when {name.metric.undefined}. "
            "Pass zero_division=0, 1 or NaN to choose."
        )


class ClassMethods(HitMethods[C]):
    """Those of scores need a counter with `score_type`."""

    tn: _PerClass = _per_class("tn")
    specificity: _PerClass = _per_class("specificity")
    npv: _PerClass = _per_class("npv")
    fpr: _PerClass = _per_class("fpr")
    false_omission_rate: _PerClass = _per_class("false_omission_rate")
    prevalence: _PerClass = _per_class("prevalence")
    selection_rate: _PerClass = _per_class("selection_rate")
    informedness: _PerClass = _per_class("informedness")
    markedness: _PerClass = _per_class("markedness")
    gmean: _PerClass = _per_class("gmean")
    positive_likelihood_ratio: _PerClass = _per_class("positive_likelihood_ratio")
    negative_likelihood_ratio: _PerClass = _per_class("negative_likelihood_ratio")
    diagnostic_odds_ratio: _PerClass = _per_class("diagnostic_odds_ratio")

    @overload
    def roc_auc(self, *, average: None, max_fpr: float | None = None) -> Array: ...
    @overload
    def roc_auc(
        self, *, average: str = "binary", label: object = None, max_fpr: float | None = None
    ) -> float: ...
    def roc_auc(
        self, *, average: str | None = "binary", label: object = None, max_fpr: float | None = None
    ) -> Any:
        """How often a random positive row scores higher than a random negative one.

        It is the positive class's, unless `label` names another, or `average` is "macro",
        "weighted", "micro" or None (an array in the order of the labels). `max_fpr` gives the
        standardised partial area. `bounds("roc_auc")` says how exact it is.
        """
        return self._of_scores("roc_auc", average, label, max_fpr=1 if max_fpr is None else max_fpr)

    def average_precision(self, *, average: str | None = "binary", label: object = None) -> Any:
        """Precision, averaged over all levels of recall. It takes the options of `roc_auc`."""
        return self._of_scores("average_precision", average, label)

    def _of_scores(self, metric: str, average: str | None, label: object, **arguments: Any) -> Any:
        if average is None and label is None:
            return np.array([each.value for each in self._reader.each(named(metric, **arguments))])
        average = None if average == "binary" else average
        return self.metric(named(metric, average=average, label=label, **arguments))


def checked_fill(zero_division: ZeroDivision, name: MetricName) -> float:
    if isinstance(zero_division, str) and zero_division == "warn":
        return 0.0 if name.metric.zero_division else math.nan
    if (is_number(zero_division) and zero_division in (0, 1)) or zero_division != zero_division:
        return float(zero_division)
    raise FourfoldError(f'zero_division is {shown(zero_division)}. Use "warn", 0, 1 or NaN.')


def chosen_positions(labels: Iterable[object], classes: Classes) -> Array:
    """The positions for a method's labels=. One that has not occurred is a class with no rows."""
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise FourfoldError(f"labels is {shown(labels)}. Pass a list of labels.")
    wanted = [checked_label(label) for label in labels]
    if not wanted or len(set(wanted)) < len(wanted):
        raise FourfoldError(f"labels is {shown(wanted)}. Name one label or more, each once.")
    found = [classes.find(label) for label in wanted]
    unknown = [label for label, at in zip(wanted, found, strict=True) if at is None]
    if len(unknown) == len(wanted):
        classes.position(unknown[0])
    elif unknown:
        warn(f"labels has {listed(unknown)}, which no row has. Averages leave such labels out.")
    return np.array([ABSENT if at is None else at for at in found])
