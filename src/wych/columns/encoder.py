"""Moved to `schema`."""

from wych.columns.schema import SchemaInferrer

Columns = SchemaInferrer
