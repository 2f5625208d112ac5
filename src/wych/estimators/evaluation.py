"""The command's test-then-train loop, for data in memory."""

from time import perf_counter
from typing import Any

from wych.errors import UsageError
from wych.estimators.stream import StreamEstimator, require_named_columns
from wych.metrics.result import Result


def evaluate(
    model: StreamEstimator,
    X: Any,
    y: Any,
    delay: Any = 0,
    *,
    label_fraction: float = 1.0,
    sample_weight: Any = None,
    times: Any = None,
) -> Result:
    """Predict each row and then learn from it, as `wych run` does and at its speed.

    The model learns in place, and goes on from what it already knows.

    Parameters
    ----------
    model : a wych estimator that has `partial_fit`
    X : array, data frame, Arrow table or list of dicts
    y : array-like
        A row with no target is predicted, and neither scored nor learned.
    delay : int or duration, default=0
        Row i's label arrives after row i + `delay` has been predicted. A duration, such as "3d",
        is counted on `times`.
    label_fraction : float, default=1
        Learn only this seeded share of the labels. All rows are still scored.
    sample_weight : array-like, optional
    times : array-like, optional
        When each row happened.

    Returns
    -------
    Result
        The metrics as attributes, their `history`, the `events` and the `predictions`.
        A notebook shows it as a report.

    Examples
    --------
    >>> import wych
    >>> stream = wych.streams.sea(5000)
    >>> result = evaluate(wych.Classifier(), stream.X, stream.y, delay=100)
    >>> result.rows, result.accuracy > 0.8
    (5000, True)
    """
    if not isinstance(model, StreamEstimator):
        raise UsageError(
            f"evaluate needs a wych estimator with partial_fit, such as wych.Classifier(), not {model!r}."
        )
    start = perf_counter()
    job, header, table, targets, weights = model._prepare(X, y, sample_weight)
    if not job.n_rows:
        require_named_columns(job, header)
    job.configure(delay=delay, label_fraction=label_fraction)
    job.reset_scores()
    answers = job.replay(table, targets, weights, times=times)
    model._adopt(job, header)
    result, seconds = job.result(), perf_counter() - start
    result.summary |= {"seconds": seconds, "rows_per_second": len(table) / seconds}
    if isinstance(name := getattr(y, "name", None), str) and name:
        result.summary["target"] = name
    result.answers = answers
    return result
