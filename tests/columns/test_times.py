from datetime import UTC, datetime, timedelta
from math import isnan
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.columns.floats import typed
from wych.columns.times import parse_iso, parse_moment, parse_time

RANDOM = np.random.default_rng(0)


def test_calendar_features_begin_once_they_have_come_round():
    rows, _ = typed({"t": [datetime(2027, 7, 2, 18, 30) + timedelta(hours=row) for row in range(10_000)]})
    assert [row.pop("t.seconds") for row in rows[:500]] == [1814553000 + 3600 * row for row in range(500)]
    del rows[24 * 392]["t.seconds"]
    assert rows[24] == {"t.hour": -1, "t.weekday": -1, "t.season": -1}
    assert rows[48] == {"t.hour": 18.5, "t.weekday": -1, "t.season": -1}
    assert rows[24 * 14] == {"t.hour": 18.5, "t.weekday": 4, "t.season": -1}
    assert rows[24 * 392] == {"t.hour": 18.5, "t.weekday": 4, "t.season": pytest.approx(0.573, abs=0.005)}


def test_times_in_no_order_give_all_calendar_features_soon():
    rows, _ = typed({"t": [datetime(2027, month, 1) for month in RANDOM.integers(1, 13, 20)]})
    assert min(rows[16][f"t.{part}"] for part in ("hour", "weekday", "season")) >= 0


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


@pytest.mark.parametrize(
    "text", ["20270131", "1.2.3", "2027-13-01", "25:00", "24:01", "10.5", "12 Main 2027", ""]
)
def test_what_is_no_time(text):
    assert isnan(parse_time(text))


@pytest.mark.parametrize("text", ["2027-01-31 24:00", "2027-01-31T24:00:00Z", "31 Jan 2027 24:00"])
def test_24_o_clock_is_the_next_midnight(text):
    assert parse_time(text) == parse_time("2027-02-01")


@given(
    st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)), min_size=1), st.sampled_from(["", "Z"])
)
def test_many_times_read_as_each_does(times, zone):
    texts = [time.isoformat() + zone for time in times]
    np.testing.assert_array_equal(parse_iso(texts), list(map(parse_moment, texts)))


UTC_TIMES = pd.date_range("2027-03-01", periods=400, freq="7h", tz="UTC")
LOCAL_TIMES = UTC_TIMES.tz_convert("America/New_York")


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"t": LOCAL_TIMES}),
        {"t": LOCAL_TIMES.to_pydatetime()},
        pa.table({"t": [time.isoformat() for time in LOCAL_TIMES]}),
        {"t": LOCAL_TIMES.strftime("%d %b %Y %H:%M %z")},
    ],
)
def test_the_hour_is_local_across_a_change_of_clocks(X):
    rows, _ = typed(X)
    assert [row["t.hour"] for row in rows[32:]] == LOCAL_TIMES.hour[32:].tolist()
    assert [row["t.weekday"] for row in rows[32:]] == LOCAL_TIMES.day_of_week[32:].tolist()
    assert [row["t.seconds"] for row in rows] == [time.timestamp() for time in UTC_TIMES]


def test_each_cell_of_a_frame_may_have_its_own_zone():
    zones = [ZoneInfo("Asia/Tokyo"), ZoneInfo("Europe/Berlin")]
    times = [time.to_pydatetime().astimezone(zones[row % 2]) for row, time in enumerate(UTC_TIMES)]
    rows, _ = typed(pd.DataFrame({"t": times}))
    assert [row["t.hour"] for row in rows[32:]] == [time.hour for time in times[32:]]


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_a_counter_since_1970_reads_as_its_dates_do(per_second):
    counts = [int(time.timestamp()) * per_second for time in UTC_TIMES]
    assert typed({"created_at": counts})[0] == typed({"created_at": UTC_TIMES})[0]


def days_before(times, most):
    days = RANDOM.integers(0, most, len(times))
    return times - pd.to_timedelta(days, "D"), days


def test_a_date_s_age_is_taken_at_the_row_s_own_time():
    (opened, age), (due, early) = days_before(UTC_TIMES, 3000), days_before(UTC_TIMES, 900)
    rows, columns = typed(pd.DataFrame({"due": due + timedelta(900), "now": UTC_TIMES, "opened": opened}))
    assert [(row["opened.age"], row["due.age"]) for row in rows[16:]] == [
        *zip(age, early - 900, strict=True)
    ][16:]
    assert "now.age" not in rows[-1]
    assert columns["opened"]["features"]["opened.age"] == "the days from it to 'now'"


def test_without_a_time_of_its_own_a_row_s_dates_are_taken_at_the_latest():
    today = pd.DatetimeIndex(["2027-06-01"] * 200)
    (opened, age), (seen, idle) = days_before(today, 3000), days_before(today, 30)
    rows, _ = typed(pd.DataFrame({"opened": opened, "seen": seen}))
    assert [row["opened.age"] for row in rows[16:]] == (age - idle)[16:].tolist()
    assert len({row["seen.age"] - days for row, days in zip(rows[16:], idle[16:], strict=True)}) == 1


def test_times_slightly_out_of_order_have_no_age_in_the_long_run():
    seconds = np.arange(5000) + RANDOM.uniform(0, 60, 5000)
    rows, _ = typed(pd.DataFrame({"t": pd.to_datetime(1.8e9 + seconds, unit="s")}))
    assert not any(".age" in name for name in rows[-1])
