"""Read files to the end, and write the same rows in many formats."""

import json
from typing import NamedTuple

import numpy as np
import polars as pl

from tests.columns.floats import described, observe
from wych.columns.schema import SchemaInferrer
from wych.columns.targets import as_list
from wych.read.options import ReadOptions
from wych.read.source import Source


class Read(NamedTuple):
    rows: list  # the floats of each, by feature
    labels: list
    lines: list
    bad: list
    columns: dict
    source: Source


def read(*paths, target="y", columns=None, options=None, **keywords):
    source = Source(paths, ReadOptions(**options or {}), columns, target=target, **keywords)
    encoder, rows, labels, lines, bad = SchemaInferrer(source.column_options), [], [], [], []
    for batch in source.batches():
        rows += observe(encoder, batch.table)
        labels += [] if batch.target is None else as_list(batch.target)
        lines += batch.lines.tolist()
        bad += batch.bad
    return Read(rows, labels, lines, bad, described(encoder), source)


def position_after(n_rows, *paths, target="y", **keywords):
    for batch in Source(paths, target=target, **keywords).batches():
        if n_rows <= len(batch):
            return json.loads(json.dumps(batch.position(n_rows)))
        n_rows -= len(batch)
    raise AssertionError("too few rows")


def cells(name, *paths, target="y", **keywords):
    return [
        cell
        for batch in Source(paths, target=target, **keywords).batches()
        for cell in batch.table.cells(name)
    ]


def days(path, **keywords):
    """The dates in column `d`."""
    source = Source([path], ReadOptions(**keywords.pop("options", {})), target="y", **keywords)
    seconds = np.concatenate([batch.times("d") for batch in source.batches()])
    return seconds.astype("datetime64[s]").astype("datetime64[D]").astype(str).tolist()


def sample(n_rows):
    random = np.random.default_rng(0)
    a = random.normal(0, 500, n_rows)
    return pl.DataFrame(
        {
            "a": np.where(random.random(n_rows) < 0.1, np.nan, a),
            "count": random.integers(0, 5000, n_rows),
            "shop": random.choice(["Köln", "NA", "a, b", 'say "hi"', "it's", "50%"], n_rows),
            "when": np.datetime64("2027-01-01", "ms") + np.arange(n_rows) * np.timedelta64(7, "h"),
            "y": np.where(a + random.normal(0, 500, n_rows) > 0, "hi", "lo"),
        }
    ).fill_nan(None)


def write_arff(frame, path):
    header = "@relation r\n@attribute a real\n@attribute count integer\n@attribute shop string\n"
    header += "@attribute when date 'yyyy-MM-dd HH:mm:ss'\n@attribute y {hi,lo}\n@data\n"
    cells = (
        ["?" if cell is None else json.dumps(cell, ensure_ascii=False, default=str) for cell in row]
        for row in frame.rows()
    )
    path.write_text(header + "".join(",".join(row) + "\n" for row in cells), "utf-8")


WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "tsv": lambda frame, path: frame.write_csv(path, separator="\t"),
    "jsonl": pl.DataFrame.write_ndjson,
    "arff": write_arff,
    "parquet": lambda frame, path: frame.write_parquet(path, row_group_size=700),
    "arrow": pl.DataFrame.write_ipc,
    "arrows": pl.DataFrame.write_ipc_stream,
    "xlsx": pl.DataFrame.write_excel,
}
