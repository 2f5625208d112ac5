"""One job for each key, on batch and streaming frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import itemgetter
from string import whitespace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from wych.columns.targets import FEW_NUMBERS, choose_task
from wych.connect.spark.frames import Tables, column, map_tables, widened, widened_schema
from wych.core.stage import Task
from wych.errors import DataError, UsageError, require_columns
from wych.job.answers import answer_schema
from wych.job.engine import Job
from wych.job.settings import Settings
from wych.persist.saving import from_bytes, to_bytes
from wych.read.reader import PREFIX_ROWS
from wych.runtime.formats import arrow_stream

_KEY = "_wych_key"
_PARCEL_ROWS = 10_000
_USUAL_PARTITIONS = 200  # Spark's default, for platforms on which the setting is "auto"
_OUTPUT_SETTINGS = ("alerts", "alert_value", "ask", "explain", "quantiles")
_SETTLE = 'Add task="classification" or task="regression".'


def run_by_key(
    df: DataFrame,
    *,
    key: str,
    target: str,
    order_by: str,
    task: Task | None = None,
    weight: str | None = None,
    time: str | None = None,
    **settings: Any,
) -> DataFrame:
    """Predict each row and then learn from it, with one model for each key, as `wych run --by` does.

    Parameters
    ----------
    df : DataFrame
        A batch or a Structured Streaming frame. On a stream, each model lives in Spark's state
        store, and rows are put in order within each micro-batch.
    key, target, order_by : str
        Columns. `order_by` should be unique within a key, as Spark leaves ties in any order. Like
        every column but the key, the target and the weight, it is also a feature.
    task : {"classification", "regression"}, optional
        Chosen from the first targets by default. A stream cannot be looked at in advance, so there
        text, booleans and integers are classes, and other numbers need `task`.
    weight : str, optional
        A column of row weights.
    time : str, optional
        The column of times on which a delay such as "3d", or a budget such as "100/day", is counted.
    **settings
        Keywords of `wych.Job`, such as `seed`, `delay`, `quantiles`, `alerts` and `parameters`.

    Returns
    -------
    DataFrame
        The rows in no particular order, with the columns that `wych run --predictions` writes.
    """
    require_columns([key, target, order_by, *filter(None, [weight, time])], df.columns)
    settings = {"task": task or _choose_task(df, target, order_by), "merge_spellings": True, **settings}
    checked = Job(**settings).settings  # Bad settings are refused here, and not on an executor.
    require_columns(filter(None, [checked.alert_value, checked.baseline]), df.columns)
    if checked.needs_times and not time:
        raise UsageError("a duration, or a budget such as 100/day, needs time= to name the column of times.")
    label = df.schema[target].dataType
    work = _Work(
        key, target, order_by, weight, time, settings, in_doubt=not task and isinstance(label, T.NumericType)
    )
    schema = widened_schema(df, _answer_types(checked, label))
    # As in the command, keys are text without padding, and rows that have none share one model.
    df = df.withColumn(_KEY, F.btrim(F.coalesce(column(key).cast("string"), F.lit("")), F.lit(whitespace)))
    if not df.isStreaming:
        ordered = df.repartition(_n_partitions(df), _KEY).sortWithinPartitions(_KEY, column(order_by))
        return map_tables(ordered, work.run_partition, schema)
    # Spark's state API passes rows through pandas, which changes integers, nulls and times. As
    # parcels of Arrow bytes they arrive as they left, and the shuffle moves far fewer records.
    parcels = map_tables(df, _pack, "key string, rows binary")
    answered = parcels.groupBy("key").applyInPandasWithState(
        work.run_micro_batch, "rows binary", "job binary", "append", "NoTimeout"
    )
    return map_tables(answered, _unpack, schema)


def _n_partitions(df: DataFrame) -> int:
    """Unless told a number, Spark merges partitions by their bytes, into so few that cores stand idle."""
    setting = str(df.sparkSession.conf.get("spark.sql.shuffle.partitions"))
    return int(setting) if setting.isdigit() else _USUAL_PARTITIONS


def _choose_task(df: DataFrame, target: str, order_by: str) -> Task:
    kind = df.schema[target].dataType
    if not isinstance(kind, T.NumericType) or (df.isStreaming and isinstance(kind, T.IntegralType)):
        return "classification"
    if df.isStreaming:
        raise UsageError(f"the stream's target {target!r} could hold classes or amounts. {_SETTLE}")
    first = (
        df.where(column(target).isNotNull())
        .orderBy(column(order_by))
        .select(column(target))
        .limit(PREFIX_ROWS)
    )
    return choose_task([row[0] for row in first.collect()])


def _answer_types(settings: Settings, label: T.DataType) -> dict[str, T.DataType]:
    types = {field.name: from_arrow_type(field.type) for field in answer_schema(settings, pa.null())}
    return types | ({"prediction": label} if settings.task == "classification" else {})


@dataclass(frozen=True)
class _Work:
    """What runs on the executors."""

    key: str
    target: str
    order_by: str
    weight: str | None
    time: str | None
    settings: dict[str, Any]
    in_doubt: bool  # The task is a guess about numbers.

    def run_partition(self, tables: Tables) -> Tables:
        """Take rows that are sorted by key, holding one job at a time."""
        runs = (run for table in tables for run in _split(table))
        for _, own_runs in groupby(runs, itemgetter(0)):
            job = Job(**self.settings)
            for _, rows in own_runs:
                yield self._answer(job, rows)

    def run_micro_batch(self, _key: Any, frames: Iterator[Any], state: Any) -> Iterator[Any]:
        import pandas as pd

        job = Job(**self.settings)
        if state.exists:  # The query may have been restarted with other columns.
            wanted = {name: getattr(job.settings, name) for name in _OUTPUT_SETTINGS}
            job = from_bytes(bytes(state.get[0]))
            job.configure(
                **{name: value for name, value in wanted.items() if value != getattr(job.settings, name)}
            )
        rows = _opened(parcel for frame in frames for parcel in frame["rows"])
        order = pc.array_sort_indices(rows[self.order_by], null_placement="at_start")  # As Spark sorts.
        for batch in rows.take(order).to_batches(_PARCEL_ROWS):
            yield pd.DataFrame({"rows": [arrow_stream(self._answer(job, pa.table(batch)))]})
        state.update((to_bytes(job),))

    def _answer(self, job: Job, rows: pa.Table) -> pa.Table:
        own = rows.drop_columns(self.key)
        answers = job.replay(own, self.target, self.weight, times=self.time, probabilities=False).to_arrow()
        if self.in_doubt and len(job.targets.labels) > FEW_NUMBERS:
            cause = f"its numbers were taken for classes, but one key has more than {FEW_NUMBERS} of them"
            raise DataError(cause, column=self.target, cure=_SETTLE)
        if job.settings.task == "classification":
            answers = answers.set_column(0, "prediction", answers[0].cast(rows[self.target].type))
        return widened(rows, answers)


def _split(rows: pa.Table) -> list[tuple[str, pa.Table]]:
    """Cut rows that are sorted by key into each key's own."""
    runs, rows = pc.run_end_encode(rows[_KEY].combine_chunks()), rows.drop_columns(_KEY)
    spans = pairwise([0, *runs.run_ends.to_pylist()])
    return [
        (key, rows[start:stop]) for key, (start, stop) in zip(runs.values.to_pylist(), spans, strict=True)
    ]


def _pack(tables: Tables) -> Tables:
    for table in tables:
        runs = _split(table.sort_by(_KEY))
        yield pa.table({"key": [key for key, _ in runs], "rows": [arrow_stream(rows) for _, rows in runs]})


def _unpack(tables: Tables) -> Tables:
    for table in tables:
        yield _opened(table["rows"].to_pylist())


def _opened(parcels: Iterable[bytes]) -> pa.Table:
    return pa.concat_tables(pa.ipc.open_stream(parcel).read_all() for parcel in parcels).combine_chunks()
