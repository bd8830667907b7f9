"""The stroke classifier's input, sampled at random times from many motions and augmented on each draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from poseclock.pose import joints
from poseclock.types import Floats, Ints
from poseclock_train.data.annotated_clips import DEPTH_GAIN, MAX_SINGLE_STROKE_S
from poseclock_train.data.motions import FLIP, FPS, HANDS, JOINTS, MIRRORED, TRUNK, WRISTS, Motion
from poseclock_train.simulation.camera import to_camera_coordinates

POSE_COUNT = 28
MIN_GAP_S = 0.055  # so that a window spans the oldest age that the network's features use
DELAY_S = 0.4  # the window extends this far past the target time, because the follow-through identifies a stroke

_SWING_HALF_WIDTH_S = 0.19  # the stroke target is 0.5 at this distance from the peak
_MAX_SWING_FRACTION = 0.2  # the half-width's limit, relative to the adjacent interval, so fast strokes stay separate
_CLASS_TARGET_RANGE_S = (-0.35, 0.55)  # around the peak, the class target applies even outside the labelled segment
_MAX_DEPTHLESS_YAW_STD_DEG = 16  # without depth, a rotation only narrows the body
_PEAK_OVERSAMPLING = 3.0  # the extra sampling weight of the frames near a peak
_ARMS = [[JOINTS.index(pair[side]) for pair in (joints.ELBOWS, joints.WRISTS)] for side in (0, 1)]
_LEGS = slice(JOINTS.index(joints.KNEES[0]), HANDS.start)


@dataclass(frozen=True)
class Windows:
    points: Floats  # (n, POSE_COUNT, len(JOINTS), 4), newest first
    ages_s: Floats
    targets: Floats  # (n, 1 + strokes): the probability of any stroke, then its class, or zeros if that is unknown


class WindowSampler:
    """Samples windows from each group of motions in proportion to the group's weight."""

    def __init__(
        self, groups: Mapping[str, Sequence[Motion]], group_weights: Mapping[str, float], labels: Sequence[str]
    ) -> None:
        motions = [motion for group in groups.values() for motion in group]
        lengths = np.array([len(motion.points) for motion in motions])
        self._points = np.concatenate([motion.points for motion in motions])
        self._last_rows: Ints = np.repeat(lengths.cumsum() - 1, lengths)
        self._first_rows: Ints = self._last_rows - np.repeat(lengths - 1, lengths)
        self._targets = np.concatenate([_compute_targets(motion, labels) for motion in motions])
        classes = self._targets[:, 1:]
        class_weights = (classes.sum() / len(labels) / np.maximum(classes.sum(axis=0), 1)) ** 0.5
        weights = (1 + _PEAK_OVERSAMPLING * self._targets[:, 0]) * np.where(
            classes.any(axis=1), classes @ class_weights, 1
        )
        group_ids = np.repeat(
            range(len(groups)), [sum(len(motion.points) for motion in group) for group in groups.values()]
        )
        weights *= (np.array([group_weights[name] for name in groups]) / np.bincount(group_ids, weights))[group_ids]
        self._cumulative_weights = weights.cumsum(dtype=float)

    def sample_windows(self, count: int, rng: np.random.Generator, yaw_std_deg: float | None) -> Windows:
        """Return `count` windows. If `yaw_std_deg` is None, they are not augmented."""
        is_augmented, shape = yaw_std_deg is not None, (count, 1)
        rows = np.searchsorted(self._cumulative_weights, rng.random(count) * self._cumulative_weights[-1])[:, None]
        ages_s = _sample_ages(count, rng)
        speed = np.exp(rng.normal(0, 0.15 * is_augmented, shape))
        first_rows, last_rows = self._first_rows[rows], self._last_rows[rows]
        # Truncate some windows, as at the start or the end of a track.
        starts = np.where(rng.random(shape) < 0.1 * is_augmented, rows - FPS * rng.uniform(0.2, 1, shape), 0)
        ends = np.where(rng.random(shape) < 0.1 * is_augmented, rows + FPS * rng.uniform(0.15, 0.4, shape), np.inf)
        positions = (rows + FPS * speed * (DELAY_S - ages_s)).clip(
            np.maximum(first_rows, starts), np.minimum(last_rows, ends)
        )
        floor_rows, fractions = positions.astype(int), (positions % 1).astype(np.float32)[..., None, None]
        points = self._points[floor_rows]
        points += fractions * (self._points[np.minimum(floor_rows + 1, last_rows)] - points)
        points[..., :3] -= points[:, :1, TRUNK, :3].mean(axis=2, keepdims=True)
        return Windows(
            points if yaw_std_deg is None else _augment_points(points, yaw_std_deg, rng),
            ages_s,
            self._targets[rows[:, 0]],
        )


def _compute_targets(motion: Motion, labels: Sequence[str]) -> Floats:
    targets = np.zeros((len(motion.points), 1 + len(labels)), np.float32)
    if strokes := motion.strokes:
        times_s = np.arange(len(targets)) / FPS
        peaks_s, starts_s, ends_s = np.array([(stroke.peak_s, stroke.start_s, stroke.end_s) for stroke in strokes]).T
        nearest = np.searchsorted((peaks_s[1:] + peaks_s[:-1]) / 2, times_s)
        offsets_s = times_s - peaks_s[nearest]
        intervals_s = np.diff(peaks_s, prepend=-np.inf, append=np.inf)[nearest + (offsets_s > 0)]
        half_widths_s = np.minimum(_SWING_HALF_WIDTH_S, _MAX_SWING_FRACTION * intervals_s + 1e-3)
        targets[:, 0] = 1 / (1 + (offsets_s / half_widths_s) ** 6)
        is_near = (_CLASS_TARGET_RANGE_S[0] < offsets_s) & (offsets_s < _CLASS_TARGET_RANGE_S[1])
        is_long = (ends_s - starts_s)[nearest] > MAX_SINGLE_STROKE_S
        is_inside = (starts_s[nearest] <= times_s) & (times_s <= ends_s[nearest])
        columns = np.array([1 + labels.index(stroke.label) for stroke in strokes])[nearest]
        targets[np.arange(len(targets)), columns] = np.where(is_near, 1, 0.5 * (is_long & is_inside))
    return targets


def _sample_ages(count: int, rng: np.random.Generator) -> Floats:
    """Return `count` rows of pose ages, spaced as by the sampler or as on a slow device."""
    intervals_s = np.where(
        rng.random((count, 1)) < 0.8, rng.uniform(0.06, 0.085, (count, 1)), rng.uniform(0.08, 0.15, (count, 1))
    )
    gaps_s: Floats = intervals_s * (1 + (rng.random((count, POSE_COUNT)) < 0.03))
    gaps_s[:, 0] = 0
    return gaps_s.cumsum(axis=1, dtype=np.float32)


def _augment_points(points: Floats, yaw_std_deg: float, rng: np.random.Generator) -> Floats:
    """Randomize viewpoint, proportions and handedness, and add pose noise, dropped joints and left-right swaps."""
    count = len(points)

    def sample_normal(std: float, *shape: int) -> Floats:
        return std * rng.standard_normal((count, *shape), np.float32)

    def sample_rows(probability: float, *shape: int) -> Ints:
        return np.flatnonzero(rng.random((count, *shape), np.float32) < probability)

    for rows, signs in ((sample_rows(0.5), FLIP), (sample_rows(0.07), np.float32(1))):  # mirroring, left-right swap
        points[rows] = points[rows][:, :, MIRRORED] * signs
    has_depth = abs(points[:, 0, :, 2]).sum(axis=1) > 0
    yaw_deg = sample_normal(1) * np.where(has_depth, yaw_std_deg, min(yaw_std_deg, _MAX_DEPTHLESS_YAW_STD_DEG))
    to_world = np.diag(np.array([1, -1, -DEPTH_GAIN], np.float32))
    transforms = np.tile(np.eye(4, dtype=np.float32), (count, 1, 1))
    transforms[:, :3, :3] = (
        to_camera_coordinates(to_world, yaw_deg, sample_normal(7), sample_normal(4))
        * (1, 1, 1 / DEPTH_GAIN)
        * np.exp(sample_normal(0.1, 1, 3))
    )
    points = (points.reshape(count, -1, 4) @ transforms).reshape(points.shape)

    hands = points[:, :, HANDS] - points[:, :, WRISTS * 3]
    hands *= 1 + sample_normal(0.3, 1, 6, 4)
    hands[sample_rows(0.15)] = 0  # some sources have no hands
    points[sample_rows(0.15), :, :, 3] = 1  # and some have no visibility
    body = points[:, :, : HANDS.start]
    body[..., :3] += sample_normal(0.1, 1, HANDS.start, 3) + sample_normal(0.025, POSE_COUNT, HANDS.start, 3) * np.exp(
        sample_normal(0.6, 1, 1, 1)
    )
    body[..., :2] += sample_normal(0.02, 1, 1, 2) * np.arange(POSE_COUNT, dtype=np.float32)[:, None, None]  # panning
    occluded = sample_rows(0.2)  # a table hides the legs, so the pose model guesses them
    body[occluded, :, _LEGS] += 0.5 * (body[occluded - 1, :1, _LEGS] - body[occluded, :, _LEGS])
    for arm in _ARMS:
        for row in sample_rows(0.12).tolist():  # a briefly lost arm stays at its last position
            newest, length = int(rng.integers(POSE_COUNT - 1)), int(rng.integers(1, 5))
            body[row, newest : newest + length, arm] = body[row, min(newest + length, POSE_COUNT - 1), arm][:, None]
    points[:, :, HANDS] = points[:, :, WRISTS * 3] + hands
    poses = points.reshape(count * POSE_COUNT, len(JOINTS), 4)
    swapped, outliers = sample_rows(0.01, POSE_COUNT), sample_rows(0.01, POSE_COUNT)
    poses[swapped] = poses[swapped][:, MIRRORED]
    poses[outliers, :, :3] += 0.5 * rng.standard_normal((len(outliers), len(JOINTS), 3), np.float32)
    return points
