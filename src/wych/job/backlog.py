"""Measure how far the labels lag behind in a `predict_one` / `learn_one` loop."""

from collections.abc import Mapping
from typing import Any

from wych.models.protocol import OLDEST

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
        self._lag = 0  # the backlog just after that label
        self._turns: dict[int, int] = {}
        self._last: dict[Any, Any] | None = None  # The newest row needs no fingerprint yet.

    def ask(self, x: Mapping[Any, Any]) -> int:
        """Note a row, and return the age to answer it at."""
        if x != self._last:
            self._remember_last()
            self._last = dict(x)
            self._asked += 1
        backlog = self._asked - self._answered - 1
        return min(backlog, OLDEST) if backlog > _FEW else 0

    def learn(self, x: Mapping[Any, Any]) -> None:
        if x == self._last:
            self._lag = 0
            if self._turns:
                self._turns = {}
        elif self._asked:
            self._remember_last()
            turn = self._turns.get(_fingerprint(x))
            if turn is not None:
                self._lag = self._asked - turn
            elif len(self._turns) >= _REMEMBERED:  # It may be older than all that is remembered.
                self._lag = max(self._lag, _REMEMBERED)
        self._last = None
        self._answered = self._asked - self._lag

    def restart(self, age: int = 0) -> None:
        """Hear that labels came in bulk."""
        self._turns, self._last, self._lag, self._answered = {}, None, 0, self._asked - age

    def _remember_last(self) -> None:
        if self._last is not None:
            self._turns[_fingerprint(self._last)] = self._asked
            if len(self._turns) >= 2 * _REMEMBERED:
                horizon = self._asked - _REMEMBERED
                self._turns = {key: turn for key, turn in self._turns.items() if turn > horizon}
