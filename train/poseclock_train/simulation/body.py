"""Forward kinematics of a 3-D body, from joint angles in degrees to BlazePose's 33 landmarks in metres.

An upright body faces +z, with y up and its left at +x. Every function accepts any number of leading axes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from poseclock.pose import joints
from poseclock.types import LANDMARK_COUNT, Floats

TRUNK_ANGLES = ("pitch", "roll", "twist", "side_bend", "neck", "head_turn")
LIMB_ANGLES = ("shoulder", "arm_spread", "arm_turn", "elbow", "wrist", "hip", "leg_spread", "knee", "ankle")
SIDES = ("left", "right")
ANGLES = (*TRUNK_ANGLES, *(f"{side}.{name}" for side in SIDES for name in LIMB_ANGLES))
MEASURES = (  # in centimetres
    "feet_above_hands",
    "knees_above_hands",
    "hips_above_hands",
    "feet_above_shoulders",
    "hand_above_hand",
    "off_balance",
)

# These are the distances between BlazePose's landmarks on an adult of 1.75 m.
_BONE_LENGTHS_M = {
    "torso": 0.5,
    "shoulders": 0.34,
    "hips": 0.19,
    "arm": 0.29,
    "forearm": 0.27,
    "thigh": 0.41,
    "shin": 0.40,
    "neck": 0.2,
    "foot": 0.17,
}
_LOG_LENGTH_STD = 0.1
_SHRUG_M = 0.05  # how far an arm overhead lifts its shoulder

# The offsets are from the midpoint of the ears, for the left side.
_FACE_OFFSETS_M = {
    1: (0.018, 0.03, 0.09),
    2: (0.033, 0.03, 0.088),
    3: (0.047, 0.03, 0.08),
    7: (0.075, 0, 0),
    9: (0.025, -0.04, 0.09),
}
_NOSE_OFFSET_M = (0, -0.003, 0.112)
_HAND_OFFSETS_M = {
    joints.PINKIES: (0.025, -0.075, 0),
    joints.INDEXES: (-0.01, -0.085, 0),
    joints.THUMBS: (-0.03, -0.04, 0.01),
}
_X, _Y, _Z = range(3)


@dataclass(frozen=True)
class BodyProportions:
    """Bone lengths. Each is an array that broadcasts against the leading axes of the angles."""

    lengths_m: dict[str, Floats]

    @classmethod
    def create_average(cls) -> "BodyProportions":
        return cls({name: np.array(length) for name, length in _BONE_LENGTHS_M.items()})

    @classmethod
    def sample(cls, rng: np.random.Generator, shape: tuple[int, ...] = ()) -> "BodyProportions":
        return cls(
            {name: length * np.exp(rng.normal(0, _LOG_LENGTH_STD, shape)) for name, length in _BONE_LENGTHS_M.items()}
        )


def create_rotation_matrix(axis: int, degrees: Floats | float) -> Floats:
    """Return the (..., 3, 3) right-handed rotation by `degrees` about `axis`: x (0), y (1) or z (2)."""
    radians = np.radians(degrees, dtype=np.float32)
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.zeros((*radians.shape, 3, 3), np.float32)
    matrix[..., axis, axis] = 1
    matrix[..., first, first] = matrix[..., second, second] = np.cos(radians)
    matrix[..., second, first] = np.sin(radians)
    matrix[..., first, second] = -matrix[..., second, first]
    return matrix


def compute_landmarks_m(angles_deg: Floats, proportions: BodyProportions | None = None) -> Floats:
    """Convert (..., len(ANGLES)) angles to (..., 33, 3) landmarks, with the mid-hip at the origin."""
    angle = dict(zip(ANGLES, np.moveaxis(angles_deg, -1, 0), strict=True))
    length = {
        name: value[..., None] for name, value in (proportions or BodyProportions.create_average()).lengths_m.items()
    }
    points = np.empty((*angles_deg.shape[:-1], LANDMARK_COUNT, 3), np.float32)

    chest = (
        create_rotation_matrix(_X, angle["pitch"])
        @ create_rotation_matrix(_Z, angle["roll"])
        @ create_rotation_matrix(_Y, angle["twist"])
    )
    pelvis = chest @ create_rotation_matrix(_Z, angle["side_bend"])
    neck_base = (0.7 * chest[..., _Y] + 0.3 * pelvis[..., _Y]) * length["torso"]
    head = chest @ create_rotation_matrix(_X, angle["neck"]) @ create_rotation_matrix(_Y, angle["head_turn"])
    head_centre = neck_base + (chest[..., _Y] + head[..., _Y]) / 2 * length["neck"]
    points[..., joints.NOSE, :] = head_centre + head @ np.array(_NOSE_OFFSET_M, np.float32)

    for side, sign in enumerate((1, -1)):
        limb = {name: angle[f"{SIDES[side]}.{name}"] for name in LIMB_ANGLES}
        mirror = np.array([sign, 1, 1], np.float32)
        for index, offset in _FACE_OFFSETS_M.items():
            points[..., joints.MIRRORED[index] if side else index, :] = head_centre + head @ (mirror * offset)

        arm = (
            chest
            @ create_rotation_matrix(_X, -limb["shoulder"])
            @ create_rotation_matrix(_Z, sign * limb["arm_spread"])
        )
        forearm = arm @ create_rotation_matrix(_Y, sign * limb["arm_turn"]) @ create_rotation_matrix(_X, -limb["elbow"])
        hand = forearm @ create_rotation_matrix(_X, -limb["wrist"])
        arm_elevation = (-chest[..., _Y] * arm[..., _Y]).sum(-1, keepdims=True).clip(0)
        shrug = _SHRUG_M * arm_elevation
        shoulder = neck_base + chest[..., _X] * sign * length["shoulders"] / 2 + chest[..., _Y] * shrug
        elbow = shoulder - arm[..., _Y] * length["arm"]
        wrist = elbow - forearm[..., _Y] * length["forearm"]

        thigh = (
            pelvis @ create_rotation_matrix(_X, -limb["hip"]) @ create_rotation_matrix(_Z, sign * limb["leg_spread"])
        )
        shin = thigh @ create_rotation_matrix(_X, limb["knee"])
        foot = shin @ create_rotation_matrix(_X, limb["ankle"])
        hip = pelvis[..., _X] * sign * length["hips"] / 2
        knee = hip - thigh[..., _Y] * length["thigh"]
        ankle = knee - shin[..., _Y] * length["shin"]
        heel = ankle - 0.05 * foot[..., _Y] - 0.03 * foot[..., _Z]
        toe = heel - 0.02 * foot[..., _Y] + foot[..., _Z] * length["foot"]

        limb_points = {
            joints.SHOULDERS: shoulder,
            joints.ELBOWS: elbow,
            joints.WRISTS: wrist,
            joints.HIPS: hip,
            joints.KNEES: knee,
            joints.ANKLES: ankle,
            joints.HEELS: heel,
            joints.TOES: toe,
            **{pair: wrist + hand @ (mirror * offset) for pair, offset in _HAND_OFFSETS_M.items()},
        }
        for pair, point in limb_points.items():
            points[..., pair[side], :] = point
    return points


def compute_measures_cm(points_m: Floats) -> Floats:
    """Return the MEASURES of (..., 33, 3) landmarks.

    A height is the difference between the lowest points of two body parts. `off_balance` is the horizontal distance
    from the lower wrist to the body's centre.
    """
    hands, feet, knees, hips, shoulders = (
        points_m[..., list(part), _Y].min(axis=-1)
        for part in (joints.WRISTS, (*joints.HEELS, *joints.TOES), joints.KNEES, joints.HIPS, joints.SHOULDERS)
    )
    left, right = (points_m[..., wrist, :] for wrist in joints.WRISTS)
    balance_offset = points_m[..., [*joints.TORSO, *joints.KNEES], :].mean(axis=-2) - np.where(
        left[..., [_Y]] < right[..., [_Y]], left, right
    )
    heights = (feet - hands, knees - hands, hips - hands, feet - shoulders, abs(left - right)[..., _Y])
    values_m: Floats = np.stack([*heights, np.hypot(balance_offset[..., _X], balance_offset[..., _Z])], axis=-1)
    return 100 * values_m


def is_hanging(points_m: Floats) -> NDArray[np.bool_]:
    """Return whether a pose needs a bar or rings.

    It does if neither hand is low enough to reach the floor, and one is above the lowest point of the torso.
    """
    hands_m, torso_m = points_m[..., joints.WRISTS, _Y], points_m[..., joints.TORSO, _Y].min(axis=-1)
    return np.asarray((hands_m.max(axis=-1) > torso_m + 0.2) & (hands_m.min(axis=-1) > torso_m - 0.3))
