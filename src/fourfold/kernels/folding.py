"""Loops that fold rows of dictionary codes into a table, with a cell for each possible row.

A column is a row of `columns`: the address of its codes, the bytes in each, and how many values
its dictionary has. The table has at most MOST_CELLS cells, and the last column varies fastest.
"""

import numpy as np

from fourfold.kernels.runtime.dtypes import Integers
from fourfold.kernels.runtime.intrinsics import on_stack, pointer_to
from fourfold.kernels.runtime.jit import brief_kernel, inline, kernel

MOST_CELLS = (1 << 16) - 1
COPIES = 4
"""Rows go to several tables in turn, so that a run of equal ones does not wait on its stores."""
UNSEEN = -1
_BLOCK = 512


@inline
def _widen(cells: Integers, codes: Integers, rows: int, values: np.uint16) -> bool:
    is_stray = False
    for row in range(rows):
        is_stray |= codes[row] >= values
        cells[row] = cells[row] * values + codes[row]
    return is_stray


@inline
def _find_cells(columns: Integers, start: int, rows: int, cells: Integers) -> bool:
    """The cell of each row of a block. False if some code is not in its dictionary."""
    is_stray = False
    for row in range(_BLOCK):
        cells[row] = 0
    for address, width, values in columns:
        at, narrow = address + start * width, np.uint16(values)
        if width == 1:
            is_stray |= _widen(cells, pointer_to(np.uint8, at), rows, narrow)
        elif width == 2:
            is_stray |= _widen(cells, pointer_to(np.uint16, at), rows, narrow)
        else:
            is_stray |= _widen(cells, pointer_to(np.uint32, at), rows, narrow)
    return not is_stray


@kernel
def fold_rows(columns: Integers, rows: int, out: Integers) -> bool:
    """Count the rows in the first of the COPIES in `out`. False if some code is out of range."""
    cells = on_stack(np.uint16, _BLOCK)
    out[:] = 0
    for start in range(0, rows, _BLOCK):
        size = min(_BLOCK, rows - start)
        if not _find_cells(columns, start, size, cells):
            return False
        for row in range(0, size - COPIES + 1, COPIES):
            for copy in range(COPIES):
                out[copy, cells[row + copy]] += np.uint32(1)
        for row in range(size - size % COPIES, size):
            out[0, cells[row]] += np.uint32(1)
    for copy in range(1, COPIES):
        for cell in range(out.shape[1]):
            out[0, np.uint64(cell)] += out[copy, np.uint64(cell)]
    return True


@brief_kernel
def hold_seen(
    columns: Integers, offsets: Integers, marks: bool, out_table: Integers, out_held: Integers
) -> int:
    """Move the counts of cells that are not UNSEEN to `out_held`. Returns how many cells are left.

    A cell's place there is the sum of its values' `offsets`, which are listed column by column.
    With `marks` nothing moves, and the cells are no longer UNSEEN.
    """
    left = 0
    for cell in range(len(out_table)):
        if out_table[cell]:
            place, rest, end = 0, cell, len(offsets)
            for column in range(len(columns) - 1, -1, -1):
                values = columns[column, 2]
                place += offsets[end - values + rest % values]
                rest, end = rest // values, end - values
            if marks:
                out_held[place] = max(out_held[place], 0)
            elif out_held[place] == UNSEEN:
                left += 1
            else:
                out_held[place] += out_table[cell]
                out_table[cell] = 0
    return left


@kernel
def first_rows(columns: Integers, rows: int, out_table: Integers, out: Integers) -> None:
    """Empty the table into `out`: the first row of each cell, in order, and its count."""
    cells, found = on_stack(np.uint16, _BLOCK), 0
    for start in range(0, rows, _BLOCK):
        size = min(_BLOCK, rows - start)
        if found == out.shape[1] or not _find_cells(columns, start, size, cells):
            return
        for row in range(size):
            if out_table[cells[row]]:
                out[0, found], out[1, found] = start + row, out_table[cells[row]]
                out_table[cells[row]], found = 0, found + 1
