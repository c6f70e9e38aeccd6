"""From a source of predictions to its weak slices."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fourfold.core.slices import Slice
from fourfold.counting.validator import LabelValidator
from fourfold.errors import FourfoldError, option, shown
from fourfold.files.driver import SourceCounter, opened, request_of
from fourfold.files.weak_slices.levels import Levels, levels_of
from fourfold.files.weak_slices.outcomes import outcomes_of, require_share
from fourfold.files.weak_slices.tables import OUTCOMES, SKIPPED, SliceTables
from fourfold.files.weak_slices.testing import Discovery, discoveries
from fourfold.inputs.columns import CLUSTER, Column
from fourfold.inputs.row_rules import read_weights
from fourfold.io.columns import looks_like_id
from fourfold.io.request import Request, names_in
from fourfold.io.rows import ColumnBatch, Progress
from fourfold.io.table import ColumnType, note
from fourfold.kinds.confusion.from_files import ConfusionRoles
from fourfold.kinds.confusion.reader import ConfusionReader
from fourfold.kinds.confusion.staging.counted_slice import CountedSlice
from fourfold.kinds.confusion.staging.stage import stage_slices
from fourfold.metrics.names import MetricName, Name, parse_name
from fourfold.options.files import ColumnNames
from fourfold.present.weak_slices import SliceSearch
from fourfold.tally.settings import ScoreLayout
from fourfold.uncertainty.intervals import checked_level


def find_slices(
    source: object,
    truth: ColumnNames = None,
    pred: ColumnNames = None,
    *,
    among: ColumnNames = None,
    metric: Name = "accuracy",
    level: float = 0.95,
    **options: object,
) -> list[Slice]:
    """Find where the model is weak, among the values of single columns and of pairs of columns.

    >>> rows = {"os": ["ios", "android"] * 100, "y": [1] * 200, "p": [1, 0, 1, 1] * 50}
    >>> found = find_slices(rows, "y", "p")
    >>> found[0].key, found[0].rows, found[0].value
    ({'os': 'android'}, 100, 0.5)

    It reads `source` once, as `evaluate` does and with the same options. The slices with the most
    excess errors come first. On average, a share of `level` or more of those listed are real.

    Args:
        among: The columns to search. Left out, all that are suitable. Numbers are put in bands.
        metric: Accuracy, or a rate of one class such as "recall" or "precision[cat]".
    """
    request = request_of(truth=truth, pred=pred, **options)
    found = search_slices(source, request, among, metric, level)
    for column, reason in found.left_out.items():
        note(f"The column {shown(column)} is left out, since {reason}.")
    return list(found.slices)


def search_slices(
    source: object,
    request: Request,
    among: ColumnNames,
    metric: Name,
    level: float,
    progress: Progress | None = None,
) -> SliceSearch:
    name, level = parse_name(metric), checked_level(level)
    require_share(name)
    if request.kind != "confusion" or request.holds_arrays:
        raise FourfoldError("Slices are found among rows that have one label each.")
    with opened(source, request) as counter:
        roles = _SliceRoles(counter, names_in(among, "among"), name)
        counter.roles.tell_choices()
        tally = replace(counter, roles=roles).count(progress)
        counter.roles.warn_of_slips(tally)
    reader, tables, left_out = ConfusionReader(tally), roles.tables, roles.left_out
    for column, levels in zip(roles.among, tables.levels, strict=True):
        if levels.unsuitable and among is not None:
            raise FourfoldError(
                f"The column {shown(column)} cannot be searched, since {levels.unsuitable}. Leave "
                f"it out of {option('among')}."
            )
        left_out |= {column: levels.unsuitable} if levels.unsuitable else {}
    if not tally.row_cells.has_squares:
        raise FourfoldError("Some weights lie beyond 1e±140, too far out to test. Rescale them.")
    whole = reader.estimate(name).value
    found, tested = discoveries(tables, roles.among, 1 - level, reader.is_clustered)
    share = _error_share(name, tables, whole)
    found.sort(key=lambda each: (each.trials * share - each.errors, len(each.key), str(each.key)))
    searched = [column for column in roles.among if column not in left_out]
    slices = [_as_slice(each, name, whole) for each in found]
    about = reader.rows, dict(reader.header.skipped), reader.independent, str(name), whole, level
    return SliceSearch(*about, searched, left_out, tested, slices)


class _SliceRoles(ConfusionRoles):
    """Counts the whole as usual, and each row's outcome by the columns to search."""

    def __init__(self, counter: SourceCounter[Any], among: Sequence[str], name: MetricName) -> None:
        self.plan, self._name, self._lock = counter.plan, name, threading.Lock()
        plan, self.left_out = counter.plan, dict[str, str]()
        if not among and not plan.names("by"):
            used = plan.stored_names() - {clause.column for clause in plan.clauses.values()}
            others = dict.fromkeys(
                x for each in plan.sources for x in each.columns if x not in used
            )
            self.left_out = dict.fromkeys(filter(looks_like_id, others), "it looks like an id")
            among = [column for column in others if column not in self.left_out]
        for column in dict.fromkeys(among):
            if any(source.has_column(column) for source in plan.sources):
                plan.want_anywhere("among", column, ColumnType.VALUE)
            else:
                plan.want_groups("among", column)
        self.among = [*plan.names("among"), *plan.names("by")]
        self.tables = SliceTables([Levels()] * len(self.among))

    def count(self, accumulator: Any, batch: ColumnBatch) -> None:
        settings, rules = accumulator.settings, self.plan.text_rules
        outcomes, given = np.full(len(batch), SKIPPED, np.uint16), self.columns(batch)
        buckets = (given.by or {}).get(CLUSTER)

        def visit(
            counted: CountedSlice, span: tuple[int, int], layout: ScoreLayout | None, _: object
        ) -> None:
            own = outcomes_of(counted, self._name, settings, layout, rules is not None)
            outcomes[slice(*span)] = own

        given = given._replace(by=None if buckets is None else {CLUSTER: buckets})
        validator = LabelValidator(settings, accumulator.limits, rules)
        accumulator.commit(stage_slices(given, validator, 1, accumulator.layout, visit))
        weights = None
        if given.weights is not None:
            weights = read_weights(Column(given.weights, "weights"), 0, len(batch))
            # A row of no weight would leave no cell, and a table must have one.
            weights = np.where(outcomes == SKIPPED, 1, weights.astype(np.float64))
        if buckets is not None:
            outcomes += OUTCOMES * buckets
        arrays = self.plan.columns(batch, "among") | self.plan.columns(batch, "by")
        columns = [
            (known, outcomes) if known.unsuitable else levels_of(array, rules, known.step)
            for known, array in zip(self.tables.levels, arrays.values(), strict=True)
        ]
        tables = SliceTables.of(columns, outcomes, weights)
        with self._lock:
            self.tables += tables


def _value(name: MetricName, errors: float, trials: float) -> float:
    hits = trials - errors if name.metric.better == "higher" else errors
    rise = name.metric.from_proportion
    return float(hits / trials if rise is None else rise(hits / trials, trials))


def _error_share(name: MetricName, tables: SliceTables, whole: float) -> float:
    """Of all trials, once it is clear that they were told apart as the counter told them."""
    cells = next(iter(tables.tables.values()), None)
    if cells is None or math.isnan(whole):
        return 0.0
    successes, errors = np.bincount(cells.group % OUTCOMES, cells.amounts, OUTCOMES)[:2].tolist()
    if not errors + successes or not math.isclose(_value(name, errors, errors + successes), whole):
        raise FourfoldError(
            "Some labels differ only in how they spell a number, so rows cannot be told right from "
            f"wrong one by one. Declare the labels with {option('labels')}."
        )
    return float(errors / (errors + successes))


def _as_slice(found: Discovery, name: MetricName, whole: float) -> Slice:
    value = _value(name, found.errors, found.trials)
    return Slice(found.key, found.rows, value, abs(whole - value), q_value=found.q_value)
