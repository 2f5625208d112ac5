"""`wych predict`: answer rows with a saved model, and learn nothing."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from wych.columns.options import ColumnOptions
from wych.columns.table import Table
from wych.core.blas import one_blas_thread
from wych.errors import DataError, UsageError
from wych.events.wording import some_names
from wych.job.answers import Answers
from wych.job.batch import Batch, make_batch
from wych.job.engine import Job
from wych.job.keyed import KeyedJobs
from wych.persist.saving import revive
from wych.read.options import ReadOptions
from wych.read.source import Source, SourceBatch
from wych.runtime.compiling import Stopwatch
from wych.runtime.options import OutputOptions, PredictionOptions
from wych.runtime.output import Outputs, prediction_rows
from wych.runtime.paths import check_outside
from wych.runtime.startup import columns_to_read, read_model, used_columns

_KEYS_CHECKED = 100  # whose columns are looked for in the input


def predict_files(
    files: Sequence[str],
    load: Path,
    options: PredictionOptions,
    reading: ReadOptions,
    id_name: str | None,
    explain: int = 0,
) -> dict[str, Any]:
    """Write the predictions of the model in `load`, each with `explain` reasons, and return a summary."""
    if options.predictions is None:
        raise UsageError("say where the predictions go: --predictions FILE, or - for standard output.")
    check_outside(files, options)
    tree = read_model(load)
    model, by = revive(tree, str(load)), tree.get("by")
    if isinstance(model, KeyedJobs) and not by:
        raise UsageError(f"{load} does not say which column holds the keys. Save it with `wych run --by`.")
    if explain and not isinstance(model, Job | KeyedJobs):
        raise UsageError(f"a saved {type(model).__name__} gives no reasons. Drop --explain.")
    jobs = (
        list(islice(model.jobs.values(), _KEYS_CHECKED)) if by else [model] if isinstance(model, Job) else []
    )
    copied, stopwatch = options.copied(id_name, by), Stopwatch()
    columns = columns_to_read(jobs[0].columns.options, ColumnOptions()) if jobs else None
    source = Source(
        files, reading, columns, needs_target=False, written=copied, skip_bad=options.bad_rows is not None
    )
    notes = _check_columns(jobs, source)
    outputs = Outputs(OutputOptions(**vars(options)), [*source.files, load], None, None)
    n_rows, n_bad_rows, is_pipe = 0, 0, source.progress is None

    def sound_batches() -> Iterator[SourceBatch]:
        nonlocal n_bad_rows
        for read in source.batches():
            n_bad_rows += outputs.set_aside(read.bad)
            if len(read):
                yield read

    with outputs, one_blas_thread():
        assert outputs.predictions
        for answers, written in _answered(
            sound_batches(), model, by, options.probabilities, explain, is_pipe
        ):
            outputs.predictions.write(prediction_rows(answers, n_rows, written))
            n_rows += len(answers)
        outputs.finish()
    seconds = stopwatch.seconds
    return {
        "rows": n_rows,
        "bad_rows": n_bad_rows,
        "seconds": seconds,
        "rows_per_second": n_rows / seconds,
        "notes": source.notes + notes,
    }


def _answered(
    reads: Iterator[SourceBatch], model: Any, by: str | None, probabilities: bool, explain: int, is_pipe: bool
) -> Iterator[tuple[Answers, dict[str, Any]]]:
    """Give each batch's answers, and its columns as they were written."""
    if by and not is_pipe:  # Many keys are answered faster if later rows are read first.
        written: deque[dict[str, Any]] = deque()

        def keyed() -> Iterator[Batch]:
            for read in reads:
                written.append(read.written)
                yield make_batch(read.table, keys=read.written[by])

        for answers in model.predict_batches(keyed(), probabilities, explain=explain):
            yield answers, written.popleft()
        return
    for read in reads:
        if by:
            yield model.predict(read.table, read.written[by], probabilities, explain=explain), read.written
        else:
            yield answer_rows(model, read.table, probabilities, explain), read.written


def _check_columns(jobs: Sequence[Job], source: Source) -> list[str]:
    used = {name for job in jobs for name in used_columns(job)}
    absent = sorted(used - set(source.names))
    if absent and source.dialect.get("header", "") is None:  # Columns then match by position alone.
        cause = f"it has no header and lacks the model's column {absent[0]!r}, so the others may have moved"
        cure = "Keep every column in its place, with empty cells for the target."
        raise DataError(cause, cure=cure, source=str(source.files[0]))
    if used and len(absent) == len(used):
        cause = f"it has none of the model's columns, such as {absent[0]!r}"
        raise DataError(cause, cure="Check its header, and the model.", source=str(source.files[0]))
    return [f"Took the model's columns {some_names(absent)} as missing."] if absent else []


def answer_rows(model: Any, table: Table, probabilities: bool, explain: int = 0) -> Answers:
    """Answer with a job, or with a batch model, which has no job and gives no reasons."""
    if isinstance(model, Job):
        return model.predict(table, probabilities=probabilities, explain=explain)
    if not hasattr(model, "classes_"):
        return Answers(amount=np.asarray(model.predict(table), np.float64))
    classes = tuple(model.classes_.tolist())
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(table)
        return Answers.decided(classes, shares.argmax(axis=1).astype(np.float64), shares, probabilities)
    choice = np.array([*map(classes.index, model.predict(table).tolist())], np.int64)
    return Answers(classes, choice, np.full(len(choice), np.nan))
