"""Read the table of `--reference`."""

from collections.abc import Collection
from pathlib import Path

from wych.columns.options import ColumnOptions
from wych.errors import DataError
from wych.job.batch import Batch, make_batch
from wych.job.engine import Job
from wych.job.grouping import concat
from wych.read.options import ReadOptions
from wych.read.source import Source

_MOST_CELLS = 8_000_000


def set_reference(
    job: Job, path: Path, reading: ReadOptions, apart: Collection[str | None], names: Collection[str] = ()
) -> list[str]:
    """Give a job a file to compare its stream with. Of a large file it gets evenly spaced batches.

    Parameters
    ----------
    apart
        The columns that are no features, such as the target.
    names
        The stream's columns, if they are known.

    Returns
    -------
    The file's columns that were left out because the stream lacks them, as it may lack the labels.
    """
    options, present = job.columns.options, Source([path], reading, needs_target=False).names
    categorical = tuple(name for name in options.categorical if name in present)  # so that 007 stays 007
    columns = ColumnOptions(categorical=categorical, missing=options.missing)
    source = Source([path], reading, columns, needs_target=False)
    if names and not {*source.names} & {*names} - {*apart}:
        cure = "Check its header, or name another file."
        raise DataError("the reference has none of the stream's columns", cure=cure, source=str(path))
    wanted = {*names, *apart}
    left_out = [name for name in source.names if names and name not in wanted]
    kept: list[Batch] = []
    stride = 1
    for number, read in enumerate(source.batches()):
        if number % stride == 0:
            kept.append(make_batch(read.table.without({*apart, *left_out})))
        if len(kept) > 1 and sum(batch.table.numbers.size for batch in kept) > _MOST_CELLS:
            kept, stride = kept[::2], 2 * stride
    try:
        job.set_reference(concat(kept).table if kept else [])
    except DataError as error:
        error.source = str(path)
        raise
    return left_out
