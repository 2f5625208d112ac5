"""Check where outputs would go, before any work is done."""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from wych.errors import UsageError
from wych.read.files import lies_in
from wych.runtime.options import PredictionOptions, flag

STDOUT = Path("-")


def partial_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def is_stream(path: Path) -> bool:
    """Whether this is standard output, a pipe or a device, which is written as it is."""
    return path == STDOUT or (path.exists() and not path.is_file()) or path.parent == Path("/dev")


def check_paths(outputs: Mapping[str, Path | None], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, outputs that cannot be written or that would destroy something."""
    taken = {_identity(path): "an input" for path in inputs if path != STDOUT}
    with suppress(OSError, ValueError, AttributeError):
        if (status := os.fstat(sys.stdin.fileno())).st_size:
            taken[status.st_dev, status.st_ino] = "standard input"
    for option, path in outputs.items():
        if path is None or path == Path(os.devnull):
            continue
        if path.is_dir():
            raise UsageError(f"{option} {path} is a folder. Name a file.")
        if not is_stream(path) and not os.access(folder := path.resolve().parent, os.W_OK):
            raise UsageError(
                f"{option} {path}: the folder {'is read-only' if folder.exists() else 'does not exist'}."
            )
        for name in (path, partial_of(path)):
            if (identity := _identity(name)) in taken:
                raise UsageError(
                    f"{option} would overwrite {name}, which is also {taken[identity]}. Name another file."
                )
            taken[identity] = f"the output of {option}"


def _identity(path: Path) -> Any:
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()


def check_outside(inputs: Iterable[str], options: PredictionOptions) -> None:
    """Refuse outputs in a folder that is read, where the next run would take them for input."""
    for folder in filter(Path.is_dir, map(Path, inputs)):
        for name, path in vars(options).items():
            if isinstance(path, Path) and path != STDOUT and lies_in(path, folder):
                raise UsageError(f"{flag(name)} {path} is in the input folder {folder}. Put it elsewhere.")
