"""What events say about two sets of raw rows. Watchers and models that find novelty share it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from wych.core.layout import Feature, Layout
from wych.core.stage import Event
from wych.kernels.jit import Floats

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
MAX_COLUMNS = 20  # that an event names
MAX_ROWS = 1000
_MAX_SUMMARIES = 4
_MAX_PHRASES = 2
_MAX_CATEGORIES = 6
_MAX_EXAMPLES = 3
_MAX_EXAMPLE_CELLS = 8


def quote(text: Any) -> str:
    r"""Set a user's text into a sentence, short and with control characters escaped.

    >>> print(quote("amount\n"))
    `amount\n`
    """
    text = str(text)
    shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text[:60])
    return f"`{shown}{'…' * (len(text) > 60)}`"


def amount(value: float, beside: float | None = None) -> str:
    """Write a number with three digits, or as many as tell it from another.

    >>> amount(1234.5), amount(1001.2, beside=1001.4)
    ('1,230', '1,001.2')
    """
    digits = next((n for n in range(3, 16) if beside is None or f"{value:.{n}g}" != f"{beside:.{n}g}"), 3)
    return f"{float(f'{value:.{digits}g}'):,.15g}"


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def _summarise(feature: Feature, sides: dict[str, Floats]) -> dict[str, Any]:
    present = {side: np.sort(values[~np.isnan(values)]) for side, values in sides.items()}
    summary: dict[str, Any] = {"column": feature.column, "feature": feature.name}
    summary["missing"] = {side: round(1 - len(present[side]) / max(len(sides[side]), 1), 3) for side in sides}
    if feature.categorical:
        seen, codes = np.unique(np.concatenate(list(present.values())), return_inverse=True)
        before, after = (
            np.bincount(part, minlength=len(seen)) / max(len(part), 1)
            for part in np.split(codes, [len(present["before"])])
        )
        summary["shares"] = [
            {
                "category": int(seen[at]),
                "before": round(before.item(at), 3),
                "after": round(after.item(at), 3),
            }
            for at in np.argsort(-np.maximum(before, after), kind="stable")[:_MAX_CATEGORIES]
        ]
    else:
        summary["quantiles"] = {
            side: [values.item(round(share * (len(values) - 1))) for share in QUANTILES]
            if len(values)
            else []
            for side, values in present.items()
        }
    return summary


def _phrase(summary: dict[str, Any], before: Floats, after: Floats) -> str:
    name, missing = quote(summary["column"]), summary["missing"]
    if abs(missing["after"] - missing["before"]) >= 0.15:
        return (
            f"{name} is missing in {percent(missing['after'])} of rows, against {percent(missing['before'])}"
        )
    quantiles = summary.get("quantiles")
    if not quantiles or not all(quantiles.values()) or summary["feature"] != summary["column"]:
        return f"{name} has a different mix of values"
    return f"{name} {_change_in_quantiles(*quantiles.values()) or _change_in_mean(before, after)}"


def _change_in_quantiles(old: list[float], new: list[float]) -> str:
    old_width, new_width, shift = old[4] - old[0], new[4] - new[0], abs(new[2] - old[2])
    comparable = max(old[1], new[1]) <= min(old[3], new[3]) and min(old_width, new_width) > 0
    if comparable and abs(new_width - old_width) > max(4 * shift, 0.3 * old_width):
        return f"is {'more' if new_width > old_width else 'less'} spread out"
    is_small_count = old[2] < 13 and old[2] % 1 == new[2] % 1 == 0
    if min(old[0], new[0]) > 0 and 1.5 * old[2] <= new[2] < 1e6 * old[2] and not is_small_count:
        return f"is {amount(round(new[2] / old[2], 1))} times higher"
    return f"is typically {amount(new[2], old[2])}, against {amount(old[2], new[2])}" if shift else ""


def _change_in_mean(before: Floats, after: Floats) -> str:
    was, now = (float(np.nansum(values / np.count_nonzero(values == values))) for values in (before, after))
    if was == now:  # The rows that differed were too few to be in the sample.
        return "had a burst of unusual values"
    return f"averages {amount(now, was)}, against {amount(was, now)}"


def describe(
    features: Iterable[int], before: Floats, after: Floats, layout: Layout
) -> tuple[Event, list[str]]:
    """Give an event's `columns` and `summaries` for ranked features, and phrases for the first few."""
    firsts: dict[str, int] = {}
    for feature in features:
        firsts.setdefault(layout[feature].column, feature)
    shown = list(firsts.values())[:_MAX_SUMMARIES]
    summaries = [_summarise(layout[at], {"before": before[:, at], "after": after[:, at]}) for at in shown]
    phrases = [
        _phrase(summary, before[:, at], after[:, at])
        for summary, at in zip(summaries[:_MAX_PHRASES], shown, strict=False)
    ]
    if (others := len(firsts) - len(phrases)) > 0:
        phrases.append(f"{others} more column{'s differ' if others > 1 else ' differs'}")
    return {"columns": list(firsts)[:MAX_COLUMNS], "summaries": summaries}, phrases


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
    order = np.argsort(-apart * alike[0].round(1) ** 0.25, kind="stable").tolist()
    ranked = [at for at in order if layout[at].is_scalar]
    return [at for at in ranked if apart[at] >= 0.6] or ranked[:1]


def _cell(value: float, feature: Feature) -> Any:
    return None if np.isnan(value) else {"category": int(value)} if feature.categorical else value


def novel_class_event(
    row: int, group: int, rows: Sequence[int], members: Floats, known: Floats, layout: Layout
) -> Event:
    """Announce a group, given the numbers of its rows, some of them raw, and some raw known rows."""
    ranked = _rank_features(members, known, layout)
    details, phrases = describe(ranked, known, members, layout)
    plain = (at for at in dict.fromkeys([*ranked, *range(len(layout))]) if layout[at].is_scalar)
    cells = [at for at in plain if layout[at].name == layout[at].column][:_MAX_EXAMPLE_CELLS]
    return {
        "kind": "novel_class",
        "row": int(row),
        "message": f"{len(rows):,} rows since row {min(rows):,} resemble each other and no known class "
        f"(group {group}): {'; '.join(phrases)}.",
        "group": int(group),
        "rows": sorted(map(int, rows))[-MAX_ROWS:],
        **details,
        "examples": [
            {layout[at].column: _cell(values.item(at), layout[at]) for at in cells}
            for values in members[:_MAX_EXAMPLES]
        ],
    }


def class_named_event(row: int, group: int, label: Any, *, known_class: bool, size: int) -> Event:
    """Resolve a group of `size` rows, as the label of one has come."""
    verdict = "a new form of the known class" if known_class else "the new class"
    return {
        "kind": "class_named",
        "row": int(row),
        "message": f"Group {group} ({size:,} rows) is {verdict} {quote(label)}.",
        "group": int(group),
        "label": label,
        "new": not known_class,
        "size": int(size),
    }
