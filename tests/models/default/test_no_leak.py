"""No front lets a history feature see a label before it is delivered.

Labels are random and there are many keys, so one that did would score far above chance.
"""

from collections import deque

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wych
from tests.cli.command import column
from tests.cli.command import wych as command
from tests.models.default.parts import cards, ensemble_of
from tests.serve.service import inside, learn, post
from wych.models.default import history as h

N_ROWS, DELAY, BURST = 2400, 40, 4


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def by_evaluate(X, y, delay):
    return wych.evaluate(wych.Classifier(keys=["card"]), X, y, delay=delay).predictions


def by_ids(X, y, delay):
    job, predictions = wych.Job(parameters={"keys": ["card"]}), []
    for first in range(0, len(y), size := delay or 4):
        ids = np.arange(first, first + size)
        predictions += list(job.observe(X[first : first + size], ids).predictions)
        job.label(ids[::-1], y[ids[::-1]])
    return predictions


def by_dicts(X, y, delay):
    model, waiting, predictions = wych.Classifier(keys=["card"]), deque(), []
    for row, label in zip(X.to_pylist(), y.tolist(), strict=True):
        predictions.append(model.predict_one(row))
        waiting.append((row, label))
        if len(waiting) > delay:
            model.learn_one(*waiting.popleft())
    return predictions


def by_command(X, y, delay):
    pq.write_table(X.append_column("y", [y]), "in.parquet")
    command(f"run in.parquet --target y --keys card --delay {delay} --predictions out.parquet")
    return column("out.parquet")


def by_service(X, y, delay):
    rows, predictions = [row | {"id": at} for at, row in enumerate(X.to_pylist())], []
    with inside(model={"keys": ("card",)}) as client:
        for first in range(0, len(y), DELAY):
            part = np.arange(first, first + DELAY)
            for ids in (part,) if delay else (part[::2], part[1::2]):
                answers = post(client, "/predict", [rows[at] for at in ids])
                predictions += [(answer["id"], answer["prediction"]) for answer in answers]
                learn(client, [{"id": int(at), "y": str(y[at])} for at in ids])
    return [prediction for _, prediction in sorted(predictions)]


@pytest.mark.parametrize("front", [by_evaluate, by_ids, by_dicts, by_command, by_service])
def test_a_keys_label_tells_only_once_it_has_been_delivered(front):
    """Each card comes in one burst with one random label, mixed with the bursts of nine others."""
    rng = np.random.default_rng(0)
    codes = np.arange(N_ROWS // BURST).reshape(-1, 1, DELAY // BURST).repeat(BURST, axis=1)
    codes = rng.permuted(codes.reshape(-1, DELAY), axis=1).ravel()
    X = {"card": np.char.add("C", codes.astype(str)), "noise": rng.random(N_ROWS)}
    y = rng.choice(["ok", "fraud"], N_ROWS)[codes]
    late, prompt = (np.mean((np.array(front(pa.table(X), y, delay)) == y)[1000:]) for delay in (DELAY, 0))
    assert late < 0.57 and prompt > 0.68


@pytest.mark.parametrize("keys", [None, ["card"]])
def test_shuffled_labels_score_as_chance_in_a_stream(keys):
    X, y = cards(6000, 1500)[0], np.random.default_rng(2).integers(2, size=6000)
    assert wych.evaluate(wych.Classifier(keys=keys), X, y).accuracy < 0.52


def test_fit_does_not_put_a_rows_own_label_into_its_history():
    X, y = cards(8000, 2000)[0], np.random.default_rng(2).integers(2, size=8000)
    model = wych.Classifier(keys=["card"]).fit(X[:6000], y[:6000])
    _, history, targets, _ = ensemble_of(model).store.reservoir.rows()
    links = [np.corrcoef(feature, targets)[0, 1] for feature in history.T if np.ptp(feature)]
    assert np.ptp(history[:, 16 + h.LAST]) and np.abs(links).max() < 0.05
    assert np.mean((model.predict_proba(X[6000:])[:, 1] - y[6000:]) ** 2) < 0.26
