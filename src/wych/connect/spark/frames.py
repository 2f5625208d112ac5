"""Columns of Spark frames, and the Arrow batches behind them."""

from collections.abc import Callable, Iterator

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StructField, StructType

from wych.errors import UsageError

Tables = Iterator[pa.Table]


def column(name: str) -> Column:
    """Refer to a column by its exact name, in which Spark would otherwise read a dot as a path."""
    return F.col("`" + name.replace("`", "``") + "`")


def widened_schema(df: DataFrame, added: dict[str, DataType]) -> StructType:
    """Give the schema of `df` with the answers' columns after its own."""
    for name in df.columns:
        if name.lower() in map(str.lower, added):
            raise UsageError(f"the frame's column {name!r} has the name of an output. Rename or drop it.")
    return StructType([*df.schema, *(StructField(name, kind) for name, kind in added.items())])


def widened(rows: pa.Table, answers: pa.Table) -> pa.Table:
    return pa.table(rows.columns + answers.columns, rows.column_names + answers.column_names)


def map_tables(df: DataFrame, transform: Callable[[Tables], Tables], schema: StructType | str) -> DataFrame:
    """Pass each partition through `transform`, as tables that are never empty."""
    names = df.columns

    def map_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in transform(pa.table(batch.columns, names) for batch in batches if len(batch)):
            yield from table.to_batches()

    # mapInArrow cannot find a column whose name holds a dot.
    return df.toDF(*(f"_{at}" for at in range(len(names)))).mapInArrow(map_batches, schema)
