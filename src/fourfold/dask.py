"""Dask: count each partition where it lies, and merge the tallies as a tree."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from fourfold.core.roles import ROLE_NAMES
from fourfold.errors import FourfoldError, listed, require
from fourfold.files.partitions import (
    cluster_request,
    count_partition,
    count_source,
    merge_partitions,
    settle_columns,
    snapshot_of,
)
from fourfold.io.dataset import Share
from fourfold.io.locations import Location
from fourfold.io.request import Request
from fourfold.io.shards.finding import find_files, is_location
from fourfold.tally.protocol import Tally
from fourfold.tally.settings import whole_number

__all__ = ["evaluate"]

_dask = require("dask", "dask", "fourfold.dask")

_FAN_IN = 8
_MOST_FILE_TASKS = 1024

_Counting = tuple[list[Any], Any, Request]
"""Each partition's delayed tally, a source that stands in if none has rows, and its request."""


def evaluate(
    source: Any = None, truth: Any = None, pred: Any = None, *, retries: int = 0, **options: Any
) -> Any:
    """`fourfold.evaluate` on Dask's current scheduler, with the same options and the same result.

    `source` is a Dask DataFrame, a dict of Dask arrays, or paths, globs, folders and URIs that
    every worker can read. Without a source, `truth`, `pred`, `scores`, `weights` and `by` are
    Dask arrays themselves. Only tallies leave the workers. On a distributed cluster, a task that
    raises is run again up to `retries` times.
    """
    options |= {"truth": truth, "pred": pred}
    if source is None:
        source = _take_arrays(options)
    request, retries = cluster_request(**options), whole_number("retries", retries, least=0)
    items = source if isinstance(source, list | tuple) else [source]
    if isinstance(source, Mapping):
        parts, sample, request = _count_arrays(source, request)
    elif hasattr(source, "map_partitions") and hasattr(source, "columns"):
        parts, sample, request = _count_frame(source, request)
    elif items and all(map(is_location, items)):
        parts, sample, request = _count_files(find_files(items), request)
    else:
        raise FourfoldError(
            f"The source is a {type(source).__name__}. Pass a Dask DataFrame, a dict of Dask "
            "arrays, or one or more paths. For a table in memory, use fourfold.evaluate."
        )
    while len(parts) > 1:
        branches = (parts[at : at + _FAN_IN] for at in range(0, len(parts), _FAN_IN))
        parts = [_dask.delayed(_merge)(*branch) for branch in branches]
    (whole,) = parts[0].compute(retries=retries)
    return snapshot_of(whole, sample, request)


def _merge(*boxes: Any) -> list[Tally | None]:
    """A tally travels alone in a box, since Dask's frames and arrays hold nothing bare."""
    return [merge_partitions(tally for box in boxes for tally in box)]


def _count_files(locations: list[Location], request: Request) -> _Counting:
    if streams := [location.name for location in locations if location.size is None]:
        raise FourfoldError(
            f"{streams[0]} is a stream, which workers cannot open. Use fourfold.evaluate."
        )
    sample = Share(locations, slice(0))
    exact, _ = settle_columns(request, sample)
    # Only guesses are pinned: a position must stay one, since files may differ in their names.
    guessed = {role: getattr(exact, role) for role in ROLE_NAMES if getattr(request, role) is None}
    request = replace(request, **guessed)
    size = math.ceil(len(locations) / _MOST_FILE_TASKS)
    job = _dask.delayed(partial(_count_share, locations, request), traverse=False)
    starts = range(0, len(locations), size)
    return [_dask.delayed(call)(job, at, at + size) for at in starts], sample, request


def _count_share(locations: list[Location], request: Request, start: int, stop: int) -> Any:
    return [count_source(Share(locations, slice(start, stop)), request)]


def _count_frame(frame: Any, request: Request) -> _Counting:
    sample = _dask.dataframe.utils.make_meta(frame)
    request, needed = settle_columns(request, sample)
    frame = frame[[column for column in frame.columns if str(column) in needed]]
    counted = frame.map_partitions(partial(_count_rows, request), meta=(None, object))
    return counted.to_delayed(), sample, request


def _count_rows(request: Request, rows: Any, partition_info: Any = None) -> Any:
    """One partition of a frame. Dask fuses this with the task that makes the partition."""
    import pandas as pd

    tally = count_partition(rows, request, partition_info["number"]) if len(rows) else None
    return pd.Series([tally], dtype=object)


def _take_arrays(options: dict[str, Any]) -> dict[str, Any]:
    """The arrays among the options as a table, leaving their names in their places."""
    table: dict[str, Any] = {}
    for role in ROLE_NAMES:
        if (given := options.get(role)) is None:
            continue
        columns = given if isinstance(given, Mapping) else {role: given}
        for name, column in columns.items():
            if not np.ndim(column):
                raise FourfoldError(f"{role}= is no array. To name columns, pass a source first.")
            if str(name) in table:
                raise FourfoldError(f"Two arrays are called {name!r}. Rename the one in {role}=.")
            table[str(name)] = column
        options[role] = list(map(str, columns))
    if "truth" not in table or (not options["pred"] and not options.get("scores")):
        raise FourfoldError("Pass a source, or Dask arrays as truth= and as pred= or scores=.")
    return table


def _count_arrays(table: Mapping[Any, Any], request: Request) -> _Counting:
    da = require("dask.array", "dask", "fourfold.dask")
    arrays = {str(name): da.asarray(column) for name, column in table.items()}
    sample = {name: np.empty(0, array.dtype) for name, array in arrays.items()}
    request, needed = settle_columns(request, sample)
    arrays = {name: array for name, array in arrays.items() if name in needed}
    # The axes are numbered apart, except for the first, along which the blocks must line up.
    indexed: list[Any] = []
    for at, array in enumerate(_aligned(arrays)):
        indexed += [array, ("row", *(f"{at}.{axis}" for axis in range(1, array.ndim)))]
    counted = da.blockwise(
        partial(_count_blocks, list(arrays), request),
        ("row",),
        *(da.arange(indexed[0].numblocks[0], chunks=1), ("row",), *indexed),
        align_arrays=False,
        concatenate=True,
        adjust_chunks={"row": 1},
        meta=np.empty(0, object),
    )
    return list(counted.to_delayed()), sample, request


def _aligned(arrays: dict[str, Any]) -> list[Any]:
    """With the first axis cut as that of the array that is dearest to move."""
    if not all(array.ndim for array in arrays.values()):
        raise FourfoldError("An array is one value. Each needs a row for each prediction.")
    if any(math.isnan(array.shape[0]) for array in arrays.values()):
        if len({array.numblocks[0] for array in arrays.values()}) > 1:
            raise FourfoldError(
                "The arrays have chunks of unknown sizes, which do not line up. "
                "Call compute_chunk_sizes() on them first."
            )
        return list(arrays.values())
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = [len(array) for array in arrays.values()]
        raise FourfoldError(
            f"The arrays {listed(list(arrays))} have {', '.join(map(str, lengths))} rows. "
            "They must have equally many."
        )
    chunks = max(arrays.values(), key=lambda array: array.nbytes).chunks[0]
    return [array.rechunk({0: chunks}) for array in arrays.values()]


def _count_blocks(names: list[str], request: Request, number: Any, *blocks: Any) -> Any:
    box = np.empty(1, object)
    if any(map(len, blocks)):
        box[0] = count_partition(dict(zip(names, blocks, strict=True)), request, int(number[0]))
    return box
