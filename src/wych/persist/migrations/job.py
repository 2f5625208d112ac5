"""Migrations of the pending rows."""

import numpy as np

from wych.core.buffer import AMOUNT_ANSWERS
from wych.core.state import Tree, grown
from wych.job.checks import as_ids


def from_2(job: Tree) -> None:
    pending = job["ring"]["slots"]
    pending["cache"] = pending.pop("notes")
    if job["settings"]["task"] == "regression":
        pending["answers"] = grown(pending["answers"], (len(pending["answers"]), AMOUNT_ANSWERS), np.nan)
        job["ring"]["widths"][1] = AMOUNT_ANSWERS
    for part in ("waiting", "settled", "early", "scheduled"):
        job["join"][part]["ids"] = list(map(str, as_ids(job["join"][part]["ids"]).tolist()))
