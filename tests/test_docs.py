"""The manual builds, and its examples run.

A page's `python` and `bash` blocks run in order in an empty folder, each language in one interpreter.
A page may start a server with `&`, which ends with the page. `<!-- needs: java pyspark -->` names
programs or modules without which it is skipped.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from select import select
from textwrap import dedent

import pytest

from tests.browser import chromium
from tests.conftest import need

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^( *)```(?P<language>\w*)\n(?P<code>.*?)^\1```", re.M | re.S)
PATIENCE = 300  # seconds for a block, which may be the one that compiles

# Each reads the names of files to run, sends their output to standard error, and prints a line when done.
INTERPRETERS = {
    "bash": [
        "bash",
        "-eo",
        "pipefail",
        "-c",
        'while read -r _file; do . "$_file" </dev/null >&2; echo; done',
    ],
    "python": [
        sys.executable,
        "-uc",
        "import os, sys\n"
        "done, scope = os.dup(1), {'__name__': '__main__'}\n"
        "os.dup2(2, 1)\n"
        "for file in sys.stdin:\n"
        "    exec(compile(open(file.strip(), 'rb').read(), file.strip(), 'exec'), scope)\n"
        "    os.write(done, b'\\n')",
    ],
}


@contextmanager
def interpreter(language, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(
        INTERPRETERS[language], cwd=folder, env=os.environ | {"PATH": path}, start_new_session=True, **pipes
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run_examples(text, tmp_path):
    (folder := tmp_path / "empty").mkdir()
    with ExitStack() as stack:
        running = {language: stack.enter_context(interpreter(language, folder)) for language in INTERPRETERS}
        for block in BLOCK.finditer(text):
            if process := running.get(block["language"]):
                line = text.count("\n", 0, block.start()) + 1
                (file := tmp_path / f"line-{line}").write_text(dedent(block["code"]), encoding="utf-8")
                print(file, file=process.stdin)
                assert select([process.stdout], [], [], PATIENCE)[0], f"the block at line {line} never ended"
                assert process.stdout.readline(), f"the block at line {line} failed"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_run(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    for name in " ".join(re.findall("<!-- needs: (.*?) -->", text)).split():
        need(shutil.which(name) or find_spec(name), f"{page.name} needs {name}")
    run_examples(text, tmp_path)


@pytest.mark.parametrize("fault", ["```bash\nfalse | cat\ntrue\n```", "  ```python\n  assert x == 2\n  ```"])
def test_a_broken_example_is_caught(fault, tmp_path):
    with pytest.raises(AssertionError, match="line 7 failed"):
        run_examples(
            f"```bash\necho 1 > x\n```\n```python\nx = int(open('x').read())\n```\n{fault}", tmp_path
        )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    need(find_spec("furo"), "the manual needs the docs extra")
    folder = tmp_path_factory.mktemp("site")
    subprocess.run(
        [sys.executable, "-m", "sphinx", "--fail-on-warning", "--quiet", "docs", folder], cwd=ROOT, check=True
    )
    return folder


@pytest.fixture
def tab(site):
    """A browser's tab, in which the manual may fetch nothing from the network."""
    fetched = []
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 1280, "height": 800})
        tab.route(re.compile("^https?:"), lambda route: (fetched.append(route.request.url), route.abort()))
        yield tab
    assert not fetched


@pytest.mark.xdist_group("site")
def test_the_manual_builds(site):
    assert len(list(site.glob("**/*.html"))) >= len(PAGES) - 1


@pytest.mark.xdist_group("site")
def test_search_works_from_a_folder(site, tab):
    for query, page in {"--delay": "command", "--alert-value": "alerts", "predict_one(": "python"}.items():
        tab.goto((site / "how-to" / "report.html").as_uri())
        tab.get_by_placeholder("Search").fill(query)
        tab.keyboard.press("Enter")
        tab.locator(f"#search-results a[href*='{page}.html']").first.click()
        tab.wait_for_url(f"**/{page}.html*")
        tab.locator("article", has_text=query.rstrip("(")).wait_for()


@pytest.mark.xdist_group("site")
def test_no_table_is_cut_off(site, tab):
    too_wide = """[...document.querySelectorAll("article table")]
        .filter(table => table.scrollWidth > table.parentElement.clientWidth)
        .map(table => table.rows[0].innerText)"""
    cut = {}
    for page in site.glob("**/*.html"):
        tab.goto(page.as_uri())
        cut |= dict.fromkeys(tab.evaluate(too_wide), page.name)
    assert not cut
