site_name: wych
site_description: Learn from data that keeps arriving and keeps changing.
strict: true
use_directory_urls: false  # so that the built pages also open from a folder

theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from the network.

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - tutorial.md
  - How to:
      - how-to/report.md
      - how-to/drift.md
      - how-to/novel-classes.md
      - how-to/late-labels.md
      - how-to/production.md
      - how-to/serve.md
      - how-to/kafka.md
      - how-to/many-streams.md
      - how-to/spark.md
      - how-to/from-river-or-moa.md
  - Reference:
      - reference/command.md
      - reference/python.md
      - reference/input-files.md
      - reference/columns.md
      - reference/events.md
      - reference/saved-files.md
  - model.md
  - benchmarks.md
  - The papers:
      - papers/index.md
      - papers/elm.md
      - papers/delm.md
      - papers/cncbm.md
      - papers/selm.md
  - architecture.md
