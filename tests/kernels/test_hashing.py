import numpy as np
from scipy.stats import chisquare

from wych.kernels.hashing import mix_float


def test_equal_floats_hash_alike_whatever_their_bits():
    odd_nan = np.array(0xFFF8_0000_0000_0123, np.uint64).view(float).item()
    assert mix_float(0.0, 5) == mix_float(-0.0, 5) != mix_float(np.nan, 5) == mix_float(odd_nan, 5)


def test_floats_that_differ_in_the_last_bit_or_the_salt_hash_apart():
    values = [*(2.0**53 - np.arange(500)), *(1 + np.arange(500) * 2.0**-52), 5e-324, -5e-324, -1.0]
    assert len({mix_float(value, salt) for value in values for salt in (-1, 0, 1)}) == 3 * len(values)


def test_whole_numbers_are_spread_over_both_ends_of_a_32_bit_tag():
    tags = np.array([mix_float(float(code), 1) for code in range(8000)]) & 0xFFFFFFFF
    for buckets in (tags & 63, tags >> 26):
        assert chisquare(np.bincount(buckets, minlength=64)).pvalue > 0.001
