"""Reports, explanations and the command line's four formats."""

import csv
import io
import json
import unicodedata
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt
from support.snapshots import CANCER_SCREEN, counted, noisy_rows, render

import fourfold as ff
from fourfold.core.report import FORMATS
from fourfold.present.blocks import number, percent

pytestmark = pytest.mark.filterwarnings("error")

SCREEN = ff.Snapshot.from_counts(**CANCER_SCREEN)
AWKWARD = [
    "=SUM(A1)", "@cmd", "x;=1+1", "a|b", "[red]", "\x1b[2J", "\x9b0m", "\u202eab", "two\nlines",
    "<script>", "$x$", "*b*", "_i_", "`c`", "[a](b)", "&amp;", "a\\|b", "{label}",
]  # fmt: skip


def awkward_output(format):
    s = counted(AWKWARD, AWKWARD[::-1], by={"=key\x07": AWKWARD}, positive="\x1b[2J")
    return render(s, format, explain=True, gates=s.check("accuracy > 0.5 for each group"))


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.cells = set(), []
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.cells += [""] * (tag in ("td", "th", "p"))

    def handle_data(self, data):
        if self.cells:
            self.cells[-1] += data.strip("\n")


def test_the_report_of_two_classes():
    assert (
        SCREEN.report(["accuracy", "sensitivity"], level=0.95, digits=3)
        == """\
100 rows read, 100 counted, 0 skipped

Metrics (positive class: 1)
metric    value    95% interval
accuracy  0.920  0.850 to 0.959
recall    0.500  0.237 to 0.763

Intervals take rows as independent.

Classes
label             precision  recall     f1  support
0                     0.946   0.967  0.956       90
1                     0.625   0.500  0.556       10
macro average         0.785   0.733  0.756      100
weighted average      0.914   0.920  0.916      100

Confusion matrix
       predicted
truth   0  1
0      87  3
1       5  5"""
    )


def test_the_report_of_a_thousand_classes_and_groups_is_short():
    truth, pred = noisy_rows(0, 30_000, 1_000)
    pred[truth == 17] = 4
    report = counted(truth, pred, by=np.arange(30_000) % 1_000, labels=1_000).report()
    lines = report.splitlines()
    assert len(lines) < 110
    assert max(map(len, lines)) <= 100
    assert "the 30 with the lowest F1, of 1,000" in report
    assert lines[lines.index("Most confused") + 2].split()[:2] == ["17", "4"]


def test_wide_and_combining_scripts_line_up():
    labels = ["고양이", "犬", "cafe\u0301", "dog"]
    matrix = counted(labels, labels).report().split("predicted\n")[1].splitlines()
    widths = {
        sum(
            0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) == "W")
            for c in x
        )
        for x in matrix
    }
    assert (len(matrix), len(widths)) == (5, 1)


def test_long_labels_are_numbered_in_the_matrix():
    labels = [f"a rather long label, number {n}" for n in range(8)]
    assert max(map(len, counted(labels, labels).report().splitlines())) <= 100


def test_rounding_never_claims_perfection():
    assert [number(x) for x in (0.999996, 1.0, 2e-7, 0.0)] == [
        "0.999996",
        "1.0000",
        "2.0e-07",
        "0.0000",
    ]
    assert [percent(x) for x in (0.99999, 0.00001, 0.5)] == ["99.999%", "0.001%", "50%"]


def test_the_cancer_screen_explained():
    text = " ".join(SCREEN.explain().split())
    for phrase in (
        "Accuracy is 0.92",
        "Precision is 0.625",
        "Of the 8 rows predicted as 1, 5 really had it",
        "TP / (TP + FP) = 5 / (5 + 3)",
        "found 5 (50%) and missed 5 (50%)",
        "F1 is 0.5556",
        "accuracy flatters this model. Always answering 0 would score 0.90",
        "misses 5 of the 10 rows",
    ):
        assert phrase in text


@pytest.mark.parametrize(
    ("matrix", "warned"),
    [
        ([[40, 10], [25, 25]], False),
        ([[90, 0], [0, 10]], False),
        ([[890, 10], [1, 99]], False),
        ([[90, 0], [10, 0]], True),
        ([[9, 1], [0, 0]], True),
        ([[90, 0, 0], [4, 1, 0], [0, 0, 5]], True),
    ],
)
def test_the_warning_comes_only_when_accuracy_flatters(matrix, warned):
    assert ("Warning" in ff.Snapshot.from_matrix(matrix).explain()) == warned


def test_every_format_opens_with_the_rows():
    s = counted([0, 1, None, 9, 9], [0, 0, 1, 1, 1], missing="skip", ignore=9)
    for format, mark in (("text", ""), ("markdown", "## ")):
        assert render(s, format).startswith(
            f"{mark}Classification report\n\n"
            "5 rows read, 2 counted, 3 skipped (2 ignored, 1 missing)"
        )
    assert render(s, "json").startswith('{"rows": 2, "skipped": {"ignored": 2, "missing": 1}')
    assert render(s, "csv").startswith(
        "metric,value\nrows_read,5\nrows_counted,2\nrows_skipped,3\n"
    )


@pytest.mark.parametrize("format", FORMATS)
def test_every_kind_of_snapshot_renders(format):
    scores = {"scores": [0.1, 0.6, 0.8], "score_type": "probability", "by": [1, 1, np.inf]}
    for s in (
        ff.ConfusionCounter().snapshot(),
        counted([0], [0]),
        counted([1], [9], ignore=9),
        counted([0, 1, 1], **scores),
        counted([0, 1, 2], scores=np.eye(3), score_type="logit", top_k=2, by=[1, 1, 2]),
    ):
        gates = s.check("accuracy > 0.5", level=0.9)
        assert gates.verdict in render(s, format, level=0.9, explain=True, gates=gates)
    assert "2.5" in render(
        counted([0, 1], [0, 0], weights=[2.5, 1], by=[1, 2]), format, explain=True
    )


@pytest.mark.parametrize("format", FORMATS)
def test_no_control_code_reaches_a_terminal(format):
    assert awkward_output(format).replace("\n", "").isprintable()


def test_json_keeps_labels_exactly():
    assert json.loads(awkward_output("json"))["labels"] == sorted(AWKWARD)


@pytest.mark.parametrize("delimiter", ",;")
def test_no_csv_cell_is_a_formula(delimiter):
    rows = list(csv.reader(io.StringIO(awkward_output("csv")), delimiter=delimiter))
    assert not [cell for row in rows for cell in row if cell.startswith(("=", "+", "@"))]


def test_csv_holds_full_precision_intervals_and_verdicts():
    text = render(SCREEN, "csv", metrics=["f1"], level=0.9, gates=SCREEN.check("f1 > 0.9"))
    rows = {row["metric"]: row for row in csv.DictReader(io.StringIO(text))}
    numbers = tuple(float(rows["f1"][column]) for column in ("value", "low", "high"))
    assert numbers == (5 / 9, *SCREEN.interval("f1", 0.9))
    assert (rows["matrix[1][0]"]["value"], rows["f1 > 0.9"]["verdict"]) == ("5", "failed")


def test_labels_stay_text_in_markdown_and_notebooks():
    layout = {"p", "br", "h3", "div", "span", "b", "table", "thead", "tbody", "tr", "th", "td"}
    layout |= {"h2", "ul", "li"}
    markdown = MarkdownIt().enable(["table", "strikethrough"]).render(awkward_output("markdown"))
    for page in (Page(markdown), Page(counted(AWKWARD, AWKWARD)._repr_html_())):
        assert page.tags <= layout
        assert {label for label in AWKWARD if label.isprintable()} <= set(page.cells)
