"""The job: the one object that every front feeds and reads."""

import threading
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from wych.columns.frames import as_table
from wych.columns.options import ColumnOptions
from wych.columns.schema import SchemaInferrer
from wych.columns.table import Table
from wych.columns.targets import Classes
from wych.core.buffer import OLDEST, PREDICTION
from wych.core.guard import guarded, locked
from wych.core.layout import CALENDAR
from wych.core.stage import Event
from wych.core.state import Stateful, Tree
from wych.decisions.policy import Policy
from wych.errors import UsageError
from wych.job import checks, sources
from wych.job.answers import Answers
from wych.job.backlog import Backlog
from wych.job.batch import Batch, label_batch, make_batch
from wych.job.intake import Accepted, Intake, Wanted
from wych.job.labels import encode_label
from wych.job.loop import Loop, Mode
from wych.job.pending import matching
from wych.job.settings import Settings, check_explain
from wych.kernels.jit import Bools, Floats
from wych.metrics.evaluator import Evaluator
from wych.metrics.result import Result
from wych.metrics.tally import Tally
from wych.models.default.keys import parse_keys
from wych.models.protocol import Learner, Reason

_FIXED = {"task", "model", "parameters", "seed", "watch"}


class Outcome(NamedTuple):
    """What came of a batch."""

    answers: Answers  # one for each record that is a row
    events: list[Event]  # those that it raised
    fates: Sequence[str | None] = ()  # what became of each record's label; see `matching.FATES`


class Explained(NamedTuple):
    prediction: Any
    reasons: list[Reason]  # each with its `text`, `columns` and `strength`, the strongest first


class Job(Stateful):
    """Predict rows as they come, and learn from their labels whenever those do.

    The same calls give the same results in any batches, and across `wych.save` and `wych.load`.
    Any number of threads may call one job, and take turns. A call that is refused changes nothing.
    One that Ctrl-C cuts short has taken the rows up to `n_rows`, and the job can go on.
    `rows` may be a NumPy, pandas, Polars or Arrow table, or a list of dicts.

    Parameters
    ----------
    task : {"classification", "regression"}
    model : str, default="default"
        A name from `wych models`.
    parameters : dict
        The model's own, such as `{"preset": "fast"}`.
    seed : int, default=0
    classes : list, optional
        Refuse any other label. By default a class may come at any row, if it has the others' type.
    delay : int or duration, default=0
        In `replay`, a label is learned this many rows after its own, or this long after ("3d").
    label_fraction : float, default=1
        Learn only this seeded share of the labels. All are scored.
    label_timeout : duration, optional
        Stop waiting for a row's label after this long, by the rows' `times`.
    default_label : optional
        What such a row is then learned as. Labels are then scored and learned in the rows' order.
    waiting_mb : float, default=256
        Memory for the rows that wait for a label. Past it, they move to disk.
    positive, threshold : optional
        Decide for the class `positive` when its probability is at least `threshold`.
    balance : bool, default=False
        Decide as if all classes were equally common.
    alerts : str, optional
        Mark the rows most likely to be positive, within a budget such as "1%" or "100/day".
    alert_value : str, optional
        A column of amounts. Alerts then rank by probability times that amount.
    ask : float, optional
        Ask for the labels of about this share of the rows. `replay` learns only those.
    quantiles : list of float, optional
        For regression, the levels of the quantiles to give, such as `[0.1, 0.5, 0.9]`.
    explain : int, default=0
        Give each row's strongest reasons, so many of them. With `alerts`, only the alerts get reasons.
    baseline : str, optional
        A column of another model's predictions or probabilities. It is scored, and is no feature.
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

    def __init__(
        self,
        *,
        columns: ColumnOptions | None = None,
        merge_spellings: bool = False,
        threads: int = 1,
        **settings: Any,
    ) -> None:
        checked = Settings(**settings)
        options = keys_as_categories(columns or ColumnOptions(), checked)
        self._assemble(checked, SchemaInferrer(options), Classes(merge_spellings))
        self.configure(threads=threads)

    def _assemble(
        self, settings: Settings, columns: SchemaInferrer, targets: Classes, tree: Tree | None = None
    ) -> None:
        self.columns, self.targets = columns, targets
        self._loop = Loop(settings, targets, columns.spell, tree)
        self._intake = Intake(columns, self._loop)
        self._backlog, self._lock = Backlog(), threading.RLock()

    # What it holds

    @property
    def settings(self) -> Settings:
        return self._loop.settings

    @property
    def policy(self) -> Policy:
        return self._loop.stages.policy

    @property
    def learner(self) -> Learner:
        return self._loop.stages.learner

    @property
    def n_rows(self) -> int:
        return self._loop.n_rows

    @property
    def clock(self) -> float:
        """The latest time seen, in seconds since 1970."""
        return self._loop.join.clock

    @property
    def classes(self) -> list[Any]:
        """The labels that have been learned, by first appearance."""
        return list(self._loop.stages.classes)

    @property
    def events(self) -> list[Event]:
        """The newest 1,000 events, oldest first."""
        return self.events_since(0)

    @property
    @guarded
    def n_events(self) -> int:
        self._loop.settle()
        return self._loop.stages.n_events

    @guarded
    def events_since(self, n_events: int) -> list[Event]:
        """Return the events that came after the job had `n_events`."""
        self._loop.settle()
        return self._loop.stages.events_since(n_events)

    @guarded
    def configure(self, *, threads: int | None = None, **settings: Any) -> None:
        """Change how labels are timed or decisions made, from the next row on."""
        if threads is not None and threads < 1:
            raise UsageError(f"threads must be 1 or more, not {threads!r}.")
        for name in _FIXED & settings.keys():
            if settings[name] != (fixed := getattr(self.settings, name)):
                raise UsageError(f"this model was started with {name} {fixed!r}, which cannot change.")
        if settings:
            self._loop.configure(replace(self.settings, **settings))
        if threads is not None:
            self.learner.threads = threads

    @guarded
    def set_reference(self, rows: Any) -> None:
        """Compare the stream's columns with those of a fixed table, such as the training data.

        Give the features alone. The job keeps a summary of them, in place of any earlier reference.
        """
        self._intake.set_reference(as_table(sources.read_whole(rows)))

    @guarded
    def trim(self) -> None:
        """Free the working memory of a job that will be idle for a while. This changes no result."""
        self._loop.trim()

    @guarded
    def snapshot(self) -> Tree:
        parts = {"columns": self.columns.snapshot(), "targets": self.targets.snapshot()}
        return {"settings": asdict(self.settings), **parts, **self._loop.snapshot()}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        job, settings = cls.__new__(cls), Settings(**tree["settings"])
        job._assemble(
            settings, SchemaInferrer.restore(tree["columns"]), Classes.restore(tree["targets"]), tree
        )
        return job

    @locked
    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (deepcopy(self.snapshot()),)  # Another thread may go on teaching it.

    # How it has done

    @property
    def tally(self) -> Tally:
        """The live sums behind the metrics."""
        return self._evaluator.tally

    @property
    def _evaluator(self) -> Evaluator:
        return self._loop.evaluator

    @locked
    def metrics(self, tally: Tally) -> dict[str, Any]:
        """Compute the metrics of another tally of this job's classes, such as a window's."""
        return self._evaluator.metrics(tally, self._loop.context)

    @guarded
    def reset_scores(self) -> None:
        """Start the metrics and their history afresh. The model stays as it is."""
        self._loop.reset_scores()

    @locked
    def summary(self) -> dict[str, Any]:
        """Return the metrics and counts as JSON values."""
        figures, join = self._evaluator.summary(self.n_rows, self._loop.context), self._loop.join
        summary = {
            "rows": figures["rows"],
            "task": self.settings.task,
            "model": self.settings.model,
        } | figures
        counts = join.counts() | {"waiting_rows": join.mark(matching.N_WAITING)}
        counts["held_labels"] = join.mark(matching.N_HELD)
        if any(counts.values()):
            limit = (
                {"waiting_limit": join.mark(matching.LIMIT)} if self.settings.default_label is None else {}
            )
            summary["labels"] = counts | limit
        return summary

    @guarded
    def result(self) -> Result:
        """Gather the metrics, their history, the events and the columns."""
        events, stages = self.events, self._loop.stages
        return self._evaluator.result(
            self.n_rows,
            self.summary(),
            self._loop.context,
            learner=stages.learner,
            layout=stages.layout,
            events=events,
            columns=self.columns.describe(),
            watched=self.settings.watch,
            display=_display,
        )

    # Streams of rows and labels

    def observe(
        self, rows: Any, ids: Any = None, times: Any = None, *, probabilities: bool = True
    ) -> Answers:
        """Predict rows, and keep them until `label` names them. The default ids are row numbers."""
        with self._lock:
            return self._replay_blocks(
                rows, None, None, ids, times, probabilities=probabilities, numbered=True
            )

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

        `rows` may be an Arrow stream, and `y`, `weights`, `ids` and `times` may name its columns.
        """
        rows = rows if label_only is None else sources.read_whole(rows)
        with self._lock:
            return self._replay_blocks(
                rows, y, weights, ids, times, probabilities=probabilities, label_only=label_only
            )

    def _replay_blocks(self, *columns: Any, **options: Any) -> Answers:
        return sources.collect(sources.map_blocks(partial(self._replay_block, **options), *columns))

    def _replay_block(
        self,
        rows: Any,
        y: Any,
        weights: Any,
        ids: Any,
        times: Any,
        probabilities: bool,
        label_only: Bools | None = None,
        numbered: bool = False,
    ) -> Answers:
        batch = make_batch(
            rows,
            y,
            weights=weights,
            ids=ids,
            times=times,
            label_only=False if label_only is None else label_only,
            starts_stream=not self.n_rows,
        )
        return self.process(self._intake.with_ids(batch) if numbered else batch, probabilities).answers

    @locked
    def label(self, ids: Any, y: Any, weights: Any = None, times: Any = None) -> dict[str, int]:
        """Score and learn the labels of waiting rows, and count what became of them.

        The first label for an id stands, but replaces a default one. One whose row has not come is
        kept until it does. With `times`, the clock moves on to each, so that earlier timeouts fall first.
        """
        before = self._loop.join.counts()
        self._take_labels(label_batch(ids, y, weights, times, starts_stream=not self.n_rows))
        return {fate: n - before[fate] for fate, n in self._loop.join.counts().items() if n > before[fate]}

    @guarded
    def schedule(self, ids: Any, y: Any, times: Any, weights: Any = None) -> None:
        """Hand over labels early. Each is delivered once the clock has passed its time."""
        batch = label_batch(ids, y, weights, times, starts_stream=not self.n_rows)
        self._loop.join.schedule(self._intake.accept(batch, "replay").inputs)

    def advance(self, time: Any) -> None:
        """Move the clock on without a row, delivering the labels and timeouts before `time`."""
        self._take_labels(label_batch([0], None, times=checks.as_times([time], 1)))

    @guarded
    def _take_labels(self, batch: Batch) -> None:
        self._intake.take(self._intake.accept(batch, "replay"), "replay")

    @locked
    def knows(self, ids: Any) -> list[bool]:
        """Say which ids belong to a row that waits, or did so lately."""
        return self._loop.join.knows(checks.as_ids(ids)).tolist()

    @locked
    def standings(self, ids: Any) -> list[str | None]:
        """Say of each id whether it is "waiting", "labelled", "defaulted", "expired", "early" or new."""
        return self._loop.join.standings(checks.as_ids(ids))

    @guarded
    def process(
        self, batch: Batch, probabilities: bool = True, *, live: bool = False, explain: int | None = None
    ) -> Outcome:
        """Take a batch of rows and labels, as `replay` does. Errors name the batch's source and lines.

        If the stream is `live`, a row whose id is known was sent again. It is answered, but counts
        only for its label. And every label is learned, whether or not it was asked for.
        `explain` gives every row of this batch that many reasons, in place of the job's setting.
        """
        mode: Mode = "live" if live else "replay"
        if explain is None:
            wanted = Wanted(
                probabilities, self.settings.explain, only_alerts=self.settings.alerts is not None
            )
        else:
            check_explain(explain)
            wanted = Wanted(probabilities, explain)
        n_events, n_rows, records = self.n_events, self.n_rows, self._intake.accept(batch, mode)
        answers = self._intake.stream(records, mode, wanted)
        if self.n_rows > n_rows:
            self._backlog.restart()
        fates = np.array(matching.FATES, object)[records.fates].tolist()
        return Outcome(answers, self._loop.stages.events_since(n_events), fates)

    @guarded
    def check(self, batch: Batch) -> None:
        """Raise what `process` would, and change nothing."""
        mark = self.targets.mark()
        self._intake.accept(batch, "replay")
        self.targets.rewind(mark)

    # Learning without scores, and predicting without learning

    def _examples(self, batch: Batch) -> Accepted:
        """Drop the rows of weight 0."""
        examples = self._intake.accept(batch, "learn")
        weights = examples.inputs.weights
        return examples if weights.all() else examples.part(np.flatnonzero(weights))

    def learn(self, rows: Any, y: Any, weights: Any = None) -> None:
        """Learn labelled rows in order, with no delay and no scoring."""
        self._learn(make_batch(rows, y, weights=weights))  # Ctrl-C is not held back while that is made.

    @guarded
    def _learn(self, batch: Batch) -> None:
        examples = self._examples(batch)
        self._backlog.restart()
        self._intake.take(examples, "learn")

    def fit(self, rows: Any, y: Any, weights: Any = None) -> None:
        """Learn a table whose order means nothing. The job must be new."""
        self._fit(make_batch(rows, y, weights=weights))

    @guarded
    def _fit(self, batch: Batch) -> None:
        if self.n_rows:
            raise UsageError("only a new job can fit a table. Use learn, or make another job.")
        examples = self._examples(batch)
        self._backlog.restart(OLDEST)
        self._intake.fit(
            examples.part(np.random.default_rng(self.settings.seed).permutation(len(examples.fates)))
        )

    @guarded
    def learn_one(self, x: Mapping[Any, Any], y: Any, weight: float = 1.0) -> None:
        """Learn one labelled row, as `learn` does."""
        if not 0 < weight <= checks.MAX_WEIGHT:
            if weight == 0:
                return
            raise checks.refuse_weight(weight)
        loop, mark = self._loop, self.targets.mark()
        try:
            label = encode_label(y, self.targets, loop.settings, loop.stages.policy)
            baseline = loop.settings.baseline
            values = self.columns.observe_one(x if baseline is None else _without(x, baseline))
        except BaseException:
            self.targets.rewind(mark)
            raise
        if self.columns.layout is not loop.stages.layout:
            loop.adopt(self.columns.layout)
        loop.learn_one(values, label, weight)
        if label == label:
            self._backlog.learn(x)

    def predict(
        self, rows: Any, age: int = OLDEST, probabilities: bool = True, *, explain: int = 0
    ) -> Answers:
        """Answer rows independently of each other, changing nothing.

        `age` counts the rows since the newest labelled one. By default, the answers owe nothing
        to the order of the stream. `explain` gives each row that many `reasons`.
        """
        check_explain(explain)
        return self._predict(as_table(rows), age, Wanted(probabilities, explain))

    @guarded
    def _predict(self, table: Table, age: int, wanted: Wanted) -> Answers:
        return self._intake.predict(table, age, wanted)

    @guarded
    def explain_one(self, x: Mapping[Any, Any], n_reasons: int = 3) -> Explained:
        """Predict a row as `predict` does, and give the strongest reasons for that. Changes nothing."""
        check_explain(n_reasons)
        answers = self.predict(table := as_table([x]))
        return Explained(answers.predictions[0], self._intake.reasons(table, answers, 0, n_reasons))

    def _answer_one(self, x: Mapping[Any, Any]) -> Floats:
        return self._loop.stages.learner.answer(self.columns.peek_one(x)[None], self._backlog.ask(x))

    def predict_one(self, x: Mapping[Any, Any]) -> Any:
        """Predict a row's label or amount, or None before any is known. Learns nothing."""
        with self._lock:
            answered, stages = self._answer_one(x), self._loop.stages
            if stages.regression:
                amount = answered.item(PREDICTION)
                return amount if amount == amount else None
            if not (stages.decider.takes_likeliest and stages.classes):
                return self._decide_one(answered)
            best = answered.argmax()
            return stages.classes[best] if answered.item(best) > 0 else None

    @guarded
    def _decide_one(self, answered: Floats) -> Any:
        return self._intake.decide(answered).predictions[0]

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """Give each known class its probability."""
        with self._lock:
            return dict(zip(self._loop.stages.classes, self._answer_one(x)[0].tolist(), strict=False))


def keys_as_categories(options: ColumnOptions, settings: Settings) -> ColumnOptions:
    """Make the columns that are named as keys categories, or they might be left out as identifiers."""
    keys = parse_keys(settings.parameters.get("keys")) if settings.model == "default" else None
    told = {*options.ignore, *options.categorical, *options.numeric}
    names = [name for key in keys or () for name in key if name not in told and not name.endswith(CALENDAR)]
    return replace(options, categorical=(*options.categorical, *dict.fromkeys(names)))


def _without(x: Any, name: str) -> Any:
    return {key: cell for key, cell in x.items() if key != name} if hasattr(x, "items") else x


def _display(result: Result) -> str:
    from wych.report import framed  # Its libraries are slow to load, and only a notebook needs this.

    return framed(result)
