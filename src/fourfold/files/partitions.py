"""What Dask and Spark share: settle the columns once, count each partition, and merge."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from fourfold.core.snapshot import AnySnapshot
from fourfold.errors import FourfoldError, option
from fourfold.files.driver import opened, request_of
from fourfold.io.request import Request, names_in
from fourfold.tally.merge import merge
from fourfold.tally.protocol import Tally


def cluster_request(**options: object) -> Request:
    if options.get("truth_file") is not None or options.get("on"):
        raise FourfoldError(
            f"{option('truth_file')} and {option('on')} join on one machine. On a cluster, join "
            "the two frames with its own join and pass the result, or use fourfold.evaluate."
        )
    if options.get("sql") is not None:
        raise FourfoldError(
            f"{option('sql')} runs in DuckDB on one machine. On a cluster, pass the frame that its "
            f"own query gives, or choose rows with {option('where')}."
        )
    # The cluster already runs a task on each core.
    return request_of(**{"threads": 1, **options})


def settle_columns(request: Request, sample: object) -> tuple[Request, set[str]]:
    """The columns of `sample` that are needed, and a request that holds once the rest are gone."""
    with opened(sample, request) as counter:
        counter.roles.tell_choices()
        found, plan = counter.roles.chosen(), counter.plan
        pinned, needed = plan.pinned(), plan.stored_names()
    # A pattern stays, since it also says which part of each column's name is a label.
    exact: dict[str, Any] = {
        role: names or None
        for role, names in found.items()
        if ["*" in name for name in names_in(getattr(request, role))] != [True]
    }
    return replace(request, **exact | pinned), needed


def count_source(source: object, request: Request) -> Tally:
    with opened(source, request) as counter:
        tally: Tally = counter.count_share()
        return tally


def count_partition(rows: object, request: Request, number: int) -> Tally:
    try:
        return count_source(rows, request)
    except FourfoldError as error:
        raise FourfoldError(f"In partition {number}: {error}") from error


def merge_partitions(parts: Iterable[Tally | None]) -> Tally | None:
    """None stands for no rows. An empty partition may have lost its types, so it is not counted."""
    counted = [part for part in parts if part is not None]
    return merge(counted) if counted else None


def snapshot_of(whole: Tally | None, sample: object, request: Request) -> AnySnapshot:
    """`sample` has no rows, and stands in where no partition had any."""
    with opened(sample, request) as counter:
        return counter.snapshot(counter.finished(whole or counter.count_share()))
