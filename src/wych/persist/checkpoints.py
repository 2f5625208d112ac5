"""A folder of checkpoints, held by one process at a time."""

import re
import time
from pathlib import Path
from typing import NamedTuple, Self

from filelock import FileLock, Timeout

from wych.core.state import Tree
from wych.errors import DataError, UsageError, WychError
from wych.persist.saving import Encoded, encode, read_tree, write_atomically

KEPT = 6
_REST = 30  # times a checkpoint's duration, before the next one
_NAME = re.compile(r"(\d+)-rows-(\d+)\.wych")


class Checkpoint(NamedTuple):
    number: int
    rows: int
    path: Path


def list_checkpoints(folder: Path) -> list[Checkpoint]:
    """List them oldest first."""
    matches = ((_NAME.fullmatch(path.name), path) for path in folder.glob("*.wych"))
    return sorted(Checkpoint(int(match[1]), int(match[2]), path) for match, path in matches if match)


def journal_path(folder: Path, number: int) -> Path:
    return folder / f"{number:06}.journal"


class Checkpoints:
    """Use as a context manager, which holds the folder's lock.

    A checkpoint is a saved model (`saving.describe`), so `wych.load` opens it. The front adds
    `position`: where it stands in its inputs and outputs, which a rollback leaves as it is.
    """

    def __init__(self, folder: Path, interval: float = 5.0) -> None:
        self.folder, self.interval = Path(folder), interval
        self._lock = FileLock(self.folder / "lock", timeout=0, thread_local=False)
        self._next = time.monotonic() + interval

    def __enter__(self) -> Self:
        if self.folder.is_file():
            raise UsageError(f"{self.folder} is a file, but checkpoints need a folder.")
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise WychError(
                f"another process is using {self.folder}. Stop it, or use another folder."
            ) from None
        for draft in self.folder.glob(".*.wych.*.tmp"):  # left by a kill
            draft.unlink()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    @property
    def due(self) -> bool:
        """Whether it is time to save. A large job waits longer, so that saving takes about 3% of the time."""
        return time.monotonic() >= self._next

    def latest(self) -> Tree | None:
        """Read the newest checkpoint. A damaged one is an error, never a silent fresh start."""
        kept = list_checkpoints(self.folder)
        try:
            return read_tree(kept[-1].path) if kept else None
        except DataError as error:
            if len(kept) > 1:
                error.cure += " Or move it away, to resume from the checkpoint before it."
            raise

    def save(self, model: Tree, position: Tree, rows: int, started: float | None = None) -> Checkpoint:
        """Add a checkpoint. `started` is the `time.monotonic()` before the model was described."""
        started = started or time.monotonic()
        return self.add(encode(model | {"position": position}), rows, started)

    def add(self, encoded: Encoded, rows: int, started: float) -> Checkpoint:
        """Do the part of `save` that waits for the disk."""
        kept = list_checkpoints(self.folder)
        kept.append(self._write_after(kept, encoded, rows))
        while len(kept) > KEPT:
            kept.pop(_least_missed([checkpoint.number for checkpoint in kept])).path.unlink()
        now = time.monotonic()
        self._next = now + (self.interval and max(self.interval, _REST * (now - started)))
        return kept[-1]

    def _write_after(self, kept: list[Checkpoint], encoded: Encoded, rows: int) -> Checkpoint:
        number = kept[-1].number + 1 if kept else 1
        write_atomically(path := self.folder / f"{number:06}-rows-{rows}.wych", encoded)
        return Checkpoint(number, rows, path)

    def rollback(self, number: int | None = None) -> Checkpoint:
        """Go back to an earlier model, but stay at the newest position. Return what was restored.

        After a kill, a live front's journal may be ahead. Then the newest checkpoint is an earlier model too.
        """
        kept = list_checkpoints(self.folder)
        position = read_tree(kept[-1].path)["position"]
        journal = journal_path(self.folder, position.get("journal", 0))
        ahead = journal.exists() and journal.stat().st_size > 0 and not position.get("rolled_back")
        earlier = {checkpoint.number: checkpoint for checkpoint in (kept if ahead else kept[:-1])}
        if not earlier:
            raise UsageError(f"{self.folder} holds no earlier checkpoint to go back to.")
        target = earlier.get(max(earlier) if number is None else number)
        if target is None:
            raise UsageError(f"there is no earlier checkpoint {number}. Choose from {list(earlier)}.")
        restored = read_tree(target.path) | {"position": position | {"rolled_back": True}}
        self._write_after(kept, encode(restored), target.rows)
        kept[-1].path.replace(self.folder / "undone.wych")
        for checkpoint in kept[kept.index(target) : -1]:  # So that a second rollback goes further back.
            checkpoint.path.unlink()
        return target


def _least_missed(numbers: list[int]) -> int:
    """Pick the checkpoint that leaves the smallest gap for its age, so that the kept ones reach far back."""
    ages = [numbers[-1] - number for number in numbers]
    return min(range(1, len(ages) - 2), key=lambda at: ages[at - 1] / ages[at + 1])
