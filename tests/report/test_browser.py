"""The page as headless Chromium lays it out."""

import pytest

from tests.browser import chromium
from tests.report.results import MARKUP, case
from wych.report import render, render_comparison

# Each gives the texts or figures that are at fault.
SMALL_TEXT = """[...document.querySelectorAll("body *")]
    .filter(e => e.innerText && parseFloat(getComputedStyle(e).fontSize) < 11).map(e => e.innerText)"""
COLLIDING_TICKS = """[...document.querySelectorAll(".x span + span")]
    .filter(e => e.getBoundingClientRect().left < e.previousElementSibling.getBoundingClientRect().right)
    .map(e => e.innerText)"""
BROKEN_WORDS = r"""(() => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const range = new Range(), found = [];
    while (texts.nextNode())
    for (const word of texts.currentNode.data.matchAll(/(?<!\S)\w{2,18}(?!\S)/g)) {
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) found.push(word[0]);
    }
    return found;
})()"""
BRIGHTNESS = """["color", "backgroundColor"].map(name =>
    getComputedStyle(document.body)[name].match(/\\d+/g).reduce((sum, part) => sum + part / 765, 0))"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Open a page with all its folds undone. It may load nothing else, and cause no complaint."""
    tab, noise, file = browser.new_page(), [], tmp_path / "page.html"
    tab.on("console", lambda message: noise.append(message.text))
    tab.on("request", lambda request: request.url == file.as_uri() or noise.append(request.url))

    def show(page, width=360):
        file.write_text(page, encoding="utf-8")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(file.as_uri())
        tab.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        return tab

    yield show
    tab.close()
    assert not noise


@pytest.mark.parametrize(
    "name",
    [
        "demo",
        "dated",
        "alerts",
        "many classes",
        "amounts",
        "huge amounts",
        "tiny amounts",
        "amounts far from zero",
        "crowded",
    ],
)
@pytest.mark.parametrize("width", [360, 1200])
def test_it_fits_the_screen_and_stays_legible(show, name, width):
    tab = show(render(case(name), "W" * 99), width)
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    assert tab.evaluate(SMALL_TEXT) == tab.evaluate(COLLIDING_TICKS) == tab.evaluate(BROKEN_WORDS) == []
    assert tab.locator("#course path.c0").bounding_box()["width"] > 0.5 * min(width, 800)


def test_a_comparison_fits_a_phone(show):
    tab = show(render_comparison({f"oselm:n_hidden={n}:half_life=2000": case("dated") for n in range(8)}))
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    colours = "[...document.querySelectorAll('path.line:not(.rule)')].map(e => getComputedStyle(e).stroke)"
    assert len(set(tab.evaluate(colours))) == 8


def test_it_follows_dark_mode(show):
    tab = show(render(case("demo")))
    ink, paper = tab.evaluate(BRIGHTNESS)
    assert paper - ink > 0.7
    tab.emulate_media(color_scheme="dark")
    ink, paper = tab.evaluate(BRIGHTNESS)
    assert ink - paper > 0.7


def test_names_stay_text(show):
    tab = show(render(case("marked up"), MARKUP))
    assert tab.locator("img").count() == 0 and tab.title().startswith(MARKUP)
    for part in ("header", "#changes", "#mistakes", "#reliance", "#data"):
        assert MARKUP in tab.inner_text(part)
    tab = show(render_comparison({MARKUP: case("marked up")}, MARKUP))
    assert tab.locator("img").count() == 0 and MARKUP in tab.inner_text(".legend")


def test_in_a_notebook_it_keeps_its_styles_to_itself(show):
    tab = show(f"<meta charset=utf-8><h1>Notes</h1>{case('demo')._repr_html_()}")
    assert tab.frame_locator("iframe").locator("h1").inner_text().startswith("Yes.")
    assert tab.evaluate("getComputedStyle(document.querySelector('h1')).borderLeftWidth") == "0px"
