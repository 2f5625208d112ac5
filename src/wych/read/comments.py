"""The comment lines with which a text file may start."""

import re

from wych.read.limits import MAX_IDLE_LINES, too_many_idle_lines
from wych.read.lines import Chunk, LineBuffer

_MAX_BYTES = 64 << 20
_MARK = r'[ \t]*+"?(?:#|%|//|```)'  # Text that was pasted from Markdown has fences.
_PREAMBLE = re.compile(rf"(?:\s*\n|{_MARK}[^\n]*+\n)*+".encode())
_MAYBE_COMMENT = re.compile(_MARK)
_SURE_COMMENT = re.compile(rf"```|{_MARK}(?:[ #%/]|$)")


def may_be_comment(line: str) -> bool:
    return bool(_MAYBE_COMMENT.match(line))


def is_comment(line: str) -> bool:
    """Whether a line cannot be a row that only starts like a comment, as `#1042,paid` does."""
    return bool(_SURE_COMMENT.match(line))


def look_past_comments(buffer: LineBuffer, n_lines: int) -> tuple[Chunk, int]:
    """Give the first comment or blank lines with about `n_lines` after them, and how many they are."""
    start = buffer.look(n_lines)
    while (size := _preamble_size(start)) == len(start.data) and not buffer.is_last(start):
        last = start.data.rstrip().rpartition(b"\n")[2].decode()
        is_sure = not last or is_comment(last)
        if start.n_lines > MAX_IDLE_LINES and is_sure:
            raise too_many_idle_lines(buffer.line)
        if size >= _MAX_BYTES or start.n_lines > MAX_IDLE_LINES or (buffer.live and not is_sure):
            return start, start.n_lines
        wanted = min(4 * start.n_lines, MAX_IDLE_LINES) + n_lines
        start = buffer.look(wanted, at_least=start.n_lines + 1, n_bytes=_MAX_BYTES)
    if n_comments := start.data.count(b"\n", 0, size):
        start = buffer.look(n_comments + n_lines, at_least=n_comments + 1, n_bytes=size + (8 << 20))
    return start, n_comments


def _preamble_size(chunk: Chunk) -> int:
    return match.end() if (match := _PREAMBLE.match(chunk.data)) else 0
