"""What the catalogue knows about one metric."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

AVERAGES = ("macro", "micro", "weighted")
REQUIRED: Any = object()


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Any
    """REQUIRED where it must be given."""
    expects: str
    """Ends the sentence "It must be ...", as in "a number, 0 or more"."""
    accepts: Callable[[Any], bool]
    example: str = ""
    """A value as a name spells it, for messages, the docs and the tests."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Metric:
    names: tuple[str, ...]
    """Its own name, which all output uses, and then any aliases."""
    title: str = ""
    """As a report prints it. By default it is the name in words, such as "Balanced accuracy"."""
    formula: str
    """For people. In that of a per-class count metric, TP, FP, FN, TN and N stand for counts."""
    sentence: str
    """What it means, in one plain sentence."""
    undefined: str = "there are no rows"
    """Ends the sentence "It is undefined when ...". Empty where it never is."""
    source: str = "Its formula"
    """Whose definition it follows."""
    needs: Literal["counts", "scores", "multilabel", "images"] = "counts"
    compute: Callable[..., Any] | None = None
    """For counts: takes ClassCounts if per-class and otherwise a Table, then the parameters."""
    range: tuple[float, float] = (0.0, 1.0)
    better: Literal["higher", "lower"] | None = "higher"
    per_class: bool = False
    """Whether its name takes a [label]."""
    averages: tuple[str, ...] = ()
    parameters: tuple[Parameter, ...] = ()
    proportion: Callable[[Any], tuple[Any, Any]] | None = None
    """Takes what `compute` takes, and gives (hits, trials). A plain share needs no `compute`."""
    from_proportion: Callable[[Any, Any], Any] | None = None
    """The metric as a rising function of that share and the trials, where it is not the share."""
    zero_division: bool = False
    """Whether a 0/0 counts as 0 in averages, as in scikit-learn. Otherwise it is left out."""
    is_count: bool = False
    """Whether it is a number of rows, which is exact and grows with the data."""
    truth_only: bool = False
    """Whether it needs no predictions."""
    no_interval: str = ""
    """Ends the sentence "It has no interval, since ...". Empty where it has one."""
    with_numbers: str = ""
    """The sentence with a reader's own numbers: {hits}, {trials}, {share} and {label}."""
    name: str = field(init=False)

    def __post_init__(self) -> None:
        name = self.names[0]
        vars(self).update(name=name, title=self.title or name.replace("_", " ").capitalize())

    @property
    def needs_curves(self) -> bool:
        """Whether it ranks rows by their scores."""
        return self.needs == "scores" and (self.per_class or self.name == "roc_auc_ovo")

    @property
    def every_average(self) -> tuple[str, ...]:
        """With the one over rows, which only multilabel counts can give."""
        over_rows = self.needs == "counts" and self.averages
        return (*self.averages, "samples") if over_rows else self.averages


def switch(name: str) -> Parameter:
    return Parameter(name, False, "true or false", lambda value: isinstance(value, bool), "true")


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and not math.isnan(value)
