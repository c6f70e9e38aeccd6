"""The one report, page and explanation, which each kind's presenter fills in."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from fourfold.core.gates import Gates, gate_blocks, gate_records
from fourfold.core.presenter import Presenter
from fourfold.core.review import views
from fourfold.core.review.baseline import baseline_blocks
from fourfold.core.review.findings import findings_of, nothing_found
from fourfold.core.summary import summarize
from fourfold.core.wording import RemarkKind
from fourfold.errors import FourfoldError, listed, shown
from fourfold.present.blocks import Block, Bullets, Heading, TextTable, label_text, opening
from fourfold.present.data import Summary, as_csv, as_json
from fourfold.present.page import Findings, Glossary, Notice, Part, Section, Tiles, as_page
from fourfold.present.text import as_markdown, as_text
from fourfold.tally.header import MOST_SOURCES

AnyPresenter: TypeAlias = Presenter[Any]

FORMATS = ("text", "json", "csv", "markdown")
_GROUPS_ON_A_PAGE, _TREND_CHARTS, _CROSSED_CHARTS = 200, 4, 2
_TONES: dict[RemarkKind, str] = {"failed": "failed", "improvement": "passed", "untested": ""}


def report_blocks(presenter: AnyPresenter) -> list[Block]:
    return [opening(presenter.reader.rows, presenter.reader.header.skipped), *_body(presenter)]


def _body(presenter: AnyPresenter) -> list[Block]:
    presenter = _with_level(presenter, for_page=False)
    if not presenter.reader.rows:
        return [_nothing_counted(presenter)]
    found: list[Block] = [*presenter.lead(), presenter.metric_table()]
    found += [presenter.interval_notes()] if presenter.level else []
    found += [*_against_baseline(presenter), *presenter.tables()]
    periods, groups, both = _views(presenter)
    for each in filter(None, (periods, groups, both)):
        found += _group_tables(each, is_pooled=each is groups and both is not None)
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
    """`lead` goes above the kind's sections.

    A page with one is a stream's. It is looked at again and again, so that tests would soon claim
    something by chance, and its findings are only those that need none.
    """
    reader, lead = presenter.reader, list(lead)
    presenter = replace(_with_level(presenter, for_page=True), top=_GROUPS_ON_A_PAGE)
    subtitle = _origin(presenter) + (presenter.subtitle() if reader.rows else "")
    if not lead:
        remarks = findings_of(presenter, gates)
    else:
        remarks = [*presenter.cautions()] if reader.rows else []
    findings = Findings(Notice(x.text, _TONES.get(x.kind, "inconclusive")) for x in remarks)
    if not (findings or lead) and reader.rows and presenter.JUDGES:
        findings.append(Notice(nothing_found(presenter, gates), ""))
    if reader.rows:
        first, *rest = _sections(presenter)
    else:
        first, rest = Section("", [Notice(_nothing_counted(presenter))]), []
    sections = [*lead, Section("", [findings] if findings else []), first]
    sections += [] if gates is None else [Section("", gate_blocks(gates))]
    heading = str(title or presenter.title or presenter.TITLE)
    return as_page(heading, subtitle, [*sections, *rest], refresh)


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
        blocks: list[Block] = [Heading(presenter.title or presenter.TITLE), _origin(presenter)]
        blocks += [] if threshold is None else [f"At the chosen threshold, {threshold!r}:"]
        if remarks := findings_of(presenter, gates):
            blocks.append(Bullets("\n".join(remark.text for remark in remarks)))
        elif presenter.reader.rows and presenter.JUDGES:
            blocks.append(nothing_found(presenter, gates))
        blocks += [*_body(presenter), *paragraphs, *([] if gates is None else gate_blocks(gates))]
        return (as_text if format == "text" else as_markdown)(blocks) + "\n"
    summary = summary_of(presenter, gates, with_findings=format == "json")
    if presenter.title:
        summary["title"] = presenter.title
    if threshold is not None:
        summary["threshold"] = threshold
    if gates is not None:
        summary |= {"verdict": gates.verdict, "requirements": gate_records(gates)}
    if explain:
        summary["explanation"] = "\n\n".join(paragraphs)
    return (as_json if format == "json" else as_csv)(summary) + "\n"


def summary_of(
    presenter: AnyPresenter, gates: Gates | None = None, with_findings: bool = True
) -> Summary:
    summary = summarize(_with_level(presenter, for_page=False))
    if with_findings:
        summary["findings"] = [remark._asdict() for remark in findings_of(presenter, gates)]
    return summary


def _origin(presenter: AnyPresenter) -> str:
    """A line for each of source, filter, period and rows that is known."""
    header, lines = presenter.reader.header, []
    for title, texts, between in (
        ("Source", header.hints.sources, ", "),
        ("Filter", header.hints.filters, "; "),
    ):
        if names := [label_text(text, 80) for text in texts[: MOST_SOURCES - 1]]:
            lines.append(f"{title}: {between.join(names)}{' and more' * (len(texts) > len(names))}")
    if period := views.period_text(header):
        lines.append(f"Period: {period}")
    return "\n".join([*lines, opening(presenter.reader.rows, header.skipped)])


def _views(presenter: AnyPresenter) -> list[AnyPresenter | None]:
    """By period alone, by the other columns alone, and by both. Each is None if there is none."""
    readers = [views.over_time(presenter.reader), views.across_time(presenter.reader)]
    readers.append(presenter.reader if all(readers) else None)
    return [reader and replace(presenter, reader=reader) for reader in readers]


def _group_tables(presenter: AnyPresenter, is_pooled: bool = False) -> Iterator[TextTable]:
    for table in presenter.group_tables():
        title = f"{table.title}, all periods together" if is_pooled else table.title
        yield replace(table, title=title, wide=True)


def _against_baseline(presenter: AnyPresenter) -> list[Block]:
    if (baseline := presenter.baseline) is None:
        return []
    names, level = presenter.headline, presenter.level
    return baseline_blocks(presenter.reader, baseline, names, level, presenter.digits)


def _sections(presenter: AnyPresenter) -> list[Section]:
    notes = [presenter.interval_notes()] if presenter.level else []
    periods, groups, both = _views(presenter)
    over_time: list[Part] = []
    by_group: list[Part] = []
    if periods is not None:
        over_time += periods.trend_charts(periods.tile_names()[:_TREND_CHARTS])
        if both is not None:
            names = both.chosen or both.reader.defaults("charts")
            over_time += both.trend_charts(names[:_CROSSED_CHARTS])
        tables = [table for each in filter(None, (periods, both)) for table in _group_tables(each)]
        over_time += _with_legend(tables)
    if groups is not None:
        by_group += groups.group_charts()
        by_group += _with_legend(list(_group_tables(groups, is_pooled=both is not None)))
    return [
        Section("", [Tiles(list(presenter.tiles())), *presenter.notices(), *notes]),
        Section("Baseline", _against_baseline(presenter)),
        Section("Over time", over_time),
        *presenter.sections(),
        Section("Groups", by_group),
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
