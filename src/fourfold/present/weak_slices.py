"""What a search for weak slices found, in each format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fourfold.errors import listed, shown
from fourfold.present.blocks import Block, TextTable, amount, counted, key_text, number, opening
from fourfold.present.data import as_json, csv_text, finite
from fourfold.present.text import as_markdown, as_text
from fourfold.tally.settings import whole_number


@dataclass(frozen=True)
class SliceSearch:
    rows: int
    skipped: Mapping[str, int]
    independent: str
    metric: str
    value: float
    level: float
    among: Sequence[str]
    left_out: Mapping[str, str]
    """The reason for each column."""
    tested: int
    slices: Sequence[Any]


def render_slices(found: SliceSearch, top: int, format: str) -> str:
    slices = found.slices[: whole_number("--top", top, least=1)]
    if format == "json":
        entries = [
            {"key": {name: finite(part) for name, part in x.key.items()}, "rows": x.rows}
            | {"value": x.value, "shortfall": x.shortfall, "q_value": x.q_value}
            for x in slices
        ]
        totals = {"value": finite(found.value), "found": len(found.slices), "slices": entries}
        return as_json(vars(found) | totals) + "\n"
    if format == "csv":
        lines = ([key_text(x.key, 2**31), x.rows, x.value, x.shortfall, x.q_value] for x in slices)
        return csv_text([["slice", "rows", "value", "shortfall", "q_value"], *lines])
    return (as_text if format == "text" else as_markdown)(_blocks(found, slices)) + "\n"


def _blocks(found: SliceSearch, slices: Sequence[Any]) -> list[Block]:
    searched = (
        f"Over all rows, {found.metric} is {number(found.value)}. "
        f"{counted(found.tested, 'slice')} of {listed(found.among, 30) or 'no column'} were large "
        f"enough to test. The tests take {found.independent} as independent."
    )
    blocks: list[Block] = [opening(found.rows, found.skipped), searched]
    if slices:
        rows = [
            [
                key_text(x.key),
                amount(x.rows),
                number(x.value),
                number(x.shortfall),
                f"{x.q_value:.1g}",
            ]
            for x in slices
        ]
        some = f": the first {len(slices):,} of {len(found.slices):,}" * (slices != found.slices)
        header = ["slice", "rows", found.metric, "worse by", "q-value"]
        blocks.append(TextTable(f"Weak slices, by their excess errors{some}", header, rows))
        blocks.append(
            f"On average, {100 * (1 - found.level):.3g}% or less of such a list is chance."
        )
    elif found.tested:
        blocks.append("No slice is weaker than chance explains.")
    else:
        blocks[1] = (
            "Nothing was tested: no column to search has a value with 30 rows that "
            f"{found.metric} is a share of."
        )
    if found.left_out:
        reasons = (f"  {shown(column)}, since {why}" for column, why in found.left_out.items())
        blocks.append("\n".join(["Left out:", *reasons]))
    return blocks
