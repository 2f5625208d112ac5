"""Run `SchemaInferrer` and compare what it gives."""

import numpy as np

from wych.columns.frames import as_table
from wych.columns.options import ColumnOptions
from wych.columns.schema import SchemaInferrer


def named(row, layout):
    """A row's floats by feature, without the missing ones."""
    assert len(row) == len(layout)
    return {
        feature.name: value for feature, value in zip(layout, row.tolist(), strict=True) if value == value
    }


def observe(columns, table):
    rows = []
    for values, layout in columns.observe(table):
        assert values.flags.c_contiguous and values.flags.writeable and values.dtype == np.float64
        rows += [named(row, layout) for row in values]
    return rows


def typed(X, **options):
    """The floats of all rows, and each column's description by name."""
    columns = SchemaInferrer(ColumnOptions(**options))
    rows = observe(columns, as_table(X))
    return rows, described(columns)


def described(columns):
    return {column["name"]: column for column in columns.describe()}
