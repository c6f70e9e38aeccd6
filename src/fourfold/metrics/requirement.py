"""A condition on a metric, such as "recall[fraud] >= 0.9", for gates, alerts and constraints."""

import math
import operator
import re
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from fourfold.errors import FourfoldError, shown
from fourfold.metrics.names import NUMBER, MetricName, read_name

Verdict: TypeAlias = Literal["passed", "failed", "inconclusive"]

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_COMPARISON = re.compile(rf"\s*(>=|<=|>|<)\s*({NUMBER})(%?)(?=\s|\Z)")
_TO_BASELINE = re.compile(
    rf"\s*(>=|<=|>|<)\s*baseline(?:\s*([+-])\s*({NUMBER})(%?))?(?=\s|\Z)", re.IGNORECASE
)
_GAP = re.compile(r"\s*gap\s*\(", re.IGNORECASE)
_END_OF_GAP = re.compile(r"\s*(?:,\s*(\S.*?)\s*)?\)(?=\s*[<>])")
_EACH_GROUP = re.compile(r"(?:for|in)\s+(?:each|every)\s+(?:group|slice)", re.IGNORECASE)


@dataclass(frozen=True)
class Requirement:
    name: MetricName
    operator: str
    limit: float
    each_group: bool = False
    from_baseline: bool = False
    """Whether the limit is on the change from the baseline."""
    is_gap: bool = False
    """Whether it is on the highest group's value minus the lowest's."""
    column: str | None = None
    """For a gap, the one group column that it is across."""

    def __str__(self) -> str:
        subject, limit = str(self.name), repr(self.limit).removesuffix(".0")
        if self.is_gap:
            subject = f"gap({subject})" if self.column is None else f"gap({subject}, {self.column})"
        if self.from_baseline:
            offset = f" {'-' if self.limit < 0 else '+'} {limit.removeprefix('-')}"
            limit = f"baseline{offset if self.limit else ''}"
        return f"{subject} {self.operator} {limit}{' for each group' if self.each_group else ''}"

    @property
    def is_plain(self) -> bool:
        """Whether one value of all the rows decides it."""
        return not (self.each_group or self.from_baseline or self.is_gap)

    def holds(self, value: Any) -> Any:
        """Whether a number, or each of an array's, meets the condition. NaN never does."""
        return _OPERATORS[self.operator](value, self.limit)

    def verdict(self, value: float, low: float, high: float) -> Verdict:
        """The verdict on a value that may lie anywhere from `low` to `high`."""
        if any(map(math.isnan, (value, low, high))) or self.holds(low) != self.holds(high):
            return "inconclusive"
        return "passed" if self.holds(low) else "failed"


def read_requirement(text: str, *, for_gate: bool = False) -> tuple[Requirement, str]:
    """The condition that a text begins with, and the rest of the text, trimmed.

    Only a gate can judge a gap, or a change from the baseline.
    """
    gap = _GAP.match(text) if isinstance(text, str) else None
    name, rest = read_name(text[gap.end() :] if gap else text)
    column = None
    if gap:
        if not (end := _END_OF_GAP.match(rest)):
            raise FourfoldError(f"{shown(text)} is no condition. Write it as 'gap(fpr) <= 0.05'.")
        column, rest = end[1], rest[end.end() :]
    relative = _TO_BASELINE.match(rest)
    if (gap or relative) and not for_gate:
        raise FourfoldError(
            f"{shown(text)} is on {'a gap' if gap else 'the baseline'}, which only check, require "
            f"and --require can judge. Here, compare a metric with a number, as in '{name} >= 0.9'."
        )
    if comparison := relative:
        limit = _number(relative[3] or "0", relative[4]) * (-1 if relative[2] == "-" else 1)
    elif comparison := _COMPARISON.match(rest):
        limit = _number(comparison[2], comparison[3])
    else:
        raise FourfoldError(
            f"{shown(text)} is no condition. Write a metric, one of >=, <=, > and <, "
            "and a number, as in 'recall[fraud] >= 0.9'"
            + (" or 'f1 >= baseline - 0.01'." if for_gate else ".")
        )
    found = Requirement(name, comparison[1], limit, False, bool(relative), bool(gap), column)
    return found, rest[comparison.end() :].strip()


def _number(digits: str, percent: str | None) -> float:
    # Rounded, so that 99.9% is the same float as 0.999.
    return float(f"{float(digits) / 100:.15g}") if percent else float(digits)


def parse_requirement(text: str, *, for_gate: bool = False) -> Requirement:
    """A whole condition, which may end in "for each group"."""
    found, rest = read_requirement(text, for_gate=for_gate)
    if rest and not _EACH_GROUP.fullmatch(rest):
        if found.from_baseline:
            raise FourfoldError(
                f"{shown(text)} has {shown(rest)} at its end. Add a number to the baseline or take "
                "one off, as in 'f1 >= baseline - 0.01'. Only 'for each group' may follow."
            )
        raise FourfoldError(
            f"{shown(text)} has {shown(rest)} after the number. Only 'for each group' may follow. "
            "Give several conditions one by one."
        )
    if rest and found.is_gap:
        raise FourfoldError(f"{shown(text)}: a gap is between groups. Leave out {shown(rest)}.")
    return replace(found, each_group=bool(rest))
