"""`wych compare`."""

import sys
from dataclasses import replace
from json import dumps
from pathlib import Path
from typing import Literal

from wych.cli.options import Columns, File, Labels, Reading, request_of
from wych.errors import UsageError
from wych.models.catalogue import CATALOGUE
from wych.runtime.options import ModelOptions, OutputOptions, Request, split_commas

_USUAL = ("default", "fast", "oselm", "delm", "knn")
_PRESETS = ("fast",)
_MOST_MODELS = 8  # that one plot can tell apart


def compare(
    *files: File,
    target: str | None = None,
    models: tuple[str, ...] = (),
    report: Path = Path("wych-comparison.html"),
    limit: int | None = None,
    task: Literal["classification", "regression"] | None = None,
    positive: str | None = None,
    seed: int | None = None,
    json: bool = False,
    labels: Labels = None,
    columns: Columns = None,
    reading: Reading = None,
) -> int:
    """Run several models on one stream, and give one table and one plot.

    Parameters
    ----------
    files
        Files or folders to read in order.
    target
        The column to predict: its name, or its position (-1 is the last).
    models
        Up to 8, separated by commas: fast, or names from `wych models`. Parameters follow
        colons, as in oselm:n_hidden=200. The default is default,fast,oselm,delm,knn.
    report
        The page with the table and the plot. The default is wych-comparison.html.
    limit
        Stop after this many rows.
    task
        What the target holds. Chosen from its first values if left out.
    positive
        The class that matters. If it is rare, the models are ranked by how well they find it.
    seed
        Seeds every random draw. The default is 0.
    json
        Print each model's summary, as one JSON object.
    """
    from wych.cli import terminal
    from wych.cli.run import write_page
    from wych.report import render_comparison
    from wych.report.page import ranked
    from wych.report.text import comparison_lines
    from wych.runtime.compiling import announcing_compiles
    from wych.runtime.runner import Run

    request = request_of(
        files=files,
        target=target,
        limit=limit,
        model=ModelOptions(task=task, positive=positive, seed=seed),
        outputs=OutputOptions(report=report),
        labels=labels,
        columns=columns,
        reading=reading,
    )
    results = {}
    with announcing_compiles():
        for name, its_request in _plan(request, models).items():
            terminal.say(f"Running {name}.")
            with Run(its_request) as running, terminal.progress(running) as show_progress:
                summary = running.execute(show_progress)
            if running.signals.received is not None:
                return 128 + running.signals.received
            results[name] = running.result(summary)
    cards = ranked(results)
    if json:
        print(dumps({name: card.summary for name, card in cards.items()}))
    else:
        terminal.show(comparison_lines(cards), sys.stdout)
    write_page(render_comparison, results, request)
    return 0


def _plan(request: Request, models: tuple[str, ...]) -> dict[str, Request]:
    """Open each model's run once, so that a slip in the last does not wait for the others to end."""
    from wych.runtime.output import is_stream
    from wych.runtime.runner import Run

    inputs = [*map(Path, request.files), *filter(None, [request.labels.labels])]
    if any(is_stream(path) and not path.is_dir() for path in inputs):
        raise UsageError("each model reads the input anew, so it cannot be a pipe. Save it to a file first.")
    names = split_commas(models)
    if not names:
        with Run(request) as running:
            task = str(running.source.task)
        names = [name for name in _USUAL if name in _PRESETS or getattr(CATALOGUE[name], task)]
    requests = {name: replace(request, model=_options_of(name, request.model)) for name in names}
    if len(requests) > _MOST_MODELS:
        raise UsageError(f"--models takes up to {_MOST_MODELS} models, not {len(requests)}.")
    for its_request in requests.values():
        with Run(its_request):
            pass
    return requests


def _options_of(name: str, shared: ModelOptions) -> ModelOptions:
    model, *parameters = name.split(":")
    if not all("=" in parameter for parameter in parameters):
        raise UsageError(f"--models takes parameters as in oselm:n_hidden=200, not {name!r}.")
    if model in _PRESETS:
        model, parameters = "default", [f"preset={model}", *parameters]
    return replace(shared, model=model, set=tuple(parameters))
