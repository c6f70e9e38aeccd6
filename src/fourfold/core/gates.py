"""Requirements checked against any kind's counts: passed, failed or inconclusive."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from fourfold.core import slices
from fourfold.core.reader import AnyReader
from fourfold.errors import FourfoldError, warn
from fourfold.inputs.labels import KeyPart
from fourfold.metrics.requirement import Requirement, Verdict, parse_requirement
from fourfold.present.blocks import TextTable, counted, key_text, number, span
from fourfold.present.data import Summary, finite
from fourfold.present.text import as_text
from fourfold.uncertainty.intervals import exact_interval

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


@dataclass(frozen=True, repr=False)
class Gates:
    """The result of `check`. In an `if`, it is true only if every requirement passed."""

    outcomes: tuple[Outcome, ...]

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
        return str(as_text([gate_table(self)]))


def check_all(
    reader: AnyReader,
    requirements: Iterable[str | list[str] | tuple[str, ...]],
    level: float | None,
) -> Gates:
    """Requirements may be given one by one, or in lists."""
    lists = (each if isinstance(each, list | tuple) else [each] for each in requirements)
    parsed = [parse_requirement(text) for texts in lists for text in texts]
    if not parsed:
        raise FourfoldError("There is no requirement to check. Give one, as in 'recall >= 0.9'.")
    parsed = [replace(x, name=name) for x in parsed for name in reader.metrics_named(x.name)]
    return Gates(tuple(x for each in parsed for x in _outcomes(reader, each, level)))


def _outcomes(
    reader: AnyReader, requirement: Requirement, level: float | None
) -> Iterator[Outcome]:
    name, header = requirement.name, reader.header
    if requirement.each_group:
        slices.require_groups(reader, f"'{requirement}'")
    grouped = requirement.each_group and bool(header.groups)
    estimates = reader.by_group([name])[name].T.tolist() if grouped else [reader.estimate(name)]
    reader.require_certain(name, each_group=grouped)
    if level is not None and name.metric.needs != "counts" and not reader.has_interval(name):
        warn(f"{reader.why_no_interval(name)} So '{requirement}' is judged on these rows alone.")
        level = None
    if level is None:
        intervals = [each[1:] for each in estimates]
    elif grouped and reader.has_interval(name):
        intervals = slices.group_intervals(reader, [name], level)[name].tolist()
    else:
        intervals = [reader.interval(name, level)]
    keys = map(header.named_key, header.groups) if grouped else [None]
    shares = reader.proportions(name) if level and grouped and reader.has_plain_rows else None
    for code, (key, estimate, ends) in enumerate(zip(keys, estimates, intervals, strict=True)):
        value, low, high = _widened(*estimate, *ends)
        if level and grouped and requirement.verdict(value, low, high) == "failed":
            # Among many groups that just meet a limit, some would fail by chance.
            strict = 1 - (1 - level) / len(header.groups)
            if shares is None:
                ends = reader.group(code).interval(name, strict)
            else:
                ends = exact_interval(name, shares[0, code], shares[1, code], strict)
            value, low, high = _widened(value, low, high, *ends)
        yield Outcome(
            str(requirement), requirement.verdict(value, low, high), value, low, high, key
        )


def _widened(
    value: float, low: float, high: float, least: float, most: float
) -> tuple[float, float, float]:
    return (value, least, most) if math.isnan(least) else (value, min(low, least), max(high, most))


def gate_records(gates: Gates) -> list[Summary]:
    """The outcomes as JSON holds them."""
    return [
        {field: finite(value) for field, value in vars(outcome).items()}
        | {"group": outcome.group and json_key(outcome.group)}
        for outcome in gates.outcomes
    ]


def json_key(key: Mapping[str, KeyPart]) -> dict[str, object]:
    """A group's key as JSON holds it, where null is the missing key and infinity is text."""
    return {name: str(x) if x in (math.inf, -math.inf) else x for name, x in key.items()}


def gate_table(gates: Gates) -> TextTable:
    """Every requirement on the whole, and for those on groups, the groups that did not pass."""
    by_requirement: dict[str, list[Outcome]] = {}
    for outcome in gates.outcomes:
        by_requirement.setdefault(outcome.requirement, []).append(outcome)
    rows = []
    for requirement, outcomes in by_requirement.items():
        if outcomes[0].group is None:
            rows.append(_row(outcomes[0], requirement))
            continue
        rest = [each for each in outcomes if each.verdict != "passed"]
        rest.sort(key=lambda each: each.verdict)
        tally = f"{len(outcomes) - len(rest):,} of {counted(len(outcomes), 'group')} passed"
        rows.append([Gates(tuple(outcomes)).verdict, f"{requirement}: {tally}", "", ""])
        rows += [_row(each, f"  {key_text(each.group or {})}") for each in rest[:_GROUPS_SHOWN]]
        if len(rest) > _GROUPS_SHOWN:
            rows.append(["", f"  and {len(rest) - _GROUPS_SHOWN:,} more", "", ""])
    header = ["verdict", "requirement", "value"]
    if any(row[3] for row in rows):
        header.append("range")
    title = f"Requirements: {gates.verdict}"
    return TextTable(title, header, [row[: len(header)] for row in rows], left=2)


def _row(outcome: Outcome, text: str) -> list[str]:
    value = "undefined" if math.isnan(outcome.value) else number(outcome.value, 6)
    ends = "" if outcome.low == outcome.high else span((outcome.low, outcome.high))
    return [outcome.verdict, text, value, ends]
