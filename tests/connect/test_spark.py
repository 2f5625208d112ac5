import shutil
import subprocess
import sys
from datetime import datetime, timedelta
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wych
from tests.conftest import need
from tests.connect.spark_session import start

pytestmark = pytest.mark.xdist_group("spark")

N_ROWS = 2400
ANSWERS = ["prediction", "confidence", "novelty", "novel", "group", "alert", "ask", "reasons"]
BY_KEY = {"key": "shop", "target": "status", "order_by": "paid.at", "delay": 3}
BY_KEY |= {"positive": 1, "alerts": "5%", "ask": 0.5, "explain": 2, "parameters": {"keys": ["merchant"]}}


@pytest.fixture(scope="module")
def spark():
    need(find_spec("pyspark") and shutil.which("java"), "Spark needs the spark extra and Java")
    session = start()
    session.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 500)  # A key spans batches.
    yield session
    session.stop()


@pytest.fixture(scope="module")
def payments():
    """Three shops and rows without one, with gaps among the labels and in a column of integers."""
    stream, random = wych.streams.transactions(N_ROWS), np.random.default_rng(0)
    columns = {
        "shop": random.choice(np.array(["north", "south", "south ", "west", None]), N_ROWS),
        "paid.at": pa.array(
            [datetime(2026, 3, 28) + timedelta(minutes=n) for n in range(N_ROWS)], pa.timestamp("us", "UTC")
        ),
        "card_age_days": pa.array(stream.X["card_age_days"].to_numpy(), mask=random.random(N_ROWS) < 0.1),
        "status": pa.array(np.unique(stream.y, return_inverse=True)[1], mask=random.random(N_ROWS) < 0.1),
    }
    return pa.table({name: stream.X[name] for name in stream.X.column_names} | columns)


def command(folder, table, *options):
    """The predictions of `wych run --by shop`."""
    pq.write_table(table, folder / "in.parquet")
    options = ["in.parquet", "--by", "shop", "--threads", "1", "--predictions", "out.parquet", *options]
    subprocess.run([sys.executable, "-m", "wych", "run", *options], cwd=folder, check=True)
    return pq.read_table(folder / "out.parquet")


@pytest.fixture(scope="module")
def keyed_run(payments, tmp_path_factory):
    folder = tmp_path_factory.mktemp("command")
    options = "--target status --delay 3 --positive 1 --alerts 5% --ask 0.5 --explain 2 --keys merchant"
    answers = command(folder, payments, *options.split(), "--save", "shops.wych")
    return answers.select(ANSWERS).to_pydict(), folder / "shops.wych"


def shuffled(table):
    return table.take(np.random.default_rng(0).permutation(len(table)))


def test_a_batch_equals_the_command(spark, payments, keyed_run):
    answered = (
        wych.spark.run_by_key(spark.createDataFrame(shuffled(payments)), **BY_KEY)
        .toArrow()
        .sort_by([("paid.at", "ascending")])
    )
    assert answered.select(ANSWERS).to_pydict() == keyed_run[0]
    assert answered.select(payments.column_names).to_pydict() == payments.to_pydict()


def test_amounts_equal_the_command(spark, payments, tmp_path):
    options = "--target amount --quantiles 0.1,0.9 --time paid.at --delay 1h"
    expected = command(tmp_path, payments, *options.split()).drop_columns(["row", "shop"])
    assert expected.column_names == ["prediction", "lower", "upper", "quantile_0.1", "quantile_0.9"]
    settings = {"quantiles": (0.1, 0.9), "time": "paid.at", "delay": "1h"}
    answered = wych.spark.run_by_key(
        spark.createDataFrame(payments), key="shop", target="amount", order_by="paid.at", **settings
    )
    assert (
        answered.orderBy("`paid.at`").toArrow().select(expected.column_names).to_pydict()
        == expected.to_pydict()
    )


def test_a_stream_equals_the_command_after_a_crash(spark, payments, keyed_run, tmp_path):
    (tmp_path / "in").mkdir()
    schema, answered, crashed = spark.createDataFrame(payments[:1]).schema, {}, []

    def sink(frame, number):
        rows = frame.toArrow()  # The models have now learned this micro-batch.
        if number == 1 and not crashed:
            crashed.append(number)
            raise RuntimeError("killed")
        answered[number] = rows

    def run_query():
        frame = wych.spark.run_by_key(spark.readStream.schema(schema).parquet(str(tmp_path / "in")), **BY_KEY)
        writer = frame.writeStream.foreachBatch(sink).option("checkpointLocation", str(tmp_path / "state"))
        writer.trigger(availableNow=True).start().awaitTermination()

    pq.write_table(shuffled(payments[:1000]), tmp_path / "in" / "0.parquet")
    run_query()
    pq.write_table(shuffled(payments[1000:]), tmp_path / "in" / "1.parquet")
    with pytest.raises(Exception, match="killed"):
        run_query()
    run_query()
    rows = pa.concat_tables(answered.values()).sort_by([("paid.at", "ascending")])
    assert rows.select(ANSWERS).to_pydict() == keyed_run[0]


@pytest.mark.parametrize(
    ("kind", "generate", "n_rows"),
    [("ELMClassifier", wych.streams.transactions, 3000), ("ELMRegressor", wych.streams.friedman, 9000)],
)
def test_a_fit_in_parts_equals_one_on_a_single_machine(spark, kind, generate, n_rows):
    stream, make = generate(n_rows), getattr(wych, kind)
    single = make(n_hidden=60, precision="float64").fit(stream.X, stream.y)
    frame = spark.createDataFrame(stream.table)
    sample = frame if n_rows > 8192 else None
    parted = wych.spark.fit(make(n_hidden=60), frame, target=stream.target, sample=sample)
    scores = getattr(make, "decision_function", make.predict)
    np.testing.assert_allclose(scores(parted, stream.X), scores(single, stream.X), atol=1e-6)
    scored = wych.spark.predict(parted, frame).toArrow()
    assert scored["prediction"].to_pylist() == pytest.approx(single.predict(stream.X).tolist(), abs=1e-6)


def test_scoring_equals_predict(spark, tmp_path):
    stream = wych.streams.transactions(1200)
    model = wych.Classifier().partial_fit(stream.X, stream.y)
    wych.save(model, tmp_path / "model.wych")
    scored = wych.spark.predict(
        tmp_path / "model.wych", spark.createDataFrame(stream.table), probabilities=True
    ).toArrow()
    assert scored["prediction"].to_pylist() == model.predict(stream.X).tolist()
    probabilities = np.transpose([scored[f"probability_{label}"] for label in model.classes_])
    np.testing.assert_allclose(probabilities, model.predict_proba(stream.X), atol=1e-6)


def test_scoring_by_key_uses_each_keys_model(spark, payments, keyed_run):
    scored = wych.spark.predict(keyed_run[1], spark.createDataFrame(payments), key="shop").toArrow()
    expected = wych.load(keyed_run[1]).predict(payments, payments["shop"])
    assert scored["prediction"].to_pylist() == expected.predictions


def test_mistakes_are_refused_on_the_driver(spark, payments):
    frame, rate = spark.createDataFrame(payments[:50]), spark.readStream.format("rate").load()
    stranger = wych.Classifier().fit([{"temp": 20}], ["ok"])
    for message, call in {
        "no column 'staus'.*'status'": lambda: wych.spark.run_by_key(frame, **BY_KEY | {"target": "staus"}),
        "delay must be": lambda: wych.spark.run_by_key(frame, **BY_KEY | {"delay": -1}),
        "needs time=": lambda: wych.spark.run_by_key(frame, **BY_KEY | {"alerts": "10/day"}),
        "name of an output": lambda: wych.spark.run_by_key(
            frame.withColumnRenamed("channel", "novel"), **BY_KEY
        ),
        "classes or amounts": lambda: wych.spark.run_by_key(
            rate.withColumn("y", rate.value / 2), key="value", target="y", order_by="timestamp"
        ),
        "cannot be fitted in parts": lambda: wych.spark.fit(wych.Classifier(), frame, target="channel"),
        "rows have no target": lambda: wych.spark.fit(wych.ELMClassifier(), frame, target="status"),
        "none of the model's columns": lambda: wych.spark.predict(stranger, frame),
    }.items():
        with pytest.raises(wych.WychError, match=message):
            call()
