"""How a column differs between two samples of raw rows, as the data of an event."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from wych.core.layout import Layout, token_spans
from wych.core.stage import Event
from wych.kernels.jit import Floats, Ints
from wych.kernels.tokens import MAX_TOKEN, TOKEN_BITS

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
MAX_COLUMNS = 20  # that an event names
_MAX_SUMMARIES = 4
_MAX_SHARES = 6

Summary = dict[str, Any]


def standard_score(before: Any, n_before: Any, after: Any, n_after: Any) -> Any:
    """Give the rise from one share to another in standard errors, for shares of samples of these sizes."""
    cohens_h = 2 * (np.arcsin(np.sqrt(after)) - np.arcsin(np.sqrt(before)))
    return cohens_h * np.sqrt(n_before * n_after / np.maximum(n_before + n_after, 1))


def distinct_tokens(packed: Floats) -> tuple[Ints, Ints]:
    """Give the row and the token of each distinct token in each row of `packed` (n_rows, n_floats)."""
    pairs = np.nan_to_num(packed).astype(np.int64)
    tokens = np.hstack([pairs & MAX_TOKEN, pairs >> TOKEN_BITS])
    keys = np.unique((tokens + (np.arange(len(tokens)) << TOKEN_BITS)[:, None])[tokens > 0])
    return keys >> TOKEN_BITS, keys & MAX_TOKEN


def _shares(
    key: str, before: Floats | Ints, n_before: int, after: Floats | Ints, n_after: int
) -> list[Summary]:
    """Compare how often each hash occurs. Those that rose most surely come first, then the commonest."""
    hashes, codes = np.unique(np.concatenate([before, after]), return_inverse=True)
    old = np.bincount(codes[: len(before)], minlength=len(hashes)) / max(n_before, 1)
    new = np.bincount(codes[len(before) :], minlength=len(hashes)) / max(n_after, 1)
    scores = standard_score(old, n_before, new, n_after)
    order = np.argsort(-scores, kind="stable").tolist()
    if key == "category":
        order = [*order[:2], *order[-1:], *np.argsort(-np.maximum(old, new), kind="stable").tolist()]
    return [
        {key: int(hashes[at]), "before": round(old.item(at), 4), "after": round(new.item(at), 4)}
        for at in list(dict.fromkeys(order))[:_MAX_SHARES]
    ]


def summarise_values(before: Floats, after: Floats, *, categorical: bool) -> Summary:
    """Summarise two samples of one number or category, in which NaN is missing."""
    sides = {"before": before, "after": after}
    present = {side: np.sort(values[~np.isnan(values)]) for side, values in sides.items()}
    summary: Summary = {
        "sampled": {side: len(values) for side, values in sides.items()},
        "missing": {
            side: round((len(v) - len(present[side])) / max(len(v), 1), 4) for side, v in sides.items()
        },
    }
    if categorical:
        old, new = present.values()
        return summary | {"shares": _shares("category", old, len(old), new, len(new))}
    summary["quantiles"] = {
        side: [values.item(round(level * (len(values) - 1))) for level in QUANTILES] if len(values) else []
        for side, values in present.items()
    }
    summary["mean"] = {side: float((v / len(v)).sum()) if len(v) else None for side, v in present.items()}
    return summary


def summarise(feature: int, before: Floats, after: Floats, layout: Layout) -> Summary:
    """Summarise a feature, or the column of tokens that it begins, in two (n_rows, n_features) samples."""
    column = layout[feature].column
    stop = None if layout[feature].is_scalar else dict(token_spans(layout)).get(feature)
    summary = summarise_values(before[:, feature], after[:, feature], categorical=layout[feature].categorical)
    if stop is not None:
        old, new = (distinct_tokens(rows[:, feature:stop])[1] for rows in (before, after))
        del summary["quantiles"], summary["mean"]
        summary["words"] = _shares("word", old, len(before), new, len(after))
    return {"column": column, "feature": layout[feature].name if stop is None else column} | summary


def compare_columns(features: Iterable[int], before: Floats, after: Floats, layout: Layout) -> Event:
    """Give an event's `columns`, `n_columns` and `summaries`, for features ranked by their change."""
    firsts: dict[str, int] = {}
    for feature in features:
        firsts.setdefault(layout[feature].column, feature)
    summaries = [summarise(at, before, after, layout) for at in list(firsts.values())[:_MAX_SUMMARIES]]
    return {"columns": list(firsts)[:MAX_COLUMNS], "n_columns": len(firsts), "summaries": summaries}
