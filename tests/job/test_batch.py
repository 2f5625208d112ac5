import numpy as np
import pyarrow as pa
import pytest

import wych
from wych.job.batch import Fields, make_batch
from wych.job.checks import as_ids

FIELDS = Fields(id="order", weight="w", time="when")


def test_a_record_without_features_is_only_a_label():
    rows = [{"when": 1, "a": 1}, {"when": 2}, {"when": 3}, {}]
    batch = make_batch(rows, ["x", "x", None, "y"], ids=range(4), times=[1, 2, 3, None], fields=FIELDS)
    assert batch.label_only.tolist() == [False, True, False, True]
    assert [part.lines.tolist() for part in batch.split(1)] == [[0], [1, 2, 3]]
    assert make_batch(rows, ["x"] * 4, fields=FIELDS).label_only is None


def test_every_fault_is_listed_with_its_place():
    columns = {"ids": ["a", None, "c", "d"], "weights": [1, -1, -1, 2], "times": [1, 2, 3, 4]}
    place, faults = {"fields": FIELDS, "source": "in.csv", "lines": np.arange(2, 6)}, []
    batch = make_batch(np.eye(4), **columns, **place, faults=faults)
    assert [(fault.source, fault.row, fault.column) for fault in faults] == [
        ("in.csv", 3, "order"),
        ("in.csv", 4, "w"),
    ]
    assert (batch.lines.tolist(), batch.weights.tolist(), len(batch.table)) == ([2, 5], [1, 2], 2)
    with pytest.raises(wych.DataError, match=r"in\.csv, row 3, column 'order'"):
        make_batch(np.eye(4), **columns, **place)


def test_a_job_names_the_line_of_a_label_that_it_refuses():
    batch = make_batch(np.eye(3), [1, 0, "x"], source="in.csv", lines=np.array([7, 8, 9]))
    with pytest.raises(wych.DataError, match=r"in\.csv, row 9"):
        wych.Job(model="majority").process(batch[1:])


def test_ids_are_the_same_in_every_container_and_when_converted_twice():
    ids = as_ids(["-3", " 0", "12.0"])
    for same in (np.array([-3, 0, 12], np.int8), pa.chunked_array([[-3], [0, 12]]), [-3.0, 0, 12], ids):
        assert as_ids(same).tolist() == [-3, 0, 12]
    hashed = as_ids(["a", "b", "\ud800", 2**64])
    assert as_ids(hashed).tolist() == as_ids(hashed.tolist()).tolist() == hashed.tolist()
    assert len(set(hashed)) == 4
