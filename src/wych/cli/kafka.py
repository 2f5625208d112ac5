"""`wych kafka`."""

from typing import Annotated

from cyclopts import Parameter

from wych.cli.options import Live
from wych.cli.terminal import say
from wych.connect.kafka.options import KafkaOptions
from wych.errors import import_extra


def kafka(*, topics: Annotated[KafkaOptions, Parameter(name="*")], options: Live) -> None:
    """Predict the rows of a Kafka topic, and learn from their labels. Each message is one record."""
    from wych.report.words import label_fates

    consumer = import_extra("wych.connect.kafka.consumer", "kafka").run(options, topics, say)
    summary = consumer.job.summary()
    scored = [f"{summary['scored']:,} scored"] if summary["scored"] else []
    counts = [f"{consumer.job.n_rows:,} rows", *scored, *label_fates(summary)]
    say(f"Saved after {', '.join(counts)}. This run sent {consumer.dead_letters.n_sent:,} dead letters.")
