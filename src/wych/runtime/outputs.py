"""All the outputs of a run."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from wych.core.state import Tree
from wych.errors import UsageError, WychError
from wych.read.files import lies_in
from wych.read.reader import BadRow
from wych.runtime.options import OutputOptions, PredictionOptions
from wych.runtime.output import STDOUT, Output, check_paths, is_stream


def check_outside(inputs: Iterable[str], options: PredictionOptions) -> None:
    """Refuse outputs in a folder that is read, where the next run would take them for input."""
    for folder in filter(Path.is_dir, map(Path, inputs)):
        for name, path in vars(options).items():
            if isinstance(path, Path) and path != STDOUT and lies_in(path, folder):
                option = f"--{name.replace('_', '-')}"
                raise UsageError(f"{option} {path} is in the input folder {folder}. Put it elsewhere.")


class Outputs:
    """Those that the context is left without `finish` stay as `.partial` files."""

    def __init__(
        self, options: OutputOptions, inputs: Iterable[Path], load: Path | None, position: Tree | None
    ) -> None:
        widens = {"predictions": options.probabilities, "metrics": True, "events": True, "bad_rows": False}
        paths = {name: getattr(options, name) for name in widens}
        named = {f"--{name.replace('_', '-')}": path for name, path in paths.items()}
        for option, path in {"--save": options.save, "--report": options.report}.items():
            if path and is_stream(path):
                raise UsageError(f"{option} {path} is not a plain file. Name one.")
        named["--report"] = options.report
        check_paths(named | {"--save": options.save}, inputs)
        check_paths(named, [load] if load else [])  # A model may well be saved over its earlier self.
        self._position = position
        self._open: dict[str, Output] = {}
        self._planned = {
            name: Output(
                path,
                widens=widens[name],
                any_suffix=name in ("events", "bad_rows"),
                spool=options.checkpoint and options.checkpoint / f"{name}.arrows",
            )
            for name, path in paths.items()
            if path
        }
        self.notes: list[str] = []

    def __enter__(self) -> Self:
        earlier = self._position or {}
        resumed = self._planned if self._position is not None else {}
        starts = {name: output.find_start(earlier.get(name)) for name, output in resumed.items()}
        for name, output in self._planned.items():
            output.open(starts.get(name), earlier.get(name))
            self._open[name] = output
            if name in resumed and not starts[name] and not output.streaming:
                self.notes.append(f"{output.path} was not there, so it starts where this run resumed.")
        return self

    def __exit__(self, *_: object) -> None:
        while self._open:
            with suppress(WychError, OSError):  # The error that ended the run matters more.
                self._open.popitem()[1].close(whole=False)

    @property
    def predictions(self) -> Output | None:
        return self._open.get("predictions")

    def write(self, name: str, records: Sequence[Mapping[str, Any]]) -> None:
        if records and name in self._open:
            self._open[name].write_records(records)

    def set_aside(self, rows: Sequence[BadRow]) -> int:
        fields = ("source", "line", "column", "cause", "text")
        self.write("bad_rows", [{name: getattr(row, name) for name in fields} for row in rows])
        return len(rows)

    def position(self) -> Tree:
        return {name: output.position() for name, output in self._open.items()}

    def finish(self) -> None:
        while self._open:
            self._open.popitem()[1].close(whole=True)
