"""A report as paragraphs and tables of text, and how values are worded in it."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

_BAND = re.compile(r"(?:(?:[-+0-9.e]+ to )?<|>=)[-+0-9.e]+")


@dataclass(frozen=True)
class TextTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1
    """How many columns, from the first, hold words and not numbers."""
    over: str = ""
    """The name of the axis that the other columns lie along."""
    footer: int = 0
    """On the page, how many rows stay at the bottom when it is sorted."""
    sortable: bool = True
    wide: bool = False


class Heading(str):
    """A report's title."""


class Bullets(str):
    """A list, with an item on each line."""


Block: TypeAlias = str | TextTable


class Printable(str):
    """Text that a prompt or a notebook shows as it is, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def escape_controls(text: str) -> str:
    """Text with its control characters spelled out, so that a terminal only shows them."""
    if text.isprintable():
        return text
    return "".join(c if _shows(c) else c.encode("unicode_escape").decode() for c in text)


def _shows(character: str) -> bool:
    # Joiners are part of ordinary words in Persian and the Indic scripts, and of emoji.
    joiner = character in "\u200c\u200d"
    return character.isprintable() or joiner or unicodedata.category(character) == "Zs"


def label_text(label: Any, most: int = 48) -> str:
    """A label or a group's key. Quotes show up one that is empty or has spaces round it."""
    if label is None:
        return "(missing)"
    text = escape_controls(str(label))
    if len(text) > most:
        # Long labels, such as paths, often differ only at the end.
        text = f"{text[: most // 2 - 1]}...{text[-(most // 2 - 2) :]}"
    return text if text and text == text.strip() else f'"{text}"'


def key_text(key: Mapping[str, Any], most: int | None = None) -> str:
    """People would read an equals sign as part of a band. Output for programs gives `most`."""
    parts = []
    for name, part in key.items():
        sign = " " if most is None and _BAND.fullmatch(str(part)) else "="
        parts.append(f"{escape_controls(name)}{sign}{label_text(part, most or 48)}")
    return ", ".join(parts)


def number(value: float | None, digits: int = 4) -> str:
    """A metric. Rounding never makes it look like exactly 0 or 1 when it is not."""
    if value is None or math.isnan(value):
        return "n/a"
    if isinstance(value, int):
        return f"{value:,}"
    if abs(value) >= 1e15 or (value != 0 and round(value, digits) == 0):
        return f"{value:.1e}"
    while digits < 16 and value != 1 and round(value, digits) == 1:
        digits += 1
    return f"{value + 0.0:,.{digits}f}"


def signed(value: float, digits: int = 4) -> str:
    """Near 0 the sign is what matters, so a small value gets the digits that show it."""
    while digits < 8 and value != 0 and round(value, digits) == 0:
        digits += 1
    return f"+{number(value, digits)}" if value > 0 else number(value, digits)


def amount(value: float) -> str:
    """A number of rows, or a sum of weights."""
    if isinstance(value, int) or (value.is_integer() and abs(value) < 1e15):
        return f"{int(value):,}"
    return f"{value:,.2f}" if 0.1 <= abs(value) < 1e15 else f"{value:.3g}"


def percent(share: float) -> str:
    if math.isnan(share):
        return "n/a"
    digits = 1
    while digits < 12 and 0 < share < 1 and round(100 * share, digits) in (0, 100):
        digits += 1
    return f"{100 * share:.{digits}f}".removesuffix(".0") + "%"


def span(ends: Sequence[float] | None, digits: int = 4) -> str:
    if ends is None or math.isnan(ends[0]):
        return ""
    return f"{number(ends[0], digits)} to {number(ends[1], digits)}"


def counted(count: float, noun: str) -> str:
    return f"{amount(count)} {noun if count == 1 else noun + 's'}"


def opening(rows: int, skipped: Mapping[str, int]) -> str:
    """The first line of every report."""
    left_out = sum(skipped.values())
    reasons = ", ".join(f"{count:,} {why.replace('_', ' ')}" for why, count in skipped.items())
    return f"{counted(rows + left_out, 'row')} read, {rows:,} counted, {left_out:,} skipped" + (
        f" ({reasons})" if reasons else ""
    )
