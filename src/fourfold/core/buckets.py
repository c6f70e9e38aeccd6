"""A tally whose last group column holds buckets of clusters, taken apart for reading."""

from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from fourfold.inputs.columns import CLUSTER
from fourfold.inputs.labels import GroupKey
from fourfold.tally.header import Header
from fourfold.tally.protocol import Aligned, T
from fourfold.tally.sketch import merge_sketches
from fourfold.tally.vocabulary import ordered_groups, positions


def without_buckets(tally: T) -> T:
    """As if the rows had come with no ids. A tally that has no buckets comes back itself."""
    header = tally.header
    if CLUSTER not in header.by:
        return tally
    return _regrouped(tally, header.by[:-1], [key[:-1] for key in header.groups])


def without_scores(tally: T) -> T:
    """For the metrics of counts, which need not wait for sketches to merge."""
    defaults: dict[str, Any] = {x.name: x.default for x in fields(tally) if x.name == "scores"}
    return replace(tally, **defaults)


def group_edges(header: Header) -> list[int]:
    """Where each group's buckets begin, and where the last one's end."""
    sizes = (len(list(keys)) for _, keys in groupby(header.groups, lambda key: key[:-1]))
    return list(accumulate(sizes, initial=0))


def group_in_buckets(tally: T, start: int, stop: int) -> T:
    keys = tuple(key[-1:] for key in tally.header.groups[start:stop])
    header = replace(tally.header.of_one_group(), by=(CLUSTER,), groups=keys)
    return tally.of_groups(start, stop, header)


def each_left_out(tally: T) -> Iterator[T]:
    """For each bucket, the rows of all the others. There are none if it is the only one."""
    tally = _regrouped(tally, (CLUSTER,), [key[-1:] for key in tally.header.groups])
    keys = tally.header.groups
    for left_out in keys if len(keys) > 1 else ():
        yield _regrouped(tally, (CLUSTER,), [(key == left_out,) for key in keys]).of_group(0)


def _regrouped(tally: T, by: tuple[str, ...], keys: list[GroupKey]) -> T:
    """With a new key for each group."""
    groups = ordered_groups(keys) if by else ()
    codes = positions(keys, groups) if by else np.zeros(len(keys), np.int64)
    header = replace(tally.header, by=by, groups=groups)
    return tally.merged([Aligned(tally, None, codes if keys else None)], header, merge_sketches)
