"""Figures and users' names, as the page writes them."""

import re
from typing import Any

from markupsafe import Markup, escape

from wych.events.describe import quote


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
    return f"{how_many:,.0f} {noun if how_many == 1 else plural or noun + 's'}"


def name(text: Any) -> str:
    """Shorten a column's name or a label, and spell out its control characters."""
    return quote(text)[1:-1] or "(empty)"


def prose(sentence: str) -> Markup:
    """Escape a sentence, and set apart the names that `quote` has marked in it."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))
