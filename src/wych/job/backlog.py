"""Measure how far the labels lag behind in a `predict_one` / `learn_one` loop."""

from collections.abc import Mapping
from typing import Any

from wych.core.buffer import OLDEST

_FEW = 4  # Asking about a handful of rows between two labels is no outage.
_REMEMBERED = 1 << 15


def _fingerprint(x: Mapping[Any, Any]) -> int:
    try:
        return hash(frozenset(x.items()))
    except TypeError:  # a nested value
        return hash(repr(x))


class Backlog:
    """Counts the rows asked about since the row whose label came last. It is never saved."""

    def __init__(self) -> None:
        self._asked = 0
        self._answered = 0  # the count at the row whose label came last
        self._turns: dict[int, int] = {}
        self._last: dict[Any, Any] | None = None  # The newest row needs no fingerprint yet.

    def ask(self, x: Mapping[Any, Any]) -> int:
        """Note a row, and return the age to answer it at."""
        if not self._is_last(x):
            self._remember_last()
            self._last = dict(x) if type(x) is dict else dict(x.items())
            self._asked += 1
        backlog = self._asked - self._answered - 1
        return min(backlog, OLDEST) if backlog > _FEW else 0

    def learn(self, x: Mapping[Any, Any]) -> None:
        """Note a row's label. A row that is not recognised, as after a scaler, counts as the oldest asked."""
        if not (self._turns or self._last) or self._is_last(x):
            self.restart()
            return
        self._remember_last()
        self._last = None
        self._answered = self._turns.get(_fingerprint(x), min(self._answered + 1, self._asked))

    def restart(self, age: int = 0) -> None:
        self._turns, self._last, self._answered = {}, None, self._asked - age

    def _is_last(self, x: Mapping[Any, Any]) -> bool:
        try:
            return (x if type(x) is dict else dict(x.items())) == self._last
        except (TypeError, ValueError):  # An array or pandas' NA has no plain answer.
            return False

    def _remember_last(self) -> None:
        if self._last is not None:
            self._turns[_fingerprint(self._last)] = self._asked
            if len(self._turns) >= 2 * _REMEMBERED:
                horizon = self._asked - _REMEMBERED
                self._turns = {key: turn for key, turn in self._turns.items() if turn > horizon}
