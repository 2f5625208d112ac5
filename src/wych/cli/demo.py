"""`wych demo`."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from wych.cli.options import Model, Outputs
from wych.cli.run import execute
from wych.errors import UsageError
from wych.runtime.options import LabelOptions, ModelOptions, OutputOptions, Request

_SHOWN_COLUMNS = ("time", "card", "terminal", "amount", "status")
_PAYMENT = "  {time:%Y-%m-%d %H:%M}  card {card} paid {amount:,.2f} at terminal {terminal}, status {status}"
_MOST_SHOWN = 6


def demo(
    *,
    stream: Literal[
        "card_transactions", "transactions", "sea", "agrawal", "hyperplane", "rbf", "led", "friedman"
    ] = "card_transactions",
    rows: int = 20_000,
    delay: int = 200,
    write: Path | None = None,
    json: bool = False,
    outputs: Outputs = None,
    model: Model = None,
) -> int:
    """Run on a generated stream with drift, and write the report to wych-report.html.

    The default stream is of card payments with rare fraud, and the run ends in alerts with their reasons.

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
        if stream != "card_transactions" or not _can_alert(request):
            return execute(request, json)
        return _run_with_alerts(request, Path(folder, "alerts.parquet"), json)


def _can_alert(request: Request) -> bool:
    """Whether the user has left the model and the predictions to the demo."""
    model, outputs = request.model, request.outputs
    chosen = model.model, model.load, model.aim, model.quantiles, outputs.predictions, outputs.checkpoint
    return not any(chosen) and model.task != "regression"


def _run_with_alerts(request: Request, predictions: Path, json: bool) -> int:
    model = request.model
    model = replace(
        model, positive=model.positive or "fraud", alerts=model.alerts or "1.5%", explain=model.explain or 2
    )
    outputs = replace(request.outputs, predictions=predictions, keep=_SHOWN_COLUMNS)
    status = execute(replace(request, model=model, outputs=outputs), json)
    if status == 0 and not json:
        _show_alerts(predictions)
    return status


def _show_alerts(predictions: Path) -> None:
    import pyarrow.parquet as pq

    from wych.cli.terminal import show

    table = pq.ParquetFile(predictions).read()
    alerts = table.filter(table["alert"]).to_pylist()
    later = alerts[len(alerts) // 2 :]
    lines = ["", "Some of the later alerts, and their reasons:"]
    for alert in later[:: len(later) // _MOST_SHOWN + 1]:
        lines += [_PAYMENT.format(**alert), *(f"    - {reason}" for reason in alert["reasons"] or ())]
    if later:
        show(lines, sys.stdout)
