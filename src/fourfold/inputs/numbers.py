"""Pieces of weights and scores as floats. What is missing becomes NaN."""

from typing import Any

import numpy as np

from fourfold.errors import FourfoldError, RowError, shown
from fourfold.inputs.arrays import Array
from fourfold.inputs.arrow import items_in, numeric_dtype, validity


def as_floats(piece: Any, name: str) -> Array:
    """Contiguous float32 or float64 of the same shape. A RowError counts within the flat piece."""
    if isinstance(piece, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(piece), np.nan, as_floats(piece.filled(0), name))
    if not isinstance(piece, np.ndarray):
        if (dtype := numeric_dtype(piece)) is None:
            return as_floats(np.fromiter(piece.to_pylist(), object, len(piece)), name)
        values = as_floats(items_in(piece, dtype), name)
        valid = validity(piece)
        return values if valid is None else np.where(valid.unpacked(), values, np.nan)
    kind = piece.dtype.kind
    if kind in "fiub":
        narrow = kind == "f" and piece.itemsize <= 4
        return np.require(piece, np.float32 if narrow else np.float64, ["C", "A"])
    if kind == "V" and piece.dtype.name != "bfloat16":
        raise FourfoldError(f"{name} has the type {piece.dtype}. It must hold numbers.")
    items = piece.reshape(-1).tolist()
    if not set(map(type, items)) <= {float, int, bool}:
        items = [_as_float(item, name, row) for row, item in enumerate(items)]
    return np.array(items, np.float64).reshape(piece.shape)


def _as_float(value: Any, name: str, row: int) -> float:
    if value is None or type(value).__name__ == "NAType":
        return np.nan
    try:
        if not isinstance(value, str | bytes):
            return float(value)
    except (TypeError, ValueError):
        pass
    raise RowError(name, row, f"is {shown(value)}. It must be a number.")
