"""Messages that cannot be used: when they are passed on, and when they stop the process."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Any

from wych.connect.kafka.inputs import Offsets
from wych.connect.kafka.messages import NeedsRegistry
from wych.connect.kafka.options import KafkaOptions
from wych.errors import DataError, WychError

_LETTER_BYTES = 500_000  # With its headers, a message near the broker's limit would not fit again.


class DeadLetters:
    """Until a topic has given this run a usable message, its faults may be those of the command.

    So they are held back, and the saved offsets stay before them.
    """

    def __init__(self, topics: KafkaOptions, send: Callable[..., None], say: Callable[[str], None]) -> None:
        self._topics, self._send, self._say = topics, send, say
        self.n_sent = 0
        self._usable: set[str] = set()  # topics
        self._held: list[tuple[Any, DataError]] = []
        self._in_a_row: Counter[str] = Counter()
        self._latest: dict[str, str] = {}  # each topic's latest fault

    def add(self, message: Any, error: DataError) -> None:
        error.row, topic = None, message.topic()
        self._in_a_row[topic] += 1
        self._latest[topic] = f"{_place(message)}: {error}"
        if topic in self._usable:
            self._pass_on(message, error)
        else:
            self._held.append((message, error.with_traceback(None)))

    def note_usable(self, topics: Iterable[str]) -> None:
        """Take note that these topics have just given a message that was used."""
        for topic in topics:
            self._in_a_row[topic] = 0
            self._usable.add(topic)
        self._release(self._usable)

    def limit(self, offsets: Offsets) -> Offsets:
        """Move offsets back to the first messages that are held."""
        firsts: Offsets = {}
        for message, _ in self._held:
            place = message.topic(), message.partition()
            firsts[place] = min(message.offset(), firsts.get(place, message.offset()))
        return offsets | firsts

    def reason_to_stop(self, caught_up: bool, ending: bool, is_new: bool) -> WychError | None:
        """Judge the faults so far.

        Parameters
        ----------
        caught_up
            Whether all partitions have been read to their ends.
        ending
            Whether the run is about to end.
        is_new
            Whether the job has never had a record. An older one waits out a few bad messages.
        """
        for topic, count in self._in_a_row.items():
            if count >= self._topics.max_dead_letters:
                return WychError(
                    f"{count:,} messages in a row could not be used. The last was from {self._latest[topic]} "
                    "To pass them on as dead letters, raise --max-dead-letters."
                )
        if not (caught_up or ending):
            return None
        for message, error in self._held:
            if (not self._usable and (ending or is_new)) or isinstance(error, NeedsRegistry):
                first = f"The first was from {_place(message)}: {error}"
                return WychError(f"no message of {message.topic()!r} could be used. {first}")
        if self._usable:
            self._release(self._topics.inputs)
        return None

    def _release(self, topics: Collection[str]) -> None:
        held, self._held = self._held, []
        for message, error in held:
            if message.topic() in topics:
                self._pass_on(message, error)
            else:
                self._held.append((message, error))

    def _pass_on(self, message: Any, error: DataError) -> None:
        facts = {
            "error": error,
            "topic": message.topic(),
            "partition": message.partition(),
            "offset": message.offset(),
        }
        headers = {f"wych-{name}": str(fact)[:2000] for name, fact in facts.items()}
        self._send(self._topics.dead_letters, message.value()[:_LETTER_BYTES], message.key(), headers=headers)
        self.n_sent += 1
        if self.n_sent.bit_count() == 1:  # ever more rarely
            self._say(f"Dead letter {self.n_sent:,}, from {_place(message)}: {error}")


def _place(message: Any) -> str:
    return f"{message.topic()}, partition {message.partition()}, offset {message.offset()}"
