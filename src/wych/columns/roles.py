"""A column's role, judged from a sample of its cells."""

import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isnan
from operator import sub
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from wych.columns.cells import EXACT, Cell, is_gap, parse_number, parse_tags, parse_time
from wych.columns.options import ColumnOptions
from wych.columns.text import count_words

Role = Literal["empty", "number", "category", "time", "text", "tags", "identifier", "ignored"]

SHORT_SAMPLE = 32  # enough to tell numbers, times and words apart
LONG_SAMPLE = 1024  # to see whether words ever repeat
_MAX_CHANGES = 6  # Each change retires features for good, so a wavering column must come to rest.
_RARE_REPEATS = 0.005
_CYCLES = [days * 86_400 for days in (1, 7, 365)]
_MAX_EXAMPLES, _LONGEST_EXAMPLE = 64, 60
_KEY = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12,}", re.I)
_ID_NAME = re.compile(r"(^|[\W_])(?i:id)$|^index$|[a-z]I[dD]$")


@dataclass(slots=True)
class Column:
    """All that is known of one column. Every field is a JSON value."""

    name: str
    role: Role = "empty"
    reason: str = "it has no values"
    fixed: bool = False
    changes: int = 0
    sampling: Literal["all", "some", "none"] = "none"  # "some" takes the last rows before a review
    sample: list[Any] = field(default_factory=list)
    examples: list[Any] = field(default_factory=list)  # of categories, so that reports can name them
    born: int = 0
    present: int = 0
    lone_value: float | None = None
    varies: bool = False
    last_time: float | None = None
    time_covered: float = 0.0  # seconds, forwards or backwards from row to row
    n_cycles: int = 0  # how many of a day, a week and a year that made at the last review
    stray: int = 0  # Before the first value, this counts gaps such as "NA", which may yet be words.
    stray_at_review: int = 0
    first_stray_row: int | None = None
    first_stray: str | None = None

    def begin(self, row: int, cell: Cell, untyped: bool, told: tuple[Role, str] | None) -> None:
        """Take a first role, from the first value unless an option or the source's type tells it."""
        self.role, self.reason = told or judge(self.name, [self._evidence(cell, untyped)], "empty")
        self.born, self.fixed, self.sampling = row, bool(told), "none" if told else "all"
        if told and self.role == "category":
            self.sampling = "some"
        self._forget_strays(as_values=self.role not in ("number", "time"))

    def take(self, cells: Sequence[Cell], untyped: bool) -> None:
        """Add cells that are not missing to the sample."""
        if self.role in ("number", "time") and self.sampling == "all":
            cells = cells[: max(SHORT_SAMPLE - len(self.sample), 0)]
        self.sample += [cell if type(cell) is float else self._evidence(cell, untyped) for cell in cells]

    def note_stray(self, row: int, cell: Cell) -> None:
        self.stray += 1
        if self.first_stray_row is None:
            self.first_stray_row, self.first_stray = row, str(cell)[:80]

    def note_range(self, low: float, high: float) -> None:
        if low == low:
            self.varies = low != high or self.lone_value not in (None, low)
            self.lone_value = None if self.varies else low

    def note_times(self, seconds: NDArray[np.float64]) -> None:
        whole = np.array([self.last_time, *seconds.tolist()], np.float64) // 1
        if len(whole := whole[whole == whole]):
            self.time_covered += float(np.minimum(np.abs(np.diff(whole)), _CYCLES[-1]).sum())
            self.last_time = float(whole[-1])

    def review(self, n_new_rows: int) -> None:
        """Judge the role again, and choose what to sample until the next review."""
        # Until it has come round, a calendar feature is only a clock, and costs accuracy like a row number.
        self.n_cycles = bisect(_CYCLES, self.time_covered)
        if self.role == "category":
            newest = self.sample[-SHORT_SAMPLE:]
            if self.sampling == "some" and {*newest} <= {word for word in self.examples if type(word) is str}:
                del self.sample[:-SHORT_SAMPLE]  # Known words change nothing.
                return
            short = (cell for cell in newest if len(str(cell)) <= _LONGEST_EXAMPLE)
            self.examples = list(dict.fromkeys([*self.examples, *short]))[-_MAX_EXAMPLES:]
        if self.fixed:
            self.sample.clear()
        if self.fixed or self.role == "empty" or (self.sampling == "none" and not self.stray):
            return
        many_strays = 4 * (self.stray - self.stray_at_review) > n_new_rows
        young = len(self.sample) < SHORT_SAMPLE and self.sampling == "all"
        if young and self.role == "number" and not self.stray:
            return
        if self.sample and self.sampling != "none":
            self._become(*judge(self.name, self.sample, self.role))
        unsure = self.role == "category" and _repeats(self.sample) < _RARE_REPEATS
        if self.changes == _MAX_CHANGES:
            self.fixed, self.sampling = True, "none"
        elif young or unsure or self.role == "identifier":
            self.sampling = "all"
        else:
            self.sampling = "some" if self.role == "category" or many_strays else "none"
        kept = {"all": LONG_SAMPLE, "some": SHORT_SAMPLE, "none": 0}[self.sampling]
        del self.sample[: max(len(self.sample) - kept, 0)]
        self.stray_at_review = self.stray

    def snapshot(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__} | {"sample": list(self.sample)}

    def describe(self, n_rows: int) -> dict[str, Any]:
        constant = self.role in ("number", "category", "time") and self.present > 1 and not self.varies
        strays = self.role in ("number", "time") and self.stray
        return {
            "name": self.name,
            "role": "constant" if constant else self.role,
            "reason": "it has had one value so far" if constant else self.reason,
            "rows": n_rows,
            "missing": n_rows - self.present,
            "stray": strays or 0,
            "first_stray_row": self.first_stray_row if strays else None,
            "first_stray": self.first_stray if strays else None,
        }

    def _evidence(self, cell: Cell, untyped: bool) -> Cell:
        if not isinstance(cell, str):
            return cell
        number = parse_number(cell) if untyped or self.role == "number" else None
        return cell.strip()[:200] if number is None else number

    def _become(self, role: Role, reason: str) -> None:
        was, self.role, self.reason = self.role, role, reason
        if role == was:
            return
        self.changes += 1
        self._forget_strays(as_values=True)
        if role in ("number", "time") and was in ("category", "text") and self.changes == 1:
            # The first guess was misled by stray words, so count them as such after all.
            for word in self.sample:
                if (
                    isinstance(word, str)
                    and parse_number(word) is None
                    and (role == "number" or isnan(parse_time(word)))
                ):
                    self.present -= 1
                    if not is_gap(word):
                        self.note_stray(self.born, word)

    def _forget_strays(self, as_values: bool) -> None:
        self.present += self.stray * as_values
        self.stray, self.stray_at_review, self.first_stray_row, self.first_stray = 0, 0, None, None


def told_roles(options: ColumnOptions) -> dict[str, tuple[Role, str]]:
    told: dict[str, tuple[Role, str]] = {}
    told |= dict.fromkeys(options.categorical, ("category", "it was named as categorical"))
    told |= dict.fromkeys(options.numeric, ("number", "it was named as numeric"))
    told |= dict.fromkeys(options.ignore, ("ignored", "it was named to be ignored"))
    return told


def judge(name: str, sample: Sequence[Any], role: Role) -> tuple[Role, str]:
    """Choose a role and give the reason. The present `role` wins close calls.

    >>> judge("load", [0.5, "offline", 0.7, 0.2], "category")
    ('number', 'it holds numbers')
    >>> judge("n", list(range(40)), "number")
    ('identifier', 'it counts the rows')
    """
    recent = sample[-SHORT_SAMPLE:]
    numbers = [cell for cell in recent if not isinstance(cell, str)]
    if len(numbers) < len(recent):
        words = [cell for cell in recent if isinstance(cell, str) and not is_gap(cell)]
        if not _are_strays(words, numbers, role, mature=len(recent) == SHORT_SAMPLE or not numbers):
            return _judge_words(sample, words or [str(cell) for cell in recent], role)
    reason = _why_identifier(name, [cell for cell in sample if not isinstance(cell, str)])
    long = {cell for cell in sample if type(cell) is int and abs(cell) > EXACT}
    are_codes = len(set(map(float, long))) < len(long) or (long and role in ("category", "identifier"))
    if are_codes and not reason:  # As floats, such long numbers would merge.
        return _judge_words(sample, list(map(str, recent)), role)
    return ("identifier", reason) if reason else ("number", "it holds numbers")


def _are_strays(words: Sequence[str], numbers: Sequence[float], role: Role, mature: bool) -> bool:
    """Whether the words are strays among numbers. If not, the numbers are codes among words."""
    n_words, n_numbers = len(set(words)), len(set(numbers))
    if mature and role == "category":
        return n_numbers > 3 * max(n_words, 1)
    if mature and role == "number" and n_words < 2:
        return True  # A sensor may say "offline" for any length of time.
    return n_numbers > 0 and (n_numbers >= 2 * n_words or len(numbers) >= 3 * len(words))


def _why_identifier(name: str, numbers: Sequence[float]) -> str:
    """A measurement may rise for ever too, so only a clock, a step of one or a name can tell."""
    if len(numbers) < SHORT_SAMPLE or numbers[0] == numbers[-1]:
        return ""
    steps = list(map(sub, numbers[1:], numbers))
    low, high = min(numbers), max(numbers)
    is_epoch = any(1e9 * unit <= low and high < 2.2e9 * unit for unit in (1, 1e3, 1e6, 1e9))  # 2001 to 2039
    if is_epoch and sum(step >= 0 for step in steps) >= 0.9 * len(steps):
        return "it only counts up, like a clock in seconds since 1970"
    if any(number % 1 for number in numbers) or _repeats(numbers):
        return ""
    if min(steps) * max(steps) > 0 and steps.count(1) + steps.count(-1) >= 0.8 * len(steps):
        return "it counts the rows"
    return "it is named like one, and never repeats" if _ID_NAME.search(name) else ""


def _judge_words(sample: Sequence[Any], words: Sequence[str], role: Role) -> tuple[Role, str]:
    distinct = set(words)
    if any(parse_tags(word) for word in distinct):
        return "tags", "it holds lists of words"
    others = {word for word in distinct if isnan(parse_time(word))}
    if 3 * sum(word in others for word in words) < len(words) or (role == "time" and len(others) < 2):
        return "time", "it holds dates or times"
    numerals = [number for word in distinct if (number := parse_number(word)) is not None]
    if len(numerals) >= max(8, len(words) / 2) and any(number % 1 > 0 for number in numerals):
        return "number", "it holds varied fractions, though stored as text"
    hint = "; if its digits are amounts, name it under --numeric" if len(numerals) > 2 else ""
    length = sum(map(count_words, words)) / len(words)
    if length >= 4 and len(distinct) > (0.5 if role == "text" else 0.9) * len(words):
        return "text", "it holds sentences"
    enough = len(sample) >= 256 or role == "identifier" or all(map(_KEY.fullmatch, distinct))
    if enough and _repeats(sample) < _RARE_REPEATS * (4 if role == "identifier" else 1):
        return ("text", "it holds phrases") if length > 2 else ("identifier", "it never repeats" + hint)
    return "category", "it holds words or codes" + hint


def _repeats(cells: Sequence[Any]) -> float:
    return 1 - len(set(cells)) / max(len(cells), 1)
