"""Any kind as plain data: the JSON form, a flat dict for loggers, and keyed Arrow tables."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fourfold.core import slices
from fourfold.core.gates import json_key
from fourfold.core.presenter import Presenter
from fourfold.core.reader import AnyReader, R
from fourfold.core.review import views
from fourfold.core.review.baseline import baseline_summary
from fourfold.errors import FourfoldError, shown
from fourfold.metrics.counts import Array
from fourfold.metrics.names import MetricName
from fourfold.present.data import Summary, finite, json_pairs
from fourfold.tally.header import Header

_FIRST_KEYS = (
    "key", "multilabel", "rows", "skipped", "labels", "names", "positive", "matrix", "cells",
    "matrices", "a", "b", "metrics", "bounds", "level", "independent", "intervals",
)  # fmt: skip
_LAST_KEYS = ("groups", "gaps", "worst_slices")
_UNLOGGABLE = re.compile(r"[^\w.\- ]+")


def summarize(presenter: Presenter[R]) -> Summary:
    reader, level, names = presenter.reader, presenter.level, presenter.summary_names(False)
    estimates = {name: reader.estimate(name) for name in names}
    summary: Summary = {
        "rows": reader.rows,
        "skipped": dict(reader.header.skipped),
        "labels": list(reader.header.labels),
        "level": level,
        "metrics": {str(name): finite(each.value) for name, each in estimates.items()},
        "intervals": {} if level is None else json_pairs(reader.intervals(names, level)),
    }
    if level is not None:
        summary["independent"] = reader.independent
        if reasons := {str(x): y for x in names if (y := reader.why_no_interval(x))}:
            summary["without_interval"] = reasons
    if (settings := reader.header.settings).names:
        summary["names"] = [str(settings.name_of(label)) for label in reader.header.labels]
    if bounds := {x: each[1:] for x, each in estimates.items() if x.metric.needs == "scores"}:
        summary["bounds"] = json_pairs(bounds)
    summary["groups"] = _groups(presenter) if reader.header.groups else []
    presenter.add_details(summary)
    if reader.header.groups and reader.defaults("gaps"):
        _add_weak_groups(summary, reader)
    if presenter.baseline is not None:
        summary["baseline"] = baseline_summary(reader, presenter.baseline, names, level)
    if (periods := views.over_time(reader)) is not None:
        _add_trend(summary, replace(presenter, reader=periods))
    summary["groups"] = list(map(_in_order, summary["groups"]))
    return _in_order(summary)


def _in_order(entry: Summary) -> Summary:
    first = {key: entry[key] for key in _FIRST_KEYS if key in entry}
    middle = {key: value for key, value in entry.items() if key not in _LAST_KEYS}
    return first | middle | {key: entry[key] for key in _LAST_KEYS if key in entry}


def json_lists(values: Array) -> Any:
    """Nested lists, with None for what is not finite."""
    known = np.isfinite(values)
    if not known.all():
        values = values.astype(object)
        values[~known] = None
    return values.tolist()


def _groups(presenter: Presenter[R]) -> list[Summary]:
    reader, level, names = presenter.reader, presenter.level, presenter.summary_names(True)
    header, estimates = reader.header, reader.by_group(names)
    tables = {"metrics": {name: each[0] for name, each in estimates.items()}}
    if level is not None:
        slow_too = bool(presenter.chosen) or len(header.groups) <= presenter.MOST_RESAMPLED_GROUPS
        tables["intervals"] = slices.group_intervals(reader, names, level, slow_too)
    if bounds := {x: each[1:].T for x, each in estimates.items() if x.metric.needs == "scores"}:
        tables["bounds"] = bounds
    entries: list[Summary] = [
        {"key": json_key(header.named_key(key)), "rows": rows}
        for key, rows in zip(header.groups, reader.tally.group_rows().tolist(), strict=True)
    ]
    for field, columns in tables.items():
        keys = list(map(str, columns))
        for entry, *row in zip(entries, *map(json_lists, columns.values()), strict=True):
            entry[field] = dict(zip(keys, row, strict=True))
    return entries


def _add_trend(summary: Summary, presenter: Presenter[R]) -> None:
    timeline, header = views.timeline(presenter.reader), presenter.reader.header
    assert header.hints.periods is not None
    summary["periods"] = {
        x: getattr(header.hints.periods, x) for x in ("column", "every", "timezone")
    }
    mark = {"estimated": True} if summary.get("estimated") else {}
    summary["trend"] = [
        entry | {"partial": timeline[key].is_partial} | mark
        for (key,), entry in zip(header.groups, _groups(presenter), strict=True)
        if key in timeline
    ]


def _add_weak_groups(summary: Summary, reader: AnyReader) -> None:
    def key_of(key: Any) -> dict[str, object]:
        return json_key(reader.header.named_key(key))

    summary["gaps"] = {}
    for name, gap in slices.gaps(reader, [], 1).items():
        entry = summary["gaps"][name] = {field: finite(x) for field, x in vars(gap).items()}
        for end in ("lowest", "highest"):
            entry[end] = None if math.isnan(gap.difference) else key_of(getattr(gap, end))
    lead = reader.defaults("groups")[0]
    summary["worst_slices"] = [
        {"key": key_of(part.key), "rows": part.rows, str(lead): part.value}
        for part in slices.worst(reader, lead, 10, None, tested=False)
        if part.shortfall > 0
    ]


def logger_key(name: MetricName) -> str:
    """A name in the characters that loggers accept: fbeta_beta_2.macro, recall/cat."""
    bare = _UNLOGGABLE.sub("_", str(MetricName(name.metric, name.arguments)).replace(" ", ""))
    average = f".{name.average}" if name.average else ""
    return bare.rstrip("_") + average + ("" if name.label is None else f"/{_step(name.label)}")


def _step(text: object) -> str:
    """One step of a key's path. Some loggers make a file of each key, so it is never `..`."""
    step = _UNLOGGABLE.sub("_", str(text))
    return step if step.strip(". ") else "_" * max(len(step), 1)


def group_paths(header: Header) -> list[str]:
    """Each group's part of a logger's key: region/EU."""
    keys = map(header.named_key, header.groups)
    return ["/".join(_step(step) for pair in key.items() for step in pair) for key in keys]


def flat_dict(
    reader: AnyReader, names: Sequence[MetricName], prefix: str, groups: bool
) -> dict[str, float]:
    """The defined values as floats. Keys that would coincide are numbered."""
    if not isinstance(prefix, str):
        raise FourfoldError(f'prefix is {shown(prefix)}. It must be text, such as "val/".')
    values = [(logger_key(name), reader.estimate(name).value) for name in names]
    if groups:
        paths = group_paths(reader.header)
        for name, each in reader.by_group(names).items():
            stem = logger_key(name)
            values += zip([f"{path}/{stem}" for path in paths], each[0].tolist(), strict=True)
    flat: dict[str, float] = {}
    for stem, value in values:
        key, copies = prefix + stem, 1
        while key in flat:
            copies += 1
            key = f"{prefix}{stem}_{copies}"
        flat[key] = float(value)
    return {key: value for key, value in flat.items() if math.isfinite(value)}


def arrow_column(values: Sequence[object]) -> Any:
    """Labels or keys in their own type or, where Arrow has none that holds them all, as text."""
    import pyarrow as pa

    for kind in (None, pa.uint64()):
        with suppress(pa.ArrowException, OverflowError, TypeError):
            return pa.array(values, kind if values else pa.int64())
    return pa.array([None if value is None else str(value) for value in values])


def keyed_table(header: Header, codes: Array, columns: Mapping[str, object]) -> Any:
    """An Arrow table of the columns, after one for each part of the key of each row's group."""
    import pyarrow as pa

    keys: dict[str, object] = {}
    for at, name in enumerate(header.group_columns):
        while name in columns or name in keys:
            name = f"by_{name}"
        keys[name] = arrow_column([key[at] for key in header.groups]).take(codes)
    return pa.table({**keys, **columns})
