"""Fill the templates. Everything that they print is escaped."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from markupsafe import Markup

from wych import __version__
from wych.metrics.result import Result
from wych.report import alerts, changes, mistakes, verdict, words
from wych.report.charts import Bar
from wych.report.scorecard import MEASURES, Scorecard
from wych.report.timeline import timeline_of


@cache
def _environment() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined  # Most jobs never make a page.

    environment = Environment(
        loader=PackageLoader("wych.report"),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=StrictUndefined,
    )
    environment.filters.update(
        share=words.share, number=words.number, name=words.name, marked=words.marked, prose=words.prose
    )
    environment.globals.update(
        count=words.count,
        times=words.times,
        label_fates=words.label_fates,
        Bar=Bar,
        MEASURES=MEASURES,
        version=__version__,
    )
    environment.globals.update(alerts=alerts, boxes=changes.boxes, mistakes=mistakes, verdicts=verdict)
    return environment


def render(result: Result, title: str = "") -> str:
    """Return the report on a result, as a whole HTML page.

    Parameters
    ----------
    result
        From `wych.evaluate` or `Job.result`.
    title
        The stream's name.

    Examples
    --------
    >>> import wych
    >>> "No rows have come yet." in render(wych.Job().result())
    True
    """
    return (
        _environment()
        .get_template("report.html")
        .render(
            title=title,
            result=result,
            summary=result.summary,
            card=Scorecard(result.summary),
            timeline=timeline_of(result),
            changes=changes.Changes(result),
        )
    )


def ranked(results: Mapping[str, Result]) -> dict[str, Scorecard]:
    """Score several models' results on a stream, best first, by the measure that suits the first."""
    measure = next(iter(results.values())).summary["measure"]
    cards = {model: Scorecard(result.summary, measure) for model, result in results.items()}
    return dict(sorted(cards.items(), key=lambda item: item[1].measure.badness(item[1].figure)))


def render_comparison(results: Mapping[str, Result], title: str = "") -> str:
    """Return a page with one table and one plot of several models' results on a stream."""
    cards = ranked(results)
    best = next(iter(cards))
    return (
        _environment()
        .get_template("comparison.html")
        .render(
            title=title,
            results={model: results[model] for model in cards},
            cards=cards,
            summary=results[best].summary,
            card=cards[best],
            timeline=timeline_of(results[best], len(results)),
        )
    )


def framed(result: Result) -> str:
    """Return the report inside a frame, which keeps its styles and a notebook's apart."""
    frame = (
        '<iframe sandbox title="wych report" style="width:100%;height:44rem;border:0" srcdoc="{}"></iframe>'
    )
    return str(Markup(frame).format(render(result)))
