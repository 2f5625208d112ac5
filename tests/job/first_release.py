"""The saved model that every later release must open.

`python -m tests.job.first_release` writes it. Once that file has been released, never run this again:
add a file for the new format beside it.
"""

from pathlib import Path

import wych
from wych import streams

SAVED = Path(__file__).with_name("first_release.wych")
_STREAM = streams.transactions(10_000, drifts=()).table
CONTINUATION = _STREAM.slice(300, 2000)

if __name__ == "__main__":
    start, job = _STREAM.slice(0, 300), wych.Job(delay=5)
    job.replay(start.drop_columns("status"), [*start["status"].to_pylist()[:-1], None], ids=range(300))
    wych.save(job, SAVED)
