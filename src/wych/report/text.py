"""A summary as lines of plain text, for a terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from wych.report.alerts import alert_sentence
from wych.report.changes import stories_of
from wych.report.scorecard import Scorecard
from wych.report.verdict import beside_baseline, estimation, expectation, positives, verdict_on, worst_keys
from wych.report.words import count, label_fates, name

_RARE = 0.02  # of the rows, below which a class is listed
_LISTED = 8
_STORIES = 5
_PERCENTAGES = {"accuracy", "balanced_accuracy", "coverage", "recall", "precision"}
_TITLES = {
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
_COMPARED = ("accuracy", "balanced_accuracy", "log_loss", "mae", "rmse", "r2")


def summary_lines(summary: Mapping[str, Any], events: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """Tell what a run did. The lines may hold control characters from the user's data."""
    rows = count(summary["rows"], "row")
    speed = f"{rows} in {summary['seconds']:.2f} s ({summary['rows_per_second']:,.0f} rows/s)"
    if "task" not in summary:
        yield f"Predicted {speed}."
    elif summary["task"] is None:
        yield f"Watched {speed}, with no target."
    else:
        yield f"{_task(summary)}: {speed}, {summary['scored']:,} scored."
        card = Scorecard(summary)
        yield from _metrics(card)
        yield from _rare_classes(summary)
        yield from _keys(card.keys_worst_first)
        yield from ("", *_judgement(card))
    yield from _events(events, summary.get("events", 0))
    if notes := list(_notes(summary)):
        yield from ("", *notes)


def comparison_lines(cards: Mapping[str, Scorecard]) -> list[str]:
    """Set several models in one table, whose first column is the measure that orders them."""
    best = next(iter(cards.values()))
    first = best.summary
    shown = [key for key in dict.fromkeys([*_leading(best), *_COMPARED]) if key in first]
    rows = [["model", *(_TITLES[key] for key in shown), "scored", "rows/s"]]
    for model, card in cards.items():
        figures = (_figure(key, card.summary) for key in shown)
        rows.append([model, *figures, f"{card.scored:,}", f"{card.summary['rows_per_second']:,.0f}"])
    for rule, known in first["baselines"].items():
        figures = (_figure(key, known) for key in shown)
        rows.append([f"({rule.replace('_', ' ')})", *figures, f"{best.scored:,}", ""])
    heading = f"{_task(first)}: {count(first['rows'], 'row')}."
    return [heading, *_table(rows), *([""] if first["notes"] else []), *first["notes"]]


def _task(summary: Mapping[str, Any]) -> str:
    return f"{summary['task'].capitalize()} of {summary['target']!r}"


def _figure(key: str, figures: Mapping[str, Any]) -> str:
    if (value := figures.get(key)) is None:
        return "-" if key in figures else ""
    if key in _PERCENTAGES:
        return f"{value:.2%}"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:#.4g}".rstrip(".")


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return ["", *(("  " + "   ".join(row)).rstrip() for row in cells)]


def _leading(card: Scorecard) -> list[str]:
    return [card.measure.key, *["log_loss", "roc_auc"] * card.measure.is_gain]


def _metrics(card: Scorecard) -> list[str]:
    summary = card.summary
    titles = {rule.key: rule.title.lower() for rule in card.rules}
    rows = [["", card.model, *(titles.get(key) or name(key) for key in summary["baselines"])]]
    for key in dict.fromkeys([*_leading(card), *_TITLES]):
        if key in summary:
            about = f" for {positives(summary)}" if key == "average_precision" else ""
            figures = (_figure(key, figures) for figures in (summary, *summary["baselines"].values()))
            rows.append([_TITLES[key] + about, *figures])
    return _table(rows)


def _judgement(card: Scorecard) -> Iterator[str]:
    summary = card.summary
    yield f"Is the model any good? {verdict_on(card).headline}"
    yield from (*beside_baseline(card), *worst_keys(card.keys_worst_first))
    if "alerts" in summary:
        yield alert_sentence(summary)
    if "asked" in summary:
        yield f"It asked for {count(summary['asked'], 'label')}."
    yield from (*estimation(summary), *expectation(summary))


def _rare_classes(summary: Mapping[str, Any]) -> list[str]:
    classes = summary.get("classes", ())
    most = _RARE * sum(entry["rows"] for entry in classes)
    rare = sorted((entry for entry in classes if 0 < entry["rows"] < most), key=lambda entry: -entry["rows"])
    rows = [["rare class", "rows", "recall", "precision"]]
    for entry in rare[:_LISTED]:
        figures = (_figure(key, entry) for key in ("recall", "precision"))
        rows.append([name(entry["label"]), f"{entry['rows']:,}", *figures])
    return _table(rows) + _more(rare, "--json lists") if rare else []


def _keys(cards: Sequence[Scorecard]) -> list[str]:
    if not cards:
        return []
    key = cards[0].measure.key
    rows = [["worst keys", "rows", _TITLES[key], "best simple rule"]]
    for card in cards[:_LISTED]:
        entry, rule = card.summary, card.against_rules.rival.key
        figures = _figure(key, entry), _figure(key, entry["baselines"][rule])
        rows.append([name(entry["key"]), f"{entry['rows']:,}", *figures])
    return _table(rows) + _more(cards, "--json and --metrics list")


def _more(entries: Sequence[Any], elsewhere: str) -> list[str]:
    return [f"  and {len(entries) - _LISTED:,} more, which {elsewhere}"] if len(entries) > _LISTED else []


def _events(events: Iterable[Mapping[str, Any]], n_events: int) -> Iterator[str]:
    """Show the worst events, each with its first sequel, so that none seems to go on after it has ended."""
    shown = [event for story in stories_of(events)[:_STORIES] for event in story.events[:2]]
    if shown:
        part = f"{len(shown)} of {n_events:,}, " if len(shown) < n_events else ""
        yield from ("", f"Events ({part}the worst first):")
    for event in shown:
        key = "" if event.get("key") is None else f" of {event['key']!r}"
        severity = f", severity {event['severity']:.2f}" if "severity" in event else ""
        yield f"  row {event['row']:,}, {event['kind']}{key}{severity}: {event['message']}"


def _notes(summary: Mapping[str, Any]) -> Iterator[str]:
    if summary.get("bad_rows"):
        yield f"Set {count(summary['bad_rows'], 'malformed row')} aside."
    if fates := label_fates(summary):
        yield f"Labels by id: {', '.join(fates)}."
    yield from (note.removesuffix(".") + "." for note in summary["notes"])
