"""The novelty monitor: it sizes and refits what the kernels use, and raises the events."""

from collections.abc import Callable

import numpy as np

from wych.core.blas import one_blas_thread
from wych.core.buffer import StreamBuffer
from wych.core.layout import Layout
from wych.core.stage import Event
from wych.core.state import Tree, as_tree, class_room, from_tree
from wych.events.describe import class_named_event, novel_class_event
from wych.kernels.jit import Bools, Floats, Ints
from wych.kernels.pinned import Pinned
from wych.kernels.simd import LANES
from wych.monitors.base import Monitor, copy_into
from wych.monitors.novelty import groups, scoring
from wych.monitors.novelty import state as s
from wych.monitors.novelty.space import fit_space, locate_all, one_way

_LONGEST_FIT = 32_768  # labels between two fits
_FIT_CELLS = 1 << 16
_MOST_OF_A_CLASS, _MOST_OF_TWO = 1024, 256  # rows; among two classes only a far row is news
_MOST_STORED, _MOST_STORED_CELLS = 1 << 15, 1 << 21
_MOST_WAITING = 384


def _doubled(size: int) -> int:
    """Give the next power of 2, in whole lanes."""
    return max(1 << int(size).bit_length(), LANES)


class NoveltyMonitor(Monitor):
    """Fill `novelty`, `novel` and `group`, and raise `novel_class` and `class_named` events."""

    def __init__(self) -> None:
        self._pinned = Pinned(s.blank((), 0, LANES, LANES, in_full=False))
        self._state.counters[[s.REFIT_AT, s.LEAST_GROUP]] = scoring.FIRST_FIT, groups.LEAST_GROUP

    @property
    def _state(self) -> s.State:
        return self._pinned.state

    def may_revise(self, targets: Floats) -> bool:
        known = self._state.known
        young = np.flatnonzero(known.n_labels[: len(self.classes)] < scoring.YOUNG)
        return bool(known.named[young].any() or np.isin(young, targets).any())

    def _fit_shape(self, old_layout: Layout) -> None:
        new_layout, old_dims = old_layout != self.layout, len(self._state.space.metric)
        if new_layout or len(self.classes) > len(self._state.known.size):
            self._resize()
        space, counters = self._state.space, self._state.counters
        counters[s.N_CLASSES] = len(self.classes)
        if new_layout and counters[s.N_LABELS] >= scoring.FIRST_FIT:
            # A new feature is left out until the next fit, so the points move only if the cells do.
            if len(space.metric) != old_dims or len(space.categories):
                self._relocate()
            counters[s.REFIT_AT] = min(counters[s.REFIT_AT], counters[s.N_LABELS] + 512)

    def _resize(self) -> None:
        """Enlarge what is full, within bounds that shrink as rows widen and classes multiply."""
        old, width = self._state, max(len(self.layout), 1)
        n_classes = class_room(len(self.classes))
        in_all = min(_MOST_STORED, _MOST_STORED_CELLS // width)
        of_a_class = _MOST_OF_A_CLASS if n_classes > 2 else _MOST_OF_TWO
        most = _doubled(min(of_a_class, _MOST_STORED // min(width, 64), in_all // n_classes) // 2)
        _, n_places, n_features = old.known.values.shape
        old.counters[s.IN_FULL] |= old.gauges[s.N_WAITING] >= scoring.MANY_WAITING
        in_full, is_full = bool(old.counters[s.IN_FULL]), old.known.size.max(initial=0) == n_places
        n_stored = min(n_places * (4 if is_full else 1), most)
        n_stored = max(n_stored, min(_MOST_OF_TWO, most)) if in_full else n_stored
        n_waiting = _MOST_WAITING if in_full or old.counters[s.N_WAITED] else LANES
        state = s.blank(self.layout, n_classes, n_stored, n_waiting, in_full=in_full)
        if not np.array_equal(old.forest.features, state.forest.features):
            old = old._replace(forest=state.forest)
        if not np.array_equal(old.topics.spans, state.topics.spans):
            old = old._replace(topics=state.topics)
        # Of the rows, only those in use are copied, as pages that are never written cost nothing.
        copy_into(state, old._replace(known=old.known._replace(values=old.known.values[:0])))
        for code, size in enumerate(np.minimum(old.known.size, n_stored).tolist()):
            state.known.values[code, :size, :n_features] = old.known.values[code, :size]
            state.known.values[code, :size, n_features:] = np.nan
        state.known.size[:] = np.minimum(state.known.size, n_stored)
        state.counters[[s.MOST_STORED, s.N_STORED]] = most, state.known.size.sum()
        self._pinned = Pinned(state)
        self._choose_splits()

    def _choose_splits(self) -> None:
        """Let the forest split on the features that the space has not left out."""
        trees = self._state.forest
        trees.usable[:] = self._state.space.limit[trees.features] > 0

    def _stored(self, most: int) -> tuple[Ints, Ints]:
        """Give the classes and places of stored rows, spread evenly."""
        known = self._state.known
        codes, places = np.nonzero(np.arange(known.values.shape[1]) < known.size[:, None])
        step = -(-len(codes) // most)
        return codes[::step].copy(), places[::step]

    def _one_way(self) -> Bools:
        waiting = self._state.waiting
        order = np.argsort(waiting.row)
        return one_way(waiting.values[order[waiting.row[order] >= 0]])

    def _refit(self) -> None:
        state = self._state
        in_full = state.gauges[s.N_WAITING] >= scoring.FEW_WAITING  # Else the score is only a rough guide.
        codes, places = self._stored(min(max(_FIT_CELLS // len(self.layout), 128), 1536 if in_full else 256))
        whiten = in_full and len(codes) >= 100
        values = state.known.values[codes, places]
        with one_blas_thread():
            fit_space(state.space, values, codes, self.layout, self._one_way(), whiten=whiten)
        self._relocate()
        self._choose_splits()
        n_labels = state.counters[s.N_LABELS]
        state.counters[s.REFIT_AT] = n_labels + min(n_labels * (2 if in_full else 7), _LONGEST_FIT)
        state.usual[:, s.SEEN] = np.minimum(state.usual[:, s.SEEN], 40)  # Find the radii's new scale quickly.

    def _relocate(self) -> None:
        space, known, waiting = self._state[:3]
        codes, places = self._stored(known.values.size)
        known.points[codes, :, places] = locate_all(space, known.values[codes, places], codes)
        places = np.flatnonzero(waiting.row >= 0)
        waiting.points[:, places] = locate_all(space, waiting.values[places], waiting.said[places]).T

    def _run(self, buffer: StreamBuffer, start: int, stop: int) -> int:
        return scoring.process(self._pinned, buffer.pinned, start, stop) if self.layout else stop

    def _attend(self, buffer: StreamBuffer, record: int) -> list[Event]:
        counters, events = self._state.counters, []
        if counters[s.NEEDS] & (s.GATHER | s.ROOM) and self._state.space.limit[self._one_way()].any():
            self._state.waiting.prior[:] = 0  # They were suspects for no better reason.
            counters[s.NEEDS] |= s.REFIT
        elif counters[s.NEEDS] & s.GATHER:
            events += self._gather(groups.gather, buffer, record)
        elif counters[s.NEEDS] & s.TOPIC:
            events += self._gather(groups.gather_topic, buffer, record)
        if counters[s.NEEDS] & s.RESOLVE:
            events += self._resolve(int(buffer.records.row[record]), int(buffer.records.target[record]))
        needs, counters[s.NEEDS] = counters[s.NEEDS], 0
        if needs & s.ROOM:
            self._resize()
        if needs & s.REFIT:
            self._refit()
        return events

    def _gather(
        self, find: Callable[[Pinned[s.State]], Ints], buffer: StreamBuffer, record: int
    ) -> list[Event]:
        state = self._state
        waiting, row = state.waiting, state.counters.item(s.ROW)
        members = find(self._pinned)
        buffer.pending.group[buffer.records.slot[record]] = waiting.group[waiting.row == row][0]
        if not len(members):
            return []
        rows, known = waiting.row[members].tolist(), state.known.values[self._stored(256)]
        group = waiting.group.item(members[0])
        return [novel_class_event(row, group, rows, waiting.values[members], known, self.layout)]

    def _resolve(self, row: int, code: int) -> list[Event]:
        state = self._state
        group, is_new = state.counters.item(s.GROUP), row <= state.known.since.item(code)
        if not groups.resolve(self._pinned, code, is_new=is_new):
            return []
        size, label = state.groups.size.item(group % s.MOST_GROUPS), self.classes[code]
        return [
            class_named_event(state.counters.item(s.ROW), group, label, known_class=not is_new, size=size)
        ]

    def _save(self) -> Tree:
        return {"state": {name: part for name, part in as_tree(self._state).items() if name != "scratch"}}

    def _load(self, tree: Tree) -> None:
        n_classes, n_stored, _ = tree["state"]["known"]["values"].shape
        n_waiting, in_full = len(tree["state"]["waiting"]["row"]), bool(tree["state"]["counters"][s.IN_FULL])
        state = s.blank(self.layout, n_classes, n_stored, n_waiting, in_full=in_full)
        self._pinned = Pinned(from_tree(state, tree["state"] | {"scratch": as_tree(state.scratch)}))
