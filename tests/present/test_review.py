"""Periods, baselines and findings, in every format."""

import csv
import io
import json
from pathlib import Path

import matplotlib
import numpy as np
import pyarrow as pa
import pytest
from support import review_marks as marks
from support.commands import run, run_json
from support.kinds import CASES
from support.snapshots import counted, render

import fourfold as ff

matplotlib.use("Agg")
from matplotlib import pyplot

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

EXAMPLES = Path(__file__).parents[2] / "examples"
MONDAY = np.datetime64("2026-09-07T00:00", "s")
HOUR = np.timedelta64(3600, "s")


@pytest.fixture(autouse=True)
def no_open_figures():
    yield
    pyplot.close("all")


def timed(hours, every="week", wrong=False, **options):
    """A row at each of these hours from MONDAY, with ages that take turns."""
    hours = np.asarray(hours)
    truth = np.arange(len(hours)) % 2
    columns = {"y": truth, "p": truth ^ wrong, "age": np.resize([70, 9, 30], len(hours))}
    table = pa.table(columns | {"at": MONDAY + hours * HOUR})
    return ff.evaluate(table, "y", "p", time="at", every=every, **options)


def table_in(text, title):
    return [
        line.split("  ")[0] for line in text.split(f"\n{title}")[1].split("\n\n")[0].split("\n")
    ][2:]


def sentences(snapshot, **options):
    return [(each["kind"], each["text"]) for each in snapshot.to_dict(**options)["findings"]]


def test_periods_and_bands_keep_their_order_where_the_last_is_worst():
    hours = np.arange(24 * 18)
    s = timed(hours, by="age:10,50", wrong=(hours % 3 == 0) | (hours > 24 * 14))
    report = s.report()
    assert table_in(report, "Metrics by period") == [
        "2026-09-07",
        "2026-09-14",
        "2026-09-21 (partial)",
    ]
    assert table_in(report, "Groups, all periods") == ["<10", "10 to <50", ">=50"]
    assert table_in(report, "Metrics by period and group")[::3] == table_in(
        report, "Metrics by period"
    )
    assert "age >=50" in report and "age=>=50" in render(s, "csv")
    assert table_in(s.report(top=2), "Metrics by period: the last 2 of 3")[0] == "2026-09-14"


@pytest.mark.parametrize(
    ("hours", "every", "partial"),
    [
        (range(24 * 14), "week", [False, False]),
        (range(24, 24 * 13), "week", [True, True]),
        (range(12, 24 * 14, 24), "week", [False, False]),
        (range(0, 24 * 14, 24), "week", [False, False]),
        (range(0, 24 * 13, 24), "week", [False, True]),
        (range(0, 24 * 3, 24), "day", [False] * 3),
        (range(49), "day", [False, False, True]),
        (range(6, 48), "day", [True, False]),
        (range(24 * 24, 24 * 84), "month", [False, True]),
    ],
)
def test_a_period_is_partial_where_the_rows_leave_an_end_bare(hours, every, partial):
    assert [each["partial"] for each in timed(hours, every).to_dict()["trend"]] == partial


def test_saves_of_different_days_make_one_trend(tmp_path):
    hours = np.arange(24 * 14)
    for day, part in enumerate((hours[:240], hours[240:])):
        timed(part, wrong=part % 5 == 0).save(tmp_path / f"{day}.fourfold")
    assert run_json("report", tmp_path / "0.fourfold")["trend"][1]["partial"]
    merged = run_json("report", tmp_path / "*.fourfold", "--interval", 0.9)
    assert merged["trend"] == timed(hours, wrong=hours % 5 == 0).to_dict(level=0.9)["trend"]
    assert [each["partial"] for each in merged["trend"]] == [False, False]


def test_the_plot_has_each_periods_interval_a_gap_and_a_hollow_point():
    hours = np.r_[: 24 * 7, 24 * 14 : 24 * 24]
    s = timed(hours, wrong=hours % 5 == 0)
    ax = s.plot.trend("recall")
    x, y = ax.lines[0].get_data()
    np.testing.assert_equal(x, [0, np.nan, 2, 3])
    assert y[[0, 2, 3]].tolist() == [group.recall() for group in s.groups.values()]
    ends = [tuple(bar[:, 1]) for bar in ax.collections[0].get_segments() if len(bar)]
    assert ends == [group.interval("recall") for group in s.groups.values()]
    assert ax.lines[1].get_xdata().tolist() == [3]
    assert [x.get_text() for x in ax.get_legend().get_texts()] == ["all rows", "partial period"]


def test_the_plot_is_crossed_with_groups_unless_told_not_to_be():
    s = timed(range(24 * 14), by="age:10,50")
    for groups, legend in ((True, ["<10", "10 to <50", ">=50"]), (False, ["all rows"])):
        assert [line.get_label() for line in s.plot.trend(groups=groups).lines] == legend
    for without in (s.groups["2026-09-07", "<10"], counted([0], [0], by=[1])):
        with pytest.raises(ff.FourfoldError, match="needs periods"):
            without.plot.trend()
        assert "Period:" not in render(without)


def test_rows_with_no_time_are_in_no_period():
    table = pa.table({"y": [0, 1, 1], "p": [0, 1, 0], "at": ["2026-09-07", None, "2026-09-08"]})
    s = ff.evaluate(table, "y", "p", time="at", every="day")
    assert [each["rows"] for each in s.to_dict()["trend"]] == [1, 1]
    assert table_in(s.report(), "Metrics by period") == ["2026-09-07", "2026-09-08", "(missing)"]
    assert "Accuracy over time" in s.to_html()


@pytest.mark.parametrize(
    "name", ["class scores", "label lists", "paired words", "tag texts", "masks", "clusters"]
)
def test_every_kind_has_a_trend_and_a_baseline(name):
    case = CASES[name]
    columns = case.columns(0, 120)
    if "by" in columns:
        columns["by"] = {"age": columns["by"]["age"]}
    table, options = case.table(columns)
    table = table.append_column("at", pa.array(MONDAY + np.arange(120) * 2 * HOUR))
    s = ff.evaluate(table, **options, time="at", every="week")
    baseline = None if case.kind == "paired" else ff.evaluate(table, **options)
    summary = s.to_dict(level=0.95, baseline=baseline)
    assert [each["partial"] for each in summary["trend"]] == [False, True]
    assert sum(each["rows"] for each in summary["trend"]) == s.rows
    assert "partial period" in s.to_html(baseline=baseline)
    assert len(s.plot.trend(groups=False).lines[0].get_xdata()) == 2
    if baseline is not None:
        changes = summary["baseline"]["changes"].values()
        assert max(map(abs, changes)) < 1e-9
        assert s.check(f"{case.metric} >= baseline - 0.9", level=0.9, baseline=baseline)


@pytest.fixture
def saved(tmp_path):
    """The arguments that report on 0.80 right against a baseline of 0.90, each of 400 rows."""
    for name, wrong in (("now", 40), ("last", 20)):
        right = 200 - wrong
        ff.Snapshot.from_counts(tp=right, tn=right, fp=wrong, fn=wrong).save(tmp_path / name)
    return ["report", tmp_path / "now", "--baseline", tmp_path / "last", "--metric", "accuracy"]


def test_each_format_has_the_baseline_and_its_change(saved):
    flags = [*saved, "--interval", 0.95, "--title", "Week <9>"]
    found = run_json(*flags)
    assert (found["title"], found["baseline"]["test"]) == ("Week <9>", "unpaired")
    assert found["baseline"]["changes"] == {"accuracy": pytest.approx(-0.1)}
    low, high = found["baseline"]["intervals"]["accuracy"]
    rows = {
        x["metric"]: x for x in csv.DictReader(io.StringIO(run(*flags, "--format", "csv").stdout))
    }
    row = [float(rows["accuracy"][x]) for x in ("value", "baseline", "change_low", "change_high")]
    assert (row, rows["title"]["text"]) == ([0.8, 0.9, low, high], "Week <9>")
    page = saved[1].with_name("page.html")
    texts = [run(*flags, "--format", x, "--html", page).stdout for x in ("text", "markdown")]
    assert texts[0].startswith("Week <9>\n") and texts[1].startswith("## Week &lt;9&gt;\n")
    for text in (*texts, page.read_text(encoding="utf-8").replace("&#39;", "'")):
        finding = "Accuracy is worse than the baseline's: 0.800 against 0.900."
        assert text.index("400 rows read") < text.index(finding) < text.index("-0.1000")
        assert "unpaired" in text


def test_the_baseline_is_not_overwritten_and_faults_come_before_the_read(saved):
    for flags, message in (
        ([*saved, "--save", saved[3]], "would be overwritten"),
        (["eval", "absent.csv", "--require", "f1 > baseline"], "Give saved counts as --baseline"),
        (["eval", "absent.csv", "--baseline", "gone.fourfold"], "gone.fourfold"),
        (
            ["compare", "absent.csv", "--pred", "a", "--pred", "b", "--require", "f1 > baseline"],
            "eval and report",
        ),
    ):
        result = run(*flags)
        assert result.exit_code == 2 and message in result.stderr


def test_a_metric_that_the_baseline_lacks_is_left_blank():
    s = counted([0, 1], scores=[0.2, 0.9], score_type="probability")
    found = s.to_dict(["f1", "roc_auc"], level=0.9, baseline=counted([0, 1], [0, 1]))["baseline"]
    assert (found["changes"], list(found["intervals"])) == ({"f1": 0, "roc_auc": None}, ["f1"])


def test_the_worked_review_finds_what_was_planted_worst_first():
    flags = "--truth returned --scores score --score-type probability --time placed --every week"
    flags += " --by age:25,45 --format json"
    result = run("eval", EXAMPLES / "orders.csv.gz", *flags.split(), "--require", "recall > 0.9")
    failed, trend, weak = json.loads(result.stdout)["findings"]
    assert [x["kind"] for x in (failed, trend, weak)] == ["failed", "trend", "slice"]
    assert "before the week of 2026-10-19" in trend["text"] and "age is <25" in weak["text"]


def test_one_bad_period_is_not_called_a_trend_nor_its_end_an_improvement():
    hours = np.arange(24 * 7 * 6)
    ((kind, text),) = sentences(timed(hours, wrong=(hours // 168 == 1) & (hours % 3 == 0)))
    assert kind == "trend" and "was worse in the week of 2026-09-14: 0.667, against 1.000" in text
    ((kind, text),) = sentences(
        timed(hours[:672], wrong=(hours[:672] < 336) & (hours[:672] % 3 == 0))
    )
    assert kind == "improvement" and "0.667 before the week of 2026-09-21" in text


def test_a_weak_pair_is_named_only_where_neither_part_is_weak():
    a, b = np.arange(4_000) % 2, np.arange(4_000) // 2 % 2
    truth, sometimes = np.arange(4_000) // 4 % 2, np.arange(4_000) % 5 == 0
    for is_weak, place in ((a == 1, ["where a is 1:"]), (a + b == 1, ["and b is"] * 2)):
        found = sentences(counted(truth, truth ^ (is_weak & sometimes), by={"a": a, "b": b}))
        assert all(words in text for words, (_, text) in zip(place, found, strict=True))


def test_what_chance_explains_is_not_claimed_and_what_is_untested_is_said():
    by = np.arange(200) % 2
    s = counted(by * 0, (np.arange(200) < 30) & (by == 0) | (np.arange(200) > 180), by=by, labels=2)
    assert [kind for kind, _ in sentences(s)] == ["accuracy"]
    even = counted([0, 1] * 50, [0, 1] * 50, by=[1] * 50 + [2] * 50)
    text = " ".join(render(even, gates=even.check("f1 > 0.9")).split())
    assert "Nothing stands out. Every requirement passed. There is no clear sign of a weak" in text
    weighted = ff.Snapshot.from_matrix([[5.5, 1], [1, 5]])
    assert [kind for kind, _ in sentences(weighted, baseline=weighted)] == ["untested"]


def test_counts_that_a_threshold_had_to_estimate_are_not_tested():
    scores, limits = np.linspace(0, 1, 400), ff.Limits(sketch_bins=8)
    s = counted(
        scores > 0.5, scores=scores, score_type="probability", by=scores > 0.3, limits=limits
    )
    with pytest.warns(ff.FourfoldWarning):
        s = s.at_threshold(0.61)
    assert "untested" in [kind for kind, _ in sentences(s, metrics="accuracy")]


def test_poor_calibration_needs_enough_rows():
    random = np.random.default_rng(0)
    chances = random.random(3_000)
    truth = random.random(3_000) < chances
    for rows, scores, kinds in (
        (3_000, chances, []),
        (3_000, chances**2, ["calibration"]),
        (30, chances**2, []),
    ):
        s = counted(truth[:rows], scores=scores[:rows], score_type="probability")
        assert [kind for kind, _ in sentences(s)] == kinds


def test_a_comparison_says_which_model_is_better():
    truth = np.arange(400) % 2
    counter = ff.PairedCounter()
    counter.update(truth, truth, truth ^ (np.arange(400) % 5 == 0))
    text = "B is worse than A in accuracy, precision, recall and F1."
    assert sentences(counter.snapshot()) == [("comparison", text)]


def test_a_sound_model_mostly_has_no_finding():
    case = "5,000 rows, 10 classes, 20 groups"
    assert marks.false_findings(case, 20, np.random.default_rng(0)) <= 0.1
