"""Run the command in a process of its own, and print figures beside their targets. Needs Linux."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

COMMAND = [sys.executable, "-m", "wych"]


class Measured(NamedTuple):
    wall: float
    megabytes: float  # the peaks of the process and its workers, summed
    summary: dict


def stream(name):
    return Path(os.environ["WYCH_DATA"], "data", f"{name}.parquet")


def measure(*arguments, **environment):
    started, workers = time.perf_counter(), {}
    with TemporaryFile() as output:
        process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)], stdout=output, env=os.environ | environment
        )
        while "--by" in arguments and not os.waitid(
            os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT
        ):
            workers |= _peaks(process.pid)
            time.sleep(0.2)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - started, status
        assert status == 0, arguments
        output.seek(0)
        kilobytes = sum(workers.values()) or usage.ru_maxrss
        return Measured(wall, kilobytes * 1024 / 1e6, json.load(output) if "--json" in arguments else {})


def _peaks(pid):
    peaks = {}
    with suppress(OSError, IndexError):  # It has just ended.
        peaks[pid] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                peaks |= _peaks(child)
    return peaks


def print_table(rows):
    print("| measure | figure | target |\n|---|---|---|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
