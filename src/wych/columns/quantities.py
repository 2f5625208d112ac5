"""Numbers as programs, people and spreadsheets write them: with marks, units or bounds, or as durations."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from wych.columns.notation import Notation

EXACT = 2**53
HUGE = 1e300  # From here up a number is a sentinel or an overflow, not a measurement.
CURRENCIES = frozenset("$€£¥₹")
SECONDS_IN = {
    name: seconds
    for names, seconds in [
        ("ns", 1e-9),
        ("us μs", 1e-6),
        ("ms msec millisecond milliseconds", 1e-3),
        ("s sec secs second seconds", 1.0),
        ("m min mins minute minutes", 60.0),
        ("h hr hrs hour hours", 3600.0),
        ("d day days", 86_400.0),
        ("w wk wks week weeks", 604_800.0),
        ("mo mos month months", 2_629_746.0),
        ("y yr yrs year years", 31_556_952.0),
    ]
    for name in names.split()
}

Readings = tuple[dict[str, float], str]
"""A cell's value under each decimal mark that fits it, and its unit."""

_LONGEST = 100
_TRUTHS = {"true": 1.0, "false": 0.0}
_NUMBER = re.compile(
    r"(?P<open>\()?(?P<sign>[-+−])? ?(?P<currency>[$€£¥₹])? ?(?P<late_sign>[-−])?"
    r"(?P<digits>[.,]?\d+(?:[.,' ’]\d+)*\.?)(?P<power>[eE][-+]?\d+)?(?P<last_sign>-)?"
    r" ?(?P<unit>[%$€£¥₹]|°[CF]?|[^\W\d_]{1,5}(?:/[^\W\d_]{1,3})?)?(?(open)\))"
)
_WITH_MARK = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(?:,\d\d)*(?:[,' ’]\d{3})+)(?:\.(\d*))?"),
    # Four groups between points are more likely an address on a network.
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(?!(?:\.\d+){3}$)(?:[.' ’]\d{3})+)(?:,(\d*))?"),
}
_BOUND = re.compile(r"(?:(?P<below><=?|≤)|>=?|≥) ?(?P<limit>.+)|(?P<least>.*\d)\+")
_PAST_BOUND = 0.01  # A bound stands for a value this share beyond it.
_ZERO_PADDED = re.compile(r"0[0-9]+(?:\.[0-9]+)?")
_AMOUNT = r"\d++(?:[.,]\d++)?"
_TERM = re.compile(rf"({_AMOUNT}) ?([a-zμ]++)(?:,? and |,? ?)")
_DURATION = re.compile(
    rf"(?P<sign>[-+])?(?P<terms>(?:{_TERM.pattern})*+)"
    rf"(?:(?P<plus>\+)?(?P<clock>\d++(?::[0-5]\d){{1,2}}(?:[.,]\d++)?)|(?<=h)(?P<minutes>[0-5]\d))?"
)
_ISO_UNITS = ("y", "mo", "w", "d", "h", "m", "s")
_ISO_DURATION = re.compile(
    r"(-)?P(?=T?\d){}Y)?{}M)?{}W)?{}D)?(?:T{}H)?{}M)?{}S)?)?".replace("{}", f"(?:({_AMOUNT})")
)


def parse_number(text: str) -> float | None:
    """Read a number as programs write it, and a long whole one exactly. True and false are 1 and 0.

    >>> parse_number("1e3"), parse_number("9007199254740993"), parse_number("True"), parse_number("inf")
    (1000.0, 9007199254740993, 1.0, None)
    """
    text = text.strip()
    if text[-1:].isalpha() or "_" in text:
        return _TRUTHS.get(text.lower())
    try:
        number = float(text)
        return int(text) if EXACT <= abs(number) < HUGE and text[1:].isdigit() else number
    except ValueError:
        return None


def is_zero_padded(text: str) -> bool:
    return text[:1] == "0" and bool(_ZERO_PADDED.fullmatch(text))


def are_padded_codes(words: Collection[str]) -> bool:
    """Whether leading zeros show these distinct cells to be codes.

    One slip among many numbers does not, and neither do amounts padded to a fixed width.

    >>> [are_padded_codes(cells) for cells in (["0389", "389"], ["007.1", "401.9"], ["0012.50", "1200.00"])]
    [True, True, False]
    """
    padded = list(filter(is_zero_padded, words))
    if len(padded) < 1 + (len(words) > 20) or any(re.match(r"-\d|\d+,", word) for word in words):
        return False
    shapes = {(len(word), word.find(".")) for word in words if parse_number(word) is not None}
    return len(shapes) > 1 or not padded[0][:-2].count(".")


@lru_cache(maxsize=1 << 12)
def _readings(text: str) -> Readings:
    if not (match := _NUMBER.fullmatch(unicodedata.normalize("NFKC", text).strip())):
        return {}, ""
    negative = match["open"] or match["sign"] in ("-", "−") or match["late_sign"] or match["last_sign"]
    values = {}
    for mark, pattern in _WITH_MARK.items():
        if parts := pattern.fullmatch(match["digits"]):
            whole = "".join(filter(str.isdigit, parts[1]))
            values[mark] = float(f"{'-' if negative else ''}{whole}.{parts[2] or 0}{match['power'] or ''}")
    return values, match["currency"] or match["unit"] or ""


def readings(text: str) -> Readings:
    """What a cell is worth under each decimal mark that fits it, and its unit. Do not change the result.

    >>> readings("1,234"), readings("(1 234,5 €)")
    (({'.': 1234.0, ',': 1.234}, ''), ({',': -1234.5}, '€'))
    """
    return _readings(text) if len(text) < _LONGEST else ({}, "")


def usual_unit(cells: Mapping[str, Readings]) -> str | None:
    """The unit, or "" for none, with which most of the cells are numbers. None if there is no such."""
    counts = Counter(unit for values, unit in cells.values() if values)
    unit, count = max(counts.items(), key=lambda entry: entry[1], default=("", 0))
    if unit.isalpha() and 10 * (counts.total() - count - counts[""]) > len(cells):
        return None  # Seats such as 1A, 2A and 2B are no amperes.
    return unit if 2 * count > len(cells) else None


def parse_marked(text: str, decimal: str, units: Collection[str]) -> float | None:
    """Read a number that may have thousands marks, a decimal comma and one of `units`."""
    values, unit = readings(text)
    if unit and unit not in units:
        return None
    if decimal in values or len(set(values.values())) != 1:
        return values.get(decimal)
    return next(iter(values.values()))


def parse_duration(text: str) -> float | None:
    """Read a duration as seconds. Two fields, as in 3:45, are minutes and seconds.

    >>> [parse_duration(text) for text in ("1h 30m", "1h30", "PT1H30M", "0 days 01:30:00", "90:00", "90")]
    [5400.0, 5400.0, 5400.0, 5400.0, 5400.0, None]
    """
    if len(text) >= _LONGEST:
        return None
    if iso := _ISO_DURATION.fullmatch(text):
        sign, *amounts = iso.groups("0")
        return _total(zip(amounts, _ISO_UNITS, strict=True)) * (-1 if sign == "-" else 1)
    # Capitals may start a word, but 5M is no five minutes.
    text = re.sub(r"[A-Z][A-Za-z]+", lambda word: word[0].lower(), unicodedata.normalize("NFKC", text))
    if not ((match := _DURATION.fullmatch(text)) and (match["terms"] or match["clock"])):
        return None
    terms = [*_TERM.findall(match["terms"]), (match["minutes"] or "0", "m")]
    if not all(unit in SECONDS_IN for _, unit in terms):
        return None
    clock = _total(zip(reversed((match["clock"] or "0").split(":")), "smh", strict=False))
    if match["sign"] != "-":
        return _total(terms) + clock
    return clock - _total(terms) if match["terms"] else -clock  # Python and pandas write -1 day, 23:00:00.


def _total(terms: Iterable[tuple[str, str]]) -> float:
    return sum(float(amount.replace(",", ".")) * SECONDS_IN[unit] for amount, unit in terms)


def without_bound(text: str) -> tuple[str, int]:
    """A cell's limit and side: -1 for <5, 1 for >5 or 5+, and 0 for a cell that is no bound."""
    bound = _BOUND.fullmatch(text) if len(text) < _LONGEST else None
    return (bound["limit"] or bound["least"], -1 if bound["below"] else 1) if bound else (text, 0)


def parse_quantity(text: str, notation: Notation) -> float | None:
    """Read a cell of a column of numbers. A column without a currency of its own takes any.

    >>> [parse_quantity(text, Notation(units=("min",))) for text in ("$1,200.50", "<0.5", "2h", "2 kg")]
    [1200.5, 0.495, 120.0, None]
    """
    text, side = without_bound(text)
    units = notation.units
    value = parse_marked(
        text, notation.decimal, [*units, *CURRENCIES] if CURRENCIES.isdisjoint(units) else units
    )
    if value is None and len(lengths := {SECONDS_IN[unit] for unit in units if unit in SECONDS_IN}) == 1:
        seconds = parse_duration(text)
        value = None if seconds is None else seconds / lengths.pop()
    return value if value is None else value + side * _PAST_BOUND * (abs(value) or 1)
