"""`wych demo`."""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from wych.cli.options import Model, Outputs
from wych.cli.run import execute
from wych.errors import UsageError
from wych.runtime.options import LabelOptions, ModelOptions, OutputOptions, Request


def demo(
    *,
    stream: Literal[
        "transactions", "sea", "agrawal", "hyperplane", "rbf", "led", "friedman"
    ] = "transactions",
    rows: int = 20_000,
    delay: int = 200,
    write: Path | None = None,
    json: bool = False,
    outputs: Outputs = None,
    model: Model = None,
) -> int:
    """Run on a generated stream with drift, and write the report to wych-report.html.

    Parameters
    ----------
    stream
        Which generator of `wych.streams` to use.
    rows
        The length of the stream.
    delay
        Learn a row's label this many rows later.
    write
        Only save the stream, as a .csv, .parquet or .jsonl file.
    json
        Print the summary as one JSON object.
    """
    if rows < 10:
        raise UsageError("--rows must be 10 or more.")
    from wych import streams
    from wych.cli.terminal import say
    from wych.runtime.output import write_table

    model = model or ModelOptions()
    generated = getattr(streams, stream)(rows, seed=abs(model.seed or 0))
    drifts = " and ".join(f"{row:,}" for row in generated.drifts) or "no row"
    about = (
        f"{rows:,} generated rows ({stream}) with the target {generated.target!r}, which change at {drifts}"
    )
    if write:
        write_table(generated.table, write)
        say(f"Wrote {write}: {about}.")
        return 0
    say(f"Learning from {about}. Labels come {delay:,} rows late.")
    outputs = outputs or OutputOptions()
    if not outputs.report and os.access(".", os.W_OK):
        outputs = replace(outputs, report=Path("wych-report.html"))
    with TemporaryDirectory() as folder:
        write_table(generated.table, file := Path(folder, f"{stream}.parquet"))
        request = Request(
            files=(str(file),),
            target=generated.target,
            model=model,
            labels=LabelOptions(delay=str(delay)),
            outputs=outputs,
        )
        return execute(request, json)
