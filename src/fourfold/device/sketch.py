"""The score sketch on a device. It is the same function of the set of rows as the host's.

Every tensor has room for the whole budget of bins, so that no size depends on a value.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fourfold.counting.sketching import SketchShape
from fourfold.tally.sketch import GREATEST, LEAST, Sketches

LAST_KEY = 2**63 - 1
HALF = int(np.float64(0.5).view(np.int64))
_HUGE = 1e300


class DeviceSketch(NamedTuple):
    """By column and bin. An empty bin's least score is above its greatest."""

    least: Tensor
    greatest: Tensor
    rows: Tensor
    """With an axis for the sides."""
    weights: Tensor | None
    shifts: Tensor
    shape: SketchShape

    @classmethod
    def empty(cls, columns: int, shape: SketchShape, device: torch.device) -> "DeviceSketch":
        ends = torch.zeros((columns, 0), dtype=torch.float64, device=device)
        rows = ends.new_zeros((columns, 0, shape.sides), dtype=torch.int64)
        return cls(ends, ends, rows, None, rows.new_zeros((columns, 1)), shape)

    def with_rows(
        self, scores: Tensor, sides: Tensor, counts: Tensor, weights: Tensor | None
    ) -> "DeviceSketch":
        """`scores` are by column and row. Only the rows that `counts` marks are added."""
        shape, (columns, earlier) = self.shape, self.least.shape
        least, greatest = (torch.cat([ends, scores], 1) for ends in (self.least, self.greatest))
        is_used = torch.cat([self.least <= self.greatest, counts.expand(columns, -1)], 1)
        bins, shifts = self._bins(_keys(least, shape.folded).masked_fill_(~is_used, LAST_KEY))
        # What is not used goes to one bin more.
        size = (columns, shape.budget + 1)
        least = least.new_full(size, torch.inf).scatter_reduce_(1, bins, least, "amin")
        greatest = least.new_full(size, -torch.inf).scatter_reduce_(1, bins, greatest, "amax")

        def added(old: Tensor, new: Tensor) -> Tensor:
            totals = old.new_zeros((*size, shape.sides))
            totals.scatter_add_(1, bins[:, :earlier, None].expand_as(old), old)
            places = bins[:, earlier:] * shape.sides + sides
            totals.view(columns, -1).scatter_add_(1, places, new.expand_as(places))
            return totals[:, :-1]

        sums = None
        if weights is not None or self.weights is not None:
            old = self.rows.double() if self.weights is None else self.weights
            sums = added(old, counts.double() if weights is None else weights)
        rows = added(self.rows, counts.long())
        return DeviceSketch(least[:, :-1], greatest[:, :-1], rows, sums, shifts, shape)

    def _bins(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Each key's bin, and the least shift that keeps each column within the budget."""
        keys, order = keys.sort(1)
        differing, is_unused = keys[:, 1:] ^ keys[:, :-1], keys == LAST_KEY
        powers = keys.new_ones(63) << torch.arange(63, device=keys.device)
        # For each key, the least shift that would join it to the one before.
        levels = torch.full_like(keys, 64, dtype=torch.int8)
        bits = torch.bucketize(differing.contiguous(), powers, right=True)
        levels[:, 1:] = bits.masked_fill_(differing < 0, 64)
        levels.masked_fill_(is_unused, 0)
        shifts = torch.zeros_like(self.shifts)
        for step in (32, 16, 8, 4, 2, 1):
            bins = (levels >= (shifts + step).to(torch.int8)).sum(1, keepdim=True)
            shifts = shifts + step * (bins > self.shape.budget)
        shifts = torch.maximum(shifts, self.shifts)
        bins = ((levels > shifts).cumsum(1) - 1).masked_fill_(is_unused, self.shape.budget)
        return torch.empty_like(bins).scatter_(1, order, bins), shifts

    def unless(self, is_bad: Tensor, earlier: "DeviceSketch | None") -> "DeviceSketch":
        """This sketch or, if the flag is set, the earlier one that it was made from."""
        old = {"least": torch.inf, "greatest": -torch.inf, "rows": 0, "weights": 0, "shifts": 0}
        if earlier is not None:
            old = earlier._asdict()
            old["weights"] = earlier.rows if earlier.weights is None else earlier.weights
        new = {name: x for name, x in self._asdict().items() if isinstance(x, Tensor)}
        return self._replace(**{name: torch.where(is_bad, old[name], x) for name, x in new.items()})

    def on_the_host(self) -> Sketches:
        parts = [self.least[..., None], self.greatest[..., None], self.rows.double()]
        if self.weights is not None:
            parts.append(torch.stack([self.weights, torch.zeros_like(self.weights)], 3).flatten(2))
        table, shifts = torch.cat(parts, 2).cpu().numpy(), self.shifts.cpu().numpy()[:, 0]
        used = table[..., LEAST] <= table[..., GREATEST]
        bins = table.reshape(-1, table.shape[2]).compress(used.ravel(), axis=0)
        starts = np.append(0, np.cumsum(used.sum(1)))
        return Sketches(bins, starts, shifts, self.shape.sides, self.shape.folded)


def _keys(scores: Tensor, folded: bool) -> Tensor:
    """As the host's `score_keys`."""
    if folded:
        depth = HALF - torch.minimum(scores, 1 - scores).abs().view(torch.int64)
        return torch.where(scores < 0.5, -depth, depth)
    size = scores.abs().view(torch.int64)
    return torch.where(scores < 0, -size, size)


def logit_margins(logits: Tensor) -> Tensor:
    """Each logit less the logsumexp of the others in its row, as the host's `softmax` has it."""
    logits = logits.clamp(-_HUGE, _HUGE)
    top, first = logits.max(1, keepdim=True)
    is_top = torch.arange(logits.shape[1], device=logits.device) == first
    rest = logits.masked_fill(is_top, -torch.inf)
    second = rest.amax(1, keepdim=True)
    shares = (rest - second).exp_()
    others = shares.sum(1, keepdim=True)
    margins = logits - top - ((others - shares) * (second - top).exp()).log1p()
    return torch.where(is_top, top - second - others.log(), margins)
