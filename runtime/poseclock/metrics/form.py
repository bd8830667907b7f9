"""Form measurements of a hold: its variant, joint angles and sway.

Angles are measured in the image, so each is reported only if it lies in the image plane.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from poseclock.classification.classifier import Classifier
from poseclock.pose import joints
from poseclock.types import Floats, Observation, Segment

_SAMPLE_COUNT = 25  # poses, evenly spaced through the hold
_MIN_VALID_FRACTION = 0.6  # of those poses, for an angle to be reported

# In torso lengths. An adult's shoulders are about 0.68 wide, and an arm 1.1 long.
_MAX_SIDE_VIEW_WIDTH = 0.22  # between the shoulders, within about 20 degrees of a side view
_MIN_FRONT_VIEW_HEIGHT = 0.5  # between the shoulders, when one is above the other as in a flag
_MAX_TORSO_DEPTH = 0.42  # between shoulders and hips, for a body in the image plane
_MIN_ARM_BONE_LENGTH = 0.4  # a shorter upper arm or forearm points towards the camera
_MAX_FRONT_VIEW_ANGLE_DEG = 30.0  # in a front view, a steeper body can hide a lean towards the camera


def measure_form(hold: Segment, observations: Sequence[Observation], classifier: Classifier) -> Segment:
    """Return `hold` with its form fields. `observations` are one track's, in time order, and may extend past it."""
    bundle = classifier.bundle
    label = bundle.label_ids.index(hold.label)
    poses = [
        observation.pose
        for observation in hold.select_observations(observations)
        if observation.pose and observation.label == label
    ]
    if not poses or bundle.skeleton != "blazepose" or not bundle.task.measures_form:
        return hold
    sample_times_s = np.linspace(hold.start, hold.end, 2 * _SAMPLE_COUNT + 1)[1::2]
    nearest = abs(np.array([pose.time_s for pose in poses]) - sample_times_s[:, None]).argmin(axis=1)
    landmarks = np.array([poses[index].landmarks for index in nearest])
    body, elbow, hip = (_compute_valid_median(column) for column in measure_angles_deg(landmarks).T)
    return replace(
        hold,
        variant=classifier.predict_variant(label, landmarks),
        body_angle_deg=body,
        elbow_bend_deg=elbow,
        hip_bend_deg=hip,
        sway_percent=measure_sway_percent(landmarks) if hold.duration else None,
    )


def measure_angles_deg(landmarks: Floats) -> Floats:
    """Map (n, 33, 4) landmarks to (n, 3) body, elbow and hip angles. An angle out of the image plane is NaN."""
    xy, rows = landmarks[..., :2], np.arange(len(landmarks))
    shoulders, hips, knees, ankles = np.moveaxis(_compute_midline(xy), 1, 0)
    torso = _compute_length(shoulders - hips) + 1e-6
    width = np.subtract(*(xy[:, index] for index in joints.SHOULDERS)) / torso[:, None]
    is_side_view = _compute_length(width) < _MAX_SIDE_VIEW_WIDTH

    # With bent knees, the body line runs from the shoulders to the hips.
    line = np.where((_compute_bend_deg(hips, knees, ankles) < 45)[:, None], ankles, hips) - shoulders
    body = np.degrees(np.arctan2(-line[:, 1], abs(line[:, 0])))
    depth = np.subtract(*(landmarks[:, pair, 2].mean(axis=1) for pair in (joints.HIPS, joints.SHOULDERS))) / torso
    is_level_front_view = (
        (abs(width[:, 1]) > _MIN_FRONT_VIEW_HEIGHT)
        & (abs(depth) < _MAX_TORSO_DEPTH)
        & (abs(body) < _MAX_FRONT_VIEW_ANGLE_DEG)
    )

    near_side = landmarks[:, joints.ELBOWS, 3].argmax(axis=1)
    shoulder, elbow, wrist = (
        xy[rows, np.array(pair)[near_side]] for pair in (joints.SHOULDERS, joints.ELBOWS, joints.WRISTS)
    )
    is_arm_in_plane = (
        np.minimum(_compute_length(elbow - shoulder), _compute_length(wrist - elbow)) > _MIN_ARM_BONE_LENGTH * torso
    )

    # Legs that differ, as with one leg tucked, define no single line.
    thighs = xy[:, joints.KNEES] - xy[:, joints.HIPS]
    are_legs_parallel = _compute_bend_deg(-thighs[:, 0], 0 * hips, thighs[:, 1]) < 45

    angles = np.column_stack(
        [body, _compute_bend_deg(shoulder, elbow, wrist), _compute_bend_deg(shoulders, hips, knees)]
    )
    is_valid = np.column_stack(
        [
            (is_side_view | is_level_front_view) & are_legs_parallel,
            is_side_view & is_arm_in_plane,
            is_side_view & are_legs_parallel,
        ]
    )
    return np.where(is_valid, angles, np.nan)


def measure_sway_percent(landmarks: Floats) -> float:
    """Return the RMS deviation of shoulders, hips, knees and ankles about the body's centre, in % of its length."""
    midline = _compute_midline(landmarks[..., :2])
    midline -= midline.mean(axis=1, keepdims=True)
    midline /= _compute_length(np.diff(midline, axis=1)).sum(axis=1)[:, None, None] + 1e-6  # cancels the camera's zoom
    return 100 * float(np.sqrt(midline.var(axis=0).sum(axis=1).mean()))


def _compute_valid_median(angles: Floats) -> float | None:
    valid_angles = angles[~np.isnan(angles)]
    return float(np.median(valid_angles)) if len(valid_angles) >= _MIN_VALID_FRACTION * len(angles) else None


def _compute_midline(xy: Floats) -> Floats:
    """Return the (n, 4, 2) midpoints of the shoulders, hips, knees and ankles."""
    return np.asarray(xy[:, [joints.SHOULDERS, joints.HIPS, joints.KNEES, joints.ANKLES]].mean(axis=2))


def _compute_length(vectors: Floats) -> Floats:
    return np.asarray(np.linalg.norm(vectors, axis=-1))


def _compute_bend_deg(first: Floats, joint: Floats, last: Floats) -> Floats:
    before, after = joint - first, last - joint
    cosine = (before * after).sum(axis=-1) / (_compute_length(before) * _compute_length(after) + 1e-9)
    return np.asarray(np.degrees(np.arccos(cosine.clip(-1, 1))))
