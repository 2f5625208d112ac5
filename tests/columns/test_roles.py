import uuid
from datetime import UTC, date, datetime, timedelta
from math import isnan

import numpy as np
import pytest

from tests.columns.floats import typed
from wych.columns.cells import parse_time

N = 3000
RANDOM = np.random.default_rng(0)
UUIDS = [str(uuid.UUID(bytes=RANDOM.bytes(16))) for _ in range(N)]


def picks(values):
    return [values[at] for at in np.random.default_rng(1).integers(len(values), size=N)]


@pytest.mark.parametrize(
    ("role", "cells"),
    {
        "row number": ("identifier", range(N)),
        "countdown": ("identifier", range(N, 0, -1)),
        "UUID": ("identifier", UUIDS),
        "order code": ("identifier", [f"A-{row}" for row in range(N)]),
        "epoch milliseconds": ("identifier", [1.7e12 + 1000 * row for row in range(N)]),
        "irregular epoch": ("identifier", 1.7e9 + RANDOM.exponential(5, N).cumsum()),
        "epoch nanoseconds": ("identifier", [1_700_000_000_000_000_001 + 10**9 * row for row in range(N)]),
        "date as a float": ("number", np.linspace(0, 1, N)),
        "cumulative counter": ("number", RANDOM.integers(1, 50, N).cumsum()),
        "sorted measurement": ("number", np.sort(RANDOM.integers(0, 900, N))),
        "hour of the day": ("number", [row % 24 for row in range(N)]),
        "minute of the day": ("number", [row % 1440 for row in range(N)]),
        "billions": ("number", RANDOM.uniform(1e9, 2e9, N)),
        "fractions as text": ("number", [f"{value:.3f}" for value in RANDOM.random(N)]),
        "long outage": ("number", [0.1, 0.2, 0.3] * 20 + ["offline"] * 2000),
        "outage first": ("number", ["offline"] * 500 + RANDOM.random(1000).tolist()),
        "flags with strays": ("number", picks([0] * 50 + [1] * 48 + ["oops", "error"])),
        "digits as text": ("category", picks(["1", "2", "3"])),
        "mixed codes": ("category", picks([1, 2, "A", "B", "C"])),
        "numbers that turn to words": ("category", [1, 2] * 50 + picks(["a", "b", "c"])),
        "devices by UUID": ("category", picks(UUIDS[:40])),
        "many customers": ("category", picks([f"c{at}" for at in range(5000)])),
        "long names": ("category", picks(["light rain with some thunder", "sky is quite clear today"])),
        "sentences": ("text", [f"the pump number {row} is loud" for row in range(N)]),
        "ISO times": ("time", [f"2027-01-{1 + row % 28:02} 10:00" for row in range(N)]),
        "dates": ("time", [date(2027, 1, 1 + row % 28) for row in range(N)]),
        "one value": ("constant", [0.1] * N),
        "no value": ("empty", [None, "NA", ""] * 10),
    }.values(),
)
def test_roles(role, cells):
    assert typed({"c": list(cells)})[1]["c"]["role"] == role


def test_a_uuid_is_ignored_from_the_first_row():
    assert typed({"a": [1.0, 2.0], "u": UUIDS[:2]})[0] == [{"a": 1.0}, {"a": 2.0}]


def test_a_shuffled_number_is_an_identifier_only_by_its_name():
    cells = RANDOM.permutation(200)
    _, columns = typed({"order_id": cells, "paid": cells, "price_index": cells})
    assert [column["role"] for column in columns.values()] == ["identifier", "number", "number"]


def test_options_override_roles():
    X = {"n": range(99), "shop": [7, 8, 9] * 33, "digits": ["1", "2", "-200"] * 33, "secret": [1.5] * 99}
    rows, columns = typed(
        X, numeric=("n", "digits"), categorical=("shop",), ignore=("secret",), missing=("-200",)
    )
    assert [column["role"] for column in columns.values()] == ["number", "category", "number", "ignored"]
    assert rows[97].items() >= {"n": 97, "digits": 2}.items()
    assert rows[98].keys() == {"n", "shop"}


def test_na_and_none_are_categories_among_words_and_gaps_among_numbers():
    rows, columns = typed({"region": ["NA", "EU", "NA", "None", "?"], "a": ["NA", 1, "None", "-", 2]})
    assert len({rows[at]["region"] for at in (1, 2, 3)}) == 3
    assert columns["region"]["missing"] == 1
    assert (columns["a"]["missing"], columns["a"]["stray"]) == (3, 0)


def test_strays_are_counted_with_their_first_row():
    _, columns = typed({"a": [0.5, 0.7] * 20 + ["oops", "0.25", "?", "error"]})
    assert (
        columns["a"].items()
        >= {"missing": 3, "stray": 2, "first_stray_row": 40, "first_stray": "oops"}.items()
    )


def test_categories_ignore_padding_and_unicode_form_but_not_case():
    rows, _ = typed({"c": ["Köln", " Ko\u0308ln ", "Aa", "AA", "7", 7.0]})
    assert rows[0] == rows[1] and rows[2] != rows[3] and rows[4] == rows[5]


def test_categories_can_be_named_by_their_hash():
    rows, columns = typed({"shop": [7, 8] * 9, "town": ["Köln", "Rome"] * 9}, categorical=("shop",))
    assert [columns[name]["categories"][f"{value:.0f}"] for name, value in rows[1].items()] == ["8", "Rome"]


def test_long_whole_numbers_stay_apart_as_categories():
    rows, _ = typed(np.array([[2**60], [2**60 + 1]]), categorical=("x0",))
    assert rows[0] != rows[1]


def test_texts_that_share_words_share_features():
    rows, _ = typed({"t": ["the pump is very loud", "THE PUMP is very loud!", "all fine here today, thanks"]})
    assert rows[0] == rows[1] != rows[2]


def test_calendar_features_begin_once_they_have_come_round():
    rows, _ = typed({"t": [datetime(2027, 7, 2, 18, 30) + timedelta(hours=row) for row in range(10_000)]})
    assert [row.pop("t.seconds") for row in rows[:500]] == [1814553000 + 3600 * row for row in range(500)]
    del rows[24 * 392]["t.seconds"]
    assert rows[24] == {"t.hour": -1, "t.weekday": -1, "t.season": -1}
    assert rows[48] == {"t.hour": 18.5, "t.weekday": -1, "t.season": -1}
    assert rows[24 * 14] == {"t.hour": 18.5, "t.weekday": 4, "t.season": -1}
    assert rows[24 * 392] == {"t.hour": 18.5, "t.weekday": 4, "t.season": pytest.approx(0.573, abs=0.005)}


def test_times_in_no_order_give_all_calendar_features_soon():
    rows, _ = typed({"t": picks([datetime(2027, month, 1) for month in range(1, 13)])})
    assert min(rows[16].values()) >= 0


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-31T14:30:00Z",
        "2027-01-31 15:30:00.000+01:00",
        "2027-01-31 14.30.00",
        "2027/1/31 2:30 PM",
        "31 Jan 2027 14:30",
        "31-Jan-27 14:30",
        "January 31, 2027 2:30pm",
        "Sun, 31 Jan 2027 14:30:00 GMT",
        "31/Jan/2027:11:00:00 -0330",
    ],
)
def test_spellings_of_a_time(text):
    assert parse_time(text) == datetime(2027, 1, 31, 14, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("text", ["20270131", "1.2.3", "2027-13-01", "25:00", "10.5", "12 Main 2027", ""])
def test_what_is_no_time(text):
    assert isnan(parse_time(text))
