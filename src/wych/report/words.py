"""Figures and users' names, as the page writes them."""

import re
from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from wych.events.wording import quote

_LONGEST_WHOLE = 18  # characters of a name that a phone has room for in any table


def share(value: float | None) -> str:
    """Write a percentage that reads as none or all only if it is.

    >>> share(0.4567), share(0.0012), share(1e-7), share(0.99999), share(1)
    ('45.7%', '0.12%', '<0.01%', '>99.99%', '100%')
    """
    if value is None:
        return "–"
    if (nearness := min(value, 1 - value)) <= 0:
        return f"{value:.0%}"
    if nearness < 1e-4:
        return "<0.01%" if value < 0.5 else ">99.99%"
    return f"{value:.2%}" if nearness < 0.01 else f"{value:.1%}"


def number(value: float | None, digits: int = 4) -> str:
    """Write an amount briefly.

    >>> number(1234567.8), number(0.123456), number(3e20)
    ('1,234,568', '0.1235', '3e+20')
    """
    if value is None:
        return "–"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value + 0.0:,.{digits}g}"


def count(how_many: float, noun: str, plural: str = "") -> str:
    return f"{how_many:,.0f} {noun if round(how_many) == 1 else plural or noun + 's'}"


def times(how_many: int) -> str:
    return {1: "once", 2: "twice"}.get(how_many) or f"{how_many:,} times"


def label_fates(summary: Mapping[str, Any]) -> list[str]:
    """Count what became of the labels by id.

    >>> label_fates({"labels": {"joined": 2, "early": 0, "waiting_rows": 1}})
    ['2 joined', '1 waiting row']
    """
    fates = [(n, fate.replace("_", " ")) for fate, n in summary.get("labels", {}).items()]
    return [count(n, fate.removesuffix("s"), fate) for n, fate in fates if n and fate != "waiting limit"]


def name(text: Any) -> str:
    """Shorten a column's name or a label, and spell out its control characters."""
    return quote(text)[1:-1] or "(empty)"


def _marked(shown: str, tag: str) -> Markup:
    """Keep a short name on one line, and break a longer one within a word only if that is too long."""
    longest = max(map(len, shown.split()), default=0)
    style = "whole" if len(shown) <= _LONGEST_WHOLE else "long" if longest > _LONGEST_WHOLE else "words"
    return Markup('<{0} class="{1}">{2}</{0}>').format(tag, style, shown)


def marked(text: Any, tag: str = "bdi") -> Markup:
    """Set a user's name in an element of its own."""
    return _marked(name(text), tag)


def prose(sentence: str) -> Markup:
    """Escape a sentence, and set apart the names that `quote` has marked in it."""
    parts = re.split("`([^`]+)`", sentence)
    return Markup().join(_marked(part, "code") if at % 2 else part for at, part in enumerate(parts))
