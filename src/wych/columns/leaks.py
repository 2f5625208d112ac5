"""Find columns that give the target away."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from math import isnan

import numpy as np
from numpy.typing import NDArray

from wych.columns.cells import parents, parse_tags
from wych.columns.notation import DEFAULT_NOTATION
from wych.columns.parsers import parser_for
from wych.columns.table import Table
from wych.columns.text import count_words, tags_of, words_of
from wych.columns.times import calendar, parse_time, zone_offsets

_FEWEST_ROWS = 50
_LEAST_CHANCE = 20
_FEW_CLASSES = 20  # Among more, a word for each would fit by chance.
_PAST_NUMBERS = 1e290  # where words are put, in the order of their codes


def find_leaks(
    table: Table, targets: NDArray[np.float64], are_classes: bool, ignored: Collection[str]
) -> list[str]:
    """Name the columns by which rows can be sorted so that neighbours nearly always share a target.

    `targets` holds class numbers or amounts for the first rows, with NaN for none.
    """
    rows = np.flatnonzero(~np.isnan(targets))
    if len(rows) < _FEWEST_ROWS:
        return []
    # Ranks, so that a few huge amounts do not decide.
    scores = (
        targets[rows] if are_classes else np.searchsorted(np.sort(targets[rows]), targets[rows])
    ).astype(np.int16)

    def roughness(ordered: NDArray[np.int16]) -> NDArray[np.int64]:
        steps = np.abs(np.diff(ordered))
        return np.count_nonzero(steps, axis=-1) if are_classes else steps.sum(axis=-1)

    shuffle = np.random.default_rng(0).permutation(len(rows))  # Ties must not keep the stream's order.
    n_borders = np.count_nonzero(np.bincount(scores)) - 1 if are_classes else len(rows)
    if (chance := roughness(scores[shuffle]) - n_borders) < _LEAST_CHANCE:
        return []
    # Where the target seldom changes from row to row, any clock would seem to give it away.
    allowed = n_borders + min(0.05 * chance, 0.5 * (roughness(scores) - n_borders))
    columns = table.numbers.T[:, rows[shuffle]]
    codes = table.codes.T[:, rows[shuffle]]
    columns[table.coded] = np.where(codes, codes * _PAST_NUMBERS, columns[table.coded])
    derived = list(_derived_keys(table[rows[shuffle]], scores[shuffle] if are_classes else None))
    names = [*table.names, *(name for name, _ in derived)]
    keys = np.vstack([columns, *(key for _, key in derived)])
    leaking = roughness(scores[shuffle][keys.argsort(kind="stable")]) < allowed
    found = {names[at] for at in np.flatnonzero(leaking)}
    return sorted(name for name in found if not any(outer in ignored for outer in (name, *parents(name))))


def _derived_keys(
    table: Table, classes: NDArray[np.int16] | None
) -> Iterator[tuple[str, NDArray[np.float64]]]:
    """What the model would take from columns of times, text and tags, as keys to sort the rows by."""
    for at, name in enumerate(table.names):
        words = (
            [word for word in table.words_in(at)[1][:20] if isinstance(word, str)]
            if at in table.coded
            else []
        )
        notation = table.notations.get(name, DEFAULT_NOTATION)
        parser = parser_for("time", (), notation)
        n_times = sum(not isnan(parse_time(word.strip(), notation.date_order)) for word in words)
        if table.declared.get(name) == "time" or 2 * n_times > len(words):
            seconds, offsets = parser.column_moments(table, at).T
            local = seconds + (
                zone_offsets(seconds, notation.zone) if notation.zone else np.nan_to_num(offsets)
            )
            yield from ((name, key) for key in (seconds, *calendar(local, 3)))
        elif classes is not None and classes.max() < _FEW_CLASSES and words:
            are_tags = any(map(parse_tags, words))
            if are_tags or sum(map(count_words, words)) >= 2 * len(words):
                split = tags_of if are_tags else words_of
                tokens = [split(cell) if isinstance(cell, str) else {} for cell in table.column(at)]
                yield name, _telling_words(tokens, classes)


def _telling_words(tokens: Sequence[Collection[int]], classes: NDArray[np.int16]) -> NDArray[np.float64]:
    """Find the one word that best marks each class, and key each row by which of those it holds."""
    overall = Counter(chain.from_iterable(tokens))
    key = np.zeros(len(tokens))
    for number in np.unique(classes).tolist():
        members = np.flatnonzero(classes == number).tolist()
        within = Counter(chain.from_iterable(tokens[row] for row in members))
        overlaps = {token: n / (overall[token] + len(members) - n) for token, n in within.items()}
        best = max(overlaps, key=overlaps.__getitem__, default=0)
        key = 2 * key + [best in row for row in tokens]
    return key
