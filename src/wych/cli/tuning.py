"""Settings of the whole process, which only the command may make, and never the library."""

import gc
import os
import sys


class _WithoutPandas:
    """Where pandas is installed, Arrow would spend 0.4 s on importing it, for commands that never use it."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this command runs without pandas", name=name)


def tune_process() -> None:
    """Suit the process to working through rows. Call it before NumPy and Arrow are imported."""
    sys.meta_path.insert(0, _WithoutPandas())
    # One heap for Arrow and NumPy lets each reuse the other's pages.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Buffers are sized ahead, and a huge page is paid for in full at its first byte.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    # Imports and batches make many objects and few cycles, so frequent collections would find nothing.
    gc.set_threshold(100_000)
    # Once glibc has freed one large block, it keeps such blocks for reuse. Otherwise it hands each
    # batch's memory back, and faulting that in again takes up to a third of a wide stream's time.
    bytes(30 << 20)
