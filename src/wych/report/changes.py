"""What changed? Events, joined into one story for each drift incident and each novel group."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any, NamedTuple

from wych.core.stage import Event
from wych.metrics.result import Result
from wych.report.charts import linear_axis, spread
from wych.report.timeline import Timeline
from wych.report.words import number

_FEATURED = {"drift": 5, "novel_class": 4}  # stories of each kind that are told in full
_SEQUELS = {"recovered": "drift", "class_named": "novel_class"}
_PIN_WIDTH = 7  # percent of a chart on a phone


def _kind_of(event: Event) -> str:
    """The kind of story to which an event belongs."""
    return _SEQUELS.get(event["kind"]) or event["kind"]


@dataclass
class Story:
    events: list[Event]
    number: int = 0  # its place among the featured ones, the worst first

    @property
    def opening(self) -> Event:
        return self.events[0]

    @property
    def kind(self) -> str:
        return _kind_of(self.opening)

    @property
    def start(self) -> int:
        event = self.opening
        return event.get("onset", min(event.get("rows") or [event["row"]]))

    @property
    def severity(self) -> float:
        return max(event.get("severity", 0.0) for event in self.events)  # An earlier release saved none.

    @property
    def summaries(self) -> list[dict[str, Any]]:
        """How its columns differ, by the newest event that says so."""
        return next(filter(None, (event.get("summaries") for event in reversed(self.events))), [])


def stories_of(events: Iterable[Any]) -> list[Story]:
    """Join each event to its sequels. The worst story comes first, and of equals the newest."""
    stories: list[Story] = []
    newest: dict[tuple[Any, ...], Story] = {}
    for event in events:
        subject = _kind_of(event), event.get("key"), event.get("group"), event.get("source", "stream")
        # An incident may end after the next has begun, and then its onset tells which it was.
        subjects = [(*subject, event.get("onset")), subject]
        story = next(filter(None, map(newest.get, subjects)), None) if event["kind"] in _SEQUELS else None
        if story is None:
            stories.append(story := Story([]))
            newest |= dict.fromkeys(subjects, story)
        story.events.append(event)
    return sorted(stories, key=lambda story: (story.severity, story.start), reverse=True)


class Changes:
    def __init__(self, result: Result) -> None:
        self.schema = [event for event in result.events if event["kind"] == "schema"]
        self.stories = stories_of(event for event in result.events if event["kind"] != "schema")
        self.featured: list[Story] = []
        room = dict(_FEATURED)
        for story in self.stories:
            if room.get(story.opening["kind"]):
                room[story.kind] -= 1
                self.featured.append(story)
                story.number = len(self.featured)
        self._categories = {column["name"]: column.get("categories", {}) for column in result.columns}

    def of_kind(self, kind: str) -> list[Story]:
        return [story for story in self.stories if story.kind == kind]

    def marks(self) -> list[tuple[int, float, str]]:
        return [(story.start, story.severity, story.kind) for story in self.stories]

    def pins(self, timeline: Timeline) -> list[tuple[Story, float, int]]:
        """Give each featured story with its place along a chart, and a lane in which it covers no other."""
        stories = sorted(self.featured, key=lambda story: story.start)
        places = [timeline.axis.place(timeline.at(story.start)) for story in stories]
        return list(zip(stories, places, spread(places, _PIN_WIDTH), strict=True))

    def category(self, column: str, category: str | int | None, place: int | None = None) -> str:
        """Name a category. An earlier release's events hold its hash, and a rare one's text is not kept."""
        text = self._categories.get(column, {}).get(str(category)) if isinstance(category, int) else category
        if text is not None:
            return text
        return "(text)" if place is None else f"(value {ascii_uppercase[place]})"

    def cell(self, column: str, value: Any) -> str:
        if isinstance(value, dict):
            return self.category(column, value["category"])
        return value if isinstance(value, str) else number(value, 6)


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
