"""`wych inspect`."""

from json import dumps
from typing import TYPE_CHECKING, Any

from wych.cli.options import Columns, File, Reading
from wych.errors import DataError
from wych.events.wording import printable

if TYPE_CHECKING:
    from wych.read.source import Source

_KEY_ROWS = 50_000


def inspect(
    *files: File,
    target: str | None = None,
    limit: int | None = None,
    json: bool = False,
    columns: Columns = None,
    reading: Reading = None,
) -> None:
    """Show how a file is read, and each column's role and features, and why.

    Parameters
    ----------
    files
        Files or folders to read in order, or - for standard input.
    target
        The column to predict, by name or position. Adds the task, the keys, and columns that give it away.
    limit
        Stop after this many rows.
    json
        Print one JSON object.
    """
    from wych.columns.schema import SchemaInferrer
    from wych.read.source import Source

    source = Source(files, reading, columns, target=target, needs_target=target is not None)
    inferrer, sample = SchemaInferrer(source.column_options), []
    for batch in source.batches():
        n_rows = len(batch) if limit is None else max(limit - inferrer.n_rows, 0)
        if source.target and (n_sampled := min(n_rows, _KEY_ROWS - inferrer.n_rows)) > 0:
            sample.append((batch.table[:n_sampled], batch.target[:n_sampled]))
        inferrer.observe(batch.whole[:n_rows])
        if limit is not None and inferrer.n_rows >= limit:
            break
    keys = _find_keys(source, sample) if source.target else None
    columns_found = inferrer.describe()
    for column in columns_found:
        column["categories"] = list(column["categories"].values())
    shown = ("format", "encoding", "delimiter", "date_order")
    found = {
        "rows": inferrer.n_rows,
        **{key: source.dialect.get(key) for key in shown},
        "target": source.target,
        "task": source.task,
        "columns": columns_found,
        "keys": keys,
        "notes": source.notes,
    }
    if json:
        print(dumps(found))
    else:
        _show(found)


def _find_keys(source: "Source", sample: list[tuple[Any, Any]]) -> list[dict[str, Any]]:
    """The keys that the default model has chosen once it has learned these rows and targets."""
    from wych.job.engine import Job

    job = Job(task=source.task, columns=source.column_options, merge_spellings=True, watch=False)
    try:
        for rows, targets in sample:
            job.learn(rows, targets)
    except DataError as error:
        source.notes.append(f"The keys rest on {job.n_rows:,} rows, since {error.cause}")
    return [{"columns": list(key.columns), "reason": key.reason} for key in job.learner.keys()]  # noqa: SIM118


def _show(found: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, emoji=False, highlight=False)
    facts = [f"{found['rows']:,} rows and {len(found['columns']):,} columns of {found['format']}"]
    facts += [f"{key.replace('_', ' ')} {found[key]!r}" for key in ("delimiter", "date_order") if found[key]]
    facts += [f"target {found['target']!r} ({found['task']})"] if found["target"] else []
    console.print(printable(", ".join(facts)) + "\n")
    table = Table(
        Column("column", overflow="fold"),
        "role",
        Column("missing", justify="right"),
        "why",
        box=None,
        pad_edge=False,
    )
    for column in found["columns"]:
        why = column["reason"]
        if column["stray"]:
            first = f"{column['first_stray']!r} in row {column['first_stray_row']:,}"
            why += f"; {column['stray']:,} stray, the first {first}"
        table.add_row(printable(column["name"]), column["role"], f"{column['missing']:,}", printable(why))
        for name, phrase in column["features"].items():
            table.add_row(printable(f"  {name}"), "", "", printable(phrase))
    console.print(table)
    if found["keys"] is None:
        console.print("\nAdd --target to see the keys for which the model would keep a history.")
    else:
        n_rows = min(found["rows"], _KEY_ROWS)
        console.print(f"\nKeys after learning {n_rows:,} rows:" + ("" if found["keys"] else " none."))
        for key in found["keys"]:
            console.print(printable(f"  {'+'.join(key['columns'])}: {key['reason']}"))
    for note in found["notes"]:
        console.print(f"\nNote: {printable(note)}.")
