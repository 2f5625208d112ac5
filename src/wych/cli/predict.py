"""`wych predict`."""

from pathlib import Path

from wych.cli.options import File, Predictions, Reading
from wych.errors import UsageError
from wych.read.options import ReadOptions
from wych.runtime.options import PredictionOptions


def predict(
    *files: File,
    load: Path,
    id: str | None = None,
    explain: int = 0,
    json: bool = False,
    outputs: Predictions = None,
    reading: Reading = None,
) -> None:
    """Score rows with a saved model, without learning. Each row is answered on its own.

    Parameters
    ----------
    files
        Files or folders to read in order, or - for standard input.
    load
        A saved model, or a checkpoint folder.
    id
        The column that names rows, which the predictions then carry.
    explain
        Add the column reasons, with this many for each row.
    json
        Print the summary as one JSON object.
    """
    if not files:
        raise UsageError("name a file to read, or - for standard input.")
    from wych.cli import terminal
    from wych.runtime.compiling import announcing_compiles
    from wych.runtime.predict import predict_files

    outputs = outputs or PredictionOptions()
    with announcing_compiles():
        summary = predict_files(files, load, outputs, reading or ReadOptions(), id, explain)
    terminal.show_summary(summary, (), outputs, json)
