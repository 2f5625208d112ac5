"""The kernels of the test for columns, against NumPy."""

import numpy as np
import pytest

from tests.drive import numeric_layout
from wych.monitors.drift import differences as d
from wych.monitors.drift.bins import MISSING, N_BINS, count_rows, make_bins, refit
from wych.monitors.drift.columns import BLOCK, ColumnTest, push_row
from wych.monitors.drift.segments import SegmentTest, push_label


def test_bins_are_those_of_a_sorted_search():
    random = np.random.default_rng(0)
    values = np.c_[random.normal(size=2000), random.integers(2, size=2000), np.ones(2000)]
    bins = make_bins(numeric_layout(3))
    refit(bins, values[:500])
    values[::10], values[1::10] = np.nan, -7
    for column, edges, counts in zip(values.T, bins.edges, count_rows(bins, values), strict=True):
        expected = np.where(np.isnan(column), MISSING, np.searchsorted(edges, column))
        np.testing.assert_equal(counts, np.bincount(expected, minlength=N_BINS))
        assert counts[0] >= 200


def test_cells_and_the_sample_hold_the_rows_that_they_stand_for():
    values, test = np.random.default_rng(0).normal(size=(4096, 1)), ColumnTest(numeric_layout(1), 1)
    for row, cells in enumerate(values):
        if push_row(test.pinned, cells, 10 * row) and test.is_due:
            test.review()
            test.resume()
    newest, blocks = test.state.windows.cells[3, -1, 0], values[-8 * BLOCK :].reshape(8, BLOCK)
    np.testing.assert_equal(
        newest[:MISSING], (blocks.reshape(-1, 1) <= test.state.bins.edges[0, :MISSING]).sum(axis=0)
    )
    assert newest[[d.MEANS, d.RANGES]] == pytest.approx(
        [blocks.mean(axis=1).sum(), np.ptp(blocks, axis=1).sum()], abs=1e-4
    )
    rows = test.rows()
    np.testing.assert_equal(rows.values, values[rows.numbers // 10])
    np.testing.assert_equal(rows.counts[-256:], np.arange(3840, 4096))


def test_the_scores_are_cohens_h_over_its_standard_error():
    def angle(share):
        return 2 * np.arcsin(np.sqrt(share))

    new, old = np.zeros((2, d.CELL_WIDTH), np.float32)
    new[[0, 1, d.N_PRESENT]], old[[0, 1, d.N_PRESENT]] = [300, 700, 1000], [600, 2400, 3000]
    assert d._shape(new, old, False) == pytest.approx((angle(0.3) - angle(0.2)) * np.sqrt(750), rel=0.01)


def test_a_segment_learns_the_weighted_mean_of_its_contrasts():
    random, inputs, test = np.random.default_rng(0), ColumnTest(numeric_layout(1), 1), SegmentTest(1)
    values = random.normal(size=(20 * 512, 1))
    labels = 1.0 * (random.random(len(values)) < np.where(values[:, 0] > 0, 0.5, 0.3))
    refit(inputs.state.bins, values)
    for row, label in enumerate(labels):
        assert not push_label(test.pinned, inputs.pinned, values[row], row, label)
    bins, is_low = test.pinned.state.bins, values[:, 0] <= inputs.state.bins.edges[0, 15]
    angles = 2 * np.arcsin(np.sqrt([labels[is_low].mean(), labels[~is_low].mean()]))
    assert bins.contrast[0, 15] == pytest.approx(angles[0] - angles[1], abs=0.02)
    assert np.mean(bins.squares[0, 2:28] / bins.n_blocks[0, 2:28]) == pytest.approx(1, abs=0.4)
