"""Dice and IoU by image, against hand-counted cases and against MONAI."""

import numpy as np
import pytest
from support.commands import run_json

import fourfold as ff

pytestmark = pytest.mark.filterwarnings("error::fourfold.FourfoldWarning")
# Class 1 has Dice 1, 1/2 and nothing to judge. Class 2 is once predicted where it is not.
TRUTH = np.array([[[1, 1], [1, 1]], [[1, 1], [0, 0]], [[0, 0], [0, 0]]])
PRED = np.array([[[1, 1], [1, 1]], [[1, 0], [1, 0]], [[0, 0], [0, 2]]])


def counted(truth=TRUTH, pred=PRED, scores=None, weights=None, **settings):
    counter = ff.SegmentationCounter(**settings)
    counter.update(truth, pred, scores=scores, weights=weights)
    return counter.snapshot()


def organs(random, images, shape, classes=4):
    """Each image has some of the classes, and a quality of its own."""
    size, each = (images, *shape), (images,) + (1,) * len(shape)
    truth = random.integers(0, classes, size) % random.integers(1, classes + 1, each)
    guess = random.integers(0, classes, size) % random.integers(1, classes + 1, each)
    return truth, np.where(random.random(size) < random.random(each) ** 2, guess, truth)


@pytest.mark.parametrize(
    ("skip_empty", "one", "two", "samples"),
    [("both", 3 / 4, 0, 1 / 2), ("truth", 3 / 4, np.nan, 3 / 4), ("none", 5 / 6, 2 / 3, 3 / 4)],
)
def test_each_rule_for_empty_masks(skip_empty, one, two, samples):
    s = counted(labels=3, exclude=[0], skip_empty=skip_empty)
    found = [s.metric(f"image_dice{ending}") for ending in ("[1]", "[2]", ".macro", ".samples")]
    assert found == pytest.approx([one, two, np.nanmean([one, two]), samples], nan_ok=True)
    assert s.metric("dice[1]") == s.pixels.f1(label=1) == 5 / 6
    assert (s.images, s.rows) == (3, 12)


def test_every_shape_of_input():
    expected, scores = counted(labels=3), np.moveaxis(np.eye(3)[PRED], -1, 1)
    assert counted(TRUTH[:, None], PRED[:, None], labels=3) == expected
    assert counted(TRUTH[:, None], None, scores, labels=3) == expected
    assert counted(list(TRUTH), None, list(scores), labels=3) == expected
    uneven = counted([TRUTH[0], TRUTH[1].reshape(1, 4)], [PRED[0], PRED[1].reshape(1, 4)])
    assert uneven.metric("image_dice") == 3 / 4
    sigmoid = counted(TRUTH[:2], None, PRED[:2, None] * 0.8, threshold=0.5)
    assert sigmoid.metric("image_iou") == pytest.approx(2 / 3)


def test_weights_ignored_and_invalid_pixels():
    assert counted(weights=[1, 3, 0]).metric("image_dice[1]") == 5 / 8
    s = counted([[1, 255, 1], [255] * 3], [[1, 1, 9]] * 2, labels=2, ignore=255, invalid="miss")
    assert (s.metric("image_dice.macro"), s.images, s.skipped) == (2 / 3, 1, {"ignored": 4})


@pytest.mark.parametrize(
    ("truth", "given", "message"),
    [
        (TRUTH, {"pred": PRED[:2]}, r"shape \(3, 2, 2\) and pred has shape \(2, 2, 2\)"),
        (TRUTH + 1, {"pred": PRED + 1}, r"pred\[2, 1, 1\] is 3"),
        (TRUTH[0, 0], {"pred": PRED[0, 0]}, "axis of images"),
        (TRUTH, {"scores": PRED * 0.1}, "threshold="),
        (TRUTH, {"pred": PRED, "weights": np.ones(TRUTH.shape)}, "weights has shape"),
        (list(TRUTH), {"pred": [*PRED[:2], PRED[2, :1]]}, "In image 2"),
        (np.moveaxis(np.eye(3)[TRUTH], -1, 1), {"pred": np.zeros((3, 3, 2, 2))}, "one-hot"),
    ],
)
def test_a_bad_batch_is_named_and_changes_nothing(truth, given, message):
    counter = ff.SegmentationCounter(3)
    counter.update(TRUTH, PRED)
    with pytest.raises(ff.FourfoldError, match=message):
        counter.update(truth, **given)
    assert counter.snapshot() == counted(labels=3)


def test_other_kinds_say_which_counter_has_these_metrics():
    several = ff.MultilabelCounter()
    several.update([["a"]], [["a"]])
    for s in (counted().pixels, several.snapshot()):
        for name in ("image_dice", "image_dice.macro", "image_iou.samples"):
            with pytest.raises(ff.FourfoldError, match="SegmentationCounter"):
                s.metric(name)


def test_the_state_does_not_grow_with_images():
    random = np.random.default_rng(0)
    sizes = [
        [len(table["rows"]["values"]) for table in counter.state_dict()["state"]["tables"].values()]
        for images in (200, 2000)
        for counter in [ff.SegmentationCounter().merge(counted(*organs(random, images, (9,))))]
    ]
    assert sizes[0] == sizes[1]


def test_intervals_cover_the_population():
    random, names = (
        np.random.default_rng(0),
        ["image_dice[3]", "image_dice.macro", "image_iou.samples"],
    )
    whole = counted(*organs(random, 40_000, (30,)))
    samples = [counted(*organs(random, 40, (30,))) for _ in range(300)]
    for name in names:
        low, high = np.array([s.interval(name) for s in samples]).T
        assert 0.92 <= np.mean((low <= whole.metric(name)) & (whole.metric(name) <= high)) <= 0.99
    with pytest.raises(ff.FourfoldError, match="not independent"):
        whole.interval("kappa(weights=linear)")


def test_arrays_in_files(tmp_path):
    np.save(truth := tmp_path / "truth.npy", TRUTH)
    np.save(logits := tmp_path / "logits.npy", np.moveaxis(np.eye(3)[PRED], -1, 1))
    np.save(pred := tmp_path / "pred.npy", PRED)
    for given in ([pred], [logits, "--scores", "*"]):
        printed = run_json("eval", *given, "--truth-file", truth, "--segmentation")
        assert (printed["images"], printed["metrics"]["image_dice[1]"]) == (3, 3 / 4)


@pytest.mark.integration
@pytest.mark.parametrize("shape", [(6, 5), (3, 4, 5)])
@pytest.mark.parametrize("background", [True, False])
@pytest.mark.parametrize(("skip_empty", "ignore_empty"), [("truth", True), ("none", False)])
def test_monais_values(shape, background, skip_empty, ignore_empty):
    monai, torch = pytest.importorskip("monai"), pytest.importorskip("torch")
    truth, pred = organs(np.random.default_rng(0), 50, shape)
    s = counted(truth, pred, labels=4, skip_empty=skip_empty, exclude=None if background else 0)
    hot = [monai.networks.one_hot(torch.tensor(x)[:, None], 4) for x in (pred, truth)]
    for name, peer in (("dice", monai.metrics.DiceMetric), ("iou", monai.metrics.MeanIoU)):
        (metric := peer(include_background=background, ignore_empty=ignore_empty))(*hot)
        classes = [s.metric(f"image_{name}[{label}]") for label in range(not background, 4)]
        assert classes == pytest.approx(metric.aggregate("mean_batch").tolist(), rel=1e-6)
        assert s.metric(f"image_{name}.samples") == pytest.approx(
            metric.aggregate().item(), rel=1e-6
        )
