"""When the learners are refitted, and which rows are kept for them."""

from typing import NamedTuple

from wych.models.default.short_memory.presets import FOR_TABLE, Preset
from wych.models.default.short_memory.replay_buffer import room_for

_INFANT = 16  # labels, up to which they grow fourfold between refits
_YOUNG = 48  # labels, up to which they at least double between refits
_LONGEST_WAIT = 3  # times the usual wait, while losses are low
_SMALL = 2048  # rows
_TABLE_ROOM = 8  # times the buffer's usual bound in bytes


class Schedule(NamedTuple):
    n_recent: int  # rows to keep in full
    n_old: int  # to sample from those before
    wait: float  # ordinary labels until the next refit
    longest_wait: int  # that the stream will ever have

    def budget(self, n_rows: int) -> float:
        """The ordinary labels to wait for. While the rows are few, it is `capacity` that ends the wait."""
        return max(self.wait, min(n_rows * (3 if n_rows < _INFANT else 1), _YOUNG) * 2)

    def capacity(self, n_rows: int) -> int:
        """The rows that the buffer may reach before the next refit."""
        return n_rows + max(int(self.wait * (_LONGEST_WAIT if n_rows > _YOUNG else 1)), 1)

    def room(self, n_rows: int) -> int:
        """The rows to allocate. Fresh memory is slow to fill, so a large buffer moves only once."""
        most = self.n_recent + self.n_old + self.longest_wait
        return max(self.capacity(n_rows), most if n_rows > _SMALL else 0)


def for_stream(preset: Preset, n_labels: int, n_features: int) -> Schedule:
    share = room_for(preset.recent_rows + preset.old_rows, n_features)
    period = preset.period * max(share, 0.25)
    wait = min(
        max(n_labels * preset.growth, min(n_labels * (3 if n_labels < _INFANT else 1), _YOUNG)), period
    )
    return Schedule(
        int(preset.recent_rows * share), int(preset.old_rows * share), wait, int(period * _LONGEST_WAIT)
    )


def for_table(n_labels: int, n_features: int) -> Schedule:
    """A few refits teach the stacker enough, and the last does the real work."""
    n_rows = int(FOR_TABLE.recent_rows * room_for(FOR_TABLE.recent_rows // _TABLE_ROOM, n_features))
    return Schedule(n_rows, 0, min(n_labels, n_rows / 4), 0)
