"""Texts and tags as the tokens that `kernels.tokens` describes."""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from wych.columns.cells import parse_tags
from wych.kernels.hashing import hash_text, mix
from wych.kernels.jit import Floats, Indices, Ints, kernel
from wych.kernels.tokens import MAX_TOKEN, pack_tokens

TEXT_FLOATS, TAG_FLOATS = 128, 32
N_BUCKETS = 128
_MAX_WORDS = 2 * TEXT_FLOATS
_MAX_CHARACTERS = 32 * _MAX_WORDS  # The rest of a longer text is not even looked at.
_UNKNOWN, _SEPARATOR, _LETTER, _ALONE, _MARK = range(5)
_UNSPACED_SCRIPTS = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_BUCKETED_WORD = re.compile(r"[\u3040-\u9fff]|\w+")


def _class_of(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "M" or character in "\u200c\u200d":  # Joiners lie within Persian and Indic words.
        return _MARK
    if category[0] in "LN":
        return _ALONE if unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS) else _LETTER
    return _ALONE if category in ("So", "Sc") else _LETTER if character == "_" else _SEPARATOR


@cache
def _classes() -> NDArray[np.uint8]:
    """Each code point's class, filled in on first sight. Threads can only write the same value."""
    classes = np.zeros(0x110000, np.uint8)
    classes[:128] = [_class_of(chr(point)) for point in range(128)]
    return classes


def _code_points(text: str) -> Indices:
    points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    if not text.isascii():
        for point in set(points[_classes()[points] == _UNKNOWN].tolist()):
            _classes()[point] = _class_of(chr(point))
    return points


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text[:_MAX_CHARACTERS]).casefold()


@kernel()
def _find_words(points: Indices, classes: NDArray[np.uint8], at: int, stop: int, words: Ints) -> int:
    """Write each word's token, start and end into a row of `words`, and return their number."""
    n_words = 0
    while at < stop and n_words < len(words):
        first, start, bits = classes[points[at]], at, np.int64(points[at])
        at += 1
        if first in (_LETTER, _ALONE):
            while at < stop and (classes[points[at]] == _MARK or classes[points[at]] == first == _LETTER):
                bits = bits * 0x100000001B3 + points[at]
                at += 1
            words[n_words, 0], words[n_words, 1], words[n_words, 2] = (
                mix(int(bits), 0) % MAX_TOKEN + 1,
                start,
                at,
            )
            n_words += 1
    return n_words


@kernel()
def _pack_words(points: Indices, classes: NDArray[np.uint8], ends: Ints, words: Ints, out: Floats) -> None:
    for row in range(len(out)):
        n_words = _find_words(points, classes, ends[row - 1] if row else 0, ends[row], words)
        for at in range(out.shape[1]):
            second = words[2 * at + 1, 0] if 2 * at + 1 < n_words else 0
            out[row, at] = words[2 * at, 0] + second * (MAX_TOKEN + 1) if 2 * at < n_words else np.nan


def pack_texts(texts: Sequence[str]) -> Floats:
    """The tokens of each text's first words, in order, with shape (n_texts, TEXT_FLOATS)."""
    folded = list(map(_folded, texts))
    ends = np.fromiter(map(len, folded), np.int64, len(folded)).cumsum()
    out, words = np.empty((len(texts), TEXT_FLOATS)), np.empty((_MAX_WORDS, 3), np.int64)
    _pack_words(_code_points("".join(folded)), _classes(), ends, words, out)
    return out


def words_of(text: str) -> dict[int, str]:
    """A text's distinct words, by token.

    >>> list(words_of("Déjà vu, déjà VU: 你好").values())
    ['déjà', 'vu', '你', '好']
    """
    text, words = _folded(text), np.empty((_MAX_WORDS, 3), np.int64)
    n_words = _find_words(_code_points(text), _classes(), 0, len(text), words)
    return {token: text[start:end] for token, start, end in words[:n_words].tolist()}


def count_words(text: str) -> float:
    """Roughly how many words a text has. Where a script has no spaces, two characters make one."""
    n_unspaced = 0 if text.isascii() else np.count_nonzero(_classes()[_code_points(text)] == _ALONE)
    return len(text.split()) + n_unspaced / 2


@lru_cache(maxsize=1 << 14)
def _tag_token(tag: str) -> int:
    return hash_text(unicodedata.normalize("NFKC", tag)) % MAX_TOKEN + 1


def tags_of(text: str) -> dict[int, str]:
    """The distinct tags of a list's text, by token. Any other text is one tag."""
    tags = parse_tags(text)
    stripped = (tag[:200].strip() for tag in ([text] if tags is None else tags))
    return {_tag_token(tag): tag for tag in stripped if tag}


def pack_tags(texts: Sequence[str]) -> Floats:
    """The tokens of each list, sorted, with shape (n_lists, TAG_FLOATS)."""
    out = np.empty((len(texts), TAG_FLOATS))
    for text, row in zip(texts, out, strict=True):
        pack_tokens(sorted(tags_of(text)), row)
    return out


def bucket_texts(texts: Sequence[str]) -> Floats:
    """Mark the buckets into which each text's words hash, for models saved in formats 1 and 2."""
    out = np.zeros((len(texts), N_BUCKETS))
    for text, row in zip(texts, out, strict=True):
        words = set(_BUCKETED_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))
        row[[zlib.crc32(word.encode()) % N_BUCKETS for word in words]] = 1.0
    return out
