"""What the long-memory experts are fed: each key's history, the reservoir of rows, and their encoding."""

from typing import Any

import numpy as np

from wych.core.buffer import StreamBuffer
from wych.core.layout import Layout
from wych.core.state import Tree, as_tree, from_tree, grown
from wych.kernels.chain import Step
from wych.kernels.jit import Floats, Ints
from wych.kernels.pinned import Pinned
from wych.kernels.simd import LANES
from wych.models.default import history as h
from wych.models.default import inputs as i
from wych.models.default import keys as k
from wych.models.default import reservoir as r
from wych.models.default.cache import AWAKE, HISTORY_WIDTH
from wych.models.default.presets import Preset
from wych.models.default.targets import MEAN_WEIGHT, blank_scale, follow_amounts
from wych.models.default.training import TrainingSet

_NEWEST_ROWS = 32_768  # on which keys are chosen and amounts are scaled
_VOCABULARY_ROWS, _VOCABULARY_CELLS = 8192, 1 << 17
_UNLABELLED_ROWS = (256, 1024, 4096, 16_384)  # at which keys are chosen while labels have yet to come
_UNLABELLED_CELLS = 1 << 21
_FEW_ROWS = 1536
_RARE_VARIANCE = 0.05  # of labels that are 0 or 1
_DISFAVOUR = 0.03
_SETTLED_ROWS = 8192  # A key's window stays once it has been chosen on so many.


class FeatureStore:
    """Its arrays have room for BATCH_ROWS more records after each call of `make_room`."""

    def __init__(self, amounts: bool, seed: int, preset: Preset, named_keys: list[list[str]] | None) -> None:
        self.amounts, self._seed, self._preset, self._named_keys = amounts, seed, preset, named_keys
        self.layout: Layout = ()
        self.n_classes, self.in_table, self.has_rare_class = 0, False, False
        self.target_scale = blank_scale()
        self.history, self.reservoir = h.blank_history(self.target_scale), r.blank_reservoir()
        self.key_reasons: dict[k.Parts, str] = {}
        self._columns, self._vocabulary = i.blank_columns(), i.blank_vocabulary()
        self._width = HISTORY_WIDTH
        self._unlabelled: list[Floats] | None = []  # the first rows, until the first review
        self._next_choice = self._key_rows = 0  # labels, and the most rows that keys were chosen on

    @property
    def n_labels(self) -> int:
        return self.reservoir.counts.item(r.N_LABELS)

    @property
    def lag(self) -> int:
        """The labels that come between a row and its own."""
        clock = self.history.clock
        return int(clock[h.LAG] * self.n_labels / max(clock[h.NEWEST_LABELLED], self.n_labels, 1))

    @property
    def has_codes(self) -> bool:
        """Whether a key has so many values that a short memory would hold few rows of each."""
        keys = self.history.keys
        return bool((keys.rates[keys.salts != 0] == h.SPARSE_RATE).any())

    @property
    def is_full(self) -> bool:
        return self.reservoir.counts[r.N_STORED] >= self._capacity

    @property
    def _capacity(self) -> int:
        return r.capacity(self.reservoir, self._preset.stored_rows, self._preset.stored_bytes)

    def training_set(self) -> TrainingSet:
        return TrainingSet(
            self.inputs,
            self.reservoir.counts.item(r.N_STORED),
            self.n_classes,
            self.n_labels,
            self._seed,
            self.in_table,
        )

    def reshape(self, layout: Layout, n_classes: int) -> None:
        """Drop the columns of retired features, and add those of new ones."""
        self.n_classes = n_classes
        if layout and layout == self.layout:
            return
        features = np.flatnonzero([not feature.retired for feature in layout])
        kept = np.isin(self.reservoir.features, features)
        self._columns = i.Columns._make(grown(array[kept], features.shape) for array in self._columns)
        self.layout = layout
        self._resize(features)

    def add_rows(self, values: Floats, targets: Floats, weights: Floats) -> None:
        """Fill the empty reservoir with labelled rows that have no history."""
        self._resize(self.reservoir.features, len(targets))
        self.reservoir.counts[:] = len(targets)
        for array, cells in zip(
            self.reservoir.rows(), (values[:, self.reservoir.features], 0, targets, weights), strict=True
        ):
            array[:] = cells

    def stored_rows(self, rows: slice | Ints) -> tuple[Floats, Floats, Floats]:
        """Some rows' values, with NaN for retired features, and their targets and weights."""
        values, _, targets, weights = (array[rows] for array in self.reservoir.rows())
        wide = np.full((len(values), len(self.layout)), np.nan)
        wide[:, self.reservoir.features] = values
        return wide, targets, weights

    def favour(self, rows: Ints) -> None:
        """Let these stored rows outweigh the others, which are kept in case their concept returns too."""
        weights = self.reservoir.rows()[3]
        favoured = weights[rows] * max(self.target_scale[MEAN_WEIGHT] / np.median(weights[rows]), 1)
        weights *= _DISFAVOUR
        weights[rows] = favoured

    def steps(self, buffer: StreamBuffer, unused: int) -> list[Step]:
        """How it gives rows their history, and stores labelled ones. It clears caches from `unused` on."""
        return [
            (h.process_history, self._pinned_history, buffer.pinned, self.amounts, True, unused),
            (r.store_labels, self._pinned_reservoir, self._first_rows, buffer.pinned),
        ]

    def reading_step(self, buffer: StreamBuffer) -> Step:
        """How it gives rows their history, without adding them to it."""
        return h.process_history, self._pinned_history, buffer.pinned, self.amounts, False, AWAKE

    def note_unlabelled(self, buffer: StreamBuffer, start: int, stop: int) -> None:
        if self._unlabelled is not None:
            arrived = buffer.records.slot[start:stop][np.isnan(buffer.records.target[start:stop])]
            self._unlabelled.append(buffer.pending.values[arrived])

    def make_room(self) -> None:
        n_entries = i.BATCH_ROWS * int(np.count_nonzero(self.history.keys.salts[1:]))
        history, self.history = self.history, h.with_room(self.history, n_entries)
        if history is not self.history or self.reservoir.counts[r.N_STORED] + i.BATCH_ROWS > len(
            self.reservoir.targets
        ):
            self._resize(self.reservoir.features)

    def await_labels(self) -> None:
        """While labels are late, choose keys by the rows alone, so that those rows have a history too."""
        if self._unlabelled is None:
            return
        n_rows = sum(map(len, self._unlabelled))
        if any(self._key_rows < size <= n_rows for size in _UNLABELLED_ROWS):
            features = self.reservoir.features
            self._choose_keys(
                k.KeySample(self.layout, features, self._unlabelled_rows().take(features, axis=1), None)
            )
        if n_rows >= min(_UNLABELLED_ROWS[-1], _UNLABELLED_CELLS // max(len(self.layout), 1)):
            self._unlabelled = None

    def _unlabelled_rows(self) -> Floats:
        parts = [np.zeros((0, 0)), *(self._unlabelled or ())]
        return np.concatenate([grown(part, (len(part), len(self.layout)), np.nan) for part in parts])

    def thin(self) -> None:
        """Make room in the reservoir. No refit may be under way, since rows move."""
        data = self.training_set()
        r.thin(
            self.reservoir, self._capacity, r.importance(data.targets, self.amounts), data.random("thinning")
        )

    def review(self, aims_at_median: bool) -> bool:
        """Thin the reservoir, and check the scales and the keys against it.

        Returns whether amounts have a new scale, so that nothing learned of them holds.
        """
        self._unlabelled = None
        if self.is_full:
            self.thin()
        n_newest = min(_NEWEST_ROWS, int(r.RECENT_SHARE * self._capacity))
        values, _, targets, weights = (array[-n_newest:] for array in self.reservoir.rows())
        is_rescaled = self.amounts and follow_amounts(self.target_scale, targets, aims_at_median)
        self.target_scale[MEAN_WEIGHT] = max((weights / len(weights)).sum(), 1e-300)
        keys, data = self.history.keys, self.training_set()
        self._columns = i.fit_columns(
            self._columns, self._width, self.layout, self.reservoir, data.random("scales")
        )
        self._width = i.z_end(self._columns, self._width)
        if is_rescaled or keys.by_class[0] != (self.n_classes > 2):
            keys.salts[:], keys.by_class[0] = 0, self.n_classes > 2
        if not keys.salts[0] or (
            self.n_labels >= self._next_choice and len(values) >= min(self._key_rows, n_newest)
        ):
            self._next_choice = self.n_labels * (1 if self.n_labels < _SETTLED_ROWS or self.in_table else 3)
            self._choose_keys(
                k.KeySample(
                    self.layout,
                    self.reservoir.features,
                    values,
                    _signal(data)[-len(values) :],
                    self.lag,
                    self.in_table,
                )
            )
        else:
            self._resize(self.reservoir.features)
        return is_rescaled

    def extend_vocabulary(self) -> None:
        """Number the tokens that have become common."""
        data, tokens, sizes = self.training_set(), [], []
        rows = data.sample(
            min(_VOCABULARY_ROWS, _VOCABULARY_CELLS // (len(self._columns.kinds) + 1) + 256)
        ).rows
        for part, batch in data.batches(rows):
            sizes.append(size := batch.sizes[: part.stop - part.start, 0].copy())
            tokens.append(batch.tokens[: len(size), : size.max()][np.arange(size.max()) < size[:, None]])
        signal = _signal(data)[rows]
        standard = (signal - signal.mean()) / (signal.std() + 1e-9)
        i.extend_vocabulary(self._vocabulary, np.concatenate(tokens), standard.repeat(np.concatenate(sizes)))

    def _choose_keys(self, sample: k.KeySample) -> None:
        keys, is_largest = self.history.keys, len(sample.values) > self._key_rows
        if sample.targets is not None and not self.amounts:
            self.has_rare_class = bool(sample.targets.var() < _RARE_VARIANCE)
        if self._named_keys is None:
            present = [
                parts for parts in self.key_reasons if all(not self.layout[at].retired for at in parts)
            ]
            self.key_reasons = k.choose_keys(sample, present, self._preset.n_keys)
        else:
            self.key_reasons = dict.fromkeys(k.named_keys(self.layout, self._named_keys), k.NAMED)
        changed = k.install(
            keys, self.layout, list(self.key_reasons), int(self.history.clock[h.NEWEST_ROW]) + 1
        )
        unit = self.history.clock[[h.TIME_FEATURE, h.TICKS_PER_SECOND]]
        ticks_per_row = 1.0 if self.in_table else k.set_clock(self.history, sample)
        is_settled = not is_largest or self._key_rows >= _SETTLED_ROWS
        if not is_settled and self._key_rows < _UNLABELLED_ROWS[-2]:
            k.set_amounts(keys, sample, list(self.key_reasons))
        has_new_unit = (unit != self.history.clock[[h.TIME_FEATURE, h.TICKS_PER_SECOND]]).any()
        for line in np.flatnonzero(keys.salts).tolist():
            if line in changed or has_new_unit or not is_settled:
                k.set_window(self.history, line, sample, ticks_per_row)
        self._key_rows = max(self._key_rows, len(sample.values))
        self._resize(self.reservoir.features)
        for line in changed:
            self.reservoir.rows()[1][:, line * LANES : (line + 1) * LANES] = 0

    def _resize(self, features: Ints, n_new: int = 0) -> None:
        """Fit the arrays to the features, the keys and the rows to come, and pin them anew."""
        room, needed = (
            len(self.reservoir.targets),
            self.reservoir.counts.item(r.N_STORED) + n_new + i.BATCH_ROWS,
        )
        if needed > room:
            most = (
                self._capacity + 2 * i.BATCH_ROWS
            )  # Fresh memory is slow to fill, so many rows move only once.
            room = max(most if needed > _FEW_ROWS else min(2 * _FEW_ROWS, 4 * needed, most), needed)
        n_keys = max(
            1 + np.flatnonzero(self.history.keys.salts).max(initial=0),
            self.reservoir.history.shape[1] // LANES,
        )
        self.reservoir = r.resized(self.reservoir, room, features, int(n_keys))
        self._pinned_history, self._pinned_reservoir = Pinned(self.history), Pinned(self.reservoir)
        self._first_rows = Pinned((self.history.keys.first_rows,))
        self.inputs = Pinned(
            i.make_inputs(
                self.layout,
                self._columns,
                self._width,
                self._vocabulary,
                self.history.keys,
                self.target_scale,
                self.reservoir,
                self.has_rare_class,
            )
        )

    def snapshot(self) -> Tree:
        return {
            "target_scale": self.target_scale,
            "history": h.snapshot_history(self.history),
            "key_reasons": [[list(parts), reason] for parts, reason in self.key_reasons.items()],
            "reservoir": dict(zip(self.reservoir._fields, self.reservoir.rows(), strict=False)),
            "n_labels": self.n_labels,
            "columns": as_tree(self._columns),
            "vocabulary": as_tree(self._vocabulary),
            "unlabelled": None if self._unlabelled is None else self._unlabelled_rows(),
            "counts": [self._next_choice, self._key_rows, self._width],
            "in_table": self.in_table,
            "has_rare_class": self.has_rare_class,
        }

    def load(self, tree: Tree) -> None:
        """Take back what `snapshot` gave. The store is new, and has been given the layout."""
        self.target_scale[:], self.in_table = tree["target_scale"], tree["in_table"]
        self.has_rare_class = tree["has_rare_class"]
        self.history = h.restore_history(self.target_scale, tree["history"])
        self.key_reasons = {tuple(parts): reason for parts, reason in tree["key_reasons"]}
        from_tree(self._columns, tree["columns"])
        from_tree(self._vocabulary, tree["vocabulary"])
        self._unlabelled = None if tree["unlabelled"] is None else [np.array(tree["unlabelled"])]
        self._next_choice, self._key_rows, self._width = tree["counts"]
        saved, features = tree["reservoir"], self.reservoir.features
        self.reservoir = r.resized(self.reservoir, 0, features, saved["history"].shape[1] // LANES)
        self._resize(features, len(saved["targets"]))
        self.reservoir.counts[:] = len(saved["targets"]), tree["n_labels"]
        for name, array in zip(self.reservoir._fields, self.reservoir.rows(), strict=False):
            array[:] = saved[name]


def _signal(data: TrainingSet) -> Any:
    """The scaled amounts, or else the classes as 0 and 1, dealt out in turn from the commonest."""
    if not data.n_classes:
        return data.targets
    numbers = data.targets.astype(np.int64)
    return np.argsort(np.argsort(-np.bincount(numbers), kind="stable"))[numbers] % 2.0
