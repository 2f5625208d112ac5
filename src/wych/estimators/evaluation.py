"""The command's test-then-train loop, for tables and Arrow streams."""

from time import perf_counter
from typing import Any

from wych.errors import UsageError
from wych.estimators.stream import StreamEstimator, require_named_columns
from wych.job.answers import Answers
from wych.job.batch import Batch, make_batch
from wych.job.engine import Job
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
    positive: Any = None,
    alerts: str | None = None,
    alert_value: str | None = None,
    ask: float | None = None,
    baseline: str | None = None,
    explain: int = 0,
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
    positive : optional
        The class that alerts, precision and recall are about. By default it is told from the labels.
    alerts : str, optional
        Mark the rows most likely to be positive, within a budget such as "1%" or, with `times`, "100/day".
    alert_value : str, optional
        A column of amounts. Alerts then rank by probability times that amount.
    ask : float, optional
        Learn only the labels that the model asks for, which are about this share. All rows are still scored.
    baseline : str, optional
        A column of another model's predictions or probabilities. It is scored too, and is no feature.
    explain : int, default=0
        Give this many reasons for each row, or with `alerts` for each alert, in `answers.reasons`.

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
    settings = {"delay": delay, "label_fraction": label_fraction, "positive": positive, "ask": ask}
    settings |= {"alerts": alerts, "alert_value": alert_value, "baseline": baseline, "explain": explain}
    start, begun = perf_counter(), False

    def replay(rows: Any, targets: Any, weights: Any, _ids: None, times: Any) -> Answers:
        nonlocal begun
        job, header, table, targets, weights = model._prepare(rows, targets, weights)
        batch = make_batch(table, targets, weights=weights, times=times, starts_stream=not job.n_rows)
        if not begun:
            if not job.n_rows:
                require_named_columns(job, header)
            _begin(job, settings, batch)
        begun, answers = True, job.process(batch).answers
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


def _begin(job: Job, settings: dict[str, Any], batch: Batch) -> None:
    """Take on the evaluation's settings and start its scores, unless its first batch is refused."""
    earlier = {name: getattr(job.settings, name) for name in settings}
    job.configure(**settings)
    try:
        job.check(batch)
    except BaseException:
        job.configure(**earlier)
        raise
    job.reset_scores()
