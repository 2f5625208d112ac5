"""What a job is asked to do. Importing this loads neither NumPy nor Numba."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, Literal

from wych.decisions.policy import Policy
from wych.errors import UsageError

# There is no "m", which to some is a minute and to others a month.
_SECONDS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_WORDS = {"second": "s", "minute": "min", "hour": "h", "day": "d", "week": "w"}
_SECONDS |= {word + ending: _SECONDS[unit] for word, unit in _WORDS.items() for ending in ("", "s")}
_MOST_QUANTILES, _MOST_REASONS = 99, 100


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
    classes: tuple[Any, ...] | None = None
    alerts: str | None = None
    alert_value: str | None = None
    ask: float | None = None
    baseline: str | None = None
    quantiles: tuple[float, ...] = ()
    explain: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, timedelta):
                vars(self)[name] = f"{seconds(value):f}s"
            elif name in ("classes", "quantiles") and value is not None:
                self._require(name, isinstance(value, Iterable) and not isinstance(value, str), "a list")
                vars(self)[name] = tuple(map(_plain, value))
            else:
                vars(self)[name] = _plain(value)
        vars(self)["quantiles"] = self.quantiles or ()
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
        self._require(
            "waiting_mb", isinstance(self.waiting_mb, Real) and 0 < self.waiting_mb < 1e9, "above 0"
        )
        if self.default_label is not None and self.label_timeout is None:
            raise UsageError(
                "a default label needs a label timeout, such as --label-timeout 30d "
                "or, in Python, label_timeout='30d'."
            )
        check_explain(self.explain)
        self._check_lists()
        self.policy()

    def _check_lists(self) -> None:
        levels, regression = self.quantiles, self.task == "regression"
        fit = all(isinstance(level, Real) and 0 < float(level) < 1 for level in levels)
        fit = fit and len(set(levels)) == len(levels) <= _MOST_QUANTILES
        self._require("quantiles", fit, f"up to {_MOST_QUANTILES} different levels between 0 and 1")
        if self.classes is not None:
            fit = all(isinstance(label, str | Real) for label in self.classes)
            self._require("classes", fit and len(self.classes) > 0, "a list of texts or numbers")
        if (levels and not regression) or (self.classes and regression):
            name, task = ("classes", "classification") if regression else ("quantiles", "regression")
            raise UsageError(
                f"{name} are for {task}, but the task is {self.task}. "
                f"Drop them, or add --task {task} or, in Python, task={task!r}."
            )

    def policy(self, aim: str = "mean") -> Policy:
        """Gather the settings that bear on decisions, for a model with this aim."""
        return Policy(aim=aim, **{f.name: getattr(self, f.name) for f in fields(Policy) if f.name != "aim"})

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise UsageError(f"the {name.replace('_', ' ')} must be {expected}, not {getattr(self, name)!r}.")

    @property
    def needs_times(self) -> bool:
        return self.waits_by_time or self.policy().needs_times

    @property
    def waits_by_time(self) -> bool:
        return isinstance(self.delay, str) or self.label_timeout is not None


def check_explain(n_reasons: Any) -> None:
    if not (isinstance(n_reasons, Integral) and 0 <= int(n_reasons) <= _MOST_REASONS):
        raise UsageError(f"explain must be a number of reasons from 0 to {_MOST_REASONS}, not {n_reasons!r}.")


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value  # a NumPy scalar


def _is_share(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= 1
