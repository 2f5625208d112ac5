"""Drive a model and monitors over a float matrix, without the job."""

import numpy as np

from wych.core.buffer import AMOUNT_ANSWERS, StreamBuffer, empty_pending, empty_records
from wych.core.layout import Feature


def numeric_layout(n_features):
    return tuple(Feature(f"x{i}", f"x{i}") for i in range(n_features))


def drive(learner, X, y, *, monitors=(), delay=0, learned=None, layout=None, chunk=4096, n_quantiles=0):
    """Return the slots, the events and the classes in the order of the answers' columns."""
    n_rows, regression = len(y), learner.task == "regression"
    labelled = np.arange(max(n_rows - delay, 0))
    if learned is not None:
        labelled = labelled[learned[labelled]]
    classes = [] if regression else list(dict.fromkeys(y[labelled].tolist()))
    targets = (
        y[labelled] if regression else [*map({c: i for i, c in enumerate(classes)}.get, y[labelled].tolist())]
    )
    order = np.argsort(np.r_[np.arange(n_rows), labelled + delay + 0.5], kind="stable")
    records = empty_records(len(order))
    records.row[:] = records.slot[:] = np.r_[np.arange(n_rows), labelled][order]
    records.target[:] = np.r_[np.full(n_rows, np.nan), targets][order]
    width = AMOUNT_ANSWERS + n_quantiles if regression else len(classes)
    pending = empty_pending(n_rows, X.shape[1], width, learner.cache_width)
    pending.values[:], pending.answers[:] = X, np.nan if regression else 0
    buffer, events = StreamBuffer(records, pending), []
    firsts = [int(np.argmax(records.target == code)) for code in range(len(classes))]
    for known, (first, last) in enumerate(zip([0, *firsts], [*firsts, len(order)], strict=True)):
        for stage in (learner, *monitors):
            stage.reshape(layout or numeric_layout(X.shape[1]), classes[:known])
        for start in range(first, last, chunk):
            for stage in (learner, *monitors):
                events += stage.process(buffer, start, min(start + chunk, last))
    return pending, events, np.array(classes)
