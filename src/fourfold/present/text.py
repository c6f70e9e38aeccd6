"""A report's blocks for a terminal, as Markdown, and for a notebook."""

import html
import re
import textwrap
from collections.abc import Iterable, Sequence

from fourfold.present.blocks import Block, Bullets, Heading, Printable, TextTable, escape_controls

WIDTH = 100
# An underscore inside a word is no emphasis, and metric names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-](?![0-9])|:(?=//)")


def width_of(text: str) -> int:
    """Columns on a terminal, where Hangul takes two a character and accents none."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def as_text(blocks: Iterable[Block]) -> Printable:
    parts = [_wrapped(block) if isinstance(block, str) else _aligned(block) for block in blocks]
    return Printable("\n\n".join(parts))


def _wrapped(paragraph: str) -> str:
    lines = []
    for line in map(escape_controls, paragraph.split("\n")):
        indent = " " * (len(line) - len(line.lstrip()))
        if isinstance(paragraph, Bullets):
            line, indent = f"- {line}", "  "
        lines.append(textwrap.fill(line, WIDTH, subsequent_indent=indent, break_on_hyphens=False))
    return "\n".join(lines)


def _aligned(grid: TextTable) -> str:
    rows = [[escape_controls(cell) for cell in row] for row in (grid.header, *grid.rows)]
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
    lines = [escape_controls(grid.title)] if grid.title else []
    if grid.over:
        lines.append(" " * (sum(widths[: grid.left]) + 2 * grid.left) + grid.over)
    for row in rows:
        cells = (
            (cell.ljust if column < grid.left else cell.rjust)(width + len(cell) - width_of(cell))
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown, blocks))


def _markdown(block: Block) -> str:
    if isinstance(block, TextTable):
        return _markdown_table(block)
    lines = [_escaped(line.strip()) for line in block.split("\n")]
    if isinstance(block, Heading):
        return f"## {' '.join(lines)}"
    return "\n".join(f"- {x}" for x in lines) if isinstance(block, Bullets) else "  \n".join(lines)


def _escaped(text: str) -> str:
    return html.escape(_MARKUP.sub(r"\\\g<0>", escape_controls(text)), quote=False)


def _header(grid: TextTable) -> Sequence[str]:
    """Where a table has one header row, its corner names both axes."""
    return [f"{grid.header[0]} \\ {grid.over}", *grid.header[1:]] if grid.over else grid.header


def _markdown_table(grid: TextTable) -> str:
    rule = [":--" if column < grid.left else "--:" for column in range(len(grid.header))]
    header, *rows = ([_escaped(cell) for cell in row] for row in (_header(grid), *grid.rows))
    table = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    return f"### {_escaped(grid.title)}\n\n{table}" if grid.title else table


def as_notebook_html(blocks: Iterable[Block]) -> str:
    parts = (
        f"<p>{_tagless(block)}</p>" if isinstance(block, str) else _html_table(block)
        for block in blocks
    )
    # These classes keep MathJax from typesetting a label such as $x$.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _tagless(text: str) -> str:
    return html.escape(escape_controls(text)).replace("$", "<span>$</span>")


def _html_table(grid: TextTable) -> str:
    def line(row: Sequence[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{"left" if column < grid.left else "right"}">'
            f"{_tagless(cell)}</{tag}>"
            for column, cell in enumerate(row)
        )
        return f"<tr>{''.join(cells)}</tr>"

    title = f"<p><b>{_tagless(grid.title)}</b></p>" if grid.title else ""
    body = "".join(line(row, "td") for row in grid.rows)
    return f"{title}<table><thead>{line(_header(grid), 'th')}</thead><tbody>{body}</tbody></table>"
