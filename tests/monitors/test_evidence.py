"""The kernels that read an alarm's story, against NumPy."""

import numpy as np
import pytest

from wych.monitors.drift import differences as d
from wych.monitors.drift import evidence, trends
from wych.monitors.drift.bins import MISSING, N_BINS


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def values(random):
    return np.where(random.random(640) < 0.1, np.nan, random.exponential(3, 640).round())


def test_groups_lie_between_quantiles_and_their_shares_are_cumulative(values):
    edges = np.unique(np.nanquantile(values, np.arange(1, 16) / 16, method="higher"))
    codes = np.where(np.isnan(values), MISSING, np.searchsorted(edges, values))
    np.testing.assert_equal(evidence.group_codes(values, categorical=False), codes)
    old, new = (np.bincount(part, minlength=N_BINS) / len(part) for part in np.split(codes, [200]))
    (gaps,) = evidence.share_gaps(np.split(values, [200]), categorical=False)
    assert gaps == pytest.approx([*(new - old)[:MISSING].cumsum(), (new - old)[MISSING]])


def test_dependence_sums_the_agreement_of_the_surprises_within_each_value(random):
    codes, labels = random.integers(6, size=500), random.random(500)
    labels[300:] += codes[300:] == 2
    n_before = np.bincount(codes[:300]) + 20
    expected = (np.bincount(codes[:300], labels[:300]) + 20 * labels[:300].mean()) / n_before
    surprises, n_after = labels[300:] - expected[codes[300:]], np.bincount(codes[300:])
    sums, squares, fourths = (
        np.bincount(codes[300:], (surprises - surprises.mean()) ** k) for k in (1, 2, 4)
    )
    agreement = np.sum((sums**2 / (1 + (n_after - 1) / n_before) - squares) / n_after)
    score = agreement / np.sqrt(2 * np.sum((squares**2 - fourths) / n_after**2))
    assert evidence.dependence(codes * 1.0, labels, 300, categorical=True) == pytest.approx(score)


@pytest.mark.parametrize(("categorical", "condition"), [(True, {"category": 0}), (False, {"up_to": 0})])
def test_the_segment_whose_labels_changed_is_found(values, random, categorical, condition):
    labels = 1.0 * ((random.random(640) < 0.1) ^ ((values == 0) & (np.arange(640) >= 300)))
    _, found, members = evidence.find_segment(values, labels, 300, categorical=categorical)
    assert found == condition
    np.testing.assert_equal(members, values == 0)


def test_the_steps_of_a_ring_are_read_from_its_oldest_cell(random):
    ring = (1 + random.random((8, 2, d.CELL_WIDTH))).astype(np.float32)
    means, ranges = (np.roll(ring[:, 1, at] / ring[:, 1, d.N_BLOCKS], -11) for at in (d.MEANS, d.RANGES))
    steps = np.diff(means)
    assert trends._steps(ring, 1, 11) == pytest.approx(
        (steps.mean(), steps.std(), min(steps), max(steps)), 1e-5
    )
    assert trends._usual_range(ring, 1) == np.sort(ranges)[3]
