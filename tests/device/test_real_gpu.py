"""What only a real GPU can show: races, other libraries' arrays, and NCCL."""

import numpy as np
import pytest
from support.devices import HAS_CUDA, assert_alike, moved, never_waiting, no_host, torch, unawaited

import fourfold as ff

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(not HAS_CUDA, reason="it needs CUDA"),
    pytest.mark.filterwarnings("error:fourfold's"),
]

LOSSES = {"score_type": "logit", "curves": False, "top_k": 5}


def scored(shape, classes, dtype=torch.bfloat16):
    scores = torch.randn(shape[0], classes, *shape[1:]).to(dtype)
    return {"truth": torch.randint(classes, shape), "scores": scores}


def flagged():
    return {"truth": torch.rand(4001, 1000) < 0.1, "scores": torch.rand(4001, 1000)}


LARGE = {
    "masks": (ff.ConfusionCounter, {"class_axis": 1}, lambda: scored((3, 256, 512), 19)),
    "many planes": (ff.ConfusionCounter, {"class_axis": 1}, lambda: scored((3, 255, 201), 150)),
    "mask losses": (
        ff.ConfusionCounter,
        LOSSES | {"class_axis": 1},
        lambda: scored((3, 256, 512), 7),
    ),
    "images": (ff.SegmentationCounter, {"labels": 4}, lambda: scored((6, 256, 256), 4)),
    "tokens": (ff.ConfusionCounter, LOSSES, lambda: scored((300,), 50_257)),
    "indicators": (ff.MultilabelCounter, {"threshold": 0.5}, flagged),
    "one score": (
        ff.ConfusionCounter,
        {"score_type": "logit"},
        lambda: {"truth": torch.rand(100_001) < 0.3, "scores": torch.randn(100_001)},
    ),
}


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("name", LARGE)
def test_large_batches_at_any_alignment_never_wait(monkeypatch, name):
    counter_type, options, make = LARGE[name]
    here, there = counter_type(**options), no_host(monkeypatch, counter_type(**options))
    batch = make()
    there.update(**moved(batch))
    there.reset()
    shifted = {
        key: x.new_empty(x.numel() + 1, device="cuda")[1:].view(x.shape).copy_(x)
        for key, x in batch.items()
    }
    batches = [moved(batch), shifted] * 3
    with never_waiting(monkeypatch):
        for each in batches:
            here.update(**batch)
            unawaited(there, **each)
    if counter_type is ff.SegmentationCounter:
        assert there.snapshot() == here.snapshot()
    else:
        assert_alike(there.snapshot(), here.snapshot(), 1e-4, on_edges=30 * (name == "mask losses"))


@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_arrays_of_other_libraries(monkeypatch, library):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    arrays, random = pytest.importorskip(library), np.random.default_rng(0)
    batch = {
        "truth": random.integers(0, 5, 100_000, np.int32),
        "scores": random.normal(size=(100_000, 5)).astype(np.float32),
        "weights": random.random(100_000, np.float32),
        "by": random.integers(0, 3, 100_000, np.int32),
    }
    here, there = ff.ConfusionCounter(**LOSSES), ff.ConfusionCounter(**LOSSES)
    with monkeypatch.context() as patch:
        no_host(patch, there)
        for wait in (True, False, False):
            here.update(**batch)
            given = {name: arrays.asarray(x) * 1 for name, x in batch.items()}
            ff.torch.update(there, wait=wait, **given)
    assert_alike(there.snapshot(), here.snapshot(), 1e-4)
    with pytest.raises(ff.FourfoldError, match=r"truth\[\d+\] is 5"):
        there.update(**given | {"truth": given["truth"] + 1})
    paired = ff.PairedCounter()
    paired.update(given["truth"], given["truth"], given["by"])
    assert paired.snapshot().rows == 100_000


@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_another_library_may_reuse_its_memory_while_torch_is_busy(monkeypatch, library):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    arrays, counter = pytest.importorskip(library), ff.ConfusionCounter(10)
    zeros = arrays.zeros(10_000, np.int32)
    counter.update(zeros + 1, zeros + 1)
    counter.reset()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        for label in range(10):
            unawaited(counter, truth=zeros + label, pred=zeros + label)
    np.testing.assert_array_equal(counter.snapshot().matrix, 10_000 * np.eye(10))


def test_merged_on_one_nccl_rank(tmp_path):
    counter, batch = ff.ConfusionCounter(**LOSSES), moved(scored((100,), 9))
    torch.distributed.init_process_group("nccl", f"file://{tmp_path}/store", world_size=1, rank=0)
    try:
        unawaited(counter, **batch)
        unawaited(counter, **batch | {"truth": batch["truth"] + 9})
        with pytest.raises(ff.FourfoldError, match="On rank 0: Batch 1 was dropped"):
            ff.torch.merged(counter)
        assert ff.torch.merged(counter).rows == 100
    finally:
        torch.distributed.destroy_process_group()


def test_a_cuda_graph_is_refused():
    counter, batch = ff.ConfusionCounter(), moved(scored((100,), 9))
    counter.update(**batch)
    with pytest.raises(RuntimeError, match="CUDA graph"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        batch["scores"].neg_()
        unawaited(counter, **batch)
    assert counter.snapshot().rows == 100
