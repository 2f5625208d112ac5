"""How `waiting_mb` is spent. Call these at fixed counts of rows, so that batches change nothing."""

from wych.job.pending import matching as m
from wych.job.pending.join import ENTRY_BYTES, Join
from wych.job.pending.store import PendingStore

LONGEST_SPACING = 8192
"""The most rows between two calls of `keep_within`."""

_DISK = 8  # times `waiting_mb`, for rows whose wait has no other end
_CACHES_ON_DISK = 0.5  # times `waiting_mb`
_KEPT = (
    8  # Once pending rows overflow, most labels come for rows on disk, so an eighth of the buffer will do.
)


def _buffer_rows(store: PendingStore, waiting_mb: float) -> int:
    return int(waiting_mb * 1e6) // store.slot_bytes


def measure_room(join: Join, store: PendingStore, waiting_mb: float) -> int:
    """Set how many rows may wait. Return the rows until `keep_within` is needed, as a power of two."""
    row_bytes = max(ENTRY_BYTES, (store.slot_bytes - store.cache_bytes) / _DISK)
    join.set_limit(max(int(waiting_mb * 1e6 / row_bytes), 1))
    return min(1 << max(_buffer_rows(store, waiting_mb) // _KEPT, 16).bit_length() - 1, LONGEST_SPACING)


def keep_within(join: Join, store: PendingStore, waiting_mb: float) -> None:
    """Move the rows that have an assumed label to disk, and pending rows too if they overflow."""
    n_rows, oldest, room = join.n_rows, join.oldest, _buffer_rows(store, waiting_mb)
    store.forget(join.oldest_needed)
    n_pending = join.mark(m.N_WAITING) + join.mark(m.N_HELD) + n_rows - join.mark(m.NEXT_DELAYED)
    cache_bytes = store.cache_bytes * (n_pending + oldest - join.oldest_needed)
    cached_share = _CACHES_ON_DISK * waiting_mb * 1e6 / max(cache_bytes, 1)
    if n_rows - oldest <= room:
        store.spill(oldest, join.needed, cached_share)
    else:
        store.spill(n_rows - room // _KEPT, join.needed, cached_share)
        store.trim(store.n_spilled, n_rows, min(room // _KEPT + 16, LONGEST_SPACING))
