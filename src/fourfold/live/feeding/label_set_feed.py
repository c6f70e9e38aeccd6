"""A source's records to a monitor of several labels a row, which takes only whole rows."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fourfold.errors import FourfoldError, RowError
from fourfold.inputs.columns import GivenColumns
from fourfold.io.numbers import as_numbers
from fourfold.io.types import as_grid
from fourfold.kinds.multilabel.from_files import label_names
from fourfold.live.feeding.feed import Feed
from fourfold.live.pipeline import EventPipeline
from fourfold.live.sources.base import Records
from fourfold.live.sources.derived import sparing_rows
from fourfold.live.windows.batches import taken


class LabelSetFeed(Feed):
    def _count(self, pipeline: EventPipeline, records: Records) -> dict[int, RowError]:
        faults = {row: RowError("", row, text) for row, text in records.faults.items()}
        is_kept = np.ones(records.size, bool)
        times = self._read_times(records.columns, is_kept, faults)
        columns = self._arguments(records.columns, faults)
        if self._fields.where:
            is_kept = ~self._filter(records, is_kept, faults)
            faults = {row: fault for row, fault in faults.items() if is_kept[row]}
            pipeline.counts.skipped["filtered"] += int((~is_kept).sum())
        is_kept[list(faults)] = False
        parts = [np.flatnonzero(is_kept)]
        while parts:
            if not len(rows := parts.pop()):
                continue
            given = GivenColumns(**{name: taken(column, rows) for name, column in columns.items()})
            try:
                batch = self._locked.whole_rows(given)
                self._locked.add_rows(batch, None if times is None else times[rows])
            except FourfoldError as error:
                # A refused batch changes nothing, so its halves are tried, the earlier first.
                if len(rows) > 1:
                    parts += np.array_split(rows, 2)[::-1]
                elif isinstance(error, RowError):
                    role = error.argument.partition("[")[0]
                    faults[int(rows[0])] = RowError(role, int(rows[0]), error.problem)
                else:
                    faults[int(rows[0])] = RowError("", int(rows[0]), str(error))
        return faults

    def _arguments(
        self, columns: Mapping[str, pa.Array], faults: dict[int, RowError]
    ) -> dict[str, Any]:
        names = {role: self._fields.names(role) for role in ("truth", "pred", "scores", "weights")}
        declared = self._locked.settings.counting.settings.labels
        labels = label_names(names, declared)
        found: dict[str, Any] = {}
        for role in filter(names.get, names):
            arrays, problems = [columns[name] for name in names[role]], dict[int, str]()
            if role in ("scores", "weights"):
                numbers = partial(as_numbers, decimal=self._decimal)
                arrays = [sparing_rows(numbers, array, problems) for array in arrays]
            for row, problem in problems.items():
                faults.setdefault(row, RowError(role, row, problem))
            is_one = len(arrays) == 1
            found[role] = (
                as_grid(arrays[0]) if is_one else dict(zip(labels[role], arrays, strict=True))
            )
        groups = self._groups(dict(columns), faults)
        return found | {"by": groups} if groups else found
