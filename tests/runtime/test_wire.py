import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wych.columns.frames import as_table
from wych.runtime.alike import parse_alike
from wych.runtime.wire import dump, parse, to_table

NUMBERS = st.floats() | st.integers(-(2**54), 2**54) | st.sampled_from([2**53 + 1, 10**400])
CELLS = NUMBERS | st.sampled_from([None, True, "", "12", "2027-01-02", "é{[", [1, 2], {"in": 3}])
ROW = {"a": 0.5, "b": 1, "c": "red", "d": {"in": 2}, "id": 7}


@given(
    st.dictionaries(st.sampled_from([*"abcde", "d.in", "", 'é"']), CELLS, max_size=2),
    st.sampled_from([0, -1]),
)
def test_both_ways_give_the_table_that_the_dicts_would(surprise, at):
    rows = [ROW] * 700
    rows[at] = dict(reversed((ROW | surprise).items()))
    data, expected = json.dumps(rows, indent=1).encode(), as_table(rows)
    quick = parse_alike(data, [], [])
    assert quick or surprise
    for table in [to_table(parse(data)), *(quick or ())[:1]]:
        assert all(table.cells(name) == expected.cells(name) for name in expected.names + table.names)


@pytest.mark.parametrize("numbers", [{}, {"a": 1}, {"a": 1, "b": True}, {"a": None, "b": 0.1}])
def test_fields_apart_stay_as_they_were_written(numbers):
    ids, labels = [2**63 + 1, "p", 7.0, None] * 300, [1, 1.5, True] * 400
    rows = [{"id": n, "of": {"y": y}, "word": "}, {", **numbers} for n, y in zip(ids, labels, strict=True)]
    table, written = parse_alike(json.dumps(rows).encode(), ["id", "of.y", "w"], ["id", "of.y", "w"])
    assert repr(written) == repr({"id": ids, "of.y": labels, "w": [None] * 1200})
    assert table.names == ("word", *numbers)
    assert [table.cells(name) for name in table.names] == [[c] * 1200 for c in ("}, {", *numbers.values())]


def test_wide_rows_whose_keys_change_places_are_left_to_the_dicts():
    row = {f"x{n}": n for n in range(300)}
    assert parse_alike(json.dumps([row] * 400).encode(), [], [])
    assert parse_alike(json.dumps([row, dict(reversed(row.items()))] * 200).encode(), [], []) is None


@pytest.mark.parametrize(
    "end", [b",null]", b",7]", b"", b']} {"rows": []', b',{"c": "\xff"}]', b',{"a": 1,}]']
)
def test_the_quick_way_takes_nothing_that_the_other_refuses(end):
    data = json.dumps([ROW] * 700).encode()[:-1] + end
    assert parse_alike(data, [], []) is None
    with pytest.raises(ValueError, match="JSON"):
        parse(data)


def test_json_has_no_nan():
    assert json.loads(dump({"a": [np.nan, np.inf, np.float32(1.5)]})) == {"a": [None, None, 1.5]}
