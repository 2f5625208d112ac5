import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wych.columns.frames import as_table
from wych.live.wire import dump, parse, to_table

NUMBERS = st.floats() | st.integers(-(2**54), 2**54) | st.booleans() | st.sampled_from([2**53 + 1, 10**400])
CELLS = st.one_of(NUMBERS, st.none(), st.sampled_from(["", "12", "red", "{[", [1, 2], {"in": 3}]))
COLUMNS = st.sampled_from([NUMBERS, st.text("ab1") | st.none(), CELLS]).flatmap(
    lambda cells: st.lists(cells, min_size=3, max_size=3)
)


@given(st.dictionaries(st.sampled_from("abcd"), COLUMNS), st.sampled_from([{}, {"late": 1}]))
def test_a_batch_gives_the_table_that_its_dicts_would(columns, more):
    rows = [{name: cells[at] for name, cells in columns.items()} for at in range(3)] * 30
    rows[-1] = dict(reversed((rows[-1] | more).items()))
    table, expected = to_table(parse(json.dumps(rows).encode())), as_table(rows)
    assert sorted(table.names) == sorted(expected.names) and len(table) == len(expected)
    for name in expected.names:
        assert table.cells(name) == expected.cells(name)


def test_json_has_no_nan():
    assert json.loads(dump({"a": [np.nan, np.inf, 1.5]})) == {"a": [None, None, 1.5]}
