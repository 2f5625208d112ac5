import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wych.report.charts import Chart, calendar_axis, linear_axis


def assert_readable(axis):
    places, labels = axis.place(list(axis.ticks)), list(axis.ticks.values())
    assert 1 <= len(labels) == len(set(labels)) <= 6
    assert places.min() >= 0 and places.max() <= 100 and (np.diff(places) >= 16).all()


@given(st.floats(-1e30, 1e30), st.floats(-1e30, 1e30) | st.none(), st.floats(0, 1e6))
def test_any_range_gets_a_few_distinct_ticks(low, high, width):
    assert_readable(linear_axis(*sorted((low, low + width if high is None else high))))


@given(st.floats(1e8, 5e9), st.floats(0.3, 10))
def test_any_period_gets_a_few_distinct_ticks(start, digits):
    assert_readable(calendar_axis(start, start + 10**digits))


def test_rows_are_ticked_at_whole_numbers():
    assert list(linear_axis(0, 2, whole=True).ticks.values()) == ["0", "1", "2"]


def test_a_line_breaks_where_nothing_is_known():
    chart = Chart("", linear_axis(0, 4), linear_axis(0, 1))
    chart.line(range(5), [0, 1, np.nan, np.nan, 0.5], "")
    assert chart.shapes[0].path == "M0 100.00h0L25 0.00M100 50.00h0"
