import uuid
from collections import Counter
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.columns.floats import described, typed
from wych.columns.frames import as_table
from wych.columns.repeats import RepeatCounter
from wych.columns.schema import SchemaInferrer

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
        "epoch milliseconds": ("time", [1.7e12 + 1000 * row for row in range(N)]),
        "irregular epoch": ("time", 1.7e9 + RANDOM.exponential(5, N).cumsum()),
        "epoch nanoseconds": ("time", [1_700_000_000_000_000_001 + 10**9 * row for row in range(N)]),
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
        "epoch of each day": ("time", [1_700_006_400 + 86_400 * (row // 700) for row in range(N)]),
        "epoch in the 1990s": ("time", 7.9e8 + RANDOM.integers(0, 9000, N).cumsum()),
        "packed dates": ("time", [20270101 + row // 10 % 28 for row in range(N)]),
        "day first": ("time", [f"{1 + row // 50 % 28:02}/01/2027" for row in range(N)]),
        "day or month first": ("category", picks(["01/02/2027", "03/04/2027"])),
        "times of day": ("time", picks(["08:30:00", "17:45:10", "24:00:00"])),
        "durations past a day": ("number", picks(["08:30:00", "17:45:10"]) + ["36:15:00"] * 100),
        "durations": ("number", picks(["1h 30m", "45 min", "2 days", "PT5M"])),
        "prices": ("number", picks(["$5", "$1,200.50", "($3.00)"])),
        "weights": ("number", [f"{row % 90} kg" for row in range(N)]),
        "decimal commas": ("number", [f"{row % 90},5" for row in range(N)]),
        "detection limits": ("number", picks(["<0.5"] * 9 + ["0.71", "1.20", ">2.5"])),
        "age bands": ("category", picks(["<18", "18-25", "26-40", "41-65", ">65"])),
        "seats": ("category", picks([f"{row}{seat}" for row in range(1, 30) for seat in "abcdef"])),
        "padded fractions": (
            "category",
            picks([f"{code / 10:05.1f}" + "1" * (code % 2) for code in range(1, 99)]),
        ),
        "cards": ("category", picks([4_111_111_111_111_111 + 7919 * card for card in range(30)])),
        "counts": ("number", RANDOM.poisson(3, N)),
        "prices in cents": ("number", picks([199, 499, 1999, 24_900, 129_900])),
        "stores in turn": ("number", [row % 1400 for row in range(N + 1200)]),
        "one value": ("constant", [0.1] * N),
        "no value": ("empty", [None, "NA", ""] * 10),
    }.values(),
)
def test_roles(role, cells):
    assert typed({"c": list(cells)})[1]["c"]["role"] == role


def test_a_uuid_is_ignored_from_the_first_row():
    assert typed({"a": [1.0, 2.0], "u": UUIDS[:2]})[0] == [{"a": 1.0}, {"a": 2.0}]


def test_a_shuffled_number_is_an_identifier_only_by_its_name():
    cells = RANDOM.permutation(300)
    _, columns = typed({"order_id": cells, "paid": cells, "price_index": cells})
    assert [column["role"] for column in columns.values()] == ["identifier", "number", "number"]


def test_a_name_hints_at_codes_and_the_data_decide():
    codes, sizes = RANDOM.integers(10_000, 10_400, 600), RANDOM.lognormal(5, 2, 600).astype(int)
    X = {"CUSTOMER_ID": codes, "movieId": sizes, "zip": codes, "lines_of_code": sizes, "valid": codes}
    _, columns = typed(X | {"mean_id": codes / 7})
    assert [column["role"] for column in columns.values()] == ["category"] * 3 + ["number"] * 3


def test_a_code_reads_alike_as_a_number_and_as_a_string():
    codes = RANDOM.integers(0, 5000, N)
    assert typed({"card_id": codes})[0] == typed({"card_id": codes.astype(str)})[0]


@pytest.mark.parametrize("name", ["card", "card_id"])
def test_an_identifier_becomes_a_category_once_its_values_return(name):
    first = np.random.default_rng(0).permutation(20_000) + 10_000
    cells = np.r_[first, first[:2000]]
    columns, cells = SchemaInferrer(), cells if name == "card_id" else cells.astype(str)
    columns.observe(as_table(pa.table({name: cells[:20_000]})))
    assert described(columns)[name]["role"] == "identifier"
    columns.observe(as_table(pa.table({name: cells[20_000:]})))
    assert described(columns)[name]["role"] == "category"


def test_a_few_rows_sent_twice_leave_an_identifier_one():
    assert (
        typed({"c": [f"o{row - (row % 900 == 899)}" for row in range(9000)]})[1]["c"]["role"] == "identifier"
    )


@given(st.lists(st.integers(0, 3000), max_size=60), st.integers(1, 40))
def test_the_counter_of_repeats_is_exact_for_its_sample_in_any_batches(starts, size):
    values = np.array([start + step for start in starts for step in range(50)], float)
    whole, in_parts = RepeatCounter(), RepeatCounter()
    whole.add(values)
    for start in range(0, len(values), 50 * size):
        in_parts.add(values[start : start + 50 * size])
    assert whole.snapshot() == in_parts.snapshot()
    counts = Counter(np.unique(values, return_counts=True)[1].tolist())
    assert Counter(whole.counts.tolist()) <= counts and len(whole.counts) == min(counts.total(), 1024)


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
