"""Render an event's message from its other fields."""

from collections.abc import Callable

from wych.core.stage import Event
from wych.events.phrases import column_phrase, segment_phrase, target_phrase
from wych.events.wording import amount, listing, percent, quote

_MOST_PHRASES = 2
_MOST_NAMES = 3

_SERIES_CHANGES = {
    "fell": "the values fell",
    "rose": "the values rose",
    "narrowed": "the values drew closer to their usual one",
    "widened": "the values spread away from their usual one",
    "fewer_extremes": "extreme values became rarer",
    "more_extremes": "the values left their usual range",
}
_SCHEMA_CHANGES = {
    "vanished": "stopped having values",
    "appeared": "began to have values",
    "constant": "stopped changing",
    "resumed": "began to change again",
}


def _column_phrases(event: Event) -> list[str]:
    phrases = [column_phrase(summary) for summary in event["summaries"][:_MOST_PHRASES]]
    if (others := event["n_columns"] - len(phrases)) > 0:
        phrases.append(f"{others:,} more column{'s differ' if others > 1 else ' differs'}")
    return phrases


def _change_phrases(event: Event) -> list[str]:
    phrases = _column_phrases(event)
    segment = event.get("segment") or {}
    if event.get("target") and "target" not in segment:
        phrases.append(target_phrase(event["target"]))
    if segment:
        phrases.append(segment_phrase(segment))
    return phrases


def _error_name(event: Event) -> str:
    name = "the typical error" if event["error_measure"] == "median_absolute_error" else "the error"
    return f"{name} of {quote(event['baseline'])}" if event["source"] == "baseline" else name


def _error(event: Event, key: str, beside: str) -> str:
    write = amount if event["error_measure"] == "median_absolute_error" else percent
    return write(event[key], event[beside])


def _drift(event: Event) -> str:
    start = f"Drift from about row {event['onset']:,}"
    if event["source"] == "series":
        return f"{start}: {_SERIES_CHANGES[event['change']]}."
    phrases = _change_phrases(event)
    if event["source"] == "reference":
        return f"From about row {event['onset']:,} the rows differ from the reference: {'; '.join(phrases)}."
    if event["error_rose"] and event["error_after"] > event["error_before"]:
        before, after = (
            _error(event, "error_before", "error_after"),
            _error(event, "error_after", "error_before"),
        )
        phrases.insert(
            0, f"{_error_name(event)} rose from {before} to {after} over {event['n_labels']:,} labels"
        )
    elif event["error_rose"]:
        phrases.insert(0, f"{_error_name(event)} held, but large errors became more common")
    return f"{start}{', at a steady pace' * event.get('trend', False)}: {'; '.join(phrases)}."


def _recovered(event: Event) -> str:
    subject, outcome = f"The drift from about row {event['onset']:,}", event["outcome"]
    if event["source"] == "reference":
        return f"The rows resemble the reference again, having differed from about row {event['onset']:,}."
    if outcome == "overtaken":
        return f"{subject} was followed by another."
    if outcome == "settled":
        phrases = _change_phrases(event)
        return f"{subject} has settled: {'; '.join(phrases)}." if phrases else f"{subject} is over."
    name, after = _error_name(event), _error(event, "error_after", "error_before")
    segment = event.get("segment") or {}
    phrases = _change_phrases(event | {"segment": segment if "target" in segment else None})
    remains = f" What has stayed different: {'; '.join(phrases)}." if phrases else ""
    if outcome == "lasting":
        before = _error(event, "error_before", "error_after")
        return f"{subject} has lasted: {name} is now {after}, against {before} before.{remains}"
    worst = _error(event, "error_worst", "error_after")
    return f"{subject} is over: {name} reached {worst} and is back at {after}.{remains}"


def _schema(event: Event) -> str:
    subject = listing([quote(name) for name in event["columns"][:_MOST_NAMES]], event["n_columns"])
    return f"{subject} {_SCHEMA_CHANGES[event['change']]} at about row {event['onset']:,}."


def _novel_class(event: Event) -> str:
    opening = f"{event['size']:,} rows since row {event['onset']:,} resemble each other and no known class"
    phrases = _column_phrases(event)
    return f"{opening} (group {event['group']}){': ' * bool(phrases)}{'; '.join(phrases)}."


def _class_named(event: Event) -> str:
    verdict = "the new class" if event["new"] else "a new form of the known class"
    return f"Group {event['group']} ({event['size']:,} rows) is {verdict} {quote(event['label'])}."


def _reset(event: Event) -> str:
    return (
        f"DELM erred on {percent(event['error'])} of its latest block, so it started afresh from those rows."
    )


_RENDERERS: dict[str, Callable[[Event], str]] = {
    "drift": _drift,
    "recovered": _recovered,
    "schema": _schema,
    "novel_class": _novel_class,
    "class_named": _class_named,
    "reset": _reset,
}


def make_event(kind: str, row: int, severity: float, fields: Event) -> Event:
    """Complete an event, given the fields that docs/reference/events.md lists for its kind.

    `severity` runs from 0, for a change that costs nothing, to 1.
    """
    severity = round(min(max(float(severity), 0.0), 1.0), 3)
    return with_message({"kind": kind, "row": int(row), "message": "", "severity": severity} | fields)


def with_message(event: Event) -> Event:
    """Render the message anew. An event from a saved format without `severity` lacks the fields for that."""
    return event | {"message": _RENDERERS[event["kind"]](event)} if "severity" in event else event
