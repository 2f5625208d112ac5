"""Drift: false incidents, changes found, delay, the column named, and incidents on real streams."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.signal import lfilter

import wych
from benchmarks.protocol import STREAMS
from benchmarks.timed_command import stream as stream_path

# (error rate before, after): the mean delay of River's best detector at its defaults.
RIVER_DELAYS = {(0.10, 0.30): 112, (0.10, 0.15): 870, (0.02, 0.10): 218}


def independent(random, shape):
    return random.normal(size=shape)


def autocorrelated(random, shape):
    return lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], random.normal(size=shape), axis=0)


def cycle(period):
    def draw(random, shape):
        phase = np.add.outer(np.arange(shape[0]) / period, random.random(shape[1:]))
        return np.sin(2 * np.pi * phase) + 0.3 * random.normal(size=shape)

    return draw


STATIONARY = {
    "independent": independent,
    "AR(1), 0.95": autocorrelated,
    "cycle of 24": cycle(24),
    "cycle of 288": cycle(288),
    "cycle of 1,440": cycle(1440),
}


def incidents(X, y, **options):
    model = wych.Regressor() if y.dtype.kind == "f" else wych.Classifier()
    return [event for event in wych.evaluate(model, X, y, **options).events if event["kind"] == "drift"]


def noisy_labels(random, X):
    return ((X[:, 0] > X[:, 1]) ^ (random.random(len(X)) < 0.1)).astype(int)


def false_incidents():
    for name, draw in STATIONARY.items():
        random = np.random.default_rng(0)
        alone = np.mean([len(wych.DriftDetector().update_many(draw(random, (200_000,)))) for _ in range(20)])
        yield f"false incidents per 200,000 rows, {name}: DriftDetector", f"{alone:.2f}", "≤ 1"
        for fraction in (1, 0.05):
            streams = (draw(random, (200_000, 5)) for _ in range(2))
            counts = [len(incidents(X, noisy_labels(random, X), label_fraction=fraction)) for X in streams]
            yield f"the same, 5 columns and {fraction:.0%} of the labels", f"{np.mean(counts):.2f}", "≤ 1"


def skewed_amounts():
    random = np.random.default_rng(0)
    for name, share in (("heavy-tailed", 1), ("mostly zero", 0.1)):
        X = independent(random, (200_000, 5))
        y = np.exp(X[:, 0] / 2 + 1.5 * random.normal(size=len(X))) * (random.random(len(X)) < share)
        yield f"false incidents per 200,000 rows, {name} amounts", str(len(incidents(X, y))), "≤ 1"


def delays(n_runs=300):
    random, ratios, n_false = np.random.default_rng(0), [], 0
    for rates, rivers in RIVER_DELAYS.items():
        found = []
        for _ in range(n_runs):
            errors = random.random(13_000) < np.repeat(rates, [10_000, 3000])
            rows = np.array([event["row"] for event in wych.DriftDetector().update_many(errors)]) - 10_000
            found.append(min(rows[rows >= 0], default=3000))
            n_false += np.sum(rows < 0)
        ratios.append(np.mean(found) / rivers)
        yield f"mean delay, error {rates[0]} to {rates[1]}", f"{np.mean(found):.0f}", f"(River: {rivers})"
    yield "delay ÷ River's best, geometric mean", f"{np.exp(np.mean(np.log(ratios))):.2f}", "≤ 0.75"
    yield "false alarms per 200,000 rows of those series", f"{n_false * 20 / (3 * n_runs):.2f}", "≤ 1"


def generated(seeds=range(3), drifts=(6000, 12_000, 18_000), n_rows=24_000):
    for width in (0, 2000):
        counts = []
        for name in ("sea", "agrawal", "hyperplane", "rbf", "led", "friedman"):
            for seed in seeds:
                stream = getattr(wych.streams, name)(n_rows, drifts=drifts, width=width, seed=seed)
                rows = [event["row"] for event in incidents(stream.X, stream.y)]
                counts += np.histogram(rows, [*drifts, n_rows])[0].tolist()
        kind = f"gradual over {width:,} rows" if width else "abrupt"
        yield f"changes found, {kind}, six generators", f"{np.mean(np.array(counts) > 0):.1%}", "≥ 95%"
        yield "found with exactly one incident", f"{np.mean(np.array(counts) == 1):.1%}", "≥ 95%"


def named_first(n_runs=40):
    random, right = np.random.default_rng(0), []
    for run in range(n_runs):
        X, column = independent(random, (5000, 10)), run % 10
        ramp = np.clip((np.arange(5000) - 3000) / (1, 1000)[run // 10 % 2], 0, 1)
        X[:, column] += ramp * random.choice([-2, -1, -0.5, 0.5, 1, 2])
        events = incidents(pa.table({f"x{at}": X[:, at] for at in range(10)}), noisy_labels(random, X))
        right.append([event["columns"][:1] for event in events] == [[f"x{column}"]])
    yield "one incident, with the shifted column first", f"{np.mean(right):.1%}", "≥ 95%"


def real():
    for name in STREAMS:
        table = pq.read_table(stream_path(name))[:50_000]
        found = incidents(table.drop_columns("target"), table["target"].to_numpy().astype(str))
        yield f"incidents on {len(table):,} rows of {name}", str(len(found)), "≤ 25"


if __name__ == "__main__":
    print("| measure | wych | target |\n|---|---|---|")
    for part in (false_incidents, skewed_amounts, delays, generated, named_first, real):
        for line in part():
            print("|", " | ".join(line), "|", flush=True)
