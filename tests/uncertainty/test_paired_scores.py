import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, ttest_rel
from support import populations as people
from support.commands import run, run_json
from support.coverage_marks import delong

import fourfold as ff

ROWS = people.two_classes(models=2)(np.random.default_rng(0), 500)
FLAGS = ("--truth", "truth", "--score-type", "probability")


def compared(rows=ROWS, score_type="probability", **options):
    counter = ff.PairedCounter(score_type=score_type, **options)
    counter.update(**rows)
    return counter.snapshot()


def test_delongs_z_is_procs_on_the_asah_data(public_data):
    flags = "--truth outcome --positive Poor --scores s100b --scores wfns --score-type raw"
    found = run_json("compare", public_data / "proc_asah.csv", *flags.split())
    assert norm.isf(found["p_values"]["roc_auc"] / 2) == pytest.approx(2.208983591441, abs=1e-9)


def test_roc_auc_has_delongs_test_from_either_side():
    difference, error = delong(*ROWS.values())
    for name in ("roc_auc", "roc_auc[False]"):
        found = compared().difference(name)
        assert (found.value, found.p_value) == pytest.approx(
            (difference, 2 * norm.sf(abs(difference) / error))
        )


@pytest.mark.parametrize("name", ["roc_auc", "average_precision"])
@pytest.mark.parametrize("b", [[0.5] * 4, [0.7, 0.9, 0.3, 0.1]])
def test_four_rows_ranked_perfectly_settle_nothing(name, b):
    rows = {"truth": [1, 1, 0, 0], "scores_a": [0.9, 0.8, 0.1, 0.2], "scores_b": b}
    found = compared(rows).difference(name)
    assert -1 <= found.low < -0.1 and 0.1 < found.high <= 1 and found.p_value > 0.05


def test_losses_have_the_paired_t_test():
    right = [np.where(ROWS["truth"], ROWS[x], 1 - ROWS[x]) for x in ("scores_b", "scores_a")]
    for name, losses in (("log_loss", -np.log(right)), ("brier", (1 - np.array(right)) ** 2)):
        found, test = compared().difference(name), ttest_rel(*losses)
        assert (found.low, found.high, found.p_value) == pytest.approx(
            (*test.confidence_interval(), test.pvalue)
        )


def test_one_score_a_class_agrees_with_one_a_row():
    both = {x: np.stack([1 - ROWS[x], ROWS[x]], axis=1) for x in ("scores_a", "scores_b")}
    for name in ("roc_auc", "average_precision", "brier", "f1"):
        found = vars(compared(ROWS | both).difference(name))
        assert found == pytest.approx(vars(compared().difference(name)))


def test_each_model_is_what_it_would_be_alone_but_for_rows_that_the_other_lacks():
    rows = ROWS | {"scores_b": np.append(np.nan, ROWS["scores_b"][1:])}
    alone = ff.ConfusionCounter(score_type="probability")
    alone.update(ROWS["truth"][1:], scores=ROWS["scores_a"][1:])
    s = compared(rows, missing="skip")
    assert s.a.to_dict()["metrics"] == alone.snapshot().to_dict()["metrics"]
    assert s.skipped == {"missing": 1}
    with pytest.raises(ff.FourfoldError, match=r"scores_b\[0\] is NaN"):
        compared(rows)
    with pytest.raises(ff.FourfoldError, match=r"scores_a\[0\] is 2.*no probability"):
        compared(ROWS | {"scores_a": np.full(500, 2.0)})


def test_equal_models_do_not_differ():
    s = compared(ROWS | {"scores_b": ROWS["scores_a"]})
    for name in ("roc_auc", "average_precision", "log_loss", "ks"):
        assert (s.difference(name).value, s.difference(name).p_value) == (0, 1)


def test_raw_scores_have_every_output_and_no_counts():
    s = compared(ROWS | {"by": np.arange(500) % 2}, "raw")
    assert "roc_auc" in s.report() and "roc_auc" in s.to_html() and "fixed" not in repr(s)
    assert s.to_dict()["groups"][0]["intervals"]["roc_auc"]
    for refused in (s.mcnemar, lambda: s.difference("f1")):
        with pytest.raises(ff.FourfoldError, match="needs predictions"):
            refused()


def test_a_third_label_is_refused_and_leaves_no_trace():
    counter = ff.PairedCounter(score_type="probability", positive="sick")
    counter.update(["sick", "well"], scores_a=[0.9, 0.2], scores_b=[0.4, 0.1])
    with pytest.raises(ff.FourfoldError, match="third label"):
        counter.update(["fine"], scores_a=[0.9], scores_b=[0.4])
    assert (counter.snapshot().labels, counter.snapshot().broke) == (("sick", "well"), 1)


def test_two_columns_or_two_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(ROWS)
    frame.to_csv("both.csv")
    for model in "ab":
        frame.rename(columns={f"scores_{model}": "p"}).to_parquet(f"{model}.parquet")
    one = ("compare", "both.csv", *FLAGS, "--scores", "scores_a", "--scores", "scores_b")
    two = ("compare", "a.parquet", "b.parquet", *FLAGS, "--scores", "p")
    for arguments in (one, two):
        assert run_json(*arguments)["p_values"] == pytest.approx(compared().to_dict()["p_values"])
    assert "A is the column 'scores_a', and B is the column 'scores_b'." in run(*one).stdout
    assert "B is the column 'p' of b.parquet." in run(*two).stdout
    assert "Give --scores twice" in run(*one[:-2]).stderr
