"""The arguments of one `update`, which can be cut along their first axis into panes."""

from functools import reduce
from typing import TypeAlias

import numpy as np

from fourfold.errors import FourfoldError, RowError
from fourfold.inputs.arrays import as_array, named_columns
from fourfold.inputs.arrow import ColumnSlice
from fourfold.inputs.columns import GivenColumns
from fourfold.kinds.confusion.accumulator import ConfusionAccumulator
from fourfold.kinds.confusion.staging.arguments import UpdateArguments
from fourfold.kinds.confusion.staging.staged import StagedSlices
from fourfold.kinds.confusion.tally import ConfusionTally
from fourfold.live.windows.groups import SheddingAccumulator, ungrouped
from fourfold.tally.cells import Ints
from fourfold.tally.header import common_layout

Selection: TypeAlias = slice | Ints
_Columns: TypeAlias = "ColumnSlice | dict[str, ColumnSlice]"


class WholeRows:
    def __init__(self, accumulator: SheddingAccumulator, given: GivenColumns) -> None:
        self._accumulator = accumulator
        # As arrays at once, since an iterator can be read only once.
        self._columns = {
            name: _arrays(value, name)
            for name, value in given.grouped_like(accumulator.grouping)._asdict().items()
            if value is not None or name == "truth"
        }
        self.by = UpdateArguments(accumulator.settings, GivenColumns(**self._columns)).by
        self.size = len(self._columns["truth"])
        self._staged: list[StagedSlices] = []

    def stage(self, rows: Selection) -> StagedSlices:
        """The rows of a slice, or at some positions. Stage each row once."""
        self._staged.append(self._accumulator.stage(self.columns(rows)))
        return self._staged[-1]

    def columns(self, rows: Selection) -> GivenColumns:
        columns = self._columns
        if not (isinstance(rows, slice) and rows.stop - rows.start == self.size):
            columns = {name: self._part(name, column, rows) for name, column in columns.items()}
        return GivenColumns(**columns)

    def tally_by_pane(self, sizes: Ints) -> ConfusionTally | None:
        """With a group for each run of rows. None unless they are plain labels that all count."""
        total, columns = self._accumulator, self._columns
        is_plain = all(
            np.ndim(x) == 1 and x.dtype != object
            if isinstance(x, np.ndarray)
            else not isinstance(x, list | dict)
            for x in columns.values()
        )
        if (
            columns.keys() != {"truth", "pred"}
            or not is_plain
            or total.grouping
            or total.settings.flatten
        ):
            return None
        panes = np.repeat(np.arange(len(sizes), dtype=np.min_scalar_type(len(sizes))), sizes)
        scratch = ConfusionAccumulator(
            total.settings, total.limits, total.threads, total.text_rules
        )
        try:
            scratch.update(GivenColumns(**columns, by=panes))
            tally = scratch.freeze()
            if tally.header.skipped or tally.header.untyped:
                return None
            total.check(StagedSlices.of(ungrouped(tally)))
        except FourfoldError:
            return None  # The long way names the row.
        return tally

    def stage_for_total(self, start: int, stop: int) -> None:
        """Rows of many windows, in halves if they have more groups than one may."""
        try:
            self.stage(slice(start, stop))
        except FourfoldError:
            if not self.by or stop - start <= self._accumulator.limits.groups:
                raise
            self.stage_for_total(start, (start + stop) // 2)
            self.stage_for_total((start + stop) // 2, stop)

    def _part(self, name: str, column: _Columns, rows: Selection) -> _Columns:
        if name == "scores" and isinstance(column, np.ndarray):
            has_classes = column.size != getattr(self._columns["truth"], "size", self.size)
            if has_classes and self._accumulator.settings.class_axis % column.ndim == 0:
                return column[:, rows]
        return taken(column, rows)

    def all_staged(self) -> StagedSlices:
        if len(self._staged) == 1:
            return self._staged[0]
        pieces = [piece for staged in self._staged for piece in staged.slices]
        layout = reduce(common_layout, (staged.layout for staged in self._staged))
        return StagedSlices(pieces, self.by, layout, all(x.predicted for x in self._staged))

    def check_whole(self, total: ConfusionAccumulator) -> None:
        total.check(self._accumulator.stage(GivenColumns(**self._columns)))

    def place_fault(self, fault: FourfoldError, total: ConfusionAccumulator) -> None:
        """Raise a piece's fault anew, so that the message has its row's place in the batch."""
        columns = self._columns
        if self.by and not (isinstance(fault, RowError) and fault.argument.startswith("by")):
            # The whole may have more groups than any window, which is no fault.
            columns = columns | {"by": dict.fromkeys(self.by, np.zeros(self.size, np.int8))}
        total.check(self._accumulator.stage(GivenColumns(**columns)))


def _arrays(value: object, name: str) -> _Columns:
    columns = named_columns(value) if name in ("scores", "by") else None
    if columns is None:
        return as_array(value, name)
    return {key: as_array(column, name) for key, column in columns.items()}


def taken(column: _Columns, rows: Selection) -> _Columns:
    if isinstance(column, dict):
        return {name: taken(each, rows) for name, each in column.items()}
    if isinstance(column, np.ndarray) or isinstance(rows, slice):
        return column[rows]
    import pyarrow as pa

    # Arrow cannot yet take from views.
    if pa.types.is_string_view(column.type) or pa.types.is_binary_view(column.type):
        column = column.cast(pa.large_binary())
    return column.take(rows)
