"""How users' text and numbers are set into a sentence."""

from collections.abc import Sequence
from typing import Any

_MOST_CHARACTERS = 60
_MOST_ITEMS = 12


def printable(text: str) -> str:
    """Escape the characters that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def quote(text: Any) -> str:
    r"""Set a user's text into a sentence, short and with control characters escaped.

    >>> print(quote("amount\n"))
    `amount\n`
    """
    text = str(text)
    return f"`{printable(text[:_MOST_CHARACTERS])}{'…' * (len(text) > _MOST_CHARACTERS)}`"


def amount(value: float, beside: float | None = None) -> str:
    """Write a number with three digits, or as many as tell it from another.

    >>> amount(1234.5), amount(1001.2, beside=1001.4)
    ('1,230', '1,001.2')
    """
    digits = 3
    if beside is not None and abs(value - beside) < 0.02 * abs(value):
        digits = next((n for n in range(3, 16) if f"{value:.{n}g}" != f"{beside:.{n}g}"), 3)
    return f"{float(f'{value:.{digits}g}'):,.15g}"


def percent(share: float, beside: float | None = None) -> str:
    """Write a share, with the decimals that tell it from none, from all, and from another share.

    >>> percent(0.25), percent(0.012), percent(0.9991), percent(0.251, beside=0.254)
    ('25%', '1.2%', '99.9%', '25.1%')
    """
    others = {0.0, 1.0, share if beside is None else beside} - {share}
    fewest = int(0 < share < 0.0995)
    distinct = (n for n in range(fewest, 5) if all(f"{share:.{n}%}" != f"{other:.{n}%}" for other in others))
    return f"{share:.{next(distinct, fewest)}%}"


def listing(items: list[str], n_in_all: int = 0) -> str:
    """Join the first few of `n_in_all` items.

    >>> listing(["a", "b"]), listing(["a", "b"], 5)
    ('a and b', 'a, b and 3 more')
    """
    *firsts, last = items + [f"{n_in_all - len(items):,} more"] * (n_in_all > len(items))
    return f"{', '.join(firsts)} and {last}" if firsts else last


def some(items: Sequence[str]) -> str:
    """Join items with commas, and only count those past the first twelve.

    >>> some("abcdefghijklmn")
    'a, b, c, d, e, f, g, h, i, j, k, l and 2 more'
    """
    return listing([", ".join(items[:_MOST_ITEMS])], len(items) - _MOST_ITEMS + 1)


def some_names(names: Sequence[Any]) -> str:
    """Do as `some` does, for the names of columns or classes, which it writes as Python would."""
    return some([repr(name[:200] if isinstance(name, str) else name) for name in names])
