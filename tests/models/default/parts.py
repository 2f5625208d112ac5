"""Feed the parts of the default model without the rest of it."""

import numpy as np
import pyarrow as pa

from tests.drive import numeric_layout
from wych.core.buffer import AMOUNT_ANSWERS, StreamBuffer, empty_pending, empty_records
from wych.core.layout import Feature
from wych.kernels.tokens import pack_tokens
from wych.models.default.cache import OUTPUTS
from wych.models.default.expert import Shape
from wych.models.default.feature_store import FeatureStore
from wych.models.default.inputs import encode_records
from wych.models.default.presets import PRESETS


def buffer_of(X, y=None, delay=0, width=AMOUNT_ANSWERS, cache_width=OUTPUTS):
    """Each row arrives, and its label, unless that is NaN, comes `delay` rows later."""
    rows, y = np.arange(len(X)), np.full(len(X), np.nan) if y is None else np.asarray(y, float)
    labelled = rows[~np.isnan(y)]
    order = np.argsort(np.r_[rows, labelled + delay + 0.5], kind="stable")
    records, pending = empty_records(len(order)), empty_pending(*np.shape(X), width, cache_width)
    records.row[:] = records.slot[:] = np.r_[rows, labelled][order]
    records.target[:], pending.values[:] = np.r_[rows * np.nan, y[labelled]][order], X
    return StreamBuffer(records, pending)


def category(name):
    return Feature(name, name, categorical=True)


def text_layout(n_floats, part=".text", column="note"):
    return tuple(Feature(f"{column}{part}{at}", column) for at in range(n_floats))


def packed(texts, n_floats):
    X = np.empty((len(texts), n_floats))
    for words, row in zip(texts, X, strict=True):
        pack_tokens(list(words), row)
    return X


def store_of(X, y=None, n_classes=2, layout=None, weights=1.0):
    """A feature store without keys, which has reviewed these rows."""
    store = FeatureStore(not n_classes, 0, PRESETS["default"], [])
    store.reshape(layout or numeric_layout(X.shape[1]), n_classes)
    store.add_rows(X, np.arange(len(X)) % 2 if y is None else y, weights)
    store.review(False)
    store.extend_vocabulary()
    return store


def encoded(store, X):
    """The batch, with these rows first."""
    encode_records(store.inputs, buffer_of(X).pinned, 1, 1, 0, len(X))
    return store.inputs.state.batch


def shape_of(store):
    batch = store.inputs.state.batch
    return Shape(store.n_classes, batch.z.shape[1], batch.tokens.shape[1], batch.words.shape[1])


def ensemble_of(model):
    """That of a learner, a job or an estimator."""
    job = getattr(model, "_job", model)
    return getattr(job, "learner", job)._ensemble


def cards(n_rows, n_cards=300, seed=0):
    """A table of cards and amounts, and each row's card's own effect, which nothing else tells."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(n_cards, size=n_rows)
    table = pa.table({"card": np.char.add("C", codes.astype(str)), "amount": rng.lognormal(3, 1, n_rows)})
    return table, np.random.default_rng(1).normal(size=n_cards)[codes]
