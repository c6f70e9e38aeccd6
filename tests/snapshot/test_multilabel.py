"""A multilabel snapshot's answers, against scikit-learn."""

import json
import math

import numpy as np
import pytest
from sklearn import metrics as sk
from support.multilabel import counted, sample
from support.snapshots import render

import fourfold as ff
from fourfold.core.report import FORMATS

DATA = sample()
NAMES = list("abcdefg")


def close(expected):
    return pytest.approx(expected, rel=1e-12, abs=1e-14, nan_ok=True)


@pytest.fixture(scope="module", params=[None, DATA.weights], ids=["plain", "weighted"])
def case(request):
    options = {"score_type": "probability", "labels": NAMES}
    found = counted(DATA.truth, scores=DATA.scores, weights=request.param, by=DATA.by, **options)
    return found, {"sample_weight": request.param}


@pytest.mark.parametrize("fill", [0, 1, np.nan])
@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted", "samples"])
def test_averages(case, average, fill):
    ours, extra = case
    options = {"average": average, "zero_division": fill}
    theirs = {"y_true": DATA.truth, "y_pred": DATA.pred, **options, **extra}
    assert ours.precision(**options) == close(sk.precision_score(**theirs))
    assert ours.recall(**options) == close(sk.recall_score(**theirs))
    assert ours.f1(**options) == close(sk.f1_score(**theirs))
    assert ours.fbeta(2, **options) == close(sk.fbeta_score(beta=2, **theirs))
    if not math.isnan(fill):
        assert ours.iou(**options) == close(sk.jaccard_score(**theirs))
    if average and fill == 0:
        assert ours.metric(f"f1.{average}") == close(sk.f1_score(**theirs))


def test_whole_rows(case):
    ours, extra = case
    sides = DATA.truth, DATA.pred
    assert ours.matrix == close(sk.multilabel_confusion_matrix(*sides, **extra))
    assert ours.metric("subset_accuracy") == close(sk.accuracy_score(*sides, **extra))
    assert ours.error_rate() == close(sk.zero_one_loss(*sides, **extra))
    assert ours.hamming_loss() == close(sk.hamming_loss(*sides, **extra))
    assert ours.f1(average="macro", labels=["c", "a"]) == close(
        sk.f1_score(*sides, average="macro", labels=[2, 0], **extra)
    )


@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted"])
def test_areas(case, average):
    ours, extra = case
    theirs = {"y_true": DATA.truth, "y_score": DATA.scores, "average": average, **extra}
    assert ours.roc_auc(average=average) == close(sk.roc_auc_score(**theirs))
    assert ours.roc_auc(average=average, max_fpr=0.2) == close(
        sk.roc_auc_score(max_fpr=0.2, **theirs)
    )
    assert ours.average_precision(average=average) == close(sk.average_precision_score(**theirs))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("labels", "dtype"), [(2, "f8"), (7, "f4"), (300, "f8")])
def test_ranking_within_rows(labels, dtype, weighted):
    data = sample(60, labels, decimals=1)
    scores, weights = data.scores.astype(dtype), data.weights if weighted else None
    ours = counted(data.truth, scores=scores, weights=weights, score_type="raw")
    theirs = {"y_true": data.truth, "y_score": scores, "sample_weight": weights}
    assert ours.coverage_error() == close(sk.coverage_error(**theirs))
    assert ours.ranking_loss() == close(sk.label_ranking_loss(**theirs))
    assert ours.metric("lrap") == close(sk.label_ranking_average_precision_score(**theirs))


def test_losses_cover_every_cell(case):
    ours, extra = case
    weights = extra["sample_weight"]
    flat = {"sample_weight": None if weights is None else weights.repeat(7)}
    assert ours.log_loss() == close(sk.log_loss(DATA.truth.ravel(), DATA.scores.ravel(), **flat))
    assert ours.brier() == close(
        sk.brier_score_loss(DATA.truth.ravel(), DATA.scores.ravel(), **flat)
    )


def test_each_label_is_a_two_class_snapshot(case):
    ours, extra = case
    for at, label in enumerate(NAMES):
        truth, scores = DATA.truth[:, at], DATA.scores[:, at]
        binary = ff.ConfusionCounter(2, score_type="probability")
        binary.update(truth, scores=scores, weights=extra["sample_weight"], by=DATA.by)
        assert ours.per_label[label] == binary.snapshot()
        expected = sk.precision_recall_curve(truth, scores, **extra)
        for found, wanted in zip(ours.precision_recall_curve(label=label), expected, strict=True):
            assert found == close(wanted)
        assert sk.auc(*ours.roc_curve(label=label)[:2]) == close(ours.metric(f"roc_auc[{label}]"))


def test_a_group_is_its_rows_counted_alone(case):
    ours, extra = case
    assert list(ours.groups) == ["EU", "KR", "US"]
    for key, group in ours.groups.items():
        rows, weights = DATA.by == key, extra["sample_weight"]
        alone = counted(
            DATA.truth[rows],
            scores=DATA.scores[rows],
            weights=None if weights is None else weights[rows],
            score_type="probability",
            labels=NAMES,
        )
        assert group.to_dict()["metrics"] == close(alone.to_dict()["metrics"])
    two = counted(DATA.truth, DATA.pred, by={"region": DATA.by, "first": DATA.truth[:, 0]})
    assert two.groups["KR", 1].rows == ((DATA.by == "KR") & (DATA.truth[:, 0] == 1)).sum()


@pytest.mark.parametrize("bins", [2, 16, 200])
def test_bounds_hold_once_the_sketch_is_coarse(bins):
    data = sample(1500, 4, decimals=4)
    limits = ff.Limits(sketch_bins=bins)
    ours = counted(
        data.truth, scores=data.scores, weights=data.weights, score_type="raw", limits=limits
    )
    for name, oracle in (
        ("roc_auc", sk.roc_auc_score),
        ("average_precision", sk.average_precision_score),
    ):
        for average in ("macro", "micro", "weighted"):
            low, high = ours.bounds(f"{name}.{average}")
            exact = oracle(data.truth, data.scores, average=average, sample_weight=data.weights)
            assert low < exact < high
    assert "approximate" in ours.report()


def test_best_thresholds_feed_a_counter():
    raw = counted(DATA.truth, scores=DATA.scores, score_type="raw", labels=NAMES)
    with pytest.raises(ff.FourfoldError, match="best_thresholds"):
        raw.f1(average="macro")
    tuned = counted(DATA.truth, scores=DATA.scores, threshold=raw.best_thresholds(), labels=NAMES)
    flags = DATA.scores >= np.unique(DATA.scores)[:, None, None]
    best = (2 * (flags * DATA.truth).sum(axis=1) / (flags + DATA.truth).sum(axis=1)).max(axis=0)
    assert tuned.f1(average=None) == close(best)


def test_what_is_undefined():
    ours = counted([["a"], []], [["a"], []], labels=["a", "never"])
    assert ours.f1(average="macro") == 1 and math.isnan(ours.metric("f1[never]"))
    with pytest.warns(ff.FourfoldWarning, match="'never'"):
        assert ours.f1(label="never") == 0
    with pytest.warns(ff.FourfoldWarning, match="1 of the rows"):
        assert ours.f1(average="samples") == 0.5
    for labels in (None, 3):
        empty = ff.MultilabelCounter(labels, score_type="logit").snapshot()
        values = empty.to_dict(level=0.9)["metrics"]
        assert {values[name] for name in values if "[" not in name} == {None}
        assert math.isnan(empty.f1(average="samples")) and "No rows" in empty.report()
        assert len(empty.to_arrow()) == (labels or 0)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda s: s.f1(), "f1.macro, f1.micro, f1.weighted, f1.samples, f1\\[0\\]"),
        (lambda s: s.metric("recall"), "recall.samples"),
        (lambda s: s.metric("mcc"), "per_label"),
        (lambda s: s.metric("f1[9]"), "no label"),
        (lambda s: s.ranking_loss(), "score_type"),
        (lambda s: s.roc_curve(label=0), "score_type"),
        (lambda s: s.f1(average="samples", labels=[0]), "labels="),
        (lambda s: s.check("accuracy > 0 for each group"), "by="),
    ],
)
def test_a_question_that_has_no_answer(ask, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ask(counted(DATA.truth, DATA.pred))


def test_intervals_cover_even_where_labels_move_together():
    names = ["accuracy", "hamming_loss", "f1.micro", "f1.samples", "f1.macro", "recall[0]"]

    def draw(rows, seed):
        data = sample(rows + 2, 2, seed)
        return counted(np.tile(data.truth[2:], 4), np.tile(data.pred[2:], 4))

    population, covered = draw(300_000, 0), np.zeros(len(names))
    true = [population.metric(name) for name in names]
    for seed in range(1, 201):
        snapshot = draw(150, seed)
        ends = [snapshot.interval(name, 0.9) for name in names]
        covered += [a <= x <= b for x, (a, b) in zip(true, ends, strict=True)]
    assert (covered >= 168).all() and (covered[:4] <= 192).all()


def test_subtraction():
    counter = ff.MultilabelCounter(missing="skip")
    counter.update([["a", "b"], None], [["a"], []], by=["x", "x"])
    earlier = counter.snapshot()
    counter.update([["b"], []], [["c"], []], by=["y", "z"])
    later = counter.snapshot()
    assert later - earlier == counted([["b"], []], [["c"], []], by=["y", "z"])
    assert later - later == ff.MultilabelCounter().snapshot()
    with pytest.raises(ff.FourfoldError, match="lacks"):
        earlier - later
    with pytest.raises(ff.FourfoldError, match="with weights"):
        later - counted([["a"]], [["a"]], weights=[1])


def test_plain_data(case):
    ours, _ = case
    summary = json.loads(json.dumps(ours.to_dict(), allow_nan=False))
    assert (summary["labels"], summary["matrices"]) == (NAMES, ours.matrix.tolist())
    assert summary["metrics"] == close({name: ours.metric(name) for name in summary["metrics"]})
    assert summary["groups"][1]["metrics"]["f1[c]"] == ours.groups["KR"].f1(label="c")
    assert list(ours.to_dict("lrap")["metrics"]) == ["label_ranking_average_precision"]
    row = ours.to_arrow().to_pylist()[9]
    assert (row["group"], row["label"], row["fn"]) == ("KR", "c", ours.groups["KR"].fn(label="c"))
    flat = ours.to_flat_dict(["f1[a]"], prefix="val/", groups=True)
    assert flat["val/group/EU/f1/a"] == ours.groups["EU"].f1(label="a")


def test_gates(case):
    ours, _ = case
    gates = ours.check("f1.samples > 0.1", "recall[a] > 0.99 for each group")
    assert [each.verdict for each in gates.outcomes] == ["passed", "failed", "failed", "failed"]
    with pytest.raises(AssertionError, match="hamming_loss"):
        ours.require("hamming_loss < 0.01")


@pytest.mark.parametrize("form", FORMATS)
def test_labels_stay_text_in_every_format(form):
    labels = ["\x1b[31m", "<b>x</b>", "=SUM(A1)", "a]b"]
    ours = counted(np.eye(4), scores=np.eye(4), labels=labels, by=labels, score_type="probability")
    text = render(ours, form, level=0.9, explain=True, gates=ours.check("f1.macro > 0.5"))
    assert "\x1b" not in text and "SUM" in text
    assert form != "csv" or ("\n=" not in text and ",=" not in text)
    for page in (ours._repr_html_(), ours.to_html()):
        assert "<b>x" not in page and "&lt;b&gt;x" in page


def test_a_report_of_many_labels_shows_the_weakest():
    truth = np.eye(500, dtype=bool)
    pred = truth & (np.arange(500) != 321)
    lines = counted(truth, pred).report(top=3).splitlines()
    at = lines.index("Labels: the 3 with the lowest f1, of 500")
    assert any(line.split()[:1] == ["321"] for line in lines[at : at + 4]) and len(lines) < 30
