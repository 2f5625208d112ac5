import numpy as np
import pytest

import wych


def replay(times):
    job = wych.Job(model="no-change", delay="3 days")
    job.replay(np.zeros((len(times), 1)), ["ok"] * len(times), times=times)
    return job


@pytest.mark.parametrize("kind", [int, str])
def test_dates_without_separators_are_not_counted_as_seconds(kind):
    with pytest.raises(wych.DataError, match="20270101 look like dates"):
        replay([kind(20270101 + day) for day in range(20)])
    assert replay([f"2027-01-{day + 1:02}" for day in range(20)]).classes == ["ok"]


def test_seconds_in_the_same_range_are_seconds():
    assert replay(20270101 + 7 * np.arange(20)).clock == 20270234
