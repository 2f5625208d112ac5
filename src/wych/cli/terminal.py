"""What the commands show: progress, and the summary."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from json import dumps
from typing import TYPE_CHECKING, Any, TextIO

from wych.cli import printable

if TYPE_CHECKING:
    from wych.runtime.runner import Run

_RARE = 0.02
_LISTED = 8
_EVENTS = 5
_PERCENTAGES = {"accuracy", "balanced_accuracy", "coverage", "recall", "precision"}
TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro F1",
    "kappa": "kappa",
    "log_loss": "log loss",
    "calibration_error": "calibration error",
    "roc_auc": "ROC-AUC",
    "average_precision": "average precision",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R2",
    "coverage": "90% interval's coverage",
}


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
    summary: Mapping[str, Any], events: Iterable[Mapping[str, Any]], json: bool, on_stderr: bool
) -> None:
    file = sys.stderr if on_stderr else sys.stdout
    if json:
        print(dumps(summary), file=file)
    else:
        show(_lines(summary, list(events)[-_EVENTS:]), file)


def show(lines: Iterable[str], file: TextIO) -> None:
    text, encoding = "\n".join(map(printable, lines)), file.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=file)


def figure(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    if name in _PERCENTAGES:
        return f"{value:.2%}"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:#.4g}".rstrip(".")


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return ["", *(("  " + "   ".join(row)).rstrip() for row in cells)]


def _lines(summary: Mapping[str, Any], events: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    speed = (
        f"{summary['rows']:,} rows in {summary['seconds']:.2f} s ({summary['rows_per_second']:,.0f} rows/s)"
    )
    if "task" not in summary:
        yield f"Predicted {speed}."
    else:
        job = f"{summary['task'].capitalize()} of {summary['target']!r}"
        yield f"{job}: {speed}, {summary['scored']:,} scored."
        yield from _metrics(summary)
        yield from _rare_classes(summary)
        yield from _keys(summary.get("keys", ()))
    if events:
        yield from ("", f"Events (the latest {len(events)} of {summary['events']:,}):")
        for event in events:
            key = "" if event.get("key") is None else f" of {event['key']!r} (its row {event['key_row']:,})"
            yield f"  row {event['row']:,}, {event['kind']}{key}: {event['message']}"
    if notes := list(_notes(summary)):
        yield from ("", *notes)


def _notes(summary: Mapping[str, Any]) -> Iterator[str]:
    if summary.get("bad_rows"):
        yield f"Set {summary['bad_rows']:,} malformed rows aside."
    if fates := label_fates(summary):
        yield f"Labels by id: {', '.join(fates)}."
    yield from (note.removesuffix(".") + "." for note in summary["notes"])


def label_fates(summary: Mapping[str, Any]) -> list[str]:
    counts = summary.get("labels", {}).items()
    return [f"{n:,} {fate.replace('_', ' ')}" for fate, n in counts if n and fate != "waiting_limit"]


def _metrics(summary: Mapping[str, Any]) -> list[str]:
    baselines = summary["baselines"]
    rows = [
        ["", summary["model"].replace("default", "wych"), *(name.replace("_", " ") for name in baselines)]
    ]
    for name, title in TITLES.items():
        if name in summary:
            about = f" for {summary['positive']!r}" if name == "average_precision" else ""
            beside = (
                figure(name, figures[name]) if name in figures else "" for figures in baselines.values()
            )
            rows.append([title + about, figure(name, summary[name]), *beside])
    return table(rows)


def _rare_classes(summary: Mapping[str, Any]) -> list[str]:
    rare = [entry for entry in summary.get("classes", ()) if 0 < entry["rows"] < _RARE * summary["scored"]]
    rows = [["rare class", "rows", "recall", "precision"]]
    for entry in sorted(rare, key=lambda entry: -entry["rows"])[:_LISTED]:
        figures = (figure(name, entry[name]) for name in ("recall", "precision"))
        rows.append([printable(str(entry["label"]))[:40], f"{entry['rows']:,}", *figures])
    return table(rows) + _more(rare, "--json lists") if rare else []


def _keys(keys: Sequence[Mapping[str, Any]]) -> list[str]:
    if not keys:
        return []
    name = "accuracy" if "accuracy" in keys[0] else "mae"
    baseline = next(iter(keys[0]["baselines"]))
    rows = [["key", "rows", TITLES[name], baseline.replace("_", " ")]]
    for entry in sorted(keys, key=lambda entry: -entry["rows"])[:_LISTED]:
        figures = figure(name, entry[name]), figure(name, entry["baselines"][baseline][name])
        rows.append([printable(entry["key"])[:40] or "(none)", f"{entry['rows']:,}", *figures])
    return table(rows) + _more(keys, "--json and --metrics list")


def _more(entries: Sequence[Any], elsewhere: str) -> list[str]:
    return [f"  and {len(entries) - _LISTED:,} more, which {elsewhere}"] if len(entries) > _LISTED else []
