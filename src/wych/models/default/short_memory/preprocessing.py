"""Turn raw rows into the scaled columns that the learners see.

A column is a squashed number, the flag of a common category, the flag of a gap, or the sine or cosine
of a part of the calendar. A gap in a number is imputed as what the row's other numbers imply.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from wych.core.layout import PERIODS, Layout
from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Indices, Ints, Singles, kernel
from wych.kernels.scales import ABSURD, column_scales, squash_lanes
from wych.kernels.simd import (
    LANES,
    load,
    padded,
    splat,
    store,
    total,
    zeros,
)

_SAMPLE = 384
_FLAG = 1.4
_FLAGS_EACH = 20
_FLAGS_SHARED = 64  # among the categorical features, if that gives each more
_MOST_COLUMNS = 1024
_MOST_IMPUTED = 128
_TELLING = 3.0
_IMPUTATION_SHRINK = 0.1
_IMPUTATION_SWEEPS = 3


class RobustEncoder(NamedTuple):
    """The columns come in this order: numbers, categories, gaps, cycles, then a constant 1."""

    numbers: Indices  # their features
    centres: Floats
    inverse_scales: Floats
    categories: Indices  # their features
    category_values: Floats
    gaps: Indices  # the numbers whose gaps are flagged, by column
    cycles: Indices  # the parts of the calendar, which take two columns each
    frequencies: Floats
    imputation: Singles  # (n_numbers or 0, width) a number from the others and the constant
    open_ended: Indices  # features with more categories than get a column
    absent: Indices  # the last row's gaps by column, and at the end their number


def n_columns(encoder: RobustEncoder) -> int:
    """Without the constant."""
    return len(encoder.numbers) + len(encoder.categories) + len(encoder.gaps) + 2 * len(encoder.cycles)


def column_features(encoder: RobustEncoder) -> Ints:
    """The feature behind each column but the constant."""
    parts = encoder.numbers, encoder.categories, encoder.numbers[encoder.gaps], encoder.cycles.repeat(2)
    return np.concatenate(parts).astype(np.int64)


def _common_categories(cells: Floats, most: int) -> tuple[Floats, bool]:
    """The categories that get a column, and whether others are left over."""
    kinds, counts = np.unique(np.fmax(cells, -1), return_counts=True)
    order = np.argsort(-counts, kind="stable")
    if len(kinds) <= 2:
        return kinds[order[1:]], False
    common = order[:most]
    if len(kinds) > most:
        common = common[counts[common] > max(len(cells) / 1000, 2)]
    return kinds[common], len(kinds) > most


def fit_encoder(
    values: Floats, targets: Singles, layout: Layout, rng: np.random.Generator, imputes_ahead: bool = True
) -> RobustEncoder:
    """Fit to stored rows. Constant features get no column."""
    kinds = np.array(
        [feature.categorical + 2 * (not feature.is_scalar or feature.is_calendar) for feature in layout],
        np.int64,
    )
    rows = rng.integers(len(values), size=_SAMPLE) if len(values) > _SAMPLE else slice(None)
    numbers, centres, inverse_scales = column_scales(values, np.flatnonzero(kinds == 0), values[rows])
    most = max(_FLAGS_EACH, _FLAGS_SHARED // max((kinds == 1).sum(), 1))
    found = {feature: _common_categories(values[:, feature], most) for feature in np.flatnonzero(kinds == 1)}
    # A part of the calendar that the newer rows do not cover would only tell them from the older sample.
    newer = values[len(values) // 8 :]
    cycles = [
        at for at, feature in enumerate(layout) if feature.is_calendar and feature.comes_round(newer[:, at])
    ]
    encoder = RobustEncoder(
        numbers=numbers.astype(np.uint32),
        centres=centres,
        inverse_scales=inverse_scales,
        categories=np.repeat(np.array(list(found), np.uint32), [len(common) for common, _ in found.values()]),
        category_values=np.concatenate([np.zeros(0), *(common for common, _ in found.values())]),
        gaps=np.zeros(0, np.uint32),
        cycles=np.array(cycles, np.uint32),
        frequencies=np.array([2 * np.pi / PERIODS[layout[at].part] for at in cycles]),
        imputation=zeros((0, LANES)),
        open_ended=np.array([feature for feature, (_, more) in found.items() if more], np.uint32),
        absent=zeros(len(numbers) + 1, np.uint32),
    )
    if n_columns(encoder) > _MOST_COLUMNS:
        encoder = _narrowed(encoder, values[-4 * _SAMPLE :], targets[-4 * _SAMPLE :])
    spaced = slice(None, None, len(values) // (2 * _SAMPLE) + 1)
    return _with_gaps(encoder, values[spaced], targets[spaced], imputes_ahead)


def _association(Z: Singles, targets: Singles) -> Floats:
    """How much each column's mean differs between groups of targets, in standard deviations above chance."""
    centred = Z - Z.mean(axis=0)
    groups = np.searchsorted(np.unique(np.quantile(targets, np.linspace(0, 1, 17), method="lower")), targets)
    members = (groups == np.arange(groups.max() + 1)[:, None]).astype(np.float32)
    between = ((members @ centred) ** 2 / (members.sum(axis=1, keepdims=True) + 1)).sum(axis=0)
    freedom = max(len(members) - 1, 1)
    return (between / (centred.var(axis=0) + 1e-6) - freedom) / np.sqrt(2 * freedom)


def _narrowed(encoder: RobustEncoder, values: Floats, targets: Singles) -> RobustEncoder:
    """Keep the columns whose mean differs most between groups of targets."""
    Z = encode_all(encoder, values)[:, : n_columns(encoder)]
    kept = np.zeros(Z.shape[1], bool)
    kept[np.argsort(-_association(Z, targets), kind="stable")[: _MOST_COLUMNS // 2]] = True
    numbers, categories, _ = np.split(kept, np.cumsum([len(encoder.numbers), len(encoder.categories)]))
    return encoder._replace(
        numbers=encoder.numbers[numbers],
        centres=encoder.centres[numbers],
        inverse_scales=encoder.inverse_scales[numbers],
        categories=encoder.categories[categories],
        category_values=encoder.category_values[categories],
    )


def _with_gaps(
    encoder: RobustEncoder, sample: Floats, targets: Singles, imputes_ahead: bool
) -> RobustEncoder:
    """Flag the gaps that tell of the target, and learn to impute."""
    n_numbers, n_flags = len(encoder.numbers), len(encoder.categories)
    has_gaps = bool(np.isnan(sample.min(axis=0)[encoder.numbers]).any())
    can_impute = 0 < n_numbers <= _MOST_IMPUTED
    if not (has_gaps or (imputes_ahead and can_impute)):
        return encoder
    Z = encode_all(encoder._replace(gaps=np.arange(n_numbers * has_gaps, dtype=np.uint32)), sample)
    present = None
    if has_gaps:
        present = (Z[:, n_numbers + n_flags : 2 * n_numbers + n_flags] == 0).astype(np.float32)
        telling = (present.mean(axis=0) < 0.98) & (_association(present, targets) > _TELLING)
        encoder = encoder._replace(gaps=np.flatnonzero(telling).astype(np.uint32))
    if can_impute:
        encoder = encoder._replace(imputation=_fit_imputation(Z[:, :n_numbers], present, n_columns(encoder)))
    return encoder


def _fit_imputation(numbers: Singles, present: Singles | None, constant: int) -> Singles:
    """Regress each number on the others and on the column `constant`. Without `present`, all are."""
    n_rows, n_numbers = numbers.shape
    pairs = np.full((n_numbers, n_numbers), np.float32(n_rows)) if present is None else present.T @ present
    means = np.ones(n_rows, np.float32) @ numbers / np.maximum(pairs.diagonal(), 1)
    centred = numbers - means if present is None else (numbers - means) * present
    covariance = (centred.T @ centred).astype(np.float64) / (pairs + 4)
    # Pairs are counted on different rows, so shrink enough to stay positive definite.
    absent = 1 - pairs.trace() / numbers.size
    shrink = _IMPUTATION_SHRINK + 2 * (n_numbers / n_rows) ** 0.5 * absent + n_numbers / n_rows
    covariance.flat[:: n_numbers + 1] = covariance.diagonal() * (1 + shrink) + 1e-3
    _, precision, failed = lapack.dposv(covariance, np.eye(n_numbers))
    if failed:
        return zeros((0, LANES))
    imputation = zeros((n_numbers, padded(constant + 1)))
    imputation[:, :n_numbers] = np.eye(n_numbers) - precision / precision.diagonal()[:, None]
    imputation[:, constant] = means - imputation[:, :n_numbers] @ means
    return imputation


@kernel()
def encode(encoder: RobustEncoder, row: Floats, z: Singles) -> None:
    """Write a row's columns, with zeros to the end of the last lanes."""
    n_numbers, n_categories = len(encoder.numbers), len(encoder.categories)
    first_cycle = n_numbers + n_categories + len(encoder.gaps)
    constant = first_cycle + 2 * len(encoder.cycles)
    for first in range(0, constant + 1, LANES):
        store(z, first, splat(0.0))
    n_absent = 0
    for column in range(n_numbers):
        scaled = (row[encoder.numbers[column]] - encoder.centres[column]) * encoder.inverse_scales[column]
        if abs(scaled) < ABSURD:
            z[column] = scaled
        else:
            encoder.absent[n_absent] = column
            n_absent += 1
    for first in range(0, n_numbers, LANES):
        store(z, first, squash_lanes(load(z, first)))
    flags = z[n_numbers:]
    for column in range(n_categories):
        cell = row[encoder.categories[column]]
        flags[column] = _FLAG * ((cell if cell == cell else -1) == encoder.category_values[column])
    for cycle in range(len(encoder.cycles)):
        angle = np.float32(row[encoder.cycles[cycle]] * encoder.frequencies[cycle])
        if angle >= 0:
            z[first_cycle + 2 * cycle], z[first_cycle + 2 * cycle + 1] = (
                _FLAG * np.sin(angle),
                _FLAG * np.cos(angle),
            )
    z[constant], encoder.absent[-1] = 1, n_absent
    if n_absent == 0:
        return
    gap = 0
    for column in encoder.absent[:n_absent]:
        while gap < len(encoder.gaps) and encoder.gaps[gap] < column:
            gap += 1
        if gap < len(encoder.gaps) and encoder.gaps[gap] == column:
            flags[n_categories + gap] = _FLAG
    if len(encoder.imputation):
        for _ in range(min(n_absent, _IMPUTATION_SWEEPS)):  # Gauss-Seidel towards the conditional mean.
            for column in encoder.absent[:n_absent]:
                sums = splat(0.0)
                for first in range(0, encoder.imputation.shape[1], LANES):
                    sums += load(encoder.imputation, (column, first)) * load(z, first)
                z[column] = min(max(total(sums), -50), 50)


@kernel()
def rare_categories(encoder: RobustEncoder, row: Floats, keys: Indices) -> int:
    """Hash the row's categories that have no column of their own, and return their number."""
    found = 0
    for feature in encoder.open_ended:
        matches = 0
        for column in range(len(encoder.categories)):
            matches += (encoder.categories[column] == feature) & (
                encoder.category_values[column] == row[feature]
            )
        if matches == 0 and row[feature] >= 0:
            keys[found] = mix(int(row[feature]), feature)
            found += 1
    return found


@kernel()
def _encode_rows(encoder: RobustEncoder, values: Floats, Z: Singles) -> None:
    for row in range(len(values)):
        encode(encoder, values[row], Z[row])


def encode_all(encoder: RobustEncoder, values: Floats) -> Singles:
    Z = zeros((len(values), padded(n_columns(encoder) + 1)))
    _encode_rows(encoder, np.ascontiguousarray(values), Z)
    return Z
