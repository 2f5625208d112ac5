"""Turn a raw row and its history into what the long-memory experts see: scaled numbers, and tokens.

A column keeps its scale for as long as that suits it, so that what the experts learned stays true.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wych.core.buffer import StreamArrays
from wych.core.layout import PERIODS, Layout, token_spans
from wych.core.state import grown
from wych.kernels.hashing import mix, mix_float
from wych.kernels.jit import Bools, Floats, Indices, Ints, Singles, kernel
from wych.kernels.pinned import Pinned
from wych.kernels.scales import ABSURD, are_whole, column_scales, squash_lanes
from wych.kernels.simd import LANES, convert, load, padded, prefetch, prefetch_line, store, zeros
from wych.kernels.tokens import unpack_tokens
from wych.models.default.cache import HISTORY_WIDTH, MAX_KEYS
from wych.models.default.history import CLASS_STEP, LAST, RESOLUTION, SPARSE_RATE, Keys
from wych.models.default.reservoir import Reservoir, compact, pack_history
from wych.models.default.targets import scaled_target, scaled_weight

BATCH_ROWS = 256
MAX_COMMON = 2048  # tokens

# How a column is read. A number gives its bin as a token, unless it equals the median.
(UNUSED, NUMBER, WHOLE, FEW, CATEGORY, CALENDAR) = range(6)
# WHOLE gives its exact value too, as it may be a code. FEW gives only that.

_KEY_SALT = 1 << 40
_AHEAD = 4  # rows that are fetched before they are needed
_SAMPLE = 512
_FEW_VALUES = 12
_BINS = 2.0  # to a unit of the squashed scale
_CALENDAR_BINS = {".hour": 24, ".weekday": 7, ".season": 12}
_COMMON_COUNT = 20
_EFFECT_SCALE = 3.0
_SETTLED_COUNT = 1000  # rows, after which a category's effect stays as it is
_MOST_SHIFT, _MOST_STRETCH = 4.0, 8.0  # past which a column is scaled anew


class Columns(NamedTuple):
    """A line for each column of the reservoir."""

    kinds: Ints
    places: Ints  # in `Batch.z`; a part of the calendar takes two
    centres: Floats  # for a part of the calendar, its period
    inverse_scales: Floats  # for a part of the calendar, its bins to a unit


class Vocabulary(NamedTuple):
    """The common tokens, numbered from 1 as they became so."""

    tokens: Indices  # (2 * MAX_COMMON,) a hash table
    numbers: Indices  # the same shape
    effects: Singles  # (MAX_COMMON,) by number: how far its rows' mean target is from the others'
    counts: Singles  # (MAX_COMMON,) the rows on which that rests


class Batch(NamedTuple):
    """Some rows, ready for the experts. A row that has arrived has no target, and gets outputs."""

    z: Singles  # (BATCH_ROWS, width) the history features, then the columns' scaled values
    tokens: Indices  # (BATCH_ROWS, most) This and the next two are described in `expert.Row`.
    common: Indices
    words: Indices
    sizes: Ints  # (BATCH_ROWS, 3) how many of each a row has
    targets: Singles  # (BATCH_ROWS,) class numbers or scaled amounts, or NaN
    weights: Singles  # (BATCH_ROWS,)


class Inputs(NamedTuple):
    columns: Columns
    numbers: Indices  # the columns that are read as such
    others: Indices  # and those of categories and of the calendar
    texts: Ints  # (n_texts, 3) the first column, the end, and whether the tokens have an order
    are_codes: Bools  # (n_columns,) Their tokens are odd, and never count as common.
    vocabulary: Vocabulary
    keys: Keys
    target_scale: Floats
    reservoir: Reservoir
    batch: Batch
    values: Floats  # working space, for a row's columns
    history: NDArray[np.int16]  # and for its history features


def blank_columns() -> Columns:
    return Columns(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0))


def blank_vocabulary() -> Vocabulary:
    return Vocabulary(*np.zeros((2, 2 * MAX_COMMON), np.uint32), *np.zeros((2, MAX_COMMON), np.float32))


def z_end(columns: Columns, before: int) -> int:
    """The first place that no column has ever had. The experts may still read that of a retired one."""
    return max(before, int(np.max(columns.places + 1 + (columns.kinds == CALENDAR), initial=HISTORY_WIDTH)))


def make_inputs(
    layout: Layout,
    columns: Columns,
    width: int,
    vocabulary: Vocabulary,
    keys: Keys,
    target_scale: Floats,
    reservoir: Reservoir,
    has_rare_class: bool = False,
) -> Inputs:
    spans = [
        (
            column := np.searchsorted(reservoir.features, first),
            column + end - first,
            layout[first].kind == "words",
        )
        for first, end in token_spans(layout)
    ]
    texts = np.array(spans, np.int64).reshape(-1, 3)
    # From a few frauds, an embedding would learn a card by heart. Its history shows how things stand.
    codes = keys.features[(keys.salts != 0) & (keys.rates == SPARSE_RATE) & (keys.features[:, 1] < 0), 0]
    are_codes = np.isin(reservoir.features, codes) & has_rare_class
    work = np.empty(len(reservoir.features)), np.empty(reservoir.history.shape[1], np.int16)
    return Inputs(
        columns,
        np.flatnonzero((columns.kinds > UNUSED) & (columns.kinds <= FEW)).astype(np.uint32),
        np.flatnonzero(columns.kinds > FEW).astype(np.uint32),
        texts,
        are_codes,
        vocabulary,
        keys,
        target_scale,
        reservoir,
        _blank_batch(columns, width, texts),
        *work,
    )


def _blank_batch(columns: Columns, width: int, texts: Ints) -> Batch:
    n_tokens = 2 * np.count_nonzero(columns.places) + MAX_KEYS + 1
    return Batch(
        z=zeros((BATCH_ROWS, padded(width))),
        tokens=np.empty((BATCH_ROWS, n_tokens), np.uint32),
        common=np.empty((BATCH_ROWS, n_tokens), np.uint32),
        words=np.empty((BATCH_ROWS, 4 * int(np.sum(texts[:, 1] - texts[:, 0]))), np.uint32),
        sizes=np.zeros((BATCH_ROWS, 3), np.int64),
        targets=np.zeros(BATCH_ROWS, np.float32),
        weights=np.zeros(BATCH_ROWS, np.float32),
    )


@np.errstate(all="ignore")
def fit_columns(
    before: Columns, free: int, layout: Layout, reservoir: Reservoir, rng: np.random.Generator
) -> Columns:
    """Give new columns places from `free` on. Scale those, and any whose values have moved far."""
    features = [layout[at] for at in reservoir.features.tolist()]
    columns = Columns._make(grown(array, (len(features),)).copy() for array in before)
    for column, feature in enumerate(features):
        if not feature.is_scalar:
            columns.kinds[column] = UNUSED
        elif not columns.places[column]:
            columns.places[column], free = free, free + 1 + feature.is_calendar
            if feature.is_calendar:
                period = PERIODS[feature.part]
                columns.kinds[column], columns.centres[column] = CALENDAR, period
                columns.inverse_scales[column] = _CALENDAR_BINS[feature.part] / period
            elif feature.categorical:
                columns.kinds[column] = CATEGORY
    numbers = np.array([at for at, one in enumerate(features) if one.is_scalar and one.kind == "number"], int)
    values = reservoir.rows()[0][-64 * _SAMPLE :]
    drawn = values[np.sort(rng.permutation(len(values))[:_SAMPLE])]
    numbers, centres, inverse_scales = column_scales(values, numbers, drawn)
    stretch = inverse_scales / columns.inverse_scales[numbers]
    shift = (centres - columns.centres[numbers]) * columns.inverse_scales[numbers]
    suits = (np.abs(np.log(stretch)) < np.log(_MOST_STRETCH)) & (np.abs(shift) < _MOST_SHIFT)
    anew = ~suits | (len(values) < _SAMPLE)
    numbers, cells = numbers[anew], np.sort(drawn[:, numbers[anew]], axis=0)
    columns.centres[numbers], columns.inverse_scales[numbers] = centres[anew], inverse_scales[anew]
    n_values = (cells[1:] > cells[:-1]).sum(axis=0) + 1
    columns.kinds[numbers] = np.where(are_whole(cells), np.where(n_values <= _FEW_VALUES, FEW, WHOLE), NUMBER)
    return columns


@kernel()
def _place_of(vocabulary: Vocabulary, token: int) -> int:
    place = token & (2 * MAX_COMMON - 1)
    while vocabulary.numbers[place] and vocabulary.tokens[place] != token:
        place = (place + 1) & (2 * MAX_COMMON - 1)
    return place


@kernel()
def _admit(
    vocabulary: Vocabulary, n_known: int, common: Indices, tokens: Indices, targets: Floats, sums: Floats
) -> None:
    """Number the `common` tokens that are new, and add up the rows and the targets of each number."""
    for token in common:
        place = _place_of(vocabulary, token)
        if not vocabulary.numbers[place] and n_known + 1 < MAX_COMMON:
            n_known += 1
            vocabulary.tokens[place], vocabulary.numbers[place] = token, n_known
    for at in range(len(tokens)):
        number = vocabulary.numbers[_place_of(vocabulary, tokens[at])]
        sums[0, number], sums[1, number] = sums[0, number] + 1, sums[1, number] + targets[at]


def extend_vocabulary(vocabulary: Vocabulary, tokens: Indices, targets: Floats) -> None:
    """Add the even tokens that are common in a sample. `targets` has one for each, and a mean near 0."""
    distinct, counts = np.unique(tokens, return_counts=True)
    places = np.flatnonzero((counts >= _COMMON_COUNT) & (distinct % 2 == 0))
    common, sums = distinct[places[np.argsort(-counts[places], kind="stable")]], np.zeros((2, MAX_COMMON))
    _admit(vocabulary, int(vocabulary.numbers.max()), common, tokens, targets, sums)
    moves = (sums[0] > vocabulary.counts) & (vocabulary.counts < _SETTLED_COUNT) & (np.arange(MAX_COMMON) > 0)
    vocabulary.effects[moves] = (_EFFECT_SCALE * sums[1] / (sums[0] + _COMMON_COUNT))[moves]
    vocabulary.counts[moves] = sums[0, moves]


@kernel()
def _value_token(value: float, salt: int) -> Any:
    return np.uint32(mix_float(value, salt) << 1)


@kernel()
def _word_token(word: int, previous: int, feature: int) -> Any:
    """The token of a word or, if `previous` is not 0, of a pair."""
    return np.uint32(mix(np.int64(previous) << 24 | word, feature) << 1 | (previous > 0))


@kernel()
def _scale_columns(inputs: Inputs, values: Floats, z: Singles) -> None:
    (kinds, places, centres, inverse_scales), vocabulary = inputs.columns, inputs.vocabulary
    for column in inputs.numbers:
        scaled = (values[column] - centres[column]) * inverse_scales[column]
        z[np.uint32(places[column])] = scaled if abs(scaled) < ABSURD else 0
    for first in range(HISTORY_WIDTH, len(z), LANES):
        store(z, first, squash_lanes(load(z, first)))
    for column in inputs.others:
        value, place = values[column], np.uint32(places[column])
        if kinds[column] == CALENDAR:
            angle = np.float32(value * (2 * np.pi) / centres[column])
            z[place], z[place + 1] = (np.sin(angle), np.cos(angle)) if value >= 0 else (0, 0)
        else:
            token = _value_token(value, inputs.reservoir.features[column]) + inputs.are_codes[column]
            z[place] = vocabulary.effects[vocabulary.numbers[_place_of(vocabulary, token)]]


@kernel()
def _column_tokens(inputs: Inputs, values: Floats, z: Singles, tokens: Indices) -> int:
    """Write the columns' tokens, and return their number. Each is written before it is known to count."""
    (kinds, places, centres, inverse_scales), features, n_tokens = (
        inputs.columns,
        inputs.reservoir.features,
        0,
    )
    for column in inputs.numbers:
        kind, value = kinds[column], values[column]
        is_usual, is_missing = value == centres[column], np.isnan(value)
        if kind != FEW:
            size = np.rint(z[np.uint32(places[column])] * _BINS)
            tokens[np.uint32(n_tokens)] = _value_token(size, -1 - features[column])
            n_tokens += not (is_usual | is_missing)
        if kind != NUMBER or is_missing:
            tokens[np.uint32(n_tokens)] = _value_token(value, features[column]) + inputs.are_codes[column]
            n_tokens += not is_usual
    for column in inputs.others:
        value = (
            np.floor(values[column] * inverse_scales[column]) if kinds[column] == CALENDAR else values[column]
        )
        tokens[np.uint32(n_tokens)] = _value_token(value, features[column]) + inputs.are_codes[column]
        # A cycle that has not come round would hold part of the bias, and take it away once it has.
        n_tokens += not (kinds[column] == CALENDAR and value < 0)
    return n_tokens


@kernel(inline=False)
def _encode(
    pinned: Pinned[Inputs], values: Floats, history: NDArray[np.int16], at: int, with_tokens: bool
) -> None:
    inputs = pinned.state
    z, tokens, common = inputs.batch.z[at], inputs.batch.tokens[at], inputs.batch.common[at]
    for first in range(0, len(history), LANES):
        store(z, first, convert(load(history, first)) * (1 / RESOLUTION))
    _scale_columns(inputs, values, z)
    if not with_tokens:
        return
    n_tokens, n_common = _column_tokens(inputs, values, z, tokens), 0
    for key in range(len(history) // LANES if inputs.keys.by_class[0] else 0):
        tokens[n_tokens] = _value_token(z[key * LANES + LAST] * CLASS_STEP, _KEY_SALT + key)
        n_tokens += z[key * LANES + LAST] > 0
    for token in tokens[:n_tokens]:
        common[n_common] = inputs.vocabulary.numbers[_place_of(inputs.vocabulary, token)]
        n_common += common[n_common] > 0
    sizes = inputs.batch.sizes[at]
    sizes[0], sizes[1], sizes[2] = n_tokens, n_common, 0
    for text in range(len(inputs.texts)):
        first, words = inputs.texts[text, 0], inputs.batch.words[at, sizes[2] :]
        n_words = unpack_tokens(values[first : inputs.texts[text, 1]], words)
        n_pairs, feature = max(n_words - 1, 0) * inputs.texts[text, 2], inputs.reservoir.features[first]
        for place in range(n_pairs):
            words[n_words + place] = _word_token(words[place + 1], words[place], feature)
        for place in range(n_words):
            words[place] = _word_token(words[place], 0, feature)
        sizes[2] += n_words + n_pairs


@kernel()
def _set_label(inputs: Inputs, at: int, target: float, weight: float) -> None:
    inputs.batch.targets[at] = np.nan if np.isnan(target) else scaled_target(inputs.target_scale, target)
    inputs.batch.weights[at] = scaled_weight(inputs.target_scale, weight)


@kernel()
def encode_records(
    pinned: Pinned[Inputs],
    buffer: Pinned[StreamArrays],
    with_tokens: bool,
    with_labelled: bool,
    start: int,
    stop: int,
) -> None:
    """Fill the batch with a row for each of at most BATCH_ROWS records, or only for those that arrive."""
    inputs, (records, pending) = pinned.state, buffer.state
    for record in range(start, stop):
        slot = records.slot[record]
        if with_labelled or np.isnan(records.target[record]):
            compact(inputs.reservoir.features, pending.values[slot], inputs.values)
            pack_history(pending.cache[slot], records.row[record], inputs.keys.first_rows, inputs.history)
            _encode(pinned, inputs.values, inputs.history, record - start, with_tokens != 0)
        _set_label(inputs, record - start, records.target[record], records.weight[record])


@kernel()
def encode_stored(pinned: Pinned[Inputs], rows: Ints, with_tokens: bool) -> None:
    """Fill the batch with at most BATCH_ROWS rows of the reservoir."""
    reservoir = pinned.state.reservoir
    for at in range(len(rows)):
        coming = rows[min(at + _AHEAD, len(rows) - 1)]
        prefetch_line(reservoir.values, coming)
        prefetch_line(reservoir.history, coming)
        prefetch(reservoir.targets, coming)
        prefetch(reservoir.weights, coming)
        _encode(pinned, reservoir.values[rows[at]], reservoir.history[rows[at]], at, with_tokens)
        _set_label(pinned.state, at, reservoir.targets[rows[at]], reservoir.weights[rows[at]])
