"""What a counter had counted at one moment, and every question that it can answer."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn

import fourfold
from fourfold.errors import FourfoldError, listed, shown, warn
from fourfold.metrics.classes import Classes
from fourfold.metrics.counts import Array, Table
from fourfold.metrics.evaluate import evaluate
from fourfold.metrics.names import MetricName, Name, parse_name, parse_names
from fourfold.present.blocks import Block, number
from fourfold.present.text import as_notebook_html, as_text
from fourfold.snapshot import building, explanation, gates, report, saved, slices, summary
from fourfold.snapshot.count_methods import CountMethods
from fourfold.snapshot.plotting import PictureMethods
from fourfold.snapshot.score_methods import ScoreMethods
from fourfold.tallies.bundle import Tallies
from fourfold.tallies.merge import merge
from fourfold.tallies.resolve import resolve
from fourfold.tallies.settings import whole_number
from fourfold.tallies.state import from_state, to_state
from fourfold.uncertainty.intervals import checked_level, intervals

KIND = "confusion"
Names = Name | Iterable[Name] | None


class Snapshot(CountMethods, ScoreMethods, PictureMethods):
    """Frozen counts. Get one from a counter's `snapshot()`, `evaluate`, `load` or `from_counts`."""

    _tallies: Tallies

    def __init__(self, tallies: Tallies) -> None:
        if not isinstance(tallies, Tallies):
            raise FourfoldError(
                f"Snapshot cannot be made from {shown(tallies)}. "
                "Use Snapshot.from_matrix, Snapshot.from_counts or a counter's snapshot()."
            )
        resolved = resolve(tallies)
        classes = Classes(resolved.labels, resolved.positive, resolved.settings.ignore)
        self.__dict__.update(_tallies=tallies, _resolved=resolved, _classes=classes)

    @classmethod
    def from_counts(cls, *, tp: float, fp: float, fn: float, tn: float) -> "Snapshot":
        """A snapshot with the labels 0 and 1, where 1 is positive."""
        for name, count in {"tp": tp, "fp": fp, "fn": fn, "tn": tn}.items():
            building.check_count(name, count)
        return cls.from_matrix([[tn, fp], [fn, tp]])

    @classmethod
    def from_matrix(
        cls, matrix: Any, labels: Any = None, rows: str = "truth", *, positive: Any = None
    ) -> "Snapshot":
        """A snapshot of a square matrix, whose rows are "truth" or "pred".

        Amounts that are not all whole are taken as weights, with one row for each non-zero cell.
        """
        return cls(building.from_matrix(matrix, labels, rows, positive))

    @property
    def rows(self) -> int:
        """The rows counted, whatever their weights."""
        return self._resolved.cells.total_rows

    @property
    def skipped(self) -> dict[str, int]:
        """The rows left out, by reason."""
        return dict(self._resolved.skipped)

    @property
    def labels(self) -> tuple[Any, ...]:
        """The labels, in the order of the matrix."""
        return self._classes.labels

    @property
    def positive(self) -> Any:
        """The positive class, or None."""
        return self._classes.positive

    @cached_property
    def matrix(self) -> Array:
        """Truth in rows and predictions in columns. It is read-only, and float64 if weighted."""
        matrix = self.confusion_matrix()
        matrix.flags.writeable = False
        return matrix.view()

    @cached_property
    def groups(self) -> Mapping[Any, "Snapshot"]:
        """A snapshot for each value of `by`. Keys are tuples where `by` had several columns."""
        return slices.Groups(self._tallies, self._resolved, type(self))

    def metric(self, name: Name) -> float:
        """Any metric by name, such as "f1.macro" or "recall[cat]". A 0/0 is NaN."""
        name = parse_name(name)
        if name.metric.needs == "scores":
            return self._score_reader.estimate(name).value
        value: float = evaluate(name, self._table_for(name)).item()
        return value

    def bounds(self, name: Name) -> tuple[float, float]:
        """(low, high), between which the exact value lies for certain. Counts give it exactly."""
        name = parse_name(name)
        if name.metric.needs == "scores":
            estimate = self._score_reader.estimate(name)
            return estimate.low, estimate.high
        value = self.metric(name)
        return value, value

    def interval(self, name: Name, level: float = 0.95, *, seed: int = 0) -> tuple[float, float]:
        """(low, high) for the value on the population, taking the rows as independent draws."""
        name, level = parse_name(name), checked_level(level)
        if name.metric.needs == "scores":
            return self._score_reader.interval(name, level)
        return self._count_intervals([name], level, whole_number("seed", seed, least=0))[0]

    def worst_slices(
        self, metric: Name = "accuracy", top: int | None = 10, *, level: float | None = None
    ) -> list[slices.Slice]:
        """The groups that fall shortest of the whole, with regard to their size, worst first."""
        return slices.worst(self, parse_name(metric), top, level)

    def gaps(self, metrics: Names = None, *, min_rows: int = 1) -> dict[str, slices.Gap]:
        """The lowest and highest group for each metric: by default selection rate, FPR and FNR."""
        return slices.gaps(self, parse_names(metrics), min_rows)

    def check(self, *requirements: str, level: float | None = None) -> gates.Gates:
        """Judge requirements such as "recall[fraud] >= 0.9" or "fpr < 0.1 for each group".

        With a `level`, one whose interval straddles its limit is inconclusive.
        """
        return gates.check(self, requirements, level)

    def require(self, *requirements: str, level: float | None = None) -> None:
        """As `check`, but raise an AssertionError unless every requirement passes."""
        __tracebackhide__ = True
        self.check(*requirements, level=level).require()

    def report(
        self, metrics: Names = None, *, level: float | None = None, digits: int = 4, top: int = 30
    ) -> str:
        """The metrics, a table of classes, the matrix and any groups, as aligned text.

        `level` adds intervals. Of more than `top` classes or groups, it shows the weakest.
        """
        return as_text(self._blocks(metrics, level, digits, top))

    def explain(self, metrics: Names = None) -> str:
        """Each metric in a plain sentence, with these rows' numbers and its formula."""
        return as_text(self._explanation(metrics))

    def to_dict(self, metrics: Names = None, *, level: float | None = None) -> dict[str, Any]:
        """What `--format json` prints: the usual metrics or those named, with None for NaN."""
        return summary.to_dict(self, parse_names(metrics), level)

    def to_flat_dict(
        self, metrics: Names = None, *, prefix: str = "", groups: bool = False
    ) -> dict[str, float]:
        """{prefix + name: number} for loggers, without undefined values.

        MLflow refuses brackets in a key, so "recall[cat]" becomes "recall/cat".
        With `groups`, each group's values follow.
        """
        return summary.to_flat_dict(self, parse_names(metrics), prefix, groups)

    def to_arrow(self) -> Any:
        """The non-zero cells as an Arrow table: any group keys, truth, pred, count, any weight."""
        self._table_for("The matrix")
        return summary.to_arrow(self._resolved)

    def save(self, path: saved.FilePath) -> None:
        """Write a file that `fourfold.load` and `fourfold report` read."""
        saved.write_state(path, KIND, to_state(self._tallies))

    def __add__(self, other: "Snapshot") -> "Snapshot":
        if not isinstance(other, Snapshot):
            return NotImplemented
        return type(self)(merge([self._tallies, other._tallies]))

    def __radd__(self, other: object) -> "Snapshot":
        """`sum` starts from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __sub__(self, other: "Snapshot") -> "Snapshot":
        if not isinstance(other, Snapshot):
            return NotImplemented
        return type(self)(building.difference(self._tallies, other._tallies))

    def __eq__(self, other: object) -> bool:
        """Equal where every question gets the same answer. Weights need agree only to 1e-12."""
        if not isinstance(other, Snapshot):
            return NotImplemented
        ours, theirs = self._resolved, other._resolved
        if self._identity() != other._identity() or not ours.cells.same_as(theirs.cells):
            return False
        if ours.scores is None or theirs.scores is None:
            return ours.scores is theirs.scores or not self.rows
        return ours.layout == theirs.layout and ours.scores.same_as(theirs.scores)

    def __hash__(self) -> int:
        return hash((self.rows, self.labels))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A snapshot is frozen, so {name} cannot be set.")

    def __reduce__(self) -> tuple[Any, ...]:
        plain = saved.to_plain(KIND, to_state(self._tallies), packed=True)
        return fourfold._unpickle, ("Snapshot", plain)

    def __repr__(self) -> str:
        parts = [f"rows={self.rows:,}", f"labels=[{listed(self.labels, 5)}]"]
        if self.skipped:
            parts.append(f"skipped={sum(self.skipped.values()):,}")
        if self._resolved.groups:
            parts.append(f"groups={len(self._resolved.groups):,}")
        if self.rows and self._resolved.predicted:
            names = ("accuracy", "f1.macro" if self.positive is None else "f1")
            parts += [f"{name}={number(self.metric(name))}" for name in names]
        return f"<Snapshot {' '.join(parts)}>"

    def _repr_html_(self) -> str:
        return as_notebook_html(self._blocks(None, None))

    @classmethod
    def _from_state(cls, state: Any) -> "Snapshot":
        return cls(from_state(state))

    @classmethod
    def _from_plain(cls, plain: Any) -> "Snapshot":
        state = saved.from_plain(plain, KIND)
        with saved.refusing_damage("The pickle"):
            return cls._from_state(state)

    def _score_names(self) -> list[str]:
        return self._score_reader.usual_names()

    def _identity(self) -> tuple[Any, ...]:
        tallies, settings = self._resolved, self._resolved.settings
        shape = (tallies.by, tallies.groups, tallies.predicted) if self.rows else None
        scoring = (settings.score_type, settings.cutoff)
        return (self.labels, self.positive, self._classes.ignored, self.skipped, shape, scoring)

    def _blocks(
        self, metrics: Names, level: float | None, digits: int = 4, top: int = 30
    ) -> list[Block]:
        digits, top = whole_number("digits", digits, least=0), whole_number("top", top, least=1)
        return report.blocks(self, parse_names(metrics), level, digits, top)

    def _explanation(self, metrics: Names) -> list[str]:
        return explanation.paragraphs(self, parse_names(metrics))

    @cached_property
    def _table(self) -> Table:
        return Table.from_cells(self._resolved.cells.ungrouped(), self._classes)

    def _table_for(self, what: MetricName | str) -> Table:
        """The table, once it is clear that it can answer for `what`."""
        name = what if isinstance(what, MetricName) else None
        if name and (name.metric.needs == "multilabel" or name.average == "samples"):
            raise FourfoldError(f"{name} is for several labels a row. Use MultilabelCounter.")
        if not self._resolved.predicted and not (name and name.metric.truth_only):
            raise FourfoldError(
                f"{what} needs predictions, and these rows have only raw scores. Count with "
                "threshold= or pass pred, or choose a threshold now with at_threshold(t)."
            )
        if name and name.metric.name == "kappa" and name.arguments["weights"]:
            self._warn_of_unclear_order()
        return self._table

    def _warn_of_unclear_order(self) -> None:
        labels = self.labels[: self._classes.size]
        if self._classes.ignored is not None:
            warn("Weighted kappa takes a prediction of the ignored label as past the last class.")
        if self._resolved.settings.labels is not None or len(labels) < 3:
            return
        if isinstance(labels[0], str) or labels[-1] - labels[0] >= len(labels):
            warn(
                f"Weighted kappa takes the labels as evenly spaced, in the order {listed(labels)}. "
                "Declare the whole scale, in order, with labels=."
            )

    def _count_intervals(
        self, names: Sequence[MetricName], level: float, seed: int = 0
    ) -> list[tuple[float, float]]:
        self._refuse_weighted_intervals()
        for name in names:
            self._table_for(name)
        return intervals(names, self._table, level, seed)

    def _refuse_weighted_intervals(self) -> None:
        if self._resolved.cells.weights is not None:
            raise FourfoldError(
                "These rows have weights, and an interval would depend on what the weights stand "
                "for. Count without weights to get intervals."
            )


def tallies_of(snapshot: Snapshot) -> Tallies:
    """The tallies as counted, which merge and save."""
    return snapshot._tallies


def resolved_of(snapshot: Snapshot) -> Tallies:
    """The tallies as read, with their labels typed and in order."""
    return snapshot._resolved
