"""Phrases for the summaries in an event. They claim only what the samples show clearly."""

import numpy as np

from wych.events.summaries import Summary, standard_score
from wych.events.wording import amount, listing, percent, quote

_CLEAR = 3.0  # standard errors
_MOST_WORDS = 4


def _score(shares: Summary, summary: Summary) -> float:
    sampled = summary["sampled"]
    return float(standard_score(shares["before"], sampled["before"], shares["after"], sampled["after"]))


def _now_and_before(shares: Summary) -> str:
    before, after = shares["before"], shares["after"]
    return f"{percent(after, before)} of rows, against {percent(before, after)}"


def _clearest_share(summary: Summary) -> Summary | None:
    """Pick the category whose share changed most surely. A rise says more than a fall does."""
    scored = [(_score(share, summary), share) for share in summary["shares"]]
    score, share = max(scored, key=lambda pair: max(1.5 * pair[0], -pair[0]), default=(0, None))
    return share if abs(score) > _CLEAR else None


def _change_in_numbers(summary: Summary) -> str:
    old, new = summary["quantiles"]["before"], summary["quantiles"]["after"]
    old_width, new_width, shift = old[4] - old[0], new[4] - new[0], abs(new[2] - old[2])
    overlap = max(old[1], new[1]) <= min(old[3], new[3]) and min(old_width, new_width) > 0
    # Skewed amounts that all grow also spread out, but that is not the news.
    moves_whole = abs(sum(np.sign(np.subtract(new, old)))) == len(old)
    if overlap and not moves_whole and abs(new_width - old_width) > max(4 * shift, 0.3 * old_width):
        return f"is {'more' if new_width > old_width else 'less'} spread out"
    medians = f"typically {amount(new[2], old[2])}, against {amount(old[2], new[2])}"
    is_small_count = old[2] < 13 and old[2] % 1 == new[2] % 1 == 0
    if min(old[0], new[0]) > 0 and 1.5 * old[2] <= new[2] < 1e6 * old[2] and not is_small_count:
        return f"is about {amount(float(f'{new[2] / old[2]:.2g}'))} times higher ({medians})"
    # A median that hardly moved is noise, and may even point the wrong way.
    if shift > 0.1 * (old[3] - old[1]):
        return f"is {medians}"
    was, now = summary["mean"]["before"], summary["mean"]["after"]
    return (
        "has changed in a few rows"
        if was == now
        else f"averages {amount(now, was)}, against {amount(was, now)}"
    )


def column_phrase(summary: Summary) -> str:
    """Say how a column differs."""
    name, missing = quote(summary["column"]), summary["missing"]
    if abs(_score(missing, summary)) > _CLEAR and abs(missing["after"] - missing["before"]) >= 0.03:
        return f"{name} is missing in {_now_and_before(missing)}"
    if "words" in summary:
        words = [w for w in summary["words"] if isinstance(w["word"], str) and _score(w, summary) > _CLEAR]
        named = [quote(word["word"]) for word in words[:_MOST_WORDS]]
        return f"{name} has more of {listing(named)}" if named else f"{name} has a different mix of words"
    if "shares" in summary:
        if share := _clearest_share(summary):
            value = quote(share["category"]) if isinstance(share["category"], str) else "one value"
            return f"{name} is {value} in {_now_and_before(share)}"
    elif all(summary["quantiles"].values()) and summary["feature"] == summary["column"]:
        return f"{name} {_change_in_numbers(summary)}"
    return f"{name} has a different mix of values"


def target_phrase(summary: Summary) -> str:
    """Say how the labels differ. Their categories are the labels themselves."""
    if "shares" not in summary:
        return f"the target {_change_in_numbers(summary)}"
    if (share := _clearest_share(summary)) is None:
        return "the mix of labels changed"
    before, after = percent(share["before"], share["after"]), percent(share["after"], share["before"])
    return f"{quote(share['category'])} went from {before} to {after} of the labels"


def segment_phrase(segment: Summary) -> str:
    """Say among which rows the labels changed."""
    name = quote(segment["column"])
    if isinstance(segment.get("category"), str):
        where = f"is {quote(segment['category'])}"
    elif "above" in segment:
        where = f"is above {amount(segment['above'])}"
    elif "up_to" in segment:
        where = f"is at most {amount(segment['up_to'])}"
    else:
        return f"the labels changed for some values of {name}"
    return f"where {name} {where}, {target_phrase(segment['target'])}"
