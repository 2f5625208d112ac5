"""The service's page, in headless Chromium."""

from tests.cli.command import plain_records
from tests.report.test_browser import browser  # noqa: F401
from tests.serve.service import inside, learn
from wych.serve import page

ADDRESS = "http://127.0.0.1:8000/"


def test_it_updates_itself_and_leaves_folds_as_the_reader_left_them(browser, monkeypatch):  # noqa: F811
    monkeypatch.setattr(page, "_FRESH_SECONDS", 0)
    records, tab = plain_records(), browser.new_page()
    with inside(model={"model": "majority"}) as client:

        def serve(route):
            response = client.get(route.request.url)
            route.fulfill(headers=dict(response.headers), body=response.content)

        tab.route("**/*", serve)
        tab.clock.install()
        learn(client, records[:1234])
        tab.goto(ADDRESS)
        fold = tab.locator("details:not([open])").last
        title = fold.locator("summary").first.inner_text()
        fold.locator("summary").first.click()
        learn(client, records[1234:1777])
        tab.clock.fast_forward(10_000)
        tab.get_by_text("1,777").first.wait_for()
        assert tab.locator("details[open] > summary", has_text=title).count() == 1
