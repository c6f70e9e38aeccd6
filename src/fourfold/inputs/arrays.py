"""Whatever a user passes, as NumPy or Arrow, without a copy and without importing its library."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fourfold.errors import FourfoldError, multilabel_counter, shown

Array = NDArray[Any]
# DLPack's codes for the CPU, and for memory that CUDA or ROCm has pinned.
_HOST_MEMORY = (1, 3, 11)


def library_of(value: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def is_arrow(value: Any) -> bool:
    return type(value).__module__.startswith("pyarrow")


def on_a_device(value: Any) -> bool:
    """Whether it is a tensor, or any DLPack array, that is not in the host's memory."""
    if hasattr(type(value), "is_cpu"):
        return not value.is_cpu
    if type(value) is np.ndarray or not hasattr(type(value), "__dlpack_device__"):
        return False
    try:
        return value.__dlpack_device__()[0] not in _HOST_MEMORY
    except (BufferError, TypeError):  # As for one that is spread over several devices.
        return False


def named_columns(value: Any) -> dict[str, Any] | None:
    """The columns of a mapping, a frame or an Arrow table, or None for anything else."""
    if isinstance(value, np.ndarray):
        return None
    if isinstance(value, Mapping):
        pairs = list(value.items())
    elif hasattr(value, "column_names"):
        pairs = list(zip(value.column_names, value.columns, strict=True))
    elif hasattr(value, "get_columns"):
        pairs = [(column.name, column) for column in value.get_columns()]
    elif hasattr(value, "columns") and hasattr(value, "items"):
        pairs = list(value.items())
    else:
        return None
    columns = {str(name): column for name, column in pairs}
    if len(columns) < len(pairs):
        raise FourfoldError(f"Two columns share a name, among {shown([n for n, _ in pairs])}.")
    return columns


def as_array(value: Any, name: str) -> Any:
    """A NumPy array (masked, perhaps), or an Arrow array or chunked array."""
    if type(value) is np.ndarray or isinstance(value, np.ma.MaskedArray):
        return value
    if isinstance(value, list | tuple):
        return _from_sequence(value)
    if type(value).__module__ == "torch" and hasattr(value, "requires_grad"):
        return _from_tensor(value)
    if (columns := named_columns(value)) is not None:
        if len(columns) == 1:
            return as_array(next(iter(columns.values())), name)
        if isinstance(value, Mapping):
            raise FourfoldError(f"{name} is a mapping of {len(columns)} columns. Pass one column.")
        return np.asarray(value)
    if is_arrow(value) and hasattr(value, "null_count"):
        return value
    libraries = library_of(value)
    if "torch" in libraries:
        return _from_tensor(value)
    if "pandas" in libraries and hasattr(value, "dtype"):
        return _from_pandas(value)
    if hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__"):
        import pyarrow as pa

        if str(getattr(value, "dtype", "")) in ("Object", "Int128", "UInt128"):
            return _from_sequence(value.to_list())
        return pa.chunked_array(
            value if hasattr(value, "__arrow_c_stream__") else [pa.array(value)]
        )
    if on_a_device(value):
        return _from_device(value, name)
    if hasattr(value, "__array__") or isinstance(value, memoryview):
        return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        return np.from_dlpack(value)
    if hasattr(value, "toarray"):
        advice = f"For indicators, use {multilabel_counter()}."
        raise FourfoldError(f"{name} is a sparse matrix. {advice}")
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Set):
        return _from_sequence(list(value))
    raise FourfoldError(
        f"{name} is {shown(value)}. Pass an array, a column or a list; for one row, use add()."
    )


def _from_sequence(values: Any) -> Array:
    """As objects, since NumPy would turn [1, "1"] into text and a huge integer into a float."""
    first = values[0] if values else None
    if is_sequence(first):
        rows = [row.tolist() if hasattr(row, "tolist") else row for row in values]
        if len({len(row) if is_sequence(row) else None for row in rows}) == 1:
            return np.array(rows, dtype=object)
    return np.fromiter(values, object, len(values))


def _from_tensor(tensor: Any) -> Any:
    if tensor.is_cpu and not tensor.requires_grad:
        try:
            return tensor.numpy()
        except (RuntimeError, TypeError):  # It is sparse, or of a type that NumPy lacks.
            pass
    tensor = tensor.detach().cpu()
    if tensor.is_sparse:
        tensor = tensor.to_dense()
    if tensor.is_floating_point() and str(tensor.dtype)[6:] not in ("float64", "float16"):
        tensor = tensor.float()
    return tensor.resolve_neg().numpy()


def _from_device(array: Any, name: str) -> Any:
    """CuPy refuses to be copied but by its `get`, and JAX has none."""
    try:
        if hasattr(array, "get") or hasattr(array, "__array__"):
            return np.asarray(array.get() if hasattr(array, "get") else array)
        return np.from_dlpack(array, device="cpu")
    except (BufferError, RuntimeError, TypeError) as error:
        raise FourfoldError(
            f"{name} is on a device, and could not be copied from there ({error}). Move it to the "
            "host, or make it a torch tensor."
        ) from error


def _from_pandas(column: Any) -> Any:
    if isinstance(column.dtype, np.dtype):
        values = column.to_numpy()
        holds_rows = values.dtype == object and len(values) and is_sequence(values[0])
        return _from_sequence(values.tolist()) if holds_rows else values
    import pyarrow as pa

    # Arrow would give a period as its ordinal, and an interval as a struct.
    if str(getattr(column.dtype, "categories", column).dtype).startswith(("period", "interval")):
        # By its categories, since a missing row would turn (0, 40] into (0.0, 40.0].
        coded = getattr(column, "array", column).astype("category")
        column = coded.rename_categories([str(each) for each in coded.categories])
    try:
        return pa.array(column)
    except (pa.ArrowException, TypeError, OverflowError):  # Mixed categories, or sparse.
        return column.to_numpy(dtype=object)
