"""Everything that users can store, as each format saved it. Every later release must open it all.

`python -m tests.persist.releases` adds the archive of a new format. Never rewrite one that was released.
It uses only what the user docs name, so it runs under earlier releases too.
"""

import contextlib
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import httpx2
import numpy as np
import pyarrow as pa
import pyarrow.csv
import safetensors

import wych

HERE = Path(__file__).parent
N_SAVED, N_ROWS = 600, 1800
HOUR = 3600

ELMS, SMALL = ["oselm", "eoselm", "cweoselm", "delm"], {"n_hidden": 12}
OTHER_MODELS = ["no-change", "majority", "knn", "mineclass", "cncbm"]
JOBS = {
    "delayed": {"delay": 50, "label_fraction": 0.8, "threshold": 0.4, "positive": "high"},
    "amounts": {"task": "regression", "delay": 20},
    "timed": {"delay": "30h", "balance": True},
    "complaints": {"label_timeout": "100h", "default_label": "low"},
    "text": {},
    "oselm-amounts": {"task": "regression", "model": "oselm", "parameters": SMALL},
    **{model: {"model": model, "delay": 10, "parameters": SMALL} for model in ELMS},
    **{model: {"model": model, "delay": 10} for model in OTHER_MODELS},
}
RUN = "run rows.csv --target level --ignore amount,id --delay 20 --window 200"
KEPT_RUN = f"{RUN} --checkpoint run --predictions predictions.csv --metrics metrics.jsonl"
SERVE = "serve --checkpoint service --port 0 --target level --checkpoint-every 1000"


def stream() -> pa.Table:
    """A row an hour, whose `level` and `amount` follow from `a` and `b`."""
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, N_ROWS)).round(2)
    words = np.array(["pump", "valve", "seal", "belt", "gear", "fan", "hose", "wire"])
    return pa.table(
        {
            "id": [f"R{row}" for row in range(N_ROWS)],
            "when": np.datetime64("2027-01-04T00:00:00") + HOUR * np.arange(N_ROWS),
            "shop": rng.choice(["north", "south", "west"], N_ROWS),
            "note": [f"check the {' and the '.join(rng.choice(words, 3))} today" for _ in range(N_ROWS)],
            "a": a,
            "b": b,
            "level": np.where(a + b > 0, "high", "low"),
            "amount": (10 + 3 * a - b + 0.2 * noise).round(2),
        }
    )


def numbers(rows: pa.Table) -> np.ndarray:
    return np.column_stack([rows["a"], rows["b"]])


def feed(name: str, job: "wych.Job", rows: pa.Table) -> None:
    """Give rows to one of `JOBS`."""
    features = rows.select(["a", "b", "shop", *(["note", "when"] if name == "text" else [])])
    labels = rows["amount" if job.settings.task == "regression" else "level"].to_pylist()
    ids, times = rows["id"].to_pylist(), rows["when"].to_pylist()
    if name == "complaints":
        high = [row for row, label in enumerate(labels) if label == "high"]
        job.schedule([ids[row] for row in high], ["high"] * len(high), [times[row] for row in high])
        job.observe(features, ids, times)
    elif name == "timed":
        job.replay(features, labels, ids=ids, times=times)
    else:
        job.replay(features, labels)


def estimators() -> dict:
    names = [name for name in wych.__all__ if name.endswith(("Classifier", "Regressor"))]
    models = {
        name: getattr(wych, name)(**SMALL if "OSELM" in name or "DELM" in name else {}) for name in names
    }
    return models | {"fast": wych.Classifier(preset="fast")}


def target_of(name: str, rows: pa.Table) -> np.ndarray:
    return np.array(rows["amount" if name.endswith("Regressor") else "level"].to_pylist())


def command(line: str) -> dict:
    argv = [sys.executable, "-m", "wych", *line.split(), "--json"]
    return json.loads(subprocess.run(argv, check=True, stdout=subprocess.PIPE).stdout)


@contextlib.contextmanager
def service(stop: str):
    """Give a client of the service, and afterwards "terminate" or "kill" that."""
    argv = [sys.executable, "-m", "wych", *SERVE.split()]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Listening")).split()[-1]
            with httpx2.Client(base_url=address, trust_env=False, timeout=120) as client:
                yield client
        finally:
            getattr(server, stop)()
            server.communicate()


def _save_all(rows: pa.Table) -> dict:
    """Fill the current folder, and return what each job said of itself."""
    start, summaries = rows.slice(0, N_SAVED), {}
    for name, model in estimators().items():
        learn = model.partial_fit if name in ("Classifier", "Regressor", "fast") else model.fit
        wych.save(learn(numbers(start), target_of(name, start)), f"{name}.wych")
    for name, settings in JOBS.items():
        feed(name, job := wych.Job(**settings), start)
        if name == "text":
            job.observe(start.select(["a", "b", "shop", "note", "when"]).slice(0, 3), ["p", "q", "r"])
            job.label(["q", "early"], ["high", "low"])
        wych.save(job, f"job-{name}.wych")
        summaries[name] = job.summary()
    pyarrow.csv.write_csv(rows.drop_columns("note"), "rows.csv")
    summaries["by"] = command(f"{RUN} --by shop --limit {N_SAVED} --save by.wych")
    summaries["run"] = command(f"{KEPT_RUN} --limit {N_SAVED}")
    records = start.select(["id", "a", "b", "level"]).to_pylist()
    with service("terminate") as client:
        client.post("/learn", json=records[:500]).raise_for_status()
        client.post("/predict", json=[row | {"level": None} for row in records[500:550]]).raise_for_status()
    with service("kill") as client:  # The rest is in the journal alone.
        client.post("/learn", json=records[550:]).raise_for_status()
        summaries["service"] = client.get("/summary").json()
    return summaries


def add_archive() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("summaries.json").write_text(json.dumps(_save_all(stream())))
        with safetensors.safe_open("Classifier.wych", "numpy") as file:
            number = file.metadata()["wych_format"]
        with tarfile.open(HERE / f"format_{number}.tar.xz", "x:xz") as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path)


if __name__ == "__main__":
    add_archive()
