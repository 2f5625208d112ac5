"""From the input topics through the job to the output topics."""

from collections.abc import Callable
from contextlib import closing
from itertools import compress
from typing import Any

from confluent_kafka import KafkaException
from pydantic_core import from_json

from wych.connect.kafka.clients import Clients
from wych.connect.kafka.inputs import Inputs, Offsets, Stamped
from wych.connect.kafka.options import KafkaOptions
from wych.core.state import Tree
from wych.errors import DataError, UsageError, WychError
from wych.runtime.durable import DurableJob
from wych.runtime.options import LiveOptions
from wych.runtime.records import Outcome, Records, TaskInDoubt
from wych.runtime.signals import Signals
from wych.runtime.wire import dump, parse

_PART_BYTES = 3_000_000  # of the messages that are played together, which keeps wide rows under MAX_CELLS
_MOST_IN_PART = 3000
_SAMPLING = 97  # A prime, so that rows and labels that take turns are both sampled.
_LETTER_BYTES = 500_000  # With its headers, a message near the broker's limit would not fit again.


class Bridge(DurableJob):
    """A checkpoint holds the model and the offsets, and is saved only once all outputs are delivered.

    The topics are the real journal. The one in the folder only tells a rollback how far they were read.
    """

    command = "kafka"

    def __init__(self, options: LiveOptions, topics: KafkaOptions, say: Callable[[str], None]) -> None:
        super().__init__(options)
        self.topics, self._say = topics, say
        self.offsets: Offsets = {}
        self.n_dead = 0
        self.clients = Clients(topics, say)
        self._failures: list[str] = []
        self._producer = self.clients.producer(
            lambda error, message: self._failures.append(f"{message.topic()!r}: {error.str()}")
        )

    def _front_state(self) -> tuple[Tree, Tree]:
        return {}, {"offsets": [[*place, offset] for place, offset in self.offsets.items()]}

    def _restore_front(self, undone: Tree, left: Tree) -> None:
        for topic, partition, offset in left["offsets"]:
            self.offsets[topic, partition] = max(offset, self.offsets.get((topic, partition), 0))

    def _replay_entry(self, entry: bytes, rolled_back: bool) -> None:
        if rolled_back:
            self._restore_front({}, from_json(entry))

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
                if self.unsaved and (ending or self.checkpoints.due):
                    self.save()
                    inputs.commit()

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
        for part in _parts(stamped):
            if (records := self._read_alike(part)) is None:
                records, part = self._read_each(part)
            if part:
                arrivals, _, messages = map(list, zip(*part, strict=True))
                self._play(self.form.stamped(records, arrivals), messages)
        for event in self.events_since(n_events):
            self._send(self.topics.events, dump(event), b"wych")  # One key keeps them in order.
        self.journal.append(dump(self._front_state()[1]))

    def _read_alike(self, stamped: list[Stamped]) -> Records | None:
        try:
            values = [
                dump(self._read(m, True)) if is_label else m.value() or b"" for _, is_label, m in stamped
            ]
            sample = [from_json(value) for value in values[::_SAMPLING]]
        except ValueError:
            return None
        records = self.form.read_alike(self.job, b"[%b]" % b",".join(values), sample)
        return records if records and len(records.rows) == len(values) else None

    def _read_each(self, stamped: list[Stamped]) -> tuple[Records, list[Stamped]]:
        rows, readable = [], []
        for entry in stamped:
            _, is_label, message = entry
            try:
                rows.append(self._read(message, is_label))
                readable.append(entry)
            except DataError as error:
                self._bury(message, error)
        return self.form.take_apart(self.job, rows), readable

    def _read(self, message: Any, is_label: bool) -> dict[str, Any]:
        """Of a label, keep only what it needs, so that no other field makes it a row."""
        record, form = parse(message.value() or b""), self.form
        if type(record) is not dict:
            raise DataError("this is a list", cure="Send each object as a message of its own.")
        if not is_label:
            return record
        if record.get(form.id) is None:
            cure = "If it has another name, start with --id NAME."
            raise DataError("the id is missing", cure=cure, column=form.id)
        if form.presence(self.job)[record.get(form.target)] != 0:
            cure = "If it has another name, start with --target NAME."
            raise DataError("the label is missing", cure=cure, column=form.target)
        return {name: record[name] for name in form.names if name in record}

    def _play(self, records: Records, messages: list[Any]) -> None:
        """Apply the records. If they are refused, halve them until each fault stands alone."""
        try:
            outcome = self.form.play(self.job, records, self.options.probabilities)
        except TaskInDoubt as error:
            raise UsageError(f"{error.cause}. {error.cure}") from None
        except DataError as error:
            if len(messages) == 1:
                self._bury(messages[0], error)
                return
            for half in (slice(len(messages) // 2), slice(len(messages) // 2, None)):
                self._play(Records._make(column[half] for column in records), messages[half])
            return
        self._reply(outcome, messages)

    def _reply(self, outcome: Outcome, messages: list[Any]) -> None:
        topic, rows = self.topics.predictions, compress(messages, outcome.is_row.tolist())
        for reply, message in zip(outcome.replies(), rows, strict=True):
            reply["partition"], reply["offset"] = message.partition(), message.offset()
            self._send(topic, dump(reply), message.key())

    def _bury(self, message: Any, error: DataError) -> None:
        error.row, value = None, message.value()
        facts = {
            "error": error,
            "topic": message.topic(),
            "partition": message.partition(),
            "offset": message.offset(),
        }
        headers = {f"wych-{name}": str(fact)[:2000] for name, fact in facts.items()}
        self._send(self.topics.dead_letters, value and value[:_LETTER_BYTES], message.key(), headers=headers)
        self.n_dead += 1
        if self.n_dead.bit_count() == 1:  # ever more rarely
            where = f"{message.topic()}, partition {message.partition()}, offset {message.offset()}"
            self._say(f"Dead letter {self.n_dead:,}, from {where}: {error}")

    def _send(self, topic: str, value: bytes | None, key: bytes | None, **more: Any) -> None:
        while True:
            try:
                return self._producer.produce(topic, value, key, **more)
            except BufferError:
                self._producer.poll(0.05)
                self._check_deliveries()


def _parts(stamped: list[Stamped]) -> list[list[Stamped]]:
    longest = max(len(message) for _, _, message in stamped[::_SAMPLING])
    size = _PART_BYTES // max(longest, _PART_BYTES // _MOST_IN_PART) or 1
    return [stamped[start : start + size] for start in range(0, len(stamped), size)]


def run(options: LiveOptions, topics: KafkaOptions, say: Callable[[str], None]) -> Bridge:
    bridge = Bridge(options, topics, say)
    try:
        with bridge, Signals() as signals:
            bridge.run(signals)
    except KafkaException as error:
        raise WychError(f"Kafka refused: {bridge.clients.hide(error.args[0].str())}.") from None
    return bridge
