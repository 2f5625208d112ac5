"""Load or compile the kernels on a throwaway job, so that no live record waits for them."""

import json
from functools import cache

import numpy as np
import pyarrow as pa

from wych.job.engine import Job
from wych.job.settings import Settings

_ROWS = 1100
_ROWS_FOR_ALL_EXPERTS = 20_000  # The default model starts its costly experts late.


def warm_up(settings: Settings) -> None:
    """Run a job like this one on a made-up stream with keys, times, text and a drift."""
    parameters = {name: value for name, value in settings.parameters.items() if name != "keys"}
    _run(settings.task, settings.model, json.dumps(parameters), settings.quantiles)


@cache
def _run(task: str, model: str, parameters: str, quantiles: tuple[float, ...]) -> None:
    job = Job(task=task, model=model, parameters=json.loads(parameters), quantiles=quantiles)
    n_rows = _ROWS_FOR_ALL_EXPERTS if model == "default" else _ROWS
    numbers, (amount, risk) = np.arange(n_rows), np.random.default_rng(0).random((2, n_rows))
    is_late = numbers > n_rows - 500
    rows = pa.table(
        {
            "amount": amount + is_late,
            "risk": risk,
            "card": np.char.add("card", (numbers % 200).astype(str)),
            "time": (600 * numbers).astype("datetime64[s]"),
            "remark": pa.array(
                [f"paid by card at till {n} in shop {n % 7}" for n in range(n_rows)], mask=~is_late
            ),
        }
    )
    job.replay(rows, ((amount > 0.5) ^ (numbers % 200 < 40)).astype(np.float64), ids=numbers).to_arrow()
    job.predict(rows[-2:], explain=int(model == "default"))
    job.knows(numbers[-2:])
    job.result()
