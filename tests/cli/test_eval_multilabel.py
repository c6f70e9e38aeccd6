"""Multilabel files, through the command line and `evaluate`."""

import numpy as np
import pandas as pd
import pytest
from support.commands import run, run_json
from support.multilabel import as_lists, counted, sample

import fourfold as ff

DATA = sample(labels=4)
NAMES = ["ant", "bee", "cat", "dog"]
TRUTH, PRED = as_lists(DATA.truth, NAMES), as_lists(DATA.pred, NAMES)
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
}


def expected(**options):
    other = {"scores": DATA.scores} if "score_type" in options else {"pred": DATA.pred}
    return counted(DATA.truth, **other, labels=NAMES, **options)


def columns(pattern, matrix):
    return {pattern.format(name): column for name, column in zip(NAMES, matrix.T, strict=True)}


@pytest.fixture(params=WRITERS)
def write(request, tmp_path):
    def written(data):
        path = tmp_path / f"rows.{request.param}"
        WRITERS[request.param](pd.DataFrame(data), path)
        return path

    return written


def test_lists(write):
    path = write({"y_true": TRUTH, "y_pred": PRED, "w": DATA.weights.round(3), "region": DATA.by})
    assert run_json("eval", path, "--multilabel") == expected().to_dict()
    found = ff.evaluate(path, "y_true", "y_pred", weights="w", by="region", multilabel=True)
    assert found == expected(weights=DATA.weights.round(3), by={"region": DATA.by})


def test_lists_of_numbers_and_of_indicators(write):
    path = write({"y": as_lists(DATA.truth), "p": DATA.pred.tolist()})
    assert ff.evaluate(path, "y", "p", multilabel=True) == counted(DATA.truth, DATA.pred)


@pytest.mark.parametrize(("mark", "flags"), [("|", []), (", ", []), (" ", ["--separator", " "])])
def test_delimited_cells(write, mark, flags):
    path = write({"y": map(mark.join, TRUTH), "p": map(mark.join, PRED), "id": range(300)})
    found = run_json("eval", path, "--multilabel", "--truth", "y", "--pred", "p", *flags)
    assert found == expected().to_dict()


@pytest.mark.parametrize("truth", ["true_*", "true_ant,true_bee,true_cat,true_dog"])
def test_indicator_columns_match_by_name(write, truth):
    backwards = dict(reversed(columns("{} predicted", DATA.pred.astype(bool)).items()))
    path = write(columns("true_{}", DATA.truth) | backwards)
    found = run_json("eval", path, "--multilabel", "--truth", truth, "--pred", "* predicted")
    assert found == expected().to_dict()


@pytest.mark.parametrize("threshold", ["0.3,0.4,0.5,0.6", "dog=0.6,ant=0.3,bee=0.4,cat=0.5"])
def test_score_columns_with_a_threshold_each(write, threshold):
    path = write({"y": TRUTH} | columns("p_{}", DATA.scores))
    flags = f"--truth y --scores p_* --score-type probability --threshold {threshold}"
    wanted = expected(score_type="probability", threshold=[0.3, 0.4, 0.5, 0.6]).to_dict()
    found = run_json("eval", path, "--multilabel", *flags.split())
    assert found["metrics"] == pytest.approx(wanted["metrics"], rel=1e-12)


@pytest.mark.parametrize("pred", [["p_heart_b", "p_heart_a"], ["second", "first"]])
def test_words_that_belong_to_the_labels_stay(pred):
    frame = {
        "heart_a": [1],
        "heart_b": [0],
        "p_heart_b": [0],
        "p_heart_a": [1],
        "first": [0],
        "second": [1],
    }
    found = ff.evaluate(frame, ["heart_a", "heart_b"], pred, multilabel=True)
    assert (found.labels, found.accuracy()) == (("heart_a", "heart_b"), 1)


def test_a_column_of_score_lists(write):
    path = write({"y": TRUTH, "s": DATA.scores.tolist()})
    found = ff.evaluate(path, "y", scores="s", labels=NAMES, score_type="logit", multilabel=True)
    assert found == expected(score_type="logit")


def test_matrices_in_files_of_their_own(tmp_path):
    for name in ("truth", "pred", "scores"):
        np.save(tmp_path / name, getattr(DATA, name))
    options = {"truth_file": tmp_path / "truth.npy", "multilabel": True}
    assert ff.evaluate(tmp_path / "pred.npy", **options) == counted(DATA.truth, DATA.pred)
    found = ff.evaluate(tmp_path / "scores.npy", labels=NAMES, score_type="probability", **options)
    assert found == expected(score_type="probability")


def test_a_frame_and_a_join(tmp_path):
    frame = pd.DataFrame({"id": range(300), "y": TRUTH, "p": PRED})
    assert ff.evaluate(frame, "y", "p", multilabel=True).to_dict() == expected().to_dict()
    frame[["id", "p"]][::-1].to_parquet(tmp_path / "p.parquet")
    pd.DataFrame({"id": range(300)} | columns("{}", DATA.truth)).to_csv(
        tmp_path / "y.csv", index=False
    )
    options = {"truth_file": tmp_path / "y.csv", "on": "id", "multilabel": True}
    assert ff.evaluate(tmp_path / "p.parquet", **options).to_dict() == expected().to_dict()


def test_a_row_with_no_label_on_either_side_counts(tmp_path):
    (path := tmp_path / "a.csv").write_text("y,p\na|b,a\n,\nb,\n")
    found = ff.evaluate(path, "y", "p", multilabel=True)
    assert (found.rows, found.accuracy()) == (3, 1 / 3)


def test_labels_are_typed_from_all_shards(tmp_path):
    shards = {"a": "y,p\n2|10,10.0\n3,3\n", "b": "y,p\n2|x,007\n"}
    for name, text in shards.items():
        (tmp_path / f"{name}.csv").write_text(text)
        flags = ["--truth", "y", "--pred", "p", "--multilabel", "--save", tmp_path / f"{name}.ff"]
        run("eval", tmp_path / f"{name}.csv", *flags)
    numbers = ff.load(tmp_path / "a.ff")
    assert (numbers.labels, numbers.tp(label=10)) == ((2, 3, 10), 1)
    assert (numbers + counted([[2]], [[4]])).labels == (2, 3, 4, 10)
    assert (numbers + counted([["x"]], [["x"]])).labels == ("10", "2", "3", "x")
    whole = ff.evaluate(tmp_path / "*.csv", "y", "p", multilabel=True)
    assert whole.labels == ("007", "10", "2", "3", "x")
    assert run_json("report", tmp_path / "a.ff", tmp_path / "b.ff") == whole.to_dict()


def test_output_flags(tmp_path):
    frame = pd.DataFrame({"y_true": TRUTH, "region": DATA.by} | columns("{}", DATA.scores))
    frame.to_parquet(path := tmp_path / "a.parquet")
    flags = "--multilabel --scores ant,bee,cat,dog --score-type probability --by region --explain"
    flags += f" --interval 0.9 --html {tmp_path / 'a.html'}"
    result = run("eval", path, *flags.split(), "--require", "f1.samples > 0.99 for each group")
    assert result.exit_code == 1 and "300 rows read, 300 counted" in result.stdout
    for text in ("samples average", "90% interval", "Subset accuracy is", "0 of 3 groups passed"):
        assert text in result.stdout
    assert "bee (AUC" in (tmp_path / "a.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("y,p\na,a\nNA,b\n", "--truth y --pred p", "line 3: column 'y' has a missing value"),
        ("y,p\na,a\na,b|c;d\n", "--truth y --pred p", "--separator"),
        ("y,p\na,a\na,b|z\n", "--truth y --pred p --labels a,b", "line 3: column 'p' is 'z'"),
        ("y_a,y_b,p\n1,0,a\n0,2,b\n", "--truth y_* --pred p", "line 3: column 'y_b' is '2'"),
        ("y_a,y_b,p\n1,0,a\n0,,b\n", "--truth y_* --pred p", "line 3: column 'y_b' is missing"),
        ("y,a,b\na,.5,.1\nb,.2,7\n", "--truth y --scores a,b --score-type probability", "line 3"),
        ("y,a,b\na,.5,.1\n", "--truth y --scores a,b --threshold .1,.2,.3", "3 values for the 2"),
        ("y,p\na,a\n", "--truth y --pred p --positive a", "no use for --positive"),
    ],
)
def test_bad_input(tmp_path, text, flags, message):
    (path := tmp_path / "a.csv").write_text(text)
    result = run("eval", path, "--multilabel", *flags.split())
    assert result.exit_code == 2 and message in result.stderr


def test_slips_are_warned_of(tmp_path):
    (path := tmp_path / "a.csv").write_text("y,p\ncat|dog,Cat\n")
    result = run("eval", path, "--multilabel", "--truth", "y", "--pred", "p")
    assert "share no label" in result.stderr and "--fold-case" in result.stderr
    assert ff.evaluate(path, "y", "p", multilabel=True, fold_case=True).tp(label="cat") == 1


def test_published_ecg_values(public_data, manifest):
    entry, labels = manifest["ecg_scores.npy"], manifest["ecg_gold.csv"]["truth"]
    thresholds = entry["prediction"].partition("[")[2].partition("]")[0]
    scores, gold = public_data / "ecg_scores.npy", public_data / "ecg_gold.csv"
    flags = ["--multilabel", "--score-type", "probability", "--threshold", thresholds]
    found = run_json("eval", scores, "--truth-file", gold, *flags)
    f1, tables = entry["published"]
    assert found["labels"] == labels
    each = [found["metrics"][f"f1[{label}]"] for label in labels]
    assert each == pytest.approx(f1["value"], abs=f1["tolerance"])
    assert np.reshape(found["matrices"], (-1, 4)).tolist() == tables["value"]
    names = {
        "subset_accuracy": "accuracy",
        "hamming_loss": "hamming_loss",
        **{f"{x}_f1": f"f1.{x}" for x in ("macro", "micro", "weighted", "samples")},
        "roc_auc_macro": "roc_auc.macro",
        "average_precision_macro": "average_precision.macro",
        "average_precision_micro": "average_precision.micro",
        "log_loss_mean_per_cell_float64": "log_loss",
    }
    for theirs, ours in names.items():
        assert found["metrics"][ours] == pytest.approx(entry["computed"][theirs], rel=1e-12)
    cutoffs = [float(number) for number in thresholds.split(",")]
    snapshot = counted(pd.read_csv(gold), scores=np.load(scores), threshold=cutoffs)
    mcc = np.mean([own.mcc() for own in snapshot.per_label.values()])
    assert mcc == pytest.approx(entry["computed"]["mcc_mean_per_label"], rel=1e-12)


@pytest.mark.parametrize(
    ("rows", "truth", "labels", "expected"),
    [
        ("1,.1,.8,.1\n2,.1,.1,.8\n", 1, None, (0, 1, 2)),
        ("3,.1,.8,.1\n2,.1,.1,.8\n", 1, [4, 3, 2], (4, 3, 2)),
        ("0,.1,.8,.1,1,0\n0,.1,.1,.8,0,1\n", [1, 5, 6], None, (0, 1, 2)),
    ],
)
def test_the_positions_of_nameless_columns_are_no_labels(tmp_path, rows, truth, labels, expected):
    (path := tmp_path / "rows.csv").write_text(rows)
    options = {"multilabel": True, "header": False, "score_type": "probability", "labels": labels}
    snapshot = ff.evaluate(path, truth, scores=[2, 3, 4], **options)
    assert (snapshot.labels, snapshot.subset_accuracy()) == (expected, 1)
