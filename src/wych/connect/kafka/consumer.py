"""From the input topics through the job to the output topics."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from confluent_kafka import KafkaException

from wych.connect.kafka.clients import Clients
from wych.connect.kafka.dead_letters import DeadLetters
from wych.connect.kafka.inputs import Inputs, Offsets, Stamped
from wych.connect.kafka.messages import as_json
from wych.connect.kafka.options import KafkaOptions
from wych.core.state import Tree
from wych.errors import DataError, UsageError, WychError, import_extra
from wych.read.json import decode_lines, load_record
from wych.runtime.durable import DurableJob
from wych.runtime.options import LiveOptions
from wych.runtime.records import Received, TaskInDoubt, apply_apart, dump
from wych.runtime.signals import Signals

_BATCH_BYTES = 3_000_000


class _Incoming(NamedTuple):
    message: Any
    arrival: float
    text: bytes  # its record, as JSON


class KafkaJob(DurableJob):
    """A checkpoint holds the model and the offsets, and is saved only once all outputs are delivered.

    The topics are the real journal. The one in the folder only tells a rollback how far they were read.
    """

    command = "kafka"

    def __init__(self, options: LiveOptions, topics: KafkaOptions, say: Callable[[str], None]) -> None:
        super().__init__(options)
        self.topics, self._say = topics, say
        self.offsets: Offsets = {}
        self.dead_letters = DeadLetters(topics, self._send, say)
        self.clients = Clients(topics, say)
        self._deserialise = None
        if "url" in self.clients.registry_settings:
            registry = import_extra("wych.connect.kafka.registry", "kafka").Registry(self.clients)
            self._deserialise = registry.deserialise
        self._failures: list[str] = []
        self._producer = self.clients.producer(
            lambda error, message: self._failures.append(f"{message.topic()!r}: {error.str()}")
        )

    def _front_state(self) -> tuple[Tree, Tree]:
        offsets = self.dead_letters.limit(self.offsets)
        return {}, {"offsets": [[*place, offset] for place, offset in offsets.items()]}

    def _restore_front(self, undone: Tree, left: Tree) -> None:
        for topic, partition, offset in left["offsets"]:
            self.offsets[topic, partition] = max(offset, self.offsets.get((topic, partition), 0))

    def _replay_entry(self, entry: bytes, rolled_back: bool) -> None:
        if rolled_back:
            self._restore_front({}, json.loads(entry))

    def save(self) -> None:
        while self._producer.flush(1):  # Each message fails after `message.timeout.ms`.
            pass
        self._check_deliveries()
        super().save()

    def _check_deliveries(self) -> None:
        if self._failures:
            cause = self.clients.hide(self._failures[0])
            raise WychError(f"cannot write to {cause}. The same command goes on from the last checkpoint.")

    def run(self, signals: Signals) -> None:
        with closing(Inputs(self.clients, self.topics.inputs, self.offsets)) as inputs:
            self._connect(inputs)
            self._say(f"{self.greeting} Reading {' and '.join(self.topics.inputs)}.")
            ending = False
            while not ending:
                if messages := inputs.read():
                    self._take(messages)
                self._producer.poll(0)
                self._check_deliveries()
                ending = bool(signals.received) or (self.topics.exit_at_end and inputs.at_end)
                n_sent = self.dead_letters.n_sent
                fault = self.dead_letters.reason_to_stop(inputs.at_end, ending, self.is_new)
                if messages or self.dead_letters.n_sent > n_sent:
                    self.journal.append(dump(self._front_state()[1]))
                if self.unsaved and (ending or fault or self.checkpoints.due):
                    self.save()
                    inputs.commit(self.dead_letters.limit(self.offsets))
                if fault:
                    raise fault

    def _connect(self, inputs: Inputs) -> None:
        known = dict(self.offsets)
        try:
            for topic in self.topics.outputs:
                self.clients.partitions(self._producer, topic)
        finally:
            self._producer.poll(0)  # This logs why it could not connect.
        inputs.assign()
        if self.offsets != known:  # It starts from the topics' ends, which a crash must not move.
            self.save()

    def _take(self, stamped: list[Stamped]) -> None:
        n_events = self.job.n_events
        for batch in self._batches(stamped):
            apply_apart(batch, self._apply, self._refuse)
        for event in self.events_since(n_events):
            self._send(self.topics.events, dump(event), b"wych")  # One key keeps them in order.

    def _batches(self, stamped: list[Stamped]) -> Iterator[list[_Incoming]]:
        """Deserialise the messages, and cut them into batches of bounded size."""
        batch, n_bytes = [], 0
        for arrival, is_label, message in stamped:
            try:
                if (text := as_json(message, self._deserialise)) is None:
                    continue
                batch.append(_Incoming(message, arrival, self._label_alone(text) if is_label else text))
            except DataError as error:
                self.dead_letters.add(message, error)
                continue
            if (n_bytes := n_bytes + len(text)) >= _BATCH_BYTES:
                yield batch
                batch, n_bytes = [], 0
        if batch:
            yield batch

    def _label_alone(self, text: bytes) -> bytes:
        """Of a label, keep only what it needs, so that no other field makes it a row."""
        record, reader = load_record(text), self.reader
        if record.get(reader.id) is None:
            cure = "If it has another name, start with --id NAME."
            raise DataError("the id is missing", cure=cure, column=reader.id)
        reader.require_labels(self.job, [record.get(reader.target)])
        return dump({name: record[name] for name in reader.names if name in record})

    def _apply(self, batch: Sequence[_Incoming]) -> None:
        """Give the job all these messages or none, and send their predictions."""
        messages, arrivals, texts = zip(*batch, strict=True)
        rows = decode_lines(texts, self.reader.names)
        if rows.errors or rows.n_read < len(batch):
            raise rows.errors[0] if rows.errors else DataError("the batch has too many cells")
        received = Received(rows, arrivals, lambda: list(map(load_record, texts)))
        probabilities = self.options.probabilities
        replies, _ = self.reader.process(self.job, received, learns=True, probabilities=probabilities)
        self.dead_letters.note_usable({message.topic() for message in messages})
        for reply, message in zip(replies, messages, strict=True):
            if reply is not None:
                reply["partition"], reply["offset"] = message.partition(), message.offset()
                self._send(self.topics.predictions, dump(reply), message.key())

    def _refuse(self, incoming: _Incoming, error: DataError) -> None:
        if isinstance(error, TaskInDoubt):
            raise UsageError(f"{error.cause}. {error.cure}") from None
        self.dead_letters.add(incoming.message, error)

    def _send(self, topic: str, value: bytes | None, key: bytes | None, **more: Any) -> None:
        while True:
            try:
                return self._producer.produce(topic, value, key, **more)
            except BufferError:
                self._producer.poll(0.05)
                self._check_deliveries()


def run(options: LiveOptions, topics: KafkaOptions, say: Callable[[str], None]) -> KafkaJob:
    """Read until a signal comes or, if asked, to the topics' ends. `say` gets the lines of the log."""
    consumer = KafkaJob(options, topics, say)
    try:
        with consumer, Signals() as signals:
            consumer.run(signals)
    except KafkaException as error:
        raise WychError(f"Kafka refused: {consumer.clients.hide(error.args[0].str())}.") from None
    return consumer
