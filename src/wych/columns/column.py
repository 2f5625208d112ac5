"""All that is known of one column, and the review of its role."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from wych.columns.cells import Cell, means_missing
from wych.columns.notation import DEFAULT_NOTATION, Notation
from wych.columns.parsers import parser_for
from wych.columns.quantities import is_zero_padded, parse_duration, parse_number
from wych.columns.repeats import RepeatCounter
from wych.columns.roles import DURATIONS, PADDED, SAMPLE_SIZE, Role, Verdict, judge, judge_codes
from wych.columns.times import DAY
from wych.columns.vocabulary import Vocabulary
from wych.kernels.jit import Floats

_MAX_CHANGES = 6  # Each change retires features for good, so a wavering column must come to rest.
_CYCLES = [days * DAY for days in (1, 7, 365)]
_N_NAMES = {"category": 256, "text": 2048, "tags": 2048}
_LONGEST_EVIDENCE = 200


@dataclass(slots=True)
class Column:
    """A column's role, the evidence for the next review, and counts for `describe`."""

    name: str
    role: Role = "empty"
    reason: str = "it has no values"
    notation: Notation = DEFAULT_NOTATION
    fixed: bool = False
    changes: int = 0
    sampling: Literal["all", "some", "none"] = "none"  # "some" takes the last rows before a review
    sample: list[Any] = field(default_factory=list)
    is_padded: bool = False  # Leading zeros have shown it to hold codes, whatever the newest cells are.
    repeats: bool | None = None  # whether its values return
    counter: RepeatCounter | None = None  # until they are known to
    vocabulary: Vocabulary | None = None
    born: int = 0
    present: int = 0
    lone_value: float | None = None
    varies: bool = False
    recent_times: list[float] = field(default_factory=list)  # whole seconds, each unlike the one before
    time_covered: float = 0.0  # seconds, forwards or backwards from row to row
    n_cycles: int = 0  # how many of a day, a week and a year that made at the last review
    origin: float | None = None  # a typical one of its first times
    age_at: str | float | None = None  # the column, or the fixed time, at which its age is taken
    stray: int = 0  # Before the first value, this counts words such as "NA", which may yet be categories.
    stray_at_review: int = 0
    first_stray_row: int | None = None
    first_stray: str | None = None

    @property
    def may_be_constant(self) -> bool:
        return not self.varies and self.role in ("number", "category", "time")

    def begin(self, row: int, cell: Cell, untyped: bool, told: Verdict | None) -> None:
        """Take a first role, from the first value unless an option or the source tells it."""
        verdict = told or judge(self.name, [self._evidence(cell, untyped)], self._verdict())
        self.is_padded = bool(told) and verdict.reason == PADDED
        self.born, self.fixed = row, bool(told) and not self.is_padded
        self.sampling = "none" if self.fixed else "all"
        self._adopt(verdict)
        self._forget_strays(as_values=self.role not in ("number", "time"))

    def fix(self, verdict: Verdict) -> None:
        """Take a role for good."""
        self.fixed, self.sampling, self.sample = True, "none", []
        self._adopt(verdict)

    def take(self, cells: Sequence[Cell], untyped: bool) -> None:
        """Add cells that are not missing to the sample."""
        if self.sampling == "all":
            cells = cells[: max(SAMPLE_SIZE - len(self.sample), 0)]
        self.sample += [cell if type(cell) is float else self._evidence(cell, untyped) for cell in cells]

    def note_stray(self, row: int, cell: Cell) -> None:
        self.stray += 1
        if self.first_stray_row is None:
            self.first_stray_row, self.first_stray = row, str(cell)[:80]

    def note_range(self, low: float, high: float) -> None:
        if low == low:
            self.varies = low != high or self.lone_value not in (None, low)
            self.lone_value = None if self.varies else low

    def note_times(self, seconds: Floats) -> None:
        whole = np.floor(np.concatenate([self.recent_times[-1:], seconds[seconds == seconds]]))
        steps = np.abs(whole[1:] - whole[:-1])
        self.time_covered += float(np.minimum(steps, _CYCLES[-1]).sum())
        changed = whole[1:][steps > 0][-SAMPLE_SIZE:].tolist()
        self.recent_times = ((self.recent_times or whole[:1].tolist()) + changed)[-SAMPLE_SIZE:]

    def review(self, n_new_rows: int) -> None:
        """Judge the role again, and choose what to sample until the next review."""
        # Until it has come round, a calendar feature is only a clock, and costs accuracy like a row number.
        self.n_cycles = bisect(_CYCLES, self.time_covered)
        if self.fixed or self.role == "empty" or (self.sampling == "none" and not self.stray):
            return
        young = len(self.sample) < SAMPLE_SIZE and self.sampling == "all"
        if young and self.role == "number" and not self.stray:
            return
        many_strays = 4 * (self.stray - self.stray_at_review) > n_new_rows
        is_steady, repeated = self._is_steady(), self.repeats
        del self.sample[:-SAMPLE_SIZE]
        if self.counter:
            self.repeats = self.counter.repeats(presumed=self.role == "category")
            self.counter = None if self.repeats else self.counter
        if self._holds_long_durations():
            self._become(Verdict("number", DURATIONS, self.notation._replace(units=("s",))))
        elif self.sample and self.sampling != "none" and not (is_steady and self.repeats == repeated):
            self._become(self._judge())
            self.is_padded |= not young and self.reason.startswith(PADDED)
        if self.changes == _MAX_CHANGES:
            self.fixed, self.sampling, self.counter = True, "none", None
        elif young:
            self.sampling = "all"
        else:
            # A count of time may stand still for the first rows, as where each day has many.
            may_be_time = self.role == "number" and len({*self.sample}) == 1 and self._is_large()
            watched = self.role in ("category", "identifier") or many_strays or may_be_time
            self.sampling = "some" if watched else "none"
        if self.sampling == "none":
            self.sample.clear()
        self.stray_at_review = self.stray

    def restart_counts(self) -> None:
        self._forget_strays(as_values=False)
        self.present = 0

    def describe(self, first_row: int, n_rows: int) -> dict[str, Any]:
        """Summarise the `n_rows` rows from `first_row` on, which is when counting began."""
        constant = self.may_be_constant and self.present > 1
        strays = self.role in ("number", "time") and self.stray
        names = self.vocabulary.names if self.vocabulary and self.role == "category" else {}
        return {
            "name": self.name,
            "role": "constant" if constant else self.role,
            "reason": "it has had one value so far" if constant else self.reason,
            "rows": n_rows,
            "missing": n_rows - max(self.present, 0),
            "stray": strays or 0,
            "first_stray_row": max((self.first_stray_row or 0) - first_row, 0) if strays else None,
            "first_stray": self.first_stray if strays else None,
            "categories": {str(code): name for code, name in names.items()},
        }

    def snapshot(self) -> dict[str, Any]:
        """Describe it in JSON values."""
        return {name: getattr(self, name) for name in self.__slots__} | {
            "notation": [*self.notation[:1], list(self.notation.units), *self.notation[2:]],
            "sample": list(self.sample),
            "counter": self.counter and self.counter.snapshot(),
            "vocabulary": self.vocabulary and [list(entry) for entry in self.vocabulary.names.items()],
        }

    @classmethod
    def restore(cls, tree: dict[str, Any]) -> Self:
        self = cls(**tree)
        decimal, units, *others = self.notation
        self.notation, self.sample = Notation(decimal, tuple(units), *others), list(self.sample)
        self.counter = tree["counter"] and RepeatCounter(*tree["counter"])
        if tree["vocabulary"] is not None:
            self.vocabulary = Vocabulary(_N_NAMES[self.role], tree["vocabulary"])
        return self

    def _verdict(self) -> Verdict:
        return Verdict(self.role, self.reason, self.notation)

    def _judge(self) -> Verdict:
        if self.is_padded:
            return judge_codes(PADDED, self.repeats, self.notation)
        return judge(self.name, self.sample, self._verdict(), self.repeats)

    def _is_large(self) -> bool:
        return not isinstance(self.sample[0], str) and self.sample[0] >= 1e7

    def _is_steady(self) -> bool:
        """Whether the newest codes are plainly more of the same, which spares the cost of judging them."""
        is_first_full_sample = self.sampling == "all" and len(self.sample) >= SAMPLE_SIZE
        if self.role not in ("category", "identifier") or is_first_full_sample:
            return False
        if all(type(cell) is str and cell.isalnum() for cell in self.sample):
            return True
        return self.sampling == "some" and {*self.sample[:SAMPLE_SIZE]} == {*self.sample[-SAMPLE_SIZE:]}

    def _holds_long_durations(self) -> bool:
        """Whether what seemed to be times of day has passed 24:00."""
        if self.role != "time" or not self.first_stray or max(map(abs, self.recent_times), default=0) > DAY:
            return False
        return parse_duration(self.first_stray.strip()) is not None

    def _evidence(self, cell: Cell, untyped: bool) -> Cell:
        if not isinstance(cell, str):
            return cell
        word = cell[: 2 * _LONGEST_EVIDENCE].strip()[:_LONGEST_EVIDENCE]
        number = parse_number(word) if untyped or self.role == "number" else None
        return word if number is None or is_zero_padded(word) else number

    def _adopt(self, verdict: Verdict) -> None:
        self.role, self.reason, self.notation = verdict
        self.vocabulary = Vocabulary(_N_NAMES[self.role]) if self.role in _N_NAMES else None
        in_doubt = self.role in ("category", "identifier") and not (self.fixed or self.repeats)
        self.counter = RepeatCounter() if in_doubt else None
        self.recent_times, self.origin, self.age_at = [], None, None

    def _become(self, verdict: Verdict) -> None:
        was, self.reason = self.role, verdict.reason
        if verdict.role == was:
            # Values that were read before must keep their meaning, so only what was unknown is filled in.
            units, order = self.notation.units or verdict.notation.units, verdict.notation.date_order
            self.notation = verdict.notation._replace(
                units=units, date_order=self.notation.date_order or order
            )
            return
        self.changes += 1
        self._adopt(verdict)
        self._forget_strays(as_values=True)
        if self.role in ("number", "time") and was in ("category", "text") and self.changes == 1:
            # The first guess was misled by stray words, so count them as such after all.
            parser = parser_for(self.role, (), self.notation)
            for word in self.sample:
                if isinstance(word, str) and parser[word] != parser[word]:
                    self.present -= 1
                    if not means_missing(word):
                        self.note_stray(self.born, word)

    def _forget_strays(self, as_values: bool) -> None:
        self.present += self.stray * as_values
        self.stray, self.stray_at_review, self.first_stray_row, self.first_stray = 0, 0, None, None
