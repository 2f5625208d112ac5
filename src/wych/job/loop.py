"""Test then train: lay rows and the labels that fall due among them on the records, in blocks."""

import math
from typing import Any

import numpy as np

from wych.columns.targets import Classes, to_amount
from wych.core.layout import Layout
from wych.core.state import Tree, grown
from wych.errors import DataError, UsageError
from wych.job.answers import Answers
from wych.job.decisions import USUAL, Rule
from wych.job.join import ID_BYTES, Given, Join, Labels, Timing
from wych.job.ring import Ring
from wych.job.settings import Settings, seconds
from wych.job.stages import Stages
from wych.kernels.jit import Floats
from wych.metrics.measures import sounds_positive
from wych.metrics.scores import Scores
from wych.metrics.tally import Tally, score

_FIRST_CUT, _BLOCK_ROWS = 256, 8192
_BLOCK_BYTES, _FEWEST_ROWS = 1 << 21, 64
_LAZY_ROWS = 512  # how far the watchers may lag behind single rows


class Loop:
    """The job below its checks, where rows are floats and labels are numbers."""

    def __init__(self, settings: Settings, targets: Classes, tree: Tree | None = None) -> None:
        self.targets = targets
        self.stages = Stages(settings, tree and tree["stages"])
        self.join = Join.restore(tree["join"]) if tree else Join()
        self.scores = Scores.restore(tree["scores"]) if tree else Scores(0, self.stages.regression)
        self.n_rows: int = tree["n_rows"] if tree else 0
        self.released: int = tree["released"] if tree else 0  # No earlier row's own label is held back.
        # The targets number every class, and the model only those that were delivered.
        self.codes = np.array(tree["codes"] if tree else [], np.int64)
        self.numbers = np.full(max(len(targets.labels), 1), -1)
        self.numbers[self.codes] = np.arange(len(self.codes))
        self._laid = 0  # records that lie ready on the records for `learn_one`
        self.configure(settings)
        if tree:
            self.stages.ring = Ring.restore(tree["ring"], self.n_rows - self._oldest())
            self._check_indices()
        else:
            self.measure_room()

    def _check_indices(self) -> None:
        """Refuse saved numbers with which a kernel would leave its arrays."""
        stages, join, scores = self.stages, self.join, self.scores
        fits = scores.width >= 16 and 0 <= scores.origin <= self.n_rows and self.released <= self.n_rows
        fits &= all(row < self.n_rows for row, _, _ in join.waiting.values())
        fits &= stages.ring.widths == stages.widths() and len(self.codes) == len(stages.classes)
        if not stages.regression:
            numbers = np.r_[stages.ring.stubs.choice, stages.rule.past[USUAL]]
            codes = np.r_[self.codes, [e[0] for e in join.early.values()], [e[3] for e in join.scheduled]]
            fits &= not ((numbers < 0) | (numbers >= max(len(self.codes), 1))).any()
            fits &= bool(((codes >= 0) & (codes < len(self.targets.labels))).all())
        if not fits:
            raise DataError("its contents contradict each other")

    def configure(self, settings: Settings) -> None:
        self.settle()
        default = math.nan
        if settings.default_label is not None:
            encode = to_amount if self.stages.regression else self.targets.encode_one
            default = encode(settings.default_label)
            if default != default or (default < 0 and not self.stages.regression):
                raise UsageError(
                    f"the default label {settings.default_label!r} means 'no label'. Name another."
                )
        self.settings = settings
        self._row_delay = 0 if isinstance(settings.delay, str) else settings.delay
        self.timing = Timing(
            delay=seconds(settings.delay) if isinstance(settings.delay, str) else None,
            timeout=seconds(settings.label_timeout) if settings.label_timeout is not None else math.inf,
            default=float(default),
        )
        self._aim()

    def _aim(self) -> None:
        """Point the decision rule at the positive class, once that has been delivered."""
        settings, classes, positive = self.settings, self.stages.classes, -1
        if settings.threshold is not None and settings.positive is not None:
            code = self.targets.find(settings.positive)
            positive = self.codes.tolist().index(code) if code in self.codes else -1
        elif settings.threshold is not None:
            positive = next((n for n, label in enumerate(classes) if sounds_positive(label)), -1)
            if positive < 0 and len(classes) > 1:
                raise UsageError(
                    f"say which class the threshold is for, as in --positive {classes[1]!r} "
                    f"or, in Python, positive={classes[1]!r}."
                )
        threshold = 0.5 if settings.threshold is None else float(settings.threshold)
        self.stages.rule = Rule(*self.stages.rule[:2], positive, threshold, bool(settings.balance))

    def measure_room(self) -> None:
        """Set how many rows may wait. Called at fixed row counts, so that chunks change nothing."""
        row_bytes = self.stages.ring.slot_bytes + ID_BYTES
        self.join.limit = max(int(self.settings.waiting_mb * 1e6) // row_bytes, 1)
        if self.n_rows - self.released > self.join.limit:
            needed = math.ceil(max(self._row_delay, self.n_rows - self.released) * row_bytes / 1e6)
            raise UsageError(
                "so long a delay needs more room for waiting rows. "
                f"Set the Job's waiting_mb, or add --waiting-mb {needed}."
            )

    @property
    def tally(self) -> Tally:
        self.scores.make_room(self.n_rows, len(self.targets.labels))
        return self.scores.tally

    def settle(self) -> None:
        """Bring every stage up to date."""
        self._laid = 0
        self.stages.drain()

    def trim(self) -> None:
        self.settle()
        self.stages.ring.trim(self._oldest(), self.n_rows)

    def _oldest(self) -> int:
        waiting = self.join.oldest
        return self.released if waiting is None else min(waiting, self.released)

    def _spacing(self) -> tuple[int, int]:
        """Give the rows that have been scored, and the rows between cuts there, which grow with them."""
        rows = self.n_rows - self.scores.origin
        return rows, min(max(1 << rows.bit_length() >> 2, _FIRST_CUT), _BLOCK_ROWS)

    def _rows_to_cut(self) -> int:
        # One thread gains from a ring that stays in the cache, and several from long blocks.
        n_bytes = _BLOCK_BYTES if self.stages.learner.threads == 1 else 8 * _BLOCK_BYTES
        rows, spacing = self._spacing()
        return min(spacing - rows % spacing, max(n_bytes // self.stages.ring.slot_bytes, _FEWEST_ROWS))

    def _cut(self) -> None:
        rows, spacing = self._spacing()
        if rows % spacing == 0:
            self.measure_room()
            if rows % self.scores.stride == 0:
                self.scores.stop(self.n_rows, self.stages.learner.expert_weights())

    def adopt(self, layout: Layout) -> None:
        if layout is not self.stages.layout and layout != self.stages.layout:
            self.settle()
            self.stages.reshape(layout)
            self.measure_room()
        self.stages.layout = layout  # The very object, so that `is` spots a change.

    def play(self, values: Floats, given: Given, probabilities: bool | None) -> list[Answers]:
        """Predict and learn rows. With `probabilities` None, learn every label at once and say nothing."""
        parts, start = [], 0
        while start < len(values):
            stop = min(start + self._rows_to_cut(), len(values))
            where = self._play_block(values[start:stop], given.part(start, stop), probabilities is not None)
            if probabilities is not None:
                parts.append(self._read(where, probabilities))
            self._cut()
            start = stop
        return parts

    def _admit(self, n_rows: int) -> Any:
        self.settle()
        most = self.join.limit + _BLOCK_ROWS
        where = self.stages.ring.admit(self._oldest(), self.n_rows, self.n_rows + n_rows, most)
        if self.stages.regression:
            self.stages.ring.buffer.pending.answers[where] = np.nan
        return where

    def _play_block(self, values: Floats, given: Given, tested: bool) -> Any:
        first, stop, ring, join = self.n_rows, self.n_rows + len(values), self.stages.ring, self.join
        where = self._admit(len(values))
        ring.buffer.pending.values[where] = values
        ring.stubs.learnable[where] = self._draw(len(values)) if tested else True
        truth, joined = given.truth, None
        if given.keys is not None:
            join.newest = first - 1
            if repeats := join.arrive(given, self.timing):
                truth = truth.copy()
                truth[repeats] = np.nan
            joined = join.take_due()
        elif join.waiting:
            join.newest = stop - 1
            join.expire()
        if self.timing.delay is None or not tested:
            ring.stubs.truth[where] = truth
            ring.stubs.weight[where] = given.weight * (truth == truth)
        delay = self._row_delay if tested else 0
        rows = np.arange(self.released, stop - delay)
        self.released += len(rows)
        slots = rows % ring.capacity
        own = Labels(
            np.maximum(rows + delay, first - 1), rows, ring.stubs.truth[slots], ring.stubs.weight[slots]
        )
        self._fold(_interleaved(own, joined), len(values))
        if tested:
            rows = np.arange(first, stop)
            self._score(_interleaved(Labels(rows, rows, truth, given.weight), joined))
        return where

    def _draw(self, n_rows: int) -> Any:
        """Draw the next rows of `default_rng(seed).random(n) < label_fraction`."""
        if self.settings.label_fraction == 1:
            return True
        bits = np.random.PCG64(self.settings.seed).advance(self.n_rows)
        return np.random.Generator(bits).random(n_rows) < self.settings.label_fraction

    def deliver(self) -> None:
        """Learn and score the labels that the join has matched since the last block."""
        if labels := self.join.take_due():
            self.settle()
            labels.after[:] = self.n_rows - 1
            self._fold(labels, 0)
            self._score(labels)

    def _fold(self, labels: Labels, n_arrivals: int) -> None:
        stages, ring, first = self.stages, self.stages.ring, self.n_rows
        learned = ring.stubs.learnable[labels.row % ring.capacity] & (labels.weight > 0)
        after, rows, targets, weights = labels if learned.all() else labels.take(learned)
        n_records = n_arrivals + len(rows)
        stages.rewind(n_records)
        records = ring.buffer.records
        places = after + np.arange(1 - first, 1 - first + len(rows))
        arrivals = np.ones(n_records, np.bool_)
        arrivals[places] = False
        records.row[:n_records][arrivals] = np.arange(first, first + n_arrivals)
        records.row[places], records.weight[places], records.target[:n_records] = rows, weights, np.nan
        np.remainder(records.row[:n_records], ring.capacity, out=records.slot[:n_records])
        self.n_rows += n_arrivals
        firsts = []
        if not stages.regression:
            codes = targets.astype(np.int64)
            self.numbers = grown(self.numbers, (max(len(self.targets.labels), 1),), -1)
            if len(unknown := np.flatnonzero(self.numbers[codes] < 0)):
                firsts = np.sort(unknown[np.unique(codes[unknown], return_index=True)[1]]).tolist()
                self.numbers[codes[firsts]] = np.arange(len(firsts)) + len(self.codes)
            targets = self.numbers[codes]
        records.target[places] = targets
        for position in firsts:
            stages.process(int(places[position]))
            stages.reshape(stages.layout, [self.targets.labels[codes[position]]])
            self.codes = np.append(self.codes, codes[position])
            self._aim()
        stages.process(n_records)
        stages.drain()

    def _score(self, labels: Labels) -> None:
        ring, regression = self.stages.ring, self.stages.regression
        self.scores.make_room(self.n_rows, 0 if regression else len(self.targets.labels))
        numbers = self.numbers[:0] if regression else self.numbers
        books = self.scores.books
        score(ring.buffer.pinned, ring.pinned_stubs, books, labels.row, labels.truth, self.codes, numbers)

    def _read(self, where: Any, probabilities: bool) -> Answers:
        pending, stubs = self.stages.ring.buffer.pending, self.stages.ring.stubs
        if self.stages.regression:
            amount, lower, upper = pending.answers[where][:, :3].T.copy()
            return Answers(amount=amount, lower=lower, upper=upper)
        answers = Answers.decided(
            self.stages.classes, stubs.choice[where], pending.answers[where], probabilities
        )
        answers.novelty, answers.novel = pending.novelty[where].copy(), pending.novel[where].copy()
        answers.group = pending.group[where].copy()
        self.scores.novel_rows += int(np.count_nonzero(answers.novel))
        return answers

    def learn_one(self, values: Floats, truth: float, weight: float) -> None:
        """Do as `play` does, but on a log of records that is laid ahead for many rows."""
        stages = self.stages
        target = truth
        if not stages.regression and truth == truth:
            target = self.numbers[int(truth)] if truth < len(self.numbers) else -1
            target = target if target >= 0 else math.nan
        if target != target or (stages.folded >= self._laid and not self._lay_ahead()):
            self.play(
                values[None], Given(np.array([truth], np.float64), np.array([weight], np.float64)), None
            )
            return
        ring, record = stages.ring, stages.folded
        buffer = ring.buffer
        buffer.pending.values[self.n_rows % ring.capacity] = values
        buffer.records.target[record + 1] = target
        buffer.records.weight[record + 1] = weight
        stages.process(record + 2)
        self.released = self.n_rows = self.n_rows + 1
        if record + 2 == self._laid:
            self._cut()

    def _lay_ahead(self) -> bool:
        if self._oldest() < self.n_rows:
            return False
        n_rows = min(self._rows_to_cut(), _LAZY_ROWS, self.n_rows // 2 + 8)
        self._admit(n_rows)
        self.stages.rewind(2 * n_rows)
        self._laid, ring = 2 * n_rows, self.stages.ring
        rows, records = np.arange(self.n_rows, self.n_rows + n_rows).repeat(2), ring.buffer.records
        records.row[: self._laid], records.slot[: self._laid] = rows, rows % ring.capacity
        records.target[: self._laid] = np.nan
        return True

    def snapshot(self) -> Tree:
        self.settle()
        waiting = np.fromiter((entry[0] for entry in self.join.waiting.values()), np.int64)
        return {
            "n_rows": self.n_rows,
            "released": self.released,
            "codes": self.codes,
            "stages": self.stages.snapshot(),
            "ring": self.stages.ring.snapshot(np.union1d(waiting, np.arange(self.released, self.n_rows))),
            "join": self.join.snapshot(),
            "scores": self.scores.snapshot(),
        }


def _interleaved(labels: Labels, others: Labels | None) -> Labels:
    if others is None:
        return labels
    both = Labels._make(np.concatenate(pair) for pair in zip(labels, others, strict=True))
    return both.take(np.argsort(both.after, kind="stable"))
