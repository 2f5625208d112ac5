"""`wych inspect`."""

from json import dumps
from typing import Any

from wych.cli import printable
from wych.cli.options import Columns, File, Reading


def inspect(
    *files: File,
    target: str | None = None,
    limit: int | None = None,
    json: bool = False,
    columns: Columns = None,
    reading: Reading = None,
) -> None:
    """Show how a file is read, and each column's role and why.

    Parameters
    ----------
    files
        Files or folders to read in order, or - for standard input.
    target
        The column to predict, by name or position. Adds the task, and columns that give it away.
    limit
        Stop after this many rows.
    json
        Print one JSON object.
    """
    from wych.columns.encoder import Columns as Encoder
    from wych.read.source import Source

    source = Source(files, reading, columns, target=target, needs_target=target is not None)
    encoder = Encoder(source.column_options)
    for batch in source.batches():
        encoder.observe(batch.whole[: None if limit is None else max(limit - encoder.n_rows, 0)])
        if limit is not None and encoder.n_rows >= limit:
            break
    columns_found = encoder.describe()
    for column in columns_found:
        column["categories"] = list(column["categories"].values())
    shown = ("format", "encoding", "delimiter", "date_order")
    found = {
        "rows": encoder.n_rows,
        **{key: source.dialect.get(key) for key in shown},
        "target": source.target,
        "task": source.task,
        "columns": columns_found,
        "notes": source.notes,
    }
    if json:
        print(dumps(found))
    else:
        _show(found)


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
    console.print(table)
    for note in found["notes"]:
        console.print(f"\nNote: {printable(note)}.")
