"""Finding the table among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fourfold.errors import FourfoldError, shown, warn
from fourfold.io.columns import CONVENTIONAL, is_position, loose
from fourfold.io.table import ReadOptions

Row = Sequence[str]

_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?|true|false", re.I)
_TAG = re.compile(r"O|[BIESLU]-\S+")
_USUAL = {loose(name) for names in CONVENTIONAL.values() for name in names}
_USUAL_ALONE = {"y", "x", "class", "labels", "predictions", "score", "probability", "id"}
_TOTAL = re.compile(
    r"(grand )?totals?|sum|summe|gesamt|totale|totaal|итого|всего|合计|合計|总计|합계", re.I
)


@dataclass(frozen=True)
class FoundHeader:
    names: tuple[str, ...]
    """Positions from 1 where the table has no header."""
    first_row: int
    """Where the table begins, at its header if it has one."""
    is_present: bool
    is_certain: bool
    """False where the header, or its absence, was judged from how the cells look."""


def spells_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_word_for_totals(cell: str) -> bool:
    return bool(_TOTAL.fullmatch(cell.rstrip(":")))


def check_last_row(first_cell: str, is_label: bool, place: Callable[[], str]) -> None:
    """A spreadsheet's totals would count as one more prediction, if the labels are numbers."""
    if not is_word_for_totals(first_cell):
        return
    problem = f"{place()}: the last row begins with {shown(first_cell)}, as a row of totals does."
    if not is_label:
        raise FourfoldError(f"{problem} Remove it, or if it is a prediction, change that cell.")
    warn(f"{problem} It is counted as a prediction.")


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells. A tie goes to the larger."""
    widths = Counter(len(row) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def row_with_names(rows: Sequence[Row], options: ReadOptions) -> tuple[int, float]:
    """The first row with the most of the names that were asked for, and how many it has.

    Where no row has any, the conventional names stand in, and count for less than one of those.
    """
    asked = {loose(name) for name in options.named if not is_position(name)}
    for names in (asked, _USUAL if not options.named or asked else set()):
        found = [len(names.intersection(map(loose, row))) for row in rows[:50] if names]
        if any(found):
            return found.index(max(found)), max(found) / (1 if names is asked else len(_USUAL))
    return 0, 0


def is_conll(rows: Sequence[Row], options: ReadOptions) -> bool:
    """Whether sentences are wanted, and the very first row ends in a tag."""
    return options.keep_blank_lines and not options.header and bool(_TAG.fullmatch(rows[0][-1]))


def find_header(
    rows: Sequence[Row], options: ReadOptions, expects_header: bool = True
) -> FoundHeader:
    """Judge rows of trimmed cells, of which there is at least one and none is blank."""
    positions = tuple(str(position + 1) for position in range(len(rows[0])))
    if options.header is False or is_conll(rows, options):
        return FoundHeader(positions, 0, is_present=False, is_certain=True)
    at, matches = row_with_names(rows, options)
    width = usual_width(rows)
    # A class may well be called "target", but then it is not the only cell of its kind.
    if matches and (options.named or not (_recurs(rows, at) or (width == 1 and at))):
        return FoundHeader(tuple(rows[at]), at, is_present=True, is_certain=True)
    at = _first_of_table(rows, width)
    if options.header or _looks_like_header(rows, at, expects_header):
        return FoundHeader(tuple(rows[at]), at, is_present=True, is_certain=bool(options.header))
    # A lone column whose first cell comes again, or is one more number, plainly has no header.
    is_plain = width == 1 and not expects_header and (_recurs(rows, 0) or spells_number(rows[0][0]))
    return FoundHeader(positions, 0, is_present=False, is_certain=is_plain)


def _first_of_table(rows: Sequence[Row], width: int) -> int:
    """Pass over a title, which is narrower than the table or fills only one cell of its row."""
    for at, row in enumerate(rows):
        filled = sum(map(bool, row))
        if len(row) >= width - (width > 2) and (filled > 1 or width <= 2):
            return at
    return 0


def _recurs(rows: Sequence[Row], at: int) -> bool:
    """Whether a cell of the row comes again below it, other than in a copy of the row."""
    first = rows[at]
    below = [row for row in rows[at + 1 :] if row != first or len(first) == 1]
    cells = {cell for row in below for cell in row}
    return sum(bool(cell) and cell in cells for cell in first) * 2 >= len(first)


def _looks_like_header(rows: Sequence[Row], at: int, expects_header: bool) -> bool:
    first, below = rows[at], [row for row in rows[at + 1 :] if len(row) == len(rows[at])]
    columns = list(zip(first, zip(*below, strict=True), strict=False))
    numeric = [name for name, cells in columns if all(map(spells_number, filter(None, cells)))]
    if any(name and not spells_number(name) for name in numeric):
        return True
    # pandas names columns 0, 1, 2 when they have no names.
    counted = list(first) == [str(position) for position in range(len(first))]
    if len(first) > 1 and list(first) == ["", *map(str, range(len(first) - 1))]:
        return True
    if counted and any("." in cell for _, cells in columns for cell in cells):
        return True
    has_twins = len(set(names := [*filter(None, first)])) < len(names)
    if any(numeric) or all(map(spells_number, first)) or _recurs(rows, at) or has_twins:
        return False
    return expects_header or len(first) > 1 or loose(first[0]) in _USUAL_ALONE
