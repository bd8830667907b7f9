"""Boundary refinement."""

import numpy as np
import pytest

from poseclock.config import Costs, SegmenterConfig
from poseclock.segmentation.boundaries import refine_end_s
from poseclock.types import Observation, Pose, Segment

HALF_A_FRAME_S = 1 / 48


def compute_end_s(none_probabilities, exit_s):
    """Return the end of a hold with observations at 1.0 s, 1.2 s and so on, each with its probability of `none`."""
    times_s = [round(1 + 0.2 * step, 1) for step in range(len(none_probabilities))]
    observations = [
        Observation(0, time_s, Pose(time_s, np.zeros((33, 4), np.float32)), np.array([none, 1 - none]))
        for time_s, none in zip(times_s, none_probabilities, strict=True)
    ]
    return refine_end_s(Segment("planche", 1.0, exit_s), observations, Costs(1, 1, settle_nats=1), SegmenterConfig())


def test_a_hold_ends_midway_between_two_certain_observations():
    assert compute_end_s([0, 0, 1], 1.4) == pytest.approx(1.3 + HALF_A_FRAME_S)


@pytest.mark.parametrize("exit_s", [1.2, 1.4])
@pytest.mark.parametrize("none", [0.499, 0.501])
def test_a_hold_ends_at_a_tie_whichever_way_it_fell(none, exit_s):
    assert compute_end_s([0, none, 1], exit_s) == pytest.approx(1.2, abs=HALF_A_FRAME_S + 0.001)
