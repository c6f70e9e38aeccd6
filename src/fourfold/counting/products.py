"""The products of the counts of each sentence or image, from which intervals over them come."""

import numpy as np

from fourfold.inputs.arrays import Array
from fourfold.tally.cells import NO_CELLS, Cells, pack
from fourfold.tally.sums import as_pairs

_FEW_CODES = 256
# Beyond this the weights give no interval anyway, and a sum must stay finite to be saved.
_GREATEST = 1e280


def summed_products(codes: Array, amounts: Array, ends: Array, groups: Array | None) -> Cells:
    """By group and two codes. Entries come item by item, and `ends` has where each item's stop."""
    from fourfold.kernels.products import add_products

    if not len(codes):
        return NO_CELLS
    span = int(codes.max()) + 1
    lines = codes.astype(np.int64) if groups is None else groups * np.int64(span) + codes
    if (most := int(lines.max())) < _FEW_CODES:
        used = np.arange(most + 1)
    else:
        used, lines = np.unique(lines, return_inverse=True)
    group, code = np.divmod(used, span)
    distinct, columns = np.unique(code, return_inverse=True)
    table = np.zeros((len(used), len(distinct), 2))
    scratch = np.zeros(len(used)), np.empty(len(used) + 1, np.int64)
    entries = lines, amounts.astype(np.float64, copy=False), ends.astype(np.int64, copy=False)
    add_products(*entries, group, columns, *scratch, table)
    line, column = table[..., 0].nonzero()
    rows, sums = table[line, column].T
    keys = pack(group[line], code[line], distinct[column])
    return Cells(keys, rows.astype(np.int64), as_pairs(np.minimum(sums, _GREATEST)))
