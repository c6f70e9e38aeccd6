"""Finished Parquet files, replayed row by row in their own order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from fourfold.io.dataset import ColumnRequest, Dataset
from fourfold.io.table import ColumnType
from fourfold.live.sources.base import FieldSelection, Position, Records


def is_finished_table(path: Path) -> bool:
    """A Parquet file, or a folder or pattern that has some."""
    try:
        if path.is_dir():
            return any(path.rglob("*.parquet"))
        if not path.is_file():
            return path.suffix == ".parquet" and not path.exists()
        with path.open("rb") as file:
            return file.read(4) == b"PAR1"
    except OSError:
        return False  # Whatever follows it will say why, and wait.


class TableSource:
    """Its position is the number of rows read."""

    replays = connected = True
    trouble: str | None = None

    def __init__(self, path: Path, wanted: FieldSelection) -> None:
        self.name, self.identity = str(path), f"table:{path.resolve()}"
        self._dataset = Dataset(str(path), wanted.options)
        wanted = wanted.among(self._dataset.has_column)
        # As plain values, so that a bad one costs its own row and not the replay.
        kinds = {name: wanted.kind_of(name) for name in wanted.names}
        kinds = {x: ColumnType.VALUE if kinds[x] is ColumnType.NUMBER else kinds[x] for x in kinds}
        columns = {x: ColumnRequest(x, kinds[x], role) for x, role in wanted.roles.items()}
        self._batches = self._dataset.select(columns, Counter()).in_order()
        self._read = self._start = 0
        self.caught_up = self.closed = False

    def read(self) -> Records | None:
        for batch in self._batches:
            passed, self._read = max(self._start - self._read, 0), self._read + len(batch)
            if passed < len(batch):
                rest = batch.slice(passed, len(batch) - passed)
                first = next(iter(rest.columns))
                return Records(len(rest), rest.columns, lambda row: rest.locate(first, row))  # noqa: B023
        self.caught_up = self.closed = True
        return None

    def rest(self) -> Iterable[Records]:
        return ()

    def position(self) -> Position:
        return {"rows": max(self._read, self._start)}

    def seek(self, position: Position, saved_at: int) -> None:
        self._start = int(position["rows"])

    def close(self) -> None:
        self._dataset.close()
