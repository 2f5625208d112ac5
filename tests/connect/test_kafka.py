import base64
import os
import subprocess
import time
from pathlib import Path

import pytest

import wych
from tests.cli.command import plain_records, process, refusal
from tests.cli.command import wych as command
from tests.connect.cluster import Cluster
from wych.connect.kafka import bridge, inputs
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
    answers = sorted(cluster.read(f"{rows}.predictions"), key=lambda answer: answer["offset"])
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
    command(f"{line} --exit-at-end --model majority --waiting-mb 0.02")
    counts = saved().summary()["labels"]
    assert counts["waiting_limit"] < 100 and (counts["joined"], counts["expired_rows"]) == (1995, 0)


def test_the_size_of_the_parts_changes_no_answer(cluster, topics, monkeypatch):
    rows, _, line = topics
    cluster.send(rows, RECORDS)
    for n_bytes in (5000, 40_000, 3_000_000):
        monkeypatch.setattr(bridge, "_PART_BYTES", n_bytes)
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
    answers = sorted(cluster.read(f"{rows}.predictions"), key=lambda answer: answer["offset"])
    assert [answer["prediction"] for answer in answers] == [None, "hi", "hi"]


def test_unusable_messages_become_dead_letters(cluster, topics):
    rows, labels, line = topics
    bad = [b"\xff\x00", b"[{}]", None, b'{"a": 1, "y": "off"}', b"x" * 999_900]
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
    with process(f"{line} --checkpoint-every 1000", stderr=subprocess.DEVNULL) as consumer:
        try:
            wait_for(lambda: b"150" in Path("state/000002.journal").read_bytes()[9:])
        finally:
            consumer.kill()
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
