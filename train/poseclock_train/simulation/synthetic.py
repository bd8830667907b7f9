"""Synthetic training examples: short movements of the body model, projected by a camera, with pose noise.

The final pose of a movement determines its label: a skill if the pose is inside that skill's description and the body
is nearly still, and `none` otherwise. Entries, exits, swings and near misses therefore need no separate labels.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from poseclock.pose import joints
from poseclock.types import NONE, Floats
from poseclock_train.data.examples import POSE_COUNT, Examples, LabelSet, sample_pose_ages
from poseclock_train.scenes import smooth_step
from poseclock_train.simulation.body import ANGLES, SIDES, BodyProportions, compute_landmarks_m, is_hanging
from poseclock_train.simulation.camera import compute_magnification, to_camera_coordinates
from poseclock_train.simulation.pose_noise import add_pose_noise
from poseclock_train.simulation.skills import PoseRange, Skill, append_measures, find_shape

Mask = NDArray[np.bool_]

_MOVEMENT_PROBABILITIES = {"hold": 0.4, "arrive": 0.36, "swing": 0.1, "miss": 0.14}
# At this distance outside a description, in degrees or centimetres, the probability of its label is 0.5.
_TOLERANCE = 5.0
# Speed is measured both backwards and forwards in time, because an accelerating body has left its hold.
_SPEED_SPAN_S = 0.15
_VARIANT_ENTRY_PROBABILITY = 0.28  # an entry from another variant, such as from a straddle to the full skill
# People film a wide grip from an angle that shows it, so an ambiguous side view is more likely to be a planche.
_WIDE_GRIP_RANGE_M, _WIDE_GRIP_WEIGHT = (0.45, 0.7), 6.0
_DRIFT_PER_S = 0.25
_HAND_HELD_PROBABILITY, _EYE_HEIGHT_RANGE_M = 0.12, (1.3, 1.7)  # for a camera that a standing person holds

# A near miss shifts one group of angles by (name, min_deg, max_deg). A negative min_deg allows either direction.
_NEAR_MISS_SHIFTS = (("pitch", -20, 50), ("roll", -20, 45), ("elbow", 45, 110), ("hip", 30, 70), ("shoulder", -30, 60))


def synthesize_examples(
    skills: Mapping[str, Skill], outputs: LabelSet, count: int, rng: np.random.Generator
) -> Examples:
    """Return `count` examples in random order. `skills` must have `none` first."""
    parts, total_weight = [], sum(skill.weight for skill in skills.values())
    for skill in skills.values():
        size = math.ceil(count * skill.weight / total_weight)
        ages_s = sample_pose_ages(rng, size)
        sample_ages_s = np.column_stack([ages_s, np.outer(ages_s[:, -1] > 0, (_SPEED_SPAN_S, -_SPEED_SPAN_S))])
        angles, is_travelling = _generate_movements(skills, skill, sample_ages_s, rng)
        points_m = compute_landmarks_m(angles, BodyProportions.sample(rng, (size, 1)))
        displacement_m = (points_m[:, POSE_COUNT:] - points_m[:, :1])[:, :, joints.BODY]
        speed_cm_s = 100 * is_travelling * np.sqrt(displacement_m.var(axis=2).sum(axis=2)).max(axis=1) / _SPEED_SPAN_S
        # Some built-in `none` poses have the same angles as a built-in skill, so only a user's skill overrides them.
        candidate_skills = [
            other for other in list(skills.values())[1:] if skill.label != NONE or not other.is_built_in
        ]
        targets, variants = _compute_targets(candidate_skills, outputs, angles[:, 0], speed_cm_s)
        poses = add_pose_noise(
            _project_with_random_camera(points_m[:, :POSE_COUNT], rng), ages_s, rng, may_crop_feet=not skill.needs_feet
        )
        parts.append(Examples(poses, ages_s, targets, variants))
    return Examples.join(parts)[rng.permutation(count)]


def _sample_shapes(shapes: list[PoseRange], rng: np.random.Generator, size: int, *, weighted: bool = True) -> Floats:
    weights = np.array([shape.weight if weighted else 1 for shape in shapes], float)
    counts = rng.multinomial(size, weights / weights.sum())
    return np.concatenate([shape.sample(rng, count) for shape, count in zip(shapes, counts, strict=True)])


def _generate_movements(
    skills: Mapping[str, Skill], skill: Skill, ages_s: Floats, rng: np.random.Generator
) -> tuple[Floats, Mask]:
    """Return (n, len(ages), len(ANGLES)) angles, and which movements travel between the skill and an entry pose."""
    size = len(ages_s)
    base = _sample_shapes(list(skill.shapes.values()), rng, size)
    entries = [find_shape(skills, name) for name in skill.entries] or list(skills[NONE].shapes.values())
    entry_angles = rng.permutation(_sample_shapes(entries, rng, size, weighted=False))
    if len(skill.variants) > 1:
        entry_angles = np.where(rng.random((size, 1)) < _VARIANT_ENTRY_PROBABILITY, rng.permutation(base), entry_angles)
    to_entry = (entry_angles - base + 180) % 360 - 180
    kind = rng.choice(list(_MOVEMENT_PROBABILITIES), (size, 1), p=list(_MOVEMENT_PROBABILITIES.values()))

    rate = rng.choice([-1, 1], (size, 1)) / np.exp(rng.uniform(np.log(0.5), np.log(3.0), (size, 1)))
    arriving = smooth_step(rng.uniform(-0.2, 0.3 if skill.label == NONE else 0.7, (size, 1)) - rate * ages_s)
    swinging = rng.uniform(-0.1, 0.1, (size, 1)) - rate * ages_s
    entry_fraction = np.select([kind == "arrive", kind == "swing"], [arriving, swinging], 0)
    # Within a hold, limbs may drift towards another pose of the same variant.
    drift = (np.roll(base, 1, axis=0) - base) * (kind == "hold") * rng.exponential(_DRIFT_PER_S, (size, 1))
    if skill.label != NONE:
        base = base + (kind == "miss") * _sample_near_miss_shifts(rng, size)
    tremor_deg_s = rng.normal(0, 1, (size, len(ANGLES))) * rng.exponential(4, (size, 1))
    angles = (
        base[:, None]
        + entry_fraction[..., None] * to_entry[:, None]
        + ages_s[..., None] * (tremor_deg_s + drift)[:, None]
    )
    return np.asarray(angles, np.float32), kind[:, 0] != "hold"


def _sample_near_miss_shifts(rng: np.random.Generator, size: int) -> Floats:
    shifts = np.zeros((size, len(ANGLES)))
    group_indices = rng.integers(len(_NEAR_MISS_SHIFTS), size=size)
    for index, (name, min_deg, max_deg) in enumerate(_NEAR_MISS_SHIFTS):
        columns = [ANGLES.index(key) for key in (name, *(f"{side}.{name}" for side in SIDES)) if key in ANGLES]
        shift = rng.uniform(abs(min_deg), max_deg, size) * (rng.choice([-1, 1], size) if min_deg < 0 else 1)
        shifts[:, columns] += (shift * (group_indices == index))[:, None]
    return shifts


def _compute_targets(
    skills: list[Skill], outputs: LabelSet, angles: Floats, speed_cm_s: Floats
) -> tuple[Floats, Floats]:
    """Return soft label and variant targets from the nearest pose range. A user's skill wins a tie with a built-in."""
    targets, variants = (np.zeros((len(angles), len(names)), np.float32) for names in (outputs.ids, outputs.variants))
    skills = sorted(skills, key=lambda skill: skill.is_built_in)
    if shapes := [(skill, shape) for skill in skills for shape in skill.shapes.values()]:
        angles_and_measures = append_measures(angles)
        distances = np.array([shape.measure_distance(angles_and_measures) for _, shape in shapes])
        nearest, rows = distances.argmin(axis=0), np.arange(len(angles))
        still_cm_s = np.array([skill.still_cm_s for skill, _ in shapes])[nearest]
        hold_probability = 1 / (1 + (distances.min(axis=0) / _TOLERANCE) ** 4) / (1 + (speed_cm_s / still_cm_s) ** 4)
        targets[rows, np.array([outputs.ids.index(shape.label) for _, shape in shapes])[nearest]] = hold_probability
        variants[rows, np.array([outputs.variants.index(shape.variant) for _, shape in shapes])[nearest]] = (
            hold_probability
        )
    targets[:, 0] = 1 - targets.sum(axis=1)
    return targets, variants


def _project_with_random_camera(points_m: Floats, rng: np.random.Generator) -> Floats:
    """Project the points, in metres at the body's distance. The yaw favours views that show the pose, as people do."""
    size = len(points_m)
    points_m = points_m - points_m[:, :1, joints.BODY].mean(axis=2, keepdims=True)
    yaws_deg = rng.uniform(0, 360, (size, 4))
    views = to_camera_coordinates(points_m[:, :1], yaws_deg, 0)[..., :2]
    hands_apart_m = np.ptp(views[:, :, joints.WRISTS, 0], axis=2)
    view_score = np.log(views[:, :, joints.BODY].var(axis=2).sum(axis=2)) + _WIDE_GRIP_WEIGHT * hands_apart_m.clip(
        *_WIDE_GRIP_RANGE_M
    )
    yaw_deg = yaws_deg[np.arange(size), (view_score + rng.gumbel(size=view_score.shape)).argmax(axis=1)]
    distance_m = np.exp(rng.uniform(np.log(1.2), np.log(7), size)).astype(np.float32)
    on_bar = is_hanging(points_m[:, 0])
    floor_m = points_m[:, 0, :, 1].min(axis=1) - on_bar  # a bar lifts the body by about a metre
    tilt_deg = np.maximum(rng.normal(np.where(on_bar, -1, 5), 11), np.degrees(floor_m / distance_m))
    from_eyes_deg = np.degrees(np.arctan2(floor_m + rng.uniform(*_EYE_HEIGHT_RANGE_M, size), distance_m))
    tilt_deg = np.where((rng.random(size) < _HAND_HELD_PROBABILITY) & ~on_bar, from_eyes_deg, tilt_deg)
    camera_points_m = to_camera_coordinates(
        points_m, yaw_deg[:, None], tilt_deg[:, None], rng.normal(0, 2.5, (size, 1))
    )
    camera_points_m[..., :2] *= compute_magnification(camera_points_m, distance_m[:, None, None, None])
    return camera_points_m
