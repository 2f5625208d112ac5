"""The job: the one object that every front feeds and reads."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from wych.columns.frames import as_table
from wych.columns.table import Table
from wych.columns.targets import to_amount
from wych.columns.values import reader
from wych.core.buffer import OLDEST
from wych.core.stage import Event
from wych.errors import DataError, UsageError
from wych.job import checks
from wych.job.answers import Answers
from wych.job.base import JobBase
from wych.job.batch import Batch
from wych.job.decisions import choose
from wych.job.join import Given, Label
from wych.kernels.jit import Bools, Floats

_CELLS_AT_ONCE = 1 << 21


class Outcome(NamedTuple):
    """What came of a batch."""

    answers: Answers  # one for each record that is a row
    events: list[Event]  # those that it raised


class Job(JobBase):
    """Predict rows as they come, and learn from their labels whenever those do.

    The same calls give the same results in any batches, and across `wych.save` and `wych.load`.
    A batch that is refused changes nothing. `rows` may be a NumPy, pandas, Polars or Arrow table,
    or a list of dicts.

    Parameters
    ----------
    task : {"classification", "regression"}
    model : str, default="default"
        A name from `wych models`.
    parameters : dict
        The model's own, such as `{"preset": "fast"}`.
    seed : int, default=0
    delay : int or duration, default=0
        In `replay`, a label is learned this many rows after its own, or this long after ("3d").
    label_fraction : float, default=1
        Learn only this seeded share of the labels. All are scored.
    label_timeout : duration, optional
        Stop waiting for a row's label after this long, by the rows' `times`.
    default_label : optional
        What such a row is then learned as.
    waiting_mb : float, default=256
        Memory for the rows that wait for a label. Past it, the oldest expire.
    positive, threshold : optional
        Decide for the class `positive` when its probability is at least `threshold`.
    balance : bool, default=False
        Decide as if all classes were equally common.
    watch : bool, default=True
        Look for drift and novel classes, and give amounts their intervals.
    columns : ColumnOptions, optional
        Roles that override the inferred ones.
    merge_spellings : bool, default=False
        Take labels such as "Yes" and "yes " as one class.
    threads : int, default=1
        Never changes a result.

    Examples
    --------
    >>> job = Job()
    >>> job.observe([{"amount": 12.0}, {"amount": 950.0}], ids=["p", "q"]).predictions
    [None, None]
    >>> job.label(["q", "q"], ["fraud", "fraud"])
    {'joined': 1, 'duplicate': 1}
    >>> job.observe([{"amount": 990.0}], ids=["r"]).predictions
    ['fraud']
    """

    def process(self, batch: Batch, probabilities: bool = True) -> Outcome:
        """Take a batch of rows and labels, as `replay` does. Errors name the batch's source and lines."""
        n_events = self.n_events
        try:
            if batch.in_time_order and batch.times is not None:
                checks.check_order(batch.times, self.clock)
            columns = batch.table, batch.labels, batch.weights, batch.ids, batch.times
            answers = self.replay(*columns, probabilities=probabilities, label_only=batch.label_only)
        except DataError as error:
            raise batch.locate(error) from None
        return Outcome(answers, self.events_since(n_events))

    def observe(
        self, rows: Any, ids: Any = None, times: Any = None, *, probabilities: bool = True
    ) -> Answers:
        """Predict rows, and keep them until `label` names them. The default ids are row numbers."""
        table = as_table(rows)
        ids = range(self.n_rows, self.n_rows + len(table)) if ids is None else ids
        return self.replay(table, None, ids=ids, times=times, probabilities=probabilities)

    def label(self, ids: Any, y: Any, weights: Any = None, times: Any = None) -> dict[str, int]:
        """Score and learn the labels of waiting rows, and count what became of them.

        The first label for an id stands. One whose row has not come is kept until it does.
        With `times`, the clock moves on to each, so that earlier timeouts fall first.
        """
        join, before = self._loop.join, dict(self._loop.join.counts)
        join.receive(self._check_labels(ids, y, weights, times), self._loop.timing)
        self._loop.deliver()
        return {fate: n - before[fate] for fate, n in join.counts.items() if n > before[fate]}

    def schedule(self, ids: Any, y: Any, times: Any, weights: Any = None) -> None:
        """Hand over labels early. Each is delivered once the clock has passed its time."""
        for key, label, weight, moment in self._check_labels(ids, y, weights, times):
            self._loop.join.schedule(-math.inf if moment is None else moment, key, label, weight)

    def advance(self, time: Any) -> None:
        """Move the clock on without a row, delivering the labels and timeouts before `time`."""
        self._loop.join.advance(float(checks.as_times([time], 1)[0]), self._loop.timing)
        self._loop.deliver()

    def knows(self, ids: Any) -> list[bool]:
        """Say which ids belong to a row that waits, or did so lately."""
        return [self._loop.join.knows(str(key)) for key in checks.as_ids(ids).tolist()]

    def standings(self, ids: Any) -> list[str | None]:
        """Say of ids whether each is "waiting", "labelled", "expired", an "early" label's, or new."""
        return list(map(self._loop.join.standing, map(str, checks.as_ids(ids).tolist())))

    def _check_labels(self, ids: Any, y: Any, weights: Any, times: Any) -> list[Label]:
        n_labels = len(ids := checks.as_keys(ids))
        return checks.labels_of(self._check(n_labels, y, weights, ids, times), range(n_labels))

    def _check(
        self,
        n_rows: int,
        y: Any,
        weights: Any,
        ids: Any = None,
        times: Any = None,
        label_only: Bools | None = None,
    ) -> Given:
        keys = None if ids is None else list(map(str, checks.as_ids(checks.as_keys(ids, n_rows)).tolist()))
        weight = checks.as_weights(weights, n_rows, label_only)
        moments = None if times is None else checks.as_times(times, n_rows, label_only)
        if times is not None and not self.n_rows:
            checks.check_first_time(times)
        classes = None if self._loop.stages.regression else self.targets
        self._mark = self.targets.mark()
        return Given(checks.as_truth(y, n_rows, classes), weight, keys, moments)

    def _type(self, observe: Callable[[Any], Any], rows: Any) -> Any:
        """Type rows whose labels were numbered since `_mark`, and take those back if the rows are refused."""
        try:
            return observe(rows)
        except DataError:
            self.targets.rewind(self._mark)
            raise

    def replay(
        self,
        rows: Any,
        y: Any,
        weights: Any = None,
        ids: Any = None,
        times: Any = None,
        *,
        probabilities: bool = True,
        label_only: Bools | None = None,
    ) -> Answers:
        """Predict each row, score the answer, and learn the label after the job's `delay`.

        A row without a label is only predicted, and waits for `label` if it has an id. A row of
        weight 0 is predicted as if it were no part of the stream. Records marked in `label_only`
        are not rows but labels by id, and get no answer.
        """
        table = as_table(rows)
        if self.settings.needs_times:
            if times is None:
                raise UsageError("a delay or timeout that is a duration needs the rows' times.")
            ids = range(self.n_rows, self.n_rows + len(table)) if ids is None else ids
        given, last_labels = self._check(len(table), y, weights, ids, times, label_only), list[Label]()
        if label_only is not None and label_only.any():
            table, (given, last_labels) = table[~label_only], checks.part_labels(given, label_only)
        edges = [] if weights is None else (np.flatnonzero(np.diff(given.weight > 0)) + 1).tolist()
        parts = []
        for start, stop in pairwise([0, *edges, len(table)]):
            if stop > start and given.weight[start] > 0:
                parts += self._play(table[start:stop], given.part(start, stop), probabilities)
            else:
                age = self.n_rows - self._loop.released
                parts.append(self.predict(table[start:stop], age, probabilities).unwatched())
        if last_labels:
            self._loop.join.receive(last_labels, self._loop.timing)
            self._loop.deliver()
        return Answers.joined(parts)

    def _play(self, table: Table, given: Given, probabilities: bool | None) -> list[Answers]:
        parts, start, first = [], 0, self.n_rows
        for values, layout in self._type(self.columns.observe, table):
            self._loop.adopt(layout)
            if probabilities is None and len(values) == 1:
                self._loop.learn_one(values[0], given.truth.item(start), given.weight.item(start))
            else:
                parts += self._loop.play(values, given.part(start, start + len(values)), probabilities)
            start += len(values)
        self._backlog.restart()
        if probabilities is not None:
            times_at = partial(self._times_in, table) if given.times is None else given.times.__getitem__
            self._loop.scores.note_times(first, self.n_rows, times_at)
        return parts

    def _times_in(self, table: Table, rows: slice) -> list[float]:
        """Date rows for the history, by a column that was found to hold times."""
        dates = (feature.column for feature in self.columns.layout if feature.is_calendar)
        if (name := next(dates, None)) is None:
            return []
        return [reader("time", ())[cell] for cell in table[rows].cells(name)]

    def _check_examples(self, rows: Any, y: Any, weights: Any) -> tuple[Table, Given]:
        """Drop the rows of weight 0."""
        table = as_table(rows)
        given = self._check(len(table), y, weights)
        if weights is None or given.weight.all():
            return table, given
        kept = np.flatnonzero(given.weight)
        return table[kept], Given(given.truth[kept], given.weight[kept])

    def learn(self, rows: Any, y: Any, weights: Any = None) -> None:
        """Learn labelled rows in order, with no delay and no scoring."""
        self._play(*self._check_examples(rows, y, weights), None)

    def fit(self, rows: Any, y: Any, weights: Any = None) -> None:
        """Learn a table whose order means nothing. The job must be new."""
        if self.n_rows:
            raise UsageError("only a new job can fit a table. Use learn, or make another job.")
        table, given = self._check_examples(rows, y, weights)
        order = np.random.default_rng(self.settings.seed).permutation(len(table))
        table, given = table[order], Given(given.truth[order], given.weight[order])
        for start in range(0, len(table), 4096):  # Every row is then learned with the final roles.
            self._type(self.columns.observe, table[start : start + 4096])
        self._loop.adopt(self.columns.layout)
        self.learner.begin_table(int(np.count_nonzero(given.truth == given.truth)))
        for start, stop in self._spans(len(table)):
            self._loop.play(self.columns.peek(table[start:stop]), given.part(start, stop), None)
        self.learner.end_table()
        self._loop.stages.events.clear()
        self._loop.stages.n_events = 0
        self._backlog.restart(OLDEST)

    def _spans(self, n_rows: int) -> list[tuple[int, int]]:
        step = max(_CELLS_AT_ONCE // max(len(self.columns.layout), len(self._loop.codes), 1), 1)
        return [(start, min(start + step, n_rows)) for start in range(0, max(n_rows, 1), step)]

    def predict(self, rows: Any, age: int = OLDEST, probabilities: bool = True) -> Answers:
        """Answer rows independently of each other, changing nothing.

        `age` counts the rows since the newest labelled one. By default, the answers owe nothing
        to the order of the stream.
        """
        table = as_table(rows)
        spans = self._spans(len(table))
        blocks = (self.learner.answer(self.columns.peek(table[start:stop]), age) for start, stop in spans)
        return Answers.joined([self._decide(block, probabilities) for block in blocks])

    def _decide(self, answered: Floats, probabilities: bool = False) -> Answers:
        stages = self._loop.stages
        if stages.regression:
            return Answers(amount=answered[:, 0].copy())
        if stages.rule.balance:
            stages.drain()
        choices = np.empty(len(answered))
        choose(np.ascontiguousarray(answered), stages.rule, choices)
        return Answers.decided(stages.classes, choices, answered, probabilities)

    def _answer_one(self, x: Mapping[Any, Any]) -> Floats:
        return self._loop.stages.learner.answer(self.columns.peek_one(x)[None], self._backlog.ask(x))

    def predict_one(self, x: Mapping[Any, Any]) -> Any:
        """Predict a row's label or amount, or None before any is known. Learns nothing."""
        answered, stages = self._answer_one(x), self._loop.stages
        if stages.regression:
            amount = answered.item(0)
            return amount if amount == amount else None
        if stages.rule.balance or stages.rule.positive >= 0 or not stages.classes:
            return self._decide(answered).predictions[0]
        best = answered.argmax()
        return stages.classes[best] if answered.item(best) > 0 else None

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """Give each known class its probability."""
        return dict(zip(self._loop.stages.classes, self._answer_one(x)[0].tolist(), strict=False))

    def learn_one(self, x: Mapping[Any, Any], y: Any, weight: float = 1.0) -> None:
        """Learn one labelled row, as `learn` does."""
        if not 0 < weight <= checks.MAX_WEIGHT:
            if weight == 0:
                return
            raise checks.refuse_weight(weight)
        loop, self._mark = self._loop, self.targets.mark()
        if loop.stages.regression:
            truth = to_amount(y)
        elif (truth := self.targets.encode_one(y)) < 0:
            truth = math.nan
        values = self._type(self.columns.observe_one, x)
        if self.columns.layout is not loop.stages.layout:
            loop.adopt(self.columns.layout)
        loop.learn_one(values, truth, weight)
        if truth == truth:
            self._backlog.learn(x)
