"""Any source as one table: files, shards, partitions or a frame."""

import threading
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

from fourfold.errors import FourfoldError, option
from fourfold.inputs.labels import Label
from fourfold.inputs.spelling import typed_labels
from fourfold.io.columns import ColumnIndex
from fourfold.io.content import Content
from fourfold.io.derived.cells import CellRules
from fourfold.io.derived.clauses import Clause
from fourfold.io.derived.filtering import UNREAD, may_meet
from fourfold.io.derived.items import item_path
from fourfold.io.derived.statistics import groups_without_matches
from fourfold.io.formats.detect import TEXTUAL_FORMS, open_table
from fourfold.io.formats.endings import FORMS
from fourfold.io.locations import Location
from fourfold.io.rows import BatchStream, ColumnBatch, Part
from fourfold.io.shards.finding import find_files, is_location
from fourfold.io.shards.picking import ColumnPicker, WantedColumn, item_is_text
from fourfold.io.table import (
    ColumnType,
    Pick,
    ReadOptions,
    TablePart,
    TableReader,
    note,
)

_PLAIN, _ANY = CellRules(), Pick(0, ColumnType.VALUE)


class ColumnRequest(NamedTuple):
    """A column that is wanted."""

    name: str | None
    """A name or a position from 1. None is a file's only column, or the whole of its matrix."""
    kind: ColumnType
    role: str
    """The argument that named it, for messages."""
    clause: Clause | None = None
    """If set, the column comes as `met_column` gives it."""


class Share(NamedTuple):
    """Some of the files of a source. All of them still decide its columns and their types."""

    locations: list[Location]
    wanted: slice


@dataclass
class _Shard:
    """One opened table. Its file closes once no part refers to it."""

    table: TableReader
    partition: Mapping[str, str | None]
    number: int

    @cached_property
    def index(self) -> ColumnIndex:
        return ColumnIndex(self.table.columns)


class Dataset(ExitStack):
    """Opens the first table, whose columns stand for all. Use it in a `with` block."""

    def __init__(
        self,
        source: object,
        options: ReadOptions,
        rules: CellRules = _PLAIN,
        clauses: Sequence[Clause] = (),
    ) -> None:
        """The first table is of a partition that meets the `clauses`, if any does."""
        super().__init__()
        self._rules = rules
        self.examples: dict[str, object] = {}
        """By a clause's text, a value of its column."""
        self._picker = ColumnPicker(rules, options.label_lists, self.examples)
        self._options, self._lock = options, threading.Lock()
        self._locations, wanted = source if isinstance(source, Share) else _all_of(source)
        self._empty: set[int] = set()
        self._first, others = self._open_first(source, clauses), len(self._locations) - 1
        self._numbers = range(others + 1 or 1)[wanted]
        table = self._first.table
        self.name = table.name + f" and {others:,} more" * (others > 0)
        self.short_names = sorted({x.origin for x in self._locations})
        """Of the files, folders or patterns that were named. A frame has none."""
        self.short_names += [table.name] * (source is table)
        self.columns, self.is_nameless = [*table.columns], table.is_nameless
        self.textual = table.textual or any(
            FORMS.get(location.suffix) in TEXTUAL_FORMS
            for location in self._locations
            if location is not self._locations[self._first.number]
        )
        self.is_matrix = table.matrix is not None
        self.has_one_column = len(self.columns) == 1 or self.is_matrix
        self.is_empty = not self.columns
        """True for a stream with no batches, which has no columns either."""

    def _open_first(self, source: object, clauses: Sequence[Clause]) -> _Shard:
        if not self._locations:
            from fourfold.io.formats.frames import frame_table

            return _Shard(frame_table(source), {}, 0)
        numbers = range(len(self._locations))
        likely = (x for x in numbers if self._unmet(x, enumerate(clauses)) is None)
        for shard in self._shards(chain(likely, numbers)):
            return shard
        others = ", as are the other files" * (len(self._locations) > 1)
        raise FourfoldError(f"{self._locations[0].name} is empty{others}.")

    def _shards(self, numbers: Iterable[int]) -> Iterator[_Shard]:
        for number in numbers:
            if number in self._empty:
                continue
            if (location := self._locations[number]).entry is not None:
                from fourfold.io.engines.entries import entry_table

                yield _Shard(entry_table(location, location.entry), {}, number)
                continue
            content = Content(location)
            with ExitStack() as opened:
                opened.callback(content.close)
                shard = _Shard(open_table(content, self._options), location.partition, number)
                self.callback(weakref.finalize(shard, opened.pop_all().close))
            if shard.table.columns:
                yield shard
            elif len(self._locations) > 1:
                self._empty.add(number)
                note(f"{location.name} is empty.")

    def has_column(self, name: str) -> bool:
        return bool(self._first.index.named(name) or ColumnIndex(self._first.partition).named(name))

    def has_source_of(self, name: str) -> bool:
        """Whether it has that column, or the one whose item it is."""
        return self.has_column(name) or any(map(self.has_column, (item_path(name) or ())[:1]))

    def columns_named(self, name: str) -> list[str]:
        """The columns that a name, a position or a pattern stands for, which may be none."""
        return [self.columns[at] for at in self._first.index.fitting(name)]

    def is_pattern(self, name: str) -> bool:
        return self._first.index.is_pattern(name)

    def name_of(self, column: ColumnRequest) -> str:
        """The column's name as the first table writes it."""
        found = self._find(self._first, column)
        return found.name + found.path

    def stored_name(self, column: ColumnRequest) -> str:
        """The same, but for an item that of the column of lists."""
        return self._find(self._first, column).name

    def holds_text(self, column: ColumnRequest) -> bool:
        found = self._find(self._first, column)
        if found.path:
            return self.textual or item_is_text(self._first.table, found)
        if found.positions:
            return self._first.table.holds_text(found.positions[0])
        return any(isinstance(value, str) for value in self._partition_values[found.name].values())

    def select(
        self, columns: Mapping[str, ColumnRequest], skipped: Counter[str], may_skip: bool = False
    ) -> BatchStream:
        """The rows of these columns, under the same keys. Call it once.

        With `may_skip`, files and row groups that cannot meet a clause are left unread.
        """
        sizes = [location.size for location in self._locations]
        size = None if None in sizes else sum(filter(None, sizes))
        parts = iter(()) if self.is_empty else self._parts(columns, skipped, may_skip)
        return BatchStream(self.name, parts, size, skipped)

    def _find(self, shard: _Shard, column: ColumnRequest) -> WantedColumn:
        """The table's columns of that name, or else its partition key."""
        table, (name, kind, role, clause) = shard.table, column
        if name is None:
            if table.matrix is None and len(table.columns) > 1:
                raise FourfoldError(f"{table.name} has several columns. Name {option(role)}.")
            return WantedColumn(table.columns[table.matrix or 0], kind, [table.matrix or 0])
        if not shard.index.named(name):
            for at in ColumnIndex(shard.partition).named(name):
                key, text = list(shard.partition.items())[at]
                return WantedColumn(
                    key, kind, [], self._partition_values[key].get(text), clause=clause
                )
            if (item := item_path(name)) and (positions := shard.index.named(item[0])):
                if (own := table.item_column(name)) is not None:
                    return WantedColumn(name, kind, [own], clause=clause)
                return WantedColumn(
                    table.columns[positions[0]], kind, positions, None, item[1], clause
                )
        positions = shard.index.find(name, table.name, role, table.advice)
        return WantedColumn(table.columns[positions[0]], kind, positions, clause=clause)

    @cached_property
    def _partition_values(self) -> dict[str, dict[str | None, Label]]:
        """Each key's values, typed from all of them as a text file's labels are."""
        partitions, values = [location.partition for location in self._locations], {}
        for key in set(chain(*partitions)):
            texts = list({partition.get(key) or "" for partition in partitions} - {""})
            values[key] = dict[str | None, Label](zip(texts, typed_labels(texts), strict=True))
        return values

    def _parts(
        self, columns: Mapping[str, ColumnRequest], skipped: Counter[str], may_skip: bool
    ) -> Iterator[Part]:
        def read(
            shard: _Shard, wanted: Mapping[str, WantedColumn], picks: list[Pick], part: TablePart
        ) -> Iterator[ColumnBatch]:
            for chunk in part():
                with self._lock:
                    skipped.update(chunk.skipped)
                if len(chunk.arrays[0]):
                    yield self._picker.batch(shard.table, wanted, picks, chunk)

        def of_shard(shard: _Shard) -> Iterator[Part]:
            if shard.table.textual and not self.textual:
                raise FourfoldError(
                    f"{shard.table.name} is text, and the files before it are not. "
                    "Name it first, or give it an ending such as .csv."
                )
            wanted = {key: self._find(shard, column) for key, column in columns.items()}
            if may_skip and self._leaves_out(shard.table, wanted, skipped):
                return
            picks = [pick for each in wanted.values() for pick in each.picks]
            # With only partition keys wanted, some column must still give the number of rows.
            picks = list(dict.fromkeys(picks)) or [_ANY]
            for part in shard.table.parts(picks):
                yield partial(read, shard, wanted, picks, part)

        def passed_over(shard: _Shard, part: TablePart, reason: str) -> Iterator[ColumnBatch]:
            """It holds the shard, so that its file stays open."""
            rows = sum(len(chunk.arrays[0]) for chunk in part())
            with self._lock:
                skipped[reason] += rows
            yield from ()

        filters = [x for x in columns.values() if x.clause and may_skip]
        on_keys = [
            (at, x.clause)
            for at, x in enumerate(filters)
            if x.clause and not self._find(self._first, x).positions
        ]
        for number in self._numbers:
            shards = [self._first] if number == self._first.number else self._shards([number])
            if (unmet := self._unmet(number, on_keys)) is None:
                yield from chain.from_iterable(map(of_shard, shards))
                continue
            try:
                for shard in shards:
                    with self._lock:
                        skipped[UNREAD.format(unmet)] += sum(shard.table.row_groups)
                    # Only a Parquet file says how many rows it has.
                    for part in () if shard.table.row_groups else shard.table.parts([_ANY]):
                        yield partial(passed_over, shard, part, UNREAD.format(unmet))
            except FourfoldError as error:
                note(f"{error} The filter leaves it out, but its rows cannot be counted.")

    def _unmet(self, number: int, clauses: Iterable[tuple[int, Clause]]) -> int | None:
        """The number of the first clause that a file's partition does not meet."""
        for at, clause in clauses:
            partition = (location := self._locations[number]).partition
            for place in ColumnIndex(partition).named(clause.column)[:1]:
                key, text = list(partition.items())[place]
                self.examples.setdefault(
                    clause.text, value := self._partition_values[key].get(text)
                )
                if not may_meet(
                    clause, value, self._rules.of_table(FORMS.get(location.suffix) in TEXTUAL_FORMS)
                ):
                    return at
        return None

    def _leaves_out(
        self, table: TableReader, wanted: Mapping[str, WantedColumn], skipped: Counter[str]
    ) -> bool:
        """Marks the row groups that need no reading, and counts their rows. True if that is all."""
        rules, unread = self._rules.of_table(table.textual, table.decimal), dict[int, int]()
        for number, each in enumerate(x for x in wanted.values() if x.clause):
            if each.clause and each.positions and not each.path and table.row_groups:
                groups = groups_without_matches(table, each.positions[0], each.clause, rules)
                unread = dict.fromkeys(groups, number) | unread
        table.unread = unread.keys()
        with self._lock:
            for group, number in unread.items():
                skipped[UNREAD.format(number)] += table.row_groups[group]
        return 0 < len(unread) == len(table.row_groups)


def _all_of(source: object) -> Share:
    """The source's files, of which a frame has none."""
    items = source if isinstance(source, list | tuple) else [source]
    if not items:
        raise FourfoldError("The list of files is empty. Check the pattern that made it.")
    return Share(find_files(items) if all(map(is_location, items)) else [], slice(None))
