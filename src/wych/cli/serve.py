"""`wych serve`."""

from pathlib import Path

from wych.cli.options import Live
from wych.cli.terminal import say
from wych.errors import import_extra


def serve(
    *, options: Live, host: str = "127.0.0.1", port: int = 8000, token_file: Path | None = None
) -> None:
    """Predict and learn over HTTP. The page /docs describes the calls, and / shows the report.

    Parameters
    ----------
    host
        The address to listen on. The default is 127.0.0.1. Any but loopback needs a token.
    port
        The default is 8000, and 0 takes a free one.
    token_file
        A file with the bearer token that clients must send. WYCH_TOKEN may hold it instead.
    """
    import_extra("wych.serve.server", "serve").serve(options, host, port, token_file, say)
