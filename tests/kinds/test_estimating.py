"""Metrics without labels: against row-level isotonic regression, and against real labels."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_auc_score
from support.commands import run, run_json

import fourfold as ff


def labelled(truth, scores, pred=None, **settings):
    counter = ff.ConfusionCounter(**{"score_type": "probability"} | settings)
    counter.update(truth, pred, scores=scores)
    return counter.snapshot()


def estimated(baseline, **columns):
    counter = ff.EstimatingCounter(baseline)
    counter.update(**columns)
    return counter.snapshot()


def drawn(seed, rows, shape=(2, 3)):
    """Scores, and truths that come more rarely than the scores say."""
    random = np.random.default_rng(seed)
    scores = random.beta(*shape, rows)
    return (random.random(rows) < scores**1.5).astype(int), scores


def chances(truth, scores, new, weights=None):
    return IsotonicRegression(out_of_bounds="clip").fit(scores, truth, weights).predict(new)


def expected_auc(chance, scores, weights=1):
    truth = np.repeat([1, 0], len(scores))
    both = np.concatenate([chance * weights, (1 - chance) * weights])
    return roc_auc_score(truth, np.tile(scores, 2), sample_weight=both)


@pytest.mark.parametrize("weighted", [False, True])
def test_two_classes_equal_row_level_isotonic_regression(weighted):
    (truth, scores), new = drawn(0, 3000), drawn(1, 2000, (3, 2))[1]
    weights = np.random.default_rng(2).random(2000) if weighted else np.ones(2000)
    s = estimated(
        labelled(truth, scores, threshold=0.4), scores=new, weights=weights if weighted else None
    )
    chance, flagged = chances(truth, scores, new), new >= 0.4
    tp, fp = (weights @ (x * flagged) for x in (chance, 1 - chance))
    fn, tn = (weights @ (x * ~flagged) for x in (chance, 1 - chance))
    wanted = {
        "precision": tp / (tp + fp),
        "f1": 2 * tp / (2 * tp + fp + fn),
        "recall[0]": tn / (tn + fp),
        "accuracy": (tp + tn) / weights.sum(),
        "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
        "roc_auc": expected_auc(chance, new, weights),
        "roc_auc[0]": expected_auc(chance, new, weights),
    }
    assert {name: s.metric(name) for name in wanted} == pytest.approx(wanted, abs=1e-7)


@pytest.mark.parametrize("classes", [3, 12])
@pytest.mark.parametrize("score_type", ["probability", "logit"])
def test_many_classes_equal_row_level_isotonic_regression(classes, score_type):
    random = np.random.default_rng(classes)
    scores, new = random.dirichlet(np.full(classes, 0.5), (2, 1500))
    truth = (scores.cumsum(axis=1) < random.random((1500, 1))).sum(axis=1).clip(0, classes - 1)
    given = np.log if score_type == "logit" else np.asarray
    s = estimated(labelled(truth, given(scores), score_type=score_type), scores=given(new))
    chance = np.stack([chances(truth == k, scores[:, k], new[:, k]) for k in range(classes)], 1)
    flagged = new.argmax(axis=1)[:, None] == np.arange(classes)
    tp = (chance * flagged).sum(axis=0)
    wanted = {
        "accuracy": tp.sum() / 1500,
        "recall[1]": tp[1] / chance[:, 1].sum(),
        "f1.macro": np.mean(2 * tp / (chance.sum(axis=0) + flagged.sum(axis=0))),
        "roc_auc.macro": np.mean([expected_auc(chance[:, k], new[:, k]) for k in range(classes)]),
    }
    # Between two of the baseline's logits, the line is straight on another scale.
    within = 1e-7 if score_type == "probability" else 1e-3
    assert {name: s.metric(name) for name in wanted} == pytest.approx(wanted, abs=within)


@pytest.mark.filterwarnings("ignore:ROC AUC is far below")
def test_it_follows_a_shift_in_the_inputs_and_is_blind_to_a_change_of_meaning():
    baseline, (truth, scores) = labelled(*drawn(0, 20_000)), drawn(1, 20_000, (4, 2))
    estimate, real = estimated(baseline, scores=scores).metric("f1"), labelled(truth, scores).f1()
    assert abs(estimate - real) < 0.01 < 0.1 < abs(baseline.f1() - real)
    assert estimate - labelled(1 - truth, scores).f1() > 0.2


def test_the_best_case_on_real_scores(public_data):
    table = pq.read_table(public_data / "nannyml_employment.parquet")
    truth, scores = (table[x].to_numpy() for x in ("employed", "predicted_probability"))
    random = np.random.default_rng(0)
    first, rest = np.array_split(random.permutation(len(truth)), 2)
    baseline, errors = labelled(truth[first], scores[first]), []
    for tilt in (-3, -1, 1, 3):
        chance = np.exp(tilt * np.abs(scores[rest] - 0.5) + tilt * scores[rest] / 2)
        rows = random.choice(rest, 20_000, p=chance / chance.sum())
        s, real = estimated(baseline, scores=scores[rows]), labelled(truth[rows], scores[rows])
        errors.append([abs(s.metric(x) - real.metric(x)) for x in ("accuracy", "f1", "roc_auc")])
    assert np.mean(errors, axis=0).max() <= 0.01


def test_natural_drift_on_the_california_data(public_data):
    table = pa.csv.read_csv(public_data / "nannyml_california_predictions.csv")
    truth = pa.csv.read_csv(public_data / "nannyml_california_targets.csv")["clf_target"].to_numpy()
    scores, months = table["y_pred_proba"].to_numpy(), table["timestamp"].to_numpy().astype("M8[M]")
    early = months < months.min() + 3
    baseline = labelled(truth[early], scores[early], threshold=0.8)
    s = estimated(baseline, scores=scores[~early], by=months[~early].astype(str))
    errors = [
        abs(part.metric("f1") - labelled(truth[rows], scores[rows], threshold=0.8).f1())
        for month, part in s.groups.items()
        if (rows := months == np.datetime64(month)).any()
    ]
    assert len(errors) > 5
    assert np.mean(errors) <= 0.07


@pytest.fixture(scope="module")
def words():
    truth, scores = drawn(0, 500)
    return labelled(np.array(["ok", "fraud"])[truth], scores, positive="fraud")


def test_any_chunking_merge_or_save_gives_one_answer(words, tmp_path):
    scores, by = drawn(1, 90)[1], np.arange(90) % 3
    whole, counter = estimated(words, scores=scores, by=by), ff.EstimatingCounter(words)
    for row in range(30):
        counter.add(score=scores[row], by=by[row])
    counter = pickle.loads(pickle.dumps(counter))
    estimated(words, scores=scores[30:], by=by[30:]).save(tmp_path / "rest")
    resumed = ff.EstimatingCounter(words)
    resumed.load_state_dict(json.loads(json.dumps(counter.state_dict())))
    assert resumed.merge(ff.load(tmp_path / "rest")).snapshot() == whole
    assert counter.snapshot() + ff.load(tmp_path / "rest") == whole
    assert whole.groups[1].metric("f1") == estimated(words, scores=scores[1::3]).metric("f1")
    with pytest.raises(ff.FourfoldError, match="baseline's digest"):
        other = labelled(["ok", "fraud"], [0.1, 0.9], positive="fraud")
        whole + estimated(other, scores=scores, by=by)


def test_given_predictions_decide_and_their_lack_is_pointed_out():
    truth, scores = drawn(0, 500)
    baseline = labelled(truth, scores, pred=scores >= 0.8)
    by_threshold = estimated(labelled(truth, scores, threshold=0.8), scores=scores)
    s = estimated(baseline, scores=scores, pred=scores >= 0.8)
    assert s.metric("f1") == by_threshold.metric("f1") == pytest.approx(baseline.f1(), abs=0.03)
    with pytest.warns(ff.FourfoldWarning, match="cut at 0.5"):
        estimated(baseline, scores=scores)


def test_named_score_columns_may_come_in_any_order():
    scores = np.random.default_rng(0).dirichlet([1, 1, 1], 200)
    names = np.array(["cat", "ant", "bee"])
    baseline = labelled(names[scores.argmax(axis=1)][::-1], scores, labels=list(names))
    columns = {name: scores[:, at] for at, name in reversed(list(enumerate(names)))}
    assert estimated(baseline, scores=columns) == estimated(baseline, scores=scores)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"scores": [0.5, np.nan]}, r"scores\[1\] is NaN"),
        ({"scores": [0.5, 1.5]}, r"scores\[1\].* like the baseline's"),
        ({"scores": [[0.5, 0.5]]}, "has 2 for each row, and the baseline had 1"),
        ({"scores": [0.5, 0.5], "pred": ["ok", "odd"]}, r"pred\[1\] is 'odd'"),
        ({"scores": [0.5, 0.5], "pred": ["ok"]}, "must have as many"),
        ({"scores": None}, "made from scores"),
    ],
)
def test_a_bad_batch_is_refused_whole(words, columns, message):
    counter = ff.EstimatingCounter(words)
    with pytest.raises(ff.FourfoldError, match=message):
        counter.update(**columns)
    assert counter.snapshot().rows == 0


def test_a_baseline_must_have_scores_and_two_classes():
    with pytest.raises(ff.FourfoldError, match="a baseline that has scores"):
        ff.EstimatingCounter(ff.Snapshot.from_matrix([[1, 2], [3, 4]]))
    with pytest.raises(ff.FourfoldError, match="one true class"):
        ff.EstimatingCounter(labelled([1, 1], [0.2, 0.9]))


def test_an_estimate_is_marked_everywhere_and_passes_no_gate(words):
    s = estimated(words, scores=[0.1, 0.6, 0.9], by=list("aab"))
    for text in (s.report(), s.explain(), s.to_html(), repr(s), str(s.to_flat_dict())):
        assert "estimat" in text.lower()
    assert s.to_dict()["estimated"] is s.to_dict()["groups"][0]["estimated"] is True
    for refused in (lambda: s.check("f1 > 0"), lambda: s.interval("f1"), lambda: s.bounds("f1")):
        with pytest.raises(ff.FourfoldError, match="estimate"):
            refused()
    with pytest.raises(ff.FourfoldError, match="cannot be estimated"):
        s.metric("log_loss")


@pytest.mark.parametrize("write", [pq.write_table, pa.csv.write_csv])
def test_the_command(words, tmp_path, write):
    scores, path, saved = drawn(1, 60)[1], tmp_path / "new", tmp_path / "baseline"
    days = [f"2026-03-0{1 + row // 30}T12:00:00Z" for row in range(60)]
    write(pa.table({"s": scores, "shop": ["x", "y"] * 30, "at": days}), path)
    words.save(saved)
    flags = ["estimate", path, "--scores", "s", "--baseline", saved]
    found = run_json(*flags, "--by", "shop", "--save", tmp_path / "out")
    assert found == estimated(words, scores=scores, by={"shop": ["x", "y"] * 30}).to_dict()
    assert run_json("report", tmp_path / "out") == found
    for form in ("text", "csv", "markdown"):
        assert "estimat" in run(*flags, "--format", form).stdout
    assert run(*flags, "--require", "f1 > 0").exit_code == 2
    assert "an estimate has none. Leave out --cluster" in run(*flags, "--cluster", "shop").stderr
    with pytest.raises(ff.FourfoldError, match="Leave out cluster="):
        ff.EstimatingCounter(words).update(scores=scores, cluster=range(60))
    daily = run_json(*flags, "--time", "at", "--every", "day")["groups"]
    assert daily[1]["key"] == {"at": "2026-03-02"}
    assert daily[1]["metrics"] == estimated(words, scores=scores[30:]).to_dict()["metrics"]
