"""What changed? Events, joined into one story for each drift incident and each novel group."""

from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any, NamedTuple

from wych.core.stage import Event
from wych.metrics.result import Result
from wych.report.charts import linear_axis, spread
from wych.report.timeline import Timeline
from wych.report.words import name, number

_FEATURED = {"drift": 5, "novel_class": 4}  # stories of each kind that are told in full
_SEQUELS = {"recovered": "drift", "class_named": "novel_class"}
_PIN_WIDTH = 7  # percent of a chart on a phone


def _kind_of(event: Event) -> str:
    """The kind of story to which an event belongs."""
    return _SEQUELS.get(event["kind"]) or event["kind"]


@dataclass
class Story:
    events: list[Event]
    number: int = 0  # on the chart, if it is featured

    @property
    def opening(self) -> Event:
        return self.events[0]

    @property
    def kind(self) -> str:
        return _kind_of(self.opening)

    @property
    def start(self) -> int:
        event = self.opening
        if "key" in event:  # Its other numbers count the key's own rows.
            return event["row"]
        return event.get("onset", min(event.get("rows") or [event["row"]]))

    @property
    def weight(self) -> tuple[float, ...]:
        """Rank drift by its cost in error and its breadth, and groups by being a new class and by size."""
        last = self.events[-1]
        if self.kind == "novel_class":
            return last.get("new", True), last.get("size", len(self.opening.get("rows", ()))), self.start
        n_columns = len(self.opening.get("columns", ()))
        before, worst = self.opening.get("error_before"), last.get("error_worst") or last.get("error_after")
        return 0 if before is None or worst is None else worst - before, n_columns, self.start


class Changes:
    def __init__(self, result: Result) -> None:
        self.schema = [event for event in result.events if event["kind"] == "schema"]
        self.stories: list[Story] = []
        newest: dict[tuple[Any, ...], Story] = {}
        for event in result.events:
            if event["kind"] != "schema":
                subject = _kind_of(event), event.get("key"), event.get("group")
                if event["kind"] not in _SEQUELS or subject not in newest:
                    self.stories.append(Story([]))
                    newest[subject] = self.stories[-1]
                newest[subject].events.append(event)
        self.stories.sort(key=lambda story: story.start)
        self.featured: list[Story] = []
        for kind, most in _FEATURED.items():
            whole = [story for story in self.stories if story.opening["kind"] == kind]
            self.featured += sorted(whole, key=lambda story: story.weight)[-most:]
        self.featured.sort(key=lambda story: story.start)
        for place, story in enumerate(self.featured):
            story.number = place + 1
        self._categories = {column["name"]: column.get("categories", {}) for column in result.columns}

    def of_kind(self, kind: str) -> list[Story]:
        return [story for story in self.stories if story.kind == kind]

    def pins(self, timeline: Timeline) -> list[tuple[Story, float, int]]:
        """Give each featured story with its place along a chart, and a lane in which it covers no other."""
        places = [timeline.axis.place(timeline.at(story.start)) for story in self.featured]
        return list(zip(self.featured, places, spread(places, _PIN_WIDTH), strict=True))

    def category(self, column: str, code: int, place: int | None = None) -> str:
        """Events hold a category's hash, and only the common ones can be named."""
        if (text := self._categories.get(column, {}).get(str(code))) is not None:
            return name(text)
        return "(text)" if place is None else f"(value {ascii_uppercase[place]})"

    def cell(self, column: str, value: Any) -> str:
        return self.category(column, value["category"]) if isinstance(value, dict) else number(value, 6)


class Box(NamedTuple):
    side: str
    places: list[float]  # of the five quantiles, or none if every value is missing
    median: str


def boxes(summary: Mapping[str, Any]) -> list[Box]:
    """Put a column's quantiles from before and after on one scale."""
    sides = summary["quantiles"]
    values = [value for quantiles in sides.values() for value in quantiles] or [0]
    axis = linear_axis(min(values), max(values))
    medians = {quantiles[2] for quantiles in sides.values() if quantiles}
    digits = next((n for n in range(3, 12) if len({number(m, n) for m in medians}) == len(medians)), 3)
    return [
        Box(side, axis.place(quantiles).tolist(), number(quantiles[2] if quantiles else None, digits))
        for side, quantiles in sides.items()
    ]
