"""What a file's name says: its format, or that it is no shard at all."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePath

FORMS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "Parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "Arrow"),
    **dict.fromkeys((".npy", ".npz"), "NumPy"),
    **dict.fromkeys((".xlsx", ".xlsm"), "Excel"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "JSON"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt"), "text"),
}
_UNREAD_TABLES = (".arff", ".avro", ".ods", ".orc", ".xls", ".xlsb")
_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz", ".lz4")
_LEFTOVER = re.compile(
    # Editors' backups and locks.
    r".*~|~\$.*|#.*#|.*\.(bak|backup|old|orig|save|swp|lock)([-_]?[0-9]+)?"
    # Copies and downloads that are not finished.
    r"|.*\.(_copying_|te?mp|part|partial|crdownload|download|filepart|inprogress|incomplete|gstmp)"
    r"|.*\.te?mp[-_.]?[0-9][0-9a-f-]*|.*\.(csv|jsonl?|parquet)#[0-9]+"
    # Checksums and markers.
    r"|.*\.(crc|md5|sha[0-9]+|dvc)|.*:zone\.identifier|.*_\$folder\$|_success|_temporary"
    r"|_(common_)?metadata|_(started|committed)_[0-9]+",
    re.IGNORECASE,
)
_COPY_MARK = re.compile(
    r"( ?\([0-9]+\)| (- )?copy( \(?[0-9]+\)?)?| \(.*conflicted copy.*\)|[-_.](bak|backup|old|copy))"
    r"(?=\.)",
    re.IGNORECASE,
)


@lru_cache(1 << 12)
def ending_of(path: str) -> str:
    """The ending that names the format, before any that names a compression."""
    endings = [ending.lower() for ending in PurePath(path).suffixes]
    return next((ending for ending in reversed(endings) if ending not in _COMPRESSED), "")


def is_leftover(name: str) -> bool:
    """Whether some program left the file or folder behind, beyond doubt."""
    return bool(_LEFTOVER.fullmatch(name))


def is_bookkeeping(name: str) -> bool:
    """Leftovers, hidden files, and what Spark and Hadoop keep beside their output."""
    return is_leftover(name) or (name.startswith((".", "_")) and "=" not in name)


def may_be_table(path: str) -> bool:
    """A note or a picture is no table, but a shard with no ending is."""
    ending = ending_of(path)
    is_note = PurePath(path).name.upper().startswith("README")
    return not is_note and (ending in FORMS or not ending[1:].isalpha())


def is_unread_table(path: str) -> bool:
    """Such as p.xls, or p.csv.zip."""
    return ending_of(path) in _UNREAD_TABLES or _has_more_after_format(path)


def possible_copies(paths: Sequence[str]) -> list[str]:
    """Such as p.csv.1 anywhere, and p (1).csv or p.csv.gz beside p.csv."""
    present, found = set(paths), []
    for path in paths:
        name = PurePath(path).name
        unpacked = PurePath(name).stem if name.lower().endswith(_COMPRESSED) else name
        originals = {unpacked, _COPY_MARK.sub("", name)} - {name}
        has_original = any(path.removesuffix(name) + each in present for each in originals)
        if has_original or _has_more_after_format(name):
            found.append(path)
    return found


def _has_more_after_format(path: str) -> bool:
    words = re.split(r"(?=[-_. ])", PurePath(path).name.lower())
    return ending_of(path) not in FORMS and any(word in FORMS for word in words)
