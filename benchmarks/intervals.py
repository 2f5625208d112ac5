"""The coverage of the regressor's 90% interval."""

import numpy as np
import pyarrow.parquet as pq

import wych
from benchmarks.timed_command import stream

if __name__ == "__main__":
    print("| stream | delay | coverage | target | mean width ÷ MAE |\n|---|---|---|---|---|")
    for name in ("bike_hourly", "beijing_pm25", "metro_traffic", "california"):
        table = pq.read_table(stream(name))
        y = table["target"].to_numpy()
        for delay in (0, 1000):
            result = wych.evaluate(wych.Regressor(), table.drop_columns("target"), y, delay)
            lower, upper = result.answers.lower[delay + 1 :], result.answers.upper[delay + 1 :]
            coverage = np.mean((lower <= y[delay + 1 :]) & (y[delay + 1 :] <= upper))
            width = np.nanmean(upper - lower) / result.mae
            print(f"| {name} | {delay} | {coverage:.1%} | 88–92% | {width:.1f} |")
