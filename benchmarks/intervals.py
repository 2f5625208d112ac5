"""How well the regressor's bounds and quantiles keep their levels, and what the median's MAE is."""

import numpy as np

import wych
from benchmarks.events import load
from benchmarks.long_protocol import AMOUNTS, DELAYS

SHORT = ("bike_hourly", "beijing_pm25", "metro_traffic", "california")
LEVELS = {"lower": 0.05, "quantile_0.1": 0.1, "quantile_0.5": 0.5, "quantile_0.9": 0.9, "upper": 0.95}


def nearest_share(y, quantile, level):
    """Give the share of amounts below a quantile. Ties count on either side."""
    return np.clip(level, np.mean(y < quantile), np.mean(y <= quantile))


if __name__ == "__main__":
    print("| stream | delay |", " | ".join(LEVELS), "| MAE of quantile_0.5 |\n" + "|---" * 8 + "|")
    for name, delay in [(name, delay) for name in SHORT for delay in (0, 1000)] + [
        (n, DELAYS[n]) for n in AMOUNTS
    ]:
        table, job = load(name), wych.Job(task="regression", delay=delay, quantiles=[0.1, 0.5, 0.9])
        answers = (
            job.replay(table.drop_columns("target"), table["target"]).to_arrow()[delay + 1 :].to_pandas()
        )
        y = table["target"].to_numpy()[delay + 1 :]
        shares = [f"{nearest_share(y, answers[column], level):.1%}" for column, level in LEVELS.items()]
        print(
            f"| {name} | {delay} |",
            " | ".join(shares),
            f"| {np.abs(y - answers['quantile_0.5']).mean():,.2f} |",
        )
