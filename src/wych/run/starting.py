"""Where a run's model comes from: the options, a saved file, or a checkpoint."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from wych.columns.options import ColumnOptions
from wych.errors import UsageError
from wych.job.checkpoints import list_checkpoints
from wych.job.engine import Job
from wych.job.saving import checking, read_tree
from wych.kernels.state import Tree
from wych.run.options import LabelOptions, ModelOptions, Request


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
    """Look up a saved job's settings and column options without restoring it."""
    state = tree["state"]
    if tree["kind"] not in ("Job", "KeyedJobs"):
        raise UsageError(f"this saved {tree['kind']} cannot go on learning. Score with it in `wych predict`.")
    keyed = tree["kind"] == "KeyedJobs"
    columns = state["keywords"]["columns"] if keyed else state["columns"]["options"]
    return state["keywords" if keyed else "settings"], ColumnOptions(
        **{k: tuple(v) for k, v in columns.items()}
    )


def columns_to_read(kept: ColumnOptions, given: ColumnOptions) -> ColumnOptions:
    """Return those of a saved job's options that bear on reading. The user may repeat them, but not add any."""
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


def loaded_job(tree: Tree, model: ModelOptions, labels: LabelOptions) -> Job:
    """Restore the job of `--load` for a new stream. It keeps its decision rule unless given another."""
    with checking(str(model.load)):
        job = Job.restore(tree["state"])
    job.configure(**changes(model, labels))
    job.reset_scores()
    return job


def changes(model: ModelOptions, labels: LabelOptions) -> dict[str, Any]:
    settings = model.settings()
    if "balance" in settings or "threshold" in settings:
        settings = {"balance": False, "threshold": None} | settings
    return settings | labels.settings()


def signature(request: Request) -> dict[str, Any]:
    """List the options that must stay the same for a checkpoint to resume."""
    options = asdict(request.model) | asdict(request.labels) | asdict(request.columns)
    options |= {name: getattr(request.outputs, name) for name in ("probabilities", "keep", "window")}
    options |= {"target": request.target, "by": request.by, "labels": request.labels.labels is not None}
    free = ("threads", "load", "waiting_mb")
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in options.items()
        if name not in free
    }


def check_signature(request: Request, position: Tree) -> None:
    folder = request.outputs.checkpoint
    if "options" not in position:
        raise UsageError(f"{folder} belongs to another command. Use --load {folder} and a new folder.")
    for name, value in signature(request).items():
        if (earlier := position["options"].get(name, value)) != value:
            raise UsageError(
                f"{folder} was made with --{name.replace('_', '-')} {earlier!r}, not {value!r}. "
                "Repeat the earlier command, or use a new checkpoint folder."
            )
