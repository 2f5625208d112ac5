"""What a job is asked to do. Importing this loads neither NumPy nor Numba."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, Literal

from wych.errors import UsageError

# There is no "m", which to some is a minute and to others a month.
_SECONDS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_WORDS = {"second": "s", "minute": "min", "hour": "h", "day": "d", "week": "w"}
_SECONDS |= {word + ending: _SECONDS[unit] for word, unit in _WORDS.items() for ending in ("", "s")}


def seconds(duration: str | timedelta) -> float:
    """Measure a duration.

    >>> seconds("1.5h"), seconds(timedelta(days=1))
    (5400.0, 86400.0)
    """
    if isinstance(duration, timedelta):
        duration = f"{duration.total_seconds():f}s"
    match = re.fullmatch(r"(\d+\.?\d*)\s*([a-z]+)", str(duration).strip())
    if not match or match[2] not in _SECONDS:
        raise UsageError(f"{duration!r} is not a duration. Write it as 90s, 15min, 12h, 3d or 2w.")
    return float(match[1]) * _SECONDS[match[2]]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords of `Job`, which documents them. Every field is a JSON value."""

    task: Literal["classification", "regression"] = "classification"
    model: str = "default"
    parameters: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    delay: int | str = 0
    label_fraction: float = 1.0
    label_timeout: str | None = None
    default_label: Any = None
    waiting_mb: float = 256
    positive: Any = None
    threshold: float | None = None
    balance: bool = False
    watch: bool = True

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, timedelta):
                vars(self)[name] = f"{seconds(value):f}s"
            elif hasattr(value, "item"):  # a NumPy scalar
                vars(self)[name] = value.item()
        if isinstance(self.delay, str) and re.fullmatch(r"\s*-?\d+\s*", self.delay):
            vars(self)["delay"] = int(self.delay)
        if isinstance(self.delay, str) and not self.delay.strip()[-1:].isalpha():
            self._require("delay", False, "a whole number of rows, or a duration such as 3d")
        for duration in (self.delay, self.label_timeout):
            if isinstance(duration, str):
                seconds(duration)
        self._require("task", self.task in ("classification", "regression"), "classification or regression")
        self._require(
            "seed",
            isinstance(self.seed, Integral) and 0 <= self.seed < 2**63,
            "a whole number from 0 to 2**63 - 1",
        )
        in_rows = isinstance(self.delay, Integral) and self.delay >= 0
        self._require("delay", in_rows or isinstance(self.delay, str), "0 or more rows, or a duration")
        self._require("label_timeout", isinstance(self.label_timeout, str | None), "a duration such as 30d")
        self._require("label_fraction", _is_share(self.label_fraction), "from 0 to 1")
        self._require("threshold", self.threshold is None or _is_share(self.threshold), "from 0 to 1")
        self._require(
            "waiting_mb", isinstance(self.waiting_mb, Real) and 0 < self.waiting_mb < 1e9, "above 0"
        )
        if self.default_label is not None and self.label_timeout is None:
            raise UsageError(
                "a default label needs a label timeout, such as --label-timeout 30d "
                "or, in Python, label_timeout='30d'."
            )
        if self.balance and self.threshold is not None:
            raise UsageError("balance and threshold both set the decision. Keep one of them.")
        if self.task == "regression" and (self.balance or (self.positive, self.threshold) != (None, None)):
            raise UsageError(
                "positive, threshold and balance choose between classes, but the task is regression. "
                "Drop them, or add --task classification or, in Python, task='classification'."
            )

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise UsageError(f"the {name.replace('_', ' ')} must be {expected}, not {getattr(self, name)!r}.")

    @property
    def needs_times(self) -> bool:
        return isinstance(self.delay, str) or self.label_timeout is not None


def _is_share(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= 1
