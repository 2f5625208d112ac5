"""Time `wych kafka` on a backlog in librdkafka's mock cluster, until all is delivered and saved."""

import time
from tempfile import TemporaryDirectory

from benchmarks.live import records, run_speed, started
from benchmarks.timed_command import print_table
from tests.connect.cluster import Cluster


def figures():
    cluster = Cluster()
    for name in ("elec2", "covertype", "kdd99_tenth"):
        rows, usual, topic = records(name), run_speed(name), cluster.topic()
        for partition in range(4):
            cluster.send(topic, rows[partition::4], range(1 + partition, 1 + len(rows), 4), partition)
        arguments = (
            "--brokers",
            cluster.address,
            "--rows",
            topic,
            "--target",
            "target",
            "--task",
            "classification",
        )
        with (
            TemporaryDirectory() as folder,
            started("kafka", *arguments, "--checkpoint", folder, "--exit-at-end") as consumer,
        ):
            began = time.perf_counter()
            assert f"Saved after {len(rows):,} rows" in (said := consumer.stderr.readline()), said
            speed = len(rows) / (time.perf_counter() - began)
        figure = f"{speed / usual:.2f} ({speed:,.0f} against {usual:,.0f} rows/s)"
        yield f"Kafka, {name} in 4 partitions, as a share of `wych run`", figure, "≥ 0.4"


if __name__ == "__main__":
    print_table(figures())
