"""What the summary tells about the data, in sentences."""

from typing import Any

from wych.columns.targets import Classes
from wych.events.wording import some, some_names
from wych.job.engine import Job
from wych.report.words import count


def job_notes(job: Job) -> list[str]:
    notes, columns = [], job.columns.describe()
    unused = {"identifier": "an identifier", "empty": "empty", "ignored": "as asked"}
    if ignored := [f"{c['name']!r} ({unused[c['role']]})" for c in columns if c["role"] in unused]:
        notes.append(f"Ignored {some(ignored)}.")
    if constant := [column["name"] for column in columns if column["role"] == "constant"]:
        notes.append(f"Learned nothing from {some_names(constant)} (constant).")
    strays = [
        f"{c['stray']:,} in {c['name']!r} (first {c['first_stray']!r}, in row {c['first_stray_row']:,})"
        for c in columns
        if c["stray"]
    ]
    if strays:
        notes.append(f"Read stray values as missing: {some(strays)}.")
    if merged := [" = ".join(map(repr, [label, *rest[:3]])) for label, rest in job.targets.merged.items()]:
        notes.append(f"Took these spellings as one class: {some(merged)}. --exact-labels keeps them apart.")
    return notes


def summary_notes(summary: dict[str, Any], positive: str | None) -> list[str]:
    notes, counts = [], summary.get("labels", {})
    labels = [entry["label"] for entry in summary.get("classes", ())]
    (known := Classes()).encode(labels * 2)
    if positive is not None and labels and known.find(positive) < 0:
        notes.append(f"No row has the --positive class {positive!r}. The classes are {some_names(labels)}.")
    if summary["task"] and summary["rows"] and not summary["scored"]:
        notes.append("No row was scored, as no label was learned before a labelled row was predicted.")
    if counts.get("repeated_rows"):
        notes.append(
            f"Did not learn {count(counts['repeated_rows'], 'row')} with an earlier row's id. "
            "If that column does not name single rows, copy it with --keep instead."
        )
    if counts.get("unordered_rows"):
        rows = count(counts["unordered_rows"], "row")
        notes.append(f"Time went backwards in {rows}. Each took the latest time so far.")
    if counts.get("expired"):
        notes.append(
            f"{count(counts['expired'], 'label')} came after waiting rows had expired. "
            "Raise --waiting-mb or --label-timeout."
        )
    return notes
