"""The options of `wych kafka`. Their docstring is its help, so this loads nothing heavy."""

import re
from dataclasses import dataclass
from pathlib import Path

from wych.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class KafkaOptions:
    """The cluster and its topics.

    Parameters
    ----------
    rows
        The topic of rows, which may carry their labels.
    labels
        A topic of labels by id.
    predictions
        The topic for predictions. The default is ROWS.predictions.
    events
        The topic for drift, novel classes and changes of schema. The default is ROWS.events.
    dead_letters
        The topic for messages that cannot be used. The default is ROWS.dead-letters.
    brokers
        Addresses as host:port, separated by commas, unless the --config file has bootstrap.servers.
    config
        A file of librdkafka settings, such as those of TLS and SASL, with a name=value on each line.
    schema_registry
        The URL of a schema registry, to read Avro and JSON Schema messages.
    max_dead_letters
        Stop after this many messages in a row of one topic that cannot be used. The default is 1,000.
    exit_at_end
        Stop once every partition has been read to its end.
    """

    rows: str
    labels: str | None = None
    predictions: str = ""
    events: str = ""
    dead_letters: str = ""
    brokers: str | None = None
    config: Path | None = None
    schema_registry: str | None = None
    max_dead_letters: int = 1000
    exit_at_end: bool = False

    def __post_init__(self) -> None:
        for name in ("predictions", "events", "dead_letters"):
            vars(self)[name] = getattr(self, name) or f"{self.rows}.{name.replace('_', '-')}"
        for topic in (*self.inputs, *self.outputs):
            if not re.fullmatch(r"[\w.-]{1,249}", topic, re.ASCII):
                raise UsageError(f"{topic!r} cannot name a topic. Use letters, digits, '.', '_' and '-'.")
        if self.max_dead_letters < 1:
            raise UsageError("--max-dead-letters must be 1 or more.")
        if self.rows == self.labels or set(self.inputs) & set(self.outputs):
            raise UsageError("a topic that is read can have no second use. Rows may carry their own labels.")

    @property
    def inputs(self) -> list[str]:
        return [self.rows, self.labels] if self.labels else [self.rows]

    @property
    def outputs(self) -> list[str]:
        return [self.predictions, self.events, self.dead_letters]
