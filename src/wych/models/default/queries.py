"""Answer rows that are only asked about. They read each key's history, and add nothing to it."""

import numpy as np

from wych.core.buffer import AMOUNT_ANSWERS, OLDEST, StreamBuffer, empty_pending, empty_records
from wych.kernels.chain import Chain
from wych.kernels.jit import Floats, Singles
from wych.models.default.cache import HISTORY, HISTORY_WIDTH
from wych.models.default.ensemble import Ensemble
from wych.models.default.inputs import BATCH_ROWS
from wych.models.default.short_memory.model import ShortMemory


class Queries:
    """The rows go through a stream buffer of their own, so that the same kernels serve them."""

    def __init__(self, short: ShortMemory, cache_width: int, amounts: bool) -> None:
        self.short, self.amounts, self._cache_width = short, amounts, cache_width
        self.ensemble: Ensemble | None = None
        self._reading, self._answering = Chain(), Chain()
        self.reshape(0, 0)

    def reshape(self, n_features: int, n_classes: int) -> None:
        self._n_features, self._width = n_features, AMOUNT_ANSWERS if self.amounts else n_classes
        self._buffer: StreamBuffer | None = None

    def _buffer_for(self, values: Floats) -> StreamBuffer:
        if self._buffer is None or len(self._buffer.records.row) < len(values):
            records = empty_records(len(values))
            records.row[:], records.slot[:] = np.iinfo(np.int64).max, np.arange(len(values))
            self._buffer = StreamBuffer(
                records, empty_pending(len(values), self._n_features, self._width, self._cache_width)
            )
            self._buffer.pending.answers[:] = np.nan
        self._buffer.pending.values[: len(values)] = values
        return self._buffer

    def history(self, values: Floats) -> Singles:
        """The history features of at most BATCH_ROWS rows, as (n_rows, HISTORY_WIDTH)."""
        buffer = self._buffer_for(values)
        if self.ensemble:
            self._reading.run([self.ensemble.store.reading_step(buffer)], 0, len(values))
        return buffer.pending.cache[: len(values), HISTORY : HISTORY + HISTORY_WIDTH].copy()

    def answer(self, values: Floats, age: int = OLDEST, history: Singles | None = None) -> Floats:
        """Answer (n_rows, n_features) values, with their keys' history unless `history` stands in for it."""
        ensemble, n_rows = self.ensemble, len(values)
        if not (ensemble and n_rows and ensemble.serves(age if history is None else 0)):
            answers = (
                np.full((n_rows, self._width), np.nan) if self.amounts else np.empty((n_rows, self._width))
            )
            self.short.answer(values, age, answers)
            return answers
        if n_rows > BATCH_ROWS:
            parts = (slice(first, first + BATCH_ROWS) for first in range(0, n_rows, BATCH_ROWS))
            return np.concatenate(
                [self.answer(values[at], age, None if history is None else history[at]) for at in parts]
            )
        buffer = self._buffer_for(values)
        steps = ensemble.stacking_steps(buffer)
        if history is None:
            steps.insert(0, ensemble.store.reading_step(buffer))
        else:
            buffer.pending.cache[:n_rows, HISTORY : HISTORY + HISTORY_WIDTH] = history
        if ensemble.short_is_awake:
            self.short.answer(values, age, buffer.pending.answers)
        self._answering.run(steps, 0, n_rows)
        return buffer.pending.answers[:n_rows].copy()
