"""A saved model for each format, which every later release must open.

`python -m tests.job.releases` adds the file of a new format. Never rewrite one that was released.
"""

from pathlib import Path

import wych
from wych import streams
from wych.persist.saving import FORMAT

SAVED = {1: Path(__file__).with_name("first_release.wych")}
SAVED |= {number: Path(__file__).with_name(f"format_{number}.wych") for number in range(2, FORMAT)}
_STREAM = streams.transactions(10_000, drifts=()).table
CONTINUATION = _STREAM.slice(300, 2000)

if __name__ == "__main__" and not SAVED[FORMAT].exists():
    start, job = _STREAM.slice(0, 300), wych.Job(delay=5)
    job.replay(start.drop_columns("status"), [*start["status"].to_pylist()[:-1], None], ids=range(300))
    wych.save(job, SAVED[FORMAT])
