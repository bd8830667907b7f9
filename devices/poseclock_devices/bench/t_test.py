"""Welch's t-test in NumPy, so that the plain install does not need SciPy."""

import numpy as np
from numpy.typing import NDArray

_MIDPOINTS = (np.arange(10_000) + 0.5) / 10_000  # of the integration steps over [0, 1]


def compute_welch_p_value(first: NDArray[np.float64], second: NDArray[np.float64], min_std: float) -> float:
    """Return the two-sided p-value of the hypothesis that two samples, each of 2 or more values, have equal means.

    A standard deviation below `min_std`, which must be positive, is raised to it.
    """
    sizes = np.array([len(first), len(second)])
    squared_errors = np.maximum([first.std(ddof=1), second.std(ddof=1)], min_std) ** 2 / sizes
    degrees_of_freedom = squared_errors.sum() ** 2 / (squared_errors**2 / (sizes - 1)).sum()
    # With |t| = sqrt(degrees_of_freedom) / tan(angle), Student's density is proportional to
    # sin(angle) ** (degrees_of_freedom - 1) on (0, pi / 2). The midpoint rule integrates the tail and the whole range.
    tail_angle = np.arctan2(np.sqrt(degrees_of_freedom * squared_errors.sum()), abs(first.mean() - second.mean()))
    tail, total = (
        end * np.mean(np.sin(end * _MIDPOINTS) ** (degrees_of_freedom - 1)) for end in (tail_angle, np.pi / 2)
    )
    return float(tail / total)
