"""The rows behind cells of the matrix, found in one pass.

Which cells are worst is known only at the end. Until then each batch's best candidates for every
cell wait in a temporary file, so that memory holds no more than a batch and the answer.
"""

import heapq
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, cast

import numpy as np

from fourfold.errors import FourfoldError, listed
from fourfold.files.candidates import Candidates, candidates
from fourfold.files.driver import opened
from fourfold.inputs.labels import GroupKey, Label
from fourfold.inputs.spelling import TextLabelRules, parse_flag
from fourfold.io.request import Request
from fourfold.io.rows import ColumnBatch, Progress
from fourfold.io.table import ColumnType
from fourfold.kinds.confusion.accumulator import ConfusionAccumulator
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.present.mistakes import CellRows, Mistakes, Row
from fourfold.tally.cells import GROUP_SHIFT, pack, unpack
from fourfold.tally.settings import whole_number


@dataclass(frozen=True)
class MistakeQuery:
    cells: Sequence[Sequence[str]] = ()
    """(truth, prediction) pairs. With none, the `top` commonest mistakes of each group."""
    top: int = 5
    rows: int = 10
    """The most to list for each cell."""
    columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        whole_number("--top", self.top, least=1)
        whole_number("--rows", self.rows, least=1)
        for cell in self.cells:
            if len(cell) != 2:
                raise FourfoldError(
                    f"--cell names {listed(cell) or 'nothing'}. Give the truth and then the "
                    "prediction, as in cat,dog. Put a label with a comma in double quotes."
                )


def find_mistakes(
    source: object, request: Request, wanted: MistakeQuery, progress: Progress | None = None
) -> Mistakes:
    with opened(source, request) as counter, tempfile.TemporaryFile(prefix="fourfold-") as waiting:
        plan, settings, lock = counter.plan, counter.accumulator.settings, threading.Lock()
        plan.want_anywhere("show", list(dict.fromkeys(wanted.columns)), ColumnType.VALUE)

        def keep_candidates(batch: ColumnBatch) -> None:
            layout = cast("ConfusionAccumulator", counter.accumulator).layout
            most, hits = wanted.rows, bool(wanted.cells)
            if part := candidates(counter.roles, batch, settings, most, hits, layout):
                with lock:
                    pickle.dump(part, waiting)

        counter.roles.warn_of_slips(tally := counter.count(progress, keep_candidates))
        reader = ConfusionReader(tally)
        cells = _chosen_cells(reader, wanted, request.fold_case)
        found: dict[int, list[Row]] = {cell: [] for cell in cells}
        group_code = _group_finder(reader.header.groups or [()])
        for part in _stored(waiting):
            keys = part.cells(reader, group_code)
            for key in np.intersect1d(keys, list(cells)).tolist():
                rows = found[key]
                rows += part.rows(np.flatnonzero(keys == key))
                if len(rows) > 2 * wanted.rows:
                    rows[:] = heapq.nsmallest(wanted.rows, rows, Row.order)
    labels, table = cast("tuple[Label, ...]", reader.header.labels), reader.table
    header, places = reader.header, unpack(np.array(list(cells), np.int64))
    return Mistakes(
        reader.rows,
        dict(reader.header.skipped),
        int(table.amounts[table.truth != table.pred].sum()),
        plan.names("show"),
        bool(plan.names("scores")),
        [
            # A cell that counted nothing lists nothing, though ignored rows may lie in it.
            CellRows(
                cast("Label", settings.name_of(labels[truth])),
                cast("Label", settings.name_of(labels[pred])),
                count,
                heapq.nsmallest(min(wanted.rows, count), found[cell], Row.order),
                header.named_key(header.groups[group]) if header.by else {},
            )
            for (cell, count), group, truth, pred in zip(cells.items(), *places, strict=True)
        ],
        plan.names("by"),
    )


def _stored(waiting: IO[bytes]) -> Iterator[Candidates]:
    end = waiting.tell()
    waiting.seek(0)
    while waiting.tell() < end:
        yield pickle.load(waiting)


def _group_finder(groups: Sequence[GroupKey]) -> Callable[[GroupKey], int]:
    """For a batch's key, the code of its group or -1. The whole has typed a text file's keys."""
    codes = {key: code for code, key in enumerate(groups)}
    columns = [set(parts) for parts in zip(*groups, strict=True)]

    def code_of(key: GroupKey) -> int:
        pairs = zip(key, columns, strict=False)
        typed = (parse_flag(x) if isinstance(x, str) and x not in own else x for x, own in pairs)
        return codes.get(tuple(typed), -1)

    return code_of


def _chosen_cells(reader: ConfusionReader, wanted: MistakeQuery, fold_case: bool) -> dict[int, int]:
    """The count of each cell that is to be listed, by its key, group after group."""
    if not reader.rows:
        return {}
    position, cells = reader.classes.position, reader.tally.cells
    if not wanted.cells:
        wrong = np.flatnonzero(cells.truth != cells.pred)
        wrong = wrong[np.lexsort((-cells.rows[wrong], cells.group[wrong]))]
        groups = cells.group[wrong]
        worst = wrong[np.arange(len(wrong)) - np.searchsorted(groups, groups) < wanted.top]
        return dict(zip(cells.keys[worst].tolist(), cells.rows[worst].tolist(), strict=True))
    clean = TextLabelRules(frozenset(), fold_case).clean
    pairs = np.array([[position(clean(label)) for label in cell] for cell in wanted.cells])
    groups = np.arange(len(reader.header.groups) or 1)
    counts = dict(zip(cells.keys.tolist(), cells.rows.tolist(), strict=True))
    keys = pack(None, pairs[:, 0], pairs[:, 1]) | groups[:, None] << GROUP_SHIFT
    return {key: counts.get(key, 0) for key in keys[keys >= 0].tolist()}
