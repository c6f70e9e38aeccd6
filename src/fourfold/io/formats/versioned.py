"""Tables whose folder keeps old files beside the current ones, and whose log says which is which.

Their files cannot be counted as shards. A path is the table's if any folder above it has a log.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from fourfold.errors import FourfoldError, warn

FolderNames: TypeAlias = Callable[[str], list[str] | None]
"""The names in a folder, or None where there is no such folder."""


class _Format(NamedTuple):
    name: str
    log: str
    """The folder, at the table's root, that holds its log."""
    entry: str | None
    """A name in that folder, where the folder's own name is too common to tell."""
    remedy: str
    """What gives the current rows."""


_BY_SPARK = (
    "call fourfold.spark.evaluate(spark.read.%s(path), ...), or export them to another folder"
)
_BY_PATH = "name that folder itself"
DELTA = _Format("a Delta table", "_delta_log", None, _BY_PATH)
ICEBERG = _Format(
    "an Iceberg table",
    "metadata",
    r"v?[0-9]+(-[^.]+)?(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text",
    _BY_PATH,
)
_FORMATS = (
    DELTA,
    ICEBERG,
    _Format("a Hudi table", ".hoodie", None, _BY_SPARK % 'format("hudi").load'),
    _Format("a Paimon table", "snapshot", r"snapshot-[0-9]+", _BY_SPARK % 'format("paimon").load'),
    _Format("the output of a Spark stream", "_spark_metadata", None, _BY_SPARK % "parquet"),
)
_DATA_FILE = re.compile(r"part-[0-9].*|[^._].*\.(parquet|orc|avro)")


@dataclass(frozen=True)
class TableEntry:
    """What a table's log says of one current file."""

    schema: Any
    """The table's, in Arrow."""
    by_library: Callable[[list[int]], Iterable[Any]] | None = None
    """Gives its current rows as record batches, with those fields of the schema."""
    is_plain: bool = True
    """Whether it is a Parquet file of which no row is deleted."""
    has_ids: bool = False
    constants: Mapping[str, object] = field(default_factory=dict)


class VersionedTable(NamedTuple):
    root: str
    format: _Format

    def refusal(self, file: str) -> FourfoldError:
        return FourfoldError(self._problem(file, "Its files may hold"))

    def warn_of(self, file: str) -> None:
        warn(self._problem(file, "What you named is counted whole, and may hold"))

    def _problem(self, file: str, which: str) -> str:
        return (
            f"{file} belongs to {self.format.name}, at {self.root}. {which} rows that were "
            f"deleted, replaced or never committed. For the current rows, {self.format.remedy}."
        )


class TableFinder:
    """Looks into each folder of one file system once."""

    def __init__(self, names: FolderNames) -> None:
        self._names = names
        self._tables: dict[str, VersionedTable | None] = {}

    def table_of(self, path: str) -> VersionedTable | None:
        """The table of which this may be a data file."""
        folder, name = posixpath.split(path)
        return self._at_or_above(folder) if _DATA_FILE.fullmatch(name) else None

    def format_at(self, folder: str) -> _Format | None:
        """That of the table whose root this is."""
        return next((x for x in _FORMATS if self._has_log(folder, x)), None)

    def data_files(self, folder: str) -> set[str]:
        names = filter(_DATA_FILE.fullmatch, self._names(folder) or ())
        return {posixpath.join(folder, name) for name in names}

    def _at_or_above(self, folder: str) -> VersionedTable | None:
        if folder not in self._tables:
            form, above = self.format_at(folder), posixpath.dirname(folder)
            table = VersionedTable(folder, form) if form else None
            if table is None and above not in ("", folder):
                table = self._at_or_above(above)
            self._tables[folder] = table
        return self._tables[folder]

    def _has_log(self, folder: str, form: _Format) -> bool:
        names = self._names(posixpath.join(folder, form.log))
        if names is None:
            return False
        return form.entry is None or any(re.fullmatch(form.entry, name) for name in names)
