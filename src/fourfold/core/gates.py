"""Requirements checked against any kind's counts: passed, failed or inconclusive."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from fourfold.core import slices
from fourfold.core.reader import AnyReader
from fourfold.core.review import measures, views
from fourfold.core.review.baseline import UNPAIRED, baseline_view
from fourfold.core.review.measures import UNKNOWN, Measure
from fourfold.errors import FourfoldError, listed, option, shown, warn
from fourfold.inputs.labels import KeyPart
from fourfold.metrics.requirement import Requirement, Verdict, parse_requirement
from fourfold.present.blocks import Block, TextTable, counted, key_text, label_text, number, span
from fourfold.present.data import Summary, finite
from fourfold.present.text import as_text

_EXIT_STATUS: dict[Verdict, int] = {"failed": 1, "inconclusive": 3, "passed": 0}
_GROUPS_SHOWN = 20


@dataclass(frozen=True)
class Outcome:
    """One requirement, on the whole or on one group."""

    requirement: str
    verdict: Verdict
    value: float
    low: float
    high: float
    group: Mapping[str, KeyPart] | None = None
    baseline: float | None = None
    """Its value, if the limit is relative to it. `low` and `high` then hold the noise of both."""
    note: str = field(default="", repr=False)
    """For a gap, the groups that it is between."""


@dataclass(frozen=True, repr=False)
class Gates:
    """The result of `check`. In an `if`, it is true only if every requirement passed."""

    outcomes: tuple[Outcome, ...]
    _is_unpaired: bool = False

    @property
    def verdict(self) -> Verdict:
        """The worst of the outcomes. A failure outranks an inconclusive one."""
        seen = {outcome.verdict for outcome in self.outcomes}
        return next((verdict for verdict in _EXIT_STATUS if verdict in seen), "passed")

    @property
    def exit_status(self) -> int:
        """0 for passed, 1 for failed and 3 for inconclusive."""
        return _EXIT_STATUS[self.verdict]

    def require(self) -> None:
        """Raise an AssertionError unless every requirement passed."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(str(self))

    def __bool__(self) -> bool:
        return self.verdict == "passed"

    def __repr__(self) -> str:
        return str(as_text(gate_blocks(self)))


def check_all(
    reader: AnyReader,
    requirements: Iterable[str | list[str] | tuple[str, ...]],
    level: float | None,
    baseline: AnyReader | None = None,
) -> Gates:
    """Requirements may be given one by one, or in lists."""
    lists = (each if isinstance(each, list | tuple) else [each] for each in requirements)
    parsed = [parse_requirement(text, for_gate=True) for texts in lists for text in texts]
    if not parsed:
        raise FourfoldError("There is no requirement to check. Give one, as in 'recall >= 0.9'.")
    parsed = [replace(x, name=name) for x in parsed for name in reader.metrics_named(x.name)]
    outcomes, is_unpaired = list[Outcome](), False
    for requirement in parsed:
        against = _baseline_for(requirement, baseline)
        own_level = _level_for(requirement, level, [reader, *filter(None, [against])])
        is_unpaired |= against is not None and own_level is not None
        judge = _of_gap if requirement.is_gap else _of_whole
        if requirement.each_group:
            slices.require_groups(reader, f"'{requirement}'")
            judge = _of_each_group if reader.header.groups else judge
        outcomes += judge(reader, requirement, own_level, against)
    return Gates(tuple(outcomes), is_unpaired)


def joined_gates(parts: Iterable[Gates]) -> Gates:
    parts = list(parts)
    outcomes = tuple(outcome for gates in parts for outcome in gates.outcomes)
    return Gates(outcomes, any(map(_is_unpaired, parts)))


def _is_unpaired(gates: Gates) -> bool:
    return gates._is_unpaired  # noqa: SLF001 (any attribute of a result would be public)


def require_baseline(requirement: Requirement, has_one: bool) -> None:
    if requirement.from_baseline and not has_one:
        raise FourfoldError(
            f"'{requirement}' needs a baseline. Give saved counts as {option('baseline')}."
        )


def _baseline_for(requirement: Requirement, baseline: AnyReader | None) -> AnyReader | None:
    require_baseline(requirement, baseline is not None)
    if baseline is None or not requirement.from_baseline:
        return None
    try:
        baseline.estimate(requirement.name)
        baseline.require_certain(requirement.name, each_group=_is_of_groups(requirement))
    except FourfoldError as error:
        raise FourfoldError(f"The baseline cannot answer for '{requirement}'. {error}") from None
    return baseline


def _is_of_groups(requirement: Requirement) -> bool:
    return requirement.each_group or requirement.is_gap


def _level_for(
    requirement: Requirement, level: float | None, readers: list[AnyReader]
) -> float | None:
    name, ours = requirement.name, readers[0]
    ours.estimate(name)
    ours.require_certain(name, each_group=_is_of_groups(requirement) and bool(ours.header.groups))
    for reader in readers if level is not None else ():
        if reason := reader.why_no_interval(name):
            reason = reason if reader is ours else f"In the baseline, {reason}"
            if name.metric.needs == "counts":
                raise FourfoldError(reason)
            warn(f"{reason} So '{requirement}' is judged on these rows alone.")
            return None
    return level


def _judged(requirement: Requirement, found: Measure, before: Measure | None = None) -> Outcome:
    judged = found if before is None else found.minus(before)
    value, _, _, low, high = judged
    if before is not None or requirement.is_gap:
        # A subtraction's last bits must not decide, as they would in 0.79 >= 0.8 - 0.01.
        value, low, high = (round(float(x), 12) for x in (value, low, high))
    verdict = requirement.verdict(value, low, high)
    if before is None:
        return Outcome(str(requirement), verdict, found.value, found.low, found.high)
    low, high = (found.value + float(end - judged.value) for end in (judged.low, judged.high))
    least, most = (0, math.inf) if requirement.is_gap else requirement.name.metric.range
    low, high = max(low, min(least, found.low)), min(high, max(most, found.high))
    return Outcome(str(requirement), verdict, found.value, low, high, baseline=before.value)


def _of_whole(
    reader: AnyReader, requirement: Requirement, level: float | None, baseline: AnyReader | None
) -> list[Outcome]:
    before = None if baseline is None else measures.measure(baseline, requirement.name, level)
    return [_judged(requirement, measures.measure(reader, requirement.name, level), before)]


def _of_each_group(
    reader: AnyReader, requirement: Requirement, level: float | None, baseline: AnyReader | None
) -> list[Outcome]:
    """A group is held to the same one of the baseline, whatever the period."""
    name, header = requirement.name, reader.header
    columns, places = views.columns_besides_time(header), dict[int, int]()
    if baseline is not None and columns:
        baseline = baseline_view(baseline, columns, f"'{requirement}'")
        theirs = {key: code for code, key in enumerate(baseline.header.groups)}
        places = {at: theirs.get(key[-len(columns) :], -1) for at, key in enumerate(header.groups)}

    def judged(found: Mapping[int, Measure], level: float | None) -> dict[int, Outcome]:
        before: dict[int, Measure | None] = {-1: UNKNOWN, -2: None}
        if baseline is not None and not columns:
            before[-2] = measures.measure(baseline, name, level)
        elif baseline is not None and found and baseline.header.groups:
            before |= dict(enumerate(measures.group_measures(baseline, name, level)))
        return {x: _judged(requirement, found[x], before[places.get(x, -2)]) for x in found}

    outcomes = judged(dict(enumerate(measures.group_measures(reader, name, level))), level)
    if level and (failed := [code for code, each in outcomes.items() if each.verdict == "failed"]):
        # Among many groups that just meet a limit, some would fail by chance.
        strict = 1 - (1 - level) / len(header.groups)
        outcomes |= judged(measures.strict_measures(reader, name, strict, failed), strict)
    keys = map(header.named_key, header.groups)
    return [replace(each, group=key) for each, key in zip(outcomes.values(), keys, strict=True)]


def _of_gap(
    reader: AnyReader, requirement: Requirement, level: float | None, baseline: AnyReader | None
) -> list[Outcome]:
    slices.require_groups(reader, f"'{requirement}'")
    name, columns, before = requirement.name, reader.header.group_columns, None
    if requirement.column is not None and reader.rows:
        if requirement.column not in columns:
            raise FourfoldError(
                f"'{requirement}' names {shown(requirement.column)}, and the rows are grouped by "
                f"{listed(columns)}. Name one of those, or count with {option('by')}."
            )
        reader = views.view(reader, columns := [requirement.column])
    if baseline is not None and reader.rows:
        theirs = baseline_view(baseline, columns, f"'{requirement}'")
        before = measures.measured_gap(theirs, name, level).measure
    (gap, codes), keys = measures.measured_gap(reader, name, level), reader.header.groups
    note = "fewer than two groups have a value"
    if len(codes) > 1:
        lowest, highest = (" / ".join(map(label_text, keys[codes[at]])) for at in (0, -1))
        note = f"the highest is {highest} and the lowest is {lowest}"
        if len(codes) < len(keys):
            note += f", of the {len(codes):,} among {len(keys):,} groups that have a value"
    return [replace(_judged(requirement, gap, before), note=note)]


def gate_records(gates: Gates) -> list[Summary]:
    """The outcomes as JSON holds them."""
    records = []
    for outcome in gates.outcomes:
        fields = ("requirement", "verdict", "value", "low", "high")
        record = {name: finite(getattr(outcome, name)) for name in fields}
        record["group"] = outcome.group and json_key(outcome.group)
        if outcome.baseline is not None:
            record["baseline"] = finite(outcome.baseline)
            record["test"] = "unpaired" if _is_unpaired(gates) else None
        records.append(record | ({"note": outcome.note} if outcome.note else {}))
    return records


def json_key(key: Mapping[str, KeyPart]) -> dict[str, object]:
    """A group's key as JSON holds it, where null is the missing key and infinity is text."""
    return {name: str(x) if x in (math.inf, -math.inf) else x for name, x in key.items()}


def outcomes_by_requirement(gates: Gates) -> dict[str, list[Outcome]]:
    found: dict[str, list[Outcome]] = {}
    for outcome in gates.outcomes:
        found.setdefault(outcome.requirement, []).append(outcome)
    return found


def gate_blocks(gates: Gates) -> list[Block]:
    """Every requirement on the whole, and for those on groups, the groups that did not pass."""
    rows, notes = [], []
    for requirement, outcomes in outcomes_by_requirement(gates).items():
        if outcomes[0].group is None:
            rows.append(_row(outcomes[0], requirement))
            if note := outcomes[0].note:
                notes.append(f"For {requirement}, {note}.")
            continue
        rest = [each for each in outcomes if each.verdict != "passed"]
        rest.sort(key=lambda each: each.verdict)
        tally = f"{len(outcomes) - len(rest):,} of {counted(len(outcomes), 'group')} passed"
        rows.append(
            {"verdict": Gates(tuple(outcomes)).verdict, "requirement": f"{requirement}: {tally}"}
        )
        rows += [_row(each, f"  {key_text(each.group or {})}") for each in rest[:_GROUPS_SHOWN]]
        if len(rest) > _GROUPS_SHOWN:
            rows.append({"requirement": f"  and {len(rest) - _GROUPS_SHOWN:,} more"})
    header = ["verdict", "requirement", "value"]
    header += [column for column in ("range", "baseline") if any(row.get(column) for row in rows)]
    cells = [[row.get(column, "") for column in header] for row in rows]
    title = f"Requirements: {gates.verdict}"
    notes += [UNPAIRED] * _is_unpaired(gates)
    table = TextTable(title, header, cells, left=2, sortable=False, wide=True)
    return [table, "\n".join(notes)] if notes else [table]


def _row(outcome: Outcome, text: str) -> dict[str, str]:
    def written(value: float) -> str:
        return "undefined" if math.isnan(value) else number(value, 6)

    return {
        "verdict": outcome.verdict,
        "requirement": text,
        "value": written(outcome.value),
        "range": "" if outcome.low == outcome.high else span((outcome.low, outcome.high)),
        "baseline": "" if outcome.baseline is None else written(outcome.baseline),
    }
