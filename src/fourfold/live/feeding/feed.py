"""A source's records to a monitor's events. One that is malformed is counted, and passed over."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fourfold.errors import FourfoldError, RowError, shown
from fourfold.inputs.arrays import Array
from fourfold.inputs.arrow import items_in
from fourfold.inputs.numbers import as_floats
from fourfold.io.derived.bands import Bands
from fourfold.io.derived.calendar import zone_named
from fourfold.io.derived.cells import CellRules
from fourfold.io.derived.clauses import Clause, parse_clause
from fourfold.io.numbers import single_numbers, split_lists, without_missing_words, written_as_lists
from fourfold.io.table import ReadOptions
from fourfold.io.times import NO_TIME, parse_times, time_problem
from fourfold.io.types import bytes_of, float_id_text, is_list, is_text, without_dictionary
from fourfold.live.feeding.stream_warnings import AbsentFields, LikelySlips, LookalikeLabels
from fourfold.live.late_labels.encoder import EventEncoder
from fourfold.live.late_labels.events import LABEL, NO_ID, PREDICTION
from fourfold.live.late_labels.ids import id_keys
from fourfold.live.late_labels.join import FILTERED
from fourfold.live.locked_state import LockedMonitorState
from fourfold.live.pipeline import EventPipeline
from fourfold.live.sources.base import FieldSelection, Loss, Records
from fourfold.live.sources.derived import filtered_out, sparing_rows
from fourfold.present.blocks import counted
from fourfold.tally.cells import Ints

_ROLES = ("where", "truth", "pred", "scores", "weights", "by", "id", "time")
_SHOWN_FAULTS = 5
_HOPELESS = 100


@dataclass(frozen=True)
class Fields:
    """Which fields of one source play which part."""

    truth: str | list[str] | None = None
    """Several only where each is a label's column of 0 and 1."""
    pred: str | list[str] | None = None
    scores: tuple[str, ...] = ()
    weights: str | None = None
    by: tuple[str, ...] = ()
    id: str | None = None
    time: str | None = None
    where: tuple[str, ...] = ()
    timezone: str | None = None
    """Of the dates in `where`."""
    literal: frozenset[str] = frozenset()
    """Those of `by` that look like bands, and have turned out to be the names of fields."""

    def to_state(self) -> dict[str, str | list[str] | None]:
        """Each role's fields, as saved format 1 has them, and any filters."""
        filters = {"where": list(self.where), "timezone": self.timezone} if self.where else {}
        return filters | {
            "truth": self.truth,
            "pred": self.pred,
            "scores": list(self.scores),
            "weights": self.weights,
            "by": list(self.by),
            "id": self.id,
            "time": self.time,
        }

    def names(self, role: str) -> list[str]:
        """The fields that are read for it."""
        if role == "where":
            return [clause.column for clause in self.clauses]
        if role == "by":
            return list(self.groups)
        names = self.to_state().get(role)
        return [names] if isinstance(names, str) else names or []

    @cached_property
    def clauses(self) -> list[Clause]:
        return list(map(parse_clause, self.where))

    @cached_property
    def groups(self) -> dict[str, Bands | None]:
        """Each group's field, and any bands that it is cut into."""
        named = ((name, Bands.named(name, self.literal.__contains__)) for name in self.by)
        return {bands.column if bands else name: bands for name, bands in named}

    def roles(self) -> dict[str, str]:
        """Where a field has several, the last says how it is read."""
        return {name: role for role in _ROLES for name in self.names(role)}

    def wanted(self, options: ReadOptions) -> FieldSelection:
        banded = {name: bands.column for name in self.by if (bands := Bands.named(name))}
        roles = self.roles() | dict.fromkeys(banded, "by")
        return FieldSelection(roles, replace(options, named=tuple(roles)), banded)


class Feed:
    def __init__(self, locked: LockedMonitorState, fields: Fields) -> None:
        self._locked, self._fields = locked, fields
        self.events = self.faults = self._losses = 0
        self._first_fault = ""
        self._absent, self._lookalikes = AbsentFields(fields.roles()), LookalikeLabels()
        self._slips = LikelySlips()
        self._decimal: str | None = None

    def take(self, records: Records, more: bool = False) -> None:
        """`more` says that these are only the first of the events that have come."""
        self._decimal = records.decimal
        for loss in records.losses:
            self._note_loss(loss)
        with self._locked.changing() as pipeline:
            pipeline.counts.skipped.update(records.skipped)
            if not records.size:
                return
            if any(":" in name for name in self._fields.by):
                records = self._with_own_names(pipeline, records)
            if not self.events and pipeline.counts.total.rows:
                # An earlier run found the same fields, and this one may bring only labels.
                self._absent.forget()
            faults = self._count(pipeline, records)
            pipeline.counts.skipped["malformed"] += len(faults)
        self.events += records.size
        self._report(records, faults)
        self._absent.note(records.columns, records.size - len(faults))
        if not more:
            if self.faults >= _HOPELESS:
                self.require_some_sense()
            self.give_warnings(ended=False)

    def _with_own_names(self, pipeline: EventPipeline, records: Records) -> Records:
        """A field's own name wins over bands. The first events settle which a name is."""
        shape, fields, columns = pipeline.late_labels.codebook.shape, self._fields, records.columns
        known = (shape.by if shape else pipeline.counts.total.grouping) or [
            name
            for name, column in columns.items()
            if column.null_count < len(column) or not columns.keys() >= fields.groups.keys()
        ]
        if literal := {name for name in fields.by if name in known} - fields.groups.keys():
            self._fields = replace(fields, literal=fields.literal | literal)
            self._absent = AbsentFields(self._fields.roles())
        lacking = self._fields.roles().keys() - columns.keys()
        return replace(records, columns=columns | {x: pa.nulls(records.size) for x in lacking})

    def _count(self, pipeline: EventPipeline, records: Records) -> dict[int, RowError]:
        """Gives the faults of the events that it had to pass over."""
        encoder = EventEncoder(pipeline.late_labels.codebook, pipeline.counts.total, records.size)
        events, faults = encoder.events, encoder.faults
        faults |= {row: RowError("", row, text) for row, text in records.faults.items()}
        self._read_kinds(encoder, records.columns)
        is_kept = np.ones(records.size, bool)
        times = self._read_times(records.columns, events.kinds & PREDICTION > 0, faults)
        if self._fields.where:
            is_out = self._filter(records, events.kinds & PREDICTION > 0, faults)
            # One with an id goes on to the join, so that its label finds it and is dropped too.
            is_kept = ~is_out | (events.kinds & NO_ID == 0)
            for row in [row for row in faults if is_out[row]]:
                is_kept[row] &= faults.pop(row).argument not in ("id", "time")
            events.kinds[is_out] = 0
            encoder.finish()
            events.kinds[is_out], events.truths[is_out] = PREDICTION | LABEL, FILTERED
            pipeline.counts.skipped["filtered"] += int(is_out.sum())
        else:
            encoder.finish()
        is_kept[list(faults)] = False
        if not is_kept.all():
            events, times = events[is_kept], None if times is None else times[is_kept]
        if self._locked.add_events(events, times):
            pipeline.counts.notices["pending"] = (
                "Events are being skipped, since as many ids are waiting as Limits.pending_ids "
                "allows. Shorten --label-wait, or pass --limit pending_ids=N."
            )
        return faults

    def _filter(self, records: Records, predicts: Array, faults: dict[int, RowError]) -> Array:
        """Which of the predictions fail a filter. A label alone lacks their fields."""
        settings, zone = self._locked.settings, zone_named(self._fields.timezone)
        rules = CellRules(settings.counting.text_rules, self._decimal, zone, settings.time_format)
        is_out, unclear = filtered_out(self._fields.clauses, records.columns, rules)
        faults |= {row: x for row, x in unclear.items() if predicts[row] and row not in faults}
        is_out[list(records.faults)] = False
        return np.asarray(is_out & predicts)

    def _groups(
        self, columns: dict[str, pa.Array], faults: dict[int, RowError]
    ) -> dict[str, pa.Array]:
        groups, problems = {}, dict[int, str]()
        for name, bands in self._fields.groups.items():
            cut = bands and partial(bands, decimal=self._decimal)
            groups[name] = sparing_rows(cut, columns[name], problems) if cut else columns[name]
        for row, problem in problems.items():
            faults.setdefault(row, RowError("by", row, problem))
        return groups

    def _note_loss(self, loss: Loss) -> None:
        with self._locked.changing() as pipeline:
            counts = pipeline.counts
            if loss.events is None:
                counts.gaps += 1
                message = f"Events may have been lost. {loss.cause}"
            else:
                counts.skipped["lost"] += loss.events
                in_all = counts.skipped["lost"]
                message = f"Lost {counted(loss.events, 'event')}, {in_all:,} in all. {loss.cause}"
        self._losses += 1
        if self._losses <= _SHOWN_FAULTS:
            self._locked.notify(message)
        else:
            self._locked.warn("lost", message)

    def give_warnings(self, ended: bool) -> None:
        with self._locked.changing() as pipeline:
            overdue = pipeline.counts.skipped["expired"] > 0
            warnings = [*self._absent.warnings(ended, overdue)]
            if self._fields.truth is not None and not self._locked.settings.counting.has_label_sets:
                warnings += self._slips.warnings(pipeline.total, self.events, ended)
            if pipeline.counts.total.settings.labels is None:
                warnings += self._lookalikes.warnings(
                    pipeline.counts.total.labels, self.events, ended
                )
        for warning in warnings:
            self._locked.notify(warning)

    def require_some_sense(self) -> None:
        """A stream of nothing but faults is a mistake in the options, and no passing trouble."""
        if self.events and self.faults == self.events and not self._locked.pipeline.has_begun:
            raise FourfoldError(f"No event could be read. {self._first_fault}")

    def _report(self, records: Records, faults: dict[int, RowError]) -> None:
        for before, row in enumerate(sorted(faults)[: _SHOWN_FAULTS + 1], self.faults):
            fault = faults[row]
            names = ", ".join(map(shown, self._fields.names(fault.argument)))
            message = (
                f"{records.place(records.start + row)}: {names}{' ' * bool(names)}{fault.problem}"
            )
            self._first_fault = self._first_fault or message
            if before < _SHOWN_FAULTS:
                self._locked.notify(f"Skipped {message}")
            else:
                count = self.faults + len(faults)
                self._locked.warn("malformed", f"{count:,} malformed events so far. {message}")
        self.faults += len(faults)

    def _read_kinds(self, encoder: EventEncoder, columns: dict[str, pa.Array]) -> None:
        fields, size = self._fields, len(encoder.events)
        labelled = predicted = np.zeros(size, bool)
        predicts = fields.pred is not None or bool(fields.scores)
        # Scores limit which labels are sound, but it takes a label to tell what their names mean.
        names_matter = len(fields.scores) > 1
        if predicts and not names_matter:
            predicted = self._read_predictions(encoder, columns)
        if fields.truth is not None:
            labelled = encoder.read_truth(columns[str(fields.truth)])
        if names_matter:
            predicted = self._read_predictions(encoder, columns)
        if fields.id is None:
            encoder.events.kinds[:] = PREDICTION | NO_ID | (0 if fields.truth is None else LABEL)
            return
        if fields.truth is None or not predicts:
            labelled, predicted = np.full(size, not predicts), np.full(size, predicts)
        elif self._locked.settings.counting.settings.misses and fields.pred is not None:
            predicted = predicted | ~labelled
        encoder.fault(
            "",
            ~(labelled | predicted),
            lambda row: f"It has neither {fields.truth!r} nor {fields.pred or fields.scores[0]!r}.",
        )
        ids = _trimmed(columns[fields.id])
        nameless = np.asarray(ids.is_null(nan_is_null=True))
        if pa.types.is_floating(ids.type):
            ids = float_id_text(ids)
        encoder.fault("id", nameless & ~(labelled & predicted), lambda row: "is missing.")
        encoder.events.keys = id_keys(ids)
        for bit, flags in ((PREDICTION, predicted), (LABEL, labelled), (NO_ID, nameless)):
            encoder.events.kinds |= flags * np.uint8(bit)

    def _read_predictions(self, encoder: EventEncoder, columns: dict[str, pa.Array]) -> Array:
        fields = self._fields
        pred = None if fields.pred is None else columns[str(fields.pred)]
        scores: dict[str, Array] | Array | None = None
        if len(fields.scores) > 1:
            scores = {
                name: self._numbers(encoder, "scores", columns[name]) for name in fields.scores
            }
        elif fields.scores:
            scores = self._one_score_field(encoder, columns[fields.scores[0]])
            if scores is None:
                # Nothing yet shows how many scores a prediction has.
                lacking = np.full(len(encoder.events), fields.id is None or fields.truth is None)
                lacking |= pred is not None and np.asarray(_trimmed(pred).is_valid())
                encoder.fault("scores", lacking, lambda row: "is missing.")
                return lacking
        weights = fields.weights and self._numbers(encoder, "weights", columns[fields.weights])
        by = self._groups(columns, encoder.faults)
        return encoder.read_predictions(pred, scores, weights, by or None)

    def _one_score_field(self, encoder: EventEncoder, column: pa.Array) -> Array | None:
        """One score a row, or a list of them, as the first prediction had."""
        shape = self._locked.pipeline.late_labels.codebook.shape
        layout = shape.layout if shape else None
        column = cells = without_dictionary(column)
        if is_text(column.type):
            column = cells = without_missing_words(column)
            lists, lengths = written_as_lists(column), np.ones(len(column), np.int64)
            if lists.any():
                cells = split_lists(column)
                lengths[lists] = np.asarray(pc.list_value_length(cells).fill_null(0))[lists]
        elif is_list(column.type):
            lengths = np.asarray(pc.list_value_length(column).fill_null(0))
            lists = np.ones(len(column), bool)
        else:
            return self._numbers(encoder, "scores", column)
        present = np.asarray(column.is_valid())
        if layout is None and not present.any():
            return None
        first = int(lengths[present][0]) if layout is None else len(layout.classes)
        width = 1 if layout and layout.single else first
        odd = present & ((lengths != width) | (lists != (width > 1)))
        encoder.fault(
            "scores",
            odd,
            lambda row: f"is {shown(column[row].as_py())}, where others have {width}.",
        )
        if width == 1:
            return self._numbers(encoder, "scores", column)
        chosen = np.flatnonzero(present & ~odd)
        scores = np.full((len(column), width), np.nan)
        if len(chosen):
            items, rows = cells.take(chosen).flatten(), np.repeat(chosen, width)
            scores[chosen] = self._numbers(encoder, "scores", items, rows).reshape(-1, width)
        return scores

    def _numbers(
        self, encoder: EventEncoder, role: str, column: pa.Array, rows: Ints | None = None
    ) -> Array:
        """Floats, with NaN for what is no number. `rows` is for items of lists: their events."""
        column, faults = single_numbers(column, self._decimal if rows is None else ".")
        problems = {fault.row: fault.problem for fault in faults}
        try:
            numbers = as_floats(column, role).astype(np.float64, copy=False)
        except RowError as fault:
            # The column's own type is not a number.
            numbers = np.full(len(column), np.nan)
            problems = dict.fromkeys(np.flatnonzero(column.is_valid()).tolist(), fault.problem)
        for cell, problem in problems.items():
            row = cell if rows is None else int(rows[cell])
            encoder.faults.setdefault(row, RowError(role, row, problem))
        return numbers

    def _read_times(
        self, columns: dict[str, pa.Array], predicts: Array, faults: dict[int, RowError]
    ) -> Ints | None:
        settings = self._locked.settings
        if self._fields.time is None or settings.spec.in_rows:
            return None
        column = _trimmed(columns[self._fields.time])
        times = parse_times(column, settings.time_format, self._locked.pipeline.recent_time)
        needed = predicts | np.asarray(column.is_valid())
        for row in np.flatnonzero(needed & (times == NO_TIME)).tolist():
            problem = time_problem(column[row], settings.time_format)
            faults.setdefault(row, RowError("time", row, problem))
        return times


def _trimmed(column: pa.Array) -> pa.Array:
    """Text without spaces round it, and null where that leaves nothing."""
    column = without_dictionary(column)
    if column.type != pa.string():
        return column
    if bytes_of(column).min(initial=255) <= ord(" "):
        column = pc.ascii_trim_whitespace(column)
    is_filled = np.diff(items_in(column, np.int32, extra=1)) > 0
    if np.count_nonzero(is_filled) == len(column) - column.null_count:
        return column
    return pc.if_else(pc.equal(column, ""), None, column)
