"""`wych kafka`."""

from typing import Annotated

from cyclopts import Parameter

from wych.cli.options import Live
from wych.cli.terminal import label_fates, say
from wych.connect.kafka.options import KafkaOptions
from wych.errors import import_extra


def kafka(*, topics: Annotated[KafkaOptions, Parameter(name="*")], options: Live) -> None:
    """Predict the rows of a Kafka topic, and learn from their labels. Each message is one JSON object."""
    bridge = import_extra("wych.connect.kafka.bridge", "kafka").run(options, topics, say)
    summary = bridge.job.summary()
    scored = [f"{summary['scored']:,} scored"] if summary["scored"] else []
    counts = [f"{bridge.job.n_rows:,} rows", *scored, *label_fates(summary)]
    say(f"Saved after {', '.join(counts)}. This run sent {bridge.n_dead:,} dead letters.")
