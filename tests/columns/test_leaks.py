import numpy as np
import pandas as pd
import pytest

from wych.columns.frames import as_table
from wych.columns.leaks import find_leaks

RANDOM, N = np.random.default_rng(0), 700
FRAUD = RANDOM.random(N) < 0.4


def columns(hint):
    words = [[*map(str, RANDOM.choice(200, 5)), "refunded" if one else "settled"] for one in hint]
    hours = 24 * RANDOM.integers(0, 2000, N) + np.where(hint, 1, 9) + RANDOM.uniform(0, 3, N)
    times = pd.to_datetime(hours, unit="h").floor("s")
    return {
        "remark": list(map(" ".join, words)),
        "tags": words,
        "closed": times,
        "written": times.astype(str),
    }


@pytest.mark.parametrize(("noise", "expected"), [(0, ["closed", "remark", "tags", "written"]), (0.15, [])])
def test_a_word_a_tag_or_an_hour_can_give_the_target_away(noise, expected):
    table = as_table(pd.DataFrame(columns(FRAUD ^ (RANDOM.random(N) < noise))))
    assert find_leaks(table, FRAUD.astype(float), True, ()) == expected
