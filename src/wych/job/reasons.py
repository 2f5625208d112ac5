"""Ask the model for its reasons, at the moment when it has answered a row."""

from collections.abc import Callable

import numpy as np

from wych.columns.schema import SchemaInferrer
from wych.columns.table import Table
from wych.job.stages import Stages
from wych.models.protocol import Spell


def speller(columns: SchemaInferrer, table: Table, at: int) -> Spell:
    """Name the categories and words of a table's row, also those that the columns have not kept."""
    return lambda column, code: columns.spell(column, code, table[at : at + 1].cells(column)[0])


class Explainer:
    """Stops the model at some of a table's rows, before it learns anything more.

    Parameters
    ----------
    first_row : int
        The stream's number for the table's first row.
    only_alerts : bool
        Whether to leave the other rows unexplained.

    Attributes
    ----------
    reasons : ndarray of shape (n_rows,)
        For each row a list of sentences, the strongest first, or None.
    """

    def __init__(
        self, columns: SchemaInferrer, table: Table, first_row: int, n_reasons: int, only_alerts: bool
    ) -> None:
        self._columns, self._table, self._first_row = columns, table, first_row
        self._n_reasons, self._only_alerts = n_reasons, only_alerts
        self.reasons = np.full(len(table), None)

    def process(self, stages: Stages, stop: int) -> None:
        """Do as `stages.process` does."""
        store = stages.store
        wanted: Callable[[int], bool] = lambda _: True  # noqa: E731
        if self._only_alerts:
            wanted = stages.decider.may_alert(store.buffer, store.decisions)
        while (start := stages.n_processed) < stop:
            stages.process_until(stop, wanted)
            stages.drain()
            records, passed = store.buffer.records, slice(start, stages.n_processed)
            chosen = np.isnan(records.target[passed])
            # Now and then an alert has slipped past `wanted`, and is explained a little late.
            if self._only_alerts:
                chosen &= store.decisions.state.alert[records.slot[passed]]
            for record in (start + chosen.nonzero()[0]).tolist():
                self._explain(stages, records.row.item(record), records.slot.item(record))

    def _explain(self, stages: Stages, row: int, slot: int) -> None:
        pending, decisions, at = (
            stages.store.buffer.pending,
            stages.store.decisions.state,
            row - self._first_row,
        )
        answer, choice = pending.answers[slot], decisions.choice.item(slot)
        if np.isnan(choice):
            self.reasons[at] = []
            return
        if decisions.alert[slot] and (choice := decisions.positive.item(slot)) < 0:
            choice = np.where(np.arange(len(answer)) == decisions.usual[slot], -1, answer).argmax().item()
        number, spell = 0 if stages.regression else int(choice), speller(self._columns, self._table, at)
        reasons = stages.learner.reasons(
            pending.values[slot], number, self._n_reasons, spell, answer, pending.cache[slot]
        )
        self.reasons[at] = [reason.text for reason in reasons]
