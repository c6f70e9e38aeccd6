"""The page in a real browser. Screenshots land in pytest's temporary folder."""

import shutil
from functools import cache

import numpy as np
import pytest
from support import pictured, review_marks

pytestmark = pytest.mark.integration

PAGES = {
    "binary": pictured.binary,
    "twenty": lambda: pictured.classes(20),
    "thousand": lambda: pictured.classes(1000, 6000),
    "awkward": lambda: pictured.classes([*pictured.AWKWARD, "a/long/path/" * 9]),
    "comparison": pictured.comparison,
    "weeks": lambda: review_marks.scored_rows(np.random.default_rng(0), 3_000, fault="trend"),
}
SCREENS = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 375, "height": 700}}

BROKEN_WORDS = """cells => cells.flatMap(({firstChild: text}) =>
    [...(text?.data ?? "").matchAll(/[\\w-]+/g)].filter(word => {
        const range = new Range();
        range.setStart(text, word.index);
        range.setEnd(text, word.index + word[0].length);
        return range.getClientRects().length > 1;
    }).map(word => word[0]))"""


@cache
def html_of(name):
    return PAGES[name]().to_html()


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--no-pings"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=quiet)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page, which must ask for nothing but itself, raise no dialog and log no error."""
    context, file, requests, faults = (
        browser.new_context(offline=True),
        tmp_path / "page.html",
        [],
        [],
    )
    context.set_default_timeout(120_000)

    def opened(name, screen="desktop"):
        file.write_text(html_of(name), encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size(SCREENS[screen])
        page.on("request", lambda request: requests.append(request.url))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        for event in ("console", "pageerror"):
            page.on(event, lambda message: faults.append(str(message)))
        page.goto(file.as_uri())
        return page

    yield opened
    context.close()
    assert (requests, faults) == ([file.as_uri()], [])


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("name", PAGES)
def test_it_fits_the_screen(visit, name, screen, tmp_path):
    page = visit(name, screen)
    page.screenshot(path=tmp_path / f"{name}-{screen}.png", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") == SCREENS[screen]["width"]
    assert page.evaluate("document.documentElement.scrollHeight") < 13_000
    spilling = "cards => cards.filter(x => x.scrollWidth > x.clientWidth).map(x => x.innerText)"
    assert page.locator(".card").evaluate_all(spilling) == []
    assert page.locator("td.word, .tile h3").evaluate_all(BROKEN_WORDS) == []
    assert len(html_of(name)) < 1_000_000


def test_tables_sort_by_number_and_by_name(visit):
    table = visit("thousand").locator(".card", has_text="macro average")

    def column(place):
        return table.locator(f"tbody td:nth-child({place})").all_text_contents()

    for falling in (False, True):
        table.get_by_role("button", name="precision").click()
        values = [float(text) for text in column(2) if text != "n/a"]
        assert values == sorted(values, reverse=falling) and column(2)[-1] == "n/a"
    table.get_by_role("button", name="label").click()
    assert column(1) == [f"class {at}" for at in range(1000)]
    assert "weighted average" in table.locator("tr").last.inner_text()


def test_labels_stay_text(visit):
    page = visit("awkward")
    assert page.locator(".matrix tbody th").all_inner_texts()[:-1] == pictured.AWKWARD
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
