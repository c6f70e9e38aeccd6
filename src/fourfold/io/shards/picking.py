"""From a table's stored columns to those that are wanted, with the place of any bad cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fourfold.errors import FourfoldError, shown
from fourfold.inputs.labels import Label
from fourfold.io.columns import disagreements
from fourfold.io.derived.cells import CellRules
from fourfold.io.derived.clauses import Clause
from fourfold.io.derived.filtering import met_column, met_flags
from fourfold.io.derived.items import items_at, sole_items
from fourfold.io.numbers import as_numbers
from fourfold.io.rows import ColumnBatch, repeated
from fourfold.io.table import (
    Array,
    CellFault,
    Chunk,
    ColumnType,
    Pick,
    TableReader,
)
from fourfold.io.types import (
    arrow_numbers,
    is_list,
    is_text,
    takeable,
    texts_of,
)


class WantedColumn(NamedTuple):
    name: str
    kind: ColumnType
    positions: list[int]
    """Of each column that has the name. A partition key has none."""
    constant: Label | None = None
    path: str = ""
    """The steps from a cell to the item that is wanted."""
    clause: Clause | None = None

    @property
    def picks(self) -> list[Pick]:
        return [Pick(at, ColumnType.VALUE if self.path else self.kind) for at in self.positions]


@dataclass(frozen=True)
class ColumnPicker:
    rules: CellRules
    label_lists: bool
    """Whether a cell may hold several labels."""
    examples: dict[str, object]
    """It adds, by a clause's text, a value of its column."""

    def batch(
        self,
        table: TableReader,
        wanted: Mapping[str, WantedColumn],
        picks: Sequence[Pick],
        chunk: Chunk,
    ) -> ColumnBatch:
        def locate(key: str, row: int) -> str:
            return f"{table.name}, {place(row)}"

        place, columns, arrays = chunk.place, {}, dict(zip(picks, chunk.arrays, strict=True))
        if chunk.faults:
            row = min(chunk.faults)
            raise FourfoldError(f"{locate('', row)}: {chunk.faults[row]}")
        # Clauses come first, since a bad cell is no fault in a row that one of them leaves out.
        for key, each in sorted(wanted.items(), key=lambda item: item[1].clause is None):
            try:
                array = _stored(table, each, arrays)
                try:
                    columns[key] = self._as_wanted(table, each, array)
                except CellFault:
                    if not (met := [met_flags(columns[x]) for x in columns if wanted[x].clause]):
                        raise
                    rows = arrow_numbers(np.arange(len(array)), np.all(met, axis=0))
                    columns[key] = self._as_wanted(table, each, takeable(array).take(rows))
            except CellFault as fault:
                problem = f"column {shown(each.name + each.path)} {fault.problem}"
                raise FourfoldError(f"{locate(key, fault.row)}: {problem}") from None
        return ColumnBatch(
            {key: columns[key] for key in wanted}, locate, table.name, chunk.stored_bytes
        )

    def _as_wanted(self, table: TableReader, wanted: WantedColumn, array: Array) -> Array:
        array = items_at(array, wanted.path) if wanted.path else array
        if (clause := wanted.clause) is not None:
            if self.examples.get(clause.text) is None and array[0].is_valid:
                self.examples[clause.text] = str(array[0])
            return met_column(clause, array, self.rules.of_table(table.textual, table.decimal))
        if wanted.kind is ColumnType.NUMBER:
            return as_numbers(array, table.decimal)
        is_one_label = wanted.kind is ColumnType.LABEL and not self.label_lists
        # Lists of a fixed size are the axes of an array.
        if is_one_label and is_list(array.type) and not pa.types.is_fixed_size_list(array.type):
            return sole_items(array)
        return array


def _stored(table: TableReader, wanted: WantedColumn, arrays: Mapping[Pick, Array]) -> Array:
    if not wanted.positions:
        return repeated(wanted.constant, len(next(iter(arrays.values()))))
    copies = {pick.position: arrays[pick] for pick in wanted.picks}
    for fault in disagreements(copies):
        raise fault
    array = table.as_meant(wanted.positions[0], copies[wanted.positions[0]])
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def item_is_text(table: TableReader, wanted: WantedColumn) -> bool:
    try:
        return is_text(
            texts_of(items_at(pa.nulls(0, table.type_of(wanted.positions[0])), wanted.path)).type
        )
    except CellFault as fault:
        name = shown(wanted.name + wanted.path)
        raise FourfoldError(f"{table.name}: column {name} {fault.problem}") from None
