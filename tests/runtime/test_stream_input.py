"""Mistakes and habits of programs that push their own poses and frames."""

from dataclasses import replace

import numpy as np
import pytest

from poseclock import Engine, Frame, Pose, PoseclockError, Settings, Stream
from poseclock.analysis import get_finished_segments
from support import PLANCHE, PLANCHE_HOLD, assert_holds, find_holds_in_poses, get_true_pose

POSES = [get_true_pose(PLANCHE, index / 24) for index in range(101)]
BLACK = np.zeros((48, 64, 3), np.uint8)


def push_all(stream, items):
    return get_finished_segments([event for item in items for event in stream.push(item)] + stream.close())


def test_a_reused_buffer_gives_the_same_holds(engine):
    buffer = np.empty((33, 4), np.float32)

    def fill_buffer(pose):
        buffer[:] = pose.landmarks
        return Pose(pose.time_s, buffer)

    assert push_all(Stream(engine), map(fill_buffer, POSES)) == find_holds_in_poses(engine, PLANCHE)


@pytest.mark.parametrize("value", [0, 1, -1])
def test_identical_landmarks_mean_nobody(engine, value):
    empty_poses = [Pose(4.2 + index / 24, np.full((33, 4), value)) for index in range(100)]
    assert push_all(Stream(engine), empty_poses) == []
    stream = Stream(engine)
    events = [event for pose in [*POSES[:60], *empty_poses] for event in stream.push(pose)]
    assert (get_finished_segments(events), stream.holds) == (push_all(Stream(engine), POSES[:60]), [])


@pytest.mark.parametrize(
    ("time_scale", "landmark_scale", "message"),
    [
        (1, (1 / 640, 1 / 480, 1 / 640, 1), "fractions of the image"),
        (1, (1, 1, 1, 100), "between 0 and 1"),
        (1e3, 1, "must be in seconds"),
        (1e9, 1, "must be in seconds"),
    ],
)
def test_wrong_units_are_refused(engine, time_scale, landmark_scale, message):
    with pytest.raises(PoseclockError, match=message):
        push_all(Stream(engine), (Pose(pose.time_s * time_scale, pose.landmarks * landmark_scale) for pose in POSES))


def test_frame_indices_as_times_are_refused(engine):
    with pytest.raises(PoseclockError, match="frame indices"):
        push_all(Stream(engine), (Pose(index, pose.landmarks) for index, pose in enumerate(POSES)))


def test_frames_with_times_in_milliseconds_are_refused(engine):
    with pytest.raises(PoseclockError, match="must be in seconds"):
        push_all(Stream(engine), (Frame.from_rgb(33 * index, BLACK) for index in range(30)))


def test_world_landmarks_and_sporadic_detections_are_accepted(engine):
    def to_metres(pose):
        origin = [*pose.landmarks[23:25, :3].mean(axis=0), 0]
        return Pose(pose.time_s, (pose.landmarks - origin) / (200, 200, 200, 1))

    assert_holds(push_all(Stream(engine), map(to_metres, POSES)), [PLANCHE_HOLD])
    times_s = np.cumsum(5 + np.random.default_rng(0).exponential(60, 200))
    assert push_all(Stream(engine), (Pose(time_s, POSES[0].landmarks) for time_s in times_s)) == []


def test_close_needs_a_finite_end_and_spans_no_gap(engine):
    stream = Stream(engine)
    for pose in POSES[:60]:
        stream.push(pose)
    for end_s in (np.nan, np.inf, -np.inf):
        with pytest.raises(PoseclockError, match="end_s must be finite"):
            stream.close(end_s)
    assert get_finished_segments(stream.close(2500))[0].end == pytest.approx(2.5)


def test_a_closed_stream_restarts_at_zero(engine):
    stream = Stream(engine)
    (first,), (second,) = push_all(stream, POSES), push_all(stream, POSES)
    assert replace(second, track=0) == first


@pytest.mark.parametrize(("min_hold", "expected_count"), [(1, 1), (3, 0)])
def test_a_new_minimum_applies_to_the_hold_in_progress(engine, min_hold, expected_count):
    stream = Stream(engine)
    for pose in POSES[:50]:
        stream.push(pose)
    stream.set_min_hold(min_hold)
    assert push_all(stream, POSES[50:]) == find_holds_in_poses(engine, PLANCHE)[:expected_count]


def test_with_settings_reloads_only_the_models_that_change():
    engine = Engine()
    backend = engine.load_backend()
    counter = engine.with_settings(model="table-tennis")
    assert (
        counter.bundle.label_ids == Engine(Settings(model="table-tennis")).bundle.label_ids != engine.bundle.label_ids
    )
    assert counter.classifier.bundle is counter.bundle
    assert counter.load_backend() is backend
    assert engine.with_settings(min_hold=2).classifier is engine.classifier
    assert engine.with_settings(threads=2).load_backend() is not backend
