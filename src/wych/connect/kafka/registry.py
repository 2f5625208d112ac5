"""Read Avro and JSON Schema messages with confluent-kafka's deserialisers."""

import struct
from collections.abc import Callable
from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from confluent_kafka.serialization import MessageField, SerializationContext, SerializationError

from wych.connect.kafka.clients import PATIENCE, Clients
from wych.connect.kafka.messages import NeedsRegistry
from wych.errors import DataError, UsageError, WychError


class Registry:
    """A fault of the message raises `DataError`. A fault of the registry raises another `WychError`."""

    def __init__(self, clients: Clients) -> None:
        self._hide = clients.hide
        settings: dict[str, Any] = {"timeout": PATIENCE} | {
            name: int(value) if value.isdigit() and "auth" not in name and "ssl" not in name else value
            for name, value in clients.registry_settings.items()
            if name != "basic.auth.credentials.source"  # Java needs it, and this client refuses it.
        }
        try:
            self._client = SchemaRegistryClient(settings)
        except (ValueError, TypeError, OSError) as error:
            raise UsageError(
                f"the schema registry's settings cannot work: {self._hide(str(error))}."
            ) from None
        naming = {"subject.name.strategy": topic_subject_name_strategy}
        # The producer has validated its JSON. Doing so again could fetch any address that a schema names.
        self._deserialisers: dict[str, Callable[..., Any]] = {
            "AVRO": AvroDeserializer(self._client, conf=naming),
            "JSON": JSONDeserializer(
                None, schema_registry_client=self._client, conf=naming | {"validate": False}
            ),
        }
        self._types: dict[Any, str | None] = {}  # by the schema's id, None if the registry lacks it

    def deserialise(self, topic: str, framed: bytes) -> Any:
        """Read a value that starts with its schema's id."""
        try:
            (schema := SchemaId("AVRO")).from_bytes(BytesIO(framed))
        except (SerializationError, ValueError, struct.error):
            raise DataError("this is neither JSON nor in a schema registry's framing") from None
        if (name := schema.guid or schema.id) not in self._types:
            self._types[name] = self._look_up(schema, f"{topic}-value")
        if (kind := self._types[name]) is None:
            raise NeedsRegistry(f"the registry has no schema {name}", cure="Check --schema-registry.")
        if kind not in self._deserialisers:
            raise NeedsRegistry(f"this is {kind.title()}", cure="wych reads JSON, Avro and JSON Schema.")
        try:
            return self._deserialisers[kind](framed, SerializationContext(topic, MessageField.VALUE))
        except Exception as error:  # Damaged Avro fails in many ways.
            if isinstance(error, SchemaRegistryError) or hasattr(type(error), "request"):  # or HTTP did
                raise self._unavailable(error) from None
            raise DataError(f"this does not fit its schema {name} ({type(error).__name__})") from None

    def _look_up(self, schema: SchemaId, subject: str) -> str | None:
        try:
            if schema.id is None:
                return self._client.get_schema_by_guid(str(schema.guid)).schema_type or "AVRO"
            return self._client.get_schema(schema.id, subject).schema_type or "AVRO"
        except Exception as error:  # The HTTP library, and so its errors, differ between releases.
            if isinstance(error, SchemaRegistryError) and error.http_status_code == 404:
                return None
            raise self._unavailable(error) from None

    def _unavailable(self, error: Exception) -> WychError:
        return WychError(
            f"cannot use the schema registry: {self._hide(str(error))}. "
            "Check its address and settings. The same command goes on from the last checkpoint."
        )
