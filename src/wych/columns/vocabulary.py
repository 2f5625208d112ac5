"""The words behind hashes, so that events and reasons can name them."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from wych.kernels.jit import Floats

_LONGEST = 80  # characters that are kept of a name
_EVERY = 16


class Vocabulary:
    """The names of one column's categories, words or tags, by hash.

    Until it holds `size` names, it misses none. From then on it looks at every 16th row, and keeps the
    `2 * size` names that it saw last, so that all which are common now are known.
    """

    def __init__(self, size: int, names: Iterable[tuple[int, str]] = ()) -> None:
        self.size, self.names = size, OrderedDict(names)

    def wants(self, row: int) -> bool:
        return len(self.names) < self.size or row % _EVERY == 0

    def note(self, names: Mapping[int, str]) -> None:
        """Take the names in a row that it `wants`."""
        is_full = len(self.names) >= self.size
        for code, name in names.items():
            self.names.setdefault(code, name[:_LONGEST])
            if is_full:
                self.names.move_to_end(code)
        while len(self.names) > 2 * self.size:
            self.names.popitem(last=False)

    def note_block(self, first_row: int, codes: Floats, names_in: Callable[[int], Mapping[int, str]]) -> None:
        """`note` the rows of a block, without a look at those that hold nothing new.

        `codes` (n_rows, n_codes) holds their hashes or NaN, and `names_in` gives those of one row.
        """
        start = 0
        if len(self.names) < self.size:
            new = [code for code in np.unique(codes).tolist() if code == code and code not in self.names]
            if not new:
                return
            for row in np.flatnonzero(np.isin(codes, new).any(axis=1)).tolist():
                if not all(code in self.names for code in codes[row].tolist() if code == code):
                    self.note(names_in(row))
                if len(self.names) >= self.size:
                    break
            start = row + 1 if len(self.names) >= self.size else len(codes)
        for row in range(start + -(first_row + start) % _EVERY, len(codes), _EVERY):
            self.note(names_in(row))
