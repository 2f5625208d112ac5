"""Explain an answer by how it changes when one column, one word or one part of a key's history is hidden."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wych.core.buffer import OLDEST, PREDICTION
from wych.core.layout import Layout, token_spans
from wych.kernels.jit import Floats, Singles
from wych.kernels.simd import LANES
from wych.kernels.tokens import pack_tokens, unpack_tokens
from wych.models.default import history as h
from wych.models.default.cache import HISTORY, HISTORY_WIDTH
from wych.models.default.keys import parts_of
from wych.models.default.queries import Queries
from wych.models.default.wording import ASPECTS, Wording
from wych.models.protocol import Reason, Spell

_MOST_COLUMNS = 48
_MOST_WORDS = 128
_WEAKEST = 0.1  # of the strongest reason
_TYPICAL_ROWS = 31
_RELIANCE_ROWS = 48


class Part(NamedTuple):
    """What is hidden: a feature, a text, one word of a text, or one aspect of a key's history."""

    features: tuple[int, ...]  # those hidden, or else those of the key
    word: int = 0
    key: int = -1  # its line
    aspect: str = ""


class Occluder:
    """A hidden number takes its median, another cell is missing, and hidden history features are 0.

    It serves for as long as `basis` gives the same.
    """

    @staticmethod
    def basis(queries: Queries) -> tuple[Any, ...]:
        ensemble = queries.ensemble
        return queries.short.pinned, ensemble and (ensemble.store.inputs, bool(ensemble.active))

    def __init__(self, queries: Queries, layout: Layout, classes: Sequence[Any]) -> None:
        self._queries, self._layout, self._classes = queries, layout, classes
        self._store = queries.ensemble.store if queries.ensemble else None
        rows = queries.short.fitted_values
        rows = np.sort(rows[:: len(rows) // _TYPICAL_ROWS + 1], axis=0)
        medians = rows[np.maximum((rows == rows).sum(axis=0) - 1, 0) // 2, np.arange(len(layout))]
        self._typical = np.where([feature.kind == "number" for feature in layout], medians, np.nan)
        self._scalars = [
            (Part((at,)), self._typical.item(at)) for at, one in enumerate(layout) if one.is_scalar
        ]
        self._spans, self._aspects = token_spans(layout), self._history_parts()
        self._codes = [(part, Part(part.features)) for part in self._aspects if part.aspect == "labels"]
        self._wording = Wording(layout, classes, self._store.history if self._store else None)
        # A line for each aspect, and a last one that hides nothing.
        self._shown = np.ones((len(self._aspects) + 1, HISTORY_WIDTH), np.float32)
        for shown, part in zip(self._shown, self._aspects, strict=False):
            shown[part.key * LANES :][h.fields_of(ASPECTS[part.aspect], self._by_class)] = 0

    def _history_parts(self) -> list[Part]:
        if not (self._store and self._queries.ensemble and self._queries.ensemble.active):
            return []
        keys = self._store.history.keys
        unused = {
            name for name, at in zip(("first amount", "second amount"), keys.amounts, strict=True) if at < 0
        }
        return [
            Part(parts_of(keys, line), 0, line, aspect)
            for line in np.flatnonzero(keys.salts).tolist()
            for aspect in (ASPECTS if line else ["labels"])
            if aspect not in unused
        ]

    def _cell_parts(self, values: Floats, by_word: bool) -> list[Part]:
        cells = values.tolist()
        parts = [
            part
            for part, typical in self._scalars
            if (cell := cells[part.features[0]]) != typical and (cell == cell or typical == typical)
            if not (cell < 0 and self._layout[part.features[0]].is_calendar)  # It has not come round yet.
        ]
        if len(parts) > _MOST_COLUMNS and (gains := self._queries.short.importances()) is not None:
            parts = sorted(parts, key=lambda part: -gains[part.features[0]])[:_MOST_COLUMNS]
        for first, end in self._spans:
            words = list(dict.fromkeys(_words(values[first:end])))[:_MOST_WORDS] if by_word else [0]
            parts += [Part(tuple(range(first, end)), word) for word in words]
        return parts

    def _occlude(self, values: Floats, history: Singles, by_word: bool = False) -> tuple[list[Part], Floats]:
        """The row's parts, and the answers with each hidden in turn and last with none."""
        parts = self._cell_parts(values, by_word)
        rows = values[None].repeat(len(parts) + len(self._shown), axis=0)
        for row, (features, word, _, _) in enumerate(parts):
            cells = features[0] if len(features) == 1 and not word else slice(features[0], features[-1] + 1)
            if word:
                pack_tokens([other for other in _words(values[cells]) if other != word], rows[row, cells])
            else:
                rows[row, cells] = self._typical[cells]
        histories = history[None].repeat(len(rows), axis=0)
        histories[len(parts) :] *= self._shown
        return parts + self._aspects, self._queries.answer(rows, OLDEST, histories)

    @property
    def _by_class(self) -> bool:
        return bool(self._store and self._store.history.keys.by_class[0])

    def _merit(self, answers: Floats, choice: int) -> Any:
        """The amount, or the log odds of a class."""
        if not self._classes:
            return answers[..., PREDICTION]
        return np.log((answers[..., choice] + 1e-7) / (1.0000001 - answers[..., choice]))

    def reasons(
        self,
        values: Floats,
        choice: int,
        n_reasons: int,
        spell: Spell,
        answer: Floats | None,
        cache: Singles | None,
    ) -> list[Reason]:
        """What speaks for the class `choice`, or moves the amount, strongest first."""
        history = self._queries.history(values[None])[0] if cache is None else cache[HISTORY:][:HISTORY_WIDTH]
        parts, answers = self._occlude(values, history, by_word=True)
        merits = self._merit(answers, choice)
        strengths = self._merged(parts, (merits[-1] - merits[:-1]).tolist())
        size: Callable[[float], float] = float if self._classes else abs
        strongest = max(map(size, strengths.values()), default=0.0)
        # The rest of the answer that was given is owed to the order of the rows.
        if answer is not None and size(rest := float(self._merit(answer, choice) - merits[-1])) > strongest:
            strengths[Part(())], strongest = rest, size(rest)
        weakest, wording = max(_WEAKEST * strongest, 0), self._wording
        ranked = [entry for entry in strengths.items() if size(entry[1]) > weakest]
        ranked.sort(key=lambda entry: -size(entry[1]))

        def reason(part: Part, strength: float) -> Reason:
            if part.aspect:
                text = wording.history(part.key, part.aspect, values, history[part.key * LANES :], choice)
            elif part.features:
                text = wording.cell(part.features[0], part.word, values, self._typical, spell)
            else:
                text = "the rows and labels that came just before this one"
            return Reason(
                text, tuple(dict.fromkeys(self._layout[at].column for at in part.features)), strength
            )

        return [reason(*entry) for entry in ranked[:n_reasons]]

    def _merged(self, parts: list[Part], strengths: list[float]) -> dict[Part, float]:
        """A key's own value stands for its labels, which tell a reader more where both point one way."""
        merged = dict(zip(parts, strengths, strict=True))
        for labels, code in self._codes:
            if merged[labels] * merged.get(code, 0) > 0:
                merged[labels] += merged.pop(code)
        return merged

    def support(self, values: Floats, choice: int) -> Floats:
        """How much each feature, with the history of its key, speaks for a class or moves the amount."""
        parts, answers = self._occlude(values, self._queries.history(values[None])[0])
        changes = answers[-1, choice] - answers[:-1, choice]
        return self._by_feature(parts, changes if self._classes else np.abs(changes))

    def _by_feature(self, parts: list[Part], changes: Floats) -> Floats:
        sums = np.zeros(len(self._layout))
        for part, change in zip(parts, changes.tolist(), strict=True):
            sums[list(part.features)] += change / max(len(part.features), 1)
        return sums

    def reliance(self) -> tuple[Floats, dict[str, float]]:
        """Each feature's share of the changes on some stored rows, and that of each part of the history."""
        assert self._store
        data = self._store.training_set()
        rows, reservoir = data.sample(_RELIANCE_ROWS).rows, self._store.reservoir
        sums, named = np.full(len(self._layout), 1e-30), dict[str, float]()
        for row in rows.tolist():
            values, history = np.full(len(self._layout), np.nan), np.zeros(HISTORY_WIDTH, np.float32)
            values[reservoir.features] = reservoir.values[row]
            history[: reservoir.history.shape[1]] = reservoir.history[row] / h.RESOLUTION
            parts, answers = self._occlude(values, history)
            changes = np.abs(answers[:-1] - answers[-1])[:, : len(self._classes) or 1].sum(axis=1)
            sums += self._by_feature(parts, changes)
            for part, change in zip(parts, changes.tolist(), strict=True):
                if part.aspect and part.key:
                    name = self._wording.aspect(part.key, part.aspect)
                    named[name] = named.get(name, 0.0) + change
        return sums / sums.sum(), {
            name: named[name] / sums.sum() for name in sorted(named, key=lambda name: -named[name])
        }


def _words(floats: Floats) -> list[int]:
    tokens = np.empty(2 * len(floats), np.uint32)
    return tokens[: unpack_tokens(floats, tokens)].tolist()
