"""Many small calls, as a training loop or a service makes them."""

import numpy as np
import torch
from label_data import logits, predictions
from river.metrics import ConfusionMatrix
from torchmetrics.classification import MulticlassConfusionMatrix

import fourfold as ff

BATCH, BATCHES = 256, 10_000


def batches_of(truth, other):
    return [(truth[at : at + BATCH], other[at : at + BATCH]) for at in range(0, len(truth), BATCH)]


def by_fourfold(batches):
    counter = ff.ConfusionCounter()
    for truth, pred in batches:
        counter.update(truth=truth, pred=pred)
    return counter.snapshot().matrix


def by_torchmetrics(batches):
    metric = MulticlassConfusionMatrix(10, validate_args=False)
    for truth, pred in batches:
        metric.update(preds=pred, target=truth)
    return metric.compute().numpy()


def test_numpy_batches(race):
    batches = batches_of(*predictions(BATCH * BATCHES, 10))

    def by_bincount():
        cells = np.zeros(100, np.int64)
        for truth, pred in batches:
            cells += np.bincount(truth * 10 + pred, minlength=100)
        return cells.reshape(10, 10)

    race(
        "Batches of 256, NumPy",
        ours=lambda: by_fourfold(batches),
        peers={"bincount": by_bincount},
        agree=np.array_equal,
        rows=BATCH * BATCHES,
        target=1.2,
    )


def test_torch_batches(race):
    batches = batches_of(*map(torch.from_numpy, predictions(BATCH * BATCHES, 10)))
    race(
        "Batches of 256, torch",
        ours=lambda: by_fourfold(batches),
        peers={"torchmetrics, validation off": lambda: by_torchmetrics(batches)},
        agree=np.array_equal,
        rows=BATCH * BATCHES,
        target=4,
    )


def test_torch_logit_batches(race):
    batches = batches_of(*map(torch.from_numpy, logits((BATCH * BATCHES // 2, 10))))

    def ours():
        counter = ff.ConfusionCounter()
        for truth, scores in batches:
            counter.update(truth=truth, scores=scores)
        return counter.snapshot().matrix

    race(
        "Batches of 256, torch logits",
        ours=ours,
        peers={"torchmetrics, validation off": lambda: by_torchmetrics(batches)},
        agree=np.array_equal,
        rows=BATCH * BATCHES // 2,
    )


def test_single_events(race):
    events = list(zip(*(labels.tolist() for labels in predictions(1_000_000, 10)), strict=True))

    def ours():
        counter = ff.ConfusionCounter()
        for truth, pred in events:
            counter.add(truth, pred)
        return counter.snapshot().matrix

    def by_river():
        matrix = ConfusionMatrix()
        for truth, pred in events:
            matrix.update(truth, pred)
        return [[matrix[truth][pred] for pred in range(10)] for truth in range(10)]

    race(
        "One event, add()",
        ours=ours,
        peers={"river": by_river},
        agree=np.array_equal,
        rows=len(events),
        target=1,
    )
