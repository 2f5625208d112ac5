"""Responses in JSON."""

from typing import Any

from starlette.responses import Response

from wych.errors import DataError
from wych.runtime.records import dump
from wych.serve.batcher import Refusal


def reply(value: Any, status: int = 200) -> Response:
    return Response(dump(value), status, media_type="application/json")


def refuse(error: DataError | Refusal) -> Response:
    """Give the facts that the command would print, each apart."""
    facts = {name: getattr(error, name, None) for name in ("cause", "cure", "row", "column")}
    response = reply({"error": facts}, error.status if isinstance(error, Refusal) else 422)
    if response.status_code == 401:
        response.headers.append("WWW-Authenticate", "Bearer")
        response.headers.append("WWW-Authenticate", 'Basic realm="wych"')
    return response
