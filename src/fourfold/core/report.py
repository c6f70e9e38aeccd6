"""The one report, page and explanation, which each kind's presenter fills in."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from fourfold.core.gates import Gates, gate_records, gate_table
from fourfold.core.presenter import Presenter
from fourfold.core.summary import summarize
from fourfold.errors import FourfoldError, listed, shown
from fourfold.present.blocks import Block, TextTable, opening
from fourfold.present.data import Summary, as_csv, as_json
from fourfold.present.page import Glossary, Notice, Part, Section, Tiles, as_page
from fourfold.present.text import as_markdown, as_text

AnyPresenter: TypeAlias = Presenter[Any]

FORMATS = ("text", "json", "csv", "markdown")
_GROUPS_ON_A_PAGE = 200


def report_blocks(presenter: AnyPresenter) -> list[Block]:
    presenter, reader = _with_level(presenter, for_page=False), presenter.reader
    found: list[Block] = [opening(reader.rows, reader.header.skipped)]
    if not reader.rows:
        return [*found, _nothing_counted(presenter)]
    found += [*presenter.lead(), presenter.metric_table()]
    found += [presenter.interval_notes()] if presenter.level else []
    found += presenter.tables()
    if reader.header.groups:
        found += presenter.group_tables()
    return _with_legend(found)


def explanation(presenter: AnyPresenter) -> list[str]:
    if not presenter.reader.rows:
        return ["No rows were counted, so there is nothing to explain yet."]
    return presenter.explanation()


def html_page(
    presenter: AnyPresenter,
    *,
    gates: Gates | None = None,
    title: str | None = None,
    lead: Iterable[Section] = (),
    refresh: float | None = None,
) -> str:
    """`lead` goes above the kind's sections, and the verdicts of `gates` after the first one."""
    reader = presenter.reader
    presenter = replace(_with_level(presenter, for_page=True), top=_GROUPS_ON_A_PAGE)
    subtitle = opening(reader.rows, reader.header.skipped)
    if reader.rows:
        subtitle += presenter.subtitle()
        first, *rest = _sections(presenter)
    else:
        first, rest = Section("", [Notice(_nothing_counted(presenter))]), []
    if gates is not None:
        rest.insert(0, Section("", [replace(gate_table(gates), sortable=False, wide=True)]))
    return as_page(str(title or presenter.TITLE), subtitle, [*lead, first, *rest], refresh)


def formatted(
    presenter: AnyPresenter,
    format: str,
    explain: bool = False,
    gates: Gates | None = None,
    threshold: float | None = None,
) -> str:
    """A command's whole output, which ends in a newline and is safe to print."""
    if format not in FORMATS:
        raise FourfoldError(f"format is {shown(format)}. Use one of {listed(FORMATS)}.")
    paragraphs = explanation(presenter) if explain else []
    if format in ("text", "markdown"):
        verdicts = [] if gates is None else [gate_table(gates)]
        chosen = [] if threshold is None else [f"At the chosen threshold, {threshold!r}:"]
        blocks = [*chosen, *report_blocks(presenter), *paragraphs, *verdicts]
        return (as_text if format == "text" else as_markdown)(blocks) + "\n"
    summary = summary_of(presenter)
    if threshold is not None:
        summary["threshold"] = threshold
    if gates is not None:
        summary |= {"verdict": gates.verdict, "requirements": gate_records(gates)}
    if explain:
        summary["explanation"] = "\n\n".join(paragraphs)
    return (as_json if format == "json" else as_csv)(summary) + "\n"


def summary_of(presenter: AnyPresenter) -> Summary:
    return summarize(_with_level(presenter, for_page=False))


def _sections(presenter: AnyPresenter) -> list[Section]:
    notes = [presenter.interval_notes()] if presenter.level else []
    groups: list[Part] = []
    if presenter.reader.header.groups:
        groups += presenter.group_charts()
        for block in _with_legend(list(presenter.group_tables())):
            groups.append(replace(block, wide=True) if isinstance(block, TextTable) else block)
    return [
        Section("", [Tiles(list(presenter.tiles())), *presenter.notices(), *notes]),
        *presenter.sections(),
        Section("Groups", groups),
        Section("In plain words", [Glossary(presenter.explanation())]),
    ]


def _with_level(presenter: AnyPresenter, for_page: bool) -> AnyPresenter:
    return replace(presenter, level=presenter.level or presenter.usual_level(for_page))


def _nothing_counted(presenter: AnyPresenter) -> str:
    return f"No rows were counted, so every {presenter.VALUE_NOUN} is undefined."


def _with_legend(blocks: Sequence[Block]) -> list[Block]:
    """With a word on ~ after the last table that has one."""
    found = list(blocks)
    for at, table in reversed(list(enumerate(blocks))):
        if isinstance(table, TextTable) and any(
            cell.startswith("~") for row in table.rows for cell in row[table.left :]
        ):
            legend = "~ marks an approximate value. Its bounds are in the JSON and CSV forms."
            return [*found[: at + 1], legend, *found[at + 1 :]]
    return found
