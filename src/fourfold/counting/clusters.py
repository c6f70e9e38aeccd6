"""Cluster ids as one more group column, which holds each id's bucket.

The hash, and what counts as the same id, belong to the saved format and never change.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fourfold.errors import FourfoldError, option, shown
from fourfold.inputs.arrays import Array, as_array, library_of, named_columns, on_a_device
from fourfold.inputs.arrow import items_in, numeric_dtype, type_name
from fourfold.inputs.columns import CLUSTER, UNNAMED, cut_evenly
from fourfold.inputs.labels import NotALabel, as_key
from fourfold.kernels.runtime.pool import parallel_map

_ROWS_AT_ONCE = 1 << 18


def with_clusters(by: object, ids: object, threads: int | None = None) -> Any:
    """`by`, with the buckets of any ids as its last column."""
    if ids is None:
        return by
    columns = {} if by is None else named_columns(by)
    return ({UNNAMED: by} if columns is None else columns) | {CLUSTER: buckets_of(ids, threads)}


def with_cluster(by: object, id: object) -> Any:
    """The same for one row."""
    if id is None:
        return by
    columns = {} if by is None else by if isinstance(by, Mapping) else {UNNAMED: by}
    return {**columns, CLUSTER: int(buckets_of(np.fromiter([id], object, 1))[0])}


def buckets_of(ids: Any, threads: int | None = None) -> Any:
    """In the shape of the ids, and on their device."""
    from fourfold.kernels.buckets import bucket_numbers, bucket_tensor

    if on_a_device(ids) and "torch" in library_of(ids) and not ids.is_floating_point():
        return bucket_tensor(ids.long())
    array = as_array(ids, "cluster")
    if hasattr(array, "chunks"):
        parts = [buckets_of(chunk, threads) for chunk in array.chunks]
        return np.concatenate([np.zeros(0, np.uint8), *parts])
    if not getattr(array, "ndim", 1):
        raise FourfoldError("cluster is one value. Pass an id for each row.")
    if not isinstance(array, np.ndarray):
        return _of_arrow(array, threads)
    if type(array) is not np.ndarray or array.dtype.kind not in "iu":
        return _of_objects(array.reshape(-1)).reshape(array.shape)
    if not (array.dtype.isnative and array.flags.aligned):
        array = np.array(array, array.dtype.newbyteorder("="))
    numbers, buckets = array.ravel(), np.empty(array.size, np.uint8)
    _in_spans(lambda a, b: bucket_numbers(numbers[a:b], buckets[a:b]), len(numbers), threads)
    return buckets.reshape(array.shape)


def _in_spans(work: Callable[[int, int], None], rows: int, threads: int | None) -> None:
    if rows <= _ROWS_AT_ONCE:
        work(0, rows)
    else:
        parallel_map(lambda span: work(*span), cut_evenly((0, rows), _ROWS_AT_ONCE), threads)


def _of_arrow(array: Any, threads: int | None) -> Array:
    import pyarrow as pa

    from fourfold.kernels.buckets import MISSING_BUCKET, bucket_texts

    kind, buckets = type_name(array), np.empty(len(array), np.uint8)
    if kind == "dictionary":
        entries = np.append(buckets_of(array.dictionary), np.uint8(MISSING_BUCKET))
        places = array.indices.cast(pa.int64()).fill_null(-1)
        return np.asarray(entries[items_in(places, np.int64)])
    if "int" in (numeric_dtype(array) or ""):
        buckets = buckets_of(items_in(array, numeric_dtype(array)), threads)
    elif "string" in kind or "binary" in kind:
        is_narrow = kind in ("string", "binary")
        texts = array if is_narrow else array.cast(pa.large_binary())
        data = np.frombuffer(texts.buffers()[2] or b"", np.uint8)
        ends = items_in(texts, np.int32 if is_narrow else np.int64, extra=1)
        _in_spans(lambda a, b: bucket_texts(data, ends[a:], buckets[a:b]), len(array), threads)
    else:
        return _of_objects(array)
    if array.null_count:
        buckets[np.asarray(array.is_null())] = MISSING_BUCKET
    return buckets


def _of_objects(array: Any) -> Array:
    """By the text of each distinct id."""
    from fourfold.inputs.label_sets import distinct
    from fourfold.kernels.buckets import bucket_texts

    codes, values = distinct(array)
    texts = list(map(_text, values))
    buckets, ends = np.empty(len(texts), np.uint8), np.cumsum([0, *map(len, texts)])
    bucket_texts(np.frombuffer(b"".join(texts), np.uint8), ends, buckets)
    return np.asarray(buckets[codes])


def _text(id: object) -> bytes:
    try:
        key = id if isinstance(id, bytes) else as_key(id)
    except NotALabel:
        if not hasattr(id, "urn"):
            raise FourfoldError(
                f"{option('cluster')} has {shown(id)}. An id is a number, a date or text."
            ) from None
        key = str(id)
    if isinstance(key, bytes):
        return key
    return b"" if key is None else str(key).encode(errors="surrogatepass")
