"""The manual's build: `sphinx-build docs site`. The pages open from that folder, and need no network."""

project = "wych"
extensions = ["myst_parser"]
myst_heading_anchors = 4
smartquotes = False  # It would turn the two hyphens of an option into a dash.

html_theme = "furo"
html_title = "wych"
html_static_path = ["assets"]
html_css_files = ["tables.css"]
html_show_copyright = False

# Pages in order. A pattern stands for those that have not been named.
NAVIGATION = {
    "Start": "tutorial",
    "How to": """
        how-to/report how-to/alerts how-to/ask how-to/baseline how-to/drift how-to/novel-classes
        how-to/late-labels how-to/production how-to/serve how-to/kafka how-to/many-streams how-to/spark
        how-to/*
    """,
    "Reference": "reference/command reference/python reference/input-files reference/*",
    "How it works": "model benchmarks architecture",
    "The papers": "papers/index papers/elm papers/delm papers/*",
}


def add_navigation(app, page, source):
    """Add the sidebar to the first page here, so that the pages stay plain Markdown."""
    for caption, pages in NAVIGATION.items() if page == "index" else ():
        lines = ["```{toctree}", f":caption: {caption}", ":glob:", ":hidden:", *pages.split(), "```"]
        source[0] += "\n\n" + "\n".join(lines)


def setup(app):
    app.connect("source-read", add_navigation)
