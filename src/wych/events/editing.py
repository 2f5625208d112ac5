"""Put an event in its reader's terms: their row numbers, and their names for hashes."""

from collections.abc import Callable
from copy import deepcopy

from wych.core.stage import Event
from wych.events.messages import with_message


def renumbered(event: Event, move: Callable[[int], int]) -> Event:
    """Give a copy whose row numbers went through `move`.

    What `move` places before row 0 is dated to row 0, and is left out of `rows`.

    >>> from wych.events.messages import make_event
    >>> event = make_event("drift", 900, 0.5, {"source": "series", "onset": 800, "change": "rose"})
    >>> renumbered(event, lambda row: row + 1000)["message"]
    'Drift from about row 1,800: the values rose.'
    """
    moved = {key: max(int(move(event[key])), 0) for key in ("row", "onset") if event.get(key) is not None}
    rows = {"rows": [int(row) for row in map(move, event["rows"]) if row >= 0]} if "rows" in event else {}
    return with_message(event | moved | rows)


def named(event: Event, name_of: Callable[[str, int], str | None]) -> Event:
    """Give a copy of a stage's event, with each hash of a category or word replaced by its text.

    `name_of` takes a column and a hash, and gives None where it no longer knows the text.
    """
    event = deepcopy(event)
    for summary in event.get("summaries", ()):
        for share in summary.get("shares", ()):
            share["category"] = name_of(summary["column"], share["category"])
        if "words" in summary:
            words = (
                share | {"word": name_of(summary["column"], share["word"])} for share in summary["words"]
            )
            summary["words"] = [share for share in words if share["word"] is not None]
    for example in event.get("examples", ()):
        for column, cell in example.items():
            if isinstance(cell, dict):
                cell["category"] = name_of(column, cell["category"])
    if "category" in (segment := event.get("segment") or {}):
        segment["category"] = name_of(segment["column"], segment["category"])
    return with_message(event)
