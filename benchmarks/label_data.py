"""Seeded predictions that are about 80% right, and the peers' ways of counting them."""

import numpy as np
import pyarrow as pa

CHUNK = 1 << 16


def predictions(rows, classes, dtype=np.int64, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(0, classes, rows, dtype=np.uint16)
    wrong = random.integers(0, 255, rows, dtype=np.uint8) < 51
    pred = np.where(wrong, (truth + random.integers(1, classes, rows, np.uint16)) % classes, truth)
    return truth.astype(dtype), pred.astype(dtype)


def logits(shape, class_axis=-1, seed=0):
    random = np.random.default_rng(seed)
    scores = random.random(shape, dtype=np.float32)
    rows = np.moveaxis(scores, class_axis, -1).shape[:-1]
    truth, pred = predictions(int(np.prod(rows)), shape[class_axis], seed=seed)
    np.put_along_axis(scores, np.expand_dims(pred.reshape(rows), class_axis), 2.0, class_axis)
    return truth.reshape(rows), scores


def cluster_ids(rows, kind):
    """Of 100,000 users, in no order."""
    ids = np.random.default_rng(1).integers(0, 100_000, rows)
    return ids if kind == "integer" else pa.array(f"user_{x}" for x in range(100_000)).take(ids)


def bincount(truth, pred, classes):
    cells = np.multiply(truth, classes, dtype=np.intp)
    cells += pred
    return np.bincount(cells, minlength=classes * classes).reshape(classes, classes)


def count_nonzero(truth, pred):
    truths, preds, both = map(np.count_nonzero, (truth, pred, truth & pred))
    return np.array([[len(truth) - truths - preds + both, preds - both], [truths - both, both]])


def in_chunks(count, truth, pred, size=CHUNK):
    return sum(
        count(truth[at : at + size], pred[at : at + size]) for at in range(0, len(truth), size)
    )


def as_matrix(cells, labels):
    """From (truth, prediction, count) triples."""
    places = {label: place for place, label in enumerate(labels)}
    matrix = np.zeros((len(labels), len(labels)), np.int64)
    for truth, pred, count in cells:
        matrix[places[truth], places[pred]] = count
    return matrix
