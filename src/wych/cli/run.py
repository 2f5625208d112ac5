"""`wych run`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from wych.cli.options import Columns, File, Labels, Model, Outputs, Reading, request_of
from wych.runtime.options import Request


def run(
    *files: File,
    target: str | None = None,
    limit: int | None = None,
    by: str | None = None,
    json: bool = False,
    outputs: Outputs = None,
    labels: Labels = None,
    model: Model = None,
    columns: Columns = None,
    reading: Reading = None,
) -> int:
    """Predict each row of a stream, then learn from it.

    Parameters
    ----------
    files
        Files or folders to read in order, or - for standard input.
    target
        The column to predict: its name, or its position (-1 is the last).
        Without one, the columns are only watched for changes.
    limit
        Stop after this many rows.
    by
        Keep one model for each value of this column.
    json
        Print the summary as one JSON object.
    """
    groups = {"outputs": outputs, "labels": labels, "model": model, "columns": columns, "reading": reading}
    return execute(request_of(files=files, target=target, limit=limit, by=by, **groups), json)


def execute(request: Request, json: bool) -> int:
    from wych.cli import terminal
    from wych.runtime.compiling import announcing_compiles
    from wych.runtime.runner import Run

    with announcing_compiles(), Run(request) as running, terminal.progress(running) as show_progress:
        summary = running.execute(show_progress)
    terminal.show_summary(summary, running.recent_events, request.outputs, json)
    if request.outputs.report and running.finished:
        from wych.report import render

        write_page(render, running.result(summary), request)
    if running.signals.received is None:
        return 0
    if not running.finished:
        resume = " The same command resumes it." if request.outputs.checkpoint else ""
        terminal.say(f"Stopped after {running.rows:,} rows. Any outputs so far end in .partial.{resume}")
    return 128 + running.signals.received


def write_page(render: Callable[[Any, str], str], result: Any, request: Request) -> None:
    from wych.cli.terminal import say
    from wych.persist.saving import write_atomically

    assert request.outputs.report
    names = ["standard input" if file == "-" else Path(file).resolve().name for file in request.files]
    title = names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
    write_atomically(request.outputs.report.resolve(), render(result, title).encode(errors="replace"))
    say(f"The report is in {request.outputs.report}.")
