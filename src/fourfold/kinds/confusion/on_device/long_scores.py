"""Large batches of one score a row with no weights, which Triton reduces without a sort."""

from types import ModuleType
from typing import Any

import torch

from fourfold.device import portable
from fourfold.device.forms import Parcel
from fourfold.device.sketch import DeviceSketch
from fourfold.kinds.confusion.on_device.form import ConfusionForm

_PAGE_ENTRIES = 1 << 24
# The hash tables take 400 bytes for each bin of the budget.
_MOST_BINS = 1 << 18


class LongScoresForm(ConfusionForm):
    is_large = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.variant = self.variant, self.settings.curves
        if self.reduces:
            self.columns["cells"] = (), torch.uint8

    def _is_fused(self, kernels: ModuleType) -> bool:
        return self.reduces and kernels is not portable and self.limits.sketch_bins <= _MOST_BINS

    def capacity(self, kernels: ModuleType) -> int:
        return _PAGE_ENTRIES if self._is_fused(kernels) else super().capacity(kernels)

    def reduced(
        self, kernels: ModuleType, page: Parcel, sketch: DeviceSketch | None
    ) -> tuple[Parcel, DeviceSketch | None]:
        cells, scores, summariser = page["cells"], page["scores"], self.summariser
        assert summariser is not None
        if not self._is_fused(kernels) or (sketch and sketch.weights is not None):
            return super().reduced(kernels, page | {"cells": cells.long()}, sketch)
        if summariser.curves:
            sketch = kernels.binned(cells, scores, self.sketch_or_new(sketch))
        return kernels.one_score_sums(cells, scores, summariser), sketch
