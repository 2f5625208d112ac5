"""Checks of the parameters that users give to the papers' models."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from wych.errors import UsageError


def whole(name: str, value: Any, low: int = 1, high: int = 1_000_000) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise UsageError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(value)


def number(name: str, value: Any, low: float = 0, high: float = math.inf, *, above: bool = False) -> float:
    """Accept a finite number in a range, which leaves out `low` itself if `above` is set."""
    finite = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not finite or not low <= value <= high or (above and value == low):
        bounds = f"{'above' if above else 'of at least'} {low}" + f" and at most {high}" * (high < math.inf)
        raise UsageError(f"{name} must be a number {bounds}, not {value!r}.")
    return float(value)


def choice(name: str, value: Any, *options: str) -> str:
    if not isinstance(value, str) or value not in options:
        raise UsageError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def auto_or(check: Callable[[str, Any], Any], name: str, value: Any) -> Any:
    return choice(name, value, "auto") if isinstance(value, str) else check(name, value)


def flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise UsageError(f"{name} must be true or false, not {value!r}.")
    return bool(value)
