"""Many small calls, as a training loop or a service makes them."""

import math

import numpy as np
import pyarrow as pa
import pytest
import torch
from label_data import logits, predictions
from river.metrics import ConfusionMatrix
from torchmetrics.classification import MulticlassConfusionMatrix

import fourfold as ff

BATCH, BATCHES = 256, 10_000
ARGUMENTS = ("truth", "pred", "weights", "by")
DIGITS = sorted(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"])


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


@pytest.mark.parametrize("extra", ["weights", "groups", "Arrow text"])
def test_batches_with_more(race, extra):
    truth, pred = predictions(rows := BATCH * BATCHES // 2, 10)
    random, names = np.random.default_rng(1), pa.array(DIGITS)
    columns = {"truth": truth, "pred": pred}
    if extra == "weights":
        columns["weights"] = random.random(rows)
    elif extra == "groups":
        columns["by"] = random.integers(0, 5, rows)
    else:
        columns = {name: names.take(labels) for name, labels in columns.items()}
    plain, starts = batches_of(truth, pred), range(0, rows, BATCH)
    batches = [
        [columns[name][at : at + BATCH] if name in columns else None for name in ARGUMENTS]
        for at in starts
    ]
    expected = np.bincount(truth * 10 + pred, columns.get("weights")).reshape(10, 10)

    def ours():
        counter = ff.ConfusionCounter()
        for truth, pred, weights, by in batches:
            counter.update(truth=truth, pred=pred, weights=weights, by=by)
        return counter.snapshot().matrix

    race(
        f"Batches of 256, with {extra}",
        ours=ours,
        peers={"fourfold on plain batches": lambda: by_fourfold(plain)},
        agree=lambda ours, _: np.allclose(ours, expected, rtol=1e-9, atol=0),
        rows=rows,
        target=0.25,
    )


@pytest.mark.parametrize(("classes", "count", "passes"), [(1000, 200, 5), (50_257, 5, 4)])
def test_top_5_and_loss(race, classes, count, passes):
    random = torch.Generator().manual_seed(0)
    truth = torch.randint(classes, (BATCH * count,), generator=random)
    scores = 2 * torch.randn(len(truth), classes, generator=random)
    scores[torch.arange(len(truth)), truth] += 8
    batches, rows = batches_of(truth, scores) * passes, BATCH * count * passes

    def ours():
        counter = ff.ConfusionCounter(score_type="logit", curves=False, top_k=5)
        for truth, scores in batches:
            counter.update(truth, scores=scores)
        snapshot = counter.snapshot()
        return snapshot.top_k_accuracy(5), snapshot.log_loss()

    def by_torch():
        hits = loss = 0
        for truth, scores in batches:
            hits += (scores.topk(5).indices == truth[:, None]).sum()
            loss += torch.nn.functional.cross_entropy(scores, truth, reduction="sum")
        return hits.item() / rows, loss.item() / rows

    race(
        f"Top-5 and loss, batches of 256 x {classes:,}",
        ours=ours,
        peers={"torch's topk and cross_entropy": by_torch},
        agree=lambda a, b: all(math.isclose(x, y, rel_tol=1e-5) for x, y in zip(a, b, strict=True)),
        rows=rows,
        target=2,
        rounds=3,
        note="With curves=False. fourfold also keeps the matrix, Brier score and calibration.",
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
