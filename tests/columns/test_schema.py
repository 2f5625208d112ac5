import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from math import inf, isfinite, nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.columns.floats import described, named, observe, typed
from wych.columns.cells import MAX_COLUMNS
from wych.columns.frames import as_table
from wych.columns.options import ColumnOptions
from wych.columns.schema import SchemaInferrer
from wych.errors import DataError

DIRT = [None, nan, inf, -1e308, "", "?", "NA", "-", "oops", "0.25", True, 2**60 + 1, 10**400, -200, "-200"]
MAKERS = {
    "number": lambda random, row: random.normal(),
    "code": lambda random, row: int(random.integers(3)),
    "counter": lambda random, row: row,
    "word": lambda random, row: "abc"[random.integers(3)],
    "unique": lambda random, row: f"order{row}",
    "fraction": lambda random, row: f"{random.random():.3f}",
    "time": lambda random, row: datetime(2027, 1, 1) + timedelta(minutes=97 * row),
    "prose": lambda random, row: " ".join(f"w{word}" for word in random.integers(99, size=6)),
    "nested": lambda random, row: {"x": [random.normal(), "ab"[row % 2]]},
    "tags": lambda random, row: [f"t{tag}" for tag in random.integers(400, size=row % 4)],
    "price": lambda random, row: f"{'<' * (row % 9 == 0)}${random.random():.2f}",
    "wait": lambda random, row: f"{random.integers(30)}:00:{row % 60:02}",
    "epoch": lambda random, row: 1_700_000_000_000 + 5_000_000 * row,
    "birth": lambda random, row: (
        f"{random.integers(1, 29)}/03/{random.integers(1950, 2000)} 10:00 +0{row % 3}:00"
    ),
    "key": lambda random, row: f"k{random.integers(900)}",
    "none": lambda random, row: None,
}


@st.composite
def streams(draw):
    """Dicts whose columns change kind once, and have dirty cells and absent keys."""
    n_rows = draw(st.sampled_from([3, 20, 70, 300, 1100]))
    kinds = st.sampled_from(list(MAKERS.values()))
    plans = draw(st.lists(st.tuples(kinds, st.integers(0, n_rows), kinds), min_size=1, max_size=4))
    dirt = draw(st.sampled_from([0, 0.02, 0.4]))
    random = np.random.default_rng(draw(st.integers(0, 99)))

    def cell(row, before, change, after):
        if random.random() < dirt:
            return DIRT[random.integers(len(DIRT))]
        return (before if row < change else after)(random, row)

    return [
        {
            f"{'C' if random.random() < dirt / 4 else 'c'}{at}{'_id' * int(at == 1)}": cell(row, *plans[at])
            for at in random.permutation(len(plans))
            if random.random() >= dirt / 2
        }
        for row in range(n_rows)
    ]


def begun(columns):
    return {column["name"]: column for column in columns.snapshot()["columns"] if column["role"] != "empty"}


@settings(max_examples=50)
@given(streams(), st.integers(1, 90), st.sampled_from([(), ("-200",)]))
def test_dicts_chunks_and_restarts_give_the_same_finite_floats(records, size, missing):
    options = ColumnOptions(missing=missing)
    whole, by_row, in_chunks = SchemaInferrer(options), SchemaInferrer(options), SchemaInferrer(options)
    expected = observe(whole, as_table(records))
    assert all(isfinite(value) for row in expected for value in row.values())
    assert [named(by_row.observe_one(x), by_row.layout) for x in records] == expected
    rows = []
    for start in range(0, len(records), size):
        rows += observe(in_chunks, as_table(records[start : start + size]))
        in_chunks = SchemaInferrer.restore(json.loads(json.dumps(in_chunks.snapshot(), allow_nan=False)))
    assert rows == expected
    assert whole.layout == by_row.layout == in_chunks.layout
    assert begun(whole) == begun(by_row) == begun(in_chunks)
    assert all(0 <= column["missing"] <= len(records) for column in whole.describe())
    assert len({feature.name for feature in whole.layout}) == len(whole.layout)


@given(streams(), streams())
def test_peeking_changes_nothing_and_treats_rows_apart(records, asked):
    columns = SchemaInferrer()
    columns.observe(as_table(records))
    before = pickle.dumps(columns)
    together = columns.peek(as_table(asked[:50]))
    np.testing.assert_array_equal(together, [columns.peek_one(x) for x in asked[:50]])
    assert pickle.dumps(columns) == before


@given(streams(), st.integers(1, 300))
def test_later_rows_never_change_earlier_floats(records, n_rows):
    assert typed(records)[0][:n_rows] == typed(records[:n_rows])[0]


@given(st.lists(st.dictionaries(st.text(max_size=2), st.none() | st.floats() | st.integers() | st.text())))
def test_any_cells_give_finite_floats(records):
    rows, _ = typed(records)
    assert len(rows) == len(records)
    assert all(isfinite(value) for row in rows for value in row.values())


def test_features_come_by_first_value_and_then_by_name():
    columns = SchemaInferrer()
    blocks = columns.observe(as_table([{"z": 1, "m": 2, "a": None}, {"z": 1, "a": 3}]))
    assert [[feature.name for feature in layout] for _, layout in blocks] == [["m", "z"], ["m", "z", "a"]]


def test_endless_new_columns_change_the_layout_ever_more_rarely():
    records = [{f"word{row}": 1, f"word{row // 2}": 2} for row in range(1000)]
    whole, by_row = SchemaInferrer(), SchemaInferrer()
    assert len(SchemaInferrer().observe(as_table(records))) < 150
    assert observe(whole, as_table(records)) == [named(by_row.observe_one(x), by_row.layout) for x in records]


def test_a_change_of_role_retires_the_feature():
    columns = SchemaInferrer()
    rows = observe(columns, as_table([{"a": cell} for cell in ["offline", 0.1, 0.2, 0.3, 0.4]]))
    assert [(feature.categorical, feature.retired) for feature in columns.layout] == [
        (True, True),
        (False, False),
    ]
    assert rows[-1] == {"a'": 0.4}
    assert described(columns)["a"].items() >= {"missing": 1, "stray": 1, "first_stray_row": 0}.items()


def test_a_column_that_is_empty_for_long_works_afterwards():
    rows, columns = typed([{"a": 1.5, "late": None if row < 10_000 else row % 7} for row in range(10_100)])
    assert rows[10_000] == {"a": 1.5, "late": 10_000 % 7}
    assert (columns["late"]["role"], columns["late"]["missing"]) == ("number", 10_000)


def test_the_input_is_neither_changed_nor_kept():
    X = np.array([[1.0, inf], [2.0, 3.0]])
    columns = SchemaInferrer()
    blocks = columns.observe(as_table(X))
    assert X[0, 1] == inf
    assert not any(np.shares_memory(values, X) for values, _ in blocks)


def test_too_many_columns_are_refused_and_change_nothing():
    columns = SchemaInferrer()
    columns.observe_one({"a": 1})
    before = pickle.dumps(columns)
    with pytest.raises(DataError, match="limit is 20,000"):
        columns.observe_one(dict.fromkeys(range(MAX_COLUMNS), 1))
    assert pickle.dumps(columns) == before


def test_a_key_in_another_case_or_spacing_is_the_known_column():
    known = {"unit_price": 1.0, "t": 2.0}
    rows = [known, {"Unit Price": 3.0, "T": 4.0}, {"unitPrice": 5.0}, known | {"UNIT_PRICE": 6.0}]
    assert typed(rows)[0] == [known, {"unit_price": 3, "T": 4}, {"unit_price": 5}, known | {"UNIT_PRICE": 6}]
    columns = SchemaInferrer()
    columns.observe_one(known)
    assert columns.peek_one(rows[2])[1] == columns.peek(as_table(rows[2:3]))[0, 1] == 5


def test_one_very_wide_row_leaves_no_trace_but_a_run_of_them_is_let_in():
    columns, wide = SchemaInferrer(), {"a": 1.0, "v": [0.5] * 500}
    columns.observe(as_table([{"a": row / 2} for row in range(1100)] + [wide, {"a": 2.0}]))
    columns.observe_one(wide)
    assert (columns.names, len(columns.layout)) == (["a"], 1)
    assert len(observe(columns, as_table([wide] * 8))[-1]) == 501


def test_counts_can_start_again_while_roles_stay():
    columns = SchemaInferrer()
    columns.observe(as_table({"a": [0.5, 0.7, None, 0.2] * 20 + ["oops"]}))
    columns.restart_counts()
    columns = pickle.loads(pickle.dumps(columns))
    columns.observe(as_table({"a": [0.1, None, "error"]}))
    expected = {"role": "number", "rows": 3, "missing": 2, "stray": 1, "first_stray_row": 2}
    assert described(columns)["a"].items() >= expected.items()


def test_only_so_many_columns_are_read_as_text():
    _, columns = typed([{f"c{at:02}": "the pump is very loud" for at in range(40)}])
    assert [column["role"] for column in columns.values()] == ["text"] * 32 + ["category"] * 8


def test_threads_share_the_parsers_memo(monkeypatch):
    monkeypatch.setattr("wych.columns.parsers._MEMO_SIZE", 50)  # It is then cleared all the time.
    tables = [
        as_table([{"shop": f"s{(n + row) % 300}", "at": f"{row % 24}:30"} for row in range(2000)])
        for n in range(4)
    ]
    expected = [observe(SchemaInferrer(), table) for table in tables]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda table: observe(SchemaInferrer(), table), tables)) == expected


def test_state_stays_small_with_unique_words():
    columns = SchemaInferrer()
    columns.observe(as_table([{"order": f"o{row}", "a": row % 3} for row in range(20_000)]))
    assert len(json.dumps(columns.snapshot())) < 25_000
