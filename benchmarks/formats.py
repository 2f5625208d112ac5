"""The time of `wych run` on text formats, against the same rows from Parquet."""

import tempfile
from pathlib import Path

import polars as pl

from benchmarks.dirty_input import load, run

STREAMS = {"elec2": 45_312, "covertype": 30_000, "spam": 9_324}


def write_arff(frame, path):
    kinds = {
        name: "{" + ",".join(frame[name].unique()) + "}" if kind == pl.String else "numeric"
        for name, kind in frame.schema.items()
    }
    header = "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
    path.write_text(f"@relation stream\n{header}@data\n" + frame.write_csv(include_header=False))


WRITERS = {
    "Parquet": pl.DataFrame.write_parquet,
    "CSV": pl.DataFrame.write_csv,
    "JSON Lines": pl.DataFrame.write_ndjson,
    "ARFF": write_arff,
}


def main():
    print("| stream | columns | threads | Parquet, s | CSV | JSON Lines | ARFF |\n|" + "---|" * 7)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in WRITERS]
        for name, n_rows in STREAMS.items():
            frame = load(name, n_rows)
            for path, write in zip(paths, WRITERS.values(), strict=True):
                write(frame, path)
            # By default, a second thread parses ahead.
            for threads, options in {"default": (), "1": ("--threads", "1")}.items():
                rounds = [[run(path, *options)["seconds"] for path in paths] for _ in range(3)]
                parquet, *others = map(min, zip(*rounds, strict=True))
                ratios = " | ".join(f"{seconds / parquet:.2f} ×" for seconds in others)
                print(f"| {name} | {frame.width} | {threads} | {parquet:.2f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
