"""Which labels may stand together, and the order that they take."""

import datetime
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from itertools import count, pairwise, repeat
from typing import Any

import numpy as np

from fourfold.errors import FourfoldError, listed, option, shown, warn
from fourfold.inputs.labels import GroupKey, Label, key_order
from fourfold.inputs.spelling import parse_label
from fourfold.tally.cells import Ints
from fourfold.tally.settings import ScoreLayout, Settings

MARKERS = frozenset([-100, -1, 255, 65535])
"""What datasets and losses put in the truth of a row to leave out."""

_EDGE = r"(-?[0-9.]+(?:e[+-][0-9]+)?)"
_OWN_ORDERS: dict[re.Pattern[str], Callable[[re.Match[str]], object]] = {
    re.compile(rf"(?:{_EDGE} to )?<{_EDGE}|>={_EDGE}"): (
        lambda band: (float(band[1] or band[3] or -math.inf), float(band[2] or math.inf))
    ),
    # When clocks go back, the hour that comes first has the larger offset.
    re.compile(r"[0-9-]{10}[Tt][0-9:]{8}[+-][0-9:]+"): (
        lambda instant: datetime.datetime.fromisoformat(instant[0])
    ),
}


def ignore_advice(label: Label | None, usual: str) -> str:
    """The usual advice for a stray label, after that for a marker if it is one."""
    if label is None or (label := parse_label(label)) not in MARKERS:
        return usual
    return f"If {label} marks rows to leave out, set {option('ignore', label)}. If not: {usual}"


def ordered_labels(seen: Iterable[Label | None], settings: Settings) -> tuple[Label | None, ...]:
    """Declared labels in their order, or those seen, sorted. Then ignored, and then invalid."""
    ignore = settings.ignore
    if settings.labels is not None and ignore is None and not settings.misses:
        return settings.labels
    seen = list(seen)
    found: set[Any] = set(seen)
    last: list[Label | None] = [ignore] if ignore is not None and ignore in found else []
    first = [None] if None in found and not settings.misses else []
    last += [None] if None in found and settings.misses else []
    if settings.labels is not None:
        return (*(label for label in settings.labels if label != ignore), *last)
    found -= {None, ignore}
    if found & {0, 1} and not all(type(x) is bool or x is None or x == ignore for x in seen):
        found = {int(label) for label in found}
    return (*first, *sorted(found), *last)


def as_booleans(seen: list[Label | None], settings: Settings, booleans: bool) -> list[Label | None]:
    """1 and True are one label, which is a boolean only if every label came as one."""
    if settings.labels is not None or len(seen) > 4:
        return seen
    kind = bool if booleans and set(seen) <= {0, 1, None, settings.ignore} else int
    return [kind(label) if label in (0, 1) else label for label in seen]


def ordered_groups(keys: Iterable[GroupKey]) -> tuple[GroupKey, ...]:
    """Sorted, with bands and periods in their own order."""
    distinct: set[Any] = set(keys)
    width = len(next(iter(distinct), ()))
    if any(ranks := [_own_order(distinct, at) for at in range(width)]):

        def ranked(key: GroupKey) -> tuple[tuple[int, Any], ...]:
            return key_order(tuple(rank.get(x, x) for rank, x in zip(ranks, key, strict=True)))

        return tuple(sorted(distinct, key=ranked))
    try:
        return tuple(sorted(distinct))
    except TypeError:  # A part is missing, or text in one key and a number in another.
        return tuple(sorted(distinct, key=key_order))


def has_own_order(keys: Collection[GroupKey], at: int) -> bool:
    """Whether that group column holds bands, or periods shorter than a day."""
    return bool(_own_order(keys, at))


def _own_order(keys: Collection[GroupKey], at: int) -> dict[Any, int]:
    """The rank of each value of one group column, if all are bands, or all instants."""
    first = next((key[at] for key in keys if key[at] is not None), None)
    for form, place in _OWN_ORDERS.items() if isinstance(first, str) else ():
        if form.fullmatch(str(first)):
            found = [form.fullmatch(str(x)) for x in {key[at] for key in keys} - {None}]
            with suppress(ValueError):
                places = sorted((place(each), each[0]) for each in found if each)
                if len(places) == len(found):
                    _warn_of_overlap(places)
                    return {text: rank for rank, (_, text) in enumerate(places)}
    return {}


def _warn_of_overlap(places: Sequence[tuple[Any, str]]) -> None:
    """Only a merge can bring it about. Users' own groups may well be called <10 and <50."""
    if any(" to <" in text for _, text in places):
        for ((_, end), lower), ((start, _), upper) in pairwise(places):
            if start < end:
                warn(
                    f"The bands {shown(lower)} and {shown(upper)} overlap, so each lacks some of "
                    f"its rows. Count all rows with the same edges in {option('by')}."
                )
                return


def positions(values: Iterable[object], among: Sequence[object]) -> Ints:
    """The place of each value in `among`, or -1."""
    places = dict(zip(among, count()))
    return np.fromiter(map(places.get, values, repeat(-1)), np.int64)


def find_misfit(
    new: Iterable[Label | None],
    known: Collection[Label | None],
    settings: Settings,
    layout: ScoreLayout | None,
    untyped: bool,
) -> tuple[Label, str] | None:
    """The first new label that cannot join the known ones, and the rest of a sentence on why."""
    labels = [label for label in new if label is not None]
    if not labels:
        return None
    outside = None
    if layout is not None and settings.labels is None:
        outside = _outside_layout(labels, known, settings, layout, untyped)
    # A stray beside scores that stand for numbers is best mended by naming their labels.
    if not untyped and not (outside and layout and 0 in layout.classes):
        named = (settings.positive, settings.ignore)
        sources = (known, named, labels)
        model = next(label for source in sources for label in source if label is not None)
        for label in () if set(map(type, labels)) == {type(model)} else labels:
            if isinstance(label, str) != isinstance(model, str):
                kinds = ("text", "a number") if isinstance(label, str) else ("a number", "text")
                return label, (
                    f"which is {kinds[0]}, while the label {shown(model)} is {kinds[1]}. "
                    "Text never equals a number: convert one to the other."
                )
    return outside


def _outside_layout(
    labels: list[Label],
    known: Collection[Label | None],
    settings: Settings,
    layout: ScoreLayout,
    untyped: bool,
) -> tuple[Label, str] | None:
    def meaning(label: Label | None) -> Label | None:
        return parse_label(label) if untyped and label is not None else label

    if all(x in layout.places or x == settings.ignore for x in labels):
        return None
    allowed = {meaning(label) for label in (*layout.classes, settings.ignore)} | {None}
    strays = [label for label in labels if meaning(label) not in allowed]
    if not strays:
        return None
    if not layout.single:
        advice = f"Pass {option('labels')} with one label for each column, in order."
        return strays[0], (
            f"but the {len(layout.classes):,} score columns stand for the labels "
            f"{listed(layout.classes)}. {ignore_advice(strays[0], advice)}"
        )
    if layout.classes[0] is not None:
        advice = f"Name the class that the score is for with {option('positive')}."
        advice = ignore_advice(strays[0], advice)
        return strays[0], f"but one score a row stands for the labels 0 and 1. {advice}"
    other = next((label for label in known if meaning(label) not in allowed), strays[0])
    for label in strays:
        if meaning(label) != meaning(other):
            advice = f"Name them with {option('labels')}, or pass one score for each class."
            advice = ignore_advice(other if meaning(other) in MARKERS else label, advice)
            return label, (
                f"a third label beside {shown(other)} and {shown(layout.classes[1])}. One score a "
                f"row covers two labels. {advice}"
            )
    return None


def require_fit(
    labels: Iterable[Label | None], settings: Settings, layout: ScoreLayout | None, untyped: bool
) -> None:
    if misfit := find_misfit(labels, (), settings, layout, untyped):
        raise FourfoldError(f"One of the labels is {shown(misfit[0])}, {misfit[1]}")
