"""Where the table lies among the first rows of a delimited file, and what its columns are called."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import isnan

from wych.columns.cells import means_missing
from wych.columns.frames import distinct_names
from wych.columns.quantities import readings
from wych.columns.times import parse_time
from wych.read.spellings import PLAIN_NUMBER

MAX_TITLE_LINES = 50
Cells = list[str]


class Survey:
    """What the rows of data look like, against which titles, names and units stand out."""

    def __init__(self, rows: Sequence[Cells], width: int, target: str | None) -> None:
        self.rows, self.width = rows, width
        self._target = None if target is None or _is_value(target) else target.casefold()
        self._columns = list(zip(*(cells for cells in rows if len(cells) == width), strict=True))
        self._numeric = set()
        for at, column in enumerate(self._columns):
            present = [cell for cell in column[1:][-9:] or column if not means_missing(cell)]
            if present and 2 * sum(map(_is_value, present)) >= len(present):
                self._numeric.add(at)

    def locate(self, has_header: bool | None, starts_at_top: bool) -> tuple[int | None, int]:
        """Give the row of the header, if there is one, and the first row of data."""
        first = 0 if starts_at_top else self._count_titles()
        header = None if has_header is False else self._find_header(1 if starts_at_top else MAX_TITLE_LINES)
        if header is None and not has_header:
            return None, first
        header = first if header is None else header
        return header, header + 1 + (not starts_at_top and self._holds_units(header + 1))

    def commented_header(self, comments: Mapping[int, Cells]) -> int | None:
        """Which of the comments above the rows names their columns, as NumPy's `# a,b` does, if any."""
        own = self._find_header(MAX_TITLE_LINES)
        if own is not None and self._names_target(self.rows[own]):
            return None
        fitting = [
            at
            for at, cells in comments.items()
            if self._could_name(cells, list(filter(None, cells))) and len(cells) <= self.width
        ]
        if naming := [at for at in fitting if self._names_target(comments[at])]:
            return naming[-1]
        is_last = bool(fitting) and fitting[-1] == max(comments)
        return fitting[-1] if is_last and (own is None or not self._numeric) else None

    def _names_target(self, cells: Cells) -> bool:
        return self._target in [cell.casefold() for cell in cells] and not self._recurring(cells)

    def _find_header(self, n_candidates: int) -> int | None:
        """The row with the most distinct names, of those above the data."""
        best, most = None, 0
        for at, cells in enumerate(self.rows[:n_candidates]):
            filled = [cell for cell in cells if cell]
            if self.is_data(cells):
                # Fewer cells may be a detail such as "Exported, 2027-01-02".
                if len(filled) > 2 or self.width <= 2:
                    break
            elif len(set(filled)) > most and self._could_name(cells, filled):
                best, most = at, len(set(filled))
        return best

    def _count_titles(self) -> int:
        """The leading rows that hold one cell, where the table has more."""
        is_title = (
            self.width > 1 and sum(map(bool, cells)) == 1 and not self.is_data(cells) for cells in self.rows
        )
        return next((at for at, title in enumerate(is_title) if not title), 0)

    def _holds_units(self, at: int) -> bool:
        """Whether a row has only dashes, or only words above numbers and nothing that comes again."""
        if at + 2 >= len(self.rows) or len(cells := self.rows[at]) != self.width:
            return False
        if self.width > 1 and not "".join(cells).strip("-–—"):
            return True
        has_words = not all(means_missing(cells[column]) for column in self._numeric)
        return has_words and not self.is_data(cells) and not self._recurring(cells)

    def _could_name(self, cells: Cells, filled: Cells) -> bool:
        if len(cells) == self.width:
            return len(filled) > 1 or self.width <= 2
        return 2 * len(filled) > self.width and not any(map(_is_value, cells))

    def is_data(self, cells: Cells) -> bool:
        if len(cells) != self.width:
            return False
        if self._names_target(cells):
            return False
        recurring = self._recurring(cells)
        if not self._numeric:
            return 2 * recurring > self.width
        values = [cells[at] for at in sorted(self._numeric) if _is_value(cells[at])]
        if len(values) > 2 and values == list(map(str, range(len(values)))) and not recurring:
            return False  # pandas names columns 0, 1, 2.
        return bool(values) or (recurring > 0 and all(means_missing(cells[at]) for at in self._numeric))

    def _recurring(self, cells: Cells) -> int:
        words = (
            (at, cell)
            for at, cell in enumerate(cells[: len(self._columns)])
            if cell and at not in self._numeric
        )
        return sum(self._columns[at].count(cell) > 1 for at, cell in words)


def name_columns(
    header: Cells | None, body: Sequence[Cells], width: int
) -> tuple[tuple[str, ...], int, bool]:
    """Give the columns' names, the number of cells in a row, and whether the first is the row's name.

    >>> name_columns(["a", "y"], [["1", "5", "hi"], ["2", "6", "lo"]], 3)
    (('a', 'y'), 3, True)
    """
    full = [cells for cells in body if len(cells) == width]
    filled = next((at for at in range(width, 0, -1) if any(cells[at - 1] for cells in full)), 1)
    if header is None:
        return distinct_names([""] * filled), width, False
    header = header[header[0] == "#" and len(header) > width :]  # as NumPy writes it
    names = [" ".join(cell.removeprefix("# ").split()) for cell in header]
    firsts = {cells[0] for cells in full}
    if len(firsts) == len(full) > 1 and isnan(parse_time(full[0][0])):
        if len(names) + 1 == filled == width:  # as R's write.table
            return distinct_names(names), width, True
        if len(names) == width > 1 and not names[0]:  # as R's write.csv, and pandas
            return distinct_names(names[1:]), width, True
    while len(names) > filled and not names[-1]:
        names.pop()
    # Where the rows do not fit the names, the names rule, and the rows will be refused.
    return distinct_names(names), width if filled <= len(names) <= width else len(names), False


@lru_cache(maxsize=1024)
def _is_value(cell: str) -> bool:
    return bool(PLAIN_NUMBER.fullmatch(cell) or readings(cell)[0]) or not isnan(parse_time(cell))
