"""Panes as they are read: with the labels typed, and the positive class chosen, by the whole."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fourfold.counters.engine import Engine
from fourfold.inputs.labels import GroupKey
from fourfold.inputs.spelling import parse_label
from fourfold.snapshot.snapshot import Snapshot, resolved_of
from fourfold.tallies.bundle import Tallies
from fourfold.tallies.cells import Cells, pack
from fourfold.tallies.resolve import resolve, typed
from fourfold.tallies.settings import ScoreLayout
from fourfold.tallies.vocabulary import ordered_groups, ordered_labels, positions


class _PartOfMany(Tallies):
    """Rows that happen to have only 0 and 1, from a stream that has other labels too."""

    @property
    def positive(self) -> None:
        return None


def window_snapshot(tallies: Tallies, total: Engine) -> Snapshot:
    settings = total.settings
    if settings.labels is None and (tallies.spelled or total.layout is not None):
        labels = ordered_labels([*total.labels, *tallies.labels], settings)
        booleans = total.booleans and not tallies.spelled
        labels = tuple(bool(x) if booleans and x in (0, 1) else x for x in labels)
        whole = replace(tallies, labels=labels, layout=tallies.layout or total.layout)
        tallies = replace(whole, cells=tallies.cells.recoded(positions(tallies.labels, labels)))
    if tallies.spelled:
        tallies = _typed_like(tallies, total)
        if settings.labels is None and tallies.layout is None:
            tallies = _without_unused_labels(tallies)
    if settings.positive is None and tallies.positive is not None:
        allowed = (0, 1, None, settings.ignore)
        if any(x is not None and parse_label(x) not in allowed for x in total.labels):
            tallies = _PartOfMany(**vars(tallies))
    return Snapshot(tallies)


def _typed_like(tallies: Tallies, total: Engine) -> Tallies:
    """Where any of a column's keys is text they all are, even in a window that has only numbers."""
    if not tallies.groups or len(tallies.groups) == len(total.keys):
        return typed(tallies)
    groups = ordered_groups([*total.keys, *tallies.groups])
    tallies = typed(_regrouped(tallies, groups))
    return _regrouped(tallies, tuple(tallies.groups[at] for at in np.unique(tallies.cells.group)))


def _regrouped(tallies: Tallies, groups: tuple[GroupKey, ...]) -> Tallies:
    """With more groups, or without some that have no rows."""
    codes = positions(tallies.groups, groups).clip(0)
    scores = tallies.scores
    return replace(
        tallies,
        groups=groups,
        cells=tallies.cells.recoded(None, codes),
        scores=scores and scores.merged([(scores, codes)], len(groups), tallies.limits),
    )


def _without_unused_labels(tallies: Tallies) -> Tallies:
    used = np.zeros(len(tallies.labels), bool)
    used[tallies.cells.truth] = used[tallies.cells.pred] = True
    labels = tuple(label for label, kept in zip(tallies.labels, used, strict=True) if kept)
    return replace(tallies, labels=labels, cells=tallies.cells.recoded(np.cumsum(used) - 1))


def predicted_rows(tallies: Tallies) -> Counter[Any]:
    """How often each label was predicted."""
    if not tallies.predicted:
        return Counter()
    rows = np.zeros(len(tallies.labels), np.int64)
    np.add.at(rows, tallies.cells.pred, tallies.cells.rows)
    return Counter({x: n for x, n in zip(tallies.labels, rows.tolist(), strict=True) if n})


def shares(rows: Mapping[Any, int], total: Engine, layout: ScoreLayout | None) -> dict[Any, float]:
    """Each label's share of some predictions, under the name that a snapshot would give it."""
    labels = ordered_labels([*rows, *total.labels], total.settings)
    places = positions(rows, labels)
    cells = Cells.collect(pack(None, places, places), np.array([*rows.values()], np.int64))
    spelled = total.spelling is not None
    counted = Tallies(total.settings, labels, cells, layout=layout, spelled=spelled)
    return _as_shares(predicted_rows(resolve(counted)))


def baseline_shares(baseline: Snapshot) -> dict[Any, float]:
    return _as_shares(predicted_rows(resolved_of(baseline)))


def _as_shares(rows: Counter[Any]) -> dict[Any, float]:
    whole = rows.total()
    return {label: count / whole for label, count in rows.items()}


def drift(mix: Mapping[Any, float], baseline: Mapping[Any, float]) -> float:
    """The share of predictions that would have to change class for the two mixes to agree."""
    if not mix or not baseline:
        return float("nan")
    gaps: dict[Any, float] = {}
    for sign, side in ((1, mix), (-1, baseline)):
        for label, share in side.items():
            gaps[parse_label(label)] = gaps.get(parse_label(label), 0.0) + sign * share
    return sum(map(abs, gaps.values())) / 2
