"""Moved to `parsers`."""

from wych.columns.parsers import CellParser, parser_for

Reader, reader = CellParser, parser_for
