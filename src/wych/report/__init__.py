"""A job's result as one HTML page, which needs no network and runs no script."""

from wych.report.page import framed, render, render_comparison

__all__ = ["framed", "render", "render_comparison"]
