"""From paths, globs, folders and URIs to a list of files."""

import glob
import os
import posixpath
import re
import stat
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from fourfold.errors import FourfoldError, listed
from fourfold.io.formats.endings import (
    FORMS,
    ending_of,
    is_bookkeeping,
    is_leftover,
    is_unread_table,
    may_be_table,
    possible_copies,
)
from fourfold.io.formats.versioned import (
    DELTA,
    ICEBERG,
    FolderNames,
    TableEntry,
    TableFinder,
    VersionedTable,
)
from fourfold.io.table import note

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_WILDCARD = re.compile(r"[*?\[]")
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


def is_location(source: object) -> bool:
    return isinstance(source, str | os.PathLike) or hasattr(source, "readline")


def find_files(sources: Iterable[object]) -> list[Location]:
    """The files that the sources name, in order. None may be named twice."""
    search, found = _Search(), dict[object, Location]()
    for source in _without_leftovers(list(sources)):
        locations = search.expand(source)
        origin = _short_name(source, locations[0]) if locations else ""
        for location in locations:
            local = location.path and location.filesystem is None
            identity = (
                os.path.realpath(location.path) if local else location.stream or location.name
            )
            if identity in found:
                raise FourfoldError(
                    f"{location.name} is named twice, so its rows would count twice. Name it once."
                )
            found[identity] = replace(location, origin=origin)
    search.check_versioned_tables()
    names = [location.name for location in found.values()]
    if len(names) > 1 and (copies := possible_copies(names)):
        note(f"Read as shards, though they may be copies: {_some(copies)}.")
    return list(found.values())


def _short_name(source: object, found: Location) -> str:
    """Without the folders above it, and without a URI's password and query."""
    name = (
        os.fsdecode(source)
        if isinstance(source, str | os.PathLike) and source != "-"
        else found.name
    )
    name = _without_password(name.partition("?")[0]) if _URI.match(name) else os.path.abspath(name)
    steps = [step for step in PurePath(name).parts if step != "**"]
    # A bare *.parquet says too little.
    short = "/".join(steps[-2:]) if steps[-1].startswith("*") else steps[-1]
    return short.encode(errors="backslashreplace").decode()


def _without_leftovers(sources: list[object]) -> list[object]:
    """A shell's pattern takes leftovers too. Where nothing else is named, they are meant."""

    def is_left(source: object) -> bool:
        steps = PurePath(source).parts if isinstance(source, str | os.PathLike) else ()
        return "_temporary" in steps or any(map(is_leftover, steps[-1:]))

    kept = [source for source in sources if not is_left(source)]
    if 0 < len(kept) < len(sources):
        note(f"Left out as leftovers: {_some([str(x) for x in sources if is_left(x)])}.")
    return kept or sources


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3:,} more" * (len(names) > 3)
    return _without_password(", ".join(names[:3])) + more


class _Search:
    """The files of one list of sources, and the versioned tables that they belong to."""

    def __init__(self) -> None:
        self._finders: dict[str, TableFinder] = {"": TableFinder(_local_names)}
        self._named: dict[tuple[TableFinder, VersionedTable], dict[str, str]] = defaultdict(dict)
        """Each table's files that were named one by one: their paths, with their names."""

    def expand(self, source: object) -> list[Location]:
        if not isinstance(source, str | os.PathLike):
            name = str(getattr(source, "name", "the stream"))
            return [Location(name, stream=source)]
        name = os.fsdecode(source)
        if name == "-":
            return [Location("standard input", stream=sys.stdin.buffer)]
        try:
            return self._remote(name) if _URI.match(name) else self._local(os.path.expanduser(name))
        except (OSError, pa.ArrowException) as error:
            cause = getattr(error, "strerror", None) or str(error).rstrip(".")
            raise FourfoldError(_without_password(f"{name} cannot be opened: {cause}.")) from None

    def check_versioned_tables(self) -> None:
        """One file, or some of a folder's, is a choice. All of them is what a shell's * gives."""
        for (finder, table), named in self._named.items():
            folders, first = set(map(posixpath.dirname, named)), next(iter(named.values()))
            if len(named) > 1 and all(finder.data_files(x) <= named.keys() for x in folders):
                raise table.refusal(first)
            table.warn_of(first)

    def _place_in_table(self, file: Location, finder: TableFinder, is_named: bool) -> None:
        paths = [file.path]
        if file.filesystem is None:
            # A link may lead into a table, or lie in one and lead out of it.
            paths = [PurePath(x(file.path)).as_posix() for x in (os.path.realpath, os.path.abspath)]
        for path in paths:
            if table := finder.table_of(path):
                if not is_named:
                    raise table.refusal(file.name)
                self._named[finder, table][path] = file.name
                return

    def _local(self, name: str, is_named: bool = True) -> list[Location]:
        if is_named and (
            current := _current_files(os.path.abspath(name), os.path.abspath(name), _local_names)
        ):
            return current
        if os.path.isdir(name):
            return self._tables_among(name, list(map(_local_file, _walk(name))), self._finders[""])
        if os.path.lexists(name) or not _WILDCARD.search(name):
            self._place_in_table(file := _local_file(name), self._finders[""], is_named)
            return [file]
        paths = glob.glob(name, recursive=True)
        if "**" in name:
            paths = [path for path in paths if not os.path.isdir(path)]
        if not (paths := _unhidden(sorted(paths, key=_natural_order), name)):
            raise FourfoldError(f"No file matches {name}.")
        return [file for path in paths for file in self._local(path, is_named=False)]

    def _remote(self, uri: str) -> list[Location]:
        from pyarrow import fs

        address, mark, query = uri.partition("?")
        wildcard = re.search(r"[*\[]", address)
        cut = address.rfind("/", 0, wildcard.start()) if wildcard else len(address)
        base, pattern = address[:cut].rstrip("/"), address[cut + 1 :]
        filesystem, root = fs.FileSystem.from_uri(base + mark + query)
        base, names = _without_password(base), partial(_remote_names, filesystem)
        info = filesystem.get_file_info(root)
        if info.type == fs.FileType.NotFound:
            raise FourfoldError(f"{base} cannot be opened: No such file or directory.")
        whole = root if uri.startswith("file:") else uri
        if not wildcard and (current := _current_files(whole, root, names, filesystem)):
            return current
        if info.type == fs.FileType.File:
            store = "/".join(base.split("/")[:3]) + query
            file = Location(base, root, info.size, filesystem)
            self._place_in_table(file, self._finders.setdefault(store, TableFinder(names)), True)
            return [file]
        listing = filesystem.get_file_info(fs.FileSelector(root, recursive=True))
        below = {each.path[len(root) :].strip("/"): each for each in listing}
        fitting = [
            path
            for path, each in below.items()
            if each.is_file and (not pattern or _matches(path.split("/"), pattern.split("/")))
        ]
        files = [
            Location(f"{base}/{path}", below[path].path, below[path].size, filesystem)
            for path in _unhidden(fitting, pattern)
        ]
        finder = TableFinder(_knowing(root, [each.path for each in listing], names))
        return self._tables_among(f"{base}/{pattern}", files, finder)

    def _tables_among(
        self, folder: str, files: list[Location], finder: TableFinder
    ) -> list[Location]:
        files = sorted(files, key=lambda file: _natural_order(file.path))
        for file in files:
            self._place_in_table(file, finder, is_named=False)
        others = [file for file in files if not may_be_table(file.path)]
        unread = [file.name for file in others if is_unread_table(file.path)]
        if len(others) == len(files):
            example = f" It has {_some(unread)}." * bool(unread)
            raise FourfoldError(f"{folder} holds no file of a format that fourfold reads.{example}")
        tables = [file for file in files if may_be_table(file.path)]
        forms = {FORMS[file.suffix]: file.suffix for file in tables if file.suffix in FORMS}
        if len(forms) > 1:
            endings = sorted(forms.values())
            raise FourfoldError(
                f"{folder} holds files of several formats: {listed(endings)}. "
                f"Choose with a pattern, such as '{folder.rstrip('/')}/**/*{endings[0]}'."
            )
        if unread:
            note(f"Left out for their endings, though they may hold rows: {_some(unread)}.")
        return tables


def _current_files(
    uri: str, root: str, names: FolderNames, filesystem: "pa.fs.FileSystem | None" = None
) -> list[Location]:
    """Of the Delta or Iceberg table that the path names, if it names one."""
    is_metadata = (
        root.endswith(".metadata.json")
        and posixpath.basename(posixpath.dirname(root)) == ICEBERG.log
    )
    form = None if is_metadata else TableFinder(names).format_at(root)
    if not is_metadata and form not in (DELTA, ICEBERG):
        return []
    from pyarrow import fs

    from fourfold.io.engines.listing import delta_files, iceberg_files

    logs = None if is_metadata else names(f"{root}/{ICEBERG.log}")
    found = []
    for file, size, entry in delta_files(uri) if form is DELTA else iceberg_files(uri, logs):
        if file.startswith("file:") or not _URI.match(file):
            path = re.sub(r"^file:/+", "/", file)
            found.append(Location(path, path, size, entry=entry))
        else:
            store = filesystem or fs.FileSystem.from_uri(file)[0]
            found.append(Location(file, file.partition("://")[2], size, store, entry=entry))
    return found


def _without_password(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]*:[^@\s]*@", "", text)


def _local_file(path: str) -> Location:
    status = os.stat(path)
    return Location(path, path, status.st_size if stat.S_ISREG(status.st_mode) else None)


def _walk(folder: str) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not is_bookkeeping(entry.name):
                yield from _walk(entry.path) if entry.is_dir() else [entry.path]


def _unhidden(paths: list[str], pattern: str) -> list[str]:
    """Without bookkeeping and what lies in it, except where the pattern spells that out."""
    meant = [step for step in PurePath(pattern).parts if is_bookkeeping(step)]

    def is_hidden(step: str) -> bool:
        return is_bookkeeping(step) and not any(x == step or fnmatchcase(step, x) for x in meant)

    kept, doubtful = [], []
    for path in paths:
        *folders, name = PurePath(path).parts
        if not is_hidden(name):
            if not (hidden := list(filter(is_hidden, folders))):
                kept.append(path)
            elif pattern and not any(map(is_leftover, hidden)) and ending_of(path) in FORMS:
                doubtful.append(path)
    if kept and doubtful:
        note(f"Left out, since a folder's name marks them as hidden: {_some(doubtful)}.")
    return kept


def _local_names(folder: str) -> list[str] | None:
    try:
        return os.listdir(folder)
    except OSError:
        return [] if os.path.isdir(folder) else None


def _remote_names(filesystem: "pa.fs.FileSystem", folder: str) -> list[str] | None:
    from pyarrow import fs

    try:
        return [each.base_name for each in filesystem.get_file_info(fs.FileSelector(folder))]
    except OSError:  # Leave to read a folder need not reach to those above it.
        return None


def _knowing(root: str, paths: list[str], others: FolderNames) -> FolderNames:
    """Answers from the listing of all that lies below `root`, which saves a request a folder."""
    known: dict[str, list[str]] = defaultdict(list)
    for folder, name in map(posixpath.split, paths):
        known[folder].append(name)
    return lambda folder: known.get(folder) if folder.startswith(f"{root}/") else others(folder)


def _matches(steps: list[str], pattern: list[str]) -> bool:
    """Whether a path, or a folder above it, fits a glob."""
    if not pattern or not steps:
        return not pattern
    if pattern[0] == "**":
        return _matches(steps, pattern[1:]) or _matches(steps[1:], pattern)
    return fnmatchcase(steps[0], pattern[0]) and _matches(steps[1:], pattern[1:])


def _natural_order(path: str) -> list[int | str]:
    """part-2 before part-10, since rows may be paired by their order."""
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]
