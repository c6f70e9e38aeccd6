"""`wait=False`, and what a training loop does around a counter."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from support.devices import HAS_CUDA, assert_alike, moved, never_waiting, no_host, torch, unawaited

import fourfold as ff
from fourfold.device import pages

pytestmark = [
    pytest.mark.integration,
    pytest.mark.filterwarnings("error::fourfold.FourfoldWarning"),
]
LOGITS = {"score_type": "logit", "top_k": 2}


def rows(size=60, classes=5, seed=0):
    generator = torch.Generator().manual_seed(seed)
    truth = torch.randint(classes, (size,), generator=generator)
    return {"truth": truth, "scores": torch.randn(size, classes, generator=generator)}


def counted(counter, *batches):
    for batch in batches:
        counter.update(**batch)
    return counter.snapshot()


WORKLOADS = {
    "pairs": (
        ff.ConfusionCounter,
        {"labels": [4, 3, 2, 1, 0]},
        lambda x: {"truth": x["truth"], "pred": x["scores"].argmax(1)},
    ),
    "argmax": (ff.ConfusionCounter, {"ignore": 0}, lambda x: x),
    "curves": (ff.ConfusionCounter, LOGITS, lambda x: x | {"weights": x["scores"][:, 0].abs()}),
    "groups": (
        ff.ConfusionCounter,
        LOGITS | {"curves": False},
        lambda x: x | {"by": x["truth"] % 2},
    ),
    "clusters": (
        ff.ConfusionCounter,
        LOGITS,
        lambda x: x | {"cluster": torch.arange(len(x["truth"])) // 3 - 5},
    ),
    "one score": (
        ff.ConfusionCounter,
        LOGITS | {"limits": ff.Limits(sketch_bins=64)},
        lambda x: {"truth": x["scores"][:, 0] > -x["scores"][:, 1], "scores": x["scores"][:, 0]},
    ),
    "multilabel": (
        ff.MultilabelCounter,
        {"score_type": "logit"},
        lambda x: x | {"truth": x["scores"].flip(1) > 0},
    ),
}


@pytest.mark.usefixtures("kernels", "small_pages")
@pytest.mark.parametrize("name", WORKLOADS)
def test_the_host_never_waits_and_the_caller_may_overwrite(name, monkeypatch):
    counter_type, options, change = WORKLOADS[name]
    batches = [change(rows(size, seed=size)) for size in (60, 61, 62, 200)]
    counter = no_host(monkeypatch, counter_type(**options))
    # The first use of each sort of batch tries the kernels out.
    counted(counter, *map(moved, batches))
    counter.reset()
    tensors = list(map(moved, batches))
    with never_waiting(monkeypatch):
        for batch in tensors:
            unawaited(counter, **batch)
            for tensor in batch.values():
                tensor.zero_()
    assert_alike(counter.snapshot(), counted(counter_type(**options), *batches), 1e-5)


@pytest.mark.usefixtures("kernels", "small_pages")
@pytest.mark.parametrize("size", [60, 200])
@pytest.mark.parametrize(
    "read", [ff.ConfusionCounter.snapshot, ff.ConfusionCounter.state_dict, pickle.dumps]
)
def test_a_bad_batch_is_dropped_whole_and_reported_once(size, read):
    counter, bad = ff.ConfusionCounter(**LOGITS), rows(size)
    bad["truth"][[size - 5, size - 1]] = torch.tensor([2**40 + 1, 7])
    for batch in (rows(seed=1), bad, rows(seed=2), bad):
        unawaited(counter, **moved(batch))
    repr(counter)
    with pytest.raises(
        ff.FourfoldError, match=rf"Batch 1 .* such as 3\..* truth\[{size - 5}\] is {2**40 + 1}"
    ):
        read(counter)
    assert_alike(
        counter.snapshot(), counted(ff.ConfusionCounter(**LOGITS), rows(seed=1), rows(seed=2)), 1e-5
    )


@pytest.mark.usefixtures("kernels")
def test_only_the_batch_that_passes_a_limit_is_lost():
    counter = ff.ConfusionCounter(limits=ff.Limits(groups=3))
    for groups in (2, 9, 3):
        unawaited(counter, **moved(rows() | {"by": torch.arange(60) % groups}))
    with pytest.raises(ff.FourfoldError, match=r"Batch 1 .*Limits\.groups"):
        counter.snapshot()
    with pytest.raises(ff.FourfoldError, match=r"^9 groups"):
        counter.update(**moved(rows() | {"by": torch.arange(60) % 9}))
    assert counter.snapshot().rows == 120


@pytest.mark.usefixtures("kernels")
def test_the_host_must_fit_what_is_still_on_the_device():
    counter = ff.ConfusionCounter()
    unawaited(counter, **moved(rows()))
    for columns in (
        {"truth": [9], "pred": [0]},
        moved(rows(classes=4)),
        rows() | {"by": np.ones(60)},
    ):
        with pytest.raises(ff.FourfoldError):
            counter.update(**columns)
    assert counter.snapshot() == counted(ff.ConfusionCounter(), rows())


@pytest.mark.usefixtures("kernels")
def test_a_batch_that_is_interrupted_counts_nowhere(monkeypatch):
    counter = ff.ConfusionCounter(**LOGITS)
    counter.update(**moved(rows()))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            pages.Manifest, "test_shape", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt)
        )
        counter.update(**moved(rows(seed=1)))
    counter.update(**moved(rows(seed=2)))
    assert_alike(
        counter.snapshot(), counted(ff.ConfusionCounter(**LOGITS), rows(), rows(seed=2)), 1e-5
    )


@pytest.mark.usefixtures("kernels", "small_pages")
def test_under_autocast_inference_mode_and_deterministic_algorithms():
    counter, batch = ff.ConfusionCounter(**LOGITS), moved(rows())
    batch["scores"].requires_grad_()
    torch.use_deterministic_algorithms(True)
    try:
        for mode in (torch.inference_mode(), torch.enable_grad(), torch.inference_mode()):
            with mode, torch.autocast(batch["truth"].device.type, torch.bfloat16):
                unawaited(counter, **batch)
        snapshot = counter.snapshot()
    finally:
        torch.use_deterministic_algorithms(False)
    assert_alike(snapshot, counted(ff.ConfusionCounter(**LOGITS), *[rows()] * 3), 1e-5)


@pytest.mark.usefixtures("kernels")
def test_within_a_compiled_step(monkeypatch):
    counter = no_host(monkeypatch, ff.ConfusionCounter())

    @torch.compile(backend="eager")
    def step(truth, scores):
        unawaited(counter, truth=truth, scores=scores * 2)
        counter.update(truth, scores=scores * 3)
        return scores.sum()

    for seed in range(3):
        step(**moved(rows(seed=seed)))
    assert counter.snapshot() == counted(
        ff.ConfusionCounter(), *[rows(seed=x // 2) for x in range(6)]
    )


@pytest.mark.skipif(not HAS_CUDA, reason="it needs CUDA")
@pytest.mark.usefixtures("kernels")
def test_streams_and_devices_mix():
    counter, batches = ff.ConfusionCounter(**LOGITS), [rows(5000, seed=x) for x in range(12)]
    streams = [torch.cuda.Stream(x % torch.cuda.device_count()) for x in range(3)]
    for batch, stream in zip(batches, streams * 4, strict=True):
        with torch.cuda.stream(stream):
            unawaited(counter, **{name: x.to(stream.device) for name, x in batch.items()})
    assert_alike(counter.snapshot(), counted(ff.ConfusionCounter(**LOGITS), *batches), 1e-5)


@pytest.mark.skipif(not HAS_CUDA, reason="it needs CUDA")
def test_a_stream_may_overtake_the_one_that_had_the_first_batch():
    options, labels = {"labels": [7, 3, 5]}, torch.tensor([3, 5, 7], device="cuda")
    batch = {"truth": labels, "pred": labels.flip(0)}
    expected = counted(ff.ConfusionCounter(**options), batch, batch)
    counter = ff.ConfusionCounter(**options)
    for cycles in (1_000_000_000, 1):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(cycles)
            unawaited(counter, **batch)
    assert counter.snapshot() == expected


@pytest.mark.usefixtures("kernels")
def test_one_hot_masks_and_softmax_are_still_pointed_out():
    masks = torch.nn.functional.one_hot(torch.arange(24).reshape(2, 3, 4) % 3).movedim(-1, 1)
    counter = ff.ConfusionCounter(2, flatten=True, class_axis=1)
    unawaited(counter, **moved({"truth": masks, "pred": masks}))
    with pytest.raises(ff.FourfoldError, match="one-hot along axis 1"):
        counter.snapshot()
    with pytest.warns(ff.FourfoldWarning, match="one-hot along axis 1"):
        counted(ff.ConfusionCounter(2, flatten=True), moved({"truth": masks, "pred": masks}))
    with pytest.warns(ff.FourfoldWarning, match="look like probabilities"):
        counted(
            ff.ConfusionCounter(**LOGITS), moved(rows() | {"scores": rows()["scores"].softmax(1)})
        )


@pytest.mark.usefixtures("kernels")
def test_text_truth_beside_scores_on_the_device(monkeypatch):
    options = {"labels": list("edcba"), "ignore": "-"}
    truth = np.array([*"abcde-"])[np.arange(60) % 6]
    counter = no_host(monkeypatch, ff.ConfusionCounter(**options))
    expected = counted(ff.ConfusionCounter(**options), rows() | {"truth": truth})
    assert counted(counter, moved(rows() | {"truth": truth.tolist()})) == expected


class Foreign:
    """A mock of a CuPy array: it says that it is on a GPU, and refuses to be copied unasked."""

    def __init__(self, tensor):
        self._tensor, self.shape, self.ndim = moved(tensor), tensor.shape, tensor.ndim

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **options):
        return self._tensor.__dlpack__(**options if HAS_CUDA else {})

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def get(self):
        return self._tensor.cpu().numpy()


def test_other_arrays_on_a_device():
    batch = {name: Foreign(x) for name, x in rows().items()}
    assert counted(ff.ConfusionCounter(), batch) == counted(ff.ConfusionCounter(), rows())
    # It waits, since the array's library may reuse the memory.
    with pytest.raises(ff.FourfoldError, match="5 score columns"):
        unawaited(ff.ConfusionCounter(), **batch | {"truth": Foreign(rows()["truth"] + 5)})
    paired = ff.PairedCounter()
    paired.update(batch["truth"], batch["truth"], batch["truth"])
    assert paired.snapshot().rows == 60


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("shift", [True, None])
def test_compute_metrics_waits_only_at_the_end(monkeypatch, shift):
    from fourfold.transformers import ComputeMetrics

    metrics = ComputeMetrics(["accuracy"], shift=shift)
    labels = torch.randint(9, (4, 12), generator=torch.Generator().manual_seed(0))
    logits, hidden = torch.eye(9)[labels.roll(-1, 1)], torch.randn(4, 12, 3)
    batch = SimpleNamespace(predictions=(moved(logits), moved(hidden)), label_ids=moved(labels))
    metrics(batch, compute_result=False)
    with never_waiting(monkeypatch):
        metrics(batch, compute_result=False)
    if shift:
        assert metrics(batch) == {"accuracy": 1}
    else:
        with pytest.warns(ff.FourfoldWarning, match="shift=True"):
            metrics(batch)
