"""The prequential loop, where rows are floats and labels are numbers.

It takes rows in blocks. The join puts their arrivals and the labels that fall due among them in
order, the stages work through those as records, and the evaluator scores the labels.
"""

import math
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from wych.columns.targets import Classes
from wych.core.buffer import AMOUNT_ANSWERS, LOWER, PREDICTION, UPPER
from wych.core.guard import allow_interrupt
from wych.core.layout import Layout
from wych.core.state import Tree
from wych.decisions.inputs import write_inputs
from wych.errors import DataError
from wych.job.answers import Answers, wanted_columns
from wych.job.labels import default_label_of
from wych.job.pending import matching as m
from wych.job.pending.join import Join, as_inputs, part_of
from wych.job.pending.matching import Inputs, Steps, Timing
from wych.job.pending.room import LONGEST_SPACING, keep_within, measure_room
from wych.job.reasons import Explainer
from wych.job.settings import Settings, seconds
from wych.job.stages import Stages
from wych.kernels.jit import Bools, Floats, Ints
from wych.metrics.evaluator import Context, Evaluator
from wych.models.protocol import Spell

Mode = Literal["replay", "live", "learn"]
"""What becomes of the labels that come with rows.

replay
    They are scored, and learned after the delay. With `ask`, only those that were asked for are.
live
    The same, but all are learned.
learn
    They are learned at once. Nothing is scored, and no answer is given.
"""

_FLAGS = "alert", "ask"
_FIRST_SPACING = 256
_BLOCK_BYTES, _FEWEST_ROWS = 1 << 23, 64  # A block's slots should stay in the processor's cache.
_LONG_STREAM = 1 << 16  # rows
_LAZY_ROWS = 512  # how far the join and the monitors may lag behind single rows


class Loop:
    """Work that must not depend on how rows were batched is done at reviews, after fixed counts of rows."""

    def __init__(self, settings: Settings, targets: Classes, spell: Spell, tree: Tree | None = None) -> None:
        self.targets = targets
        self.stages = Stages(settings, spell, tree and tree["stages"])
        self.store = self.stages.store
        self.join = Join.restore(tree["join"]) if tree else Join()
        self.evaluator = Evaluator.restore(tree["scores"]) if tree else Evaluator(self.stages.regression)
        self.n_rows = self.join.n_rows
        # The targets number every class, and the model only those whose labels were delivered.
        self.codes = np.array(tree["codes"] if tree else [], np.int64)
        self._number_classes()
        self._first_assumed: int = tree["first_assumed"] if tree else 0  # in the present scores
        self._longest_spacing: int = tree["longest_spacing"] if tree else LONGEST_SPACING
        self._n_prepared = 0  # records that lie ready in the log for `learn_one`
        self.explainer: Explainer | None = None  # for the rows that are being taken
        self._set_timing(settings)
        if tree:
            self.store.load(tree["pending"], self.n_rows - max(tree["pending"]["n_spilled"], self._oldest()))
            self._check_indices()
        else:
            self._measure_room()

    def _check_indices(self) -> None:
        """Refuse saved numbers with which a kernel would leave its arrays."""
        fits = self.evaluator.origin <= self.n_rows and len(self.codes) == len(self.stages.classes)
        if not self.stages.regression:
            decided, (least, greatest) = self.store.decisions.state, self.join.label_range()
            numbers = np.r_[decided.choice, decided.last, decided.usual, decided.key_last]
            fits &= not ((numbers < 0) | (numbers >= max(len(self.codes), 1))).any()
            fits &= bool(decided.n_classes.max() <= len(self.codes))
            fits &= (
                least >= 0 and greatest < max(len(self.targets.labels), 1) and bool((self.codes >= 0).all())
            )
        if not fits:
            raise DataError("its contents contradict each other")

    def configure(self, settings: Settings) -> None:
        """Follow other settings from the next row on."""
        policy = settings.policy(self.stages.learner.aim)
        policy.check_classes(self.targets.labels)
        self.settle()
        self._set_timing(settings)
        self.stages.configure(settings, policy)
        self._measure_room()

    def _set_timing(self, settings: Settings) -> None:
        default, delay = default_label_of(settings, self.targets), settings.delay
        timeout = math.inf if settings.label_timeout is None else seconds(settings.label_timeout)
        delays = (0, seconds(delay)) if isinstance(delay, str) else (min(delay, 2**62), math.nan)
        self.settings = settings
        self._timing = Timing(*delays, timeout, default, holds_own=not math.isnan(default))
        self._at_once = Timing(0, math.nan, timeout, default, holds_own=False)

    @property
    def context(self) -> Context:
        return Context(self.stages.policy, self.targets.labels, self.codes, self._timing.holds_own)

    @property
    def n_delayed(self) -> int:
        """The rows since the oldest whose own label is not yet due."""
        return self.join.n_rows - self.join.mark(m.NEXT_DELAYED)

    def reset_scores(self) -> None:
        self.settle()
        self.evaluator = Evaluator(self.stages.regression, self.n_rows)
        self._first_assumed = self.join.mark(m.NEXT_WAITING)
        self.join.reset_counts()

    def settle(self) -> None:
        """Bring everything up to date with `learn_one`."""
        self._n_prepared = 0
        if n_learned := self.n_rows - self.join.n_rows:
            self.join.pass_over(n_learned, self._at_once)
        self.stages.raise_events()

    def trim(self) -> None:
        self.settle()
        self.join.trim()
        self.store.trim(self._oldest(), self.n_rows)

    def _oldest(self) -> int:
        """The first row that the buffer must keep."""
        return max(self.store.n_spilled, self.join.oldest_needed)

    def _measure_room(self) -> None:
        self._longest_spacing = measure_room(self.join, self.store, self.settings.waiting_mb)

    def _spacing(self) -> tuple[int, int]:
        """Give the rows that have been scored, and the rows between reviews there, which grow with them."""
        rows = self.n_rows - self.evaluator.origin
        return rows, min(max(1 << rows.bit_length() >> 2, _FIRST_SPACING), self._longest_spacing)

    def _block_rows(self) -> int:
        """A short stream would spend more on touching fresh memory than on the calls of small blocks."""
        n_bytes = _BLOCK_BYTES if self.n_rows >= _LONG_STREAM else _BLOCK_BYTES // 4
        return max(n_bytes // self.store.slot_bytes, _FEWEST_ROWS)

    def _next_block(self) -> int:
        """Count the rows that may be taken together."""
        rows, spacing = self._spacing()
        return min(spacing - rows % spacing, self._block_rows())

    def _review_if_due(self) -> None:
        rows, spacing = self._spacing()
        if rows % spacing == 0:
            self.settle()
            learner = self.stages.learner
            if rows % self.evaluator.stride == 0:
                self.evaluator.stop(self.n_rows, learner.expert_weights())
            self.stages.decider.follow_keys([key.columns for key in learner.keys()])  # noqa: SIM118
            self._measure_room()
            keep_within(self.join, self.store, self.settings.waiting_mb)

    def _recover(self) -> None:
        self._n_prepared = 0
        self.stages.recover()

    def adopt(self, layout: Layout) -> None:
        """Take on the layout of the rows to come."""
        if layout is not self.stages.layout and layout != self.stages.layout:
            self.settle()
            try:
                self.stages.reshape(layout)
            except BaseException:
                self._recover()
                raise
            self._measure_room()
        self.stages.layout = layout  # The very object, so that `is` spots a change.

    def take(
        self,
        values: Floats,
        inputs: Inputs,
        mode: Mode,
        fates: Ints | None = None,
        extras: Floats | None = None,
        probabilities: bool = False,
    ) -> list[Answers]:
        """Take records in order, and give the answers to the rows among them, in parts.

        Parameters
        ----------
        values : (n_rows, n_features) the rows
        inputs : the records, of which n_rows are rows
        fates : (n_records,) zeros, which receive indices into `matching.FATES`
        extras : (n_records, n_extras) from `read_inputs`, unless the mode is "learn"
        """
        fates = np.zeros(len(inputs.is_row), np.int64) if fates is None else fates
        rows, parts, start, n_taken = inputs.is_row.nonzero()[0], [], 0, 0
        while n_taken < len(rows):
            block = slice(n_taken, min(n_taken + self._next_block(), len(rows)))
            records = slice(start, rows.item(block.stop - 1) + 1)  # A review comes before any later label.
            places = records if len(rows) == len(fates) else rows[block]
            where = self._admit(block.stop - n_taken, None if extras is None else extras[places])
            self.store.buffer.pending.values[where] = values[block]
            self.store.weights[where] = inputs.weights[places] * self._draw(block.stop - n_taken, mode)
            first = self.n_rows
            if mode != "learn":
                self._note_times(values[block], inputs.times[places])
            try:
                self._run(part_of(inputs, records), mode, fates[records])
                if mode != "learn":
                    parts.append(self._read(where, probabilities))
            finally:
                if self.n_rows > first:
                    self._review_if_due()
            allow_interrupt()
            start, n_taken = records.stop, block.stop
        if start < len(fates) or not len(fates):
            self.settle()
            self._run(part_of(inputs, slice(start, None)), mode, fates[start:])
        return parts

    def _admit(self, n_rows: int, extras: Floats | None) -> slice | Ints:
        self.settle()
        most = int(self.settings.waiting_mb * 1e6) // self.store.slot_bytes + self._longest_spacing
        where = self.store.admit(self._oldest(), self.n_rows, self.n_rows + n_rows, most)
        write_inputs(self.store.decisions.state, where, extras)
        return where

    def _draw(self, n_rows: int, mode: Mode) -> bool | Floats:
        """Draw the next rows of `default_rng(seed).random(n) < label_fraction`."""
        if self.settings.label_fraction == 1 or mode == "learn":
            return True
        bits = np.random.PCG64(self.settings.seed).advance(self.n_rows)
        return np.random.Generator(bits).random(n_rows) < self.settings.label_fraction  # type: ignore[return-value]

    def _note_times(self, values: Floats, times: Floats) -> None:
        """Date the history by the rows' times, or else by a column that was found to hold times."""

        def times_at(rows: slice) -> Floats:
            layout = enumerate(self.stages.layout)
            dated = (at for at, feature in layout if not feature.retired and feature.kind == "time")
            at = next(dated, None) if np.isnan(times[0]) else None
            return times[rows] if at is None else values[rows, at]

        self.evaluator.note_times(self.n_rows, self.n_rows + len(times), times_at)

    def _run(self, inputs: Inputs, mode: Mode, fates: Ints) -> None:
        timing, oldest = self._at_once if mode == "learn" else self._timing, self._oldest()
        stop = self.n_rows + int(np.count_nonzero(inputs.is_row))
        for steps in self.join.take(inputs, timing, fates, 2 * self._block_rows() + 2):
            first, self.n_rows = self.n_rows, self.join.n_rows
            slots = self.store.slots_of(steps.rows, oldest, stop)
            try:
                self._process(steps, slots, first, asking=mode == "replay" and bool(self.settings.ask))
            except BaseException:
                self._recover()
                raise
            self._score(steps, slots, first, tested=mode != "learn")
            if not steps.progress[m.FINISHED]:  # One tick of the clock may release millions of labels.
                allow_interrupt()

    def _process(self, steps: Steps, slots: Ints, first: int, asking: bool) -> None:
        """Write the steps as records, and bring every stage through them. Rows from `first` are new."""
        stages, arrivals = self.stages, steps.kinds == m.ARRIVAL
        weights = steps.weights * self.store.weights[slots]
        kept = arrivals | (weights > 0)
        if_asked = (steps.kinds == m.OWN_LABEL) & asking
        if asking:
            kept &= ~if_asked | (steps.rows >= first) | self.store.decisions.state.ask[slots]
        columns = steps.rows, slots, np.where(arrivals, np.nan, steps.labels), weights, if_asked
        rows, slots, labels, weights, if_asked = columns if kept.all() else (each[kept] for each in columns)
        targets, is_new = self._targets_of(labels)
        stages.begin_log(len(rows))
        records = self.store.buffer.records
        for column, cells in zip(records, (rows, slots, targets, weights), strict=True):
            column[: len(rows)] = cells
        stops = (is_new | (if_asked & (rows >= first)) if asking else is_new).nonzero()[0]
        if len(stops) > 1 and not asking:  # Then only the first label of each new class needs a stop.
            stops = np.sort(stops[np.unique(labels[stops], return_index=True)[1]])
        process = partial(self.explainer.process, stages) if self.explainer else stages.process
        for at in stops.tolist():
            process(at)
            if if_asked[at]:
                stages.drain()
                if not self.store.decisions.state.ask[slots[at]]:
                    stages.pass_over()
                    continue
            if records.target[at] < 0 and not stages.regression:
                records.target[: len(rows)][labels == labels[at]] = self._deliver_class(int(labels[at]))
        process(len(rows))
        stages.drain()

    def _targets_of(self, labels: Floats) -> tuple[Floats, Bools]:
        """Give the model's number for each label, and tell those whose class it does not know."""
        if self.stages.regression:
            return labels, np.zeros(len(labels), np.bool_)
        if len(self._numbers) <= len(self.targets.labels):
            self._number_classes()
        targets = self._numbers[np.fmax(labels, -1).astype(np.int64)]
        return targets, targets < 0

    def _number_classes(self) -> None:
        """Map each of the targets to the model's number for it, or -1. The last place maps no label."""
        self._numbers = np.append(np.full(len(self.targets.labels), -1.0), np.nan)
        self._numbers[self.codes] = np.arange(len(self.codes))

    def _deliver_class(self, code: int) -> float:
        self.stages.drain()
        self._numbers[code], self.codes = len(self.codes), np.append(self.codes, code)
        self.stages.reshape(self.stages.layout, [self.targets.labels[code]])
        return self._numbers.item(code)

    def _score(self, steps: Steps, slots: Ints, first: int, tested: bool) -> None:
        evaluator, context, kinds = self.evaluator, self.context, steps.kinds
        answers, errors = (self.store.buffer, self.store.decisions), list[Any]()
        if tested:
            evaluator.count_arrivals(*answers, slots[kinds == m.ARRIVAL])
        labels = np.where(kinds == m.OWN_LABEL if tested else kinds <= m.OWN_LABEL, np.nan, steps.labels)
        replaced = [
            at for at in (kinds == m.REPLACEMENT).nonzero()[0] if steps.rows[at] >= self._first_assumed
        ]
        for turn, (start, stop) in enumerate(pairwise([0, *replaced, len(kinds)])):
            if turn:
                one = slice(start, start + 1)
                evaluator.retract(*answers, steps.rows[one], slots[one], steps.former[one], context)
            run = slice(start, stop)
            errors.append(evaluator.score(*answers, steps.rows[run], slots[run], labels[run], context))
        events = []
        if self.stages.baseline:
            newest = np.maximum.accumulate(np.maximum(steps.rows, first - 1))
            events = self.stages.baseline.update(steps.rows, newest, np.concatenate(errors))
        self.stages.raise_events(events)

    def _read(self, where: slice | Ints, probabilities: bool) -> Answers:
        pending, decisions = self.store.buffer.pending, self.store.decisions.state
        if self.stages.regression:
            answers = amounts_in(pending.answers[where], self.settings.quantiles)
        else:
            choices, shares = decisions.choice[where], pending.answers[where]
            answers = Answers.decided(self.stages.classes, choices, shares, probabilities)
        for name in wanted_columns(self.settings):
            if (column := getattr(pending, name, getattr(decisions, name, None))) is not None:
                setattr(answers, name, column[where].copy())
        return answers

    def flags_of(self, ids: Ints) -> dict[str, Bools]:
        """Give the `alert` and `ask` that pending rows got, if the job decides those. Other ids get False."""
        flags = {
            name: np.zeros(len(ids), np.bool_) for name in _FLAGS if name in wanted_columns(self.settings)
        }
        if flags and (is_pending := (rows := self.join.needed_rows(ids)) >= 0).any():
            distinct, inverse = np.unique(rows[is_pending], return_inverse=True)
            slots = self.store.slots_of(distinct, self._oldest(), self.n_rows)[inverse]
            for name, column in flags.items():
                column[is_pending] = getattr(self.store.decisions.state, name)[slots]
        return flags

    def learn_one(self, values: Floats, label: float, weight: float) -> None:
        """Do as `take` does in the mode "learn", but on a log that is prepared for many rows."""
        stages, store, target = self.stages, self.store, label
        if not stages.regression and label == label:
            target = self._numbers.item(int(label)) if label < len(self._numbers) else -1
            target = target if target >= 0 else math.nan
        if target != target or (stages.n_processed >= self._n_prepared and not self._prepare_log()):
            self.take(values[None], as_inputs(np.array([label]), np.array([weight])), "learn")
            return
        record, buffer = stages.n_processed, store.buffer
        buffer.pending.values[self.n_rows % store.capacity] = values
        buffer.records.target[record + 1] = target
        buffer.records.weight[record + 1] = weight
        self.n_rows += 1
        try:
            stages.process(record + 2)
        except BaseException:
            self._recover()
            raise
        finally:
            if record + 2 == self._n_prepared or not self._n_prepared:
                self._review_if_due()

    def _prepare_log(self) -> bool:
        self.settle()
        if self.join.oldest < self.n_rows or self.join.has_scheduled:
            return False
        n_rows = min(self._next_block(), _LAZY_ROWS, self.n_rows // 2 + 8)
        self._admit(n_rows, None)
        self.stages.begin_log(n_records := 2 * n_rows)
        rows, records = np.arange(self.n_rows, self.n_rows + n_rows).repeat(2), self.store.buffer.records
        records.row[:n_records], records.slot[:n_records] = rows, rows % self.store.capacity
        records.target[:n_records], self._n_prepared = np.nan, n_records
        return True

    def snapshot(self) -> Tree:
        self.settle()
        return {
            "codes": self.codes,
            "first_assumed": self._first_assumed,
            "longest_spacing": self._longest_spacing,
            "stages": self.stages.snapshot(),
            "join": self.join.snapshot(),
            "pending": self.store.snapshot(self.join.needed(self.store.n_spilled, self.n_rows)),
            "scores": self.evaluator.snapshot(),
        }


def amounts_in(answers: Floats, levels: tuple[float, ...]) -> Answers:
    """Copy rows that are laid out as `PendingRows.answers`, with these quantiles."""
    amount, lower, upper = answers[:, [PREDICTION, LOWER, UPPER]].T.copy()
    quantiles = answers[:, AMOUNT_ANSWERS:].copy() if levels else None
    return Answers(amount=amount, lower=lower, upper=upper, levels=levels, quantiles=quantiles)
