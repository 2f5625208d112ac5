"""An experiment's measurements, as Markdown tables, plots and a CSV file."""

import csv
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from wych.kernels.jit import Floats

Progress = Callable[[str], None]


class Records(list[dict[str, Any]]):
    """One dict for each run, with at least `set`, `method` and `seed`."""

    def where(self, **wanted: Any) -> "Records":
        return Records(record for record in self if wanted.items() <= record.items())

    def distinct(self, key: str) -> list[Any]:
        return list(dict.fromkeys(record[key] for record in self))

    def values(self, measure: str) -> Floats:
        return np.array([record[measure] for record in self], float)

    def means(self, measure: str, rows: str, columns: str) -> Floats:
        """NaN where any run failed."""
        lines = (self.where(**{rows: row}) for row in self.distinct(rows))
        cells = [{columns: column} for column in self.distinct(columns)]
        return np.array([[line.where(**cell).values(measure).mean() for cell in cells] for line in lines])

    def table(self, measure: str, rows: str = "set", digits: int = 3) -> str:
        """Each method's mean ± its deviation over the seeds, where there are several."""

        def cell(runs: Records) -> str:
            by_seed = [runs.where(seed=seed).values(measure).mean() for seed in runs.distinct("seed")]
            mean, deviation = np.mean(by_seed), np.std(by_seed)
            spread = f" ± {deviation:.{digits}f}" if len(by_seed) > 1 else ""
            return "–" if np.isnan(mean) else f"{mean:.{digits}f}{spread}"

        methods = self.distinct("method")
        lines = (
            [row, *(cell(self.where(**{rows: row}, method=m)) for m in methods)]
            for row in self.distinct(rows)
        )
        return markdown([rows, *methods], lines)

    def lines(self, measure: str, along: str) -> Figure:
        """A panel for each set, and a line for each method."""
        figure, panels = panels_for(self.distinct("set"))
        for name, panel in zip(self.distinct("set"), panels, strict=True):
            runs = self.where(set=name)
            means = runs.means(measure, along, "method")
            panel.plot(runs.distinct(along), means, ".-", label=runs.distinct("method"))
            panel.set(xlabel=along, ylabel=measure)
        panels[0].legend(fontsize="small")
        return figure


def markdown(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def panels_for(titles: Sequence[str]) -> tuple[Figure, list[Any]]:
    n_columns = min(len(titles), 2)
    n_rows = -(-len(titles) // n_columns)
    figure = Figure(figsize=(6 * n_columns, 3.4 * n_rows), layout="constrained")
    return figure, [
        figure.add_subplot(n_rows, n_columns, at + 1, title=title) for at, title in enumerate(titles)
    ]


@dataclass
class Findings:
    records: Records
    tables: dict[str, str]  # by heading
    figures: dict[str, Figure]  # by file name

    def __str__(self) -> str:
        return "\n\n".join(f"## {heading}\n\n{table}" for heading, table in self.tables.items())

    def write(self, folder: Path, prefix: str) -> None:
        (folder / f"{prefix}-tables.md").write_text(f"{self}\n", encoding="utf-8")
        names = list(dict.fromkeys(key for record in self.records for key in record))
        with (folder / f"{prefix}-runs.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, names)
            writer.writeheader()
            writer.writerows(self.records)
        for name, figure in self.figures.items():
            figure.savefig(folder / f"{prefix}-{name}.png", dpi=110)
