"""Which columns play which role, in which sources, and how those sources' rows go together."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fourfold.errors import FourfoldError, RowError, listed, option, shown, worded
from fourfold.inputs.spelling import MISSING_WORDS, TextLabelRules
from fourfold.io.columns import conventional_names, is_position, looks_like_id
from fourfold.io.dataset import ColumnRequest, Dataset
from fourfold.io.derived.bands import Bands
from fourfold.io.derived.calendar import Calendar, zone_named
from fourfold.io.derived.cells import CellRules
from fourfold.io.derived.clauses import Clause, likely_clause, parse_clause
from fourfold.io.derived.filtering import kept_rows
from fourfold.io.derived.periods import PeriodColumn
from fourfold.io.request import Request, names_in
from fourfold.io.rows import BatchStream, ColumnBatch, Part, Progress, paired
from fourfold.io.table import Array, CellFault, ColumnType, note
from fourfold.io.types import blank_lines
from fourfold.options.files import ColumnNames

_MEANINGS = {"truth": "the truth", "pred": "the predictions"}


class Plan(ExitStack):
    """Open sources, say what is wanted of each, and then read. Use it in a `with` block.

    A role is an argument of a counter, such as "truth" or "by", and has one column or several.
    """

    def __init__(self, request: Request) -> None:
        super().__init__()
        self.request = request
        self._wanted: dict[Dataset, dict[str, ColumnRequest]] = {}
        self._expected: dict[Dataset, tuple[str, ...]] = {}
        self._words: list[str] = []
        self._roles: dict[str, dict[str, str]] = {}
        self.has_numeric_labels = False
        self.nameless_roles: set[str] = set()
        self.clauses: dict[str, Clause] = {}
        self.left_out = Counter[str]()
        """The rows that were read and failed a clause."""
        self._lock = threading.Lock()
        self.periods: PeriodColumn | None = None
        self._groupers: dict[str, Callable[[Array], Array]] = {}
        """By key, what makes groups of a column's values."""

    def open(self, source: object, side: str, *named: ColumnNames) -> Dataset:
        """`side` is a word for its rows in `skipped`, and `named` the columns expected in it."""
        # `a=b` is the column a in the first source, and b in the others.
        pairs = (name.split("=", 1) for name in names_in(self.request.on))
        ids = [pair[-1 if self._wanted else 0] for pair in pairs]
        request = self.request
        named = (*named, ids, None if self._wanted else request.extra_columns)
        rules = CellRules(
            request.text_rules(), None, zone_named(request.timezone), request.time_format
        )
        clauses = list(map(likely_clause, request.filters))
        opened = self.enter_context(Dataset(source, request.read_options(*named), rules, clauses))
        self._expected[opened] = tuple(name for names in named for name in names_in(names))
        self._wanted[opened] = {
            f"id{at}": ColumnRequest(name, ColumnType.VALUE, "on") for at, name in enumerate(ids)
        }
        self._words.append(side)
        return opened

    def open_usual(self, source: object) -> tuple[Dataset, Dataset]:
        """The predictions and the truth, which are one source unless there is a truth file."""
        request = self.request
        if request.truth_file is None:
            both = self.open(source, "", request.truth, request.pred, request.scores)
            return both, both
        predictions = self.open(source, "prediction", request.pred, request.scores)
        return predictions, self.open(request.truth_file, "truth", request.truth)

    def want_usual(self, predictions: Dataset, truths: Dataset) -> None:
        """The truth, predictions, scores, weights and groups that the request names or implies."""
        request = self.request
        truth = self.guess("truth", truths) if request.truth is None else request.truth
        self.want("truth", truths, truth, ColumnType.LABEL)
        is_alone = predictions is not truths and predictions.has_one_column
        if request.pred is not None:
            self.want("pred", predictions, request.pred, ColumnType.LABEL)
        if request.scores is not None:
            self.want("scores", predictions, request.scores, ColumnType.NUMBER)
        elif request.pred is None:
            is_matrix = predictions.is_matrix and not request.holds_arrays
            if is_alone and (request.counter.settings().get("score_type") or is_matrix):
                self.want("scores", predictions, None, ColumnType.NUMBER)
            else:
                self.want("pred", predictions, self.guess("pred", predictions), ColumnType.LABEL)
        self.want_extras()

    def want_extras(self) -> None:
        """The columns that every kind takes in the same way."""
        request = self.request
        self.want_anywhere("weights", request.weights, ColumnType.NUMBER)
        if request.time is not None:
            self._want_periods(names_in(request.time)[0])
        self.want_groups("by", request.by)
        self.want_anywhere("cluster", request.cluster, ColumnType.VALUE)
        for text in request.filters:
            self._want_clause(parse_clause(text, self._has_column))

    def want_groups(self, role: str, names: ColumnNames) -> None:
        """Columns of keys, or of numbers that are to be put in bands."""
        for name in names_in(names):
            first, *others = re.split(r",\s*(?![-+.0-9])", name)
            if others and not self._has_column(name) and self._has_column(first.partition(":")[0]):
                each = " ".join(option(role, x) for x in (first, *others))
                advice = worded(f"{role}={[first, *others]}", each)
                raise FourfoldError(
                    f"No column is called {shown(name)}. For several, use {advice}."
                )
            if (bands := Bands.named(name, self._has_column)) is None:
                self.want_anywhere(role, name, ColumnType.LABEL)
            else:
                self._want_grouped(role, bands.column, ColumnType.NUMBER, bands)

    def _want_periods(self, name: str) -> None:
        request, source = self.request, self._holder(name)
        if not source.is_empty:
            found = source.name_of(ColumnRequest(name, ColumnType.VALUE, "time"))
            name = found if is_position(name) else name
        calendar = Calendar.of(request.every, request.timezone)
        self.periods = PeriodColumn(name, calendar, request.time_format)
        # A text file's labels come coded where they are few, as dates are.
        kind = ColumnType.LABEL if source.textual else ColumnType.VALUE
        self._want_grouped("by", name, kind, self.periods)

    def _want_grouped(
        self, role: str, name: str, kind: ColumnType, grouper: Callable[[Array], Array]
    ) -> None:
        known = len(self.names(role))
        self.want_anywhere(role, name, kind)
        self._groupers |= dict.fromkeys(list(self._roles[role].values())[known:], grouper)

    def _want_clause(self, clause: Clause) -> None:
        source, key = self._holder(clause.column), f"where{len(self.clauses)}"
        column = ColumnRequest(clause.column, ColumnType.VALUE, "where", clause)
        # Where values are few, they come coded, and the clause is tried once on each.
        if source.textual or (
            not source.is_empty and source.holds_text(column) and not clause.orders
        ):
            column = column._replace(kind=ColumnType.LABEL)
        self._wanted[source][key], self.clauses[key] = column, clause

    def _has_column(self, name: str) -> bool:
        return any(source.has_column(name) for source in self._wanted)

    def _holder(self, name: str) -> Dataset:
        """The first source that has a column, or else the first."""
        return next((x for x in self._wanted if x.has_source_of(name)), self.sources[0])

    @property
    def sources(self) -> list[Dataset]:
        return list(self._wanted)

    def stored_names(self) -> set[str]:
        """The columns that are read, as their sources name them."""
        return {
            source.stored_name(x)
            for source, columns in self._wanted.items()
            for x in columns.values()
        }

    def pinned(self) -> dict[str, Any]:
        """The options that have a spelling of their own, with a name for each position."""
        source = self.sources[0]
        by = [
            str(replace(bands, column=name))
            if isinstance(bands := self._groupers.get(key), Bands)
            else name
            for name, key in self._roles.get("by", {}).items()
        ]
        time = by.pop(0) if self.periods else None
        where = [
            x.of_column(source.name_of(self._wanted[source][key]))
            if is_position(x.column)
            else x.text
            for key, x in self.clauses.items()
        ]
        return {"by": by or None, "time": time, "where": where}

    def want(self, role: str, source: Dataset, names: ColumnNames, kind: ColumnType) -> None:
        """No names stand for the source's only column."""
        if self.request.on and len(self._wanted) == 1:
            raise FourfoldError(
                f"{option('on')} joins two files. Name the other with {option('truth_file')}."
            )
        expanded: Sequence[str | None] = [
            column for name in names_in(names) for column in self._expanded(role, source, name)
        ]
        for name in expanded or [None]:
            column = ColumnRequest(name, kind, role)
            found = name or role if source.is_empty else source.name_of(column)
            if role == "by" and name is not None and not is_position(name):
                # Groups keep the user's own name, so that they merge however a file spells it.
                found = name
            keys = self._roles.setdefault(role, {})
            if found in keys:
                raise FourfoldError(
                    f"{option(role)} names the column {shown(found)} twice. Name it once."
                )
            keys[found] = key = f"{role}{len(keys)}"
            self._wanted[source][key] = column
            if source.is_nameless:
                self.nameless_roles.add(role)
            if role == "truth" and not source.is_empty:
                self.has_numeric_labels = not source.holds_text(column)

    def _expanded(self, role: str, source: Dataset, name: str) -> list[str]:
        """For a pattern, the columns that fit it and have no other role. Any other name stays."""
        if not source.is_pattern(name):
            return [name]
        fitting = source.columns_named(name)
        in_use = set() if role == "show" else self._in_use(role, source, name, set(fitting))
        return [column for column in fitting if column not in in_use] or fitting or [name]

    def _in_use(self, role: str, source: Dataset, pattern: str, fitting: set[str]) -> set[str]:
        """Of two patterns, the narrower keeps its columns, as y_pred_* does from y_*."""
        chosen = (x.name for x in self._wanted[source].values() if x.name and x.role != role)
        names = {*self._expected[source], *chosen} - {*names_in(getattr(self.request, role, None))}
        if role in ("truth", "pred") and pattern != "*":
            # Rows may well be grouped by one of their labels.
            names -= {*names_in(self.request.by)}
        others = (set(source.columns_named(name)) for name in names)
        return {column for columns in others if columns < fitting for column in columns}

    def want_anywhere(self, role: str, names: ColumnNames, kind: ColumnType) -> None:
        """Each from the first source that has it."""
        for name in names_in(names):
            self.want(role, self._holder(name), name, kind)

    def guess(self, role: str, source: Dataset) -> str | None:
        """The one column that can be meant for "truth" or "pred", or None for an only column."""
        is_own_file = len(self._wanted) > 1
        if source.is_empty or (is_own_file and source.has_one_column):
            return None
        names = conventional_names(source.columns, role)
        if is_own_file and not names:
            # In a file of their own, predictions are often called "label" too.
            names = conventional_names(source.columns, "truth")
        if is_own_file and not names and self.request.on:
            ids = {source.name_of(x) for x in self._wanted[source].values() if x.role == "on"}
            names = [name for name in source.columns if name not in ids]
        if len(names) != 1:
            choice = "It could be" if names else "Its columns are:"
            raise FourfoldError(
                f"Which column of {source.name} holds {_MEANINGS[role]}? {choice} "
                f"{listed(names or source.columns, 30)}. Name it with {option(role)}."
            )
        note(f"Taking {_MEANINGS[role]} from the column {shown(names[0])}.")
        return names[0]

    def names(self, role: str) -> list[str]:
        """The role's columns, as their files name them."""
        return list(self._roles.get(role, ()))

    def label_roles(self) -> dict[str, str]:
        """The role of each column of labels or groups, by the key that a batch holds it under."""
        wanted = (item for columns in self._wanted.values() for item in columns.items())
        return {key: x.role for key, x in wanted if x.kind is ColumnType.LABEL and not x.clause}

    def name_of(self, key: str) -> str:
        """The name of the column that a batch holds under a key."""
        return next(name for keys in self._roles.values() for name in keys if keys[name] == key)

    @property
    def text_rules(self) -> TextLabelRules | None:
        """How labels are counted as text, or None where they keep their own types."""
        request = self.request
        if any(source.textual for source in self._wanted):
            return request.text_rules()
        return TextLabelRules(frozenset(), fold_case=True) if request.fold_case else None

    def rows(self, numbered: bool = False, progress: Progress | None = None) -> BatchStream:
        """Call once. `numbered` adds the columns "file" and "row", for the first source."""
        rows = self.stored_rows(numbered, progress)
        if not self.clauses and not self._groupers:
            return rows

        def derived(part: Part) -> Iterator[ColumnBatch]:
            return filter(None, map(self.refined, part()))

        return replace(rows, parts=(partial(derived, part) for part in rows.parts))

    def refined(self, batch: ColumnBatch) -> ColumnBatch | None:
        """A batch of `stored_rows`, filtered, and with its bands and periods. None if empty."""
        counts = Counter[str]()
        kept = kept_rows(batch, list(self.clauses), counts, self._blank_lines(batch))
        with self._lock:
            self.left_out.update(counts)
        return None if kept is None else self._grouped(kept)

    def _blank_lines(self, batch: ColumnBatch) -> np.ndarray | None:
        """The rows that end sentences, which no filter may take away."""
        if self.request.counter.ITEMS != "sentences":
            return None
        [truth] = self.columns(batch, "truth").values()
        return blank_lines(truth)

    def _grouped(self, batch: ColumnBatch) -> ColumnBatch:
        columns = dict(batch.columns)
        for key, grouper in self._groupers.items():
            try:
                columns[key] = grouper(columns[key])
            except CellFault as fault:
                place, name = batch.locate(key, fault.row), shown(self.name_of(key))
                raise FourfoldError(f"{place}: column {name} {fault.problem}") from None
        return replace(batch, columns=columns)

    def stored_rows(self, numbered: bool = False, progress: Progress | None = None) -> BatchStream:
        """In place of `rows`, for a caller that has each batch `refined` itself."""
        skipped = Counter[str]()
        # Rows that pair or that are numbered must all be read.
        may_skip = bool(self.clauses) and len(self._wanted) == 1 and not numbered
        sides = [
            source.select(columns, skipped, may_skip) for source, columns in self._wanted.items()
        ]
        sides[0] = sides[0].numbered() if numbered else sides[0]
        if len(sides) == 1:
            return sides[0]
        if not self.request.on:
            self._note_shared_id()
            return sides[0].giving(paired(sides))
        from fourfold.io.join import FileJoin

        batches = FileJoin(self.request, skipped, self).batches(sides, self._words, progress)
        return replace(sides[0].giving(batches), stored_bytes=1)

    def _note_shared_id(self) -> None:
        first, *others = self._wanted
        used = {name for keys in self._roles.values() for name in keys}
        for name in filter(looks_like_id, first.columns):
            if name not in used and all(other.has_column(name) for other in others):
                note(
                    "Rows are paired by their order, though each file has a column "
                    f"{shown(name)}. To join by it, set {option('on', name)}."
                )
                return

    def columns(self, batch: ColumnBatch, role: str) -> dict[str, Array]:
        """The role's columns by name, which is empty where it has none."""
        return {name: batch.columns[key] for name, key in self._roles.get(role, {}).items()}

    @contextmanager
    def placing_faults(self, batch: ColumnBatch) -> Iterator[None]:
        """Turn a counter's `pred[4] ...` into a sentence that names the file and the line."""
        try:
            yield
        except RowError as error:
            row = error.row[0] if isinstance(error.row, tuple) else error.row
            role = error.argument.partition("[")[0]
            keys = self._roles.get(role) or self._roles.get("scores") or self._roles["truth"]
            named = [key for name, key in keys.items() if error.argument == f"{role}[{name!r}]"]
            key = named[0] if named else _likeliest(batch, list(keys.values()), row)
            message = f"{batch.locate(key, row)}: column {shown(self.name_of(key))} {error.problem}"
            cell = str(batch.columns[key][row].as_py() or "").strip()
            is_label = self.text_rules and key in self.label_roles()
            if is_label and cell in MISSING_WORDS - {""} and "missing" in error.problem:
                message += f" If it is a label, set {option('not_missing', cell)}."
            raise FourfoldError(message) from None


def _likeliest(batch: ColumnBatch, keys: Sequence[str], row: int) -> str:
    """Of several score columns, one whose value is missing or else no probability."""

    def suspicion(key: str) -> int:
        value = batch.columns[key][row].as_py()
        if value is None or value != value:
            return 2
        return isinstance(value, float | int) and not 0 <= value <= 1

    return max(keys, key=suspicion)
