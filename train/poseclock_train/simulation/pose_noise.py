"""Simulated BlazePose errors, so that a model trained on exact poses works on estimated ones.

The magnitudes were set by visual comparison with BlazePose's output on real footage. Its largest errors are in
self-occluded limbs.
"""

import numpy as np

from poseclock.pose import joints
from poseclock.types import LANDMARK_COUNT, Floats, Ints

_ARM = np.array([joints.ELBOWS, joints.WRISTS, joints.PINKIES, joints.INDEXES, joints.THUMBS]).T
_LEG = np.array([joints.KNEES, joints.ANKLES, joints.HEELS, joints.TOES]).T
_FEET = _LEG[:, 1:].ravel()
_CROPPED_FEET_PROBABILITY = 0.12
_FACE = slice(joints.SHOULDERS[0])
_ARM_ALONG_TORSO = np.array([[0.5], [0.9], [1], [1], [1]], np.float32)

ERROR_M = np.full((LANDMARK_COUNT, 1), 0.018, np.float32)
ERROR_M[[*joints.SHOULDERS, *joints.ELBOWS, *joints.WRISTS]] = 0.024
ERROR_M[[*joints.HEELS, *joints.TOES]] = 0.03
ERROR_M[[*joints.HIPS, *joints.KNEES, *joints.ANKLES]] = 0.04


class _BatchRandom:
    """Draws random values that broadcast against (batch_size, pose_count, landmark_count, 2)."""

    def __init__(self, rng: np.random.Generator, batch_size: int) -> None:
        self._rng = rng
        self._batch_size = batch_size

    def sample_uniform(self) -> Floats:
        return self._rng.random((self._batch_size, 1, 1, 1), np.float32)

    def sample_bernoulli(self, probability: float | Floats) -> Floats:
        return (self.sample_uniform() < probability).astype(np.float32)

    def sample_normal(self, pose_count: int = 1, landmark_count: int = 1, axis_count: int = 2) -> Floats:
        return self._rng.standard_normal((self._batch_size, pose_count, landmark_count, axis_count), np.float32)


def add_pose_noise(
    camera_points_m: Floats, ages_s: Floats, rng: np.random.Generator, *, may_crop_feet: bool, swaps_sides: bool = True
) -> Floats:
    """Convert exact (n, pose_count, 33, 3) camera coordinates to noisy (n, pose_count, 33, 4) landmarks.

    The last axis is x, y, depth (always 0) and visibility.
    """
    batch_size, pose_count = ages_s.shape
    random = _BatchRandom(rng, batch_size)
    xy = camera_points_m[..., :2].copy()
    occlusion = np.zeros((batch_size, 1, LANDMARK_COUNT, 1), np.float32)
    for limb, roots in ((_ARM, joints.SHOULDERS), (_LEG, joints.HIPS)):
        lateral_axis = camera_points_m[:, :1, roots[:1]] - camera_points_m[:, :1, roots[1:]]
        left_depth = lateral_axis[..., 2:] / np.linalg.norm(lateral_axis, axis=-1, keepdims=True).clip(1e-6)
        for side, relative_depth in enumerate((left_depth, -left_depth)):
            logit = 4 - 5.5 * relative_depth.clip(0) + 1.2 * random.sample_normal(axis_count=1)
            occlusion[:, :, limb[side]] = 1 / (1 + np.exp(logit))
        for side in (0, 1):
            _add_limb_error(xy, limb, side, occlusion[:, :, limb[side, :1]], random)

    ears = xy[:, :, joints.EARS].mean(axis=2, keepdims=True)
    xy[:, :, _FACE] = (
        ears + (0.5 + 0.5 * random.sample_uniform()) * (xy[:, :, _FACE] - ears) + 0.03 * random.sample_normal()
    )
    for pair in (joints.SHOULDERS, joints.HIPS, joints.KNEES):  # both sides get the same error
        xy[:, :, pair] += 0.025 * random.sample_normal()
    for foot in _LEG[:, 2:]:
        xy[:, :, foot] += random.sample_bernoulli(0.2) * 0.05 * random.sample_normal(1, 2)
    bias, jitter = (
        np.exp(-0.3 + 0.4 * random.sample_normal(axis_count=1)),
        np.exp(-1.5 + 0.6 * random.sample_normal(axis_count=1)),
    )
    xy += (
        ERROR_M
        * (1 + 2 * occlusion)
        * (bias * random.sample_normal(1, LANDMARK_COUNT) + jitter * random.sample_normal(pose_count, LANDMARK_COUNT))
    )

    visibility = 1 - occlusion
    for side in (*_ARM, *_LEG):  # apparatus also occludes limbs
        visibility[:, :, side] += random.sample_bernoulli(0.1) * (random.sample_uniform() - visibility[:, :, side])
    # BlazePose predicts an arbitrary direction for feet that are outside the image.
    are_feet_cropped = random.sample_bernoulli(_CROPPED_FEET_PROBABILITY * may_crop_feet)
    visibility[:, :, _FEET] *= 1 - are_feet_cropped * np.sqrt(random.sample_uniform())
    along_shin = 0.35 * (xy[:, :, joints.ANKLES] - xy[:, :, joints.KNEES]) + 0.03 * random.sample_normal(1, 2)
    xy[:, :, joints.TOES] += (
        are_feet_cropped * random.sample_uniform() * (xy[:, :, joints.ANKLES] + along_shin - xy[:, :, joints.TOES])
    )
    poses = np.concatenate([xy, np.zeros_like(xy[..., :1]), visibility.repeat(pose_count, axis=1)], axis=-1)
    # BlazePose sometimes swaps left and right, for the whole body or for the legs alone.
    for part, probability in ((np.arange(LANDMARK_COUNT), 0.2), (_LEG.ravel(), 0.1)) if swaps_sides else ():
        poses[:, :, part] += random.sample_bernoulli(probability) * (
            poses[:, :, np.array(joints.MIRRORED)[part]] - poses[:, :, part]
        )
    for index in range(1, pose_count):  # padding repeats the oldest pose exactly
        padding = ages_s[:, index] == ages_s[:, index - 1]
        poses[padding, index] = poses[padding, index - 1]
    return poses


def _add_limb_error(xy: Floats, limb: Ints, side: int, occlusion: Floats, random: _BatchRandom) -> None:
    """Add errors to one limb of `xy`, in place.

    An occluded limb moves towards the opposite limb. An occluded arm may also shorten, or drop beside the torso. Any
    limb may get a random displacement.
    """
    indices = limb[side]
    to_opposite = xy[:, :, limb[1 - side]] - xy[:, :, indices]
    is_near = np.linalg.norm(to_opposite[:, :1, 1:2], axis=-1, keepdims=True) < 0.45
    xy[:, :, indices] += is_near * random.sample_bernoulli(0.6 * occlusion) * random.sample_uniform() * to_opposite
    if limb is _ARM:
        shoulder, hip = xy[:, :, [joints.SHOULDERS[side]]], xy[:, :, [joints.HIPS[side]]]
        to_rest = shoulder + _ARM_ALONG_TORSO * (hip - shoulder) - xy[:, :, indices]
        xy[:, :, indices] += random.sample_bernoulli(0.3 * occlusion) * np.sqrt(random.sample_uniform()) * to_rest
        xy[:, :, indices] += (
            random.sample_bernoulli(0.5 * occlusion) * 0.4 * random.sample_uniform() * (shoulder - xy[:, :, indices])
        )
    distal_weight = np.minimum(np.arange(1, len(indices) + 1), 2)[:, None] / 2
    displacement = (0.12 + 0.08 * occlusion) * random.sample_normal() + 0.02 * random.sample_normal(xy.shape[1])
    xy[:, :, indices] += random.sample_bernoulli(0.04 + 0.6 * occlusion**2) * distal_weight * displacement
    xy[:, :, indices[1:]] += 0.015 * random.sample_normal()
