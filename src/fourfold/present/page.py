"""One self-contained HTML page, from sections of text, tables and charts."""

import base64
import hashlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from fourfold import __version__
from fourfold.present import blocks, charts, svg
from fourfold.present.blocks import TextTable
from fourfold.present.charts import LineChart, MatrixChart, RangeChart


class Tile(NamedTuple):
    title: str
    value: str
    detail: str = ""
    sentence: str = ""


class Tiles(list[Tile]):
    """The headline numbers, side by side."""


@dataclass(frozen=True)
class Notice:
    """A paragraph that stands out."""

    text: str
    tone: str = "inconclusive"
    """A verdict, for its colour, or "" for none."""


class Glossary(list[str]):
    """Paragraphs that explain the metrics."""


class Findings(list[Notice]):
    """What stands out, worst first."""


Chart: TypeAlias = LineChart | RangeChart | MatrixChart
Part: TypeAlias = str | TextTable | Tiles | Notice | Glossary | Findings | Chart


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]


def as_page(
    title: str, subtitle: str, sections: Sequence[Section], refresh: float | None = None
) -> str:
    """All text is escaped. With `refresh`, a browser reloads the page every so many seconds."""
    environment = _environment()
    script = environment.loader.get_source(environment, "sort.js")[0]
    page: str = environment.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        sections=[section for section in sections if section.parts],
        refresh=refresh and max(round(refresh), 1),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page


def _can_wrap(cell: str) -> bool:
    """On a phone. A browser would break a name or a date at its hyphen."""
    return len(cell) > 24 and " " in cell and not re.search(r"\w-\w", cell)


def _shown(value: Any) -> Any:
    # Markup is a str that is already safe, and must keep its type.
    if isinstance(value, str) and not hasattr(value, "__html__"):
        return "\n".join(map(blocks.escape_controls, value.split("\n")))
    return value


@cache
def _environment() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("fourfold.present"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        svg=svg,
        isnan=math.isnan,
        amount=blocks.amount,
        percent=blocks.percent,
        colours=charts.COLOURS,
        can_wrap=_can_wrap,
        partial=charts.PARTIAL,
        kind=lambda part: type(part).__name__,
        version=__version__,
    )
    return environment
