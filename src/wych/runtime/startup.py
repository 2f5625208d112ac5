"""How a run starts: from its options, a saved model, or a checkpoint."""

from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from wych.columns.options import ColumnOptions
from wych.columns.targets import Classes
from wych.core.state import Tree
from wych.errors import UsageError
from wych.events.wording import some_names
from wych.job.engine import Job, keys_as_categories
from wych.job.keyed import KeyedJobs
from wych.job.settings import Settings
from wych.persist.checkpoints import list_checkpoints
from wych.persist.saving import checking, read_tree
from wych.read.source import Source
from wych.runtime.executor import Executor, JobExecutor
from wych.runtime.label_file import LabelFile
from wych.runtime.options import (
    FIELDS,
    LabelOptions,
    ModelOptions,
    Request,
    check_apart,
    flag,
    is_given,
    parse_value,
    split_commas,
)
from wych.runtime.reference import set_reference

_TYPED = ("parquet", "arrow", "jsonl")  # formats in which the label 0 is not the text "0"


def read_model(path: Path) -> Tree:
    """Read a saved model, or a folder's newest checkpoint. An estimator of streams gives its job."""
    if path.is_dir():
        if not (kept := list_checkpoints(path)):
            raise UsageError(f"{path} holds no checkpoint. Name a saved model or a checkpoint folder.")
        path = kept[-1].path
    tree = read_tree(path)
    with checking(str(path)):
        return {"kind": "Job", "state": tree["state"]["job"]} if tree["state"].get("job") else tree


def saved_keywords(tree: Tree) -> tuple[dict[str, Any], ColumnOptions]:
    """Look up a saved job's settings and column options, without restoring it."""
    if tree["kind"] not in ("Job", "KeyedJobs"):
        raise UsageError(f"this saved {tree['kind']} cannot go on learning. Score with it in `wych predict`.")
    keyed, state = tree["kind"] == "KeyedJobs", tree["state"]
    settings = state["keywords" if keyed else "settings"]
    columns = settings["columns"] if keyed else state["columns"]["options"]
    return settings, ColumnOptions(**{name: tuple(cells) for name, cells in columns.items()})


def saved_fields(tree: Tree) -> dict[str, str]:
    """Look up which fields held a saved model's target, ids, times and weights."""
    position = tree.get("position", {})  # Older checkpoints have them only here.
    named = position.get("options", {}) | position.get("form", {}) | tree
    return {role: named[role] for role in ("target", *FIELDS) if named.get(role)}


def used_columns(job: Job) -> set[str]:
    """Name the columns from which a job now takes features."""
    return {feature.column for feature in job.columns.layout if not feature.retired}


def columns_to_read(kept: ColumnOptions, given: ColumnOptions) -> ColumnOptions:
    """Return the saved options that bear on reading. The user may repeat saved ones, but not add any."""
    for option, cells in asdict(given).items():
        known = getattr(kept, option)
        for cell in cells:
            if cell not in known and not all(part.strip() in known for part in cell.split(",")):
                raise UsageError(f"a saved model keeps its columns' roles. Drop --{option} {cell!r}.")
    return ColumnOptions(categorical=kept.categorical, missing=kept.missing)


def new_keywords(
    model: ModelOptions, labels: LabelOptions, task: str, columns: ColumnOptions
) -> dict[str, Any]:
    """Return the keywords of a new `Job`."""
    chosen = {"task": task, "columns": columns, "merge_spellings": not model.exact_labels}
    return model.settings() | labels.settings() | chosen


def changed_settings(model: ModelOptions, saved: dict[str, Any]) -> dict[str, Any]:
    """Give the settings with which to configure a saved job. It keeps all that the user did not give."""
    given = model.settings()
    if "parameters" in given:  # Some of them may be repeated.
        given["parameters"] = saved.get("parameters", {}) | given["parameters"]
    replaces_rule = "balance" in given or "threshold" in given
    return {"balance": False, "threshold": None} | given if replaces_rule else given


def _settings_after_load(tree: Tree, model: ModelOptions, labels: LabelOptions) -> dict[str, Any]:
    """A loaded job takes its labels as this run says."""
    defaults = {name: value for name, value in asdict(Settings()).items() if name in vars(labels)}
    return changed_settings(model, saved_keywords(tree)[0]) | defaults | labels.settings()


def loaded_job(tree: Tree, model: ModelOptions, labels: LabelOptions) -> Job:
    """Restore the job of `--load`, for a new stream."""
    state = tree["state"]
    with checking(str(model.load)):
        # A model from Python keeps spellings apart, but its class 1 must meet a text file's "1".
        merging = state["targets"] | {"merge_spellings": True}
        if (
            not model.exact_labels
            and Classes.restore(merging).labels == Classes.restore(state["targets"]).labels
        ):
            state = state | {"targets": merging}
        job = Job.restore(state)
    job.configure(**_settings_after_load(tree, model, labels))
    job.reset_scores()
    return job


def signature(request: Request) -> dict[str, Any]:
    """List the options that must stay the same for a checkpoint to resume."""
    options = (
        asdict(request.model) | asdict(request.labels) | asdict(request.columns) | asdict(request.reading)
    )
    options |= {name: getattr(request.outputs, name) for name in ("probabilities", "keep", "window")}
    options |= {"target": request.target, "by": request.by, "labels": request.labels.labels is not None}
    options["reference"] = request.model.reference is not None
    for free in ("threads", "load", "waiting_mb"):
        del options[free]
    return {name: list(value) if isinstance(value, tuple) else value for name, value in options.items()}


def own_position(checkpoint: Tree, folder: Path | None, key: str) -> Tree:
    """Give a checkpoint's position, which must have the `key` that only this command writes."""
    if key not in checkpoint["position"]:
        raise UsageError(f"{folder} belongs to another command. Use --load {folder} and a new folder.")
    return checkpoint["position"]


def position_in(checkpoint: Tree | None, request: Request) -> Tree:
    """Return where a checkpoint left this same command, or nothing for a new run."""
    if checkpoint is None:
        return {}
    position = own_position(checkpoint, folder := request.outputs.checkpoint, "input")
    options, target = position["options"], position["input"]["target"]
    if target and request.model.task in (None, target["task"]):  # --task may confirm a guess.
        options["task"] = request.model.task
        target["in_doubt"] &= request.model.task is None
    elif target:
        options["task"] = target["task"]
    # An older checkpoint was made without the newer options, and did not record those for reading.
    options = signature(Request(files=request.files, reading=request.reading)) | options
    for name, value in signature(request).items():
        if (earlier := options[name]) != value:
            made = _difference(name, earlier, value)
            raise UsageError(
                f"{folder} was made {made}. Repeat the earlier command, or use a new checkpoint folder."
            )
    return position


def _difference(name: str, earlier: Any, now: Any) -> str:
    if name == "header":
        earlier_flag, flag_now = ("--header" if value else "--no-header" for value in (earlier, now))
        return f"without {flag_now}" if earlier is None else f"with {earlier_flag}"
    if not is_given(earlier):
        return f"without {flag(name)}"
    return f"with {flag(name)}" + (f" {earlier!r}, not {now!r}" if earlier is not True else "")


def check_keys(model: ModelOptions, apart: dict[str, str | None]) -> None:
    """Refuse keys among the columns that the model never sees, which `apart` gives by option."""
    for key in split_commas(model.keys):
        for column in key.split("+"):
            check_apart({"keys": column.strip()}, apart)


def open_inputs(request: Request, saved: Tree | None, position: Tree) -> tuple[Source, LabelFile | None]:
    """Open the rows and the labels, after `position` and as a `saved` job would have them read."""
    options, columns, model = request.labels, request.columns, request.model
    task: str | None = model.task
    baseline = model.baseline
    if saved:
        settings, kept = saved_keywords(saved)
        task, columns = settings["task"], columns_to_read(kept, columns)
        baseline = baseline or settings.get("baseline")
        request = replace(request, target=request.target or saved.get("target"))
    else:  # A key's codes are read as they will be on a resume, as categories.
        settings = {
            name: value for name, value in model.settings().items() if name in ("model", "parameters")
        }
        columns = keys_as_categories(columns, Settings(**settings))
    labels = LabelFile(request, task, position.get("labels")) if options.labels else None
    needed = filter(None, (options.time, options.weight, model.alert_value, model.baseline))
    source = Source(
        request.files,
        request.reading,
        columns,
        target=labels.source.target if labels else request.target,
        needs_target=not labels and (request.target is not None or request.uses_labels),
        task=labels.source.task if labels else task,
        written=dict.fromkeys([*request.copied, *needed]),
        time=options.time,
        not_features=filter(None, (options.id, options.weight, request.by, baseline)),
        resume=position.get("input"),
        growing=request.outputs.checkpoint is not None,
        skip_bad=request.outputs.bad_rows is not None,
        long_batches=request.by is not None,  # Each batch costs a call for each of its keys.
        threads=request.model.threads,
    )
    apart = {"by": request.by, "id": options.id, "weight": options.weight}
    check_apart(apart | {"time": options.time}, {"target": source.target})
    check_apart({"alert_value": model.alert_value, "baseline": baseline}, apart | {"target": source.target})
    check_keys(model, apart | {"target": source.target, "baseline": baseline})
    # A new name for the same thing is fine. Another column beside it would spoil the model.
    for option, name in ("target", source.target), ("by", request.by):
        if saved and name and (earlier := saved.get(option)) in source.names and earlier != name:
            raise UsageError(
                f"the model was saved with --{option} {earlier!r}, not {name!r}. Do the same here."
            )
    return source, labels


def make_executor(
    request: Request,
    source: Source,
    labels: LabelFile | None,
    saved: Tree | None,
    resumed: bool,
    stack: ExitStack,
) -> Executor:
    """Make, load or (if `resumed`) restore the run's job or jobs. `stack` ends any worker processes."""
    model, outputs = request.model, request.outputs
    if saved and (saved["kind"] == "KeyedJobs") != bool(request.by):
        raise UsageError(
            f"{model.load} was saved {'without' if request.by else 'with'} --by. Do the same here."
        )
    keywords = new_keywords(model, request.labels, source.task or "classification", source.column_options)
    if request.labels.default_label and (labels.source if labels else source).dialect["format"] in _TYPED:
        keywords["default_label"] = parse_value(request.labels.default_label)
    if request.by:
        from wych.runtime.workers import Workers, count_cores

        tree = saved["state"] if saved else KeyedJobs(**keywords).snapshot()
        changes = _settings_after_load(saved, model, request.labels) if saved and not resumed else None
        one_pass = not (outputs.save or outputs.checkpoint or source.live)
        workers = Workers(tree, model.threads or count_cores(), changes, outputs.probabilities, one_pass)
        stack.callback(workers.close)
        return workers
    if saved is None:
        job = Job(**keywords)
    elif resumed:
        with checking(str(outputs.checkpoint)):
            job = Job.restore(saved["state"])
        if request.labels.waiting_mb not in (None, job.settings.waiting_mb):
            job.configure(waiting_mb=request.labels.waiting_mb)
    else:
        job = loaded_job(saved, model, request.labels)
    job.configure(threads=model.threads or 1)
    if model.reference and not resumed:
        apart = source.target, request.labels.id, request.labels.weight
        if left_out := set_reference(job, model.reference, request.reading, apart, source.names):
            source.notes.append(
                f"Left out the reference's {some_names(left_out)}, which the stream does not have."
            )
    return JobExecutor(job, outputs, labels, saved if resumed else None)
