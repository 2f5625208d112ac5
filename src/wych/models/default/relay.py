"""Fold the tape on two threads. The mixer trails the experts, and may still work while they are rebuilt."""

from collections.abc import Callable
from threading import Lock

from wych.kernels.ledger import Ledger
from wych.kernels.pinned import Pinned
from wych.kernels.threads import Trail
from wych.models.default import folding
from wych.models.default.state import N_CLASSES, N_STORED, Mixture, Tray, blank_tray

FEWEST_RECORDS = 512  # that repay a change of hands
_ROWS = 256  # on a tray
_MOST_LINES = 1 << 13  # on a tray
_MOST_TRAYS = 16


class Relay:
    """Whichever thread has time to spare calls `follow` with the record that the mixer has reached."""

    def __init__(self, trail: Trail, ledger: Ledger, start: int, follow: Callable[[int], None]) -> None:
        self._trail, self._ledger, self._follow = trail, ledger.pinned, follow
        self._offered = self._mixed = self._followed = start
        self._following = Lock()

    def fold(self, pinned: Pinned[Mixture], start: int, stop: int) -> int:
        """Do as `folding.fold` does, but leave the mixer's part on the trail."""
        model = pinned.state
        n_lines, n_classes = len(model.pad.sheet), model.clock.item(N_CLASSES)
        while 0 <= start < stop:
            self._catch_up(_MOST_TRAYS)
            tray = blank_tray(model.experts, n_lines, min(_ROWS, _MOST_LINES // n_lines))
            place, first = model.clock.item(N_STORED), start
            start = folding.fold_experts(pinned, self._ledger, first, stop, tray)
            self._offered = abs(start)
            self._trail.add(self._mix, pinned, first, self._offered, n_classes, place, tray)
        return start

    def finish(self) -> None:
        self._catch_up(0)

    def _catch_up(self, n_left: int) -> None:
        while (n_tasks := len(self._trail)) > n_left:
            self._try_to_follow()
            self._trail.wait(n_tasks - 1)

    def _mix(
        self, pinned: Pinned[Mixture], start: int, stop: int, n_classes: int, place: int, tray: Tray
    ) -> None:
        folding.fold_mixer(pinned, self._ledger, start, stop, n_classes, place, tray)
        self._mixed = stop
        if stop == self._offered:
            self._try_to_follow()

    def _try_to_follow(self) -> None:
        if self._mixed > self._followed and self._following.acquire(blocking=False):
            try:
                self._followed = self._mixed
                self._follow(self._followed)
            finally:
                self._following.release()
