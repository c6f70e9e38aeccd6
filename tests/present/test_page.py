import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from support import pictured

import fourfold as ff


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("make", [pictured.classes, pictured.comparison])
def test_labels_and_titles_stay_text_and_nothing_is_linked(make):
    s = make(pictured.AWKWARD, 300)
    gates = s.check("recall[<script>alert(1)</script>] > 2")
    page = Parsed(s.to_html(title="</title><img>", gates=gates))
    assert page.tags.count("script") == 1 and "img" not in page.tags
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert all(text in page.text for text in (*pictured.AWKWARD, "Requirements: failed"))


def test_the_headline_is_explained_with_the_readers_numbers():
    text = Parsed(ff.Snapshot.from_counts(tp=5, fp=3, fn=5, tn=87).to_html()).text
    assert "Of the 8 rows predicted as 1, 5 really had it (62.5%)." in text
    assert "accuracy flatters" in text and "false negatives" in text


def counted(*rows, by=None, weights=None, scores=None, **settings):
    counter = ff.ConfusionCounter(**settings)
    counter.update(*rows, by=by, weights=weights, scores=scores)
    return counter.snapshot()


EDGES = {
    "no rows": lambda: counted([], []),
    "no rows of two models": lambda: ff.PairedCounter().snapshot(),
    "one row": lambda: counted(["a"], ["a"], by=[None]),
    "no positives": lambda: counted([0, 0], scores=[0.2, 0.2], score_type="probability", by=[1, 2]),
    "no threshold": lambda: counted([0, 1], scores=[-3, 1e30], score_type="raw", by=[1, 2]),
    "infinite logits": lambda: counted([0, 1], scores=[-np.inf, np.inf], score_type="logit"),
    "a class never seen": lambda: counted([0, 1], scores=np.eye(3)[:2], score_type="probability"),
    "a positive among three": lambda: counted(
        [0, 1, 2], scores=np.eye(3), score_type="raw", positive=2
    ),
    "ignored prediction": lambda: counted([0, 1, 9], [9, 1, 0], ignore=9),
    "control codes": lambda: counted(["\x00\u202e", "\ud800"], ["", "x" * 999]),
    "weights": lambda: pictured.binary(200, weights=np.full(200, 0.3)),
    "weights of two models": lambda: pictured.comparison(rows=60, weights=np.full(60, 0.3)),
    "two models and many labels": lambda: pictured.comparison(range(50), 200),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", EDGES)
def test_edge_cases_make_a_sound_page(case, tmp_path):
    s = EDGES[case]()
    assert s.to_html(tmp_path / "page.html") is None
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert f"{s.rows:,} counted" in page and not re.search(r"\bnan\b|\bNone\b|[\x00\u202e]", page)


def test_chosen_metrics_lead_the_page():
    page = pictured.binary(500).to_html(metrics=["npv", "tp", "roc_auc"], level=0.9)
    assert "npv by group" in page and "90% interval" in page and "Specificity" not in page


def test_the_page_needs_neither_matplotlib_nor_numba():
    code = (
        "import sys, fourfold; fourfold.Snapshot.from_counts(tp=1, fp=2, fn=3, tn=4).to_html();"
        "sys.exit(bool({'matplotlib', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
