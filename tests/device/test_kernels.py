"""Which kernels are used, what they cost in memory, and that they build for real GPUs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.devices import HAS_CUDA, assert_alike, moved, no_host, torch, unawaited, use_only

import fourfold as ff
from fourfold.device import backends, launching, portable
from fourfold.device.pages import Shipment

pytestmark = [
    pytest.mark.integration,
    pytest.mark.filterwarnings("error::fourfold.FourfoldWarning"),
]


@pytest.fixture
def untried(monkeypatch):
    monkeypatch.setattr(backends, "_chosen", {})
    monkeypatch.setattr(backends, "_without_triton", set())


def counts_right(counter, size=50):
    truth = torch.arange(size) % 3
    counter.reset()
    counter.update(**moved({"truth": truth, "scores": torch.eye(3)[truth.roll(1)]}))
    expected = ff.ConfusionCounter()
    expected.update(truth, truth.roll(1))
    return counter.snapshot() == expected.snapshot()


def no_compiler(*_):
    raise RuntimeError("Failed to find C compiler.")


def wrong(rule, batch, block, to):
    to.columns["cells"].fill_(4)


@pytest.mark.usefixtures("untried")
@pytest.mark.parametrize(("fault", "cause"), [(no_compiler, "C compiler"), (wrong, "differ")])
def test_kernels_that_fail_their_trial_give_way_with_one_warning(monkeypatch, fault, cause):
    monkeypatch.setattr(launching, "read_label_rows", fault)
    counter = no_host(monkeypatch, ff.ConfusionCounter())
    with pytest.warns(ff.FourfoldWarning, match=f"Triton kernels failed.*{cause}.*plain torch"):
        assert counts_right(counter)
    assert counts_right(counter)
    monkeypatch.setattr(portable, "read_label_rows", fault)
    backends._chosen.clear()
    with pytest.warns(ff.FourfoldWarning, match="copied to the host"):
        assert counts_right(ff.ConfusionCounter())
    assert counts_right(ff.ConfusionCounter())


@pytest.mark.usefixtures("untried")
def test_a_build_that_fails_later_loses_no_batch(monkeypatch):
    counter = no_host(monkeypatch, ff.ConfusionCounter())
    assert counts_right(counter)
    monkeypatch.setattr(launching, "read_label_rows", no_compiler)
    with pytest.warns(ff.FourfoldWarning, match="Triton kernels failed"):
        assert counts_right(counter, 64)


@pytest.mark.usefixtures("kernels")
def test_a_vocabulary_of_150_000_stays_under_64_mb(monkeypatch):
    options = {"score_type": "logit", "curves": False, "top_k": 5}
    batch = {
        "truth": torch.tensor([149_999, 7]),
        "scores": (3 * torch.randn(2, 150_000)).bfloat16(),
    }
    here, there = (
        ff.ConfusionCounter(**options),
        no_host(monkeypatch, ff.ConfusionCounter(**options)),
    )
    here.update(**batch)
    unawaited(there, **moved(batch))
    [lane] = there._queue._lanes.values()
    assert lane.sketch is None
    assert sum(x.nbytes for x in (*lane.page.values(), lane.manifest.faults)) < 20e6
    assert_alike(there.snapshot(), here.snapshot(), 1e-5)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("score_type", "least"), [("logit", -torch.inf), ("probability", 0.0)])
def test_ties_and_infinities_across_the_tiles_of_a_row(monkeypatch, score_type, least):
    use_only(monkeypatch, "triton")
    for name in ("_ACROSS", "_WIDE"):
        monkeypatch.setattr(launching, name, launching.ProgramSize(4, 1))
    most = torch.inf if score_type == "logit" else 1.0
    places = [[], [5], [5], [2, 5], [5, 9], [0, 9], [9], [8, 9]]
    scores, truth = torch.full((8, 10), least), torch.tensor([6, 5, 9, 5, 5, 4, 0, 9])
    for row, columns in enumerate(places):
        scores[row, columns] = most if row % 2 else 0.5
    options = {"score_type": score_type, "curves": False, "top_k": 3}
    here, there = ff.ConfusionCounter(**options), ff.ConfusionCounter(**options)
    here.update(truth, scores=scores)
    no_host(monkeypatch, there).update(**moved({"truth": truth, "scores": scores}))
    assert_alike(there.snapshot(), here.snapshot(), 1e-6)


def test_a_build_is_kept_for_each_alignment():
    calls = []

    class Kernel:
        """A mock: a launch returns the build, which is launched in the same way."""

        def __getitem__(self, grid):
            return lambda *given, **options: calls.append((given, "num_warps" in options)) or self

    launch, numbers = launching.Launch(Kernel(), 1, 4, "fixed"), torch.zeros(9)
    for start in (0, 4, 1, 2, 0):
        launch([numbers[start:], None], start)
    assert [is_built_anew for _, is_built_anew in calls] == [True, False, True, False, False]
    assert calls[3][0] == (numbers[2:].data_ptr(), None, 2, "fixed")


@pytest.mark.skipif(not HAS_CUDA, reason="it needs CUDA")
def test_logits_are_not_copied():
    counter = ff.ConfusionCounter(score_type="logit", curves=False, top_k=5)
    logits = torch.randn(4, 513, 150_000, device="cuda", dtype=torch.bfloat16)[:, :-1]
    truth = torch.randint(150_000, (4, 512), device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    for _ in range(200):
        unawaited(counter, truth=truth, scores=logits)
    assert counter.snapshot().rows == 200 * 2048
    assert torch.cuda.max_memory_allocated() - before < 64e6


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize(
    ("options", "by"), [({}, False), ({}, True), ({"score_type": "logit", "curves": False}, False)]
)
def test_only_tallies_of_large_masks_cross(monkeypatch, options, by):
    crossed, ship = [], Shipment.__init__

    def weigh(self, manifest, parcels, keys):
        crossed.extend(x.nbytes for parcel in parcels for x in parcel.values())
        ship(self, manifest, parcels, keys)

    batch = {"truth": torch.randint(4, (2, 128, 128)).byte(), "scores": torch.randn(2, 3, 128, 128)}
    batch["by"] = torch.tensor([7, 9]) if by else None
    here, there = (ff.ConfusionCounter(ignore=3, class_axis=1, **options) for _ in range(2))
    here.update(**batch)
    no_host(monkeypatch, there).update(**moved(batch))
    there.reset()
    monkeypatch.setattr(Shipment, "__init__", weigh)
    there.update(**moved(batch))
    assert_alike(there.snapshot(), here.snapshot(), 1e-3)
    assert 0 < sum(crossed) < 8000


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("score_type", ["probability", "logit"])
def test_the_bounds_of_a_coarse_sketch_hold(score_type):
    from sklearn.metrics import roc_auc_score

    truth = torch.rand(4000, 5).argmax(1)
    scores = torch.randn(4000, 5) + torch.eye(5)[truth]
    scores = scores.softmax(1) if score_type == "probability" else scores
    counter = ff.ConfusionCounter(score_type=score_type, limits=ff.Limits(sketch_bins=64))
    for part in torch.arange(4000).split(1500):
        unawaited(counter, **moved({"truth": truth[part], "scores": scores[part]}))
    ranked = scores if score_type == "probability" else scores.double().softmax(1)
    low, high = counter.snapshot().bounds("roc_auc[2]")
    assert low < roc_auc_score(truth == 2, ranked[:, 2]) < high < low + 0.1


@pytest.mark.parametrize("capability", [80, 90])
def test_every_kernel_builds_for_a_real_gpu(capability):
    script = Path(__file__).parents[1] / "support" / "build_kernels.py"
    environment = {name: x for name, x in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, script, str(capability)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(f"sm_{capability}") == 12
