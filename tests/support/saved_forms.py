"""What the files in tests/snapshot/saved hold.

Run `PYTHONPATH=tests python -m support.saved_forms` to add those of a new format.
"""

import contextlib
import json
import pickle
import shutil
import tempfile
from pathlib import Path

import numpy as np
from support.released_forms import succeed

import fourfold as ff
from fourfold.kinds.paired import tally as paired_tally
from fourfold.storage.container import FORMAT

FOLDER = Path(__file__).resolve().parents[1] / "snapshot" / "saved"


def confusion():
    counter = ff.ConfusionCounter(positive="spam", score_type="probability", missing="skip")
    counter.update(
        ["ham", "spam", "spam", None, "ham"],
        scores=[0.5, 0.75, 0.375, 0.5, 0.125],
        weights=[1, 2, 0.5, 1, 4],
        by={"region": ["EU", "EU", None, "US", "US"]},
    )
    return counter


def paired():
    counter = ff.PairedCounter()
    counter.update([1, 1, 1, 0, 0], a=[0, 0, 1, 0, 0], b=[1, 1, 1, 1, 0], by=list("xxyyy"))
    return counter


def multilabel():
    counter = ff.MultilabelCounter(["cat", "dog"], score_type="probability")
    scores = [[0.75, 0.25], [0.5, 0.125], [0.625, 0.875]]
    counter.update([["cat", "dog"], ["cat"], ["dog"]], scores=scores, by=list("xxy"))
    return counter


def monitor():
    rules = ["accuracy < 0.9"]
    monitor = ff.Monitor(window="2m", step="1m", label_wait="1m", alerts=rules, min_rows=1)
    monitor.update([1, 0, 1], [0, 0, 0], time="2026-01-05T09:00:00Z")
    monitor.add_predictions([7, 8, 9], [1, 1, 0], time="2026-01-05T09:03:00Z")
    monitor.add_labels([7, 8], [1, 0], time="2026-01-05T09:03:30Z")
    return monitor


def answers():
    counter = ff.ConfusionCounter({0: "ok", 1: "fraud"}, exclude="ok", invalid="miss")
    counter.update([0, 1, 1, 1], [1, 1, None, 7])
    return counter


def spans():
    counter = ff.SpanCounter(scheme="IOB2", names=["O", "B-PER", "I-PER", "B-LOC"])
    counter.update([[1, 2, -100, 3], [1, 0, 3]], [[1, 0, 0, 3], [0, 3, 1]], by=["x", "y"])
    return counter


def invalid_spans():
    counter = ff.SpanCounter(invalid="miss")
    counter.update([["B-PER", "O"], ["O", "B-LOC"]], [["B-PER", None], ["O", "B-LOC"]])
    return counter


def segmentation():
    counter = ff.SegmentationCounter(3, ignore=255, exclude=0, skip_empty="truth")
    counter.update([[1, 1, 2, 255], [1, 0, 0, 0]], [[1, 2, 2, 0], [1, 1, 0, 2]], by=["x", "y"])
    return counter


def clusters():
    counter = ff.ConfusionCounter(score_type="probability")
    rows = np.arange(40)
    scores = (rows * 7 % 16 + 8 * (rows % 2)) / 24
    counter.update(rows % 2, scores=scores, weights=1 + rows % 3, cluster=rows // 4)
    return counter


def paired_scores():
    counter, rows = ff.PairedCounter(score_type="probability"), np.arange(40)
    a, b = ((rows * 7 % 16 + lift * (rows % 2)) / 32 for lift in (2, 8))
    counter.update(rows % 2, scores_a=a, scores_b=b)
    return counter


def periods():
    rows = {"y": [1, 1, 0], "p": [1, 0, 0], "at": ["2026-01-04T23:30Z", "2026-01-05", "2026-01-12"]}
    weekly = ff.evaluate(rows, "y", "p", time="at", every="week", timezone="Europe/Paris")
    return ff.ConfusionCounter().merge(weekly)


def baseline():
    counter = ff.ConfusionCounter(score_type="probability")
    counter.update([0, 0, 0, 1, 0, 1, 1, 1], scores=[0.25] * 4 + [0.75] * 4)
    return counter.snapshot()


def estimating():
    counter = ff.EstimatingCounter(baseline())
    counter.update(scores=[0.75, 0.5, 0.25], by=list("xxy"))
    return counter


def estimating_monitor():
    options = {"baseline": baseline(), "name": "fraud-v7", "correct_within": "2m", "min_rows": 1}
    rules = ["estimated precision < 0.9", "selection_rate > 0.5"]
    counter = ff.ConfusionCounter(score_type="probability")
    monitor = ff.Monitor(counter, "2m", "1m", alerts=rules, **options)
    monitor.add_predictions([7, 8, 9], scores=[0.75, 0.5, 0.25], time="2026-01-05T09:00:00Z")
    monitor.add_labels([7, 8], [1, 1])
    monitor.add_predictions([10], scores=[0.75], time="2026-01-05T09:01:00Z")
    return monitor


def multilabel_monitor():
    monitor = ff.Monitor(ff.MultilabelCounter(), window=2, step=1)
    monitor.update([["cat", "dog"], ["cat"], ["dog"]], [["cat"], ["cat"], ["cat", "dog"]])
    return monitor


def unlabelled_watch(rows):
    """The last line of a filtered run in the working folder, which keeps its state there."""
    events = (f'{{"s": {0.75 if at % 3 else 0.25}, "n": {at % 4}}}\n' for at in range(rows))
    Path("events.jsonl").write_text("".join(events))
    baseline().save("baseline")
    flags = ["--scores", "s", "--score-type", "probability", "--baseline", "baseline"]
    flags += ["--where", "n > 0", "--window", "100", "--step", "10", "--state", "state"]
    result = succeed("watch", "events.jsonl", *flags, "--until-end", "--format", "json")
    return json.loads(result.stdout.splitlines()[-1])


KINDS = {make.__name__: make for make in (confusion, paired, multilabel, monitor)}
_LATER = (
    *(answers, spans, segmentation, clusters, paired_scores, periods),
    *(estimating, estimating_monitor, multilabel_monitor, invalid_spans),
)
KINDS_BY_FORMAT = {1: list(KINDS), 2: ["paired", *(make.__name__ for make in _LATER)]}
"""A state is written in the lowest format that holds it, so a format need not have every kind."""
KINDS |= {make.__name__: make for make in _LATER}

if __name__ == "__main__":
    folder = FOLDER / f"format-{FORMAT}"
    folder.mkdir(exist_ok=True)
    if not (folder / "watch.state").exists():
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            unlabelled_watch(24)
            shutil.copyfile("state", folder / "watch.state")
    # It would take millions of groups to outgrow format 1.
    paired_tally._MOST_FORMAT_1_GROUPS = 0
    for kind in KINDS_BY_FORMAT[FORMAT]:
        # Files that a release wrote are never written again.
        if (folder / f"{kind}.json").exists():
            continue
        live = KINDS[kind]()
        (folder / f"{kind}.json").write_text(json.dumps(live.state_dict()) + "\n")
        (folder / f"{kind}.pickle").write_bytes(pickle.dumps(live, protocol=4))
        if kind.endswith("monitor"):
            live.save(folder / f"{kind}.fourfold")
            continue
        live.snapshot().save(folder / f"{kind}.fourfold")
        (folder / f"{kind}-snapshot.pickle").write_bytes(pickle.dumps(live.snapshot(), protocol=4))
