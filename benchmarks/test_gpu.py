"""On a GPU, beside torchmetrics or plain torch. Each side makes a run of calls, and then reads."""

import statistics
import time

import pytest
import torch
import torch.nn.functional as F
from torchmetrics import classification as peer

import fourfold as ff
from fourfold.torch import update

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs CUDA")
DEVICE, OFF = "cuda", {"validate_args": False}
LOSSES = {"score_type": "logit", "curves": False, "top_k": 5}


def logits_of(shape, classes, dtype=torch.float32):
    """Classes on axis 1, and about 80% right."""
    torch.manual_seed(0)
    truth = torch.randint(classes, shape, device=DEVICE)
    logits = torch.randn(shape[0], classes, *shape[1:], device=DEVICE, dtype=dtype)
    bonus = 9 * (torch.rand(shape, device=DEVICE) < 0.8)
    return truth, logits.scatter_add_(1, truth[:, None], bonus[:, None].to(dtype))


def ours(new_counter, read, calls, wait, **columns):
    def run():
        counter = new_counter()
        for _ in range(calls):
            update(counter, wait=wait, **columns)
        return read(counter.snapshot())

    return run


def theirs(metric, calls, *columns):
    def run():
        metric.reset()
        for _ in range(calls):
            metric.update(*columns)
        return metric.compute().cpu().numpy()

    metric.to(DEVICE)
    return run


def near(left, right):
    return torch.allclose(torch.tensor(left).double(), torch.tensor(right).double(), 1e-3, 1e-3)


@pytest.fixture(params=[False, True], ids=["not waiting", "waiting"])
def contest(request, race):
    """The waiting call must beat the peer too."""

    def run(workload, target, calls, new_counter, read, columns, peers):
        wait = request.param
        race(
            f"GPU: {workload}{', waiting' * wait}",
            ours=ours(new_counter, read, calls, wait, **columns),
            peers=peers,
            agree=near,
            rows=calls * columns["truth"].numel(),
            target=1 if wait else target,
        )

    return run


def matrix(snapshot):
    return snapshot.matrix.copy()


def test_labels(contest):
    truth, logits = logits_of((256,), 10)
    columns, metric = (
        {"truth": truth, "pred": logits.argmax(1)},
        peer.MulticlassConfusionMatrix(10, **OFF),
    )
    peers = {"torchmetrics": theirs(metric, 2000, columns["pred"], truth)}
    contest("256 labels", 3, 2000, lambda: ff.ConfusionCounter(10), matrix, columns, peers)


def test_logits(contest):
    truth, logits = logits_of((256,), 1000)
    peers = {
        "torchmetrics": theirs(peer.MulticlassConfusionMatrix(1000, **OFF), 2000, logits, truth)
    }
    columns = {"truth": truth, "scores": logits}
    contest("256 x 1,000 logits", 5, 2000, ff.ConfusionCounter, matrix, columns, peers)


def test_top_5_and_loss(contest):
    truth, logits = logits_of((256,), 1000)
    metric = peer.MulticlassAccuracy(1000, top_k=5, average="micro", **OFF)
    contest(
        "256 x 1,000 logits, top-5 and loss",
        5,
        2000,
        lambda: ff.ConfusionCounter(**LOSSES),
        ff.Snapshot.top_k_accuracy,
        {"truth": truth, "scores": logits},
        {"torchmetrics, top-5 alone": theirs(metric, 2000, logits, truth)},
    )


def test_segmentation(contest):
    truth, logits = logits_of((8, 512, 1024), 19, torch.bfloat16)
    truth[:, :32] = 255
    metric = peer.MulticlassConfusionMatrix(19, ignore_index=255, **OFF)
    contest(
        "segmentation, (8, 19, 512, 1024) bfloat16",
        4,
        200,
        lambda: ff.ConfusionCounter(ignore=255, class_axis=1),
        matrix,
        {"truth": truth, "scores": logits},
        {"torchmetrics": theirs(metric, 200, logits, truth)},
    )


def test_language_model(contest):
    truth, logits = logits_of((4096,), 50_257, torch.bfloat16)

    def plain_torch():
        totals = torch.zeros(3, device=DEVICE, dtype=torch.float64)
        for _ in range(200):
            hits = (
                (logits.argmax(1) == truth).sum(),
                (logits.topk(5).indices == truth[:, None]).sum(),
            )
            totals += torch.stack([*hits, F.cross_entropy(logits.float(), truth, reduction="sum")])
        return (totals / 200 / len(truth)).tolist()

    contest(
        "language model, 4,096 x 50,257 bfloat16",
        5,
        200,
        lambda: ff.ConfusionCounter(**LOSSES),
        lambda s: [s.accuracy(), s.top_k_accuracy(), s.cross_entropy()],
        {"truth": truth, "scores": logits},
        {"plain torch": plain_torch},
    )


@pytest.mark.parametrize("calls", [1, 20])
def test_binary_roc_auc(contest, calls):
    truth = torch.rand(1 << 24, device=DEVICE) < 0.3
    logits = torch.randn(1 << 24, device=DEVICE) + truth
    contest(
        f"binary ROC AUC, {calls} x 16M float32 logits",
        2,
        calls,
        lambda: ff.ConfusionCounter(score_type="logit"),
        ff.Snapshot.roc_auc,
        {"truth": truth, "scores": logits},
        {"torchmetrics": theirs(peer.BinaryAUROC(**OFF), calls, logits, truth.long())},
    )


def test_multilabel(contest):
    truth = (torch.rand(4096, 1000, device=DEVICE) < 0.01).long()
    scores = (torch.rand(4096, 1000, device=DEVICE) + truth) / 1.9
    contest(
        "multilabel, 4,096 x 1,000",
        5,
        200,
        lambda: ff.MultilabelCounter(threshold=0.5),
        lambda s: s.f1(average="macro"),
        {"truth": truth, "scores": scores.clamp_(max=1)},
        {"torchmetrics": theirs(peer.MultilabelF1Score(1000, **OFF), 200, scores, truth)},
    )


@pytest.mark.parametrize("options", [{}, LOSSES], ids=["argmax", "top-5"])
def test_added_to_a_training_step(record, options):
    layers = [torch.nn.Linear(4096, 4096) for _ in range(12)]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(4096, 1000)).to(DEVICE)
    optimizer, inputs = (
        torch.optim.SGD(model.parameters(), 1e-4),
        torch.randn(512, 4096, device=DEVICE),
    )
    truth = torch.randint(1000, (512,), device=DEVICE)

    def seconds(counter):
        began = time.perf_counter()
        for _ in range(150):
            F.cross_entropy(logits := model(inputs), truth).backward()
            optimizer.step()
            optimizer.zero_grad()
            if counter:
                update(counter, truth=truth, scores=logits, wait=False)
        assert logits.isfinite().all() and (not counter or counter.snapshot().rows)
        return (time.perf_counter() - began) / 150

    pairs = [(seconds(None), seconds(ff.ConfusionCounter(**options))) for _ in range(4)][1:]
    plain, counted = map(statistics.median, zip(*pairs, strict=True))
    workload = f"GPU: added to a training step{', with top-5' * bool(options)}"
    added = counted / plain - 1
    record(workload, f"{added:.1%} of {1000 * plain:.0f} ms", "under 1%", added < 0.01)
