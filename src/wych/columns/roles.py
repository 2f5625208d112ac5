"""A column's role, judged from a sample of its cells."""

import re
from collections.abc import Sequence
from math import isnan
from operator import sub
from typing import Any, Literal, NamedTuple

from wych.columns.cells import means_missing, parse_tags
from wych.columns.notation import DEFAULT_NOTATION, Notation
from wych.columns.quantities import (
    CURRENCIES,
    EXACT,
    SECONDS_IN,
    are_padded_codes,
    parse_duration,
    parse_number,
    parse_quantity,
    readings,
    usual_unit,
    without_bound,
)
from wych.columns.text import count_words
from wych.columns.times import counted_seconds, fitting_orders, parse_time, unpack_date

Role = Literal["empty", "number", "category", "time", "text", "tags", "identifier", "ignored"]

SAMPLE_SIZE = 32
PADDED = "it holds codes with leading zeros"
DURATIONS = "it holds durations"
_VARIED = 8  # distinct values that show a column of strings to hold measurements
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12,}", re.I)
_NAME_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_CODE_NAMES = {"code", "key", "zip", "zipcode", "postcode", "sku", "upc", "ean", "isbn", "mcc", "phone"}
_TIME_NAMES = {"time", "timestamp", "datetime", "date", "epoch", "unix", "ts", "at", "created", "updated"}
_DURATION_NAMES = {
    "duration",
    "elapsed",
    "length",
    "runtime",
    "lap",
    "pace",
    "wait",
    "delay",
    "taken",
    "spent",
}


class Verdict(NamedTuple):
    role: Role
    reason: str
    notation: Notation = DEFAULT_NOTATION


def judge(name: str, sample: Sequence[Any], present: Verdict, repeats: bool | None = None) -> Verdict:
    """Choose a role and give the reason. The `present` role wins close calls.

    Parameters
    ----------
    sample
        Up to `SAMPLE_SIZE` recent cells, as numbers or trimmed words.
    repeats
        Whether the column's values return, if that is known.

    Examples
    --------
    >>> judge("load", [0.5, "offline", 0.7, 0.2], Verdict("category", ""))[:2]
    ('number', 'it holds numbers')
    >>> judge("n", list(range(32)), Verdict("number", ""))[:2]
    ('identifier', 'it counts the rows')
    """
    numbers = [cell for cell in sample if not isinstance(cell, str)]
    if len(numbers) == len(sample):
        return _judge_numbers(name, numbers, present, repeats)
    words = [cell for cell in sample if isinstance(cell, str) and not means_missing(cell)]
    if are_padded_codes({*words, *(f"{number:.15g}" for number in numbers)}):
        return judge_codes(PADDED, repeats, present.notation)
    written = _as_quantities(name, words, present, bool(numbers))
    values = [parse_quantity(word, written.notation) if written else None for word in words]
    numbers += [value for value in values if value is not None]
    others = [word for word, value in zip(words, values, strict=True) if value is None]
    if _are_strays(others, numbers, present.role, mature=len(sample) == SAMPLE_SIZE or not numbers):
        return written or _judge_numbers(name, numbers, present, repeats)
    return _judge_words(words or list(map(str, sample)), present, repeats)


def judge_codes(reason: str, repeats: bool | None, notation: Notation) -> Verdict:
    if repeats is False:
        return Verdict("identifier", f"{reason}, and none has returned so far", notation)
    return Verdict("category", reason, notation)


def _name_parts(name: str) -> list[str]:
    return [part.lower() for part in _NAME_PARTS.findall(name)] or [""]


def _are_strays(words: Sequence[str], numbers: Sequence[float], role: Role, mature: bool) -> bool:
    """Whether the words are strays among numbers. If not, the numbers are codes among words."""
    n_words, n_numbers = len(set(words)), len(set(numbers))
    if mature and role == "category":
        return n_numbers > 3 * max(n_words, 1)
    if mature and role == "number" and n_words < 2:
        return True  # A sensor may say "offline" for any length of time.
    return n_numbers > 0 and (n_numbers >= 2 * n_words or len(numbers) >= 3 * len(words))


def _as_quantities(name: str, words: Sequence[str], present: Verdict, has_numbers: bool) -> Verdict | None:
    """The notation under which words are numbers, if their marks, units or bounds show that they are."""
    notation = present.notation
    marked = {word for word in words if parse_number(word) is None and any(map(str.isdigit, word))}
    if present.role == "number" and 2 * sum(parse_quantity(w, notation) is not None for w in marked) > len(
        marked
    ):
        return present
    if not marked:
        return None
    cells = {word: readings(without_bound(word)[0]) for word in sorted(marked)}
    unit = usual_unit(cells)
    if unit not in SECONDS_IN and _are_durations(name, [without_bound(word)[0] for word in marked]):
        return Verdict("number", DURATIONS, notation._replace(units=("s",)))
    if unit is None:
        return None
    has_bounds = any(without_bound(word)[1] for word in marked)
    is_clear = unit in CURRENCIES or unit in SECONDS_IN or unit[:1] in ("%", "°") or (has_bounds and not unit)
    if not (is_clear or len(marked) >= _VARIED or (has_numbers and not unit)):
        return None
    shown = {min(values) for values, _ in cells.values() if len(values) == 1}
    notation = notation._replace(decimal=min(shown) if len(shown) == 1 else notation.decimal)
    reason = "it holds numbers" + (f" in {unit}" if unit else "") + (", with bounds" if has_bounds else "")
    return Verdict("number", reason, notation._replace(units=(unit,)) if unit else notation)


def _are_durations(name: str, words: Sequence[str]) -> bool:
    """A cell such as 01:30:00 is a time of day, unless another cell or the column's name says otherwise."""
    durations = [word for word in words if parse_duration(word) is not None]
    if 2 * len(durations) <= len(words):
        return False
    return any(isnan(parse_time(word)) for word in durations) or not _DURATION_NAMES.isdisjoint(
        _name_parts(name)
    )


def _judge_numbers(name: str, numbers: Sequence[float], present: Verdict, repeats: bool | None) -> Verdict:
    """A whole number stays a number unless it is clearly none, as the model also tries it as a key."""
    notation, parts = present.notation, _name_parts(name)
    is_id = parts[-1] == "id" or parts == ["index"]
    if numbers and not is_id and (time := _as_times(parts, numbers, present)):
        return time
    if numbers and not any(number % 1 for number in numbers):
        if not repeats and _counts_rows(numbers):
            return Verdict("identifier", "it counts the rows", notation)
        if is_id:
            return judge_codes("it holds whole numbers, and is named like a code", repeats, notation)
        if reason := _why_codes(
            parts[-1] in _CODE_NAMES, numbers, present.role in ("category", "identifier")
        ):
            return judge_codes(reason, repeats, notation)
    return present if present.role == "number" else Verdict("number", "it holds numbers", notation)


def _counts_rows(numbers: Sequence[float]) -> bool:
    """A measurement may rise for ever too, so only a step of one can tell."""
    steps = list(map(sub, numbers[1:], numbers))
    if len(numbers) < SAMPLE_SIZE or min(steps) * max(steps) <= 0:
        return False
    return steps.count(1) + steps.count(-1) >= 0.8 * len(steps)


def _why_codes(is_named: bool, numbers: Sequence[float], were_codes: bool) -> str:
    """Why whole numbers are codes, or ""."""
    long = {number for number in numbers if type(number) is int and abs(number) > EXACT}
    if len(set(map(float, long))) < len(long) or (long and were_codes):
        return "it holds whole numbers so long that floats would merge them"
    if len(numbers) < SAMPLE_SIZE or min(numbers) < 0 or not (is_named or min(numbers) >= 1e8):
        return ""
    widths = [len(str(int(number))) for number in numbers]
    share = max(map(widths.count, set(widths))) / len(widths)
    if is_named and (were_codes or share >= 0.75):
        return "it holds whole numbers of one length, and is named like a code"
    n_runs = 1 + sum(step != 0 for step in map(sub, numbers[1:], numbers))
    are_round = 2 * sum(number % 100 == 0 for number in numbers) > len(numbers)
    if share == 1 and not are_round and (were_codes or len(set(numbers)) + 2 < n_runs):
        return "it holds long numbers of one length, which return exactly"
    return ""


def _as_times(parts: Sequence[str], numbers: Sequence[float], present: Verdict) -> Verdict | None:
    """Take numbers for times if they lie where times would, and their name or their course agrees."""
    if min(numbers) < 1e7:
        return None
    is_named = present.role == "time" or not _TIME_NAMES.isdisjoint(parts)
    is_varied = len(numbers) == SAMPLE_SIZE and numbers[0] != numbers[-1]
    if (is_named or is_varied) and not any(isnan(unpack_date(number)) for number in numbers):
        return Verdict("time", "it holds dates such as 20270131", present.notation._replace(date_order="ymd"))
    seconds = [counted_seconds(float(number)) for number in numbers]
    if min(seconds) < (3e8 if is_named else 6e8) or max(seconds) > 2.5e9:  # from 1979 or 1989, to 2049
        return None
    rises = sum(step >= 0 for step in map(sub, numbers[1:], numbers)) >= 0.9 * (len(seconds) - 1)
    are_hours = all(second % 3600 == 0 for second in seconds) and any(second % 1e5 for second in seconds)
    if is_named or (is_varied and (rises or are_hours)):
        return Verdict("time", "it counts the time since 1970", present.notation)
    return None


def _judge_words(words: Sequence[str], present: Verdict, repeats: bool | None) -> Verdict:
    role, _, notation = present
    distinct = set(words)
    if any(map(parse_tags, distinct)):
        return Verdict("tags", "it holds lists of words", notation)
    orders = [] if notation.date_order else fitting_orders(distinct)
    dated = notation._replace(date_order=orders[0]) if len(orders) == 1 else notation
    others = {word for word in distinct if isnan(parse_time(word, dated.date_order))}
    if 3 * sum(word in others for word in words) < len(words) or (role == "time" and len(others) < 2):
        return Verdict("time", "it holds dates or times", dated)
    if len(orders) > 1:
        return Verdict(
            "category", "its dates do not yet show whether the day or the month comes first", notation
        )
    numerals = [number for word in distinct if (number := parse_number(word)) is not None]
    if len(numerals) >= max(_VARIED, len(words) / 2) and any(number % 1 > 0 for number in numerals):
        return Verdict("number", "it holds varied fractions, though stored as text", notation)
    hint = "; if its digits are amounts, name it under --numeric" if len(numerals) > 2 else ""
    length = sum(map(count_words, words)) / len(words)
    # A text takes many features for good, and titles or addresses that return serve better as keys.
    shortest = 3 if role == "text" else 8 if repeats else 5 if 2 * len(words) < SAMPLE_SIZE else 4
    if length >= shortest and len(distinct) > (0.5 if role == "text" else 0.9) * len(words):
        return Verdict("text", "it holds sentences", notation)
    if repeats is None and len(distinct) == len(words) and all(map(_UUID.fullmatch, distinct)):
        repeats = False
    if repeats is False and length > 2:
        return Verdict("text", "it holds phrases", notation)
    verdict = judge_codes("it holds words or codes", repeats, notation)
    return verdict._replace(reason=verdict.reason + hint)
