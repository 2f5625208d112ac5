"""Headless Chromium, with no traffic of its own."""

import shutil
from contextlib import contextmanager
from importlib.util import find_spec

from tests.conftest import need

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextmanager
def chromium():
    need(find_spec("playwright") and shutil.which("chromium"), "this needs Playwright, and chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
