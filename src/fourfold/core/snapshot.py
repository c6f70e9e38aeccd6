"""What every kind of snapshot does alike: it is frozen, adds up, reports, is checked and saves."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Generic, NoReturn, Self, TypeAlias, overload

from fourfold.core import report, slices
from fourfold.core.gates import Gates, check_all
from fourfold.core.parts import Parts
from fourfold.core.presenter import Presenter
from fourfold.core.reader import Ends, R
from fourfold.core.review import views
from fourfold.core.review.baseline import require_comparable
from fourfold.core.summary import flat_dict
from fourfold.errors import FourfoldError, listed, option, shown
from fourfold.metrics.names import Name, Names, parse_name
from fourfold.present.blocks import number
from fourfold.present.data import Summary
from fourfold.present.drawing import draw_lines
from fourfold.present.text import as_notebook_html, as_text
from fourfold.storage import container as saved
from fourfold.tally.merge import merge
from fourfold.tally.protocol import Tally
from fourfold.tally.settings import whole_number
from fourfold.uncertainty.intervals import checked_level, optional_level

Baseline: TypeAlias = "BaseSnapshot[Any] | saved.FilePath | None"


class BaseSnapshot(Generic[R]):
    _NAME: ClassVar[str]
    """The public name that its pickles hold."""
    _SOURCES: ClassVar[str] = "a counter's snapshot()"
    _reader_type: type[R]
    _presenter_type: type[Presenter[R]]
    _reader: R

    def __init__(self, tally: Tally) -> None:
        if not isinstance(tally, self._reader_type.TALLY):
            raise FourfoldError(
                f"{self._NAME} cannot be made from {shown(tally)}. Use {self._SOURCES}."
            )
        vars(self)["_reader"] = self._reader_type(tally)

    @property
    def rows(self) -> int:
        """The rows counted, whatever their weights."""
        return self._reader.rows

    @property
    def skipped(self) -> dict[str, int]:
        """The rows left out, by reason."""
        return dict(self._reader.header.skipped)

    @property
    def labels(self) -> tuple[Any, ...]:
        """The labels, in the order of every matrix and array."""
        return self._reader.header.labels

    @cached_property
    def groups(self) -> Mapping[Any, Self]:
        """A snapshot for each value of `by`. Keys are tuples where `by` had several columns."""
        return Parts("groups", self._reader.header.groups, self._group)

    def _group(self, code: int) -> Self:
        """Pickles of `groups` name this method."""
        return type(self)(self._reader.group_tally(code))

    @property
    def plot(self) -> "TrendPlots[R]":
        """Plots for matplotlib: `plot.trend()`."""
        return TrendPlots(self)

    def check(
        self, *requirements: str, level: float | None = None, baseline: Baseline = None
    ) -> Gates:
        """Judge requirements such as "recall[fraud] >= 0.9" or "fpr < 0.1 for each group".

        With a `level`, one whose interval straddles its limit is inconclusive. In a comparison of
        two models they are on B minus A, as in "f1.macro > 0".

        "gap(fpr) <= 0.05" is on the highest group minus the lowest. "f1 >= baseline - 0.01" needs
        a `baseline`: a snapshot of other rows, or the file that one was saved to.
        """
        return check_all(
            self._reader, requirements, optional_level(level), baseline_reader(self, baseline)
        )

    def require(
        self, *requirements: str, level: float | None = None, baseline: Baseline = None
    ) -> None:
        """As `check`, but raise an AssertionError unless every requirement passes."""
        __tracebackhide__ = True
        self.check(*requirements, level=level, baseline=baseline).require()

    def report(
        self,
        metrics: Names = None,
        *,
        level: float | None = None,
        digits: int = 4,
        top: int = 30,
        baseline: Baseline = None,
    ) -> str:
        """The usual metrics or those named, then the labels and any groups, as aligned text.

        `level` adds intervals, which a comparison has at 95% anyway.
        Of more than `top` labels or groups, it shows the weakest.
        """
        digits, top = whole_number("digits", digits, least=0), whole_number("top", top, least=1)
        presenter = replace(presenter_of(self, metrics, level, baseline), digits=digits, top=top)
        return as_text(report.report_blocks(presenter))

    def explain(self, metrics: Names = None) -> str:
        """Each metric in a plain sentence, with these rows' numbers."""
        return as_text(report.explanation(presenter_of(self, metrics)))

    def to_dict(
        self, metrics: Names = None, *, level: float | None = None, baseline: Baseline = None
    ) -> Summary:
        """What `--format json` prints: the usual metrics or those named, with None for NaN."""
        return report.summary_of(presenter_of(self, metrics, level, baseline))

    @overload
    def to_html(
        self,
        path: None = None,
        *,
        metrics: Names = ...,
        level: float | None = ...,
        gates: Gates | None = ...,
        title: str | None = ...,
        baseline: Baseline = ...,
    ) -> str: ...
    @overload
    def to_html(
        self,
        path: saved.FilePath,
        *,
        metrics: Names = ...,
        level: float | None = ...,
        gates: Gates | None = ...,
        title: str | None = ...,
        baseline: Baseline = ...,
    ) -> None: ...
    def to_html(
        self,
        path: saved.FilePath | None = None,
        *,
        metrics: Names = None,
        level: float | None = None,
        gates: Gates | None = None,
        title: str | None = None,
        baseline: Baseline = None,
    ) -> str | None:
        """One self-contained page, written to `path` or else returned.

        Intervals are at 95% unless `level` says otherwise. `gates` is a result of `check`.
        """
        presenter = presenter_of(self, metrics, level, baseline)
        text = report.html_page(presenter, gates=gates, title=title)
        if path is None:
            return text
        saved.write_atomically(path, text.encode(errors="replace"))
        return None

    def save(self, path: saved.FilePath) -> None:
        """Write a file that `fourfold.load` and `fourfold report` read."""
        counted = self._reader.counted
        saved.write_state(path, counted.KIND, counted.to_state())

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, BaseSnapshot) or other._NAME != self._NAME:
            return NotImplemented
        return type(self)(merge([self._reader.counted, other._reader.counted]))

    def __radd__(self, other: object) -> Self:
        """`sum` starts from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        """Equal where every question gets the same answer. Weights need agree only to 1e-12."""
        if not isinstance(other, BaseSnapshot) or other._NAME != self._NAME:
            return NotImplemented
        ours, theirs = self._reader.bucketed, other._reader.bucketed
        alike = ours.header.meaning(ours.rows > 0) == theirs.header.meaning(theirs.rows > 0)
        return bool(alike and ours.same_as(theirs))

    def __hash__(self) -> int:
        return hash((self.rows, self.labels))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A snapshot is frozen, so {name} cannot be set.")

    def __reduce__(self) -> tuple[object, ...]:
        tally = self._reader.counted
        return saved.pickled(self._NAME, saved.to_plain(tally.KIND, tally.to_state(), packed=True))

    def __setstate__(self, plain: saved.State) -> None:
        kind = self._reader_type.TALLY
        state = saved.from_plain(plain, kind.KIND)
        with saved.refusing_damage("The pickle"):
            vars(self)["_reader"] = self._reader_type(kind.from_state(state))

    def _repr_html_(self) -> str:
        return as_notebook_html(report.report_blocks(presenter_of(self)))


class MetricSnapshot(BaseSnapshot[R]):
    """A snapshot of one model, whose metrics can be asked for by name."""

    def metric(self, name: Name) -> float:
        """Any metric by name, such as "f1.macro" or "recall[cat]". A 0/0 is NaN."""
        return self._reader.estimate(parse_name(name)).value

    def bounds(self, name: Name) -> Ends:
        """(low, high), between which the value for these rows lies. If equal, it is exact."""
        name = parse_name(name)
        self._reader.require_certain(name)
        return self._reader.estimate(name)[1:]

    def interval(self, name: Name, level: float = 0.95, *, seed: int = 0) -> Ends:
        """(low, high) for the value on the population that the rows were drawn from.

        It takes rows as independent draws, or their clusters if they were counted with any.
        Weights are taken as sampling weights, and not as counts of repeats.
        """
        name, level = parse_name(name), checked_level(level)
        return self._reader.interval(name, level, whole_number("seed", seed, least=0))

    def worst_slices(
        self, metric: Name = "accuracy", top: int | None = 10, *, level: float | None = None
    ) -> list[slices.Slice]:
        """The weakest groups first. A large weak one ranks above a tiny one that may be unlucky.

        Among many groups, some look weak by chance. Trust those whose `q_value` is under 0.05.
        """
        top = top if top is None else whole_number("top", top, least=0)
        return slices.worst(self._reader, parse_name(metric), top, optional_level(level))

    def gaps(self, metrics: Names = None, *, min_rows: int = 1) -> dict[str, slices.Gap]:
        """The lowest and highest group for each metric: by default selection rate, FPR and FNR.

        With no positive class, the default is two metrics that cover all labels.
        """
        least = whole_number("min_rows", min_rows, least=0)
        return slices.gaps(self._reader, self._reader.metrics_named(metrics), least)

    def to_flat_dict(
        self, metrics: Names = None, *, prefix: str = "", groups: bool = False
    ) -> dict[str, float]:
        """{prefix + name: number} for loggers, without undefined values.

        MLflow refuses brackets in a key, so "recall[cat]" becomes "recall/cat".
        With `groups`, each group's values follow.
        """
        names = self._reader.metrics_named(metrics) or self._reader.defaults("summary")
        return flat_dict(self._reader, names, prefix, groups)

    def __repr__(self) -> str:
        header = self._reader.header
        parts = [f"rows={self.rows:,}", f"labels=[{listed(self.labels, 5)}]"]
        if header.skipped:
            parts.append(f"skipped={sum(header.skipped.values()):,}")
        if header.groups:
            parts.append(f"groups={len(header.groups):,}")
        if self.rows and header.predicted:
            parts += [f"{x}={number(self.metric(x))}" for x in self._reader.defaults("repr")]
        return f"<{self._NAME} {' '.join(parts)}>"


AnySnapshot: TypeAlias = BaseSnapshot[Any]


class TrendPlots(Generic[R]):
    """Each method draws on `ax`, or on a new figure, and returns the axes."""

    def __init__(self, snapshot: BaseSnapshot[R]) -> None:
        self._snapshot = snapshot

    def trend(
        self,
        metric: Name | None = None,
        *,
        level: float | None = 0.95,
        groups: bool = True,
        ax: Any = None,
    ) -> Any:
        """A metric in each period, with its interval. A hollow point is a partial period.

        If the rows have groups too, each of the six largest gets a line, unless `groups` is False.
        """
        presenter = presenter_of(self._snapshot, metric)
        reader = presenter.reader if groups else views.over_time(presenter.reader)
        level = optional_level(level) if presenter.JUDGES else None
        presenter = replace(presenter, reader=reader or presenter.reader, level=level)
        return draw_lines(next(presenter.trend_charts(presenter.headline[:1])), ax)


def reader_of(snapshot: BaseSnapshot[R]) -> R:
    """For the package's own use, since any attribute of a snapshot would be public."""
    return snapshot._reader  # noqa: SLF001


def baseline_reader(snapshot: BaseSnapshot[R], baseline: Baseline) -> R | None:
    if baseline is None:
        return None
    reader = reader_of(snapshot)
    if presenter_of(snapshot).COMPARES or not presenter_of(snapshot).JUDGES:
        raise FourfoldError(
            f"{option('baseline')} is for the labelled rows of one model, and this is a "
            f"{type(snapshot).__name__}. Leave it out."
        )
    if isinstance(baseline, BaseSnapshot):
        kind, tally = reader_of(baseline).counted.KIND, reader_of(baseline).counted
    elif isinstance(baseline, str | os.PathLike):
        kind, state = saved.read_state(baseline)
        with saved.refusing_damage(str(baseline)):
            tally = reader.TALLY.from_state(state) if kind == reader.TALLY.KIND else None
    else:
        raise FourfoldError(
            f"The baseline is {shown(baseline)}. Give a snapshot, or the path of a saved one."
        )
    if kind != reader.TALLY.KIND:
        raise FourfoldError(
            f"The baseline holds counts of the kind {shown(kind)}, and these are of the kind "
            f"{shown(reader.TALLY.KIND)}. Count both alike."
        )
    found = type(reader)(tally)
    require_comparable(reader, found)
    return found


def presenter_of(
    snapshot: BaseSnapshot[R],
    metrics: Names = None,
    level: float | None = None,
    baseline: Baseline = None,
) -> Presenter[R]:
    presenter = snapshot._presenter_type  # noqa: SLF001
    reader, before = reader_of(snapshot), baseline_reader(snapshot, baseline)
    return presenter(reader, reader.metrics_named(metrics), optional_level(level), baseline=before)
