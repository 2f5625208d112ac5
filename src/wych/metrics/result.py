"""How a job has done, as plain values that no longer change."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from wych.core.stage import Event
from wych.job.answers import Answers
from wych.job.loop import Loop
from wych.kernels.jit import Floats
from wych.metrics import tally as t
from wych.metrics.measures import metrics_of
from wych.metrics.scores import Scores


@dataclass(repr=False)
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
        value and the mean. Regression adds the interval's `coverage`.
    events : list of dict
        The newest 1,000.
    confusion : ndarray of shape (n_classes, n_classes)
        Rows counted by truth and prediction, in the order of `summary["classes"]`.
    calibration : ndarray of shape (10, 3)
        For each tenth of confidence: the rows, the sum of their confidences, and the right ones.
    residuals : ndarray of shape (n_samples, 2)
        True and predicted amounts of up to 2,048 rows, spread evenly over the stream.
    expert_weights : dict of arrays
        `row`, and the weight of each of the model's experts there.
    importances : dict
        How much the model relies on each column, most first.
    columns : list of dict
        Each column's role and the reason, with its missing and stray cells.
    watched : bool
        Whether the watchers ran, without which there are no events of drift.
    answers : Answers or None
        The predictions, where the caller kept them.
    """

    summary: dict[str, Any]
    history: dict[str, Any]
    events: list[Event]
    confusion: Floats
    calibration: Floats
    residuals: Floats
    expert_weights: dict[str, Any]
    importances: dict[str, float]
    columns: list[dict[str, Any]] = field(default_factory=list)
    watched: bool = True
    answers: Answers | None = None

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["summary"][name]
        except KeyError:
            raise AttributeError(f"this result has no {name!r}") from None

    def __repr__(self) -> str:
        shown = ("rows", "accuracy", "balanced_accuracy", "mae", "rmse", "r2")
        figures = {name: self.summary[name] for name in shown if self.summary.get(name) is not None}
        return f"Result({', '.join(f'{name}={round(value, 4)}' for name, value in figures.items())})"

    def _repr_html_(self) -> str:
        from wych.report import framed

        return framed(self)

    @property
    def predictions(self) -> list[Any] | None:
        """Each row's predicted label or amount, where `answers` were kept."""
        return None if self.answers is None else self.answers.predictions

    def to_frame(self) -> Any:
        """Return the history as a pandas data frame."""
        return pa.table(self.history).to_pandas()


def summary_of(loop: Loop) -> dict[str, Any]:
    settings, scores, join = loop.settings, loop.scores, loop.join
    summary: dict[str, Any] = {
        "rows": loop.n_rows - scores.origin,
        "task": settings.task,
        "model": settings.model,
    }
    summary |= metrics_of(loop.tally, loop.targets, settings)
    if not scores.regression:
        summary["novel_rows"] = scores.novel_rows
    if join.waiting or any(join.counts.values()):
        summary["labels"] = join.counts | {"waiting_rows": len(join.waiting), "waiting_limit": join.limit}
    return summary


def result_of(loop: Loop, columns: list[dict[str, Any]]) -> Result:
    loop.settle()
    scores, tally, n_classes = loop.scores, loop.tally, len(loop.targets.labels)
    shares: defaultdict[str, float] = defaultdict(float)
    if (importances := loop.stages.learner.importances()) is not None:
        for feature, share in zip(loop.stages.layout, importances.tolist(), strict=True):
            shares[feature.column] += share
    return Result(
        summary=summary_of(loop),
        history=_history(scores, loop.n_rows),
        events=[event for event in loop.stages.events if event["row"] >= scores.origin],
        confusion=tally.confusion[:n_classes, :n_classes].copy(),
        calibration=tally.calibration.copy(),
        residuals=scores.past.samples[~np.isnan(scores.past.samples[:, 0])],
        expert_weights=_expert_weights(loop),
        importances=dict(sorted(shares.items(), key=lambda share: -share[1])),
        columns=columns,
        watched=loop.settings.watch,
    )


def _history(scores: Scores, n_rows: int) -> dict[str, Any]:
    rows = np.arange(scores.origin, n_rows, scores.width)
    windows = scores.past.windows[: len(rows)]
    means = windows / np.where(windows[:, [t.SCORED]] > 0, windows[:, [t.SCORED]], np.nan)
    times = scores.past.times[: len(rows)].copy()
    if (np.diff(times[~np.isnan(times)]) < 0).any():  # such as dates of birth
        times[:] = np.nan
    history = {
        "row": rows,
        "time": times,
        "scored": windows[:, t.SCORED].astype(np.int64),
        "error": means[:, t.LOSS],
        "no_change_error": means[:, t.LAST_LOSS],
        "majority_error": means[:, t.USUAL_LOSS],
    }
    return history | ({"coverage": means[:, t.COVERED]} if scores.regression else {})


def _expert_weights(loop: Loop) -> dict[str, Any]:
    scores = loop.scores
    stops = scores.experts_until(loop.n_rows, loop.stages.learner.expert_weights())
    names = dict.fromkeys(name for weights in stops for name in weights)
    weights = {name: np.array([stop.get(name, 0.0) for stop in stops]) for name in names}
    return {"row": scores.origin + scores.stride * np.arange(1, len(stops) + 1), **weights} if names else {}
