"""Match the columns that a user names to those of a file."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace

from wych.columns.options import ColumnOptions
from wych.errors import UsageError
from wych.events.wording import some_names
from wych.read.reader import Reader


def find_target(reader: Reader, wanted: str | None, needed: bool) -> str | None:
    """Take a name, in any letter case if that is clear, or a position. The name may still be absent."""
    names = reader.all_names
    if wanted is None and reader.target is None and needed:
        raise UsageError(f"name the column to predict with --target. The columns are {some_names(names)}.")
    if wanted is None or wanted in names:
        return wanted or reader.target
    if re.fullmatch(r"-?\d{1,9}", wanted):
        if not -(n_own := len(reader.names)) <= int(wanted) < n_own:
            raise UsageError(f"--target {wanted} is out of range: the {n_own} columns count from 0.")
        return reader.names[int(wanted)]
    alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    return alike[0] if len(alike) == 1 else wanted


def split_lists(options: ColumnOptions, names: Sequence[str]) -> ColumnOptions:
    """Cut lists of columns at commas, except in a name that has one."""

    def split(lists: Sequence[str]) -> tuple[str, ...]:
        parts = (part for text in lists for part in ([text] if text in names else text.split(",")))
        return tuple(part if part in names else part.strip() for part in parts if part.strip())

    return replace(
        options,
        ignore=split(options.ignore),
        categorical=split(options.categorical),
        numeric=split(options.numeric),
    )


def is_misspelt(name: str, names: Sequence[str]) -> bool:
    return name not in names and bool(difflib.get_close_matches(name, names, cutoff=0.8))


def unknown(reader: Reader, name: str) -> UsageError:
    near = difflib.get_close_matches(name, reader.all_names)
    hint = f"Did you mean {some_names(near)}?" if near else f"Its columns are {some_names(reader.all_names)}."
    return UsageError(f"{reader.name} has no column {name!r}. {hint} {remarks(reader)}".rstrip())


def remarks(reader: Reader) -> str:
    """What the reader assumed, which may be why it did not find what the user expects."""
    return " ".join(f"Note: {note}." for note in reader.notes[-2:])
