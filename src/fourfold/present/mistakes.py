"""The rows behind cells of the matrix, in each of the command line's formats."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fourfold.inputs.labels import KeyPart, Label
from fourfold.present.blocks import Block, TextTable, counted, key_text, label_text, opening
from fourfold.present.data import as_json, csv_text, finite
from fourfold.present.text import as_markdown, as_text

_WIDEST = 80


class Row(NamedTuple):
    file: str
    number: int
    confidence: float
    score: float
    values: Sequence[object]

    def order(self) -> tuple[float, str, int]:
        return -self.confidence, self.file, self.number


class CellRows(NamedTuple):
    truth: Label
    pred: Label
    total: int
    rows: Sequence[Row]
    group: Mapping[str, KeyPart]


@dataclass(frozen=True)
class Mistakes:
    rows: int
    skipped: Mapping[str, int]
    wrong: int
    columns: Sequence[str]
    scored: bool
    cells: Sequence[CellRows]
    by: Sequence[str]


def render_mistakes(found: Mistakes, format: str) -> str:
    """The whole output, which ends in a newline and is safe to print."""
    if format == "json":
        return as_json(_as_dict(found)) + "\n"
    header = ["file", "row", *(["score"] if found.scored else []), *found.columns]
    if format != "csv":
        return (as_text if format == "text" else as_markdown)(_blocks(found, header)) + "\n"
    lines: list[Sequence[object]] = [[*found.by, "truth", "pred", *header]]
    for truth, pred, _, rows, group in found.cells:
        cell = [*group.values(), truth, pred]
        for row in rows:
            score = [row.score] if found.scored else []
            lines.append([*cell, row.file, row.number, *score, *map(_plain, row.values)])
    return csv_text(lines)


def _plain(value: object) -> object:
    """A cell of any Arrow type as JSON can hold it."""
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if isinstance(value, dict):
        return {str(key): _plain(part) for key, part in value.items()}
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return finite(value) if value is None or isinstance(value, int | float | str) else str(value)


def _as_dict(found: Mistakes) -> dict[str, object]:
    def entry(row: Row) -> dict[str, object]:
        score = finite(row.score) if found.scored else None
        columns = dict(zip(found.columns, map(_plain, row.values), strict=True))
        return {"file": row.file, "row": row.number, "score": score, "columns": columns}

    cells = [
        ({"group": _plain(group)} if group else {})
        | {"truth": truth, "pred": pred, "count": total, "rows": [entry(row) for row in rows]}
        for truth, pred, total, rows, group in found.cells
    ]
    counts = {"rows": found.rows, "skipped": dict(found.skipped), "mistakes": found.wrong}
    return counts | {"cells": cells}


def _shortened(value: object) -> str:
    text = "" if value is None else str(_plain(value))
    return text if len(text) <= _WIDEST else f"{text[: _WIDEST - 3]}..."


def _blocks(found: Mistakes, header: list[str]) -> Iterator[Block]:
    yield f"{opening(found.rows, found.skipped)}. {counted(found.wrong, 'mistake')}."
    for truth, pred, total, rows, group in found.cells:
        title = f"Truth {label_text(truth)}, predicted {label_text(pred)}"
        title += f", where {key_text(group)}" * bool(group) + f": {counted(total, 'row')}"
        if len(rows) < total:
            title += f", the {'most confident' if found.scored else 'first'} {len(rows):,}"
        lines = []
        for row in rows:
            score = [f"{row.score:.6g}"] if found.scored else []
            lines.append([row.file, str(row.number), *score, *map(_shortened, row.values)])
        yield TextTable(title, header, lines, left=len(header)) if rows else title
