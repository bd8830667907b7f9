"""Pose validation, recovery and occlusion, each on a hand-made track."""

from dataclasses import replace

import numpy as np
import pytest

from poseclock import Frame, Observation, Pose, Segment, Zone
from poseclock.config import PipelineConfig
from poseclock.sampling.motion import MotionEstimator
from poseclock.sampling.sampler import PoseRequest
from poseclock.sampling.scene_cuts import SceneCutDetector
from poseclock.track import Track, TrackStatus
from poseclock.tracking.estimator import PoseEstimator
from poseclock.tracking.occlusion import OcclusionDetector
from poseclock.tracking.recovery import TrackRecovery
from poseclock.tracking.validation import PoseValidator
from scripted_backend import Person, ScriptedBackend

CONFIG = PipelineConfig()
MOTION = MotionEstimator(CONFIG.motion)
ATHLETE = Person(start_s=0, end_s=2, move_s=0.2)
HELD, CROUCHED = ATHLETE.get_estimate(1), ATHLETE.get_estimate(3)
HELD_FRAME, CROUCHED_FRAME = map(ScriptedBackend(ATHLETE).draw_frame, (1, 3))


def create_holding_track(**status):
    observation = Observation(0, 1, HELD.pose, np.array([0.0, 1.0]))
    holding = TrackStatus(observation, sampled_s=1, is_in_skill=True, hold=Segment("planche", 0, 1))
    return Track(0, HELD, HELD, replace(holding, **status), hold_reference=(HELD, HELD_FRAME.thumbnail))


def create_recovery(backend):
    return TrackRecovery(PoseEstimator(backend, Zone(), CONFIG.tracker), CONFIG.occlusion)


@pytest.mark.parametrize(
    ("quality", "shift_px", "is_strict", "expected"),
    [(0.7, 0, True, None), (0.4, 0, True, "poor"), (0.7, 400, True, "legs outside"), (0.4, 400, False, None)],
)
def test_a_flawed_pose_is_rejected_only_if_the_task_validates_poses(quality, shift_px, is_strict, expected):
    estimate = replace(HELD, pose=Pose(1, HELD.pose.landmarks + np.array([0, shift_px, 0, 0])), quality=quality)
    validator = PoseValidator(CONFIG.tracker, is_strict)
    assert validator.validate_pose(create_holding_track(), HELD_FRAME, estimate) == (estimate.pose, expected)


def test_a_worse_pose_from_a_guessed_roi_leaves_the_person_unseen():
    track = create_holding_track(observation=Observation(0, 1, None, np.array([1.0, 0.0])))
    validator = PoseValidator(CONFIG.tracker, True)
    assert validator.validate_pose(track, HELD_FRAME, replace(HELD, quality=0.5)) == (None, None)
    assert validator.validate_pose(track, HELD_FRAME, replace(HELD, quality=0.6)) == (HELD.pose, None)


@pytest.mark.parametrize("mode", ["follow", "predict"])
@pytest.mark.parametrize(("quality", "expected_detections", "expected_quality"), [(0.65, 0, 0.65), (0.4, 1, 0.7)])
def test_a_drop_in_quality_runs_the_detector(mode, quality, expected_detections, expected_quality):
    backend, estimate = ScriptedBackend(ATHLETE), replace(HELD, quality=quality)
    request = PoseRequest(HELD_FRAME, mode)
    recovered = create_recovery(backend).recover_pose(create_holding_track(), request, estimate, is_far=False)
    assert (len(backend.detect_times_s), recovered.quality) == (expected_detections, expected_quality)


@pytest.mark.parametrize(
    ("unseen_s", "is_occluded", "expected"),
    [(1.4, False, False), (1.6, False, True), (2.7, True, False), (2.9, True, True)],
)
def test_an_occluded_track_expires_later(unseen_s, is_occluded, expected):
    track = create_holding_track(unseen_since_s=10, sampled_s=10 + unseen_s)
    track.occluder_s = 9.5 if is_occluded else 0
    assert create_recovery(ScriptedBackend()).is_expired(track) == expected


@pytest.mark.parametrize(
    ("frame", "changes", "expected"),
    [
        (CROUCHED_FRAME, {}, False),
        (HELD_FRAME, {}, True),  # the image shows the joints where they were
        (CROUCHED_FRAME, {"quality": 0.4}, True),
        (CROUCHED_FRAME, {"roi": replace(CROUCHED.roi, x_px=500)}, True),
    ],
)
def test_an_exit_is_accepted_only_if_the_image_supports_it(frame, changes, expected):
    detector = OcclusionDetector(CONFIG.occlusion, CONFIG.tracker, MOTION)
    observation = Observation(0, frame.time_s, CROUCHED.pose, np.array([1.0, 0.0]), is_far=True)
    assert (
        detector.is_identity_switch(create_holding_track(), frame, replace(CROUCHED, **changes), observation)
        == expected
    )


def test_another_scene_is_a_cut_and_a_change_of_brightness_is_not():
    gradient = np.tile(np.linspace(0, 200, 64, dtype=np.uint8)[:, None], (48, 1, 3))

    def is_cut(rgb):
        return SceneCutDetector(MOTION).is_cut(Frame.from_rgb(0, gradient), Frame.from_rgb(0.1, rgb.copy()))

    assert [*map(is_cut, (gradient[:, ::-1], gradient + 50, gradient * 0, gradient[:24]))] == [True, False, False, True]
