"""What the commands show: progress, and the summary."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from json import dumps
from typing import TYPE_CHECKING, Any, TextIO

from wych.events.wording import printable
from wych.runtime.options import PredictionOptions

if TYPE_CHECKING:
    from wych.runtime.runner import Run


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def progress(run: "Run") -> Iterator[Callable[[], None]]:
    """Give a function that updates a bar, which only a terminal gets."""
    if not sys.stderr.isatty() or (run.source.live and sys.stdout.isatty()):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bar:
        task = bar.add_task("", total=None if run.source.progress is None else 1)

        def update() -> None:
            done = max(run.source.progress or 0, run.rows / (run.request.limit or float("inf")))
            bar.update(task, completed=done, description=f"{run.rows:,} rows, {run.n_events:,} events")

        yield update


def show_summary(
    summary: Mapping[str, Any], events: Iterable[Mapping[str, Any]], outputs: PredictionOptions, json: bool
) -> None:
    """Print it on standard output, unless one of the `outputs` goes there."""
    is_taken = any(str(path) in ("-", "/dev/stdout") for path in vars(outputs).values())
    file = sys.stderr if is_taken else sys.stdout
    if json:
        print(dumps(summary), file=file)
    else:
        from wych.report.text import summary_lines

        show(summary_lines(summary, events), file)


def show(lines: Iterable[str], file: TextIO) -> None:
    text, encoding = "\n".join(map(printable, lines)), file.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=file)
