"""The geometry of charts, in percent of their width and height.

Lines are SVG, stretched to fit, and labels are HTML laid over them, so text keeps its size on any screen.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from wych.kernels.jit import Floats

_MOST_TICKS = 5
_FEW_DAYS = 21 * 86_400
_CALENDAR_STEPS = {
    "s": ((1, 5, 15, 30), "%H:%M:%S"),
    "m": ((1, 2, 5, 10, 15, 30), "%H:%M"),
    "h": ((1, 2, 3, 6, 12), "%a %H:%M"),
    "D": ((1, 2, 4, 7, 14), "%d %b"),
    "M": ((1, 2, 3, 6), "%b %Y"),
    "Y": ((1, 2, 5, 10, 20, 50, 200, 1000), "%Y"),
}


class Axis(NamedTuple):
    low: float
    high: float
    ticks: dict[float, str]
    title: str = ""

    def place(self, values: Any) -> Any:
        return np.round(100 * (np.asarray(values, float) - self.low) / (self.high - self.low), 2)


def linear_axis(
    low: float, high: float, title: str = "", *, percent: bool = False, whole: bool = False
) -> Axis:
    """Put ticks at round numbers, which may have to be `whole`.

    >>> list(linear_axis(0, 45_312).ticks.values())
    ['0', '10k', '20k', '30k', '40k']
    """
    size = max(abs(low), abs(high))
    if high - low <= max(1e-12 * size, 1e-300):
        high = low + (size or 1) / 10
    rough = max((high - low) / _MOST_TICKS, whole)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(multiple * power for multiple in (1, 2, 5, 10, 20) if multiple * power >= rough)
    unit, suffix = (1e6, "M") if 5e5 <= step < 1e9 else (1e3, "k") if 2e3 <= step < 1e9 else (1, "")
    unit, suffix = (0.01, "%") if percent else (unit, suffix)
    values = step * np.arange(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)
    origin = values[0] if size > 1e4 * step else 0  # Far from zero, whole values would be too long.
    labels = [
        f"{offset / unit:,.6g}{suffix}" if offset else "0"
        for offset in step * np.rint((values - origin) / step)
    ]
    ticks = list(zip(values.tolist(), labels, strict=True))[:: 2 if max(map(len, labels)) > 6 else 1]
    return Axis(low, high, dict(ticks), f"{title}, from {origin:,.15g}" if origin else title)


def moment_text(seconds: float, span: float) -> str:
    """Write a time since 1970 as finely as suits a stream that spans so many seconds.

    >>> moment_text(1.8e9, span=3 * 86_400), moment_text(1.8e9, span=90 * 86_400)
    ('15 Jan 2027, 08:00', '15 Jan 2027')
    """
    clock = ", %H:%M:%S" if span < 1800 else ", %H:%M" if span < _FEW_DAYS else ""
    return datetime.fromtimestamp(seconds, UTC).strftime(f"%d %b %Y{clock}").lstrip("0")


def calendar_axis(low: float, high: float) -> Axis:
    """Put ticks at round times, given seconds since 1970.

    >>> list(calendar_axis(1.70e9, 1.72e9).ticks.values())
    ['Jan 2024', 'Mar 2024', 'May 2024', 'Jul 2024']
    """
    ends = np.array([math.ceil(low), high]).astype("datetime64[s]")
    for unit, (steps, pattern) in _CALENDAR_STEPS.items():
        first, last = ends.astype(f"datetime64[{unit}]").astype(int)
        if fitting := [step for step in steps if last - first <= step * (_MOST_TICKS - 0.5)]:
            marks = np.arange(first - first % fitting[0], last + 1, fitting[0])
            moments = marks.astype(f"datetime64[{unit}]").astype("datetime64[s]")
            ticks = {float(at.astype(int)): at.item().strftime(pattern) for at in moments[moments >= ends[0]]}
            title = " to ".join(dict.fromkeys(moment_text(at, high - low) for at in (low, high)))
            return Axis(low, high, ticks, title)
    return linear_axis(low, high, "time")


class Shape(NamedTuple):
    style: str  # its classes in the style sheet
    path: str
    legend: str = ""


@dataclass
class Chart:
    description: str  # for those who cannot see it
    x: Axis
    y: Axis
    shapes: list[Shape] = field(default_factory=list)

    def _points(self, x: Any, y: Any) -> list[str | None]:
        across, down = self.x.place(x).clip(-999, 999), (100 - self.y.place(y)).clip(-999, 999)
        return [None if math.isnan(a + b) else f"{a:g} {b:.2f}" for a, b in zip(across, down, strict=True)]

    def line(self, x: Any, y: Any, style: str, legend: str = "") -> None:
        """A NaN breaks the line, and a lone point shows as a dot."""
        points = self._points(x, y)
        moves = (
            f"L{to}" if at else f"M{to}h0" for at, to in zip([None, *points], points, strict=False) if to
        )
        self.shapes.append(Shape(f"line {style}", "".join(moves), legend))

    def dots(self, x: Any, y: Any, style: str, legend: str = "") -> None:
        """Each is drawn by itself, so that crowds look darker. A legend suits a single one."""
        self.shapes += [Shape(f"dot {style}", f"M{point}h0", legend) for point in self._points(x, y) if point]

    def area(self, x: Floats, low: Floats, high: Floats, style: str, legend: str = "") -> None:
        outline = self._points(np.r_[x, x[::-1]], np.r_[high, low[::-1]])
        self.shapes.append(Shape(f"area {style}", f"M{'L'.join(filter(None, outline))}Z", legend))


class Bar(NamedTuple):
    label: str
    value: float
    text: str
    style: str = "c0"


def spread(places: Sequence[float], room: float) -> list[int]:
    """Give each of some ascending places the lowest lane in which it has room.

    >>> spread([10, 12, 13, 30], room=5)
    [0, 1, 2, 0]
    """
    newest: dict[int, float] = {}
    lanes = []
    for place in places:
        lanes.append(next((lane for lane, at in newest.items() if place - at >= room), len(newest)))
        newest[lanes[-1]] = place
    return lanes
