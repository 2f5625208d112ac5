"""The simple rules that a model must beat. They get each label as late as the model does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wych.core.layout import Layout
from wych.kernels.hashing import mix
from wych.kernels.jit import Floats, Ints, kernel

LAST, USUAL, TOTAL, COUNT = range(4)

_SAMPLE_SIZE = 255  # amounts from which the median is taken
_MOST_KEYS = 4
_FEWEST_CELLS, _MOST_CELLS = 1 << 10, 1 << 18
_PROBES = 8
_KEEP = 0.999  # of a key's past losses, at each label


class Rules(NamedTuple):
    seen: Floats  # (n_classes,) the weight of each class
    past: Floats  # (4,) the LAST label, the USUAL one (majority or mean), their TOTAL weight and COUNT
    sample: Floats  # (_SAMPLE_SIZE,) a reservoir of amounts, in order; empty for classes
    keys: Ints  # (n_keys, 2) the features of each key; twice the same for a single column
    key_losses: Floats  # (n_keys,) what each key's last label has lately cost
    tags: Ints  # (n_cells,) a hash table of the keys' values, with 0 for a free cell
    labels: Floats  # (n_cells,) the last label of each


def empty_rules(regression: bool, n_classes: int = 0, n_keys: int = 0, n_cells: int = 0) -> Rules:
    return Rules(
        seen=np.zeros(n_classes),
        past=np.array([np.nan, np.nan, 0.0, 0.0]),
        sample=np.zeros(_SAMPLE_SIZE if regression else 0),
        keys=np.zeros((n_keys, 2), np.int64),
        key_losses=np.zeros(n_keys),
        tags=np.zeros(n_cells, np.int64),
        labels=np.zeros(n_cells),
    )


def with_keys(rules: Rules, keys: Sequence[Sequence[str]], layout: Layout) -> Rules:
    """Follow these keys, each one column or two, and make room for more of their values."""
    features = {f.column: at for at, f in reversed(list(enumerate(layout))) if f.is_scalar}
    features |= {f.name: at for at, f in enumerate(layout) if f.is_scalar}  # such as a time's weekday
    pairs = [[features[key[0]], features[key[-1]]] for key in keys if features.keys() >= set(key)]
    if (pairs := pairs[:_MOST_KEYS]) != rules.keys.tolist():
        rules = rules._replace(keys=np.array(pairs, np.int64).reshape(-1, 2), key_losses=np.zeros(len(pairs)))
    if not pairs or len(rules.tags) == _MOST_CELLS or 4 * np.count_nonzero(rules.tags) < len(rules.tags):
        return rules
    n_cells = max(4 * len(rules.tags), _FEWEST_CELLS)
    larger = rules._replace(tags=np.zeros(n_cells, np.int64), labels=np.zeros(n_cells))
    _copy_table(rules.tags, rules.labels, larger.tags, larger.labels)
    return larger


@kernel()
def _find_cell(tags: Ints, tag: int) -> int:
    """Find a tag's cell, or a free one, or else one to take over."""
    for probe in range(_PROBES):
        cell = (tag + probe) & (len(tags) - 1)
        if tags[cell] == tag or tags[cell] == 0:
            return cell
    return tag & (len(tags) - 1)


@kernel()
def _copy_table(tags: Ints, labels: Floats, new_tags: Ints, new_labels: Floats) -> None:
    for old in range(len(tags)):
        if tags[old]:
            cell = _find_cell(new_tags, tags[old])
            new_tags[cell], new_labels[cell] = tags[old], labels[old]


@kernel()
def _tag(rules: Rules, key: int, row: Floats) -> int:
    """Hash a row's value of a key. A missing value gives 0."""
    tag = 0
    for feature in (rules.keys[key, 0], rules.keys[key, 1]):
        if np.isnan(row[feature]):
            return 0
        tag = mix(mix(tag, feature), int(np.float64(row[feature]).view(np.int64)))
    return tag


@kernel()
def key_last(rules: Rules, row: Floats) -> float:
    """Give the last label of the row's key, or NaN. Of several keys, take the one that has done best."""
    if not len(rules.keys):
        return np.nan
    best = 0
    for key in range(1, len(rules.keys)):
        if rules.key_losses[key] < rules.key_losses[best]:
            best = key
    tag = _tag(rules, best, row)
    cell = _find_cell(rules.tags, tag)
    return rules.labels[cell] if tag and rules.tags[cell] == tag else np.nan


@kernel()
def median(rules: Rules) -> float:
    size = min(int(rules.past[COUNT]), len(rules.sample))
    return rules.sample[size // 2] if size else rules.past[USUAL]


@kernel()
def _learn_keys(rules: Rules, row: Floats, target: float) -> None:
    for key in range(len(rules.keys)):
        tag = _tag(rules, key, row)
        cell = _find_cell(rules.tags, tag)
        said = rules.labels[cell] if tag and rules.tags[cell] == tag else rules.past[USUAL]
        if not np.isnan(said):
            # For classes, a miss costs double, so that a rule which finds a rare class beats silence.
            missed = said != target and said == rules.past[USUAL]
            loss = abs(said - target) if len(rules.sample) else (said != target) + 1.0 * missed
            rules.key_losses[key] = _KEEP * rules.key_losses[key] + loss
        if tag:
            rules.tags[cell], rules.labels[cell] = tag, target


@kernel()
def _add_to_sample(sample: Floats, count: int, amount: float) -> None:
    """Keep the `count`th amount with the chance that all earlier ones had, and keep the order."""
    at = count - 1 if count <= len(sample) else mix(count, 0) % count
    if at >= len(sample):
        return
    while at > 0 and sample[at - 1] > amount:
        sample[at] = sample[at - 1]
        at -= 1
    while at + 1 < min(count, len(sample)) and sample[at + 1] < amount:
        sample[at] = sample[at + 1]
        at += 1
    sample[at] = amount


@kernel()
def learn_label(rules: Rules, row: Floats, target: float, weight: float) -> None:
    """Take a row's raw features (n_features,) and its class number or amount."""
    past = rules.past
    _learn_keys(rules, row, target)
    past[LAST] = target
    if past[TOTAL] == 0:
        past[USUAL] = target
    past[TOTAL] += weight
    past[COUNT] += 1
    if len(rules.sample):
        share = weight / past[TOTAL]
        past[USUAL] += share * target - share * past[USUAL]
        _add_to_sample(rules.sample, int(past[COUNT]), target)
    else:
        rules.seen[int(target)] += weight
        if rules.seen[int(target)] > rules.seen[int(past[USUAL])]:
            past[USUAL] = target
