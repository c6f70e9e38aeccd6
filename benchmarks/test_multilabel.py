"""Rows with several labels, against torchmetrics. Its argument checks are off, and ours are on."""

import numpy as np
import pytest
import torch
from torchmetrics import classification as peer

import fourfold as ff


def rows_of(rows, labels, density):
    random = np.random.default_rng(0)
    truth = random.random((rows, labels), np.float32) < density
    logits = random.standard_normal(truth.shape, np.float32) + np.float32(3) * truth - 2
    return truth, 1 / (1 + np.exp(-logits))


def run_ours(batches, argument, read, **settings):
    counter = ff.MultilabelCounter(**settings)
    for truth, other in batches:
        counter.update(truth, **{argument: other})
    return read(counter.snapshot())


def run_peer(batches, metric, labels, **options):
    metric = metric(labels, validate_args=False, **options)
    for truth, other in batches:
        metric.update(other, truth)
    return metric.compute().numpy()


def stat_scores(snapshot):
    """TP, FP, TN and FN, in the peer's order."""
    return snapshot.matrix.reshape(-1, 4)[:, [3, 1, 0, 2]]


def race_counts(race, workload, batches, argument, target=5, **settings):
    labels = batches[0][0].shape[1]
    race(
        workload,
        ours=lambda: run_ours(batches, argument, stat_scores, **settings),
        peers={
            "torchmetrics": lambda: run_peer(
                batches, peer.MultilabelStatScores, labels, average=None
            )[:, :4],
            "torchmetrics, confusion matrix": lambda: run_peer(
                batches, peer.MultilabelConfusionMatrix, labels
            ).reshape(-1, 4)[:, [3, 1, 0, 2]],
        },
        agree=np.array_equal,
        rows=sum(len(truth) for truth, _ in batches),
        target=target,
        rounds=3,
    )


SHAPES = [(1_000_000, 10, 0.3), (100_000, 100, 0.05)]


@pytest.mark.parametrize("dtype", ["int64", "bool"])
@pytest.mark.parametrize("shape", SHAPES, ids=["10", "100"])
def test_indicators(race, shape, dtype):
    truth, scores = rows_of(*shape)
    batch = [torch.from_numpy(flags.astype(dtype)) for flags in (truth, scores >= 0.5)]
    race_counts(race, f"Multilabel, {shape[1]} labels, {dtype} indicators", [batch], "pred")


@pytest.mark.parametrize("shape", SHAPES, ids=["10", "100"])
def test_thresholded_scores(race, shape):
    truth, scores = rows_of(*shape)
    batch = torch.from_numpy(truth.astype(np.int64)), torch.from_numpy(scores)
    # The peer's threshold is exclusive.
    threshold = np.nextafter(0.5, 1)
    workload = f"Multilabel, {shape[1]} labels, float32 at a threshold"
    race_counts(race, workload, [batch], "scores", threshold=threshold)


def test_training_batches(race):
    truth, scores = rows_of(256 * 500, 80, 0.05)
    tensors = torch.from_numpy(truth.astype(np.int64)), torch.from_numpy(scores)
    batches = list(zip(*(tensor.split(256) for tensor in tensors), strict=True))
    workload = "Multilabel, 80 labels, batches of 256"
    race_counts(race, workload, batches, "scores", None, threshold=np.nextafter(0.5, 1))


@pytest.mark.parametrize("shape", SHAPES, ids=["10", "100"])
def test_roc_auc(race, shape):
    """Ours also keeps the counts, losses, calibration and ranking metrics."""
    truth, scores = rows_of(*shape)
    batches = [(torch.from_numpy(truth.astype(np.int64)), torch.from_numpy(scores))]

    def macro_auc(snapshot):
        return snapshot.roc_auc(average="macro")

    race(
        f"Multilabel ROC AUC, {shape[1]} labels, float32 probabilities",
        ours=lambda: run_ours(batches, "scores", macro_auc, score_type="probability"),
        peers={"torchmetrics": lambda: run_peer(batches, peer.MultilabelAUROC, shape[1])},
        agree=lambda ours, theirs: abs(ours - theirs) < 1e-5,
        rows=shape[0],
        target=5,
        rounds=3,
    )
