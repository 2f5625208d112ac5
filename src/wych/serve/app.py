"""The routes. Each is `async`, so that only the event loop touches the job."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

import wych
from wych.errors import DataError
from wych.report import render
from wych.runtime.notes import job_notes
from wych.serve.batcher import Refusal, RequestBatcher
from wych.serve.guard import Guard
from wych.serve.metrics import Metrics
from wych.serve.replies import refuse, reply
from wych.serve.retries import digest

MAX_BYTES = 16_000_000
_REPORT_SECONDS = 5


async def _body(request: Request) -> bytes:
    # No form or simple request of a web page can have this type.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(415, "the body must be JSON", "Send Content-Type: application/json.")
    chunks, size = [], 0
    if int(request.headers.get("content-length", 0)) <= MAX_BYTES:
        async for chunk in request.stream():
            chunks.append(chunk)
            if (size := size + len(chunk)) > MAX_BYTES:
                break
        else:
            return b"".join(chunks)
    raise Refusal(413, f"the body is over {MAX_BYTES:,} bytes", "Send smaller batches.")


def _described(example: dict[str, Any], **more: Any) -> dict[str, Any]:
    """Describe a body for OpenAPI alone: checking rows against a schema would cost more than the model."""
    schema = {"oneOf": [{"type": "object"}, {"type": "array", "items": {"type": "object"}}]}
    content = {"application/json": {"schema": schema, "example": example}}
    refused = {
        "description": "Nothing changed. `error` holds the `cause`, a `cure`, the `row` and the `column`."
    }
    return {"requestBody": {"required": True, "content": content}, "responses": {"4XX": refused}, **more}


def make_app(batcher: RequestBatcher, token: bytes | None) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        saving = asyncio.create_task(batcher.keep_saving())
        yield
        saving.cancel()

    app = FastAPIOffline(title="wych", version=wych.__version__, redoc_url=None, lifespan=lifespan)
    metrics, row = Metrics(batcher), {batcher.reader.id: "t1", "amount": 940.0, "country": "NZ"}
    rendering: list[tuple[float, asyncio.Task[str]]] = []

    async def post(request: Request, path: str, key: str | None = None) -> Response:
        started = time.perf_counter()
        try:
            body = await _body(request)
            response = reply(await batcher.submit(path == "/learn", body, digest(key) if key else None))
        except (DataError, Refusal) as error:
            response = refuse(error)
        except ClientDisconnect:
            response = Response(status_code=400)
        metrics.requests.labels(path, response.status_code).observe(time.perf_counter() - started)
        return response

    @app.post("/predict", openapi_extra=_described(row))
    async def predict(request: Request) -> Response:
        """Answer one row, or a list of rows. A row with an id then waits for its label."""
        return await post(request, "/predict")

    key = {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}}

    @app.post("/learn", openapi_extra=_described(row | {batcher.reader.target: "fraud"}, parameters=[key]))
    async def learn(request: Request) -> Response:
        """Learn one record, or a list: rows with their labels, or labels by id. Count what became of them."""
        return await post(request, "/learn", request.headers.get("idempotency-key"))

    @app.get("/events")
    async def events(after: Annotated[int, Query(ge=0, description="The last number seen.")] = 0) -> Response:
        """List drift, novel classes and changes of schema: the newest 1,000 at most, oldest first."""
        return reply({"events": batcher.events_since(after), "last": batcher.job.n_events})

    @app.get("/health")
    async def health() -> Response:
        """Answer 200, or 503 while the checkpoint folder cannot be written."""
        return reply({"status": "cannot write"}, 503) if batcher.trouble else reply({"status": "ok"})

    @app.get("/summary")
    async def summary() -> Response:
        """Give the metrics and counts."""
        return reply(batcher.job.summary())

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """Give the metrics in Prometheus's format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def report() -> Response:
        if not rendering or time.monotonic() > rendering[0][0]:
            result = batcher.job.result()
            result.summary |= {"target": batcher.reader.target, "notes": job_notes(batcher.job)}
            page = asyncio.create_task(asyncio.to_thread(render, result, "wych serve", 2 * _REPORT_SECONDS))
            rendering[:] = [(time.monotonic() + _REPORT_SECONDS, page)]
        policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
        text = await asyncio.shield(rendering[0][1])
        return Response(text, headers={"Content-Security-Policy": policy}, media_type="text/html")

    return Guard(app, token)
