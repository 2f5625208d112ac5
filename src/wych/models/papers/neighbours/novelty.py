"""MineClass and C&NCBM: a chunk ensemble that also looks for new classes among its outliers."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from wych.core.blas import one_blas_thread
from wych.core.buffer import NO_GROUP, StreamBuffer
from wych.core.layout import Layout
from wych.core.stage import Event
from wych.core.state import Tree, as_tree, grown
from wych.events.describe import class_named_event, novel_class_event
from wych.kernels.jit import Bools, Floats, Ints, Singles
from wych.models.papers.neighbours.balls import Balls, cluster, distances, locate
from wych.models.papers.neighbours.indices import ball_indices, row_indices, whitener
from wych.models.papers.neighbours.knn import ChunkEnsemble, widened
from wych.models.papers.settings import choice, flag, number, whole

MAX_GROUPS, MAX_GROUP_BALLS, MAX_GROUP_ROWS = 32, 64, 10_000
UNNAMED = -1
REACH = 0.5  # A group reaches to twice its balls' radii, unless a known class is nearer.


class NoveltyFinder(ChunkEnsemble):
    """A row outside every member's balls waits. At intervals, the waiting rows are judged together.

    Those that are found novel become a group, which takes in later outliers at once. A label names
    the group, and it then answers for its class until most members can have learned that class.
    """

    finds_novelty = True
    saved = (*ChunkEnsemble.saved, "n_arrivals", "outliers", "outlier_rows", "groups", "n_groups", "known")

    def __init__(
        self,
        *,
        n_clusters: int = 100,
        neighborhood: int = 20,
        min_group: int = 20,
        interval: int = 100,
        max_wait: int = 400,
        boundary: str = "nearest",
        follow_groups: bool = True,
        **others: Any,
    ) -> None:
        super().__init__(**others)
        self.settings |= {
            "n_clusters": whole("n_clusters", n_clusters, high=1000),
            "neighborhood": whole("neighborhood", neighborhood),
            "min_group": whole("min_group", min_group),
            "interval": whole("interval", interval, high=5000),
            "max_wait": whole("max_wait", max_wait, interval, high=5000),
            "boundary": choice("boundary", boundary, "nearest", "union"),
            "follow_groups": flag("follow_groups", follow_groups),
        }
        self.n_arrivals = self.n_groups = 0
        self.outliers, self.outlier_rows = np.zeros((0, 0)), np.zeros(0, np.int64)  # Raw, and unlabelled.
        self.known = np.zeros((0, 0))  # Some raw labelled rows, to say what sets a group apart.
        self.groups: list[Tree] = []

    @abstractmethod
    def _find_novel(self, outliers: Singles, balls: Balls, ball_of: Ints) -> Bools:
        """Which of the outliers' balls hold a new class."""

    def reshape(self, layout: Layout, classes: Sequence[Any]) -> None:
        super().reshape(layout, classes)
        self.outliers = grown(self.outliers, (len(self.outliers), len(layout)), np.nan)
        self.known = grown(self.known, (len(self.known), len(layout)), np.nan)

    def _cluster(self, inputs: Singles, labels: Ints) -> tuple[Balls, Ints]:
        return cluster(inputs, labels, self.settings["n_clusters"] / self.chunk_size, self._random())

    def _member(self, inputs: Singles, labels: Ints) -> Tree:
        return super()._member(inputs, labels) | {"balls": as_tree(self._cluster(inputs, labels)[0])}

    def _learn(self) -> Sequence[Event]:
        events = self._hear_labels()
        self.known = self.unlearned.values[-256:].copy()
        super()._learn()
        self.groups = [g for g in self.groups if g["label"] == UNNAMED or g["until"] > self.n_labels]
        return events

    def _publish(self) -> None:
        super()._publish()
        for balls in (*(member["balls"] for member in self.members), *self.groups):
            balls["centres"] = widened(balls["centres"], self.encoder.width)

    def _outside(self, inputs: Singles) -> tuple[Floats, Floats]:
        """How far out each row lies, from 0 to 1, and for outliers the distance to the nearest ball."""
        beyond, nearest = np.ones(len(inputs)), np.full(len(inputs), np.inf)
        for balls in (member["balls"] for member in reversed(self.members)):
            if len(left := np.flatnonzero(beyond)):
                union = self.settings["boundary"] == "union"
                gaps, shares = locate(inputs[left], balls["centres"], balls["radii"], union)
                beyond[left] = np.minimum(beyond[left], shares)
                nearest[left] = np.minimum(nearest[left], gaps)
        return beyond, nearest

    def _answer(self, inputs: Singles, out: Floats) -> None:
        super()._answer(inputs, out)
        for group in self.groups:
            if group["label"] >= group["n_classes"]:  # Named, and as a class that was new.
                gaps, shares = locate(inputs, group["centres"], group["radii"])
                near = np.flatnonzero(shares < REACH)
                for balls in (member["balls"] for member in self.members):
                    rival = balls["labels"] != group["label"]
                    rival_gaps, _ = locate(inputs[near], balls["centres"][rival], balls["radii"][rival])
                    near = near[gaps[near] < rival_gaps]
                out[near] /= 4
                out[near, group["label"]] += 3 / 4

    def _arrivals_allowed(self) -> int:
        return self.settings["interval"] - self.n_arrivals % self.settings["interval"]

    def _arrive(self, buffer: StreamBuffer, arrived: Ints) -> Sequence[Event]:
        super()._arrive(buffer, arrived)
        slots, rows = buffer.records.slot[arrived], buffer.records.row[arrived]
        beyond, group_of = np.zeros(len(rows)), np.full(len(rows), NO_GROUP)
        if self.warm:
            beyond, group_of = self._place_outliers(buffer.pending.values[slots], rows)
        buffer.pending.group[slots], buffer.pending.novel[slots] = group_of, group_of != NO_GROUP
        buffer.pending.novelty[slots] = (beyond + (group_of != NO_GROUP)) / 2
        self.n_arrivals += len(rows)
        if self.n_arrivals % self.settings["interval"]:
            return ()
        with one_blas_thread():
            return [*self._hear_labels(), *self._judge_outliers()]

    def _place_outliers(self, values: Floats, rows: Ints) -> tuple[Floats, Ints]:
        """Give each outlier to a group that is nearer than any known ball, or let it wait."""
        inputs = self.encoder.encode(values)
        beyond, nearest = self._outside(inputs)
        owner, outliers = np.full(len(rows), -1), np.flatnonzero(beyond)
        for at, group in enumerate(self.groups if len(outliers) else ()):
            gaps, shares = locate(inputs[outliers], group["centres"], group["radii"])
            joins = (gaps < nearest[outliers]) & (shares < REACH)
            owner[outliers[joins]], nearest[outliers[joins]] = at, gaps[joins]
        group_of = np.full(len(rows), NO_GROUP)
        for at in set(owner.tolist()) - {-1}:
            if (group := self.groups[at])["label"] == UNNAMED:
                group_of[owner == at] = group["id"]
                self._enrol(group, rows[owner == at])
        if len(waiting := outliers[owner[outliers] < 0]):
            self.outliers = np.concatenate([self.outliers, values[waiting]])
            self.outlier_rows = np.concatenate([self.outlier_rows, rows[waiting]])
        return beyond, group_of

    @staticmethod
    def _enrol(group: Tree, rows: Ints) -> None:
        group["rows"] = np.concatenate([group["rows"], rows])[-MAX_GROUP_ROWS:]
        group["size"] += len(rows)

    def _keep_waiting(self, kept: Bools) -> None:
        self.outliers, self.outlier_rows = self.outliers[kept], self.outlier_rows[kept]

    def _hear_labels(self) -> list[Event]:
        """A labelled row waits no more, and names its group."""
        labelled, events = self.unlearned, []
        self._keep_waiting(~np.isin(self.outlier_rows, labelled.rows))
        for group in self.groups:
            if group["label"] == UNNAMED and (heard := np.isin(labelled.rows, group["rows"])).any():
                label = int(np.bincount(labelled.targets[heard].astype(int)).argmax())
                span = (len(self.members) // 2 + 2) * self.chunk_size * self.settings["follow_groups"]
                group.update(label=label, until=self.n_labels + span, rows=group["rows"][:0])
                facts = {"known_class": label < group["n_classes"], "size": group["size"]}
                events.append(class_named_event(self.newest_row, group["id"], self.classes[label], **facts))
        return events

    def _judge_outliers(self) -> list[Event]:
        self._keep_waiting(self.outlier_rows > self.newest_row - self.settings["max_wait"])
        if len(self.outliers) > self.settings["min_group"]:  # Newer members may cover some of them.
            self._keep_waiting(self._outside(self.encoder.encode(self.outliers))[0] > 0)
        if len(self.outliers) <= self.settings["min_group"]:
            return []
        inputs = self.encoder.encode(self.outliers)
        balls, ball_of = self._cluster(inputs, np.zeros(len(inputs), int))
        novel = self._find_novel(inputs, balls, ball_of)
        loose = novel.copy()
        for group in (group for group in self.groups if group["label"] == UNNAMED):
            touching = distances(balls.centres, group["centres"]) < balls.radii[:, None] + group["radii"]
            self._absorb(group, balls, joins := loose & touching.any(axis=1), ball_of)
            loose &= ~joins
        enough = balls.sizes[loose].sum() > self.settings["min_group"]
        events = [self._announce(balls, loose, ball_of)] if enough else []
        self._keep_waiting(~(novel if enough else novel & ~loose)[ball_of])
        return events

    def _announce(self, balls: Balls, chosen: Bools, ball_of: Ints) -> Event:
        group: Tree = {"id": self.n_groups, "label": UNNAMED, "n_classes": len(self.classes), "size": 0}
        group |= {"centres": balls.centres[:0], "radii": np.zeros(0), "rows": np.zeros(0, np.int64)}
        self._absorb(group, balls, chosen, ball_of)
        self.groups, self.n_groups = [*self.groups, group][-MAX_GROUPS:], self.n_groups + 1
        rows, members = group["rows"].tolist(), self.outliers[chosen[ball_of]][-256:]
        return novel_class_event(self.newest_row, group["id"], rows, members, self.known, self.layout)

    def _absorb(self, group: Tree, balls: Balls, chosen: Bools, ball_of: Ints) -> None:
        group["centres"] = np.concatenate([group["centres"], balls.centres[chosen]])[-MAX_GROUP_BALLS:]
        group["radii"] = np.concatenate([group["radii"], balls.radii[chosen]])[-MAX_GROUP_BALLS:]
        self._enrol(group, self.outlier_rows[chosen[ball_of]])


class MineClass(NoveltyFinder):
    """After Masud et al. (2009). See `wych.MineClassClassifier`."""

    def _find_novel(self, outliers: Singles, balls: Balls, ball_of: Ints) -> Bools:
        novel = np.ones(len(balls.sizes), bool)
        for member in reversed(self.members):
            positive = ball_indices(balls, Balls(**member["balls"]), self.settings["neighborhood"]) > 0
            if balls.sizes[positive].sum() <= self.settings["min_group"]:
                return np.zeros_like(novel)
            novel &= positive
        return novel


class CNCBM(NoveltyFinder):
    """After Li et al. (2020). See `wych.CNCBMClassifier`."""

    def __init__(self, *, shrinkage: float = 0.1, **others: Any) -> None:
        super().__init__(**others)
        self.settings["shrinkage"] = number("shrinkage", shrinkage, 1e-6, 1)

    def _publish(self) -> None:
        super()._publish()
        self._whitened: tuple[Floats, Floats, Ints] | None = None

    def _find_novel(self, outliers: Singles, balls: Balls, ball_of: Ints) -> Bools:
        if self._whitened is None:
            known, labels = (np.concatenate([m[key] for m in self.members]) for key in ("inputs", "labels"))
            whiten = whitener(known, labels, self.settings["shrinkage"])
            self._whitened = whiten, known @ whiten, labels
        whiten, known, labels = self._whitened
        indices = row_indices(outliers @ whiten, known, labels, self.settings["neighborhood"])
        positive = np.bincount(ball_of, indices) > 0
        return positive & (balls.sizes[positive].sum() > self.settings["min_group"])
