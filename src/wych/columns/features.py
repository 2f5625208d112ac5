"""The features that a column gives under each role."""

from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np

from wych.columns.ages import choose_ages
from wych.columns.column import Column
from wych.columns.roles import Verdict
from wych.columns.text import TAG_FLOATS, TEXT_FLOATS
from wych.core.layout import CALENDAR, TAGS, TIME, WORDS, Feature, Layout

MAX_TOKEN_COLUMNS = 32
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


def with_new_roles(layout: Layout, columns: Mapping[str, Column], changed: Collection[str]) -> Layout:
    """Retire the features of the columns whose role has changed, and append their new ones."""
    names, added = set(changed), []
    n_packed = sum(one.role in ("text", "tags") and one.name not in names for one in columns.values())
    for column in map(columns.__getitem__, sorted(names)):
        if column.role in ("text", "tags") and (n_packed := n_packed + 1) > MAX_TOKEN_COLUMNS:
            reason = f"only {MAX_TOKEN_COLUMNS} columns can be read as text or tags"
            column.fix(Verdict("category", reason))
        is_category = column.role == "category"
        added += [
            Feature(column.name + part, column.name, is_category) for part in PARTS.get(column.role, [])
        ]
    orphans = {column.name for column in columns.values() if column.age_at in names}
    for name in orphans:
        columns[name].age_at = None
    return _replaced(
        layout, lambda old: old.column in names or (old.column in orphans and old.part == AGE), added
    )


def with_new_ages(layout: Layout, columns: Mapping[str, Column]) -> Layout:
    """Choose the columns' ages again, and replace the features of those that have changed."""
    names = sorted(feature.column for feature in layout if feature.part == TIME and not feature.retired)
    ages = choose_ages([columns[name] for name in names])
    changed = {name: when for name, when in ages.items() if when != columns[name].age_at}
    for name, when in changed.items():
        columns[name].age_at = when
    added = [Feature(name + AGE, name) for name, when in changed.items() if when is not None]
    return _replaced(layout, lambda old: old.column in changed and old.part == AGE, added)


def _replaced(layout: Layout, is_outdated: Callable[[Feature], bool], added: Iterable[Feature]) -> Layout:
    """A new layout, or the same object if nothing changes."""
    features = [old._replace(retired=True) if is_outdated(old) else old for old in layout]
    taken = {feature.name for feature in layout}
    for feature in added:
        while feature.name in taken:
            feature = feature._replace(name=feature.name + "'")
        taken.add(feature.name)
        features.append(feature)
    return layout if tuple(features) == layout else tuple(features)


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
