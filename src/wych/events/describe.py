"""The events that both monitors and the papers' models raise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wych.core.layout import Feature, Layout, token_spans
from wych.core.stage import Event
from wych.events.messages import make_event
from wych.events.summaries import compare_columns, summarise
from wych.kernels.jit import Floats

MAX_ROWS = 1000
_MAX_EXAMPLES = 3
_MAX_EXAMPLE_CELLS = 8
_APART = 0.6  # from which a column sets a group apart


def _rank_features(members: Floats, known: Floats, layout: Layout) -> list[int]:
    """Rank the features that differ, by the share of known rows outside the members' middle range."""
    ordered = np.sort(members, axis=0)
    low, middle, high = (ordered[round(share * (len(members) - 1))] for share in (0.15, 0.5, 0.85))
    categorical = np.array([feature.categorical for feature in layout])
    low, high = np.where(categorical, middle, low), np.where(categorical | np.isnan(high), middle, high)
    alike = []
    for rows in (members, known):  # Where most members have a value, only values are compared.
        counted = ~np.isnan(rows) | np.isnan(middle)
        near = ((low <= rows) & (rows <= high)) | (np.isnan(rows) & counted)
        alike.append((near.sum(axis=0) + 1e-9) / (counted.sum(axis=0) + 1e-9))
    apart = 1 - alike[1] / np.maximum(alike[0], 0.5)
    scores = apart * alike[0].round(1) ** 0.25
    candidates = [at for at, feature in enumerate(layout) if feature.is_scalar and not feature.is_calendar]
    for first, _ in token_spans(layout):  # A text is as far apart as its most telling word.
        words = summarise(first, known, members, layout)["words"]
        apart[first] = scores[first] = max(
            (2 * (word["after"] - word["before"]) for word in words), default=0
        )
        candidates.append(first)
    ranked = sorted(candidates, key=lambda at: -scores[at])
    return [at for at in ranked if apart[at] >= _APART] or ranked[:1]


def _cell(value: float, feature: Feature) -> Any:
    return None if np.isnan(value) else {"category": int(value)} if feature.categorical else value


def novel_class_event(
    row: int, group: int, rows: Sequence[int], members: Floats, known: Floats, layout: Layout
) -> Event:
    """Announce a group, given the numbers of its rows.

    `members` and `known` are samples of its raw rows and of labelled ones, each (n_rows, n_features).
    """
    ranked = _rank_features(members, known, layout)
    plain = (at for at in dict.fromkeys([*ranked, *range(len(layout))]) if layout[at].is_scalar)
    cells = [at for at in plain if layout[at].name == layout[at].column][:_MAX_EXAMPLE_CELLS]
    fields = {
        "group": int(group),
        "onset": int(min(rows)),
        "size": len(rows),
        "rows": sorted(map(int, rows))[-MAX_ROWS:],
        **compare_columns(ranked, known, members, layout),
        "examples": [
            {layout[at].column: _cell(values.item(at), layout[at]) for at in cells}
            for values in members[:_MAX_EXAMPLES]
        ],
    }
    share_of_stream = len(rows) / (max(rows) - min(rows) + 1)
    return make_event("novel_class", row, 0.3 + 0.4 * np.sqrt(share_of_stream), fields)


def class_named_event(row: int, group: int, label: Any, *, known_class: bool, size: int) -> Event:
    """Resolve a group of `size` rows, as the label of one has come."""
    fields = {"group": int(group), "label": label, "new": not known_class, "size": int(size)}
    return make_event("class_named", row, 0.1 if known_class else 0.5 + 0.5 * size / (size + 100), fields)


def reset_event(row: int, error_rate: float) -> Event:
    """Tell that a model dropped what it had learned, as it erred on so many rows of its latest block."""
    return make_event("reset", row, error_rate, {"error": float(error_rate)})
