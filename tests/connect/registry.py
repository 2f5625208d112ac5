"""A stand-in for a schema registry, on loopback. Messages come from confluent-kafka's own serialisers."""

import base64
import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from confluent_kafka import schema_registry
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        number = len(self.server.schemas) + 1
        self.server.schemas.append(schema | {"id": number, "guid": str(uuid.UUID(int=number))})
        self._reply(200, self.server.schemas[-1])

    def do_GET(self):
        offered = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        name = urlsplit(self.path).path.rpartition("/")[2]
        found = [schema for schema in self.server.schemas if name in (str(schema["id"]), schema["guid"])]
        if self.server.password and offered != f"me:{self.server.password}":
            self._reply(401, {"error_code": 401, "message": "Unauthorized"})
        elif found:
            self._reply(200, found[0])
        else:
            self._reply(404, {"error_code": 40403, "message": "Schema not found"})

    def _reply(self, status, value):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


class _Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.schemas, self.password, self.url = [], None, f"http://127.0.0.1:{self.server_port}"

    def send(self, cluster, topic, records, kind, fields, in_header=False):
        """Produce records as "AVRO" or "JSON". `fields` maps names to Avro's types."""
        client = schema_registry.SchemaRegistryClient({"url": self.url})
        settings = {"subject.name.strategy": schema_registry.topic_subject_name_strategy}
        if in_header:
            settings["schema.id.serializer"] = schema_registry.header_schema_id_serializer
        if kind == "AVRO":
            schema = {
                "type": "record",
                "name": "Row",
                "fields": [{"name": n, "type": t} for n, t in fields.items()],
            }
            serialise = AvroSerializer(client, json.dumps(schema), conf=settings)
        else:
            schema = {"type": "object", "title": "Row", "required": list(fields)}
            serialise = JSONSerializer(json.dumps(schema), client, conf=settings)
        for record in records:
            context = SerializationContext(topic, MessageField.VALUE, [])
            cluster.producer.produce(topic, serialise(record, context), partition=0, headers=context.headers)
        assert cluster.producer.flush(30) == 0


@contextmanager
def registry():
    with _Registry() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
