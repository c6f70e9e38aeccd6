import logging

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from support.commands import run, run_json

import fourfold as ff


@pytest.fixture(scope="module")
def frame():
    random, size = np.random.default_rng(0), 30_000
    frame = pd.DataFrame(
        {
            "user_id": np.arange(size) // 10,
            "country": random.choice(["BR", "DE", "US", "<b>=1", None], size),
            "os": random.choice(["android", "ios"], size),
            "age": random.integers(18, 90, size),
            "balance": np.where(random.random(size) < 0.02, np.nan, random.normal(0, 3e3, size)),
            "text": [f"note {at}" for at in range(size)],
            "y": random.integers(0, 2, size),
        }
    )
    rate = 0.05 + 0.2 * ((frame.country == "BR") & (frame.os == "android"))
    return frame.assign(p=frame.y ^ (random.random(size) < rate + 0.1 * (frame.balance < -4e3)))


def test_it_finds_a_pair_and_a_band_and_names_what_it_left_out(frame, caplog):
    with caplog.at_level(logging.WARNING, "fourfold"):
        found = {str(x.key): x for x in ff.find_slices(frame, "y", "p")}
    rows = frame[(frame.country == "BR") & (frame.os == "android")]
    pair = found[str({"country": "BR", "os": "android"})]
    assert next(iter(found.values())) == pair
    assert (pair.rows, pair.value) == (len(rows), pytest.approx((rows.y == rows.p).mean()))
    (band,) = (x for x in found.values() if list(x.key) == ["balance"])
    assert band.rows == (frame.balance < float(band.key["balance"].removeprefix("<"))).sum()
    assert "'user_id' is left out" in caplog.text and "'text' is left out" in caplog.text


def test_any_order_format_and_sharding_give_the_same(frame, tmp_path):
    expected = ff.find_slices(frame, "y", "p")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    ordered = frame.sort_values("balance", key=abs)
    for number, part in enumerate(np.split(np.arange(len(frame)), [40, 200, 9_000])):
        ordered.iloc[part].to_parquet(tmp_path / f"{number}.parquet", index=False)
    for source in (tmp_path / "rows.csv", str(tmp_path / "*.parquet")):
        assert ff.find_slices(source, "y", "p") == expected


@pytest.mark.parametrize("metric", ["recall", "precision[0]", "fpr", "f1", "error_rate"])
def test_values_are_those_of_groups(frame, metric):
    (found,) = ff.find_slices(frame, "y", "p", among="os", metric=metric)
    group = ff.evaluate(frame, "y", "p", by="os").groups["android"]
    assert (found.key, found.rows) == ({"os": "android"}, group.rows)
    assert found.value == pytest.approx(group.metric(metric))


def test_the_q_value_is_fishers_corrected():
    rows = {
        "g": ["a"] * 50 + ["b"] * 150,
        "y": [1] * 200,
        "p": ([0] * 15 + [1] * 35) + [0] * 15 + [1] * 135,
    }
    (found,) = ff.find_slices(rows, "y", "p")
    assert found.q_value == pytest.approx(2 * fisher_exact([[15, 35], [15, 135]], "greater")[1])


def test_scores_words_skipped_rows_and_filters(frame):
    words = frame.assign(y=frame.y.map({0: "ham", 1: "spam"}), p=0.25 + frame.p / 2)
    words.loc[:99, "y"] = None
    options = {"among": ["os", "age:30,60"], "where": "country = BR", "metric": "accuracy"}
    scored = {"scores": "p", "score_type": "probability", "positive": "spam", "missing": "skip"}
    found = ff.find_slices(words, "y", **scored, **options)
    assert found and found == ff.find_slices(frame[100:], "y", "p", **options)


def test_weights_weigh_values_and_equal_ones_change_nothing(frame, tmp_path):
    among = ["country", "os"]
    plain = ff.find_slices(frame, "y", "p", among=among, cluster="user_id")
    equal = ff.find_slices(
        frame.assign(w=0.3), "y", "p", among=among, weights="w", cluster="user_id"
    )
    assert [x.q_value for x in equal] == pytest.approx([x.q_value for x in plain], rel=1e-6, abs=0)
    weighed = frame.assign(w=(frame.age % 5) * (1 + 2.0 * frame.y))
    for number, part in enumerate((weighed[weighed.w == 0], weighed[:500], weighed[500:])):
        part.to_csv(tmp_path / f"{number}.csv", index=False)
    flags = ["--truth", "y", "--pred", "p", "--weights", "w", "--among", "country,os"]
    found = run_json("slices", tmp_path, *flags)["slices"][0]
    rows = weighed.query("country == 'BR' and os == 'android' and w > 0")
    assert (found["key"], found["rows"]) == ({"country": "BR", "os": "android"}, len(rows))
    assert found["value"] == pytest.approx(np.average(rows.y == rows.p, weights=rows.w))


def test_one_heavy_mistake_is_no_weak_slice():
    at = np.arange(4_000)
    rows = {"town": at // 400, "y": 0 * at, "p": at % 10 == 0, "w": np.where(at, 1, 200)}
    assert ff.find_slices(rows, "y", "p", weights="w") == []
    with pytest.raises(ff.FourfoldError, match="Rescale"):
        ff.find_slices(rows | {"w": rows["w"] * 1e-200}, "y", "p", weights="w")


def test_codes_with_leading_zeros_are_not_banded(tmp_path):
    at = np.arange(4_000)
    rows = pd.DataFrame({"shop": [f"{x:03}" for x in at % 40], "y": 0, "p": 1 * (at % 40 == 7)})
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    assert [x.key for x in ff.find_slices(path, "y", "p")] == [{"shop": "007"}]


def test_one_unlucky_user_is_no_weak_slice():
    users = np.arange(40).repeat(100)
    rows = {
        "user": users,
        "town": users // 4,
        "y": 0 * users,
        "p": (users == 7) | (np.arange(4_000) % 10 == 0),
    }
    assert ff.find_slices(rows, "y", "p", among="town")[0].key == {"town": 1}
    assert ff.find_slices(rows, "y", "p", among="town", cluster="user") == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "f1.macro"}, "share of rows"),
        ({"among": "text"}, "over 256 values"),
        ({"among": "nowhere"}, "no column 'nowhere'"),
        ({"weights": "balance"}, "weight"),
        ({"level": 95}, "between 0 and 1"),
    ],
)
def test_refusals(frame, options, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ff.find_slices(frame, "y", "p", **options)


def test_the_command(frame, tmp_path):
    frame.to_parquet(path := tmp_path / "rows.parquet")
    flags = ("slices", path, "--truth", "y", "--pred", "p")
    found = run_json(*flags)
    assert [(x["key"], x["rows"], x["value"], x["q_value"]) for x in found["slices"]] == [
        (x.key, x.rows, x.value, x.q_value) for x in ff.find_slices(frame, "y", "p")
    ]
    assert set(found["left_out"]) == {"user_id", "text"}
    assert "country=BR, os=android" in run(*flags, "--among", "country,os,age:30,60").stdout
    assert "No slice is weaker" in run(*flags, "--among", "age").stdout
    assert run(*flags, "--format", "csv").stdout.startswith("slice,rows,value")
