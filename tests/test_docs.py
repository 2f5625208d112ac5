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


def test_the_manual_builds(tmp_path):
    need(find_spec("mkdocs"), "the manual needs the docs extra")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path], cwd=ROOT, check=True)
