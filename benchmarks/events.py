"""Events on the long streams: how many each raises, and how often a planted change is found.

The arguments choose streams.
"""

import copy
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import wych
from benchmarks.long_protocol import AMOUNTS, DELAYS
from benchmarks.timed_command import stream

PLANTED_IN = ("flights", "grocery_daily", "fraud_handbook")
N_PLACES = 10
HORIZON = 12_000  # rows, or labels, within which a change must be found


def load(name):
    table = pq.read_table(stream(name.removesuffix("_shuffled")))
    return table.take(np.random.default_rng(0).permutation(len(table))) if "shuffled" in name else table


def new_job(name):
    return wych.Job(task="regression" if name in AMOUNTS else "classification", delay=DELAYS[name])


def play(job, table):
    """Give the events that these rows raise."""
    n_events = job.n_events
    job.replay(table.drop_columns("target"), table["target"], probabilities=False)
    return job.events_since(n_events)


def with_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


def columns_of(table, is_kind):
    return [field.name for field in table.schema if field.name != "target" and is_kind(field.type)]


def double(table, random):
    """A stream without numbers doubles its target, and then no column may be blamed."""
    numbers = columns_of(table, lambda kind: pa.types.is_integer(kind) or pa.types.is_floating(kind))
    name = random.choice(numbers or ["target"])
    return with_column(table, name, pc.multiply(table[name], pa.scalar(2, table[name].type))), name


def take_a_fifth(table, random):
    name = random.choice(columns_of(table, pa.types.is_large_string))
    value = random.choice([random.choice(table[name].unique().to_pylist()), "new"])
    return with_column(table, name, pc.if_else(random.random(len(table)) < 0.2, value, table[name])), name


def flip(table, random):
    """Flip the labels of a category with 4% to 50% of each 1,000 rows, or else of a tenth of the keys."""
    names, segments = columns_of(table, pa.types.is_large_string), []
    for name in names:
        values = table[name].to_numpy()
        for value in np.unique(values[:1000]):
            if all(0.04 < np.mean(part == value) < 0.5 for part in np.split(values[:4000], 4)):
                segments.append((name, values == value))
    segments = segments or [(name, pc.ends_with(table[name], "7").to_numpy()) for name in names]
    name, members = segments[random.integers(len(segments))]
    y = table["target"].to_numpy()
    return with_column(table, "target", np.where(members, -y if y.dtype.kind == "f" else 1 - y, y)), name


def is_found(job, table, change, random):
    changed, name = change(table, random)
    late = job.settings.delay if change is flip or name == "target" else 0
    drifts = [e for e in play(copy.deepcopy(job), changed[: HORIZON + late]) if e["kind"] == "drift"]
    return any(e["columns"][:1] == [name] or (name == "target" and e["target"]) for e in drifts)


def measure(name):
    table, job, random = load(name), new_job(name), np.random.default_rng(0)
    span, found = HORIZON + job.settings.delay, {change: [] for change in (double, take_a_fifth, flip)}
    for row in (
        sorted(random.integers(len(table) // 10, len(table) - span, N_PLACES)) if name in PLANTED_IN else ()
    ):
        play(job, table[job.n_rows : row])
        for change, results in found.items():
            results.append(is_found(job, table[row : row + span], change, random))
    play(job, table[job.n_rows :])
    return job.n_events, [
        f"{sum(results)} of {len(results)}" if results else "" for results in found.values()
    ]


if __name__ == "__main__":
    print("| stream | events | a number doubles | a category takes a fifth | a segment's labels flip |")
    print("|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or DELAYS:
        n_events, cells = measure(name)
        print(f"| {name} | {n_events} |", " | ".join(cells), "|", flush=True)
