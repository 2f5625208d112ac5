"""Dates and times as text or counters, and the calendar features that they give."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import cache, lru_cache
from math import nan
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Moment = tuple[float, float]
"""Seconds since 1970, and the seconds by which local time is ahead. That is NaN for a time given in UTC."""

DAY = 86_400.0
NO_MOMENT = (nan, nan)
_YEAR = 365.2425  # days
_LATEST = 1e11  # seconds, in the year 5138. A larger number counts a smaller unit.
_LONGEST = 64
_EPOCH = datetime(1970, 1, 1)

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
_CLOCK = (
    r"(?P<hour>\d\d?)(?::|\.(?=\d\d\.))(?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<utc>z|utc|gmt)?(?:(?P<zone>[+-]\d\d):?(?P<zone_minutes>\d\d)?)?"
)
_DAYS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.?[-/ ]?(?P<month>[a-z]{3,9})\.?[-/ ]?(?P<year>\d{4}|\d\d)",
    r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
)
_DATE = r"(?P<{}>\d\d?)(?P<mark>[-/.])(?P<{}>\d\d?)(?P=mark)(?P<year>\d{{4}}|(?<!\.)\d\d)"
_DAYS_BY_ORDER = {
    "dmy": [_DATE.format("day", "month")],
    "mdy": [_DATE.format("month", "day")],
    "d.m.y": [r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)", _DATE.format("day", "month")],
}
_CTIME = rf"[a-z]{{3}} (?P<month>[a-z]{{3}}) +(?P<day>\d\d?) {_CLOCK} (?P<year>\d{{4}})"
_PACKED = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?")
_NUMERIC_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(?:\d{4}|(?<!\.)\d\d)(?![\d/-])(?:,? .*|T.*)?")
_SHORT_DATE = re.compile(r"(?:0[1-9]|[12]\d|3[01])\.(?:0[1-9]|1[0-2])\.\d\d(?:,? .*)?")


@cache
def _patterns(order: str) -> list[re.Pattern[str]]:
    days = [*_DAYS_BY_ORDER.get(order, ()), *_DAYS]
    dates = [rf"(?:[a-z]{{3,9}}, )?{day}(?:(?:[t:]|,? +){_CLOCK})?" for day in days]
    return [re.compile(pattern, re.I) for pattern in (*dates, _CLOCK, _CTIME)]


def moment_of(time: datetime) -> Moment:
    if (offset := time.utcoffset()) is None:
        return (time - _EPOCH).total_seconds(), 0.0
    return time.timestamp(), offset.total_seconds() or nan


def parse_moment(text: str, order: str = "") -> Moment:
    """Read a date or a time of day, under a `Notation`'s date order. One that names no zone is taken as UTC.

    >>> parse_moment("1970-01-02T01:00:00+01:00"), parse_moment("1/1/1970 24:00", "dmy")
    ((86400.0, 3600.0), (86400.0, 0.0))
    """
    try:
        if (text[4:5] == text[7:8] == "-" and text[13:14] in ("", ":")) or (text[8:9] == "T" and text[14:]):
            return moment_of(datetime.fromisoformat(text))
    except ValueError:
        pass
    return _parse_written(text, order) if len(text) < _LONGEST else NO_MOMENT


def parse_time(text: str, order: str = "") -> float:
    """The seconds of `parse_moment`, or NaN.

    >>> parse_time("2 Jan 1970"), parse_time("1:30 pm")
    (86400.0, 48600.0)
    """
    return parse_moment(text, order)[0]


@lru_cache(maxsize=1 << 12)
def _parse_written(text: str, order: str) -> Moment:
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _patterns(order))), None)
    try:
        return _assemble(match.groupdict("")) if match else NO_MOMENT
    except (ValueError, OverflowError):
        return NO_MOMENT


def _assemble(parts: dict[str, str]) -> Moment:
    hour, minute = int(parts["hour"] or 0), int(parts["minute"] or 0)
    second = float(parts["second"].replace(",", ".") or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    if (hour, minute, second) > (24, 0, 0):
        return NO_MOMENT
    day = _EPOCH
    if "year" in parts:
        month = _MONTH_NUMBERS.get(parts["month"].lower()) or int(parts["month"])
        year = int(parts["year"])
        # Two digits mean 1969 to 2068, as in POSIX.
        day = datetime(year if parts["year"][2:] else 1969 + (year - 69) % 100, month, int(parts["day"]))
    offset = 3600.0 * int(parts["zone"] or 0) + 60 * int(parts["zone"][:1] + (parts["zone_minutes"] or "0"))
    local = (day - _EPOCH + timedelta(hours=hour, minutes=minute)).total_seconds() + second
    return local - offset, offset or (nan if parts["utc"] or parts["zone"] else 0.0)


def parse_iso(texts: Sequence[Any]) -> Floats | None:
    """Read many times at once, as (n_texts, 2) moments, if all are ISO 8601 and none or all end in Z."""
    try:
        cells = pa.array(texts, pa.string())
        in_utc = pc.all(pc.ends_with(cells, "Z")).as_py()
        ticks = cells.cast(pa.timestamp("us", "UTC" if in_utc else None)).cast(pa.int64())
    except (pa.ArrowException, UnicodeError):
        return None
    seconds = ticks.to_numpy(zero_copy_only=False) / 1e6
    return np.column_stack([seconds, np.full(len(seconds), nan if in_utc else 0.0)])


def fitting_orders(words: Collection[str]) -> list[str]:
    """The date orders under which most of these distinct cells are dates with day and month as numbers.

    >>> fitting_orders(["01/02/2027", "13/02/2027"]), fitting_orders(["01/02/2027"]), fitting_orders(["x"])
    (['dmy'], ['dmy', 'mdy'], [])
    """
    # One cell such as 13.01.27 could be a time of day, but not all of them.
    if sum(bool(_SHORT_DATE.fullmatch(word)) for word in words) > 0.9 * len(words):
        return ["d.m.y"]
    dates = list(filter(None, map(_NUMERIC_DATE.fullmatch, words)))
    if 2 * len(dates) <= len(words):
        return []
    orders = [
        order
        for order, day, month in (("dmy", 1, 3), ("mdy", 3, 1))
        if all(1 <= int(date[day]) <= 31 and 1 <= int(date[month]) <= 12 for date in dates)
    ]
    return orders[:1] if dates[0][2] == "." else orders  # Nobody puts the month first with dots.


def unpack_date(number: float) -> float:
    """The seconds of a date such as 20270131 or 20270131143000, or NaN."""
    match = _PACKED.fullmatch(str(int(number))) if number % 1 == 0 else None
    return parse_time("{}-{}-{} {}:{}:{}".format(*match.groups("00"))) if match else nan


def counted_seconds(counts: Any) -> Any:
    """Counts since 1970 as seconds, of a float or an array. Their size tells ms, µs and ns."""
    return counts / 1000.0 ** (
        1 * (counts >= _LATEST) + (counts >= 1e3 * _LATEST) + (counts >= 1e6 * _LATEST)
    )


def zone_offsets(seconds: Floats, zone: str) -> Floats:
    """The seconds by which a zone is ahead at each time. They are 0 if the system does not know the zone."""
    whole = np.nan_to_num(seconds).clip(-_LATEST, _LATEST).astype(np.int64)
    try:
        return (
            pc.local_timestamp(pa.array(whole, pa.timestamp("s", zone))).cast(pa.int64()).to_numpy() - whole
        )
    except pa.ArrowException:
        return np.zeros(len(seconds))


def calendar(seconds: Any, n_cycles: int) -> tuple[Any, ...]:
    """The hour, the weekday from Monday as 0, and the share of the year gone, of a float or an array.

    Only the first `n_cycles` are given, and the others are -1.
    """
    days, rest = divmod(seconds // 1, DAY)
    return (rest / 3600, (days + 3) % 7, days % _YEAR / _YEAR)[:n_cycles] + (0 * days - 1,) * (3 - n_cycles)
