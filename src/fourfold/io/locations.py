"""Where one file lies, and how it is opened."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from fourfold.errors import FourfoldError
from fourfold.io.formats.endings import (
    ending_of,
)
from fourfold.io.formats.versioned import (
    TableEntry,
)

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Location:
    """One file, or a stream that can be read only once."""

    name: str
    path: str = ""
    size: int | None = None
    """None for a stream."""
    filesystem: "pa.fs.FileSystem | None" = None
    stream: Any = field(default=None, compare=False)
    origin: str = ""
    """The last step of the path or pattern by which it was found, for a report to name."""
    entry: TableEntry | None = field(default=None, compare=False)
    """Set for a current file of a Delta or an Iceberg table."""

    @cached_property
    def suffix(self) -> str:
        return ending_of(self.path)

    @cached_property
    def partition(self) -> dict[str, str | None]:
        """The keys that folders named `key=value` give to the file's rows."""
        pairs = (folder.partition("=") for folder in PurePath(self.path).parts[:-1])
        return {
            unquote(key): None if value == _HIVE_NULL else unquote(value)
            for key, equals, value in pairs
            if key and equals
        }

    def open(self) -> Any:
        """A binary file, which is a pyarrow one with random access wherever `size` is known."""
        try:
            if self.stream is not None:
                return self.stream
            if self.filesystem is not None:
                return self.filesystem.open_input_file(self.path)
            if self.size is None:
                return open(self.path, "rb")
            return pa.OSFile(os.fsencode(self.path))
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else str(error).rstrip(".")
            raise FourfoldError(f"{self.name} cannot be opened: {cause}.") from error
