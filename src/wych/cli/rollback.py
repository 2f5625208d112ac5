"""`wych rollback`."""

from datetime import datetime
from pathlib import Path

from wych.errors import UsageError


def rollback(folder: Path, /, *, to: int | None = None, list: bool = False) -> None:
    """Go back to an earlier checkpoint's model. What came in between is not read again.

    Parameters
    ----------
    folder
        The checkpoint folder. Stop the process that uses it first.
    to
        The number of the checkpoint. The default is the one before the newest.
    list
        Show the checkpoints, and change nothing.
    """
    from wych.persist.checkpoints import Checkpoints, list_checkpoints

    if not (kept := list_checkpoints(folder)):
        raise UsageError(f"{folder} holds no checkpoint.")
    if list:
        for number, rows, path in kept:
            saved = datetime.fromtimestamp(path.stat().st_mtime)
            print(f"{number:6}  {saved:%Y-%m-%d %H:%M:%S}  {rows:,} rows")
        return
    with Checkpoints(folder) as checkpoints:
        restored = checkpoints.rollback(to)
    print(f"The model is back at checkpoint {restored.number}, after {restored.rows:,} rows.")
    print(f"The input goes on from where it stood. The last saved model is in {folder / 'undone.wych'}.")
