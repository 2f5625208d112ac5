"""Prequential evaluation: each row is scored by the answer that it got before its label was learned."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partialmethod
from typing import Any, NamedTuple, Self

import numpy as np

from wych.core.buffer import StreamBuffer
from wych.core.layout import Layout
from wych.core.stage import Event
from wych.core.state import Stateful, Tree, as_tree, from_tree
from wych.decisions.inputs import baseline_value
from wych.decisions.policy import Policy
from wych.decisions.rows import Decisions
from wych.errors import DataError
from wych.kernels.jit import Floats, Ints
from wych.kernels.pinned import Pinned
from wych.metrics import scoring
from wych.metrics.history import FIRST_WIDTH, MOST_WINDOWS, empty_history, halved, resized, series_of
from wych.metrics.measures import Figures, metrics_of, summary_of
from wych.metrics.result import Result, result_of
from wych.metrics.tally import KEYED, N_PREDICTORS, Tally, empty_tally, with_room
from wych.models.protocol import Learner

_WINDOWS_A_STOP = 16


class Context(NamedTuple):
    """What scores need to know of the job."""

    policy: Policy
    labels: Sequence[Any]  # every class, also those whose labels were withheld from the model
    codes: Ints  # (n_delivered,) the place in `labels` of each of the model's classes
    has_default: bool = False  # whether a row that gets no label takes a default one


class Evaluator(Stateful):
    """Keeps the tally and the history of the rows from `origin` on.

    The job calls `stop` every `stride` rows. There the experts' weights are noted, and windows merge.
    """

    def __init__(self, regression: bool, origin: int = 0) -> None:
        self.regression, self.origin = regression, origin
        self._first_counted = origin
        self._experts: list[dict[str, float]] = []  # the model's weights at each stop
        books = empty_tally(), empty_history(origin), np.zeros(scoring.N_HABITS), np.zeros((N_PREDICTORS, 2))
        self._books = Pinned(scoring.Books(*books))
        self._labelling: tuple[Any, scoring.Labelling | None] = None, None  # and what it was made from
        self._spellings: Floats | None = None

    def _replace(self, **parts: Any) -> None:
        self._books = Pinned(self._books.state._replace(**parts))

    @property
    def tally(self) -> Tally:
        """The live sums."""
        return self._books.state.tally

    @property
    def width(self) -> int:
        """The rows in a window of the history."""
        return self._books.state.history.span.item(1)

    @property
    def stride(self) -> int:
        """The rows from one stop to the next."""
        return _WINDOWS_A_STOP * self.width

    def _reach(self, n_rows: int) -> None:
        """Give the history windows up to this row."""
        history, needed = self._books.state.history, max((n_rows - 1 - self.origin) // self.width + 1, 1)
        if needed > len(history.times):
            n_windows = max(min(2 * needed, MOST_WINDOWS), needed)
            self._replace(history=resized(history, n_windows, self.regression))

    def _prepare(self, context: Context) -> scoring.Labelling:
        """Make room for the classes, and describe them to the kernels."""
        policy, labels, codes, has_default = context
        made_from, labelling = self._labelling
        if labelling is None or made_from != (policy, labels, len(codes), has_default):
            compared = policy.baseline is not None and not self.regression
            if (tally := with_room(self.tally, len(labels), compared)) is not self.tally:
                self._replace(tally=tally)
            self._spellings = np.array(list(map(baseline_value, labels)), np.float64) if compared else None
            numbers = np.full(len(labels), -1)
            numbers[codes] = np.arange(len(codes))
            labelling = scoring.Labelling(
                codes=np.array(codes, np.int64),
                numbers=numbers,
                named=policy.positive is not None,
                positive=policy.find_positive(labels),
                threshold=0.5 if policy.threshold is None else float(policy.threshold),
                ask=0.0 if has_default else float(policy.ask or 0),
                first_counted=self._first_counted,
            )
            self._labelling = (policy, list(labels), len(codes), has_default), labelling
        return labelling

    def count_arrivals(self, buffer: StreamBuffer, decisions: Pinned[Decisions], slots: Ints) -> None:
        """Count the rows in `slots`, which have just been predicted and decided."""
        scoring.count_arrivals(buffer.pinned, decisions, self._books, slots)

    def score(
        self,
        buffer: StreamBuffer,
        decisions: Pinned[Decisions],
        rows: Ints,
        slots: Ints,
        truths: Floats,
        context: Context,
        sign: int = 1,
    ) -> Floats | None:
        """Score rows against their labels, in order. Score each row only once.

        Parameters
        ----------
        buffer, decisions
            Where the rows' answers and decisions are.
        rows, slots : (n_labels,) each row's number in the stream, and its place in those
        truths : (n_labels,) places in `context.labels`, or amounts; NaN for no label
        sign
            -1 takes back what was added for default labels, so that real ones can replace them.

        Returns
        -------
        (n_labels,) the baseline column's error on each, or NaN. None if the policy names no such column.
        """
        compared = context.policy.baseline is not None
        errors, labels = np.full(compared * len(rows), np.nan), (rows, slots, truths)
        self._reach(int(rows.max(initial=0)) + 1)
        labelling = self._prepare(context)
        scoring.score(buffer.pinned, decisions, self._books, labelling, self._spellings, labels, sign, errors)
        return errors if compared else None

    retract = partialmethod(score, sign=-1)

    def note_times(self, first: int, stop: int, times_at: Callable[[slice], Any]) -> None:
        """Date the windows that begin among rows `first` to `stop`. `times_at` counts from `first`."""
        skipped = -(first - self.origin) % self.width
        if first + skipped < stop:
            self._reach(stop)
            times, window = times_at(slice(skipped, stop - first, self.width)), first + skipped - self.origin
            self._books.state.history.times[window // self.width :][: len(times)] = times

    def _experts_until(self, n_rows: int, now: dict[str, float]) -> list[dict[str, float]]:
        """Give the experts' weights at each stop, with those that were passed over on a line to `now`."""
        n_new, last = (n_rows - self.origin) // self.stride - len(self._experts), (self._experts or [now])[-1]
        ends = {name: (last.get(name, 0.0), now.get(name, 0.0)) for name in last | now}
        return self._experts + [
            {name: new + (old - new) * back / n_new for name, (old, new) in ends.items() if new or back}
            for back in reversed(range(n_new))
        ]

    def stop(self, n_rows: int, expert_weights: dict[str, float]) -> None:
        self._experts = self._experts_until(n_rows, expert_weights)
        if n_rows - self.origin == MOST_WINDOWS * self.width:
            self._reach(n_rows)
            self._replace(history=halved(self._books.state.history))
            self._experts = self._experts[1::2]

    def metrics(self, tally: Tally, context: Context) -> Figures:
        """Give the metrics of any tally of this job's classes, such as a window's."""
        return metrics_of(with_room(tally, len(context.labels)), context.labels, context.policy)

    def summary(self, n_rows: int, context: Context) -> Figures:
        """Give the counts and metrics, once the job has had `n_rows` rows."""
        tally = with_room(self.tally, len(context.labels))
        return {"rows": n_rows - self.origin} | summary_of(tally, context.labels, context.policy)

    def result(
        self,
        n_rows: int,
        summary: Figures,
        context: Context,
        *,
        learner: Learner,
        layout: Layout,
        events: Iterable[Event],
        **others: Any,
    ) -> Result:
        """Put the job's `summary` beside its history. `others` are further fields of `Result`."""
        self._reach(n_rows)
        history = self._books.state.history
        return result_of(
            with_room(self.tally, len(context.labels)),
            context.labels,
            context.policy,
            summary=summary,
            history=series_of(history, n_rows, self.regression, keyed=self.tally.sums[KEYED] > 0),
            events=[event for event in events if event["row"] >= self.origin],
            residuals=history.samples[~np.isnan(history.samples[:, 0])],
            expert_weights=self._expert_series(n_rows, learner.expert_weights()),
            importances=_importances(learner, layout),
            history_keys={"+".join(key.columns): key.reason for key in learner.keys()},  # noqa: SIM118
            history_importances=learner.history_importances(),
            **others,
        )

    def _expert_series(self, n_rows: int, now: dict[str, float]) -> dict[str, Any]:
        stops = self._experts_until(n_rows, now)
        names = dict.fromkeys(name for weights in stops for name in weights)
        weights = {name: np.array([stop.get(name, 0.0) for stop in stops]) for name in names}
        return {"row": self.origin + self.stride * np.arange(1, len(stops) + 1), **weights} if names else {}

    def snapshot(self) -> Tree:
        books = as_tree(self._books.state)
        del books["losses"]
        plain = {"regression": self.regression, "first_counted": self._first_counted}
        return books | plain | {"experts": list(self._experts)}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        origin, width = tree["history"]["span"].tolist()
        if origin < 0 or width < FIRST_WIDTH:
            raise DataError("its contents contradict each other")
        evaluator = cls(tree["regression"], origin)
        evaluator._experts, evaluator._first_counted = list(tree["experts"]), tree["first_counted"]
        evaluator._replace(
            tally=empty_tally(len(tree["tally"]["confusion"]), len(tree["tally"]["compared_ranks"]) > 0),
            history=resized(empty_history(origin), len(tree["history"]["times"]), evaluator.regression),
        )
        from_tree(evaluator._books.state, tree | {"losses": evaluator._books.state.losses})
        return evaluator


def _importances(learner: Learner, layout: Layout) -> dict[str, float]:
    shares: defaultdict[str, float] = defaultdict(float)
    if (importances := learner.importances()) is not None:
        for feature, share in zip(layout, importances.tolist(), strict=True):
            shares[feature.column] += share
    return dict(sorted(shares.items(), key=lambda share: -share[1]))
