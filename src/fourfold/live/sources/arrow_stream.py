"""An Arrow IPC stream that is still being written. Its reader is given only whole messages."""

import io

import pyarrow as pa

from fourfold.errors import FourfoldError
from fourfold.io.columns import find_positions
from fourfold.io.derived.items import item_path, items_at
from fourfold.io.formats.frames import StreamTable
from fourfold.io.table import Array, CellFault
from fourfold.io.types import concatenated
from fourfold.live.sources.base import FieldSelection, Records

_FILE_MAGIC = b"ARROW1\0\0"
_CONTINUATION = b"\xff\xff\xff\xff"


class ArrowStream:
    def __init__(self, name: str, wanted: FieldSelection) -> None:
        self._name, self._wanted = name, wanted
        self._messages = io.BytesIO()
        self._reader: pa.RecordBatchReader | None = None
        self._rows = 0
        self._is_file = self._in_footer = False

    def decode(self, buffer: bytes, final: bool) -> tuple[Records | None, int]:
        """The rows of the batches that are whole, and the bytes that they took."""
        used, batches = 0, []
        if self._reader is None and buffer.startswith(_FILE_MAGIC):
            used, self._is_file = len(_FILE_MAGIC), True
        try:
            while not self._in_footer and (message := self._next(buffer, used)):
                kind, size = message
                self._supply(buffer[used : used + size])
                used += size
                if kind == "record batch":
                    batches.append(self._batch())
                elif kind == "schema":
                    self._messages = io.BytesIO(buffer[used - size : used])
                    self._reader = pa.ipc.open_stream(self._messages)
                    self._table = StreamTable(self._name, self._reader.schema, lambda fields: ())
                    self._wanted = self._wanted.among(self._table.columns.__contains__)
                elif kind == "end":
                    self._in_footer = self._is_file
        except (pa.ArrowException, OSError) as error:
            raise FourfoldError(
                f"{self._name} is damaged after row {self._rows:,}, and an Arrow stream has no way "
                f"to find its next batch: {error}"
            ) from None
        used = len(buffer) if self._in_footer else used
        size = sum(len(next(iter(each.values()))) for each in batches)
        first, faults = self._rows, {}
        if final and used < len(buffer):
            nulls = {name: pa.nulls(1) for name in self._wanted.names}
            batches.append(nulls)
            faults[size], size, used = "The stream ends inside a batch.", size + 1, len(buffer)
        if not size:
            return None, used
        self._rows += size
        columns = {
            name: concatenated([each[name] for each in batches]) for name in self._wanted.names
        }
        return Records(
            size, columns, lambda row: f"{self._name}, row {first + row + 1:,}", faults
        ), used

    def _next(self, buffer: bytes, at: int) -> tuple[str, int] | None:
        """The kind and the size of the message here, if all of it has come."""
        if len(buffer) - at < 8:
            return None
        if buffer[at : at + 4] != _CONTINUATION:
            raise OSError("no message begins where one should.")
        reader = pa.BufferReader(pa.py_buffer(buffer).slice(at))
        try:
            return pa.ipc.read_message(reader).type, reader.tell()
        except EOFError:
            return "end", 8
        except (pa.ArrowInvalid, OSError) as error:
            if "Expected to" in str(error):
                return None
            raise

    def _supply(self, message: bytes) -> None:
        unread = self._messages.read()
        self._messages.seek(0)
        self._messages.truncate()
        self._messages.write(unread + message)
        self._messages.seek(0)

    def _batch(self) -> dict[str, Array]:
        if self._reader is None:
            raise OSError("a batch comes before any schema.")
        batch = self._reader.read_next_batch()
        batch.validate(full=True)
        fields, columns = list(range(batch.num_columns)), {}
        for name, role in self._wanted.roles.items():
            item = None if name in self._table.columns else item_path(name)
            position = find_positions(
                self._table.columns, item[0] if item else name, self._name, role
            )[0]
            column = self._table.column(batch, fields, position)
            columns[name] = self._table.as_meant(position, column)
            try:
                columns[name] = items_at(columns[name], item[1]) if item else columns[name]
            except CellFault as fault:
                raise FourfoldError(f"{self._name}: column {name!r} {fault.problem}") from None
        return columns
