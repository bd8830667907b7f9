"""`bench`'s Welch's t-test, with SciPy as the reference."""

import numpy as np
import pytest
from scipy.stats import ttest_ind, ttest_ind_from_stats

from poseclock_devices.bench.t_test import compute_welch_p_value


@pytest.mark.parametrize("sizes", [(2, 2), (2, 5), (3, 3), (5, 4), (2, 100), (100, 100)])
@pytest.mark.parametrize("std_ratio", [0.01, 1, 5])
def test_the_p_value_matches_scipy(sizes, std_ratio):
    rng = np.random.default_rng(0)
    for mean_difference in (0, -0.5, 1, 3, -10, 100):
        first, second = rng.normal(0, 1, sizes[0]), rng.normal(mean_difference, std_ratio, sizes[1])
        expected = ttest_ind(first, second, equal_var=False).pvalue
        assert compute_welch_p_value(first, second, min_std=1e-12) == pytest.approx(expected, rel=1e-4, abs=0)


def test_constant_samples_use_the_minimum_standard_deviation():
    expected = ttest_ind_from_stats(1, 0.01, 3, 1.02, 0.01, 4, equal_var=False).pvalue
    assert compute_welch_p_value(np.ones(3), np.full(4, 1.02), min_std=0.01) == pytest.approx(expected, rel=1e-4)
    assert compute_welch_p_value(np.ones(3), np.ones(4), min_std=0.01) == 1
