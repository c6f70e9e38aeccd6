"""PyTorch: count tensors where they lie, and get the same exact numbers on every rank."""

import sys
from collections.abc import Iterator, Sized
from typing import TYPE_CHECKING, Any

from fourfold.core.counter import BaseCounter, count_without_waiting, tally_of
from fourfold.counting.clusters import with_clusters
from fourfold.errors import FourfoldError, require, shown
from fourfold.inputs.arrays import on_a_device
from fourfold.inputs.columns import GivenColumns
from fourfold.ranks import note_batch, pass_of, warn_if_dealt_twice, warn_of_repeats
from fourfold.tally.settings import whole_number

if not TYPE_CHECKING:
    require("torch", "torch", "fourfold.torch")

import torch.distributed as dist
from torch.utils.data import DistributedSampler

__all__ = ["EvalSampler", "merged", "update"]


def update(
    counter: Any,
    *,
    truth: Any,
    pred: Any = None,
    scores: Any = None,
    weights: Any = None,
    by: Any = None,
    cluster: Any = None,
    wait: bool = True,
) -> None:
    """`counter.update`, with every argument by name, since torchmetrics has the opposite order.

    Tensors on a GPU are counted there. With `wait=False` the host does not wait for it: a bad
    batch is dropped whole, and the next call that reads the counter raises its error.
    """
    if (
        not wait
        and isinstance(counter, BaseCounter)
        and on_a_device(pred if scores is None else scores)
    ):
        by = with_clusters(by, cluster)
        count_without_waiting(counter, GivenColumns(truth, pred, scores, weights, by))
    else:
        # A monitor takes no clusters.
        ids = {} if cluster is None else {"cluster": cluster}
        counter.update(truth, pred, scores=scores, weights=weights, by=by, **ids)
    if "accelerate" in sys.modules and _is_distributed():
        note_batch(counter, truth)


def merged(counter: Any, group: Any = None) -> Any:
    """The snapshot of all ranks' rows, on every rank. No rank's counter changes.

    This is a collective: every rank of the process group must call it, even one with no rows.
    Without a process group it is `counter.snapshot()`. It warns where it can see that rows
    were counted twice.
    """
    if not hasattr(counter, "merge"):
        raise FourfoldError(f"merged takes a counter, and was given {shown(counter)}.")
    return gathered({0: counter}, group)[0].snapshot()


def gathered(counters: dict[int, Any], group: Any = None, *, quiet: bool = False) -> dict[int, Any]:
    """Each key's counts from all ranks, in one collective, since a rank may lack a key."""
    if not _is_distributed():
        return counters
    if dist.get_rank(group) < 0:
        raise FourfoldError("This rank is not in the group. Call merged only on the group's ranks.")
    ranks: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(ranks, _to_share(counters), group)
    for rank, shared in enumerate(ranks):
        if isinstance(shared, str):
            raise FourfoldError(f"On rank {rank}: {shared}")
    # Every rank merges the same copies in the same order, so all succeed or all refuse.
    whole: dict[int, Any] = {}
    for key in sorted({key for of_rank in ranks for key in of_rank}):
        copies, passes = zip(*(of_rank[key] for of_rank in ranks if key in of_rank), strict=True)
        if not quiet:
            warn_of_repeats(copies, passes)
        whole[key] = copies[0]
        for copy in copies[1:]:
            whole[key].merge(copy)
    return whole


def _to_share(counters: dict[int, Any]) -> object:
    """Or else the error of a dropped batch, which raised here would leave other ranks waiting."""
    try:
        for counter in counters.values():
            if isinstance(counter, BaseCounter):
                tally_of(counter)
    except FourfoldError as error:
        return str(error)
    return {key: (counter, pass_of(counter)) for key, counter in counters.items()}


def _is_distributed() -> bool:
    return bool(dist.is_available() and dist.is_initialized())


class EvalSampler(DistributedSampler):  # type: ignore[misc]
    """Deals a dataset's rows to the ranks, each row exactly once and in order.

    `DistributedSampler` repeats rows until all ranks have equally many, which shifts the metrics.
    With this one, a rank may have one row fewer than another, so it is for evaluation alone.
    `num_replicas` and `rank` default to the process group's, or to 1 and 0 without one.
    """

    def __init__(
        self, dataset: Sized, num_replicas: int | None = None, rank: int | None = None
    ) -> None:
        if num_replicas is None:
            num_replicas = dist.get_world_size() if _is_distributed() else 1
        if rank is None:
            rank = dist.get_rank() if _is_distributed() else 0
        if whole_number("rank", rank, least=0) >= whole_number("num_replicas", num_replicas, 1):
            raise FourfoldError(f"rank is {rank}. It must be below num_replicas, {num_replicas}.")
        # Being a DistributedSampler is what keeps Lightning from wrapping it in one that pads.
        super().__init__(dataset, num_replicas, rank, shuffle=False)
        self._rows = range(rank, len(dataset), num_replicas)
        self.num_samples, self.total_size = len(self._rows), len(dataset)

    def __iter__(self) -> Iterator[int]:
        if self.num_replicas > 1:
            warn_if_dealt_twice(self)
        return iter(self._rows)
