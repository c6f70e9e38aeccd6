"""Class scores, whose argmax is the prediction."""

from functools import partial

import numpy as np
import pytest
import torch
from label_data import bincount, in_chunks, logits
from torchmetrics.functional.classification import multiclass_confusion_matrix

import fourfold as ff


def matrix_of(truth, scores, **settings):
    counter = ff.ConfusionCounter(**settings)
    counter.update(truth=truth, scores=scores)
    return counter.snapshot().matrix


def by_numpy(truth, scores):
    return bincount(truth, scores.argmax(axis=1), scores.shape[1])


@pytest.mark.parametrize(("classes", "rows", "target"), [(10, 10_000_000, 8), (1000, 250_000, 1.5)])
def test_logits(race, classes, rows, target):
    truth, scores = logits((rows, classes))
    tensors = torch.from_numpy(scores), torch.from_numpy(truth)
    race(
        f"float32 logits, {classes:,} classes",
        ours=lambda: matrix_of(truth, scores),
        peers={
            "NumPy argmax + bincount": lambda: by_numpy(truth, scores),
            "NumPy in chunks": lambda: in_chunks(by_numpy, truth, scores),
            "torchmetrics": lambda: multiclass_confusion_matrix(
                *tensors, classes, validate_args=False
            ).numpy(),
        },
        agree=np.array_equal,
        rows=rows,
        target=target,
    )


def test_segmentation(race):
    truth, scores = map(torch.from_numpy, logits((8, 19, 512, 512), class_axis=1))
    truth[:, :24] = 255
    peer = partial(multiclass_confusion_matrix, scores, truth, 19, ignore_index=255)
    race(
        "Segmentation, (8, 19, 512, 512) logits",
        ours=lambda: matrix_of(truth, scores, ignore=255, class_axis=1),
        peers={"torchmetrics": lambda: peer(validate_args=False).numpy()},
        agree=np.array_equal,
        rows=truth.numel(),
        target=5,
    )
