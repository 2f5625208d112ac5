import base64
import json
import os
import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from unittest.mock import Mock

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

import wych
from tests.cli.command import plain_records, process, refusal
from tests.cli.command import wych as command
from tests.connect.cluster import Cluster
from tests.connect.registry import registry
from wych.connect.kafka import consumer, inputs
from wych.persist.checkpoints import list_checkpoints

RECORDS = plain_records()


@pytest.fixture(scope="module")
def cluster():
    return Cluster()


@pytest.fixture
def topics(cluster, tmp_path, monkeypatch):
    """The topics of rows and labels, and the command that reads them."""
    monkeypatch.chdir(tmp_path)
    rows, labels = cluster.topic(), cluster.topic()
    line = f"kafka --brokers {cluster.address} --rows {rows} --labels {labels} --checkpoint state --target y"
    return rows, labels, line


def saved():
    return wych.load(list_checkpoints(Path("state"))[-1].path)


def send_late_labels(cluster, rows, labels, records, span, delay):
    """Row n is sent at time 2n + 2, and its label just after row n + `delay`."""
    cluster.send(
        rows, [{"id": n, "a": records[n]["a"], "b": records[n]["b"]} for n in span], [2 * n + 2 for n in span]
    )
    span = [n for n in span if n >= delay]
    late = [{"id": n - delay, "y": records[n - delay]["y"], "by": "an analyst"} for n in span]
    cluster.send(labels, late, [2 * n + 3 for n in span])


def test_restarts_neither_skip_nor_relearn(cluster, topics):
    rows, labels, line = topics
    records = RECORDS[:1000] + [r | {"y": {"hi": "lo", "lo": "hi"}[r["y"]]} for r in RECORDS[1000:]]
    job = wych.Job(delay=30)
    expected = job.replay([{"a": r["a"], "b": r["b"]} for r in records], [r["y"] for r in records])
    for span in (range(0), range(3), range(3, 1020), range(1020, 2000)):
        send_late_labels(cluster, rows, labels, records, span, 30)
        command(f"{line} --exit-at-end --probabilities")
    answers = answers_to(cluster, rows)
    assert [answer["id"] for answer in answers] == list(range(2000))
    assert [answer["prediction"] for answer in answers] == expected.predictions
    assert answers[-1]["probability_hi"] == expected.to_arrow()["probability_hi"][-1].as_py()
    events = cluster.read(f"{rows}.events")
    assert [(e["kind"], e["row"]) for e in events] == [(e["kind"], e["row"]) for e in job.events] != []
    assert saved().summary()["labels"]["joined"] == 1970


def test_a_backlog_is_read_in_time_order_so_no_row_expires(cluster, topics, monkeypatch):
    rows, labels, line = topics
    monkeypatch.setattr(inputs, "_BATCH", 100)
    monkeypatch.setattr(inputs, "_HELD", 500)
    send_late_labels(cluster, rows, labels, RECORDS, range(2000), 5)
    command(f"{line} --exit-at-end --model majority --waiting-mb 0.004")
    counts = saved().summary()["labels"]
    assert counts["waiting_limit"] < 100 and (counts["joined"], counts["expired_rows"]) == (1995, 0)


def test_the_size_of_the_batches_changes_no_answer(cluster, topics, monkeypatch):
    rows, _, line = topics
    cluster.send(rows, RECORDS)
    for n_bytes in (5000, 40_000, 3_000_000):
        monkeypatch.setattr(consumer, "_BATCH_BYTES", n_bytes)
        command(f"{line.replace('state', str(n_bytes))} --exit-at-end --predictions {rows}.{n_bytes}")
    first, *others = (
        sorted(cluster.read(f"{rows}.{n}"), key=lambda answer: answer["offset"])
        for n in (5000, 40_000, 3_000_000)
    )
    assert len(first) == 2000 and others == [first, first]


def test_a_label_waits_for_its_row_and_is_not_seen_before_the_answer(cluster, topics):
    rows, labels, line = topics
    cluster.send(labels, [{"id": "p", "y": "hi"}] * 2)
    command(f"{line} --exit-at-end")
    cluster.send(rows, [{"id": "p", "a": 1}, {"id": "q", "a": 1}, {"id": "p", "a": 1}])
    assert "2 rows, 1 joined, 1 early, 1 duplicate" in command(f"{line} --exit-at-end")
    answers = answers_to(cluster, rows)
    assert [answer["prediction"] for answer in answers] == [None, "hi", "hi"]


def test_unusable_messages_become_dead_letters(cluster, topics):
    rows, labels, line = topics
    bad = [b"\xff\x00", b"[{}]", b"", b'{"a": 1, "y": "off"}', b"x" * 999_900]
    good = plain_records(50, amounts=True)
    cluster.send(rows, good[:20] + bad + good[20:])
    cluster.send(labels, [{"y": 1}, {"id": 1, "label": 1}])
    said = command(f"{line} --exit-at-end --task regression")
    assert "50 rows" in said and "7 dead letters" in said
    letters = {
        (headers["wych-topic"].decode(), int(headers["wych-offset"])): (letter.value(), headers["wych-error"])
        for letter in cluster.messages(f"{rows}.dead-letters")
        for headers in [dict(letter.headers())]
    }
    assert [letters[rows, 20 + at][0] for at in range(5)] == [value and value[:500_000] for value in bad]
    assert b"expected a number" in letters[rows, 23][1]
    assert b"id is missing" in letters[labels, 0][1] and b"label is missing" in letters[labels, 1][1]


def answers_to(cluster, rows):
    return sorted(cluster.read(f"{rows}.predictions"), key=lambda answer: answer["offset"])


@pytest.mark.parametrize(("kind", "named"), [("AVRO", "Avro"), ("JSON", "JSON Schema")])
@pytest.mark.parametrize("in_header", [False, True])
def test_a_registry_s_formats_are_named_and_then_read(cluster, topics, kind, named, in_header):
    rows, labels, line = topics
    records = [record | {"id": n} for n, record in enumerate(RECORDS[:100])]
    expected = wych.Job().replay([{"a": r["a"], "b": r["b"]} for r in records], [r["y"] for r in records])
    fields = {"id": "long", "a": "double", "b": "double", "y": "string"}
    with registry() as served:
        served.send(cluster, rows, records, kind, fields, in_header)
        served.send(cluster, labels, [{"id": 0, "y": "hi"}], kind, {"id": "long", "y": "string"}, in_header)
        if not (in_header and kind == "JSON"):  # That is plain JSON.
            for ending in ("--exit-at-end", ""):
                message = refusal(f"{line} {ending}")
                assert f"this is {named}" in message and "--schema-registry" in message
        assert "0 dead letters" in command(f"{line} --exit-at-end --schema-registry {served.url}")
    assert [answer["prediction"] for answer in answers_to(cluster, rows)] == expected.predictions
    assert cluster.messages(f"{rows}.dead-letters") == []


def test_faults_of_the_registry_lose_nothing_and_those_of_messages_are_dead_letters(cluster, topics):
    rows, _, line = topics
    fields = {
        "amount": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "y": ["null", "string"],
    }
    records = [
        {"amount": Decimal(n) / 4, "at": datetime(2026, 1, 1, n, tzinfo=UTC), "y": "hi"} for n in range(20)
    ]
    with registry() as served:
        served.send(cluster, rows, records, "AVRO", fields)
        cluster.send(rows, [b"\0\0\0\0\1\x7f", b"\0\0\0\0\x63 unknown schema"])
        served.password = "hunter2"
        line += " --exit-at-end --model majority --config settings"
        Path("settings").write_text(f"schema.registry.url={served.url.replace('//', '//me:hunter3@')}")
        assert "401" in (message := refusal(line)) and "hunter" not in message
        Path("settings").write_text(f"schema.registry.url={served.url}\nbasic.auth.user.info=me:hunter2")
        assert "20 rows" in command(line)
    assert {c["name"]: c["role"] for c in saved().columns.describe()} == {"amount": "number", "at": "time"}
    first, second = (
        dict(letter.headers())["wych-error"] for letter in cluster.messages(f"{rows}.dead-letters")
    )
    assert {first[:16], second[:16]} == {b"this does not fi", b"the registry has"}


def test_connect_s_envelope_is_unwrapped_and_tombstones_are_skipped(cluster, topics):
    rows, labels, line = topics
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    schema = {"type": "struct", "fields": [{"field": "y", "type": "bytes", **decimal}]}
    wrapped = {"schema": schema, "payload": {"a": 1, "y": base64.b64encode((90_050).to_bytes(3)).decode()}}
    no_envelope = {"schema": "v2", "payload": {"a": 1}}
    cluster.send(rows, [wrapped, None, {"schema": None, "payload": None}, no_envelope])
    cluster.send(labels, [None])
    assert "0 dead letters" in command(f"{line} --exit-at-end --task regression --model majority")
    assert [answer["prediction"] for answer in answers_to(cluster, rows)] == [None, 900.5]
    assert saved().columns.names == ["a", "schema", "payload.a"]


def committed(cluster, rows):
    settings = {"bootstrap.servers": cluster.address, "group.id": f"wych-{rows}"}
    with closing(Consumer(settings)) as watcher:
        return watcher.committed([TopicPartition(rows, 0)], timeout=30)[0].offset


def test_a_run_that_can_read_nothing_stops_before_those_messages(cluster, topics):
    rows, _, line = topics
    line += " --exit-at-end --model majority"
    cluster.send(rows, RECORDS[:10])
    command(line)
    cluster.send(rows, [b"a,b,y"] * 5)
    assert "offset 10: this is not JSON" in refusal(line)
    assert committed(cluster, rows) == 10 and cluster.messages(f"{rows}.dead-letters") == []
    assert "5 messages in a row" in refusal(f"{line} --max-dead-letters 5")
    cluster.send(rows, RECORDS[:1])
    assert "5 dead letters" in command(line)
    assert committed(cluster, rows) == 16 and saved().n_rows == 11


def test_a_prediction_lands_in_the_partition_that_java_gives_its_row(cluster, topics):
    rows, _, line = topics
    java = Producer({"bootstrap.servers": cluster.address, "partitioner": "murmur2"})
    for n, record in enumerate(RECORDS[:40]):
        java.produce(rows, json.dumps(record), key=f"card {n}")
    java.flush()
    Path("settings").write_text("group.protocol=consumer")
    command(f"{line} --exit-at-end --model majority --config settings")
    places = [
        (m.partition(), json.loads(m.value())["partition"]) for m in cluster.messages(f"{rows}.predictions")
    ]
    assert len(places) == 40 and all(landed == came for landed, came in places)


@pytest.mark.parametrize(
    ("error", "stops"),
    [
        (KafkaError(KafkaError._TRANSPORT), False),
        (KafkaError(KafkaError.NOT_COORDINATOR), False),
        (KafkaError(KafkaError.TOPIC_AUTHORIZATION_FAILED), True),
        (KafkaError(KafkaError._BAD_COMPRESSION), True),
        (KafkaError(KafkaError.UNKNOWN, fatal=True), True),
    ],
)
def test_only_errors_that_cannot_pass_stop_it(cluster, topics, monkeypatch, error, stops):
    rows, _, line = topics
    cluster.send(rows, RECORDS[:10])
    faults, hold = [Mock(error=lambda: error, topic=lambda: rows)], inputs.Inputs._hold
    monkeypatch.setattr(
        inputs.Inputs, "_hold", lambda self, read: hold(self, [faults.pop(), *read] if faults else read)
    )
    assert error.str() in command(f"{line} --exit-at-end --model majority", status=2 if stops else 0)
    assert saved().n_rows == (0 if stops else 10)


def test_a_doubt_about_the_task_stops_it_and_loses_nothing(cluster, topics):
    rows, _, line = topics
    cluster.send(rows, plain_records(50, amounts=True))
    assert "--task regression" in refusal(f"{line} --exit-at-end")
    assert "50 rows" in command(f"{line} --exit-at-end --task regression")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("roll_back", [False, True])
def test_after_kill_9_labels_are_learned_once_or_rolled_back(cluster, topics, roll_back):
    rows, _, line = topics
    cluster.send(rows, RECORDS[:100])
    command(f"{line} --exit-at-end --model majority")
    cluster.send(rows, [record | {"y": "bad"} for record in RECORDS[100:150]])
    with process(f"{line} --checkpoint-every 1000", stderr=subprocess.DEVNULL) as running:
        try:
            wait_for(lambda: b"150" in Path("state/000002.journal").read_bytes()[9:])
        finally:
            running.kill()
    if roll_back:
        command("rollback state")
    cluster.send(rows, RECORDS[150:160])
    command(f"{line} --exit-at-end")
    assert (saved().n_rows, "bad" in saved().classes) == ((110, False) if roll_back else (160, True))


@pytest.mark.skipif("WYCH_KAFKA_BROKERS" in os.environ, reason="only the mock drops messages this soon")
def test_lost_offsets_are_not_skipped_in_silence(cluster, topics):
    rows, _, line = topics
    cluster.send(rows, RECORDS[:10])
    command(f"{line} --exit-at-end --model majority")
    cluster.send(
        rows, [{"a": 1, "padding": base64.b64encode(os.urandom(720_000)).decode()}] * 10
    )  # The mock keeps only 5 MB.
    assert "auto.offset.reset=earliest" in refusal(f"{line} --exit-at-end")
    Path("settings").write_text("auto.offset.reset=earliest")
    command(f"{line} --exit-at-end --config settings")
    assert 10 < saved().n_rows < 20


def test_it_can_start_from_the_end(cluster, topics):
    rows, _, line = topics
    Path("settings").write_text("auto.offset.reset=latest")
    for n_rows in (0, 10):
        cluster.send(rows, RECORDS[:10])
        command(f"{line} --exit-at-end --model majority --config settings")
        assert saved().n_rows == n_rows


def test_undelivered_predictions_hold_the_checkpoint_back(cluster, topics):
    rows, _, line = topics
    cluster.send(rows, RECORDS[:10])
    Path("settings").write_text("message.max.bytes=1000")
    cluster.producer.produce(rows, b'{"a": 1}', key=b"k" * 2000, partition=0)
    cluster.producer.flush()
    assert "too large" in refusal(f"{line} --exit-at-end --model majority --config settings")
    assert saved().n_rows == 0


def test_secrets_reach_neither_the_log_nor_the_folder(cluster, topics, capfd):
    rows, _, line = topics
    cluster.send(rows, RECORDS[:10])
    Path("settings").write_text("\ufeff# production\r\nsasl.password = hunter2=#\r\ndebug=conf,security\r\n")
    said = command(f"{line} --exit-at-end --model majority --config settings")
    assert "sasl.password" in said
    for mistake in (
        "sasl.password hunter2",
        "hunter2==",
        "sasl.jaas.config=hunter2",
        "ssl.key.pem=hunter2\nssl.ca.x=1",
    ):
        Path("settings").write_text(mistake)
        said += refusal(f"{line} --config settings")
    assert "hunter2" not in said + "".join(capfd.readouterr())
    assert not any(b"hunter2" in path.read_bytes() for path in Path("state").iterdir())


def test_options_that_cannot_work(topics):
    rows, _, line = topics
    assert "no second use" in refusal(f"{line} --predictions {rows}")
    assert "--brokers" in refusal("kafka --rows rows --checkpoint state")
