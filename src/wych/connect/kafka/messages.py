"""Give a message's record as plain JSON, whichever way it was serialised."""

import base64
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec

from wych.errors import DataError
from wych.runtime.records import dump

_SCHEMA_HEADER = "__value_schema_id"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class NeedsRegistry(DataError):
    """The message may be sound, and the command at fault."""


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    """What Kafka Connect's JSON converter writes."""

    schema: dict[str, Any] | None
    payload: dict[str, Any] | None


def as_json(message: Any, deserialise: Callable[[str, bytes], Any] | None) -> bytes | None:
    """Return a message's record as JSON text, or None for a tombstone.

    Parameters
    ----------
    deserialise
        Reads a topic's value that starts with its schema's id, if there is a registry.
    """
    if (value := message.value()) is None:
        return None
    if framed := _framed(value, message):
        if deserialise:
            return dump(deserialise(message.topic(), framed))
        form = "JSON Schema" if value[5:6] == b"{" and value.endswith(b"}") else "Avro (or Protobuf)"
        raise NeedsRegistry(
            f"this is {form} in a schema registry's framing", cure="Add --schema-registry URL."
        )
    if envelope := _envelope_of(value):
        return None if envelope.payload is None else _unwrapped(envelope)
    return value.strip()


def _envelope_of(value: bytes) -> _Envelope | None:
    if b'"payload"' in value:
        with suppress(ValueError, RecursionError):  # Then it is a record like any other.
            envelope = msgspec.json.decode(value, type=_Envelope)
            if envelope.schema is None or envelope.schema.get("type") == "struct":
                return envelope
    return None


def _framed(value: bytes, message: Any) -> bytes | None:
    """Give the value after its schema's id, which may have come in a header. None if it names no schema."""
    if value[:1] == b"{" and value[-1:] == b"}":
        return None  # With a schema's id in a header, JSON is plain JSON still.
    if schema_id := dict(message.headers() or ()).get(_SCHEMA_HEADER):
        return schema_id + value
    return value if value[:1] in (b"\0", b"\1") and len(value) > 5 else None


def _unwrapped(envelope: _Envelope) -> bytes:
    try:
        return dump(_decoded(envelope.payload, envelope.schema or {}))
    except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError):
        raise DataError(
            "the payload does not fit its schema", cure="Check the connector's converter."
        ) from None


def _decoded(value: Any, schema: dict[str, Any]) -> Any:
    """Undo Connect's encodings of decimals, dates and times, which would pass for words and plain numbers."""
    if isinstance(value, dict):
        fields = {field["field"]: field for field in schema.get("fields", ())}
        return {name: _decoded(inner, fields.get(name, {})) for name, inner in value.items()}
    match schema.get("name", "").removeprefix("org.apache.kafka.connect.data."), value:
        case "Decimal", str():
            digits = int.from_bytes(base64.b64decode(value), signed=True)
            return Decimal(digits).scaleb(-int(schema["parameters"]["scale"]))
        case "Timestamp", int():
            return _EPOCH + timedelta(milliseconds=value)
        case "Date", int():
            return _EPOCH.date() + timedelta(days=value)
    return value
