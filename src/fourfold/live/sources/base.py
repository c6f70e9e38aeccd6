"""What every source gives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from fourfold.io.table import Array, ColumnType, ReadOptions
from fourfold.storage.container import State

Position: TypeAlias = dict[str, Any]
"""A source's place as it is saved, so each key is permanent. It is read from a file."""

_KINDS = {
    **dict.fromkeys(("truth", "pred", "by", "where"), ColumnType.LABEL),
    **dict.fromkeys(("scores", "weights"), ColumnType.NUMBER),
    **dict.fromkeys(("id", "time"), ColumnType.VALUE),
}


@dataclass(frozen=True)
class FieldSelection:
    """The fields to read from a source."""

    roles: dict[str, str]
    """Each field's name, and the option that gave it."""
    options: ReadOptions = field(default_factory=ReadOptions)
    banded: Mapping[str, str] = field(default_factory=dict)
    """Each name such as `age:25,45`, and the field that it cuts unless it is one itself."""

    @property
    def names(self) -> list[str]:
        return list(self.roles)

    def kind_of(self, name: str) -> ColumnType:
        return _KINDS[self.roles[name]]

    def among(self, has_column: Callable[[str], bool]) -> "FieldSelection":
        """For a source with a header, which shows what each of `banded` means."""
        absent = {cut if has_column(name) else name for name, cut in self.banded.items()}
        roles = {x: role for x, role in self.roles.items() if x not in absent or has_column(x)}
        return replace(self, roles=roles)


class Loss(NamedTuple):
    cause: str
    """A sentence."""
    events: int | None = None
    """None for a gap."""


@dataclass
class Records:
    """Events as Arrow columns, by the names that were asked for. An absent field is null."""

    size: int = 0
    columns: dict[str, Array] = field(default_factory=dict)
    place: Callable[[int], str] = str
    """Where an event is, for a message."""
    faults: Mapping[int, str] = field(default_factory=dict)
    """Why each event that could not be read could not."""
    skipped: Mapping[str, int] = field(default_factory=dict)
    """How many lines were left out as no events, by reason."""
    decimal: str | None = None
    losses: Sequence[Loss] = ()
    """They come with the records, so that a loss and the position after it are saved together."""
    start: int = 0
    """The number by which `place` knows the first event."""

    def split(self, size: int) -> "tuple[Records, Records | None]":
        """The first events, with all that is no event, and any others."""
        if self.size <= size:
            return self, None
        first = replace(
            self,
            size=size,
            columns={name: column[:size] for name, column in self.columns.items()},
            faults={row: fault for row, fault in self.faults.items() if row < size},
        )
        others = replace(
            self,
            size=self.size - size,
            columns={name: column[size:] for name, column in self.columns.items()},
            faults={row - size: fault for row, fault in self.faults.items() if row >= size},
            skipped={},
            losses=(),
            start=self.start + size,
        )
        return first, others

    def to_state(self) -> State:
        """The events alone."""
        batch, sink = pa.record_batch(self.columns), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        events = np.frombuffer(sink.getvalue(), np.uint8)
        return {"events": events, "faults": dict(self.faults), "decimal": self.decimal}

    @classmethod
    def from_state(cls, state: State, place: str) -> "Records":
        batch = pa.ipc.open_stream(state["events"].tobytes()).read_next_batch()
        batch.validate(full=True)
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        return cls(len(batch), columns, lambda row: place, state["faults"], {}, state["decimal"])


class EventSource(Protocol):
    name: str
    """For messages. It holds no password."""
    identity: str
    """What a saved position belongs to."""
    caught_up: bool
    """Whether the last read reached the end of what there is."""
    closed: bool
    """Whether there will be no more: it has ended, or was to be read only as it first stood."""
    connected: bool
    trouble: str | None
    """A sentence."""
    replays: bool
    """Whether what follows a position can be read again."""

    def read(self) -> Records | None:
        """The next events, without waiting long for any."""

    def rest(self) -> Iterable[Records]:
        """Any last line with no end, which may yet be half-written."""

    def position(self) -> Position:
        """The place after the events read so far."""

    def seek(self, position: Position, saved_at: int) -> None:
        """Before any read. `saved_at` is in nanoseconds since 1970."""

    def close(self) -> None: ...
