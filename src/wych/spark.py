"""Run, fit and apply wych's models on Spark data frames."""

from wych.connect.spark.by_key import run_by_key
from wych.connect.spark.whole import fit, predict

__all__ = ["fit", "predict", "run_by_key"]
