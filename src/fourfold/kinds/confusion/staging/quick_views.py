"""The arrays that the short path takes, and the cheap ways to have one."""

from typing import Any

import numpy as np

from fourfold.inputs.arrays import is_arrow
from fourfold.inputs.arrow import items_in, numeric_dtype

MOST_ROWS = 1 << 16
BOOLEANS = frozenset([np.dtype(bool)])
# Not uint64, whose largest values would pass for negative labels.
INTEGERS = BOOLEANS | {np.dtype(code) for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4")}


def quick_view(value: Any) -> Any:
    """An array, where one is cheap to have. Anything else comes back as it is."""
    if hasattr(value, "requires_grad"):
        try:
            if not value.is_cpu:
                return value
            return value.numpy() if not value.requires_grad else value.detach().numpy()
        except (AttributeError, TypeError, RuntimeError):
            return value
    if type(value) is list:
        if 0 < len(value) <= MOST_ROWS and set(map(type, value)) <= {int, bool}:
            return np.array(value)
    elif is_arrow(value):
        if hasattr(value, "offset") and (dtype := numeric_dtype(value)) and not value.null_count:
            return items_in(value, dtype)
    elif isinstance(getattr(value, "dtype", None), np.dtype) and hasattr(value, "to_numpy"):
        return value.to_numpy()
    return value
