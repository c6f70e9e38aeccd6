"""From counted tables to the slices that chance does not explain."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fourfold.files.weak_slices.tables import OUTCOMES, SliceTables
from fourfold.inputs.arrays import Array
from fourfold.inputs.labels import KeyPart
from fourfold.uncertainty.discoveries import (
    clustered_p_values,
    excess_p_values,
    q_values,
    weighted_p_values,
)

_FEWEST_TRIALS = 30


class Discovery(NamedTuple):
    key: dict[str, KeyPart]
    errors: float
    trials: float
    """With weights, both are sums of them."""
    rows: int
    q_value: float


class _Tested(NamedTuple):
    pair: tuple[int, int]
    places: Array
    """Of each slice's level in both columns."""
    counts: Array
    p_values: Array


def discoveries(
    counted: SliceTables, columns: Sequence[str], risk: float, is_clustered: bool
) -> tuple[list[Discovery], int]:
    """And how many slices were tested. Single columns and pairs each have half the risk."""
    buckets = max((int(x.group.max()) for x in counted.tables.values()), default=0) // OUTCOMES + 1
    finished = {}
    for at in (first for first, second in counted.tables if first == second):
        own = np.arange(len(counted.levels[at].keys))
        trials = counted.dense((at, at), (own, 0 * own), buckets)[1].sum(axis=(0, 2))
        finished[at] = counted.levels[at].finished(trials)
    families: dict[bool, list[_Tested]] = {}
    for pair in counted.tables:
        places = [finished[at][1] for at in pair]
        if is_single := pair[0] == pair[1]:
            places[1] = 0 * places[1]
        table = counted.dense(pair, places, buckets)
        families.setdefault(is_single, []).append(_tested(pair, table, is_clustered))

    def chosen(family: list[_Tested]) -> Iterator[Discovery]:
        doubts = q_values(np.concatenate([each.p_values for each in family])) * len(families)
        ends = np.cumsum([len(each.p_values) for each in family])
        for each, own in zip(family, np.split(doubts, ends[:-1]), strict=True):
            for at in np.flatnonzero(own <= risk):
                parts = zip(dict.fromkeys(each.pair), each.places[at].tolist(), strict=False)
                key = {columns[column]: finished[column][0][place] for column, place in parts}
                errors, trials = _amounts(each.counts)[:, at].tolist()
                yield Discovery(key, errors, trials, int(each.counts[2, at]), float(own[at]))

    tested = sum(len(each.p_values) for family in families.values() for each in family)
    return [each for family in families.values() for each in chosen(family)], tested


def _tested(pair: tuple[int, int], table: Array, is_clustered: bool) -> _Tested:
    """A pair must be worse than the rest of each of its two parents, and not only than all rows."""
    is_large = table[1].sum(axis=0) >= _FEWEST_TRIALS
    part, p_values = table[..., is_large], []
    for axes in [(2, 3)] if pair[0] == pair[1] else [(2, 3), (2,), (3,)]:
        parent = np.broadcast_to(table.sum(axis=axes, keepdims=True), table.shape)[..., is_large]
        ours, theirs = part.sum(axis=1), parent.sum(axis=1)
        if len(table) > 3:
            p_values.append(weighted_p_values(*(np.delete(x, 2, axis=0) for x in (ours, theirs))))
        else:
            p_values.append(excess_p_values(*ours[:2], *theirs[:2]))
        if is_clustered:
            p_values.append(clustered_p_values(_amounts(part), _amounts(parent)))
    return _Tested(pair, np.argwhere(is_large), part.sum(axis=1), np.max(p_values, axis=0))


def _amounts(table: Array) -> Array:
    """The errors and the trials of a dense table, by weight if it has any."""
    return table[3:5] if len(table) > 3 else table[:2]
