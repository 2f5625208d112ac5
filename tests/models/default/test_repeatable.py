"""The same bits in any chunks and threads, and across a save at any point."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

import wych
from tests.drive import drive, numeric_layout
from tests.models.default.parts import cards, ensemble_of
from wych.kernels.jit import kernel
from wych.models.default import ensemble as ensemble_module
from wych.models.default.expert import Expert, Output
from wych.models.default.experts import EXPERTS
from wych.models.default.learner import DefaultClassifier, DefaultRegressor
from wych.persist.saving import from_bytes, to_bytes


def payments(n_rows, task):
    """Cards, times and notes. Late on, a column turns to text, another comes, and so does a class."""
    rng, (X, effects) = np.random.default_rng(0), cards(n_rows)
    sizes, words = rng.normal(size=(2, n_rows)), rng.integers(200, size=(n_rows, 5))
    y = effects + np.sign(sizes[0] * sizes[1]) + (words < 10).any(axis=1) + 0.5 * rng.normal(size=n_rows)
    X = pa.table(
        X.to_pydict()
        | {
            "when": np.datetime64("2024-01-01", "s") + 200 * np.arange(n_rows),
            "note": [" ".join(f"word{word}" for word in row) for row in words],
            "a": sizes[0],
            "b": sizes[1],
        }
    )
    late = np.arange(n_rows) >= 0.85 * n_rows
    changed = (
        X[-late.sum() :].drop("amount").append_column("amount", [np.where(y[late] > 1, "large", "small")])
    )
    parts = (
        X[: n_rows // 2],
        X[n_rows // 2 : -late.sum()],
        changed.append_column("new", [y[late] + rng.normal(size=late.sum())]),
    )
    return parts, y if task == "regression" else np.where(late & (y > 2), 2, y > 0)


def moments(job):
    if not (ensemble := ensemble_of(job)):
        return {"before the ensemble"}
    tree, store = ensemble.snapshot(), ensemble.store
    facts = {
        "before any review": tree["store"]["unlabelled"] is not None,
        "within a refit": tree["refits"]["steps"] > 0,
        "thinned": len(store.reservoir.rows()[2]) < store.n_labels,
        "the short memory sleeps": not ensemble.short_is_awake,
        "a column is retired": any(feature.retired for feature in store.layout),
    }
    return {name for name, holds in facts.items() if holds}


def go_on_both(steady, restless, X, y, longest=1100):
    """Give one job all rows at once, and save and load the other between parts. Gives it at each load."""
    rng, name, first = np.random.default_rng(0), "amount" if y.dtype == float else "confidence", 0
    expected = getattr(steady.replay(X, y), name)
    while first < len(X):
        rows = slice(first, first := first + int(rng.integers(1, longest)))
        restless.configure(threads=int(rng.integers(1, 3)))
        np.testing.assert_array_equal(getattr(restless.replay(X[rows], y[rows]), name), expected[rows])
        restless.predict(X[:3], explain=1)
        yield (restless := from_bytes(to_bytes(restless)))


@pytest.mark.usefixtures("small_reservoir")
@pytest.mark.parametrize(("task", "delay"), [("classification", 1300), ("regression", 20)])
@pytest.mark.usefixtures("early_trees")
def test_a_job_that_is_saved_and_loaded_all_the_time_gives_the_same_bits(task, delay, monkeypatch):
    monkeypatch.setattr(ensemble_module, "_REFIT_BUDGET", 2e6)  # so that some saves fall within a refit
    (parts, y), seen = payments(20_000, task), set()
    steady, restless = (wych.Job(task=task, delay=delay, watch=False) for _ in range(2))
    for X, labels in zip(parts, np.split(y, np.cumsum([len(part) for part in parts[:-1]])), strict=True):
        for loaded in go_on_both(steady, restless, X, labels):
            restless, seen = loaded, seen | moments(loaded)
        for job in (steady, restless):  # On this stream it would go on earning its price.
            ensemble_of(job)._put_to_sleep(ensemble_module.SHORT_MEMORY)
    np.testing.assert_equal(restless.learner.snapshot(), steady.learner.snapshot())
    np.testing.assert_equal(*(vars(job.predict(parts[-1][:300])) for job in (steady, restless)))
    assert seen >= {"within a refit", "thinned", "the short memory sleeps", "a column is retired"}
    assert "before any review" in seen or delay < 1000


@pytest.mark.parametrize(
    "event", ["a concept returns", "labels are late", "amounts leap", "labels stop", "classes come"]
)
@pytest.mark.usefixtures("early_trees")
def test_saving_changes_no_bit_whatever_happens_to_the_stream(event):
    rng, rows, (X, effects) = np.random.default_rng(0), np.arange(22_000), cards(22_000)
    a, b, c = rng.random((3, 22_000))
    X, y, delay = {
        "a concept returns": (np.c_[a, b, c], np.where((rows < 8000) | (rows > 18_000), a, c) > b, 0),
        "labels are late": (X, effects + a > 0, 9000),
        "amounts leap": (X, (effects + 1e4 * (rows > 5000))[:10_000], 5),
        "labels stop": (a[:, None], np.where(rows // 3000 == 2, np.nan, np.sin(rows / 300))[:11_000], 0),
        "classes come": (X, (np.int64(1000 * effects) % (2 + rows**3 // 10**11))[:13_000], 0),
    }[event]
    task = "regression" if y.dtype == float else "classification"
    steady, restless = (wych.Job(task=task, delay=delay, watch=False) for _ in range(2))
    *_, restless = go_on_both(steady, restless, X[: len(y)], y, longest=3000)
    np.testing.assert_equal(restless.learner.snapshot(), steady.learner.snapshot())


@pytest.mark.parametrize("kind", [DefaultClassifier, DefaultRegressor])
@pytest.mark.usefixtures("early_trees")
def test_answers_do_not_depend_on_other_rows_after_the_last_columns_are_retired(kind):
    X = np.random.default_rng(0).normal(size=(9500, 20))
    y, model, layout = np.sign(X[:, 18] * X[:, 19]), kind(), numeric_layout(20)
    classes = drive(model, X, y)[2]
    assert "boosted trees" in model.expert_weights()
    model.reshape((*layout[:10], *(feature._replace(retired=True) for feature in layout[10:])), classes)
    X[:, 10:] = np.nan
    together = model.answer(X[:300])
    np.testing.assert_array_equal(model.answer(X[299::-1].copy())[::-1], together)
    np.testing.assert_array_equal(kind.restore(model.snapshot()).answer(X[:300]), together)


class Table(NamedTuple):
    sums: np.ndarray  # (2, 4096) of the weights and the amounts, by the hash of all tokens


@kernel()
def _place(row):
    return row.tokens.sum() % 4096


@kernel()
def _predict(state, row, out):
    out[0, 0] = state.sums[1, _place(row)] / (state.sums[0, _place(row)] + 0.01)


@kernel()
def _learn(state, row, target, weight):
    state.sums[0, _place(row)] += weight
    state.sums[1, _place(row)] += weight * target


class CellMeans(Expert):
    name = "cell means"
    outputs = (Output("cell means"),)
    price = 0.0
    predict, learn = staticmethod(_predict), staticmethod(_learn)

    def blank(self, shape):
        return Table(np.zeros((2, 4096)))

    def refit(self, data):
        if self.asleep:
            self.relearn(data, np.arange(data.n_rows))


def test_an_expert_that_is_added_starts_from_its_prior_in_a_saved_job_with_pending_rows(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(7000, 8))
    y = rng.normal(size=256)[X @ 2 ** np.arange(8)] + 0.5 * rng.normal(size=7000)
    old = wych.Job(task="regression", delay=200, watch=False, parameters={"keys": []})
    old.replay(X[:1500], y[:1500])
    saved, before = to_bytes(old), old.replay(X[1500:], y[1500:]).amount
    monkeypatch.setattr(ensemble_module, "EXPERTS", [*EXPERTS, CellMeans])
    new = from_bytes(saved)
    assert (
        new.learner.cache_width > old.learner.cache_width and "cell means" not in new.learner.expert_weights()
    )
    after = new.replay(X[1500:], y[1500:]).amount
    np.testing.assert_array_equal(after[:300], before[:300])
    assert new.learner.expert_weights()["cell means"] > 0.02
