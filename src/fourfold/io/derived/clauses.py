"""One comparison of `where`, from its text."""

import datetime
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fourfold.errors import FourfoldError, option, shown
from fourfold.inputs.spelling import parse_flag
from fourfold.io.derived.calendar import DAY, Calendar
from fourfold.io.text.time_notations import from_iso
from fourfold.io.times import instant_of

_QUOTED = r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`"""
_OPERATOR = re.compile(
    r"[<>=!]+|(?<=\s)(?:is(?:\s+not)?(?=\s+(?:null|missing)$)|(?:not\s+)?in(?=[\s(\[]))", re.I
)
_OPERATORS = {x: x for x in ("=", "!=", "<", "<=", ">", ">=")} | {"==": "=", "<>": "!="}
_OPERATORS |= {"in": "=", "not in": "!=", "is": "=", "is not": "!="}
_ITEM = re.compile(rf"\s*({_QUOTED}|[^,]*?)\s*(?:,|$)")
_MORE_THAN_ONE = re.compile(r"""^['"]|[<>=]|\s(and|or|&+|\|+)\s.*\s(in|is)\s""", re.I)
_MISSING = ("", "null", "NULL", "None", "NaN", "nan", "(missing)")
_NUMBER = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf)|true|false", re.I)
_TIME = re.compile(r"[0-9]{4}-(0[1-9]|1[0-2])|[0-9]{4}([-/])[0-9]{2}\2[0-9]{2}([T ][0-9]{2}:.*)?")


class Bounds(NamedTuple):
    """The least and the greatest cell that equals a value, as a day has many instants."""

    low: float | bytes
    high: float | bytes


@dataclass(frozen=True)
class Clause:
    text: str
    column: str
    comparison: str
    """The text after the column's name."""
    operator: str
    """With "=" a cell is among the values, and with "!=" it is not."""
    values: tuple[str, ...]
    kind: Literal["number", "time", "text"]
    """What the values look like, and so how a text file's cells are read."""
    has_missing: bool
    is_quoted: bool

    @property
    def orders(self) -> bool:
        return self.operator not in ("=", "!=")

    @property
    def takes_missing(self) -> bool:
        return self.has_missing and self.operator == "="

    def numbers(self) -> list[Bounds]:
        """Raises ValueError for a value that is no number."""
        meanings = map(parse_flag, self.values)
        return [Bounds(*[x if isinstance(x, int) else float(x)] * 2) for x in meanings]

    def instants(self, zone: datetime.tzinfo) -> list[Bounds]:
        """A month or a day stands for all of it."""
        found = []
        for value in self.values:
            moment = from_iso(f"{value}-01" if len(value) == 7 else value)
            start = instant_of(moment, zone)
            end = start + 1
            if len(value) <= 10:
                every = "month" if len(value) == 7 else "day"
                start, end = Calendar(every, zone).period_at(start + DAY // 2)
            found.append(Bounds(start, end - 1))
        return found

    def of_column(self, name: str) -> str:
        """The same clause, with its column called so."""
        return '"{}" {}'.format(name.replace('"', '""'), self.comparison)


def parse_clause(text: object, has_column: Callable[[str], bool] = lambda _: False) -> Clause:
    """A column's own name wins, though it may hold a sign or the word "in"."""
    if not isinstance(text, str):
        raise _refusal(text, "is no text")
    text = text.strip()
    quoted = re.match(_QUOTED, text)
    signs = list(_OPERATOR.finditer(text, quoted.end() if quoted else 1))
    if not signs:
        raise _refusal(text, "is no comparison")
    names = [_unquoted(text[: sign.start()].strip()) for sign in signs]
    likeliest = next((at for at, x in enumerate(signs) if x[0][0] in "<>=!"), 0)
    if re.search("['\"]", text[signs[0].end() : signs[likeliest].start()]):
        likeliest = 0
    at = max((at for at, name in enumerate(names) if has_column(name)), default=likeliest)
    word, rest = " ".join(signs[at][0].lower().split()), text[signs[at].end() :].strip()
    if word not in _OPERATORS:
        raise _refusal(text, f"has the sign {word}")
    items = ["null"] if word.startswith("is") else [rest]
    if word.endswith("in"):
        inner = (
            rest[1:-1] if rest[:1] + rest[-1:] in ("()", "[]") and rest not in _MISSING else rest
        )
        items = [item for item in _ITEM.findall(inner) if item]
    bare = [item for item in items if _unquoted(item) == item]
    if not (rest and items):
        raise _refusal(text, f"has no value. For missing values, write '{names[at]} is missing'")
    if any(map(_MORE_THAN_ONE.search, bare)):
        raise _refusal(text, "is more than one comparison, or a column or value needs quotes")
    values = tuple(x for x in (_unquoted(item) for item in items if item not in _MISSING) if x)
    operator, is_quoted = _OPERATORS[word], len(bare) < len(items)
    orders = operator not in ("=", "!=")
    if orders and not values:
        raise _refusal(text, "compares with a missing value, which is neither less nor more")
    kind: Literal["number", "time", "text"] = "text"
    if values and all(map(_TIME.fullmatch, values)):
        kind = "time"
    elif values and all(map(_NUMBER.fullmatch, values)):
        # 007 is a code, and so is a number in quotes.
        is_code = is_quoted or any(re.match("0[0-9]", value) for value in values)
        kind = "text" if is_code and not orders else "number"
    comparison = text[signs[at].start() :]
    clause = Clause(
        text, names[at], comparison, operator, values, kind, len(values) < len(items), is_quoted
    )
    if kind == "time":
        try:
            clause.instants(datetime.UTC)
        except ValueError:
            raise _refusal(
                text, "has no real time, such as 2026-10-01 or 2026-10-01T09:30"
            ) from None
    return clause


def likely_clause(text: object) -> Clause:
    """Before the columns are known, when any sign but the last may be part of a name."""
    try:
        return parse_clause(text)
    except FourfoldError:
        with suppress(FourfoldError):
            return parse_clause(text, lambda _: True)
        raise


def _unquoted(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0]) if re.fullmatch(_QUOTED, text) else text


def _refusal(text: object, problem: str) -> FourfoldError:
    return FourfoldError(
        f"The filter {shown(text)} {problem}. A filter is a column, one of = != < <= > >= and in, "
        f"and a value, as in {option('where', 'age >= 18')} or {option('where', 'os in ios,web')}. "
        f"Give several if all must hold, and use {option('sql')} for anything more."
    )
