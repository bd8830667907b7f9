"""OpenPose's skeletons and their conversion to BlazePose's landmarks. A missing joint is three zeros."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from poseclock.pose import joints
from poseclock.types import LANDMARK_COUNT, Floats

# BODY_25B is the paper's model, BODY_25 is OpenPose's default, and COCO is its older model.
BODY_25B = (
    "Nose LEye REye LEar REar LShoulder RShoulder LElbow RElbow LWrist RWrist LHip RHip LKnee RKnee LAnkle RAnkle "
    "UpperNeck HeadTop LBigToe LSmallToe LHeel RBigToe RSmallToe RHeel"
).split()
BODY_25 = (
    "Nose Neck RShoulder RElbow RWrist LShoulder LElbow LWrist MidHip RHip RKnee RAnkle LHip LKnee LAnkle "
    "REye LEye REar LEar LBigToe LSmallToe LHeel RBigToe RSmallToe RHeel"
).split()
COCO = [name for name in BODY_25[:19] if name != "MidHip"]

# Each joint pair of both skeletons, and its fallback if both sides are missing. A pair with no fallback is required.
_COMMON_JOINT_PAIRS = (
    ("Shoulder", joints.SHOULDERS, None),
    ("Hip", joints.HIPS, None),
    ("Knee", joints.KNEES, None),
    ("Elbow", joints.ELBOWS, joints.SHOULDERS),
    ("Wrist", joints.WRISTS, joints.ELBOWS),
    ("Ankle", joints.ANKLES, joints.KNEES),
    ("Heel", joints.HEELS, joints.ANKLES),
    ("BigToe", joints.TOES, joints.ANKLES),
    ("Ear", joints.EARS, joints.SHOULDERS),
    ("Eye", joints.EYES, joints.EARS),
)
_VISIBLE_CONFIDENCE = 0.3  # OpenPose's minimum for a clearly visible joint, for which BlazePose gives 1
_EXTRAPOLATED_PAIRS = {
    joints.ANKLES: (joints.HIPS, 1.0),
    joints.WRISTS: (joints.SHOULDERS, 1.0),
    joints.EARS: (joints.HIPS, 0.4),
}


def select_main_person(people: Sequence[Floats]) -> Floats | None:
    """Return the person with the highest size times confidence, much as OpenPose does when limited to one."""

    def score_person(points: Floats) -> float:
        detected = points[points[:, 2] > 0]
        return float(np.ptp(detected[:, :2], axis=0).max() * detected[:, 2].sum()) if len(detected) else 0.0

    return max((points for points in people if len(points)), key=score_person, default=None)


def convert_to_body_25b(frames: Sequence[Floats | None]) -> tuple[Floats, bool]:
    """Return the frames as (n, 25, 3) in BODY_25B's order, and whether that was their model.

    The files do not name their model, so it is inferred from the bone lengths.
    """
    points = np.zeros((len(frames), len(BODY_25B), 3), np.float32)
    rows = [row for row, frame in enumerate(frames) if frame is not None]
    counts = {len(frame) for frame in frames if frame is not None}
    if not rows:
        return points, True
    if counts not in ({len(COCO)}, {len(BODY_25)}):
        raise ValueError(f"has {' and '.join(map(str, sorted(counts)))} joints; expected BODY_25, BODY_25B or COCO")
    source_points = np.array([frames[row] for row in rows])
    names = (
        COCO
        if counts == {len(COCO)}
        else min(BODY_25B, BODY_25, key=lambda names: _measure_bone_length(source_points, names))
    )
    for index, name in enumerate(names):
        if name in BODY_25B:
            points[rows, BODY_25B.index(name)] = source_points[:, index]
    return points, names is BODY_25B


def _measure_bone_length(points: Floats, names: Sequence[str]) -> float:
    """Return the mean bone length if the joints are in the order `names`. A wrong order connects distant joints."""
    bones = (
        ("Shoulder", "Elbow"),
        ("Elbow", "Wrist"),
        ("Hip", "Knee"),
        ("Knee", "Ankle"),
        ("Ankle", "Heel"),
        ("Eye", "Ear"),
    )
    start, end = (points[:, [names.index(side + bone[end]) for bone in bones for side in "LR"]] for end in (0, 1))
    is_detected = (start[..., 2] > 0) & (end[..., 2] > 0)
    return float((np.linalg.norm((start - end)[..., :2], axis=-1) * is_detected).sum() / max(is_detected.sum(), 1))


def to_blazepose_landmarks(points_px: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Convert (n, 25, 3) points to (n, 33, 4) landmarks, and return a mask of the poses with all required joints.

    A missing joint is extrapolated, and gets a visibility of 0.
    """
    landmarks = np.zeros((len(points_px), LANDMARK_COUNT, 4), np.float32)
    usable = np.ones(len(points_px), bool)
    for name, pair, parent in _COMMON_JOINT_PAIRS:
        sides = points_px[:, [BODY_25B.index(side + name) for side in "LR"]]
        is_detected = sides[..., 2:] > 0
        xy, has_either_side = (
            np.where(is_detected, sides[..., :2], sides[:, ::-1, :2]),
            is_detected[:, :1] | is_detected[:, 1:],
        )
        if parent is None:
            usable &= has_either_side[:, 0, 0]
        else:
            root, length_ratio = _EXTRAPOLATED_PAIRS.get(pair, (parent, 0.0))
            xy = np.where(
                has_either_side,
                xy,
                landmarks[:, parent, :2] + length_ratio * (landmarks[:, parent, :2] - landmarks[:, root, :2]),
            )
        landmarks[:, pair, :2], landmarks[:, pair, 3] = xy, (sides[..., 2] / _VISIBLE_CONFIDENCE).clip(0, 1)
    nose = points_px[:, 0]
    landmarks[:, joints.NOSE, :2] = np.where(nose[:, 2:] > 0, nose[:, :2], landmarks[:, joints.EYES, :2].mean(axis=1))
    landmarks[:, joints.NOSE, 3] = (nose[:, 2] / _VISIBLE_CONFIDENCE).clip(0, 1)
    return landmarks, usable


def to_padded_landmarks(points: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Copy the 25 joints into the first landmarks, with no depth, for a bundle with the `openpose` skeleton."""
    landmarks = np.zeros((len(points), LANDMARK_COUNT, 4), np.float32)
    landmarks[:, : len(BODY_25B), [0, 1, 3]] = points
    return landmarks, np.ones(len(points), bool)
