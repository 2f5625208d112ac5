"""Scores over the newest labels, which a lifetime's totals would hide."""

from collections import deque
from copy import deepcopy

from wych.metrics import tally as t

_STEP = 500  # labels or rows, by which a window moves on
_FEWEST_POSITIVES = 25  # in a step, so that a rare class's precision and recall mean something
_LONGEST_STEP = 50_000


class RecentWindow:
    """Follows a job's tally from `start`. Call `advance` after each batch.

    The window holds two full steps and the one in progress: 1,000 to 1,500 labels, or more where
    positives are rare or batches large.
    """

    def __init__(self, start: t.Tally) -> None:
        self._marks = deque([deepcopy(start)], maxlen=3)
        self._arrivals = deque([start.sums.copy()], maxlen=3)

    def advance(self, tally: t.Tally) -> None:
        step = tally.sums - self._marks[-1].sums
        enough = not len(tally.confusion) or step[t.POSITIVES] >= _FEWEST_POSITIVES
        if step[t.SCORED] >= (_STEP if enough else _LONGEST_STEP):
            self._marks.append(deepcopy(tally))
        if tally.sums[t.ANSWERED] - self._arrivals[-1][t.ANSWERED] >= _STEP:
            self._arrivals.append(tally.sums.copy())

    def tally(self, tally: t.Tally) -> t.Tally:
        """Give the window's part of the job's tally, for `Job.metrics`."""
        return t.since(tally, self._marks[0])

    def expected_accuracy(self, tally: t.Tally) -> float | None:
        """Give the mean confidence in the newest rows, whether or not they have labels."""
        sums = tally.sums - self._arrivals[0]
        return sums.item(t.CONFIDENCE) / sums.item(t.ANSWERED) if sums[t.ANSWERED] else None
