"""The words behind hashes, so that events and reasons can name them."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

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

    def note(self, found: Mapping[int, str]) -> None:
        """Take the names in a row that it `wants`."""
        names = self.names
        is_full = len(names) >= self.size
        for code, name in found.items():
            if code not in names:
                names[code] = name[:_LONGEST]
            elif is_full:
                names.move_to_end(code)
        while len(names) > 2 * self.size:
            names.popitem(last=False)

    def note_block(
        self,
        first_row: int,
        n_rows: int,
        codes: Callable[[], Floats],
        names_in: Callable[[NDArray[np.intp]], Iterable[Mapping[int, str]]],
    ) -> None:
        """`note` the rows of a block, without a look at those that can change nothing.

        `codes` gives their hashes or NaN, with shape (n_rows, n_codes). `names_in` gives some rows' names.
        """
        start = 0
        if len(self.names) < self.size:
            hashes = codes()
            if all(code in self.names or code != code for code in np.unique(hashes).tolist()):
                return
            distinct, firsts = np.unique(hashes, return_index=True)  # This sort is far slower.
            is_new = [code == code and code not in self.names for code in distinct.tolist()]
            rows, start = np.unique(firsts[is_new] // hashes.shape[1])[: self.size], n_rows
            for row, found in zip(rows.tolist(), names_in(rows), strict=True):
                self.note(found)
                if len(self.names) >= self.size:
                    start = row + 1
                    break
        if start < n_rows:
            rows = np.arange(start + -(first_row + start) % _EVERY, n_rows, _EVERY)
            if len(rows) > self.size and (hashes := codes()).shape[1] == 1:
                # Only a name's last row decides its place, and only the last names stay.
                rows = rows[~np.isnan(hashes[rows, 0])][::-1]
                rows = np.sort(rows[np.unique(hashes[rows, 0], return_index=True)[1]])[-2 * self.size :]
            for found in names_in(rows):
                self.note(found)
