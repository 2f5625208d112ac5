"""Kill `wych serve` and `wych kafka` at random moments (the argument; 30 times each)."""

import random
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer

import wych
from benchmarks.live import records, request, send, serving, started, summary
from benchmarks.timed_command import print_table
from tests.connect.cluster import Cluster
from wych.persist.checkpoints import list_checkpoints

OFTEN = "--checkpoint-every", 0  # so that many kills fall within a checkpoint


def service(folder, n_kills, draw, rows):
    """Requests of 5 rows, known by turns by key or by ids. After a kill, the latest are sent again."""
    requests, acknowledged, lost = [], set(), 0

    def stream(first):
        yield from requests[first:]
        while True:
            n = len(requests)
            batch = [rows[at % len(rows)] | ({"id": at} if n % 2 else {}) for at in range(5 * n, 5 * n + 5)]
            requests.append(request("/learn", batch, key=None if n % 2 else f"batch {n}"))
            yield requests[-1]

    def first_to_retry():
        return max(min(set(range(len(requests) + 1)) - acknowledged) - 50, 0)

    for _ in range(n_kills):
        with serving(folder, *OFTEN) as server:
            lost += max(5 * len(acknowledged) - summary(server.port)["rows"], 0)
            Timer(draw.uniform(0, 0.4), server.kill).start()
            first = first_to_retry()
            acknowledged |= {first + at for at in send(server.port, stream(first), 8)}
    with serving(folder) as server:
        send(server.port, requests[first_to_retry() :])
        surplus = summary(server.port)["rows"] - 5 * len(requests)
    title = f"the service, killed {n_kills} times in {5 * len(requests):,} rows"
    yield f"{title}: acknowledged rows lost", str(lost + max(-surplus, 0)), "0"
    yield f"{title}: rows learned twice", str(max(surplus, 0)), "0"


def consumer(folder, n_kills, draw, rows):
    cluster, step = Cluster(), len(rows) // n_kills
    topic, labels = cluster.topic(), cluster.topic()
    arguments = (
        "kafka",
        "--brokers",
        cluster.address,
        "--rows",
        topic,
        "--labels",
        labels,
        "--target",
        "target",
    )
    for life in range(n_kills):
        span = range(life * step, (life + 1) * step)
        cluster.send(topic, [rows[n] | {"id": n, "target": None} for n in span], partition=life % 4)
        cluster.send(labels, [{"id": n, "target": rows[n]["target"]} for n in span], partition=life % 3)
        with started(*arguments, "--checkpoint", folder, *OFTEN):
            time.sleep(draw.uniform(0, 0.3))
    with started(*arguments, "--checkpoint", folder, "--exit-at-end") as last:
        assert last.wait() == 0
    job, n_rows = wych.load(list_checkpoints(folder)[-1].path), n_kills * step
    counts, answered = (
        job.summary()["labels"],
        {answer["id"] for answer in cluster.read(f"{topic}.predictions")},
    )
    title = f"Kafka, killed {n_kills} times in {n_rows:,} rows"
    yield f"{title}: labels or predictions lost", str(2 * n_rows - counts["joined"] - len(answered)), "0"
    yield f"{title}: rows or labels applied twice", str(job.n_rows - n_rows + counts["duplicate"]), "0"


def figures(root, n_kills):
    for front in (service, consumer):
        yield from front(root / front.__name__, n_kills, random.Random(0), records("elec2"))


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        print_table(figures(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 30))
