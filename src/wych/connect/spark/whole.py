"""One model for a whole frame: fit it from every partition's sums, or score with it."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice, tee
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type

from wych.columns.frames import as_table
from wych.columns.targets import MAX_CLASSES, as_list
from wych.connect.spark.frames import Tables, column, map_tables, widened, widened_schema
from wych.errors import DataError, UsageError, require_columns, require_overlap
from wych.job.answers import Answers
from wych.job.batch import make_batch
from wych.job.engine import Job
from wych.job.keyed import KeyedJobs
from wych.persist.saving import from_bytes, revive, to_bytes
from wych.runtime.predict import answer_rows
from wych.runtime.startup import read_model

SAMPLE_ROWS = 8192
_LINES = "line int, sums binary"


def fit(estimator: Any, df: DataFrame, *, target: str, weight: str | None = None, sample: Any = None) -> Any:
    """Fit an ELM on every row of a frame, by adding up the partitions' Gram matrices in float64.

    Parameters
    ----------
    estimator : ELMClassifier or ELMRegressor
        It is fitted in place, and returned.
    df : DataFrame
        Every column but the target and the weight is a feature.
    target, weight : str
        Columns.
    sample : DataFrame, optional
        The rows that fix the columns' roles, the scaling and the nodes, which the driver must
        hold. By default, about 8,192 rows drawn from `df`, or all if it has no more.
    """
    if not hasattr(estimator, "sums"):
        raise UsageError(
            f"{type(estimator).__name__} cannot be fitted in parts. "
            "Use ELMClassifier or ELMRegressor, or run_by_key for a model that learns in order."
        )
    others = [target, *([weight] if weight else [])]
    require_columns(others, df.columns)
    [(n_rows, n_targets)] = df.select(F.count("*"), F.count(column(target))).collect()
    if not n_rows or n_targets < n_rows:
        cause = f"{n_rows - n_targets:,} rows have no target" if n_rows else "the frame has no rows"
        raise DataError(cause, column=target, cure="Fit on rows that have one, as df.dropna leaves them.")
    classes = None
    if hasattr(estimator, "predict_proba"):
        classes = as_list(df.select(column(target)).distinct().limit(MAX_CLASSES + 1).toArrow()[0])
    if sample is None:
        sample = df.sample(fraction=min(SAMPLE_ROWS / n_rows, 1.0), seed=0)
    drawn = sample.toArrow()
    estimator.prepare(as_table(drawn).without(others), drawn[target], classes)

    def sum_partition(tables: Tables) -> Tables:
        total: Any = None
        for rows in tables:
            weights = rows[weight].to_numpy() if weight else np.ones(len(rows))
            if weights.any():
                sums = np.hstack(estimator.sums(rows.drop_columns(others), rows[target], weights))
                total = sums if total is None else total + sums
        if total is not None:  # Line by line, so that no machine needs more than one whole matrix.
            yield pa.table({"line": np.arange(len(total), dtype=np.int32), "sums": [*map(bytes, total)]})

    lines = map_tables(df, sum_partition, _LINES).groupBy("line").applyInArrow(_add_line, _LINES).toArrow()
    if not len(lines):
        raise DataError("every weight is zero", column=weight, cure="Give some rows a positive weight.")
    total = _matrix(lines.sort_by("line"))
    return estimator.solve(*map(np.ascontiguousarray, np.hsplit(total, [len(total)])))


def _matrix(lines: pa.Table) -> Any:
    return np.array([np.frombuffer(line) for line in lines["sums"].to_pylist()])


def _add_line(parts: pa.Table) -> pa.Table:
    return pa.table({"line": parts["line"][:1], "sums": [bytes(_matrix(parts).sum(axis=0))]})


def predict(model: Any, df: DataFrame, *, key: str | None = None, probabilities: bool = False) -> DataFrame:
    """Score each row of a batch or streaming frame on its own, as `wych predict` does.

    Parameters
    ----------
    model : estimator, job or path
        Any fitted wych model, or a saved one. A path is read on the driver.
    df : DataFrame
        Columns that the model does not know are only copied.
    key : str, optional
        The column of keys, for a model from `wych run --by`.
    probabilities : bool, default=False
        Add a column for each class.

    Returns
    -------
    DataFrame
        `df` with `prediction` and, for classes, `confidence`.
    """
    if isinstance(model, str | os.PathLike):
        model = revive(read_model(Path(model)), str(model))
    if isinstance(model, KeyedJobs) != (key is not None):
        raise UsageError(
            "name the column of keys, with key=, if and only if the model has a job for each key."
        )
    require_columns([key] if key else [], df.columns)
    model = getattr(model, "_job", model)  # A stream estimator answers as its job does.
    saved, answer_schema = to_bytes(model), _answer_schema(model, df, key, probabilities)

    def score(tables: Tables) -> Tables:
        tables, asked = tee(tables)
        for rows, answered in zip(tables, _answer(_load(saved), asked, key, probabilities), strict=True):
            answers = answered.to_arrow()
            absent = pa.repeat(0.0, len(rows))  # A class that none of this batch's keys has seen.
            columns = [
                answers[name] if name in answers.schema.names else absent for name in answer_schema.names
            ]
            yield widened(rows, pa.table(columns, answer_schema.names).cast(answer_schema))

    added = {field.name: from_arrow_type(field.type) for field in answer_schema}
    return map_tables(df, score, widened_schema(df, added))


@lru_cache(maxsize=1)  # Spark reuses its Python workers from task to task.
def _load(saved: bytes) -> Any:
    return from_bytes(saved)


def _answer(
    model: Any, tables: Iterable[pa.Table], key: str | None, probabilities: bool
) -> Iterator[Answers]:
    if key:
        return model.predict_batches((make_batch(rows, keys=rows[key]) for rows in tables), probabilities)
    return (answer_rows(model, as_table(rows), probabilities) for rows in tables)


def _answer_schema(model: Any, df: DataFrame, key: str | None, probabilities: bool) -> pa.Schema:
    """Try the model on blank rows of the frame, one for each key, so that a misfit fails on the driver."""
    keys = list(model.jobs) if key else [None]
    rows = pa.table(dict.fromkeys(df.columns, pa.nulls(len(keys))) | ({key: pa.array(keys)} if key else {}))
    for job in islice(model.jobs.values(), 1) if isinstance(model, KeyedJobs) else [model]:
        if isinstance(job, Job):
            known = (feature.column for feature in job.columns.layout)
            require_overlap(
                df.columns, (name if name in df.columns else name.split(".")[0] for name in known)
            )
    schema = next(_answer(model, [rows], key, probabilities)).to_arrow().schema
    if pa.types.is_null(schema.field("prediction").type):
        raise UsageError("the model has learned no label yet, and so cannot predict.")
    return schema
