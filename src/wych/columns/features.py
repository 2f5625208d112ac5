"""The features that a column gives under each role."""

from collections.abc import Collection

import numpy as np

from wych.columns.column import Column
from wych.columns.roles import Role
from wych.columns.text import TAG_FLOATS, TEXT_FLOATS
from wych.core.layout import CALENDAR, TAGS, TIME, WORDS, Feature

AGE = ".age"
PARTS = {
    "number": [""],
    "category": [""],
    "time": [*CALENDAR, TIME],
    "text": [f"{WORDS}{at}" for at in range(TEXT_FLOATS)],
    "tags": [f"{TAGS}{at}" for at in range(TAG_FLOATS)],
}
_CYCLES = [
    ("the hour of the day", "a day"),
    ("the day of the week", "a week"),
    ("the time of year", "a year"),
]
_PHRASES = {
    TIME: "the time itself, in UTC",
    f"{WORDS}0": f"its first {2 * TEXT_FLOATS} words, in order",
    f"{TAGS}0": f"up to {2 * TAG_FLOATS} tags, in any order",
    ".words0": "the hashed buckets that its words fall in",
}


def features_of(column: str, role: Role) -> list[Feature]:
    return [Feature(column + part, column, role == "category") for part in PARTS.get(role, [])]


def explain_parts(column: Column, parts: Collection[str]) -> dict[str, str]:
    """Say what each feature that is derived from a column holds, given the `part` of each that is in use."""
    phrases = {
        part: phrase if at < column.n_cycles else f"{phrase}, once the times have covered {cycle}"
        for at, (part, (phrase, cycle)) in enumerate(zip(CALENDAR, _CYCLES, strict=True))
    }
    if isinstance(column.age_at, str):
        phrases[AGE] = f"the days from it to {column.age_at!r}"
    elif column.age_at is not None:
        day = np.datetime64(int(np.clip(column.age_at, -1e12, 1e12)), "s").astype("datetime64[D]")
        phrases[AGE] = f"the days from it to {day}, as no column follows the order of the rows"
    return {
        column.name + part.rstrip("0"): phrase
        for part, phrase in (phrases | _PHRASES).items()
        if part in parts
    }
