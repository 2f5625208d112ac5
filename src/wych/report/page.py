"""Fill the templates. Everything that they print is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from wych.job.result import Result

_TEMPLATES = Environment(loader=PackageLoader("wych.report"), autoescape=True, undefined=StrictUndefined)


def render(result: Result, title: str = "Report") -> str:
    """Return the report on a result, as a whole HTML page."""
    return _TEMPLATES.get_template("report.html").render(title=title, summary=result.summary)


def framed(result: Result) -> str:
    """Return the report inside a frame, which keeps its styles and a notebook's apart."""
    frame = (
        '<iframe sandbox title="wych report" srcdoc="{}" style="width:100%;height:44rem;border:0"></iframe>'
    )
    return Markup(frame).format(render(result))
