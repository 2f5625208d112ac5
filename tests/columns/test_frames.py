from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from tests.columns.floats import typed
from wych.columns.cells import flatten
from wych.columns.frames import as_table
from wych.errors import DataError

COLUMNS = {
    "amount": [1.5, None, 3.0],
    "count": [1, 2, None],
    "big": [2**60 + 1, 5, 6],
    "flag": [True, False, None],
    "shop": ["2", None, "north"],
    "when": [datetime(2027, 1, 2, 3, 4), None, datetime(1950, 5, 6, 7, 8, 9, 500)],
    "zoned": [datetime(2027, 1, 2, 3, tzinfo=timezone(timedelta(hours=2)))] * 3,
    "day": [date(2027, 1, 2), date(2027, 3, 4), None],
    "clock": [time(8, 30), None, time(23, 59, 59)],
    "wait": [timedelta(minutes=2), None, timedelta(days=1)],
    "price": [Decimal("1.25"), None, Decimal("3.50")],
    "user": [{"age": 3, "town": "x"}, {"age": 4, "town": None}, None],
    "vector": [[1.0, 2.0], None, [3.0]],
    "nothing": [None] * 3,
}
COLUMNS = {name: cells * 9 for name, cells in COLUMNS.items()}  # Long enough for the calendar features.
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pa.table,
        pa.record_batch,
        pl.DataFrame,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_every_kind_of_frame_gives_the_floats_of_its_dicts(make):
    assert typed(make(COLUMNS))[0] == typed(RECORDS)[0]
    assert len(as_table(make({name: cells[:0] for name, cells in COLUMNS.items()}))) == 0


@pytest.mark.parametrize(
    "make",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        pd.DataFrame,
        scipy.sparse.csr_matrix,
        lambda X: X.astype(np.int8),
        lambda X: X.astype(object),
        lambda X: [dict(enumerate(row)) for row in X],
    ],
)
def test_columns_without_names_are_named_by_position(make):
    assert typed(make(np.array([[1.0, 0.0], [3.0, 4.0]])))[0] == [{"x0": 1, "x1": 0}, {"x0": 3, "x1": 4}]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"c": pd.Categorical([7, 8, None])}),
        pl.DataFrame({"c": ["7", "8", None]}, schema={"c": pl.Categorical}),
        pa.table({"c": pa.array(["7", "8", None]).dictionary_encode()}),
    ],
)
def test_a_dictionary_column_is_a_category(frame):
    assert typed(frame)[0] == typed({"c": ["7", "8", None]})[0]


def test_a_mixed_pandas_column_and_repeated_names():
    frame = pd.DataFrame([[0.5, 1], [0.7, 2], ["oops", 3], [pd.NA, 4]], columns=["a", "a"])
    assert typed(frame)[0] == [{"a": 0.5, "a.1": 1}, {"a": 0.7, "a.1": 2}, {"a.1": 3}, {"a.1": 4}]


@pytest.mark.parametrize("kinds", [("i1", "u1"), ("i2", "f4"), ("i4", "f4"), ("u4", "i1"), ("u8", "f2")])
def test_narrow_arrow_numbers_are_exact(kinds):
    arrays = [np.array([np.iinfo(kind).max if kind[0] != "f" else 0.5], kind) for kind in kinds]
    table = as_table(pa.table(arrays, names=["a", "b"]))
    assert [table.cells(name) for name in "ab"] == [array.tolist() for array in arrays]


def test_masked_cells_are_missing():
    assert typed(np.ma.array([[1.0, 2.0]], mask=[[0, 1]]))[0] == [{"x0": 1}]


def test_slices_and_columns_of_a_table():
    table = as_table(RECORDS).without(["amount", "when"])[np.array([2, 0])]
    assert table.cells("shop") == ["north", "2"]
    assert table.cells("big") == [6, 2**60 + 1]
    assert table.cells("amount") == [None, None]
    assert as_table([{"a": None}, {"a": "x"}, {"a": 0}]).has_values().tolist() == [False, True, True]


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros(3), "Reshape"),
        ([[1, 2], [3]], "equal length"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        ({"a": 1, "b": 2}, "list of dicts"),
        (np.array([[1j]]), "Complex"),
        ([nested(40)], "nested more than 32"),
        (np.zeros((1, 20_001)), "limit is 20,000"),
    ],
)
def test_refusals(X, message):
    with pytest.raises(DataError, match=message):
        as_table(X)


@pytest.mark.parametrize(
    "cells",
    [
        pd.cut([0, 1, 2, np.nan], 3),
        pd.PeriodIndex(["2027-01", "2027-02", "2027-03", None], freq="M"),
        [b"\xf0", b"\xf1", b"\xf2", None],
    ],
    ids=["bins", "periods", "bytes"],
)
def test_odd_cells_stay_apart_and_read_alike_in_frames_and_dicts(cells):
    frame = pd.DataFrame({"c": cells})
    found = as_table(frame).cells("c")
    assert (len(set(found)), found[3]) == (4, None)
    assert found[:3] == as_table(frame.to_dict("records")).cells("c")[:3]


def test_a_pandas_row_is_a_record():
    assert flatten(pd.Series({"a": 0.5, "b": "red"})) == {"a": 0.5, "b": "red"}


PAIRS = [[("b", 2.0), ("a", 1.0)], [("a", 3.0)]]
MAPS = pa.table({"m": pa.array(PAIRS, pa.map_(pa.string(), pa.float64()))})


@pytest.mark.parametrize("X", [MAPS, MAPS.to_pandas(), MAPS.to_pylist(), pl.from_arrow(MAPS)])
def test_a_map_s_values_are_matched_by_key(X):
    assert typed(X)[0] == [{"m.a": 1, "m.b": 2}, {"m.a": 3}]


VECTORS = [
    {"v": {"type": 0, "size": 3, "indices": [2], "values": [7.0]}},
    {"v": {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]}},
]


@pytest.mark.parametrize("make", [list, pa.Table.from_pylist, pd.DataFrame])
def test_a_spark_vector_s_values_are_matched_by_index(make):
    rows, _ = typed(make(VECTORS))
    assert rows == [
        {f"v.values.{at}": value for at, value in enumerate(row)} for row in ([0, 0, 7], [1, 2, 3])
    ]


@pytest.mark.parametrize("fault", [{"indices": [3]}, {"indices": [-1]}, {"size": 2**18}, {"size": None}])
def test_a_spark_vector_that_is_broken_or_too_long_is_refused(fault):
    with pytest.raises(DataError, match=r"do not fit|limit is"):
        as_table([{"v": VECTORS[0]["v"] | fault}])


def test_a_dictionary_s_long_word_is_held_once():
    chunk = pa.DictionaryArray.from_arrays([2, None, 2, 1] * 1000, ["unused", None, "w" * 10**6])
    table = as_table(
        pa.table({"c": pa.chunked_array([chunk, pa.array(["x"]).dictionary_encode().cast(chunk.type)])})
    )
    assert [cell and cell[:2] for cell in table.cells("c")[-5:]] == ["ww", None, "ww", None, "x"]
    assert sum(map(len, filter(None, table.words))) == 10**6 + 1


def test_a_lazy_frame_is_told_to_collect():
    with pytest.raises(DataError, match="collect"):
        as_table(pl.LazyFrame({"a": [1]}))
