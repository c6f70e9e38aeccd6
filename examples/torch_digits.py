"""Train a small network on scikit-learn's digits on two CPU ranks, and check the metrics.

python examples/torch_digits.py
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import sklearn.metrics
import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import fourfold as ff
from fourfold.torch import EvalSampler, merged, update

RANKS = 2


def digits():
    images, labels = load_digits(return_X_y=True)
    images, labels = torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels)
    # 397 rows do not divide between two ranks, so DistributedSampler would count one twice.
    return TensorDataset(images[:-397], labels[:-397]), TensorDataset(images[-397:], labels[-397:])


def train_epoch(model, optimizer, data, epoch):
    sampler = DistributedSampler(data)
    sampler.set_epoch(epoch)
    for images, labels in DataLoader(data, batch_size=32, sampler=sampler):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()


@torch.no_grad()
def evaluate(network, data):
    counter, kept = ff.ConfusionCounter(), []
    for images, labels in DataLoader(data, batch_size=64, sampler=EvalSampler(data)):
        logits = network(images)
        update(counter, truth=labels, scores=logits)
        kept += zip(labels.tolist(), logits.argmax(1).tolist(), strict=True)  # Only for the check.
    return merged(counter), kept


def check_against_sklearn(snapshot, kept):
    ranks = [None] * RANKS
    dist.all_gather_object(ranks, kept)
    truth, pred = np.concatenate(ranks).T
    np.testing.assert_array_equal(snapshot.matrix, sklearn.metrics.confusion_matrix(truth, pred))
    expected = {
        "accuracy": sklearn.metrics.accuracy_score(truth, pred),
        "precision.macro": sklearn.metrics.precision_score(truth, pred, average="macro"),
        "recall.macro": sklearn.metrics.recall_score(truth, pred, average="macro"),
        "f1.macro": sklearn.metrics.f1_score(truth, pred, average="macro"),
        "mcc": sklearn.metrics.matthews_corrcoef(truth, pred),
    }
    for name, value in expected.items():
        np.testing.assert_allclose(snapshot.metric(name), value, rtol=1e-12)


def run(rank, rendezvous):
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=RANKS)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    training, held_out = digits()
    network = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(4):
        train_epoch(model, optimizer, training, epoch)
        # The bare network, since ranks may run different numbers of batches.
        snapshot, kept = evaluate(network, held_out)
        if rank == 0:
            print(f"epoch {epoch}:", snapshot.to_flat_dict(["accuracy", "f1.macro"], prefix="val/"))
    check_against_sklearn(snapshot, kept)
    if rank == 0:
        print(snapshot.report())
        print(f"The metrics of {snapshot.rows} rows on {RANKS} ranks equal scikit-learn's.")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run, args=(Path(folder, "rendezvous").as_uri(),), nprocs=RANKS)
