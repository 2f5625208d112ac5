"""The options of a live job. Their docstrings are the commands' help, so this loads nothing heavy."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from wych.columns.options import ColumnOptions
from wych.errors import UsageError
from wych.run.options import ModelOptions, parse_value

_FIELDS = ("target", "id", "time", "weight")


@dataclass(frozen=True, kw_only=True)
class RecordOptions:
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
    label_timeout
        Stop waiting for a label after this duration, such as 30d.
    default_label
        What a row is learned as after the timeout.
    waiting_mb
        Memory for rows that wait for a label. Past it, the oldest expire. The default is 256.
    """

    target: str | None = None
    id: str | None = None
    time: str | None = None
    weight: str | None = None
    label_timeout: str | None = None
    default_label: str | None = None
    waiting_mb: float | None = None

    def fields(self) -> dict[str, Any]:
        """Return the names of fields that the user gave."""
        return {role: name for role, name in asdict(self).items() if role in _FIELDS and name is not None}

    def settings(self) -> dict[str, Any]:
        """Return the keywords of `Job` that the user gave."""
        given = asdict(self) | {"default_label": self.default_label and parse_value(self.default_label)}
        return {name: value for name, value in given.items() if name not in _FIELDS and value is not None}


@dataclass(frozen=True)
class LiveOptions:
    """All that `wych serve` and `wych kafka` are both asked."""

    folder: Path
    checkpoint_every: float
    probabilities: bool
    records: RecordOptions
    model: ModelOptions
    columns: ColumnOptions

    @classmethod
    def of(
        cls,
        folder: Path,
        checkpoint_every: float,
        probabilities: bool,
        records: RecordOptions | None = None,
        model: ModelOptions | None = None,
        columns: ColumnOptions | None = None,
    ) -> "LiveOptions":
        if not checkpoint_every >= 0:
            raise UsageError("--checkpoint-every must be 0 or more.")
        groups = records or RecordOptions(), model or ModelOptions(), columns or ColumnOptions()
        return cls(folder, checkpoint_every, probabilities, *groups)
