"""Read all partitions of the input topics as one stream, in the order of the messages' timestamps.

Without that order, a consumer that is catching up could read the rows so far ahead of their labels
that they expire, or the other way round.
"""

import math
import time
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition

from wych.connect.kafka.clients import PATIENCE, Clients
from wych.errors import WychError

Offsets = dict[tuple[str, int], int]
"""The next offset of each topic and partition."""

Stamped = tuple[float, bool, Any]
"""A message's time in seconds, whether it is from the labels topic, and the message."""

_BATCH = 9000
_HELD = 20_000  # messages of a partition that is ahead of the others
_HELD_BYTES = 16_000_000
_LOOK_SECONDS = 60  # for new partitions
_FROM_THE_END = ("latest", "largest", "end")
# The client retries after any other error. After these it would wait for good, or skip messages.
_NEED_THE_USER = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE,
    KafkaError._AUTHENTICATION,
    KafkaError._BAD_COMPRESSION,
    KafkaError._BAD_MSG,
    KafkaError._CRIT_SYS_RESOURCE,
    KafkaError._FATAL,
    KafkaError._LOG_TRUNCATION,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError._UNSUPPORTED_FEATURE,
}


@dataclass(slots=True)
class _Partition:
    of_labels: bool
    held: list[Stamped] = field(default_factory=list)
    held_bytes: int = 0
    time: float = -math.inf  # of its newest message
    at_end: bool = False
    paused: bool = False


class Inputs:
    """Partitions are assigned, not subscribed to: one model reads them all, from its own offsets."""

    def __init__(self, clients: Clients, topics: list[str], offsets: Offsets) -> None:
        self._clients, self._topics, self._offsets = clients, topics, offsets
        self._consumer = clients.consumer()
        self._partitions: dict[tuple[str, int], _Partition] = {}
        self._next_look = time.monotonic() + _LOOK_SECONDS
        self._now = 0.0

    def assign(self, patience: float = PATIENCE) -> None:
        """Take up the partitions that are not yet being read."""
        skips = not self._offsets and self._clients.settings.get("auto.offset.reset") in _FROM_THE_END
        for topic in self._topics:
            for number in self._clients.partitions(self._consumer, topic, patience):
                if (place := (topic, number)) in self._partitions:
                    continue
                if skips:
                    _, end = self._consumer.get_watermark_offsets(TopicPartition(*place), patience)
                    self._offsets[place] = end
                start = self._offsets.get(place, OFFSET_BEGINNING)
                self._consumer.incremental_assign([TopicPartition(*place, start)])
                self._partitions[place] = _Partition(of_labels=topic != self._topics[0])

    @property
    def at_end(self) -> bool:
        return all(partition.at_end and not partition.held for partition in self._partitions.values())

    def read(self) -> list[Stamped]:
        """Give the next messages, and move the offsets past them. Waits a moment if there are none."""
        if time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + _LOOK_SECONDS
            with suppress(WychError):  # The clients report an outage, and wait for its end.
                self.assign(patience=2)
        self._hold(self._consumer.consume(_BATCH, 0) or self._consumer.consume(1, 0.1))
        partitions = self._partitions
        horizon = min((one.time for one in partitions.values() if not one.at_end), default=math.inf)
        ready: list[Stamped] = []
        for place, partition in partitions.items():
            if n_ready := bisect_right(partition.held, horizon, key=itemgetter(0)):
                ready += partition.held[:n_ready]
                partition.held_bytes -= sum(len(message) for _, _, message in partition.held[:n_ready])
                del partition.held[:n_ready]
                self._offsets[place] = ready[-1][2].offset() + 1
            self._throttle(place, partition)
        ready.sort(key=itemgetter(0, 1))
        return ready

    def _throttle(self, place: tuple[str, int], partition: _Partition) -> None:
        """Pause a partition that is far ahead of the others, until they have come halfway."""
        fullness = max(len(partition.held) / _HELD, partition.held_bytes / _HELD_BYTES)
        if partition.paused and fullness <= 0.5:
            self._consumer.resume([TopicPartition(*place)])
            partition.paused = False
        elif not partition.paused and fullness > 1:
            self._consumer.pause([TopicPartition(*place)])
            partition.paused = True

    def _hold(self, messages: list[Any]) -> None:
        partitions = self._partitions
        now = self._now = max(self._now, time.time())
        for message in messages:
            if message.error():
                self._handle_error(message)
                continue
            partition = partitions[message.topic(), message.partition()]
            moment = message.timestamp()[1] / 1000
            if moment > partition.time:
                partition.time = moment if moment < now else now  # A wrong clock must not end every wait.
            partition.held.append((partition.time, partition.of_labels, message))
            partition.held_bytes += len(message)
            partition.at_end = False

    def _handle_error(self, message: Any) -> None:
        error, place = message.error(), (message.topic(), message.partition())
        if error.code() == KafkaError._PARTITION_EOF:
            self._partitions[place].at_end = True
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise WychError(
                f"partition {place[1]} of {place[0]!r} no longer has the next message, as it expired or the "
                "topic was made anew. To go on with what it has, put auto.offset.reset=earliest in --config."
            )
        elif error.fatal() or error.code() in _NEED_THE_USER:
            cause = self._clients.hide(error.str())
            raise WychError(f"cannot read {place[0] or self._topics[0]!r}: {cause}.")
        else:
            self._clients.warn(error.str())

    def commit(self, saved: Offsets) -> None:
        """Tell the cluster how far the checkpoint reaches. Only tools that show the lag read this."""
        offsets = [TopicPartition(*place, at) for place, at in saved.items() if place in self._partitions]
        if offsets:
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)

    def close(self) -> None:
        self._consumer.close()
