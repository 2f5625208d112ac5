import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wych.columns.frames import as_table
from wych.live.wire import dump, parse, parse_alike, to_table

NUMBERS = st.floats() | st.integers(-(2**54), 2**54) | st.sampled_from([2**53 + 1, 10**400])
CELLS = NUMBERS | st.sampled_from([None, True, "", "12", "2027-01-02", "é{[", [1, 2], {"in": 3}])
ROW = {"a": 0.5, "b": 1, "c": "red", "d": {"in": 2}, "id": 7}


@given(st.dictionaries(st.sampled_from("abcde"), CELLS, max_size=2), st.sampled_from([0, -1]))
def test_both_ways_give_the_table_that_the_dicts_would(surprise, at):
    rows = [ROW] * 700
    rows[at] = dict(reversed((ROW | surprise).items()))
    data, expected = json.dumps(rows, indent=1).encode(), as_table(rows)
    quick = parse_alike(data, ["id"])
    assert quick or surprise
    for table in [to_table(parse(data)), *(quick or ())[:1]]:
        assert all(table.cells(name) == expected.cells(name) for name in expected.names + table.names)


@pytest.mark.parametrize("word", ["red", "}, {" * 50])
def test_a_list_of_megabytes_is_cut_only_between_objects(word):
    rows = [{"id": n, "word": word} for n in range(60_000 // len(word) * 3)]
    quick = parse_alike(json.dumps(rows).encode(), ["id", "word"])
    assert (quick is None and word != "red") or quick[1].to_pylist() == rows


@pytest.mark.parametrize(
    "end", [b",null]", b",7]", b"", b']} {"rows": []', b',{"c": "\xff"}]', b',{"a": 1,}]']
)
def test_the_quick_way_takes_nothing_that_the_other_refuses(end):
    data = json.dumps([ROW] * 700).encode()[:-1] + end
    assert parse_alike(data, []) is None
    with pytest.raises(ValueError, match="JSON"):
        parse(data)


def test_json_has_no_nan():
    assert json.loads(dump({"a": [np.nan, np.inf, 1.5]})) == {"a": [None, None, 1.5]}
