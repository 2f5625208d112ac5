"""The options of a live job. Their docstrings are the commands' help, so this loads nothing heavy."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from wych.columns.options import ColumnOptions
from wych.errors import UsageError
from wych.runtime.options import ModelOptions, WaitOptions, parse_value

_FIELDS = ("target", "id", "time", "weight")


@dataclass(frozen=True, kw_only=True)
class RecordOptions(WaitOptions):
    """What a record holds, and how long its row waits.

    Parameters
    ----------
    target
        The field with the label. The default is the target of the --load model, or else "label".
    id
        The field that names a row, so that its label can come later. The default is "id".
    time
        The field with the time by which --label-timeout runs. The default is the time of arrival.
    weight
        The field with a row's weight in learning.
    """

    target: str | None = None
    id: str | None = None
    time: str | None = None
    weight: str | None = None

    def fields(self) -> dict[str, Any]:
        """Return the names of fields that the user gave."""
        return {role: name for role, name in asdict(self).items() if role in _FIELDS and name is not None}

    def settings(self) -> dict[str, Any]:
        """Return the keywords of `Job` that the user gave."""
        given = asdict(self) | {"default_label": self.default_label and parse_value(self.default_label)}
        return {name: value for name, value in given.items() if name not in _FIELDS and value is not None}


@dataclass(frozen=True, kw_only=True)
class LiveOptions:
    """All that `wych serve` and `wych kafka` are both asked.

    Parameters
    ----------
    checkpoint
        The folder in which the job lives. The same command resumes it.
    checkpoint_every
        The least seconds between checkpoints. The default is 5.
    probabilities
        Add each class's probability to the predictions.
    """

    checkpoint: Path
    checkpoint_every: float = 5
    probabilities: bool = False
    records: RecordOptions = field(default_factory=RecordOptions)
    model: ModelOptions = field(default_factory=ModelOptions)
    columns: ColumnOptions = field(default_factory=ColumnOptions)

    def __post_init__(self) -> None:
        if not self.checkpoint_every >= 0:
            raise UsageError("--checkpoint-every must be 0 or more.")
