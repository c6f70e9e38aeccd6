"""Large batches of labels in memory. Our side discovers the labels, and ends with the matrix."""

import math
from functools import partial

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import torch
from label_data import as_matrix, bincount, cluster_ids, count_nonzero, in_chunks, predictions
from torchmetrics.functional.classification import multiclass_confusion_matrix

import fourfold as ff

ROWS = 50_000_000


def matrix_of(truth, pred, settings=None, **columns):
    counter = ff.ConfusionCounter(**settings or {})
    counter.update(truth=truth, pred=pred, **columns)
    return counter.snapshot().matrix


def by_duckdb(table, labels):
    query = "select truth, pred, count(*) from rows group by all"
    return as_matrix(duckdb.from_arrow(table).query("rows", query).fetchall(), labels)


def by_torchmetrics(truth, pred, classes):
    tensors = torch.from_numpy(pred), torch.from_numpy(truth)
    return multiclass_confusion_matrix(*tensors, classes, validate_args=False).numpy()


@pytest.mark.parametrize(("dtype", "rows", "target"), [("bool", 4 * ROWS, 2.5), ("int64", ROWS, 4)])
def test_two_classes(race, dtype, rows, target):
    truth, pred = predictions(rows, 2, dtype)
    race(
        f"2 classes, {dtype}",
        ours=lambda: matrix_of(truth, pred),
        peers={
            "3 x count_nonzero": lambda: count_nonzero(truth, pred),
            "3 x count_nonzero in chunks": lambda: in_chunks(
                count_nonzero, truth, pred, 2**18 // truth.itemsize
            ),
        },
        agree=np.array_equal,
        rows=rows,
        target=target,
    )


@pytest.mark.parametrize(
    ("classes", "dtype", "target"), [(10, "int64", 4), (19, "uint8", 8), (1000, "int64", 3)]
)
def test_many_classes(race, classes, dtype, target):
    truth, pred = predictions(ROWS, classes, dtype)
    count = partial(bincount, classes=classes)
    peers = {
        "bincount": lambda: count(truth, pred),
        "bincount in chunks": lambda: in_chunks(
            count, truth, pred, 2**16 if classes < 99 else 2**21
        ),
        "torchmetrics": lambda: by_torchmetrics(truth, pred, classes),
    }
    if classes < 99:
        table = pa.table({"truth": truth, "pred": pred})
        peers["DuckDB"] = lambda: by_duckdb(table, range(classes))
    race(
        f"{classes:,} classes, {dtype}",
        ours=lambda: matrix_of(truth, pred),
        peers=peers,
        agree=np.array_equal,
        rows=ROWS,
        target=target,
    )


def test_a_million_labels(race):
    random, rows = np.random.default_rng(0), 10_000_000
    truth, wrong = random.integers(0, 1_000_000, (2, rows))
    pred = np.where(random.random(rows) < 0.8, truth, wrong)
    table = duckdb.from_arrow(pa.table({"truth": truth, "pred": pred}))

    def ours():
        counter = ff.ConfusionCounter()
        counter.update(truth, pred)
        return counter.snapshot().f1(average="macro")

    def by_cells():
        query = "select truth, pred, count(*) as n from rows group by all"
        t, p, n = table.query("rows", query).fetchnumpy().values()
        hits, truths, preds = (np.bincount(*x, 10**6) for x in ((t, n * (t == p)), (t, n), (p, n)))
        return np.mean(2 * hits[truths + preds > 0] / (truths + preds)[truths + preds > 0])

    by_labels = """
        select avg(2 * coalesce(hits, 0) / (coalesce(truths, 0) + coalesce(preds, 0)))
        from (select truth as label, count(*) as truths, count_if(truth = pred) as hits
              from rows group by 1)
        full join (select pred as label, count(*) as preds from rows group by 1) using (label)
    """
    race(
        "A million labels, macro-F1",
        ours=ours,
        peers={
            "DuckDB, by cell": by_cells,
            "DuckDB, by label": lambda: table.query("rows", by_labels).fetchall()[0][0],
        },
        agree=math.isclose,
        rows=rows,
        target=1,
        rounds=3,
    )


def test_arrow_strings(race):
    animals = "ant bear bird cat deer dog elephant frog giraffe horse sheep zebra"
    names = sorted(f"{animals} airplane automobile bicycle bus motorcycle ship train truck".split())
    rows = ROWS // 2
    truth, pred = (pa.array(names).take(codes) for codes in predictions(rows, len(names)))
    table = pa.table({"truth": truth, "pred": pred})
    frame = pl.from_arrow(table)

    def by_pyarrow():
        counts = table.group_by(["truth", "pred"]).aggregate([([], "count_all")])
        return as_matrix(zip(*counts.to_pydict().values(), strict=True), names)

    race(
        "20 classes, Arrow strings",
        ours=lambda: matrix_of(truth, pred),
        peers={
            "pyarrow group_by": by_pyarrow,
            "polars": lambda: as_matrix(frame.group_by("truth", "pred").len().rows(), names),
            "DuckDB": lambda: by_duckdb(table, names),
        },
        agree=np.array_equal,
        rows=rows,
        target=3,
    )


def awkward(shape, truth, pred):
    """The arguments of an awkward count, and NumPy's matrix for them."""
    random = np.random.default_rng(1)
    rare = random.random(len(truth), np.float32)
    if shape == "sorted labels":
        order = np.argsort(truth.astype(np.uint8), kind="stable")
        truth, pred = truth[order], pred[order]
    elif shape == "long runs":
        truth, pred = (np.repeat(labels[: len(labels) // 1000], 1000) for labels in (truth, pred))
    elif shape == "99.9% one class":
        truth, pred = truth * (rare < 0.001), pred * (rare < 0.001)
    elif shape == "weights":
        weights = rare.astype(np.float64)
        expected = np.bincount(truth * 10 + pred, weights).reshape(10, 10)
        return {"truth": truth, "pred": pred, "weights": weights}, expected
    elif shape == "100 groups":
        groups = random.integers(0, 100, len(truth))
        return {"truth": truth, "pred": pred, "by": groups}, bincount(truth, pred, 10)
    else:
        kept = rare >= 0.1
        arguments = {"truth": np.where(kept, truth, -100), "settings": {"ignore": -100}}
        if shape == "nulls":
            arguments = {"truth": pa.array(truth, mask=~kept), "settings": {"missing": "skip"}}
        return arguments | {"pred": pred}, bincount(truth[kept], pred[kept], 10)
    return {"truth": truth, "pred": pred}, bincount(truth, pred, 10)


@pytest.mark.parametrize(
    "shape",
    ["sorted labels", "long runs", "99.9% one class", "weights", "ignore", "nulls", "100 groups"],
)
def test_awkward_shapes(race, shape):
    truth, pred = predictions(ROWS, 10)
    arguments, expected = awkward(shape, truth, pred)
    race(
        f"10 classes, {shape}",
        ours=lambda: matrix_of(**arguments),
        peers={"fourfold on plain rows": lambda: matrix_of(truth, pred)},
        agree=lambda ours, _: np.allclose(ours, expected, rtol=1e-9, atol=0),
        rows=ROWS,
        target=0.33,
    )


@pytest.mark.parametrize("kind", ["integer", "text"])
def test_clusters(race, kind):
    truth, pred = predictions(ROWS // 2, 10)
    ids = cluster_ids(len(truth), kind)
    race(
        f"10 classes, clusters with {kind} ids",
        ours=lambda: matrix_of(truth, pred, cluster=ids),
        peers={"fourfold on plain rows": lambda: matrix_of(truth, pred)},
        agree=np.array_equal,
        rows=len(truth),
        target=0.3,
        rounds=5,
    )
