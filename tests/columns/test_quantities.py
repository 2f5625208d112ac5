from datetime import timedelta

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.columns.floats import named, observe, typed
from wych.columns.quantities import parse_duration
from wych.columns.schema import SchemaInferrer
from wych.columns.targets import Classes, choose_task, to_amount
from wych.read.source import Source


@given(st.timedeltas(timedelta(-999), timedelta(999)))
def test_durations_as_python_pandas_and_iso_8601_write_them(length):
    texts = [str(length), str(pd.Timedelta(length)), pd.Timedelta(abs(length)).isoformat()]
    expected = [length.total_seconds()] * 2 + [abs(length).total_seconds()]
    assert list(map(parse_duration, texts)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "seconds"),
    {
        "1 Hour and 5 Minutes": 3900,
        "1,5 h": 5400,
        "2d3h": 183_600,
        "250ms": 0.25,
        "-1h 30m": -5400,
        "-0:00:30": -30,
        "36:15:00": 130_500,
        "P2W": 1_209_600,
    }.items(),
)
def test_durations_as_people_write_them(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["5M", "12 kg", "P", "PT", "1:2", "h", "", "-", "1 " * 49])
def test_what_is_no_duration(text):
    assert parse_duration(text) is None


def values(cells, name="c"):
    return [next(iter(row.values()), None) for row in typed({name: cells})[0]]


def test_a_column_s_durations_share_one_unit():
    assert values(["45 min", "2h", "1:30:00"]) == [45, 120, 90]
    assert values(["00:05:00", "01:00:30"], "call_duration") == [300, 3630]


def test_a_bound_lies_just_beyond_its_limit():
    low, half, high, most = values(["<0.5", 0.5, "> 0.5", "5+"])
    assert 0.49 < low < half < high < 0.51 and 5 < most < 5.1


def test_prices_are_read_among_numbers_and_other_units_are_not():
    assert values([12.5, "$900.00", "€ 1,200.50", "(5)", "5 kg"]) == [12.5, 900, 1200.5, -5, None]


def read(tmp_path, text):
    (path := tmp_path / "in.csv").write_text(text)
    columns, source = SchemaInferrer(), Source([path], needs_target=False)
    rows = [row for batch in source.batches() for row in observe(columns, batch.whole)]
    return rows, columns


def test_leading_zeros_anywhere_in_a_file_s_first_rows_mean_codes(tmp_path):
    codes = [str(389 + row % 50) for row in range(200)] + ["0389", "0040"]
    rows, columns = read(tmp_path, "code,load\n" + "".join(f"{code},0012.50\n" for code in codes))
    assert [column["role"] for column in columns.describe()] == ["category", "constant"]
    assert rows[0]["code"] == rows[50]["code"] != rows[200]["code"] and rows[0]["load"] == 12.5


def test_a_dict_is_read_as_the_file_that_taught_the_model_was(tmp_path):
    lines = [f"{row},5 kg;{1 + row % 28:02}/03/2027\n" for row in range(60)]
    _, columns = read(tmp_path, "mass;day\n" + "".join(lines))
    row = named(columns.peek_one({"mass": "1,234 kg", "day": "02/01/1970"}), columns.layout)
    assert (row["mass"], row["day.seconds"]) == (1.234, 86_400)


def test_leading_zeros_in_a_target_mean_classes():
    assert Classes(merge_spellings=True).encode(["0389", "389", "389.0", " 0389", "0.5"]).tolist() == [
        0,
        1,
        1,
        0,
        2,
    ]
    assert choose_task(["007.1", "008.45", "401.9"]) == "classification"


def test_many_prices_or_durations_are_amounts_and_a_few_bounds_are_classes():
    assert (
        choose_task([f"${n}.50" for n in range(99)])
        == choose_task([f"0:{n:02}:30" for n in range(60)])
        == "regression"
    )
    assert choose_task(["<5", ">5"]) == "classification"
    assert (to_amount("$1,200.50"), to_amount("0:01:30")) == (1200.5, 90)
