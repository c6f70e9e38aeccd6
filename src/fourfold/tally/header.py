"""What a tally's counts are about, and which headers may be merged into which."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import reduce
from itertools import chain
from typing import TypeVar

from fourfold.errors import FourfoldError, listed, option, shown
from fourfold.inputs.columns import CLUSTER, UNNAMED
from fourfold.inputs.labels import GroupKey, KeyPart, Label
from fourfold.limits import Limits
from fourfold.tally.settings import ScoreLayout, Settings
from fourfold.tally.vocabulary import ordered_groups, ordered_labels, require_fit

Item = TypeVar("Item")

MOST_SOURCES = 6
_BUCKETS, _BUCKET_BINS = 32, 256


@dataclass(frozen=True)
class Periods:
    """The group column whose keys are periods of time."""

    column: str
    every: str
    """One of hour, day, week and month, or a length such as "15m"."""
    timezone: str
    first: int
    last: int
    """The earliest and the latest time of any row, in microseconds since 1970."""

    def __or__(self, other: "Periods") -> "Periods":
        if (self.every, self.timezone) != (other.every, other.timezone):
            raise FourfoldError(
                f"Some rows are counted every {self.every} in {self.timezone}, and others every "
                f"{other.every} in {other.timezone}. Count all with the same {option('every')} "
                f"and {option('timezone')}."
            )
        return replace(self, first=min(self.first, other.first), last=max(self.last, other.last))


@dataclass(frozen=True)
class Hints:
    """What the inputs showed of how to present the counts. Only `periods` can stop a merge."""

    scale: tuple[Label, ...] | None = None
    """The labels of an ordered categorical, in order. Empty where inputs disagreed."""
    pred_given: bool = False
    """Whether rows with scores came with their predictions, so that no threshold made them."""
    sources: tuple[str, ...] = ()
    """The first MOST_SOURCES, in order of name, of what the rows were read from."""
    periods: Periods | None = None
    models: tuple[str, ...] | None = None
    """What A and B are, in a comparison. Empty where inputs disagreed."""
    items: str = ""
    """The word sentences or images, where the rows are the tokens or pixels of those."""
    filters: tuple[str, ...] = ()
    """The first MOST_SOURCES of the clauses that any of the rows were chosen by."""

    def __or__(self, other: "Hints") -> "Hints":
        if other is NO_HINTS or other == self:
            return self
        ours, theirs = self.periods, other.periods
        return Hints(
            _agreed(self.scale, other.scale),
            self.pred_given or other.pred_given,
            first_few([*self.sources, *other.sources]),
            ours | theirs if ours and theirs else ours or theirs,
            _agreed(self.models, other.models),
            max(self.items, other.items),
            first_few([*self.filters, *other.filters]),
        )


def first_few(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names))[:MOST_SOURCES])


def _agreed(
    ours: tuple[Item, ...] | None, theirs: tuple[Item, ...] | None
) -> tuple[Item, ...] | None:
    return theirs if ours is None else ours if theirs in (None, ours) else ()


NO_HINTS = Hints()


@dataclass(frozen=True, eq=False)
class Header:
    settings: Settings = field(default_factory=Settings)
    limits: Limits = field(default_factory=Limits)
    labels: tuple[Label | None, ...] = ()
    """None is a negative class that has no name yet or, if invalid predictions are misses, them."""
    by: tuple[str, ...] = ()
    groups: tuple[GroupKey, ...] = ()
    """Keys, each with a part for every name in `by`."""
    skipped: Mapping[str, int] = field(default_factory=dict)
    """Rows by reason, such as "missing", "ignored" and "zero_weight". No entry is 0."""
    layout: ScoreLayout | None = None
    closed: bool = False
    """True where each label has a column, so that the labels and their order are fixed."""
    predicted: bool = True
    """False for raw scores with no threshold. The truth then stands in for the prediction."""
    untyped: bool = False
    hints: Hints = NO_HINTS

    @property
    def booleans(self) -> bool:
        """Whether every label came as one."""
        return all(type(x) is bool or x in (None, self.settings.ignore) for x in self.labels)

    @property
    def positive(self) -> Label | None:
        """The positive class among typed labels, if there is one."""
        if self.settings.positive is not None:
            return self.settings.positive
        counted = [label for label in self.labels[:5] if label not in (self.settings.ignore, None)]
        if counted and self.settings.ignore != 1 and all(label in (0, 1) for label in counted):
            return True if isinstance(counted[0], bool) else 1
        return None

    @property
    def score_limits(self) -> Limits:
        columns = len(self.labels) if self.closed else self.layout.columns if self.layout else 1
        return limits_for_scores(self.limits, self.by, columns)

    @property
    def group_columns(self) -> list[str]:
        return [name or "group" for name in self.by]

    def named_key(self, key: GroupKey | KeyPart) -> dict[str, KeyPart]:
        """A group's key, or its only part, by the names of its columns."""
        return dict(zip(self.group_columns, key if isinstance(key, tuple) else [key], strict=True))

    def public_key(self, code: int) -> KeyPart | GroupKey:
        """A group's key as users see it, which is a tuple only where `by` had several columns."""
        key = self.groups[code]
        return key[0] if len(key) == 1 else key

    def of_one_group(self) -> "Header":
        """A group has the labels of the whole. Skipped rows belong to the whole alone."""
        return replace(self, by=(), groups=(), skipped={})

    def meaning(self, has_rows: bool) -> tuple[object, ...]:
        """What must be equal for equal counts to give every question the same answer."""
        settings = self.settings
        shape = (self.by, self.groups, self.predicted) if has_rows else None
        ignored = settings.ignore is not None and settings.ignore in self.labels[-2:]
        scoring = settings.score_type, settings.in_force()["threshold"], settings.curves
        averaging = ignored, settings.exclude
        return self.labels, self.positive, averaging, dict(self.skipped), shape, scoring


def limits_for_scores(limits: Limits, by: tuple[str, ...], columns: int) -> Limits:
    """Buckets give only intervals, so few bins do for them, unless they make up groups."""
    if by != (CLUSTER,):
        return limits
    bins = min(_BUCKET_BINS * columns, limits.sketch_total_bins // _BUCKETS)
    return replace(limits, group_sketch_bins=max(bins, 1))


def total_skipped(*skipped: Mapping[str, int]) -> dict[str, int]:
    """The sum by reason, in order, with no entry of 0."""
    total = Counter[str]()
    for each in filter(None, skipped):
        total.update(each)
    return {reason: rows for reason, rows in sorted(total.items()) if rows}


def joint_header(headers: Sequence[Header], counted: Sequence[Header]) -> Header:
    """The header of a merge. `counted` are those that have rows, or else the first."""
    first, layout = counted[0], None
    for header in headers:
        if header.settings is not headers[0].settings:
            headers[0].settings.require_same(header.settings)
        layout = common_layout(layout, header.layout)
    for header in counted[1:]:
        require_same_shape(first.by, first.predicted, header.by, header.predicted)
    _require_all_periods(counted)
    limits = _widest([header.limits for header in headers])
    columns = [header.labels for header in counted if header.closed]
    labels = _joint_labels([x for x in headers if not x.closed], columns, layout)
    groups = ordered_groups(chain.from_iterable(header.groups for header in counted))
    first.settings.check_room(limits, len(labels), len(groups))
    skipped = total_skipped(*(header.skipped for header in headers))
    return replace(
        first,
        settings=reduce(Settings.with_names_of, (x.settings for x in headers), first.settings),
        limits=limits,
        labels=labels,
        groups=groups,
        skipped=skipped,
        layout=layout,
        closed=bool(columns),
        hints=reduce(Hints.__or__, (header.hints for header in counted)),
    )


def _require_all_periods(counted: Sequence[Header]) -> None:
    """Rows whose times are all missing have no periods, and fit with any."""
    if any(header.hints.periods for header in counted):
        for header in counted:
            if not header.hints.periods and any(key[0] is not None for key in header.groups):
                raise FourfoldError(
                    f"Some rows are counted in periods of {shown(header.by[0])}, and others by its "
                    f"values. Count all with {option('time')} and the same {option('every')}."
                )


def _joint_labels(
    free: Sequence[Header], columns: Sequence[tuple[Label | None, ...]], layout: ScoreLayout | None
) -> tuple[Label | None, ...]:
    # Parts of one counter often share their tuple of labels, which may be a million long.
    distinct = {id(header.labels): header.labels for header in free}
    seen = list(chain.from_iterable(distinct.values()))
    if columns:
        for other in columns[1:]:
            require_same_columns(columns[0], other)
        if seen:
            require_among(seen, columns[0])
        return columns[0]
    settings = free[0].settings
    if settings.labels is None and len(distinct) > 1:
        require_fit(set(seen), settings, layout, free[0].untyped)
    return ordered_labels(seen, settings)


def _widest(limits: Sequence[Limits]) -> Limits:
    if all(each is limits[0] or each == limits[0] for each in limits):
        return limits[0]
    names = [field.name for field in fields(Limits)]
    return Limits(**{name: max(getattr(each, name) for each in limits) for name in names})


def require_same_columns(ours: Sequence[Label | None], theirs: Sequence[Label | None]) -> None:
    if ours is not theirs and ours != theirs:
        raise FourfoldError(
            f"Some rows have columns for the labels {listed(ours)} and others for "
            f"{listed(theirs)}. Give every row the same columns, or declare {option('labels')}."
        )


def require_among(labels: Collection[Label | None], columns: Sequence[Label | None]) -> None:
    if strays := set(labels).difference(columns):
        raise FourfoldError(
            f"Some rows have the label {shown(min(strays, key=str))} and others have columns for "
            f"{listed(columns)} alone. Declare every label with {option('labels')}."
        )


def common_layout(ours: ScoreLayout | None, theirs: ScoreLayout | None) -> ScoreLayout | None:
    if ours is None or theirs is None or ours is theirs or ours == theirs:
        return ours or theirs
    raise FourfoldError(
        f"Some rows have {_describe(ours)} and others {_describe(theirs)}. "
        "Give every row the same score columns."
    )


def _describe(layout: ScoreLayout) -> str:
    if layout.single:
        return "one score"
    return f"{len(layout.classes):,} scores (for {listed(layout.classes)})"


def require_same_shape(
    by: tuple[str, ...], predicted: bool, other_by: tuple[str, ...], other_predicted: bool
) -> None:
    if (CLUSTER in by) != (CLUSTER in other_by):
        raise FourfoldError(
            f"Some rows are counted with {option('cluster')} and others without. Give every row "
            "the id of its cluster, or none."
        )
    if by != other_by:
        raise FourfoldError(
            f"Some rows are counted {_grouping(by)} and others {_grouping(other_by)}. Give every "
            f"row the same {option('by')}."
        )
    if predicted != other_predicted:
        raise FourfoldError(
            "Some rows have a prediction and others only a raw score. "
            "Give pred for every row, or set a threshold."
        )


def _grouping(by: tuple[str, ...]) -> str:
    by = by[:-1] if CLUSTER in by else by
    if not by:
        return "without groups"
    return "by one unnamed column" if by == (UNNAMED,) else f"by {listed(by)}"
