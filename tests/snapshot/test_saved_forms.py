"""Every form that any release saved still loads, with values that were worked out from its rows."""

import json
import pickle
import shutil

import pytest
from support.saved_forms import FOLDER, KINDS, KINDS_BY_FORMAT, baseline, unlabelled_watch

import fourfold as ff
from fourfold.storage.container import FORMAT

COUNTERS = {
    "answers": ff.ConfusionCounter,
    "spans": ff.SpanCounter,
    "invalid_spans": ff.SpanCounter,
    "segmentation": ff.SegmentationCounter,
    "clusters": ff.ConfusionCounter,
    "periods": ff.ConfusionCounter,
    "paired_scores": ff.PairedCounter,
    "estimating": lambda: ff.EstimatingCounter(baseline()),
    "confusion": ff.ConfusionCounter,
    "paired": ff.PairedCounter,
    "multilabel": ff.MultilabelCounter,
}


def formats_of(kind):
    numbers = [number for number, kinds in KINDS_BY_FORMAT.items() if kind in kinds]
    return pytest.mark.parametrize("folder", [FOLDER / f"format-{x}" for x in numbers], ids=numbers)


def test_every_format_has_fixtures():
    assert list(KINDS_BY_FORMAT) == list(range(1, FORMAT + 1))
    for number, kinds in KINDS_BY_FORMAT.items():
        for kind in kinds:
            state = json.loads((FOLDER / f"format-{number}" / f"{kind}.json").read_text())
            assert state["format"] == number


def test_a_state_takes_the_lowest_format_that_holds_it(monkeypatch):
    assert {KINDS[kind]().state_dict()["format"] for kind in KINDS_BY_FORMAT[1]} == {1}
    monkeypatch.setattr("fourfold.kinds.paired.tally._MOST_FORMAT_1_GROUPS", 2)
    assert KINDS["paired"]().state_dict()["format"] == 2


@pytest.fixture(params=[".fourfold", ".json", ".pickle", "-snapshot.pickle"])
def loaded(request, folder):
    def load(kind):
        path = folder / (kind + request.param)
        if path.suffix == ".fourfold":
            return ff.load(path)
        if path.suffix == ".json":
            found = COUNTERS[kind]()
            found.load_state_dict(json.loads(path.read_text()))
        else:
            found = pickle.loads(path.read_bytes())
        return found if "snapshot" in path.name else found.snapshot()

    return load


@formats_of("confusion")
def test_confusion(loaded):
    s = loaded("confusion")
    assert (s.rows, s.skipped, s.labels, s.positive) == (4, {"missing": 1}, ("ham", "spam"), "spam")
    assert s.matrix.tolist() == [[4, 1], [0.5, 2]]
    assert s.roc_auc() == pytest.approx((2 * 5 + 0.5 * 4) / (2.5 * 5))
    assert s.brier() == pytest.approx((0.5**2 + 2 / 16 + 0.5 * 0.625**2 + 4 / 64) / 7.5)
    assert {key: group.rows for key, group in s.groups.items()} == {"EU": 2, "US": 1, None: 1}
    assert s.groups["EU"].roc_auc() == 1
    assert s == KINDS["confusion"]().snapshot()


@formats_of("paired")
def test_paired(loaded):
    s = loaded("paired")
    assert (s.a.matrix.tolist(), s.b.matrix.tolist()) == ([[2, 0], [2, 1]], [[1, 1], [0, 3]])
    assert {key: (x.fixed, x.broke) for key, x in s.groups.items()} == {"x": (2, 0), "y": (0, 1)}
    assert s == KINDS["paired"]().snapshot()


@formats_of("multilabel")
def test_multilabel(loaded):
    s = loaded("multilabel")
    assert (s.rows, s.labels) == (3, ("cat", "dog"))
    assert s.matrix.tolist() == [[[0, 1], [0, 2]], [[1, 0], [1, 1]]]
    assert s.roc_auc(average=None).tolist() == [0.5, 1]
    assert s.f1(average="samples") == pytest.approx((2 / 3 + 1 + 2 / 3) / 3)
    assert s.groups["x"].accuracy() == 0.5
    assert s == KINDS["multilabel"]().snapshot()


@pytest.mark.parametrize("form", ["fourfold", "json", "pickle"])
@formats_of("monitor")
def test_monitor(folder, form):
    path = folder / f"monitor.{form}"
    if form == "json":
        monitor = ff.Monitor(window="2m", step="1m", label_wait="1m", alerts="accuracy < 0.9")
        monitor.load_state_dict(json.loads(path.read_text()))
    else:
        monitor = ff.Monitor.load(path) if form == "fourfold" else pickle.loads(path.read_bytes())
    assert monitor.snapshot().matrix.tolist() == [[0, 1], [0, 1]]
    assert monitor.total().matrix.tolist() == [[1, 1], [2, 1]]
    assert [alert.rule for alert in monitor.status().alerts] == ["accuracy < 0.9"]
    assert monitor.status().pending == 1
    monitor.add_labels([9], [0], time="2026-01-05T09:03:40Z")
    assert monitor.snapshot().matrix.tolist() == [[1, 1], [0, 1]]


@pytest.mark.parametrize(
    ("kind", "metric", "value"),
    [
        ("answers", "recall[fraud]", 1 / 3),
        ("periods", "recall", 1 / 2),
        ("estimating", "precision", (3 / 4 + 1 / 2) / 2),
        ("spans", "f1", 2 / 8),
        ("segmentation", "image_dice.macro", 2 / 3),
    ],
)
@formats_of("spans")
def test_the_kinds_and_settings_of_format_2(loaded, kind, metric, value):
    assert loaded(kind).metric(metric) == pytest.approx(value)
    assert loaded(kind) == KINDS[kind]().snapshot()


@formats_of("clusters")
def test_intervals_and_periods_are_as_they_were_counted(loaded):
    found, counted = loaded("clusters"), KINDS["clusters"]().snapshot()
    assert found == counted
    assert found.interval("roc_auc") == pytest.approx(counted.interval("roc_auc"))
    found, counted = loaded("paired_scores"), KINDS["paired_scores"]().snapshot()
    assert found == counted
    assert vars(found.difference("roc_auc")) == pytest.approx(vars(counted.difference("roc_auc")))
    weeks = {week: part.rows for week, part in loaded("periods").groups.items()}
    assert weeks == {"2026-01-05": 2, "2026-01-12": 1}


@pytest.fixture(params=["fourfold", "json", "pickle"])
def resumed(request, folder):
    def load(kind):
        path = folder / f"{kind}.{request.param}"
        if request.param != "json":
            return (
                ff.Monitor.load(path)
                if path.suffix == ".fourfold"
                else pickle.loads(path.read_bytes())
            )
        monitor = KINDS[kind]()
        monitor.load_state_dict(json.loads(path.read_text()))
        return monitor

    return load


@formats_of("estimating_monitor")
def test_the_monitors_of_format_2(resumed):
    monitor = resumed("estimating_monitor")
    assert monitor.estimate().metric("precision") == pytest.approx((3 / 4 + 1 / 2 + 3 / 4) / 3)
    assert [(x.name, x.present) for x in monitor.status().alerts] == [
        ("fraud-v7", pytest.approx(2 / 3)),
        ("fraud-v7", 3 / 4),
    ]
    monitor.add_labels([8, 9], [0, 0])
    assert monitor.labelled().matrix.tolist() == [[1, 1], [0, 1]]
    monitor = resumed("multilabel_monitor")
    assert (monitor.snapshot().metric("f1.micro"), monitor.total().rows) == (4 / 5, 3)


@formats_of("invalid_spans")
def test_invalid_tags_keep_their_interval(loaded):
    found, counted = loaded("invalid_spans"), KINDS["invalid_spans"]().snapshot()
    assert found.metric("invalid_rate") == 0.25
    assert found.interval("invalid_rate") == pytest.approx(counted.interval("invalid_rate"))


def test_a_filtered_watch_without_labels_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(FOLDER / "format-2" / "watch.state", "state")
    assert ff.Monitor.load("state").estimate().rows == 18
    found = unlabelled_watch(48)
    assert found["total"]["skipped"] == {"filtered": 12, "unlabelled": 36}
    assert found["estimated"]["metrics"]["precision"] == pytest.approx(0.75)
