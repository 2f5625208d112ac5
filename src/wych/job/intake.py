"""From a batch to the loop: refuse what cannot work, number the labels, and type the rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from wych.columns.cells import check_width
from wych.columns.schema import SchemaInferrer
from wych.columns.table import Table
from wych.core.guard import allow_interrupt
from wych.core.ids import NO_ID
from wych.decisions.inputs import read_inputs
from wych.errors import DataError, UsageError
from wych.job.answers import Answers
from wych.job.batch import Batch
from wych.job.checks import check_order
from wych.job.labels import encode_labels
from wych.job.loop import Loop, Mode, amounts_in
from wych.job.pending.join import as_inputs, part_of
from wych.job.pending.matching import Inputs
from wych.job.reasons import Explainer, speller
from wych.kernels.jit import Floats, Ints
from wych.models.protocol import Reason
from wych.monitors import fill_quantiles, with_reference

_CELLS_AT_ONCE, _ROWS_AT_ONCE = 1 << 21, 1 << 15


class Wanted(NamedTuple):
    """What a call wants besides the predictions."""

    probabilities: bool = False
    n_reasons: int = 0
    only_alerts: bool = False  # whether the other rows get no reasons


_NOTHING = Wanted()


class Accepted(NamedTuple):
    """Records that the job will take. Each field has an entry for every record."""

    features: Table
    inputs: Inputs
    extras: Floats | None  # what decisions and scores need besides
    fates: Ints  # filled in as the records are taken

    def part(self, where: slice | Ints) -> "Accepted":
        if isinstance(where, slice) and where.stop - where.start == len(self.fates):
            return self
        extras = None if self.extras is None else self.extras[where]
        return Accepted(self.features[where], part_of(self.inputs, where), extras, self.fates[where])


class Intake:
    """Stands between a job's public calls and its loop. It holds no state of its own."""

    def __init__(self, columns: SchemaInferrer, loop: Loop) -> None:
        self._columns, self._loop = columns, loop

    def accept(self, batch: Batch, mode: Mode) -> Accepted:
        """Refuse now whatever could be refused later. If all is well, the job knows the batch's classes."""
        loop, has_rows = (
            self._loop,
            len(batch) > 0 and (batch.label_only is None or not batch.label_only.all()),
        )
        settings, policy, tested = loop.settings, loop.stages.policy, has_rows and mode != "learn"
        if tested and settings.waits_by_time:
            if batch.times is None:
                raise UsageError("a delay or timeout that is a duration needs the rows' times.")
            batch = self.with_ids(batch)
        features, mark = batch.table.without([settings.baseline]), loop.targets.mark()
        try:
            if batch.in_time_order and batch.times is not None:
                check_order(batch.times, loop.join.clock)
            if has_rows:
                check_width(len({*self._columns.names, *features.names}))
            if batch.labels is None:
                labels = np.full(len(batch), np.nan)
            else:
                labels = encode_labels(batch.labels, loop.targets, settings, policy, live=mode == "live")
            extras = read_inputs(policy, batch.table, batch.times, labels) if tested else None
        except BaseException as error:
            loop.targets.rewind(mark)
            if isinstance(error, DataError):
                batch.locate(error)
            raise
        inputs = as_inputs(labels, batch.weights, batch.ids, batch.times, batch.label_only)
        return Accepted(features, inputs, extras, np.zeros(len(batch), np.int64))

    def with_ids(self, batch: Batch) -> Batch:
        """Name rows that have no ids by their numbers in the stream."""
        if batch.ids is not None:
            return batch
        counted = np.ones(len(batch), np.bool_) if batch.weights is None else batch.weights > 0
        return replace(batch, ids=self._loop.n_rows - 1 + np.cumsum(counted))

    def stream(self, records: Accepted, mode: Mode, wanted: Wanted) -> Answers:
        """Take records as part of the stream, and answer the rows among them."""
        inputs = records.inputs
        resent = self._mark_resent(inputs) if mode == "live" else np.zeros(0, np.int64)
        flags = self._loop.flags_of(inputs.ids[resent]) if len(resent) else {}
        if parts := self.take(records, mode, wanted):
            answers = Answers.joined(parts)
        else:
            nothing = np.zeros((0, self._loop.store.widths.answers))
            answers = self.decide(nothing, wanted.probabilities).completed(self._loop.settings)
        if not len(resent):
            return answers
        rows = np.flatnonzero(inputs.is_row)
        for name, column in flags.items():  # The first time may have been in this very batch.
            column |= np.isin(inputs.ids[resent], inputs.ids[rows[getattr(answers, name)]])
        again = self._answer_again(records.features[resent], wanted, flags)
        return Answers.gathered([answers, again], [rows, resent])

    def _answer_again(self, features: Table, wanted: Wanted, flags: dict[str, Any]) -> Answers:
        """Answer rows that were sent again. They keep their `flags`, as the first reply may be lost."""
        answers = replace(self._answer_aside(features, wanted), **flags)
        if answers.reasons is not None:
            for at in np.flatnonzero(flags.get("alert", ())).tolist():
                reasons = self.reasons(features, answers, at, wanted.n_reasons, for_alert=True)
                answers.reasons[at] = [each.text for each in reasons]
        return answers

    def _mark_resent(self, inputs: Inputs) -> Ints:
        """Turn the rows whose ids are known into labels, in place, and give their positions."""
        rows = (inputs.is_row & (inputs.weights > 0) & (inputs.ids != NO_ID)).nonzero()[0]
        if not len(rows):
            return rows
        resent = self._loop.join.knows(ids := inputs.ids[rows])
        if len(rows) > 1:
            resent[np.delete(np.arange(len(rows)), np.unique(ids, return_index=True)[1])] = True
        rows = rows[resent]
        inputs.is_row[rows], inputs.weights[rows] = False, 1  # The waiting row has its weight already.
        return rows

    def take(self, records: Accepted, mode: Mode, wanted: Wanted = _NOTHING) -> list[Answers]:
        """Hand records to the loop, but for rows of weight 0, which are only answered."""
        inputs, parts = records.inputs, list[Answers]()
        aside = inputs.is_row & (inputs.weights == 0)
        edges = (aside[1:] != aside[:-1]).nonzero()[0] + 1
        for first, end in pairwise([0, *edges.tolist(), len(aside)]):
            for span in self._spans(first, end, records.features):
                if aside[first]:
                    parts.append(self._answer_aside(records.features[span], wanted))
                else:
                    parts += self._type_and_take(records.part(span), mode, wanted)
        return parts

    def _type_and_take(self, records: Accepted, mode: Mode, wanted: Wanted) -> list[Answers]:
        """Type rows, and hand them to the loop in runs of one layout. A label goes with the row before it."""
        loop, parts, rows = self._loop, list[Answers](), records.inputs.is_row.nonzero()[0]
        n_records, n_taken = len(records.fates), 0
        if start := rows.item(0) if len(rows) else n_records:
            labels = records.part(slice(0, start))
            loop.take(np.zeros((0, 0)), labels.inputs, mode, labels.fates)
        if not len(rows):
            return parts
        table, explainer = records.features if len(rows) == n_records else records.features[rows], None
        blocks = self._columns.observe(table)
        if wanted.n_reasons:
            loop.explainer = explainer = Explainer(self._columns, table, loop.n_rows, *wanted[1:])
        try:
            for values, layout in blocks:
                loop.adopt(layout)
                n_taken += len(values)
                stop = rows.item(n_taken) if n_taken < len(rows) else n_records
                _, inputs, extras, fates = records.part(slice(start, start := stop))
                if mode == "learn" and len(values) == 1:
                    loop.learn_one(values[0], inputs.labels.item(0), inputs.weights.item(0))
                else:
                    parts += loop.take(values, inputs, mode, fates, extras, wanted.probabilities)
        finally:
            loop.explainer = None
            loop.adopt(self._columns.layout)  # After an interrupt, the columns may be ahead.
        return [replace(Answers.joined(parts), reasons=explainer.reasons)] if explainer else parts

    def fit(self, examples: Accepted) -> None:
        """Learn a shuffled table, every row of it with the columns' final roles."""
        loop, (features, inputs, *_) = self._loop, examples
        self._settle_roles(features)
        loop.stages.learner.begin_table(int(np.count_nonzero(~np.isnan(inputs.labels))))
        try:
            for span in self._spans(0, len(features), features):
                loop.take(self._columns.peek(features[span]), part_of(inputs, span), "learn")
        finally:
            loop.stages.learner.end_table()
            loop.stages.events.clear()
            loop.stages.n_events = 0

    def set_reference(self, table: Table) -> None:
        """Type a table for the monitors to compare with. A new job takes its columns' roles from it."""
        loop, features = self._loop, table.without([self._loop.settings.baseline])
        with_reference([], np.zeros((len(features), 0)), ())  # Too few rows are refused before any is typed.
        if not loop.n_rows:
            self._settle_roles(features)
            self._columns.restart_counts()
        loop.settle()
        loop.stages.set_reference(self._columns.peek(features))

    def _settle_roles(self, features: Table) -> None:
        """Let the columns, and nothing else, learn from a table."""
        try:
            for span in self._spans(0, len(features), features):
                self._columns.observe(features[span])
        finally:
            self._loop.adopt(self._columns.layout)

    def predict(self, table: Table, age: int, wanted: Wanted) -> Answers:
        """Answer rows independently, as `Job.predict` does."""
        learner, table = self._loop.stages.learner, table.without([self._loop.settings.baseline])
        spans = self._spans(0, max(len(table), 1), table)
        blocks = (learner.answer(self._columns.peek(table[span]), age) for span in spans)
        answers = Answers.joined([self.decide(block, wanted.probabilities) for block in blocks])
        if wanted.n_reasons:
            answers.reasons = np.full(len(table), None)
            for at in () if wanted.only_alerts else range(len(table)):
                allow_interrupt()
                answers.reasons[at] = [
                    each.text for each in self.reasons(table, answers, at, wanted.n_reasons)
                ]
        return answers

    def reasons(
        self, table: Table, answers: Answers, at: int, n_reasons: int, for_alert: bool = False
    ) -> list[Reason]:
        """Explain one row of what `predict` gave: its prediction, or the class that an alert is for."""
        if answers[at : at + 1].predictions == [None]:
            return []
        stages, values = self._loop.stages, self._columns.peek(table[at : at + 1])
        if for_alert:
            choice = stages.decider.alerted_class(stages.learner.answer(values)[0])
        else:
            choice = 0 if answers.choice is None else answers.choice.item(at)
        return stages.learner.reasons(values[0], choice, n_reasons, speller(self._columns, table, at))

    def _answer_aside(self, features: Table, wanted: Wanted) -> Answers:
        """Answer rows that are no part of the stream, with all the columns of those that are."""
        answers = self.predict(features, self._loop.n_delayed, wanted)
        return replace(answers.completed(self._loop.settings), reasons=answers.reasons)

    def decide(self, answered: Floats, probabilities: bool = False) -> Answers:
        """Turn what `Learner.answer` gave into answers, changing nothing."""
        stages, settings = self._loop.stages, self._loop.settings
        if stages.regression or settings.balance:
            stages.drain()
        if stages.regression:
            answers = np.full((len(answered), stages.store.widths.answers), np.nan)
            answers[:, : answered.shape[1]] = answered
            fill_quantiles(stages.monitors, answers)
            return amounts_in(answers, settings.quantiles)
        return Answers.decided(stages.classes, stages.decider.choose(answered), answered, probabilities)

    def _spans(self, first: int, stop: int, table: Table) -> Iterator[slice]:
        """Cut records into spans that take little memory and time, and act on Ctrl-C between them."""
        width = max(len(table.names), len(self._columns.layout), len(self._loop.codes), 1)
        step = min(max(_CELLS_AT_ONCE // width, 1), _ROWS_AT_ONCE)
        for start in range(first, stop, step):
            allow_interrupt()
            yield slice(start, min(start + step, stop))
