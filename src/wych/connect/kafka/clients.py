"""Make Kafka clients from the user's settings, and keep their secrets out of every message."""

import logging
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer

from wych.connect.kafka.options import KafkaOptions
from wych.errors import UsageError, WychError

_SETTING = re.compile(
    r"([a-z][a-z0-9_]*(?:\.[a-z0-9_]+)+|debug|acks|retries|partitioner|log_level)\s*=\s*(.*)"
)
_SECRET = re.compile("password|passphrase|secret|username|token|pem|config|key$|user.info")
_OF_THE_REGISTRY = ("schema.registry.", "basic.auth.", "bearer.auth.")
PATIENCE = 15  # seconds
# The promises rest on these.
_CONSUMER = {"enable.auto.commit": False, "enable.partition.eof": True}
_PRODUCER = {"enable.idempotence": True, "delivery.report.only.error": True}


def read_settings(path: Path) -> dict[str, str]:
    settings = {}
    for number, line in enumerate(map(str.strip, path.read_text("utf-8-sig", "replace").split("\n")), 1):
        if match := _SETTING.fullmatch(line):
            settings[match[1]] = match[2]
        elif line and not line.startswith("#"):  # It may be part of a secret, so it is not quoted.
            raise UsageError(f"{path}, line {number} is not a setting. Write it as name=value.")
    return settings


class Clients(logging.Handler):
    """Makes the consumer and the producer, and passes their logs on to `say`."""

    def __init__(self, options: KafkaOptions, say: Callable[[str], None]) -> None:
        super().__init__()
        self._options, self._say = options, say
        self._quiet_until = 0.0
        self.settings = read_settings(options.config) if options.config else {}
        if options.brokers:
            self.settings["bootstrap.servers"] = options.brokers
        if not self.settings.get("bootstrap.servers"):
            raise UsageError(
                "name the cluster with --brokers HOST:PORT, or as bootstrap.servers in --config."
            )
        if options.schema_registry:
            self.settings["schema.registry.url"] = options.schema_registry
        secrets = [value for name, value in self.settings.items() if value and _SECRET.search(name)]
        secrets += re.findall("//([^/,]+)@", self.settings.get("schema.registry.url", ""))
        self._secrets = sorted(secrets, key=len, reverse=True)
        self.registry_settings = {
            name.removeprefix("schema.registry."): self.settings.pop(name)
            for name in list(self.settings)
            if name.startswith(_OF_THE_REGISTRY)
        }

    def hide(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        kind = message.partition(" ")[0]
        if kind == "FAIL":
            self.warn(message)
        elif kind != "CONFWARN":  # Each client remarks on the other's settings.
            self._say(f"kafka: {self.hide(message)}")

    def warn(self, message: str) -> None:
        """Tell of a passing fault, but not often, as an outage fails many times a second."""
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + 10
            self._say(f"kafka: {self.hide(message)}")

    def consumer(self) -> Any:
        defaults = {
            "group.id": f"wych-{self._options.rows}",
            "auto.offset.reset": "error",
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 100,
        }
        if self.settings.get("group.protocol") != "consumer":  # Under that protocol the broker sets it.
            defaults["session.timeout.ms"] = 6000  # It ends the wait for a last commit during an outage.
        return self._make(Consumer, defaults | self.settings | _CONSUMER)

    def producer(self, on_failure: Callable[[Any, Any], None]) -> Any:
        # Java's producers hash keys this way, so a prediction lands in the partition of its row.
        defaults = {"partitioner": "murmur2_random"}
        return self._make(Producer, defaults | self.settings | _PRODUCER | {"on_delivery": on_failure})

    def _make(self, kind: Any, settings: dict[str, Any]) -> Any:
        logger = logging.Logger("kafka")
        logger.addHandler(self)
        try:
            return kind(
                {"client.id": "wych", "log_level": 7 if "debug" in settings else 4} | settings, logger=logger
            )
        except KafkaException as error:
            cause = self.hide(error.args[0].str())
            raise UsageError(
                f"the Kafka settings cannot work: {cause}. They are librdkafka's, not Java's."
            ) from None

    def partitions(self, client: Any, topic: str, patience: float = PATIENCE) -> list[int]:
        """List a topic's partitions, waiting a little for one that the cluster is just making."""
        deadline = time.monotonic() + patience / 3
        while True:
            try:
                found = client.list_topics(topic, timeout=patience).topics[topic]
            except KafkaException as error:
                cause = self.hide(error.args[0].str())
                raise WychError(f"cannot reach Kafka: {cause}. Check the brokers and the settings.") from None
            if found.error is None:
                return list(found.partitions)
            if time.monotonic() > deadline:
                raise WychError(
                    f"cannot use the topic {topic!r}: {found.error.str()}. Create it, or allow access."
                )
            time.sleep(0.2)
