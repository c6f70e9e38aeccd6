"""The result of `to_dict()` as JSON, and as CSV with one value a row."""

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from fourfold.metrics.names import bracketed
from fourfold.present.blocks import escape_controls, key_text

T = TypeVar("T")
Summary = dict[str, Any]
"""What `to_dict()` gives: only the values that JSON has."""

_COLUMNS = (
    "group", "metric", "a", "b", "value", "low", "high", "p_value", "bound_low", "bound_high",
    "verdict", "text", "baseline", "change", "change_low", "change_high",
)  # fmt: skip


def finite(value: T) -> T | None:
    """None in place of a number that JSON cannot hold."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def json_pairs(ends: Mapping[Any, Iterable[float]]) -> dict[str, list[float | None]]:
    return {str(name): [finite(end) for end in pair] for name, pair in ends.items()}


def as_json(summary: Mapping[str, object]) -> str:
    # Escaping all but ASCII keeps control codes out of terminals, whatever their encoding.
    return json.dumps(summary, allow_nan=False).replace("\x7f", "\\u007f")


def as_csv(summary: Mapping[str, Any]) -> str:
    rows = list(_rows(summary))
    used = set().union(*rows)
    columns = [column for column in _COLUMNS if column in used]
    return csv_text([columns, *(map(row.get, columns) for row in rows)]).removesuffix("\n")


def csv_text(lines: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(spreadsheet_cell, line) for line in lines)
    return text.getvalue()


def spreadsheet_cell(value: object) -> object:
    """Text that a spreadsheet will not run. Some split cells at semicolons, whatever the quotes."""
    if not isinstance(value, str):
        return value
    return ";".join(
        f"'{part}" if part.lstrip(' "').startswith(("=", "+", "-", "@")) else part
        for part in escape_controls(value).split(";")
    )


def _rows(summary: Mapping[str, Any]) -> Iterator[dict[str, object]]:
    skipped = summary["skipped"]
    yield {"metric": "rows_read", "value": summary["rows"] + sum(skipped.values())}
    yield {"metric": "rows_counted", "value": summary["rows"]}
    yield {"metric": "rows_skipped", "value": sum(skipped.values())}
    for reason, count in skipped.items():
        yield {"metric": f"rows_skipped{bracketed(reason)}", "value": count}
    if summary.get("level") is not None:
        yield {"metric": "level", "value": summary["level"]}
    if summary.get("independent", "rows") != "rows":
        yield {"metric": "independent", "text": summary["independent"]}
    if "title" in summary:
        yield {"metric": "title", "text": summary["title"]}
    if baseline := summary.get("baseline"):
        yield {"metric": "baseline_rows", "value": baseline["rows"]}
        yield from ({"metric": "baseline_test", "text": x} for x in [baseline["test"]] if x)
    yield from _values(summary)
    cells = summary.get("cells") or (
        (truth, pred, count)
        for truth, row in zip(summary["labels"], summary.get("matrix") or (), strict=False)
        for pred, count in zip(summary["labels"], row, strict=True)
        if count
    )
    for truth, pred, count in cells:
        yield {"metric": f"matrix{bracketed(truth)}{bracketed(pred)}", "value": count}
    for group in summary.get("groups", ()):
        where = {"group": key_text(group["key"], most=2**31)}
        yield where | {"metric": "rows_counted", "value": group["rows"]}
        yield from (where | row for row in _values(group))
    for period in summary.get("trend", ()):
        where = {"group": key_text(period["key"], most=2**31)}
        yield where | {"metric": "partial", "value": int(period["partial"])}
        if len(summary["groups"][0]["key"]) > 1:
            yield where | {"metric": "rows_counted", "value": period["rows"]}
            yield from (where | row for row in _values(period))
    for result in summary.get("requirements", ()):
        where = {"group": key_text(result["group"], most=2**31)} if result["group"] else {}
        columns = ("value", "low", "high", "verdict", "baseline")
        found = {column: result[column] for column in columns if column in result}
        yield where | {"metric": result["requirement"]} | found
    if "explanation" in summary:
        for paragraph in summary["explanation"].split("\n\n"):
            yield {"metric": "explanation", "text": " ".join(paragraph.split())}


def _values(part: Mapping[str, Any]) -> Iterator[dict[str, object]]:
    intervals, bounds = part.get("intervals", {}), part.get("bounds", {})
    for name, value in part["metrics"].items():
        row = {"metric": f"estimated {name}" if part.get("estimated") else name, "value": value}
        if name in intervals:
            row["low"], row["high"] = intervals[name]
        if name in bounds:
            row["bound_low"], row["bound_high"] = bounds[name]
        if name in (baseline := part.get("baseline", {})).get("metrics", ()):
            row |= {"baseline": baseline["metrics"][name], "change": baseline["changes"][name]}
            if name in baseline["intervals"]:
                row["change_low"], row["change_high"] = baseline["intervals"][name]
        if "a" in part:
            row |= {side: part[side]["metrics"][name] for side in "ab"}
            row["p_value"] = part["p_values"].get(name)
        yield row
    # A comparison of two models, whose values above are B's less A's, has these too.
    yield from (
        {"metric": name, "value": part[name]} for name in ("fixed", "broke") if name in part
    )
    if test := part.get("mcnemar"):
        yield {"metric": "mcnemar", "value": test["statistic"], "p_value": test["p_value"]}
