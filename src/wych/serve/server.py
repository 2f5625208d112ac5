"""Listen, and serve until SIGINT or SIGTERM."""

import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn

from wych.errors import UsageError
from wych.runtime.options import LiveOptions
from wych.runtime.signals import Signals
from wych.serve.app import make_app
from wych.serve.batcher import RequestBatcher
from wych.serve.guard import read_token


def serve(
    options: LiveOptions, host: str, port: int, token_file: Path | None, say: Callable[[str], None]
) -> None:
    token = read_token(token_file, host)
    with RequestBatcher(options) as batcher, _listen(host, port) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        config = uvicorn.Config(
            make_app(batcher, token),
            lifespan="on",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=10,
            headers=[("X-Content-Type-Options", "nosniff"), ("X-Frame-Options", "DENY")],
        )
        with Signals():  # Uvicorn raises the signal again once it has stopped.
            say(batcher.greeting)
            say(f"Listening on http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
            uvicorn.Server(config).run([listener])
    say(f"Saved after {batcher.job.n_rows:,} rows.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UsageError(
            f"cannot listen on {host} port {port}: {error}. Choose another --host or --port."
        ) from None
