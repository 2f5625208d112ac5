"""The routes. Each is `async`, so that only the event loop touches the job."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp

import wych
from wych.errors import DataError, UsageError
from wych.job.settings import check_explain
from wych.serve.batcher import Refusal, RequestBatcher
from wych.serve.guard import Guard
from wych.serve.metrics import Metrics
from wych.serve.openapi import REFUSAL, describe_calls
from wych.serve.page import LivePage
from wych.serve.replies import refuse, reply
from wych.serve.retries import digest

MAX_BYTES = 16_000_000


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


def make_app(batcher: RequestBatcher, token: bytes | None) -> ASGIApp:
    """Route requests to a job. With a `token`, clients must show it."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        saving = asyncio.create_task(batcher.keep_saving())
        yield
        saving.cancel()

    app = FastAPIOffline(
        title="wych", version=wych.__version__, redoc_url=None, lifespan=lifespan, responses={"4XX": REFUSAL}
    )
    metrics, page = Metrics(batcher), LivePage(batcher)

    def describe() -> dict[str, Any]:
        """The bodies are only described, as checking them by a schema would cost more than the model."""
        description = get_openapi(title=app.title, version=app.version, routes=app.routes)
        for path, operation in describe_calls(batcher).items():
            description["paths"][path]["post"] |= operation
        return description

    app.openapi = describe  # type: ignore[method-assign]

    @app.exception_handler(RequestValidationError)
    async def refuse_query(_: Request, error: RequestValidationError) -> Response:
        fault = error.errors()[0]
        return refuse(Refusal(422, f"{fault['loc'][-1]}: {fault['msg'].lower()}", "See /docs."))

    @app.exception_handler(HTTPException)
    async def refuse_route(_: Request, error: HTTPException) -> Response:
        response = refuse(Refusal(error.status_code, error.detail.lower(), "See /docs."))
        response.headers.update(error.headers or {})
        return response

    async def post(request: Request, path: str, key: str | None = None, explain: int = 0) -> Response:
        started = time.perf_counter()
        try:
            check_explain(explain)
            body = await _body(request)
            response = reply(
                await batcher.submit(path == "/learn", body, digest(key) if key else None, explain)
            )
        except (DataError, Refusal) as error:
            response = refuse(error)
        except UsageError as error:
            response = refuse(Refusal(422, "the options do not fit this request", str(error)))
        except ClientDisconnect:
            response = Response(status_code=400)
        metrics.record(path, response.status_code, time.perf_counter() - started)
        return response

    @app.post("/predict")
    async def predict(
        request: Request,
        explain: Annotated[int, Query(ge=0, description="Reasons to give for each answer.")] = 0,
    ) -> Response:
        """Answer one row, or a list of rows. A row with an id then waits for its label."""
        return await post(request, "/predict", explain=explain)

    key = {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}}

    @app.post("/learn", openapi_extra={"parameters": [key]})
    async def learn(request: Request) -> Response:
        """Learn one record, or a list: rows with their labels, or labels by id. Count what became of them."""
        return await post(request, "/learn", request.headers.get("idempotency-key"))

    @app.get("/events")
    async def events(after: Annotated[int, Query(ge=0, description="The last number seen.")] = 0) -> Response:
        """List drift, novel classes and changes of schema: the newest 1,000 at most, oldest first."""
        return reply({"events": batcher.events_since(after), "last": batcher.job.n_events})

    @app.get("/health", responses={503: {"description": "The folder cannot be written."}})
    async def health() -> Response:
        """Answer 200, or 503 while the checkpoint folder cannot be written."""
        return reply({"status": "cannot write"}, 503) if batcher.trouble else reply({"status": "ok"})

    @app.get("/summary")
    async def summary() -> Response:
        """Give the metrics and counts."""
        return reply(batcher.summary())

    @app.get("/metrics", response_class=PlainTextResponse)
    async def prometheus() -> Response:
        """Give the metrics in Prometheus's format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def report() -> Response:
        return await page.respond()

    return Guard(app, token)
