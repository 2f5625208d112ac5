"""Fill the templates. Everything that they print is escaped."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from markupsafe import Markup

from wych import __version__
from wych.metrics.result import Result
from wych.report import changes, mistakes, words
from wych.report.charts import Bar
from wych.report.timeline import timeline_of
from wych.report.verdict import Score, verdict_on


@cache
def _environment() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined  # Most jobs never make a page.

    environment = Environment(
        loader=PackageLoader("wych.report"),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=StrictUndefined,
    )
    environment.filters.update(share=words.share, number=words.number, name=words.name, prose=words.prose)
    environment.globals.update(
        count=words.count, Bar=Bar, Score=Score, boxes=changes.boxes, mistakes=mistakes, version=__version__
    )
    return environment


def render(result: Result, title: str = "", refresh: int | None = None) -> str:
    """Return the report on a result, as a whole HTML page.

    Parameters
    ----------
    result
        From `wych.evaluate` or `Job.result`.
    title
        The stream's name.
    refresh
        The seconds after which the page reloads itself.

    Examples
    --------
    >>> import wych
    >>> "No rows have come yet." in render(wych.Job().result())
    True
    """
    score = Score(result.summary)
    return (
        _environment()
        .get_template("report.html")
        .render(
            title=title,
            refresh=refresh,
            result=result,
            summary=result.summary,
            score=score,
            verdict=verdict_on(result, score),
            timeline=timeline_of(result),
            changes=changes.Changes(result),
        )
    )


def render_comparison(results: Mapping[str, Result], title: str = "") -> str:
    """Return a page with one table and one plot of several models' results on a stream, best first."""
    first = next(iter(results.values()))
    return (
        _environment()
        .get_template("comparison.html")
        .render(
            title=title,
            refresh=None,
            results=results,
            summary=first.summary,
            score=Score(first.summary),
            timeline=timeline_of(first, len(results)),
        )
    )


def framed(result: Result) -> str:
    """Return the report inside a frame, which keeps its styles and a notebook's apart."""
    frame = (
        '<iframe sandbox title="wych report" style="width:100%;height:44rem;border:0" srcdoc="{}"></iframe>'
    )
    return str(Markup(frame).format(render(result)))
