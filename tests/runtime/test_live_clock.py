"""The latency of live events. Time is simulated: each run of a pose model costs a fixed amount of it."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from poseclock import Engine, Frame, Stream
from poseclock.formats.bundle import ASSETS
from poseclock.formats.labels import Vocabulary, read_labelled_directory
from poseclock.segmentation.events import SegmentEventEmitter
from poseclock.sources.video import Video
from poseclock_devices.bench.measurement.delays import DisplayRecorder
from support import PLANCHE, assert_holds


class SimulatedCostBackend:
    def __init__(self, backend, cost_s):
        self.backend, self.cost_s, self.now_s = backend, cost_s, 0.0

    def detect(self, frame, view):
        self.now_s += self.cost_s
        return self.backend.detect(frame, view)

    def estimate(self, frame, region):
        self.now_s += self.cost_s
        return self.backend.estimate(frame, region)


@pytest.mark.parametrize("pose_s", [0.012, 1 / 8])
def test_the_clock_starts_within_0_4_s_and_the_final_time_is_known_within_1_s(pose_s):
    engine, display = Engine(), DisplayRecorder()
    clock = engine.backend = SimulatedCostBackend(engine.load_backend(), pose_s)
    stream, newest = Stream(engine, live=True), None
    with Video.from_file(ASSETS / "demo.mp4") as video:
        for frame in video:
            if newest and frame.time_s > clock.now_s:
                clock.now_s = max(clock.now_s, newest.time_s)
                events = stream.push(newest)
                display.record_frame(clock.now_s, stream.holds, events)
            newest = frame
    truth = read_labelled_directory(ASSETS / "demo.csv", Vocabulary(engine.bundle.labels))[0].to_segments(100, 100)
    assert_holds(display.finished, truth, 0.3)
    for delay in display.compute_delays(truth):
        assert -0.1 < delay.clock_s <= 0.4
        assert 0 < delay.final_s <= 1


@given(st.lists(st.tuples(st.integers(0, 2), st.floats(0.03, 0.4)), max_size=40))
@example([(1, 0.1)] * 10 + [(0, 0.1)] * 10)
def test_an_end_is_foreseen_whatever_the_next_pose_shows_and_foreseeing_changes_nothing(engine, steps):
    asked, plain = (SegmentEventEmitter(["none", "a", "b"], engine.bundle.costs) for _ in range(2))
    time_s = 0.0
    for label, step_s in steps:
        time_s += step_s
        probabilities = 0.02 + 0.94 * np.eye(3)[label]
        was_ending = asked.is_ending
        foreseen, events = asked.can_finish(time_s), asked.push(time_s, probabilities)
        assert events == plain.push(time_s, probabilities)
        assert foreseen == (was_ending and any(event.kind == "end" for event in events))


def test_an_empty_room_never_stalls_a_slow_device_for_as_long_as_a_gap():
    engine = Engine()
    clock = engine.backend = SimulatedCostBackend(engine.load_backend(), 1 / 5)
    stream, times_s = Stream(engine, live=True), [0.0]
    while times_s[-1] < 8:
        clock.now_s = times_s[-1]
        stream.push(Frame.from_rgb(times_s[-1], np.full((480, 640, 3), 120, np.uint8)))
        times_s.append(clock.now_s + 1 / 30)
    assert np.diff(times_s).max() < 1


def test_dropped_frames_do_not_lengthen_a_hold_that_the_source_cuts_off(engine):
    stream, image = Stream(engine, live=True), PLANCHE.render(2)
    for time_s in (0, 0.4, 0.8, 1.2):
        stream.push(Frame.from_rgb(time_s, image))
    assert stream.close()[-1].segment.end == pytest.approx(1.2, abs=0.04)
