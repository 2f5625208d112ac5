"""The command's test-then-train loop, for tables and Arrow streams."""

from time import perf_counter
from typing import Any

from wych.errors import UsageError
from wych.estimators.stream import StreamEstimator, require_named_columns
from wych.job.answers import Answers
from wych.job.sources import collect, map_blocks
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
    X : array, data frame, Arrow table, list of dicts or Arrow stream
        A stream, such as a DuckDB query, an ADBC cursor or an Arrow dataset, is read batch by batch.
    y : array-like or str
        The targets, or the name of their column in `X`. A row with no target is predicted, and
        neither scored nor learned.
    delay : int or duration, default=0
        Row i's label arrives after row i + `delay` has been predicted. A duration, such as "3d",
        is counted on `times`.
    label_fraction : float, default=1
        Learn only this seeded share of the labels. All rows are still scored.
    sample_weight, times : array-like or str, optional
        Each row's weight and when it happened, or the names of their columns.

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
    start, begun = perf_counter(), False

    def replay(rows: Any, targets: Any, weights: Any, _ids: None, times: Any) -> Answers:
        nonlocal begun
        job, header, table, targets, weights = model._prepare(rows, targets, weights)
        if not begun:
            if not job.n_rows:
                require_named_columns(job, header)
            job.configure(delay=delay, label_fraction=label_fraction)
            job.reset_scores()
        begun, answers = True, job.replay(table, targets, weights, times=times)
        model._adopt(header, _job=job)
        return answers

    with model._lock:
        answers = collect(map_blocks(replay, X, y, sample_weight, times=times))
        result, seconds = model._job.result(), perf_counter() - start
    result.summary |= {"seconds": seconds, "rows_per_second": len(answers) / seconds}
    if isinstance(name := getattr(y, "name", y), str) and name:
        result.summary["target"] = name
    result.answers = answers
    return result
