"""Raw rows to the finite, scaled inputs that the papers' models assume."""

from typing import NamedTuple, Self

import numpy as np

from wych.core.layout import Layout, token_spans
from wych.core.state import Stateful, Tree, as_tree, from_tree
from wych.errors import DataError
from wych.kernels.hashing import mix
from wych.kernels.jit import Bools, Floats, Ints, Singles, kernel
from wych.kernels.tokens import MAX_TOKEN, TOKEN_BITS

NUMBER, LEVEL, SIGN, BUCKET = range(4)
N_BUCKETS = 128  # of a column of words or tags. Fewer lose accuracy, and more dilute the other columns.
MAX_LEVELS = 48  # A feature's first categories get an input each.
N_SIGNS = 8  # Once it has more, it also gets this many hashed signs.
SETTLED = 8  # A centre or scale that rests on this many values outweighs a dirty one, and is final.
LINEAR, LIMIT = 3.0, 10.0  # Scaled values grow as a logarithm past the first, and stop at the second.


class Inputs(NamedTuple):
    """One entry for each input."""

    feature: Ints
    kind: Ints
    centre: Floats  # a number's median, a level's category, a sign's salt, or a bucket's number
    scale: Floats  # 0 until the number has varied; for a bucket, how many floats hold the tokens
    centre_support: Ints
    scale_support: Ints


def _blank(n_inputs: int) -> Inputs:
    return Inputs(*(np.zeros(n_inputs, dtype) for dtype in ["i8", "i8", "f8", "f8", "i8", "i8"]))


@kernel()
def _encode(values: Floats, feature: Ints, kind: Ints, centre: Floats, scale: Floats, out: Singles) -> None:
    for row in range(len(values)):
        for at in range(len(feature)):
            value, result = values[row, feature[at]], 0.0
            if np.isnan(value) or kind[at] == BUCKET:
                pass
            elif kind[at] == LEVEL:
                result = 1.0 if value == centre[at] else 0.0
            elif kind[at] == SIGN:
                result = (2 * (mix(int(value), int(centre[at])) & 1) - 1) / N_SIGNS**0.5
            elif scale[at] > 0:
                result = (value - centre[at]) / scale[at]
                if abs(result) > LINEAR:
                    result = np.copysign(min(LINEAR + np.log(abs(result) - LINEAR + 1), LIMIT), result)
            out[row, at] = result
        for at in range(len(feature)):
            if kind[at] == BUCKET and centre[at] == 0:
                for packed in values[row, feature[at] : feature[at] + int(scale[at])]:
                    if packed > 0:
                        out[row, at + (int(packed) & MAX_TOKEN) % N_BUCKETS] = 1.0
                    if packed > MAX_TOKEN:
                        out[row, at + (int(packed) >> TOKEN_BITS) % N_BUCKETS] = 1.0


def median(values: Floats) -> float:
    """The lower median, which is one of the values and so cannot overflow."""
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])


def spread(values: Floats, centre: float) -> float:
    """The root mean square of the deviations that are not 0, with the largest 5% capped.

    Leaving out the zeros gives a rare flag the scale 1, where a z-score would blow it up.
    """
    with np.errstate(over="ignore"):
        gaps = np.sort(np.abs(values[values != centre] - centre))
    if not len(gaps):
        return 0.0
    cap = min(gaps[int(0.95 * (len(gaps) - 1))], np.finfo(float).max)
    return float(cap * np.sqrt(np.mean((np.minimum(gaps, cap) / cap) ** 2)))


def amount_scaling(amounts: Floats) -> tuple[float, float]:
    centre = median(amounts)
    return centre, spread(amounts, centre) or 1.0


def scale_amounts(amounts: Floats, centre: float, scale: float) -> Floats:
    """Give a column of targets, clipped far out so that no sum of them overflows."""
    with np.errstate(over="ignore"):
        return ((amounts - centre) / scale).clip(-1e12, 1e12)[:, None]


class Encoder(Stateful):
    """Scale numbers robustly, spell categories out, and hash tokens into buckets. A missing value becomes 0.

    An input keeps its place and meaning as later ones are added, so that what a model has summed
    or stored stays valid: it was 0 in all the earlier rows.
    """

    def __init__(self) -> None:
        self._take(_blank(0))

    def _take(self, inputs: Inputs) -> None:
        self.inputs, self.width = inputs, len(inputs.feature)
        ends = inputs.feature + np.where(inputs.kind == BUCKET, inputs.scale, 1)
        self._n_features = int(ends.max(initial=0))

    def encode(self, values: Floats) -> Singles:
        if values.shape[1] < self._n_features:
            raise DataError("the model was fitted on more columns than it has", cure="Use a backup.")
        out = np.empty((len(values), self.width), np.float32)
        _encode(values, *self.inputs[:4], out)
        return out

    def observed(self, values: Floats) -> Bools:
        """Which inputs of each row come from a cell that has a value."""
        return ~np.isnan(values[:, self.inputs.feature])

    def extend(self, values: Floats, layout: Layout) -> None:
        """Add inputs for these rows' new features and categories, and firm up unsettled scales."""
        known = set(self.inputs.feature.tolist())
        added: list[tuple[int, int, float]] = []
        spans = dict(token_spans(layout))
        for at, feature in enumerate(layout):
            if feature.categorical:
                added += self._new_levels(at, values[:, at])
            elif at in spans and at not in known:
                added += [(at, BUCKET, bucket) for bucket in range(N_BUCKETS)]
            elif at not in known and feature.kind in ("number", "calendar"):
                added.append((at, NUMBER, 0.0))
        if added:
            more = _blank(len(added))
            more.feature[:], more.kind[:], more.centre[:] = zip(*added, strict=True)
            more.scale[:] = [spans.get(at, at) - at for at, _, _ in added]
            self._take(Inputs._make(map(np.concatenate, zip(self.inputs, more, strict=True))))
        self._settle(values)

    def _new_levels(self, feature: int, cells: Floats) -> list[tuple[int, int, float]]:
        levels = self.inputs.centre[self.inputs.feature == feature]
        if len(levels) > MAX_LEVELS:
            return []
        unknown = cells[(cells != levels[:, None]).all(axis=0) & ~np.isnan(cells)]
        if not len(unknown):
            return []
        fresh, counts = np.unique(unknown, return_counts=True)
        room = MAX_LEVELS - len(levels)
        added = [(feature, LEVEL, level) for level in fresh[np.argsort(-counts, kind="stable")[:room]]]
        return added + [(feature, SIGN, float(salt)) for salt in range(N_SIGNS) if len(fresh) > room]

    def _settle(self, values: Floats) -> None:
        feature, kind, centre, scale, centre_support, scale_support = self.inputs
        unsettled = np.flatnonzero((kind == NUMBER) & (scale_support < SETTLED))
        if not len(unsettled):
            return
        cells = values[:, feature[unsettled]]
        present = ~np.isnan(cells)
        recentre = present.sum(axis=0) >= centre_support[unsettled].clip(1)
        recentre &= centre_support[unsettled] < SETTLED
        rescale = (present & (cells != centre[unsettled])).sum(axis=0) >= scale_support[unsettled].clip(1)
        for place in np.flatnonzero(recentre | rescale):
            at, found = unsettled[place], cells[present[:, place], place]
            if recentre[place]:
                centre[at], centre_support[at] = median(found), len(found)
            scale[at], scale_support[at] = spread(found, centre[at]), np.count_nonzero(found != centre[at])

    def snapshot(self) -> Tree:
        return as_tree(self.inputs)

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        encoder, inputs = cls(), from_tree(_blank(len(tree["feature"])), tree)
        first, number = np.flatnonzero(inputs.kind == BUCKET), inputs.centre[inputs.kind == BUCKET]
        if (first[number == 0] + N_BUCKETS > len(inputs.kind)).any():
            raise DataError("the saved buckets of a text are incomplete", cure="Use a backup.")
        encoder._take(inputs._replace(feature=inputs.feature.clip(0)))
        return encoder
