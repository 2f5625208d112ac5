"""Describe /predict and /learn for the model that is being served, as it is now."""

import json
import math
from datetime import UTC, datetime
from typing import Any

from wych.read.json import Record, tabulate
from wych.runtime.records import FATES, MAX_LABEL, dump
from wych.runtime.startup import used_columns
from wych.serve.batcher import MAX_ROWS, RequestBatcher

Schema = dict[str, Any]

_MOST_COLUMNS = 100
_EXAMPLE_ID = "example-1"
_EXAMPLE_CELLS = {"number": 1, "category": "a", "text": "a few words", "tags": ["a", "b"]}
_SCALAR = {"type": ["string", "number", "boolean", "null"]}
_ERROR = {
    "type": "object",
    "properties": {
        "cause": {"type": "string"},
        "cure": {"type": "string"},
        "row": {"type": ["integer", "null"], "description": "Counts from 0."},
        "column": {"type": ["string", "null"]},
    },
    "required": ["cause", "cure", "row", "column"],
}
REFUSAL = {
    "description": "Refused, and nothing changed.",
    "content": {"application/json": {"schema": {"type": "object", "properties": {"error": _ERROR}}}},
}


def describe_calls(batcher: RequestBatcher) -> dict[str, Schema]:
    """Give the request bodies and replies of the two operations, by path.

    The example of a label is the model's own answer, so that sending it teaches nothing new.
    """
    job, reader, row = batcher.job, batcher.reader, _example_row(batcher)
    (answer,) = json.loads(dump(reader.predict(job, tabulate([row]), batcher.options.probabilities)))
    named, label = {reader.id: _EXAMPLE_ID}, {reader.target: answer["prediction"]}
    rows = {"a row that waits for its label": named | row}
    labelled = {"the label of a waiting row": named | label}
    if not job.settings.label_timeout:  # With one, every record needs an id.
        rows, labelled = {"a row": row} | rows, labelled | {"a row with its label": row | label}
    fields = {name: {"description": "A feature."} for name in row} | {reader.id: _SCALAR}
    labels = {reader.target: {"type": ["string", "number", "boolean"], "maxLength": MAX_LABEL}}
    answers = {"type": "object", "properties": {name: {} for name in answer}, "required": ["prediction"]}
    counts = {
        "type": "object",
        "properties": {fate: {"type": "integer"} for fate in FATES},
        "required": FATES,
    }
    return {
        "/predict": _operation({"properties": fields}, rows, _one_or_list(answers), answer),
        "/learn": _operation(
            {"properties": fields | labels, "required": [reader.target]},
            labelled,
            counts,
            dict.fromkeys(FATES, 0) | {"learned": 1},
        ),
    }


def _example_row(batcher: RequestBatcher) -> Record:
    job, reader = batcher.job, batcher.reader
    # A later time than the stream's would end the waits of real rows.
    seconds = job.clock if math.isfinite(job.clock) and 0 <= job.clock < 1e11 else 0
    moment = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
    used = used_columns(job)
    row = {}
    for column in [column for column in job.columns.describe() if column["name"] in used][:_MOST_COLUMNS]:
        cell = moment if column["role"] == "time" else _EXAMPLE_CELLS.get(column["role"])
        row[column["name"]] = next(iter(column["categories"].values()), cell)
    row = row or {"amount": 12.5}
    if reader.time:
        row[reader.time] = job.clock if row.get(reader.time) == 1 and math.isfinite(job.clock) else moment
    return row


def _one_or_list(schema: Schema) -> Schema:
    return {"oneOf": [schema, {"type": "array", "items": schema, "maxItems": MAX_ROWS}]}


def _operation(record: Schema, examples: dict[str, Record], reply: Schema, example_reply: Any) -> Schema:
    body = {
        "schema": _one_or_list({"type": "object"} | record),
        "examples": {title: {"value": value} for title, value in examples.items()},
    }
    content = {"application/json": {"schema": reply, "example": example_reply}}
    return {
        "requestBody": {"required": True, "content": {"application/json": body}},
        "responses": {"200": {"description": "Done.", "content": content}, "4XX": REFUSAL, "5XX": REFUSAL},
    }
