"""The papers' models: speed beside pyoselm and hpelm, speed on Covertype, and a long faded run.

    pip install pyoselm hpelm
    python -m benchmarks.papers [online] [batch] [streams] [long] [nodes]

Times are CPU seconds on one thread. The novelty protocol is in `benchmarks.novelty`.
"""

import sys
import time
import tracemalloc

import numpy as np
import pyarrow.parquet as pq
from scipy.stats import gmean
from sklearn.model_selection import KFold, cross_val_score
from threadpoolctl import threadpool_limits

import wych
from benchmarks.timed_command import stream as stream_path


def load(name):
    table = pq.read_table(stream_path(name))
    return table.drop("target"), table["target"].to_numpy()


def numbers(name, n_rows=None):
    """Shuffled, one-hot and standardised, as the peers need them."""
    table, y = load(name)
    columns = []
    for column in (column.to_numpy() for column in table.columns):
        columns.append(column[:, None] == np.unique(column) if column.dtype == object else column[:, None])
    order = np.random.default_rng(0).permutation(len(y))[:n_rows]
    X = np.hstack(columns, dtype=float)[order]
    return (X - X.mean(axis=0)) / X.std(axis=0).clip(1e-9), np.unique(y, return_inverse=True)[1][order]


def timed(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def show(measure, ours, peer="", ratio="", target=""):
    print(f"| {measure} | {ours} | {peer} | {ratio} | {target} |", flush=True)


def learn_in_chunks(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])


def online():
    import pyoselm

    for name in ("weather", "covertype"):
        X, y = numbers(name)
        for size, n_rows, n_peer_rows, target in (
            (1, 10_000, 300, 50),
            (100, 10**5, 10**4, 5),
            (1000, 10**5, 10**4, 2),
        ):
            rows = np.arange(n_rows) % len(y)
            peer = pyoselm.OSELMClassifier(n_hidden=100, random_state=0).fit(X[:2000], y[:2000])
            slow = n_peer_rows / timed(learn_in_chunks, peer, X[:n_peer_rows], y[:n_peer_rows], size)
            for label, settings in (("", {}), (", solved after each", {"block_size": size})):
                model = wych.OSELMClassifier(**settings).fit(X[:2000], y[:2000])
                learn_in_chunks(model, X[: 2 * size], y[: 2 * size], size)
                fast = n_rows / timed(learn_in_chunks, model, X[rows], y[rows], size)
                measure = f"OS-ELM on {name}, chunks of {size:,}{label}: rows/s"
                show(measure, f"{fast:,.0f}", f"{slow:,.0f}", f"{fast / slow:.1f} ×", f"≥ {target} ×")


def batch():
    import hpelm

    for name, n_rows, n_hidden in (
        ("covertype", 5000, 1024),
        ("covertype", 250_000, 1024),
        ("kdd99_10pct", 250_000, 1024),
    ):
        X, y = numbers(name, n_rows + 10_000)
        test = slice(-10_000, None)  # Covertype has no more rows, so its long fit is scored on some it saw.
        np.random.seed(0)
        peer = hpelm.ELM(X.shape[1], int(y.max()) + 1)
        peer.add_neurons(n_hidden, "sigm")
        slow = timed(peer.train, X[:n_rows], np.eye(y.max() + 1)[y[:n_rows]], "c")
        peer_accuracy = np.mean(peer.predict(X[test]).argmax(axis=1) == y[test])
        for alpha in ("auto", 0.01) if n_rows < 250_000 else ("auto",):
            model = wych.ELMClassifier(n_hidden=n_hidden, alpha=alpha)
            fast = timed(model.fit, X[:n_rows], y[:n_rows])
            show(
                f"batch ELM on {name}, {n_rows:,} rows, {n_hidden:,} nodes, alpha {alpha}: s (accuracy)",
                f"{fast:.2f} ({model.score(X[test], y[test]):.2%}, {model.precision_})",
                f"{slow:.2f} ({peer_accuracy:.2%})",
                f"{slow / fast:.1f} ×",
                "≥ 1.5 ×" * (n_rows == 250_000),
            )
    X, y = numbers("covertype")
    peaks = []
    for n_rows in (50_000, 250_000):
        tracemalloc.start()
        wych.ELMClassifier(n_hidden=1024).fit(X[:n_rows], y[:n_rows])
        peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}")
        tracemalloc.stop()
    show("its peak MB beyond the input, at 50,000 and 250,000 rows", " and ".join(peaks), target="level")


def streams():
    X, y = load("covertype")
    for kind in (wych.DELMClassifier, wych.CNCBMClassifier, wych.MineClassClassifier):
        wych.evaluate(kind(), X[:2000], y[:2000])
        speed = len(y) / timed(wych.evaluate, kind(), X, y)
        show(f"{kind.__name__} on covertype, test then train: rows/s", f"{speed:,.0f}", target="≥ 30,000")


def long():
    def draw(n_rows, seed):
        stream = wych.streams.sea(n_rows, drifts=(), seed=seed)
        X = np.array(stream.X)
        return np.c_[X, X[:, 0], np.full(n_rows, 0.1)], stream.y

    model = wych.OSELMClassifier(half_life=10_000)
    for seed in range(100):
        model.partial_fit(*draw(100_000, seed))
    fresh, (X, y) = wych.OSELMClassifier().fit(*draw(30_000, 100)), draw(200_000, 101)
    finite = "finite" if np.isfinite(model.predict_proba(X)).all() else "NOT FINITE"
    measure = "OS-ELM after 10 million rows with forgetting, beside a fresh fit: accuracy"
    show(measure, f"{model.score(X, y):.2%}, {finite}", f"{fresh.score(X, y):.2%}", target="equal, finite")


def nodes():
    names = (
        "letter",
        "pendigits",
        "segment",
        "satellite",
        "shuttle",
        "waveform",
        "credit_default",
        "phishing",
    )
    sets = [numbers(name, 6000) for name in names]
    for kind in (wych.ELMClassifier, wych.OSELMClassifier):
        means = []
        for draw in ("data", "uniform"):
            errors = [1 - cross_val_score(kind(nodes=draw), X, y, cv=KFold(3)).mean() for X, y in sets]
            means.append(f"{gmean(errors):.2%}")
        show(f"{kind.__name__}, nodes from data beside uniform ones: geometric mean error", *means)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (online, batch, streams, long, nodes)}
    wych.ELMClassifier(n_hidden=5).fit([[0], [1]], [0, 1])  # Loads the kernels and both BLAS libraries.
    print("| measure | wych | peer | speed ÷ peer's | target |\n|---|---|---|---|---|")
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
