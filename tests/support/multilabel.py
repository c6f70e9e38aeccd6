"""Seeded multilabel rows, in every form that a counter takes."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse

import fourfold as ff


def sample(rows=300, labels=7, seed=0, density=0.3, decimals=2):
    """Rounded scores, so that there are ties. Every label occurs; one row has all, one none."""
    random = np.random.default_rng(seed)
    truth = random.random((rows, labels)) < density
    truth[0], truth[1] = True, False
    scores = (0.3 * truth + 0.7 * random.random(truth.shape)).round(decimals)
    scores[1] = 0.1
    return SimpleNamespace(
        truth=truth.astype(np.int64),
        pred=(scores >= 0.5).astype(np.int64),
        scores=scores,
        weights=random.random(rows) + 0.01,
        by=random.choice(["EU", "US", "KR"], rows),
    )


def counted(truth, pred=None, *, scores=None, weights=None, by=None, **settings):
    counter = ff.MultilabelCounter(**settings)
    counter.update(truth, pred, scores=scores, weights=weights, by=by)
    return counter.snapshot()


def as_lists(matrix, names=None):
    names = names or range(matrix.shape[1])
    return [[names[at] for at in np.flatnonzero(row)] for row in matrix]


def _chunked(matrix):
    lists = pa.array([[0], *as_lists(matrix)], pa.list_(pa.int16()))
    return pa.chunked_array([lists[1:9], lists[9:9], lists[9:]])


def _sparse_with_zeros(matrix):
    rows, columns = np.indices(matrix.shape).reshape(2, -1)
    return sparse.csr_array((matrix.ravel(), (rows, columns)), matrix.shape)


NUMBERED_FORMS = {
    **{kind: lambda m, kind=kind: m.astype(kind) for kind in ("?", "i1", "u2", "f2", "f4", ">i4")},
    "objects": lambda m: m.astype(object),
    "fortran": np.asfortranarray,
    "strided": lambda m: np.repeat(m, 2, axis=1)[:, ::2],
    "masked": lambda m: np.ma.masked_array(m, np.zeros(m.shape, bool)),
    "nested indicators": lambda m: m.tolist(),
    "nested booleans": lambda m: m.astype(bool).tolist(),
    "rows as arrays": list,
    "pandas": pd.DataFrame,
    "polars": lambda m: pl.DataFrame({str(at): column for at, column in enumerate(m.T)}),
    "arrow table": lambda m: pa.table({str(at): x.astype(bool) for at, x in enumerate(m.T)}),
    "arrow indicator lists": lambda m: pa.FixedSizeListArray.from_arrays(m.ravel(), m.shape[1]),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "stored zeros": _sparse_with_zeros,
    "lists": as_lists,
    "repeats": lambda m: [row + row[:1] for row in as_lists(m)],
    "sets": lambda m: [set(row) for row in as_lists(m)],
    "generator": lambda m: (tuple(row) for row in as_lists(m)),
    "pandas arrays": lambda m: pd.Series([np.flatnonzero(row) for row in m]),
    "polars lists": lambda m: pl.Series(as_lists(m), dtype=pl.List(pl.UInt8)),
    "arrow chunks": _chunked,
    "json": lambda m: [json.dumps(row) for row in as_lists(m)],
}

NAMED_FORMS = {
    "lists": lambda rows: rows,
    "arrow": pa.array,
    "arrow large": lambda rows: pa.array(rows, pa.large_list(pa.large_string())),
    "polars": lambda rows: pl.Series(rows, dtype=pl.List(pl.String)),
    "polars categories": lambda rows: pl.Series(rows, dtype=pl.List(pl.Categorical)),
    "frame of lists": lambda rows: pd.DataFrame({"tags": rows}),
    "json": lambda rows: pa.array(map(json.dumps, rows)),
    "python": lambda rows: pd.Series(map(repr, rows)),
    "numpy": lambda rows: [str(np.array(row)) for row in rows],
    "pipes": lambda rows: np.array(["|".join(row) for row in rows]),
    "commas": lambda rows: pa.array([", ".join(row) for row in rows]).dictionary_encode(),
}
