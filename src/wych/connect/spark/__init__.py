"""Spark schedules and stores. These modules only hand its Arrow batches to jobs and estimators."""

from wych.errors import import_extra

import_extra("pyspark", "spark")
