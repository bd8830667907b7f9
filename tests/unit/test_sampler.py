"""Which frames get a pose."""

from dataclasses import replace

import numpy as np
import pytest

from poseclock import Frame, Segment
from poseclock.config import MotionConfig, SamplerConfig
from poseclock.sampling.live_sampler import LiveSampler
from poseclock.sampling.motion import MotionEstimator
from poseclock.sampling.sampler import FrameSampler, SamplingOptions
from scripted_backend import Person, run_script
from support import assert_holds

BLACK = np.zeros((48, 64, 3), np.uint8)
ATHLETE = Person(start_s=1.5, end_s=3.5)


def create_sampler(sampler_class=FrameSampler, **config):
    return sampler_class(SamplerConfig(**config), MotionEstimator(MotionConfig()), SamplingOptions(0.4, 0.5, False))


def test_bisection_finds_the_boundaries_of_every_frame_sampling_with_a_fraction_of_the_poses():
    holds, observations, backend = run_script(ATHLETE)
    dense_holds, _, dense_backend = run_script(ATHLETE, every_frame=True)
    assert_holds(dense_holds, [Segment("planche", 1.5, 3.5)])
    assert_holds(holds, dense_holds, 0.1)
    assert len(dense_backend.estimate_times_s) >= 150 > 5 * len(backend.estimate_times_s)
    assert (np.diff([observation.time_s for observation in observations]) > 0).all()


def test_a_still_person_is_estimated_again_only_when_the_cache_expires():
    _, observations, backend = run_script(Person(), duration_s=10)
    assert len(observations) > 10
    assert np.diff(backend.estimate_times_s).min() > SamplerConfig.max_cache_age_s
    assert len(backend.estimate_times_s) >= 4


def test_the_minimum_hold_does_not_change_the_sample_interval_and_the_option_does():
    def get_sample_times_s(**settings):
        return [observation.time_s for observation in run_script(Person(), **settings)[1]]

    assert get_sample_times_s(min_hold=0) == get_sample_times_s(min_hold=5)
    assert len(get_sample_times_s(sample_interval=0.1)) > 3 * len(get_sample_times_s())


@pytest.mark.parametrize("start_s", np.arange(2, 2.8, 0.1).round(1).tolist())
@pytest.mark.parametrize("move_s", [0.3, 0.5])
def test_a_short_minimum_finds_a_short_hold_wherever_the_samples_fall(start_s, move_s):
    person = Person(start_s=start_s, end_s=start_s + 0.35, move_s=move_s)
    assert_holds(run_script(person, duration_s=4, min_hold=0.2)[0], [Segment("planche", start_s, start_s + 0.35)])


def test_a_person_who_is_found_in_a_hold_is_sampled_in_earlier_frames():
    _, observations, backend = run_script(Person(start_s=0, visible_s=(1.05, 9)), duration_s=3)
    found_s = backend.estimate_times_s[0]
    assert min(observation.time_s for observation in observations) < 1.05 < found_s


def test_the_buffer_keeps_its_ends_within_the_memory_budget():
    sampler = create_sampler(buffer_bytes=6 * BLACK.size)
    for index in range(100):
        sampler.add_frame(Frame.from_rgb(index / 30, BLACK), [])
    times_s = [frame.time_s for frame in sampler.frames]
    assert (len(times_s), times_s[-1]) == (6, 99 / 30)
    assert times_s[0] <= times_s[-1] - 0.8


def test_live_sampling_of_a_10_fps_source_is_not_degraded():
    holds, observations, _ = run_script(ATHLETE, fps=10, live=True)
    assert_holds(holds, [Segment("planche", 1.5, 3.5)])
    assert {1.1, 1.2, 1.3, 1.4, 1.5} <= {round(observation.time_s, 1) for observation in observations}


@pytest.mark.parametrize(
    ("times_s", "indices", "expected"),
    [
        ([0, 0.1, 0.2], [0, 1, 2], False),
        ([0, 0.2, 0.4], [None] * 3, False),
        ([0, 0.09, 0.21], [None] * 3, False),
        ([0, 0.03, 0.23], [0, 1, 2], False),  # the camera itself slowed down
        ([0, 0.2, 0.4], [0, 6, 12], True),
        ([0, 0.03, 0.23], [None] * 3, True),
    ],
)
def test_a_device_is_overloaded_only_if_it_drops_frames(times_s, indices, expected):
    sampler = create_sampler(LiveSampler)
    for time_s, index in zip(times_s, indices, strict=True):
        sampler.add_frame(replace(Frame.from_rgb(time_s, BLACK), index=index), [])
        sampler.request_oldest_frame()  # which records a run of the pose model
    assert sampler.is_overloaded == expected
