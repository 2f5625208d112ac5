"""Run the command, and make and read its files."""

import csv
import io
import json
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pyarrow.parquet as pq

from tests.estimators.public import plain_stream
from wych.cli import main


def wych(line, status=0):
    """Run in this process, and return all that was printed."""
    with redirect_stdout(printed := io.StringIO()), redirect_stderr(errors := io.StringIO()):
        assert main(shlex.split(line)) == status, errors.getvalue()
    return printed.getvalue() if "--json" in line and not status else errors.getvalue() + printed.getvalue()


def summary(line):
    """Run, and return the summary without its timings."""
    figures = json.loads(wych(f"{line} --json"))
    assert figures.pop("seconds") > 0 <= figures.pop("rows_per_second")
    return figures


def refusal(line):
    message = wych(line, status=2).splitlines()[-1]
    assert message.startswith("error: ")
    return message


def process(line, **pipes):
    return subprocess.Popen([sys.executable, "-m", "wych", *shlex.split(line)], text=True, **pipes)


def plain_records(n_rows=2000, **how):
    return [x | {"y": y} for x, y in zip(*plain_stream(n_rows, **how), strict=True)]


def write(name, records):
    with Path(name).open("w", newline="") as file:
        if name.endswith(".jsonl"):
            file.writelines(json.dumps(record) + "\n" for record in records)
        else:
            writer = csv.DictWriter(file, dict.fromkeys(key for record in records for key in record))
            writer.writeheader()
            writer.writerows(records)


def read(name):
    if ".parquet" in name:
        return pq.read_table(name).to_pylist()
    with Path(name).open(newline="") as file:
        return [json.loads(line) for line in file] if ".jsonl" in name else list(csv.DictReader(file))


def column(name, key="prediction"):
    return [record[key] for record in read(name)]
