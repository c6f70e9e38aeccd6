"""A monitor's status in words, for the terminal and the page."""

import datetime
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from fourfold.core.report import summary_of
from fourfold.core.snapshot import AnySnapshot, MetricSnapshot, presenter_of, reader_of
from fourfold.errors import FourfoldError
from fourfold.io.times import length_text
from fourfold.live.alerting.alert import moment
from fourfold.live.locked_state import refuted_notice, unmatched_notice
from fourfold.live.settings import MonitorSettings
from fourfold.live.status import Readout, Status, listed_metrics, shown_metrics
from fourfold.live.window_view import value_or_nan
from fourfold.live.windows.spec import SECOND
from fourfold.metrics.names import MetricName, Names
from fourfold.present import blocks
from fourfold.present.blocks import Block, counted, label_text, number, opening, percent
from fourfold.present.data import Summary

_SHOWN_CLASSES = 8
_SHOWN_ALERTS = 10


def status_lines(settings: MonitorSettings, status: Status) -> list[str]:
    spec, name_of, name = settings.spec, settings.counting.settings.name_of, settings.policy.name
    window = f"Window of {spec}" if name is None else f"{name}, window of {spec}"
    if status.start is None:
        lines = [f"{window}: no prediction yet.{_staleness(status)}"]
        if status.waiting_labels:
            labels = counted(status.waiting_labels, "label")
            lines.append(f"Waiting: {labels}. Another worker may hold the predictions.")
        return lines + _losses(status)
    lines = [f"{window}: {_edges(status.start, status.end)}.{_staleness(status)}"]
    if status.coverage < 1 or status.pending or status.waiting_labels:
        awaits = " This window awaits its labels." * awaits_labels(status)
        lines.append(
            f"Coverage {percent(status.coverage)}. Waiting: {status.pending:,} predictions, "
            f"{status.waiting_labels:,} labels.{awaits}"
        )
    if status.labelled_age:
        edges = _edges(status.labelled_start, status.labelled_end)
        age, coverage = age_text(settings, status), percent(status.labelled_coverage or 0)
        lines.append(f"Newest window with its labels in: {edges}, {age} ago, coverage {coverage}.")
    if status.mix:
        largest = sorted(status.mix.items(), key=lambda pair: -pair[1])
        shares = [
            f"{label_text(name_of(label), 24)} {percent(x)}"
            for label, x in largest[:_SHOWN_CLASSES]
        ]
        shares += ["..."] * (len(largest) > _SHOWN_CLASSES)
        drift = f" Drift from the baseline: {percent(status.drift)}." if status.drift >= 0 else ""
        lines.append(f"Predicted: {', '.join(shares)}.{drift}")
    if status.late:
        lines.append(f"{status.late:,} events were older than the window when they came.")
    lines += [f"The {name} has too many groups to keep them apart." for name in status.ungrouped]
    return lines + _losses(status)


def _edges(start: datetime.datetime | int | None, end: datetime.datetime | int | None) -> str:
    return f"{'rows ' * isinstance(start, int)}{moment(start)} to {moment(end)}"


def awaits_labels(status: Status) -> bool:
    return status.coverage == 0 and status.pending > 0


def age_text(settings: MonitorSettings, status: Status) -> str:
    unit = 1 if settings.spec.in_rows else SECOND
    return settings.spec.text(round((status.labelled_age or 0) * unit))


def doubts(readout: Readout) -> list[str]:
    """Why the numbers may not be what they seem."""
    found = [unmatched_notice()] * readout.status.unmatched
    if readout.status.estimate_trusted is False:
        found.append(refuted_notice(readout.check))
    return found


def _losses(status: Status) -> list[str]:
    lost = f"LOST: {counted(status.lost, 'event')} left the source unread."
    gaps = f"LOST: {counted(status.gaps, 'gap')} in the source, of unknown size."
    troubles = [f"TROUBLE: {blocks.escape_controls(text)}" for text in status.troubles]
    return [lost] * bool(status.lost) + [gaps] * bool(status.gaps) + troubles


def _staleness(status: Status) -> str:
    silence = length_text(max(int(status.idle_seconds), 1) * SECOND)
    return f" STALE: nothing has come for {silence}." if status.stale else ""


def alert_lines(status: Status) -> list[str]:
    more = len(status.alerts) - _SHOWN_ALERTS
    lines = (f"{alert}. Now {number(alert.present)}." for alert in status.alerts[:_SHOWN_ALERTS])
    return [*lines, *[f"And {more:,} more."] * (more > 0)]


def comparison(readout: Readout, names: Sequence[MetricName]) -> list[Block]:
    """The window's metrics beside their estimates, the last labelled ones, and those of all."""
    total, status = readout.total, readout.status
    columns: dict[str, AnySnapshot | None] = {
        "window": readout.window,
        "estimated": readout.estimate,
        "labelled": readout.labelled if status.labelled_age else None,
        "total": total,
    }
    shown = {title: snapshot for title, snapshot in columns.items() if snapshot is not None}
    rows = [["rows", *(f"{each.rows:,}" for each in shown.values())]]
    rows += [
        [str(name), *(metric_text(each, name) for each in shown.values())]
        for name in shown_metrics(readout, names)
    ]
    found: list[Block] = [blocks.TextTable("", ["", *shown], rows)]
    if readout.estimate is not None and status.estimate_trusted is not False:
        tested = (
            "The newest labels bear that out."
            if status.estimate_trusted
            else "Too few labels are in to test that."
        )
        found.append(
            f"The estimate assumes that a score means what it did in the baseline. {tested}"
        )
    return [*found, f"In all: {opening(total.rows, total.skipped)}."]


def summary(
    settings: MonitorSettings, readout: Readout, names: Sequence[MetricName]
) -> list[Block]:
    """All that a terminal shows."""
    alerts = alert_lines(readout.status)
    return [
        "\n".join(status_lines(settings, readout.status)),
        *comparison(readout, names),
        *(f"WARNING: {doubt}" for doubt in doubts(readout)),
        *["\n".join(alerts)] * bool(alerts),
    ]


def as_plain(settings: MonitorSettings, readout: Readout, names: Sequence[MetricName]) -> Summary:
    """All that JSON shows."""
    figures = readout.status.to_dict()
    edges = {key: figures.pop(key) for key in ("start", "end")}
    about = {key: figures.pop(f"labelled_{key}") for key in ("start", "end", "age", "coverage")}
    names = listed_metrics(readout.total, names) if names else []
    labelled, estimate, trust = readout.labelled, readout.estimate, figures.pop("estimate_trusted")
    return {
        **({} if settings.policy.name is None else {"name": settings.policy.name}),
        "window": edges | _as_dict(readout.window, names),
        "labelled": labelled and about | _as_dict(labelled, names),
        "estimated": estimate and {"trusted": trust} | _as_dict(estimate, names),
        "total": _as_dict(readout.total, names),
        **figures,
    }


def _as_dict(snapshot: MetricSnapshot[Any], names: Sequence[MetricName]) -> Summary:
    """A metric that these rows cannot give, as for a label that has left, is null."""
    chosen: Names = answered(snapshot, names) or (["rows"] if names else None)
    # A stream is looked at again and again, which tests of significance do not allow for.
    found = summary_of(presenter_of(snapshot, chosen), with_findings=False)
    if names:
        found["metrics"] = {str(x): found["metrics"].get(str(x)) for x in names}
    return found


def metric_text(snapshot: AnySnapshot, name: MetricName) -> str:
    return number(value_or_nan(reader_of(snapshot), name))


def answered(snapshot: MetricSnapshot[Any], names: Sequence[MetricName]) -> list[MetricName]:
    """The names that these rows can give: not, for one, those of a label that has left."""
    found = []
    for name in names:
        with suppress(FourfoldError):
            snapshot.metric(name)
            found.append(name)
    return found
