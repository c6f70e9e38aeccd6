"""Plain twins of the kernels and of the counter. They import nothing from fourfold."""

import math
from collections import Counter
from fractions import Fraction


def cells(truth, pred, weights=None, by=None, ignore=None):
    """{(truth, prediction[, group]): amount} and {reason: rows}, skipping what is missing."""
    amounts, skipped = Counter(), Counter()
    for row, (t, p) in enumerate(zip(truth, pred, strict=True)):
        if weights is not None and weights[row] == 0:
            skipped["zero_weight"] += 1
        elif t is not None and t == ignore:
            skipped["ignored"] += 1
        elif t is None or p is None:
            skipped["missing"] += 1
        else:
            key = (t, p) if by is None else (t, p, by[row])
            amounts[key] += 1 if weights is None else Fraction(float(weights[row]))
    return {key: n if weights is None else float(n) for key, n in amounts.items()}, dict(skipped)


def argmax(row):
    """The first greatest, or the number of classes where there is a NaN."""
    return len(row) if any(map(math.isnan, row)) else row.index(max(row))


def numbering(values):
    codes = {}
    return [codes.setdefault(value, len(codes)) for value in values]


def cells_of(snapshot):
    """The same from a snapshot, through its public table."""
    return {(row[0], row[1]): row[-1] for row in _rows(snapshot)}


def _rows(snapshot):
    matrix, labels = snapshot.matrix, snapshot.labels
    return [
        (labels[t], labels[p], matrix[t, p].item()) for t, p in zip(*matrix.nonzero(), strict=True)
    ]
