"""Ask the model for its reasons, at the moment when it has answered a row."""

import math

import numpy as np

from wych.columns.schema import SchemaInferrer
from wych.columns.table import Table
from wych.decisions.decider import alerted_class
from wych.job.stages import Stages
from wych.kernels.jit import Ints
from wych.models.protocol import Spell

_IN_STEP = 256  # records, after which alerts may be foreseeable again


def speller(columns: SchemaInferrer, table: Table, at: int) -> Spell:
    """Name the categories and words of a table's row, also those that the columns have not kept."""
    return lambda column, code: columns.spell(column, code, table[at : at + 1].cells(column)[0])


def _arrivals(stages: Stages, stop: int) -> Ints:
    """The records before `stop` at which rows arrive, among those that the model has yet to process."""
    start = stages.n_processed
    return start + np.flatnonzero(np.isnan(stages.store.buffer.records.target[start:stop]))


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
        while (start := stages.n_processed) < stop:
            stages.drain()
            targets = stages.store.buffer.records.target[start:stop]
            if self._only_alerts and not any(monitor.may_revise(targets) for monitor in stages.monitors):
                self._explain_foreseen(stages, stop)
            else:
                self._explain_in_step(stages, min(start + _IN_STEP, stop))

    def _explain_in_step(self, stages: Stages, stop: int) -> None:
        """Bring every stage up to each row in turn."""
        slots, alerts = stages.store.buffer.records.slot, stages.store.decisions.state.alert
        for record in _arrivals(stages, stop).tolist():
            stages.process(record + 1)
            stages.drain()
            if not self._only_alerts or alerts[slots[record]]:
                self._explain(stages, record)
        stages.process(stop)

    def _explain_foreseen(self, stages: Stages, stop: int) -> None:
        """Stop the model at each alert alone. The monitors and the decider catch up afterwards."""
        arrivals = _arrivals(stages, stop)
        records, decisions = stages.store.buffer.records, stages.store.decisions
        test, alerts = stages.decider.foresee_alerts(stages.store.buffer, decisions), decisions.state.alert
        alerts[slots := records.slot[arrivals]] = False
        while stages.n_processed < stop:
            stages.process_until(stop, test)
            last = stages.n_processed - 1
            if alerts[records.slot[last]] and math.isnan(records.target[last]):
                self._explain(stages, last)
        foreseen = alerts[slots]
        stages.drain()
        for row in records.row[arrivals[alerts[slots] > foreseen]].tolist():
            self.reasons[row - self._first_row] = []  # A model that gives no reasons does not stop.

    def _explain(self, stages: Stages, record: int) -> None:
        (records, pending), decisions = stages.store.buffer.pinned.state, stages.store.decisions.state
        at, slot = records.row.item(record) - self._first_row, records.slot.item(record)
        answer, choice = pending.answers[slot], decisions.choice.item(slot)
        if decisions.alert[slot]:
            choice = alerted_class(answer, decisions.positive.item(slot), decisions.usual[slot])
        if math.isnan(choice):
            self.reasons[at] = []
            return
        number, spell = 0 if stages.regression else int(choice), speller(self._columns, self._table, at)
        reasons = stages.learner.reasons(
            pending.values[slot], number, self._n_reasons, spell, answer, pending.cache[slot]
        )
        self.reasons[at] = [reason.text for reason in reasons]
