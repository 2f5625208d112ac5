"""The options of the commands. Their docstrings are the help, so this loads nothing heavy.

An option that has the name of a field of `Settings` reaches the job with no further code.
"""

import json
from dataclasses import dataclass, field, fields, replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

from wych.columns.options import ColumnOptions
from wych.errors import UsageError
from wych.job.settings import Settings
from wych.read.options import ReadOptions

FIELDS = ("id", "time", "weight")
"""The roles of the fields that a saved model remembers, beside its target."""


def flag(name: str) -> str:
    """Spell an option as it is typed."""
    return f"--{name.replace('_', '-')}"


def is_given(value: Any) -> bool:
    return value is not None and value is not False and value not in ((), [])


def split_commas(lists: tuple[str, ...]) -> list[str]:
    """Flatten an option that may be repeated, and that takes lists such as "a, b"."""
    return [item.strip() for text in lists for item in text.split(",") if item.strip()]


def check_apart(own: dict[str, str | None], others: dict[str, str | None]) -> None:
    """Refuse an option of `own` that names the same column as one of `others`."""
    for (option, name), (other, other_name) in product(own.items(), others.items()):
        if name is not None and name == other_name:
            raise UsageError(f"{flag(option)} and {flag(other)} both name {name!r}. Choose another column.")


def _given_settings(options: Any) -> dict[str, Any]:
    names = {setting.name for setting in fields(Settings)}
    return {name: value for name, value in vars(options).items() if name in names and is_given(value)}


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
    keys
        The columns whose history the default model keeps, such as card,store+department.
        By default it chooses them itself.
    aim
        Whether the default model predicts an amount's mean, as by default, or its median.
    set
        A parameter of the model, as key=value. May be repeated.
    seed
        Seeds every random draw. The default is 0.
    threads
        Cores to use, which never changes a result.
        By default the model has one (all with --by), and another reads text files ahead.
    load
        Go on from a saved model.
    classes
        The only labels to accept, separated by commas. By default a new class may come at any row.
    positive
        The class that --threshold, --alerts and the average precision are about.
    threshold
        Decide for the positive class from this probability up.
    balance
        Decide as if all classes were equally common.
    alerts
        Add the column alert, for the rows most likely to be positive.
        Give a share such as 1%, or a rate such as 100/day.
    alert_value
        Rank alerts by probability times this column's amount.
    ask
        Add the column ask, for about this share of rows: those whose label would teach most.
        A run over a file then learns only those labels.
    explain
        Add the column reasons, with this many for each row or, with --alerts, for each alert.
    quantiles
        For amounts, add a column for each of these levels, such as 0.1,0.5,0.9.
    baseline
        A column with another model's predictions or probabilities, to score beside wych's. It is no feature.
    reference
        A fixed table, such as the training data, with which the stream's columns are compared.
    exact_labels
        Keep labels such as "Yes" and "yes " apart.
    """

    task: Literal["classification", "regression"] | None = None
    model: str | None = None
    preset: Literal["default", "fast"] | None = None
    keys: tuple[str, ...] = ()
    aim: Literal["mean", "median"] | None = None
    set: tuple[str, ...] = ()
    seed: int | None = None
    threads: int | None = None
    load: Path | None = None
    classes: tuple[str, ...] = ()
    positive: str | None = None
    threshold: float | None = None
    balance: bool = False
    alerts: str | None = None
    alert_value: str | None = None
    ask: float | None = None
    explain: int | None = None
    quantiles: tuple[str, ...] = ()
    baseline: str | None = None
    reference: Path | None = None
    exact_labels: bool = False

    def __post_init__(self) -> None:
        if self.task is None and (self.quantiles or self.aim):
            vars(self)["task"] = "regression"
        elif self.task is None and (self.classes or self.alerts):
            vars(self)["task"] = "classification"

    def settings(self) -> dict[str, Any]:
        """Return the keywords of `Job` that the user gave."""
        named = {"preset": self.preset, "keys": split_commas(self.keys), "aim": self.aim}
        parameters = dict(map(_parameter, self.set)) | {name: value for name, value in named.items() if value}
        if "seed" in parameters:
            raise UsageError("give the seed with --seed, not with --set.")
        parsed = {
            "parameters": parameters,
            "classes": tuple(split_commas(self.classes)),
            "quantiles": tuple(map(_level, split_commas(self.quantiles))),
        }
        return _given_settings(self) | {name: value for name, value in parsed.items() if value}


def _level(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"--quantiles takes levels such as 0.1,0.5,0.9, not {text!r}.") from None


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
class RecordOptions:
    """The fields of a record that are no plain features, and how long a row waits for its label.

    Parameters
    ----------
    id
        The field that names a row. A record with only an id and a label labels that row.
    time
        The field with a record's time, by which durations such as --label-timeout run.
    weight
        The field with a row's weight in learning.
    label_timeout
        Stop waiting for a label after this duration, such as 30d.
    default_label
        What a row is learned as after the timeout.
    waiting_mb
        Memory for rows that wait for a label. Past it, they move to disk. The default is 256.
    """

    id: str | None = None
    time: str | None = None
    weight: str | None = None
    label_timeout: str | None = None
    default_label: str | None = None
    waiting_mb: float | None = None

    def fields(self) -> dict[str, Any]:
        """Return the names of the fields that the user gave."""
        return {role: name for role in FIELDS if (name := getattr(self, role)) is not None}

    def settings(self) -> dict[str, Any]:
        """Return the keywords of `Job` that the user gave."""
        return _given_settings(self)


@dataclass(frozen=True, kw_only=True)
class LabelOptions(RecordOptions):
    """When the labels of a replayed stream come.

    Parameters
    ----------
    delay
        Learn a row's label this many rows later or, with --time, after a duration such as 3d.
    label_fraction
        Learn only this seeded share of the labels. All rows are still scored.
    labels
        A file of ids and labels to join.
    """

    delay: str = "0"
    label_fraction: float = 1.0
    labels: Path | None = None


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
        return list(dict.fromkeys(name for name in (*first, *split_commas(self.keep)) if name))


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

    @property
    def uses_labels(self) -> bool:
        """Whether an option was given that means nothing without a target."""
        model = replace(self.model, seed=None, threads=None, load=None, reference=None)
        labels = replace(self.labels, id=None, time=None, waiting_mb=None)
        return bool(model != ModelOptions() or labels != LabelOptions() or self.outputs.metrics)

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
            "--explain adds to the predictions. Add --predictions FILE": (
                self.model.explain and not (outputs.predictions or outputs.save)
            ),
            "--reference is for one stream. Drop it, or --by": self.model.reference and self.by,
        }
        for message, fault in faults.items():
            if fault:
                raise UsageError(f"{message}.")


@dataclass(frozen=True, kw_only=True)
class LiveOptions:
    """All that `wych serve` and `wych kafka` are both asked.

    Parameters
    ----------
    checkpoint
        The folder in which the job lives. The same command resumes it.
    target
        The field with the label. The default is that of the --load model, or else "label".
        The field of --id likewise defaults to the model's, or else "id".
    checkpoint_every
        The least seconds between checkpoints. The default is 5.
    probabilities
        Add each class's probability to the predictions.
    """

    checkpoint: Path
    target: str | None = None
    checkpoint_every: float = 5
    probabilities: bool = False
    records: RecordOptions = field(default_factory=RecordOptions)
    model: ModelOptions = field(default_factory=ModelOptions)
    columns: ColumnOptions = field(default_factory=ColumnOptions)

    def __post_init__(self) -> None:
        if not self.checkpoint_every >= 0:
            raise UsageError("--checkpoint-every must be 0 or more.")

    def fields(self) -> dict[str, Any]:
        """Return the names of the fields that the user gave, the target's among them."""
        return self.records.fields() | ({} if self.target is None else {"target": self.target})

    def waiting(self) -> dict[str, Any]:
        """Return the given keywords of `Job` on waiting. As in a JSON record, the label 0 is a number."""
        label = self.records.default_label
        return self.records.settings() | ({"default_label": parse_value(label)} if label else {})
