"""What a MultilabelCounter had counted at one moment, and every question that it can answer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn, TypeVar

import fourfold
from fourfold.errors import FourfoldError, listed, shown
from fourfold.inputs.labels import NotALabel, as_key
from fourfold.metrics.counts import Array
from fourfold.metrics.multilabel_reader import MultilabelReader
from fourfold.metrics.names import MetricName, Name, parse_name, parse_names
from fourfold.present.blocks import Block, number
from fourfold.present.text import as_notebook_html, as_text
from fourfold.snapshot import (
    gates,
    multilabel_page,
    multilabel_report,
    multilabel_summary,
    saved,
    slices,
)
from fourfold.snapshot.multilabel_methods import MultilabelMethods
from fourfold.snapshot.page import Contents
from fourfold.snapshot.plotting import PageMethods
from fourfold.snapshot.snapshot import Names, Snapshot
from fourfold.tallies.multilabel import MultilabelTallies, merge, typed
from fourfold.tallies.multilabel_parts import difference, of_label
from fourfold.tallies.multilabel_state import KIND, from_state, to_state
from fourfold.tallies.settings import whole_number
from fourfold.uncertainty import multilabel as uncertainty
from fourfold.uncertainty.intervals import checked_level

Part = TypeVar("Part")


class _Parts(Mapping[Any, Part]):
    """Makes each part from its place, when it is asked for."""

    def __init__(self, keys: Sequence[Any], make: Callable[[int], Part]) -> None:
        self._places, self._make = {key: place for place, key in enumerate(keys)}, make

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._places)

    def __getitem__(self, key: Any) -> Part:
        with suppress(NotALabel):
            parts = tuple(map(as_key, key if isinstance(key, tuple) else (key,)))
            if (place := self._places.get(slices.public_key(parts))) is not None:
                return self._make(place)
        raise KeyError(key)

    def __repr__(self) -> str:
        return f"<{len(self):,} snapshots: {listed(list(self))}>"


class MultilabelSnapshot(MultilabelMethods, PageMethods):
    """Frozen counts. Get one from a MultilabelCounter's `snapshot()`, `evaluate` or `load`."""

    _tallies: MultilabelTallies
    _typed: MultilabelTallies
    # Otherwise NumPy would try to add a snapshot to each element of an array.
    __array_ufunc__ = None

    def __init__(self, tallies: MultilabelTallies) -> None:
        if not isinstance(tallies, MultilabelTallies):
            raise FourfoldError(
                f"MultilabelSnapshot cannot be made from {shown(tallies)}. "
                "Use a MultilabelCounter's snapshot()."
            )
        reader = MultilabelReader(typed(tallies))
        self.__dict__.update(
            _tallies=tallies, _typed=reader.tallies, _reader=reader, _classes=reader.classes
        )

    @property
    def rows(self) -> int:
        """The rows counted, whatever their weights."""
        return self._typed.rows

    @property
    def skipped(self) -> dict[str, int]:
        """The rows left out, by reason."""
        return dict(self._typed.skipped)

    @property
    def labels(self) -> tuple[Any, ...]:
        """The labels, in the order of `matrix` and of every array."""
        return self._typed.labels

    @cached_property
    def matrix(self) -> Array:
        """For each label, [[TN, FP], [FN, TP]]. It is read-only, and float64 if weighted."""
        self._reader.require_predictions("The matrix")
        matrix = self._reader.table.reshape(-1, 2, 2).copy()
        matrix.flags.writeable = False
        return matrix.view()

    @cached_property
    def per_label(self) -> Mapping[Any, Snapshot]:
        """Each label as a two-class Snapshot, whose positive class, 1, is to have the label."""
        tallies = self._typed
        return _Parts(tallies.labels, lambda place: Snapshot(of_label(tallies, place)))

    @cached_property
    def groups(self) -> Mapping[Any, "MultilabelSnapshot"]:
        """A snapshot for each value of `by`. Keys are tuples where `by` had several columns."""
        tallies = self._typed
        keys = [slices.public_key(key) for key in tallies.groups]
        return _Parts(keys, lambda place: MultilabelSnapshot(tallies.of_group(place)))

    def bounds(self, name: Name) -> tuple[float, float]:
        """(low, high), between which the exact value lies for certain."""
        return self._reader.estimate(parse_name(name))[1:]

    def interval(self, name: Name, level: float = 0.95, *, seed: int = 0) -> tuple[float, float]:
        """(low, high) for the value on the population, taking the rows as independent draws."""
        name, level = parse_name(name), checked_level(level)
        seed, value = whole_number("seed", seed, least=0), self.metric(name)
        self._refuse_weighted_intervals()
        if not self._has_interval(name):
            raise FourfoldError(
                f"{name} has no interval, since how labels go together within rows is not kept. "
                "One label's metrics have one, and so do accuracy, hamming_loss, and the micro, "
                "samples and macro averages of precision, recall and f1."
            )
        if not self.rows:
            return value, value
        if name.metric.per_class and name.average is None:
            own = self.per_label[self.labels[self._reader.position(name)]]
            return own.interval(replace(name, label=None), level, seed=seed)
        return uncertainty.interval(self._reader, name, level, seed)

    def check(self, *requirements: str, level: float | None = None) -> gates.Gates:
        """Judge requirements such as "recall[cat] >= 0.9" or "f1.micro > 0.8 for each group".

        With a `level`, one whose interval straddles its limit is inconclusive.
        """
        outcomes = []
        for requirement in gates.parsed(requirements):
            parts: Any = [({}, self)]
            if requirement.each_group and self.rows:
                if not self.groups:
                    raise FourfoldError(f"'{requirement}' needs groups. Count with by=.")
                parts = multilabel_summary.named_groups(self)
            for key, part in parts:
                outcomes.append(
                    replace(gates.on_the_whole(part, requirement, level), group=key or None)
                )
        return gates.Gates(tuple(outcomes))

    def require(self, *requirements: str, level: float | None = None) -> None:
        """As `check`, but raise an AssertionError unless every requirement passes."""
        __tracebackhide__ = True
        self.check(*requirements, level=level).require()

    def report(
        self, metrics: Names = None, *, level: float | None = None, digits: int = 4, top: int = 30
    ) -> str:
        """The metrics, a table of labels with its averages, and any groups, as aligned text.

        `level` adds intervals. Of more than `top` labels or groups, it shows the weakest.
        """
        return as_text(self._blocks(metrics, level, digits, top))

    def explain(self, metrics: Names = None) -> str:
        """Each metric in a plain sentence, with these rows' numbers."""
        return as_text(self._explanation(metrics))

    def to_dict(self, metrics: Names = None, *, level: float | None = None) -> dict[str, Any]:
        """What `--format json` prints: the usual metrics or those named, with None for NaN."""
        return multilabel_summary.to_dict(self, parse_names(metrics), level)

    def to_flat_dict(
        self, metrics: Names = None, *, prefix: str = "", groups: bool = False
    ) -> dict[str, float]:
        """{prefix + name: number} for loggers, as a Snapshot gives it."""
        return multilabel_summary.to_flat_dict(self, parse_names(metrics), prefix, groups)

    def to_arrow(self) -> Any:
        """An Arrow table with a row for each group and label: any keys, label, tp, fp, fn, tn."""
        self._reader.require_predictions("The table")
        return multilabel_summary.to_arrow(self)

    def save(self, path: saved.FilePath) -> None:
        """Write a file that `fourfold.load` and `fourfold report` read."""
        saved.write_state(path, KIND, to_state(self._tallies))

    def __add__(self, other: "MultilabelSnapshot") -> "MultilabelSnapshot":
        if not isinstance(other, MultilabelSnapshot):
            return NotImplemented
        return type(self)(merge([self._tallies, other._tallies]))

    def __radd__(self, other: object) -> "MultilabelSnapshot":
        """`sum` starts from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __sub__(self, other: "MultilabelSnapshot") -> "MultilabelSnapshot":
        if not isinstance(other, MultilabelSnapshot):
            return NotImplemented
        return type(self)(difference(self._tallies, other._tallies))

    def __eq__(self, other: object) -> bool:
        """Equal where every question gets the same answer. Weights need agree only to 1e-12."""
        if not isinstance(other, MultilabelSnapshot):
            return NotImplemented
        return self._typed.same_as(other._typed)

    def __hash__(self) -> int:
        return hash((self.rows, self.labels))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A snapshot is frozen, so {name} cannot be set.")

    def __reduce__(self) -> tuple[Any, ...]:
        plain = saved.to_plain(KIND, to_state(self._tallies), packed=True)
        return fourfold._unpickle, ("MultilabelSnapshot", plain)

    def __repr__(self) -> str:
        parts = [f"rows={self.rows:,}", f"labels=[{listed(self.labels, 5)}]"]
        parts += [f"skipped={sum(self.skipped.values()):,}"] * bool(self.skipped)
        parts += [f"groups={len(self.groups):,}"] * bool(self.groups)
        if self.rows and self._typed.predicted:
            parts += [f"{name}={number(self.metric(name))}" for name in ("f1.micro", "f1.macro")]
        return f"<MultilabelSnapshot {' '.join(parts)}>"

    def _repr_html_(self) -> str:
        return as_notebook_html(self._blocks(None, None))

    @classmethod
    def _from_state(cls, state: Any) -> "MultilabelSnapshot":
        return cls(from_state(state))

    @classmethod
    def _from_plain(cls, plain: Any) -> "MultilabelSnapshot":
        state = saved.from_plain(plain, KIND)
        with saved.refusing_damage("The pickle"):
            return cls._from_state(state)

    def _blocks(
        self, metrics: Names, level: float | None, digits: int = 4, top: int = 30
    ) -> list[Block]:
        digits, top = whole_number("digits", digits, least=0), whole_number("top", top, least=1)
        return multilabel_report.blocks(self, parse_names(metrics), level, digits, top)

    def _explanation(self, metrics: Names) -> list[str]:
        return multilabel_report.explanation(self, parse_names(metrics))

    def _page(self, metrics: Names, level: float | None) -> Contents:
        return multilabel_page.contents(self, parse_names(metrics), level)

    def _has_interval(self, name: MetricName) -> bool:
        if name.metric.per_class and name.average is None:
            whole_auc = name.metric.name == "roc_auc" and name.arguments["max_fpr"] == 1
            return name.metric.needs == "counts" or whole_auc
        return uncertainty.has_interval(name)

    def _refuse_weighted_intervals(self) -> None:
        if self._typed.kinds.weights is not None:
            raise FourfoldError(
                "These rows have weights, and an interval would depend on what the weights stand "
                "for. Count without weights to get intervals."
            )


def multilabel_tallies_of(snapshot: MultilabelSnapshot) -> MultilabelTallies:
    """The tallies as counted, which merge and save."""
    return snapshot._tallies
