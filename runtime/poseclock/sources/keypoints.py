"""Converts OpenPose's keypoints to the poses that a bundle takes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from poseclock.errors import SourceError
from poseclock.formats.bundle import Skeleton
from poseclock.formats.openpose import MAX_NORMALIZED_COORDINATE, Keypoints
from poseclock.pose.openpose import to_blazepose_landmarks, to_padded_landmarks
from poseclock.types import Floats


@dataclass(frozen=True, eq=False)
class PoseSequence:
    """Times count from the first frame. One frame is a photo, with no duration."""

    times_s: Floats
    landmarks: Floats
    usable: NDArray[np.bool_]
    duration_s: float
    size_wh: tuple[int, int]  # 0 by 0 where it is not known


def convert_keypoints(
    keypoints: Keypoints, skeleton: Skeleton, fps: float | None, size_wh: tuple[int, int] | None
) -> PoseSequence:
    """JSON files give neither a frame rate nor a picture's size, so `fps` and `size_wh` supply them."""
    source, points, frames = keypoints.source, keypoints.points, keypoints.frames - keypoints.frames[0]
    fps, size_wh = fps or keypoints.fps, size_wh or keypoints.size_wh
    if fps is None and len(frames) > 1:
        raise SourceError(source, "OpenPose's files have no times; give their video's frame rate, as --openpose-fps 30")
    if skeleton == "openpose" and not keypoints.is_body_25b:
        raise SourceError(source, "this model needs the joints of OpenPose's BODY_25B, and these are another model's")
    in_fractions = bool(abs(points[..., :2]).max() < MAX_NORMALIZED_COORDINATE)
    if points.any() and in_fractions != (skeleton == "openpose"):
        if size_wh is None:
            given = "fractions of the picture" if in_fractions else "pixels"
            raise SourceError(source, f"its joints are in {given}; give the picture's size, as --openpose-size 960x540")
        scale = np.array([*size_wh, 1], np.float32)
        points = points * scale if in_fractions else points / scale
    landmarks, usable = to_padded_landmarks(points) if skeleton == "openpose" else to_blazepose_landmarks(points)
    duration_s = float(frames[-1] + 1) / fps if fps and len(frames) > 1 else 0.0
    return PoseSequence(frames / (fps or 1), landmarks, usable, duration_s, size_wh or (0, 0))
