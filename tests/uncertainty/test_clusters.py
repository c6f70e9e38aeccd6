import datetime
import pickle
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import chisquare
from scipy.stats import t as student
from support import populations as people
from support.commands import run, run_json

import fourfold as ff
from fourfold.counting.clusters import buckets_of

ROWS = people.two_classes(50)(np.random.default_rng(0), 40)


def counted(columns=ROWS, **changes):
    counter = ff.ConfusionCounter(score_type="probability")
    counter.update(**columns | changes)
    return counter.snapshot()


def splitmix(number):
    number = (number + 0x9E3779B97F4A7C15) % 2**64
    number = (number ^ number >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    return (number ^ number >> 27) * 0x94D049BB133111EB % 2**64 >> 59


def folded(text):
    data, number = text.encode(), 0
    for at in range(0, -(-len(data) // 16) * 16, 8):
        word = int.from_bytes(data[at : at + 8], "little")
        number = ((number ^ number >> 32) * 0x9E3779B97F4A7C15 + word) % 2**64
    return number


def test_the_hash_is_that_of_the_saved_format():
    numbers, texts = [0, 1, 7, -3, 2**62], ["user 1", "007", "é", "-", "1.5", "2026-10-05"]
    assert buckets_of(np.array(numbers)).tolist() == [splitmix(x) for x in numbers]
    texts += [
        "the quick brown fox jumps over lazy dogs"[:size].strip() for size in range(41, 0, -1)
    ]
    expected = [splitmix(folded(x)) for x in texts]
    assert buckets_of(pa.array(texts)).tolist() == expected
    assert [buckets_of([x])[0] for x in texts] == expected
    assert buckets_of(pa.array(f" {x}\t" for x in texts)).tolist() == expected


@pytest.mark.parametrize("form", ["u{}", "user_{}", "{:07}", "{:016}", "{:032x}@example.org"])
def test_ids_that_differ_little_spread_evenly(form):
    ids = pa.array(map(form.format, range(32_000)))
    assert chisquare(np.bincount(buckets_of(ids), minlength=32)).pvalue > 0.001


@pytest.mark.parametrize(
    "ids",
    [
        [7, -3, None, 120],
        ["7", " -3 ", "NA", "120.0"],
        np.array([7, -3, np.nan, 120], np.float32),
        np.ma.array([7, -3, 0, 120], mask=[0, 0, 1, 0]),
        pa.array([0, 7, -3, None, 120], pa.int8())[1:],
        pa.chunked_array([["7", "-3"], ["", "120"]]),
        pa.array(["7", "-3", None, "120"], pa.string_view()),
        pd.Series([7, -3, None, 120], dtype="category"),
    ],
)
def test_an_id_has_one_bucket_in_any_form(ids):
    assert buckets_of(ids).tolist() == [splitmix(7), splitmix(-3), 0, splitmix(120)]


def test_dates_and_uuids_are_their_text():
    day, key = datetime.date(2026, 10, 5), uuid.UUID(int=12345)
    assert buckets_of(pa.array([day])) == buckets_of([str(day)])
    assert buckets_of([key]) == buckets_of([str(key)]) == buckets_of(pa.array([key]))


def test_values_are_those_of_plain_rows_and_intervals_the_jackknifes():
    s, plain = counted(), counted(cluster=None)
    assert s.to_dict()["metrics"] == plain.to_dict()["metrics"] and not s.groups
    buckets = buckets_of(ROWS["cluster"])
    losses = -np.log(np.where(ROWS["truth"], ROWS["scores"], 1 - ROWS["scores"]))
    left_out = np.array([losses[buckets != each].mean() for each in np.unique(buckets)])
    error = np.sqrt((len(left_out) - 1) * left_out.var())
    factor = np.exp(student.ppf(0.975, len(left_out) - 1) * error / losses.mean())
    assert s.interval("log_loss") == pytest.approx((losses.mean() / factor, losses.mean() * factor))


def test_groups_gates_and_thresholds_keep_their_clusters():
    side = np.arange(2_000) // 1_000
    s, plain = counted(by=side), counted(by=side, cluster=None)
    own = counted({name: column[:1_000] for name, column in ROWS.items()})
    for name in ("accuracy", "roc_auc"):
        assert s.groups[0].interval(name) == pytest.approx(own.interval(name))
    rule = f"accuracy > {plain.groups[0].interval('accuracy')[0] - 1e-9} for each group"
    verdicts = [x.check(rule, level=0.95).outcomes[0].verdict for x in (plain, s)]
    assert verdicts == ["passed", "inconclusive"]
    widths = [np.ptp(x.at_threshold(0.4).interval("accuracy")) for x in (counted(), plain)]
    assert widths[0] > 1.3 * widths[1]
    with pytest.raises(ff.FourfoldError, match="come in clusters"):
        s.best_threshold("recall", require="precision >= 0.6", level=0.95)


def test_one_cluster_gives_no_interval_and_passes_no_gate():
    s = counted(cluster=np.zeros(2_000, int))
    assert np.isnan(s.interval("accuracy")).all()
    assert s.check("accuracy > 0.1", level=0.95).verdict == "inconclusive"


def test_the_state_stays_small(tmp_path):
    rows = people.two_classes(50)(np.random.default_rng(0), 2_000)
    sizes = [counted(rows, **x)._reader.counted.nbytes for x in ({}, {"cluster": None})]
    assert sizes[0] - sizes[1] < 400_000


def test_bad_ids_are_refused():
    counter = ff.ConfusionCounter()
    counter.update([0, 1], [0, 1], cluster=[5, 6])
    for ids, message in [(None, "others without"), ([5], "cluster has shape"), ([{}, {}], "An id")]:
        with pytest.raises(ff.FourfoldError, match=message):
            counter.update([0, 1], [0, 1], cluster=ids)
    assert counter.snapshot().rows == 2


def test_files_agree_and_the_output_says_what_is_independent(tmp_path):
    frame = pd.DataFrame(ROWS).astype({"truth": int})
    frame.to_csv(csv := tmp_path / "rows.csv", index=False)
    frame.to_parquet(parquet := tmp_path / "rows.parquet")
    flags = [
        "--truth",
        "truth",
        "--scores",
        "scores",
        "--score-type",
        "probability",
        "--interval",
        "0.95",
    ]
    for path in (csv, parquet):
        found = run_json("eval", path, *flags, "--cluster", "cluster")
        assert found["independent"] == "clusters"
        for name in ("roc_auc", "recall[0]"):
            assert found["intervals"][name] == pytest.approx(counted().interval(name))
    assert "take rows as independent" in run("eval", csv, *flags).stdout
    assert "take clusters as independent" in counted().to_html()


@pytest.mark.parametrize("kind", ["spans", "masks"])
def test_sentences_and_images_are_clusters_unless_told_otherwise(kind):
    columns, found = people.items(40, 5, sigma=0.5)(np.random.default_rng(0), 400), []
    for cluster in (None, np.arange(400)):
        counter = ff.SpanCounter(names=people.TAGS) if kind == "spans" else ff.SegmentationCounter()
        counter.update(**columns, cluster=cluster)
        found.append([np.ptp(counter.snapshot().interval(x)) for x in ("f1.macro", "accuracy")])
        assert counter.snapshot().to_dict(level=0.9)["independent"] != "rows"
    assert found[0] == pytest.approx(found[1], rel=0.3)


@pytest.mark.parametrize("kind", ["spans", "masks"])
def test_metrics_of_the_whole_table_vary_as_when_each_item_is_left_out(kind):
    random, size = np.random.default_rng(0), 150
    columns = people.items(40, 5, sigma=0.5)(random, size)
    columns["pred"][random.random((size, 40)) < random.beta(2, 8, (size, 1))] = 9
    names = ["invalid_rate", "accuracy"]
    if kind == "spans":
        counter = ff.SpanCounter(people.TAGS, invalid="miss")
    else:
        counter = ff.SegmentationCounter(5, invalid="miss", exclude=[0])
        names += [
            "mcc",
            "kappa",
            "scott_pi",
            "gwet_ac1",
            "krippendorff_alpha",
            "balanced_accuracy(adjusted=True)",
        ]
    counter.update(**columns, by=np.arange(size) % 3)
    s = counter.snapshot()
    rows = ff.ConfusionCounter(5, invalid="miss", exclude=[0])
    each = [columns[x].ravel() for x in ("truth", "pred")]
    left_out = []
    for item in range(size):
        rows.reset()
        rows.update(*each, weights=(columns["weights"] * (np.arange(size) != item)).repeat(40))
        left_out.append(list(rows.snapshot().to_flat_dict(names).values()))
    widths = 2 * student.ppf(0.975, size - 1) * np.sqrt((size - 1) * np.var(left_out, axis=0))
    assert [np.ptp(s.interval(name)) for name in names] == pytest.approx(widths, rel=0.03)


def test_tokens_and_pixels_taken_alone_warn_that_they_are_not_independent():
    columns = people.items(10, 5)(np.random.default_rng(0), 20)
    spans, masks = ff.SpanCounter(names=people.TAGS), ff.SegmentationCounter()
    spans.update(**columns)
    masks.update(**columns)
    for rows, items in (
        (spans.snapshot().tokens, "sentences"),
        (masks.snapshot().pixels, "images"),
    ):
        with pytest.warns(ff.FourfoldWarning, match=f"parts of {items}"):
            pickle.loads(pickle.dumps(rows + rows)).interval("accuracy")
