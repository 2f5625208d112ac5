"""The tables that the experiments run on: files in a folder, or generated."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wych.columns.frames import as_table
from wych.columns.schema import SchemaInferrer
from wych.columns.table import Table
from wych.columns.targets import Classes, to_amounts
from wych.errors import UsageError
from wych.kernels.jit import Bools, Floats
from wych.read.source import Source
from wych.streams import Stream


@dataclass(frozen=True)
class DataSet:
    name: str
    values: Floats  # NaN in the gaps
    categorical: Bools
    y: NDArray[Any]
    regression: bool

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> "DataSet":
        return replace(self, values=self.values[rows], y=self.y[rows])

    @property
    def X(self) -> Table:
        names = tuple(f"x{at:04}" for at in range(len(self.categorical)))
        roles = {name: "category" for name, is_one in zip(names, self.categorical, strict=True) if is_one}
        return replace(Table.of_numbers(names, self.values), declared=roles)

    def shuffled(self, seed: int) -> "DataSet":
        return self[np.random.default_rng(seed).permutation(len(self))]


def _typed(name: str, batches: Iterable[tuple[Table, Any]], regression: bool) -> DataSet:
    columns, classes, tables, targets = SchemaInferrer(), Classes(), [], []
    for table, cells in batches:
        columns.observe(table)
        tables.append(table)
        targets.append(to_amounts(cells) if regression else classes.encode(cells))
    live = [at for at, feature in enumerate(columns.layout) if not feature.retired]
    values, y = np.vstack([columns.peek(table)[:, live] for table in tables]), np.concatenate(targets)
    whole = DataSet(name, values, np.array([columns.layout[at].categorical for at in live]), y, regression)
    if regression:
        return whole[~np.isnan(y)]
    return replace(whole[y >= 0], y=np.array(classes.labels)[y[y >= 0].astype(int)])


def generated(name: str, stream: Stream) -> DataSet:
    return _typed(name, [(as_table(stream.X), stream.y)], regression=stream.y.dtype.kind == "f")


def find_sets(folder: Path, names: Collection[str], task: str | None = None) -> list[DataSet]:
    """Read the files that bear these names, in any format. Each has its target in the last column."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Give --data the folder that holds the data sets.")
    paths = {path.name.partition(".")[0]: path for path in sorted(folder.iterdir()) if path.is_file()}
    if not paths.keys() & names:
        raise UsageError(
            f"{folder} holds none of this paper's data sets. Name the files {', '.join(names)}, "
            "with any extension, or leave out --data to run on generated data."
        )
    sources = {name: Source([paths[name]], target="-1", task=task) for name in names if name in paths}
    return [
        _typed(name, ((batch.table, batch.target) for batch in source.batches()), source.task == "regression")
        for name, source in sources.items()
    ]


def require_rows(sets: Iterable[DataSet], n_rows: int) -> None:
    for data in sets:
        if len(data) < n_rows:
            cure = "Raise --limit, or use a longer file."
            raise UsageError(f"{data.name} has {len(data):,} rows, and this needs {n_rows:,}. {cure}")
