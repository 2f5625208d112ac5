"""How a job decides, and what it is compared with. Importing this loads neither NumPy nor Numba."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from wych.errors import UsageError

_POSITIVE_WORDS = {"1", "1.0", "+1", "true", "t", "yes", "y", "positive", "pos"}
_PERIODS = {"minute": 60, "min": 60, "hour": 3600, "h": 3600, "day": 86_400, "d": 86_400}
_PERIODS |= {"week": 604_800, "w": 604_800}


def sounds_positive(label: Any) -> bool:
    return str(label).strip().lower() in _POSITIVE_WORDS


class Allowance(NamedTuple):
    flags: float  # how many rows may be flagged in a period, or which share of them if there is none
    period: int | None = None  # in seconds


def parse_allowance(text: str) -> Allowance:
    """Read an alert budget.

    >>> parse_allowance("1%"), parse_allowance("100/day")
    (Allowance(flags=0.01, period=None), Allowance(flags=100.0, period=86400))
    """
    if match := re.fullmatch(r"(\d*\.?\d+)(?:%|/([a-z]+))", re.sub(r"\s", "", str(text).lower())):
        count, period = float(match[1]), match[2]
        if period is None and 1e-6 <= count <= 100:
            return Allowance(count / 100)
        if period in _PERIODS and 1e-6 <= count < 1e12:
            return Allowance(count, _PERIODS[period])
    raise UsageError(
        f"the alerts must be a share of the rows, such as 1%, or a rate, such as 100/day, not {text!r}. "
        "A rate is by the minute, hour, day or week."
    )


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The keywords of `Job` that bear on decisions and scores. `Job` documents them."""

    task: str = "classification"
    aim: str = "mean"
    seed: int = 0
    positive: Any = None
    threshold: float | None = None
    balance: bool = False
    alerts: str | None = None
    alert_value: str | None = None
    ask: float | None = None
    baseline: str | None = None

    def __post_init__(self) -> None:
        for name in ("threshold", "ask"):
            share = getattr(self, name)
            if share is not None and not (isinstance(share, Real) and 0 <= float(share) <= 1):
                raise UsageError(f"the {name} must be from 0 to 1, not {share!r}.")
        if self.ask == 0:
            raise UsageError("the ask must be above 0: it is the share of rows to label, such as 0.05.")
        for name in ("alert_value", "baseline"):
            if not isinstance(column := getattr(self, name), str | None):
                raise UsageError(f"the {name.replace('_', ' ')} must be a column's name, not {column!r}.")
        if self.balance and self.threshold is not None:
            raise UsageError("balance and threshold both set the decision. Keep one of them.")
        if self.allowance is None and self.alert_value is not None:
            raise UsageError(
                "an alert value needs a budget of alerts, such as --alerts 1% or, in Python, alerts='1%'."
            )
        if self.regression and (self.balance or (self.positive, self.threshold, self.alerts) != (None,) * 3):
            raise UsageError(
                "positive, threshold, balance and alerts choose between classes, but the task is regression. "
                "Drop them, or add --task classification or, in Python, task='classification'."
            )

    @property
    def regression(self) -> bool:
        return self.task == "regression"

    @property
    def allowance(self) -> Allowance | None:
        return None if self.alerts is None else parse_allowance(self.alerts)

    @property
    def needs_times(self) -> bool:
        return self.allowance is not None and self.allowance.period is not None

    def find_positive(self, labels: Sequence[Any]) -> int:
        """Find the class that `positive` names or, without it, one such as 1 or yes. Give -1 for none."""
        if self.positive is None:
            return next((at for at, label in enumerate(labels) if sounds_positive(label)), -1)
        from wych.columns.targets import Classes

        return Classes.restore({"merge_spellings": False, "spellings": labels, "labelled": 0}).find(
            self.positive
        )

    def check_classes(self, labels: Sequence[Any]) -> None:
        """Refuse a threshold if it is unclear which of these classes it is for."""
        unnamed = self.threshold is not None and self.positive is None
        if unnamed and len(labels) > 1 and self.find_positive(labels) < 0:
            raise UsageError(
                f"say which class the threshold is for, as in --positive {labels[1]!r} "
                f"or, in Python, positive={labels[1]!r}."
            )
