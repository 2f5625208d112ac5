"""`wych serve`."""

from pathlib import Path

from wych.cli.options import Columns, Model, Records
from wych.cli.terminal import say
from wych.errors import import_extra
from wych.live.options import LiveOptions


def serve(
    *,
    checkpoint: Path,
    host: str = "127.0.0.1",
    port: int = 8000,
    token_file: Path | None = None,
    probabilities: bool = False,
    checkpoint_every: float = 5,
    records: Records = None,
    model: Model = None,
    columns: Columns = None,
) -> None:
    """Predict and learn over HTTP. The page /docs describes the calls, and / shows the report.

    Parameters
    ----------
    checkpoint
        The folder in which the job lives. The same command resumes it.
    host
        The address to listen on. The default is 127.0.0.1. Any but loopback needs a token.
    port
        The default is 8000, and 0 takes a free one.
    token_file
        A file with the bearer token that clients must send. WYCH_TOKEN may hold it instead.
    probabilities
        Add each class's probability to the answers.
    checkpoint_every
        The least seconds between checkpoints. The default is 5.
    """
    options = LiveOptions.of(checkpoint, checkpoint_every, probabilities, records, model, columns)
    import_extra("wych.serve.server", "serve").serve(options, host, port, token_file, say)
