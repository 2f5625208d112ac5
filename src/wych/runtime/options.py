"""The options of a run. Their docstrings are the command's help, so this loads nothing heavy."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from wych.columns.options import ColumnOptions
from wych.errors import UsageError
from wych.job.settings import Settings
from wych.read.options import ReadOptions


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The model and its decisions.

    Parameters
    ----------
    task
        What the target holds. Chosen from its first values if left out.
    model
        A name from `wych models`.
    preset
        Trade the default model's accuracy against its speed.
    set
        A parameter of the model, as key=value. May be repeated.
    seed
        Seeds every random draw. The default is 0.
    threads
        Cores to use, which never changes a result. By default the model has one (all with --by), and
        another reads text files ahead.
    load
        Go on from a saved model.
    positive
        The class that --threshold and the average precision are about.
    threshold
        Decide for the positive class from this probability up.
    balance
        Decide as if all classes were equally common.
    exact_labels
        Keep labels such as "Yes" and "yes " apart.
    """

    task: Literal["classification", "regression"] | None = None
    model: str | None = None
    preset: Literal["default", "fast"] | None = None
    set: tuple[str, ...] = ()
    seed: int | None = None
    threads: int | None = None
    load: Path | None = None
    positive: str | None = None
    threshold: float | None = None
    balance: bool = False
    exact_labels: bool = False

    def settings(self) -> dict[str, Any]:
        """Return the keywords of `Job` that the user gave."""
        parameters = dict(map(_parameter, self.set)) | ({"preset": self.preset} if self.preset else {})
        if "seed" in parameters:
            raise UsageError("give the seed with --seed, not with --set.")
        given = {name: getattr(self, name) for name in ("task", "model", "seed", "positive", "threshold")}
        given |= {"parameters": parameters or None, "balance": self.balance or None}
        return {name: value for name, value in given.items() if value is not None}


def _parameter(assignment: str) -> tuple[str, Any]:
    name, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise UsageError(f"--set takes key=value, not {assignment!r}.")
    return name.replace("-", "_"), parse_value(text)


def parse_value(text: str) -> Any:
    """Read an option's text as JSON, or else as it is."""
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text


@dataclass(frozen=True, kw_only=True)
class WaitOptions:
    """How long a row waits for its label.

    Parameters
    ----------
    label_timeout
        Stop waiting for a label after this duration, such as 30d.
    default_label
        What a row is learned as after the timeout.
    waiting_mb
        Memory for rows that wait for a label. Past it, the oldest expire. The default is 256.
    """

    label_timeout: str | None = None
    default_label: str | None = None
    waiting_mb: float | None = None


@dataclass(frozen=True, kw_only=True)
class LabelOptions(WaitOptions):
    """When labels come.

    Parameters
    ----------
    delay
        Learn a row's label this many rows later or, with --time, after a duration such as 3d.
    label_fraction
        Learn only this seeded share of the labels. All rows are still scored.
    id
        The column that names rows. A record with only an id and a label labels that row.
    labels
        A file of ids and labels to join.
    time
        The column with each row's time, and each label's in the --labels file.
    weight
        The column with each row's weight in learning.
    """

    delay: str = "0"
    label_fraction: float = 1.0
    id: str | None = None
    labels: Path | None = None
    time: str | None = None
    waiting_mb: float = 256
    weight: str | None = None

    def settings(self) -> dict[str, Any]:
        names = ("delay", "label_fraction", "label_timeout", "default_label", "waiting_mb")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, kw_only=True)
class PredictionOptions:
    """The predictions.

    Parameters
    ----------
    predictions
        Write a row for each input row to a .csv, .parquet or .jsonl file, or to - as JSON Lines.
    probabilities
        Add each class's probability.
    keep
        Input columns to copy through, separated by commas.
    bad_rows
        Set malformed rows aside in this file, and go on.
    """

    predictions: Path | None = None
    probabilities: bool = False
    keep: tuple[str, ...] = ()
    bad_rows: Path | None = None

    def copied(self, *first: str | None) -> list[str]:
        """List the input columns that the predictions carry."""
        kept = [name.strip() for names in self.keep for name in names.split(",")]
        return list(dict.fromkeys(name for name in (*first, *kept) if name))


@dataclass(frozen=True, kw_only=True)
class OutputOptions(PredictionOptions):
    """What a run writes.

    Parameters
    ----------
    metrics
        Write the metrics of each window of rows (with --by, of each key) to a .csv, .parquet or .jsonl file.
    window
        The rows in each window of --metrics. The default is 1,000.
    events
        Write drift, novel classes and changes of schema as JSON Lines.
    report
        Write one HTML page that tells how the run went.
    save
        Keep the final model in this file.
    checkpoint
        Save the whole job in this folder as it goes. The same command then resumes it.
    checkpoint_every
        The least seconds between checkpoints. The default is 5.
    """

    metrics: Path | None = None
    window: int = 1000
    events: Path | None = None
    report: Path | None = None
    save: Path | None = None
    checkpoint: Path | None = None
    checkpoint_every: float = 5


@dataclass(frozen=True, kw_only=True)
class Request:
    """Everything that was asked of one run."""

    files: tuple[str, ...]
    target: str | None = None
    limit: int | None = None
    by: str | None = None
    model: ModelOptions = field(default_factory=ModelOptions)
    labels: LabelOptions = field(default_factory=LabelOptions)
    outputs: OutputOptions = field(default_factory=OutputOptions)
    reading: ReadOptions = field(default_factory=ReadOptions)
    columns: ColumnOptions = field(default_factory=ColumnOptions)

    @property
    def copied(self) -> list[str]:
        return self.outputs.copied(self.labels.id, self.by)

    def __post_init__(self) -> None:
        labels, outputs = self.labels, self.outputs
        timed = Settings(**labels.settings()).needs_times
        faults = {
            "name a file to read, or - for standard input": not self.files,
            "--limit cannot be negative": self.limit is not None and self.limit < 0,
            "--threads must be 1 or more": self.model.threads is not None and self.model.threads < 1,
            "--window must be 1 or more": outputs.window < 1,
            "--checkpoint-every must be 0 or more": not outputs.checkpoint_every >= 0,
            "--labels joins by id. Add --id COLUMN": labels.labels and not labels.id,
            "a duration needs the rows' times. Add --time COLUMN": timed and not labels.time,
            "--probabilities and --keep add to the predictions. Add --predictions FILE": (
                (outputs.probabilities or outputs.keep) and not outputs.predictions
            ),
        }
        for message, fault in faults.items():
            if fault:
                raise UsageError(f"{message}.")
