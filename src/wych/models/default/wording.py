"""Put a row's cells and its keys' history into the user's words."""

import calendar
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from wych.core.layout import Layout
from wych.events.wording import amount, quote
from wych.kernels.jit import Floats, Singles
from wych.models.default import history as h
from wych.models.default.keys import WINDOWS, parts_of
from wych.models.default.targets import CENTRE, UNIT
from wych.models.protocol import Spell

ASPECTS = {
    "labels": (
        h.N_LABELS,
        h.LAST,
        h.MEAN,
        h.SLOW,
        h.FAST,
        h.WINDOW_MEAN,
        h.WINDOW_MASS,
        h.LABELLED_AT,
        h.RUN_FROM,
    ),
    "pace": (h.N_ROWS, h.SEEN_AT, h.PACE),
    "first amount": (h.FIRST_AMOUNT, h.RECENT_AMOUNT),
    "second amount": (h.SECOND_AMOUNT,),
}
"""The history features that are named together."""

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def _count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'s' * (round(number) != 1)}"


def _ratio(feature: float) -> float:
    """Undo the logarithm of a history feature."""
    return math.exp(2 * feature)


class Wording:
    def __init__(self, layout: Layout, classes: Sequence[Any], history: h.History | None) -> None:
        self._layout, self._classes, self._history = layout, classes, history
        self._key = cache(self._name_key)

    def cell(self, at: int, word: int, values: Floats, typical: Floats, spell: Spell) -> str:
        """Describe one feature of a row, or one `word` of the text that starts there."""
        feature, value = self._layout[at], values.item(at)
        name = quote(feature.column if feature.kind != "number" else feature.name.rstrip("'"))
        if math.isnan(value):
            return f"{name} is missing"
        if word or feature.categorical:
            spelled = spell(feature.column, word or int(value))
            return (
                f"{name} {'holds' if word else 'is'} {'a rare value' if spelled is None else quote(spelled)}"
            )
        if feature.part == ".hour":
            return "{} is at {:02}:{:02}".format(name, *divmod(int(value * 60 + 1e-6), 60))
        if feature.part == ".weekday":
            return f"{name} is on a {calendar.day_name[int(value)]}"
        if feature.is_calendar:
            return f"the time of year of {name}"
        usual = (
            ""
            if math.isnan(typical[at])
            else f", against a usual {amount(typical.item(at), value)} in the stream"
        )
        return f"{name} is {amount(value, typical.item(at))}{usual}"

    def _name_key(self, line: int) -> str:
        assert self._history
        features = [self._layout[at] for at in parts_of(self._history.keys, line)]
        names = [feature.part[1:] if feature.is_calendar else quote(feature.column) for feature in features]
        return f"this {' and '.join(names)}" if names else "the stream"

    def _span(self, ticks: float, is_window: bool = False) -> str:
        assert self._history
        if self._history.clock[h.TIME_FEATURE] < 0:
            return _count(float(f"{max(ticks, 1):.2g}"), "row")
        seconds = ticks / self._history.clock[h.TICKS_PER_SECOND]
        if is_window and seconds in (names := {length: name for name, length in WINDOWS.items()}):
            return names[seconds]
        unit, length = next((unit for unit in _UNITS if seconds >= 2 * unit[1]), _UNITS[-1])
        return _count(seconds / length, unit)

    def aspect(self, line: int, aspect: str) -> str:
        """Name an aspect of a key's history, for any row."""
        assert self._history
        keys, key = self._history.keys, self._key(line)
        if aspect == "labels":
            window = (
                "" if keys.by_class[0] else f" in the last {self._span(keys.windows[line], is_window=True)}"
            )
            return f"{'labels' if self._classes else 'amounts'} at {key}{window}"
        if aspect == "pace":
            return f"how often {key} comes"
        feature = self._layout[keys.amounts[int(aspect == "second amount")]]
        return f"{quote(feature.column)} against the usual at {key}"

    def history(self, line: int, aspect: str, values: Floats, features: Singles, choice: int) -> str:
        """Describe an aspect of one row's history under a key, from that key's 16 `features`."""
        assert self._history
        keys, key, past = self._history.keys, self._key(line), features[:16].tolist()
        if any(math.isnan(values.item(at)) for at in parts_of(keys, line)):
            return f"{key} is missing"
        if aspect == "labels":
            return self._labels(line, past, choice)
        if not past[h.N_ROWS]:
            return f"{key} is new"
        if aspect == "pace":
            idle = (_ratio(past[h.SEEN_AT]) - 1e-4) * keys.windows[line]
            return f"{key} was last seen {self._span(idle)} earlier"
        which = int(aspect == "second amount")
        value, (inner, outer) = values.item(keys.amounts[which]), keys.amount_scales[which].tolist()
        name = quote(self._layout[keys.amounts[which]].column)
        if math.isnan(value):
            return f"the latest values of {name} at {key}"
        usual = math.sinh(math.asinh(value * inner) - past[h.FIRST_AMOUNT + which] / outer) / inner
        return f"{name} is {amount(value, usual)}, against a usual {amount(usual, value)} at {key}"

    def _labels(self, line: int, past: list[float], choice: int) -> str:
        assert self._history
        keys, key, scale = self._history.keys, self._key(line), self._history.target_scale
        if not past[h.N_LABELS]:
            return f"{key} has had no label yet"
        if len(self._classes) > 2 and not keys.by_class[0]:  # The classes after the first are counted as one.
            return f"the earlier labels at {key}"
        if keys.by_class[0]:
            last = quote(self._classes[round(past[h.LAST] * h.CLASS_STEP) - 1])
            return f"the earlier labels at {key}, of which the last was {last}"
        mass, window = _ratio(past[h.WINDOW_MASS]) - 1, self._span(keys.windows[line], is_window=True)
        if not self._classes:
            expected = scale[CENTRE] + scale[UNIT] * past[h.SLOW]
            return f"the earlier amounts at {key} suggest about {amount(expected)}"
        overall = self._history.means.item(0)
        odds = [
            _ratio(past[field]) * (overall + 1e-4) / (1.0001 - overall) for field in (h.MEAN, h.WINDOW_MEAN)
        ]
        mean, shrunk = (each / (1 + each) for each in odds)
        n_second = min(max(shrunk * (mass + 1) - mean, 0), mass)
        label, last = (
            quote(self._classes[choice]),
            ", including the latest" * ((past[h.LAST] > 0) == (choice > 0)),
        )
        if mass < 1:
            return f"the earlier labels at {key}"
        count = f"{n_second if choice else mass - n_second:,.0f} of {_count(mass, 'label')}"
        where, verb = f" at {key}" if line else "", "was" if count.startswith("1 ") else "were"
        return f"about {count}{where} in the last {window} {verb} {label}{last}"
