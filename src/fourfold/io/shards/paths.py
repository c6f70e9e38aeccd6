"""Paths as text: which of them are meant, in what order, and how a message names them."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath

from fourfold.io.formats.endings import (
    FORMS,
    ending_of,
    is_bookkeeping,
    is_leftover,
)
from fourfold.io.locations import Location
from fourfold.io.table import note

URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def some_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3:,} more" * (len(names) > 3)
    return without_password(", ".join(names[:3])) + more


def without_password(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]*:[^@\s]*@", "", text)


def short_name(source: object, found: Location) -> str:
    """Without the folders above it, and without a URI's password and query."""
    name = (
        os.fsdecode(source)
        if isinstance(source, str | os.PathLike) and source != "-"
        else found.name
    )
    name = without_password(name.partition("?")[0]) if URI.match(name) else os.path.abspath(name)
    steps = [step for step in PurePath(name).parts if step != "**"]
    # A bare *.parquet says too little.
    short = "/".join(steps[-2:]) if steps[-1].startswith("*") else steps[-1]
    return short.encode(errors="backslashreplace").decode()


def without_leftovers(sources: list[object]) -> list[object]:
    """A shell's pattern takes leftovers too. Where nothing else is named, they are meant."""

    def is_left(source: object) -> bool:
        steps = PurePath(source).parts if isinstance(source, str | os.PathLike) else ()
        return "_temporary" in steps or any(map(is_leftover, steps[-1:]))

    kept = [source for source in sources if not is_left(source)]
    if 0 < len(kept) < len(sources):
        note(f"Left out as leftovers: {some_names([str(x) for x in sources if is_left(x)])}.")
    return kept or sources


def unhidden(paths: list[str], pattern: str) -> list[str]:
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
        note(f"Left out, since a folder's name marks them as hidden: {some_names(doubtful)}.")
    return kept


def fits_glob(steps: list[str], pattern: list[str]) -> bool:
    """Whether a path, or a folder above it, fits a glob."""
    if not pattern or not steps:
        return not pattern
    if pattern[0] == "**":
        return fits_glob(steps, pattern[1:]) or fits_glob(steps[1:], pattern)
    return fnmatchcase(steps[0], pattern[0]) and fits_glob(steps[1:], pattern[1:])


def natural_order(path: str) -> list[int | str]:
    """part-2 before part-10, since rows may be paired by their order."""
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]
