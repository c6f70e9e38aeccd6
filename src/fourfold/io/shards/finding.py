"""From paths, globs, folders and URIs to a list of files."""

import glob
import os
import posixpath
import re
import stat
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import PurePath

import pyarrow as pa

from fourfold.errors import FourfoldError, listed
from fourfold.io.formats.endings import (
    FORMS,
    is_bookkeeping,
    is_unread_table,
    may_be_table,
    possible_copies,
)
from fourfold.io.formats.versioned import (
    DELTA,
    ICEBERG,
    FolderNames,
    TableFinder,
    VersionedTable,
)
from fourfold.io.locations import Location
from fourfold.io.shards.paths import (
    URI,
    fits_glob,
    natural_order,
    short_name,
    some_names,
    unhidden,
    without_leftovers,
    without_password,
)
from fourfold.io.table import note

_WILDCARD = re.compile(r"[*?\[]")


def is_location(source: object) -> bool:
    return isinstance(source, str | os.PathLike) or hasattr(source, "readline")


def find_files(sources: Iterable[object]) -> list[Location]:
    """The files that the sources name, in order. None may be named twice."""
    search, found = _Search(), dict[object, Location]()
    for source in without_leftovers(list(sources)):
        locations = search.expand(source)
        origin = short_name(source, locations[0]) if locations else ""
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
        note(f"Read as shards, though they may be copies: {some_names(copies)}.")
    return list(found.values())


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
            return self._remote(name) if URI.match(name) else self._local(os.path.expanduser(name))
        except (OSError, pa.ArrowException) as error:
            cause = getattr(error, "strerror", None) or str(error).rstrip(".")
            raise FourfoldError(without_password(f"{name} cannot be opened: {cause}.")) from None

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
        if not (paths := unhidden(sorted(paths, key=natural_order), name)):
            raise FourfoldError(f"No file matches {name}.")
        return [file for path in paths for file in self._local(path, is_named=False)]

    def _remote(self, uri: str) -> list[Location]:
        from pyarrow import fs

        address, mark, query = uri.partition("?")
        wildcard = re.search(r"[*\[]", address)
        cut = address.rfind("/", 0, wildcard.start()) if wildcard else len(address)
        base, pattern = address[:cut].rstrip("/"), address[cut + 1 :]
        filesystem, root = fs.FileSystem.from_uri(base + mark + query)
        base, names = without_password(base), partial(_remote_names, filesystem)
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
            if each.is_file and (not pattern or fits_glob(path.split("/"), pattern.split("/")))
        ]
        files = [
            Location(f"{base}/{path}", below[path].path, below[path].size, filesystem)
            for path in unhidden(fitting, pattern)
        ]
        finder = TableFinder(_knowing(root, [each.path for each in listing], names))
        return self._tables_among(f"{base}/{pattern}", files, finder)

    def _tables_among(
        self, folder: str, files: list[Location], finder: TableFinder
    ) -> list[Location]:
        files = sorted(files, key=lambda file: natural_order(file.path))
        for file in files:
            self._place_in_table(file, finder, is_named=False)
        others = [file for file in files if not may_be_table(file.path)]
        unread = [file.name for file in others if is_unread_table(file.path)]
        if len(others) == len(files):
            example = f" It has {some_names(unread)}." * bool(unread)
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
            note(f"Left out for their endings, though they may hold rows: {some_names(unread)}.")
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
        if file.startswith("file:") or not URI.match(file):
            path = re.sub(r"^file:/+", "/", file)
            found.append(Location(path, path, size, entry=entry))
        else:
            store = filesystem or fs.FileSystem.from_uri(file)[0]
            found.append(Location(file, file.partition("://")[2], size, store, entry=entry))
    return found


def _local_file(path: str) -> Location:
    status = os.stat(path)
    return Location(path, path, status.st_size if stat.S_ISREG(status.st_mode) else None)


def _walk(folder: str) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not is_bookkeeping(entry.name):
                yield from _walk(entry.path) if entry.is_dir() else [entry.path]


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
