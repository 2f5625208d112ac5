"""Arrow streams, and targets named as columns."""

import tracemalloc
from contextlib import closing

import adbc_driver_sqlite.dbapi as sqlite
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import wych
from wych.job import sources

STREAM = wych.streams.rbf(1500, n_classes=3)
TARGET = STREAM.target


class OnlyTheProtocol:
    def __arrow_c_stream__(self, requested_schema=None):
        return STREAM.table.to_reader(70).__arrow_c_stream__(requested_schema)


@pytest.fixture(
    params=[
        "protocol",
        "reader",
        "dataset",
        "query",
        "connection",
        "cursor",
        "lazy",
        "pandas",
        "polars",
        "dicts",
    ]
)
def source(request, tmp_path):
    table = STREAM.table
    pq.write_table(table, file := tmp_path / "rows.parquet", row_group_size=400)
    with closing(duckdb.connect()) as database, sqlite.connect() as other, other.cursor() as cursor:
        cursor.adbc_ingest("records", table)
        cursor.execute("SELECT * FROM records")
        yield {
            "protocol": OnlyTheProtocol,
            "reader": lambda: table.to_reader(333),
            "dataset": lambda: ds.dataset(file),
            "query": lambda: database.read_parquet(str(file)),
            "connection": lambda: database.execute("FROM read_parquet(?)", [str(file)]),
            "cursor": lambda: cursor,
            "lazy": lambda: pl.scan_parquet(file),
            "pandas": table.to_pandas,
            "polars": lambda: pl.from_arrow(table),
            "dicts": table.to_pylist,
        }[request.param]()


@pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")
def test_a_source_is_evaluated_as_its_table_is(source):
    expected = wych.evaluate(wych.Classifier(), STREAM.X, STREAM.y, delay=40)
    result = wych.evaluate(wych.Classifier(), source, TARGET, delay=40)
    assert result.answers.to_arrow() == expected.answers.to_arrow()
    assert (result.rows, result.accuracy, result.target) == (1500, expected.accuracy, TARGET)


@pytest.mark.parametrize(
    ("kind", "method"),
    [(wych.Classifier, "partial_fit"), (wych.Classifier, "fit"), (wych.ELMClassifier, "fit")],
)
def test_a_stream_is_learned_as_its_table_is(kind, method):
    weights = np.arange(1500) % 3
    rows = STREAM.table.append_column("weight", [weights]).to_reader(400)
    model = getattr(kind(), method)(rows, TARGET, sample_weight="weight")
    expected = getattr(kind(), method)(STREAM.X, STREAM.y, sample_weight=weights)
    assert list(model.feature_names_in_) == STREAM.X.column_names
    np.testing.assert_array_equal(model.predict_proba(STREAM.X.to_reader()), expected.predict_proba(STREAM.X))


def test_a_delay_is_counted_on_a_named_time_which_stays_a_feature():
    times = np.datetime64("2027-01-01T00:00:00") + np.arange(1500) * 60
    rows, model = STREAM.table.append_column("at", [times]), wych.Classifier()
    result = wych.evaluate(model, rows.to_reader(400), TARGET, "1h", times="at")
    expected = wych.evaluate(wych.Classifier(), rows.drop(TARGET), STREAM.y, "1h", times=times)
    assert result.predictions == expected.predictions
    assert "at" in model.feature_names_in_


def test_answers_on_disk_equal_those_in_memory_when_classes_come_late(monkeypatch):
    rows = pa.table({"x": np.arange(900.0) % 7, "y": [None] * 150 + list("ab" * 300 + "c" * 150)})
    expected = wych.evaluate(wych.Classifier(), rows, "y").answers
    monkeypatch.setattr(sources, "_HELD_ROWS", 10)
    answers = wych.evaluate(wych.Classifier(), rows.to_reader(100), "y").answers
    assert isinstance(answers.probabilities.base, np.memmap)
    assert answers.to_arrow() == expected.to_arrow()


def test_memory_stays_level(monkeypatch):
    monkeypatch.setattr(sources, "_HELD_ROWS", 10_000)
    batch = pa.record_batch({"x": np.arange(5000.0) % 7, "y": np.arange(5000) % 2})
    job, peaks = wych.Job(model="majority", watch=False), []
    for n_batches in (5, 5, 50):
        rows = pa.RecordBatchReader.from_batches(batch.schema, [batch] * n_batches)
        tracemalloc.start()
        answers = job.replay(rows, "y")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(answers) == 250_000
    assert peaks[2] < 1.5 * peaks[1]


def test_a_fault_late_in_a_stream_has_its_row_and_says_what_was_learned():
    rows, model = pa.table({"x": np.arange(300.0), "y": ["1"] * 250 + ["many"] * 50}), wych.Regressor()
    with pytest.raises(wych.DataError, match="taken the first 200 rows") as refusal:
        model.partial_fit(rows.to_reader(100), "y")
    assert refusal.value.row == 250
    assert model.predict_one({"x": 3.0}) == pytest.approx(1)


def test_a_stream_without_rows_teaches_nothing():
    assert wych.evaluate(wych.Classifier(), STREAM.table[:0].to_reader(), TARGET).predictions == []


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pa.table({"x": [1], "Status": ["a"]}).to_reader(), "nearest names are 'Status'"),
        (pa.table([[1], [2]], ["status", "status"]), "several columns"),
        (np.zeros((2, 2)), "no column named 'status'"),
    ],
)
def test_a_name_that_fits_no_single_column_is_refused(rows, message):
    with pytest.raises(wych.WychError, match=message):
        wych.Classifier().partial_fit(rows, "status")
