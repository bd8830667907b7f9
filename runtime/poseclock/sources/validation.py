"""Checks on what a caller pushes into a stream, for mistakes that would otherwise give wrong holds silently."""

from collections import deque
from numbers import Integral

import numpy as np

from poseclock.errors import PoseclockError
from poseclock.pose.joints import HIPS
from poseclock.types import Pose

_MAX_FRACTION = 3.0  # MediaPipe places joints outside the image too
_ORIGIN_TOLERANCE = 0.02  # world landmarks are in metres from the midpoint of the hips
_MAX_VISIBILITY = 2.0  # OpenPose's confidence can exceed 1 slightly

_STEP_COUNT = 20
_MIN_MILLISECOND_STEP = 4.0  # 240 fps
_MAX_STEP_RATIO = 4.0  # frames arrive evenly, and sporadic detections in an empty room do not


def is_empty_pose(pose: Pose) -> bool:
    """Return whether all landmarks are one point, as in the zeros that pose models give for no detection."""
    return bool((pose.xy_px == pose.xy_px[0]).all())


def check_pose_units(pose: Pose) -> None:
    """Refuse fractions of the image, whose x and y have different units, and visibility in percent."""
    if np.abs(pose.xy_px).max() < _MAX_FRACTION and pose.xy_px[[*HIPS]].mean(axis=0).max() > _ORIGIN_TOLERANCE:
        raise PoseclockError(
            "landmarks must be in pixels, got fractions of the image; multiply x and z by its width and y by its height"
        )
    if (visibility := pose.landmarks[:, 3].max()) > _MAX_VISIBILITY:
        raise PoseclockError(f"visibility, the last column of landmarks, must be between 0 and 1, got {visibility:g}")


class TimeUnitValidator:
    """Refuses times that advance evenly by several units, as milliseconds do, or by integers, as frame indices do."""

    def __init__(self) -> None:
        self._steps: deque[float] = deque(maxlen=_STEP_COUNT)
        self._is_in_seconds = False

    def check_step(self, step: float) -> None:
        self._steps.append(step)
        self._is_in_seconds |= step < _MIN_MILLISECOND_STEP and not isinstance(step, Integral)
        if self._is_in_seconds or len(self._steps) < _STEP_COUNT:
            return
        if max(self._steps) < _MAX_STEP_RATIO * min(self._steps):
            raise PoseclockError(
                f"time_s must be in seconds, but it advances by about {step:g} for each input; "
                "divide milliseconds by 1000, or frame indices by the frame rate"
            )
