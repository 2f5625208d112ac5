import numpy as np
import pytest

import wych


def replay(times):
    job = wych.Job(model="no-change", delay="3 days")
    job.replay(np.zeros((len(times), 1)), ["ok"] * len(times), times=times)
    return job


@pytest.mark.parametrize("n_rows", [1, 20])
@pytest.mark.parametrize("kind", [int, float, str])
def test_dates_without_separators_are_not_counted_as_seconds(kind, n_rows):
    with pytest.raises(wych.DataError, match="20270101 looks like a date"):
        replay([kind(20270101 + day) for day in range(n_rows)])


def test_a_count_of_seconds_may_pass_through_such_dates():
    job = replay([20270100])
    job.replay(np.zeros((20, 1)), ["ok"] * 20, times=[20270101] * 20)
    assert job.clock == 20270101
