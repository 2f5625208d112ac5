"""`wych predict`: answer rows with a saved model, and learn nothing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from wych.columns.options import ColumnOptions
from wych.columns.table import Table
from wych.errors import DataError, UsageError
from wych.job.answers import Answers
from wych.job.engine import Job
from wych.job.keyed import KeyedJobs
from wych.job.saving import revive
from wych.read.options import ReadOptions
from wych.read.source import open_source
from wych.run.compiling import Stopwatch
from wych.run.feed import copied_names, read_keys, with_inputs
from wych.run.options import OutputOptions, PredictionOptions
from wych.run.outputs import Outputs
from wych.run.starting import columns_to_read, read_model

_ROWS_AT_ONCE = 8192


def predict_files(
    files: Sequence[str], load: Path, options: PredictionOptions, reading: ReadOptions, id_name: str | None
) -> dict[str, Any]:
    """Write the predictions, and return a summary."""
    if options.predictions is None:
        raise UsageError("say where the predictions go: --predictions FILE, or - for standard output.")
    tree = read_model(load)
    model, by = revive(tree, str(load)), tree.get("columns", {}).get("by")
    if isinstance(model, KeyedJobs) and not by:
        raise UsageError(f"{load} does not say which column holds the keys. Save it with `wych run --by`.")
    jobs = list(model.jobs.values()) if by else [model] if isinstance(model, Job) else []
    copied, stopwatch = copied_names(options.keep, id_name, by), Stopwatch()
    columns = columns_to_read(jobs[0].columns.options, ColumnOptions()) if jobs else None
    source = open_source(list(files), reading, columns, needs_target=False, written=tuple(copied))
    used = {feature.column for job in jobs for feature in job.columns.layout if not feature.retired}
    absent = sorted(used - set(source.names))
    if used and len(absent) == len(used):
        cause = f"it has none of the model's columns, such as {absent[0]!r}"
        raise DataError(cause, cure="Check its header, and the model.", source=str(files[0]))
    n_rows = 0
    with (
        Outputs(OutputOptions(**vars(options)), [*source.files, load], None, None) as outputs,
        threadpool_limits(1),
    ):
        for batch in source.batches():
            for start in range(0, len(batch.table), _ROWS_AT_ONCE):
                rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(batch.table)))
                table = batch.table[start : start + _ROWS_AT_ONCE]
                if by:
                    answers = model.predict(
                        table, read_keys(batch.written[by].take(rows)), options.probabilities
                    )
                elif jobs:
                    answers = model.predict(table, probabilities=options.probabilities)
                else:
                    answers = _ask_estimator(model, table, options.probabilities)
                written = {name: batch.written[name] for name in copied}
                outputs["predictions"].write(with_inputs(answers.to_arrow(), n_rows, written, rows))
                n_rows += len(rows)
        outputs.finish()
    notes = [
        *source.notes,
        *([f"The model's columns {absent[:8]} were absent, and so missing."] if absent else []),
    ]
    seconds = stopwatch.seconds
    return {"rows": n_rows, "seconds": seconds, "rows_per_second": n_rows / seconds, "notes": notes}


def _ask_estimator(model: Any, table: Table, probabilities: bool) -> Answers:
    """Answer with a batch model, which has no job."""
    names = getattr(model, "feature_names_in_", table.names)
    if absent := [name for name in names if name not in table.names]:
        raise DataError(f"the model's column {absent[0]!r} is absent", cure="Check the header.")
    rows = [dict(zip(names, cells, strict=True)) for cells in zip(*map(table.cells, names), strict=True)]
    X = rows if hasattr(model, "feature_names_in_") else table.numbers
    if not hasattr(model, "classes_"):
        return Answers(amount=np.asarray(model.predict(X), np.float64))
    classes, choice = tuple(model.classes_.tolist()), np.searchsorted(model.classes_, model.predict(X))
    if not hasattr(model, "predict_proba"):
        return Answers(classes, choice, np.full(len(choice), np.nan))
    return Answers.decided(classes, choice.astype(np.float64), model.predict_proba(X), probabilities)
