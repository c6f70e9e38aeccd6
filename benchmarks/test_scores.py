"""ROC AUC from scores, with the snapshot and the metric included, beside peers that sort."""

import tracemalloc

import numpy as np
import pytest
import rapidstats
import torch
from label_data import cluster_ids
from torchmetrics.classification import BinaryAUROC, MulticlassAUROC

import fourfold as ff

ROWS = 10_000_000


def our_auc(batches, score_type, name="roc_auc", **columns):
    counter = ff.ConfusionCounter(score_type=score_type)
    for truth, scores in batches:
        counter.update(truth, scores=scores, **columns)
    snapshot = counter.snapshot()
    return snapshot.metric(name), snapshot.bounds(name)


def torchmetrics_auc(metric, batches):
    metric.reset()
    for truth, scores in batches:
        metric.update(torch.from_numpy(scores), torch.from_numpy(truth))
    return metric.compute().item()


def agree(ours, theirs):
    value, (low, high) = ours
    # torchmetrics adds up in float32.
    return abs(value - theirs) < 1e-5 and low - 1e-6 <= theirs <= high + 1e-6


@pytest.fixture(scope="module")
def binary():
    rng = np.random.default_rng(0)
    truth = rng.random(ROWS) < 0.5
    return truth, (rng.standard_normal(ROWS) + 1.7 * (truth - 0.5)).astype(np.float32)


def class_probabilities(rows, classes):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, classes, rows)
    logits = rng.standard_normal((rows, classes), np.float32)
    logits[np.arange(rows), truth] += 2.5
    return truth, torch.from_numpy(logits).softmax(dim=1).numpy()


def test_binary_raw_scores(race, binary):
    race(
        "Binary ROC AUC, float32 raw scores",
        ours=lambda: our_auc([binary], "raw"),
        peers={
            "rapidstats": lambda: rapidstats.metrics.roc_auc(*binary),
            "torchmetrics": lambda: torchmetrics_auc(BinaryAUROC(), [binary]),
        },
        agree=agree,
        rows=ROWS,
        target=25,
        rounds=5,
        note="The peers keep every score and are exact; fourfold is within 1e-5, with bounds.",
    )


def test_binary_probabilities(race, binary):
    batch = binary[0], 1 / (1 + np.exp(-binary[1]))
    race(
        "Binary ROC AUC, float32 probabilities",
        ours=lambda: our_auc([batch], "probability"),
        peers={"rapidstats": lambda: rapidstats.metrics.roc_auc(*batch)},
        agree=agree,
        rows=ROWS,
        rounds=3,
        note="fourfold also keeps the matrix, log loss, the Brier score and calibration.",
    )


@pytest.mark.parametrize(
    ("score_type", "kind"), [("raw", "integer"), ("logit", "integer"), ("logit", "text")]
)
def test_clusters(race, binary, score_type, kind):
    ids = cluster_ids(ROWS, kind)
    race(
        f"Binary ROC AUC, {score_type} scores, clusters with {kind} ids",
        ours=lambda: our_auc([binary], score_type, cluster=ids),
        peers={"fourfold on plain rows": lambda: our_auc([binary], score_type)},
        agree=lambda ours, plain: agree(ours, plain[0]),
        rows=ROWS,
        target=0.3,
        rounds=3,
    )


@pytest.mark.parametrize(("rows", "classes"), [(1_000_000, 10), (100_000, 100)])
def test_class_probabilities(race, rows, classes):
    batches = [class_probabilities(rows, classes)]
    peer = MulticlassAUROC(classes, validate_args=False)
    race(
        f"Macro ROC AUC, probabilities of {classes} classes",
        ours=lambda: our_auc(batches, "probability", "roc_auc.macro"),
        peers={"torchmetrics": lambda: torchmetrics_auc(peer, batches)},
        agree=agree,
        rows=rows,
        target=5,
        rounds=3,
        note="fourfold also keeps the matrix, log loss, the Brier score and calibration.",
    )


def test_batches_of_256(race):
    truth, scores = class_probabilities(256 * 1000, 10)
    batches = list(zip(np.split(truth, 1000), np.split(scores, 1000), strict=True))
    peer = MulticlassAUROC(10, validate_args=False)
    race(
        "Macro ROC AUC, 10 classes in batches of 256",
        ours=lambda: our_auc(batches, "probability", "roc_auc.macro"),
        peers={"torchmetrics": lambda: torchmetrics_auc(peer, batches)},
        agree=agree,
        rows=len(truth),
        rounds=3,
    )


def test_memory_of_one_sketch(record, binary):
    batches = list(zip(*(np.array_split(column, 200) for column in binary), strict=True))
    our_auc(batches[:20], "raw")
    tracemalloc.start()
    counter, most = ff.ConfusionCounter(score_type="raw"), 0
    for truth, scores in batches:
        counter.update(truth, scores=scores)
        most = max(most, tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    record("Memory held between batches, 10M scores", f"{most / 1e6:.1f} MB", "8 MB", most < 8e6)
