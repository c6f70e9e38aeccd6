"""Lightning: a callback that logs exact metrics at the end of each epoch."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partialmethod
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from fourfold.core.counter import accumulator_of, tally_of, unchecked_snapshot
from fourfold.errors import FourfoldError, listed, option, require, shown, warn
from fourfold.inputs.arrays import on_a_device
from fourfold.kinds.confusion.accumulator import ConfusionAccumulator
from fourfold.kinds.confusion.counter import ConfusionCounter
from fourfold.kinds.confusion.snapshot import Snapshot
from fourfold.signs import OneHotSigns
from fourfold.tally.cells import Cells
from fourfold.training import EpochMetrics, switched_kind

if not TYPE_CHECKING and not find_spec("pytorch_lightning"):
    require("lightning", "lightning", "fourfold.lightning")

import torch.distributed as dist
from torch.utils.data import DistributedSampler

from fourfold.torch import _is_distributed, gathered, update

__all__ = ["LogMetrics"]

_ARGUMENTS = ("truth", "pred", "scores", "weights", "by", "cluster")
_STAGES = ("train", "val", "test")
_FEW_LABELS = 128
# Each of the two packages accepts only callbacks that descend from its own class.
_PACKAGES = [
    import_module(name)
    for name in ("lightning.pytorch", "pytorch_lightning")
    if find_spec(name.partition(".")[0])
]


class LogMetrics(*(package.Callback for package in _PACKAGES)):  # type: ignore[misc]
    """Counts what each step returns, and logs the metrics of all ranks' rows once an epoch.

    A step takes part by returning a dict with "truth", and "pred" or "scores"; "weights", "by"
    and "cluster" are optional. Metrics are logged as "val/f1.macro", as "val/1/f1.macro" for the
    second of several data loaders, and as "val/region/EU/f1.macro" for a group. `last_snapshots`
    holds each loader's latest epoch, under "val" or "val/1". Loaders in a dict go by their names
    too.

    Args:
        metrics: Names such as "accuracy", "f1.macro" or "recall[*]".
        prefix: Goes before every logged name, and tells two of these callbacks apart.
        on_step: Also log each batch's own values on this rank, as "train/f1.macro_step".
        prog_bar: Show the values in the progress bar.
        zero_division: 0 or 1, to log in place of an undefined value. By default that is NaN.
        keys: Where a step's dict has other names, as in {"truth": "age", "scores": "age_logits"}.
        multilabel: Count with a `MultilabelCounter` instead of a `ConfusionCounter`.
        spans: Count with a `SpanCounter`.
        segmentation: Count with a `SegmentationCounter`.
        settings: The counter's arguments, such as `labels`, `ignore` and `class_axis`.
    """

    # A pickle of an earlier release lacks these.
    _on_step = _prog_bar = False
    _keys: Mapping[str, str] = dict(zip(_ARGUMENTS, _ARGUMENTS, strict=True))
    _step_counter: Any = None

    def __init__(
        self,
        metrics: str | Iterable[str] = ("accuracy", "f1.macro"),
        *,
        prefix: str = "",
        on_step: bool = False,
        prog_bar: bool = False,
        zero_division: float | None = None,
        keys: Mapping[str, str] | None = None,
        multilabel: bool = False,
        spans: bool = False,
        segmentation: bool = False,
        **settings: Any,
    ) -> None:
        kind = switched_kind(multilabel=multilabel, spans=spans, segmentation=segmentation)
        self._metrics = EpochMetrics(metrics, kind, settings, zero_division)
        self._prefix, self._on_step, self._prog_bar = prefix, bool(on_step), bool(prog_bar)
        self._keys = _checked_keys({} if keys is None else keys)
        self._counters: dict[str, dict[int, Any]] = {stage: {} for stage in _STAGES}
        self.last_snapshots: dict[str, Any] = {}

    @property
    def state_key(self) -> str:
        return f"fourfold.LogMetrics({self._prefix})"

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        """Forget an interrupted run. Lightning loads any checkpoint after this."""
        self._counters = {stage: {} for stage in _STAGES}

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._log("train", trainer, pl_module, trainer.train_dataloader)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            self._log("val", trainer, pl_module, trainer.val_dataloaders)

    def on_test_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._log("test", trainer, pl_module, trainer.test_dataloaders)

    def state_dict(self) -> dict[str, Any]:
        """A collective, since Lightning calls it on every rank but saves only rank 0's answer."""
        return {
            stage: {
                loader: each.state_dict() for loader, each in gathered(counters, quiet=True).items()
            }
            for stage, counters in self._counters.items()
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        restored: dict[str, dict[int, Any]] = {stage: {} for stage in _STAGES}
        for stage, states in state_dict.items():
            for loader, state in states.items():
                restored[stage][loader] = counter = self._metrics.new_counter()
                counter.load_state_dict(state)
        # The state has all ranks' rows, so one rank alone may hold it.
        if not _is_distributed() or dist.get_rank() == 0:
            self._counters = restored

    def _count(
        self,
        stage: str,
        trainer: Any,
        pl_module: Any,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if stage == "val" and trainer.sanity_checking:
            return
        counters, loader = self._counters[stage], dataloader_idx
        # A run that resumes after an epoch's last batch never reaches the end of that epoch.
        if batch_idx == 0:
            counters.pop(loader, None)
        if not isinstance(outputs, Mapping):
            return
        given = {name: outputs[key] for name, key in self._keys.items() if key in outputs}
        if "truth" in given:
            if loader not in counters:
                counters[loader] = self._metrics.new_counter()
            if self._on_step and _is_step_wanted(trainer, given):
                snapshot = self._count_step(counters[loader], given)
                self._log_step(stage, trainer, pl_module, loader, snapshot)
            else:
                _update(counters[loader], given)
        elif "pred" in given or "scores" in given:
            key = self._keys["truth"]
            raise FourfoldError(f'A {stage} step returned predictions but no "{key}". Add it.')

    on_train_batch_end = partialmethod(_count, "train")
    on_validation_batch_end = partialmethod(_count, "val")
    on_test_batch_end = partialmethod(_count, "test")

    def _count_step(self, epoch: Any, given: dict[str, Any]) -> Any:
        """Add the batch to the epoch, and return its own snapshot.

        Signs of a slip are for the epoch's snapshot to look for, since one batch may mislead.
        """
        before = tally_of(epoch) if _is_quick_to_subtract(epoch, given) else None
        _update(epoch, given)
        if before and not before.weighted:
            after = tally_of(epoch)
            if after.header.labels == before.header.labels:
                return Snapshot(replace(after, cells=_added(before.cells, after.cells)))
        counter = self._step_counter = self._step_counter or self._metrics.new_counter()
        counter.reset()
        _update(counter, given | {"by": None, "cluster": None})
        return unchecked_snapshot(counter)

    def _log_step(self, stage: str, trainer: Any, module: Any, loader: int, snapshot: Any) -> None:
        names = [stage]
        if stage != "train":
            names = _loaders_of(stage, getattr(trainer, f"{stage}_dataloaders"))[loader][0]
        values = self._metrics.values(snapshot, f"{self._prefix}{names[0]}/", of_step=True)
        for key, value in values.items():
            shown_as = {"prog_bar": self._prog_bar, "add_dataloader_idx": False}
            module.log(f"{key}_step", value, on_step=True, on_epoch=False, **shown_as)

    def _log(self, stage: str, trainer: Any, module: Any, loaders: Any) -> None:
        counters, self._counters[stage] = gathered(self._counters[stage]), {}
        if not counters and stage != "train" and not self.last_snapshots:
            truth, *others = (self._keys.get(name) for name in _ARGUMENTS[:3])
            ways = " or ".join(f'{{"{truth}": ..., "{key}": ...}}' for key in others if key)
            warn(f"LogMetrics counted no {stage} rows. Have the step return {ways}.")
        monitored = {getattr(each, "monitor", None) for each in getattr(trainer, "callbacks", ())}
        for loader, counter in counters.items():
            names, sources = _loaders_of(stage, loaders)[loader]
            for source in sources:
                _warn_if_padded(names[0], source)
            snapshot = counter.snapshot()
            for name in names:
                self.last_snapshots[name] = snapshot
                values = self._metrics.values(snapshot, f"{self._prefix}{name}/")
                for key in (x for x in values if x in monitored and math.isnan(values[x])):
                    warn(
                        f"{key} is undefined in this epoch, and is logged as NaN, which makes "
                        "EarlyStopping stop. To log 0, give LogMetrics zero_division=0."
                    )
                # The ranks agree already. Lightning warns unless it syncs, and max never rounds.
                in_bar = self._prog_bar and name == names[0]
                module.log_dict(values, prog_bar=in_bar, sync_dist=True, reduce_fx="max")


def _checked_keys(keys: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(keys, Mapping) or not keys.keys() <= {*_ARGUMENTS}:
        raise FourfoldError(
            f"keys is {shown(keys)}. It goes from some of {listed(_ARGUMENTS)} to the names that a "
            'step gives them, as in {"truth": "age", "scores": "age_logits"}.'
        )
    # Where one of the two is named, the other may be another head's.
    unused = {"pred", "scores"} if keys.keys() & {"pred", "scores"} else set()
    return {name: name for name in _ARGUMENTS if name not in unused} | dict(keys)


def _loaders_of(stage: str, loaders: Any) -> list[tuple[list[str], list[Any]]]:
    """For each counter of a stage, the names that it is logged under, and its loaders."""
    flat = _PACKAGES[0].utilities.CombinedLoader(loaders).flattened
    is_named = isinstance(loaders, Mapping) and len(loaders) == len(flat)
    # Several training loaders feed one step together.
    if stage == "train":
        return [([stage], flat)]
    numbered = [f"{stage}/{at}" for at in range(len(flat))] if len(flat) > 1 else [stage]
    named = [f"{stage}/{key}" for key in loaders] if is_named else numbered
    return [
        ([name] if name == number or number in named else [name, number], [loader])
        for name, number, loader in zip(named, numbered, flat, strict=True)
    ]


def _is_step_wanted(trainer: Any, given: dict[str, Any]) -> bool:
    """A step's values wait for a device, so there they are read only when a logger takes them."""
    if not (trainer.training and on_a_device(given.get("scores", given.get("pred")))):
        return True
    return bool(trainer._logger_connector.should_update_logs)  # noqa: SLF001 (no public twin)


def _is_quick_to_subtract(counter: Any, given: dict[str, Any]) -> bool:
    """For a few classes that are all known, that costs a third of counting a batch afresh."""
    held = accumulator_of(counter)
    if not isinstance(held, ConfusionAccumulator) or held.settings.score_type or held.by:
        return False
    are_known = held.settings.labels is not None or (held.layout and not held.layout.single)
    is_plain = given.keys() <= {*_ARGUMENTS[:3]} and not any(map(on_a_device, given.values()))
    return bool(are_known) and is_plain and len(held.labels) <= _FEW_LABELS


def _added(before: Cells, after: Cells) -> Cells:
    rows = after.rows.copy()
    rows[after.keys.searchsorted(before.keys)] -= before.rows
    return Cells(after.keys, rows).where(rows > 0)


def _update(counter: Any, given: dict[str, Any]) -> None:
    try:
        update(counter, wait=False, **given)
    except FourfoldError as error:
        signs = OneHotSigns()
        signs.see(given["truth"], given.get("scores", given.get("pred")))
        if signs.axis is None or not isinstance(counter, ConfusionCounter):
            raise
        raise FourfoldError(
            f"A step's truth is one-hot or soft. Have it return truth.argmax({signs.axis}), with "
            f"the label of {option('ignore')} in any row that is padding. If a row can have "
            f"several labels, pass {option('multilabel', True)}."
        ) from error


def _warn_if_padded(name: str, loader: Any) -> None:
    sampler = getattr(getattr(loader, "batch_sampler", loader), "sampler", None)
    sampler = getattr(loader, "sampler", None) if sampler is None else sampler
    if not isinstance(sampler, DistributedSampler):
        return
    rows, dealt = len(sampler.dataset), sampler.total_size
    if dealt != rows:
        advice = " For exact metrics, give its DataLoader sampler=fourfold.torch.EvalSampler(data)."
        warn(
            f"The {name} sampler {'padded' if dealt > rows else 'cut'} {rows:,} rows to {dealt:,} "
            f"so that all ranks have equally many, and the {name} metrics count those {dealt:,}."
            + ("" if name == "train" else advice)
        )
