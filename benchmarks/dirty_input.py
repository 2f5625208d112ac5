"""Accuracy of `wych run` on CSV files with dirty cells, and with added identifier columns."""

import io
import json
import tempfile
import uuid
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.protocol import STREAMS
from benchmarks.timed_command import stream
from wych.cli import main as wych

N_ROWS = 20_000
DIRT = ["NaN", "inf", "1e308", "?", "oops", "error"]


def load(name, n_rows):
    return pl.read_parquet(stream(name), n_rows=n_rows)


def run(path, *options):
    with redirect_stdout(io.StringIO()) as printed:
        status = wych(["run", str(path), "--target", "target", "--json", *options])
    assert status == 0
    return json.loads(printed.getvalue())


def spoil(frame, spellings):
    """Replace the same 1% of the feature cells, whatever the spellings."""
    cells = frame.drop("target").cast(pl.String).to_numpy().astype(object)
    spoilt = np.random.default_rng(0).random(cells.shape) < 0.01
    cells[spoilt] = np.random.default_rng(1).choice(spellings, spoilt.sum()).tolist()
    columns = dict(zip(frame.drop("target").columns, cells.T.tolist(), strict=True))
    return pl.DataFrame(columns).with_columns(frame["target"])


def add_identifiers(frame):
    random = np.random.default_rng(0)
    seconds = random.integers(1, 600, len(frame)).cumsum()
    return frame.with_row_index("n").with_columns(
        key=pl.Series([str(uuid.UUID(bytes=random.bytes(16))) for _ in range(len(frame))]),
        when=pl.Series((np.datetime64("2026-01-01T00:00:00") + seconds).astype(str)),
    )


def main():
    print("| stream | clean | with a row number, UUID and time | change (≥ -0.5) ", end="")
    print("| 1% of cells empty | 1% dirty | change (within 0.5) | no change |\n|" + "---|" * 8)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stream.csv")
        for name in STREAMS:
            frame, accuracies = load(name, N_ROWS), []
            for version in (frame, add_identifiers(frame), spoil(frame, [""]), spoil(frame, DIRT)):
                version.write_csv(path)
                summary = run(path)
                accuracies.append(100 * summary["accuracy"])
            clean, added, empty, dirty = accuracies
            baseline = 100 * summary["baselines"]["no_change"]["accuracy"]
            print(f"| {name} | {clean:.2f} | {added:.2f} | {added - clean:+.2f} ", end="")
            print(f"| {empty:.2f} | {dirty:.2f} | {dirty - empty:+.2f} | {baseline:.2f} |", flush=True)


if __name__ == "__main__":
    main()
