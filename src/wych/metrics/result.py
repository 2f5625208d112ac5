"""How a job has done, as plain values that no longer change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from wych.core.stage import Event
from wych.decisions.policy import Policy
from wych.kernels.jit import Floats
from wych.metrics.measures import curve_of
from wych.metrics.tally import Tally


@dataclass(repr=False, kw_only=True)
class Result:
    """What `Job.result` and `wych.evaluate` return. The summary's keys are attributes too.

    Attributes
    ----------
    summary : dict
        The JSON values that `wych run --json` prints, such as `rows` and `accuracy`.
    history : dict of arrays
        At most 512 windows of equal length: each one's first `row`, its `time` in seconds (or NaN),
        the rows `scored`, and the mean `error` beside `no_change_error` and `majority_error`. An
        error is a wrong class or an absolute error, and for amounts the baselines are the last
        value and the mean. Classes add `log_loss`, and `new_class`, the share of rows whose class
        was not yet known. Amounts add `median_error`, a `squared_error` beside each error, and the
        interval's `coverage`. Keys add `key_last_error`, and a baseline column `baseline_error`.
    events : list of dict
        The newest 1,000.
    confusion : ndarray of shape (n_classes, n_classes)
        Rows counted by truth and prediction, in the order of `summary["classes"]`.
    calibration : ndarray of shape (10, 3)
        For each tenth of confidence: the rows, the sum of their confidences, and the right ones.
    curve : dict of arrays
        The precision-recall curve: for each `threshold` on the positive class's probability, from
        high to low, the `share` of rows that reach it, and their `precision` and `recall`.
    residuals : ndarray of shape (n_samples, 2)
        True and predicted amounts of up to 2,048 rows, spread evenly over the stream.
    expert_weights : dict of arrays
        `row`, and the weight of each of the model's experts there.
    importances : dict
        How much the model relies on each column, most first.
    history_keys : dict
        The columns for whose values the model keeps a history, each with the reason.
    history_importances : dict
        The parts of `importances` that come from those histories, named in words, most first.
    columns : list of dict
        Each column's role and the reason, with its missing and stray cells.
    watched : bool
        Whether the monitors ran, without which there are no events of drift.
    answers : Answers or None
        The predictions, where the caller kept them.
    display : function or None
        Turns the result into HTML, for a notebook.
    """

    summary: dict[str, Any]
    history: dict[str, Any] = field(default_factory=dict)
    events: list[Event]
    confusion: Floats
    calibration: Floats
    curve: dict[str, Floats]
    residuals: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    expert_weights: dict[str, Any] = field(default_factory=dict)
    importances: dict[str, float] = field(default_factory=dict)
    history_keys: dict[str, str] = field(default_factory=dict)
    history_importances: dict[str, float] = field(default_factory=dict)
    columns: list[dict[str, Any]] = field(default_factory=list)
    watched: bool = True
    answers: Any = None
    display: Callable[["Result"], str] | None = None

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["summary"][name]
        except KeyError:
            raise AttributeError(f"this result has no {name!r}") from None

    def __repr__(self) -> str:
        shown = ("rows", "accuracy", "balanced_accuracy", "mae", "rmse", "r2")
        figures = {name: self.summary[name] for name in shown if self.summary.get(name) is not None}
        return f"Result({', '.join(f'{name}={round(value, 4)}' for name, value in figures.items())})"

    def _repr_html_(self) -> str | None:
        return self.display(self) if self.display else None

    @property
    def predictions(self) -> list[Any] | None:
        """Each row's predicted label or amount, where `answers` were kept."""
        return None if self.answers is None else self.answers.predictions

    def to_frame(self) -> Any:
        """Return the history as a pandas data frame."""
        return pa.table(self.history).to_pandas()


def result_of(tally: Tally, labels: Sequence[Any], policy: Policy, **fields: Any) -> Result:
    """Make a result from a tally of the classes `labels`, and the fields that do not follow from it."""
    return Result(
        confusion=tally.confusion[: len(labels), : len(labels)].copy(),
        calibration=tally.calibration.copy(),
        curve=curve_of(tally, labels, policy),
        **fields,
    )
